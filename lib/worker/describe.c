// What a task says about itself.
#include "worker/state.h"

#include <unistd.h>

#include "base/machine.h"
#include "base/version.h"

static json_t *device_name(const dtf_worker *worker, dtf_device_type type, int64_t index) {
    dtf_device_name name = dtf_device_name_full(worker->job, worker->index, type, (int)index);
    return json_string(dtf_device_name_text(&name).chars);
}

static json_t *describe_tensor(const dtf_worker *worker, const dtf_stored_tensor *tensor) {
    const dtf_stored *declared = &tensor->declared;
    json_t *device = tensor->device.gpu ? device_name(worker, DTF_GPU, tensor->gpu_index)
                                        : device_name(worker, DTF_CPU, declared->device);
    return json_pack("{s:s, s:s, s:s, s:s, s:o, s:o, s:I, s:o, s:b}", "key", declared->key, "name", declared->name,
                     "variable", declared->variable, "slot", declared->slot, "whole",
                     dtf_spec_to_json(&declared->whole), "spec", dtf_spec_to_json(&declared->spec), "first_row",
                     (json_int_t)declared->first_row, "device", device, "ready", tensor->ready);
}

static void describe_gpus(const dtf_worker *worker, json_t *task) {
    int count = dtf_gpu_share_count(worker->sharing, &(dtf_ints){0});
    for (int i = 0; i < count; i++)
        json_array_append_new(json_object_get(task, "devices"), device_name(worker, DTF_GPU, i));
    json_object_set_new(task, "gpus", json_integer(count));
    json_object_set_new(task, "gpu_sharing", dtf_gpu_sharing_to_json(worker->sharing));
    if (worker->found->unexpected)
        json_object_set_new(task, "gpu_trouble", dtf_json_text(worker->found->why_none));
}

dtf_status dtf_route_describe_task(void *context, const dtf_request *request, json_t **reply) {
    (void)request;
    dtf_worker *worker = context;
    json_t *runs = json_array(), *masters = json_object(), *containers = json_object();
    pthread_mutex_lock(&worker->lock);
    DTF_EACH (run, &worker->runs) {
        json_array_append_new(runs, dtf_json_text((*run)->id));
        json_object_set_new(masters, (*run)->id, dtf_json_text((*run)->master));
    }
    DTF_EACH (container, &worker->containers) {
        json_t *tensors = json_array();
        DTF_EACH (tensor, &(*container)->tensors)
            json_array_append_new(tensors, describe_tensor(worker, *tensor));
        json_object_set_new(containers, (*container)->name,
                            json_pack("{s:I, s:o}", "step", (json_int_t)(*container)->step, "tensors", tensors));
    }
    pthread_mutex_unlock(&worker->lock);
    dtf_memory_size memory = dtf_machine_memory();
    *reply = json_pack("{s:s, s:s, s:i, s:s, s:s, s:o, s:[o], s:i, s:i, s:{s:I, s:I}, s:b, s:o, s:o}", "name",
                       worker->name, "address", worker->address, "pid", (int)getpid(), "incarnation",
                       worker->incarnation, "version", DTF_VERSION, "cluster", dtf_cluster_to_json(&worker->cluster),
                       "devices", device_name(worker, DTF_CPU, 0), "cpus", 1, "threads", worker->threads, "memory",
                       "total", (json_int_t)memory.total, "available", (json_int_t)memory.available, "leaving",
                       (int)worker->leaving, "runs", runs, "containers", containers);
    json_object_set_new(*reply, "masters", masters);
    describe_gpus(worker, *reply);
    return DTF_OK;
}

static void list_variables(const dtf_worker *worker, const dtf_container *container, const char *run, json_t *list) {
    DTF_EACH (tensor, &container->tensors) {
        const dtf_stored *declared = &(*tensor)->declared;
        if (declared->role != DTF_STORED_VARIABLE && declared->role != DTF_STORED_SLOT)
            continue;
        json_t *described = describe_tensor(worker, *tensor);
        json_object_set_new(described, "container", json_string(container->name));
        json_object_set_new(described, "run", dtf_json_text(run));
        json_object_set_new(described, "bytes", json_integer(dtf_spec_bytes(&declared->spec)));
        json_array_append_new(list, described);
    }
}

dtf_status dtf_route_describe_variables(void *context, const dtf_request *request, json_t **reply) {
    (void)request;
    dtf_worker *worker = context;
    json_t *list = json_array();
    pthread_mutex_lock(&worker->lock);
    DTF_EACH (container, &worker->containers)
        list_variables(worker, *container, "", list);
    DTF_EACH (run, &worker->runs)
        list_variables(worker, (*run)->containers.items[0], (*run)->id, list);
    pthread_mutex_unlock(&worker->lock);
    *reply = json_pack("{s:o}", "tensors", list);
    return DTF_OK;
}
