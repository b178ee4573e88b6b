// Whether the sources of one split, each in files of its own, pair their examples rightly. Internal to this module.
#pragma once

#include "data/column.h"

// For columns of one length.
DTF_MUST_USE dtf_status dtf_check_shards(const dtf_dataset *dataset);
