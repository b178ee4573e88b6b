#include "lower/writes.h"

#include "lower/lookups.h"
#include "lower/storage.h"
#include "lower/variables.h"
#include "ops/optimizer.h"
#include "ops/variable.h"

static bool has_gradient(const dtf_change *change) {
    return change->kind == DTF_CHANGE_DENSE || change->kind == DTF_CHANGE_SPARSE;
}

static const dtf_variable_use *use_of(const dtf_emitter *emitter, const dtf_write *write) {
    return dtf_use_of(emitter->compiler, write->change->variable);
}

static bool is_table(const dtf_write *write) {
    return dtf_is_table(write->change->variable->node);
}

static json_t *new_attrs(const dtf_emitter *emitter, const dtf_write *write) {
    return is_table(write) ? dtf_admission_attrs(emitter, write->change->variable) : json_object();
}

static bool moves_average(const dtf_emitter *emitter, const dtf_write *write) {
    return (has_gradient(write->change) || write->change->kind == DTF_CHANGE_AVERAGE) &&
           use_of(emitter, write)->averaged;
}

static dtf_optimizer optimizer_of(const dtf_emitter *emitter, const dtf_write *write) {
    dtf_optimizer optimizer;
    dtf_status_free(dtf_optimizer_parse(use_of(emitter, write)->rule, &optimizer)); // it passed when the job was parsed
    return optimizer;
}

// Whether a gradient of some rows stands for the dense one.
static bool updates_every_row(const dtf_emitter *emitter, const dtf_write *write) {
    const dtf_variable_params *variable = write->change->variable->node->params;
    dtf_optimizer optimizer = optimizer_of(emitter, write);
    return optimizer.type == DTF_ADAMW || (variable->dense_updates && !optimizer.lazy);
}

static void merge_rows(dtf_emitter *emitter, dtf_write *write, int64_t rows) {
    dtf_emit_merge_rows(emitter, write->site, &write->values, rows);
    // With l2, each row has a gradient of its own, which clipping must see.
    write->by_rows = is_table(write) || !updates_every_row(emitter, write) || optimizer_of(emitter, write).l2 == 0;
    if (write->by_rows || write->values.count != 2)
        return;
    dtf_output *pair = write->values.items;
    pair[0] = dtf_emit(emitter, write->site, "EmbeddingLookupGrad", NULL, write->state, pair[0], pair[1]);
    write->values.count = 1;
}

void dtf_writes_add(dtf_emitter *emitter, dtf_writes *writes, const dtf_delivery *to, int role, int64_t offset,
                    const dtf_output *values, size_t count) {
    const dtf_change *change = to->change;
    const dtf_placed_variable *variable = change->variable;
    dtf_output staged =
        change->kind == DTF_CHANGE_ASSIGN ? dtf_staged_value(emitter, variable, to->part, role) : (dtf_output){0};
    if (change->kind == DTF_CHANGE_ASSIGN && !staged.node)
        return;
    dtf_emit_for(emitter, variable->node);
    dtf_write write = {change, dtf_part_site(emitter, variable, to->part, role), offset,
                       .state = dtf_read_part(emitter, variable, to->part, role)};
    for (size_t i = 0; i < count; i++)
        DTF_PUSH(&write.values, values[i]);
    if (change->kind == DTF_CHANGE_ASSIGN)
        DTF_PUSH(&write.values, staged);
    else if (change->kind == DTF_CHANGE_COUNT)
        DTF_PUSH(&write.values, dtf_emit_from(emitter, write.site, "Const",
                                              json_incref(use_of(emitter, &write)->count->attrs), NULL, 0, NULL));
    else if (change->kind == DTF_CHANGE_AVERAGE)
        DTF_PUSH(&write.values, dtf_emit(emitter, write.site, "ZerosLike", NULL, write.state));
    else if (change->kind == DTF_CHANGE_SPARSE)
        merge_rows(emitter, &write, dtf_part_id_limit(variable, to->part));
    if (is_table(&write) && write.values.count)
        write.reserved =
            dtf_emit(emitter, write.site, "ReserveKeys", new_attrs(emitter, &write), write.state, write.values.items[0])
                .node;
    DTF_PUSH(&writes->list, write);
}

void dtf_writes_add_delivered(dtf_emitter *emitter, dtf_writes *writes, const dtf_delivery *delivery, int role) {
    size_t count = delivery->change->kind == DTF_CHANGE_SPARSE ? 2 : (size_t)delivery->change->value_count;
    dtf_writes_add(emitter, writes, delivery, role, 0, delivery->values, count);
}

