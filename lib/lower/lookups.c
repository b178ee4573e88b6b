#include "lower/lookups.h"

#include "lower/variables.h"
#include "ops/bag.h"
#include "ops/random.h"
#include "ops/variable.h"

json_t *dtf_admission_attrs(const dtf_emitter *emitter, const dtf_placed_variable *table) {
    const dtf_variable_params *params = table->node->params;
    if (emitter->routine->action != DTF_ACTION_TRAIN || !dtf_use_of(emitter->compiler, table)->gradient)
        return json_pack("{s:I}", "dim", (json_int_t)params->dim);
    uint64_t key = dtf_random_key(emitter->program->job->train.seed, table->node->name);
    return json_pack("{s:I, s:I, s:O*, s:I}", "dim", (json_int_t)params->dim, "min_count",
                     (json_int_t)params->min_count, "init", params->init, "init_key", (json_int_t)key);
}

static json_t *shard_attrs(const dtf_placed_variable *table) {
    if (dtf_is_table(table->node))
        return json_pack("{s:i}", "key_parts", table->part_count);
    json_t *counts = json_array();
    for (int part = 0; part < table->part_count; part++)
        json_array_append_new(counts, json_integer(table->parts[part].rows));
    return json_pack("{s:o}", "row_counts", counts);
}

// Tables that are cut alike share it. `mask` is "none" but for bags.
static dtf_output shard_ids(dtf_emitter *emitter, const dtf_placed_variable *table, dtf_output ids, dtf_output mask,
                            dtf_site site) {
    if (!ids.node || emitter->builder.status)
        return (dtf_output){0};
    bool on_host = mask.node || dtf_is_table(table->node);
    site = on_host && dtf_site_is_gpu(emitter, site) ? dtf_on_host(site) : site;
    json_auto_t *attrs = shard_attrs(table);
    dtf_output *shards = dtf_emit_memo(emitter, "shard", ids.node->id, ids.port, mask.node ? mask.node->id : -1,
                                       mask.port, dtf_spec_rows(table->node->outputs), table->part_count, site.role,
                                       site.task, site.device, site.loop);
    if (!shards->node || !json_equal(shards->node->attrs, attrs))
        *shards = dtf_emit_from(emitter, site, on_host ? "ShardKeys" : "ShardIds", json_incref(attrs),
                                (const dtf_output[]){ids, mask}, mask.node ? 2 : 1, NULL);
    dtf_emit_describe(emitter, *shards, "the ids for \"%s\"", table->node->name);
    return *shards;
}

// For each slice, but where the part is.
static dtf_site beside_part(const dtf_emitter *emitter, const dtf_placed_variable *table, int part, dtf_site site) {
    dtf_site home = dtf_part_site(emitter, table, part, site.role);
    site.task = site.role == DTF_NO_ROLE ? dtf_site_task(emitter, home) : home.task;
    site.device = home.device;
    return site;
}

// Bags and the gradient of their weights share them.
static dtf_output fetch_rows(dtf_emitter *emitter, const dtf_placed_variable *table, int part, dtf_output shards,
                             dtf_site site) {
    if (!shards.node)
        return shards;
    dtf_output *rows = dtf_emit_memo(emitter, "rows", table->node->id, part, shards.node->id);
    if (rows->node)
        return *rows;
    json_t *attrs = dtf_is_table(table->node) ? dtf_admission_attrs(emitter, table) : NULL;
    if (attrs && dtf_reads_average(emitter, table))
        json_object_set_new(attrs, "average", json_true());
    *rows = dtf_emit(emitter, beside_part(emitter, table, part, site), attrs ? "FindRows" : "EmbeddingLookup", attrs,
                     dtf_read_for_use(emitter, table, part, site.role), dtf_port(shards, 1 + part));
    dtf_emit_describe(emitter, *rows, "rows of \"%s\"", table->parts[part].name);
    return *rows;
}

static void put_first(dtf_outputs *inputs, dtf_output first) {
    DTF_PUSH(inputs, first);
    for (size_t i = inputs->count - 1; i > 0; i--)
        inputs->items[i] = inputs->items[i - 1];
    inputs->items[0] = first;
}

// A table on the reader's own task may have been put on another device for lack of room.
static bool looks_up_in_a_copy(const dtf_emitter *emitter, const dtf_placed_variable *table, dtf_site site) {
    return emitter->routine->action == DTF_ACTION_TRAIN && dtf_use_of(emitter->compiler, table)->copied_whole &&
           (table->part_count > 1 || dtf_part_site(emitter, table, 0, site.role).task != site.task);
}

