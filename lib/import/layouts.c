#include "import/layouts.h"

#include <string.h>

#include "ops/array.h"
#include "ops/cut.h"
#include "ops/infer.h"
#include "ops/reduce.h"
#include "ops/sized.h"
#include "ops/window.h"

// Axis i of a transposed value is axis `from[i]` of its source.
typedef struct {
    int rank, from[DTF_MAX_RANK];
} order;

static order order_of(dtf_output transposed) {
    order o = {.rank = dtf_output_spec(transposed)->shape.rank};
    for (int axis = 0; axis < o.rank; axis++)
        o.from[axis] = dtf_transpose_source(transposed.node->params, o.rank, axis);
    return o;
}

static order inverse_of(order o) {
    order inverse = {.rank = o.rank};
    for (int axis = 0; axis < o.rank; axis++)
        inverse.from[o.from[axis]] = axis;
    return inverse;
}

static dtf_output source_of(dtf_output value) {
    return value.node->inputs[0];
}

static dtf_output transposed(dtf_rewriter *self, dtf_output x, order o) {
    return self->tidy(self, dtf_build_transpose(self->builder, x, o.from));
}

static bool has_order(dtf_output value, order o) {
    order own = dtf_is_made_by(value, "Transpose") ? order_of(value) : (order){.rank = -1};
    return memcmp(&own, &o, sizeof o) == 0;
}

// --- Transposes and reshapes themselves

// Its elements stay where they are if only axes of size 1 change places.
static dtf_output improve_transpose(dtf_rewriter *self, dtf_output value) {
    order outer = order_of(value);
    dtf_output x = source_of(value);
    const dtf_shape *shape = &dtf_output_spec(value)->shape;
    if (dtf_is_made_by(x, "Transpose")) {
        order inner = order_of(x);
        for (int axis = 0; axis < outer.rank; axis++)
            outer.from[axis] = inner.from[outer.from[axis]];
        return transposed(self, source_of(x), outer);
    }
    dtf_sizes own = dtf_sizes_of(self->builder, x), wanted = own;
    for (int axis = 0, last = -1; axis < outer.rank; axis++) {
        if (shape->dims[axis] != 1 && outer.from[axis] < last)
            return (dtf_output){0};
        last = shape->dims[axis] != 1 ? outer.from[axis] : last;
        wanted.of[axis] = own.of[outer.from[axis]];
    }
    return self->tidy(self, dtf_build_reshape(self->builder, x, &wanted));
}

// An exporter swaps the last two axes of many by merging the others, and parting them again.
static dtf_output swapped_in_place(dtf_rewriter *self, dtf_output value) {
    dtf_output swapped = source_of(value);
    if (!has_order(swapped, (order){3, {0, 2, 1}}) || !dtf_is_made_by(source_of(swapped), "Reshape"))
        return (dtf_output){0};
    dtf_output x = source_of(source_of(swapped));
    dtf_sizes before = dtf_sizes_of(self->builder, x), between = dtf_sizes_of(self->builder, swapped),
              after = dtf_sizes_of(self->builder, value);
    order o = {.rank = after.rank};
    bool is = o.rank >= 3 && before.rank == o.rank && dtf_sizes_match(between.of[1], after.of[o.rank - 2]) &&
              dtf_sizes_match(between.of[2], after.of[o.rank - 1]);
    for (int axis = 0; is && axis < o.rank; axis++) {
        o.from[axis] = axis < o.rank - 2 ? axis : 2 * o.rank - 3 - axis;
        is = dtf_sizes_match(after.of[axis], before.of[o.from[axis]]);
    }
    return is ? transposed(self, x, o) : (dtf_output){0};
}

static dtf_output improve_reshape(dtf_rewriter *self, dtf_output value) {
    dtf_output x = source_of(value);
    const dtf_shape *shape = &dtf_output_spec(value)->shape;
    if (dtf_shape_is_exact(shape) && dtf_shape_equal(shape, &dtf_output_spec(x)->shape))
        return x;
    if (!dtf_is_made_by(x, "Reshape"))
        return swapped_in_place(self, value);
    DTF_AUTO_FREE dtf_outputs inputs = {0};
    for (int i = 0; i < value.node->input_count; i++)
        DTF_PUSH(&inputs, i ? value.node->inputs[i] : source_of(x));
    return self->tidy(self, dtf_build_from(self->builder, "Reshape", json_incref(value.node->attrs), inputs.items,
                                           (int)inputs.count));
}

// A product reads either factor transposed at no cost, and a copy is quicker if it leaves the last axis alone.
static bool is_better_turned(dtf_output factor) {
    order o = dtf_is_made_by(factor, "Transpose") ? order_of(factor) : (order){0};
    return o.rank >= 2 && o.from[o.rank - 2] == o.rank - 1;
}

