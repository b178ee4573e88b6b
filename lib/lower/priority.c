// A node's index is its priority. Replicas run in the graph's order, and all else as soon as it can.
#include "lower/emit.h"

void dtf_reorder(dtf_emitter *emitter, dtf_node *const *order) {
    size_t count = emitter->notes.count;
    DTF_AUTO_FREE dtf_node_notes *old = emitter->notes.items;
    emitter->notes.items = DTF_NEW_ARRAY(dtf_node_notes, count);
    emitter->notes.capacity = count;
    for (size_t id = 0; id < count; id++) {
        emitter->notes.items[id] = old[order[id]->id];
        emitter->builder.graph->nodes.items[id] = order[id];
        order[id]->id = (int)id;
    }
}

void dtf_prioritize(dtf_emitter *emitter) {
    const dtf_graph *graph = emitter->builder.graph;
    size_t count = graph->nodes.count;
    // A node's turn is one more than the id of the last `in_turn` node among itself and its ancestors.
    DTF_AUTO_FREE size_t *turns = DTF_NEW_ARRAY(size_t, count);
    DTF_AUTO_FREE size_t *starts = DTF_NEW_ARRAY(size_t, count + 2);
    for (size_t id = 0; id < count; id++) {
        const dtf_node *node = graph->nodes.items[id];
        turns[id] = emitter->notes.items[id].in_turn ? id + 1 : 0;
        for (int i = 0; i < node->input_count; i++)
            turns[id] = DTF_MAX(turns[id], turns[node->inputs[i].node->id]);
        for (int i = 0; i < node->after_count; i++)
            turns[id] = DTF_MAX(turns[id], turns[node->after[i]->id]);
        starts[turns[id] + 1]++;
    }
    for (size_t turn = 1; turn <= count; turn++)
        starts[turn] += starts[turn - 1];
    DTF_AUTO_FREE dtf_node **order = DTF_NEW_ARRAY(dtf_node *, count);
    for (size_t id = 0; id < count; id++)
        order[starts[turns[id]]++] = graph->nodes.items[id];
    dtf_reorder(emitter, order);
}
