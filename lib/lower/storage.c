#include "lower/storage.h"

#include <stdio.h>
#include <string.h>

#include "lower/place_nodes.h"
#include "ops/embedding.h"
#include "ops/optimizer.h"
#include "ops/random.h"
#include "ops/variable.h"

dtf_spec dtf_part_spec(const dtf_placed_variable *variable, int part) {
    dtf_spec spec = variable->node->outputs[0];
    if (spec.shape.rank)
        spec.shape.dims[0] = variable->parts[part].rows;
    return spec;
}

int64_t dtf_part_id_limit(const dtf_placed_variable *variable, int part) {
    return dtf_is_table(variable->node) ? DTF_ROWS_BY_KEY : variable->parts[part].rows;
}

static int store(dtf_program *program, int task, dtf_stored stored) {
    program->tasks[task].takes_part = true;
    return dtf_stored_add(&program->tasks[task].stored, stored, &program->arena);
}

dtf_stored_ref dtf_store_tensor(dtf_program *program, dtf_stored_role role, const char *name, const dtf_spec *spec,
                                int task) {
    dtf_stored stored = {.container = "", .name = name, .role = role, .spec = *spec, .whole = *spec};
    return (dtf_stored_ref){task, store(program, task, stored)};
}

// `suffix` is a slot's name, or a Table's "keys".
static dtf_status check_saved_name(const dtf_compiler *compiler, const char *variable, const char *suffix,
                                   bool is_slot) {
    DTF_AUTO_FREE char *name = dtf_format("%s/%s", variable, suffix);
    const dtf_node *namesake = dtf_graph_find(compiler->job->graph, name);
    if (!namesake || !dtf_is_variable(namesake))
        return DTF_OK;
    DTF_AUTO_FREE char *what = dtf_format(is_slot ? "slot \"%s\"" : "%s", suffix);
    return dtf_invalid("variable \"%s\" has the name under which the %s of \"%s\" %s saved; rename it", name, what,
                       variable, is_slot ? "is" : "are");
}

// Takes over the reference to `init`.
static dtf_status store_slot(dtf_compiler *compiler, int task, dtf_stored part, const char *slot, json_t *init) {
    part.role = DTF_STORED_SLOT;
    part.slot = slot;
    part.init = init;
    store(compiler->program, task, part);
    return check_saved_name(compiler, part.variable, slot, true);
}

// They are in the host's memory.
static void store_best_copies(dtf_compiler *compiler, int task, dtf_stored part, bool averaged) {
    part.role = DTF_STORED_BEST;
    part.device = 0;
    part.init = NULL;
    if (part.table.dim) {
        part.table.slots[0] = averaged ? part.table.slots[part.table.slot_count - 1] : (dtf_keyed_slot){0};
        part.table.slot_count = averaged;
    }
    store(compiler->program, task, part);
    part.slot = "ema";
    if (averaged && !part.table.dim)
        store(compiler->program, task, part);
}

typedef struct {
    int count;
    dtf_slot items[DTF_MAX_SLOTS];
} slot_list;

static dtf_status store_with_slots(dtf_compiler *compiler, int task, const dtf_stored *part, const slot_list *slots,
                                   bool averaged) {
    store(compiler->program, task, *part);
    for (const dtf_slot *slot = slots->items; slot < slots->items + slots->count; slot++)
        DTF_TRY(store_slot(compiler, task, *part, slot->name,
                           slot->initial != 0 ? json_pack("{s:s, s:f}", "type", "constant", "value", slot->initial)
                                              : NULL));
    return averaged ? store_slot(compiler, task, *part, "ema", json_incref(part->init)) : DTF_OK;
}

static void add_table_slot(dtf_keyed_form *form, const char *name, double initial, bool copies_row) {
    dtf_keyed_slot *slot = &form->slots[form->slot_count++];
    *slot = (dtf_keyed_slot){.initial = (float)initial, .copies_row = copies_row};
    (void)snprintf(slot->name, sizeof slot->name, "%s", name);
}

// A Table's slots are inside it.
static dtf_status store_table(dtf_compiler *compiler, int task, dtf_stored *part, const slot_list *slots,
                              bool averaged) {
    dtf_keyed_form *form = &part->table;
    for (const dtf_slot *slot = slots->items; slot < slots->items + slots->count; slot++)
        add_table_slot(form, slot->name, slot->initial, false);
    if (averaged)
        add_table_slot(form, "ema", 0, true);
    store(compiler->program, task, *part);
    for (int i = 0; i < form->slot_count; i++)
        DTF_TRY(check_saved_name(compiler, part->variable, form->slots[i].name, true));
    return check_saved_name(compiler, part->variable, "keys", false);
}

