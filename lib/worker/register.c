// A new generation of a run: its stored tensors, and the executor for its partition.
#include "worker/state.h"

#include <inttypes.h>
#include <string.h>

#include "base/machine.h"
#include "protocol/ranges.h"
#include "protocol/registration.h"
#include "worker/partition.h"

static dtf_container *use_container(dtf_task_run *run, const char *name) {
    dtf_container *container = dtf_task_run_container(run, name);
    if (container)
        return container;
    DTF_EACH (each, &run->worker->containers)
        if (strcmp((*each)->name, name) == 0)
            container = *each;
    if (!container) {
        container = dtf_container_new(name);
        DTF_PUSH(&run->worker->containers, container);
    }
    container->users++;
    DTF_PUSH(&run->containers, container);
    return container;
}

static bool is_still_declared(const dtf_stored_tensor *tensor, void *by_key) {
    const dtf_stored *declared = dtf_map_get(by_key, tensor->declared.key);
    return declared && dtf_stored_fits(tensor, declared);
}

static void forget_undeclared(dtf_container *own, const dtf_stored_list *all) {
    dtf_map by_key = {0};
    DTF_EACH (declared, all)
        if (!*declared->container)
            dtf_map_put(&by_key, declared->key, declared);
    dtf_container_filter(own, is_still_declared, &by_key);
    dtf_map_free(&by_key);
}

static dtf_status check_room(const dtf_worker *worker, double bytes, const char *purpose, const char *hint) {
    int64_t available = dtf_machine_memory().available;
    if (bytes <= (double)available)
        return DTF_OK;
    int64_t needed = (int64_t)DTF_MIN(bytes, 0x1p62);
    return dtf_invalid("%s needs %s (%" PRId64 " bytes) of memory for %s, and has %s free; %s", worker->name,
                       dtf_bytes_text(needed).chars, needed, purpose, dtf_bytes_text(available).chars, hint);
}

static dtf_status check_gpu_room(const dtf_worker *worker, dtf_device device, double bytes) {
    int64_t room = 0, needed = (int64_t)DTF_MIN(bytes, 0x1p62);
    DTF_TRY(dtf_device_room(device, &room));
    if (needed <= room)
        return DTF_OK;
    return dtf_invalid(
        "%s needs %s (%" PRId64 " bytes) of memory on GPU %d for variables and their slots, and has %s (%" PRId64
        " bytes) free%s; put the large variables on \"/cpu:0\", or on ps tasks",
        worker->name, dtf_bytes_text(needed).chars, needed, device.gpu->number, dtf_bytes_text(room).chars, room,
        device.memory_limit ? " within gpu_options.per_process_gpu_memory_fraction" : "");
}

// The CPUs come first.
static int count_cpus(const dtf_devices *devices) {
    int count = 0;
    DTF_EACH (device, devices)
        count += device->backend && !device->gpu;
    return count;
}

// `new_bytes` is what it takes of the host's memory.
static dtf_status store_tensors(dtf_task_run *run, const dtf_stored_list *all, const dtf_devices *devices,
                                double *new_bytes) {
    DTF_AUTO_FREE double *gpu_bytes = DTF_NEW_ARRAY(double, devices->count);
    forget_undeclared(run->containers.items[0], all);
    DTF_EACH (declared, all) {
        const dtf_stored_tensor *held = dtf_container_find(use_container(run, declared->container), declared->key);
        if (held && !dtf_stored_fits(held, declared)) {
            DTF_AUTO_FREE char *is = dtf_stored_text(&held->declared), *should_be = dtf_stored_text(declared);
            return dtf_invalid("container \"%s\" holds \"%s\" as %s, but this graph has it as %s", declared->container,
                               declared->name, is, should_be);
        }
        *(devices->items[declared->device].gpu ? &gpu_bytes[declared->device] : new_bytes) +=
            held ? 0 : (double)dtf_spec_bytes(&declared->spec);
    }
    for (size_t i = 0; i < devices->count; i++)
        if (gpu_bytes[i] > 0)
            DTF_TRY(check_gpu_room(run->worker, devices->items[i], gpu_bytes[i]));
    DTF_TRY(check_room(run->worker, *new_bytes, "variables and their slots",
                       "partition the large variables (\"partitions\") over more ps tasks"));
    DTF_EACH (declared, all) {
        dtf_container *container = use_container(run, declared->container);
        dtf_stored_tensor *tensor = dtf_container_find(container, declared->key);
        if (!tensor) {
            DTF_TRY(dtf_container_add(container, declared, devices->items[declared->device], &tensor));
            tensor->gpu_index = (int)declared->device - count_cpus(devices);
        }
        DTF_PUSH(&run->stored, tensor);
    }
    return DTF_OK;
}

static dtf_container *find_container(void *context, const char *name) {
    return use_container(context, name);
}

