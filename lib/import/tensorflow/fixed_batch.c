#include "import/tensorflow/fixed_batch.h"

#include "import/arrays.h"
#include "import/rewriter.h"
#include "ops/array.h"
#include "ops/compose.h"
#include "ops/cut.h"
#include "ops/infer.h"
#include "ops/matmul.h"
#include "ops/source.h"

enum { MOST_VISITS = 64 }; // to tell whether a value has the same row for each example

// Their results mean the same for any number of examples.
#define FOR_ANY_BATCH "Mean Max Min Any All Shape ShapeN Size Rank FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3"

// -1 if no axis holds the examples.
static int batch_axis(dtf_output value) {
    dtf_shape shape = dtf_spec_of(value).shape;
    int axis = shape.rank - 1;
    while (axis >= 0 && !(dtf_dim_is_exact(shape.dims[axis]) && dtf_dim_degree(shape.dims[axis], DTF_BATCH_NAME)))
        axis--;
    return axis;
}

int64_t dtf_tf_stated_batch(dtf_output input, const Tf__Shape *stated) {
    dtf_shape shape = dtf_spec_of(input).shape;
    bool has_batch = shape.rank && shape.dims[0] == dtf_dim_named(DTF_BATCH_NAME);
    return has_batch && stated && stated->n_axes ? DTF_MAX(stated->axes[0]->size, 0) : 0;
}

static bool divides(dtf_builder *b, const dtf_size *part, const dtf_size *whole) {
    const dtf_size *ratio = dtf_size_ratio(b, whole, part);
    return dtf_sizes_match(dtf_size_floor(b, ratio), ratio);
}

// As in reshape(x, [128, -1]): the axis that the examples come to lie on gets the batch in place of the number. If they
// are merged with another axis, nothing says in which order, so only one axis may be fit for them.
static void reshape_any_batch(dtf_tf_node *node, const dtf_size *batch, int64_t size) {
    dtf_builder *b = node->builder;
    dtf_output x = dtf_tf_input(node, 0);
    dtf_shape shape = dtf_spec_of(x).shape;
    int from = batch_axis(x), to = -1, fit = 0;
    if (from < 0 || dtf_shape_batch_degree(&shape) != 1)
        return;
    dtf_sizes own = dtf_sizes_of(b, x), wanted = dtf_tf_known(node, shape, 1, "shape");
    const dtf_size *fixed = dtf_size_number(b, (double)size), *merged = dtf_size_ratio(b, own.of[from], batch);
    own.of[from] = dtf_size_product(b, merged, fixed);
    dtf_fill_open_size(b, &wanted, dtf_sizes_span(b, &own, 0, own.rank));
    own.of[from] = merged;
    for (int axis = wanted.rank; axis-- > 0;) {
        if (divides(b, batch, wanted.of[axis]))
            return;
        if (divides(b, fixed, wanted.of[axis]) &&
            divides(b, dtf_sizes_span(b, &wanted, 0, axis), dtf_sizes_span(b, &own, 0, from + 1)) &&
            divides(b, dtf_sizes_span(b, &wanted, axis + 1, wanted.rank), dtf_sizes_span(b, &own, from, own.rank)))
            to = axis, fit++;
    }
    if (!fit || (fit > 1 && !dtf_size_is(merged, 1)))
        return;
    wanted.of[to] = dtf_size_product(b, dtf_size_ratio(b, wanted.of[to], fixed), batch);
    dtf_tf_give(node, 0, dtf_build_reshape(b, x, &wanted));
}

static void squeeze_batch_of_one(dtf_tf_node *node) {
    dtf_output y = node->outputs.items[0].tensor;
    int axis = batch_axis(y);
    if (axis >= 0 && dtf_spec_of(y).shape.dims[axis] == dtf_dim_named(DTF_BATCH_NAME) &&
        !dtf_tf_ints(node, "squeeze_dims").count)
        dtf_tf_give(node, 0, dtf_build_squeeze(node->builder, y, axis));
}

// Whether nothing in the value changes along the axis.
static bool is_level(dtf_output value, int axis, int *visits) {
    const dtf_node *made = value.node;
    const dtf_shape *shape = &dtf_output_spec(value)->shape;
    if (axis < 0 || shape->dims[axis] == 1)
        return true;
    if (dtf_node_is(made, "Const"))
        return ((const dtf_const_params *)made->params)->fills;
    if (++*visits > MOST_VISITS || made->op->flags & (DTF_OP_RANDOM | DTF_OP_STATEFUL))
        return false;
    if (dtf_node_is(made, "MatMul"))
        return shape->rank == 2 && axis == 0 && !((const dtf_matmul_params *)made->params)->transpose_a &&
               is_level(made->inputs[0], 0, visits);
    if (dtf_node_is(made, "Broadcast") || dtf_node_is(made, "Split") || dtf_node_is(made, "Slice"))
        return is_level(made->inputs[0], axis + dtf_input_spec(made, 0)->shape.rank - shape->rank, visits);
    bool level = made->op->cut == dtf_cut_elementwise || dtf_node_is(made, "BiasAdd");
    for (int i = 0; level && i < made->input_count; i++)
        level = is_level(made->inputs[i], axis + dtf_input_spec(made, i)->shape.rank - shape->rank, visits);
    return level;
}

