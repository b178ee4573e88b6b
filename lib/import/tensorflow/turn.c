#include "import/tensorflow/turn.h"

enum { MOST_TESTS = 8 }; // that a condition joins with "and"

// Nodes with consecutive ids.
struct dtf_tf_node_span {
    size_t first, end;
    dtf_tf_turn_facts *facts;
    struct dtf_tf_node_span *earlier;
};

// --- For patterns

dtf_output dtf_tf_bare(dtf_output value) {
    while (value.node && dtf_node_is(value.node, "Identity"))
        value = value.node->inputs[0];
    return value;
}

dtf_output dtf_tf_operand(dtf_output value, const char *op, int input) {
    const dtf_node *node = dtf_tf_bare(value).node;
    return node && dtf_node_is(node, op) && input < node->input_count ? dtf_tf_bare(node->inputs[input])
                                                                      : (dtf_output){0};
}

bool dtf_tf_is_filled(const dtf_tf_turn *turn, dtf_output value, double number) {
    double found;
    for (dtf_output inner = dtf_tf_bare(value); inner.node; inner = dtf_tf_operand(inner, "Broadcast", 0))
        value = inner;
    if (dtf_tf_operand(value, "ZerosLike", 0).node)
        return number == 0;
    if (!value.node || !dtf_is_fixed(turn->knowledge, value))
        return false;
    dtf_elements elements = dtf_known(turn->knowledge, value);
    for (int64_t i = 0; i < dtf_shape_count(&dtf_output_spec(value)->shape); i++)
        if (!dtf_size_is_number(elements[i], &found) || found != number)
            return false;
    return true;
}

static bool have_same_size(dtf_builder *b, dtf_output x, dtf_output y, int axis) {
    return dtf_sizes_match(dtf_size_of(b, x, axis), dtf_size_of(b, y, axis));
}

bool dtf_tf_have_same_shape(dtf_builder *builder, dtf_output a, dtf_output b) {
    bool same = a.node && b.node && dtf_spec_of(a).shape.rank == dtf_spec_of(b).shape.rank;
    for (int axis = 0; same && axis < dtf_spec_of(a).shape.rank; axis++)
        same = have_same_size(builder, a, b, axis);
    return same;
}

// --- What varies

dtf_tf_turn_facts *dtf_tf_facts_of(const dtf_tf_turn *turn, dtf_output value) {
    size_t id = value.node ? (size_t)value.node->id : SIZE_MAX;
    for (const struct dtf_tf_node_span *span = turn->spans; span && id < span->end; span = span->earlier)
        if (id >= span->first)
            return &span->facts[id - span->first];
    return NULL;
}

bool dtf_tf_varies(const dtf_tf_turn *turn, dtf_output value) {
    const dtf_tf_turn_facts *facts = dtf_tf_facts_of(turn, value);
    return facts && facts->varies;
}

void dtf_tf_turn_adopt(dtf_tf_turn *turn, size_t first) {
    const dtf_nodes *nodes = &turn->builder->graph->nodes;
    if (first == nodes->count)
        return;
    struct dtf_tf_node_span *span = DTF_ARENA_ARRAY(turn->arena, struct dtf_tf_node_span, 1);
    *span = (struct dtf_tf_node_span){
        first, nodes->count, DTF_ARENA_ARRAY(turn->arena, dtf_tf_turn_facts, nodes->count - first), turn->spans};
    turn->spans = span;
    for (size_t id = first; id < nodes->count; id++) {
        const dtf_node *node = nodes->items[id];
        bool varies = node->op->flags & DTF_OP_RANDOM;
        for (int i = 0; i < node->input_count && !varies; i++)
            varies = !dtf_input_in_mask(node->op->shape_only, i) && dtf_tf_varies(turn, node->inputs[i]);
        span->facts[id - first].varies = varies;
    }
}

// --- What is carried

