// The calls that start, watch and stop a run's steps, and that tell a master where the run stands.
#include "worker/state.h"

#include <math.h>

#include "base/clock.h"

#define LONGEST_POLL_SECONDS 30.0
#define SETTLE_SECONDS 2.0

dtf_status dtf_call_poll(dtf_task_run *run, json_t *body, json_t **reply) {
    double wait = fmin(json_number_value(json_object_get(body, "wait")), LONGEST_POLL_SECONDS);
    json_auto_t *news = dtf_outbox_poll(&run->outbox, dtf_now() + wait, dtf_json_bool_at(body, "take"));
    DTF_TRY(dtf_task_run_check_alive(run));
    // A heartbeat must not wait behind a call that waits for the event loop.
    if (pthread_mutex_trylock(&run->control) == 0) {
        if (run->executor)
            dtf_executor_tend(run->executor);
        pthread_mutex_unlock(&run->control);
    }
    dtf_tapes_add_to_poll(run, json_object_get(body, "trace"), news);
    json_object_set_new(news, "leaving", json_boolean(run->worker->leaving));
    *reply = json_incref(news);
    return DTF_OK;
}

dtf_status dtf_call_start(dtf_task_run *run, json_t *body, json_t **reply) {
    (void)reply;
    int routine;
    DTF_TRY_IN(dtf_parse_choice(json_object_get(body, "routine"), dtf_action_names, &routine), "routine");
    dtf_range range = {
        .routine = routine,
        .sequence = dtf_json_int_at(body, "sequence"),
        .from = DTF_MAX(dtf_json_int_at(body, "from"), 0),
        .until = dtf_json_int_at(body, "until"),
        .log_every = dtf_json_int_at(body, "log_every"),
        .last = dtf_json_int_at(body, "last"),
    };
    pthread_mutex_lock(&run->control);
    dtf_status status = dtf_task_run_check_generation(run, body);
    if (!status)
        status = dtf_executor_start(run->executor, &range);
    pthread_mutex_unlock(&run->control);
    return status;
}

dtf_status dtf_call_pause(dtf_task_run *run, json_t *body, json_t **reply) {
    (void)body, (void)reply;
    pthread_mutex_lock(&run->control);
    if (run->executor)
        dtf_executor_pause(run->executor);
    pthread_mutex_unlock(&run->control);
    return DTF_OK;
}

typedef struct {
    dtf_steps *unfinished;
    json_t *listed; // NULL to forget them
} unfinished_errand;

static void visit_unfinished(void *context) {
    const unfinished_errand *work = context;
    if (!work->listed)
        work->unfinished->count = 0;
    DTF_EACH (step, work->unfinished)
        json_array_append_new(work->listed, json_integer(*step));
}

// The leader may have committed a step whose word is still on its way here.
static void settle(const dtf_task_run *run, int64_t step) {
    double deadline = dtf_now() + SETTLE_SECONDS;
    while (run->counter->step < step && dtf_executor_is_running(run->executor) &&
           dtf_executor_records_steps(run->executor) && dtf_now() < deadline)
        dtf_sleep(0.001);
}

dtf_status dtf_call_halt(dtf_task_run *run, json_t *body, json_t **reply) {
    pthread_mutex_lock(&run->control);
    dtf_status status = dtf_task_run_check_alive(run);
    bool running = run->executor && dtf_executor_is_running(run->executor);
    if (!status && run->executor &&
        (!dtf_json_bool_at(body, "leader_only") || dtf_executor_is_leading(run->executor))) {
        settle(run, dtf_json_int_at(body, "settle"));
        dtf_executor_halt(run->executor);
        dtf_outbox_clear(&run->outbox, run->generation);
    }
    if (!status) {
        unfinished_errand work = {&run->unfinished, json_array()};
        dtf_loop_call(run->worker->loop, visit_unfinished, &work);
        *reply = json_pack("{s:I, s:b, s:o?, s:I, s:o, s:b}", "generation", (json_int_t)run->generation, "established",
                           run->established, "notes", json_deep_copy(run->notes), "step",
                           (json_int_t)run->counter->step, "redo", work.listed, "running", running);
    }
    pthread_mutex_unlock(&run->control);
    return status;
}

static void mark(dtf_task_run *run, const json_t *body) {
    run->established = dtf_json_bool_at(body, "established");
    if (json_object_get(body, "notes")) {
        json_decref(run->notes);
        run->notes = json_deep_copy(json_object_get(body, "notes"));
    }
    if (json_object_get(body, "step")) {
        run->counter->step = DTF_MAX(dtf_json_int_at(body, "step"), 0);
        dtf_loop_call(run->worker->loop, visit_unfinished, &(unfinished_errand){&run->unfinished, NULL});
    }
    pthread_mutex_lock(&run->worker->lock);
    DTF_EACH (tensor, &run->stored)
        (*tensor)->ready |= run->established;
    pthread_mutex_unlock(&run->worker->lock);
}

dtf_status dtf_call_mark(dtf_task_run *run, json_t *body, json_t **reply) {
    (void)reply;
    pthread_mutex_lock(&run->control);
    dtf_status status = dtf_task_run_check_generation(run, body);
    if (!status)
        mark(run, body);
    pthread_mutex_unlock(&run->control);
    return status;
}
