#include "cuda/kernels/index.h"

#include "cuda/kernels/plan.h"
#include "ops/index.h"

// A thread takes a whole line, unless lines are so long and so few that sorting their updates pays.
enum { LONG_LINE = 1024, ENOUGH_LINES = 1024 };

static dtf_gpu_take_along_args arguments_of(dtf_gpu_plan *plan, const dtf_tensor *x, const dtf_tensor *listed) {
    const dtf_along_params *params = plan->call->params;
    const dtf_tensor *indices = &plan->call->inputs[1];
    return (dtf_gpu_take_along_args){
        .count = dtf_gpu_count(indices),
        .along = dtf_along_of(params->axis, &x->spec.shape, &indices->spec.shape),
        .reduction = params->reduction,
        .indices = dtf_gpu_array_of(indices),
        .x = dtf_gpu_array_of(x),
        .listed = dtf_gpu_array_of(listed),
        .faults = dtf_gpu_plan_faults(plan),
    };
}

DTF_GPU_PLANNER(take_along) {
    dtf_gpu_take_along_args arguments = arguments_of(plan, plan->call->inputs, plan->call->outputs);
    DTF_GPU_LAUNCH_WITH(plan, take_along, &arguments);
}

DTF_GPU_PLANNER(scatter_along) {
    const dtf_tensor *y = plan->call->outputs;
    dtf_gpu_copy_tensor(plan, y, plan->call->inputs);
    dtf_gpu_scatter_lines_args arguments = arguments_of(plan, y, &plan->call->inputs[2]);
    int64_t lines = arguments.along.outer * arguments.along.inner;
    if (arguments.count == 0)
        return;
    if (arguments.along.length <= LONG_LINE || lines >= ENOUGH_LINES) {
        arguments.count = lines;
        DTF_GPU_LAUNCH_WITH(plan, scatter_lines, &arguments);
        return;
    }
    arguments.places.keys = DTF_GPU_TAKE(plan, int64_t, arguments.count);
    DTF_GPU_LAUNCH_WITH(plan, find_places, &arguments);
    arguments.places = dtf_gpu_sort(plan, arguments.places.keys, arguments.count, dtf_gpu_count(y));
    DTF_GPU_LAUNCH_WITH(plan, scatter_runs, &arguments);
}

const dtf_kernel dtf_gpu_index_kernels[] = {
    {DTF_GPU_OP("TakeAlong", take_along)},
    {DTF_GPU_OP("ScatterAlong", scatter_along)},
    {0},
};
