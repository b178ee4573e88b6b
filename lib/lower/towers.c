#include "lower/towers.h"

#include <string.h>

#include "lower/batches.h"
#include "lower/columns.h"
#include "lower/lookups.h"
#include "lower/place_nodes.h"
#include "lower/variables.h"
#include "ops/collective.h"
#include "ops/variable.h"

static const dtf_slice_note *slice_note(const dtf_towers *towers, const dtf_node *node) {
    return &towers->sliced->notes.items[node->id];
}

static dtf_scope scope_of(const dtf_towers *towers, const dtf_node *node) {
    return towers->timetable->scopes[node->id];
}

static bool is_alone(const dtf_towers *towers, const dtf_node *node) {
    return scope_of(towers, node) == DTF_SCOPE_SOLO || scope_of(towers, node) == DTF_SCOPE_TAIL;
}

// That of a Variable, an assignment, or a lookup by rows.
static const dtf_placed_variable *variable_of(const dtf_towers *towers, const dtf_node *node) {
    return dtf_placement_variable(&towers->emitter->program->placement,
                                  node->input_count ? node->inputs[0].node : node);
}

dtf_site dtf_tower_site(const dtf_towers *towers, const dtf_tower *tower, const dtf_node *node) {
    const dtf_emitter *emitter = towers->emitter;
    node = dtf_node_is(node, "ListMask") ? node->inputs[0].node : node;
    const dtf_placement *placement = &emitter->program->placement;
    bool follows = dtf_placement_follows_replica(placement, node);
    if (follows && scope_of(towers, node) == DTF_SCOPE_TAIL && !emitter->independent)
        return dtf_task_site(emitter, emitter->routine->leader);
    dtf_site site = tower->site,
             placed = dtf_device_site(emitter, dtf_placement_device(placement, node, tower->device));
    site.task = follows ? site.task : placed.task;
    site.device = placed.device;
    if (dtf_reads_batch(node) && emitter->program->job->train.replication == DTF_IN_GRAPH)
        site.task = dtf_reader_of(emitter->compiler, node, emitter->compiler->workers.items);
    return slice_note(towers, node)->per_slice ? site : dtf_outside_loop(site);
}

// --- Values

static dtf_output read_feed(dtf_emitter *emitter, int number) {
    const dtf_feed *feed = &emitter->compiler->feeds.items[number];
    dtf_output *read = dtf_emit_memo(emitter, "feed", number);
    if (!read->node) {
        const dtf_node *origin = emitter->builder.origin;
        dtf_emit_for(emitter, feed->output.node);
        *read = dtf_emit_read(emitter, dtf_task_site(emitter, feed->stored.task), feed->stored.index, 1, &feed->spec,
                              false);
        dtf_emit_for(emitter, origin);
    }
    return *read;
}

static int64_t most_examples(const dtf_emitter *emitter, dtf_site site) {
    return dtf_slice_examples(&emitter->routine->slicing, 0, site.tower, site.towers).count;
}

// A Part's or Blank's, with the size that it has in this tower.
static json_t *part_attrs(const dtf_emitter *emitter, const dtf_node *node, dtf_site site) {
    const dtf_part_params *params = node->params;
    dtf_spec spec = params->spec.parsed;
    if (params->rows)
        spec.shape.dims[params->axis] = params->rows * most_examples(emitter, site);
    return dtf_attrs_with(node->attrs, "spec", dtf_spec_to_json(&spec));
}

dtf_output dtf_recall(dtf_emitter *emitter, dtf_output value, int loop) {
    dtf_site site = dtf_site_of(emitter, value);
    if (!site.loop || !loop || site.loop == loop)
        return value;
    dtf_output *recalled = dtf_emit_memo(emitter, "recall", value.node->id, value.port, loop);
    if (!recalled->node) {
        dtf_output held = dtf_emit(emitter, site, "Hold", NULL, value);
        site.loop = loop;
        *recalled = dtf_emit(emitter, site, "Recall", NULL, held);
    }
    return *recalled;
}

static const dtf_tower *tower_with(const dtf_towers *towers, const dtf_tower *tower, const dtf_node *node) {
    if (is_alone(towers, node))
        return &towers->solo;
    return tower == &towers->solo ? towers->of_role[towers->emitter->first_role] : tower;
}