// The node at `site` then only takes the result.
static void move_to_host(dtf_emitter *emitter, dtf_site site, dtf_node_def *def, dtf_outputs *inputs) {
    if (!dtf_site_is_gpu(emitter, site))
        return;
    inputs->items[0] =
        dtf_emit_from(emitter, dtf_on_host(site), def->op->name, NULL, inputs->items, inputs->count, NULL);
    inputs->count = 1;
    def->op = emitter->builder.graph->find_op("Identity");
}

static bool is_at_hand(const dtf_emitter *emitter, const dtf_placed_variable *table, dtf_site site) {
    return table->part_count == 1 && !dtf_is_table(table->node) &&
           dtf_sites_are_equal(beside_part(emitter, table, 0, site), site);
}

// Nothing bounds a Table's distinct rows but the longest bag there is, and a GPU would have to set that much aside.
static bool pools_on_host(const dtf_placed_variable *table, bool bags) {
    return bags && dtf_is_table(table->node);
}

void dtf_lower_lookup(dtf_emitter *emitter, const dtf_placed_variable *table, dtf_site site, dtf_node_def *def,
                      dtf_outputs *inputs) {
    if (looks_up_in_a_copy(emitter, table, site)) {
        put_first(inputs, dtf_read_whole(emitter, table, NULL, site));
        move_to_host(emitter, site, def, inputs); // so the copy takes none of a GPU's memory
        return;
    }
    if (is_at_hand(emitter, table, site)) {
        put_first(inputs, dtf_read_for_use(emitter, table, 0, site.role));
        return;
    }
    bool bags = inputs->count > 1;
    dtf_output shards = shard_ids(emitter, table, inputs->items[0], bags ? inputs->items[1] : (dtf_output){0}, site);
    inputs->items[0] = shards;
    for (int part = 0; part < table->part_count; part++)
        DTF_PUSH(inputs, fetch_rows(emitter, table, part, shards, site));
    if (bags)
        put_first(inputs, inputs->items[DTF_BAG_INPUTS - 1]);
    else
        def->op = emitter->builder.graph->find_op("StitchRows");
    if (pools_on_host(table, bags))
        move_to_host(emitter, site, def, inputs);
}

static dtf_output add_sightings(dtf_emitter *emitter, int parts, dtf_output shards, dtf_output rows, double share) {
    DTF_AUTO_FREE dtf_outputs inputs = {0};
    DTF_PUSH(&inputs, shards);
    for (int part = 0; part < parts; part++)
        DTF_PUSH(&inputs, dtf_port(rows, part));
    return dtf_emit_from(emitter, dtf_site_of(emitter, shards), "AddSightings", json_pack("{s:f}", "share", share),
                         inputs.items, inputs.count, NULL);
}

const dtf_output *dtf_emit_row_gradient(dtf_emitter *emitter, const dtf_placed_variable *table, dtf_site site,
                                        const dtf_outputs *inputs, double share) {
    bool bags = inputs->count > 2;
    dtf_output shards = shard_ids(emitter, table, inputs->items[0], bags ? inputs->items[1] : (dtf_output){0}, site);
    DTF_AUTO_FREE dtf_outputs operands = {0};
    if (bags)
        DTF_PUSH(&operands, dtf_port(shards, 1));
    DTF_PUSH(&operands, shards);
    for (size_t i = 1; i < inputs->count; i++)
        DTF_PUSH(&operands, inputs->items[i]);
    for (int part = 0; part < table->part_count; part++)
        DTF_PUSH(&operands, dtf_port(shards, 1 + part));
    site = pools_on_host(table, bags) ? dtf_site_of(emitter, shards) : site;
    dtf_output rows =
        dtf_emit_from(emitter, site, bags ? "SumRowsGrad" : "UnstitchRows", NULL, operands.items, operands.count, NULL);
    if (((const dtf_variable_params *)table->node->params)->min_count > 1)
        rows = add_sightings(emitter, table->part_count, shards, rows, share);
    dtf_output *pairs = DTF_ARENA_ARRAY(&emitter->arena, dtf_output, 2 * (size_t)table->part_count);
    for (int part = 0; part < table->part_count; part++) {
        pairs[2 * part] = dtf_port(shards, 1 + part);
        pairs[2 * part + 1] = dtf_port(rows, part);
    }
    return pairs;
}
