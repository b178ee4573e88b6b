#include "cuda/groups.h"

#include <nccl.h>
#include <sched.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/thread.h"
#include "cuda/library.h"

#define JOIN_SECONDS 300.0
#define START_SECONDS 60.0
#define SPIN_SECONDS 1e-3
#define NAP_SECONDS 1e-3

_Static_assert(sizeof(ncclUniqueId) == DTF_GROUP_ID_BYTES, "a group's id is NCCL's");

#define FUNCTIONS(X) \
    X(ncclGetUniqueId) \
    X(ncclCommInitRankConfig) \
    X(ncclCommGetAsyncError) \
    X(ncclCommAbort) \
    X(ncclAllReduce) \
    X(ncclGetErrorString) \
    X(ncclGetLastError)

static struct { FUNCTIONS(DTF_CUDA_POINTER) } api;
static const dtf_cuda_symbol symbols[] = {FUNCTIONS(DTF_CUDA_SYMBOL){0}};
static dtf_cuda_library library = {"NCCL", "libnccl.so." DTF_CUDA_QUOTE(NCCL_MAJOR), .symbols = symbols};

typedef struct group {
    dtf_cuda_device *device;
    atomic_bool aborting;
    struct group *next;

    pthread_mutex_t lock; // NCCL lets one thread at a time use a communicator
    ncclComm_t comm;      // NULL once it is aborted
    dtf_phrase label;     // of the latest sum
    dtf_status failure;   // why it was aborted, unless that was asked for
    atomic_bool unreported;
} group;

// Taken before a group's own.
static pthread_mutex_t groups_lock = PTHREAD_MUTEX_INITIALIZER;
static group *groups;

// A failure of the network or of a peer may pass when the run is set up again.
static dtf_status nccl_status(ncclResult_t result, const char *function) {
    if (result == ncclSuccess)
        return DTF_OK;
    const char *detail = api.ncclGetLastError(NULL);
    return dtf_fail(result == ncclRemoteError || result == ncclSystemError ? DTF_UNAVAILABLE : DTF_FAILED, "%s: %s%s%s",
                    function, api.ncclGetErrorString(result), detail && *detail ? ": " : "", detail ? detail : "");
}

static ncclResult_t state_of(ncclComm_t comm) {
    ncclResult_t state, result = api.ncclCommGetAsyncError(comm, &state);
    return result == ncclSuccess ? state : result;
}

typedef struct {
    const atomic_bool *give_up;
    double started, seconds;
} patience;

static dtf_status wait_a_little(const patience *wait, const char *function) {
    double waited = dtf_now() - wait->started;
    if (wait->give_up && atomic_load(wait->give_up))
        return dtf_fail(DTF_CANCELLED, "%s was given up", function);
    if (waited > wait->seconds)
        return dtf_fail(DTF_UNAVAILABLE, "%s: the other workers have not answered in %s", function,
                        dtf_duration_text(wait->seconds).chars);
    if (waited < SPIN_SECONDS)
        sched_yield();
    else
        dtf_sleep(NAP_SECONDS);
    return DTF_OK;
}

// Until a call has left ncclInProgress, its work is not on the stream, and nothing may be put behind it.
static dtf_status complete(const group *g, ncclResult_t result, const char *function, const patience *wait) {
    while (result == ncclInProgress && (result = state_of(g->comm)) == ncclInProgress)
        DTF_TRY(wait_a_little(wait, function));
    return nccl_status(result, function);
}

static dtf_status start_sum(const group *g, const float *from, float *to, size_t count, cudaStream_t stream,
                            const patience *wait) {
    return complete(g, api.ncclAllReduce(from, to, count, ncclFloat32, ncclSum, g->comm, stream), "ncclAllReduce",
                    wait);
}

// With the group's lock. This also frees the communicator.
static void abort_locked(group *g) {
    if (g->comm) {
        DTF_CUDA_ANYWAY(cudaSetDevice(g->device->index));
        DTF_CUDA_ANYWAY(api.ncclCommAbort(g->comm));
    }
    g->comm = NULL;
}

static void abort_group(void *joined) {
    group *g = joined;
    atomic_store(&g->aborting, true);
    pthread_mutex_lock(&g->lock);
    abort_locked(g);
    pthread_mutex_unlock(&g->lock);
}

static void leave(void *joined) {
    group *g = joined;
    pthread_mutex_lock(&groups_lock);
    for (group **link = &groups; *link; link = &(*link)->next) {
        if (*link == g) {
            *link = g->next;
            break;
        }
    }
    pthread_mutex_unlock(&groups_lock);
    abort_group(g);
    pthread_mutex_destroy(&g->lock);
    dtf_status_free(g->failure);
    free(g);
}

static dtf_status new_id(unsigned char id[DTF_GROUP_ID_BYTES]) {
    DTF_TRY(dtf_cuda_load(&library));
    ncclUniqueId made;
    sigset_t mask = dtf_block_signals(); // it starts a thread
    ncclResult_t result = api.ncclGetUniqueId(&made);
    dtf_restore_signals(&mask);
    DTF_TRY(nccl_status(result, "ncclGetUniqueId"));
    memcpy(id, &made, sizeof made);
    return DTF_OK;
}

// NCCL picks an algorithm by a sum's size, and connects to the peers when each is first used. Doing that here keeps the
// wait for them out of the steps.
static const size_t trial_counts[] = {1, 1 << 14, 1 << 20};

