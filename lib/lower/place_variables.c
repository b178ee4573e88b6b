// Gives each variable its parts, and each part a device. Only a group's leader is placed; the others follow it.
#include "lower/place_state.h"

#include <inttypes.h>
#include <string.h>

#include "base/json.h"
#include "lower/place_nodes.h"
#include "ops/variable.h"

enum { SMALLEST_SPLIT_BYTES = 1000 * 1000, MAX_PARTS = 1000 * 1000 };

// A part that the strategy has yet to give to a task.
typedef struct {
    dtf_place_group *group;
    dtf_variable_part *part;
    int64_t bytes;
    int share;    // of a variable that is split over all its tasks: which of them gets it; else DTF_NO_INDEX
    int home;     // the task that its model file has it on; else DTF_NO_INDEX
    size_t order; // in the file
} undealt_part;

typedef struct {
    dtf_placement *placement;
    dtf_place_state *state;
    const dtf_node **first_reader; // by node id
    double server_bytes;           // of all variables that are not on workers
    double *load;                  // the bytes on each task
    int *turns;                    // of round_robin, kept at the first of the tasks that it deals to
    int64_t part_count;
    dtf_growth growth;
    DTF_VEC(undealt_part) undealt;
} dealer;

static const dtf_variable_params *params_of(const dtf_placed_variable *variable) {
    return variable->node->params;
}

static int64_t bytes_of(const dtf_placed_variable *variable) {
    return dtf_spec_bytes(&params_of(variable)->spec);
}

static int64_t bytes_of_part(const dtf_placed_variable *variable, const dtf_variable_part *part) {
    return part->rows * dtf_spec_row_bytes(&params_of(variable)->spec);
}

static dtf_status make_parts(dealer *self, dtf_placed_variable *variable, int64_t count) {
    enum { PART_BYTES = 4000, NAME_COPIES = 12 }; // with its slots, until the routines count them
    if (count > MAX_PARTS - self->part_count)
        return dtf_invalid("with \"%s\", the variables have more parts than the limit of %d", variable->node->name,
                           MAX_PARTS);
    self->part_count += count;
    size_t each = PART_BYTES + NAME_COPIES * strlen(variable->node->name);
    DTF_TRY_IN(dtf_grow(&self->growth, (double)count * (double)each, "the variables' partitions"), "with \"%.100s\"",
               variable->node->name);
    dtf_arena *arena = &self->state->arena;
    variable->part_count = (int)count;
    variable->parts = DTF_ARENA_ARRAY(arena, dtf_variable_part, count);
    int64_t rows = dtf_spec_rows(&params_of(variable)->spec);
    bool whole = count == 1;
    for (int i = 0; i < count; i++)
        variable->parts[i] = (dtf_variable_part){
            .name = whole ? variable->node->name : dtf_arena_format(arena, "%s/part_%d", variable->node->name, i),
            .first_row = whole ? 0 : i * (rows / count) + DTF_MIN(i, rows % count),
            .rows = whole ? rows : rows / count + (i < rows % count),
        };
    return DTF_OK;
}

static dtf_status put_on(dealer *self, dtf_placed_variable *variable, int device, const char *why) {
    DTF_TRY(make_parts(self, variable, params_of(variable)->ps_tasks ? 1 : params_of(variable)->partitions));
    DTF_ASSUME(variable->parts);
    for (int i = 0; i < variable->part_count; i++) {
        variable->parts[i].device = device;
        variable->parts[i].why = why;
    }
    return DTF_OK;
}