static dtf_status store_part(dtf_compiler *compiler, const dtf_placed_variable *variable, int part, int device) {
    dtf_program *program = compiler->program;
    const dtf_variable_params *params = variable->node->params;
    dtf_variable_use *use = &compiler->uses[variable->node->id];
    int task = dtf_task_of(program, device);
    slot_list slots = {0};
    if (use->rule) {
        dtf_optimizer optimizer;
        DTF_TRY(dtf_optimizer_parse(use->rule, &optimizer));
        slots.count = dtf_optimizer_slots(&optimizer, slots.items);
    }
    dtf_stored stored = {
        .container = variable->container ? variable->container : "",
        .variable = variable->node->name,
        .slot = "",
        .role = DTF_STORED_VARIABLE,
        .device = device - dtf_host_of(program, task),
        .spec = dtf_part_spec(variable, part),
        .whole = params->spec,
        .first_row = variable->parts[part].first_row,
        .frozen = use->frozen,
    };
    compiler->holds[task] = true;
    use->first_stored[part] = (int)program->tasks[task].stored.count;
    if (dtf_is_table(variable->node)) {
        stored.table = (dtf_keyed_form){params->dim, params->ttl, .part = part, .parts = variable->part_count};
        DTF_TRY(store_table(compiler, task, &stored, &slots, use->averaged));
    } else {
        stored.init = json_incref(params->init);
        stored.init_key = dtf_random_key(program->job->train.seed, variable->node->name);
        DTF_TRY(store_with_slots(compiler, task, &stored, &slots, use->averaged));
    }
    use->stored_count = (int)program->tasks[task].stored.count - use->first_stored[part];
    if (compiler->request.copies_best && !use->frozen)
        store_best_copies(compiler, task, stored, use->averaged);
    return DTF_OK;
}

// Workers with the same devices share one list, and in every list a variable has the same place.
static dtf_status store_mirrors(dtf_compiler *compiler) {
    dtf_program *program = compiler->program;
    const dtf_placement *placement = &program->placement;
    DTF_EACH (worker, &compiler->workers) {
        const dtf_placed_worker *twin = compiler->workers.items;
        while (!dtf_tasks_are_alike(program, twin->task, worker->task))
            twin++;
        for (int i = 0; twin == worker && i < placement->variable_count; i++) {
            const dtf_placed_variable *variable = &placement->variables[i];
            DTF_TRY(store_part(compiler, variable, 0,
                               dtf_placement_device(placement, variable->node, worker->first_device)));
        }
        program->tasks[worker->task] = (dtf_program_task){true, worker > compiler->workers.items, twin != worker,
                                                          program->tasks[twin->task].stored};
    }
    return DTF_OK;
}

static void add_change(dtf_compiler *compiler, const dtf_placed_variable *variable, dtf_change_kind kind, int values) {
    DTF_PUSH(&compiler->changes, (dtf_change){kind, variable, compiler->value_count, values});
    compiler->value_count += values;
}

static void list_changes(dtf_compiler *compiler, const dtf_placed_variable *variable) {
    const dtf_variable_use *use = dtf_use_of(compiler, variable);
    bool assigned = compiler->selection.assigned[variable->node->id];
    if (assigned)
        add_change(compiler, variable, DTF_CHANGE_ASSIGN, 0);
    if (use->increments.count)
        add_change(compiler, variable, DTF_CHANGE_INCREMENT, 1);
    if (use->count)
        add_change(compiler, variable, DTF_CHANGE_COUNT, 0);
    if (use->gradient && use->gradient->dense.node)
        add_change(compiler, variable, DTF_CHANGE_DENSE, 1);
    else if (use->gradient)
        add_change(compiler, variable, DTF_CHANGE_SPARSE, 2 * variable->part_count);
    else if (use->averaged && (assigned || use->increments.count))
        add_change(compiler, variable, DTF_CHANGE_AVERAGE, 0);
}

// Runs that share a container must agree on the task that counts its steps, so only its own variables have a say.
static void choose_leader(dtf_compiler *compiler) {
    const dtf_program *program = compiler->program;
    const dtf_placed_variable *counted = NULL;
    DTF_EACH (change, &compiler->changes)
        if (!counted && change->variable->container)
            counted = change->variable;
    compiler->counter = counted ? counted->container : "";
    compiler->leader = compiler->workers.items[0].task;
    if (program->mode == DTF_MODE_ALLREDUCE)
        return;
    for (int task = program->task_count; task-- > 0;)
        DTF_EACH (stored, &program->tasks[task].stored)
            if (!counted || strcmp(stored->container, compiler->counter) == 0)
                compiler->leader = task;
}

dtf_status dtf_plan_storage(dtf_compiler *compiler) {
    dtf_program *program = compiler->program;
    const dtf_placement *placement = &program->placement;
    bool trains = program->action == DTF_ACTION_TRAIN, export = compiler->request.export;
    bool averages = compiler->job->train.has_ema && (program->action != DTF_ACTION_FETCH || export);
    for (int i = 0; i < placement->variable_count; i++) {
        const dtf_placed_variable *variable = &placement->variables[i];
        const dtf_variable_params *params = variable->node->params;
        dtf_variable_use *use = &compiler->uses[variable->node->id];
        use->averaged = averages && params->trainable && params->spec.dtype == DTF_FLOAT32;
        use->first_stored = DTF_NEW_ARRAY(int, variable->part_count);
        bool stored = !variable->mirrored && (trains || export || compiler->used[variable->node->id]);
        for (int part = 0; stored && part < variable->part_count; part++)
            DTF_TRY(store_part(compiler, variable, part, variable->parts[part].device));
        if (trains)
            list_changes(compiler, variable);
    }
    if (program->mode == DTF_MODE_ALLREDUCE)
        DTF_TRY(store_mirrors(compiler));
    choose_leader(compiler);
    DTF_EACH (feed, &compiler->feeds) {
        int device = dtf_placement_device(placement, feed->output.node, compiler->workers.items[0].first_device);
        feed->stored =
            dtf_store_tensor(program, DTF_STORED_FEED, feed->name, &feed->spec, dtf_task_of(program, device));
    }
    return DTF_OK;
}
