#include "import/tensorflow/cell.h"

#include <string.h>

#include "ops/array.h"
#include "ops/compose.h"
#include "ops/matmul.h"

enum { MOST_GATES = 4, MOST_TERMS = 200 };

// As many columns of a value as the cell has units, from `first` on.
typedef struct {
    dtf_output value;
    int64_t first;
} columns;

// What goes into a gate: inputs × w + h × r + bias. In a GRU's candidate, `reset` multiplies h or h × r + r_bias.
typedef struct {
    dtf_output w[DTF_TF_MOST_CELL_INPUTS], r, bias, r_bias;
    bool has_plain_h;
    columns reset;
} gate;

typedef struct {
    const dtf_tf_turn *turn;
    dtf_builder *builder;
    dtf_tf_cell *cell;
    int64_t units;
    int terms;
    gate gates[MOST_GATES];
} matcher;

// --- Columns

static bool is_along_columns(const dtf_node *node) {
    int64_t axis = ((const dtf_parts_params *)node->params)->axis;
    return axis == 1 || axis == -1;
}

static int64_t width_of(dtf_output value) {
    dtf_shape shape = dtf_spec_of(value).shape;
    return shape.rank == 2 ? shape.dims[1] : 0;
}

// Whether it is a matrix with the state's rows.
static bool has_batch(const matcher *self, dtf_output value) {
    return width_of(value) > 0 &&
           dtf_sizes_match(dtf_size_of(self->builder, value, 0), dtf_size_of(self->builder, self->cell->h->probe, 0));
}

// The same columns, of the value that they were cut from.
static columns uncut(const matcher *self, columns part) {
    for (part.value = dtf_tf_bare(part.value);;) {
        dtf_output split = dtf_tf_operand(part.value, "Split", 0), sliced = dtf_tf_operand(part.value, "Slice", 0);
        if (has_batch(self, split) && is_along_columns(part.value.node))
            part = (columns){split, part.first + part.value.port * width_of(part.value)};
        else if (has_batch(self, sliced) && has_batch(self, part.value))
            part = (columns){sliced, part.first + ((const dtf_slice_params *)part.value.node->params)->begin.values[1]};
        else
            return part;
    }
}

// What went into that activation; its value is "none" if there is no such.
static columns before(const matcher *self, dtf_output value, const char *activation) {
    if (!dtf_tf_have_same_shape(self->builder, value, self->cell->h->probe))
        return (columns){0};
    columns part = uncut(self, (columns){value, 0});
    return (columns){dtf_tf_operand(part.value, activation, 0), part.first};
}

static bool are_same(columns a, columns b) {
    return a.value.node && dtf_outputs_are_equal(a.value, b.value) && a.first == b.first;
}

// Outside training, Keras 2 multiplies by masks of ones where it would drop.
static dtf_output undropped(const matcher *self, dtf_output value) {
    dtf_output inner = dtf_tf_operand(value, "Mul", 0);
    return dtf_tf_have_same_shape(self->builder, inner, value) &&
                   dtf_tf_is_filled(self->turn, dtf_tf_operand(value, "Mul", 1), 1)
               ? inner
               : dtf_tf_bare(value);
}

// Of sigmoid(gate) × other.
static bool is_gated(const matcher *self, dtf_output value, columns *gate_input, dtf_output *other) {
    for (int side = 0; side < 2; side++) {
        *gate_input = before(self, dtf_tf_operand(value, "Mul", side), "Sigmoid");
        *other = undropped(self, dtf_tf_operand(value, "Mul", !side));
        if (gate_input->value.node && dtf_tf_have_same_shape(self->builder, *other, self->cell->h->probe))
            return true;
    }
    return false;
}

// --- Sums of products

static dtf_output part_of(dtf_builder *b, dtf_output x, int axis, int64_t first, int64_t count) {
    return dtf_build_slice(b, x, axis, dtf_size_number(b, (double)first), dtf_size_number(b, (double)count), 1);
}

static bool add_to(const matcher *self, dtf_output *sum, dtf_output term) {
    *sum = sum->node ? dtf_build_binary(self->builder, "Add", *sum, term) : term;
    return true;
}

static bool add_bias(const matcher *self, dtf_output *sum, columns part) {
    dtf_builder *b = self->builder;
    dtf_shape shape = dtf_spec_of(part.value).shape;
    int64_t count = dtf_shape_count(&shape);
    if (count < 1 || (count > 1 && (shape.dims[shape.rank - 1] != count || part.first + self->units > count)))
        return false;
    dtf_output row = dtf_build_along(b, part.value, 1, 0);
    return add_to(self, sum,
                  count == 1 ? dtf_build_widen(b, row, 0, dtf_size_number(b, (double)self->units))
                             : part_of(b, row, 0, part.first, self->units));
}

