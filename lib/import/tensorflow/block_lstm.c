// The fused ops behind tf.contrib.rnn's LSTMBlockCell and LSTMBlockFusedCell.
#include "import/tensorflow/fixed_batch.h"
#include "import/tensorflow/list.h"
#include "import/tensorflow/node.h"
#include "import/tensorflow/ports.h"
#include "ops/compose.h"

enum { X, C, H, WEIGHTS, PEEPHOLES, BIAS = PEEPHOLES + 3, INPUTS }; // BlockLSTM has seq_len_max before them
enum { INPUT, OUTPUT, FORGET, CANDIDATE, GATES };                   // as dtf's op has them
enum { C_OUTPUT = 1, H_OUTPUT = 6 };

typedef struct {
    dtf_builder *builder;
    dtf_output inputs[INPUTS], weights[GATES], biases[GATES];
    bool peeps;
} block;

static block read_block(dtf_tf_node *node) {
    static const int places[GATES] = {[INPUT] = 0, [CANDIDATE] = 1, [FORGET] = 2, [OUTPUT] = 3};
    dtf_builder *b = node->builder;
    block self = {b, .peeps = dtf_tf_flag(node, "use_peephole", false)};
    for (int i = 0; i < INPUTS; i++)
        self.inputs[i] = dtf_tf_input(node, node->input_count - INPUTS + i);
    if (dtf_tf_real(node, "cell_clip", 3) > 0)
        dtf_tf_refuse(node, "a \"cell_clip\", which TensorFlow's gradient passes over");
    if (node->place.port != C_OUTPUT && node->place.port != H_OUTPUT)
        dtf_tf_refuse(node, "an output other than cs and h");
    dtf_output weights = dtf_build(b, "Split", json_pack("{s:i, s:i}", "num", GATES, "axis", 1), self.inputs[WEIGHTS]);
    dtf_output biases = dtf_build(b, "Split", json_pack("{s:i, s:i}", "num", GATES, "axis", 0), self.inputs[BIAS]);
    for (int gate = 0; gate < GATES; gate++) {
        self.weights[gate] = dtf_port(weights, places[gate]);
        self.biases[gate] = dtf_port(biases, places[gate]);
    }
    self.biases[FORGET] = dtf_build_by_number(b, "Add", self.biases[FORGET], dtf_tf_real(node, "forget_bias", 1));
    return self;
}

static dtf_output gate_of(const block *self, int gate, dtf_output x_and_h, dtf_output c) {
    static const int peepholes[] = {[INPUT] = PEEPHOLES, [FORGET] = PEEPHOLES + 1, [OUTPUT] = PEEPHOLES + 2};
    dtf_builder *b = self->builder;
    dtf_output sum =
        dtf_build_binary(b, "BiasAdd", dtf_build_binary(b, "MatMul", x_and_h, self->weights[gate]), self->biases[gate]);
    if (self->peeps && gate != CANDIDATE)
        sum = dtf_build_binary(b, "Add", sum, dtf_build_binary(b, "Mul", c, self->inputs[peepholes[gate]]));
    return dtf_build(b, gate == CANDIDATE ? "Tanh" : "Sigmoid", NULL, sum);
}

// Replaces the inputs C and H, and gives the one that the node's place is.
static dtf_output step(block *self, dtf_output x, int port) {
    dtf_builder *b = self->builder;
    dtf_output both = dtf_build(b, "Concat", dtf_axis_attrs(1), x, self->inputs[H]), c = self->inputs[C];
    dtf_output kept = dtf_build_binary(b, "Mul", gate_of(self, FORGET, both, c), c);
    dtf_output admitted = gate_of(self, INPUT, both, c), candidate = gate_of(self, CANDIDATE, both, c);
    c = self->inputs[C] = dtf_build_binary(b, "Add", kept, dtf_build_binary(b, "Mul", admitted, candidate));
    dtf_output shown = gate_of(self, OUTPUT, both, c);
    self->inputs[H] = dtf_build_binary(b, "Mul", shown, dtf_build(b, "Tanh", NULL, c));
    return self->inputs[port == H_OUTPUT ? H : C];
}

