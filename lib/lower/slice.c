#include "lower/slice.h"

#include "lower/variables.h"

typedef DTF_VEC(dtf_tower) tower_list;

static bool reads_data(const dtf_emitter *emitter) {
    return emitter->program->splits[DTF_TRAIN_SPLIT].columns;
}

// The first ones are longer.
static dtf_share cut(const dtf_emitter *emitter, dtf_share whole, int64_t index, int64_t count) {
    if (!reads_data(emitter))
        return (dtf_share){0, 1, 1, whole.weight / (double)count};
    int64_t size = whole.count / count + (index < whole.count % count);
    return (dtf_share){whole.first + index * (whole.count / count) + DTF_MIN(index, whole.count % count), size,
                       whole.total, whole.weight * (double)size / (double)whole.count};
}

static dtf_output weighted(dtf_emitter *emitter, dtf_output value, double weight) {
    if (weight == 1)
        return value;
    int device = dtf_device_of(value);
    if (dtf_spec_of(value).dtype != DTF_FLOAT32)
        value = dtf_emit(emitter, device, "Cast", json_pack("{s:s}", "dtype", "float32"), value);
    dtf_output factor = dtf_emit_from(emitter, device, "Const", json_pack("{s:f}", "value", weight), NULL, 0, NULL);
    return dtf_emit(emitter, device, "Mul", NULL, value, factor);
}

static dtf_output sum_where_made(dtf_emitter *emitter, const dtf_outputs *terms) {
    return terms->count ? dtf_emit_sum(emitter, dtf_device_of(terms->items[0]), terms) : (dtf_output){0};
}

static dtf_output dense_value(dtf_emitter *emitter, const tower_list *towers, const dtf_update *update) {
    DTF_AUTO_FREE dtf_outputs terms = {0};
    DTF_EACH (tower, towers) {
        if (update->kind == DTF_UPDATE_DENSE)
            DTF_PUSH(&terms, dtf_tower_value(tower, update->gradient->dense));
        else
            DTF_EACH (increment, update->increments)
                DTF_PUSH(&terms, weighted(emitter, dtf_tower_value(tower, *increment), tower->share.weight));
    }
    return sum_where_made(emitter, &terms);
}

// Adds one lookup's ids and rows to the pairs of each piece of its table.
static void add_rows(const dtf_tower *tower, const dtf_placed_variable *table, const dtf_lookup_gradient *lookup,
                     dtf_outputs *pairs) {
    dtf_emitter *emitter = tower->emitter;
    int device = dtf_tower_device(tower, lookup->lookup);
    dtf_emit_for(emitter, lookup->lookup);
    dtf_output shards = dtf_shard_ids(emitter, table, dtf_tower_value(tower, lookup->lookup->inputs[1]), device);
    DTF_AUTO_FREE dtf_outputs inputs = {0};
    DTF_PUSH(&inputs, shards);
    DTF_PUSH(&inputs, dtf_tower_value(tower, lookup->gradient));
    for (int piece = 0; piece < dtf_piece_count(table); piece++)
        DTF_PUSH(&inputs, dtf_port(shards, 1 + piece));
    dtf_output rows = dtf_emit_from(emitter, device, "UnstitchRows", NULL, inputs.items, inputs.count, NULL);
    for (int piece = 0; piece < dtf_piece_count(table); piece++) {
        DTF_PUSH(&pairs[piece], dtf_port(shards, 1 + piece));
        DTF_PUSH(&pairs[piece], dtf_port(rows, piece));
    }
}

static void sparse_values(dtf_emitter *emitter, const tower_list *towers, const dtf_update *update,
                          dtf_output *values) {
    const dtf_placed_variable *table = update->variable;
    DTF_AUTO_FREE dtf_outputs *pairs = DTF_NEW_ARRAY(dtf_outputs, dtf_piece_count(table));
    DTF_EACH (tower, towers)
        DTF_EACH (lookup, &update->gradient->lookups)
            add_rows(tower, table, lookup, pairs);
    dtf_emit_for(emitter, table->node);
    for (int piece = 0; piece < dtf_piece_count(table); piece++) {
        if (pairs[piece].count)
            dtf_emit_merge_rows(emitter, dtf_device_of(pairs[piece].items[0]), &pairs[piece], table->parts[piece].rows);
        DTF_EACH (value, &pairs[piece])
            *values++ = *value;
        free(pairs[piece].items);
    }
}

