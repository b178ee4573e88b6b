#include "lower/tower.h"

#include <inttypes.h>

#include "lower/variables.h"
#include "ops/ops.h"
#include "ops/random.h"

int dtf_tower_device(const dtf_tower *tower, const dtf_node *source) {
    return dtf_placement_device(&tower->emitter->program->placement, source, tower->device);
}

static dtf_output read_feed(dtf_emitter *emitter, int number) {
    const dtf_feed *feed = &emitter->compiler->feeds.items[number];
    dtf_output *read = dtf_emit_memo(emitter, "feed %d", number);
    if (!read->node) {
        const dtf_node *origin = emitter->builder.origin;
        dtf_emit_for(emitter, feed->output.node);
        *read = dtf_emit_read(emitter, dtf_program_stored(emitter->program, feed->stored), false);
        dtf_emit_for(emitter, origin);
    }
    return *read;
}

// `seen` is the assignment whose result a reader of a variable gets, or NULL.
static dtf_output value_for(const dtf_tower *tower, dtf_output source, const dtf_node *seen, int device) {
    dtf_emitter *emitter = tower->emitter;
    int feed = dtf_selection_feed_of(emitter->selection, source);
    if (feed >= 0)
        return read_feed(emitter, feed);
    if (dtf_is_assignment(source.node))
        return dtf_read_whole(emitter, source.node->inputs[0].node, source.node, tower->worker, device);
    if (dtf_node_is(source.node, "Variable"))
        return dtf_read_whole(emitter, source.node, seen, tower->worker, device);
    return (dtf_output){tower->copies[source.node->id], source.port};
}

dtf_output dtf_tower_value(const dtf_tower *tower, dtf_output source) {
    return value_for(tower, source, NULL, dtf_tower_device(tower, source.node));
}

dtf_output dtf_tower_metric(const dtf_tower *tower, dtf_output metric) {
    dtf_output value = dtf_tower_value(tower, metric), counts = dtf_metric_counts(metric);
    if (!counts.node)
        return value;
    dtf_output copy = dtf_tower_value(tower, counts);
    if (counts.node == metric.node)
        return copy;
    // The Identity nodes between the two may have control inputs.
    return dtf_emit_from(tower->emitter, dtf_device_of(copy), "Identity", NULL, &copy, 1,
                         &(dtf_nodes){&value.node, 1, 1});
}

json_t *dtf_report_entry(const dtf_metric *metric, json_t *weights) {
    const dtf_node *counter = dtf_metric_counts(metric->output).node;
    return json_pack("{s:s, s:o, s:s*}", "name", metric->name, "weights", weights, "counts",
                     counter ? counter->op->name : NULL);
}

static void add_controls(const dtf_tower *tower, const dtf_node *source, dtf_nodes *after) {
    for (int i = 0; i < source->after_count; i++) {
        dtf_node *earlier = source->after[i];
        if (dtf_selection_feed_of(tower->emitter->selection, (dtf_output){earlier, 0}) >= 0)
            continue;
        if (dtf_is_assignment(earlier))
            dtf_wait_for_assignment(tower->emitter, earlier, tower->worker, after);
        else
            DTF_PUSH(after, tower->copies[earlier->id]);
    }
}

// With in-graph replication, data is read by the first worker.
static int reading_device(const dtf_tower *tower, int device) {
    const dtf_emitter *emitter = tower->emitter;
    const dtf_program *program = emitter->program;
    int task = dtf_task_of(program, device);
    if (program->job->train.replication == DTF_IN_GRAPH && task == dtf_task_of(program, tower->device) &&
        !program->placement.as_written)
        return dtf_host_of(program, program->placement.workers[emitter->compiler->workers.items[0]].task);
    return device;
}

static json_t *batch_attrs(const dtf_tower *tower, const dtf_node *placeholder) {
    const dtf_emitter *emitter = tower->emitter;
    const dtf_job_train *train = &emitter->program->job->train;
    dtf_action action = emitter->routine->action;
    dtf_spec spec = placeholder->outputs[0];
    if (spec.shape.dims[0] == DTF_UNKNOWN)
        spec.shape.dims[0] = tower->share.count;
    return json_pack("{s:s, s:i, s:o, s:I, s:I, s:b, s:I, s:b}", "split", dtf_split_names[emitter->split], "column",
                     emitter->columns[placeholder->id], "spec", dtf_spec_to_json(&spec), "first",
                     (json_int_t)tower->share.first, "stride",
                     (json_int_t)(action == DTF_ACTION_FETCH ? 0 : tower->share.total), "shuffle",
                     action == DTF_ACTION_TRAIN && train->shuffle, "seed", (json_int_t)train->seed, "clip",
                     action == DTF_ACTION_EVAL || action == DTF_ACTION_PREDICT);
}

