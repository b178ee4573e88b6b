#include "import/tensorflow/masked.h"

#include <math.h>

#include "import/rewriter.h"
#include "ops/compose.h"

#define REDUCTIONS "Sum Mean Max Min ArgMax ArgMin"
#define OF_ROWS "Softmax LogSoftmax SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits"

enum { DEEPEST_LIKENESS = 4 };

extern const dtf_tf_op dtf_tf_elementwise_ops[];

// The coordinates at which a mask holds; the same for a vector, as plain indexes; and the rows that they pick.
static const dtf_tf_kind coordinates = {"the result of tf.where"}, indexes = {"the result of tf.where"},
                         rows = {"the result of tf.boolean_mask"};

typedef struct {
    dtf_output mask, all; // the second is only of rows
} selection;

static void give_selection(dtf_tf_node *node, int output, const dtf_tf_kind *kind, selection made) {
    selection *kept = DTF_ARENA_ARRAY(&node->place.scope->reader->arena, selection, 1);
    *kept = made;
    dtf_tf_give_value(node, output, (dtf_tf_value){.kind = kind, .object = kept});
}

// NULL unless the input is of that kind.
static const selection *selection_at(dtf_tf_node *node, int input, const dtf_tf_kind *kind) {
    dtf_tf_value value = input < node->input_count ? dtf_tf_input_value(node, input) : (dtf_tf_value){0};
    return value.kind == kind ? value.object : NULL;
}

// --- Picking

// "none" unless the mask is all numbers, as that of tf.repeat is.
static dtf_output fixed_coordinates(dtf_tf_node *node, dtf_output mask) {
    dtf_shape shape = dtf_spec_of(mask).shape;
    if (!dtf_is_fixed(node->knowledge, mask))
        return (dtf_output){0};
    int64_t found[DTF_MOST_KNOWN * DTF_MAX_RANK] = {0}, count = 0;
    for (int64_t i = 0; i < dtf_shape_count(&shape); i++) {
        double holds;
        if (!dtf_size_is_number(dtf_known(node->knowledge, mask)[i], &holds))
            return (dtf_output){0};
        for (int axis = 0; axis < shape.rank; axis++)
            found[count * shape.rank + axis] = i / dtf_shape_span(&shape, axis + 1, shape.rank) % shape.dims[axis];
        count += holds != 0;
    }
    return dtf_build_constant(node->builder, &(dtf_spec){DTF_INT64, .shape = {2, {count, shape.rank}}}, found);
}

void dtf_tf_where(dtf_tf_node *node) {
    dtf_output mask = dtf_build_cast(node->builder, dtf_tf_input(node, 0), DTF_BOOL);
    dtf_output fixed = fixed_coordinates(node, mask);
    if (fixed.node)
        dtf_tf_give(node, 0, fixed);
    else
        give_selection(node, 0, &coordinates, (selection){.mask = mask});
}

// The axes of x that the mask has are merged.
static void give_rows(dtf_tf_node *node, dtf_output x, dtf_output mask) {
    dtf_builder *b = node->builder;
    int merged = dtf_spec_of(mask).shape.rank;
    dtf_sizes own = dtf_sizes_of(b, x), flat = {1, {dtf_sizes_span(b, &own, 0, merged)}};
    if (merged < 1 || merged > own.rank) {
        dtf_tf_refuse(node, "a mask of %d axes for a tensor of %d", merged, own.rank);
        return;
    }
    mask = dtf_build_reshape(b, mask, &flat);
    dtf_sizes_extend(&flat, &own, merged, own.rank);
    give_selection(node, 0, &rows, (selection){mask, dtf_build_reshape(b, x, &flat)});
}

static bool pick(dtf_tf_node *node) {
    const char *op = node->row->name;
    const selection *given;
    if (dtf_tf_is_among(op, "Squeeze") && (given = selection_at(node, 0, &coordinates)) &&
        dtf_spec_of(given->mask).shape.rank == 1) {
        dtf_tf_ints(node, "squeeze_dims");
        give_selection(node, 0, &indexes, *given);
    } else if (dtf_tf_is_among(op, "Gather GatherV2") && (given = selection_at(node, 1, &indexes)) &&
               !dtf_tf_int(node, "batch_dims", 0) && dtf_tf_known(node, number, 2, "axis", 0) == 0) {
        give_rows(node, dtf_tf_input(node, 0), given->mask);
    } else if (dtf_tf_is_among(op, "GatherNd") && (given = selection_at(node, 1, &coordinates))) {
        dtf_tf_attribute(node, "bad_indices_policy");
        give_rows(node, dtf_tf_input(node, 0), given->mask);
    } else {
        return false;
    }
    return true;
}

// --- Computing

static dtf_output unshaped(dtf_output value) {
    while (dtf_is_made_by(value, "Reshape"))
        value = value.node->inputs[0];
    return value;
}

