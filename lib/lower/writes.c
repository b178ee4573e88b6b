#include "lower/writes.h"

#include "lower/variables.h"
#include "ops/optimizer.h"

static bool has_gradient(const dtf_update *update) {
    return update->kind == DTF_UPDATE_DENSE || update->kind == DTF_UPDATE_SPARSE;
}

static bool moves_average(const dtf_emitter *emitter, const dtf_update *update) {
    return (has_gradient(update) || update->kind == DTF_UPDATE_AVERAGE) &&
           emitter->compiler->uses[update->variable->node->id].averaged;
}

static dtf_optimizer optimizer_of(const dtf_update *update) {
    dtf_optimizer optimizer;
    dtf_status_free(dtf_optimizer_parse(update->rule, &optimizer)); // it passed when the job was parsed
    return optimizer;
}

static void read_state(dtf_emitter *emitter, dtf_write *write) {
    const dtf_placed_variable *variable = write->update->variable;
    DTF_PUSH(&write->state, dtf_read_part(emitter, variable, write->part, ""));
    if (has_gradient(write->update)) {
        dtf_optimizer optimizer = optimizer_of(write->update);
        dtf_slot slots[DTF_MAX_SLOTS];
        for (int i = 0, count = dtf_optimizer_slots(&optimizer, slots); i < count; i++)
            DTF_PUSH(&write->state, dtf_read_part(emitter, variable, write->part, slots[i].name));
    }
    if (moves_average(emitter, write->update))
        DTF_PUSH(&write->state, dtf_read_part(emitter, variable, write->part, "ema"));
}

void dtf_writes_add(dtf_emitter *emitter, dtf_writes *writes, const dtf_update *update, int part, int64_t offset,
                    dtf_outputs values) {
    const dtf_variable_part *placed = &update->variable->parts[part];
    dtf_output staged = dtf_staged_value(emitter, update->variable, part);
    if (update->kind == DTF_UPDATE_ASSIGN && !staged.node)
        return;
    dtf_write write = {update, part, dtf_task_of(emitter->program, placed->device), offset, .values = values};
    dtf_emit_for(emitter, update->variable->node);
    read_state(emitter, &write);
    if (update->kind == DTF_UPDATE_ASSIGN)
        DTF_PUSH(&write.values, staged);
    else if (update->kind == DTF_UPDATE_AVERAGE)
        DTF_PUSH(&write.values, dtf_emit(emitter, placed->device, "ZerosLike", NULL, write.state.items[0]));
    else if (update->kind == DTF_UPDATE_SPARSE)
        dtf_emit_merge_rows(emitter, placed->device, &write.values, placed->rows);
    else
        dtf_emit_shorten_sum(emitter, placed->device, &write.values);
    DTF_PUSH(&writes->list, write);
}

void dtf_slice_for_part(dtf_emitter *emitter, const dtf_slice *slice, const dtf_update *update, int part,
                        dtf_outputs *values) {
    const dtf_output *own = &slice->values[update->first_value];
    dtf_emit_for(emitter, update->variable->node);
    if (update->kind == DTF_UPDATE_SPARSE) {
        own += update->variable->mirrored ? 0 : 2 * part;
        DTF_PUSH(values, own[0]);
        DTF_PUSH(values, own[1]);
    } else if (update->value_count) {
        DTF_PUSH(values, dtf_cut_for_part(emitter, *own, update->variable, part));
    }
}

dtf_output dtf_value_over_wire(dtf_emitter *emitter, const dtf_update *update, dtf_output value, int task) {
    return update->kind == DTF_UPDATE_DENSE ? dtf_emit_wired(emitter, value, task) : value;
}

static void set_clip_value(const dtf_emitter *emitter, json_t *attrs) {
    double limit = emitter->program->job->train.clip_value;
    if (limit > 0)
        json_object_set_new(attrs, "clip_value", json_real(limit));
}

