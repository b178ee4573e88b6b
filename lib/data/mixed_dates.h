// Refusing a table's column that has both dates and plain numbers. Internal to this module.
#pragma once

#include "data/choice.h"

// After each file of a format in which every value has a type of its own.
DTF_MUST_USE dtf_status dtf_check_mixed_dates(const dtf_choice *choice, const dtf_decoding *decoding, const char *path);
