#include "exec/record_state.h"

#include <inttypes.h>
#include <math.h>

#include "base/file.h"
#include "base/scheduling.h"
#include "base/thread.h"
#include "exec/record.h"

// About half a megabyte, which a slow link must carry well within the master's patience.
enum { EVENTS_A_PIECE = 10000 };

static const double NAP_SECONDS = 2e-3, LONG_NAP_SECONDS = 20e-3, SHORTEST_PAUSE_SECONDS = 1e-3;

// --- A run's recorders

void dtf_recorders_init(dtf_recorders *all, dtf_loop *loop) {
    *all = (dtf_recorders){.loop = loop, .core_wait_fd = -1, .subjects = json_array()};
    pthread_mutex_init(&all->lock, NULL);
}

void dtf_recorders_destroy(dtf_recorders *all) {
    dtf_close_at(&all->core_wait_fd);
    json_decref(all->subjects);
    pthread_mutex_destroy(&all->lock);
}

static void adopt(void *context) {
    dtf_executor *executor = context;
    executor->setting.recorders->executor = executor;
    dtf_recorders_switch(executor->setting.recorders);
}

void dtf_recorders_adopt(dtf_executor *executor) {
    if (executor->setting.recorders)
        dtf_loop_call(executor->setting.loop, adopt, executor);
}

static dtf_exec_totals add_up(const dtf_recorders *all) {
    dtf_exec_totals totals = all->retired;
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
    all->retired = add_up(all);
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

dtf_exec_totals dtf_recorders_totals(dtf_recorders *all) {
    counting work = {.all = all};
    dtf_loop_call(all->loop, count_up, &work);
    return work.totals;
}

// --- Pauses. To its peers, a task that is stopped while it waits looks just like a slow link. So a thread naps, and
// notes when it overslept by more than it waited for a core.

typedef struct {
    dtf_recorder *recorder;
    dtf_event event;
} pause_seen;

static void add_pause(void *context) {
    const pause_seen *seen = context;
    dtf_recorder_append(seen->recorder, seen->event);
}

static void *watch_for_pauses(void *context) {
    dtf_recorder *recorder = context;
    DTF_CLEANUP(dtf_close_at) int fd = dtf_core_wait_open();
    while (!recorder->done && !recorder->count)
        dtf_sleep(LONG_NAP_SECONDS);
    while (!recorder->done && fd >= 0) {
        int64_t queued = dtf_core_wait(fd);
        double due = dtf_host_time() + NAP_SECONDS;
        dtf_sleep(NAP_SECONDS);
        double woke = dtf_host_time();
        woke -= (double)(dtf_core_wait(fd) - queued) * 1e-9;
        pause_seen seen = {recorder, {DTF_EVENT_PAUSE, 0, -1, 0, 0, due - NAP_SECONDS / 2, woke}};
        if (woke - due > SHORTEST_PAUSE_SECONDS)
            dtf_loop_call(recorder->all->loop, add_pause, &seen);
    }
    return NULL;
}

// --- One recorder

static void enlist(void *context) {
    dtf_recorder *recorder = context;
    recorder->next = recorder->all->first;
    recorder->all->first = recorder;
    dtf_recorders_switch(recorder->all);
    recorder->from = dtf_host_time();
}

dtf_status dtf_recorder_start(dtf_recorders *all, dtf_recording what, dtf_recorder **out) {
    dtf_recorder *recorder = DTF_NEW(dtf_recorder);
    *recorder = (dtf_recorder){.all = all, .what = what, .events = DTF_NEW_ARRAY(dtf_event, what.capacity)};
    dtf_status status = dtf_thread_start(&recorder->sentinel, "dtf-pauses", watch_for_pauses, recorder);
    if (status) {
        free(recorder->events);
        free(recorder);
        return status;
    }
    dtf_loop_call(all->loop, enlist, recorder);
    *out = recorder;
    return DTF_OK;
}

static void stop(void *context) {
    dtf_recorder_finish(context);
}

void dtf_recorder_stop(dtf_recorder *recorder) {
    dtf_loop_call(recorder->all->loop, stop, recorder);
}

static void delist(void *context) {
    dtf_recorder *recorder = context, **place = &recorder->all->first;
    dtf_recorder_finish(recorder);
    while (*place != recorder)
        place = &(*place)->next;
    *place = recorder->next;
}

void dtf_recorder_free(dtf_recorder *recorder) {
    dtf_loop_call(recorder->all->loop, delist, recorder);
    pthread_join(recorder->sentinel, NULL);
    free(recorder->events);
    free(recorder);
}

bool dtf_recorder_is_done(const dtf_recorder *recorder) {
    return recorder->done;
}

static json_t *copy_subjects(dtf_recorders *all, size_t from) {
    json_t *subjects = json_array();
    pthread_mutex_lock(&all->lock);
    for (size_t i = from; i < json_array_size(all->subjects); i++)
        json_array_append_new(subjects, json_deep_copy(json_array_get(all->subjects, i)));
    pthread_mutex_unlock(&all->lock);
    return subjects;
}

json_t *dtf_recorder_read(dtf_recorder *recorder, dtf_tape_position *position) {
    bool done = recorder->done;
    double until = done ? recorder->until : dtf_host_time();
    size_t count = atomic_load_explicit(&recorder->count, memory_order_acquire);
    size_t from = DTF_MIN(position->events, count), to = DTF_MIN(count, from + EVENTS_A_PIECE);
    DTF_AUTO_FREE dtf_text lines = {0};
    for (const dtf_event *event = recorder->events + from; event < recorder->events + to; event++) {
        long long began = llround(event->began * 1e9);
        dtf_text_printf(&lines, "%d %d %d %" PRId64 " %" PRId64 " %lld %lld\n", (int)event->kind, event->subject,
                        event->task, event->step, event->bytes, began, DTF_MAX(llround(event->ended * 1e9) - began, 0));
    }
    json_t *subjects = to > from ? copy_subjects(recorder->all, position->subjects) : json_array();
    size_t subjects_before = position->subjects;
    *position = (dtf_tape_position){to, subjects_before + json_array_size(subjects)};
    return json_pack("{s:I, s:o, s:I, s:s, s:f, s:f, s:b, s:b, s:b}", "subjects_before", (json_int_t)subjects_before,
                     "subjects", subjects, "events_before", (json_int_t)from, "events", dtf_text_get(&lines), "from",
                     recorder->from, "until", to < count ? recorder->events[to].ended : until, "more", to < count,
                     "done", done && to == count, "full", count == recorder->what.capacity);
}
