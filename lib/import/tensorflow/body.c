#include "import/tensorflow/body.h"

#include <string.h>

#include "base/text.h"

// False unless it is all digits, and a port.
static bool read_port(const char *digits, int *port) {
    size_t length = strspn(digits, "0123456789");
    long number = length && length < 7 && !digits[length] ? strtol(digits, NULL, 10) : DTF_TF_MOST_PORTS;
    *port = (int)number;
    return number < DTF_TF_MOST_PORTS;
}

static int result_port(const Tf__Function__Signature *signature, const char *output) {
    size_t port = 0;
    while (port < DTF_MIN(signature->n_outputs, DTF_TF_MOST_PORTS) &&
           strcmp(signature->outputs[port]->name, output) != 0)
        port++;
    return (int)port;
}

static dtf_tf_edge find_edge(const dtf_tf_body *body, const char *reference, dtf_tf_port_fn *port_of) {
    if (!strchr(reference, ':'))
        return (dtf_tf_edge){dtf_map_get(&body->by_name, reference), 0};
    DTF_AUTO_FREE char *copy = dtf_strdup(reference);
    char *rest = copy;
    dtf_tf_edge edge = {dtf_map_get(&body->by_name, strsep(&rest, ":")), 0};
    const char *output = port_of && strchr(rest, ':') ? strsep(&rest, ":") : NULL;
    if (!edge.vertex || !read_port(rest, &edge.port))
        return (dtf_tf_edge){0};
    if (output)
        edge.port += edge.vertex->callee ? result_port(edge.vertex->callee->signature, output)
                                         : port_of(edge.vertex->op, output);
    return edge.port < DTF_TF_MOST_PORTS ? edge : (dtf_tf_edge){0};
}

dtf_tf_edge dtf_tf_find_edge(const dtf_tf_body *body, const char *reference) {
    return find_edge(body, reference, NULL);
}

bool dtf_tf_is(const dtf_tf_vertex *vertex, const char *op) {
    return vertex && strcmp(vertex->op, op) == 0;
}

bool dtf_tf_is_among(const char *word, const char *words) {
    size_t length = strlen(word);
    for (const char *at = words; at && length && (at = strstr(at, word)); at++)
        if ((at == words || at[-1] == ' ') && (at[length] == ' ' || !at[length]))
            return true;
    return false;
}

static dtf_status add_vertex(dtf_tf_body *body, const char *name, const char *op, const Tf__Node *proto) {
    if (dtf_map_get(&body->by_name, name))
        return dtf_invalid("two nodes are named \"%.200s\"", name);
    dtf_tf_vertex *vertex = &body->vertices[body->count];
    *vertex = (dtf_tf_vertex){body->count++, name, op, .proto = proto};
    dtf_map_put(&body->by_name, name, vertex);
    return DTF_OK;
}

static void make_call(dtf_tf_vertex *vertex, const Tf__Function *callee, dtf_arena *arena) {
    struct call {
        Tf__Node node;
        Tf__Attribute attribute, *attributes;
        Tf__Value value;
        Tf__FunctionName function;
    } *call = DTF_ARENA_ARRAY(arena, struct call, 1);
    *call = (struct call){*vertex->proto,
                          {.name = "f", .value = &call->value},
                          &call->attribute,
                          {.kind_case = TF__VALUE__KIND_FUNCTION, .function = &call->function},
                          .function = {.name = callee->signature->name}};
    call->node.op = "PartitionedCall";
    call->node.attributes = &call->attributes;
    call->node.n_attributes = 1;
    *vertex = (dtf_tf_vertex){vertex->index, vertex->name, call->node.op, &call->node, .callee = callee};
}

static dtf_status connect(const dtf_tf_body *body, dtf_tf_vertex *vertex, dtf_tf_port_fn *port_of, dtf_arena *arena) {
    const Tf__Node *proto = vertex->proto;
    if (proto->n_inputs > DTF_TF_MOST_PORTS)
        return dtf_invalid("node \"%.200s\" has more inputs than the limit of %d", vertex->name, DTF_TF_MOST_PORTS);
    vertex->inputs = DTF_ARENA_ARRAY(arena, dtf_tf_edge, proto->n_inputs);
    vertex->controls = DTF_ARENA_ARRAY(arena, const dtf_tf_vertex *, proto->n_inputs);
    for (size_t i = 0; i < proto->n_inputs; i++) {
        bool is_control = *proto->inputs[i] == '^';
        dtf_tf_edge edge = find_edge(body, proto->inputs[i] + is_control, port_of);
        if (!edge.vertex)
            return dtf_invalid("node \"%.200s\" reads \"%.200s\", which is no node", vertex->name, proto->inputs[i]);
        if (is_control)
            vertex->controls[vertex->control_count++] = edge.vertex;
        else
            vertex->inputs[vertex->input_count++] = edge;
    }
    return DTF_OK;
}

