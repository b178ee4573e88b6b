// Einsum. Each operand first loses the axes that only it has, and then the operands are multiplied two at a time.
#include "ops/compose.h"
#include "ops/equation.h"
#include "ops/gather.h"
#include "ops/infer.h"

typedef struct {
    const char *equation;

    dtf_equation parsed;
} einsum_params;

typedef struct {
    dtf_output value;
    dtf_labels labels;
} operand;

// --- Lists of labels

static void append_those(dtf_labels *to, const dtf_labels *from, dtf_label_set set) {
    for (int axis = 0; axis < from->rank; axis++)
        if (dtf_has_label(set, from->of[axis]))
            to->of[to->rank++] = from->of[axis];
}

static dtf_labels those(const dtf_labels *from, dtf_label_set set) {
    dtf_labels chosen = {0};
    append_those(&chosen, from, set);
    return chosen;
}

static dtf_labels joined(dtf_labels first, const dtf_labels *second) {
    append_those(&first, second, ~(dtf_label_set)0);
    return first;
}

// The first axis with that label, or the rank.
static int axis_of(const dtf_labels *labels, int label) {
    int axis = 0;
    while (axis < labels->rank && labels->of[axis] != label)
        axis++;
    return axis;
}

// It is 1 for a label that x lacks.
static const dtf_size *size_of(dtf_builder *b, const operand *x, int label) {
    int axis = axis_of(&x->labels, label);
    return axis < x->labels.rank ? dtf_size_of(b, x->value, axis) : dtf_size_number(b, 1);
}

static dtf_sizes sizes_of(dtf_builder *b, const operand *x, const dtf_labels *labels) {
    dtf_sizes sizes = {0};
    for (int axis = 0; axis < labels->rank; axis++)
        dtf_sizes_append(&sizes, size_of(b, x, labels->of[axis]));
    return sizes;
}

// --- One operand

// `order` has all the labels of x, and perhaps others.
static dtf_output transposed(dtf_builder *b, const operand *x, const dtf_labels *order) {
    dtf_labels own = those(order, dtf_label_set_of(&x->labels));
    int perm[DTF_MAX_RANK] = {0};
    for (int axis = 0; axis < own.rank; axis++)
        perm[axis] = axis_of(&x->labels, own.of[axis]);
    return dtf_build_transpose(b, x->value, perm);
}

// The same, with an axis of size 1 for each of the others.
static dtf_output lined_up(dtf_builder *b, const operand *x, const dtf_labels *order) {
    dtf_sizes shape = sizes_of(b, x, order);
    return dtf_build_reshape(b, transposed(b, x, order), &shape);
}

static operand without_ones(dtf_builder *b, const operand *x) {
    dtf_sizes all = dtf_sizes_of(b, x->value), shape = {0};
    dtf_labels labels = {0};
    for (int axis = 0; axis < all.rank; axis++) {
        if (dtf_spec_of(x->value).shape.dims[axis] == 1)
            continue;
        dtf_sizes_append(&shape, all.of[axis]);
        labels.of[labels.rank++] = x->labels.of[axis];
    }
    return (operand){dtf_build_reshape(b, x->value, &shape), labels};
}

// The later axis is merged into the earlier one, where the diagonal's cells are a row and a column apart.
static operand diagonal(dtf_builder *b, const operand *x, int earlier, int later) {
    const dtf_size *length = dtf_size_of(b, x->value, earlier);
    dtf_sizes shape = {0};
    dtf_labels labels = {0};
    for (int axis = 0; axis < x->labels.rank; axis++) {
        if (axis == later)
            continue;
        dtf_sizes_append(&shape,
                         axis == earlier ? dtf_size_product(b, length, length) : dtf_size_of(b, x->value, axis));
        labels.of[labels.rank++] = x->labels.of[axis];
    }
    dtf_output squares = dtf_build_reshape(b, dtf_build_move_axis(b, x->value, later, earlier + 1), &shape);
    dtf_output cells = dtf_build_by_size(b, "Mul", dtf_build_range(b, length), dtf_size_linear(b, length, 1, 1));
    return (operand){dtf_build_take(b, squares, cells, earlier), labels};
}

static operand summed(dtf_builder *b, const operand *x, dtf_label_set kept) {
    json_auto_t *axes = json_array();
    for (int axis = 0; axis < x->labels.rank; axis++)
        if (!dtf_has_label(kept, x->labels.of[axis]))
            json_array_append_new(axes, json_integer(axis));
    if (!json_array_size(axes))
        return *x;
    return (operand){dtf_build(b, "Sum", json_pack("{s:O}", "axis", axes), x->value), those(&x->labels, kept)};
}

static operand simplified(dtf_builder *b, operand x, dtf_label_set kept) {
    x = without_ones(b, &x);
    for (int axis = x.labels.rank; axis-- > 0;) {
        int earlier = axis_of(&x.labels, x.labels.of[axis]);
        if (earlier < axis)
            x = diagonal(b, &x, earlier, axis);
    }
    return summed(b, &x, kept);
}

// --- Two operands

static operand elementwise_product(dtf_builder *b, const operand *x, const operand *y) {
    dtf_labels order = x->labels;
    append_those(&order, &y->labels, ~dtf_label_set_of(&x->labels));
    dtf_output left = lined_up(b, x, &order), right = lined_up(b, y, &order);
    return (operand){dtf_build_binary(b, "Mul", left, right), order};
}

