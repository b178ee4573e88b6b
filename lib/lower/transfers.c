#include "lower/transfers.h"

#include <string.h>

#include "ops/runtime.h"

typedef struct hop {
    int port;
    dtf_node *recv;
    struct hop *next;
} hop;

static const dtf_node_note *note_of(const dtf_expander *expander, const dtf_node *node) {
    return &expander->own->notes.items[node->id];
}

static dtf_node *add_node(dtf_expander *expander, dtf_node_def def, dtf_node_note note, int turn) {
    if (!expander->builder.status && expander->turns.count == DTF_MAX_ROUTINE_NODES)
        expander->builder.status =
            dtf_invalid("this task's part of the graph, with its transfers, has more nodes than the "
                        "limit of %d",
                        DTF_MAX_ROUTINE_NODES);
    dtf_node *node = dtf_build_node(&expander->builder, def);
    if (node) {
        DTF_PUSH(&expander->own->notes, note);
        DTF_PUSH(&expander->turns, turn);
    }
    return node;
}

static dtf_node_def edge_def(const dtf_expander *expander, const char *op, const dtf_edge_params *params) {
    return (dtf_node_def){.op = expander->builder.graph->find_op(op), .params = params};
}

// It happens right after the node that makes the value, and as often.
static dtf_output hop_once(dtf_expander *expander, dtf_output value, int device) {
    if (!value.node || note_of(expander, value.node)->site.device == device)
        return value;
    hop *first = dtf_int_map_get(&expander->hops, (uint64_t)value.node->id);
    for (const hop *known = first; known; known = known->next)
        if (known->port == value.port && note_of(expander, known->recv)->site.device == device)
            return (dtf_output){known->recv, 0};
    dtf_node_note note = *note_of(expander, value.node);
    note.site.loop = dtf_node_is(value.node, "Fold") ? 0 : note.site.loop;
    note.kind = DTF_NODE_RUNTIME;
    int turn = expander->turns.items[value.node->id];
    dtf_edge_params edge = {.edge = expander->edges_to[expander->self]++, .task = expander->self, .what = note.what};
    dtf_node_def def = edge_def(expander, "Send", &edge);
    def.name = value.node->name;
    def.inputs = &value;
    def.input_count = 1;
    add_node(expander, def, note, turn);
    edge.spec = dtf_output_spec(value);
    def.op = expander->builder.graph->find_op("Recv");
    def.input_count = 0;
    note.site.device = device;
    dtf_node *recv = add_node(expander, def, note, turn);
    if (recv) {
        hop *added = DTF_ARENA_ARRAY(&expander->arena, hop, 1);
        *added = (hop){value.port, recv, first};
        dtf_int_map_put(&expander->hops, (uint64_t)value.node->id, added);
    }
    return (dtf_output){recv, 0};
}

static dtf_output bring_to(dtf_expander *expander, dtf_output value, int device) {
    int from = value.node ? note_of(expander, value.node)->site.device : device;
    if (from != device && from >= expander->cpu_count && device >= expander->cpu_count)
        value = hop_once(expander, value, 0);
    return hop_once(expander, value, device);
}

dtf_node *dtf_expand_node(dtf_expander *expander, dtf_node_def def) {
    DTF_AUTO_FREE dtf_output *inputs = DTF_NEW_ARRAY(dtf_output, def.input_count);
    for (int i = 0; i < def.input_count; i++) {
        if (!def.inputs[i].node && !expander->builder.status)
            expander->builder.status = dtf_invalid("an input of \"%s\" is not on its task", def.op->name);
        inputs[i] =
            expander->builder.status ? def.inputs[i] : bring_to(expander, def.inputs[i], expander->note.site.device);
    }
    def.inputs = inputs;
    return add_node(expander, def, expander->note, expander->turn);
}

dtf_output dtf_expand_op(dtf_expander *expander, const char *op, const void *params, const dtf_output *inputs,
                         size_t count) {
    dtf_node_def def = {
        .op = expander->builder.graph->find_op(op), .input_count = (int)count, .inputs = inputs, .params = params};
    return (dtf_output){dtf_expand_node(expander, def), 0};
}

