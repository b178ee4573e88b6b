#include "cuda/kernels/softmax.h"

#include "cuda/kernels/plan.h"
#include "ops/softmax.h"

static void normalize(dtf_gpu_plan *plan, dtf_gpu_softmax_form form) {
    const dtf_call *call = plan->call;
    dtf_gpu_rows rows = dtf_gpu_rows_of(call->inputs);
    DTF_GPU_LAUNCH(plan, softmax, .count = dtf_gpu_row_units(&rows), .form = form, .rows = rows,
                   .logits = call->inputs[0].data, .out = call->outputs[0].data);
}

static void cross_entropy(dtf_gpu_plan *plan, dtf_gpu_softmax_form form) {
    const dtf_call *call = plan->call;
    dtf_gpu_rows rows = dtf_gpu_rows_of(call->inputs);
    if (rows.length == 0) {
        dtf_gpu_zero(plan, call->outputs[0].data, dtf_spec_bytes(&call->outputs[0].spec));
        if (form == DTF_GPU_SPARSE_ENTROPY)
            dtf_gpu_check_all(plan, &call->inputs[1], DTF_GPU_BAD_CLASS, 0, NULL);
    }
    bool normalized = form == DTF_GPU_DENSE_ENTROPY && ((const dtf_dense_entropy_params *)call->params)->_normalized;
    DTF_GPU_LAUNCH(plan, softmax, .count = dtf_gpu_row_units(&rows), .form = form, .normalized = normalized,
                   .rows = rows, .logits = call->inputs[0].data, .out = call->outputs[1].data,
                   .labels = dtf_gpu_array_of(&call->inputs[1]), .losses = call->outputs[0].data,
                   .faults = dtf_gpu_plan_faults(plan));
}

static void differentiate(dtf_gpu_plan *plan, dtf_gpu_softmax_form form) {
    const dtf_call *call = plan->call;
    dtf_gpu_rows rows = dtf_gpu_rows_of(call->inputs);
    DTF_GPU_LAUNCH(plan, softmax_grad, .count = dtf_gpu_row_units(&rows), .form = form, .rows = rows,
                   .dy = call->inputs[0].data, .y = call->inputs[1].data, .dx = call->outputs[0].data);
}

DTF_GPU_PLANNER(softmax) {
    normalize(plan, ((const dtf_softmax_params *)plan->call->params)->masked ? DTF_GPU_MASKED_SHARES : DTF_GPU_SHARES);
}

DTF_GPU_PLANNER(log_softmax) {
    normalize(plan, DTF_GPU_LOG_SHARES);
}

DTF_GPU_PLANNER(sparse_entropy) {
    cross_entropy(plan, DTF_GPU_SPARSE_ENTROPY);
}

DTF_GPU_PLANNER(dense_entropy) {
    cross_entropy(plan, DTF_GPU_DENSE_ENTROPY);
}

DTF_GPU_PLANNER(softmax_grad) {
    differentiate(plan, DTF_GPU_SHARES);
}

DTF_GPU_PLANNER(log_softmax_grad) {
    differentiate(plan, DTF_GPU_LOG_SHARES);
}

const dtf_kernel dtf_gpu_softmax_kernels[] = {
    {DTF_GPU_OP("Softmax", softmax)},
    {DTF_GPU_OP("LogSoftmax", log_softmax)},
    {DTF_GPU_OP("SparseSoftmaxCrossEntropy", sparse_entropy)},
    {DTF_GPU_OP("SoftmaxCrossEntropy", dense_entropy)},
    {DTF_GPU_OP("SoftmaxGrad", softmax_grad)},
    {DTF_GPU_OP("LogSoftmaxGrad", log_softmax_grad)},
    {0},
};
