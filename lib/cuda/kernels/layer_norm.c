#include "cuda/kernels/layer_norm.h"

#include "cuda/kernels/plan.h"
#include "cuda/kernels/reduce.h"
#include "ops/norm.h"

static dtf_gpu_layer_norm_args arguments_of(const dtf_call *call) {
    dtf_gpu_rows rows = dtf_gpu_rows_of(call->inputs);
    return (dtf_gpu_layer_norm_args){
        .count = dtf_gpu_row_units(&rows),
        .rows = rows,
        .epsilon = ((const dtf_norm_params *)call->params)->epsilon,
        .x = call->inputs[0].data,
        .scale = call->inputs[1].data,
        .out = call->outputs[0].data,
    };
}

DTF_GPU_PLANNER(layer_norm) {
    dtf_gpu_layer_norm_args arguments = arguments_of(plan->call);
    arguments.offset = plan->call->inputs[2].data;
    DTF_GPU_LAUNCH_WITH(plan, layer_norm, &arguments);
}

// The offset's gradient comes first, since that of x may be written over dy.
DTF_GPU_PLANNER(layer_norm_grad) {
    const dtf_tensor *dy = &plan->call->inputs[2], *d_scale = &plan->call->outputs[1], *d_offset = d_scale + 1;
    const dtf_tensor scale_terms = {.spec = dy->spec, .data = DTF_GPU_TAKE(plan, float, dtf_gpu_count(dy))};
    dtf_gpu_layer_norm_grad_args arguments = arguments_of(plan->call);
    arguments.dy = dy->data;
    arguments.scale_terms = scale_terms.data;
    dtf_gpu_fold_to(plan, DTF_GPU_SUM, dy, &d_offset->spec.shape, 1, d_offset);
    DTF_GPU_LAUNCH_WITH(plan, layer_norm_grad, &arguments);
    dtf_gpu_fold_to(plan, DTF_GPU_SUM, &scale_terms, &d_scale->spec.shape, 1, d_scale);
}

const dtf_kernel dtf_gpu_layer_norm_kernels[] = {
    {DTF_GPU_OP("LayerNorm", layer_norm)},
    {DTF_GPU_OP("LayerNormGrad", layer_norm_grad)},
    {0},
};
