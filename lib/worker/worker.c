// The service's life, and its routes.
#include "worker/state.h"

#include <string.h>

#include "base/clock.h"
#include "base/thread.h"
#include "cpu/cpu.h"

// Returns a reference to a run whose master has been silent for its lease, or to any run when stopping.
static dtf_task_run *find_expired(dtf_worker *worker) {
    DTF_EACH (run, &worker->runs) {
        if (worker->stopping || dtf_now() - (*run)->last_heard > (*run)->lease) {
            (*run)->references++;
            return *run;
        }
    }
    return NULL;
}

static void *reap(void *context) {
    dtf_worker *worker = context;
    pthread_mutex_lock(&worker->lock);
    while (!worker->stopping || worker->runs.count) {
        dtf_task_run *run = find_expired(worker);
        if (!run) {
            dtf_cond_wait_until(&worker->changed, &worker->lock, dtf_now() + 1);
            continue;
        }
        pthread_mutex_unlock(&worker->lock);
        dtf_task_run_drop(run);
        dtf_task_run_release(run);
        pthread_mutex_lock(&worker->lock);
    }
    pthread_mutex_unlock(&worker->lock);
    return NULL;
}

static dtf_status start_threads(dtf_worker *worker) {
    worker->cpu.backend = &dtf_cpu_backend;
    DTF_TRY(dtf_cpu_backend.open(0, &worker->cpu.handle));
    DTF_TRY(dtf_loop_new(&worker->loop));
    DTF_TRY(dtf_thread_start(&worker->reaper, "dtf-leases", reap, worker));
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
    pthread_mutex_unlock(&worker->lock);
    if (worker->has_reaper)
        pthread_join(worker->reaper, NULL);
    worker->has_reaper = false;
}

void dtf_worker_free(dtf_worker *worker) {
    if (!worker)
        return;
    dtf_worker_stop(worker);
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
    const char *name = dtf_json_string_at(request->body, "container");
    dtf_container *found = NULL;
    bool in_use = false;
    pthread_mutex_lock(&worker->lock);
    DTF_EACH (container, &worker->containers) {
        if (strcmp((*container)->name, name) != 0)
            continue;
        in_use = (*container)->users > 0;
        if (!in_use && !dtf_json_bool_at(request->body, "check")) {
            found = *container;
            *container = worker->containers.items[--worker->containers.count];
        }
        break;
    }
    pthread_mutex_unlock(&worker->lock);
    if (in_use)
        return dtf_invalid("container \"%s\" is in use by a run; cancel that first", name);
    *reply = json_pack("{s:b}", "found", found != NULL);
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

static dtf_status route_open(void *context, const dtf_request *request, json_t **reply) {
    dtf_worker *worker = context;
    const char *expected = dtf_json_string_at(request->body, "task");
    double lease = json_number_value(json_object_get(request->body, "lease"));
    if (strcmp(expected, worker->name) != 0)
        return dtf_invalid("%s is %s, not %s", worker->address, worker->name, expected);
    if (lease <= 0)
        return dtf_invalid("a run needs a lease");
    DTF_TRY(dtf_task_run_open(worker, request->wildcards[0], dtf_json_string_at(request->body, "master"), lease));
    *reply = json_pack("{s:s}", "incarnation", worker->incarnation);
    return DTF_OK;
}

static dtf_status route_drop(void *context, const dtf_request *request, json_t **reply) {
    (void)reply;
    dtf_task_run *run = NULL;
    DTF_TRY(dtf_task_run_find(context, request->wildcards[0], &run));
    dtf_task_run_drop(run);
    dtf_task_run_release(run);
    return DTF_OK;
}

static const struct {
    const char *verb;
    dtf_run_call *call;
    bool takes_work_lock;
} run_calls[] = {
    {"poll", dtf_call_poll, false},
    {"claim", dtf_call_claim, false},
    {"data", dtf_call_data, true},
    {"probe", dtf_call_probe, false},
    {"halt", dtf_call_halt, false},
    {"register", dtf_call_register, true},
    {"connect", dtf_call_connect, false},
    {"initialize", dtf_call_initialize, true},
    {"restore", dtf_call_restore, true},
    {"pull", dtf_call_pull, true},
    {"mark", dtf_call_mark, true},
    {"save", dtf_call_save, true},
    {"start", dtf_call_start, false},
    {"pause", dtf_call_pause, false},
    {"record", dtf_call_record, false},
    {"collect", dtf_call_collect, false},
    {"histograms", dtf_call_histograms, true},
};

static dtf_status route_run_call(void *context, const dtf_request *request, json_t **reply) {
    size_t at = 0;
    while (at < DTF_COUNT(run_calls) && strcmp(run_calls[at].verb, request->wildcards[1]) != 0)
        at++;
    if (at == DTF_COUNT(run_calls))
        return dtf_fail(DTF_NOT_FOUND, "there is no such route");
    dtf_task_run *run = NULL;
    DTF_TRY(dtf_task_run_find(context, request->wildcards[0], &run));
    if (run_calls[at].takes_work_lock)
        pthread_mutex_lock(&run->work);
    dtf_status status = dtf_task_run_check_alive(run);
    if (!status)
        status = run_calls[at].call(run, request->body, reply);
    if (run_calls[at].takes_work_lock)
        pthread_mutex_unlock(&run->work);
    dtf_task_run_release(run);
    return status;
}

void dtf_worker_serve(dtf_worker *worker, dtf_server *server) {
    static const dtf_route routes[] = {
        {"POST", "/v1/task/runs/*/open", route_open, NULL},
        {"POST", "/v1/task/runs/*/*", route_run_call, NULL},
        {"DELETE", "/v1/task/runs/*", route_drop, NULL},
        {"GET", "/v1/task", dtf_route_describe_task, NULL},
        {"GET", "/v1/task/variables", dtf_route_describe_variables, NULL},
        {"POST", "/v1/task/reset", route_reset, NULL},
        {"POST", "/v1/task/shutdown", route_shutdown, NULL},
        {0},
    };
    dtf_server_add_routes(server, routes, worker);
    dtf_server_on_stream(server, dtf_worker_take_stream, worker);
}
