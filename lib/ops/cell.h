// The cells of the recurrent layers, for the kernels of every device. ops/recurrence.h says in which order they run.
// A cell touches only its own unit of its own row of the batch, so cells may run side by side.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/formula.h"

// A device defines these two, with the functions that its Sigmoid and Tanh use.
DTF_FORMULA float dtf_cell_sigmoid(float x);
DTF_FORMULA float dtf_cell_tanh(float x);

// With what each keeps in `memory`.
typedef enum {
    DTF_CELL_LSTM,          // the c that came in
    DTF_CELL_GRU,           // the candidate's term from h's side, before the reset
    DTF_CELL_GRU_GATES,     // h after the reset
    DTF_CELL_GRU_CANDIDATE, // the stage after that one
    DTF_CELL_TANH,
    DTF_CELL_RELU,
} dtf_cell_kind;

// A stage's tensors. Backward, the first three are gradients.
typedef struct {
    int64_t hidden, width; // the second is that of all gates
    float *states;
    float *h, *c; // they start as the first step's inputs, and end as the last one's outputs
    float *gates, *previous, *memory;
    float *d_gates, *d_from_h; // NULL when going forward
    const float *bias;

    // Scratch. The rows of the first are `width` apart, and those of the second `product_width`.
    float *factor, *product;
    int64_t product_width;
} dtf_cell;

typedef struct {
    int64_t kind;
    int64_t batch, length;
    dtf_cell cell;
} dtf_cell_stage;

// The same tensors from one row of the batch on, at one time step. What a layer lacks is NULL.
DTF_FORMULA dtf_cell dtf_cell_at(const dtf_cell_stage *stage, int64_t row, int64_t time) {
    dtf_cell at = stage->cell;
    const int64_t step = row * stage->length + time;
    at.states += step * at.hidden;
    at.h += row * at.hidden;
    at.c = at.c ? at.c + row * at.hidden : NULL;
    at.gates += step * at.width;
    at.previous += step * at.hidden;
    at.memory = at.memory ? at.memory + step * at.hidden : NULL;
    at.d_gates = at.d_gates ? at.d_gates + step * at.width : NULL;
    at.d_from_h = at.d_from_h ? at.d_from_h + step * at.width : NULL;
    at.factor += row * at.width;
    at.product += row * at.product_width;
    return at;
}

DTF_FORMULA float dtf_cell_from_x(const dtf_cell *at, int64_t column) {
    return at->gates[column] + at->bias[column];
}

DTF_FORMULA float dtf_cell_from_h(const dtf_cell *at, int64_t column) {
    return at->product[column] + at->bias[at->width + column];
}

DTF_FORMULA float dtf_cell_from_both(const dtf_cell *at, int64_t column) {
    return dtf_cell_from_x(at, column) + dtf_cell_from_h(at, column);
}

DTF_FORMULA float dtf_cell_open_gate(const dtf_cell *at, int64_t column) {
    return at->gates[column] = dtf_cell_sigmoid(dtf_cell_from_both(at, column));
}

DTF_FORMULA void dtf_cell_give(const dtf_cell *at, int64_t unit, float h) {
    at->previous[unit] = at->h[unit];
    at->states[unit] = at->h[unit] = h;
}

DTF_FORMULA void dtf_lstm_forward(const dtf_cell *at, int64_t unit) {
    const int64_t n = at->hidden;
    const float input = dtf_cell_open_gate(at, unit), output = dtf_cell_open_gate(at, n + unit);
    const float forget = dtf_cell_open_gate(at, 2 * n + unit);
    const float candidate = at->gates[3 * n + unit] = dtf_cell_tanh(dtf_cell_from_both(at, 3 * n + unit));
    const float old = at->memory[unit] = at->c[unit];
    const float c = at->c[unit] = forget * old + input * candidate;
    dtf_cell_give(at, unit, output * dtf_cell_tanh(c));
}

DTF_FORMULA void dtf_gru_blend(const dtf_cell *at, int64_t unit, float update, float from_h) {
    const int64_t column = 2 * at->hidden + unit;
    const float candidate = at->gates[column] = dtf_cell_tanh(dtf_cell_from_x(at, column) + from_h);
    dtf_cell_give(at, unit, candidate + update * (at->h[unit] - candidate));
}