static dtf_output improve_product(dtf_rewriter *self, dtf_output value) {
    static const char *const flags[] = {"transpose_a", "transpose_b"};
    for (int side = 0; side < 2; side++) {
        dtf_output factors[] = {value.node->inputs[0], value.node->inputs[1]};
        if (!is_better_turned(factors[side]))
            continue;
        order o = order_of(factors[side]);
        o.from[o.rank - 2] = o.from[o.rank - 1];
        o.from[o.rank - 1] = o.rank - 1;
        factors[side] = transposed(self, source_of(factors[side]), o);
        json_t *turned = json_boolean(!json_is_true(json_object_get(value.node->attrs, flags[side])));
        return dtf_rewrite(self, "MatMul", dtf_attrs_with(value.node->attrs, flags[side], turned), factors[0],
                           factors[1]);
    }
    return (dtf_output){0};
}

// --- Zeros around what a convolution reads, which it can supply without a copy

// The images may also be a sequence that has been given a height of 1.
static dtf_output improve_convolution(dtf_rewriter *self, dtf_output value) {
    const dtf_window_params *window = value.node->params;
    dtf_output images = source_of(value), padded = images;
    const dtf_shape *shape = &dtf_output_spec(images)->shape;
    if (dtf_is_made_by(images, "Reshape") && dtf_rank_of(source_of(images)) == 3) {
        dtf_sizes row = dtf_sizes_of(self->builder, images), own = dtf_sizes_of(self->builder, source_of(images));
        if (shape->dims[1] == 1 && dtf_sizes_match(row.of[0], own.of[0]) && dtf_sizes_match(row.of[3], own.of[2]))
            padded = source_of(images);
    }
    if (!dtf_is_made_by(padded, "Pad") || window->padding != DTF_PADDING_VALID)
        return (dtf_output){0};
    const dtf_pad_params *pad = padded.node->params;
    int last = pad->rank - 1;
    dtf_output x = source_of(padded), filter = value.node->inputs[1];
    dtf_window w = dtf_window_of(window, shape, &dtf_output_spec(filter)->shape);
    bool fits = !pad->before[0] && !pad->after[0] && !pad->before[last] && !pad->after[last];
    for (int axis = 1; axis < last; axis++) {
        int own = 2 - last + axis;
        w.before[own] += pad->before[axis];
        w.after[own] += pad->after[axis];
        fits &= w.size[own] > 0 && DTF_MAX(w.before[own], w.after[own]) < dtf_window_reach(&w, own) &&
                dtf_output_spec(x)->shape.dims[axis] != 0;
    }
    if (!fits)
        return (dtf_output){0};
    json_t *paddings = json_pack("[[I, I], [I, I]]", (json_int_t)w.before[0], (json_int_t)w.after[0],
                                 (json_int_t)w.before[1], (json_int_t)w.after[1]);
    x = last == 2 ? self->tidy(self, dtf_build_unsqueeze(self->builder, x, 1)) : x;
    return dtf_rewrite(self, "Conv2D", dtf_attrs_with(value.node->attrs, "paddings", paddings), x, filter);
}

// Each axis is padded by a node of its own at first.
static dtf_output merge_pads(dtf_rewriter *self, dtf_output value) {
    const dtf_pad_params *outer = value.node->params, *inner = source_of(value).node->params;
    json_t *paddings = json_array();
    for (int axis = 0; axis < outer->rank; axis++)
        json_array_append_new(paddings, json_pack("[I, I]", (json_int_t)outer->before[axis] + inner->before[axis],
                                                  (json_int_t)outer->after[axis] + inner->after[axis]));
    return dtf_rewrite(self, "Pad", json_pack("{s:o}", "paddings", paddings), source_of(source_of(value)));
}

// --- Ops that a Transpose passes through

static bool brings_channels_first(order o) {
    bool does = o.rank > 2;
    for (int axis = 0; axis < o.rank; axis++)
        does &= o.from[axis] == (axis == 0 ? 0 : axis == 1 ? o.rank - 1 : axis - 1);
    return does;
}

// Whether it is worth transposing this input too. Where a layer with channels has been, another is likely to follow.
static bool may_follow(dtf_output input, const dtf_shape *result, order o, bool broadcasts) {
    bool repeated = false;
    for (int axis = 0; broadcasts && axis < result->rank; axis++)
        repeated |= result->dims[axis] != 1 && dtf_aligned_dim(&dtf_output_spec(input)->shape, result->rank, axis) == 1;
    return repeated || has_order(input, o) || brings_channels_first(o);
}

static dtf_output in_source_order(dtf_rewriter *self, dtf_output input, order o) {
    if (dtf_shape_count(&dtf_output_spec(input)->shape) == 1)
        return input;
    while (input.node && dtf_spec_of(input).shape.rank < o.rank)
        input = self->tidy(self, dtf_build_unsqueeze(self->builder, input, 0));
    return transposed(self, input, inverse_of(o));
}

