// A placement: the mode of a run, the workers that it uses, and the home of each variable. Devices and tasks are
// indexes into the topology.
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
    const char *name;        // "w", or "w/part_0", which a node of the file may be called too
    int64_t first_row, rows; // both 0 in a Table, whose keys go to its parts by dtf_key_part
    int device;
    const char *why;
} dtf_variable_part;

typedef struct {
    dtf_node *node;
    const char *container; // or NULL
    bool mirrored;         // then it has one part, which is the first worker's copy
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
