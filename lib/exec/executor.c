// The executor's face to other threads: each call crosses to the event loop.
#include "exec/plan.h"

#include "base/clock.h"
#include "exec/gpu.h"
#include "exec/record.h"
#include "exec/room.h"

static const double STALL_SECONDS = 1, LINK_LOOK_SECONDS = 0.5, LONGEST_LOOK_AWAY_SECONDS = 3;

static void tend(dtf_loop_job *job);

static dtf_status plan_partition(dtf_executor *executor) {
    if (executor->self < 0 || executor->self >= executor->task_count)
        return dtf_invalid("the partition does not say which task this is");
    // A trip to the pool costs tens of microseconds, which a short kernel repays only if others run beside it.
    executor->longest_inline = executor->setting.concurrent_kernels > 1 ? 100e-6 : 2e-3;
    DTF_EACH (routine, &executor->partition.routines)
        DTF_TRY(dtf_plan_routine(executor, routine));
    dtf_plan_room(executor);
    DTF_TRY(dtf_plan_gpus(executor));
    dtf_schedule_init(executor);
    dtf_recorders_adopt(executor);
    return DTF_OK;
}

dtf_status dtf_executor_new(dtf_partition *partition, const dtf_executor_setting *setting, dtf_executor **out) {
    dtf_executor *executor = DTF_NEW(dtf_executor);
    executor->setting = *setting;
    executor->partition = *partition;
    *partition = (dtf_partition){0};
    executor->self = executor->partition.self;
    executor->task_count = (int)executor->partition.task_names.count;
    executor->peers = DTF_ARENA_ARRAY(&executor->arena, dtf_peer, executor->task_count);
    executor->tend.run = tend;
    pthread_mutex_init(&executor->lock, NULL);
    dtf_cond_init(&executor->pool_done);
    dtf_status status = plan_partition(executor);
    if (status)
        dtf_executor_free(executor);
    else
        *out = executor;
    return status;
}

static void halt(void *context) {
    dtf_executor *executor = context;
    if (!executor->halted) // a commit that waits for company must still reach the other tasks
        dtf_flush_links(executor);
    executor->halted = true;
    for (int id = 0; id < DTF_ACTION_COUNT; id++)
        if (executor->plans[id])
            dtf_dealer_halt(executor->plans[id]);
}

void dtf_executor_halt(dtf_executor *executor) {
    dtf_call_past_sums(executor, halt, executor);
    dtf_group_abort(executor);
}

static void close_links(void *context) {
    dtf_executor *executor = context;
    halt(executor);
    dtf_recorders_release(executor);
    for (int task = 0; task < executor->task_count; task++)
        if (executor->peers[task].link)
            dtf_link_free(executor->peers[task].link);
    dtf_loop_cancel(executor->setting.loop, &executor->resume);
    dtf_loop_cancel(executor->setting.loop, &executor->tend);
    dtf_gpus_drain(executor);
    dtf_schedule_tell_draining(executor);
}

static bool has_stuck_gpu(const dtf_executor *executor) {
    DTF_EACH (queue, &executor->gpus)
        if ((*queue)->device.gpu->stuck)
            return true;
    return false;
}

// No kernel on the pool waits for anything once the executor has halted, but a GPU may hang.
static bool drains(dtf_executor *executor) {
    double deadline = dtf_now() + executor->setting.gpu_seconds;
    pthread_mutex_lock(&executor->lock);
    while (!executor->drained &&
           (!executor->gpus.count || executor->computing || (dtf_now() < deadline && !has_stuck_gpu(executor))))
        dtf_cond_wait_until(&executor->pool_done, &executor->lock, dtf_now() + DTF_STUCK_LOOK_SECONDS);
    bool drained = executor->drained;
    pthread_mutex_unlock(&executor->lock);
    return drained;
}