static bool take_reset(matcher *self, gate *g, columns reset, bool after_product) {
    bool is_first = !g->reset.value.node;
    g->reset = reset;
    self->cell->linear_before_reset = after_product;
    return is_first;
}

// `is_reset`: within what a GRU's reset gate multiplies.
static bool add_product(matcher *self, gate *g, dtf_output x, dtf_output weights, bool is_reset) {
    dtf_tf_cell *cell = self->cell;
    columns reset;
    dtf_output other;
    if (++self->terms > MOST_TERMS || !has_batch(self, x))
        return false;
    if (dtf_outputs_are_equal(x, cell->h->probe)) {
        g->has_plain_h |= !is_reset;
        return add_to(self, &g->r, weights);
    }
    if (is_reset)
        return false;
    if (is_gated(self, x, &reset, &other) && dtf_outputs_are_equal(other, cell->h->probe))
        return take_reset(self, g, reset, false) && add_to(self, &g->r, weights);
    if (dtf_node_is(x.node, "Concat") && is_along_columns(x.node)) {
        int64_t row = 0;
        for (int i = 0; i < x.node->input_count; row += width_of(x.node->inputs[i++]))
            if (!add_product(self, g, dtf_tf_bare(x.node->inputs[i]),
                             part_of(self->builder, weights, 0, row, width_of(x.node->inputs[i])), false))
                return false;
        return true;
    }
    int input = 0;
    while (input < cell->input_count && !dtf_outputs_are_equal(cell->inputs[input], x))
        input++;
    if (input == DTF_TF_MOST_CELL_INPUTS)
        return false;
    cell->inputs[input] = x;
    cell->input_count = DTF_MAX(cell->input_count, input + 1);
    return add_to(self, &g->w[input], weights);
}

static bool add_terms(matcher *self, gate *g, columns part, bool is_reset) {
    if (!part.value.node || ++self->terms > MOST_TERMS)
        return false;
    if (!dtf_tf_varies(self->turn, part.value))
        return add_bias(self, is_reset ? &g->r_bias : &g->bias, part);
    if (!has_batch(self, part.value) || part.first + self->units > width_of(part.value))
        return false;
    part = uncut(self, part);
    const dtf_node *node = part.value.node;
    if (dtf_node_is(node, "Add") || dtf_node_is(node, "BiasAdd") || dtf_node_is(node, "AddN")) {
        for (int i = 0; i < node->input_count; i++)
            if (!add_terms(self, g, (columns){node->inputs[i], part.first}, is_reset))
                return false;
        return true;
    }
    if (dtf_node_is(node, "MatMul")) {
        const dtf_matmul_params *params = node->params;
        dtf_output weights = dtf_build_move_axis(self->builder, node->inputs[1], params->transpose_b, 0);
        return !params->transpose_a && !dtf_tf_varies(self->turn, node->inputs[1]) &&
               add_product(self, g, undropped(self, node->inputs[0]),
                           part_of(self->builder, weights, 1, part.first, self->units), is_reset);
    }
    columns reset;
    dtf_output inner;
    return !is_reset && is_gated(self, part.value, &reset, &inner) && take_reset(self, g, reset, true) &&
           add_terms(self, g, (columns){inner, 0}, true);
}

static bool read_gate(matcher *self, int index, columns input) {
    return add_terms(self, &self->gates[index], input, false) && !self->gates[index].reset.value.node;
}

// --- The cells. Each gives its number of gates, which are in the op's order; or 0.

// h = sigmoid(o) × tanh(c), where c = sigmoid(f) × c + sigmoid(i) × tanh(g)
static int match_lstm(matcher *self, dtf_output new_h, int side) {
    columns input, output, forget;
    dtf_output squashed, old_c, candidate;
    if (!is_gated(self, new_h, &output, &squashed))
        return 0;
    dtf_output new_c = dtf_tf_operand(squashed, "Tanh", 0);
    if (!is_gated(self, dtf_tf_operand(new_c, "Add", side), &forget, &old_c) ||
        !is_gated(self, dtf_tf_operand(new_c, "Add", !side), &input, &candidate))
        return 0;
    const dtf_tf_carried *c = self->cell->c = dtf_tf_probed(self->turn, old_c);
    self->cell->op = "LSTM";
    bool matches = c && dtf_outputs_are_equal(c->step.stepped, new_c) &&
                   dtf_tf_masks_match(c->step.mask, self->cell->h->step.mask) && read_gate(self, 0, input) &&
                   read_gate(self, 1, output) && read_gate(self, 2, forget) &&
                   read_gate(self, 3, before(self, candidate, "Tanh"));
    return matches ? 4 : 0;
}

