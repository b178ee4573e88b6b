#include "exec/record.h"

#include "base/scheduling.h"
#include "exec/record_state.h"

// Asking the kernel takes a microsecond or two.
static const double SAMPLE_SECONDS = 100e-6;

// The runtime's own actions are bookkeeping, and worth an event only when they take longer than this.
static const double NOTICEABLE_SECONDS = 2e-6;

// --- Subjects

static json_t *name_peers(const dtf_executor *executor) {
    json_t *names = json_object();
    for (int task = 0; task < executor->task_count; task++) {
        DTF_AUTO_FREE char *number = dtf_format("%d", task);
        if (executor->peers[task].link)
            json_object_set_new(names, number, json_string(executor->partition.task_names.items[task]));
    }
    return names;
}

static json_t *describe_lane(const dtf_lane *lane, bool first) {
    const dtf_executor *executor = lane->plan->executor;
    return json_pack("{s:i, s:s, s:s, s:I, s:i, s:i, s:o*}", "lane", lane->number, "routine",
                     dtf_action_names[lane->plan->id], "pacing", dtf_pacing_names[lane->plan->pacing], "generation",
                     (json_int_t)executor->partition.generation, "task", executor->self, "nodes", lane->node_count,
                     "names", first ? name_peers(executor) : NULL);
}

static json_t *describe_node(const dtf_plan_node *node) {
    json_t *described = json_pack("{s:o, s:s}", "name", dtf_json_text(node->label), "op", node->source->op->name);
    if (dtf_node_is(node->source, "Send") || dtf_node_is(node->source, "Recv")) {
        const dtf_edge_params *edge = node->source->params;
        json_object_set_new(described, "edge", json_integer(edge->edge));
        DTF_AUTO_FREE char *what = dtf_edge_phrase(node);
        json_object_set_new(described, "what", dtf_json_text(what));
    }
    if (node->waits)
        json_object_set_new(described, "waits", json_true());
    return described;
}

static void add_subject(dtf_recorders *all, dtf_plan_node *node, json_t *described) {
    pthread_mutex_lock(&all->lock);
    json_array_append_new(all->subjects, described);
    node->subject = (int)json_array_size(all->subjects);
    pthread_mutex_unlock(&all->lock);
}

// Subjects count from 1. A lane is known by the number of its idle node.
static void number_subjects(dtf_recorders *all) {
    bool first = true;
    for (int id = 0; id < DTF_ACTION_COUNT; id++) {
        const dtf_plan *plan = all->executor->plans[id];
        for (int number = 0; plan && number < plan->lane_count; number++, first = false) {
            dtf_lane *lane = &plan->lanes[number];
            if (lane->idle->subject)
                return;
            add_subject(all, lane->idle, describe_lane(lane, first));
            for (int i = 0; i < lane->node_count; i++)
                add_subject(all, &lane->nodes[i], describe_node(&lane->nodes[i]));
        }
    }
}

// --- Recorders

void dtf_recorders_switch(dtf_recorders *all) {
    bool wanted = false;
    for (const dtf_recorder *recorder = all->first; recorder; recorder = recorder->next)
        wanted |= !recorder->done;
    wanted = wanted && all->executor;
    if (wanted && !all->executor->recording) {
        number_subjects(all);
        all->sampled = 0;
        all->core_wait_fd = all->core_wait_fd < 0 ? dtf_core_wait_open() : all->core_wait_fd;
    }
    if (all->executor)
        all->executor->recording = wanted;
}

void dtf_recorder_finish(dtf_recorder *recorder) {
    if (recorder->done)
        return;
    recorder->until = dtf_host_time();
    recorder->done = true;
    dtf_recorders_switch(recorder->all);
}

void dtf_recorder_append(dtf_recorder *recorder, dtf_event event) {
    size_t count = atomic_load_explicit(&recorder->count, memory_order_relaxed);
    if (recorder->done || event.began < recorder->from) // a start from before that is unknown, or stale
        return;
    recorder->events[count] = event;
    atomic_store_explicit(&recorder->count, count + 1, memory_order_release);
    if (count + 1 == recorder->what.capacity)
        dtf_recorder_finish(recorder);
}

// Steps are those of training, if the run trains. Whatever happens between two of them is recorded with them.
static bool counts_steps(const dtf_lane *lane) {
    return lane && (lane->plan->id == DTF_ACTION_TRAIN || !lane->plan->executor->plans[DTF_ACTION_TRAIN]);
}

static void add(const dtf_executor *executor, const dtf_lane *lane, dtf_event event) {
    for (dtf_recorder *recorder = executor->setting.recorders->first; recorder; recorder = recorder->next)
        if (counts_steps(lane) ? event.step >= recorder->what.first && event.step <= recorder->what.last
                               : atomic_load_explicit(&recorder->count, memory_order_relaxed) > 0)
            dtf_recorder_append(recorder, event);
}