// Returns the sum of squares of the gradient, which becomes the write's last value.
static dtf_output prepare(dtf_emitter *emitter, dtf_write *write) {
    bool sparse = write->update->kind == DTF_UPDATE_SPARSE;
    DTF_AUTO_FREE dtf_outputs inputs = {0};
    DTF_PUSH(&inputs, write->state.items[0]);
    DTF_EACH (value, &write->values)
        DTF_PUSH(&inputs, *value);
    json_t *attrs = json_pack("{s:f}", "l2", optimizer_of(write->update).l2);
    set_clip_value(emitter, attrs);
    dtf_emit_for(emitter, write->update->variable->node);
    dtf_output prepared =
        dtf_emit_from(emitter, write->update->variable->parts[write->part].device,
                      sparse ? "PrepareRows" : "PrepareGradient", attrs, inputs.items, inputs.count, NULL);
    dtf_emit_describe(emitter, prepared, "the norm of the gradient of \"%s\"", write->update->variable->node->name);
    write->values.count = sparse;
    DTF_PUSH(&write->values, prepared);
    return dtf_port(prepared, 1);
}

void dtf_writes_clip(dtf_emitter *emitter, dtf_writes *writes, int task) {
    double norm = emitter->program->job->train.clip_global_norm;
    DTF_AUTO_FREE dtf_outputs squares = {0};
    DTF_EACH (write, &writes->list)
        if (norm > 0 && has_gradient(write->update))
            DTF_PUSH(&squares, prepare(emitter, write));
    if (!squares.count)
        return;
    dtf_emit_for(emitter, NULL);
    writes->scale = dtf_emit_from(emitter, dtf_meeting_device(emitter, task, &squares), "ClipScale",
                                  json_pack("{s:f}", "clip_norm", norm), squares.items, squares.count, NULL);
    dtf_emit_describe(emitter, writes->scale, "the global norm");
}

void dtf_writes_inputs(const dtf_writes *writes, int task, dtf_nodes *after) {
    DTF_EACH (write, &writes->list) {
        if (write->task != task)
            continue;
        DTF_EACH (input, &write->state)
            DTF_PUSH(after, input->node);
        DTF_EACH (input, &write->values)
            DTF_PUSH(after, input->node);
    }
}

static json_t *attrs_of(const dtf_emitter *emitter, const dtf_write *write, bool scaled) {
    json_t *attrs = json_object();
    if (has_gradient(write->update)) {
        json_object_set(attrs, "optimizer", write->update->rule);
        json_object_set_new(attrs, "scaled", json_boolean(scaled));
        json_object_set_new(attrs, "prepared", json_boolean(scaled));
        set_clip_value(emitter, attrs);
    } else if (write->update->kind == DTF_UPDATE_AVERAGE) {
        json_object_set_new(attrs, "optimizer", json_pack("{s:s, s:i}", "type", "sgd", "learning_rate", 1));
    }
    if (moves_average(emitter, write->update))
        json_object_set_new(attrs, "ema_decay", json_real(emitter->program->job->train.ema_decay));
    if (write->offset)
        json_object_set_new(attrs, "offset", json_integer(write->offset));
    return attrs;
}

static dtf_node *emit_write(dtf_emitter *emitter, const dtf_write *write, dtf_output scale, const dtf_nodes *after) {
    static const char *const ops[] = {
        [DTF_UPDATE_ASSIGN] = "Assign",    [DTF_UPDATE_DENSE] = "Apply",
        [DTF_UPDATE_SPARSE] = "ApplyRows", [DTF_UPDATE_INCREMENT] = "ApplyIncrement",
        [DTF_UPDATE_AVERAGE] = "Apply",
    };
    bool scaled = scale.node && has_gradient(write->update);
    DTF_AUTO_FREE dtf_outputs inputs = {0};
    DTF_EACH (input, &write->state)
        DTF_PUSH(&inputs, *input);
    if (scaled)
        DTF_PUSH(&inputs, scale);
    DTF_EACH (input, &write->values)
        DTF_PUSH(&inputs, *input);
    dtf_emit_for(emitter, write->update->variable->node);
    return dtf_emit_from(emitter, write->update->variable->parts[write->part].device, ops[write->update->kind],
                         attrs_of(emitter, write, scaled), inputs.items, inputs.count, after)
        .node;
}

