#include "import/tidy.h"

#include <math.h>

#include "import/layouts.h"
#include "import/norms.h"
#include "import/patterns.h"
#include "import/unstack.h"

// The elements of a value that becomes a Const. And how many rules may wait for each other, for the stack's sake.
enum { MOST_FOLDED = 64, DEEPEST = 100 };

// A node as it was first built, and what each of its outputs has become.
typedef struct {
    dtf_node *node;
    dtf_output outputs[];
} outcome;

typedef struct {
    dtf_rewriter rewriter;
    dtf_int_map by_form, by_id;
    int depth;
    dtf_arena arena;
} tidier;

bool *dtf_find_needed(const dtf_graph *graph, const dtf_outputs *values) {
    bool *needed = DTF_NEW_ARRAY(bool, graph->nodes.count + 1);
    DTF_EACH (value, values)
        needed[value->node->id] = true;
    for (size_t id = graph->nodes.count; id-- > 0;) {
        const dtf_node *node = graph->nodes.items[id];
        for (int i = 0; needed[id] && !dtf_is_boundary(node) && i < node->input_count; i++)
            needed[node->inputs[i].node->id] = true;
    }
    return needed;
}

// Nodes with equal attributes share one struct of them.
static uint64_t form_of(const dtf_node *node) {
    uintptr_t parts[] = {(uintptr_t)node->op, (uintptr_t)node->params};
    uint64_t hash = dtf_hash_bytes(parts, sizeof parts);
    for (int i = 0; i < node->input_count; i++) {
        uint64_t more[] = {hash, (uint64_t)node->inputs[i].node->id, (uint64_t)node->inputs[i].port};
        hash = dtf_hash_bytes(more, sizeof more);
    }
    return hash;
}

static bool are_alike(const dtf_node *a, const dtf_node *b) {
    bool alike = a->op == b->op && a->params == b->params && a->input_count == b->input_count &&
                 !(a->op->flags & (DTF_OP_STATEFUL | DTF_OP_TRAINS));
    for (int i = 0; alike && i < a->input_count; i++)
        alike = dtf_outputs_are_equal(a->inputs[i], b->inputs[i]);
    return alike;
}

static outcome *outcome_of(tidier *self, dtf_node *node) {
    outcome *found = dtf_int_map_get(&self->by_id, (uint64_t)node->id);
    if (!found)
        found = dtf_int_map_get(&self->by_form, form_of(node));
    if (!found || (found->node != node && !are_alike(found->node, node))) {
        found = dtf_arena_alloc(&self->arena, 1, sizeof *found + (size_t)node->output_count * sizeof(dtf_output));
        found->node = node;
        dtf_int_map_put(&self->by_form, form_of(node), found);
    }
    dtf_int_map_put(&self->by_id, (uint64_t)node->id, found);
    return found;
}

// An integer that a double may have rounded stays as it is.
static dtf_output folded(dtf_rewriter *rewriter, dtf_output value) {
    const dtf_spec *spec = dtf_output_spec(value);
    int64_t count = dtf_shape_count(&spec->shape);
    if (dtf_node_is(value.node, "Const") || count > MOST_FOLDED || !dtf_is_fixed(rewriter->knowledge, value))
        return (dtf_output){0};
    dtf_elements elements = dtf_known(rewriter->knowledge, value);
    double number;
    for (int64_t i = 0; i < count; i++)
        if (!dtf_size_is_number(elements[i], &number) || (spec->dtype != DTF_FLOAT32 && fabs(number) >= 0x1p53))
            return (dtf_output){0};
    return rewriter->tidy(rewriter, dtf_build_from_sizes(rewriter->builder, spec, elements));
}

