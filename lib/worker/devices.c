// The task's GPUs: which of the host's are its own, and opening those that a partition uses.
#include "worker/state.h"

#include <string.h>

#include "base/json.h"
#include "cpu/cpu.h"

void dtf_worker_find_gpus(dtf_worker *worker, const dtf_worker_options *options) {
    worker->found = dtf_find_gpus(&dtf_cpu_backend);
    worker->gpus = DTF_NEW_ARRAY(dtf_gpu *, worker->found->seen);
    worker->sharing = (dtf_gpu_sharing){
        .visible = worker->found->count,
        .place = options->gpu_place,
        .sharers = DTF_MAX(options->gpu_sharers, 1),
        .passed_over = worker->found->passed_over,
    };
    DTF_EACH (task, &worker->cluster.tasks) {
        if (options->shares_gpus && task->index != worker->index && strcmp(task->job, worker->job) == 0 &&
            dtf_on_one_host(task->address, worker->address)) {
            worker->sharing.sharers++;
            worker->sharing.place += task->index < worker->index;
        }
    }
}

void dtf_worker_close_gpus(dtf_worker *worker) {
    for (int i = 0; i < worker->found->seen; i++)
        dtf_gpu_close(worker->gpus[i]);
    free(worker->gpus);
}

static dtf_status open_gpu(dtf_worker *worker, const dtf_task_config *config, int64_t index, dtf_device *device) {
    static const dtf_field fields[] = {{"listed", 0, DTF_FIELD_INTS, .max = INT32_MAX}, {0}};
    dtf_ints listed = {0};
    json_auto_t *object = json_pack("{s:O*}", "listed", config->visible_gpus);
    DTF_TRY(dtf_fields_parse(fields, object, &listed));
    if (index < 0 || index >= dtf_gpu_share_count(worker->sharing, &listed))
        return dtf_invalid("%s has no GPU:%d", worker->name, (int)index);
    const dtf_gpus *found = worker->found;
    int number = dtf_gpu_share_at(worker->sharing, &listed, (int)index);
    if (!listed.count)
        number = found->usable[number];
    if (number >= found->seen)
        return dtf_invalid("config: gpu_options: \"visible_device_list\" has GPU %d, but %s sees only %d, from 0",
                           number, worker->name, found->seen);
    if (found->reasons[number])
        return dtf_invalid("config: gpu_options: \"visible_device_list\" has GPU %d (%s), which %s cannot use: %s",
                           number, found->facts[number].name, worker->name, found->reasons[number]->message);
    pthread_mutex_lock(&worker->gpus_lock);
    dtf_status status = worker->gpus[number] ? DTF_OK : dtf_gpu_open(found->backend, number, &worker->gpus[number]);
    dtf_gpu *gpu = worker->gpus[number];
    pthread_mutex_unlock(&worker->gpus_lock);
    DTF_TRY_IN(status, "%s cannot open GPU %d", worker->name, number);
    if (gpu->stuck)
        return dtf_fail(DTF_FAILED, "GPU %d has not finished what was queued on it earlier; restart %s", number,
                        worker->name);
    double fraction = config->gpu_memory_fraction;
    *device = (dtf_device){gpu->backend, gpu->handle, gpu, 0};
    if (fraction > 0 && fraction < 1)
        device->memory_limit = DTF_MAX((int64_t)(fraction * (double)gpu->facts.memory_bytes), 1);
    return DTF_OK;
}

// Opening a GPU takes time and some of its memory, so one that the partition does not use stays zeroed.
dtf_status dtf_worker_open_devices(dtf_worker *worker, const dtf_register_request *request, const bool *used,
                                   dtf_devices *devices) {
    DTF_EACH (listed, &request->devices) {
        dtf_device device = listed->type == DTF_CPU ? worker->cpu : (dtf_device){0};
        if (listed->type == DTF_GPU && used[listed - request->devices.items])
            DTF_TRY(open_gpu(worker, request->config, listed->index, &device));
        DTF_PUSH(devices, device);
    }
    return DTF_OK;
}
