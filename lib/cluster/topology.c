#include "cluster/topology.h"

#include <string.h>

static void add_devices(dtf_topology *topology, int task, dtf_device_type type, int count) {
    dtf_task_info *owner = &topology->tasks.items[task];
    for (int index = 0; index < count; index++) {
        dtf_device_name name = dtf_device_name_full(owner->job, owner->index, type, index);
        DTF_PUSH(&topology->devices,
                 (dtf_device_info){task, type, index, dtf_strdup(dtf_device_name_text(&name).chars)});
        owner->device_count++;
    }
}

int dtf_topology_add_task(dtf_topology *topology, const char *job, int index, const char *address, int cpu_count,
                          int gpu_count) {
    int task = (int)topology->tasks.count;
    DTF_PUSH(&topology->tasks, (dtf_task_info){
                                   .job = dtf_strdup(job),
                                   .index = index,
                                   .name = dtf_strdup(dtf_task_name(job, index).chars),
                                   .address = dtf_strdup(address ? address : ""),
                                   .first_device = (int)topology->devices.count,
                               });
    add_devices(topology, task, DTF_CPU, DTF_MAX(cpu_count, 1));
    add_devices(topology, task, DTF_GPU, gpu_count);
    return task;
}

const char *dtf_choose_worker_job(const char *chosen, const char *job) {
    return strcmp(job, "worker") == 0 || (!chosen && strcmp(job, "ps") != 0) ? job : chosen;
}

const char *dtf_topology_worker_job(const dtf_topology *topology) {
    const char *chosen = NULL;
    DTF_EACH (task, &topology->tasks)
        chosen = dtf_choose_worker_job(chosen, task->job);
    return chosen;
}

void dtf_topology_free(dtf_topology *topology) {
    DTF_EACH (task, &topology->tasks) {
        free(task->job);
        free(task->name);
        free(task->address);
        free(task->gpu_trouble);
    }
    DTF_EACH (device, &topology->devices)
        free(device->name);
    free(topology->tasks.items);
    free(topology->devices.items);
    *topology = (dtf_topology){0};
}
