#include "import/tensorflow/sweep.h"

#include "import/tensorflow/cell.h"
#include "ops/array.h"
#include "ops/compose.h"
#include "ops/cut.h"
#include "ops/matmul.h"

enum { DEEPEST = 400 };

// A value in all turns. In rows that the mask leaves idle it is something else, and must not be used.
typedef struct dtf_tf_steps {
    dtf_output all;
    dtf_tf_row_mask mask;
} steps;

// dtf's op for a cell. It takes the batch first, and the steps that a row takes must come before its idle ones.
typedef struct dtf_tf_layer {
    bool is_cell;
    dtf_tf_cell cell;
    dtf_output states;  // the op's first output; "none" until it is built
    dtf_output lengths; // [batch], the steps that each row takes; "none" without a mask
    dtf_output taken;   // [batch, turns], how many of them up to each turn
    bool is_packed;     // so a row's step is not at its turn in `states`
} layer;

static steps sweep(dtf_tf_turn *turn, dtf_output value, int depth);

static steps refused(const dtf_tf_turn *turn) {
    dtf_refuse(turn->builder, "its turns cannot be taken at once");
    return (steps){0};
}

// It must be right in the rows that the mask has.
static dtf_output sweep_for(dtf_tf_turn *turn, dtf_output value, dtf_tf_row_mask mask, int depth) {
    steps own = sweep(turn, value, depth);
    return (!own.mask.flags.node || dtf_tf_masks_match(own.mask, mask) ? own : refused(turn)).all;
}

// The turns, and then the value's own axes, with ones before them up to that rank.
static dtf_sizes with_turns(const dtf_tf_turn *turn, const dtf_size *count, dtf_output value, int rank) {
    dtf_sizes own = dtf_sizes_of(turn->builder, value), shape = {1, {count}};
    if (DTF_MAX(rank, own.rank) >= DTF_MAX_RANK) {
        refused(turn);
        return shape;
    }
    while (shape.rank + own.rank <= rank)
        dtf_sizes_append(&shape, dtf_size_number(turn->builder, 1));
    dtf_sizes_extend(&shape, &own, 0, own.rank);
    return shape;
}

static dtf_output swap_first_axes(dtf_builder *b, dtf_output x) {
    return dtf_build_move_axis(b, x, 1, 0);
}

// --- Recurrent layers

static dtf_output turn_numbers(const dtf_tf_turn *turn, dtf_dtype dtype) {
    return dtf_build_cast(turn->builder, dtf_build_range(turn->builder, turn->count), dtype);
}

// For each row, the rows of x [batch, turns, features] that `places` [batch, turns] names.
static dtf_output take_steps(dtf_builder *b, dtf_output x, dtf_output places) {
    dtf_output spread = dtf_build_widen(b, dtf_build_unsqueeze(b, places, 2), 2, dtf_size_of(b, x, 2));
    return dtf_build(b, "TakeAlong", dtf_axis_attrs(1), x, spread);
}

// Moves each row's steps to its front, in their order.
static dtf_output pack_steps(dtf_tf_turn *turn, layer *self, dtf_output x, int depth) {
    dtf_builder *b = turn->builder;
    dtf_tf_row_mask mask = self->cell.h->step.mask;
    dtf_sizes shape = {2, {turn->count, dtf_size_of(b, x, 0)}};
    dtf_output flags = dtf_build_reshape(b, sweep_for(turn, mask.flags, (dtf_tf_row_mask){0}, depth), &shape);
    dtf_output active = swap_first_axes(b, mask.inverted ? dtf_build(b, "Not", NULL, flags) : flags);
    dtf_output ones = dtf_build_cast(b, active, DTF_INT32);
    self->is_packed = true;
    self->lengths = dtf_build(b, "Sum", dtf_axis_attrs(1), ones);
    self->taken = dtf_build(b, "CumSum", dtf_axis_attrs(1), ones);
    dtf_output numbers = dtf_build_widen(b, dtf_build_unsqueeze(b, turn_numbers(turn, DTF_INT32), 0), 0, shape.of[1]);
    dtf_output if_idle = dtf_build_binary(b, "Add", dtf_build_binary(b, "Sub", numbers, self->taken),
                                          dtf_build_unsqueeze(b, self->lengths, 1));
    dtf_output places = dtf_build(b, "Select", NULL, active, dtf_build_by_number(b, "Sub", self->taken, 1), if_idle);
    return take_steps(b, x, dtf_build(b, "ScatterAlong", dtf_axis_attrs(1), numbers, places, numbers));
}

