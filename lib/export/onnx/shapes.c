// Ops that make a value from attributes and sizes, or give one another shape.
#include "export/onnx/sizes.h"
#include "ops/infer.h"
#include "ops/sized.h"
#include "ops/source.h"

// --- Sources

static void given(dtf_translation *t) {
    dtf_translation_give_plain(t, dtf_draft_given(t->draft, t->node->name, dtf_draft_type_of(t->node->outputs->dtype)));
}

static void training(dtf_translation *t) {
    dtf_translation_give_plain(t, dtf_draft_scalar(t->draft, DTF_DRAFT_BOOL, 0));
}

static void constant(dtf_translation *t) {
    const dtf_const_params *params = t->node->params;
    dtf_spec spec = params->spec;
    spec.shape.rank = params->fills ? 0 : spec.shape.rank;
    dtf_draft_value *value = dtf_draft_constant(t->draft, &spec, params->data);
    const dtf_shape *shape = &params->spec.shape;
    if (spec.shape.rank < shape->rank)
        value = dtf_draft_op(t->draft, "Expand", value, dtf_draft_ints(t->draft, shape->dims, shape->rank));
    dtf_translation_give_plain(t, value);
}

static dtf_draft_value *filled_as(const dtf_translation *t, dtf_dtype dtype, double number,
                                  const dtf_axis_order *order) {
    dtf_draft_value *scalar = dtf_draft_scalar(t->draft, dtf_draft_type_of(dtype), number);
    return order->rank ? dtf_draft_op(t->draft, "Expand", scalar, dtf_export_shape_of(t, t->inputs, order)) : scalar;
}

// No value can tell padding from data, so the caller gives the mask of lists. Any other placeholder is all data.
static void list_mask(dtf_translation *t) {
    const dtf_mask_input *mask = &t->needs->masks[t->node->inputs[0].node->id];
    dtf_axis_order order = dtf_term_full_order(t->inputs);
    if (!mask->name)
        dtf_translation_give(t, filled_as(t, DTF_FLOAT32, 1, &order), &order);
    else if (mask->node == t->node)
        dtf_translation_give_plain(t, dtf_draft_given(t->draft, mask->name, dtf_draft_type_of(DTF_FLOAT32)));
    else
        dtf_translation_give_plain(t, t->terms[mask->node->id]->value);
}

static void zeros_like(dtf_translation *t) {
    dtf_axis_order order = dtf_term_full_order(t->inputs);
    dtf_translation_give(t, filled_as(t, t->node->outputs->dtype, 0, &order), &order);
}

static void random_uniform(dtf_translation *t) {
    dtf_axis_order order = dtf_term_full_order(t->inputs);
    dtf_translation_give(t, dtf_draft_op(t->draft, "RandomUniformLike", filled_as(t, DTF_FLOAT32, 0, &order)), &order);
}

static void range(dtf_translation *t) {
    dtf_draft *d = t->draft;
    int axis =
        dtf_axis_index((int64_t)json_number_value(json_object_get(t->node->attrs, "axis")), t->inputs->shape.rank);
    dtf_draft_value *count = dtf_draft_squeeze(d, dtf_export_size_of(t, t->inputs, axis), 1);
    dtf_draft_value *zero = dtf_draft_scalar(d, DTF_DRAFT_INT64, 0), *one = dtf_draft_scalar(d, DTF_DRAFT_INT64, 1);
    dtf_translation_give_plain(t, dtf_draft_op(d, "Range", zero, count, one));
}

static void size_as_number(dtf_translation *t) {
    const dtf_size_params *params = t->node->params;
    dtf_translation_give_plain(t, dtf_draft_squeeze(t->draft, dtf_export_number(t, params->size), 1));
}

// --- Variables. The graph computes what an assignment gives, and nothing keeps it.

static void assign(dtf_translation *t) {
    dtf_draft *d = t->draft;
    const dtf_term *old = &t->inputs[0], *value = &t->inputs[1];
    dtf_draft_value *result = dtf_term_plain(d, value);
    if (dtf_node_is(t->node, "AssignAdd"))
        result = dtf_draft_op(d, "Add", dtf_draft_widen(d, dtf_term_plain(d, old)), dtf_draft_widen(d, result));
    else if (value->shape.rank < old->shape.rank)
        result = dtf_draft_op(d, "Expand", result, dtf_draft_ints(d, old->shape.dims, old->shape.rank));
    dtf_translation_give_plain(t, result);
}

// --- Broadcast

static dtf_draft_value *written_size(const dtf_translation *t, int axis) {
    const dtf_shape_params *params = t->node->params;
    return params->sizes[axis] ? dtf_export_size(t, params->sizes[axis])
                               : dtf_draft_int(t->draft, params->numbers.dims[axis]);
}

static void broadcast(dtf_translation *t) {
    int rank = dtf_translation_rank(t), unwritten = rank - ((const dtf_shape_params *)t->node->params)->numbers.rank;
    dtf_term x = dtf_term_raised(t->inputs, rank);
    dtf_axis_order order = dtf_term_full_order(&x);
    dtf_draft_value *sizes[DTF_MAX_RANK], *value = dtf_term_operand(t->draft, &x, &order);
    for (int place = 0; place < rank; place++)
        sizes[place] =
            order.of[place] < unwritten ? dtf_draft_int(t->draft, 1) : written_size(t, order.of[place] - unwritten);
    dtf_translation_give(t, dtf_draft_op(t->draft, "Expand", value, dtf_export_size_list(t->draft, sizes, rank)),
                         &order);
}