static dtf_output tidy_value(dtf_rewriter *rewriter, dtf_output value) {
    tidier *self = DTF_OWNER(rewriter, tidier, rewriter);
    if (!value.node || dtf_is_boundary(value.node))
        return value;
    if (dtf_node_is(value.node, "Identity"))
        return value.node->inputs[0];
    outcome *known = outcome_of(self, value.node);
    dtf_output *result = &known->outputs[value.port];
    if (result->node)
        return *result;
    *result = value = (dtf_output){known->node, value.port};
    if (self->depth == DEEPEST)
        return value;
    self->depth++;
    dtf_output better = folded(rewriter, value);
    better = better.node ? better : dtf_improve_layout(rewriter, value);
    better = better.node ? better : dtf_match_patterns(rewriter, value);
    better = better.node ? better : dtf_match_norms(rewriter, value);
    self->depth--;
    return *result = better.node ? better : value;
}

// By node id. Freed with free().
static int *count_readers(const dtf_graph *graph, const bool *needed) {
    int *readers = DTF_NEW_ARRAY(int, graph->nodes.count + 1);
    DTF_EACH (node, &graph->nodes)
        for (int i = 0; needed[(*node)->id] && i < (*node)->input_count; i++)
            readers[(*node)->inputs[i].node->id]++;
    return readers;
}

static void mark_shared(dtf_rewriter *rewriter, dtf_output value) {
    for (; value.node; value = dtf_input_of(value, "Transpose", 0))
        dtf_int_map_put(&rewriter->shared, (uint64_t)value.node->id, value.node);
}

dtf_status dtf_tidy(dtf_knowledge *knowledge, dtf_outputs *values) {
    dtf_builder *builder = knowledge->builder;
    dtf_graph *graph = builder->graph;
    // The names of derived sizes stand for axes of the old nodes, which must not be needed again.
    builder->on_added = NULL;
    for (int name = 0; name <= DTF_MAX_DIM_NAMES; name++)
        graph->name_facts[name].meaning = NULL;
    tidier self = {.rewriter = {builder, knowledge, .tidy = tidy_value}};
    size_t count = graph->nodes.count;
    DTF_AUTO_FREE bool *needed = dtf_find_needed(graph, values);
    DTF_AUTO_FREE int *readers = count_readers(graph, needed);
    DTF_AUTO_FREE dtf_node **copies = DTF_NEW_ARRAY(dtf_node *, count + 1);
    DTF_AUTO_FREE dtf_outputs inputs = {0};
    dtf_unstacker rows = {.arena = &self.arena};
    for (size_t id = 0; id < count; id++)
        if (needed[id])
            dtf_count_row(&rows, graph->nodes.items[id]);
    for (size_t id = 0; id < count && !builder->status; id++) {
        dtf_node *node = copies[id] = graph->nodes.items[id];
        if (!needed[id] || dtf_is_boundary(node))
            continue;
        builder->name = node->name;
        inputs.count = 0;
        for (int i = 0; i < node->input_count; i++)
            DTF_PUSH(&inputs,
                     tidy_value(&self.rewriter, (dtf_output){copies[node->inputs[i].node->id], node->inputs[i].port}));
        dtf_output row = dtf_unstacked_row(&rows, builder, node, inputs.items);
        copies[id] = (row.node ? dtf_build(builder, "Identity", NULL, row)
                               : dtf_build_from(builder, node->op->name, json_incref(node->attrs), inputs.items,
                                                node->input_count))
                         .node;
        dtf_output first = tidy_value(&self.rewriter, (dtf_output){copies[id], 0});
        if (readers[id] > 1)
            mark_shared(&self.rewriter, first);
    }
    DTF_EACH (value, values)
        *value =
            builder->status ? *value : tidy_value(&self.rewriter, (dtf_output){copies[value->node->id], value->port});
    dtf_int_map_free(&rows.tensors);
    dtf_int_map_free(&self.rewriter.shared);
    dtf_int_map_free(&self.by_form);
    dtf_int_map_free(&self.by_id);
    dtf_arena_free(&self.arena);
    return dtf_status_copy(builder->status);
}