static void take_lengths(const dtf_tf_turn *turn, layer *self, dtf_output lengths) {
    dtf_builder *b = turn->builder;
    dtf_dtype dtype = dtf_spec_of(lengths).dtype;
    self->lengths = dtf_build_binary(b, "Minimum", dtf_build_by_number(b, "Maximum", lengths, 0),
                                     dtf_build_size(b, turn->count, dtype));
    dtf_output ordinals = dtf_build_unsqueeze(b, dtf_build_by_number(b, "Add", turn_numbers(turn, dtype), 1), 0);
    self->taken = dtf_build_binary(b, "Minimum", ordinals, dtf_build_unsqueeze(b, self->lengths, 1));
}

static const layer *built(dtf_tf_turn *turn, layer *self, int depth) {
    if (self->states.node)
        return self;
    dtf_builder *b = turn->builder;
    const dtf_tf_cell *cell = &self->cell;
    dtf_tf_row_mask mask = cell->h->step.mask;
    dtf_output parts[DTF_TF_MOST_CELL_INPUTS], lengths = dtf_tf_lengths_of(turn, mask);
    for (int i = 0; i < cell->input_count; i++)
        parts[i] = swap_first_axes(b, sweep_for(turn, cell->inputs[i], mask, depth));
    dtf_output x =
        cell->input_count == 1 ? parts[0] : dtf_build_from(b, "Concat", dtf_axis_attrs(2), parts, cell->input_count);
    if (lengths.node)
        take_lengths(turn, self, lengths);
    else if (mask.flags.node)
        x = pack_steps(turn, self, x, depth);
    self->states = dtf_tf_run_cell(b, cell, x, self->lengths);
    return self;
}

// The layer whose new h, or with `of_c` whose new c, the value is; or NULL.
static layer *layer_of(const dtf_tf_turn *turn, dtf_output value, bool of_c) {
    for (int i = 0; i < turn->carried_count; i++) {
        dtf_tf_carried *h = turn->carried[i];
        if (!h->next.node || (!of_c && !dtf_outputs_are_equal(h->step.stepped, value)))
            continue;
        if (!h->layer) {
            h->layer = DTF_ARENA_ARRAY(turn->arena, layer, 1);
            h->layer->is_cell = dtf_tf_find_cell(turn, h, &h->layer->cell);
        }
        const dtf_tf_carried *c = h->layer->cell.c;
        if (h->layer->is_cell && (!of_c || (c && dtf_outputs_are_equal(c->step.stepped, value))))
            return h->layer;
    }
    return NULL;
}

// In each turn, the h of each row's latest step: [batch, turns, units].
static dtf_output latest_states(dtf_builder *b, const layer *self) {
    dtf_output places = dtf_build_by_number(b, "Sub", dtf_build_by_number(b, "Maximum", self->taken, 1), 1);
    return take_steps(b, self->states, places);
}

// Whether the value is what a carried one becomes, which takes a cell's new h or c and keeps it in idle turns.
static layer *find_holder(const dtf_tf_turn *turn, dtf_output value, bool of_c, const dtf_tf_carried **holder) {
    dtf_tf_masked masked;
    for (int side = 0; side < 2 && dtf_tf_as_masked(value, side, &masked); side++) {
        *holder = dtf_tf_probed(turn, masked.idle);
        if (!*holder || !dtf_outputs_are_equal((*holder)->step.stepped, masked.stepped) ||
            !dtf_tf_masks_match((*holder)->step.mask, masked.mask))
            continue;
        layer *found = layer_of(turn, masked.stepped, of_c);
        if (found && dtf_tf_masks_match(found->cell.h->step.mask, masked.mask) &&
            dtf_tf_have_same_shape(turn->builder, value, masked.stepped))
            return found;
    }
    return NULL;
}

static dtf_output once_begun(dtf_builder *b, dtf_output steps_taken, dtf_output then, dtf_output before) {
    dtf_output begun = dtf_build_by_number(b, "Greater", steps_taken, 0);
    return dtf_build(b, "Select", NULL, dtf_build_unsqueeze(b, begun, dtf_spec_of(begun).shape.rank), then, before);
}

// --- Nodes that carry nothing

static bool is_elementwise(const dtf_node *node) {
    return node->op->cut == dtf_cut_elementwise;
}

static bool is_among(const dtf_node *node, const char *const *ops) {
    while (*ops && !dtf_node_is(node, *ops))
        ops++;
    return *ops;
}

// Whether each row of the result follows from the same row of that input.
static bool keeps_rows(dtf_builder *b, dtf_node *node, int input) {
    dtf_output from = node->inputs[input], to = {node, 0};
    int rank = dtf_spec_of(from).shape.rank, new_rank = dtf_spec_of(to).shape.rank;
    return rank > 1 && new_rank > 1 && (rank == new_rank || dtf_node_is(node, "Reshape")) &&
           dtf_sizes_match(dtf_size_of(b, from, 0), dtf_size_of(b, to, 0));
}

