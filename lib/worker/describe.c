// What a task says about itself.
#include "worker/state.h"

#include <unistd.h>

#include "base/machine.h"
#include "base/version.h"

// What a description points to, until it has been written.
typedef struct {
    const dtf_worker *worker;
    dtf_arena arena;
    json_t *values;
} draft;

static void free_draft(draft *work) {
    dtf_arena_free(&work->arena);
    json_decref(work->values);
}

static json_t *keep(draft *work, json_t *value) {
    json_array_append_new(work->values, value);
    return value;
}

static const char *device_name(draft *work, dtf_device_type type, int64_t index) {
    dtf_device_name name = dtf_device_name_full(work->worker->job, work->worker->index, type, (int)index);
    return dtf_arena_strdup(&work->arena, dtf_device_name_text(&name).chars);
}

static dtf_stored_description describe_tensor(draft *work, const dtf_stored_tensor *tensor) {
    const dtf_stored *declared = &tensor->declared;
    return (dtf_stored_description){
        .key = declared->key,
        .name = declared->name,
        .variable = declared->variable,
        .slot = declared->slot,
        .device = tensor->device.gpu ? device_name(work, DTF_GPU, tensor->gpu_index)
                                     : device_name(work, DTF_CPU, declared->device),
        .whole = keep(work, dtf_spec_to_json(&declared->whole)),
        .spec = keep(work, dtf_spec_to_json(&declared->spec)),
        .first_row = dtf_stored_is_table(declared) ? declared->table.part : declared->first_row,
        .ready = tensor->ready,
        .bytes = -1,
        .keys = dtf_stored_table(tensor) ? dtf_keyed_size_of(dtf_stored_table(tensor)).rows : -1,
    };
}

static dtf_container_description describe_container(draft *work, const dtf_container *container) {
    dtf_container_description described = {.name = container->name, .step = container->step};
    described.tensors.items = DTF_ARENA_ARRAY(&work->arena, dtf_stored_description, container->tensors.count);
    DTF_EACH (tensor, &container->tensors)
        described.tensors.items[described.tensors.count++] = describe_tensor(work, *tensor);
    return described;
}

static void list_tables(const dtf_container *container, const char *run, dtf_table_descriptions *list) {
    DTF_EACH (tensor, &container->tensors) {
        const dtf_stored *declared = &(*tensor)->declared;
        if (!dtf_stored_is_table(declared) || !dtf_stored_is_state(declared))
            continue;
        dtf_keyed_size size = dtf_keyed_size_of(dtf_stored_table(*tensor));
        DTF_PUSH(list, (dtf_table_description){declared->name, container->name, run, declared->table.part,
                                               declared->table.parts, declared->table.dim, size.rows, size.waiting,
                                               size.bytes});
    }
}

dtf_table_descriptions dtf_worker_list_tables(const dtf_worker *worker) {
    dtf_table_descriptions list = {0};
    DTF_EACH (container, &worker->containers)
        list_tables(*container, "", &list);
    DTF_EACH (run, &worker->runs)
        list_tables((*run)->containers.items[0], (*run)->id, &list);
    return list;
}

dtf_status dtf_route_describe_task(void *context, const dtf_request *request, json_t **reply) {
    (void)request;
    dtf_worker *worker = context;
    DTF_CLEANUP(free_draft) draft work = {.worker = worker, .values = json_array()};
    dtf_memory_size memory = dtf_machine_memory();
    dtf_task_description task = {
        .name = worker->name,
        .address = worker->address,
        .version = DTF_VERSION,
        .incarnation = worker->incarnation,
        .pid = getpid(),
        .cpus = 1,
        .gpus = dtf_gpu_share_count(worker->sharing, &(dtf_ints){0}),
        .threads = worker->threads,
        .cluster = keep(&work, dtf_cluster_to_json(&worker->cluster)),
        .gpu_sharing = keep(&work, dtf_gpu_sharing_to_json(worker->sharing)),
        .gpu_trouble = worker->found->unexpected ? worker->found->why_none : NULL,
        .memory = &(dtf_memory_description){memory.total, DTF_MAX(memory.available, 0)},
        .leaving = worker->leaving,
    };
    DTF_PUSH(&task.devices, device_name(&work, DTF_CPU, 0));
    for (int i = 0; i < task.gpus; i++)
        DTF_PUSH(&task.devices, device_name(&work, DTF_GPU, i));
    pthread_mutex_lock(&worker->lock);
    DTF_EACH (run, &worker->runs) {
        DTF_PUSH(&task.runs, (*run)->id);
        DTF_PUSH(&task.masters, (dtf_run_description){(*run)->id, (*run)->master, (*run)->submission != NULL});
    }
    DTF_EACH (container, &worker->containers)
        DTF_PUSH(&task.containers, describe_container(&work, *container));
    task.tables = dtf_worker_list_tables(worker);
    *reply = dtf_task_description_write(&task);
    pthread_mutex_unlock(&worker->lock);
    free(task.devices.items);
    free(task.runs.items);
    free(task.tables.items);
    free(task.masters.items);
    free(task.containers.items);
    return DTF_OK;
}

static void list_variables(draft *work, const dtf_container *container, const char *run, dtf_variable_list *list) {
    DTF_EACH (tensor, &container->tensors) {
        if (!dtf_stored_is_state(&(*tensor)->declared))
            continue;
        dtf_stored_description described = describe_tensor(work, *tensor);
        described.container = container->name;
        described.run = run;
        described.bytes = dtf_stored_table(*tensor) ? dtf_keyed_size_of(dtf_stored_table(*tensor)).bytes
                                                    : dtf_spec_bytes(&(*tensor)->declared.spec);
        DTF_PUSH(&list->tensors, described);
    }
}

dtf_status dtf_route_describe_variables(void *context, const dtf_request *request, json_t **reply) {
    (void)request;
    dtf_worker *worker = context;
    DTF_CLEANUP(free_draft) draft work = {.worker = worker, .values = json_array()};
    DTF_AUTO_FREE dtf_variable_list list = {0};
    pthread_mutex_lock(&worker->lock);
    DTF_EACH (container, &worker->containers)
        list_variables(&work, *container, "", &list);
    DTF_EACH (run, &worker->runs)
        list_variables(&work, (*run)->containers.items[0], (*run)->id, &list);
    *reply = dtf_variable_list_write(&list);
    pthread_mutex_unlock(&worker->lock);
    return DTF_OK;
}