static dtf_status try_sums(const group *g, float *zeros, size_t bytes, cudaStream_t stream, const patience *wait) {
    DTF_TRY(DTF_CUDA(cudaMemsetAsync(zeros, 0, bytes, stream)));
    for (size_t i = 0; i < DTF_COUNT(trial_counts); i++)
        DTF_TRY(start_sum(g, zeros, zeros, trial_counts[i], stream, wait));
    cudaError_t error;
    while ((error = cudaStreamQuery(stream)) == cudaErrorNotReady) {
        DTF_TRY(complete(g, ncclInProgress, "ncclAllReduce", wait));
        DTF_TRY(wait_a_little(wait, "ncclAllReduce"));
    }
    return dtf_cuda_status(error, "cudaStreamQuery");
}

static dtf_status connect_peers(group *g, const patience *wait) {
    size_t bytes = trial_counts[DTF_COUNT(trial_counts) - 1] * sizeof(float);
    void *zeros;
    DTF_TRY(dtf_cuda_alloc(g->device, bytes, &zeros));
    cudaStream_t stream = NULL;
    dtf_status status = DTF_CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    if (!status)
        status = try_sums(g, zeros, bytes, stream, wait);
    // Freeing would wait for a sum that is stuck.
    if (status)
        abort_group(g);
    dtf_cuda_free(g->device, zeros, bytes);
    if (stream)
        DTF_CUDA_ANYWAY(cudaStreamDestroy(stream));
    return status;
}

static dtf_status meet(group *g, const unsigned char *id, int rank, int rank_count, const patience *wait) {
    ncclUniqueId unique;
    memcpy(&unique, id, sizeof unique);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    DTF_TRY(dtf_cuda_select(g->device));
    ncclResult_t result = api.ncclCommInitRankConfig(&g->comm, rank_count, unique, rank, &config);
    // Some versions return success while the communicator is still being made.
    DTF_TRY(complete(g, result == ncclSuccess ? ncclInProgress : result, "ncclCommInitRankConfig", wait));
    return connect_peers(g, wait);
}

static dtf_status join(void *device, const unsigned char id[DTF_GROUP_ID_BYTES], int rank, int rank_count,
                       const atomic_bool *give_up, void **joined) {
    DTF_TRY(dtf_cuda_load(&library));
    group *g = DTF_NEW(group);
    g->device = device;
    pthread_mutex_init(&g->lock, NULL);
    sigset_t mask = dtf_block_signals();
    dtf_status status = meet(g, id, rank, rank_count, &(patience){give_up, dtf_now(), JOIN_SECONDS});
    dtf_restore_signals(&mask);
    if (status) {
        leave(g);
        return dtf_context(status, "cannot join NCCL's group as rank %d of %d, each of which needs a GPU of its own",
                           rank, rank_count);
    }
    pthread_mutex_lock(&groups_lock);
    g->next = groups;
    groups = g;
    pthread_mutex_unlock(&groups_lock);
    *joined = g;
    return DTF_OK;
}

typedef struct {
    group *group;
    const float *from;
    float *to;
    size_t count;
    const char *label;
} sum_arguments;

static dtf_status issue_sum(dtf_cuda_device *device, const void *arguments) {
    const sum_arguments *sum = arguments;
    group *g = sum->group;
    pthread_mutex_lock(&g->lock);
    if (g->comm) {
        snprintf(g->label.chars, sizeof g->label.chars, "%s", sum->label ? sum->label : "a sum");
        g->failure = start_sum(g, sum->from, sum->to, sum->count, device->streams[DTF_CUDA_COMPUTE],
                               &(patience){&g->aborting, dtf_now(), START_SECONDS});
        if (g->failure)
            abort_locked(g);
    }
    dtf_status status = atomic_load(&g->aborting) ? DTF_OK : dtf_status_copy(g->failure);
    pthread_mutex_unlock(&g->lock);
    return status;
}

static dtf_status record_sum(void *joined, const float *from, float *to, size_t count, const char *label) {
    sum_arguments sum = {joined, from, to, count, label};
    dtf_cuda_command command = {DTF_CUDA_ALONE, .issue = issue_sum, .size = sizeof sum, .label = label};
    if (count)
        dtf_cuda_record(sum.group->device, command, &sum);
    return DTF_OK;
}

const dtf_group_calls dtf_cuda_group_calls = {new_id, join, record_sum, abort_group, leave};

void dtf_cuda_watch_groups(const dtf_cuda_device *device) {
    pthread_mutex_lock(&groups_lock);
    for (group *g = groups; g; g = g->next) {
        // Whoever holds the lock is watching already.
        if (g->device != device || pthread_mutex_trylock(&g->lock) != 0)
            continue;
        ncclResult_t state = g->comm ? state_of(g->comm) : ncclSuccess;
        if (state != ncclSuccess && state != ncclInProgress) {
            g->failure = nccl_status(state, "ncclAllReduce");
            atomic_store(&g->unreported, true);
            abort_locked(g);
        }
        pthread_mutex_unlock(&g->lock);
    }
    pthread_mutex_unlock(&groups_lock);
}

dtf_status dtf_cuda_group_failure(const dtf_cuda_device *device) {
    dtf_status status = DTF_OK;
    pthread_mutex_lock(&groups_lock);
    // An aborted group's failure and label no longer change.
    for (group *g = groups; g && !status; g = g->next)
        if (g->device == device && atomic_exchange(&g->unreported, false))
            status = dtf_cuda_blame(dtf_status_copy(g->failure), g->label.chars);
    pthread_mutex_unlock(&groups_lock);
    return status;
}

void dtf_cuda_abort_groups(const dtf_cuda_device *device) {
    pthread_mutex_lock(&groups_lock);
    for (group *g = groups; g; g = g->next)
        if (g->device == device)
            abort_group(g);
    pthread_mutex_unlock(&groups_lock);
}
