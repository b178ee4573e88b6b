#include "lower/place.h"

#include "lower/place_state.h"

static int compare_task_indexes(const void *first, const void *second, void *tasks) {
    int a = *(const int *)first, b = *(const int *)second;
    const dtf_task_info *infos = tasks;
    if (infos[a].index != infos[b].index)
        return infos[a].index < infos[b].index ? -1 : 1;
    return a - b;
}

static dtf_status survey_cluster(dtf_place_state *state) {
    size_t count = state->topology->tasks.count;
    state->worker_job = dtf_topology_worker_job(state->topology);
    if (!state->worker_job)
        return dtf_invalid("the cluster has no worker: it needs a job other than \"ps\"");
    state->tasks_by_index = DTF_ARENA_ARRAY(&state->arena, int, count);
    state->matches = DTF_ARENA_ARRAY(&state->arena, int, count);
    for (size_t task = 0; task < count; task++)
        state->tasks_by_index[task] = (int)task;
    qsort_r(state->tasks_by_index, count, sizeof(int), compare_task_indexes, state->topology->tasks.items);
    bool uses_ps = state->job->train.mode != DTF_MODE_ALLREDUCE && dtf_place_match_job(state, "ps");
    state->variable_job = uses_ps ? "ps" : state->worker_job;
    return DTF_OK;
}

static dtf_status choose_workers(dtf_placement *placement) {
    dtf_place_state *state = placement->state;
    const dtf_job_train *train = &state->job->train;
    int available = dtf_place_match_job(state, state->worker_job);
    placement->workers = DTF_ARENA_ARRAY(&state->arena, dtf_placed_worker, available);
    size_t chosen = 0;
    for (int i = 0; i < available; i++) {
        int task = state->matches[i];
        if (train->workers.count && (chosen == train->workers.count ||
                                     train->workers.items[chosen] != state->topology->tasks.items[task].index))
            continue;
        placement->workers[chosen++] = dtf_place_towers(state->topology, task);
    }
    placement->worker_count = (int)chosen;
    if (chosen < train->workers.count)
        return dtf_invalid("train.workers: there is no %s; the cluster has %d worker%s",
                           dtf_task_name(state->worker_job, train->workers.items[chosen]).chars, available,
                           available == 1 ? "" : "s");
    return DTF_OK;
}

static void list_variables(dtf_placement *placement) {
    dtf_place_state *state = placement->state;
    placement->variable_count = (int)state->job->variables.count;
    placement->variables = DTF_ARENA_ARRAY(&state->arena, dtf_placed_variable, placement->variable_count);
    for (int i = 0; i < placement->variable_count; i++) {
        dtf_node *node = state->job->variables.items[i];
        placement->variables[i] = (dtf_placed_variable){node, .container = dtf_job_container_of(state->job, node)};
        state->variable_of[node->id] = &placement->variables[i];
    }
}

static bool names_a_worker_task(const dtf_place_state *state, const dtf_place_request *request) {
    const dtf_graph *graph = state->job->graph;
    DTF_AUTO_FREE bool *for_loss = DTF_NEW_ARRAY(bool, state->node_count);
    bool by_loss = request->training && state->job->train.present;
    if (by_loss) {
        for_loss[state->job->train.loss.output.node->id] = true;
        dtf_graph_mark_needed(graph, for_loss);
    }
    DTF_EACH (node, &graph->nodes) {
        const dtf_place_group *group = dtf_place_group_of(state, *node);
        if ((by_loss ? for_loss : request->needed)[(*node)->id] && group && group->want.has_task &&
            dtf_place_is_on_workers(state, group))
            return true;
    }
    return false;
}

// A container has one copy of each variable. So has a job that names a variable's home, unless it insists on allreduce.
static bool needs_single_copies(const dtf_placement *placement) {
    const dtf_place_state *state = placement->state;
    for (int i = 0; i < placement->variable_count; i++) {
        const dtf_place_group *group = state->group_of[placement->variables[i].node->id];
        bool pinned = group->want.has_task || !dtf_place_is_on_workers(state, group);
        if (placement->variables[i].container || (pinned && state->job->train.mode != DTF_MODE_ALLREDUCE))
            return true;
    }
    return false;
}

static dtf_status settle_mode(dtf_placement *placement, bool training) {
    const dtf_job_train *train = &placement->state->job->train;
    bool uses_ps = placement->state->variable_job != placement->state->worker_job;
    const char *why_not_allreduce = NULL;
    if (uses_ps)
        why_not_allreduce = "has ps tasks, and its mode is not allreduce";
    else if (placement->as_written)
        why_not_allreduce = "names a worker task, and so runs as written";
    else if (needs_single_copies(placement))
        why_not_allreduce = "keeps variables in a container or on a task that it names";

    if (training && train->mode == DTF_MODE_ASYNC && (uses_ps || !placement->as_written))
        placement->mode = DTF_MODE_ASYNC;
    else
        placement->mode = !training || why_not_allreduce ? DTF_MODE_SYNC : DTF_MODE_ALLREDUCE;
    if (training && why_not_allreduce && train->collective != DTF_COLLECTIVE_BUILTIN)
        return dtf_invalid("train: \"collective\" is for allreduce, but this run %s", why_not_allreduce);
    return DTF_OK;
}

static dtf_status place_ops(const dtf_placement *placement, dtf_place_group *group) {
    dtf_place_state *state = placement->state;
    if (group->want.has_task || !dtf_place_is_on_workers(state, group)) {
        dtf_place_candidates(state, group);
        group->task = state->matches[0];
        return dtf_place_check_device(state, group, group->task);
    }
    group->task = DTF_NO_INDEX;
    for (int i = 0; i < (placement->as_written ? 1 : placement->worker_count); i++)
        DTF_TRY(dtf_place_check_device(state, group, placement->workers[i].task));
    return DTF_OK;
}

dtf_status dtf_place(const dtf_job *job, const dtf_topology *topology, const dtf_place_request *request,
                     dtf_placement *out) {
    dtf_place_state *state = DTF_NEW(dtf_place_state);
    *out = (dtf_placement){.state = state};
    *state = (dtf_place_state){.job = job, .topology = topology, .node_count = (int)job->graph->nodes.count};
    state->group_of = DTF_ARENA_ARRAY(&state->arena, dtf_place_group *, state->node_count);
    state->variable_of = DTF_ARENA_ARRAY(&state->arena, dtf_placed_variable *, state->node_count);
    DTF_TRY(survey_cluster(state));
    DTF_TRY(choose_workers(out));
    list_variables(out);
    DTF_TRY(dtf_place_make_groups(state, request->needed));
    DTF_EACH (group, &state->groups)
        DTF_TRY(dtf_place_check_task(state, *group));
    out->as_written = names_a_worker_task(state, request);
    DTF_TRY(settle_mode(out, request->training));
    DTF_EACH (group, &state->groups)
        if (!(*group)->leader)
            DTF_TRY(place_ops(out, *group));
    return dtf_place_variables(out, request);
}

void dtf_placement_free(dtf_placement *placement) {
    if (placement->state) {
        free(placement->state->groups.items);
        dtf_arena_free(&placement->state->arena);
    }
    free(placement->state);
    *placement = (dtf_placement){0};
}