static void sample_scheduling(const dtf_executor *executor, double now) {
    dtf_recorders *all = executor->setting.recorders;
    if (now - all->sampled < SAMPLE_SECONDS)
        return;
    int64_t ran = dtf_thread_time(), queued = dtf_core_wait(all->core_wait_fd);
    now = dtf_host_time(); // the scheduler may have taken the core on the way out of those calls
    add(executor, NULL,
        (dtf_event){DTF_EVENT_SCHEDULING, 0, -1, ran - all->ran, queued - all->queued, all->sampled, now});
    all->sampled = now;
    all->ran = ran;
    all->queued = queued;
}

// --- Hooks

static bool is_past(const dtf_plan *plan, int64_t step) {
    for (const dtf_lane *lane = plan->lanes; lane < plan->lanes + plan->lane_count; lane++)
        if (lane->busy && lane->step <= step)
            return false;
    return true;
}

void dtf_record_iteration_began(dtf_lane *lane) {
    lane->began = dtf_host_time();
    if (!counts_steps(lane))
        return;
    for (dtf_recorder *recorder = lane->plan->executor->setting.recorders->first; recorder; recorder = recorder->next)
        if (lane->step > recorder->what.last && is_past(lane->plan, recorder->what.last))
            dtf_recorder_finish(recorder);
}

static void add_node(dtf_event_kind kind, const dtf_plan_node *node, double began, double ended) {
    add(node->lane->plan->executor, node->lane,
        (dtf_event){kind, node->subject, -1, node->lane->step, 0, began, ended});
}

void dtf_record_iteration(const dtf_lane *lane) {
    add_node(DTF_EVENT_ITERATION, lane->idle, lane->began, dtf_host_time());
}

void dtf_record_busy(dtf_executor *executor, double began) {
    double now = dtf_host_time();
    add(executor, NULL, (dtf_event){DTF_EVENT_BUSY, 0, -1, 0, 0, began, now});
    sample_scheduling(executor, now);
}

void dtf_record_flush(dtf_executor *executor, double began) {
    add(executor, NULL, (dtf_event){DTF_EVENT_FLUSH, 0, -1, 0, 0, began, dtf_host_time()});
}

void dtf_record_action(dtf_plan_node *node, double began, bool finished) {
    double now = dtf_host_time();
    if (node->act == dtf_act_send && !finished) // it is told once it has been sent
        return;
    if ((finished && (node->kernel || dtf_node_is(node->source, "Batch"))) || now - began > NOTICEABLE_SECONDS)
        add_node(DTF_EVENT_ACTION, node, began, now);
}

void dtf_record_kernel(dtf_plan_node *node) {
    add_node(DTF_EVENT_KERNEL, node, node->errand->began, node->errand->ended);
    node->errand->began = 0;
    sample_scheduling(node->lane->plan->executor, dtf_host_time());
}

void dtf_record_fence(dtf_executor *executor, double began) {
    double now = dtf_host_time();
    add(executor, NULL, (dtf_event){DTF_EVENT_GPU, 0, -1, 0, 0, began, now});
    sample_scheduling(executor, now);
}

void dtf_record_sent(dtf_plan_node *node) {
    const dtf_edge_params *edge = node->source->params;
    const dtf_frame *frame = &node->dispatch->outgoing.frame;
    add(node->lane->plan->executor, node->lane,
        (dtf_event){DTF_EVENT_SENT, node->subject, (int)edge->task, frame->step, (int64_t)frame->bytes,
                    node->dispatch->began, dtf_host_time()});
    node->dispatch->began = 0;
}

void dtf_record_starved(const dtf_plan_node *node, double began) {
    add_node(DTF_EVENT_STARVED, node, began, dtf_host_time());
}

void dtf_record_ticket(const dtf_lane *lane, int task, int64_t step) {
    double now = dtf_host_time();
    if (step > 0)
        add(lane->plan->executor, lane, (dtf_event){DTF_EVENT_SENT, lane->idle->subject, task, step, 0, now, now});
}

void dtf_record_arrival(dtf_peer *peer, const dtf_plan_node *receiver, const dtf_lane *lane, const dtf_frame *frame) {
    const dtf_plan_node *subject = receiver ? receiver : lane->idle;
    double now = dtf_host_time();
    if (frame->step > 0)
        add(peer->executor, subject->lane,
            (dtf_event){DTF_EVENT_ARRIVAL, subject->subject, peer->task, frame->step, (int64_t)frame->bytes,
                        peer->header_time, now});
    sample_scheduling(peer->executor, now);
}
