// Cases of the composites that copy, mask or reorder elements.
#include "base/memory.h"
#include "support/op_reference.h"

// Turns the coordinates of an element of the result into those of its source in x.
typedef void source_fn(const dtf_shape *x, int64_t *at);

static void rearrange(const op_reference_call *call, source_fn *source) {
    const op_array *x = call->inputs, *y = call->outputs;
    for (int64_t i = 0; i < y->count; i++) {
        int64_t at[DTF_MAX_RANK];
        op_coordinates(&y->spec.shape, i, at);
        source(&x->spec.shape, at);
        y->values[i] = *op_element(x, x->spec.shape.rank, at);
    }
}

static void in_first_copy(const dtf_shape *x, int64_t *at) {
    for (int axis = 0; axis < x->rank; axis++)
        at[axis] %= x->dims[axis];
}

static void last_mirrored(const dtf_shape *x, int64_t *at) {
    at[x->rank - 1] = x->dims[x->rank - 1] - 1 - at[x->rank - 1];
}

static void ends_mirrored(const dtf_shape *x, int64_t *at) {
    last_mirrored(x, at);
    at[0] = x->dims[0] - 1 - at[0];
}

enum { BLOCK = 2, CELLS = BLOCK * BLOCK };

static int64_t leave_block(int64_t *at) {
    int64_t cell = at[1] % BLOCK * BLOCK + at[2] % BLOCK;
    at[1] /= BLOCK;
    at[2] /= BLOCK;
    return cell;
}

static void in_depth(const dtf_shape *x, int64_t *at) {
    at[3] += leave_block(at) * (x->dims[3] / CELLS);
}

static void in_depth_by_channel(const dtf_shape *x, int64_t *at) {
    (void)x;
    at[3] = at[3] * CELLS + leave_block(at);
}

static void in_space(const dtf_shape *x, int64_t *at) {
    int64_t cell = at[3] / x->dims[3];
    at[1] = at[1] * BLOCK + cell / BLOCK;
    at[2] = at[2] * BLOCK + cell % BLOCK;
    at[3] %= x->dims[3];
}

static void triangle(const op_reference_call *call, int64_t lowest, int64_t highest) {
    const dtf_shape *shape = &call->inputs[0].spec.shape;
    int64_t rows = shape->dims[shape->rank - 2], columns = shape->dims[shape->rank - 1];
    for (int64_t i = 0; i < call->inputs[0].count; i++) {
        int64_t diagonal = i % columns - i / columns % rows;
        call->outputs[0].values[i] = diagonal >= lowest && diagonal <= highest ? call->inputs[0].values[i] : 0;
    }
}

OP_REFERENCE_WITH(tile, rearrange, in_first_copy)
OP_REFERENCE_WITH(reverse_last, rearrange, last_mirrored)
OP_REFERENCE_WITH(reverse_ends, rearrange, ends_mirrored)
OP_REFERENCE_WITH(to_space, rearrange, in_depth)
OP_REFERENCE_WITH(shuffle_pixels, rearrange, in_depth_by_channel)
OP_REFERENCE_WITH(to_depth, rearrange, in_space)
OP_REFERENCE_WITH(lower, triangle, INT64_MIN, 0)
OP_REFERENCE_WITH(well_below, triangle, INT64_MIN, -2)
OP_REFERENCE_WITH(above, triangle, 1, INT64_MAX)

// clang-format off
const op_case op_arrange_cases[] = {
    {"Tile", "{'multiples': [1, 2]}", {"[?2, 2] = 1, 2, 3, 4"}, .outputs = {"[2, 4] = 1, 2, 1, 2, 3, 4, 3, 4"},
     .gradients = {"[2, 2] = 2"}},
    {"Tile", "{'multiples': [2, 3, 2]}", {"[?3, 1, ?4]"}, .reference = tile},
    {"Tile", "{'multiples': [1, 0]}", {"[?3, 2]"}, .reference = tile},
    {"Tile", "{'multiples': [2, 2]}", {"[?0, 2]"}, .reference = tile},
    {"Tile", "{'multiples': [2, 1, 1, 1, 1, 1, 2, 2]}", {"bool [2, 1, 2, 1, 2, 1, 2, 3]"}, .reference = tile},
    {"Tile", "{'multiples': [2]}", {"[?3, 2]"}, .error = "\"multiples\" needs one entry for each axis of [?, 2]"},
    {"Tile", "{'multiples': [2e9, 2e9]}", {"[3, 2]"}, .error = "(Tile)"},

    {"Triangle", NULL, {"[?3, 4, 4]"}, .reference = lower},
    {"Triangle", "{'diagonal': -2}", {"[?5, ?3]"}, .reference = well_below},
    {"Triangle", "{'upper': true, 'diagonal': 1}", {"int64 [2, ?3, 5] -9 to 9"}, .reference = above},
    {"Triangle", NULL, {"bool [0, 3]"}, .reference = lower},
    {"Triangle", NULL, {"[2, 2] = 1, nan, -inf, 4"}, .outputs = {"[2, 2] = 1, 0, -inf, 4"}},
    {"Triangle", NULL, {"[3]"}, .error = "(Triangle): expected at least 2 dimensions"},

    {"Reverse", "{'axis': -1}", {"[?3, 5]"}, .reference = reverse_last},
    {"Reverse", "{'axis': [0, 2]}", {"[?3, 2, ?4]"}, .reference = reverse_ends},
    {"Reverse", "{'axis': [0, 1]}", {"uint8 [?0, 1]"}, .reference = reverse_ends},
    {"Reverse", "{'axis': [1, -1]}", {"[3, 5]"}, .error = "names axis 1 twice"},

    {"DepthToSpace", "{'block': 2}", {"[?2, ?3, ?2, 12]"}, .reference = to_space},
    {"DepthToSpace", "{'block': 2, 'channel_major': true}", {"[?2, 3, 2, 12]"}, .reference = shuffle_pixels},
    {"DepthToSpace", "{'block': 2}", {"[2, 3, 2, 6]"}, .error = "images with a multiple of 4 channels"},
    {"DepthToSpace", "{'block': 2}", {"[2, 4]"}, .error = "images of shape [batch, height, width, channels]"},
    {"SpaceToDepth", "{'block': 2}", {"[?2, ?6, ?4, 3]"}, .reference = to_depth},
    {"SpaceToDepth", "{'block': 2, 'channel_major': true}", {"int32 [?1, 2, 2, 2] = 0, 1, 2, 3, 4, 5, 6, 7"},
     .outputs = {"int32 [1, 1, 1, 8] = 0, 2, 4, 6, 1, 3, 5, 7"}},
    {"SpaceToDepth", "{'block': 2}", {"[2, 4, 3, 1]"}, .error = "height and width are multiples of 2"},
    {0},
};
// clang-format on
