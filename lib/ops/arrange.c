#include "ops/arrange.h"

#include <inttypes.h>

#include "ops/compose.h"
#include "ops/infer.h"

// --- Copies

// The copies lie on a new axis, before or after the old one, and then the two are merged.
static dtf_output copied(dtf_builder *b, dtf_output x, int axis, const dtf_size *count, bool in_a_row) {
    if (b->status || dtf_size_is(count, 1))
        return x;
    dtf_sizes shape = dtf_sizes_of(b, x), apart = {0};
    if (dtf_size_is(shape.of[axis], 1))
        return dtf_build_widen(b, x, axis, count);
    int place = axis + in_a_row;
    dtf_sizes_append(&apart, dtf_sizes_span(b, &shape, 0, place));
    dtf_sizes_append(&apart, dtf_size_number(b, 1));
    dtf_sizes_append(&apart, dtf_sizes_span(b, &shape, place, shape.rank));
    shape.of[axis] = dtf_size_product(b, shape.of[axis], count);
    return dtf_build_reshape(b, dtf_build_widen(b, dtf_build_reshape(b, x, &apart), 1, count), &shape);
}

dtf_output dtf_build_repeat(dtf_builder *builder, dtf_output x, int axis, const dtf_size *count) {
    return copied(builder, x, axis, count, true);
}

dtf_output dtf_build_tile(dtf_builder *builder, dtf_output x, const dtf_sizes *multiples) {
    dtf_shape shape = dtf_spec_of(x).shape;
    if (multiples->rank != shape.rank)
        return dtf_build_failure(builder, dtf_invalid("expected a multiple for each axis of %s, found %d",
                                                      dtf_shape_text(&shape).chars, multiples->rank));
    // The largest copy comes last, and so has the longest runs.
    for (int axis = shape.rank; axis-- > 0;) {
        double count;
        if (dtf_size_is_number(multiples->of[axis], &count) && count < 0)
            return dtf_build_failure(builder, dtf_invalid("expected multiples of 0 or more, found %g", count));
        x = copied(builder, x, axis, multiples->of[axis], false);
    }
    return x;
}

typedef struct {
    dtf_ints multiples;
} tile_params;

static dtf_status infer_tile(const dtf_inference *call) {
    int count = ((const tile_params *)call->params)->multiples.count;
    if (count != call->inputs[0].shape.rank)
        return dtf_invalid("\"multiples\" needs one entry for each axis of %s, found %d",
                           dtf_infer_input_text(call, 0).chars, count);
    return dtf_infer_dtypes(call, 0, 0, DTF_NOT_STRINGS);
}

static void tile(dtf_composition *c) {
    const dtf_ints *written = &((const tile_params *)c->params)->multiples;
    dtf_sizes multiples = {0};
    for (int axis = 0; axis < written->count; axis++)
        dtf_sizes_append(&multiples, dtf_size_number(c->builder, (double)written->values[axis]));
    c->result = dtf_build_tile(c->builder, c->inputs[0], &multiples);
}

// --- Triangle

dtf_output dtf_build_triangle(dtf_builder *builder, dtf_output x, bool upper, dtf_output diagonal) {
    dtf_builder *b = builder;
    dtf_spec spec = dtf_spec_of(x), own = dtf_spec_of(diagonal);
    int rank = spec.shape.rank;
    if (rank < 2 || own.dtype != DTF_INT64 || own.shape.rank)
        return dtf_build_failure(b,
                                 dtf_invalid("expected matrices and an int64 scalar for the diagonal, found %s and %s",
                                             dtf_spec_text(&spec).chars, dtf_spec_text(&own).chars));
    dtf_output rows = dtf_build_along(b, dtf_build_range(b, dtf_size_of(b, x, rank - 2)), 2, 0);
    dtf_output columns = dtf_build_along(b, dtf_build_range(b, dtf_size_of(b, x, rank - 1)), 2, 1);
    dtf_output outside =
        dtf_build_binary(b, upper ? "Less" : "Greater", dtf_build_binary(b, "Sub", columns, rows), diagonal);
    return dtf_build(b, "Select", NULL, outside, dtf_build_number(b, 0, spec.dtype), x);
}

