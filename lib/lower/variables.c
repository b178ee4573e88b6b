#include "lower/variables.h"

#include "lower/place_nodes.h"
#include "lower/storage.h"

static bool is_assigned(const dtf_emitter *emitter, const dtf_placed_variable *variable) {
    return emitter->selection->assigned[variable->node->id];
}

static bool is_frozen(const dtf_emitter *emitter, const dtf_placed_variable *variable) {
    return dtf_use_of(emitter->compiler, variable)->frozen;
}

static bool is_shared(const dtf_emitter *emitter, const dtf_placed_variable *variable) {
    const dtf_routine *routine = emitter->routine;
    if (is_frozen(emitter, variable))
        return false;
    return variable->container || (routine->pacing != DTF_PACING_LOCKSTEP &&
                                   (routine->action == DTF_ACTION_TRAIN || is_assigned(emitter, variable)));
}

static bool is_staged(const dtf_emitter *emitter, const dtf_placed_variable *variable) {
    return emitter->routine->action == DTF_ACTION_TRAIN && !is_shared(emitter, variable);
}

static bool only_reads(const dtf_emitter *emitter, const dtf_placed_variable *variable) {
    dtf_action action = emitter->routine->action;
    return (action == DTF_ACTION_EVAL || action == DTF_ACTION_PREDICT) && !is_assigned(emitter, variable);
}

// The one number that stands for all roles which reach the same copy.
static int copy_for(const dtf_placed_variable *variable, int role) {
    return variable->mirrored ? DTF_MAX(role, 0) : 0;
}

dtf_site dtf_part_site(const dtf_emitter *emitter, const dtf_placed_variable *variable, int part, int role) {
    if (!variable->mirrored)
        return dtf_device_site(emitter, variable->parts[part].device);
    int copy = copy_for(variable, role), tower = emitter->roles.items[copy].worker.first_device;
    return dtf_role_site(emitter, copy, dtf_placement_device(&emitter->program->placement, variable->node, tower));
}

int64_t dtf_part_offset(const dtf_placed_variable *variable, int part) {
    return variable->parts[part].first_row * dtf_spec_row_bytes(variable->node->outputs);
}

dtf_output dtf_read_part(dtf_emitter *emitter, const dtf_placed_variable *variable, int part, int role) {
    dtf_output *read = dtf_emit_memo(emitter, "read", variable->node->id, part, copy_for(variable, role));
    if (read->node)
        return *read;
    const dtf_node *origin = emitter->builder.origin;
    const dtf_variable_use *use = dtf_use_of(emitter->compiler, variable);
    dtf_spec spec = dtf_part_spec(variable, part);
    dtf_emit_for(emitter, variable->node);
    *read = dtf_emit_read(emitter, dtf_part_site(emitter, variable, part, role), use->first_stored[part],
                          use->stored_count, &spec, is_shared(emitter, variable));
    dtf_emit_for(emitter, origin);
    if (!variable->mirrored)
        dtf_emit_describe(emitter, *read, "variable \"%s\"", variable->parts[part].name);
    if (read->node)
        dtf_note_of(emitter, read->node)->once = only_reads(emitter, variable) || is_frozen(emitter, variable);
    return *read;
}

bool dtf_reads_average(const dtf_emitter *emitter, const dtf_placed_variable *variable) {
    return only_reads(emitter, variable) && dtf_use_of(emitter->compiler, variable)->averaged;
}

dtf_output dtf_read_for_use(dtf_emitter *emitter, const dtf_placed_variable *variable, int part, int role) {
    int last = dtf_use_of(emitter->compiler, variable)->stored_count - 1;
    return dtf_port(dtf_read_part(emitter, variable, part, role), dtf_reads_average(emitter, variable) ? last : 0);
}

static dtf_output snapshot(dtf_emitter *emitter, const dtf_placed_variable *variable, int part, int role) {
    dtf_output *copy = dtf_emit_memo(emitter, "snapshot", variable->node->id, part, copy_for(variable, role));
    if (!copy->node)
        *copy = dtf_emit_detached(emitter, dtf_read_for_use(emitter, variable, part, role));
    return *copy;
}

static dtf_output *result_of(dtf_emitter *emitter, const dtf_placed_variable *variable, const dtf_node *assignment,
                             int part, int role) {
    return dtf_emit_memo(emitter, "assigned", assignment->id, part, copy_for(variable, role));
}

