// A cluster of real processes on this host, started, supervised and ended by the caller's process.
//
// Each child gets `--cluster_spec JSON [--task_index I] --listen-fd FD --parent-fd FD`, then the caller's arguments,
// and the token as DTF_TOKEN. The parent descriptor is a pipe, to be polled and not read. When it hangs up, a child
// that has been dismissed should exit, and is killed if it does not. Otherwise the caller's process has died.
#pragma once

#include <sys/types.h>

#include "cluster/spec.h"
#include "net/token.h"

typedef struct dtf_local dtf_local;

#define DTF_LOCAL_MASTER "master"

typedef struct {
    const char *name; // the task's, or DTF_LOCAL_MASTER
    const char *how;  // "exited with code 1", "was killed by signal 9 (Killed)"
    bool restarted;   // if not, its port now refuses connections
    bool gave_up;     // not restarted because it kept dying
} dtf_local_death;

typedef struct {
    int ps, workers;
    const dtf_credentials *credentials;
    const char *const *ps_arguments, *const *worker_arguments, *const *master_arguments; // NULL, or ended by NULL
    const char *program_dir; // NULL for the folder of the running program

    // A child is given up on after `max_early_deaths` (0 means 10) in a row, each within 2 s of its start.
    bool restart;
    int max_early_deaths;

    // If the caller's process dies, the children are not killed, and must end by themselves: they have a run to save.
    bool outlive_caller;

    // Optional. Called on the supervisor's thread, and not for the deaths that dtf_local_stop causes.
    void (*on_death)(void *context, const dtf_local_death *death);
    void *context;
} dtf_local_options;

// Every port takes connections when this returns, and answers once its child is up. Only `context` must outlive it.
DTF_MUST_USE dtf_status dtf_local_start(const dtf_local_options *options, dtf_local **local);

const dtf_cluster *dtf_local_cluster(const dtf_local *local);
const char *dtf_local_master_address(const dtf_local *local);

// From any thread. For when a signal to the whole process group is about to end the children.
void dtf_local_stop_restarting(dtf_local *local);

// From any thread, before an exit that cannot wait for dtf_local_stop: the children are not to outlive it.
void dtf_local_dismiss(dtf_local *local);

// For a child, once its parent descriptor has hung up.
bool dtf_local_is_dismissed(int parent_fd);

// Ends and reaps every child, and frees the cluster. NULL is allowed.
void dtf_local_stop(dtf_local *local);