static dtf_output measure(dtf_emitter *emitter, const tower_list *towers, const dtf_metric *metric, double weight) {
    bool is_loss = metric == &emitter->program->job->train.loss;
    bool counts = !is_loss && dtf_metric_counts(metric->output).node;
    dtf_emit_for(emitter, metric->output.node);
    DTF_AUTO_FREE dtf_outputs terms = {0};
    DTF_EACH (tower, towers) {
        dtf_output value = counts ? dtf_tower_metric(tower, metric->output) : dtf_tower_value(tower, metric->output);
        DTF_PUSH(&terms, counts || towers->count == 1 ? value : weighted(emitter, value, tower->share.weight / weight));
    }
    dtf_output value = dtf_emit_detached(emitter, sum_where_made(emitter, &terms));
    dtf_emit_describe(emitter, value, "the %s \"%s\"", is_loss ? "loss" : "metric", metric->name);
    return value;
}

dtf_slice dtf_slice_new(dtf_emitter *emitter, int task, double weight) {
    return (dtf_slice){task, weight, DTF_ARENA_ARRAY(&emitter->arena, dtf_output, emitter->compiler->value_count),
                       DTF_ARENA_ARRAY(&emitter->arena, dtf_output, dtf_measure_count(emitter))};
}

static void collect(dtf_emitter *emitter, const tower_list *towers, const dtf_slice *slice) {
    const dtf_job_train *train = &emitter->program->job->train;
    slice->measures[0] = measure(emitter, towers, &train->loss, slice->weight);
    for (size_t i = 0; i < train->metrics.count; i++)
        slice->measures[1 + i] = measure(emitter, towers, &train->metrics.items[i], slice->weight);
    DTF_EACH (update, &emitter->compiler->updates) {
        dtf_output *values = &slice->values[update->first_value];
        dtf_emit_for(emitter, update->variable->node);
        if (update->kind == DTF_UPDATE_SPARSE)
            sparse_values(emitter, towers, update, values);
        else if (update->value_count)
            *values = dense_value(emitter, towers, update);
        for (int i = 0; i < update->value_count; i++)
            dtf_emit_describe(emitter, values[i], "the %s of \"%s\"",
                              update->kind == DTF_UPDATE_INCREMENT ? "increment" : "gradient",
                              update->variable->node->name);
    }
}

dtf_slice dtf_slice_build(dtf_emitter *emitter, int64_t number, dtf_share share) {
    const dtf_placement *placement = &emitter->program->placement;
    int index = emitter->compiler->workers.items[(size_t)number % emitter->compiler->workers.count];
    const dtf_placed_worker *worker = &placement->workers[index];
    int count = placement->as_written || !reads_data(emitter) ? 1 : (int)DTF_MIN(worker->device_count, share.count);
    DTF_AUTO_FREE tower_list towers = {0};
    for (int i = 0; i < count; i++)
        DTF_PUSH(&towers, dtf_tower_build(emitter, index, worker->first_device + i, cut(emitter, share, i, count)));
    dtf_slice slice = dtf_slice_new(emitter, worker->task, share.weight);
    collect(emitter, &towers, &slice);
    DTF_EACH (tower, &towers)
        dtf_tower_free(tower);
    return slice;
}

dtf_slice *dtf_slices_build(dtf_emitter *emitter) {
    int64_t count = emitter->program->replicas, batch = dtf_train_batch_size(emitter->program);
    dtf_slice *slices = DTF_ARENA_ARRAY(&emitter->arena, dtf_slice, count);
    for (int64_t i = 0; i < count; i++)
        slices[i] = dtf_slice_build(emitter, i, cut(emitter, (dtf_share){0, batch, batch, 1}, i, count));
    return slices;
}

dtf_node *dtf_check_loss(dtf_emitter *emitter, const dtf_slice *slice, int task) {
    dtf_emit_for(emitter, emitter->program->job->train.loss.output.node);
    return dtf_emit(emitter, dtf_host_of(emitter->program, task), "CheckLoss", NULL, slice->measures[0]).node;
}

dtf_node *dtf_report_slices(dtf_emitter *emitter, const dtf_slice *slices, int count) {
    const dtf_job_train *train = &emitter->program->job->train;
    int leader = emitter->routine->leader;
    json_auto_t *weights = json_array();
    DTF_AUTO_FREE dtf_nodes finite = {0};
    for (int i = 0; i < count; i++) {
        json_array_append_new(weights, json_real(slices[i].weight));
        DTF_PUSH(&finite, dtf_check_loss(emitter, &slices[i], leader));
    }
    json_t *entries = json_pack("[{s:s, s:O}]", "name", train->loss.name, "weights", weights);
    DTF_EACH (metric, &train->metrics)
        json_array_append_new(entries, dtf_report_entry(metric, json_incref(weights)));
    DTF_AUTO_FREE dtf_outputs inputs = {0};
    for (int which = 0; which < dtf_measure_count(emitter); which++)
        for (int i = 0; i < count; i++)
            DTF_PUSH(&inputs, slices[i].measures[which]);
    dtf_emit_for(emitter, NULL);
    return dtf_emit_from(emitter, dtf_host_of(emitter->program, leader), "Report",
                         json_pack("{s:o}", "metrics", entries), inputs.items, inputs.count, &finite)
        .node;
}