static dtf_output *last_result(dtf_emitter *emitter, const dtf_placed_variable *variable, int part, int role) {
    return dtf_emit_memo(emitter, "last", variable->node->id, part, copy_for(variable, role));
}

static dtf_output read_piece(dtf_emitter *emitter, const dtf_placed_variable *variable, int part, dtf_site reader) {
    bool exposed = variable->part_count == 1 && is_shared(emitter, variable) &&
                   dtf_sites_may_meet(emitter, dtf_part_site(emitter, variable, part, reader.role), reader);
    if (exposed || (is_assigned(emitter, variable) && !is_staged(emitter, variable)))
        return snapshot(emitter, variable, part, reader.role);
    return dtf_read_for_use(emitter, variable, part, reader.role);
}

dtf_output dtf_read_whole(dtf_emitter *emitter, const dtf_placed_variable *variable, const dtf_node *assignment,
                          dtf_site site) {
    site = dtf_on_host(dtf_outside_loop(site));
    dtf_output *whole =
        dtf_emit_memo(emitter, "whole", variable->node->id, assignment ? assignment->id : -1, site.role, site.task);
    if (whole->node)
        return *whole;
    const dtf_node *origin = emitter->builder.origin;
    dtf_emit_for(emitter, variable->node);
    DTF_AUTO_FREE dtf_outputs pieces = {0};
    for (int part = 0; part < variable->part_count; part++) {
        *whole = assignment ? *result_of(emitter, variable, assignment, part, site.role)
                            : read_piece(emitter, variable, part, site);
        if (dtf_use_of(emitter->compiler, variable)->gradient && !variable->mirrored)
            *whole = dtf_emit_wired(emitter, *whole, site);
        DTF_PUSH(&pieces, *whole);
    }
    if (pieces.count > 1)
        *whole = dtf_emit_assemble(emitter, site, &pieces, variable->node->outputs);
    dtf_emit_for(emitter, origin);
    return *whole;
}

static void assign_part(dtf_emitter *emitter, const dtf_placed_variable *variable, const dtf_node *assignment, int part,
                        int role, dtf_output value, const dtf_nodes *after) {
    dtf_output copy = snapshot(emitter, variable, part, role), *last = last_result(emitter, variable, part, role);
    DTF_AUTO_FREE dtf_nodes earlier = {0};
    DTF_EACH (node, after)
        DTF_PUSH(&earlier, *node);
    DTF_PUSH(&earlier, last->node ? last->node : copy.node);
    dtf_spec spec = dtf_part_spec(variable, part);
    dtf_output inputs[] = {is_staged(emitter, variable) ? copy : dtf_read_part(emitter, variable, part, role), value};
    if (dtf_spec_of(value).shape.rank)
        inputs[1] = dtf_emit_window(emitter, value, dtf_part_offset(variable, part), &spec);
    *last = dtf_emit_from(emitter, dtf_part_site(emitter, variable, part, role), assignment->op->name, NULL, inputs, 2,
                          &earlier);
    *result_of(emitter, variable, assignment, part, role) = *last;
}

void dtf_assign(dtf_emitter *emitter, const dtf_placed_variable *variable, const dtf_node *assignment, dtf_output value,
                const dtf_nodes *after) {
    value = dtf_emit_detached(emitter, value);
    // All mirrors get the first one's value, so that they cannot drift apart.
    if (variable->mirrored) {
        dtf_site first = dtf_task_site(emitter, emitter->roles.items[0].worker.task);
        value = dtf_emit_from(emitter, first, "Identity", NULL, &value, 1, after);
        for (int role = 0; role < emitter->role_count; role++)
            assign_part(emitter, variable, assignment, 0, role, value, &(dtf_nodes){0});
        return;
    }
    for (int part = 0; part < variable->part_count; part++)
        assign_part(emitter, variable, assignment, part, DTF_NO_ROLE, value, after);
}

void dtf_wait_for_assignment(dtf_emitter *emitter, const dtf_placed_variable *variable, const dtf_node *assignment,
                             int role, dtf_nodes *after) {
    for (int part = 0; part < variable->part_count; part++)
        DTF_PUSH(after, result_of(emitter, variable, assignment, part, role)->node);
}

dtf_output dtf_staged_value(dtf_emitter *emitter, const dtf_placed_variable *variable, int part, int role) {
    return is_staged(emitter, variable) ? *last_result(emitter, variable, part, role) : (dtf_output){0};
}