static dtf_status index_nodes(dtf_tf_body *body, Tf__Node *const *nodes, size_t count, dtf_tf_port_fn *port_of,
                              const dtf_map *callable, dtf_arena *arena) {
    static const Tf__Node argument = TF__NODE__INIT;
    body->vertices = DTF_ARENA_ARRAY(arena, dtf_tf_vertex, count + (size_t)body->argument_count);
    for (int i = 0; i < body->argument_count; i++)
        DTF_TRY(add_vertex(body, body->function->signature->inputs[i]->name, "_Arg", &argument));
    for (size_t i = 0; i < count; i++) {
        DTF_TRY(add_vertex(body, nodes[i]->name, nodes[i]->op, nodes[i]));
        if (dtf_map_get(callable, nodes[i]->op))
            make_call(&body->vertices[body->count - 1], dtf_map_get(callable, nodes[i]->op), arena);
    }
    for (int i = body->argument_count; i < body->count; i++)
        DTF_TRY(connect(body, &body->vertices[i], port_of, arena));
    return DTF_OK;
}

static dtf_status index_function(dtf_tf_body *body, dtf_tf_port_fn *port_of, const dtf_map *callable,
                                 dtf_arena *arena) {
    const Tf__Function *function = body->function;
    body->argument_count = (int)function->signature->n_inputs;
    body->result_count = (int)function->signature->n_outputs;
    DTF_TRY(index_nodes(body, function->nodes, function->n_nodes, port_of, callable, arena));
    DTF_CLEANUP(dtf_map_free) dtf_map sources = {0};
    for (size_t i = 0; i < function->n_results; i++)
        dtf_map_put(&sources, function->results[i]->key, function->results[i]->value);
    body->results = DTF_ARENA_ARRAY(arena, dtf_tf_edge, body->result_count);
    for (int i = 0; i < body->result_count; i++) {
        const char *name = function->signature->outputs[i]->name, *source = dtf_map_get(&sources, name);
        body->results[i] = source ? find_edge(body, source, port_of) : (dtf_tf_edge){0};
        if (!body->results[i].vertex)
            return dtf_invalid("no node gives its result \"%.200s\"", name);
    }
    return DTF_OK;
}

// tf.nn.swish had a gradient of its own only to save memory.
static bool is_swish(const Tf__Function *function) {
    bool plain = strncmp(function->signature->name, "swish_", strlen("swish_")) == 0;
    for (size_t i = 0; plain && i < function->n_nodes; i++)
        plain = dtf_tf_is_among(function->nodes[i]->op, "Sigmoid Mul");
    return plain;
}

// A call of one that has a gradient of its own stays an op that dtf lacks.
static dtf_status list_callable(const Tf__Library *library, dtf_map *callable) {
    DTF_CLEANUP(dtf_map_free) dtf_map overridden = {0};
    for (size_t i = 0; library && i < library->n_defined_gradients; i++)
        dtf_map_put(&overridden, library->defined_gradients[i]->key, library->defined_gradients[i]);
    for (size_t i = 0; library && i < library->n_functions; i++) {
        Tf__Function *function = library->functions[i];
        if (!function->signature || !*function->signature->name)
            return dtf_invalid("function %zu has no name", i);
        if (!dtf_map_get(&overridden, function->signature->name) || is_swish(function))
            dtf_map_put(callable, function->signature->name, function);
    }
    return DTF_OK;
}

static dtf_status index_all(const Tf__Graph *graph, dtf_tf_port_fn *port_of, dtf_tf_bodies *bodies) {
    DTF_CLEANUP(dtf_map_free) dtf_map callable = {0};
    DTF_TRY(list_callable(graph->library, &callable));
    DTF_PUSH(&bodies->all, &bodies->main);
    DTF_TRY(index_nodes(&bodies->main, graph->nodes, graph->n_nodes, NULL, &callable, &bodies->arena));
    for (size_t i = 0; graph->library && i < graph->library->n_functions; i++) {
        dtf_tf_body *body = DTF_ARENA_ARRAY(&bodies->arena, dtf_tf_body, 1);
        body->function = graph->library->functions[i];
        DTF_PUSH(&bodies->all, body);
        dtf_map_put(&bodies->functions, body->function->signature->name, body);
        DTF_TRY_IN(index_function(body, port_of, &callable, &bodies->arena), "function \"%.200s\"",
                   body->function->signature->name);
    }
    return DTF_OK;
}

dtf_status dtf_tf_bodies_index(const dtf_tf_file *file, dtf_tf_port_fn *port_of, dtf_tf_bodies *bodies) {
    return dtf_context(index_all(file->graph, port_of, bodies), "%s: the file is cut off or damaged", file->path);
}

void dtf_tf_bodies_free(dtf_tf_bodies *bodies) {
    DTF_EACH (body, &bodies->all)
        dtf_map_free(&(*body)->by_name);
    free(bodies->all.items);
    dtf_map_free(&bodies->functions);
    dtf_arena_free(&bodies->arena);
}
