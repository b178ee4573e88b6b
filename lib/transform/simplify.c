#include "transform/simplify.h"

static bool may_be_shared(const dtf_node *node) {
    return node->output_count && !node->after_count &&
           !(node->op->flags & (DTF_OP_STATEFUL | DTF_OP_RANDOM | DTF_OP_RUNTIME | DTF_OP_MUTATES));
}

static uint64_t mix(uint64_t hash, uint64_t more) {
    hash = (hash ^ more) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 29;
}

// Nodes with equal attributes share one struct of them.
static uint64_t hash_node(const dtf_routine *routine, const dtf_node *node) {
    const dtf_node_note *note = &routine->notes.items[node->id];
    uint64_t hash =
        mix(mix((uintptr_t)node->op, (uintptr_t)node->params), (uint64_t)dtf_routine_lane_of(routine, note));
    hash = mix(mix(hash, (uint64_t)note->site.device), (uint64_t)note->site.loop);
    for (int i = 0; i < node->input_count; i++)
        hash = mix(mix(hash, (uint64_t)node->inputs[i].node->id), (uint64_t)node->inputs[i].port);
    return hash;
}

static bool are_alike(const dtf_routine *routine, const dtf_node *a, const dtf_node *b) {
    const dtf_node_note *first = &routine->notes.items[a->id], *second = &routine->notes.items[b->id];
    bool alike = a->op == b->op && a->params == b->params && a->input_count == b->input_count &&
                 first->site.device == second->site.device && first->once == second->once &&
                 dtf_in_same_loop(first, second) &&
                 dtf_routine_lane_of(routine, first) == dtf_routine_lane_of(routine, second);
    for (int i = 0; alike && i < a->input_count; i++)
        alike = a->inputs[i].node == b->inputs[i].node && a->inputs[i].port == b->inputs[i].port;
    return alike;
}

void dtf_apply_stand_ins(dtf_routine *routine, dtf_node *const *stand_ins) {
    DTF_AUTO_FREE dtf_nodes kept = {0};
    DTF_EACH (each, &routine->graph->nodes) {
        dtf_node *node = *each;
        if (stand_ins[node->id] != node)
            continue;
        for (int i = 0; i < node->input_count; i++)
            node->inputs[i].node = stand_ins[node->inputs[i].node->id];
        for (int i = 0; i < node->after_count; i++)
            node->after[i] = stand_ins[node->after[i]->id];
        DTF_PUSH(&kept, node);
    }
    if (kept.count < routine->graph->nodes.count)
        dtf_routine_reorder(routine, kept.items, kept.count);
}

void dtf_merge_repeats(dtf_routine *routine) {
    DTF_AUTO_FREE dtf_node **stand_ins = DTF_NEW_ARRAY(dtf_node *, routine->graph->nodes.count);
    DTF_CLEANUP(dtf_int_map_free) dtf_int_map seen = {0};
    int last_write = -1; // nodes on either side of one may read different values of a variable
    DTF_EACH (each, &routine->graph->nodes) {
        dtf_node *node = stand_ins[(*each)->id] = *each;
        last_write = node->op->flags & DTF_OP_MUTATES ? node->id : last_write;
        if (!may_be_shared(node))
            continue;
        for (int i = 0; i < node->input_count; i++)
            node->inputs[i].node = stand_ins[node->inputs[i].node->id];
        uint64_t hash = hash_node(routine, node);
        dtf_node *first = dtf_int_map_get(&seen, hash);
        if (first && first->id > last_write && are_alike(routine, first, node))
            stand_ins[node->id] = first;
        else
            dtf_int_map_put(&seen, hash, node);
    }
    dtf_apply_stand_ins(routine, stand_ins);
}
