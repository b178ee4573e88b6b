// Cases of LSTM, GRU and RNN.
#include <math.h>
#include <string.h>

#include "ops/recurrent.h"
#include "support/op_case.h"

enum { X, W, R, BIAS, H0, MOST_HIDDEN = 300 };

typedef struct {
    const op_reference_call *call;
    int64_t hidden, features;
    const double *x;
    double h[MOST_HIDDEN], c[MOST_HIDDEN];
} sequence;

static double affine(const sequence *s, int weights, const double *vector, int gate, int64_t unit) {
    const op_array *in = s->call->inputs;
    int64_t row = gate * s->hidden + unit, count = weights == W ? s->features : s->hidden;
    double sum = in[BIAS].values[(weights == W ? 0 : in[BIAS].count / 2) + row];
    for (int64_t i = 0; i < count; i++)
        sum += in[weights].values[row * count + i] * vector[i];
    return sum;
}

static double into_gate(const sequence *s, int gate, int64_t unit) {
    return affine(s, W, s->x, gate, unit) + affine(s, R, s->h, gate, unit);
}

static double opening(const sequence *s, int gate, int64_t unit) {
    return 1 / (1 + exp(-into_gate(s, gate, unit)));
}

static void advance(sequence *s, double *next) {
    const dtf_recurrent_params *params = s->call->params;
    double reset[MOST_HIDDEN] = {0};
    for (int64_t i = 0; params->layer == DTF_GRU && i < s->hidden; i++)
        reset[i] = opening(s, 1, i) * (params->linear_before_reset ? 1 : s->h[i]);
    for (int64_t i = 0; i < s->hidden; i++) {
        if (params->layer == DTF_LSTM) {
            s->c[i] = opening(s, 2, i) * s->c[i] + opening(s, 0, i) * tanh(into_gate(s, 3, i));
            next[i] = opening(s, 1, i) * tanh(s->c[i]);
        } else if (params->layer == DTF_GRU) {
            double from_h =
                params->linear_before_reset ? reset[i] * affine(s, R, s->h, 2, i) : affine(s, R, reset, 2, i);
            double update = opening(s, 0, i);
            next[i] = (1 - update) * tanh(affine(s, W, s->x, 2, i) + from_h) + update * s->h[i];
        } else {
            next[i] = params->activation == DTF_RNN_TANH ? tanh(into_gate(s, 0, i)) : fmax(into_gate(s, 0, i), 0);
        }
    }
    memcpy(s->h, next, (size_t)s->hidden * sizeof(double));
}

static void layer(const op_reference_call *call) {
    const dtf_recurrent_params *params = call->params;
    const int64_t *sizes = call->inputs[X].spec.shape.dims, hidden = call->inputs[R].spec.shape.dims[1];
    const op_array *last = &call->inputs[call->input_count - 1];
    bool has_lengths = last->spec.dtype != DTF_FLOAT32;
    size_t bytes = (size_t)hidden * sizeof(double);
    for (int64_t row = 0; row < sizes[0]; row++) {
        sequence s = {call, hidden, .features = sizes[2]};
        for (int input = H0; input < call->input_count - has_lengths; input++)
            memcpy(input == H0 ? s.h : s.c, call->inputs[input].values + row * hidden, bytes);
        int64_t length = has_lengths ? (int64_t)last->values[row] : sizes[1];
        for (int64_t turn = 0; turn < length; turn++) {
            int64_t step = row * sizes[1] + (params->reverse ? length - 1 - turn : turn);
            s.x = call->inputs[X].values + step * s.features;
            advance(&s, call->outputs[0].values + step * hidden);
        }
        for (int state = 0; state < params->state_count; state++)
            memcpy(call->outputs[1 + state].values + row * hidden, state ? s.c : s.h, bytes);
    }
}

// clang-format off
#define WEIGHTS(width, twice, features, hidden, most) \
    "[" #width ", " #features "] -" #most " to " #most, "[" #width ", " #hidden "] -" #most " to " #most, \
    "[" #twice "] -1 to 1"

#define LSTM_3 WEIGHTS(12, 24, 2, 3, 1)
#define GRU_3 WEIGHTS(9, 18, 2, 3, 1)
#define RNN_3 WEIGHTS(3, 6, 2, 3, 1)
#define STATE "[?5, 3] -1 to 1"
#define RAGGED "int32 [?5] = 2, 4, 0, 3, 1"