typedef struct {
    dtf_output value;
    bool depth_first;
} matrices;

// The labels of `own` become one axis and those of `depth` another, in whichever order x ends with.
static matrices as_matrices(dtf_builder *b, const operand *x, const dtf_labels *stack, const dtf_labels *own,
                            const dtf_labels *depth) {
    bool depth_first = dtf_has_label(dtf_label_set_of(own), x->labels.of[x->labels.rank - 1]);
    const dtf_labels *rows = depth_first ? depth : own, *columns = depth_first ? own : depth;
    dtf_labels order = joined(joined(*stack, rows), columns);
    dtf_sizes all = sizes_of(b, x, &order), shape = {0};
    dtf_sizes_extend(&shape, &all, 0, stack->rank);
    dtf_sizes_append(&shape, dtf_sizes_span(b, &all, stack->rank, stack->rank + rows->rank));
    dtf_sizes_append(&shape, dtf_sizes_span(b, &all, stack->rank + rows->rank, all.rank));
    return (matrices){dtf_build_reshape(b, transposed(b, x, &order), &shape), depth_first};
}

static operand matrix_product(dtf_builder *b, const operand *x, const operand *y, dtf_label_set kept) {
    dtf_label_set shared = dtf_label_set_of(&x->labels) & dtf_label_set_of(&y->labels);
    dtf_labels stack = those(&x->labels, shared & kept), depth = those(&x->labels, ~kept);
    dtf_labels rows = those(&x->labels, ~shared), columns = those(&y->labels, ~shared);
    matrices left = as_matrices(b, x, &stack, &rows, &depth), right = as_matrices(b, y, &stack, &columns, &depth);
    json_t *attrs = json_pack("{s:b, s:b}", "transpose_a", left.depth_first, "transpose_b", !right.depth_first);
    dtf_output product = dtf_build(b, "MatMul", attrs, left.value, right.value);
    dtf_sizes shape = {0}, of_rows = sizes_of(b, x, &rows), of_columns = sizes_of(b, y, &columns);
    for (int axis = 0; axis < stack.rank; axis++)
        dtf_sizes_append(&shape, dtf_size_of(b, product, axis));
    dtf_sizes_extend(&shape, &of_rows, 0, rows.rank);
    dtf_sizes_extend(&shape, &of_columns, 0, columns.rank);
    return (operand){dtf_build_reshape(b, product, &shape), joined(joined(stack, &rows), &columns)};
}

// True if the result, of the labels that only one of the two has, starts with one of y's.
static bool comes_first(const dtf_labels *result, dtf_label_set x, dtf_label_set y) {
    dtf_labels own = those(result, x ^ y);
    return own.rank && dtf_has_label(y, own.of[0]);
}

static operand contracted(dtf_builder *b, const operand *x, const operand *y, dtf_label_set kept,
                          const dtf_labels *result) {
    dtf_label_set of_x = dtf_label_set_of(&x->labels), of_y = dtf_label_set_of(&y->labels);
    // Matrices of one row and one column would be slow, and the terms of dot products are no more than an operand.
    if (kept == (of_x | of_y) || of_x == of_y) {
        operand terms = y->labels.rank > x->labels.rank ? elementwise_product(b, y, x) : elementwise_product(b, x, y);
        return summed(b, &terms, kept);
    }
    return comes_first(result, of_x, of_y) ? matrix_product(b, y, x, kept) : matrix_product(b, x, y, kept);
}

// --- The op

static dtf_status prepare_einsum(void *untyped, dtf_arena *arena) {
    (void)arena;
    einsum_params *params = untyped;
    return dtf_context(dtf_equation_parse(params->equation, &params->parsed), "\"equation\"");
}

static dtf_status infer_einsum(const dtf_inference *call) {
    DTF_TRY(dtf_infer_dtypes(call, 0, call->input_count - 1, DTF_NUMBERS));
    return dtf_equation_plan_for(&((const einsum_params *)call->params)->parsed, call, &(dtf_equation_plan){0});
}

static void einsum(dtf_composition *c) {
    dtf_builder *b = c->builder;
    const dtf_equation *equation = &((const einsum_params *)c->params)->parsed;
    int count = equation->operand_count;
    const dtf_node call = {.input_count = count, .inputs = (dtf_output *)c->inputs};
    DTF_CLEANUP(dtf_inference_free) dtf_inference shapes = dtf_node_inference(&call);
    dtf_equation_plan plan = {0};
    b->status = dtf_equation_plan_for(equation, &shapes, &plan);
    operand operands[DTF_MOST_OPERANDS] = {0};
    for (int i = 0; i < count && !b->status; i++)
        operands[i] = simplified(b, (operand){c->inputs[i], plan.operands[i]}, plan.kept[i]);
    for (const dtf_contraction *step = plan.steps; step < plan.steps + count - 1 && !b->status; step++)
        operands[step->first] =
            contracted(b, &operands[step->first], &operands[step->second], step->kept, &plan.result);
    if (!b->status)
        c->result = lined_up(b, operands, &plan.result);
}

static const dtf_field fields[] = {{DTF_FIELD(einsum_params, equation, STRING), .required = true}, {0}};

const dtf_op dtf_einsum_ops[] = {
    {"Einsum", "x...", "a sum of products, over the axes that an equation names", 1, DTF_ANY_COUNT, .fields = fields,
     .params_size = sizeof(einsum_params), .prepare = prepare_einsum, .infer = infer_einsum, .compose = einsum},
    {0},
};
