#include "ir/graph.h"

#include <ctype.h>
#include <string.h>

dtf_graph *dtf_graph_new(void) {
    return DTF_NEW(dtf_graph);
}

void dtf_graph_free(dtf_graph *graph) {
    if (!graph)
        return;
    DTF_EACH (node, &graph->nodes)
        json_decref((*node)->attrs);
    free(graph->nodes.items);
    dtf_map_free(&graph->by_name);
    dtf_arena_free(&graph->arena);
    free(graph);
}

dtf_inference dtf_node_inference(const dtf_node *node) {
    dtf_spec *specs = DTF_NEW_ARRAY(dtf_spec, node->input_count);
    const char **names = DTF_NEW_ARRAY(const char *, node->input_count);
    for (int i = 0; i < node->input_count; i++) {
        specs[i] = *dtf_input_spec(node, i);
        names[i] = dtf_node_label(node->inputs[i].node);
    }
    return (dtf_inference){node->params, node->input_count, specs, names, node->output_count, node->outputs};
}

void dtf_inference_free(dtf_inference *inference) {
    free((void *)inference->inputs);
    free((void *)inference->input_names);
}

static dtf_status check_inputs(const dtf_node_def *def) {
    const dtf_op *op = def->op;
    if (def->input_count < op->min_inputs || (op->max_inputs != DTF_ANY_COUNT && def->input_count > op->max_inputs)) {
        if (op->max_inputs == 0)
            return dtf_invalid("expected no inputs, found %d", def->input_count);
        return dtf_invalid("expected %s%d input%s (%s), found %d", op->min_inputs == op->max_inputs ? "" : "at least ",
                           op->min_inputs, op->min_inputs == 1 ? "" : "s", op->inputs, def->input_count);
    }
    for (int i = 0; i < def->input_count; i++) {
        const dtf_output *input = &def->inputs[i];
        if (input->port < 0 || input->port >= input->node->output_count)
            return dtf_invalid("\"%s\" has no output %d; to run after it, write \"^%s\"", input->node->name,
                               input->port, input->node->name);
    }
    return DTF_OK;
}

static void *arena_copy(dtf_arena *arena, const void *items, int count, size_t size) {
    return count ? memcpy(dtf_arena_alloc(arena, (size_t)count, size), items, (size_t)count * size) : NULL;
}

static dtf_status fill_node(dtf_graph *graph, const dtf_node_def *def, dtf_node *node) {
    const dtf_op *op = def->op;
    if (dtf_graph_find(graph, def->name))
        return dtf_invalid("another node has the same name");
    node->op = op;
    node->params = dtf_arena_alloc(&graph->arena, 1, op->params_size);
    DTF_TRY(dtf_fields_parse(op->fields, def->attrs, node->params));
    DTF_TRY(check_inputs(def));
    if (op->prepare)
        DTF_TRY(op->prepare(node->params, &graph->arena));
    node->input_count = def->input_count;
    node->inputs = arena_copy(&graph->arena, def->inputs, def->input_count, sizeof(dtf_output));
    node->after_count = def->after_count;
    node->after = arena_copy(&graph->arena, def->after, def->after_count, sizeof(dtf_node *));
    node->output_count = op->count_outputs ? op->count_outputs(node->params, def->input_count) : 1;
    node->outputs = DTF_ARENA_ARRAY(&graph->arena, dtf_spec, node->output_count);

    DTF_CLEANUP(dtf_inference_free) dtf_inference inference = dtf_node_inference(node);
    if (op->infer)
        DTF_TRY(op->infer(&inference));
    for (int i = 0; i < node->output_count; i++)
        DTF_TRY(dtf_spec_check(&node->outputs[i]));
    return DTF_OK;
}

dtf_status dtf_graph_add(dtf_graph *graph, const dtf_node_def *def, dtf_node **added) {
    dtf_node *node = DTF_ARENA_ARRAY(&graph->arena, dtf_node, 1);
    DTF_TRY_IN(fill_node(graph, def, node), "node \"%s\" (%s)", def->name, def->op->name);
    node->id = (int)graph->nodes.count;
    node->name = dtf_arena_strdup(&graph->arena, def->name);
    node->attrs = json_incref(def->attrs);
    DTF_PUSH(&graph->nodes, node);
    dtf_map_put(&graph->by_name, node->name, node);
    *added = node;
    return DTF_OK;
}

dtf_node *dtf_graph_find(const dtf_graph *graph, const char *name) {
    return dtf_map_get(&graph->by_name, name);
}

dtf_status dtf_graph_resolve(const dtf_graph *graph, const char *reference, dtf_output *output) {
    DTF_AUTO_FREE char *name = dtf_strdup(reference);
    char *colon = strrchr(name, ':'), *end = NULL;
    long port = colon && isdigit((unsigned char)colon[1]) ? strtol(colon + 1, &end, 10) : 0;
    if (end && !*end)
        *colon = '\0';
    else
        port = 0;
    dtf_node *node = dtf_graph_find(graph, name);
    if (!node) {
        dtf_speller speller = {.wrong = name};
        DTF_EACH (other, &graph->nodes)
            if (!(*other)->origin)
                dtf_speller_offer(&speller, (*other)->name);
        return dtf_invalid("there is no node \"%s\"%s", name, dtf_speller_hint(&speller).chars);
    }
    int visible = node->output_count - node->op->hidden_outputs;
    if (port > 0 && port >= visible)
        return dtf_invalid("there is no \"%s\": \"%s\" (%s) has %d output%s", reference, name, node->op->name, visible,
                           visible == 1 ? "" : "s");
    *output = (dtf_output){node, (int)port};
    return DTF_OK;
}

const char *dtf_graph_unique_name(dtf_graph *graph, const char *wanted) {
    const char *name = dtf_arena_strdup(&graph->arena, wanted);
    // Starting at the node count keeps this quick when many nodes want one name.
    for (size_t suffix = graph->nodes.count; dtf_graph_find(graph, name); suffix++)
        name = dtf_arena_format(&graph->arena, "%s_%zu", wanted, suffix);
    return name;
}

void dtf_graph_mark_needed(const dtf_graph *graph, bool *marks) {
    for (size_t id = graph->nodes.count; id-- > 0;) {
        const dtf_node *node = graph->nodes.items[id];
        for (int i = 0; marks[id] && i < node->input_count; i++)
            marks[node->inputs[i].node->id] = true;
        for (int i = 0; marks[id] && i < node->after_count; i++)
            marks[node->after[i]->id] = true;
    }
}

bool dtf_node_is(const dtf_node *node, const char *op_name) {
    return strcmp(node->op->name, op_name) == 0;
}
