// The recurrent layers: cuBLAS does their products, and dtf's own kernel their cells.
#include "cuda/kernels/recurrent.h"

#include <limits.h>

#include "cuda/blas.h"
#include "cuda/kernels/plan.h"
#include "cuda/layers.h"
#include "ops/recurrence.h"

static void multiply(dtf_gpu_plan *plan, const dtf_step_product *p, int64_t rows, bool transposes) {
    if (!dtf_gpu_is_launching(plan) || rows == 0)
        return;
    if ((rows | p->columns | p->depth | p->left_stride) > INT_MAX) {
        plan->status = dtf_fail(DTF_FAILED, "cannot multiply matrices of 2^31 rows or columns, or more");
        return;
    }
    dtf_blas_product product = {
        .transpose_first = transposes,
        .m = (int)p->columns,
        .n = (int)rows,
        .k = (int)p->depth,
        .count = 1,
        .first_leading = (int)(transposes ? p->depth : p->columns),
        .second_leading = (int)p->left_stride,
    };
    plan->status =
        (p->adds ? dtf_cuda_add_product : dtf_cuda_multiply)(plan->call, &product, p->weights, p->left, p->result);
}

static void multiply_inputs(dtf_gpu_plan *plan, const dtf_recurrence *run) {
    const dtf_tensor *x = &plan->call->inputs[DTF_RECURRENT_X], *w = &plan->call->inputs[DTF_RECURRENT_W];
    const dtf_cell *cell = &run->stages[0].cell;
    int64_t rows = run->batch * run->length, features = x->spec.shape.dims[2];
    if (features == 0)
        dtf_gpu_zero(plan, cell->gates, rows * cell->width * (int64_t)sizeof(float));
    else
        multiply(plan, &(dtf_step_product){x->data, w->data, cell->gates, features, cell->width, features, false}, rows,
                 true);
}

static void start_states(dtf_gpu_plan *plan, const dtf_recurrence *run) {
    for (int state = 0; state < ((const dtf_recurrent_params *)plan->call->params)->state_count; state++) {
        const dtf_tensor *output = &plan->call->outputs[1 + state];
        if (run->starts[state])
            dtf_gpu_copy_tensor(plan, output, run->starts[state]);
        else
            dtf_gpu_zero(plan, output->data, dtf_spec_bytes(&output->spec));
    }
}

static void recur(dtf_gpu_plan *plan, bool backward) {
    const dtf_call *call = plan->call;
    int64_t units = dtf_gpu_count(&call->outputs[1]);
    if (units == 0)
        return;
    float *scratch = DTF_GPU_TAKE(plan, float, dtf_recurrence_scratch_floats(call->params, call->outputs));
    dtf_recurrence run =
        dtf_recurrence_of(call->params, backward, call->inputs, call->input_count, call->outputs, scratch);
    dtf_gpu_array lengths = run.lengths ? dtf_gpu_array_of(run.lengths) : (dtf_gpu_array){0};
    if (run.lengths)
        dtf_gpu_check_all(plan, run.lengths, DTF_GPU_BAD_LENGTH, run.length + 1, NULL);
    start_states(plan, &run);
    if (!backward)
        multiply_inputs(plan, &run);
    for (int64_t turn = 0; turn < run.length && dtf_gpu_is_launching(plan); turn++) {
        for (int stage = 0; stage < run.stage_count; stage++) {
            if (!backward)
                multiply(plan, &run.products[stage], run.batch, true);
            DTF_GPU_LAUNCH(plan, cells, units, dtf_recurrence_time(&run, turn), backward, run.stages[stage], lengths);
            if (backward)
                multiply(plan, &run.products[stage], run.batch, false);
        }
    }
}

DTF_GPU_PLANNER(layer) {
    recur(plan, false);
}

DTF_GPU_PLANNER(grad) {
    recur(plan, true);
}

const dtf_kernel dtf_cuda_recurrent_kernels[] = {
    {DTF_GPU_OP("LSTM", layer)},
    {DTF_GPU_OP("LSTMGrad", grad)},
    {DTF_GPU_OP("GRU", layer)},
    {DTF_GPU_OP("GRUGrad", grad)},
    {DTF_GPU_OP("RNN", layer)},
    {DTF_GPU_OP("RNNGrad", grad)},
    {0},
};
