// The halves of dtf_coder_add, each for one value that is not a list. Internal to the coder.
#pragma once

#include "data/coder.h"

DTF_MUST_USE dtf_status dtf_code_number(const dtf_coder *coder, int64_t position, dtf_value value, dtf_coded *out);
DTF_MUST_USE dtf_status dtf_code_id(const dtf_coder *coder, int64_t position, dtf_value value, dtf_coded *out);

// `value` is a null, a NaN or a cell.
DTF_MUST_USE dtf_status dtf_code_missing(const dtf_coder *coder, dtf_value value, dtf_coded *out);

// Refuses a text that seems to be a list, if the coder `lacks_split`.
DTF_MUST_USE dtf_status dtf_coder_check_single(const dtf_coder *coder, dtf_value text);

DTF_MUST_USE dtf_status dtf_coder_learn_ids(dtf_coder *coder);

// Whether a cell stands for a missing value, in this column.
bool dtf_coder_is_missing_cell(const dtf_coder *coder, dtf_value value);
