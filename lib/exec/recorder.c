#include "exec/record.h"

#include <string.h>

enum { TRAIN = 0 };

// In the order of `kind_names`.
typedef enum { ITERATION, BUSY, FLUSH, ACTION, KERNEL, SENT, TICKET, ARRIVAL } event_kind;
static const char *const kind_names[] = {"iteration", "busy", "flush", "action", "kernel", "sent", "ticket", "arrival"};

typedef struct {
    event_kind kind;
    int subject, task;
    int64_t step, bytes;
    double began, ended;
} event;

struct dtf_recorder {
    dtf_loop *loop;
    dtf_recorders *all;
    dtf_recorder *next;
    dtf_recording what;
    bool begun; // an event of its steps has come
    atomic_bool done;

    // The loop only appends, so the reader needs no lock.
    event *events;
    atomic_size_t count;
    size_t taken, subjects_taken;
};

static json_t *describe_lane(const dtf_lane *lane) {
    static const char *const paces[] = {"lockstep", "free", "quorum"};
    const dtf_executor *executor = lane->plan->executor;
    return json_pack("{s:I, s:i, s:i, s:s, s:O?}", "generation",
                     (json_int_t)dtf_json_int_at(executor->partition, "generation"), "routine", lane->plan->id, "lane",
                     lane->number, "pacing", paces[lane->plan->pace], "tasks",
                     json_object_get(executor->partition, "tasks"));
}

static json_t *describe_node(const dtf_plan_node *node) {
    json_t *described = json_pack("{s:o, s:s, s:i}", "name", dtf_json_text(node->label), "op", node->source->op->name,
                                  "in", node->lane->idle->subject);
    if (dtf_node_is(node->source, "Send") || dtf_node_is(node->source, "Recv")) {
        const dtf_edge_params *edge = node->source->params;
        json_object_set_new(described, "edge", json_integer(edge->edge));
        if (edge->what)
            json_object_set_new(described, "what", dtf_json_text(edge->what));
    }
    if (node->waits)
        json_object_set_new(described, "waits", json_true());
    return described;
}

static void add_subject(dtf_recorders *all, dtf_plan_node *node, json_t *described) {
    json_array_append_new(all->subjects, json_deep_copy(described));
    json_decref(described);
    node->subject = (int)json_array_size(all->subjects);
}

// Subjects count from 1. A lane is known by the number of its idle node.
static void number_subjects(dtf_recorders *all) {
    if (!all->subjects)
        all->subjects = json_array();
    for (int id = 0; id < DTF_ROUTINE_COUNT; id++) {
        const dtf_plan *plan = all->executor->plans[id];
        for (int number = 0; plan && number < plan->lane_count; number++) {
            dtf_lane *lane = &plan->lanes[number];
            lane->began = 0;
            if (lane->idle->subject)
                continue;
            add_subject(all, lane->idle, describe_lane(lane));
            for (int i = 0; i < lane->node_count; i++)
                add_subject(all, &lane->nodes[i], describe_node(&lane->nodes[i]));
        }
    }
}

static void switch_hooks(dtf_recorders *all) {
    bool wanted = false;
    for (const dtf_recorder *recorder = all->first; recorder; recorder = recorder->next)
        wanted |= !recorder->done;
    if (!all->executor)
        return;
    if (wanted && !all->executor->recording)
        number_subjects(all);
    all->executor->recording = wanted;
}

static void finish(dtf_recorder *recorder) {
    recorder->done = true;
    switch_hooks(recorder->all);
}

// Steps are those of training, if the run trains. What happens between two of them is recorded with them.
static bool counts_steps(const dtf_lane *lane) {
    return lane && (lane->plan->id == TRAIN || !lane->plan->executor->plans[TRAIN]);
}

static void add(const dtf_executor *executor, const dtf_lane *lane, event happened) {
    if (!(happened.began > 0)) // it began before the recording did
        return;
    for (dtf_recorder *recorder = executor->setting.recorders->first; recorder; recorder = recorder->next) {
        bool wanted = counts_steps(lane) ? happened.step >= recorder->what.first && happened.step <= recorder->what.last
                                         : recorder->begun;
        if (recorder->done || !wanted)
            continue;
        size_t count = atomic_load_explicit(&recorder->count, memory_order_relaxed);
        recorder->begun = true;
        recorder->events[count] = happened;
        atomic_store_explicit(&recorder->count, count + 1, memory_order_release);
        if (count + 1 == recorder->what.capacity)
            finish(recorder);
    }
}

static bool is_past(const dtf_plan *plan, int64_t step) {
    for (const dtf_lane *lane = plan->lanes; lane < plan->lanes + plan->lane_count; lane++)
        if (lane->busy && lane->step <= step)
            return false;
    return true;
}

void dtf_record_iteration_began(dtf_lane *lane) {
    lane->began = dtf_now();
    if (!counts_steps(lane))
        return;
    for (dtf_recorder *recorder = lane->plan->executor->setting.recorders->first; recorder; recorder = recorder->next)
        if (!recorder->done && is_past(lane->plan, recorder->what.last))
            finish(recorder);
}

void dtf_record_iteration(const dtf_lane *lane) {
    add(lane->plan->executor, lane, (event){ITERATION, lane->idle->subject, -1, lane->step, 0, lane->began, dtf_now()});
}

void dtf_record_busy(dtf_executor *executor, double began) {
    add(executor, NULL, (event){BUSY, 0, -1, 0, 0, began, dtf_now()});
}

void dtf_record_flush(dtf_executor *executor, double began) {
    add(executor, NULL, (event){FLUSH, 0, -1, 0, 0, began, dtf_now()});
}

