// NcclId, NcclJoin and NcclSum: a gradient's sum over the workers' GPUs. An executor has at most one group, which it
// joins in its first step; a new generation therefore has a new one.
#include "exec/gpu.h"

#include <string.h>

#include "base/thread.h"

#define HELD_UP_SECONDS 5.0

_Static_assert((int)DTF_NCCL_ID_BYTES == (int)DTF_GROUP_ID_BYTES, "an id travels as a tensor");

struct dtf_group {
    dtf_executor *executor;
    dtf_device device;
    bool has_id;
    atomic_bool aborted;
    unsigned char id[DTF_GROUP_ID_BYTES];
    void *_Atomic handle;
};

// These two run on the pool.
static dtf_status make_id(dtf_call *call) {
    struct dtf_group *group = call->device;
    if (!group->has_id)
        DTF_TRY(group->device.backend->groups->new_id(group->id));
    group->has_id = true;
    memcpy(call->outputs[0].data, group->id, sizeof group->id);
    return DTF_OK;
}

static dtf_status join(dtf_call *call) {
    const dtf_nccl_params *params = call->params;
    struct dtf_group *group = call->device;
    void *handle = group->handle;
    if (!handle)
        DTF_TRY(group->device.backend->groups->join(group->device.handle, call->inputs[0].data, (int)params->rank,
                                                    (int)params->ranks, &group->executor->halted, &handle));
    group->handle = handle;
    return DTF_OK;
}

static dtf_status sum(dtf_call *call) {
    const struct dtf_group *group = call->device;
    if (!group->handle)
        return dtf_fail(DTF_FAILED, "the group has not been joined");
    DTF_TRY(dtf_group_check(group->executor));
    return group->device.backend->groups->sum(group->handle, call->inputs[0].data, call->outputs[0].data,
                                              (size_t)dtf_shape_count(&call->inputs[0].spec.shape), call->label);
}

dtf_status dtf_plan_nccl(dtf_plan_node *node) {
    static const dtf_kernel kernels[] = {
        {"NcclSum", .run = sum}, {"NcclId", .run = make_id}, {"NcclJoin", .run = join}};
    dtf_executor *executor = node->lane->plan->executor;
    int64_t index = ((const dtf_nccl_params *)node->source->params)->device;
    const dtf_device *device = index < executor->setting.device_count ? &executor->setting.devices[index] : NULL;
    if (!device || !device->gpu || !device->backend->groups)
        return dtf_invalid("collective \"nccl\" needs a GPU, and a plug-in that was built with NCCL");
    if (!executor->group) {
        executor->group = DTF_ARENA_ARRAY(&executor->arena, struct dtf_group, 1);
        executor->group->executor = executor;
        executor->group->device = *device;
    }
    for (size_t i = 0; i < DTF_COUNT(kernels); i++)
        if (dtf_node_is(node->source, kernels[i].op))
            node->kernel = &kernels[i];
    node->waits = node->kernel->run != sum;
    node->call.device = executor->group;
    if (device->gpu != executor->group->device.gpu || node->device.gpu != (node->waits ? NULL : device->gpu))
        return dtf_invalid("it is on the wrong device");
    return DTF_OK;
}

void dtf_group_abort(dtf_executor *executor) {
    struct dtf_group *group = executor->group;
    if (group && group->handle && !atomic_exchange(&group->aborted, true))
        group->device.backend->groups->abort(group->handle);
}

dtf_status dtf_group_check(const dtf_executor *executor) {
    if (executor->group && executor->group->aborted)
        return dtf_fail(DTF_UNAVAILABLE, "NCCL's sums were given up, since they held the task up");
    return DTF_OK;
}

static void give_up_sums(void *executor) {
    dtf_group_abort(executor);
}

void dtf_call_past_sums(dtf_executor *executor, void (*function)(void *context), void *context) {
    dtf_loop_reminder held_up = {HELD_UP_SECONDS, give_up_sums, executor};
    dtf_loop_call_reminded(executor->setting.loop, function, context, executor->group ? &held_up : NULL);
}

// A join may have ended since the halt.
void dtf_group_leave(dtf_executor *executor) {
    struct dtf_group *group = executor->group;
    dtf_group_abort(executor);
    if (group && group->handle)
        DTF_WITH_GPU(group->device.gpu, group->device.backend->groups->leave(group->handle));
}