// A script may work out its mask anew for each tensor.
static bool are_alike(dtf_output a, dtf_output b, int depth) {
    if (dtf_outputs_are_equal(a, b))
        return true;
    bool alike = depth > 0 && a.port == b.port && a.node->op == b.node->op && a.node->params == b.node->params &&
                 a.node->input_count == b.node->input_count && a.node->input_count <= 3 &&
                 (a.node->input_count || dtf_node_is(a.node, "Const"));
    for (int i = 0; alike && i < a.node->input_count; i++)
        alike = are_alike(a.node->inputs[i], b.node->inputs[i], depth - 1);
    return alike;
}

// The rows that are left out get `filler`, so that nothing in them can raise an error or reach a gradient.
static dtf_output filled(dtf_tf_node *node, const selection *given, double filler) {
    dtf_output kept = dtf_build_along(node->builder, given->mask, dtf_spec_of(given->all).shape.rank, 0);
    return dtf_tf_apply(node, "Select", kept, given->all, dtf_tf_number(node, filler, given->all));
}

static void translate_on(dtf_tf_node *node, const dtf_output *inputs) {
    node->unmasked = inputs;
    if (!dtf_tf_is_refused(node))
        node->row->translate(node);
    node->unmasked = NULL;
}

// Of the op's own translation.
static void give_as_rows(dtf_tf_node *node, dtf_output mask) {
    for (int i = 0; i < (int)node->outputs.count; i++)
        if (node->outputs.items[i].tensor.node)
            give_selection(node, i, &rows, (selection){mask, node->outputs.items[i].tensor});
}

static bool reduce(dtf_tf_node *node, const selection *given) {
    dtf_builder *b = node->builder;
    const char *op = node->row->name;
    dtf_spec spec = dtf_spec_of(given->all);
    dtf_ints axes = dtf_tf_known(node, ints, 1, "axis");
    bool across = false, is_real = spec.dtype == DTF_FLOAT32;
    for (int i = 0; i < axes.count; i++)
        across |= dtf_checked_axis(b, axes.values[i], spec.shape.rank) == 0;
    if (across && !dtf_tf_is_among(op, is_real ? "Sum Mean Max Min" : "Sum"))
        return false;
    double neutral = !across ? 0 : dtf_tf_is_among(op, "Max") ? -INFINITY : dtf_tf_is_among(op, "Min") ? INFINITY : 0;
    translate_on(node, (dtf_output[]){filled(node, given, neutral), {0}});
    if (!across) {
        give_as_rows(node, given->mask);
    } else if (dtf_tf_is_among(op, "Mean") && !dtf_tf_is_refused(node)) {
        dtf_output share = dtf_tf_apply(node, "Mean", dtf_build_cast(b, given->mask, DTF_FLOAT32));
        dtf_tf_give(node, 0, dtf_tf_apply(node, "Div", node->outputs.items[0].tensor, share));
    }
    return true;
}

static bool is_elementwise(const dtf_tf_op *row) {
    const dtf_tf_op *op = dtf_tf_elementwise_ops;
    while (op->name && op != row)
        op++;
    return op->name || dtf_tf_is_among(row->name, "ZerosLike OnesLike StopGradient");
}

// All inputs that have rows must have the same ones. `first` is among them.
static bool work_on_each_row(dtf_tf_node *node, const selection *first) {
    int rank = dtf_spec_of(first->all).shape.rank;
    bool broadcasts = is_elementwise(node->row);
    if (!broadcasts && (rank < 2 || !dtf_tf_is_among(node->row->name, OF_ROWS)))
        return false;
    DTF_AUTO_FREE dtf_output *inputs = DTF_NEW_ARRAY(dtf_output, node->input_count);
    for (int i = 0; i < node->input_count; i++) {
        const selection *given = selection_at(node, i, &rows);
        dtf_spec own = dtf_spec_of(given ? given->all : dtf_tf_input(node, i));
        bool fits = given ? (!broadcasts || own.shape.rank == rank) &&
                                are_alike(unshaped(given->mask), unshaped(first->mask), DEEPEST_LIKENESS)
                          : broadcasts && (own.shape.rank < rank || (own.shape.rank == rank && own.shape.dims[0] == 1));
        if (!fits)
            return false;
        inputs[i] = given ? filled(node, given, broadcasts || own.dtype == DTF_FLOAT32) : (dtf_output){0};
    }
    translate_on(node, inputs);
    give_as_rows(node, first->mask);
    return true;
}

bool dtf_tf_translate_masked(dtf_tf_node *node) {
    dtf_tf_value found = {0};
    for (int i = 0; !found.kind && !node->row->takes_objects && i < node->input_count; i++) {
        dtf_tf_value value = node->row->lazy >> DTF_MIN(i, 31) & 1 ? found : dtf_tf_input_value(node, i);
        found = value.kind == &coordinates || value.kind == &indexes || value.kind == &rows ? value : found;
    }
    if (!found.kind)
        return false;
    bool translated = found.kind != &rows                            ? pick(node)
                      : dtf_tf_is_among(node->row->name, REDUCTIONS) ? reduce(node, found.object)
                                                                     : work_on_each_row(node, found.object);
    if (!translated)
        dtf_tf_refuse(node, "%s as its input, whose length the data's values decide; multiply by the mask instead",
                      found.kind->noun);
    return true;
}