static void add_node(event_kind kind, const dtf_plan_node *node, double began, double ended) {
    add(node->lane->plan->executor, node->lane, (event){kind, node->subject, -1, node->lane->step, 0, began, ended});
}

// The runtime's own actions are bookkeeping, and worth an event only when they take long.
void dtf_record_action(dtf_plan_node *node, double began, bool finished) {
    static const double noticeable_seconds = 2e-6;
    double now = dtf_now();
    if (node->act == dtf_act_send && !finished)
        node->began = began;
    else if (finished && (node->kernel || node->on_loop || now - began > noticeable_seconds))
        add_node(ACTION, node, began, now);
}

void dtf_record_kernel(dtf_plan_node *node) {
    add_node(KERNEL, node, node->began, node->ended);
    node->began = 0;
}

void dtf_record_sent(dtf_plan_node *node) {
    const dtf_edge_params *edge = node->source->params;
    const dtf_frame *frame = &node->dispatch->outgoing.frame;
    add(node->lane->plan->executor, node->lane,
        (event){SENT, node->subject, (int)edge->task, frame->step, (int64_t)frame->bytes, node->began, dtf_now()});
    node->began = 0;
}

void dtf_record_ticket(const dtf_lane *lane, int task, int64_t step) {
    double now = dtf_now();
    if (step > 0)
        add(lane->plan->executor, lane, (event){TICKET, lane->idle->subject, task, step, 0, now, now});
}

void dtf_record_arrival(dtf_peer *peer, const dtf_plan_node *receiver, const dtf_lane *lane, const dtf_frame *frame) {
    const dtf_plan_node *subject = receiver ? receiver : lane->idle;
    if (frame->step > 0)
        add(peer->executor, subject->lane,
            (event){ARRIVAL, subject->subject, peer->task, frame->step, (int64_t)frame->bytes, peer->header_time,
                    dtf_now()});
    peer->header_time = 0;
}

static void adopt(void *context) {
    dtf_executor *executor = context;
    executor->setting.recorders->executor = executor;
    switch_hooks(executor->setting.recorders);
}

void dtf_recorders_adopt(dtf_executor *executor) {
    if (executor->setting.recorders)
        dtf_loop_call(executor->setting.loop, adopt, executor);
}

static dtf_exec_totals add_up(const dtf_recorders *all) {
    dtf_exec_totals totals = {all->iterations, all->bytes_received};
    for (int task = 0; all->executor && task < all->executor->task_count; task++)
        if (all->executor->peers[task].link)
            totals.bytes_received += dtf_link_received_bytes(all->executor->peers[task].link);
    totals.iterations += all->executor ? all->executor->turns : 0;
    return totals;
}

void dtf_recorders_release(dtf_executor *executor) {
    dtf_recorders *all = executor->setting.recorders;
    if (!all || all->executor != executor)
        return;
    dtf_exec_totals totals = add_up(all);
    all->iterations = totals.iterations;
    all->bytes_received = totals.bytes_received;
    all->executor = NULL;
    executor->recording = false;
}

typedef struct {
    dtf_recorders *all;
    dtf_exec_totals totals;
} counting;

static void count_up(void *context) {
    counting *work = context;
    work->totals = add_up(work->all);
}

dtf_exec_totals dtf_recorders_totals(dtf_loop *loop, dtf_recorders *all) {
    counting work = {.all = all};
    dtf_loop_call(loop, count_up, &work);
    return work.totals;
}

static void enlist(void *context) {
    dtf_recorder *recorder = context;
    recorder->next = recorder->all->first;
    recorder->all->first = recorder;
    switch_hooks(recorder->all);
}

dtf_recorder *dtf_recorder_start(dtf_loop *loop, dtf_recorders *all, dtf_recording what) {
    dtf_recorder *recorder = DTF_NEW(dtf_recorder);
    what.capacity = DTF_MAX(what.capacity, 1);
    *recorder = (dtf_recorder){.loop = loop, .all = all, .what = what, .events = DTF_NEW_ARRAY(event, what.capacity)};
    dtf_loop_call(loop, enlist, recorder);
    return recorder;
}

static void delist(void *context) {
    dtf_recorder *recorder = context, **place = &recorder->all->first;
    while (*place != recorder)
        place = &(*place)->next;
    *place = recorder->next;
    switch_hooks(recorder->all);
}

void dtf_recorder_free(dtf_recorder *recorder) {
    if (!recorder)
        return;
    dtf_loop_call(recorder->loop, delist, recorder);
    free(recorder->events);
    free(recorder);
}

bool dtf_recorder_is_done(const dtf_recorder *recorder) {
    return recorder->done;
}

typedef struct {
    dtf_recorder *recorder;
    json_t *subjects;
} copying;

static void copy_new_subjects(void *context) {
    copying *work = context;
    const json_t *all = work->recorder->all->subjects;
    while (work->recorder->subjects_taken < json_array_size(all))
        json_array_append_new(work->subjects, json_deep_copy(json_array_get(all, work->recorder->subjects_taken++)));
}

json_t *dtf_recorder_take(dtf_recorder *recorder) {
    size_t count = atomic_load_explicit(&recorder->count, memory_order_acquire);
    if (count == recorder->taken)
        return NULL;
    copying work = {recorder, json_array()};
    dtf_loop_call(recorder->loop, copy_new_subjects, &work);
    json_t *events = json_array();
    for (const event *each = recorder->events + recorder->taken; each < recorder->events + count; each++)
        json_array_append_new(events,
                              json_pack("[s, i, i, I, I, f, f]", kind_names[each->kind], each->subject, each->task,
                                        (json_int_t)each->step, (json_int_t)each->bytes, each->began, each->ended));
    recorder->taken = count;
    return json_pack("{s:o, s:o}", "subjects", work.subjects, "events", events);
}
