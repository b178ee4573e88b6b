// Dtypes, shapes, and a view of elements in row-major order.
#pragma once

#include <jansson.h>
#include <stddef.h>
#include <stdint.h>

#include "base/fields.h"
#include "base/status.h"
#include "base/text.h"
#include "ir/dim.h"

// DTF_BOOL is one byte, 0 or 1. DTF_STRING is text padded with zero bytes to its spec's `text_width`.
typedef enum { DTF_FLOAT32, DTF_INT32, DTF_INT64, DTF_UINT8, DTF_BOOL, DTF_STRING } dtf_dtype;

// Indexed by dtype and ended by NULL, so that it also serves as a field's choices.
extern const char *const dtf_dtype_names[];

enum { DTF_MAX_RANK = 8 };

// No checked tensor is bigger, so sums and small multiples of sizes cannot overflow.
#define DTF_MAX_TENSOR_BYTES ((int64_t)1 << 48)

// In the logical graph a dimension may be a symbol (ir/dim.h). A kernel never sees one.
typedef struct {
    int rank;
    int64_t dims[DTF_MAX_RANK];
} dtf_shape;

typedef struct {
    dtf_dtype dtype;
    int text_width;
    dtf_shape shape;
} dtf_spec;

// `data` is an address on the tensor's device. `buffer` is the executor's handle on it, and not for kernels.
typedef struct {
    dtf_spec spec;
    void *data;
    struct dtf_buffer *buffer;
} dtf_tensor;

size_t dtf_dtype_size(dtf_dtype dtype);

// DTF_UNKNOWN if a dimension is a symbol.
int64_t dtf_shape_count(const dtf_shape *shape);

// The product of dimensions [from, to).
int64_t dtf_shape_span(const dtf_shape *shape, int from, int to);

bool dtf_shape_equal(const dtf_shape *a, const dtf_shape *b);

// Equal wherever both are known.
bool dtf_shape_compatible(const dtf_shape *a, const dtf_shape *b);

// How many times the batch's size is a factor of its count: 2 where examples are paired with each other.
int dtf_shape_batch_degree(const dtf_shape *shape);

// As dtf_dim_is_exact, for all its dimensions.
bool dtf_shape_is_exact(const dtf_shape *shape);

dtf_phrase dtf_shape_text(const dtf_shape *shape);                                   // "[?, ?, 100]"
dtf_phrase dtf_shape_named_text(const dtf_shape *shape, const dtf_dim_names *names); // "[?, length, 100]"

// A symbol is written as -1.
json_t *dtf_shape_to_json(const dtf_shape *shape);

// Refuses too many dimensions, and any below -1.
DTF_MUST_USE dtf_status dtf_shape_from_ints(const dtf_ints *ints, dtf_shape *shape);

// Refuses a spec whose known dimensions come to more than DTF_MAX_TENSOR_BYTES.
DTF_MUST_USE dtf_status dtf_spec_check(const dtf_spec *spec);

size_t dtf_spec_item_size(const dtf_spec *spec);

// For a checked spec with known dimensions.
int64_t dtf_spec_bytes(const dtf_spec *spec);

// A scalar counts as one row.
int64_t dtf_spec_rows(const dtf_spec *spec);
int64_t dtf_spec_row_bytes(const dtf_spec *spec);

// True if `start` could be all of `whole`, or its first rows.
bool dtf_spec_starts(const dtf_spec *start, const dtf_spec *whole);

dtf_phrase dtf_spec_text(const dtf_spec *spec); // "float32 [?, 100]"

// {"dtype", "shape"}, with "text_width" for strings. Reading checks the size, and refuses unknown dimensions.
json_t *dtf_spec_to_json(const dtf_spec *spec);
DTF_MUST_USE dtf_status dtf_spec_from_json(json_t *json, dtf_spec *spec);

// For a spec that may leave sizes to the data, as -1.
DTF_MUST_USE dtf_status dtf_partial_spec_from_json(json_t *json, dtf_spec *spec);
