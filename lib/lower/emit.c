#include "lower/emit.h"

#include <string.h>

void dtf_emit_role_alone(dtf_emitter *emitter, int role) {
    emitter->first_role = emitter->home_role = role;
    emitter->role_count = role != DTF_NO_ROLE;
    dtf_int_map_free(&emitter->memo);
}

// --- Sites

dtf_site dtf_task_site(const dtf_emitter *emitter, int task) {
    return (dtf_site){.role = emitter->home_role, .task = task};
}

dtf_site dtf_device_site(const dtf_emitter *emitter, int device) {
    int task = dtf_task_of(emitter->program, device);
    return (dtf_site){emitter->home_role, task, .device = device - dtf_host_of(emitter->program, task)};
}

dtf_site dtf_role_site(const dtf_emitter *emitter, int role, int device) {
    return (dtf_site){role, emitter->roles.items[role].task, .device = dtf_device_site(emitter, device).device};
}

dtf_site dtf_site_of(const dtf_emitter *emitter, dtf_output value) {
    return value.node ? dtf_note_of(emitter, value.node)->site : (dtf_site){0};
}

bool dtf_sites_are_equal(dtf_site a, dtf_site b) {
    return a.role == b.role && a.task == b.task && a.device == b.device && a.loop == b.loop;
}

int dtf_site_task(const dtf_emitter *emitter, dtf_site site) {
    return site.task == DTF_OWN_TASK ? emitter->roles.items[site.role].worker.task : site.task;
}

bool dtf_site_is_gpu(const dtf_emitter *emitter, dtf_site site) {
    return site.device >= dtf_cpu_count(emitter->program, dtf_site_task(emitter, site));
}

bool dtf_sites_may_meet(const dtf_emitter *emitter, dtf_site a, dtf_site b) {
    if ((a.task == DTF_OWN_TASK) == (b.task == DTF_OWN_TASK))
        return a.task == b.task;
    const dtf_task_info *tasks = emitter->program->topology->tasks.items;
    return strcmp(tasks[dtf_site_task(emitter, a)].job, tasks[dtf_site_task(emitter, b)].job) == 0;
}

// --- Nodes

static bool only_moves_bytes(const dtf_node *node) {
    return dtf_node_is(node, "Window") || dtf_node_is(node, "Assemble") || dtf_node_is(node, "Snapshot");
}

static bool is_constant(const dtf_emitter *emitter, const dtf_node *node, dtf_site site) {
    bool folds = emitter->program->job->config.opt_level > 0 &&
                 !(node->op->flags & (DTF_OP_STATEFUL | DTF_OP_RUNTIME | DTF_OP_MUTATES));
    bool is_source = dtf_node_is(node, "Const") || (dtf_node_is(node, "Blank") && !site.towers);
    bool once = !site.loop && (folds || is_source || only_moves_bytes(node));
    for (int i = 0; once && i < node->input_count; i++)
        once = dtf_note_of(emitter, node->inputs[i].node)->once;
    for (int i = 0; once && i < node->after_count; i++)
        once = dtf_note_of(emitter, node->after[i])->once;
    return once;
}

dtf_node *dtf_emit_node(dtf_emitter *emitter, dtf_site site, dtf_node_def def) {
    dtf_builder *builder = &emitter->builder;
    if (!builder->status && emitter->routine->notes.count == DTF_MAX_ROUTINE_NODES)
        builder->status = dtf_invalid("with its gradients and towers, the graph has more nodes than the limit of %d",
                                      DTF_MAX_ROUTINE_NODES);
    DTF_AUTO_FREE dtf_nodes after = {0};
    for (int i = 0; i < def.after_count; i++)
        if (def.after[i] && (!after.count || after.items[after.count - 1] != def.after[i]))
            DTF_PUSH(&after, def.after[i]);
    def.after = after.items;
    def.after_count = (int)after.count;
    dtf_node *node = dtf_build_node(builder, def);
    if (node)
        DTF_PUSH(&emitter->routine->notes,
                 (dtf_node_note){site, DTF_NO_REPLICA, .once = is_constant(emitter, node, site)});
    return node;
}

