// What a task says about itself, and the calls that it takes outside any run.
#pragma once

#include "protocol/message.h"

typedef struct {
    int64_t total, available; // bytes
} dtf_memory_description;
DTF_MESSAGE(dtf_memory_description)

// Some rows of a variable or a slot.
typedef struct {
    const char *key, *name, *variable, *slot, *device;
    json_t *whole, *spec;
    int64_t first_row; // of a Table, its part's number
    bool ready;
    // Only in a list of variables.
    const char *container, *run;
    int64_t bytes;
    int64_t keys; // of a Table, how many have rows here; else -1
} dtf_stored_description;
DTF_MESSAGE(dtf_stored_description)

// A part of a Table. The counts include keys that have expired but have not been swept yet.
typedef struct {
    const char *name, *container;
    const char *run; // "" in a named container
    int64_t part, parts, dim;
    int64_t rows, waiting, bytes;
} dtf_table_description;
DTF_MESSAGE(dtf_table_description)

typedef DTF_VEC(dtf_table_description) dtf_table_descriptions;

typedef struct {
    const char *name;
    int64_t step;
    DTF_VEC(dtf_stored_description) tensors;
} dtf_container_description;
DTF_MESSAGE(dtf_container_description)

typedef struct {
    const char *run, *master;
    bool detached;
} dtf_run_description;
DTF_MESSAGE(dtf_run_description)

// GET /v1/task.
typedef struct {
    const char *name, *address, *version;
    const char *incarnation; // new with each process
    int64_t pid, cpus, gpus, threads;
    json_t *cluster, *gpu_sharing;
    const char *gpu_trouble; // why it has fewer GPUs than one would expect, or NULL
    dtf_texts devices, runs;
    const dtf_memory_description *memory;
    bool leaving;
    DTF_VEC(dtf_container_description) containers;
    DTF_VEC(dtf_run_description) masters;
    dtf_table_descriptions tables;
} dtf_task_description;
DTF_MESSAGE(dtf_task_description)

// GET /v1/task/variables.
typedef struct {
    DTF_VEC(dtf_stored_description) tensors;
} dtf_variable_list;
DTF_MESSAGE(dtf_variable_list)

// POST /v1/reset and /v1/task/reset.
typedef struct {
    const char *container;
    bool check; // only refuses a container that is in use
} dtf_reset_request;
DTF_MESSAGE(dtf_reset_request)

typedef struct {
    bool found;
} dtf_found_reply;
DTF_MESSAGE(dtf_found_reply)
