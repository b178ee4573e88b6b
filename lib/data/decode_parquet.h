// Parquet files as tables. The functions are as in decode.h.
#pragma once

#include "data/decode.h"

DTF_MUST_USE dtf_status dtf_read_parquet_names(dtf_column *column, json_t **names);
DTF_MUST_USE dtf_status dtf_measure_parquet(dtf_decoding *decoding, const char *path);
DTF_MUST_USE dtf_status dtf_decode_parquet(dtf_decoding *decoding);
