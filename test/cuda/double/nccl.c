// NCCL: communicators that do not block, whose ranks meet in memory that the maker of the id shares.
#include <fcntl.h>
#include <nccl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cuda/double/double.h"

enum { MOST_RANKS = 8, MOST_FLOATS = 1 << 26 };

typedef struct {
    struct member {
        _Atomic pid_t pid; // once it has joined
        int gpu, rank_count;
        atomic_bool gone;
        _Atomic uint64_t posted, summed; // numbers of sums
        size_t count;
    } members[MOST_RANKS];
    float terms[MOST_RANKS][MOST_FLOATS];
} meeting;

typedef struct {
    ncclComm_t comm;
    const float *from;
    float *to;
    size_t count;
    uint64_t number;
    cudaStream_t stream;
} sum;

struct ncclComm {
    meeting *shared;
    int rank, rank_count, device;
    bool joining, aborted;
    ncclResult_t error;
    uint64_t sums;
    sum starting; // it reaches its stream only when the caller asks whether it has
    int queued;
};

static const char *last_error = "";

const char *ncclGetErrorString(ncclResult_t result) {
    return result == ncclRemoteError    ? "remote process exited or there was a network error"
           : result == ncclInvalidUsage ? "invalid usage"
                                        : "the stand-in refuses";
}

const char *ncclGetLastError(ncclComm_t comm) {
    DOUBLE_ENTER_ANYWAY();
    (void)comm;
    return last_error;
}

// As with NCCL, the id is good while its maker lives.
ncclResult_t ncclGetUniqueId(ncclUniqueId *uniqueId) {
    DOUBLE_ENTER(ncclInternalError);
    int file = memfd_create("nccl-stand-in", MFD_CLOEXEC);
    if (file < 0 || ftruncate(file, sizeof(meeting)))
        return ncclSystemError;
    *uniqueId = (ncclUniqueId){{0}};
    snprintf(uniqueId->internal, sizeof uniqueId->internal, "/proc/%d/fd/%d", getpid(), file);
    return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank, ncclConfig_t *config) {
    DOUBLE_ENTER(ncclInternalError);
    const ncclConfig_t defaults = NCCL_CONFIG_INITIALIZER;
    if (config->magic != defaults.magic || config->blocking != 0 || rank < 0 || rank >= nranks || nranks > MOST_RANKS)
        return ncclInvalidArgument;
    int file = open(commId.internal, O_RDWR | O_CLOEXEC);
    if (file < 0)
        return ncclSystemError;
    meeting *shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, file, 0);
    close(file);
    if (shared == MAP_FAILED)
        return ncclSystemError;
    *comm = double_new(sizeof **comm);
    **comm = (struct ncclComm){shared, rank, nranks, double_current_device, .joining = true};
    struct member *self = &shared->members[rank];
    if (self->pid) { // an id serves once
        (*comm)->error = ncclInvalidUsage;
        return ncclInProgress;
    }
    self->gpu = double_physical_device(double_current_device);
    self->rank_count = nranks;
    self->pid = getpid();
    return ncclInProgress;
}

static void release(ncclComm_t comm) {
    if (comm->aborted && comm->queued == 0) {
        munmap(comm->shared, sizeof *comm->shared);
        double_delete(comm);
    }
}

// Whether all have got that far. One that never will is an error, but the sum stays stuck.
static bool all_reach(ncclComm_t comm, bool summed, uint64_t number) {
    bool reached = true;
    for (struct member *m = comm->shared->members; m < comm->shared->members + comm->rank_count; m++) {
        bool gone = m->gone || kill(m->pid, 0) != 0;
        if ((summed ? m->summed : m->posted) >= number)
            continue;
        reached = false;
        comm->error = gone ? ncclRemoteError : comm->error;
    }
    return reached;
}

static bool add_up(const sum *s) {
    ncclComm_t comm = s->comm;
    struct member *members = comm->shared->members, *self = &members[comm->rank];
    if (self->posted < s->number) {
        if (!all_reach(comm, true, s->number - 1))
            return false;
        memcpy(comm->shared->terms[comm->rank], s->from, s->count * sizeof(float));
        self->count = s->count;
        self->posted = s->number;
    }
    if (!all_reach(comm, false, s->number))
        return false;
    for (int rank = 0; rank < comm->rank_count; rank++)
        if (members[rank].count != s->count) // ranks that disagree hang
            return false;
    memcpy(s->to, comm->shared->terms[0], s->count * sizeof(float));
    for (int rank = 1; rank < comm->rank_count; rank++)
        for (size_t i = 0; i < s->count; i++)
            s->to[i] += comm->shared->terms[rank][i];
    self->summed = s->number;
    return true;
}

static bool run_sum(void *arguments) {
    const sum *s = arguments;
    if (!s->comm->aborted && !add_up(s))
        return false;
    s->comm->queued--;
    release(s->comm);
    return true;
}

ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t stream) {
    DOUBLE_ENTER(ncclInternalError);
    if (comm->joining || comm->starting.comm || comm->error || double_stream_device(stream) != comm->device ||
        double_is_capturing(stream))
        return ncclInvalidUsage;
    if (datatype != ncclFloat32 || op != ncclSum || count > MOST_FLOATS ||
        !double_holds_floats(comm->device, sendbuff, (int64_t)count) ||
        !double_holds_floats(comm->device, recvbuff, (int64_t)count))
        return ncclInvalidArgument;
    comm->starting = (sum){comm, sendbuff, recvbuff, count, ++comm->sums, stream};
    return ncclInProgress;
}

static void look_for_members(ncclComm_t comm) {
    const struct member *members = comm->shared->members;
    for (int rank = 0; rank < comm->rank_count; rank++)
        if (!members[rank].pid)
            return;
    for (int rank = 0; rank < comm->rank_count; rank++) {
        for (int other = 0; other < rank; other++) {
            if (members[other].gpu == members[rank].gpu || members[other].rank_count != members[rank].rank_count) {
                last_error = members[other].gpu == members[rank].gpu ? "two ranks share a GPU" : "sizes differ";
                comm->error = ncclInvalidUsage;
            }
        }
    }
    comm->joining = false;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *asyncError) {
    DOUBLE_ENTER(ncclInternalError);
    bool busy = comm->joining || comm->starting.comm;
    if (comm->joining)
        look_for_members(comm);
    if (comm->starting.comm) {
        if (double_enqueue(comm->starting.stream, run_sum, &comm->starting, sizeof comm->starting))
            comm->error = ncclUnhandledCudaError;
        else
            comm->queued++;
        comm->starting.comm = NULL;
    }
    *asyncError = comm->error ? comm->error : busy ? ncclInProgress : ncclSuccess;
    return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
    DOUBLE_ENTER_ANYWAY();
    comm->aborted = true;
    comm->shared->members[comm->rank].gone = true;
    release(comm);
    return ncclSuccess;
}

const double_export double_nccl_exports[] = {
    DOUBLE_EXPORT(ncclGetUniqueId),       DOUBLE_EXPORT(ncclCommInitRankConfig),
    DOUBLE_EXPORT(ncclCommGetAsyncError), DOUBLE_EXPORT(ncclCommAbort),
    DOUBLE_EXPORT(ncclAllReduce),         DOUBLE_EXPORT(ncclGetErrorString),
    DOUBLE_EXPORT(ncclGetLastError),      {0},
};