dtf_output dtf_tower_value(const dtf_towers *towers, const dtf_tower *tower, dtf_output value, dtf_site site) {
    dtf_emitter *emitter = towers->emitter;
    const dtf_node *node = value.node;
    const dtf_slice_note *note = slice_note(towers, node);
    if (note->feed)
        return read_feed(emitter, note->feed - 1);
    if (dtf_is_variable(node) || dtf_is_assignment(node))
        return dtf_read_whole(emitter, variable_of(towers, node), node->input_count ? node : NULL, site);
    // It has no data that could travel, so each reader gets its own.
    if (dtf_node_is(node, "Blank")) {
        site = note->per_slice ? site : dtf_outside_loop(site);
        dtf_output outline =
            node->input_count ? dtf_tower_value(towers, tower, node->inputs[0], site) : (dtf_output){0};
        return dtf_emit_from(emitter, site, "Blank", part_attrs(emitter, node, site), &outline,
                             (size_t)node->input_count, NULL);
    }
    dtf_output copy = tower_with(towers, tower, node)->copies[node->id];
    return dtf_recall(emitter, dtf_port(copy, copy.port + value.port), site.loop);
}

dtf_output dtf_tower_root(const dtf_towers *towers, const dtf_tower *tower, dtf_output root) {
    return dtf_tower_value(towers, tower, root,
                           dtf_tower_site(towers, tower_with(towers, tower, root.node), root.node));
}

// --- Collectives

const char dtf_gradient_reason[] = "an update is by the whole batch's gradient";

bool dtf_needs_collective(const dtf_emitter *emitter) {
    return emitter->routine->slicing.slices > 1;
}

static const char *kind_of(const dtf_node *collective) {
    const char *by = ((const dtf_collective_params *)collective->params)->by;
    if (dtf_node_is(collective, "GatherSlices"))
        return "gather";
    return !by || strcmp(by, "AddN") == 0 ? "sum" : strcmp(by, "Maximum") == 0 ? "maximum" : "merge";
}

dtf_output dtf_emit_collective(dtf_emitter *emitter, dtf_site site, const char *op, json_t *attrs,
                               const dtf_outputs *values, const char *why) {
    dtf_program *program = emitter->program;
    if (emitter->independent)
        json_object_set_new(attrs, "own", json_true());
    dtf_output result = dtf_emit_from(emitter, dtf_outside_loop(site), op, attrs, values->items, values->count, NULL);
    if (!result.node)
        return result;
    dtf_note_of(emitter, result.node)->what = dtf_note_of(emitter, values->items[0].node)->what;
    if (emitter->routine == program->routines.items && site.role <= 0) {
        const char *to = site.role == DTF_NO_ROLE ? program->topology->tasks.items[site.task].name
                         : emitter->independent   ? "the slices' own worker"
                                                  : "every worker";
        bool of_gradient = dtf_note_of(emitter, values->items[0].node)->kind == DTF_NODE_GRADIENT;
        const char *format = why == dtf_gradient_reason ? "%s/grad" : of_gradient ? "gradients/%s" : "%s";
        const char *tensor = dtf_arena_format(&program->arena, format, dtf_node_label(result.node));
        DTF_PUSH(&program->collectives,
                 (dtf_collective_note){kind_of(result.node), tensor, to, why,
                                       dtf_spec_bytes(&result.node->outputs[result.node->output_count - 1])});
    }
    return result;
}

static dtf_output join_towers(const dtf_towers *towers, int role, const dtf_node *collective) {
    dtf_emitter *emitter = towers->emitter;
    const dtf_collective_params *params = collective->params;
    DTF_AUTO_FREE dtf_outputs values = {0};
    for (int i = 0; i < emitter->roles.items[role].towers; i++)
        DTF_PUSH(&values, dtf_tower_root(towers, &towers->of_role[role][i], collective->inputs[0]));
    DTF_ASSUME(values.count > 0);
    dtf_output joined = values.items[0];
    dtf_site host = dtf_on_host(dtf_site_of(emitter, joined));
    if (values.count > 1 && !params->by)
        return dtf_emit_from(emitter, host, "Concat", json_pack("{s:i}", "axis", 0), values.items, values.count, NULL);
    if (params->by && strcmp(params->by, "AddN") == 0)
        return dtf_emit_sum(emitter, &values);
    for (size_t i = 1; i < values.count; i++)
        joined = dtf_emit(emitter, host, params->by, json_incref(params->with), joined, values.items[i]);
    return joined;
}

static const char *reason_for(const dtf_towers *towers, const dtf_node *collective) {
    const dtf_node *reader = slice_note(towers, collective)->needed_by;
    dtf_arena *arena = &towers->emitter->program->arena;
    if (!reader)
        return "its value for the whole batch is wanted";
    bool own = dtf_node_origin(reader) == collective->origin;
    return dtf_arena_format(arena, "%s\"%s\" (%s) %s",
                            reader->id >= towers->emitter->compiler->forward_count ? "the gradient of " : "",
                            reader->name, dtf_node_op_name(dtf_node_origin(reader)),
                            own ? "is of the whole batch" : "needs it for the whole batch");
}

