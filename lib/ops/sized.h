// The ops whose attributes are size expressions. Their inputs after x, or for a gradient after x and dy, are there only
// for those to read.
//
//     Reshape(x, ...)    Broadcast(x, ...)    StridedSlice(x, ...)    StridedSliceGrad(x, dy, ...)    Size(...)
#pragma once

#include "ir/op.h"
#include "ops/size_expression.h"

// Reshape and Broadcast. An expression takes the place of its axis's number.
typedef struct {
    dtf_ints shape;
    json_t *_sizes; // NULL, or for each axis an expression or null

    dtf_shape numbers;
    const dtf_size_expression *sizes[DTF_MAX_RANK];
    int open_axis; // the one that is -1, or -1
} dtf_shape_params;

typedef struct {
    int64_t axis, step;
    json_t *begin, *count;

    const dtf_size_expression *first, *length;
} dtf_strided_params;

typedef struct {
    json_t *value;
    dtf_dtype dtype;

    const dtf_size_expression *size;
} dtf_size_params;

// A slice's elements as a block of x that goes forward, and the block of the slice that matches it, which goes backward
// if the step is negative. Offsets and strides count indexes of the axis.
typedef struct {
    int64_t wide_offset, wide_stride, narrow_offset, narrow_stride;
} dtf_strided_walk;

static inline dtf_strided_walk dtf_strided_walk_of(const dtf_strided_params *params, const dtf_tensor *inputs,
                                                   int64_t count) {
    if (count == 0)
        return (dtf_strided_walk){0, 1, 0, 1};
    int64_t first = (int64_t)dtf_size_expression_value(params->first, inputs), step = count > 1 ? params->step : 1;
    return step > 0 ? (dtf_strided_walk){first, step, 0, 1}
                    : (dtf_strided_walk){first + (count - 1) * step, -step, count - 1, -1};
}

extern const dtf_field dtf_shape_fields[];
DTF_MUST_USE dtf_status dtf_prepare_shape(void *params, dtf_arena *arena);

// The shape that the attributes give for the node's inputs.
DTF_MUST_USE dtf_status dtf_infer_written_shape(const dtf_inference *call, dtf_shape *shape);
