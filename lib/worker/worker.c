// The service's life, and its routes.
#include "worker/state.h"

#include <string.h>

#include "base/clock.h"
#include "base/thread.h"
#include "cpu/cpu.h"
#include "protocol/submission.h"

static dtf_status start_threads(dtf_worker *worker) {
    worker->cpu.backend = &dtf_cpu_backend;
    DTF_TRY(dtf_cpu_backend.open(0, &worker->cpu.handle));
    DTF_TRY(dtf_loop_new(&worker->loop));
    DTF_TRY(dtf_thread_start(&worker->reaper, "dtf-leases", dtf_worker_tend_leases, worker));
    worker->has_reaper = true;
    return DTF_OK;
}

dtf_status dtf_worker_new(const dtf_worker_options *options, dtf_worker **out) {
    // A graph's config may ask for more threads than the task's default. They start only when needed.
    enum { MOST_THREADS = 256 };
    dtf_worker *worker = DTF_NEW(dtf_worker);
    worker->job = dtf_strdup(options->job);
    worker->index = options->index;
    worker->name = dtf_strdup(dtf_task_name(options->job, options->index).chars);
    worker->address = dtf_strdup(options->address);
    worker->threads = options->threads > 0 ? options->threads : dtf_core_count();
    worker->credentials = options->credentials;
    worker->on_shutdown = options->on_shutdown;
    worker->shutdown_context = options->shutdown_context;
    worker->pool = dtf_pool_new(DTF_MAX(worker->threads, MOST_THREADS));
    dtf_cluster_copy(options->cluster, &worker->cluster);
    dtf_random_id(worker->incarnation, sizeof worker->incarnation);
    pthread_mutex_init(&worker->lock, NULL);
    pthread_mutex_init(&worker->gpus_lock, NULL);
    dtf_cond_init(&worker->changed);
    dtf_worker_find_gpus(worker, options);
    dtf_status status = start_threads(worker);
    if (status)
        dtf_worker_free(worker);
    else
        *out = worker;
    return status;
}

void dtf_worker_leave(dtf_worker *worker, double grace) {
    double deadline = dtf_now() + grace;
    worker->leaving = true;
    pthread_mutex_lock(&worker->lock);
    DTF_EACH (run, &worker->runs)
        dtf_outbox_wake(&(*run)->outbox);
    while (worker->runs.count && dtf_cond_wait_until(&worker->changed, &worker->lock, deadline))
        continue;
    pthread_mutex_unlock(&worker->lock);
}

void dtf_worker_stop(dtf_worker *worker) {
    pthread_mutex_lock(&worker->lock);
    worker->stopping = true;
    DTF_EACH (stream, &worker->accesses)
        dtf_net_stream_shutdown(*stream);
    pthread_cond_broadcast(&worker->changed);
    if (worker->offers)
        dtf_http_wake(worker->offers);
    pthread_mutex_unlock(&worker->lock);
    if (worker->has_reaper)
        pthread_join(worker->reaper, NULL);
    worker->has_reaper = false;
}

void dtf_worker_free(dtf_worker *worker) {
    if (!worker)
        return;
    dtf_worker_stop(worker);
    for (size_t i = 0; i < DTF_ENDED_RUNS_KEPT; i++) {
        free(worker->ended[i].id);
        dtf_message_free(worker->ended[i].drop);
    }
    dtf_pool_free(worker->pool);
    if (worker->loop)
        dtf_loop_free(worker->loop);
    DTF_EACH (container, &worker->containers)
        dtf_container_free(*container);
    dtf_worker_close_gpus(worker);
    worker->cpu.backend->close(worker->cpu.handle);
    dtf_cluster_free(&worker->cluster);
    pthread_cond_destroy(&worker->changed);
    pthread_mutex_destroy(&worker->lock);
    pthread_mutex_destroy(&worker->gpus_lock);
    free(worker->containers.items);
    free(worker->runs.items);
    free(worker->accesses.items);
    free(worker->job);
    free(worker->name);
    free(worker->address);
    free(worker);
}

static dtf_status route_reset(void *context, const dtf_request *request, json_t **reply) {
    dtf_worker *worker = context;
    DTF_AUTO_MESSAGE dtf_reset_request *reset = NULL;
    DTF_TRY(dtf_reset_request_read(request->body, &reset));
    const char *name = reset->container;
    dtf_container *found = NULL;
    bool in_use = false;
    pthread_mutex_lock(&worker->lock);
    DTF_EACH (container, &worker->containers) {
        if (strcmp((*container)->name, name) != 0)
            continue;
        in_use = (*container)->users > 0;
        if (!in_use && !reset->check) {
            found = *container;
            *container = worker->containers.items[--worker->containers.count];
        }
        break;
    }
    pthread_mutex_unlock(&worker->lock);
    if (in_use)
        return dtf_invalid("container \"%s\" is in use by a run; cancel that first", name);
    *reply = dtf_found_reply_write(&(dtf_found_reply){found != NULL});
    dtf_container_free(found);
    return DTF_OK;
}

static dtf_status route_shutdown(void *context, const dtf_request *request, json_t **reply) {
    (void)request, (void)reply;
    const dtf_worker *worker = context;
    if (worker->on_shutdown)
        worker->on_shutdown(worker->shutdown_context);
    return DTF_OK;
}