static void set_clip_value(const dtf_emitter *emitter, json_t *attrs) {
    double limit = emitter->program->job->train.clip_value;
    if (limit > 0)
        json_object_set_new(attrs, "clip_value", json_real(limit));
}

// Returns the sum of squares of the gradient, which becomes the write's last value.
static dtf_output prepare(dtf_emitter *emitter, dtf_write *write) {
    DTF_AUTO_FREE dtf_outputs inputs = {0};
    DTF_PUSH(&inputs, write->state);
    DTF_EACH (value, &write->values)
        DTF_PUSH(&inputs, *value);
    json_t *attrs = new_attrs(emitter, write);
    json_object_set_new(attrs, "l2", json_real(optimizer_of(emitter, write).l2));
    set_clip_value(emitter, attrs);
    dtf_emit_for(emitter, write->change->variable->node);
    const char *op = is_table(write) ? "PrepareKeys" : write->by_rows ? "PrepareRows" : "PrepareGradient";
    dtf_output prepared = dtf_emit_from(emitter, write->site, op, attrs, inputs.items, inputs.count, NULL);
    dtf_emit_describe(emitter, prepared, "the norm of the gradient of \"%s\"", write->change->variable->node->name);
    write->values.count = write->by_rows;
    DTF_PUSH(&write->values, prepared);
    return dtf_port(prepared, 1);
}

void dtf_writes_clip(dtf_emitter *emitter, dtf_writes *writes, dtf_site site) {
    double norm = emitter->program->job->train.clip_global_norm;
    DTF_AUTO_FREE dtf_outputs squares = {0};
    DTF_AUTO_FREE dtf_outputs of_table = {0};
    DTF_EACH (write, &writes->list) {
        if (norm <= 0 || !has_gradient(write->change))
            continue;
        dtf_outputs *list = is_table(write) ? &of_table : &squares;
        DTF_PUSH(list, prepare(emitter, write));
        if (of_table.count == (size_t)write->change->variable->part_count) {
            DTF_PUSH(&squares, dtf_emit_from(emitter, dtf_on_host(site), "JoinSquares", NULL, of_table.items,
                                             of_table.count, NULL));
            of_table.count = 0;
        }
    }
    if (!squares.count)
        return;
    dtf_emit_for(emitter, NULL);
    writes->scale = dtf_emit_from(emitter, dtf_meeting_site(emitter, site, &squares), "ClipScale",
                                  json_pack("{s:f}", "clip_norm", norm), squares.items, squares.count, NULL);
    dtf_emit_describe(emitter, writes->scale, "the global norm");
}

// Apart from the scale.
static void add_inputs(const dtf_writes *writes, int task, dtf_nodes *after) {
    DTF_EACH (write, &writes->list) {
        if (write->site.task != task)
            continue;
        DTF_PUSH(after, write->reserved ? write->reserved : write->state.node);
        DTF_EACH (input, &write->values)
            DTF_PUSH(after, input->node);
    }
}

static json_t *attrs_of(const dtf_emitter *emitter, const dtf_write *write, bool scaled) {
    json_t *attrs = new_attrs(emitter, write);
    if (has_gradient(write->change)) {
        json_object_set(attrs, "optimizer", use_of(emitter, write)->rule);
        json_object_set_new(attrs, "scaled", json_boolean(scaled));
        json_object_set_new(attrs, "prepared", json_boolean(scaled));
        set_clip_value(emitter, attrs);
    } else if (write->change->kind == DTF_CHANGE_AVERAGE) {
        json_object_set_new(attrs, "optimizer", json_pack("{s:s, s:i}", "type", "sgd", "learning_rate", 1));
    }
    if (moves_average(emitter, write))
        json_object_set_new(attrs, "ema_decay", json_real(emitter->program->job->train.ema_decay));
    if (moves_average(emitter, write) && emitter->program->job->train.ema_warmup)
        json_object_set_new(attrs, "ema_warmup", json_true());
    if (write->by_rows && updates_every_row(emitter, write))
        json_object_set_new(attrs, "every_row", json_true());
    if (write->offset)
        json_object_set_new(attrs, "offset", json_integer(write->offset));
    return attrs;
}

static const char *op_of(const dtf_write *write) {
    if (write->change->kind == DTF_CHANGE_ASSIGN)
        return "Assign";
    if (write->change->kind == DTF_CHANGE_COUNT)
        return "AssignAdd";
    if (write->change->kind == DTF_CHANGE_INCREMENT)
        return "ApplyIncrement";
    return is_table(write) ? "ApplyKeys" : write->by_rows ? "ApplyRows" : "Apply";
}

