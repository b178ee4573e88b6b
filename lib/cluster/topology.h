// A cluster's tasks and their devices, as plain data for the passes.
#pragma once

#include "base/memory.h"
#include "cluster/device_name.h"

typedef struct {
    char *job;
    int index;
    char *name; // "/job:ps/task:0"
    char *address;
    int first_device, device_count; // in `devices`: the CPUs, from CPU:0, then the GPUs
    char *gpu_trouble;              // why it lacks GPUs that its host seems to have; or NULL
    int gpus_lacking;               // how many more it would have in this run, but for those that were passed over
} dtf_task_info;

typedef struct {
    int task; // in `tasks`
    dtf_device_type type;
    int index;
    char *name; // "/job:ps/replica:0/task:0/device:CPU:0"
} dtf_device_info;

// Empty when zeroed.
typedef struct {
    DTF_VEC(dtf_task_info) tasks;
    DTF_VEC(dtf_device_info) devices;
} dtf_topology;

// Returns the task's place in `tasks`. It gets at least one CPU, and a NULL address is "".
int dtf_topology_add_task(dtf_topology *topology, const char *job, int index, const char *address, int cpu_count,
                          int gpu_count);

// The workers' job: "worker", else the first that is not "ps", else NULL.
const char *dtf_topology_worker_job(const dtf_topology *topology);

// That rule, a job at a time: the workers' job once `job` has been seen, given the choice so far (NULL at first).
const char *dtf_choose_worker_job(const char *chosen, const char *job);

void dtf_topology_free(dtf_topology *topology);