void dtf_executor_free(dtf_executor *executor) {
    if (!executor)
        return;
    dtf_call_past_sums(executor, close_links, executor);
    dtf_group_abort(executor);
    if (!drains(executor)) { // they may yet use any of it
        DTF_EACH (queue, &executor->gpus)
            (*queue)->device.gpu->stuck = true;
        return;
    }
    dtf_group_leave(executor);
    DTF_EACH (queue, &executor->gpus)
        dtf_gpu_queue_free(*queue);
    free(executor->gpus.items);
    free(executor->gpu_batches.items);
    for (int id = 0; id < DTF_ACTION_COUNT; id++)
        dtf_plan_free(executor->plans[id]);
    dtf_shelves_free(&executor->shelves);
    dtf_arena_free(&executor->arena);
    dtf_partition_free(&executor->partition);
    dtf_scratch_free(&executor->scratch);
    free(executor->unflushed.items);
    pthread_cond_destroy(&executor->pool_done);
    pthread_mutex_destroy(&executor->lock);
    free(executor);
}

int64_t dtf_executor_least_bytes(const dtf_executor *executor) {
    return executor->least_bytes;
}

bool dtf_executor_records_steps(const dtf_executor *executor) {
    return executor->records_steps;
}

bool dtf_executor_talks_to(const dtf_executor *executor, int64_t task) {
    return task >= 0 && task < executor->task_count && executor->peers[task].link;
}

typedef struct {
    dtf_executor *executor;
    dtf_link *link;
    dtf_net_stream *stream;
    const dtf_start_request *range;
    dtf_status status;
    bool leading, running;
} errand;

static void attach(void *context) {
    errand *work = context;
    work->status = dtf_link_attach(work->link, work->stream);
}

dtf_status dtf_executor_attach(dtf_executor *executor, int64_t task, dtf_net_stream *stream) {
    errand work = {.link = executor->peers[task].link, .stream = stream};
    dtf_loop_call(executor->setting.loop, attach, &work);
    return work.status;
}

static void start(void *context) {
    errand *work = context;
    dtf_plan *plan = work->executor->plans[work->range->routine];
    if (!plan || !dtf_plan_leads(plan))
        work->status = dtf_invalid("this task leads no routine \"%s\"", dtf_action_names[work->range->routine]);
    else if (work->executor->halted)
        work->status = dtf_fail(DTF_CANCELLED, "this generation of the run has been halted");
    else
        work->status = dtf_dealer_start(plan, work->range);
    dtf_schedule_soon(work->executor);
}

dtf_status dtf_executor_start(dtf_executor *executor, const dtf_start_request *range) {
    errand work = {.executor = executor, .range = range};
    dtf_loop_call(executor->setting.loop, start, &work);
    return work.status;
}

static void deal_everywhere(dtf_executor *executor, bool pause) {
    for (int id = 0; id < DTF_ACTION_COUNT && !executor->halted; id++) {
        if (executor->plans[id] && executor->plans[id]->running) {
            executor->plans[id]->paused |= pause;
            dtf_dealer_deal(executor->plans[id]);
            dtf_schedule_soon(executor);
        }
    }
}

static void pause_dealing(void *context) {
    deal_everywhere(context, true);
}

void dtf_executor_pause(dtf_executor *executor) {
    dtf_call_past_sums(executor, pause_dealing, executor);
}

static void look(void *context) {
    errand *work = context;
    for (int id = 0; id < DTF_ACTION_COUNT && !work->executor->halted; id++) {
        const dtf_plan *plan = work->executor->plans[id];
        work->leading |= plan && plan->running;
        for (int i = 0; plan && i < plan->lane_count; i++)
            work->running |= plan->lanes[i].in_range;
    }
}

bool dtf_executor_is_leading(dtf_executor *executor) {
    errand work = {.executor = executor};
    dtf_call_past_sums(executor, look, &work);
    return work.leading;
}