typedef struct {
    bool upper;
    int64_t diagonal;
} triangle_params;

static dtf_status infer_triangle(const dtf_inference *call) {
    DTF_TRY(dtf_infer_dtypes(call, 0, 0, DTF_NOT_STRINGS));
    return dtf_infer_min_rank(call, 0, 2);
}

static void triangle(dtf_composition *c) {
    const triangle_params *params = c->params;
    dtf_output diagonal = dtf_build_number(c->builder, (double)params->diagonal, DTF_INT64);
    c->result = dtf_build_triangle(c->builder, c->inputs[0], params->upper, diagonal);
}

// --- Reverse

typedef struct {
    dtf_ints axis;
} reverse_params;

static dtf_status infer_reverse(const dtf_inference *call) {
    const dtf_ints *axes = &((const reverse_params *)call->params)->axis;
    unsigned seen = 0;
    for (int i = 0, axis = 0; i < axes->count; i++) {
        DTF_TRY(dtf_infer_axis(call, axes->values[i], &axis));
        if (seen >> axis & 1)
            return dtf_invalid("\"axis\" names axis %d twice", axis);
        seen |= 1U << axis;
    }
    return dtf_infer_dtypes(call, 0, 0, DTF_NOT_STRINGS);
}

static void reverse(dtf_composition *c) {
    dtf_builder *b = c->builder;
    const dtf_ints *axes = &((const reverse_params *)c->params)->axis;
    c->result = c->inputs[0];
    for (int i = 0; i < axes->count; i++) {
        int axis = dtf_axis_index(axes->values[i], dtf_spec_of(c->inputs[0]).shape.rank);
        const dtf_size *length = dtf_size_of(b, c->inputs[0], axis);
        if (!dtf_size_is(length, 0) && !dtf_size_is(length, 1))
            c->result = dtf_build_slice(b, c->result, axis, dtf_size_linear(b, length, 1, -1), length, -1);
    }
}

// --- DepthToSpace and SpaceToDepth

typedef struct {
    int64_t block;
    bool channel_major;
} block_params;

// The axes that both ops see, in the order that they have in space.
enum { IMAGE, ROW, ROW_IN_BLOCK, COLUMN, COLUMN_IN_BLOCK, CHANNEL, BLOCK_AXES };

// By `channel_major`.
static const int order_in_depth[2][BLOCK_AXES] = {
    {IMAGE, ROW, COLUMN, ROW_IN_BLOCK, COLUMN_IN_BLOCK, CHANNEL},
    {IMAGE, ROW, COLUMN, CHANNEL, ROW_IN_BLOCK, COLUMN_IN_BLOCK},
};

static dtf_status check_images(const dtf_inference *call) {
    if (call->inputs[0].shape.rank != 4)
        return dtf_infer_unexpected(call, 0, "images of shape [batch, height, width, channels]");
    return dtf_infer_dtypes(call, 0, 0, DTF_NOT_STRINGS);
}

static dtf_status infer_to_space(const dtf_inference *call) {
    int64_t block = ((const block_params *)call->params)->block, channels = call->inputs[0].shape.dims[3];
    DTF_TRY(check_images(call));
    if (channels > 0 && channels % (block * block))
        return dtf_infer_unexpected(call, 0, "images with a multiple of %" PRId64 " channels", block * block);
    return DTF_OK;
}

static dtf_status infer_to_depth(const dtf_inference *call) {
    const int64_t block = ((const block_params *)call->params)->block, *dims = call->inputs[0].shape.dims;
    DTF_TRY(check_images(call));
    if (DTF_MAX(dims[1], 0) % block || DTF_MAX(dims[2], 0) % block)
        return dtf_infer_unexpected(call, 0, "images whose height and width are multiples of %" PRId64, block);
    return DTF_OK;
}

