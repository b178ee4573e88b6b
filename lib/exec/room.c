#include "exec/room.h"

#include "ops/table.h"

// The one that this task is at, and the next, which the leader may have dealt before it hears.
enum { STEPS_IN_A_LANE = 2 };

// Takes `why`.
static void tell_full(const dtf_plan_node *node, dtf_status why) {
    dtf_plan *plan = node->lane->plan;
    plan->full = true;
    if (!dtf_plan_leads(plan))
        dtf_send_signal(node->lane, plan->leader, DTF_FRAME_FULL, 0);
    dtf_outbox_post(plan->executor->setting.outbox, DTF_NEWS_FULL, &(dtf_step_failure){why, node->lane->step});
    dtf_status_free(why);
}

static dtf_status act_reserve_ahead(dtf_plan_node *node, bool *finished) {
    const dtf_plan *plan = node->lane->plan;
    if (!plan->full) {
        dtf_keyed *table = dtf_node_input(node, 0)->data;
        const dtf_tensor *keys = dtf_node_input(node, 1);
        int64_t min_count = ((const dtf_find_rows_params *)node->source->params)->admission.min_count;
        dtf_keyed_lock(table);
        dtf_status status = dtf_keyed_reserve_ahead(table, keys->data, dtf_spec_rows(&keys->spec), min_count,
                                                    (int64_t)STEPS_IN_A_LANE * plan->lane_count);
        dtf_keyed_unlock(table);
        if (!status)
            return DTF_OK;
        tell_full(node, status);
    }
    return dtf_act_kernel(node, finished);
}

void dtf_plan_room(dtf_executor *executor) {
    dtf_plan *plan = executor->plans[DTF_ACTION_TRAIN];
    if (!plan || plan->pacing != DTF_PACING_FREE)
        return;
    for (dtf_plan_node *node = plan->nodes; node < plan->nodes + plan->node_count; node++)
        if (dtf_node_is(node->source, "ReserveKeys"))
            node->act = act_reserve_ahead;
}
