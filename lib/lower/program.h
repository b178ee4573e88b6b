// A compiled run: what each task stores, and the routines that they all get. Tasks are indexes into the topology.
#pragma once

#include "lower/placement.h"
#include "ops/runtime.h"
#include "protocol/routine.h"
#include "protocol/stored.h"

// A stored tensor by its place in a task's registration.
typedef struct {
    int task, index;
} dtf_stored_ref;

typedef struct {
    bool takes_part; // it reads, stores, runs or leads something; no other task needs to be registered
    bool is_copy;    // its variables mirror another task's, which is the one that saves and exports them
    bool borrows;    // its list is that of an earlier task
    dtf_stored_list stored;
} dtf_program_task;

typedef struct {
    const dtf_node *placeholder;
    dtf_shape shape;       // of an example; its named axes are negative until the data has been opened
    int64_t shortest_list; // at least 1 if lists fill its named axis; else 0
} dtf_program_column;

typedef struct {
    json_t *requests; // one for each column (data/request.h); NULL if the split is not read
    DTF_VEC(dtf_program_column) columns;
    DTF_VEC(int) readers; // tasks, ascending
    int64_t examples;     // once the data has been opened
} dtf_program_split;

// A collective of the first routine, for people.
typedef struct {
    const char *kind, *tensor, *to, *why;
    int64_t bytes;
} dtf_collective_note;

// It borrows the topology.
typedef struct dtf_program {
    dtf_job *job;
    const dtf_topology *topology;
    dtf_placement placement;
    dtf_action action;
    dtf_mode mode;    // as the user knows it: a lone async worker's routine is in lockstep
    int64_t replicas; // slices of a batch; give it to the next generation's request

    int task_count;
    dtf_program_task *tasks; // one for each of the topology's
    dtf_program_split splits[DTF_SPLIT_COUNT];
    int64_t eval_batch_size; // of the eval or predict routine

    struct dtf_compiler *compiler; // until it is lowered, which fills in what follows

    DTF_VEC(dtf_routine) routines;   // the action's own, then eval if a training run has that
    DTF_VEC(dtf_stored_ref) results; // one for each fetch that has a value, or each predicted node, in order

    // Each result of a prediction holds `batches` whole batches, which one start of the routine must not exceed.
    struct {
        int64_t rows_per_example, batches;
    } predict;

    // Of the first routine.
    DTF_VEC(dtf_collective_note) collectives;
    int passes;        // of a worker over its slices; 0 if none has several
    bool keeps_slices; // their values, from one pass to the next

    DTF_VEC(const char *) warnings;
    dtf_arena arena;
} dtf_program;

// NULL if the program has none.
static inline const dtf_routine *dtf_program_routine(const dtf_program *program, dtf_action action) {
    DTF_EACH (routine, &program->routines)
        if (routine->action == action)
            return routine;
    return NULL;
}

static inline const dtf_stored *dtf_program_stored(const dtf_program *program, dtf_stored_ref ref) {
    return &program->tasks[ref.task].stored.items[ref.index];
}

static inline int dtf_task_of(const dtf_program *program, int device) {
    return program->topology->devices.items[device].task;
}

// A task's CPU:0, among the topology's devices.
static inline int dtf_host_of(const dtf_program *program, int task) {
    return program->topology->tasks.items[task].first_device;
}

// A task's CPUs come before its GPUs.
static inline int dtf_cpu_count(const dtf_program *program, int task) {
    const dtf_task_info *info = &program->topology->tasks.items[task];
    int count = 0;
    while (count < info->device_count && program->topology->devices.items[info->first_device + count].type == DTF_CPU)
        count++;
    return count;
}

// Whether two tasks have the same devices, so that one list of nodes serves both.
static inline bool dtf_tasks_are_alike(const dtf_program *program, int a, int b) {
    const dtf_task_info *tasks = program->topology->tasks.items;
    return tasks[a].device_count == tasks[b].device_count && dtf_cpu_count(program, a) == dtf_cpu_count(program, b);
}
