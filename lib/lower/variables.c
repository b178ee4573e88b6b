#include "lower/variables.h"

#include <inttypes.h>

#include "ops/ops.h"

static const dtf_placed_variable *placed(const dtf_emitter *emitter, const dtf_node *variable) {
    return dtf_placement_variable(&emitter->program->placement, variable);
}

static bool is_assigned(const dtf_emitter *emitter, const dtf_placed_variable *variable) {
    return emitter->selection->assigned[variable->node->id];
}

static bool is_shared(const dtf_emitter *emitter, const dtf_placed_variable *variable) {
    const dtf_routine *routine = emitter->routine;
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

static int part_of_piece(const dtf_placed_variable *variable, int worker, int piece) {
    return variable->mirrored ? worker : piece;
}

dtf_output dtf_read_part(dtf_emitter *emitter, const dtf_placed_variable *variable, int part, const char *slot) {
    dtf_output *read = dtf_emit_memo(emitter, "read %d %d %s", variable->node->id, part, slot);
    if (read->node)
        return *read;
    const dtf_node *origin = emitter->builder.origin;
    dtf_stored stored = dtf_stored_part(emitter->program, variable, part, slot);
    dtf_emit_for(emitter, variable->node);
    *read = dtf_emit_read(emitter, &stored, is_shared(emitter, variable));
    dtf_emit_for(emitter, origin);
    dtf_emit_describe(emitter, *read, "variable \"%s\"", variable->parts[part].name);
    if (read->node)
        emitter->notes.items[read->node->id].once = only_reads(emitter, variable);
    return *read;
}

// Evaluation and prediction use the moving average.
static dtf_output read_for_use(dtf_emitter *emitter, const dtf_placed_variable *variable, int part) {
    bool average = only_reads(emitter, variable) && emitter->compiler->uses[variable->node->id].averaged;
    return dtf_read_part(emitter, variable, part, average ? "ema" : "");
}

static dtf_output snapshot(dtf_emitter *emitter, const dtf_placed_variable *variable, int part) {
    dtf_output *copy = dtf_emit_memo(emitter, "snapshot %d %d", variable->node->id, part);
    if (!copy->node)
        *copy = dtf_emit_detached(emitter, read_for_use(emitter, variable, part));
    return *copy;
}

static dtf_output *result_of(dtf_emitter *emitter, const dtf_node *assignment, int part) {
    return dtf_emit_memo(emitter, "assigned %d %d", assignment->id, part);
}

static dtf_output *last_result(dtf_emitter *emitter, const dtf_placed_variable *variable, int part) {
    return dtf_emit_memo(emitter, "last %d %d", variable->node->id, part);
}

static dtf_output read_piece(dtf_emitter *emitter, const dtf_placed_variable *variable, int part, int task) {
    bool local = dtf_task_of(emitter->program, variable->parts[part].device) == task;
    bool exposed = local && dtf_piece_count(variable) == 1 && is_shared(emitter, variable);
    if (exposed || (is_assigned(emitter, variable) && !is_staged(emitter, variable)))
        return snapshot(emitter, variable, part);
    return read_for_use(emitter, variable, part);
}

dtf_output dtf_read_whole(dtf_emitter *emitter, const dtf_node *node, const dtf_node *assignment, int worker,
                          int device) {
    const dtf_placed_variable *variable = placed(emitter, node);
    int task = dtf_task_of(emitter->program, device);
    dtf_output *whole = dtf_emit_memo(emitter, "whole %d %d %d", (assignment ? assignment : node)->id,
                                      part_of_piece(variable, worker, 0), task);
    if (whole->node)
        return *whole;
    const dtf_node *origin = emitter->builder.origin;
    dtf_emit_for(emitter, node);
    DTF_AUTO_FREE dtf_outputs pieces = {0};
    for (int piece = 0; piece < dtf_piece_count(variable); piece++) {
        int part = part_of_piece(variable, worker, piece);
        *whole = assignment ? *result_of(emitter, assignment, part) : read_piece(emitter, variable, part, task);
        if (emitter->compiler->uses[node->id].gradient)
            *whole = dtf_emit_wired(emitter, *whole, task);
        DTF_PUSH(&pieces, *whole);
    }
    if (pieces.count > 1)
        *whole = dtf_emit_assemble(emitter, task, &pieces, node->outputs);
    dtf_emit_for(emitter, origin);
    return *whole;
}

dtf_output dtf_shard_ids(dtf_emitter *emitter, const dtf_placed_variable *table, dtf_output ids, int device) {
    if (!ids.node)
        return ids;
    json_auto_t *row_counts = json_array();
    DTF_AUTO_FREE dtf_text cuts = {0};
    for (int piece = 0; piece < dtf_piece_count(table); piece++) {
        json_array_append_new(row_counts, json_integer(table->parts[piece].rows));
        dtf_text_printf(&cuts, " %" PRId64, table->parts[piece].rows);
    }
    // Tables that are cut alike share it.
    dtf_output *shards =
        dtf_emit_memo(emitter, "shard %d %d %d%s", ids.node->id, ids.port, device, dtf_text_get(&cuts));
    if (!shards->node)
        *shards = dtf_emit(emitter, device, "ShardIds", json_pack("{s:O}", "row_counts", row_counts), ids);
    dtf_emit_describe(emitter, *shards, "the ids for \"%s\"", table->node->name);
    return *shards;
}

void dtf_lower_lookup(dtf_emitter *emitter, const dtf_node *node, int worker, int device, dtf_node_def *def,
                      dtf_outputs *inputs) {
    const dtf_placed_variable *table = placed(emitter, node);
    dtf_output ids = inputs->items[0];
    int first = part_of_piece(table, worker, 0);
    if (dtf_piece_count(table) == 1 && table->parts[first].device == device) {
        inputs->items[0] = read_for_use(emitter, table, first);
        DTF_PUSH(inputs, ids);
        return;
    }
    def->op = dtf_op_find("StitchRows");
    dtf_output shards = inputs->items[0] = dtf_shard_ids(emitter, table, ids, device);
    for (int piece = 0; piece < dtf_piece_count(table); piece++) {
        int part = part_of_piece(table, worker, piece);
        dtf_output rows = dtf_emit(emitter, table->parts[part].device, "EmbeddingLookup", NULL,
                                   read_for_use(emitter, table, part), dtf_port(shards, 1 + piece));
        dtf_emit_describe(emitter, rows, "rows of \"%s\"", table->parts[part].name);
        DTF_PUSH(inputs, rows);
    }
}

dtf_output dtf_cut_for_part(dtf_emitter *emitter, dtf_output whole, const dtf_placed_variable *variable, int part) {
    dtf_spec spec = dtf_spec_of(whole);
    if (dtf_piece_count(variable) == 1 || !spec.shape.rank)
        return whole;
    int64_t offset = variable->parts[part].first_row * dtf_spec_row_bytes(&spec);
    spec.shape.dims[0] = variable->parts[part].rows;
    return dtf_emit_window(emitter, whole, offset, &spec);
}

// Cutting a value into parts would hide that it has too many rows.
static void check_assigned_shape(dtf_emitter *emitter, const dtf_node *assignment, dtf_output value) {
    dtf_spec found = dtf_spec_of(value);
    if (!emitter->builder.status && found.shape.rank && !dtf_shape_equal(&found.shape, &assignment->outputs[0].shape))
        emitter->builder.status =
            dtf_invalid("node \"%s\" (%s): expected a value of %s, found %s", assignment->name, assignment->op->name,
                        dtf_spec_text(assignment->outputs).chars, dtf_spec_text(&found).chars);
}

void dtf_assign(dtf_emitter *emitter, const dtf_node *assignment, dtf_output value, const dtf_nodes *after) {
    const dtf_placed_variable *variable = placed(emitter, assignment->inputs[0].node);
    check_assigned_shape(emitter, assignment, value);
    value = dtf_emit_detached(emitter, value);
    for (int index = 0; index < dtf_stored_part_count(emitter->compiler, variable); index++) {
        int part = dtf_stored_part_at(emitter->compiler, variable, index);
        dtf_output copy = snapshot(emitter, variable, part), *last = last_result(emitter, variable, part);
        DTF_AUTO_FREE dtf_nodes earlier = {0};
        DTF_EACH (node, after)
            DTF_PUSH(&earlier, *node);
        DTF_PUSH(&earlier, last->node ? last->node : copy.node);
        dtf_output inputs[] = {is_staged(emitter, variable) ? copy : dtf_read_part(emitter, variable, part, ""),
                               dtf_cut_for_part(emitter, value, variable, part)};
        *last = dtf_emit_from(emitter, variable->parts[part].device, assignment->op->name, NULL, inputs, 2, &earlier);
        *result_of(emitter, assignment, part) = *last;
    }
}

void dtf_wait_for_assignment(dtf_emitter *emitter, const dtf_node *assignment, int worker, dtf_nodes *after) {
    const dtf_placed_variable *variable = placed(emitter, assignment->inputs[0].node);
    for (int piece = 0; piece < dtf_piece_count(variable); piece++)
        DTF_PUSH(after, result_of(emitter, assignment, part_of_piece(variable, worker, piece))->node);
}

dtf_output dtf_staged_value(dtf_emitter *emitter, const dtf_placed_variable *variable, int part) {
    return is_staged(emitter, variable) ? *last_result(emitter, variable, part) : (dtf_output){0};
}
