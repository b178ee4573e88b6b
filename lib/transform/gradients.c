// Nodes are visited from the loss backwards, so all of a node's readers have contributed before it is reached.
// A lookup in a variable is put off until that variable is reached, when it is known whether anything else contributed.
#include "transform/gradients.h"

#include "ir/builder.h"
#include "ops/bag.h"
#include "ops/branches.h"
#include "ops/variable.h"

typedef struct {
    dtf_outputs terms;
    const dtf_node *last_reader;
} gradient_sum;

typedef struct {
    gradient_sum *sums;            // one an output; NULL unless a given variable leads here along float32 edges
    dtf_variable_gradient *result; // of the given variable that this node is, directly or through Identity
} forward_node;

typedef struct {
    dtf_builder builder;
    dtf_gradient_form form;
    forward_node *nodes; // by id
    uint8_t *branches;   // or NULL
    int count;
    dtf_arena arena;
} backward_pass;

dtf_node *dtf_variable_behind(dtf_output output) {
    dtf_node *node = output.node;
    while (dtf_node_is(node, "Identity"))
        node = node->inputs[0].node;
    return dtf_is_variable(node) ? node : NULL;
}

static bool takes_gradient(const backward_pass *pass, dtf_output output) {
    return pass->nodes[output.node->id].sums && dtf_output_spec(output)->dtype == DTF_FLOAT32;
}

static void find_paths(backward_pass *pass) {
    for (int id = 0; id < pass->count; id++) {
        const dtf_node *node = pass->builder.graph->nodes.items[id];
        forward_node *forward = &pass->nodes[id];
        bool reached = forward->result != NULL;
        uint32_t unread = dtf_node_is(node, "PreventGradient") ? 0 : node->op->shape_only;
        for (int i = 0; node->op->gradient && i < node->input_count; i++)
            reached |= !dtf_input_in_mask(unread, i) && takes_gradient(pass, node->inputs[i]);
        if (reached)
            forward->sums = DTF_ARENA_ARRAY(&pass->arena, gradient_sum, node->output_count);
        if (dtf_node_is(node, "Identity"))
            forward->result = pass->nodes[node->inputs[0].node->id].result;
    }
}

static void contribute(backward_pass *pass, dtf_output to, dtf_output term, const dtf_node *reader) {
    gradient_sum *sum = &pass->nodes[to.node->id].sums[to.port];
    DTF_PUSH(&sum->terms, term);
    sum->last_reader = reader;
}

static dtf_output total(backward_pass *pass, const gradient_sum *sum) {
    if (sum->terms.count < 2)
        return sum->terms.count ? sum->terms.items[0] : (dtf_output){0};
    return dtf_build_from(&pass->builder, "AddN", NULL, sum->terms.items, (int)sum->terms.count);
}

static void call_hook(backward_pass *pass, dtf_node *node, const dtf_output *dy, const bool *wanted, dtf_output *dx) {
    if (!pass->builder.status)
        node->op->gradient(&(dtf_gradient){&pass->builder, node, dy, wanted, dx});
}

static void visit_variable(backward_pass *pass, dtf_node *variable) {
    dtf_variable_gradient *result = pass->nodes[variable->id].result;
    const gradient_sum *sum = pass->nodes[variable->id].sums;
    dtf_lookup_gradient *lookups = result->lookups.items;
    for (size_t first = 0, end = result->lookups.count; first + 1 < end; first++, end--) {
        dtf_lookup_gradient later = lookups[first];
        lookups[first] = lookups[end - 1];
        lookups[end - 1] = later;
    }
    if (!sum->terms.count)
        return;
    DTF_EACH (lookup, &result->lookups) {
        dtf_output dx[DTF_BAG_INPUTS] = {0};
        dtf_build_for(&pass->builder, lookup->lookup);
        call_hook(pass, lookup->lookup, &lookup->gradient, (const bool[DTF_BAG_INPUTS]){true}, dx);
        contribute(pass, (dtf_output){variable, 0}, dx[0], lookup->lookup);
    }
    result->lookups.count = 0;
    // The terms are summed where they arise, so that one tensor travels to the variable.
    dtf_build_for(&pass->builder, sum->last_reader);
    if (!pass->builder.status)
        result->dense = total(pass, sum);
}