static dtf_status open_run(dtf_worker *worker, const char *id, const dtf_open_request *request, json_t **reply) {
    if (strcmp(request->task, worker->name) != 0)
        return dtf_invalid("%s is %s, not %s", worker->address, worker->name, request->task);
    dtf_open_reply opened = {.incarnation = worker->incarnation};
    DTF_TRY(dtf_task_run_open(worker, id, request, &opened.ended));
    DTF_AUTO_MESSAGE dtf_end_event *end = opened.ended ? dtf_worker_recall_end(worker, id) : NULL;
    opened.end = end;
    *reply = dtf_open_reply_write(&opened);
    return DTF_OK;
}

static json_t *drop_run(dtf_worker *worker, const char *id, const dtf_drop_request *request) {
    dtf_worker_remember_end(worker, id, request);
    dtf_task_run *run = NULL;
    dtf_status_free(dtf_task_run_find(worker, id, &run));
    json_t *reply = dtf_found_reply_write(&(dtf_found_reply){run != NULL});
    if (run) {
        dtf_task_run_drop(run);
        dtf_task_run_release(run);
    }
    return reply;
}

static json_t *recall_run(dtf_worker *worker, const char *id) {
    DTF_AUTO_MESSAGE dtf_end_event *end = dtf_worker_recall_end(worker, id);
    return dtf_recall_reply_write(&(dtf_recall_reply){end});
}

static const struct {
    dtf_run_call *call;
    bool takes_work_lock;
} run_calls[DTF_RUN_VERB_COUNT] = {
    [DTF_CALL_POLL] = {dtf_call_poll, false},       [DTF_CALL_CLAIM] = {dtf_call_claim, false},
    [DTF_CALL_DATA] = {dtf_call_data, true},        [DTF_CALL_EXAMINE] = {dtf_call_examine, true},
    [DTF_CALL_HALT] = {dtf_call_halt, false},       [DTF_CALL_REGISTER] = {dtf_call_register, true},
    [DTF_CALL_CONNECT] = {dtf_call_connect, false}, [DTF_CALL_INITIALIZE] = {dtf_call_initialize, true},
    [DTF_CALL_RESTORE] = {dtf_call_restore, true},  [DTF_CALL_PULL] = {dtf_call_pull, true},
    [DTF_CALL_MARK] = {dtf_call_mark, true},        [DTF_CALL_PROBE] = {dtf_call_probe, false},
    [DTF_CALL_SAVE] = {dtf_call_save, true},        [DTF_CALL_HISTOGRAMS] = {dtf_call_histograms, true},
    [DTF_CALL_START] = {dtf_call_start, false},     [DTF_CALL_PAUSE] = {dtf_call_pause, false},
    [DTF_CALL_RECORD] = {dtf_call_record, false},   [DTF_CALL_COLLECT] = {dtf_call_collect, false},
    [DTF_CALL_KEEP] = {dtf_call_keep, true},
};

static dtf_status call_run(dtf_task_run *run, dtf_verb verb, const void *message, json_t **reply) {
    if (run_calls[verb].takes_work_lock)
        pthread_mutex_lock(&run->work);
    dtf_status status = dtf_task_run_check_alive(run);
    if (!status)
        status = run_calls[verb].call(run, message, reply);
    if (run_calls[verb].takes_work_lock)
        pthread_mutex_unlock(&run->work);
    return status;
}

static dtf_status route_run_call(void *worker, const dtf_request *request, json_t **reply) {
    const char *id = request->wildcards[0];
    dtf_verb verb = 0;
    while ((int)verb < DTF_RUN_VERB_COUNT && strcmp(dtf_call_forms[verb].verb, request->wildcards[1]) != 0)
        verb++;
    if ((int)verb == DTF_RUN_VERB_COUNT)
        return dtf_fail(DTF_NOT_FOUND, "there is no such route");
    DTF_TRY(dtf_check_run_id(id));
    DTF_AUTO_MESSAGE void *message = NULL;
    DTF_TRY_IN(dtf_message_read(dtf_call_forms[verb].request, request->body, &message), "the call \"%s\"",
               dtf_call_forms[verb].verb);
    if (verb == DTF_CALL_OPEN)
        return open_run(worker, id, message, reply);
    if (verb == DTF_CALL_DROP || verb == DTF_CALL_RECALL) {
        *reply = verb == DTF_CALL_DROP ? drop_run(worker, id, message) : recall_run(worker, id);
        return DTF_OK;
    }
    dtf_task_run *run = NULL;
    DTF_TRY(dtf_task_run_find(worker, id, &run));
    if (verb == DTF_CALL_POLL)
        dtf_task_run_follow_caller(run, request);
    dtf_status status = call_run(run, verb, message, reply);
    dtf_task_run_release(run);
    return status;
}

void dtf_worker_serve(dtf_worker *worker, dtf_server *server) {
    static const dtf_route routes[] = {
        {"POST", "/v1/task/runs/*/*", route_run_call, NULL},
        {"GET", "/v1/task", dtf_route_describe_task, NULL},
        {"GET", "/v1/task/variables", dtf_route_describe_variables, NULL},
        {"POST", "/v1/task/reset", route_reset, NULL},
        {"POST", "/v1/task/shutdown", route_shutdown, NULL},
        {0},
    };
    dtf_server_add_routes(server, routes, worker);
    dtf_server_on_stream(server, dtf_worker_take_stream, worker);
}