// --- Reshape. It turns groups of neighbouring axes into other groups, so it can leave the groups in any order.

// A shape's axes, without those of size 1.
typedef struct {
    int count;
    int axis[DTF_MAX_RANK], group[DTF_MAX_RANK];
    int64_t dim[DTF_MAX_RANK];
    int from, to; // those that have no group yet
} axis_groups;

static axis_groups ungrouped(const dtf_shape *shape) {
    axis_groups groups = {0};
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] != 1) {
            groups.axis[groups.count] = axis;
            groups.dim[groups.count++] = shape->dims[axis];
        }
    }
    groups.to = groups.count;
    return groups;
}

static int64_t span_at_end(const axis_groups *groups, int count, bool at_front) {
    int64_t span = 1;
    for (int i = 0; i < count; i++)
        span = dtf_dim_product(span, groups->dim[at_front ? groups->from + i : groups->to - 1 - i]);
    return span;
}

static void close_group(axis_groups *groups, int count, bool at_front, int group) {
    while (count--)
        groups->group[at_front ? groups->from++ : --groups->to] = group;
}

// The fewest axes at one end of each shape that have equally many elements, and leave some to both or to neither.
static bool match_group(axis_groups *x, axis_groups *y, bool at_front, int group) {
    for (int from_x = 1; from_x < x->to - x->from; from_x++) {
        for (int from_y = 1; from_y < y->to - y->from; from_y++) {
            int64_t span = span_at_end(x, from_x, at_front);
            if (span && dtf_dim_is_exact(span) && span == span_at_end(y, from_y, at_front)) {
                close_group(x, from_x, at_front, group);
                close_group(y, from_y, at_front, group);
                return true;
            }
        }
    }
    return false;
}

// Returns how many groups there are.
static int match_groups(axis_groups *x, axis_groups *y) {
    int group = 0;
    while (match_group(x, y, true, group) || match_group(x, y, false, group))
        group++;
    close_group(x, x->to - x->from, true, group);
    close_group(y, y->to - y->from, true, group);
    return group + 1;
}

// The order of y's axes if x is reshaped as it lies. False if a group's axes are apart there, or out of order.
static bool follow_groups(const dtf_axis_order *held, const axis_groups *x, const axis_groups *y,
                          dtf_axis_order *order) {
    *order = (dtf_axis_order){0};
    for (int place = 0, previous = -1; place < held->rank; place++) {
        int i = x->count - 1;
        while (i >= 0 && x->axis[i] != held->of[place])
            i--;
        if (i < 0)
            continue;
        bool starts = i == 0 || x->group[i - 1] != x->group[i];
        if (!starts && previous != i - 1)
            return false;
        for (int j = 0; starts && j < y->count; j++)
            if (y->group[j] == x->group[i])
                order->of[order->rank++] = y->axis[j];
        previous = i;
    }
    return order->rank == y->count;
}

static dtf_draft_value *reshaped(const dtf_translation *t, dtf_draft_value *x, const dtf_axis_order *order) {
    const dtf_shape *shape = &t->outputs->shape;
    int symbols = 0, zeros = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        symbols += shape->dims[axis] < 0;
        zeros += shape->dims[axis] == 0;
    }
    dtf_draft_value *sizes[DTF_MAX_RANK];
    bool is_plain = symbols <= 1 && !zeros;
    for (int place = 0; place < order->rank; place++) {
        int64_t dim = shape->dims[order->of[place]];
        sizes[place] =
            dim >= 0 || is_plain ? dtf_draft_int(t->draft, DTF_MAX(dim, -1)) : written_size(t, order->of[place]);
    }
    dtf_draft_value *y = dtf_draft_op(t->draft, "Reshape", x, dtf_export_size_list(t->draft, sizes, order->rank));
    return is_plain ? y : dtf_draft_set_int(t->draft, y, "allowzero", 1);
}

static void reshape(dtf_translation *t) {
    const dtf_term *term = t->inputs;
    axis_groups x = ungrouped(&term->shape), y = ungrouped(&t->outputs->shape);
    int groups = match_groups(&x, &y);
    dtf_term result = *t->outputs;
    if (!follow_groups(&term->order, &x, &y, &result.order)) {
        dtf_axis_order plain = dtf_order_plain(result.shape.rank);
        dtf_translation_give(t, reshaped(t, dtf_term_plain(t->draft, term), &plain), &plain);
    } else if (x.count == y.count && (x.count == groups || x.count == 0)) {
        unsigned units = 0;
        for (int axis = 0; axis < term->shape.rank; axis++)
            units |= (unsigned)(term->shape.dims[axis] == 1) << axis;
        dtf_translation_give(t, dtf_draft_squeeze(t->draft, term->value, dtf_order_places(&term->order, units)),
                             &result.order);
    } else {
        dtf_axis_order order = dtf_term_full_order(&result);
        dtf_translation_give(t, reshaped(t, term->value, &order), &order);
    }
}

const dtf_export_rule dtf_export_shape_rules[] = {
    {"Placeholder", .translate = given},
    {"ListMask", .translate = list_mask},
    {"Variable", .translate = given},
    {"Table", .translate = given},
    {"Training", .translate = training},
    {"Const", .translate = constant},
    {"ZerosLike", .translate = zeros_like},
    {"RandomUniform", .translate = random_uniform},
    {"Range", .translate = range},
    {"Size", .translate = size_as_number},
    {"Assign", .translate = assign},
    {"AssignAdd", .translate = assign},
    {"Broadcast", .translate = broadcast},
    {"Reshape", .translate = reshape},
    {0},
};
