// The tensors that outlast a step, and the ways in which training changes them.
#include "lower/compiler.h"

#include <inttypes.h>
#include <string.h>

#include "ops/optimizer.h"
#include "ops/random.h"
#include "ops/variable.h"

dtf_stored dtf_stored_part(dtf_program *program, const dtf_placed_variable *variable, int part, const char *slot) {
    const dtf_variable_params *params = variable->node->params;
    const dtf_variable_part *placed = &variable->parts[part];
    const char *name = variable->node->name;
    dtf_stored stored = {
        .key = dtf_arena_format(&program->arena, "%s:%s:%" PRId64, name, slot, placed->first_row),
        .container = variable->container ? variable->container : "",
        .task = dtf_task_of(program, placed->device),
        .device = placed->device,
        .role = *slot ? DTF_STORED_SLOT : DTF_STORED_VARIABLE,
        .name = *slot ? dtf_arena_format(&program->arena, "%s/%s", name, slot) : name,
        .variable = name,
        .slot = slot,
        .spec = params->spec,
        .whole = params->spec,
        .first_row = placed->first_row,
        .init_key = dtf_random_key(program->job->train.seed, name),
    };
    if (stored.spec.shape.rank)
        stored.spec.shape.dims[0] = placed->rows;
    return stored;
}

static dtf_stored_ref store(dtf_program *program, dtf_stored stored) {
    dtf_program_task *task = &program->tasks[stored.task];
    DTF_PUSH(&task->stored, stored);
    task->takes_part = true;
    return (dtf_stored_ref){stored.task, (int)task->stored.count - 1};
}

dtf_stored_ref dtf_store_tensor(dtf_program *program, dtf_stored_role role, const char *name, const dtf_spec *spec,
                                int task) {
    const char *key =
        dtf_arena_format(&program->arena, "%s:%zu", dtf_stored_role_names[role], program->tasks[task].stored.count);
    return store(program, (dtf_stored){key, "", task, dtf_host_of(program, task), role, name, "", "", *spec, *spec,
                                       .primary = true});
}

// Takes over the reference to `init`.
static dtf_status store_part(dtf_compiler *compiler, const dtf_placed_variable *variable, int index, const char *slot,
                             json_t *init) {
    dtf_stored stored =
        dtf_stored_part(compiler->program, variable, dtf_stored_part_at(compiler, variable, index), slot);
    stored.init = init;
    stored.primary = !variable->mirrored || index == 0;
    store(compiler->program, stored);
    compiler->holds[stored.task] = true;
    const dtf_node *namesake = *slot ? dtf_graph_find(compiler->job->graph, stored.name) : NULL;
    if (namesake && dtf_node_is(namesake, "Variable"))
        return dtf_invalid("variable \"%s\" has the name under which the slot \"%s\" of \"%s\" is saved; rename it",
                           stored.name, slot, stored.variable);
    return DTF_OK;
}

static dtf_status store_variable(dtf_compiler *compiler, const dtf_placed_variable *variable) {
    const dtf_variable_params *params = variable->node->params;
    const dtf_variable_use *use = &compiler->uses[variable->node->id];
    dtf_slot slots[DTF_MAX_SLOTS];
    int slot_count = 0;
    if (use->rule) {
        dtf_optimizer optimizer;
        DTF_TRY(dtf_optimizer_parse(use->rule, &optimizer));
        slot_count = dtf_optimizer_slots(&optimizer, slots);
    }
    for (int index = 0; index < dtf_stored_part_count(compiler, variable); index++) {
        DTF_TRY(store_part(compiler, variable, index, "", json_incref(params->init)));
        for (int i = 0; i < slot_count; i++) {
            json_t *init =
                slots[i].initial != 0 ? json_pack("{s:s, s:f}", "type", "constant", "value", slots[i].initial) : NULL;
            DTF_TRY(store_part(compiler, variable, index, slots[i].name, init));
        }
        if (use->averaged)
            DTF_TRY(store_part(compiler, variable, index, "ema", json_incref(params->init)));
    }
    return DTF_OK;
}

static void add_update(dtf_compiler *compiler, const dtf_placed_variable *variable, dtf_update_kind kind, int values) {
    const dtf_variable_use *use = &compiler->uses[variable->node->id];
    DTF_PUSH(&compiler->updates,
             (dtf_update){kind, variable, use->rule, use->gradient, &use->increments, compiler->value_count, values});
    compiler->value_count += values;
}

static void list_updates(dtf_compiler *compiler, const dtf_placed_variable *variable) {
    const dtf_variable_use *use = &compiler->uses[variable->node->id];
    bool assigned = compiler->selection.assigned[variable->node->id];
    if (assigned)
        add_update(compiler, variable, DTF_UPDATE_ASSIGN, 0);
    if (use->increments.count)
        add_update(compiler, variable, DTF_UPDATE_INCREMENT, 1);
    if (use->gradient && use->gradient->dense.node)
        add_update(compiler, variable, DTF_UPDATE_DENSE, 1);
    else if (use->gradient)
        add_update(compiler, variable, DTF_UPDATE_SPARSE, 2 * dtf_piece_count(variable));
    else if (use->averaged && (assigned || use->increments.count))
        add_update(compiler, variable, DTF_UPDATE_AVERAGE, 0);
}

// Runs that share a container must agree on the task that counts its steps, so only its own variables have a say.
static void choose_leader(dtf_compiler *compiler) {
    dtf_program *program = compiler->program;
    const dtf_placed_variable *counted = NULL;
    DTF_EACH (update, &compiler->updates)
        if (!counted && update->variable->container)
            counted = update->variable;
    program->counter = counted ? counted->container : "";
    compiler->leader = program->placement.workers[compiler->workers.items[0]].task;
    if (program->mode == DTF_MODE_ALLREDUCE)
        return;
    for (int task = (int)program->topology->tasks.count; task-- > 0;)
        DTF_EACH (stored, &program->tasks[task].stored)
            if (!counted || strcmp(stored->container, program->counter) == 0)
                compiler->leader = task;
}

dtf_status dtf_plan_storage(dtf_compiler *compiler) {
    dtf_program *program = compiler->program;
    const dtf_placement *placement = &program->placement;
    bool trains = program->action == DTF_ACTION_TRAIN, export = compiler->request->export;
    bool averages = compiler->job->train.has_ema && (program->action != DTF_ACTION_FETCH || export);
    for (int i = 0; i < placement->variable_count; i++) {
        const dtf_placed_variable *variable = &placement->variables[i];
        const dtf_variable_params *params = variable->node->params;
        compiler->uses[variable->node->id].averaged =
            averages && params->trainable && params->spec.dtype == DTF_FLOAT32;
        if (trains || export || compiler->used[variable->node->id])
            DTF_TRY(store_variable(compiler, variable));
        if (trains)
            list_updates(compiler, variable);
    }
    choose_leader(compiler);
    int default_device = placement->workers[compiler->workers.items[0]].first_device;
    DTF_EACH (feed, &compiler->feeds) {
        int task = dtf_task_of(program, dtf_placement_device(placement, feed->output.node, default_device));
        feed->stored = dtf_store_tensor(program, DTF_STORED_FEED, feed->name, &feed->spec, task);
    }
    return DTF_OK;
}
