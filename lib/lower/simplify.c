#include "lower/simplify.h"

#include <stdio.h>

enum { LONGEST_KEY = 512 };

static bool may_be_shared(const dtf_node *node) {
    // A constant's value would be its key, so only those that bare numbers make are compared.
    if (dtf_node_is(node, "Const") && node->outputs[0].shape.rank > 0)
        return false;
    return node->output_count && !node->after_count &&
           !(node->op->flags & (DTF_OP_STATEFUL | DTF_OP_RANDOM | DTF_OP_RUNTIME | DTF_OP_MUTATES));
}

// False if it does not fit. Nodes on either side of a write to a variable may read different values.
static bool write_key(const dtf_simplified *nodes, const dtf_node *node, int writes, char key[LONGEST_KEY]) {
    size_t length = (size_t)snprintf(key, LONGEST_KEY, "%d %d %d %s", node->lane, node->device, writes, node->op->name);
    for (int i = 0; i < node->input_count && length < LONGEST_KEY; i++)
        length += (size_t)snprintf(key + length, LONGEST_KEY - length, " %d:%d",
                                   nodes[node->inputs[i].node->id].stand_in->id, node->inputs[i].port);
    if (length < LONGEST_KEY && json_object_size(node->attrs)) {
        size_t more = json_dumpb(node->attrs, key + length, LONGEST_KEY - length, JSON_COMPACT | JSON_SORT_KEYS);
        length = more ? length + more : LONGEST_KEY;
    }
    if (length < LONGEST_KEY)
        key[length] = '\0';
    return length < LONGEST_KEY;
}

static void find_repeats(const dtf_program *program, const dtf_routine *routine, int task, dtf_simplified *nodes) {
    dtf_map seen = {0};
    dtf_arena keys = {0};
    int writes = 0;
    DTF_EACH (each, &routine->graph->nodes) {
        dtf_node *node = *each;
        char key[LONGEST_KEY];
        if (dtf_task_of(program, node->device) != task)
            continue;
        writes += (node->op->flags & DTF_OP_MUTATES) != 0;
        if (!may_be_shared(node) || !write_key(nodes, node, writes, key))
            continue;
        const dtf_node *first = dtf_map_get(&seen, key);
        if (first)
            nodes[node->id].stand_in = first;
        else
            dtf_map_put(&seen, dtf_arena_strdup(&keys, key), node);
    }
    dtf_map_free(&seen);
    dtf_arena_free(&keys);
}

dtf_simplified *dtf_simplify(const dtf_program *program, const dtf_routine *routine, int task) {
    dtf_simplified *nodes = DTF_NEW_ARRAY(dtf_simplified, routine->graph->nodes.count);
    DTF_EACH (node, &routine->graph->nodes)
        nodes[(*node)->id].stand_in = *node;
    if (program->job->config.opt_level > 0) {
        find_repeats(program, routine, task, nodes);
        dtf_fuse_chains(program, routine, task, nodes);
    }
    return nodes;
}

void dtf_simplified_free(dtf_simplified *nodes, const dtf_routine *routine) {
    for (size_t id = 0; id < routine->graph->nodes.count; id++) {
        json_decref(nodes[id].steps);
        free(nodes[id].inputs.items);
    }
    free(nodes);
}
