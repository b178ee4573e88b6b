#include "ops/blocks.h"

#include <inttypes.h>

#include "ops/arrange.h"
#include "ops/compose.h"

enum { WIDEST_OVERLAPPING_PATCH = 256 }; // each of its cells is a node

static dtf_status check_block(const dtf_shape *x, const dtf_ints *block) {
    if (block->count >= x->rank || x->rank >= DTF_MAX_RANK)
        return dtf_invalid("expected a rank from %d to %d for its blocks, found %s", block->count + 1, DTF_MAX_RANK - 1,
                           dtf_shape_text(x).chars);
    for (int i = 0; i < block->count; i++)
        if (block->values[i] < 1)
            return dtf_invalid("expected blocks of at least 1 cell, found %" PRId64, block->values[i]);
    return DTF_OK;
}

// An axis becomes [outer, inner].
static dtf_output parted(dtf_builder *b, dtf_output x, int axis, const dtf_size *outer, const dtf_size *inner) {
    dtf_sizes own = dtf_sizes_of(b, x), shape = {0};
    if (b->status)
        return (dtf_output){0};
    dtf_sizes_extend(&shape, &own, 0, axis);
    dtf_sizes_append(&shape, outer);
    dtf_sizes_append(&shape, inner);
    dtf_sizes_extend(&shape, &own, axis + 1, own.rank);
    return dtf_build_reshape(b, x, &shape);
}

// An axis and the next become one.
static dtf_output merged(dtf_builder *b, dtf_output x, int axis) {
    dtf_sizes own = dtf_sizes_of(b, x), shape = {0};
    if (b->status)
        return (dtf_output){0};
    dtf_sizes_extend(&shape, &own, 0, axis);
    dtf_sizes_append(&shape, dtf_sizes_span(b, &own, axis, axis + 2));
    dtf_sizes_extend(&shape, &own, axis + 2, own.rank);
    return dtf_build_reshape(b, x, &shape);
}

dtf_output dtf_build_space_to_batch(dtf_builder *builder, dtf_output x, const dtf_ints *block) {
    dtf_spec spec = dtf_spec_of(x);
    dtf_status wrong = check_block(&spec.shape, block);
    if (wrong)
        return dtf_build_failure(builder, wrong);
    for (int axis = block->count; axis >= 1; axis--) {
        const dtf_size *cells = dtf_size_number(builder, (double)block->values[axis - 1]);
        x = parted(builder, x, axis, dtf_size_quotient(builder, dtf_size_of(builder, x, axis), cells), cells);
        x = merged(builder, dtf_build_move_axis(builder, x, axis + 1, 0), 0);
    }
    return x;
}

dtf_output dtf_build_batch_to_space(dtf_builder *builder, dtf_output x, const dtf_ints *block) {
    dtf_spec spec = dtf_spec_of(x);
    dtf_status wrong = check_block(&spec.shape, block);
    if (wrong)
        return dtf_build_failure(builder, wrong);
    for (int axis = 1; axis <= block->count; axis++) {
        const dtf_size *cells = dtf_size_number(builder, (double)block->values[axis - 1]);
        x = parted(builder, x, 0, cells, dtf_size_quotient(builder, dtf_size_of(builder, x, 0), cells));
        x = merged(builder, dtf_build_move_axis(builder, x, 0, axis + 1), axis);
    }
    return x;
}

static dtf_status check_patch(const dtf_shape *x, int axis, dtf_patch_window patch, bool tiles) {
    if (axis < 0 || axis >= x->rank - 1 || x->rank >= DTF_MAX_RANK)
        return dtf_invalid("there is no axis %d to take patches from in %s", axis, dtf_shape_text(x).chars);
    if (DTF_MIN(patch.size, DTF_MIN(patch.stride, patch.dilation)) < 1)
        return dtf_invalid("expected sizes, strides and rates of at least 1");
    if (!tiles && patch.size > WIDEST_OVERLAPPING_PATCH)
        return dtf_invalid("patches that overlap or leave gaps, and are wider than the limit of %d",
                           WIDEST_OVERLAPPING_PATCH);
    return DTF_OK;
}

dtf_output dtf_build_patches(dtf_builder *builder, dtf_output x, int axis, dtf_patch_window patch) {
    dtf_builder *b = builder;
    dtf_spec spec = dtf_spec_of(x);
    bool tiles = patch.size == patch.stride && patch.dilation == 1;
    dtf_status wrong = check_patch(&spec.shape, axis, patch, tiles);
    if (wrong)
        return dtf_build_failure(b, wrong);
    int last = spec.shape.rank - 1;
    double stride = (double)patch.stride, reach = (double)(patch.size - 1) * (double)patch.dilation + 1;
    const dtf_size *length = dtf_size_of(b, x, axis), *zero = dtf_size_number(b, 0);
    const dtf_size *count = dtf_size_quotient(b, dtf_size_linear(b, length, 1, stride - (patch.same ? 1 : reach)),
                                              dtf_size_number(b, stride));
    const dtf_size *lacking = dtf_size_difference(b, dtf_size_linear(b, count, stride, reach - stride), length);
    const dtf_size *before =
        patch.same ? dtf_size_quotient(b, dtf_size_max(b, lacking, zero), dtf_size_number(b, 2)) : zero;
    x = dtf_build_pad(b, x, axis, before, dtf_size_difference(b, lacking, before), DTF_PAD_CONSTANT, (dtf_output){0});
    if (tiles) {
        x = parted(b, x, axis, count, dtf_size_number(b, stride));
        return merged(b, dtf_build_move_axis(b, x, axis + 1, last), last);
    }
    dtf_output cells[WIDEST_OVERLAPPING_PATCH];
    for (int i = 0; i < patch.size; i++)
        cells[i] = dtf_build_slice(b, x, axis, dtf_size_number(b, i * (double)patch.dilation), count, patch.stride);
    return dtf_build_from(b, "Concat", dtf_axis_attrs(last), cells, (int)patch.size);
}
