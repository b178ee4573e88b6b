// The calls that start, watch and stop a run's steps, and that tell a master where the run stands.
#include "worker/state.h"

#include "base/clock.h"

#define SETTLE_SECONDS 2.0

dtf_status dtf_call_poll(dtf_task_run *run, const void *message, json_t **reply) {
    const dtf_poll_request *request = message;
    DTF_CLEANUP(dtf_mail_free) dtf_mail mail = dtf_outbox_poll(&run->outbox, dtf_now() + request->wait, request->take);
    DTF_TRY(dtf_task_run_check_alive(run));
    // A heartbeat must not wait behind a call that waits for the event loop.
    if (pthread_mutex_trylock(&run->control) == 0) {
        if (run->executor)
            dtf_executor_tend(run->executor);
        pthread_mutex_unlock(&run->control);
    }
    DTF_AUTO_MESSAGE dtf_tape_reply *piece = request->trace ? dtf_tapes_hand_over(run, request->trace) : NULL;
    mail.news.trace = piece;
    mail.news.leaving = run->worker->leaving;
    *reply = dtf_news_write(&mail.news);
    return DTF_OK;
}

dtf_status dtf_call_start(dtf_task_run *run, const void *message, json_t **reply) {
    (void)reply;
    const dtf_start_request *request = message;
    pthread_mutex_lock(&run->control);
    dtf_status status = dtf_task_run_check_generation(run, request->generation);
    if (!status)
        status = dtf_executor_start(run->executor, request);
    pthread_mutex_unlock(&run->control);
    return status;
}

dtf_status dtf_call_pause(dtf_task_run *run, const void *message, json_t **reply) {
    (void)message, (void)reply;
    pthread_mutex_lock(&run->control);
    if (run->executor)
        dtf_executor_pause(run->executor);
    pthread_mutex_unlock(&run->control);
    return DTF_OK;
}

// The leader may have committed a step whose word is still on its way here.
static void settle(const dtf_task_run *run, int64_t step) {
    double deadline = dtf_now() + SETTLE_SECONDS;
    while (run->counter->step < step && dtf_executor_is_running(run->executor) &&
           dtf_executor_records_steps(run->executor) && dtf_now() < deadline)
        dtf_sleep(0.001);
}

typedef struct {
    dtf_task_run *run;
    dtf_halt_reply reply;
} halt_errand;

static void count_unfinished(void *context) {
    halt_errand *work = context;
    work->reply.unfinished = (int64_t)work->run->unfinished.count;
    DTF_AUTO_FREE dtf_steps pending = {0};
    DTF_EACH (step, &work->run->unfinished)
        DTF_PUSH(&pending, *step);
    if (work->run->executor)
        dtf_executor_list_pending(work->run->executor, &pending);
    DTF_EACH (step, &pending)
        if (!work->reply.first_pending || *step < work->reply.first_pending)
            work->reply.first_pending = *step;
}

dtf_status dtf_call_halt(dtf_task_run *run, const void *message, json_t **reply) {
    const dtf_halt_request *request = message;
    pthread_mutex_lock(&run->control);
    dtf_status status = dtf_task_run_check_alive(run);
    if (!status && run->executor && (!request->leader_only || dtf_executor_is_leading(run->executor))) {
        settle(run, request->settle);
        dtf_executor_halt(run->executor);
        dtf_outbox_clear(&run->outbox, run->generation);
    }
    if (!status) {
        halt_errand work = {run, {.generation = run->generation, .notes = run->notes, .whole = run->whole}};
        dtf_loop_call(run->worker->loop, count_unfinished, &work);
        work.reply.step = run->counter->step;
        *reply = dtf_halt_reply_write(&work.reply);
    }
    pthread_mutex_unlock(&run->control);
    return status;
}

typedef struct {
    dtf_task_run *run;
    const dtf_mark_request *request;
} mark_errand;

static void set_counters(void *context) {
    const mark_errand *work = context;
    if (work->request->notes)
        work->run->offsets = *work->request->notes->offsets;
    if (work->request->step < 0)
        return;
    work->run->counter->step = work->request->step;
    work->run->unfinished.count = 0;
}

static void mark(dtf_task_run *run, const dtf_mark_request *request) {
    dtf_message_free(run->notes);
    run->notes = dtf_message_copy(&dtf_notes_type, request->notes);
    run->whole = run->notes;
    dtf_loop_call(run->worker->loop, set_counters, &(mark_errand){run, request});
    pthread_mutex_lock(&run->worker->lock);
    if (request->notes)
        run->counter->head_start = request->notes->offsets->head_start;
    DTF_EACH (tensor, &run->stored)
        (*tensor)->ready |= run->whole;
    pthread_mutex_unlock(&run->worker->lock);
}

dtf_status dtf_call_mark(dtf_task_run *run, const void *message, json_t **reply) {
    (void)reply;
    const dtf_mark_request *request = message;
    pthread_mutex_lock(&run->control);
    dtf_status status = dtf_task_run_check_generation(run, request->generation);
    if (!status)
        mark(run, request);
    pthread_mutex_unlock(&run->control);
    return status;
}