static uint64_t traffic_key(dtf_loop_traffic traffic, int expander) {
    bool out = traffic.from == expander;
    return (((uint64_t)traffic.replica << 23 | (uint64_t)traffic.loop) << 20 |
            (uint64_t)(out ? traffic.to : traffic.from))
               << 1 |
           out;
}

static void note_traffic(dtf_expander *expander, int from, int to) {
    dtf_loop_traffic traffic = {expander->note.replica, expander->note.site.loop, from, to};
    if (!traffic.loop || dtf_int_map_get(&expander->known_traffic, traffic_key(traffic, expander->self)))
        return;
    dtf_int_map_put(&expander->known_traffic, traffic_key(traffic, expander->self), expander);
    DTF_PUSH(&expander->traffic, traffic);
}

// This task's half, if it has one: the Recv, or else NULL.
static dtf_node *transfer(dtf_expander *expander, int from, int to, const dtf_placed_value *value,
                          const dtf_nodes *after) {
    if (from != expander->self && to != expander->self)
        return NULL;
    note_traffic(expander, from, to);
    dtf_node_note outer = expander->note;
    expander->note.kind = DTF_NODE_RUNTIME;
    expander->note.site.device = 0;
    dtf_edge_params edge = {.what = outer.what};
    dtf_node_def def = edge_def(expander, from == expander->self ? "Send" : "Recv", &edge);
    if (from == expander->self) {
        edge.edge = expander->edges_to[edge.task = to]++;
        def.inputs = value ? &value->local : NULL;
        def.input_count = value != NULL;
        def.after = after->items;
        def.after_count = (int)after->count;
        // A value leaves straight from any CPU.
        int device = value && value->local.node ? note_of(expander, value->local.node)->site.device : 0;
        expander->note.site.device = device < expander->cpu_count ? device : 0;
    } else {
        edge.edge = expander->edges_from[edge.task = from]++;
        edge.spec = value ? &value->spec : NULL;
    }
    dtf_node *half = dtf_expand_node(expander, def);
    expander->note = outer;
    return to == expander->self ? half : NULL;
}

dtf_output dtf_transfer_value(dtf_expander *expander, const dtf_placed_value *value, int to) {
    if (value->task == to)
        return value->local;
    return (dtf_output){transfer(expander, value->task, to, value, &(dtf_nodes){0}), 0};
}

dtf_node *dtf_transfer_word(dtf_expander *expander, int from, const dtf_nodes *after, int to) {
    return transfer(expander, from, to, NULL, after);
}

void dtf_add_with_hops(const dtf_expander *expander, dtf_node *node, dtf_nodes *after) {
    DTF_PUSH(after, node);
    for (const hop *each = dtf_int_map_get(&expander->hops, (uint64_t)node->id); each; each = each->next)
        dtf_add_with_hops(expander, each->recv, after);
}

void dtf_pace_loops(dtf_expander *expander) {
    expander->turn = 0;
    expander->builder.name = NULL;
    for (size_t i = 0, count = expander->traffic.count; i < count; i++) {
        dtf_loop_traffic there = expander->traffic.items[i], back = {there.replica, there.loop, there.to, there.from};
        expander->note = (dtf_node_note){
            .site.loop = there.loop, .replica = there.replica, .what = "word that it has begun the slice"};
        if (!dtf_int_map_get(&expander->known_traffic, traffic_key(back, expander->self)))
            dtf_transfer_word(expander, back.from, &(dtf_nodes){0}, back.to);
    }
}

void dtf_set_after(dtf_expander *expander, dtf_node *node, const dtf_nodes *after) {
    if (!expander->builder.status)
        expander->builder.status = dtf_graph_count_inputs(expander->builder.graph, (int64_t)after->count);
    node->after_count = (int)after->count;
    node->after = DTF_ARENA_ARRAY(&expander->builder.graph->arena, dtf_node *, after->count);
    if (after->count)
        memcpy(node->after, after->items, after->count * sizeof(dtf_node *));
}