// Nothing can be known of random numbers, and they vary.
dtf_tf_carried *dtf_tf_carry(dtf_tf_turn *turn, dtf_output first) {
    if (turn->carried_count == DTF_TF_MOST_CARRIED)
        return NULL;
    dtf_builder *b = turn->builder;
    dtf_tf_carried *carried = turn->carried[turn->carried_count++] = DTF_ARENA_ARRAY(turn->arena, dtf_tf_carried, 1);
    carried->first = first;
    carried->probe = dtf_build_cast(b, dtf_build(b, "RandomUniform", NULL, first), dtf_spec_of(first).dtype);
    return carried;
}

dtf_tf_carried *dtf_tf_probed(const dtf_tf_turn *turn, dtf_output value) {
    value = dtf_tf_bare(value);
    for (int i = 0; value.node && i < turn->carried_count; i++)
        if (dtf_outputs_are_equal(turn->carried[i]->probe, value))
            return turn->carried[i];
    return NULL;
}

static bool is_whole_scalar(dtf_output value) {
    dtf_spec spec = dtf_spec_of(value);
    return !spec.shape.rank && (spec.dtype == DTF_INT32 || spec.dtype == DTF_INT64);
}

void dtf_tf_carry_on(dtf_tf_turn *turn, dtf_tf_carried *carried, dtf_output next) {
    if (dtf_spec_of(next).dtype != dtf_spec_of(carried->probe).dtype ||
        !dtf_tf_have_same_shape(turn->builder, next, carried->probe))
        return;
    carried->next = carried->step.stepped = dtf_tf_bare(next);
    for (int side = 0; side < 2; side++) {
        dtf_tf_masked masked;
        if (dtf_tf_as_masked(next, side, &masked) && dtf_outputs_are_equal(masked.idle, carried->probe))
            carried->step = masked;
        carried->counts |= is_whole_scalar(next) &&
                           dtf_outputs_are_equal(dtf_tf_operand(next, "Add", side), carried->probe) &&
                           dtf_tf_is_filled(turn, dtf_tf_operand(next, "Add", !side), 1) &&
                           dtf_fixed_number(turn->knowledge, carried->first, &carried->start);
    }
}

bool dtf_tf_is_turn_number(const dtf_tf_turn *turn, dtf_output value) {
    const dtf_tf_carried *carried = dtf_tf_probed(turn, value);
    return carried && carried->counts && carried->start == 0;
}

// --- Masks

static bool has_one_a_row(dtf_output value) {
    dtf_shape shape = dtf_spec_of(value).shape;
    return shape.rank && dtf_shape_span(&shape, 1, shape.rank) == 1;
}

// The flags that a condition spreads over whole rows; or "none".
static dtf_output row_flags(dtf_output condition) {
    dtf_output flags = {0};
    for (dtf_output at = dtf_tf_bare(condition); at.node;) {
        flags = has_one_a_row(at) ? at : flags;
        dtf_output spread = dtf_tf_operand(at, "Broadcast", 0), inner = dtf_tf_operand(at, "Reshape", 0);
        dtf_shape outer = dtf_spec_of(at).shape;
        inner = spread.node && dtf_spec_of(spread).shape.rank == outer.rank ? spread : inner;
        dtf_shape shape = dtf_spec_of(inner).shape;
        at = shape.rank && outer.rank && shape.dims[0] == outer.dims[0] && shape.dims[0] != DTF_UNKNOWN
                 ? inner
                 : (dtf_output){0};
    }
    return flags;
}

bool dtf_tf_as_masked(dtf_output value, bool inverted, dtf_tf_masked *masked) {
    dtf_output condition = dtf_tf_operand(value, "Select", 0);
    dtf_shape own = dtf_spec_of(condition).shape, whole = dtf_spec_of(value).shape;
    *masked = (dtf_tf_masked){{row_flags(condition), inverted},
                              dtf_tf_operand(value, "Select", 1 + inverted),
                              dtf_tf_operand(value, "Select", 2 - inverted)};
    return masked->mask.flags.node && own.rank == whole.rank && own.dims[0] == whole.dims[0];
}

