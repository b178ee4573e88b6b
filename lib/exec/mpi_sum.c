// MpiSum: a gradient's sum over the workers, by MPI. It waits on a thread of its own while the backward pass goes on.
#include "device/mpi.h"
#include "exec/plan.h"

static dtf_status run(dtf_call *call) {
    const dtf_mpi_sum_params *params = call->params;
    const dtf_executor *executor = call->device;
    return dtf_mpi_sum(params->rank_list, (int)json_array_size(params->ranks), call->inputs[0].data,
                       call->outputs[0].data, (size_t)dtf_shape_count(&call->inputs[0].spec.shape), &executor->halted);
}

dtf_status dtf_plan_mpi_sum(dtf_plan_node *node) {
    static const dtf_kernel kernel = {"MpiSum", .run = run};
    node->kernel = &kernel;
    node->call.device = node->lane->plan->executor;
    node->waits = true;
    return dtf_mpi_require();
}