dtf_output dtf_emit_from(dtf_emitter *emitter, dtf_site site, const char *op, json_t *attrs, const dtf_output *inputs,
                         size_t count, const dtf_nodes *after) {
    dtf_node_def def = {
        .op = emitter->builder.graph->find_op(op), .attrs = attrs, .inputs = inputs, .input_count = (int)count};
    if (after) {
        def.after = after->items;
        def.after_count = (int)after->count;
    }
    return (dtf_output){dtf_emit_node(emitter, site, def), 0};
}

dtf_node *dtf_emit_after(dtf_emitter *emitter, dtf_site site, const char *op, const dtf_nodes *after,
                         const char *what) {
    dtf_emit_for(emitter, NULL);
    dtf_node *node = dtf_emit_from(emitter, site, op, NULL, NULL, 0, after).node;
    if (node)
        dtf_note_of(emitter, node)->what = what;
    return node;
}

typedef struct memo {
    dtf_output value;
    const char *kind;
    struct memo *next; // with the same hash
    int64_t key[];
} memo;

dtf_output *dtf_emit_memo_of(dtf_emitter *emitter, const char *kind, const int64_t *key, size_t length) {
    uint64_t hash = dtf_hash_bytes(key, length * sizeof *key) + dtf_hash_bytes(kind, strlen(kind));
    memo *first = dtf_int_map_get(&emitter->memo, hash), *found = first;
    while (found && (strcmp(found->kind, kind) != 0 || memcmp(found->key, key, length * sizeof *key) != 0))
        found = found->next;
    if (!found) {
        found = dtf_arena_alloc(&emitter->arena, 1, sizeof(memo) + length * sizeof *key);
        *found = (memo){.kind = kind, .next = first};
        memcpy(found->key, key, length * sizeof *key);
        dtf_int_map_put(&emitter->memo, hash, found);
    }
    return &found->value;
}

void dtf_emit_describe(dtf_emitter *emitter, dtf_output value, const char *format, ...) {
    if (!value.node || dtf_note_of(emitter, value.node)->what)
        return;
    va_list args;
    va_start(args, format);
    DTF_AUTO_FREE char *what = dtf_vformat(format, args);
    va_end(args);
    dtf_note_of(emitter, value.node)->what = dtf_arena_strdup(&emitter->program->arena, what);
}

dtf_output dtf_emit_read(dtf_emitter *emitter, dtf_site site, int first, int count, const dtf_spec *spec, bool shared) {
    json_t *attrs = json_pack("{s:o, s:i, s:b}", "spec", dtf_spec_to_json(spec), "count", count, "shared", shared);
    dtf_output read = dtf_emit_from(emitter, site, "ReadVariable", attrs, NULL, 0, NULL);
    if (read.node)
        dtf_note_of(emitter, read.node)->stored = first;
    return read;
}

// The new value goes by the old one's name in messages.
static dtf_output derive(dtf_emitter *emitter, dtf_site site, const char *op, json_t *attrs, dtf_output value) {
    dtf_output derived = dtf_emit(emitter, site, op, attrs, value);
    if (derived.node && value.node)
        dtf_note_of(emitter, derived.node)->what = dtf_note_of(emitter, value.node)->what;
    return derived;
}

dtf_output dtf_emit_window(dtf_emitter *emitter, dtf_output value, int64_t offset, const dtf_spec *spec) {
    dtf_spec whole = dtf_spec_of(value);
    if (dtf_shape_equal(&whole.shape, &spec->shape))
        return value;
    json_t *attrs = json_pack("{s:I, s:o}", "offset", (json_int_t)offset, "spec", dtf_spec_to_json(spec));
    return derive(emitter, dtf_site_of(emitter, value), "Window", attrs, value);
}

