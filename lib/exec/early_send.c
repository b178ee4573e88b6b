// A link would stand idle while a large gradient is multiplied out. So a kernel that can work in instalments does, if
// its result goes to another task, and each one is written while the next is made. The peer sees an ordinary frame.
#include "exec/plan.h"

static bool follows_only(const dtf_plan_node *node, const dtf_plan_node *producer) {
    return node->needs == 1 && node->source->input_count == 1 && node->inputs[0].value == &producer->outputs[0];
}

static void plan_early_send(dtf_plan_node *maker, dtf_plan_node *sender, int64_t offset) {
    dtf_executor *executor = maker->lane->plan->executor;
    if (sender->act != dtf_act_send || ((const dtf_edge_params *)sender->source->params)->task == executor->self ||
        dtf_spec_bytes(dtf_input_spec(sender->source, 0)) < DTF_BIG_SEND_BYTES)
        return;
    dtf_early_send **last = &maker->errand->early_sends;
    while (*last)
        last = &(*last)->next;
    *last = DTF_ARENA_ARRAY(&executor->arena, dtf_early_send, 1);
    **last = (dtf_early_send){.sender = sender, .offset = offset};
}

void dtf_plan_early_sends(dtf_plan_node *node) {
    if (!node->errand || !node->kernel || !node->kernel->run_part || node->device.gpu || node->once)
        return;
    DTF_EACH (each, &node->followers) {
        dtf_plan_node *follower = *each;
        if (!follows_only(follower, node))
            continue;
        if (!dtf_node_is(follower->source, "Window")) {
            plan_early_send(node, follower, 0);
            continue;
        }
        DTF_EACH (sender, &follower->followers)
            if (follows_only(*sender, follower))
                plan_early_send(node, *sender, ((const dtf_window_of_params *)follower->source->params)->offset);
    }
}

bool dtf_sends_early(const dtf_plan_node *node) {
    return node->errand->early_sends &&
           dtf_shape_equal(&node->call.outputs[0].spec.shape, &node->source->outputs[0].shape);
}

void dtf_send_early(const dtf_plan_node *node, int64_t made) {
    for (const dtf_early_send *send = node->errand->early_sends; send; send = send->next)
        if (made > send->offset)
            dtf_send_made(send->sender, (const char *)node->call.outputs[0].data + send->offset, made - send->offset);
}
