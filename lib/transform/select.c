#include "transform/select.h"

#include "ops/branches.h"
#include "ops/variable.h"

void dtf_selection_start(dtf_selection *selection, const dtf_graph *graph, bool training) {
    *selection = (dtf_selection){.graph = graph, .branches = dtf_find_branches(graph, training)};
    dtf_arena *arena = &selection->arena;
    size_t count = graph->nodes.count;
    selection->used = DTF_ARENA_ARRAY(arena, bool, count);
    selection->copied = DTF_ARENA_ARRAY(arena, bool, count);
    selection->assigned = DTF_ARENA_ARRAY(arena, bool, count);
    selection->tables = DTF_ARENA_ARRAY(arena, dtf_node *, count);
    selection->feeds = DTF_ARENA_ARRAY(arena, int *, count);
    selection->views = DTF_ARENA_ARRAY(arena, dtf_node **, count);
}

void dtf_selection_free(dtf_selection *selection) {
    free(selection->values.items);
    free(selection->targets.items);
    free(selection->branches);
    dtf_arena_free(&selection->arena);
}

void dtf_selection_feed(dtf_selection *selection, dtf_output output, int feed) {
    int **feeds = &selection->feeds[output.node->id];
    if (!*feeds)
        *feeds = DTF_ARENA_ARRAY(&selection->arena, int, output.node->output_count);
    (*feeds)[output.port] = feed + 1;
    selection->feed_count = DTF_MAX(selection->feed_count, feed + 1);
    for (size_t id = 0; dtf_node_is(output.node, "Training") && id < selection->graph->nodes.count; id++)
        if (selection->branches[id] && selection->graph->nodes.items[id]->inputs[0].node == output.node)
            selection->branches[id] = 0;
}

int dtf_selection_feed_of(const dtf_selection *selection, dtf_output output) {
    const int *feeds = selection->feeds[output.node->id];
    return feeds ? feeds[output.port] - 1 : -1;
}

static void mark_output(const dtf_selection *selection, bool *marks, dtf_output output) {
    marks[output.node->id] |= dtf_selection_feed_of(selection, output) < 0;
}

static void mark_controls(const dtf_selection *selection, bool *marks, const dtf_node *node) {
    for (int i = 0; i < node->after_count; i++)
        mark_output(selection, marks, (dtf_output){node->after[i], 0});
}

static void mark(const dtf_selection *selection, bool *marks) {
    DTF_EACH (value, &selection->values)
        mark_output(selection, marks, *value);
    DTF_EACH (target, &selection->targets)
        mark_output(selection, marks, (dtf_output){*target, 0});
    for (size_t id = selection->graph->nodes.count; id-- > 0;) {
        const dtf_node *node = selection->graph->nodes.items[id];
        if (!marks[id])
            continue;
        const dtf_node *table = selection->tables[id];
        for (const dtf_node *link = node; table && link != table; link = link->inputs[0].node)
            mark_controls(selection, marks, link->inputs[0].node);
        if (table || dtf_is_assignment(node))
            marks[(table ? table : node->inputs[0].node)->id] = true;
        for (int i = table != NULL; i < node->input_count; i++)
            mark_output(selection, marks, dtf_live_input(selection->branches, node, i));
        mark_controls(selection, marks, node);
    }
}

// A table that is assigned, or whose gradient is dense, is read whole.
static void find_tables(dtf_selection *selection) {
    size_t count = selection->graph->nodes.count;
    DTF_AUTO_FREE dtf_node **behind = DTF_NEW_ARRAY(dtf_node *, count);
    DTF_AUTO_FREE bool *dense = DTF_NEW_ARRAY(bool, count);
    for (size_t id = 0; id < count; id++) {
        dtf_node *node = selection->graph->nodes.items[id];
        if (!selection->used[id])
            continue;
        dtf_node *first = node->input_count ? behind[node->inputs[0].node->id] : NULL;
        if (dtf_is_assignment(node))
            selection->assigned[node->inputs[0].node->id] = true;
        else if (dtf_is_variable(node) && !selection->feeds[id])
            behind[id] = node;
        else if (dtf_node_is(node, "Identity"))
            behind[id] = first;
        else if (node->op->flags & DTF_OP_LOOKS_UP)
            selection->tables[id] = first;
        else if (first && (dtf_node_is(node, "EmbeddingLookupGrad") || dtf_node_is(node, "SumRowsGrad")))
            dense[first->id] = true;
    }
    for (size_t id = 0; id < count; id++) {
        const dtf_node *table = selection->tables[id];
        if (table && (dense[table->id] || selection->assigned[table->id]))
            selection->tables[id] = NULL;
    }
}

static dtf_node *later(dtf_node *a, dtf_node *b) {
    return !a || (b && b->id > a->id) ? b : a;
}

// `last` is scratch: for each node, the last assignment to the variable among itself and its ancestors.
static void find_views(dtf_selection *selection, const dtf_node *variable, int last_reader, dtf_node **last) {
    for (int id = variable->id; id <= last_reader; id++) {
        dtf_node *node = selection->graph->nodes.items[id], *seen = NULL;
        if (!selection->copied[id])
            continue;
        for (int i = 0; i < node->input_count; i++)
            if (dtf_selection_feed_of(selection, node->inputs[i]) < 0)
                seen = later(seen, last[node->inputs[i].node->id]);
        for (int i = 0; i < node->after_count; i++)
            seen = later(seen, last[node->after[i]->id]);
        last[id] = dtf_is_assignment(node) && node->inputs[0].node == variable ? node : seen;
        // A gradient sees what its forward node saw.
        if (node->origin && node->origin->id < id)
            seen = last[node->origin->id];
        for (int i = 0; seen && i < node->input_count; i++) {
            if (node->inputs[i].node != variable)
                continue;
            if (!selection->views[id])
                selection->views[id] = DTF_ARENA_ARRAY(&selection->arena, dtf_node *, node->input_count);
            selection->views[id][i] = seen;
        }
    }
    for (int id = variable->id; id <= last_reader; id++)
        last[id] = NULL;
}

static void order_reads(dtf_selection *selection) {
    size_t count = selection->graph->nodes.count;
    DTF_AUTO_FREE int *last_reader = DTF_NEW_ARRAY(int, count);
    DTF_AUTO_FREE dtf_node **last = DTF_NEW_ARRAY(dtf_node *, count);
    DTF_EACH (node, &selection->graph->nodes)
        for (int i = dtf_is_assignment(*node); selection->copied[(*node)->id] && i < (*node)->input_count; i++)
            last_reader[(*node)->inputs[i].node->id] = (*node)->id;
    DTF_EACH (node, &selection->graph->nodes)
        if (selection->assigned[(*node)->id])
            find_views(selection, *node, last_reader[(*node)->id], last);
}

void dtf_select(dtf_selection *selection) {
    mark(selection, selection->used);
    find_tables(selection);
    mark(selection, selection->copied);
    order_reads(selection);
}
