// The kinds of number that files hold, which are more than a tensor's dtypes, and conversion to those.
#pragma once

#include <stdint.h>

#include "ir/tensor.h"

typedef enum {
    DTF_NUMBER_BOOL,
    DTF_NUMBER_I8,
    DTF_NUMBER_U8,
    DTF_NUMBER_I16,
    DTF_NUMBER_U16,
    DTF_NUMBER_I32,
    DTF_NUMBER_U32,
    DTF_NUMBER_I64,
    DTF_NUMBER_U64,
    DTF_NUMBER_F16,
    DTF_NUMBER_BF16,
    DTF_NUMBER_F32,
    DTF_NUMBER_F64,
} dtf_number_type;

// NumPy's names, indexed by type and ended by NULL.
extern const char *const dtf_number_names[];

size_t dtf_number_size(dtf_number_type type);

// A string's bytes count as uint8.
dtf_number_type dtf_number_type_of(dtf_dtype dtype);

// float32 for reals, else the narrowest dtype that holds the type.
dtf_dtype dtf_number_dtype(dtf_number_type type);

// The span in which a dtype holds every integer.
void dtf_dtype_span(dtf_dtype dtype, int64_t *min, int64_t *max);

void dtf_numbers_swap_bytes(dtf_number_type type, void *numbers, int64_t count);

// Below, numbers are in the host's byte order and need no alignment.

// Refuses a conversion that would change an integer, make an integer of a fraction, or overflow float32.
// `*index` is then the first such number's.
DTF_MUST_USE dtf_status dtf_numbers_check(dtf_number_type type, const void *numbers, int64_t count, dtf_dtype dtype,
                                          int64_t *index);

// For numbers that pass the check. `out` is aligned for the dtype, and does not overlap them.
void dtf_numbers_convert(dtf_number_type type, const void *numbers, int64_t count, dtf_dtype dtype, void *out);

// The least and the greatest of one or more numbers that pass the check for int64.
void dtf_numbers_range(dtf_number_type type, const void *numbers, int64_t count, int64_t *min, int64_t *max);

// It starts as {INFINITY, -INFINITY}.
typedef struct {
    float min, max; // of all but the NaNs
    int64_t nans, not_finite;
} dtf_real_range;

// Widens the range to take in these float32s.
void dtf_reals_range(const void *reals, int64_t count, dtf_real_range *range);
