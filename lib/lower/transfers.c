// Each value goes once to each task that needs it, arrives on that task's CPU:0, and from there goes to other devices.
// It leaves a GPU, for another task or another GPU, by way of CPU:0 too. The Send and Recv nodes come right after the
// node whose value they carry.
#include "lower/emit.h"

enum { CONTROL = -1 };

typedef struct {
    int port;
    dtf_node *send, *recv;
} transfer;

typedef DTF_VEC(transfer) transfer_list;

typedef struct {
    dtf_emitter *emitter;
    transfer_list *transfers; // by the id of the node whose values they carry
} router;

static const char *what_is(dtf_emitter *emitter, const dtf_node *node) {
    dtf_emit_describe(emitter, (dtf_output){(dtf_node *)node, 0}, "%s\"%s\"",
                      emitter->notes.items[node->id].kind == DTF_NODE_GRADIENT ? "the gradient at " : "",
                      dtf_node_label(node));
    return emitter->notes.items[node->id].what;
}

// `value` on `device`, taken from `from`, which is the value itself or an earlier Recv of it.
static dtf_output hop(router *self, dtf_output value, dtf_output from, int device) {
    dtf_emitter *emitter = self->emitter;
    if (!from.node || from.node->device == device)
        return from;
    transfer_list *known = &self->transfers[value.node->id];
    DTF_EACH (each, known)
        if (each->port == value.port && each->recv->device == device)
            return (dtf_output){each->recv, 0};

    int edge = emitter->edge_count++;
    bool control = value.port == CONTROL;
    emitter->builder.lane = value.node->lane;
    dtf_emit_for(emitter, value.node->origin);
    json_t *attrs = json_pack("{s:i, s:i}", "edge", edge, "task", dtf_task_of(emitter->program, device));
    dtf_nodes after = {&from.node, control, 1};
    dtf_node *send = dtf_emit_from(emitter, from.node->device, "Send", attrs, &from, !control, &after).node;
    attrs = json_pack("{s:i, s:i, s:o*, s:s}", "edge", edge, "task", dtf_task_of(emitter->program, from.node->device),
                      "spec", control ? NULL : dtf_spec_to_json(dtf_output_spec(value)), "what",
                      what_is(emitter, value.node));
    dtf_output recv = dtf_emit_from(emitter, device, "Recv", attrs, NULL, 0, NULL);
    if (!recv.node)
        return recv;
    dtf_node_notes *notes = emitter->notes.items;
    notes[send->id] = (dtf_node_notes){.once = notes[value.node->id].once, .carries = value, .destination = device};
    notes[recv.node->id].once = notes[value.node->id].once;
    DTF_PUSH(known, (transfer){value.port, send, recv.node});
    return recv;
}

static dtf_output route(router *self, dtf_output value, int device) {
    const dtf_program *program = self->emitter->program;
    const dtf_device_info *source = &program->topology->devices.items[value.node->device];
    dtf_output at = value;
    bool remote = source->task != dtf_task_of(program, device);
    if (source->type == DTF_GPU && value.port != CONTROL && device != value.node->device &&
        (remote || dtf_is_gpu(program, device)))
        at = hop(self, value, at, dtf_host_of(program, source->task));
    if (remote)
        at = hop(self, value, at, dtf_host_of(program, dtf_task_of(program, device)));
    return hop(self, value, at, device);
}

// To come after a node is also to come after those of its values that arrive on this task, so these stand in for a
// control edge. `waiter` holds, for each node, the last one that was made to wait for it.
static void route_controls(router *self, dtf_node *node, const dtf_node **waiter) {
    const dtf_program *program = self->emitter->program;
    int task = dtf_task_of(program, node->device);
    DTF_AUTO_FREE dtf_nodes after = {0};
    for (int i = 0; i < node->after_count; i++) {
        dtf_node *earlier = node->after[i];
        if (waiter[earlier->id] == node)
            continue;
        waiter[earlier->id] = node;
        size_t before = after.count;
        if (dtf_task_of(program, earlier->device) == task)
            DTF_PUSH(&after, earlier);
        DTF_EACH (each, &self->transfers[earlier->id])
            if (dtf_task_of(program, each->recv->device) == task)
                DTF_PUSH(&after, each->recv);
        if (after.count == before)
            DTF_PUSH(&after, route(self, (dtf_output){earlier, CONTROL}, dtf_host_of(program, task)).node);
    }
    node->after_count = (int)after.count;
    node->after = after.count ? DTF_ARENA_ARRAY(&self->emitter->builder.graph->arena, dtf_node *, after.count) : NULL;
    for (size_t i = 0; i < after.count; i++)
        node->after[i] = after.items[i];
}

void dtf_insert_transfers(dtf_emitter *emitter) {
    const dtf_graph *graph = emitter->builder.graph;
    size_t count = graph->nodes.count;
    router self = {emitter, DTF_NEW_ARRAY(transfer_list, count)};
    for (size_t id = 0; id < count; id++) {
        dtf_node *node = graph->nodes.items[id];
        for (int i = 0; i < node->input_count; i++)
            node->inputs[i] = route(&self, node->inputs[i], node->device);
    }
    DTF_AUTO_FREE const dtf_node **waiter = DTF_NEW_ARRAY(const dtf_node *, count);
    for (size_t id = 0; id < count; id++)
        route_controls(&self, graph->nodes.items[id], waiter);

    DTF_AUTO_FREE dtf_nodes order = {0};
    for (size_t id = 0; id < count; id++) {
        DTF_PUSH(&order, graph->nodes.items[id]);
        DTF_EACH (each, &self.transfers[id]) {
            DTF_PUSH(&order, each->send);
            DTF_PUSH(&order, each->recv);
        }
        free(self.transfers[id].items);
    }
    free(self.transfers);
    if (!emitter->builder.status)
        dtf_reorder(emitter, order.items);
}