static dtf_status keep(dealer *self, dtf_placed_variable *variable, json_t *parts) {
    const dtf_topology *topology = self->state->topology;
    if (!json_array_size(parts))
        return dtf_invalid("it has no parts there");
    DTF_TRY(make_parts(self, variable, (int64_t)json_array_size(parts)));
    int64_t rows = dtf_spec_rows(&params_of(variable)->spec), covered = 0;
    for (int i = 0; i < variable->part_count; i++) {
        const json_t *written = json_array_get(parts, (size_t)i);
        const char *device = dtf_json_string_at(written, "device");
        dtf_variable_part *part = &variable->parts[i];
        part->first_row = dtf_json_int_at(written, "first_row");
        part->rows = dtf_json_int_at(written, "rows");
        part->why = "it already lives there";
        if (part->first_row != covered || part->rows < 0 || !dtf_checked_add(covered, part->rows, &covered))
            return dtf_invalid("its parts there do not follow each other");
        while ((size_t)part->device < topology->devices.count &&
               strcmp(topology->devices.items[part->device].name, device) != 0)
            part->device++;
        if ((size_t)part->device == topology->devices.count)
            return dtf_invalid("it lives on %s, which this run does not have; see config.device_count", device);
    }
    if (covered != rows)
        return dtf_invalid("it has %" PRId64 " rows there, but the graph gives it the shape %s; "
                           "`dtf-run --reset %s` empties the container",
                           covered, dtf_shape_text(&params_of(variable)->spec.shape).chars, variable->container);
    for (const dtf_variable_part *part = variable->parts; part < variable->parts + variable->part_count; part++)
        self->load[topology->devices.items[part->device].task] += (double)bytes_of_part(variable, part);
    return DTF_OK;
}

static dtf_status check_kept(dealer *self, const dtf_placed_variable *variable, dtf_place_group *group) {
    const dtf_topology *topology = self->state->topology;
    const dtf_device_name *want = &group->want;
    for (const dtf_variable_part *part = variable->parts; part < variable->parts + variable->part_count; part++) {
        const dtf_task_info *task = &topology->tasks.items[topology->devices.items[part->device].task];
        if ((want->job[0] && strcmp(want->job, task->job) != 0) || (want->has_task && want->task != task->index)) {
            DTF_AUTO_FREE char *reason = dtf_format("container \"%s\" keeps \"%s\" on %s until it is reset",
                                                    variable->container, variable->node->name, task->name);
            return dtf_place_unmet(self->state, group, reason);
        }
    }
    return DTF_OK;
}

static dtf_status keep_existing(dealer *self, json_t *existing) {
    for (int i = 0; i < self->placement->variable_count; i++) {
        dtf_placed_variable *variable = &self->placement->variables[i];
        json_t *contents = variable->container ? json_object_get(existing, variable->container) : NULL;
        json_t *parts = json_object_get(contents, variable->node->name);
        if (!parts)
            continue;
        DTF_TRY_IN(keep(self, variable, parts), "variable \"%s\" in container \"%s\"", variable->node->name,
                   variable->container);
        dtf_place_group *group = self->state->group_of[variable->node->id];
        DTF_TRY(check_kept(self, variable, group));
        if (!group->leader->parts)
            group->leader = variable;
    }
    return DTF_OK;
}

static dtf_status mirror(dealer *self, dtf_placed_variable *variable, dtf_place_group *group) {
    const dtf_placement *placement = self->placement;
    if (group->want.has_task)
        DTF_TRY(dtf_place_unmet(self->state, group, "allreduce keeps a copy of each variable on every worker"));
    variable->mirrored = true;
    DTF_TRY(make_parts(self, variable, 1));
    for (int i = 0; i < placement->worker_count && (group->want.has_type || group->want.has_index); i++)
        DTF_TRY(dtf_place_check_device(self->state, group, placement->workers[i].task));
    variable->parts[0].device = dtf_place_pick(self->state, group, placement->workers[0].task, DTF_NO_INDEX);
    variable->parts[0].why = "allreduce keeps a copy on each worker";
    return DTF_OK;
}

static dtf_status put_on_a_worker(dealer *self, dtf_placed_variable *variable, dtf_place_group *group) {
    dtf_place_state *state = self->state;
    dtf_place_candidates(state, group);
    int task = state->matches[0], preferred = DTF_NO_INDEX;
    const char *why = group->want.has_task ? "its device" : "on the first worker";
    const dtf_node *reader = self->first_reader[variable->node->id];
    if (reader && self->placement->as_written && !group->want.has_task && !variable->container) {
        preferred = dtf_placement_device(self->placement, reader, self->placement->workers[0].first_device);
        int readers_task = state->topology->devices.items[preferred].task;
        if (!group->want.job[0] || strcmp(group->want.job, state->topology->tasks.items[readers_task].job) == 0) {
            task = readers_task;
            why = dtf_arena_format(&state->arena, "with its first reader, \"%s\"", dtf_node_label(reader));
        }
    }
    DTF_TRY(dtf_place_check_device(state, group, task));
    return put_on(self, variable, dtf_place_pick(state, group, task, preferred), why);
}

