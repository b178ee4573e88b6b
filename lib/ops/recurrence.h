// One call of a recurrent layer or of its gradient (ops/recurrent.h), as the steps that any device's kernel takes.
//
// A layer first fills `gates` with x·wᵀ. Each time step then has one stage, or two in a GRU that resets before its
// product. A stage is a product with some rows of r, and then a cell (ops/cell.h) for each unit of each row of the
// batch. A gradient goes through the time steps and their stages the other way, and has each cell before its product.
#pragma once

#include "ops/cell.h"
#include "ops/recurrent.h"

// result = left · weights, where a layer transposes the weights and a gradient does not.
typedef struct {
    const float *left, *weights;
    float *result; // its rows are `columns` apart
    int64_t depth, columns, left_stride;
    bool adds; // to what the result holds
} dtf_step_product;

enum { DTF_MOST_CELL_STAGES = 2 };

typedef struct {
    bool backward, descends; // the second is of time
    int64_t batch, length;
    const dtf_tensor *lengths;   // or NULL
    const dtf_tensor *starts[2]; // what outputs 1 and 2, h and c, hold before the first step; NULL for zeros

    int stage_count; // in the order in which they run
    dtf_cell_stage stages[DTF_MOST_CELL_STAGES];
    dtf_step_product products[DTF_MOST_CELL_STAGES];
} dtf_recurrence;

// For layers and gradients alike, from output 1.
static inline int64_t dtf_recurrence_scratch_floats(const dtf_recurrent_params *params, const dtf_tensor *outputs) {
    return 2 * (int64_t)params->gate_count * dtf_shape_count(&outputs[1].spec.shape);
}

static inline int64_t dtf_recurrence_time(const dtf_recurrence *run, int64_t turn) {
    return run->descends ? run->length - 1 - turn : turn;
}

static inline dtf_cell dtf_cell_of(const dtf_recurrent_params *params, bool backward, const dtf_tensor *inputs,
                                   const dtf_tensor *outputs, float *scratch) {
    const dtf_tensor *of_layer = backward ? inputs + 1 : outputs, *kept = of_layer + 1 + params->state_count;
    int64_t batch = outputs[1].spec.shape.dims[0], hidden = outputs[1].spec.shape.dims[1];
    return (dtf_cell){
        .hidden = hidden,
        .width = params->gate_count * hidden,
        .states = of_layer[0].data,
        .h = outputs[1].data,
        .c = params->layer == DTF_LSTM ? outputs[2].data : NULL,
        .gates = kept[0].data,
        .previous = kept[1].data,
        .memory = params->layer == DTF_RNN ? NULL : kept[2].data,
        .d_gates = backward ? outputs[0].data : NULL,
        .d_from_h = backward && params->linear_before_reset ? outputs[2].data : NULL,
        .bias = backward ? NULL : inputs[DTF_RECURRENT_BIAS].data,
        .factor = scratch,
        .product = scratch + batch * params->gate_count * hidden,
    };
}

// A stage for the gates from `first` to before `end`.
static inline void dtf_recurrence_add(dtf_recurrence *run, dtf_cell_kind kind, dtf_cell cell, const float *r, int first,
                                      int end) {
    int64_t n = cell.hidden, rows = (end - first) * n;
    const float *weights = r + first * n * n;
    bool after_reset = kind == DTF_CELL_GRU_CANDIDATE;
    dtf_step_product *product = &run->products[run->stage_count];
    if (run->backward) {
        cell.product_width = n;
        *product = (dtf_step_product){
            cell.factor + first * n, weights, after_reset ? cell.product : cell.h, rows, n, cell.width, !after_reset};
    } else {
        cell.product += run->batch * first * n; // so that threads with other rows can be at other stages
        cell.product_width = rows;
        *product = (dtf_step_product){after_reset ? cell.factor : cell.h, weights, cell.product, n, rows,
                                      after_reset ? cell.width : n,       false};
    }
    run->stages[run->stage_count++] = (dtf_cell_stage){kind, run->batch, run->length, cell};
}

static inline dtf_recurrence dtf_recurrence_of(const dtf_recurrent_params *params, bool backward,
                                               const dtf_tensor *inputs, int input_count, const dtf_tensor *outputs,
                                               float *scratch) {
    const dtf_shape *sequences = &outputs[0].spec.shape;
    dtf_recurrence run = {backward, backward != params->reverse, sequences->dims[0], .length = sequences->dims[1]};
    if (dtf_is_lengths(&inputs[input_count - 1].spec))
        run.lengths = &inputs[--input_count];
    for (int state = 0, input = backward ? 2 : DTF_RECURRENT_H0; state < params->state_count; state++, input++)
        run.starts[state] = input < input_count ? &inputs[input] : NULL;

    dtf_cell cell = dtf_cell_of(params, backward, inputs, outputs, scratch);
    const float *r = inputs[backward ? 0 : DTF_RECURRENT_R].data;
    if (params->layer == DTF_GRU && !params->linear_before_reset) {
        for (int turn = 0; turn < 2; turn++) {
            if (turn == backward)
                dtf_recurrence_add(&run, DTF_CELL_GRU_GATES, cell, r, 0, 2);
            else
                dtf_recurrence_add(&run, DTF_CELL_GRU_CANDIDATE, cell, r, 2, 3);
        }
        return run;
    }
    dtf_cell_kind kind = params->layer == DTF_LSTM            ? DTF_CELL_LSTM
                         : params->layer == DTF_GRU           ? DTF_CELL_GRU
                         : params->activation == DTF_RNN_TANH ? DTF_CELL_TANH
                                                              : DTF_CELL_RELU;
    dtf_recurrence_add(&run, kind, cell, r, 0, params->gate_count);
    return run;
}
