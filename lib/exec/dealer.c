// The leader's part: dealing step numbers to the lanes. Pausing, stopping, max_staleness and a master that lags all
// work by withholding them.
#include "exec/plan.h"

#include <math.h>

static void give(dtf_lane *lane, int64_t step) {
    if (step == DTF_STOP_TICKET) {
        lane->stopped = true;
    } else {
        lane->in_flight++;
        lane->last_dealt = step;
        lane->updates_at_deal = lane->plan->container ? lane->plan->container->updates : 0;
    }
    DTF_EACH (task, &lane->followers)
        dtf_send_signal(lane, *task, DTF_FRAME_TICKET, step);
    dtf_lane_take_ticket(lane, step);
}

static bool master_lags(const dtf_plan *plan) {
    return atomic_load_explicit(&plan->executor->setting.outbox->full, memory_order_relaxed);
}

static void deal_in_order(dtf_lane *lane, int depth) {
    dtf_plan *plan = lane->plan;
    while (!lane->stopped && lane->in_flight < depth) {
        if (plan->paused || plan->dealt >= plan->range.until) {
            give(lane, DTF_STOP_TICKET);
        } else if (master_lags(plan)) {
            return;
        } else {
            plan->admitted = 0;
            give(lane, ++plan->dealt);
        }
    }
}

// Lane 0 is the update. The others work on its step as soon as they are free, unless it has gradients enough.
static void deal_to_quorum(dtf_plan *plan) {
    dtf_lane *update = &plan->lanes[0];
    deal_in_order(update, 1);
    bool open = update->in_flight && (plan->admitted == 0 || plan->admitted < plan->quorum);
    for (dtf_lane *lane = update + 1; lane < plan->lanes + plan->lane_count; lane++) {
        if (update->stopped && !lane->stopped)
            give(lane, DTF_STOP_TICKET);
        else if (open && !lane->in_flight && lane->last_dealt < plan->dealt)
            give(lane, plan->dealt);
    }
}

dtf_status dtf_act_admit(dtf_plan_node *node, bool *finished) {
    (void)finished;
    dtf_plan *plan = node->lane->plan;
    plan->quorum = ((const dtf_admit_params *)node->source->params)->quorum;
    DTF_TRY(dtf_node_shape_outputs(node));
    DTF_TRY(dtf_node_allocate(node));
    bool in_time = node->lane->step == plan->dealt && plan->admitted < plan->quorum;
    *(int32_t *)node->call.outputs[0].data = in_time ? (int32_t)plan->admitted++ : -1;
    plan->dropped += !in_time;
    return DTF_OK;
}

// Runs that train one container all keep to the same bound, or the others could starve the strictest.
static int64_t tightest_bound(const dtf_container *container) {
    int64_t bound = INT64_MAX;
    DTF_EACH (trainer, &container->trainers)
        if ((*trainer)->running && (*trainer)->max_staleness >= 0)
            bound = DTF_MIN(bound, (*trainer)->max_staleness);
    return bound;
}

// A gradient can be staler than its parameters only by the steps that are in flight at some time when it is. So the
// bound holds if no step overlaps more than that many others.
static bool claim_overlap(dtf_lane *newcomer) {
    dtf_plan *plan = newcomer->plan;
    if (!plan->container)
        return true;
    int64_t in_flight = 0, bound = tightest_bound(plan->container);
    plan->held_back = false;
    DTF_EACH (trainer, &plan->container->trainers) {
        for (const dtf_lane *lane = (*trainer)->lanes; lane < (*trainer)->lanes + (*trainer)->lane_count; lane++) {
            in_flight += lane->in_flight;
            plan->held_back |= lane->in_flight && lane->overlaps >= bound;
        }
    }
    if (plan->held_back)
        return false;
    DTF_EACH (trainer, &plan->container->trainers)
        for (int i = 0; i < (*trainer)->lane_count; i++)
            (*trainer)->lanes[i].overlaps++;
    newcomer->overlaps = in_flight;
    return true;
}

// The plan's place among its container's trainers, or their count.
static size_t find_trainer(const dtf_plan *plan) {
    size_t place = 0;
    while (place < plan->container->trainers.count && plan->container->trainers.items[place] != plan)
        place++;
    return place;
}

// The other runs come first, and in turn, so that none starves.
static void deal_to_other_trainers(const dtf_plan *plan) {
    size_t count = plan->container->trainers.count, own = find_trainer(plan);
    for (size_t i = 1; i < count; i++) {
        dtf_plan *other = plan->container->trainers.items[(own + i) % count];
        if (other->held_back) {
            dtf_dealer_deal(other);
            dtf_schedule_soon(other->executor);
        }
    }
}

static int64_t take_next_step(dtf_lane *lane) {
    dtf_plan *plan = lane->plan;
    int64_t step = plan->container ? ++plan->container->step : plan->dealt + 1, every = plan->range.log_every;
    lane->passed_multiple = every > 0 && (step - 1) / every > plan->dealt / every;
    return plan->dealt = step;
}

