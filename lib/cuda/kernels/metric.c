#include "cuda/kernels/metric.h"

#include "cuda/kernels/plan.h"

DTF_GPU_PLANNER(auc) {
    const dtf_call *call = plan->call;
    const dtf_tensor *counts = &call->outputs[1];
    int64_t bins = ((const dtf_auc_params *)call->params)->thresholds;
    dtf_gpu_zero(plan, counts->data, dtf_spec_bytes(&counts->spec));
    DTF_GPU_LAUNCH(plan, count_scores, .count = dtf_gpu_count(call->inputs), .bins = bins,
                   .scores = call->inputs[0].data, .labels = dtf_gpu_array_of(&call->inputs[1]), .counts = counts->data,
                   .faults = dtf_gpu_plan_faults(plan));
    DTF_GPU_LAUNCH(plan, area, .count = 1, .bins = bins, .counts = counts->data, .area = call->outputs[0].data);
}

const dtf_kernel dtf_gpu_metric_kernels[] = {
    {DTF_GPU_OP("AUC", auc)},
    {0},
};