static void one_step(dtf_tf_node *node) {
    block self = read_block(node);
    for (int state = C; state <= H; state++)
        self.inputs[state] =
            dtf_tf_rows_like(node, self.inputs[state], self.inputs[X], dtf_tf_fixed_batch(node->place.scope->reader));
    dtf_tf_give(node, node->place.port, step(&self, self.inputs[X], node->place.port));
}

// dtf's op gives h for every step, but c only for the last.
static dtf_output by_op(const block *self) {
    dtf_builder *b = self->builder;
    const dtf_size *features = dtf_size_of(b, self->inputs[X], 2), *units = dtf_size_of(b, self->inputs[H], 1);
    dtf_output weights =
        dtf_build_move_axis(b, dtf_build_from(b, "Concat", dtf_axis_attrs(1), self->weights, GATES), 1, 0);
    dtf_output w = dtf_build_slice(b, weights, 1, dtf_size_number(b, 0), features, 1);
    dtf_output r = dtf_build_slice(b, weights, 1, features, units, 1);
    dtf_output bias = dtf_build_from(b, "Concat", dtf_axis_attrs(0), self->biases, GATES);
    bias = dtf_build(b, "Concat", dtf_axis_attrs(0), bias, dtf_build(b, "ZerosLike", NULL, bias));
    dtf_output x = dtf_build_move_axis(b, self->inputs[X], 1, 0);
    return dtf_build_move_axis(b, dtf_build(b, "LSTM", NULL, x, w, r, bias, self->inputs[H], self->inputs[C]), 1, 0);
}

static dtf_output written_out(dtf_tf_node *node, block *self) {
    dtf_builder *b = node->builder;
    int64_t count = dtf_spec_of(self->inputs[X]).shape.dims[0];
    if (count < 1 || count > DTF_TF_MOST_TURNS)
        dtf_tf_refuse(node, "its cell states or peepholes, which need a fixed length of up to %d", DTF_TF_MOST_TURNS);
    dtf_output rows =
        dtf_build(b, "Split", json_pack("{s:I, s:i}", "num", (json_int_t)count, "axis", 0), self->inputs[X]);
    DTF_AUTO_FREE dtf_outputs states = {0};
    for (int t = 0; t < count && !b->status && dtf_tf_may_visit(node->place.scope->reader, 32); t++)
        DTF_PUSH(&states,
                 dtf_build_unsqueeze(b, step(self, dtf_build_squeeze(b, dtf_port(rows, t), 0), node->place.port), 0));
    return dtf_build_from(b, "Concat", dtf_axis_attrs(0), states.items, (int)states.count);
}

static void all_steps(dtf_tf_node *node) {
    dtf_builder *b = node->builder;
    block self = read_block(node);
    if (dtf_spec_of(self.inputs[X]).shape.rank != 3 || dtf_tf_rank(node, 0))
        dtf_tf_refuse(node, "it needs x as [time, batch, features], and one length");
    dtf_output states = node->place.port == H_OUTPUT && !self.peeps ? by_op(&self) : written_out(node, &self);
    dtf_output times = dtf_build_along(b, dtf_build_range(b, dtf_size_of(b, self.inputs[X], 0)), 3, 0);
    dtf_output is_taken = dtf_build_binary(b, "Less", times, dtf_build_cast(b, dtf_tf_input(node, 0), DTF_INT64));
    dtf_tf_give(node, node->place.port, dtf_tf_apply(node, "Select", is_taken, states, dtf_build_scalar(b, 0)));
}

#define STATES .outputs = "i cs f o ci co h", .by_output = true

const dtf_tf_op dtf_tf_block_lstm_ops[] = {
    {"LSTMBlockCell", one_step, INPUTS, INPUTS, STATES},
    {"BlockLSTM", all_steps, INPUTS + 1, INPUTS + 1, STATES},
    {0},
};