static void visit_op(backward_pass *pass, dtf_node *node) {
    const gradient_sum *sums = pass->nodes[node->id].sums;
    bool arrives = false;
    for (int port = 0; port < node->output_count; port++)
        arrives |= sums[port].terms.count > 0;
    if (!arrives)
        return;
    dtf_build_for(&pass->builder, node);
    dtf_output *dy = DTF_ARENA_ARRAY(&pass->arena, dtf_output, node->output_count);
    for (int port = 0; port < node->output_count; port++)
        dy[port] = total(pass, &sums[port]);

    int branch = pass->branches ? pass->branches[node->id] : 0;
    if (branch && takes_gradient(pass, node->inputs[branch]))
        contribute(pass, node->inputs[branch], dy[0], node);
    if (branch)
        return;
    dtf_variable_gradient *table = pass->nodes[node->inputs[0].node->id].result;
    bool put_off = table && pass->form == DTF_GRADIENTS_SPARSE_OR_DENSE && node->op->flags & DTF_OP_LOOKS_UP;
    if (put_off)
        DTF_PUSH(&table->lookups, (dtf_lookup_gradient){node, dy[0]});
    bool *wanted = DTF_ARENA_ARRAY(&pass->arena, bool, node->input_count);
    dtf_output *dx = DTF_ARENA_ARRAY(&pass->arena, dtf_output, node->input_count);
    for (int i = put_off; i < node->input_count; i++)
        wanted[i] = takes_gradient(pass, node->inputs[i]);
    call_hook(pass, node, dy, wanted, dx);
    for (int i = 0; i < node->input_count; i++)
        if (wanted[i] && dx[i].node)
            contribute(pass, node->inputs[i], dx[i], node);
}

static void free_pass(backward_pass *pass) {
    for (int id = 0; id < pass->count; id++)
        for (int port = 0; pass->nodes[id].sums && port < pass->builder.graph->nodes.items[id]->output_count; port++)
            free(pass->nodes[id].sums[port].terms.items);
    free(pass->branches);
    dtf_arena_free(&pass->arena);
}

dtf_status dtf_differentiate(dtf_graph *graph, dtf_output loss, dtf_node *const *variables, int count,
                             dtf_gradient_form form, dtf_gradients *out) {
    *out = (dtf_gradients){.count = count, .variables = DTF_NEW_ARRAY(dtf_variable_gradient, count)};
    DTF_CLEANUP(free_pass)
    backward_pass pass = {.builder.graph = graph, .form = form, .count = (int)graph->nodes.count};
    pass.nodes = DTF_ARENA_ARRAY(&pass.arena, forward_node, pass.count);
    for (int i = 0; i < count; i++)
        pass.nodes[variables[i]->id].result = &out->variables[i];
    if (form != DTF_GRADIENTS_ALL_DENSE)
        pass.branches = dtf_find_branches(graph, form == DTF_GRADIENTS_SPARSE_OR_DENSE);
    find_paths(&pass);

    dtf_build_for(&pass.builder, loss.node);
    dtf_output seed = dtf_build_scalar(&pass.builder, 1);
    out->seed = seed.node;
    if (takes_gradient(&pass, loss))
        contribute(&pass, loss, seed, loss.node);
    for (int id = loss.node->id; id >= 0 && !pass.builder.status; id--) {
        dtf_node *node = graph->nodes.items[id];
        if (pass.nodes[id].sums && dtf_is_variable(node))
            visit_variable(&pass, node);
        else if (pass.nodes[id].sums)
            visit_op(&pass, node);
    }
    return dtf_context(pass.builder.status, "the gradient of \"%s\"", pass.builder.origin->name);
}

void dtf_gradients_free(dtf_gradients *gradients) {
    for (int i = 0; i < gradients->count; i++)
        free(gradients->variables[i].lookups.items);
    free(gradients->variables);
    *gradients = (dtf_gradients){0};
}
