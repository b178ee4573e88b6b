#include "cuda/kernels/moments.h"

#include "cuda/kernels/plan.h"

DTF_GPU_PLANNER(moments) {
    const dtf_tensor *x = plan->call->inputs, *out = plan->call->outputs;
    int64_t channels = out->spec.shape.dims[1];
    if (channels == 0)
        return;
    int64_t rows = dtf_gpu_count(x) / channels, parts = dtf_gpu_channel_parts(rows);
    double *sums = DTF_GPU_TAKE(plan, double, 2 * DTF_MAX(parts, 1) * channels);
    DTF_GPU_LAUNCH(plan, channel_sums, parts * channels, dtf_gpu_count(x), x->data, x->data, sums);
    DTF_GPU_LAUNCH(plan, moments, channels, rows, parts, sums, out->data);
}

const dtf_kernel dtf_gpu_moments_kernels[] = {
    {DTF_GPU_OP("Moments", moments)},
    {0},
};