// Runs that train one container share its counter.
static int64_t last_dealt(const dtf_plan *plan) {
    return plan->container && plan->pacing == DTF_PACING_FREE ? plan->container->step : plan->dealt;
}

static void deal_freely(dtf_plan *plan) {
    dtf_steps *unfinished = plan->executor->setting.unfinished;
    for (int i = 0, first = plan->next_lane; i < plan->lane_count; i++) {
        dtf_lane *lane = &plan->lanes[(first + i) % plan->lane_count];
        if (lane->stopped || lane->in_flight)
            continue;
        bool again = plan->container && unfinished->count;
        if (!again && (plan->paused || plan->full || last_dealt(plan) >= plan->range.until)) {
            give(lane, DTF_STOP_TICKET);
        } else if (!master_lags(plan) && claim_overlap(lane)) {
            plan->next_lane = lane->number + 1;
            lane->passed_multiple = false;
            give(lane, again ? unfinished->items[--unfinished->count] : take_next_step(lane));
        }
    }
}

void dtf_dealer_deal(dtf_plan *plan) {
    if (!plan->running)
        return;
    // In lockstep a ticket goes out a step early, so that no task waits for one, and data is ready before parameters.
    if (plan->pacing == DTF_PACING_LOCKSTEP)
        deal_in_order(&plan->lanes[0], 2);
    else if (plan->pacing == DTF_PACING_QUORUM)
        deal_to_quorum(plan);
    else
        deal_freely(plan);
}

dtf_status dtf_dealer_start(dtf_plan *plan, const dtf_start_request *range) {
    if (plan->running)
        return dtf_invalid("the routine is already running");
    if (plan->pacing == DTF_PACING_LOCKSTEP && plan->lane_count != 1)
        return dtf_invalid("a routine in lockstep has one lane");
    plan->range = *range;
    plan->running = true;
    plan->paused = false;
    plan->first_loss = NAN;
    plan->dealt = plan->container ? plan->container->step : range->from;
    plan->stops_awaited = 0;
    for (dtf_lane *lane = plan->lanes; lane < plan->lanes + plan->lane_count; lane++) {
        plan->stops_awaited += 1 + (int)lane->followers.count;
        lane->stopped = false;
        lane->last_dealt = 0;
    }
    if (plan->container && plan->pacing == DTF_PACING_FREE && find_trainer(plan) == plan->container->trainers.count)
        DTF_PUSH(&plan->container->trainers, plan);
    dtf_dealer_deal(plan);
    return DTF_OK;
}

// The last step before which no report is still to come. A stuck worker seldom holds one.
static int64_t reported_through(const dtf_plan *plan) {
    int64_t step = INT64_MAX;
    for (const dtf_lane *lane = plan->lanes; lane < plan->lanes + plan->lane_count; lane++)
        if (lane->in_flight && dtf_report_is_due(lane, lane->last_dealt))
            step = DTF_MIN(step, lane->last_dealt - 1);
    return step;
}

void dtf_dealer_step_done(dtf_lane *lane) {
    dtf_plan *plan = lane->plan;
    lane->in_flight--;
    if (plan->held_reports.count && plan->pacing == DTF_PACING_FREE)
        dtf_reports_release(plan, reported_through(plan));
    else if (plan->held_reports.count && lane->number == 0)
        dtf_reports_release(plan, lane->step);
    if (plan->container && plan->pacing == DTF_PACING_FREE) {
        plan->container->updates++;
        deal_to_other_trainers(plan);
    }
    dtf_dealer_deal(plan);
}

void dtf_dealer_lane_stopped(dtf_plan *plan) {
    if (--plan->stops_awaited)
        return;
    plan->running = false;
    json_auto_t *metrics = dtf_report_evaluation(plan);
    dtf_outbox_post(plan->executor->setting.outbox, DTF_NEWS_DONE,
                    &(dtf_range_end){.sequence = plan->range.sequence,
                                     .step = last_dealt(plan),
                                     .metrics = metrics,
                                     .first_loss = plan->first_loss,
                                     .recent_loss = plan->loss_count ? plan->recent_loss : NAN});
}

// Its steps in flight hold nobody back any longer.
static void leave_trainers(dtf_plan *plan) {
    __auto_type trainers = &plan->container->trainers;
    size_t place = find_trainer(plan);
    if (place == trainers->count)
        return;
    trainers->items[place] = trainers->items[--trainers->count];
    DTF_EACH (other, trainers)
        dtf_executor_tend((*other)->executor);
}

void dtf_dealer_halt(dtf_plan *plan) {
    if (plan->container)
        leave_trainers(plan);
    if (!plan->running)
        return;
    plan->running = false;
    if (!plan->container)
        return;
    for (const dtf_lane *lane = plan->lanes; lane < plan->lanes + plan->lane_count; lane++) {
        if (plan->pacing == DTF_PACING_FREE && lane->in_flight) {
            DTF_PUSH(plan->executor->setting.unfinished, lane->last_dealt);
            dtf_reports_forget(plan, lane->last_dealt);
        }
    }
    dtf_reports_release(plan, plan->container->step);
}