// `wide` has 5 features and 70 units: several vectors and a part of one, and rows for several threads.
#define LAYERS(op, attrs, weights, wide, ...) \
    {op, "{" attrs "'reverse': false}", {"[?5, ?4, 2]", weights}, .reference = layer}, \
    {op, "{" attrs "'reverse': true}", {"[?5, ?4, 2]", weights, __VA_ARGS__}, .reference = layer, .unused_outputs = 6}, \
    {op, "{" attrs "'reverse': false}", {"[?5, ?4, 2]", weights, __VA_ARGS__, RAGGED}, .reference = layer}, \
    {op, "{" attrs "'reverse': true}", {"[?5, ?4, 2]", weights, __VA_ARGS__, RAGGED}, .reference = layer}, \
    {op, "{" attrs "'reverse': false}", {"[?2, ?4, 2]", weights, "int64 [?2] = 1, 3"}, .reference = layer, \
     .unused_outputs = 5}, \
    {op, "{" attrs "'reverse': false}", {"[?5, ?0, 2]", weights, __VA_ARGS__}, .reference = layer}, \
    {op, "{" attrs "'reverse': false}", {"[?0, ?4, 2]", weights}, .reference = layer}, \
    {op, "{" attrs "'reverse': true}", {"[?9, ?4, 5]", wide, "int32 [?9] 1 to 4"}, .reference = layer}

const op_case op_recurrent_cases[] = {
    LAYERS("LSTM", "", LSTM_3, WEIGHTS(280, 560, 5, 70, 0.2), STATE, STATE),
    LAYERS("GRU", "", GRU_3, WEIGHTS(210, 420, 5, 70, 0.2), STATE),
    LAYERS("GRU", "'linear_before_reset': false, ", GRU_3, WEIGHTS(210, 420, 5, 70, 0.2), STATE),
    LAYERS("RNN", "", RNN_3, WEIGHTS(70, 140, 5, 70, 0.2), STATE),
    LAYERS("RNN", "'activation': 'relu', ", RNN_3, WEIGHTS(70, 140, 5, 70, 0.2), STATE),
    {"LSTM", NULL, {"[?5, ?4, 2]", LSTM_3, STATE}, .reference = layer, .unused_outputs = 3},
    {"LSTM", NULL, {"[?1, ?3, ?2]", "[12, ?2]", "[12, 3]", "[24]"}, .reference = layer},
    {"LSTM", NULL, {"[?2, ?3, 0]", "[12, 0]", "[12, 3]", "[24]"}, .reference = layer},
    {"RNN", NULL, {"[?2, ?2, 1]", WEIGHTS(290, 580, 1, 290, 0.1)}, .reference = layer},

    {"LSTM", NULL, {"[2, 4, 2]", LSTM_3, "int32 [2] = 4, 5"}, .error = "length 5 is out of range: expected one from 0 to 4"},
    {"GRU", NULL, {"[2, 4, 2]", GRU_3, "int64 [2] = -1, 2"}, .error = "length -1 is out of range"},
    {"LSTM", NULL, {"[2, 2]", LSTM_3}, .error = "expected float32 [batch, length, features]"},
    {"LSTM", NULL, {"[2, 4, 2]", GRU_3}, .error = "expected r as float32 [4 * hidden, hidden]"},
    {"GRU", NULL, {"[2, 4, 5]", GRU_3}, .error = "w: expected float32 [9, 5]"},
    {"RNN", NULL, {"[2, 4, 2]", "[3, 2]", "[3, 3]", "[3]"}, .error = "the bias: expected float32 [6]"},
    {"LSTM", NULL, {"[2, 4, 2]", LSTM_3, "[2, 3]", "[1, 3]"}, .error = "c0: expected float32 [2, 3]"},
    {"GRU", NULL, {"[2, 4, 2]", GRU_3, "[2, 3]", "[2]"}, .error = "the lengths: expected int32, int64 or uint8"},
    {"GRU", NULL, {"[2, 4, 2]", GRU_3, "int32 [3]"}, .error = "the lengths: expected int32 [2]"},
    {"GRU", NULL, {"[2, 4, 2]", GRU_3, "int32 [2]", "[2, 3]"}, .error = "the lengths must be the last input"},
    {0},
};
// clang-format on