// Among the candidates; DTF_NO_INDEX if the model file names none for that part, or one that is not there.
static int home_of(const dtf_place_state *state, int candidates, const json_t *index) {
    for (int i = 0; index && i < candidates; i++)
        if (state->topology->tasks.items[state->matches[i]].index == json_integer_value(index))
            return state->matches[i];
    return DTF_NO_INDEX;
}

static bool has_all_homes(const dtf_place_state *state, int candidates, const json_t *indexes) {
    for (size_t i = 0; i < json_array_size(indexes); i++) {
        const json_t *index = json_array_get(indexes, i);
        if (json_integer_value(index) >= 0 && home_of(state, candidates, index) == DTF_NO_INDEX)
            return false;
    }
    return true;
}

static dtf_status cut_for_dealing(dealer *self, dtf_placed_variable *variable, dtf_place_group *group) {
    int tasks = dtf_place_candidates(self->state, group);
    DTF_TRY(dtf_place_check_device(self->state, group, self->state->matches[0]));
    int64_t parts = params_of(variable)->partitions, bytes = bytes_of(variable);
    const json_t *homes = params_of(variable)->ps_tasks;
    if (!has_all_homes(self->state, tasks, homes)) {
        homes = NULL;
        parts = 1;
    }
    bool split = self->state->job->config.ps_strategy == DTF_STRATEGY_AUTO && parts == 1 && tasks > 1 && !homes &&
                 !group->colocated && bytes >= SMALLEST_SPLIT_BYTES && (double)bytes * 5 * tasks > self->server_bytes;
    if (dtf_is_table(variable->node)) {
        split = !group->colocated;
        parts = split ? tasks : 1;
    } else if (split) {
        parts = DTF_MIN(tasks, dtf_spec_rows(&params_of(variable)->spec));
    }
    DTF_TRY(make_parts(self, variable, parts));
    for (int i = 0; i < parts; i++)
        DTF_PUSH(&self->undealt,
                 (undealt_part){
                     .group = group,
                     .part = &variable->parts[i],
                     .bytes = bytes_of_part(variable, &variable->parts[i]) + (i == 0 ? group->follower_bytes : 0),
                     .share = split && parts == tasks ? i : DTF_NO_INDEX,
                     .home = home_of(self->state, tasks, json_array_get(homes, (size_t)i)),
                     .order = self->undealt.count,
                 });
    return DTF_OK;
}

static bool has_no_choice(const undealt_part *part) {
    return part->share != DTF_NO_INDEX || part->home != DTF_NO_INDEX || part->group->want.has_task;
}

static int compare_for_auto(const void *first, const void *second) {
    const undealt_part *a = first, *b = second;
    if (has_no_choice(a) != has_no_choice(b))
        return has_no_choice(a) ? -1 : 1;
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return a->order < b->order ? -1 : a->order > b->order;
}

static void deal(dealer *self, const undealt_part *undealt) {
    dtf_ps_strategy strategy = self->state->job->config.ps_strategy;
    dtf_variable_part *part = undealt->part;
    int count = dtf_place_candidates(self->state, undealt->group);
    const int *tasks = self->state->matches;
    int task = tasks[0];
    if (undealt->group->want.has_task) {
        part->why = "its device";
    } else if (undealt->home != DTF_NO_INDEX) {
        task = undealt->home;
        part->why = "where its model file has it";
    } else if (undealt->share != DTF_NO_INDEX) {
        task = tasks[undealt->share];
        part->why = dtf_is_table(undealt->group->leader->node) ? "a Table: split by key over all tasks"
                                                               : "auto: big, so split over all tasks";
    } else if (strategy == DTF_STRATEGY_ROUND_ROBIN) {
        task = tasks[self->turns[task]++ % count];
        part->why = "round_robin";
    } else {
        for (int i = 1; i < count; i++)
            if (self->load[tasks[i]] < self->load[task])
                task = tasks[i];
        part->why = strategy == DTF_STRATEGY_GREEDY ? "greedy: the emptiest task" : "auto: the emptiest task";
    }
    self->load[task] += (double)undealt->bytes;
    part->device = dtf_place_pick(self->state, undealt->group, task, DTF_NO_INDEX);
}