// The node again, with these attributes, on the first `count` inputs in their source's order. Takes over `attrs`.
static dtf_output before_transpose(dtf_rewriter *self, dtf_output value, json_t *attrs, order o, int count) {
    DTF_AUTO_FREE dtf_outputs inputs = {0};
    for (int i = 0; i < value.node->input_count; i++)
        DTF_PUSH(&inputs, i < count ? in_source_order(self, value.node->inputs[i], o) : value.node->inputs[i]);
    dtf_output made = dtf_build_from(self->builder, value.node->op->name, attrs, inputs.items, (int)inputs.count);
    return self->tidy(self, dtf_port(made, value.port));
}

static bool find_shared_order(const dtf_node *node, bool broadcasts, order *o) {
    const dtf_shape *result = &node->outputs[0].shape;
    int first = 0;
    while (first < node->input_count && !(dtf_is_made_by(node->inputs[first], "Transpose") &&
                                          dtf_input_spec(node, first)->shape.rank == result->rank))
        first++;
    bool shared = first < node->input_count;
    *o = shared ? order_of(node->inputs[first]) : *o;
    for (int i = 0; shared && i < node->input_count; i++)
        shared = may_follow(node->inputs[i], result, *o, broadcasts);
    return shared;
}

static json_t *with_axis(const dtf_node *node, int64_t axis, order o) {
    return dtf_attrs_with(node->attrs, "axis", json_integer(o.from[dtf_axis_index(axis, o.rank)]));
}

// Its lists have an entry for each axis.
static json_t *with_lists_reordered(const dtf_node *node, order o) {
    json_t *attrs = json_copy(node->attrs), *list;
    const char *key;
    order inverse = inverse_of(o);
    json_object_foreach (node->attrs, key, list) {
        json_t *reordered = json_array();
        for (int axis = 0; axis < o.rank; axis++)
            json_array_append(reordered, json_array_get(list, (size_t)inverse.from[axis]));
        json_object_set_new(attrs, key, reordered);
    }
    return attrs;
}

static dtf_output sink_through_reduction(dtf_rewriter *self, dtf_output value, order o) {
    const dtf_reduce_params *params = value.node->params;
    unsigned reduced = params->axis.given ? 0 : ~0U; // among the source's axes
    json_t *axes = json_array();
    for (int i = 0; i < params->axis.count; i++)
        reduced |= 1U << o.from[dtf_axis_index(params->axis.values[i], o.rank)];
    order left = {0};
    for (int axis = 0; axis < o.rank; axis++) {
        if (reduced >> axis & 1)
            json_array_append_new(axes, json_integer(axis));
        if (!(reduced >> o.from[axis] & 1))
            left.from[left.rank++] = __builtin_popcount(~reduced & ((1U << o.from[axis]) - 1));
    }
    return transposed(self, before_transpose(self, value, dtf_attrs_with(value.node->attrs, "axis", axes), o, 1),
                      params->keepdims ? o : left);
}

dtf_output dtf_improve_layout(dtf_rewriter *self, dtf_output value) {
    const dtf_node *node = value.node;
    order o = {0};
    if (dtf_node_is(node, "Transpose"))
        return improve_transpose(self, value);
    if (dtf_node_is(node, "Reshape"))
        return improve_reshape(self, value);
    if (dtf_node_is(node, "MatMul"))
        return improve_product(self, value);
    if (dtf_node_is(node, "Conv2D"))
        return improve_convolution(self, value);
    if (dtf_node_is(node, "Pad") && dtf_is_made_by(source_of(value), "Pad"))
        return merge_pads(self, value);
    bool elementwise = node->op->cut == dtf_cut_elementwise && !dtf_node_is(node, "BiasAdd");
    if ((elementwise || dtf_node_is(node, "Concat")) && find_shared_order(node, elementwise, &o)) {
        json_t *attrs =
            elementwise ? json_incref(node->attrs) : with_axis(node, ((const dtf_parts_params *)node->params)->axis, o);
        return transposed(self, before_transpose(self, value, attrs, o, node->input_count), o);
    }
    if (!node->input_count || !dtf_is_made_by(node->inputs[0], "Transpose"))
        return (dtf_output){0};
    o = order_of(node->inputs[0]);
    if (node->op->fields == dtf_reduce_fields)
        return sink_through_reduction(self, value, o);
    json_t *attrs = dtf_node_is(node, "Split") ? with_axis(node, ((const dtf_parts_params *)node->params)->axis, o)
                    : dtf_node_is(node, "StridedSlice")
                        ? with_axis(node, ((const dtf_strided_params *)node->params)->axis, o)
                    : dtf_node_is(node, "Slice") || dtf_node_is(node, "Pad") ? with_lists_reordered(node, o)
                                                                             : NULL;
    return attrs ? transposed(self, before_transpose(self, value, attrs, o, 1), o) : (dtf_output){0};
}
