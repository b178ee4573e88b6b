#include "ir/graph.h"

#include <ctype.h>
#include <string.h>

dtf_graph *dtf_graph_new(dtf_op_finder *find_op) {
    dtf_graph *graph = DTF_NEW(dtf_graph);
    graph->find_op = find_op;
    graph->dim_names = (dtf_dim_names){DTF_BATCH_NAME, {[DTF_BATCH_NAME] = "batch"}};
    return graph;
}

void dtf_graph_finish(dtf_graph *graph) {
    dtf_int_map_free(&graph->known_attrs);
    dtf_int_map_free(&graph->known_specs);
}

void dtf_graph_free(dtf_graph *graph) {
    if (!graph)
        return;
    dtf_graph_finish(graph);
    DTF_EACH (attrs, &graph->held)
        json_decref(*attrs);
    for (int name = 0; name <= DTF_MAX_DIM_NAMES; name++)
        free(graph->name_facts[name].holders.items);
    free(graph->held.items);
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
    return (dtf_inference){node->params, node->input_count,  specs,
                           names,        node->output_count, .outputs = (dtf_spec *)node->outputs};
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
        if (!input->node)
            return dtf_invalid("its input %d is missing", i);
        if (input->port < 0 || input->port >= input->node->output_count)
            return dtf_invalid("\"%s\" has no output %d; to run after it, write \"^%s\"", dtf_node_label(input->node),
                               input->port, dtf_node_label(input->node));
    }
    return DTF_OK;
}

static void *arena_copy(dtf_arena *arena, const void *items, int count, size_t size) {
    return count ? memcpy(dtf_arena_alloc(arena, (size_t)count, size), items, (size_t)count * size) : NULL;
}

static uint64_t mix(uint64_t hash, uint64_t more) {
    hash = (hash ^ more) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 29;
}

// Objects are equal in any order, so their members' hashes are summed.
static uint64_t hash_json(json_t *value) {
    double number = json_number_value(value);
    uint64_t hash = json_is_string(value)    ? dtf_hash_bytes(json_string_value(value), json_string_length(value))
                    : json_is_integer(value) ? mix(1, (uint64_t)json_integer_value(value))
                                             : dtf_hash_bytes(&number, sizeof number) + json_is_true(value);
    const char *key;
    size_t index;
    json_t *member;
    json_array_foreach (value, index, member)
        hash = mix(hash, hash_json(member));
    json_object_foreach (value, key, member)
        hash += mix(dtf_hash_bytes(key, strlen(key)), hash_json(member));
    return hash;
}

typedef struct {
    const dtf_op *op;
    json_t *attrs;
    const void *params;
} known_attrs;

dtf_status dtf_read_op_params(const dtf_op *op, json_t *attrs, dtf_arena *arena, const void **params) {
    void *read = dtf_arena_alloc(arena, 1, op->params_size);
    *params = read;
    DTF_TRY(dtf_fields_parse(op->fields, attrs, read));
    return op->prepare ? op->prepare(read, arena) : DTF_OK;
}

static dtf_status read_attrs(dtf_graph *graph, const dtf_node_def *def, dtf_node *node) {
    const dtf_op *op = def->op;
    if (def->params) {
        node->params = arena_copy(&graph->arena, def->params, 1, op->params_size);
        return DTF_OK;
    }
    // The copies of a node share its attributes, which may be long, so those that are held are known by their address.
    uint64_t address = mix((uintptr_t)def->attrs, (uintptr_t)op), hash = 0;
    known_attrs *known = dtf_int_map_get(&graph->known_attrs, address);
    if (!known || known->op != op || known->attrs != def->attrs) {
        hash = mix(hash_json(def->attrs), (uintptr_t)op);
        known = dtf_int_map_get(&graph->known_attrs, hash);
    }
    if (!known || known->op != op || (known->attrs != def->attrs && !json_equal(known->attrs, def->attrs))) {
        known = DTF_ARENA_ARRAY(&graph->arena, known_attrs, 1);
        *known = (known_attrs){op, .attrs = def->attrs};
        DTF_TRY(dtf_read_op_params(op, def->attrs, &graph->arena, &known->params));
        DTF_PUSH(&graph->held, json_incref(def->attrs));
        dtf_int_map_put(&graph->known_attrs, hash, known);
        dtf_int_map_put(&graph->known_attrs, address, known);
    }
    node->attrs = known->attrs;
    node->params = known->params;
    return DTF_OK;
}

