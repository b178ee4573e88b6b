// Finds the cell of an LSTM, a GRU or a plain recurrent layer in a turn of a loop, however its products are arranged.
#pragma once

#include "import/tensorflow/turn.h"

enum { DTF_TF_MOST_CELL_INPUTS = 8 };

typedef struct {
    const char *op;
    bool linear_before_reset, relu;
    const dtf_tf_carried *h, *c; // only an LSTM has the second

    int input_count;
    dtf_output inputs[DTF_TF_MOST_CELL_INPUTS]; // of the turn; side by side they are the op's x
    dtf_output w, r, bias;                      // as the op takes them
} dtf_tf_cell;

// Whether `h` is the state of such a cell.
bool dtf_tf_find_cell(const dtf_tf_turn *turn, const dtf_tf_carried *h, dtf_tf_cell *cell);

// The op through x, which is [batch, length, features]. `lengths` may be "none".
dtf_output dtf_tf_run_cell(dtf_builder *builder, const dtf_tf_cell *cell, dtf_output x, dtf_output lengths);
