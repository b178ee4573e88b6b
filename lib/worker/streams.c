// A task's tensor streams: the links between the tasks of a generation, and access to stored tensors.
#include "worker/state.h"

#include <string.h>

#include "base/clock.h"
#include "protocol/access.h"
#include "protocol/questions.h"

// Takes the stream, if there is one; without it, only checks that a link is expected.
static dtf_status attach_link(dtf_task_run *run, int64_t generation, int64_t task, dtf_net_stream *stream) {
    pthread_mutex_lock(&run->control);
    dtf_status status = dtf_task_run_check_generation(run, generation);
    if (!status && !dtf_executor_talks_to(run->executor, task))
        status = dtf_invalid("%s expects no link from that task", run->worker->name);
    if (status)
        dtf_net_stream_close(stream);
    else if (stream)
        status = dtf_executor_attach(run->executor, task, stream);
    pthread_mutex_unlock(&run->control);
    return status;
}

typedef struct {
    int64_t task;
    const char *address;
    dtf_stream_hello hello;
} peer;

typedef DTF_VEC(peer) peer_list;

// The names are copied, since a later generation may come while it dials.
static dtf_status list_peers_to_dial(dtf_task_run *run, int64_t generation, dtf_arena *names, peer_list *peers) {
    pthread_mutex_lock(&run->control);
    dtf_status status = dtf_task_run_check_generation(run, generation);
    for (int64_t task = run->self + 1; !status && task < (int64_t)run->registration->tasks.count; task++) {
        const dtf_task_address *other = &run->registration->tasks.items[task];
        if (dtf_executor_talks_to(run->executor, task))
            DTF_PUSH(peers,
                     (peer){task,
                            dtf_arena_strdup(names, other->address),
                            {DTF_STREAM_LINK, run->id, dtf_arena_strdup(names, other->name), generation, run->self}});
    }
    pthread_mutex_unlock(&run->control);
    return status;
}

dtf_status dtf_call_connect(dtf_task_run *run, const void *message, json_t **reply) {
    (void)reply;
    const dtf_connect_request *request = message;
    double deadline = dtf_now() + request->timeout;
    DTF_CLEANUP(dtf_arena_free) dtf_arena names = {0};
    DTF_AUTO_FREE peer_list peers = {0};
    DTF_TRY(list_peers_to_dial(run, request->generation, &names, &peers));
    DTF_EACH (other, &peers) {
        json_auto_t *hello = dtf_stream_hello_write(&other->hello);
        dtf_net_stream *stream = NULL;
        dtf_status status = dtf_net_stream_dial(other->address, run->worker->credentials, hello, deadline, &stream);
        if (status && status->code == DTF_NOT_FOUND) // it is the peer that has lost the run
            status->code = DTF_UNAVAILABLE;
        DTF_TRY_IN(status, "%s cannot reach %s", run->worker->name, other->hello.to);
        DTF_TRY(attach_link(run, request->generation, other->task, stream));
    }
    return DTF_OK;
}

static dtf_status copy_stored(dtf_task_run *run, dtf_access_request *request) {
    DTF_TRY(dtf_task_run_check_alive(run));
    pthread_mutex_lock(&run->worker->lock);
    const dtf_container *container = dtf_task_run_container(run, request->container);
    dtf_stored_tensor *tensor = container ? dtf_container_find(container, request->key) : NULL;
    pthread_mutex_unlock(&run->worker->lock);
    if (!tensor)
        return dtf_fail(DTF_UNAVAILABLE, "\"%s\" is not stored here", request->key);
    if (dtf_stored_table(tensor))
        return dtf_table_answer(dtf_stored_table(tensor), request);
    if (request->question)
        return dtf_invalid("\"%s\" is no table", request->key);
    if (request->writes)
        return dtf_stored_write(run, tensor, request->offset, request->length, request->bytes);
    return dtf_stored_read(run, tensor, request->offset, request->length, request->bytes);
}

static dtf_status answer_access(void *context, dtf_access_request *request) {
    dtf_task_run *run = context;
    pthread_mutex_lock(&run->work);
    dtf_status refusal = copy_stored(run, request);
    pthread_mutex_unlock(&run->work);
    return refusal;
}

static void serve_access(dtf_task_run *run, dtf_net_stream *stream) {
    dtf_worker *worker = run->worker;
    pthread_mutex_lock(&worker->lock);
    DTF_PUSH(&worker->accesses, stream);
    if (worker->stopping)
        dtf_net_stream_shutdown(stream);
    pthread_mutex_unlock(&worker->lock);

    dtf_access_serve(stream, answer_access, run);

    pthread_mutex_lock(&worker->lock);
    DTF_EACH (each, &worker->accesses)
        if (*each == stream)
            *each = worker->accesses.items[--worker->accesses.count];
    pthread_mutex_unlock(&worker->lock);
    dtf_net_stream_close(stream);
}

dtf_status dtf_worker_take_stream(void *context, json_t *json, dtf_net_stream_offer *offer) {
    dtf_worker *worker = context;
    DTF_AUTO_MESSAGE dtf_stream_hello *hello = NULL;
    DTF_TRY_IN(dtf_stream_hello_read(json, &hello), "the stream's hello");
    if (strcmp(hello->to, worker->name) != 0)
        return dtf_invalid("%s is %s, not %s", worker->address, worker->name, hello->to);
    dtf_task_run *run = NULL;
    DTF_TRY(dtf_task_run_find(worker, hello->run, &run));
    dtf_status status = DTF_OK;
    if (hello->purpose == DTF_STREAM_ACCESS) {
        serve_access(run, dtf_net_stream_accept(offer));
    } else {
        status = attach_link(run, hello->generation, hello->from, NULL);
        if (!status) // if this fails, the dialer sees its link close
            dtf_status_free(attach_link(run, hello->generation, hello->from, dtf_net_stream_accept(offer)));
    }
    dtf_task_run_release(run);
    return status;
}