static void depth_to_space(dtf_composition *c) {
    dtf_builder *b = c->builder;
    const block_params *params = c->params;
    const dtf_size *block = dtf_size_number(b, (double)params->block);
    dtf_sizes x = dtf_sizes_of(b, c->inputs[0]), in_depth = {.rank = BLOCK_AXES};
    const dtf_size *channels = dtf_size_quotient(b, x.of[3], dtf_size_product(b, block, block));
    const dtf_size *in_space[] = {x.of[0], x.of[1], block, x.of[2], block, channels};
    int perm[BLOCK_AXES];
    for (int i = 0; i < BLOCK_AXES; i++) {
        int axis = order_in_depth[params->channel_major][i];
        in_depth.of[i] = in_space[axis];
        perm[axis] = i;
    }
    dtf_sizes y = {4, {x.of[0], dtf_size_product(b, x.of[1], block), dtf_size_product(b, x.of[2], block), channels}};
    c->result = dtf_build_reshape(b, dtf_build_transpose(b, dtf_build_reshape(b, c->inputs[0], &in_depth), perm), &y);
}

static void space_to_depth(dtf_composition *c) {
    dtf_builder *b = c->builder;
    const block_params *params = c->params;
    const dtf_size *block = dtf_size_number(b, (double)params->block);
    dtf_sizes x = dtf_sizes_of(b, c->inputs[0]);
    const dtf_size *rows = dtf_size_quotient(b, x.of[1], block), *columns = dtf_size_quotient(b, x.of[2], block);
    dtf_sizes in_space = {BLOCK_AXES, {x.of[0], rows, block, columns, block, x.of[3]}};
    dtf_sizes y = {4, {x.of[0], rows, columns, dtf_size_product(b, x.of[3], dtf_size_product(b, block, block))}};
    dtf_output blocks = dtf_build_reshape(b, c->inputs[0], &in_space);
    c->result = dtf_build_reshape(b, dtf_build_transpose(b, blocks, order_in_depth[params->channel_major]), &y);
}

static const dtf_field tile_fields[] = {
    {DTF_FIELD(tile_params, multiples, INTS), .required = true, .max = INT32_MAX},
    {0},
};

static const dtf_field triangle_fields[] = {
    {DTF_FIELD(triangle_params, upper, BOOL)},
    {DTF_FIELD(triangle_params, diagonal, INT), .min = -DTF_MAX_TENSOR_BYTES, .max = DTF_MAX_TENSOR_BYTES},
    {0},
};

static const dtf_field reverse_fields[] = {{DTF_FIELD(reverse_params, axis, INTS), .required = true}, {0}};

static const dtf_field block_fields[] = {
    {DTF_FIELD(block_params, block, INT), .required = true, .min = 1, .max = 1 << 16},
    {DTF_FIELD(block_params, channel_major, BOOL)},
    {0},
};

#define BLOCKS 1, 1, .fields = block_fields, .params_size = sizeof(block_params)

const dtf_op dtf_arrange_ops[] = {
    {"Tile", "x", "copies of x, end to end along each axis", 1, 1, .fields = tile_fields,
     .params_size = sizeof(tile_params), .infer = infer_tile, .compose = tile},
    {"Triangle", "x", "x with zeros on one side of a diagonal of its last two axes", 1, 1, .fields = triangle_fields,
     .params_size = sizeof(triangle_params), .infer = infer_triangle, .compose = triangle},
    {"Reverse", "x", "x from its end to its start, along some axes", 1, 1, .fields = reverse_fields,
     .params_size = sizeof(reverse_params), .infer = infer_reverse, .compose = reverse},
    {"DepthToSpace", "images", "each pixel's channels spread over a square of pixels", BLOCKS, .infer = infer_to_space,
     .compose = depth_to_space},
    {"SpaceToDepth", "images", "each square of pixels as the channels of one", BLOCKS, .infer = infer_to_depth,
     .compose = space_to_depth},
    {0},
};
