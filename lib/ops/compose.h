// Small steps that the families of composites share.
#pragma once

#include "ops/size.h"

// The flags of an op that only importers use.
#define DTF_MODELS_ONLY (DTF_OP_INTERNAL | DTF_OP_FOR_MODELS)

static inline dtf_output dtf_build_binary(dtf_builder *builder, const char *op, dtf_output x, dtf_output y) {
    return dtf_build(builder, op, NULL, x, y);
}

// The number takes the dtype of x.
static inline dtf_output dtf_build_by_number(dtf_builder *builder, const char *op, dtf_output x, double number) {
    return dtf_build(builder, op, NULL, x, dtf_build_number(builder, number, dtf_spec_of(x).dtype));
}

// The same, where x is float32 or int64.
static inline dtf_output dtf_build_by_size(dtf_builder *builder, const char *op, dtf_output x, const dtf_size *size) {
    return dtf_build(builder, op, NULL, x, dtf_build_size(builder, size, dtf_spec_of(x).dtype));
}

static inline json_t *dtf_axis_attrs(int axis) {
    return json_pack("{s:i}", "axis", axis);
}

// Keeps an earlier error. Gives "none".
static inline dtf_output dtf_build_failure(dtf_builder *builder, dtf_status status) {
    builder->status = dtf_status_first(builder->status, status);
    return (dtf_output){0};
}

// The caller sees to it that there is room.
static inline void dtf_sizes_append(dtf_sizes *sizes, const dtf_size *size) {
    sizes->of[sizes->rank++] = size;
}

static inline void dtf_sizes_extend(dtf_sizes *sizes, const dtf_sizes *other, int from, int to) {
    for (int axis = from; axis < to; axis++)
        dtf_sizes_append(sizes, other->of[axis]);
}

// A shape of ones, but for one axis.
static inline dtf_sizes dtf_sizes_along(dtf_builder *builder, int rank, int axis, const dtf_size *size) {
    dtf_sizes shape = {0};
    while (shape.rank < rank)
        dtf_sizes_append(&shape, shape.rank == axis ? size : dtf_size_number(builder, 1));
    return shape;
}

// All the elements of x on one axis of such a shape.
static inline dtf_output dtf_build_along(dtf_builder *builder, dtf_output x, int rank, int axis) {
    dtf_sizes own = dtf_sizes_of(builder, x);
    dtf_sizes shape = dtf_sizes_along(builder, rank, axis, dtf_sizes_span(builder, &own, 0, own.rank));
    return dtf_build_reshape(builder, x, &shape);
}

// Widens an axis of size 1.
static inline dtf_output dtf_build_widen(dtf_builder *builder, dtf_output x, int axis, const dtf_size *size) {
    dtf_sizes shape = dtf_sizes_along(builder, dtf_spec_of(x).shape.rank, axis, size);
    return dtf_build_broadcast(builder, x, &shape);
}