static dtf_status make_executor(dtf_task_run *run, const dtf_task_config *config, dtf_partition *partition,
                                const dtf_devices *devices, dtf_executor **executor) {
    enum { MOST_THREADS = 4096 };
    dtf_worker *worker = run->worker;
    // Several CPU devices share out the task's threads.
    int cpus = count_cpus(devices);
    int64_t width = config->intra_op, concurrent = config->inter_op;
    if (width <= 0)
        width = DTF_MAX(worker->threads / DTF_MAX(cpus, 1), 1);
    if (concurrent <= 0)
        concurrent = DTF_MAX(DTF_MIN(cpus, worker->threads), 1);
    dtf_executor_setting setting = {
        .loop = worker->loop,
        .team = {worker->pool, (int)DTF_MIN(width, MOST_THREADS)},
        .concurrent_kernels = (int)DTF_MIN(concurrent, MOST_THREADS),
        .device_count = (int)devices->count,
        .devices = devices->items,
        .data = {dtf_task_run_split(run, DTF_TRAIN_SPLIT), dtf_task_run_split(run, DTF_EVAL_SPLIT)},
        .outbox = &run->outbox,
        .recorders = &run->recorders,
        .unfinished = &run->unfinished,
        .offsets = &run->offsets,
        .stored = run->stored.items,
        .stored_count = run->stored.count,
        .find_container = find_container,
        .context = run,
        .tf32 = config->tf32,
        .gpu_seconds = run->lease,
    };
    return dtf_executor_new(partition, &setting, executor);
}

static dtf_container *find_counter(dtf_task_run *run, const dtf_partition *partition) {
    DTF_EACH (routine, &partition->routines)
        if (routine->counter && routine->lanes.count)
            return use_container(run, routine->counter);
    return run->containers.items[run->containers.count - 1];
}

static json_t *list_fresh(const dtf_task_run *run) {
    json_t *fresh = json_array();
    for (size_t i = 0; i < run->stored.count; i++) {
        const dtf_stored_tensor *tensor = run->stored.items[i];
        if (!tensor->ready && dtf_stored_is_state(&tensor->declared))
            dtf_ranges_add(fresh, i);
    }
    return fresh;
}

static dtf_status retire_generation(dtf_task_run *run, int64_t next) {
    pthread_mutex_lock(&run->control);
    bool newer = next > run->generation;
    dtf_executor *old = newer ? run->executor : NULL;
    if (old)
        dtf_executor_halt(old);
    if (newer) {
        run->executor = NULL;
        run->generation = next;
        run->whole = false;
    }
    pthread_mutex_unlock(&run->control);
    if (!newer)
        return dtf_fail(DTF_CANCELLED, "%s already has a later generation of run %s", run->worker->name, run->id);
    dtf_executor_free(old);
    dtf_outbox_clear(&run->outbox, next);
    run->stored.count = 0;
    return DTF_OK;
}

// Opens the devices that it uses, and stores its tensors. `new_bytes` is what these take of the host's memory.
static dtf_status take_room(dtf_task_run *run, const dtf_register_request *request, const dtf_partition *partition,
                            dtf_devices *devices, double *new_bytes) {
    int device_count = (int)request->devices.count;
    DTF_CLEANUP(dtf_arena_free) dtf_arena names = {0};
    DTF_AUTO_FREE dtf_stored_list all = {0};
    DTF_TRY(dtf_stored_from_json(request->stored, device_count, &names, &all));
    DTF_AUTO_FREE bool *used = DTF_NEW_ARRAY(bool, device_count);
    DTF_EACH (declared, &all)
        used[declared->device] = true;
    DTF_EACH (routine, &partition->routines)
        DTF_EACH (note, &routine->notes)
            if (note->site.device < device_count)
                used[note->site.device] = true;
    DTF_TRY(dtf_worker_open_devices(run->worker, request, used, devices));
    pthread_mutex_lock(&run->worker->lock);
    dtf_status status = store_tensors(run, &all, devices, new_bytes);
    pthread_mutex_unlock(&run->worker->lock);
    return status;
}

dtf_status dtf_call_register(dtf_task_run *run, const void *message, json_t **reply) {
    const dtf_register_request *request = message;
    DTF_TRY(retire_generation(run, request->generation));
    DTF_CLEANUP(dtf_partition_free) dtf_partition partition = {0};
    DTF_AUTO_FREE dtf_devices devices = {0};
    dtf_executor *executor = NULL;
    double new_bytes = 0;
    DTF_TRY(dtf_partition_read(request, run->worker->name, &partition));
    int self = partition.self;
    json_array_clear(request->routines); // the plan can use their room
    DTF_TRY(take_room(run, request, &partition, &devices, &new_bytes));
    json_object_clear(request->stored);

    pthread_mutex_lock(&run->worker->lock);
    dtf_container *counter = find_counter(run, &partition);
    dtf_status status = make_executor(run, request->config, &partition, &devices, &executor);
    json_auto_t *fresh = list_fresh(run);
    dtf_head_start head_start = counter->head_start;
    pthread_mutex_unlock(&run->worker->lock);

    if (!status)
        status = check_room(run->worker, new_bytes + (double)dtf_executor_least_bytes(executor),
                            "its variables and a step's tensors",
                            "lower the batch size, or partition the large variables over more ps tasks");
    if (status) {
        dtf_executor_free(executor);
        return status;
    }
    pthread_mutex_lock(&run->control);
    run->executor = executor;
    run->counter = counter;
    run->self = self;
    run->whole = run->notes && json_array_size(fresh) == 0;
    dtf_message_free(run->registration);
    run->registration = dtf_message_copy(&dtf_register_request_type, request);
    pthread_mutex_unlock(&run->control);
    *reply = dtf_register_reply_write(&(dtf_register_reply){fresh, counter->step, head_start});
    return DTF_OK;
}
