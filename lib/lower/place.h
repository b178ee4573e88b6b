// Placement: the mode of a run, the workers that it uses, the home of each variable and the device of every other node.
// Devices and tasks are indexes into the topology.
#pragma once

#include "cluster/topology.h"
#include "front/job.h"

typedef struct {
    const bool *needed; // one a graph node: what this run uses
    bool training;

    // Variables that already live in a container, and stay as they are. May be NULL.
    // {CONTAINER: {VARIABLE: [{"first_row", "rows", "device": full name}, ...]}}
    json_t *existing;
} dtf_place_request;

typedef struct {
    int task;
    int first_device, device_count; // its towers: its GPUs, else its CPU devices
} dtf_placed_worker;

typedef struct {
    const char *name; // "w", or "w/part_0", which a node of the file may be called too
    int64_t first_row, rows;
    int device;
    const char *why;
} dtf_variable_part;

typedef struct {
    dtf_node *node;
    const char *container; // or NULL
    bool mirrored;         // then part i is the whole copy on workers[i]
    int part_count;
    dtf_variable_part *parts; // in the order of their rows
} dtf_placed_variable;

// It borrows the job and the topology.
typedef struct {
    // All variables are mirrored in allreduce, and none in another mode. It is sync, and not allreduce, for a run that
    // does not train, runs as written, has a named container, or pins a variable to a task without asking for
    // allreduce. Unpinned variables then live on workers, if no ps task is used.
    dtf_mode mode;

    // There is one replica, whose default device is the first tower of the first worker.
    bool as_written;

    int worker_count, variable_count;
    dtf_placed_worker *workers;     // by task index
    dtf_placed_variable *variables; // in the file's order

    struct dtf_place_state *state;
} dtf_placement;

// Run it after differentiation. A constraint that cannot be met is DTF_INVALID, unless the node is not needed and is no
// variable, or allow_soft_placement is set.
DTF_MUST_USE dtf_status dtf_place(const dtf_job *job, const dtf_topology *topology, const dtf_place_request *request,
                                  dtf_placement *out);

// Also safe on a zeroed one, and after a failure.
void dtf_placement_free(dtf_placement *placement);

// NULL for a node that is no variable.
const dtf_placed_variable *dtf_placement_variable(const dtf_placement *placement, const dtf_node *node);

// Where a node of the job's graph runs, in the replica or tower whose default device is `replica_device`. A variable,
// and a node that goes with it, is where its first part is, or that worker's copy if it is mirrored. Placeholders
// and strings stay off GPUs.
int dtf_placement_device(const dtf_placement *placement, const dtf_node *node, int replica_device);

// A few words on why. The placement owns them.
const char *dtf_placement_why(const dtf_placement *placement, const dtf_node *node);
