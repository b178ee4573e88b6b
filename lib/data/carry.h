// Values that pass through a prediction as they are, each as a list of bytes: its kind, a length and a payload.
#pragma once

#include "data/coded.h"
#include "data/value.h"

// Every row of a prediction is padded to the longest value, which is why this is small.
enum { DTF_LONGEST_CARRIED = UINT16_MAX };

// `out` is of a uint8 column. A text that is too long is an error.
DTF_MUST_USE dtf_status dtf_carry_add(dtf_value value, dtf_coded *out);

// `bytes` may go on after the value, and a text points into them. False if they do not start with a value.
bool dtf_carry_read(const char *bytes, size_t length, dtf_value *value);
