#include "device/mpi.h"

#include <dlfcn.h>
#include <pthread.h>

#include "base/thread.h"
#include "device/collective.h"
#include "device/installed.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const dtf_collective_table_type *_Atomic joined;

static dtf_status load(const dtf_collective_table_type **table) {
    void *library = NULL;
    // Global, since MPI's own plug-ins look its symbols up.
    dtf_status status = dtf_open_plugin("mpi.so", RTLD_NOW | RTLD_GLOBAL, &library);
    if (status)
        status->code = DTF_INVALID;
    DTF_TRY_IN(status, "collective \"mpi\" needs Open MPI and the MPI plug-in, which is built when Open MPI's headers "
                       "(libopenmpi-dev) are installed");
    *table = dlsym(library, DTF_COLLECTIVE_SYMBOL);
    if (!*table || (*table)->version != DTF_COLLECTIVE_VERSION)
        return dtf_invalid("the plug-in mpi.so is from another version of dtf");
    return DTF_OK;
}

dtf_status dtf_mpi_join(void) {
    const dtf_collective_table_type *table = NULL;
    DTF_TRY(load(&table));
    sigset_t mask = dtf_block_signals();
    const char *error = table->join();
    dtf_restore_signals(&mask);
    if (error)
        return dtf_fail(DTF_FAILED, "MPI cannot start: %s", error);
    joined = table;
    return DTF_OK;
}

void dtf_mpi_leave(void) {
    pthread_mutex_lock(&lock);
    if (joined)
        joined->leave();
    joined = NULL;
    pthread_mutex_unlock(&lock);
}

dtf_status dtf_mpi_require(void) {
    return joined ? DTF_OK : dtf_invalid("collective \"mpi\" runs only as: mpirun dtf-run GRAPH --cluster mpi");
}

dtf_status dtf_mpi_sum(const int *ranks, int rank_count, const float *from, float *to, size_t count,
                       const atomic_bool *give_up) {
    pthread_mutex_lock(&lock);
    dtf_status status = dtf_mpi_require();
    const char *error = status ? NULL : joined->sum(ranks, rank_count, from, to, count, give_up);
    if (error)
        status = dtf_fail(DTF_FAILED, "MPI: %s", error);
    pthread_mutex_unlock(&lock);
    return status;
}