// Tells a random op where its input lies in the whole batch, so that its draws do not depend on the slicing.
static void locate_draws(const dtf_tower *tower, const dtf_node *source, dtf_output input, json_t *attrs) {
    const dtf_node *forward = source->origin ? source->origin : source;
    uint64_t key = dtf_random_key(tower->emitter->program->job->train.seed, forward->name);
    json_object_set_new(attrs, "_key", json_integer((json_int_t)key));
    const dtf_shape *symbolic = &dtf_input_spec(forward, 0)->shape;
    int axis = 0;
    while (axis < symbolic->rank && symbolic->dims[axis] != DTF_UNKNOWN)
        axis++;
    if (axis == symbolic->rank)
        return;
    int64_t per_example = dtf_spec_of(input).shape.dims[axis] / tower->share.count, total;
    if (!dtf_checked_mul(tower->share.total, per_example, &total))
        return;
    json_object_set_new(attrs, "_axis", json_integer(axis));
    json_object_set_new(attrs, "_first", json_integer(tower->share.first * per_example));
    json_object_set_new(attrs, "_total", json_integer(total));
}

static json_t *attrs_for(const dtf_tower *tower, const dtf_node *source, const dtf_outputs *inputs) {
    const dtf_emitter *emitter = tower->emitter;
    if (source == emitter->compiler->gradients.seed)
        return json_pack("{s:f}", "value", tower->share.weight);
    if (emitter->routine->action != DTF_ACTION_TRAIN || !(source->op->flags & DTF_OP_TRAINS))
        return json_incref(source->attrs);
    json_t *attrs = source->attrs ? json_copy(source->attrs) : json_object();
    json_object_set_new(attrs, "_training", json_true());
    if (source->op->flags & DTF_OP_RANDOM && inputs->count)
        locate_draws(tower, source, inputs->items[0], attrs);
    return attrs;
}

static dtf_node_kind kind_of_copy(const dtf_emitter *emitter, const dtf_node *source) {
    if (source->id >= emitter->compiler->forward_count)
        return DTF_NODE_GRADIENT;
    return source->origin ? DTF_NODE_RUNTIME : emitter->tower_count ? DTF_NODE_REPLICA : DTF_NODE_USER;
}

static void copy_node(dtf_tower *tower, const dtf_node *source) {
    dtf_emitter *emitter = tower->emitter;
    const dtf_node *table = emitter->selection->tables[source->id];
    dtf_node *const *views = emitter->selection->views[source->id];
    int device = dtf_tower_device(tower, source);
    dtf_emit_for(emitter, source);

    DTF_AUTO_FREE dtf_outputs inputs = {0};
    DTF_AUTO_FREE dtf_nodes after = {0};
    for (int i = table || dtf_is_assignment(source); i < source->input_count; i++)
        DTF_PUSH(&inputs, value_for(tower, source->inputs[i], views ? views[i] : NULL, device));
    add_controls(tower, source, &after);
    if (dtf_is_assignment(source) && inputs.count) {
        dtf_assign(emitter, source, inputs.items[0], &after);
        return;
    }

    DTF_AUTO_FREE char *name =
        emitter->tower_count ? dtf_format("replica_%d/%s", emitter->tower_count, source->name) : NULL;
    dtf_node_def def = {.name = name ? name : source->name, .op = source->op};
    if (table) {
        for (const dtf_node *link = source; link != table; link = link->inputs[0].node)
            add_controls(tower, link->inputs[0].node, &after);
        dtf_lower_lookup(emitter, table, tower->worker, device, &def, &inputs);
    } else if (dtf_node_is(source, "Placeholder")) {
        device = reading_device(tower, device);
        dtf_split_add_reader(&emitter->program->splits[emitter->split], dtf_task_of(emitter->program, device));
        def.op = dtf_op_find("Batch");
        def.attrs = batch_attrs(tower, source);
    } else {
        def.attrs = attrs_for(tower, source, &inputs);
    }
    def.inputs = inputs.items;
    def.input_count = (int)inputs.count;
    def.after = after.items;
    def.after_count = (int)after.count;
    dtf_node *copy = tower->copies[source->id] = dtf_emit_node(emitter, device, def);
    if (copy) {
        emitter->notes.items[copy->id].kind = kind_of_copy(emitter, source);
        emitter->notes.items[copy->id].in_turn = true;
    }
}

dtf_tower dtf_tower_build(dtf_emitter *emitter, int worker, int device, dtf_share share) {
    const dtf_graph *graph = emitter->selection->graph;
    dtf_tower tower = {emitter, worker, device, share, DTF_NEW_ARRAY(dtf_node *, graph->nodes.count)};
    // A lane's first tower makes its assignments.
    bool first = !emitter->lane_has_tower;
    const bool *wanted = first ? emitter->selection->copied : emitter->selection->repeated;
    for (size_t id = 0; id < graph->nodes.count && !emitter->builder.status; id++) {
        const dtf_node *source = graph->nodes.items[id];
        if (!wanted[id] || dtf_node_is(source, "Variable") || (!first && dtf_is_assignment(source)))
            continue;
        copy_node(&tower, source);
        if (emitter->builder.status && emitter->program->splits[emitter->split].columns)
            emitter->builder.status = dtf_context(emitter->builder.status, "with %" PRId64 " example%s at a time",
                                                  share.count, share.count == 1 ? "" : "s");
    }
    emitter->lane_has_tower = true;
    emitter->tower_count++;
    return tower;
}

void dtf_tower_free(dtf_tower *tower) {
    free(tower->copies);
}