void dtf_writes_emit(dtf_emitter *emitter, const dtf_writes *writes, int task, dtf_node *gate, dtf_nodes *made) {
    const dtf_update *current = NULL;
    size_t first_of_variable = made->count;
    DTF_AUTO_FREE dtf_nodes after = {0};
    DTF_EACH (write, &writes->list) {
        if (write->task != task)
            continue;
        // The updates of one variable take effect in turn.
        if (write->update != current) {
            if (!current || current->variable != write->update->variable)
                first_of_variable = made->count;
            after.count = 0;
            DTF_PUSH(&after, gate);
            for (size_t i = first_of_variable; i < made->count; i++)
                DTF_PUSH(&after, made->items[i]);
            current = write->update;
        }
        DTF_PUSH(made, emit_write(emitter, write, writes->scale, &after));
    }
}

static dtf_node *emit_commit(dtf_emitter *emitter, const dtf_writes *writes, int task, dtf_nodes *after) {
    dtf_writes_inputs(writes, task, after);
    DTF_PUSH(after, writes->scale.node);
    return dtf_emit_after(emitter, task, "NoOp", after);
}

static dtf_node *write_and_advance(dtf_emitter *emitter, const dtf_writes *writes, int task, dtf_node *commit) {
    DTF_AUTO_FREE dtf_nodes made = {0};
    dtf_writes_emit(emitter, writes, task, commit, &made);
    DTF_PUSH(&made, commit);
    dtf_node *advance = dtf_emit_after(emitter, task, "Advance", &made);
    dtf_emit_describe(emitter, (dtf_output){advance, 0}, "the end of the update");
    return advance;
}

dtf_node *dtf_writes_commit_on(dtf_emitter *emitter, const dtf_writes *writes, int task, dtf_nodes *after) {
    return write_and_advance(emitter, writes, task, emit_commit(emitter, writes, task, after));
}

void dtf_writes_commit(dtf_emitter *emitter, dtf_writes *writes, dtf_node *report, dtf_nodes *advances) {
    int leader = emitter->routine->leader, task_count = (int)emitter->program->topology->tasks.count;
    dtf_writes_clip(emitter, writes, leader);
    DTF_AUTO_FREE dtf_nodes votes = {0};
    DTF_AUTO_FREE dtf_nodes after = {0};
    DTF_PUSH(&votes, report);
    for (int task = 0; task < task_count; task++) {
        if (task == leader || !emitter->compiler->holds[task])
            continue;
        after.count = 0;
        dtf_writes_inputs(writes, task, &after);
        dtf_node *ready = dtf_emit_after(emitter, task, "NoOp", &after);
        dtf_emit_describe(emitter, (dtf_output){ready, 0}, "word that its gradients have arrived");
        DTF_PUSH(&votes, ready);
    }
    dtf_node *commit = emit_commit(emitter, writes, leader, &votes);
    dtf_emit_describe(emitter, (dtf_output){commit, 0}, "the go-ahead for the update");
    for (int task = 0; task < task_count; task++) {
        after.count = 0;
        DTF_PUSH(&after, commit);
        if (task == leader)
            DTF_PUSH(advances, write_and_advance(emitter, writes, task, commit));
        else if (emitter->compiler->holds[task])
            DTF_PUSH(advances, dtf_writes_commit_on(emitter, writes, task, &after));
    }
}

void dtf_writes_free(dtf_writes *writes) {
    DTF_EACH (write, &writes->list) {
        free(write->state.items);
        free(write->values.items);
    }
    free(writes->list.items);
}