static void survey(dealer *self, const bool *needed) {
    const dtf_place_state *state = self->state;
    for (int id = state->node_count; id-- > 0;) {
        const dtf_node *node = state->job->graph->nodes.items[id];
        dtf_place_group *group = dtf_place_group_of(state, node);
        for (int i = 0; i < node->input_count && needed[id] && !(group && group->leader); i++)
            self->first_reader[node->inputs[i].node->id] = node;
        const dtf_placed_variable *variable = state->variable_of[id];
        if (!variable || !group)
            continue;
        if (!dtf_place_is_on_workers(state, group))
            self->server_bytes += (double)bytes_of(variable);
        if (group->leader != variable && !variable->parts)
            group->follower_bytes = DTF_MIN(group->follower_bytes + bytes_of(variable), DTF_MAX_TENSOR_BYTES);
    }
}

static dtf_status place_leaders(dealer *self) {
    for (int i = 0; i < self->placement->variable_count; i++) {
        dtf_placed_variable *variable = &self->placement->variables[i];
        dtf_place_group *group = self->state->group_of[variable->node->id];
        if (self->placement->mode == DTF_MODE_ALLREDUCE)
            DTF_TRY(mirror(self, variable, group));
        else if (variable->parts || group->leader != variable)
            continue;
        else if (dtf_place_is_on_workers(self->state, group))
            DTF_TRY(put_on_a_worker(self, variable, group));
        else
            DTF_TRY(cut_for_dealing(self, variable, group));
    }
    if (self->undealt.count && self->state->job->config.ps_strategy == DTF_STRATEGY_AUTO)
        qsort(self->undealt.items, self->undealt.count, sizeof(undealt_part), compare_for_auto);
    DTF_EACH (part, &self->undealt)
        deal(self, part);
    return DTF_OK;
}

static void keep_off_gpus(const dtf_topology *topology, dtf_placed_variable *table) {
    for (dtf_variable_part *part = table->parts; part < table->parts + table->part_count; part++) {
        const dtf_device_info *device = &topology->devices.items[part->device];
        part->device = device->type == DTF_GPU ? topology->tasks.items[device->task].first_device : part->device;
    }
}

static void free_dealer(dealer *self) {
    free(self->undealt.items);
}

dtf_status dtf_place_variables(dtf_placement *placement, const dtf_place_request *request) {
    dtf_place_state *state = placement->state;
    DTF_CLEANUP(free_dealer)
    dealer self = {
        .placement = placement,
        .state = state,
        .first_reader = DTF_ARENA_ARRAY(&state->arena, const dtf_node *, state->node_count),
        .load = DTF_ARENA_ARRAY(&state->arena, double, state->topology->tasks.count),
        .turns = DTF_ARENA_ARRAY(&state->arena, int, state->topology->tasks.count),
    };
    DTF_TRY(keep_existing(&self, request->existing));
    survey(&self, request->needed);
    DTF_TRY(place_leaders(&self));
    for (int i = 0; i < placement->variable_count; i++) {
        dtf_placed_variable *variable = &placement->variables[i];
        const dtf_placed_variable *leader = state->group_of[variable->node->id]->leader;
        if (!variable->parts)
            DTF_TRY(put_on(&self, variable, leader->parts[0].device,
                           dtf_arena_format(&state->arena, "colocated with \"%s\"", leader->node->name)));
        if (dtf_is_table(variable->node))
            keep_off_gpus(state->topology, variable);
    }
    return DTF_OK;
}
