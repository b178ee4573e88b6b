#include "lower/asked_gpus.h"

static dtf_status check_config(const dtf_job_config *config, const dtf_task_info *task) {
    const char *key = config->gpu_options.visible_device_list.count ? "gpu_options: \"visible_device_list\""
                      : config->gpu_count != DTF_NOT_GIVEN          ? "device_count: \"GPU\""
                                                                    : NULL;
    if (!key || !task->gpus_lacking || !task->gpu_trouble)
        return DTF_OK;
    return dtf_invalid("config: %s asks for a GPU that %s cannot use: %s", key, task->name, task->gpu_trouble);
}

static dtf_status lacks_gpu_for_nccl(const dtf_task_info *task) {
    return dtf_invalid("train: \"collective\": nccl needs a GPU on every worker, and %s has none%s%s; use "
                       "\"builtin\" or \"mpi\"",
                       task->name, task->gpu_trouble ? ": " : "", task->gpu_trouble ? task->gpu_trouble : "");
}

dtf_status dtf_check_asked_gpus(const dtf_compiler *compiler) {
    const dtf_topology *topology = compiler->program->topology;
    bool sums_by_nccl =
        compiler->program->action == DTF_ACTION_TRAIN && compiler->job->train.collective == DTF_COLLECTIVE_NCCL;
    DTF_EACH (worker, &compiler->workers) {
        const dtf_task_info *task = &topology->tasks.items[worker->task];
        DTF_TRY(check_config(&compiler->job->config, task));
        if (sums_by_nccl && topology->devices.items[worker->first_device].type != DTF_GPU)
            return lacks_gpu_for_nccl(task);
    }
    return DTF_OK;
}