// dtf's GreaterEqual is made of other ops.
static bool find_at_least(dtf_output value, dtf_output *x, dtf_output *y) {
    dtf_output greater = dtf_tf_operand(value, "Select", 0), equal = dtf_tf_operand(value, "Select", 2);
    *x = dtf_tf_operand(greater, "Greater", 0);
    *y = dtf_tf_operand(greater, "Greater", 1);
    return x->node && dtf_outputs_are_equal(*x, dtf_tf_operand(equal, "Equal", 0)) &&
           dtf_outputs_are_equal(*y, dtf_tf_operand(equal, "Equal", 1));
}

bool dtf_tf_masks_match(dtf_tf_row_mask a, dtf_tf_row_mask b) {
    return dtf_outputs_are_equal(a.flags, b.flags) && a.inverted == b.inverted;
}

dtf_output dtf_tf_lengths_of(const dtf_tf_turn *turn, dtf_tf_row_mask mask) {
    dtf_output number, lengths;
    bool matches = mask.inverted && find_at_least(mask.flags, &number, &lengths) &&
                   dtf_tf_is_filled(turn, dtf_tf_operand(mask.flags, "Select", 1), true) &&
                   dtf_tf_is_turn_number(turn, number) && !dtf_tf_varies(turn, lengths) &&
                   dtf_spec_of(lengths).shape.rank == 1;
    return matches ? lengths : (dtf_output){0};
}

// --- The number of turns

static const dtf_size *known_size(const dtf_tf_turn *turn, dtf_output value) {
    dtf_elements known = is_whole_scalar(value) ? dtf_known(turn->knowledge, value) : NULL;
    return known ? *known : NULL;
}

// dynamic_rnn takes min(steps, max(1, max(lengths))) turns. This gives the steps, or NULL.
static const dtf_size *steps_unless_all_end(dtf_tf_turn *turn, dtf_output limit) {
    dtf_output at_least_one = dtf_tf_operand(limit, "Minimum", 1);
    dtf_output lengths = dtf_tf_operand(dtf_tf_operand(at_least_one, "Maximum", 1), "Max", 0);
    if (!lengths.node || turn->lengths.node || !is_whole_scalar(limit))
        return NULL;
    turn->lengths = lengths;
    return known_size(turn, dtf_tf_operand(limit, "Minimum", 0));
}

static const dtf_size *turns_while(dtf_tf_turn *turn, dtf_output condition, int *tests) {
    dtf_builder *b = turn->builder;
    if (++*tests > 2 * MOST_TESTS)
        return NULL;
    if (dtf_tf_is_filled(turn, dtf_tf_operand(condition, "Select", 2), false)) {
        const dtf_size *one = turns_while(turn, dtf_tf_operand(condition, "Select", 0), tests);
        const dtf_size *other = turns_while(turn, dtf_tf_operand(condition, "Select", 1), tests);
        return one && other ? dtf_size_min(b, one, other) : NULL;
    }
    const dtf_tf_carried *counter = dtf_tf_probed(turn, dtf_tf_operand(condition, "Less", 0));
    dtf_output limit = dtf_tf_operand(condition, "Less", 1);
    if (!counter || !counter->counts || dtf_tf_varies(turn, limit))
        return NULL;
    const dtf_size *end = known_size(turn, limit);
    if (!end && counter->start == 0)
        end = steps_unless_all_end(turn, limit);
    return end ? dtf_size_linear(b, end, 1, -counter->start) : NULL;
}

void dtf_tf_count_turns(dtf_tf_turn *turn, dtf_output condition) {
    dtf_builder *b = turn->builder;
    turn->lengths = (dtf_output){0};
    const dtf_size *count = turns_while(turn, condition, &(int){0});
    turn->count = count && dtf_size_is(dtf_size_less(b, dtf_size_number(b, 0), count), 1) ? count : NULL;
}
