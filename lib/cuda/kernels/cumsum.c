#include "cuda/kernels/cumsum.h"

#include "cuda/kernels/plan.h"
#include "ops/index.h"
#include "ops/infer.h"

enum { SHORTEST_CHUNK = 64 };

DTF_GPU_PLANNER(cumsum) {
    const dtf_cumsum_params *params = plan->call->params;
    const dtf_tensor *x = plan->call->inputs;
    const dtf_shape *shape = &x->spec.shape;
    if (dtf_gpu_count(x) == 0)
        return;
    int axis = dtf_axis_index(params->axis, shape->rank);
    dtf_gpu_run_chunks_args arguments = {
        .length = shape->dims[axis],
        .inner = dtf_shape_span(shape, axis + 1, shape->rank),
        .chunk = SHORTEST_CHUNK,
        .exclusive = params->exclusive,
        .reverse = params->reverse,
        .x = dtf_gpu_array_of(x),
        .y = dtf_gpu_array_of(plan->call->outputs),
    };
    // So a thread adds no more totals than elements.
    while (arguments.chunk * arguments.chunk < arguments.length)
        arguments.chunk *= 2;
    arguments.chunks = dtf_ceil_div(arguments.length, arguments.chunk);
    arguments.count = dtf_gpu_count(x) / arguments.length * arguments.chunks;
    if (arguments.chunks > 1) {
        arguments.totals = DTF_GPU_TAKE(plan, dtf_gpu_running_sum, arguments.count);
        DTF_GPU_LAUNCH_WITH(plan, total_chunks, &arguments);
    }
    DTF_GPU_LAUNCH_WITH(plan, run_chunks, &arguments);
}

const dtf_kernel dtf_gpu_cumsum_kernels[] = {
    {DTF_GPU_OP("CumSum", cumsum)},
    {0},
};
