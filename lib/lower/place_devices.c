// Matches what a group asks for with the tasks and devices that exist.
#include "lower/place_state.h"

#include <stdio.h>
#include <string.h>

const char *dtf_place_job_of(const dtf_place_state *state, const dtf_place_group *group) {
    if (group->want.job[0])
        return group->want.job;
    return group->leader ? state->variable_job : state->worker_job;
}

bool dtf_place_is_on_workers(const dtf_place_state *state, const dtf_place_group *group) {
    return strcmp(dtf_place_job_of(state, group), state->worker_job) == 0;
}

static bool type_fits(const dtf_device_name *want, const dtf_device_info *device) {
    return !want->has_type || want->type == device->type;
}

static bool device_fits(const dtf_device_name *want, const dtf_device_info *device) {
    return type_fits(want, device) && (!want->has_index || want->index == device->index);
}

static bool has_device(const dtf_topology *topology, int task, const dtf_device_name *want) {
    const dtf_task_info *info = &topology->tasks.items[task];
    for (int i = 0; i < info->device_count; i++)
        if (device_fits(want, &topology->devices.items[info->first_device + i]))
            return true;
    return false;
}

int dtf_place_match(dtf_place_state *state, const dtf_device_name *want) {
    int count = 0;
    for (size_t i = 0; i < state->topology->tasks.count && !(want->has_replica && want->replica); i++) {
        int task = state->tasks_by_index[i];
        const dtf_task_info *info = &state->topology->tasks.items[task];
        if ((!want->has_task || want->task == info->index) && strcmp(want->job, info->job) == 0 &&
            has_device(state->topology, task, want))
            state->matches[count++] = task;
    }
    return count;
}

static dtf_device_name with_job(dtf_device_name name, const char *job) {
    (void)snprintf(name.job, sizeof name.job, "%s", job);
    return name;
}

int dtf_place_match_job(dtf_place_state *state, const char *job) {
    dtf_device_name want = with_job((dtf_device_name){0}, job);
    return dtf_place_match(state, &want);
}

int dtf_place_candidates(dtf_place_state *state, const dtf_place_group *group) {
    dtf_device_name want = with_job(group->want, dtf_place_job_of(state, group));
    int count = dtf_place_match(state, &want);
    want.has_type = want.has_index = false;
    return count ? count : dtf_place_match(state, &want);
}

dtf_placed_worker dtf_place_towers(const dtf_topology *topology, int task) {
    const dtf_task_info *info = &topology->tasks.items[task];
    int cpus = 0;
    while (cpus < info->device_count && topology->devices.items[info->first_device + cpus].type == DTF_CPU)
        cpus++;
    if (cpus == info->device_count)
        return (dtf_placed_worker){task, info->first_device, cpus};
    return (dtf_placed_worker){task, info->first_device + cpus, info->device_count - cpus};
}

int dtf_place_pick(const dtf_place_state *state, const dtf_place_group *group, int task, int preferred) {
    const dtf_task_info *info = &state->topology->tasks.items[task];
    const dtf_device_info *devices = state->topology->devices.items;
    if (preferred == DTF_NO_INDEX || devices[preferred].task != task) {
        bool computes = strcmp(info->job, state->worker_job) == 0;
        preferred = computes ? dtf_place_towers(state->topology, task).first_device : info->first_device;
    }
    int best = preferred, best_score = -1;
    for (int device = info->first_device; device < info->first_device + info->device_count; device++) {
        int score = 8 * device_fits(&group->want, &devices[device]) + 4 * type_fits(&group->want, &devices[device]) +
                    2 * (device == preferred) + (devices[device].type == devices[preferred].type);
        if (score > best_score) {
            best = device;
            best_score = score;
        }
    }
    return best;
}

// Tasks of one job that follow each other and have the same devices are written as one range.
static void describe_devices(const dtf_topology *topology, dtf_text *text) {
    const dtf_task_info *tasks = topology->tasks.items;
    for (size_t first = 0, last; first < topology->tasks.count; first = last + 1) {
        int towers = dtf_place_towers(topology, (int)first).device_count;
        for (last = first; last + 1 < topology->tasks.count; last++) {
            const dtf_task_info *next = &tasks[last + 1];
            if (strcmp(next->job, tasks[first].job) != 0 || next->index - 1 != tasks[last].index ||
                next->device_count != tasks[first].device_count ||
                dtf_place_towers(topology, (int)last + 1).device_count != towers)
                break;
        }
        for (int i = 0; i < tasks[first].device_count; i++) {
            dtf_text_printf(text, "%s%s", text->length ? ", " : "",
                            topology->devices.items[tasks[first].first_device + i].name);
            if (last > first)
                dtf_text_printf(text, " %s %s", last > first + 1 ? "to" : "and",
                                topology->devices.items[tasks[last].first_device + i].name);
        }
    }
}

dtf_status dtf_place_unmet(const dtf_place_state *state, dtf_place_group *group, const char *reason) {
    group->relaxed = true;
    if (!group->used || state->job->config.allow_soft_placement)
        return DTF_OK;
    const dtf_node *node = group->asker;
    bool wants_gpu = group->want.has_type && group->want.type == DTF_GPU;
    DTF_AUTO_FREE dtf_text devices = {0};
    describe_devices(state->topology, &devices);
    DTF_AUTO_FREE char *together =
        dtf_format(" (%s, with the nodes that it is colocated with)", dtf_device_name_text(&group->want).chars);
    return dtf_invalid("node \"%s\" (%s) asks for device \"%s\"%s, but %s; the devices are %s; "
                       "config.allow_soft_placement would let it run elsewhere%s",
                       node->name, dtf_node_op_name(node), node->written->device, group->colocated ? together : "",
                       reason, dtf_text_get(&devices),
                       wants_gpu ? ", and `dtf-inspect devices` lists a host's GPUs or says why it has none" : "");
}

dtf_status dtf_place_check_task(dtf_place_state *state, dtf_place_group *group) {
    dtf_device_name *want = &group->want;
    if (want->has_replica && want->replica) {
        DTF_TRY(dtf_place_unmet(state, group, "every device is in replica 0"));
        want->has_replica = false;
    }
    if (want->job[0] && !dtf_place_match_job(state, want->job)) {
        DTF_AUTO_FREE char *reason = dtf_format("the cluster has no %s task", want->job);
        DTF_TRY(dtf_place_unmet(state, group, reason));
        want->job[0] = '\0';
        want->has_task = false;
    }
    if (want->has_task && !dtf_place_candidates(state, group)) {
        DTF_AUTO_FREE char *reason =
            dtf_format("the cluster has no %s", dtf_task_name(dtf_place_job_of(state, group), want->task).chars);
        DTF_TRY(dtf_place_unmet(state, group, reason));
        want->has_task = false;
    }
    return DTF_OK;
}

dtf_status dtf_place_check_device(const dtf_place_state *state, dtf_place_group *group, int task) {
    if (has_device(state->topology, task, &group->want))
        return DTF_OK;
    const dtf_task_info *info = &state->topology->tasks.items[task];
    DTF_AUTO_FREE char *reason = info->gpu_trouble && group->want.has_type && group->want.type == DTF_GPU
                                     ? dtf_format("%s has no such device (%s)", info->name, info->gpu_trouble)
                                     : dtf_format("%s has no such device", info->name);
    return dtf_place_unmet(state, group, reason);
}