DTF_FORMULA void dtf_cell_forward(int64_t kind, const dtf_cell *at, int64_t unit) {
    const int64_t n = at->hidden;
    if (kind == DTF_CELL_LSTM) {
        dtf_lstm_forward(at, unit);
    } else if (kind == DTF_CELL_GRU) {
        const float update = dtf_cell_open_gate(at, unit), reset = dtf_cell_open_gate(at, n + unit);
        const float from_h = at->memory[unit] = dtf_cell_from_h(at, 2 * n + unit);
        dtf_gru_blend(at, unit, update, reset * from_h);
    } else if (kind == DTF_CELL_GRU_GATES) {
        (void)dtf_cell_open_gate(at, unit);
        at->factor[unit] = at->memory[unit] = dtf_cell_open_gate(at, n + unit) * at->h[unit];
    } else if (kind == DTF_CELL_GRU_CANDIDATE) {
        dtf_gru_blend(at, unit, at->gates[unit], at->product[unit] + at->bias[at->width + 2 * n + unit]);
    } else {
        const float sum = dtf_cell_from_both(at, unit);
        const float h = at->gates[unit] = kind == DTF_CELL_TANH ? dtf_cell_tanh(sum) : sum < 0 ? 0 : sum;
        dtf_cell_give(at, unit, h);
    }
}

DTF_FORMULA void dtf_cell_pass_back(const dtf_cell *at, int64_t column, float gradient) {
    at->d_gates[column] = at->factor[column] = gradient;
}

DTF_FORMULA void dtf_lstm_backward(const dtf_cell *at, int64_t unit) {
    const int64_t n = at->hidden;
    const float input = at->gates[unit], output = at->gates[n + unit], forget = at->gates[2 * n + unit];
    const float candidate = at->gates[3 * n + unit], old = at->memory[unit];
    const float squashed = dtf_cell_tanh(forget * old + input * candidate);
    const float dh = at->h[unit] + at->states[unit], dc = at->c[unit] + dh * output * (1 - squashed * squashed);
    dtf_cell_pass_back(at, unit, dc * candidate * input * (1 - input));
    dtf_cell_pass_back(at, n + unit, dh * squashed * output * (1 - output));
    dtf_cell_pass_back(at, 2 * n + unit, dc * old * forget * (1 - forget));
    dtf_cell_pass_back(at, 3 * n + unit, dc * input * (1 - candidate * candidate));
    at->c[unit] = dc * forget;
    at->h[unit] = 0;
}

// Gives the gradient of what went into the candidate.
DTF_FORMULA float dtf_gru_unblend(const dtf_cell *at, int64_t unit) {
    const int64_t column = 2 * at->hidden + unit;
    const float update = at->gates[unit], candidate = at->gates[column], dh = at->h[unit] + at->states[unit];
    const float d_candidate = dh * (1 - update) * (1 - candidate * candidate);
    dtf_cell_pass_back(at, unit, dh * (at->previous[unit] - candidate) * update * (1 - update));
    dtf_cell_pass_back(at, column, d_candidate);
    at->h[unit] = dh * update;
    return d_candidate;
}

// It leaves in `h` the gradient that goes around r, and in `factor` the one that the product takes through r.
DTF_FORMULA void dtf_cell_backward(int64_t kind, const dtf_cell *at, int64_t unit) {
    const int64_t n = at->hidden;
    if (kind == DTF_CELL_LSTM) {
        dtf_lstm_backward(at, unit);
    } else if (kind == DTF_CELL_GRU) {
        const float reset = at->gates[n + unit], d_candidate = dtf_gru_unblend(at, unit);
        const float d_reset = d_candidate * at->memory[unit] * reset * (1 - reset);
        dtf_cell_pass_back(at, n + unit, d_reset);
        at->d_from_h[unit] = at->factor[unit];
        at->d_from_h[n + unit] = d_reset;
        at->d_from_h[2 * n + unit] = at->factor[2 * n + unit] = d_candidate * reset;
    } else if (kind == DTF_CELL_GRU_CANDIDATE) {
        (void)dtf_gru_unblend(at, unit);
    } else if (kind == DTF_CELL_GRU_GATES) {
        const float reset = at->gates[n + unit], d_memory = at->product[unit];
        dtf_cell_pass_back(at, n + unit, d_memory * at->previous[unit] * reset * (1 - reset));
        at->h[unit] += d_memory * reset;
    } else {
        const float h = at->gates[unit], dh = at->h[unit] + at->states[unit];
        dtf_cell_pass_back(at, unit, kind == DTF_CELL_TANH ? dh * (1 - h * h) : h > 0 ? dh : 0);
        at->h[unit] = 0;
    }
}

// In place of either cell, past a row's length: h and c pass through, and all else that a cell writes is 0.
DTF_FORMULA void dtf_cell_skip(const dtf_cell *at, int64_t unit) {
    float *gates = at->d_gates ? at->d_gates : at->gates;
    for (int64_t column = unit; column < at->width; column += at->hidden) {
        gates[column] = at->factor[column] = 0;
        if (at->d_from_h)
            at->d_from_h[column] = 0;
    }
    if (at->d_gates)
        return;
    at->states[unit] = at->previous[unit] = 0;
    if (at->memory)
        at->memory[unit] = 0;
}