bool dtf_executor_is_running(dtf_executor *executor) {
    errand work = {.executor = executor};
    dtf_call_past_sums(executor, look, &work);
    return work.leading || work.running;
}

void dtf_executor_list_pending(const dtf_executor *executor, dtf_steps *steps) {
    const dtf_plan *plan = executor->plans[DTF_ACTION_TRAIN];
    for (int i = 0; plan && plan->pacing == DTF_PACING_FREE && i < plan->lane_count; i++) {
        if (plan->lanes[i].busy)
            DTF_PUSH(steps, plan->lanes[i].step);
        DTF_EACH (ticket, &plan->lanes[i].tickets)
            if (*ticket != DTF_STOP_TICKET)
                DTF_PUSH(steps, *ticket);
    }
}

// The first Recv that the oldest iteration in progress lacks from another task.
static const dtf_plan_node *find_awaited(const dtf_executor *executor) {
    const dtf_plan_node *awaited = NULL;
    for (int id = 0; id < DTF_ACTION_COUNT; id++) {
        if (!executor->plans[id])
            continue;
        const dtf_plan *plan = executor->plans[id];
        for (const dtf_plan_node *node = plan->nodes; node < plan->nodes + plan->node_count; node++) {
            if (dtf_node_is(node->source, "Recv") && node->mailbox->waiting &&
                ((const dtf_edge_params *)node->source->params)->task != executor->self &&
                (!awaited || node->lane->turn < awaited->lane->turn || (node->lane == awaited->lane && node < awaited)))
                awaited = node;
        }
    }
    return awaited;
}

// A loop that has been busy for long may just not have read a link, so its quiet counts from now.
static void tell_quiet_links(dtf_executor *executor, double now) {
    if (now < executor->links_seen_at + LINK_LOOK_SECONDS || executor->halted)
        return;
    bool was_busy = now > executor->links_seen_at + LONGEST_LOOK_AWAY_SECONDS;
    executor->links_seen_at = now;
    DTF_AUTO_FREE dtf_quiet_links quiet = {0};
    for (dtf_peer *peer = executor->peers; peer < executor->peers + executor->task_count; peer++) {
        if (!peer->link)
            continue;
        uint64_t sent = dtf_link_sent_bytes(peer->link), received = dtf_link_received_bytes(peer->link);
        if (was_busy || sent + received != peer->bytes_seen)
            peer->quiet_since = now;
        peer->bytes_seen = sent + received;
        if (now - peer->quiet_since >= STALL_SECONDS)
            DTF_PUSH(&quiet.links,
                     (dtf_quiet_link){peer->task, (int64_t)sent, (int64_t)received, now - peer->quiet_since});
    }
    if (quiet.links.count)
        dtf_outbox_post(executor->setting.outbox, DTF_NEWS_QUIET, &quiet);
}

static void tend(dtf_loop_job *job) {
    dtf_executor *executor = DTF_OWNER(job, dtf_executor, tend);
    executor->tend_posted = false;
    deal_everywhere(executor, false);
    double now = dtf_now();
    tell_quiet_links(executor, now);
    if (executor->progress != executor->progress_seen || executor->on_pool || executor->progress_time == 0) {
        executor->progress_seen = executor->progress;
        executor->progress_time = now;
    }
    const dtf_plan_node *awaited = now - executor->progress_time >= STALL_SECONDS ? find_awaited(executor) : NULL;
    if (!awaited || executor->halted)
        return;
    const dtf_edge_params *edge = awaited->source->params;
    DTF_AUTO_FREE char *what = dtf_edge_phrase(awaited);
    dtf_outbox_post(executor->setting.outbox, DTF_NEWS_WAITING,
                    &(dtf_step_wait){awaited->lane->step, edge->task, now - executor->progress_time, what});
}

void dtf_executor_tend(dtf_executor *executor) {
    if (!atomic_exchange(&executor->tend_posted, true))
        dtf_loop_post(executor->setting.loop, &executor->tend);
}
