// Finishes the plan of a partition that has nodes on GPUs. One without any is left exactly as it is.
#include "exec/gpu.h"

// What queueing one costs the loop.
#define SECONDS_A_LAUNCH 5e-7

dtf_gpu_queue *dtf_gpu_queue_of(dtf_executor *executor, dtf_device device) {
    DTF_EACH (queue, &executor->gpus)
        if ((*queue)->device.gpu == device.gpu)
            return *queue;
    dtf_gpu_queue *queue = DTF_ARENA_ARRAY(&executor->arena, dtf_gpu_queue, 1);
    *queue = (dtf_gpu_queue){executor, .device = device};
    dtf_gpu_queue_init(queue);
    DTF_PUSH(&executor->gpus, queue);
    return queue;
}

static dtf_output owner_of(dtf_output value) {
    while (dtf_op_is_view(value.node->op))
        value = value.node->inputs[0];
    return value;
}

// The other runtime ops read or write host memory.
static bool can_run_on_gpu(const dtf_node *source) {
    static const char *const ops[] = {"NoOp", "ReadVariable", "Snapshot", "Window", "Assemble", "Send",
                                      "Recv", "NcclSum",      "Barrier",  "Unpack", "Part",     "Blank",
                                      "Join", "Fold",         "Hold",     "Recall"};
    bool can = !(source->op->flags & DTF_OP_RUNTIME);
    for (size_t i = 0; i < DTF_COUNT(ops); i++)
        can |= dtf_node_is(source, ops[i]);
    return can;
}

static dtf_shelf *pinned_shelf(dtf_gpu_queue *queue, const dtf_spec *spec) {
    return dtf_pinned_shelf_for(&queue->executor->shelves, queue->device, dtf_spec_bytes(spec));
}

// The value is made, or received, straight in pinned memory.
static void plan_upload(dtf_plan_node *sender) {
    dtf_gpu_queue *queue = sender->gpu->queue;
    dtf_output owner = owner_of(sender->source->inputs[0]);
    dtf_plan_node *maker = &sender->lane->plan->nodes[owner.node->id];
    maker->outputs[owner.port].shelf = pinned_shelf(queue, dtf_output_spec(owner));
    if (dtf_node_is(owner.node, "Batch") && !maker->loop && maker->act != dtf_act_batch_ahead && !maker->gpu->guarded) {
        maker->gpu->plain = maker->act;
        maker->act = dtf_act_batch_ahead;
        DTF_PUSH(&queue->executor->gpu_batches, maker);
    }
    sender->gpu->staging = pinned_shelf(queue, dtf_input_spec(sender->source, 0));
    sender->act = dtf_act_upload;
}

static dtf_status plan_copy(dtf_plan_node *sender) {
    dtf_executor *executor = sender->lane->plan->executor;
    dtf_plan_node *receiver = sender->gpu->receiver = dtf_local_receiver(sender);
    if (!sender->device.gpu && !(receiver && receiver->device.gpu))
        return DTF_OK;
    if (!receiver || !receiver->source->output_count || (sender->device.gpu && receiver->device.gpu))
        return dtf_invalid("a GPU exchanges tensors only with a CPU of its own task");
    if (dtf_spec_bytes(dtf_input_spec(sender->source, 0)) > dtf_spec_bytes(receiver->source->outputs))
        return dtf_invalid("it sends more than its receiver takes");
    if (receiver->device.gpu) {
        sender->gpu->queue = dtf_gpu_queue_of(executor, receiver->device);
        plan_upload(sender);
    } else {
        receiver->outputs[0].shelf = pinned_shelf(sender->gpu->queue, receiver->source->outputs);
        sender->act = dtf_act_download;
    }
    return DTF_OK;
}

static dtf_status plan_on_gpu(dtf_plan_node *node) {
    const dtf_node *source = node->source;
    dtf_executor *executor = node->lane->plan->executor;
    if (!can_run_on_gpu(source))
        return dtf_invalid("it cannot run on a GPU");
    if (dtf_node_is(source, "Recv") && source->output_count &&
        ((const dtf_edge_params *)source->params)->task != executor->self)
        return dtf_invalid("a GPU exchanges tensors only with a CPU of its own task");
    node->gpu->queue = dtf_gpu_queue_of(executor, node->device);
    if (!node->kernel) {
        node->gpu->plain = node->act;
        node->act = dtf_act_gpu_view;
        return DTF_OK;
    }
    if ((source->op->flags & DTF_OP_SHRINKS) && !node->kernel->settle)
        return dtf_invalid("its GPU kernel cannot say how large its results are");
    node->gpu->writes_variable =
        (source->op->flags & DTF_OP_MUTATES) && dtf_node_is(owner_of(source->inputs[0]).node, "ReadVariable");
    DTF_AUTO_FREE char *label = dtf_node_phrase(node);
    node->call.label = dtf_arena_strdup(&executor->arena, label);
    node->call.tf32 = executor->setting.tf32;
    node->seconds = SECONDS_A_LAUNCH;
    node->act = dtf_act_gpu_kernel;
    return DTF_OK;
}

// A download has a fence of its own.
static bool needs_guard(const dtf_plan_node *node) {
    bool leaves = node->gpu->writes_variable || dtf_node_is(node->source, "NcclSum") ||
                  (dtf_node_is(node->source, "Send") && node->act != dtf_act_download);
    for (int i = 0; i < dtf_node_earlier_count(node); i++) {
        const dtf_gpu *gpu = dtf_node_earlier(node, i)->device.gpu;
        if (gpu && (leaves || gpu != node->device.gpu))
            return true;
    }
    return false;
}

static dtf_status plan_node(dtf_plan_node *node) {
    for (int i = 0; i < node->source->input_count; i++)
        if (dtf_node_earlier(node, i)->device.gpu != node->device.gpu)
            return dtf_invalid("an input is on another device");
    dtf_give_errand(node);
    node->gpu = DTF_ARENA_ARRAY(&node->lane->plan->executor->arena, dtf_gpu_node, 1);
    if (node->device.gpu)
        DTF_TRY(plan_on_gpu(node));
    if (dtf_node_is(node->source, "Send") && node->source->input_count)
        DTF_TRY(plan_copy(node));
    if (needs_guard(node)) {
        node->gpu->guarded = node->act;
        node->act = dtf_act_guarded;
    }
    return DTF_OK;
}

dtf_status dtf_plan_gpus(dtf_executor *executor) {
    bool any = false;
    for (int i = 0; i < executor->setting.device_count; i++)
        any |= executor->setting.devices[i].gpu != NULL;
    for (int id = 0; any && id < DTF_ACTION_COUNT; id++) {
        for (int number = 0; executor->plans[id] && number < executor->plans[id]->lane_count; number++) {
            const dtf_lane *lane = &executor->plans[id]->lanes[number];
            for (dtf_plan_node *node = lane->nodes; node < lane->nodes + lane->node_count; node++)
                DTF_TRY_IN(plan_node(node), "node \"%s\" (%s)", node->label, node->source->op->name);
        }
    }
    return DTF_OK;
}
