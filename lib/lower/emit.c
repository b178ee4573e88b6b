#include "lower/emit.h"

#include <string.h>

#include "ops/ops.h"

enum { MAX_NODES = 8 * 1000 * 1000, WIDEST_SUM = 8 };

static bool only_moves_bytes(const dtf_node *node) {
    return dtf_node_is(node, "Window") || dtf_node_is(node, "Assemble") || dtf_node_is(node, "Snapshot");
}

static bool is_constant(const dtf_emitter *emitter, const dtf_node *node) {
    bool folds = emitter->program->job->config.opt_level > 0 &&
                 !(node->op->flags & (DTF_OP_STATEFUL | DTF_OP_RUNTIME | DTF_OP_MUTATES));
    bool once = folds || only_moves_bytes(node) || dtf_node_is(node, "Const");
    for (int i = 0; once && i < node->input_count; i++)
        once = emitter->notes.items[node->inputs[i].node->id].once;
    for (int i = 0; once && i < node->after_count; i++)
        once = emitter->notes.items[node->after[i]->id].once;
    return once;
}

dtf_node *dtf_emit_node(dtf_emitter *emitter, int device, dtf_node_def def) {
    dtf_builder *builder = &emitter->builder;
    if (!builder->status && emitter->notes.count == MAX_NODES)
        builder->status =
            dtf_invalid("with all its replicas, the graph has more nodes than the limit of %d", MAX_NODES);
    DTF_AUTO_FREE dtf_nodes after = {0};
    for (int i = 0; i < def.after_count; i++)
        if (def.after[i])
            DTF_PUSH(&after, def.after[i]);
    def.after = after.items;
    def.after_count = (int)after.count;
    builder->device = device;
    dtf_node *node = dtf_build_node(builder, def);
    if (node)
        DTF_PUSH(&emitter->notes, (dtf_node_notes){.once = is_constant(emitter, node)});
    return node;
}

dtf_output dtf_emit_from(dtf_emitter *emitter, int device, const char *op, json_t *attrs, const dtf_output *inputs,
                         size_t count, const dtf_nodes *after) {
    dtf_node_def def = {.op = dtf_op_find(op), .attrs = attrs, .inputs = inputs, .input_count = (int)count};
    if (after) {
        def.after = after->items;
        def.after_count = (int)after->count;
    }
    return (dtf_output){dtf_emit_node(emitter, device, def), 0};
}

dtf_node *dtf_emit_after(dtf_emitter *emitter, int task, const char *op, const dtf_nodes *after) {
    dtf_emit_for(emitter, NULL);
    return dtf_emit_from(emitter, dtf_host_of(emitter->program, task), op, NULL, NULL, 0, after).node;
}

void dtf_emit_lane(dtf_emitter *emitter) {
    emitter->builder.lane = emitter->routine->lane_count++;
    emitter->lane_has_tower = false;
}

void dtf_emit_for(dtf_emitter *emitter, const dtf_node *origin) {
    emitter->builder.origin = origin && origin->origin ? origin->origin : origin;
    emitter->builder.scope = origin ? emitter->builder.origin->name : NULL;
}

dtf_output *dtf_emit_memo(dtf_emitter *emitter, const char *format, ...) {
    va_list args;
    va_start(args, format);
    DTF_AUTO_FREE char *name = dtf_vformat(format, args);
    va_end(args);
    DTF_AUTO_FREE char *key = dtf_format("%d %s", emitter->builder.lane, name);
    dtf_output *place = dtf_map_get(&emitter->memo, key);
    if (!place) {
        place = DTF_ARENA_ARRAY(&emitter->arena, dtf_output, 1);
        dtf_map_put(&emitter->memo, dtf_arena_strdup(&emitter->arena, key), place);
    }
    return place;
}

void dtf_emit_describe(dtf_emitter *emitter, dtf_output value, const char *format, ...) {
    if (!value.node || emitter->notes.items[value.node->id].what)
        return;
    va_list args;
    va_start(args, format);
    DTF_AUTO_FREE char *what = dtf_vformat(format, args);
    va_end(args);
    emitter->notes.items[value.node->id].what = dtf_arena_strdup(&emitter->program->arena, what);
}

dtf_output dtf_emit_read(dtf_emitter *emitter, const dtf_stored *stored, bool shared) {
    json_t *attrs = json_pack("{s:s, s:s, s:o, s:b}", "key", stored->key, "container", stored->container, "spec",
                              dtf_spec_to_json(&stored->spec), "shared", shared);
    return dtf_emit_from(emitter, stored->device, "ReadVariable", attrs, NULL, 0, NULL);
}

// The new value goes by the old one's name in messages.
static dtf_output derive(dtf_emitter *emitter, int device, const char *op, json_t *attrs, dtf_output value) {
    dtf_output derived = dtf_emit(emitter, device, op, attrs, value);
    if (derived.node)
        emitter->notes.items[derived.node->id].what = emitter->notes.items[value.node->id].what;
    return derived;
}

