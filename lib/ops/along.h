// What the kernels of TakeAlong and ScatterAlong share, on any device.
#pragma once

#include <inttypes.h>

#include "base/formula.h"
#include "ir/tensor.h"

typedef enum {
    DTF_SCATTER_NONE,
    DTF_SCATTER_ADD,
    DTF_SCATTER_MUL,
    DTF_SCATTER_MAX,
    DTF_SCATTER_MIN,
} dtf_scatter_reduction;

#define DTF_BAD_INDEX_FORMAT "index %" PRId64 " is out of range: the axis has %" PRId64 " elements"

// The indices seen as [outer, length, inner], which are `outer × inner` lines along the axis, and x's lines for those.
typedef struct {
    int64_t outer, length, inner;
    int64_t x_length, x_inner;
    int64_t rank; // 0 if x has no other lines
    int64_t lines[DTF_MAX_RANK], x_strides[DTF_MAX_RANK];
} dtf_along;

static inline dtf_along dtf_along_of(int64_t given_axis, const dtf_shape *x, const dtf_shape *indices) {
    int axis = (int)(given_axis + x->rank) % x->rank;
    dtf_along along;
    along.outer = dtf_shape_span(indices, 0, axis);
    along.length = indices->dims[axis];
    along.inner = dtf_shape_span(indices, axis + 1, x->rank);
    along.x_length = x->dims[axis];
    along.x_inner = dtf_shape_span(x, axis + 1, x->rank);
    along.rank = along.inner == along.x_inner && along.outer == dtf_shape_span(x, 0, axis) ? 0 : x->rank;
    for (int i = 0; i < DTF_MAX_RANK; i++) {
        along.lines[i] = i < along.rank && i != axis ? indices->dims[i] : 1;
        along.x_strides[i] = i < along.rank ? dtf_shape_span(x, i + 1, x->rank) : 0;
    }
    return along;
}

// The element of x at which a line starts.
DTF_FORMULA int64_t dtf_along_start(const dtf_along *along, int64_t outer, int64_t column) {
    if (!along->rank)
        return outer * along->x_length * along->x_inner + column;
    int64_t start = 0, line = outer * along->inner + column;
    for (int64_t axis = along->rank - 1; axis >= 0; axis--) {
        start += line % along->lines[axis] * along->x_strides[axis];
        line /= along->lines[axis];
    }
    return start;
}

// What an element becomes when an update meets it. NaN wins a comparison.
DTF_FORMULA float dtf_scatter_real(int64_t reduction, float old, float update) {
    if (reduction == DTF_SCATTER_ADD)
        return old + update;
    if (reduction == DTF_SCATTER_MUL)
        return old * update;
    const bool stays = reduction == DTF_SCATTER_MAX ? old >= update : old <= update;
    return reduction != DTF_SCATTER_NONE && (stays || old != old) ? old : update;
}

// Integers wrap.
DTF_FORMULA int64_t dtf_scatter_whole(int64_t reduction, int64_t old, int64_t update) {
    if (reduction == DTF_SCATTER_ADD)
        return (int64_t)((uint64_t)old + (uint64_t)update);
    if (reduction == DTF_SCATTER_MUL)
        return (int64_t)((uint64_t)old * (uint64_t)update);
    const bool stays = reduction == DTF_SCATTER_MAX ? old >= update : old <= update;
    return reduction != DTF_SCATTER_NONE && stays ? old : update;
}
