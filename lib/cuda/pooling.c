// Pooling. cuDNN neither tells which cell of a window won nor says how it breaks ties, so it takes only averages.
#include "cuda/dnn.h"
#include "cuda/kernels/plan.h"
#include "cuda/kernels/window.h"
#include "cuda/layers.h"

// `cells` is NULL for an average.
static dtf_status pool(dtf_call *call, dtf_dnn_pass pass, float *x, float *y, int32_t *cells) {
    if (dtf_gpu_count(call->inputs) == 0)
        return DTF_OK;
    dtf_window window = dtf_window_of(call->params, &call->inputs[0].spec.shape, NULL);
    dtf_dnn_window mapped;
    bool taken = false;
    if (!cells && dtf_dnn_aligned(x) && dtf_dnn_aligned(y) && dtf_dnn_average_of(&window, &mapped))
        DTF_TRY(dtf_dnn_average(call, &mapped, pass, x, y, &taken));
    if (taken)
        return DTF_OK;
    dtf_gpu_window_args arguments = {dtf_gpu_count(call->outputs), window, x, y, .cells = cells};
    dtf_gpu_plan plan = {.call = call};
    if (pass == DTF_DNN_FORWARD)
        DTF_GPU_LAUNCH_WITH(&plan, pool, &arguments);
    else
        DTF_GPU_LAUNCH_WITH(&plan, pool_grad, &arguments);
    return plan.status;
}

static dtf_status max_pool(dtf_call *call) {
    return pool(call, DTF_DNN_FORWARD, call->inputs[0].data, call->outputs[0].data, call->outputs[1].data);
}

static dtf_status max_pool_grad(dtf_call *call) {
    return pool(call, DTF_DNN_INPUT_GRAD, call->outputs[0].data, call->inputs[1].data, call->inputs[2].data);
}

static dtf_status avg_pool(dtf_call *call) {
    return pool(call, DTF_DNN_FORWARD, call->inputs[0].data, call->outputs[0].data, NULL);
}

static dtf_status avg_pool_grad(dtf_call *call) {
    return pool(call, DTF_DNN_INPUT_GRAD, call->outputs[0].data, call->inputs[1].data, NULL);
}

const dtf_kernel dtf_cuda_pooling_kernels[] = {
    {"MaxPool", max_pool, .release = dtf_gpu_release},
    {"MaxPoolGrad", max_pool_grad, .release = dtf_gpu_release},
    {"AvgPool", avg_pool, .release = dtf_gpu_release},
    {"AvgPoolGrad", avg_pool_grad, .release = dtf_gpu_release},
    {0},
};