dtf_site dtf_meeting_site(const dtf_emitter *emitter, dtf_site site, const dtf_outputs *values) {
    site.device = values->count ? dtf_site_of(emitter, values->items[0]).device : 0;
    DTF_EACH (value, values)
        if (dtf_site_of(emitter, *value).device != site.device || dtf_site_of(emitter, *value).task != site.task)
            return dtf_on_host(site);
    return dtf_site_is_gpu(emitter, site) ? site : dtf_on_host(site);
}

dtf_output dtf_emit_assemble(dtf_emitter *emitter, dtf_site site, const dtf_outputs *pieces, const dtf_spec *spec) {
    return dtf_emit_from(emitter, dtf_meeting_site(emitter, site, pieces), "Assemble",
                         json_pack("{s:o}", "spec", dtf_spec_to_json(spec)), pieces->items, pieces->count, NULL);
}

dtf_output dtf_emit_sum(dtf_emitter *emitter, const dtf_outputs *terms) {
    if (terms->count <= 1)
        return terms->count ? terms->items[0] : (dtf_output){0};
    return dtf_emit_from(emitter, dtf_site_of(emitter, terms->items[0]), "AddN", NULL, terms->items, terms->count,
                         NULL);
}

void dtf_emit_merge_rows(dtf_emitter *emitter, dtf_site site, dtf_outputs *pairs, int64_t rows) {
    if (pairs->count <= 2)
        return;
    pairs->items[0] = dtf_emit_from(emitter, site, "MergeRows", json_pack("{s:I}", "rows", (json_int_t)rows),
                                    pairs->items, pairs->count, NULL);
    pairs->items[1] = dtf_port(pairs->items[0], 1);
    pairs->count = 2;
}

bool dtf_travels_narrow(const dtf_emitter *emitter, const dtf_spec *spec) {
    return emitter->program->job->train.wire == DTF_WIRE_BFLOAT16 && emitter->routine->action == DTF_ACTION_TRAIN &&
           spec->shape.rank < DTF_MAX_RANK;
}

dtf_output dtf_emit_wired(dtf_emitter *emitter, dtf_output value, dtf_site site) {
    dtf_site from = dtf_site_of(emitter, value);
    if (!value.node || from.task == site.task || !dtf_travels_narrow(emitter, dtf_output_spec(value)))
        return value;
    dtf_output *narrow = dtf_emit_memo(emitter, "narrow", value.node->id, value.port);
    if (!narrow->node)
        *narrow = derive(emitter, from, "ToBfloat16", NULL, value);
    return derive(emitter, dtf_on_host(dtf_outside_loop(site)), "FromBfloat16", NULL, *narrow);
}

void dtf_list_sinks(const dtf_emitter *emitter, size_t first, dtf_nodes *sinks) {
    const dtf_nodes *nodes = &emitter->builder.graph->nodes;
    DTF_AUTO_FREE bool *followed = DTF_NEW_ARRAY(bool, nodes->count);
    for (size_t id = first; id < nodes->count; id++) {
        const dtf_node *node = nodes->items[id];
        dtf_site site = dtf_note_of(emitter, node)->site;
        for (int i = 0; !(node->op->flags & DTF_OP_COLLECTIVE) && i < node->input_count + node->after_count; i++) {
            const dtf_node *earlier = i < node->input_count ? node->inputs[i].node : node->after[i - node->input_count];
            dtf_site from = dtf_note_of(emitter, earlier)->site;
            followed[earlier->id] |= from.role == site.role && from.task == site.task;
        }
    }
    for (size_t id = first; id < nodes->count; id++)
        if (!followed[id])
            DTF_PUSH(sinks, nodes->items[id]);
}

dtf_output dtf_emit_detached(dtf_emitter *emitter, dtf_output value) {
    dtf_output owner = value;
    while (owner.node && dtf_op_is_view(owner.node->op))
        owner = owner.node->inputs[0];
    if (!owner.node || !dtf_node_is(owner.node, "ReadVariable") ||
        !dtf_sites_may_meet(emitter, dtf_site_of(emitter, owner), dtf_site_of(emitter, value)))
        return value;
    return derive(emitter, dtf_site_of(emitter, value), "Snapshot", NULL, value);
}