dtf_status dtf_graph_params(dtf_graph *graph, const dtf_op *op, json_t *attrs, const void **params) {
    dtf_node node = {0};
    DTF_TRY(read_attrs(graph, &(dtf_node_def){.op = op, .attrs = attrs}, &node));
    *params = node.params;
    return DTF_OK;
}

typedef struct {
    int count;
    dtf_spec specs[];
} known_specs;

static bool same_specs(const dtf_spec *a, const dtf_spec *b, int count) {
    bool same = true;
    for (int i = 0; same && i < count; i++)
        same =
            a[i].dtype == b[i].dtype && a[i].text_width == b[i].text_width && dtf_shape_equal(&a[i].shape, &b[i].shape);
    return same;
}

static const dtf_spec *keep_specs(dtf_graph *graph, const dtf_spec *specs, int count) {
    uint64_t hash = 0;
    for (const dtf_spec *spec = specs; spec < specs + count; spec++)
        hash = mix(hash, dtf_hash_bytes(spec->shape.dims, (size_t)spec->shape.rank * sizeof(int64_t)) + spec->dtype);
    known_specs *known = dtf_int_map_get(&graph->known_specs, hash);
    if (!known || known->count != count || !same_specs(known->specs, specs, count)) {
        known = dtf_arena_alloc(&graph->arena, 1, sizeof *known + (size_t)count * sizeof *specs);
        known->count = count;
        memcpy(known->specs, specs, (size_t)count * sizeof *specs);
        dtf_int_map_put(&graph->known_specs, hash, known);
    }
    return known->specs;
}

static dtf_status fill_node(dtf_graph *graph, const dtf_node_def *def, dtf_node *node) {
    const dtf_op *op = def->op;
    *node = (dtf_node){.name = def->name, .op = op, .input_count = def->input_count, .after_count = def->after_count};
    DTF_TRY(read_attrs(graph, def, node));
    DTF_TRY(check_inputs(def));
    node->inputs = arena_copy(&graph->arena, def->inputs, def->input_count, sizeof(dtf_output));
    node->after = arena_copy(&graph->arena, def->after, def->after_count, sizeof(dtf_node *));
    node->output_count = op->count_outputs ? op->count_outputs(node->params, def->input_count) : 1;

    DTF_AUTO_FREE dtf_spec *specs = DTF_NEW_ARRAY(dtf_spec, node->output_count);
    DTF_CLEANUP(dtf_inference_free) dtf_inference inference = dtf_node_inference(node);
    inference.outputs = specs;
    inference.dim_names = &graph->dim_names;
    if (op->infer)
        DTF_TRY(op->infer(&inference));
    for (int i = 0; i < node->output_count; i++)
        DTF_TRY(dtf_spec_check(&specs[i]));
    node->outputs = keep_specs(graph, specs, node->output_count);
    return DTF_OK;
}

dtf_status dtf_graph_check(dtf_graph *graph, const dtf_node_def *def, dtf_node *node) {
    DTF_TRY_IN(fill_node(graph, def, node), "node \"%s\" (%s)", dtf_node_label(node),
               (def->composite ? def->composite : def->op)->name);
    return DTF_OK;
}

// Every graph, of every stage, grows here. So each asks for the room that the stages after it take until the next
// graph does the same: their arrays, the registration's text, or a task's plan. These sizes cover the greediest.
enum { NODE_BYTES = 400, PORT_BYTES = 300, NEW_ATTRS_BYTES = 600 };

