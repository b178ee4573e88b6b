// `collective: "mpi"`: hands all-reduce's sums to the site's MPI, and so to its fast network.
#include <mpi.h>
#include <sched.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "device/collective.h"

enum { MOST_ELEMENTS_A_CALL = 1 << 28 }; // MPI counts in int

static char failure[MPI_MAX_ERROR_STRING + 1];
static bool abandoned; // a collective cannot be cancelled, so MPI is of no more use

static MPI_Comm team = MPI_COMM_NULL;
static int *team_ranks, team_size;

static const char *explain(int code) {
    int length = 0;
    if (code == MPI_SUCCESS)
        return NULL;
    return MPI_Error_string(code, failure, &length) == MPI_SUCCESS ? failure : "an unknown MPI error";
}

static const char *join(void) {
    int provided = 0;
    int code = MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &provided);
    if (code == MPI_SUCCESS && provided < MPI_THREAD_SERIALIZED)
        return "this MPI cannot be called from several threads";
    if (code == MPI_SUCCESS)
        code = MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    return explain(code);
}

static void forget_team(void) {
    if (team != MPI_COMM_NULL)
        MPI_Comm_free(&team);
    free(team_ranks);
    team_ranks = NULL;
}

static void leave(void) {
    if (abandoned)
        return;
    forget_team();
    MPI_Finalize();
}

static const char *form_team(const int *ranks, int count) {
    size_t bytes = (size_t)count * sizeof *ranks;
    if (team_ranks && count == team_size && memcmp(ranks, team_ranks, bytes) == 0)
        return NULL;
    forget_team();
    MPI_Group world, members;
    int code = MPI_Comm_group(MPI_COMM_WORLD, &world);
    if (code != MPI_SUCCESS)
        return explain(code);
    code = MPI_Group_incl(world, count, ranks, &members);
    if (code == MPI_SUCCESS) {
        code = MPI_Comm_create_group(MPI_COMM_WORLD, members, 0, &team);
        MPI_Group_free(&members);
    }
    MPI_Group_free(&world);
    if (code != MPI_SUCCESS)
        return explain(code);
    team_ranks = malloc(bytes);
    if (!team_ranks)
        return "out of memory";
    memcpy(team_ranks, ranks, bytes);
    team_size = count;
    return NULL;
}

// The non-blocking form, so that a run which fails on one rank can end on the others.
// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it does not know that MPI_Test completes a request.
static const char *sum_part(const float *from, float *to, int count, const atomic_bool *give_up) {
    MPI_Request request;
    int code = MPI_Iallreduce(from == to ? MPI_IN_PLACE : from, to, count, MPI_FLOAT, MPI_SUM, team, &request);
    for (int done = 0; code == MPI_SUCCESS && !done;) {
        if (*give_up) {
            abandoned = true;
            return "the sum was abandoned";
        }
        code = MPI_Test(&request, &done, MPI_STATUS_IGNORE);
        if (!done)
            sched_yield();
    }
    return explain(code);
}
// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)

static const char *sum(const int *ranks, int rank_count, const float *from, float *to, size_t count,
                       const atomic_bool *give_up) {
    if (abandoned)
        return "an earlier sum was abandoned, which MPI cannot recover from; start the job again";
    const char *error = form_team(ranks, rank_count);
    for (size_t done = 0; !error && done < count; done += MOST_ELEMENTS_A_CALL) {
        size_t left = count - done;
        error =
            sum_part(from + done, to + done, left < MOST_ELEMENTS_A_CALL ? (int)left : MOST_ELEMENTS_A_CALL, give_up);
    }
    return error;
}

const dtf_collective_table_type dtf_collective_table = {DTF_COLLECTIVE_VERSION, join, leave, sum};
