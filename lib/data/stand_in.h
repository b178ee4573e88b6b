// One --input file in place of several sources' own. Internal to this module.
//
// That is right where they had one file anyway, or where each takes other columns or features of it.
#pragma once

#include "data/column.h"

// If --input has given the source a file of another format: drops the options of layout that this lacks, and reads
// features as columns or the reverse.
DTF_MUST_USE dtf_status dtf_adapt_to_stand_in(json_t *own, const char *data_dir, dtf_dtype dtype);

// For the formats in which no source can pick a part by itself. It needs only the columns' formats.
DTF_MUST_USE dtf_status dtf_check_stand_in_format(const dtf_dataset *dataset);

// For tables and records, once they are decoded.
DTF_MUST_USE dtf_status dtf_check_stand_in_parts(const dtf_dataset *dataset);