// Idle rows may hold zeros, at which these would put NaN into a gradient.
static bool has_pole(const dtf_node *node, int input) {
    static const char *const ops[] = {"Log", "Sqrt", "Rsqrt", "Pow", NULL};
    static const char *const divisions[] = {"Div", "Remainder", NULL};
    return is_among(node, ops) || (input == 1 && is_among(node, divisions));
}

// Narrows the mask of the node's result to the rows in which this input is right.
static dtf_output sweep_input(dtf_tf_turn *turn, dtf_node *node, int input, dtf_tf_row_mask *mask, int depth) {
    steps own = sweep(turn, node->inputs[input], depth);
    dtf_tf_masked chosen;
    if (!own.mask.flags.node)
        return own.all;
    if (!keeps_rows(turn->builder, node, input) || has_pole(node, input) ||
        (mask->flags.node && !dtf_tf_masks_match(*mask, own.mask)))
        return refused(turn).all;
    if (!input || !dtf_tf_as_masked((dtf_output){node, 0}, input == 2, &chosen) ||
        !dtf_tf_masks_match(chosen.mask, own.mask))
        *mask = own.mask;
    return own.all;
}

// For broadcasting against the node's result.
static dtf_output aligned_input(dtf_tf_turn *turn, dtf_node *node, int input, dtf_tf_row_mask *mask, int depth) {
    dtf_output x = node->inputs[input];
    bool varies = dtf_tf_varies(turn, x) || dtf_node_is(node, "AddN");
    if (!varies && !dtf_spec_of(x).shape.rank)
        return x;
    dtf_sizes shape =
        with_turns(turn, varies ? turn->count : dtf_size_number(turn->builder, 1), x, node->outputs[0].shape.rank);
    return dtf_build_reshape(turn->builder, varies ? sweep_input(turn, node, input, mask, depth) : x, &shape);
}

// A list of numbers for each axis gets one for the turns; an axis, or a list of them, moves up.
static json_t *attrs_with_turns(const dtf_node *node) {
    json_t *attrs = json_deep_copy(node->attrs), *axes = json_object_get(attrs, "axis"), *axis;
    size_t i;
    if (json_is_integer(axes) && json_integer_value(axes) >= 0)
        json_integer_set(axes, json_integer_value(axes) + 1);
    json_array_foreach (axes, i, axis)
        json_integer_set(axis, json_integer_value(axis) + (json_integer_value(axis) >= 0));
    if (dtf_node_is(node, "Slice")) {
        json_array_insert_new(json_object_get(attrs, "begin"), 0, json_integer(0));
        json_array_insert_new(json_object_get(attrs, "size"), 0, json_integer(-1));
    }
    return attrs;
}

// Whether the op does to many turns what it does to one, given that its axes move up.
static bool takes_more_axes(const dtf_tf_turn *turn, const dtf_node *node) {
    static const char *const on_last_axis[] = {"Slice", "Softmax", "LogSoftmax", NULL};
    static const char *const on_named_axes[] = {"Split", "Sum", "Mean", "Max", NULL};
    if (node->input_count > 1 && dtf_tf_varies(turn, node->inputs[1]))
        return false;
    if (dtf_node_is(node, "MatMul"))
        return !((const dtf_matmul_params *)node->params)->transpose_a && dtf_input_spec(node, 1)->shape.rank == 2;
    const json_t *axes = json_object_get(node->attrs, "axis");
    return is_among(node, on_last_axis) ||
           (is_among(node, on_named_axes) && (json_is_integer(axes) || json_array_size(axes)));
}

static dtf_output sweep_lookup(dtf_tf_turn *turn, dtf_node *node, dtf_tf_row_mask *mask, int depth) {
    dtf_builder *b = turn->builder;
    dtf_output table = node->inputs[0];
    if (dtf_tf_varies(turn, table))
        return refused(turn).all;
    if (dtf_tf_is_turn_number(turn, node->inputs[1]) &&
        !dtf_size_is(dtf_size_less(b, dtf_size_of(b, table, 0), turn->count), 1))
        return dtf_build_slice(b, table, 0, dtf_size_number(b, 0), turn->count, 1);
    // A lookup would gather a table that has the batch, where a written-out loop leaves it in slices.
    if (dtf_shape_count(&dtf_output_spec(table)->shape) < 0)
        return refused(turn).all;
    return dtf_build_binary(b, "EmbeddingLookup", table, sweep_input(turn, node, 1, mask, depth));
}