// h = sigmoid(z) × h + (1 - sigmoid(z)) × tanh(candidate)
static int match_gru(matcher *self, dtf_output new_h, int side) {
    columns update;
    dtf_output old_h, fresh = dtf_tf_operand(new_h, "Add", !side);
    int at = dtf_tf_operand(dtf_tf_operand(fresh, "Mul", 0), "Sub", 0).node ? 0 : 1;
    dtf_output rest = dtf_tf_operand(fresh, "Mul", at);
    const gate *candidate = &self->gates[2];
    self->cell->op = "GRU";
    bool matches = is_gated(self, dtf_tf_operand(new_h, "Add", side), &update, &old_h) &&
                   dtf_outputs_are_equal(old_h, self->cell->h->probe) &&
                   dtf_tf_is_filled(self->turn, dtf_tf_operand(rest, "Sub", 0), 1) &&
                   are_same(update, before(self, dtf_tf_operand(rest, "Sub", 1), "Sigmoid")) &&
                   add_terms(self, &self->gates[2], before(self, dtf_tf_operand(fresh, "Mul", !at), "Tanh"), false) &&
                   !candidate->has_plain_h && read_gate(self, 0, update) && read_gate(self, 1, candidate->reset);
    return matches ? 3 : 0;
}

static int match_plain(matcher *self, dtf_output new_h, int side) {
    self->cell->op = "RNN";
    self->cell->relu = side;
    return read_gate(self, 0, before(self, new_h, side ? "Relu" : "Tanh")) ? 1 : 0;
}

// --- The op

static dtf_output or_zeros(const matcher *self, dtf_output value, int64_t rows) {
    dtf_builder *b = self->builder;
    dtf_sizes shape = {0};
    if (rows)
        dtf_sizes_append(&shape, dtf_size_number(b, (double)rows));
    dtf_sizes_append(&shape, dtf_size_number(b, (double)self->units));
    return value.node ? value : dtf_build_broadcast(b, dtf_build_scalar(b, 0), &shape);
}

static dtf_output joined(dtf_builder *b, const dtf_output *parts, int count, int axis) {
    return count == 1 ? parts[0] : dtf_build_from(b, "Concat", dtf_axis_attrs(axis), parts, count);
}

static void arrange_weights(const matcher *self, int count) {
    dtf_builder *b = self->builder;
    dtf_tf_cell *cell = self->cell;
    dtf_output w[MOST_GATES], r[MOST_GATES], biases[2 * MOST_GATES];
    for (int i = 0; i < count; i++) {
        const gate *g = &self->gates[i];
        dtf_output blocks[DTF_TF_MOST_CELL_INPUTS];
        for (int input = 0; input < cell->input_count; input++)
            blocks[input] = or_zeros(self, g->w[input], width_of(cell->inputs[input]));
        w[i] = joined(b, blocks, cell->input_count, 0);
        r[i] = or_zeros(self, g->r, self->units);
        biases[i] = or_zeros(self, g->bias, 0);
        biases[count + i] = or_zeros(self, g->r_bias, 0);
    }
    cell->w = dtf_build_move_axis(b, joined(b, w, count, 1), 1, 0);
    cell->r = dtf_build_move_axis(b, joined(b, r, count, 1), 1, 0);
    cell->bias = joined(b, biases, 2 * count, 0);
}

bool dtf_tf_find_cell(const dtf_tf_turn *turn, const dtf_tf_carried *h, dtf_tf_cell *cell) {
    static int (*const matchers[])(matcher *, dtf_output, int) = {match_lstm, match_gru, match_plain};
    if (!h->next.node || dtf_spec_of(h->probe).dtype != DTF_FLOAT32 || width_of(h->probe) < 1)
        return false;
    for (size_t i = 0; i < 2 * DTF_COUNT(matchers); i++) {
        *cell = (dtf_tf_cell){.h = h};
        matcher self = {turn, turn->builder, cell, .units = width_of(h->probe)};
        int gates = matchers[i / 2](&self, h->step.stepped, (int)(i % 2));
        if (gates && cell->input_count && self.gates[0].r.node) {
            arrange_weights(&self, gates);
            return true;
        }
    }
    return false;
}

dtf_output dtf_tf_run_cell(dtf_builder *builder, const dtf_tf_cell *cell, dtf_output x, dtf_output lengths) {
    dtf_output inputs[7] = {x, cell->w, cell->r, cell->bias, cell->h->first};
    int count = 5;
    if (cell->c)
        inputs[count++] = cell->c->first;
    if (lengths.node)
        inputs[count++] = lengths;
    json_t *attrs = cell->relu ? json_pack("{s:s}", "activation", "relu")
                    : strcmp(cell->op, "GRU") == 0
                        ? json_pack("{s:b}", "linear_before_reset", cell->linear_before_reset)
                        : NULL;
    return dtf_build_from(builder, cell->op, attrs, inputs, count);
}