#define GOING_ON "the graph is too big: going on with it"

static dtf_status check_ports(double ports) {
    if (ports <= DTF_MAX_PORTS)
        return DTF_OK;
    return dtf_invalid("the graph is too big: with all their copies, its nodes have more inputs and outputs than the "
                       "limit of %d",
                       DTF_MAX_PORTS);
}

static dtf_status make_room(dtf_graph *graph, int64_t ports, size_t other_bytes) {
    graph->ports += ports;
    DTF_TRY(check_ports((double)graph->ports));
    return dtf_grow(&graph->growth, (double)ports * PORT_BYTES + (double)other_bytes, GOING_ON);
}

dtf_status dtf_graph_check_ahead(const dtf_graph *graph, double nodes, double ports) {
    DTF_TRY(check_ports((double)graph->ports + ports));
    return dtf_check_headroom(graph->growth.bytes + nodes * NODE_BYTES + ports * PORT_BYTES, GOING_ON);
}

dtf_status dtf_graph_count_inputs(dtf_graph *graph, int64_t count) {
    return make_room(graph, count, 0);
}

dtf_status dtf_graph_add(dtf_graph *graph, const dtf_node_def *def, dtf_node **added) {
    dtf_node *node = DTF_ARENA_ARRAY(&graph->arena, dtf_node, 1);
    size_t arena_before = graph->arena.bytes, attrs_before = graph->held.count;
    DTF_TRY(dtf_graph_check(graph, def, node));
    size_t taken = graph->arena.bytes - arena_before; // a constant's values are among them
    DTF_TRY(make_room(graph, (int64_t)node->input_count + node->after_count + node->output_count,
                      DTF_MAX(taken, NODE_BYTES) + (graph->held.count - attrs_before) * NEW_ATTRS_BYTES));
    node->id = (int)graph->nodes.count;
    DTF_PUSH(&graph->nodes, node);
    *added = node;
    return DTF_OK;
}

void dtf_graph_refine(dtf_graph *graph, dtf_output value, int axis, int64_t dim) {
    dtf_spec *specs = arena_copy(&graph->arena, value.node->outputs, value.node->output_count, sizeof *specs);
    specs[value.port].shape.dims[axis] = dim;
    value.node->outputs = specs;
}

void dtf_graph_name(dtf_graph *graph, dtf_node *node, dtf_written written) {
    node->written = arena_copy(&graph->arena, &written, 1, sizeof written);
    dtf_map_put(&graph->by_name, node->name, node);
}

dtf_node *dtf_graph_find(const dtf_graph *graph, const char *name) {
    return dtf_map_get(&graph->by_name, name);
}

dtf_status dtf_graph_resolve(const dtf_graph *graph, const char *reference, dtf_output *output) {
    DTF_AUTO_FREE char *name = dtf_strdup(reference);
    char *colon = strrchr(name, ':'), *end = NULL;
    long port = colon && isdigit((unsigned char)colon[1]) ? strtol(colon + 1, &end, 10) : 0;
    if (end && !*end && !dtf_graph_find(graph, reference)) // a model file's names may hold a colon
        *colon = '\0';
    else
        port = 0;
    dtf_node *node = dtf_graph_find(graph, name);
    if (!node) {
        dtf_speller speller = {.wrong = name};
        DTF_EACH (other, &graph->nodes)
            if ((*other)->written)
                dtf_speller_offer(&speller, (*other)->name);
        return dtf_invalid("there is no node \"%s\"%s", name, dtf_speller_hint(&speller).chars);
    }
    int visible = node->output_count - node->op->hidden_outputs;
    if (port > 0 && port >= visible)
        return dtf_invalid("there is no \"%s\": \"%s\" (%s) has %d output%s", reference, name, dtf_node_op_name(node),
                           visible, visible == 1 ? "" : "s");
    *output = (dtf_output){node, (int)port};
    return DTF_OK;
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
