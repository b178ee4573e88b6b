// Copies of one program, started by Slurm, MPI or Kubernetes, find their roles and each other.
//
// Under Slurm and MPI every rank binds a free port. Rank 0 gathers the addresses at a meeting point of its own, whose
// address it leaves in a file named for the launcher's job, in a folder that the hosts share.
#pragma once

#include "base/machine.h"
#include "cluster/spec.h"
#include "net/token.h"

typedef enum { DTF_LAUNCHER_SLURM, DTF_LAUNCHER_MPI, DTF_LAUNCHER_TF_CONFIG } dtf_launcher;

// Indexed by launcher and ended by NULL: the choices of --cluster.
extern const char *const dtf_launcher_names[];

typedef struct {
    dtf_launcher launcher;
    int ps; // under Slurm and MPI, the last `ps` ranks are ps tasks
    const dtf_credentials *credentials;
    double timeout;          // seconds to wait for the other ranks, or for this task's name to resolve
    const char *meeting_dir; // NULL for $DTF_MEETING_DIR, else $XDG_CONFIG_HOME/dtf/jobs
    dtf_cores cores;         // what this copy was given, to be compared with the others of its host
    uint64_t gpus;           // as dtf_gpus.identity
} dtf_rank_options;

typedef struct {
    dtf_cluster cluster; // a chief is worker 0, the workers follow it, and no evaluator is listed
    char job[DTF_MAX_JOB_NAME + 1];
    int index;
    bool is_chief;     // worker 0: the master, and the one that prints
    bool is_evaluator; // no task of the cluster, so it has no listener
    int evaluators;    // as many as TF_CONFIG lists
    int listen_fd;     // the caller's, for dtf_server_start; -1 for an evaluator
    int cores;         // its share of those that it was given

    // It is number `gpu_place` of so many workers that see the same GPUs. Both are 0 for a ps, and under TF_CONFIG,
    // whose copies do not meet.
    int gpu_place, gpu_sharers;
} dtf_rank;

// Blocks until the whole cluster is known. The caller frees `rank->cluster`.
DTF_MUST_USE dtf_status dtf_rank_join(const dtf_rank_options *options, dtf_rank *rank);