static dtf_output finish_collective(const dtf_towers *towers, dtf_site site, const dtf_node *collective,
                                    const dtf_outputs *values) {
    dtf_emitter *emitter = towers->emitter;
    json_t *attrs = collective->attrs ? json_copy(collective->attrs) : json_object();
    if (towers->sliced->varies)
        json_object_set_new(attrs, "shrinks", json_true());
    if (dtf_needs_collective(emitter))
        return dtf_emit_collective(emitter, site, collective->op->name, attrs, values, reason_for(towers, collective));
    json_decref(attrs);
    return values->items[0];
}

static void emit_collective(dtf_towers *towers, const dtf_node *node) {
    dtf_emitter *emitter = towers->emitter;
    DTF_AUTO_FREE dtf_outputs values = {0};
    for (int role = emitter->first_role; role < emitter->first_role + emitter->role_count; role++)
        DTF_PUSH(&values, join_towers(towers, role, node));
    DTF_ASSUME(values.count > 0);
    // A replica's own slices are joined where they were made.
    dtf_site source = dtf_outside_loop(dtf_site_of(emitter, values.items[0]));
    if (is_alone(towers, node)) {
        dtf_site site = emitter->independent ? source : dtf_task_site(emitter, emitter->routine->leader);
        towers->solo.copies[node->id] = finish_collective(towers, dtf_on_host(site), node, &values);
        return;
    }
    for (int role = emitter->first_role; role < emitter->first_role + emitter->role_count; role++) {
        dtf_site site = emitter->independent ? source : towers->of_role[role]->site;
        dtf_output result = finish_collective(towers, dtf_on_host(site), node, &values);
        for (int i = 0; i < emitter->roles.items[role].towers; i++)
            towers->of_role[role][i].copies[node->id] = result;
    }
}

// --- Other nodes

static void add_controls(const dtf_towers *towers, const dtf_tower *tower, const dtf_node *node, dtf_nodes *after) {
    for (int i = 0; i < node->after_count; i++) {
        const dtf_node *earlier = node->after[i];
        if (dtf_is_assignment(earlier))
            dtf_wait_for_assignment(towers->emitter, variable_of(towers, earlier), earlier, tower->site.role, after);
        else
            DTF_PUSH(after, tower_with(towers, tower, earlier)->copies[earlier->id].node);
    }
}

// The product is the same for every slice, so it stays out of the loop.
static dtf_output emit_share(dtf_emitter *emitter, dtf_output whole, dtf_site site) {
    dtf_site outside = dtf_outside_loop(site);
    double pieces = (double)emitter->routine->slicing.slices * site.towers;
    dtf_output factor =
        dtf_emit_from(emitter, outside, "Const", json_pack("{s:f}", "value", 1 / pieces), NULL, 0, NULL);
    dtf_output share = dtf_emit(emitter, outside, "Mul", NULL, whole, factor);
    return site.loop ? dtf_emit(emitter, site, "Identity", NULL, share) : share;
}

static void emit_copy(const dtf_towers *towers, const dtf_tower *tower, const dtf_node *node, int loop) {
    dtf_emitter *emitter = towers->emitter;
    const dtf_slice_note *note = slice_note(towers, node);
    dtf_site site = dtf_tower_site(towers, tower, node);
    site.loop = loop;
    DTF_AUTO_FREE dtf_outputs inputs = {0};
    DTF_AUTO_FREE dtf_nodes after = {0};
    for (int i = note->by_rows; i < node->input_count && !dtf_reads_batch(node); i++)
        DTF_PUSH(&inputs, dtf_tower_value(towers, tower, node->inputs[i], site));
    add_controls(towers, tower, node, &after);
    if (dtf_node_is(node, "Share") && inputs.count) {
        tower->copies[node->id] = emit_share(emitter, inputs.items[0], site);
        return;
    }
    dtf_node_def def = {.op = node->op};
    if (note->by_rows && inputs.count) {
        dtf_lower_lookup(emitter, variable_of(towers, node), site, &def, &inputs);
    } else if (dtf_reads_batch(node)) {
        def.op = emitter->builder.graph->find_op("Batch");
        def.attrs = dtf_batch_attrs(emitter, node, most_examples(emitter, site));
    } else {
        def.attrs = dtf_node_is(node, "Part") ? part_attrs(emitter, node, site) : json_incref(node->attrs);
    }
    def.inputs = inputs.items;
    def.input_count = (int)inputs.count;
    def.after = after.items;
    def.after_count = (int)after.count;
    dtf_node *copy = tower->copies[node->id].node = dtf_emit_node(emitter, site, def);
    if (copy) {
        dtf_note_of(emitter, copy)->kind = note->kind;
        dtf_note_of(emitter, copy)->in_turn = true;
    }
}

