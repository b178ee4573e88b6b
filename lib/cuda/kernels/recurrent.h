// The cells of one stage of one time step of a recurrent layer, or of its gradient.
#pragma once

#include "cuda/kernels/body.h"
#include "ops/cell.h"

DTF_FORMULA float dtf_cell_sigmoid(float x) {
    const float small = expf(-fabsf(x));
    return (x >= 0 ? 1 : small) / (1 + small);
}

DTF_FORMULA float dtf_cell_tanh(float x) {
    return tanhf(x);
}

// An item is a unit of a row of the batch.
typedef struct {
    int64_t count, time, backward;
    dtf_cell_stage stage;
    dtf_gpu_array lengths; // may have no data
} dtf_gpu_cells_args;

DTF_GPU_INLINE void dtf_gpu_cells(const dtf_gpu_cells_args *a, int64_t item) {
    const int64_t row = item / a->stage.cell.hidden, unit = item % a->stage.cell.hidden;
    const dtf_cell at = dtf_cell_at(&a->stage, row, a->time);
    if (a->lengths.data && a->time >= dtf_gpu_whole_at(&a->lengths, row))
        dtf_cell_skip(&at, unit);
    else if (a->backward)
        dtf_cell_backward(a->stage.kind, &at, unit);
    else
        dtf_cell_forward(a->stage.kind, &at, unit);
}
