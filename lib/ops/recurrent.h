// The recurrent layers, in one direction. The loop over time is in the kernels, so the length may be a symbol.
//
//     LSTM(x, w, r, bias, [h0, [c0]], [lengths])  ->  states, h, c,  gates, previous, memory
//     GRU(x, w, r, bias, [h0], [lengths])         ->  states, h,     gates, previous, memory
//     RNN(x, w, r, bias, [h0], [lengths])         ->  states, h,     gates, previous
//
// From `gates` on the outputs are hidden, and hold for each time step what the backward pass needs: the gates'
// values, the h that came in, and what ops/cell.h says. Past a row's length they are 0.
//
// A gradient op takes r; the gradients of the layer's visible outputs; its hidden outputs; and its lengths, if any.
// It gives the gradients of what goes into the gates from x's side, and of the first states. A GRU that is linear
// before its reset also gives that of what goes into the gates from h's side, which for the others is the same.
#pragma once

#include <inttypes.h>
#include <stdbool.h>

#include "ir/tensor.h"

typedef enum { DTF_LSTM, DTF_GRU, DTF_RNN } dtf_recurrent_layer;
typedef enum { DTF_RNN_TANH, DTF_RNN_RELU } dtf_rnn_activation;

typedef struct {
    bool reverse;
    bool linear_before_reset;      // GRU
    dtf_rnn_activation activation; // RNN

    dtf_recurrent_layer layer;
    int gate_count, state_count; // the states are h, and an LSTM's c
} dtf_recurrent_params;

enum { DTF_RECURRENT_X, DTF_RECURRENT_W, DTF_RECURRENT_R, DTF_RECURRENT_BIAS, DTF_RECURRENT_H0 };

#define DTF_BAD_LENGTH_FORMAT "length %" PRId64 " is out of range: expected one from 0 to %" PRId64

// Lengths come last, and are the only input of integers.
static inline bool dtf_is_lengths(const dtf_spec *last_input) {
    return last_input->dtype != DTF_FLOAT32;
}