static dtf_node *emit_write(dtf_emitter *emitter, const dtf_write *write, dtf_output scale, const dtf_nodes *after) {
    bool scaled = scale.node && has_gradient(write->change);
    // A variable without a gradient has no slots.
    int stored =
        has_gradient(write->change) || moves_average(emitter, write) ? use_of(emitter, write)->stored_count : 1;
    DTF_AUTO_FREE dtf_outputs inputs = {0};
    for (int port = 0; port < stored; port++)
        DTF_PUSH(&inputs, dtf_port(write->state, port));
    if (scaled)
        DTF_PUSH(&inputs, scale);
    DTF_EACH (input, &write->values)
        DTF_PUSH(&inputs, *input);
    dtf_emit_for(emitter, write->change->variable->node);
    return dtf_emit_from(emitter, write->site, op_of(write), attrs_of(emitter, write, scaled), inputs.items,
                         inputs.count, after)
        .node;
}

void dtf_writes_emit(dtf_emitter *emitter, const dtf_writes *writes, int task, dtf_node *gate, dtf_nodes *made) {
    const dtf_change *current = NULL;
    size_t first_of_variable = made->count;
    DTF_AUTO_FREE dtf_nodes after = {0};
    DTF_EACH (write, &writes->list) {
        if (write->site.task != task)
            continue;
        // The changes of one variable take effect in turn.
        if (!current || write->change != current) {
            if (!current || current->variable != write->change->variable)
                first_of_variable = made->count;
            after.count = 0;
            DTF_PUSH(&after, gate);
            for (size_t i = first_of_variable; i < made->count; i++)
                DTF_PUSH(&after, made->items[i]);
            current = write->change;
        }
        DTF_PUSH(&after, write->reserved);
        DTF_PUSH(made, emit_write(emitter, write, writes->scale, &after));
        after.count--;
    }
}

static dtf_node *emit_commit(dtf_emitter *emitter, const dtf_writes *writes, dtf_site site, dtf_nodes *after) {
    add_inputs(writes, site.task, after);
    DTF_PUSH(after, writes->scale.node);
    return dtf_emit_after(emitter, site, "NoOp", after, "the go-ahead for the update");
}

static dtf_node *write_and_advance(dtf_emitter *emitter, const dtf_writes *writes, dtf_site site, dtf_node *commit) {
    DTF_AUTO_FREE dtf_nodes made = {0};
    dtf_writes_emit(emitter, writes, site.task, commit, &made);
    DTF_PUSH(&made, commit);
    return dtf_emit_after(emitter, site, "Advance", &made, "the end of the update");
}

dtf_node *dtf_writes_commit_on(dtf_emitter *emitter, const dtf_writes *writes, dtf_site site, dtf_nodes *after) {
    return write_and_advance(emitter, writes, site, emit_commit(emitter, writes, site, after));
}

void dtf_writes_commit(dtf_emitter *emitter, dtf_writes *writes, dtf_node *report, dtf_nodes *advances) {
    dtf_site leader = dtf_task_site(emitter, emitter->routine->leader);
    dtf_writes_clip(emitter, writes, leader);
    DTF_AUTO_FREE dtf_nodes votes = {0};
    DTF_AUTO_FREE dtf_nodes after = {0};
    DTF_PUSH(&votes, report);
    for (int task = 0; task < emitter->program->task_count; task++) {
        if (task == leader.task || !emitter->compiler->holds[task])
            continue;
        after.count = 0;
        add_inputs(writes, task, &after);
        DTF_PUSH(&votes, dtf_emit_after(emitter, dtf_task_site(emitter, task), "NoOp", &after,
                                        "word that its gradients have arrived"));
    }
    dtf_node *commit = emit_commit(emitter, writes, leader, &votes);
    for (int task = 0; task < emitter->program->task_count; task++) {
        after.count = 0;
        DTF_PUSH(&after, commit);
        if (task == leader.task)
            DTF_PUSH(advances, write_and_advance(emitter, writes, leader, commit));
        else if (emitter->compiler->holds[task])
            DTF_PUSH(advances, dtf_writes_commit_on(emitter, writes, dtf_task_site(emitter, task), &after));
    }
}

void dtf_writes_free(dtf_writes *writes) {
    DTF_EACH (write, &writes->list)
        free(write->values.items);
    free(writes->list.items);
}
