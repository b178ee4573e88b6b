#include "cuda/kernels/top_k.h"

#include "cuda/kernels/plan.h"
#include "ops/index.h"

// Of any pass's results but the last's.
static int64_t most_entries(int64_t length, int64_t k) {
    int64_t most = 0;
    for (int64_t span = 2; span < length; span *= 2)
        most = DTF_MAX(most, dtf_ceil_div(length, span) * DTF_MIN(span, k));
    return most;
}

DTF_GPU_PLANNER(top_k) {
    const dtf_top_k_params *params = plan->call->params;
    const dtf_tensor *x = plan->call->inputs, *outputs = plan->call->outputs;
    if (dtf_gpu_count(outputs) == 0)
        return;
    int64_t length = x->spec.shape.dims[x->spec.shape.rank - 1], rows = dtf_gpu_count(x) / length;
    int64_t entries = rows * most_entries(length, params->k), *halves = DTF_GPU_TAKE(plan, int64_t, 2 * entries);
    dtf_gpu_merge_best_args pass = {.length = length, .flip = params->smallest ? -1 : 0, .x = dtf_gpu_array_of(x)};
    for (int turn = 0, last = false; !last; turn++) {
        pass.span = INT64_C(1) << turn;
        pass.lists = dtf_ceil_div(length, pass.span);
        pass.room = DTF_MIN(pass.span, params->k);
        pass.merged_room = DTF_MIN(2 * pass.span, params->k);
        pass.count = rows * pass.lists * pass.room;
        last = pass.lists <= 2;
        pass.from = pass.to;
        pass.to = last ? outputs[1].data : halves + turn % 2 * entries;
        if (last)
            pass.values = dtf_gpu_array_of(outputs);
        DTF_GPU_LAUNCH_WITH(plan, merge_best, &pass);
    }
}

const dtf_kernel dtf_gpu_top_k_kernels[] = {
    {DTF_GPU_OP("TopK", top_k)},
    {0},
};