dtf_output dtf_emit_window(dtf_emitter *emitter, dtf_output value, int64_t offset, const dtf_spec *spec) {
    dtf_spec whole = dtf_spec_of(value);
    if (dtf_shape_equal(&whole.shape, &spec->shape))
        return value;
    json_t *attrs = json_pack("{s:I, s:o}", "offset", (json_int_t)offset, "spec", dtf_spec_to_json(spec));
    return derive(emitter, dtf_device_of(value), "Window", attrs, value);
}

dtf_output dtf_emit_range(dtf_emitter *emitter, dtf_output value, int64_t first, int64_t count) {
    return dtf_emit_window(emitter, value, first * (int64_t)sizeof(float), &(dtf_spec){.shape = {1, {count}}});
}

int dtf_meeting_device(const dtf_emitter *emitter, int task, const dtf_outputs *values) {
    const dtf_program *program = emitter->program;
    int host = dtf_host_of(program, task), shared = values->count ? dtf_device_of(values->items[0]) : host;
    DTF_EACH (value, values)
        if (dtf_device_of(*value) != shared)
            return host;
    return dtf_is_gpu(program, shared) && dtf_task_of(program, shared) == task ? shared : host;
}

dtf_output dtf_emit_assemble(dtf_emitter *emitter, int task, const dtf_outputs *pieces, const dtf_spec *spec) {
    return dtf_emit_from(emitter, dtf_meeting_device(emitter, task, pieces), "Assemble",
                         json_pack("{s:o}", "spec", dtf_spec_to_json(spec)), pieces->items, pieces->count, NULL);
}

void dtf_emit_shorten_sum(dtf_emitter *emitter, int device, dtf_outputs *terms) {
    size_t first = 0;
    for (; terms->count - first > WIDEST_SUM; first += WIDEST_SUM - 1)
        terms->items[first + WIDEST_SUM - 1] =
            dtf_emit_from(emitter, device, "AddN", NULL, terms->items + first, WIDEST_SUM, NULL);
    terms->count -= first;
    if (first)
        memmove(terms->items, terms->items + first, terms->count * sizeof(dtf_output));
}

dtf_output dtf_emit_sum(dtf_emitter *emitter, int device, const dtf_outputs *terms) {
    if (terms->count == 1)
        return terms->items[0];
    DTF_AUTO_FREE dtf_outputs few = {0};
    DTF_EACH (term, terms)
        DTF_PUSH(&few, *term);
    dtf_emit_shorten_sum(emitter, device, &few);
    return dtf_emit_from(emitter, device, "AddN", NULL, few.items, few.count, NULL);
}

void dtf_emit_merge_rows(dtf_emitter *emitter, int device, dtf_outputs *pairs, int64_t rows) {
    if (pairs->count <= 2)
        return;
    pairs->items[0] = dtf_emit_from(emitter, device, "MergeRows", json_pack("{s:I}", "rows", (json_int_t)rows),
                                    pairs->items, pairs->count, NULL);
    pairs->items[1] = dtf_port(pairs->items[0], 1);
    pairs->count = 2;
}

dtf_output dtf_emit_rounded(dtf_emitter *emitter, dtf_output value, int task) {
    if (emitter->program->job->train.wire != DTF_WIRE_BFLOAT16 || emitter->routine->action != DTF_ACTION_TRAIN ||
        !value.node || dtf_output_spec(value)->shape.rank == DTF_MAX_RANK)
        return value;
    dtf_output *narrow = dtf_emit_memo(emitter, "narrow %d %d", value.node->id, value.port);
    dtf_output *wide = dtf_emit_memo(emitter, "wide %d %d %d", value.node->id, value.port, task);
    if (!narrow->node)
        *narrow = derive(emitter, value.node->device, "ToBfloat16", NULL, value);
    if (!wide->node)
        *wide = derive(emitter, dtf_host_of(emitter->program, task), "FromBfloat16", NULL, *narrow);
    return *wide;
}

dtf_output dtf_emit_wired(dtf_emitter *emitter, dtf_output value, int task) {
    return dtf_task_of(emitter->program, dtf_device_of(value)) == task ? value : dtf_emit_rounded(emitter, value, task);
}

dtf_output dtf_emit_detached(dtf_emitter *emitter, dtf_output value) {
    const dtf_node *owner = value.node;
    while (owner && dtf_is_alias(owner))
        owner = owner->inputs[0].node;
    if (!owner || !dtf_node_is(owner, "ReadVariable") ||
        dtf_task_of(emitter->program, owner->device) != dtf_task_of(emitter->program, value.node->device))
        return value;
    return derive(emitter, value.node->device, "Snapshot", NULL, value);
}