// Gives output 0.
static dtf_output sweep_node(dtf_tf_turn *turn, dtf_node *node, dtf_tf_row_mask *mask, int depth) {
    dtf_builder *b = turn->builder;
    dtf_sizes shape = with_turns(turn, turn->count, (dtf_output){node, 0}, 0);
    if (dtf_node_is(node, "EmbeddingLookup"))
        return sweep_lookup(turn, node, mask, depth);
    if (dtf_node_is(node, "Reshape"))
        return dtf_build_reshape(b, sweep_input(turn, node, 0, mask, depth), &shape);
    if (dtf_node_is(node, "Broadcast"))
        return dtf_build_broadcast(b, aligned_input(turn, node, 0, mask, depth), &shape);
    bool draws = node->op->flags & DTF_OP_RANDOM, joins = dtf_node_is(node, "Concat");
    if (!is_elementwise(node) && !joins && !takes_more_axes(turn, node))
        return refused(turn).all;
    DTF_AUTO_FREE dtf_output *inputs = DTF_NEW_ARRAY(dtf_output, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = dtf_input_in_mask(node->op->shape_only, i) ? dtf_build_broadcast(b, dtf_build_scalar(b, 0), &shape)
                    : is_elementwise(node) && !draws           ? aligned_input(turn, node, i, mask, depth)
                    : joins || !i                              ? sweep_input(turn, node, i, mask, depth)
                                                               : node->inputs[i];
    turn->has_drawn |= draws;
    const char *name = b->name;
    b->name = node->name;
    const char *op = dtf_node_is(node, "BiasAdd") ? "Add" : node->op->name; // its bias is no vector any more
    dtf_output result = dtf_build_from(b, op, attrs_with_turns(node), inputs, node->input_count);
    b->name = name;
    return result;
}

// --- Any value

static steps sweep_varying(dtf_tf_turn *turn, dtf_output value, int depth) {
    dtf_builder *b = turn->builder;
    const dtf_tf_carried *carried = dtf_tf_probed(turn, value);
    if (carried && !carried->counts)
        return refused(turn);
    if (carried)
        return (steps){.all = dtf_build_binary(b, "Add", turn_numbers(turn, dtf_spec_of(value).dtype), carried->first)};
    layer *found = layer_of(turn, value, false);
    if (found) {
        const layer *own = built(turn, found, depth);
        return (steps){swap_first_axes(b, own->is_packed ? latest_states(b, own) : own->states),
                       own->cell.h->step.mask};
    }
    if ((found = find_holder(turn, value, false, &carried))) {
        const layer *own = built(turn, found, depth);
        dtf_output held = once_begun(b, own->taken, latest_states(b, own), dtf_build_unsqueeze(b, carried->first, 1));
        return (steps){.all = swap_first_axes(b, held)};
    }
    steps result = {0};
    result.all = sweep_node(turn, value.node, &result.mask, depth);
    return result;
}

static steps sweep(dtf_tf_turn *turn, dtf_output value, int depth) {
    value = dtf_tf_bare(value);
    if (turn->builder->status || depth == DEEPEST)
        return refused(turn);
    if (!dtf_tf_varies(turn, value))
        return (steps){
            .all = dtf_build_widen(turn->builder, dtf_build_unsqueeze(turn->builder, value, 0), 0, turn->count)};
    dtf_tf_turn_facts *facts = dtf_tf_facts_of(turn, value);
    if (!facts->steps) {
        steps found = sweep_varying(turn, value, depth + 1);
        if (turn->builder->status)
            return refused(turn);
        facts->steps = DTF_ARENA_ARRAY(turn->arena, steps, 1);
        *facts->steps = found;
    }
    return (steps){value.port ? dtf_port(facts->steps->all, value.port) : facts->steps->all, facts->steps->mask};
}

dtf_output dtf_tf_in_all_turns(dtf_tf_turn *turn, dtf_output value) {
    return sweep_for(turn, value, (dtf_tf_row_mask){0}, 0);
}

dtf_output dtf_tf_in_last_turn(dtf_tf_turn *turn, dtf_output value) {
    dtf_builder *b = turn->builder;
    if (!dtf_tf_varies(turn, value = dtf_tf_bare(value)))
        return value;
    for (int of_c = 0; of_c < 2; of_c++) {
        const dtf_tf_carried *holder;
        layer *found = layer_of(turn, value, of_c);
        if (found && !found->cell.h->step.mask.flags.node)
            return dtf_port(built(turn, found, 0)->states, 1 + of_c);
        if (!(found = find_holder(turn, value, of_c, &holder)))
            continue;
        dtf_output last = dtf_port(built(turn, found, 0)->states, 1 + of_c);
        return holder == (of_c ? found->cell.c : found->cell.h) ? last
                                                                : once_begun(b, found->lengths, last, holder->first);
    }
    dtf_output all = dtf_tf_in_all_turns(turn, value);
    return dtf_build_squeeze(
        b, dtf_build_slice(b, all, 0, dtf_size_linear(b, turn->count, 1, -1), dtf_size_number(b, 1), 1), 0);
}
