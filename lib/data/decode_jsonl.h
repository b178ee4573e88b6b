// JSON Lines: an object on each line, whose keys are the columns. The functions are as in decode.h.
#pragma once

#include "data/decode.h"

DTF_MUST_USE dtf_status dtf_read_jsonl_names(dtf_column *column, json_t **names);
DTF_MUST_USE dtf_status dtf_measure_jsonl(dtf_decoding *decoding, const char *path);
DTF_MUST_USE dtf_status dtf_decode_jsonl(dtf_decoding *decoding);