static void emit_row_gradient(const dtf_towers *towers, const dtf_tower *tower, const dtf_node *node, int loop) {
    dtf_emitter *emitter = towers->emitter;
    dtf_site site = dtf_tower_site(towers, tower, node);
    site.loop = loop;
    const dtf_placed_variable *table =
        dtf_placement_variable(&emitter->program->placement, slice_note(towers, node)->table);
    DTF_AUTO_FREE dtf_outputs inputs = {0};
    for (int i = 0; i < node->input_count; i++)
        DTF_PUSH(&inputs, dtf_tower_value(towers, tower, node->inputs[i], site));
    bool has_all_ids = !slice_note(towers, node->inputs[0].node)->per_slice;
    double share = has_all_ids ? 1 / ((double)emitter->routine->slicing.slices * DTF_MAX(site.towers, 1)) : 1;
    tower->row_gradients[node->id] = dtf_emit_row_gradient(emitter, table, site, &inputs, share);
}

static void emit_assignment(const dtf_towers *towers, const dtf_node *node) {
    const dtf_placed_variable *variable = variable_of(towers, node);
    DTF_AUTO_FREE dtf_nodes after = {0};
    add_controls(towers, &towers->solo, node, &after);
    dtf_output value =
        dtf_tower_value(towers, &towers->solo, node->inputs[1], dtf_tower_site(towers, &towers->solo, node));
    dtf_assign(towers->emitter, variable, node, value, &after);
}

static void take_turn(dtf_towers *towers, const dtf_turn *turn) {
    dtf_emitter *emitter = towers->emitter;
    const dtf_node *node = turn->node;
    dtf_emit_for(emitter, node);
    if (dtf_is_variable(node) || dtf_node_is(node, "Blank"))
        return;
    if (node->op->flags & DTF_OP_COLLECTIVE) {
        emit_collective(towers, node);
    } else if (dtf_is_assignment(node)) {
        emit_assignment(towers, node);
    } else if (is_alone(towers, node)) {
        emit_copy(towers, &towers->solo, node, 0);
    } else {
        for (int role = emitter->first_role; role < emitter->first_role + emitter->role_count; role++)
            for (int i = 0; i < emitter->roles.items[role].towers && !emitter->builder.status; i++)
                (dtf_node_is(node, "RowGradient") ? emit_row_gradient : emit_copy)(towers, &towers->of_role[role][i],
                                                                                   node, turn->pass);
    }
}

static dtf_tower new_tower(const dtf_towers *towers, dtf_site site, int device) {
    dtf_arena *arena = &towers->emitter->arena;
    size_t count = towers->sliced->notes.count;
    return (dtf_tower){site, device, DTF_ARENA_ARRAY(arena, dtf_output, count),
                       DTF_ARENA_ARRAY(arena, const dtf_output *, count)};
}

dtf_towers dtf_emit_towers(dtf_emitter *emitter, const dtf_slice_graph *sliced, const dtf_timetable *timetable) {
    dtf_towers towers = {emitter, sliced, timetable,
                         .of_role = DTF_ARENA_ARRAY(&emitter->arena, dtf_tower *, emitter->roles.count)};
    for (int number = emitter->first_role; number < emitter->first_role + emitter->role_count; number++) {
        const dtf_role *role = &emitter->roles.items[number];
        towers.of_role[number] = DTF_ARENA_ARRAY(&emitter->arena, dtf_tower, role->towers);
        for (int i = 0; i < role->towers; i++) {
            dtf_site site = dtf_role_site(emitter, number, role->worker.first_device + i);
            site.tower = (short)i;
            site.towers = (short)role->towers;
            towers.of_role[number][i] = new_tower(&towers, site, role->worker.first_device + i);
        }
    }
    const dtf_tower *first = towers.of_role[emitter->first_role];
    towers.solo =
        new_tower(&towers, emitter->independent ? first->site : dtf_device_site(emitter, first->device), first->device);
    for (size_t i = 0; i < timetable->turns.count && !emitter->builder.status; i++)
        take_turn(&towers, &timetable->turns.items[i]);
    return towers;
}
