// Values that pass through a prediction as they are, each as bytes: its kind and type, a length and a payload.
#pragma once

#include "data/coded.h"
#include "data/value.h"
#include "formats/parquet/writer.h"

// Every row of a prediction is padded to the longest value, which is why this is small.
enum { DTF_LONGEST_CARRIED = UINT16_MAX };

// `out` is of a uint8 column. A text that is too long is an error.
DTF_MUST_USE dtf_status dtf_carry_add(dtf_value value, dtf_coded *out);

// For a file that declares its columns' types, so that an output can keep them.
DTF_MUST_USE dtf_status dtf_carry_add_typed(dtf_value value, dtf_parquet_field_type type, dtf_coded *out);

typedef struct {
    dtf_value value;
    bool typed;
    dtf_parquet_field_type type;
} dtf_carried;

// `bytes` may go on after the value, and a text points into them. False if they do not start with a value.
bool dtf_carry_read(const char *bytes, size_t length, dtf_carried *carried);