// x, but only for batches of that size. Its `axis`, unless that is -1, becomes the batch's, so that it can be
// predicted.
static dtf_output held(dtf_builder *b, dtf_output x, int axis, const dtf_size *batch, int64_t size) {
    dtf_output examples = dtf_build_broadcast(b, dtf_build_scalar(b, 0), &(dtf_sizes){1, {batch}});
    dtf_sizes shape = dtf_sizes_of(b, x);
    if (axis >= 0)
        shape.of[axis] = batch;
    x = dtf_build(b, "FixedBatch", json_pack("{s:I}", "size", (json_int_t)size), x, examples);
    return dtf_build_reshape(b, x, &shape);
}

// x has a row for each example. If those are all the same, they serve for any batch.
static dtf_output for_batch(dtf_builder *b, dtf_output x, int axis, const dtf_size *batch, int64_t size) {
    return is_level(x, axis, &(int){0})
               ? dtf_build_widen(b, dtf_import_slice(b, x, axis, NULL, dtf_size_number(b, 1), 1), axis, batch)
               : held(b, x, axis, batch, size);
}

dtf_output dtf_tf_rows_like(dtf_tf_node *node, dtf_output x, dtf_output examples, int64_t size) {
    dtf_shape own = dtf_spec_of(x).shape, other = dtf_spec_of(examples).shape;
    if (!size || !own.rank || own.dims[0] != size || !other.rank || other.dims[0] != dtf_dim_named(DTF_BATCH_NAME))
        return x;
    return for_batch(node->builder, x, 0, dtf_size_of(node->builder, examples, 0), size);
}

// As in concat([x, zeros([128, n])], 1): the examples have met a tensor with a row for each.
static dtf_output meet_again(dtf_builder *b, const dtf_node *made, int axis, const dtf_size *batch, int64_t size) {
    DTF_AUTO_FREE dtf_outputs inputs = {0};
    for (int i = 0; i < made->input_count; i++) {
        dtf_output x = made->inputs[i];
        int own = axis + dtf_spec_of(x).shape.rank - made->outputs->shape.rank;
        if (own >= 0 && dtf_spec_of(x).shape.dims[own] == size)
            x = for_batch(b, x, own, batch, size);
        DTF_PUSH(&inputs, x);
    }
    return dtf_build_from(b, made->op->name, json_incref(made->attrs), inputs.items, made->input_count);
}

// The axis of y that has the fixed size where an input of its node has the batch; or -1.
static int axis_in_place_of_batch(dtf_output y, int64_t size) {
    const dtf_shape *shape = &dtf_output_spec(y)->shape;
    for (int i = 0; i < y.node->input_count; i++)
        for (int axis = 0; axis < shape->rank; axis++)
            if (shape->dims[axis] == size &&
                dtf_aligned_dim(&dtf_input_spec(y.node, i)->shape, shape->rank, axis) == dtf_dim_named(DTF_BATCH_NAME))
                return axis;
    return -1;
}

// For a value that has lost the batch.
static dtf_output fitted(dtf_builder *b, dtf_output y, const dtf_size *batch, int64_t size) {
    int axis = axis_in_place_of_batch(y, size);
    bool joins = dtf_is_made_by(y, "Concat") &&
                 dtf_axis_index(((const dtf_parts_params *)y.node->params)->axis, dtf_spec_of(y).shape.rank) != axis;
    return axis >= 0 && (joins || y.node->op->cut == dtf_cut_elementwise) ? meet_again(b, y.node, axis, batch, size)
                                                                          : held(b, y, axis, batch, size);
}

// The batch's size, as one of the node's inputs has it; or NULL.
static const dtf_size *batch_of(dtf_tf_node *node) {
    for (int i = 0; i < node->input_count; i++) {
        dtf_output input = node->row->lazy >> DTF_MIN(i, 31) & 1 ? (dtf_output){0} : dtf_tf_input_value(node, i).tensor;
        if (batch_axis(input) >= 0)
            return dtf_size_of_name(node->builder, input.node, DTF_BATCH_NAME);
    }
    return NULL;
}

void dtf_tf_fit_to_batch(dtf_tf_node *node, int64_t size) {
    dtf_builder *b = node->builder;
    const char *op = node->row->name;
    bool matters = size && !dtf_tf_is_refused(node) && node->outputs.count && !dtf_tf_is_among(op, FOR_ANY_BATCH);
    const dtf_size *batch = matters ? batch_of(node) : NULL;
    if (!batch)
        return;
    if (dtf_tf_is_among(op, "Reshape"))
        reshape_any_batch(node, batch, size);
    if (dtf_tf_is_among(op, "Squeeze") && size == 1)
        squeeze_batch_of_one(node);
    DTF_EACH (output, &node->outputs)
        if (output->tensor.node && !output->kind && batch_axis(output->tensor) < 0)
            output->tensor = fitted(b, output->tensor, batch, size);
}
