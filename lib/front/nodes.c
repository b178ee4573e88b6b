#include "front/nodes.h"

#include <string.h>

#include "base/json.h"
#include "cluster/device_name.h"
#include "front/sections.h"
#include "front/sizes.h"
#include "ir/builder.h"
#include "ops/ops.h"
#include "ops/source.h"
#include "ops/variable.h"

// A node as the file declares it.
typedef struct {
    json_t *json, *inputs;
    const char *name, *device, *colocate_with;
    const dtf_op *op;
    size_t next_input; // in the search for an order
    bool imported, on_path;
    dtf_node *node; // once it is in the graph
} declaration;

typedef struct dtf_node_reader {
    dtf_graph *graph;
    dtf_outside_nodes outside;
    DTF_VEC(declaration) all;
    dtf_map by_name;
    DTF_VEC(declaration *) path; // each needs the next
} reader;

static const char *const common_keys[] = {"name", "op", "inputs", "device", "colocate_with"};

// The graph does not borrow from the file's nodes, which take several times its memory.
static const char *own_copy(reader *self, const char *text) {
    return text ? dtf_arena_strdup(&self->graph->arena, text) : NULL;
}

static dtf_status in_node(const declaration *declared, dtf_status status) {
    return dtf_context(status, "node \"%s\" (%s)", declared->name, declared->op->name);
}

static dtf_status get_string(json_t *object, const char *key, const char **text) {
    json_t *value = json_object_get(object, key);
    *text = json_string_value(value);
    if (value && !*text)
        return dtf_invalid("\"%s\": expected a string, found %s", key, dtf_json_describe(value).chars);
    return DTF_OK;
}

static dtf_status missing_key(json_t *object, const char *wanted) {
    dtf_speller speller = {.wrong = wanted};
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value)
        dtf_speller_offer(&speller, key);
    if (speller.best)
        return dtf_invalid("\"%s\" is missing; is \"%s\" meant to be it?", wanted, speller.best);
    return dtf_invalid("\"%s\" is missing", wanted);
}

// A model's names may hold a colon, and so may a node that takes the place of one.
static dtf_status read_name(declaration *declared, bool has_models) {
    if (!json_is_object(declared->json))
        return dtf_invalid("expected an object, found %s", dtf_json_describe(declared->json).chars);
    DTF_TRY(get_string(declared->json, "name", &declared->name));
    const char *name = declared->name;
    if (!name)
        return missing_key(declared->json, "name");
    if (strlen(name) > DTF_JOB_MAX_NAME)
        return dtf_invalid("its name has %zu bytes, over the limit of %d", strlen(name), DTF_JOB_MAX_NAME);
    DTF_AUTO_FREE char *printable = dtf_strdup(name);
    dtf_make_printable(printable);
    if (!*name || *name == '^' || strpbrk(name, has_models ? "\n\t" : ":\n\t") || strcmp(name, printable) != 0)
        return dtf_invalid("expected a name that is not empty, does not start with '^' and holds no ':' or control "
                           "character, found %s",
                           dtf_json_describe(json_object_get(declared->json, "name")).chars);
    return DTF_OK;
}

static dtf_status read_op(declaration *declared) {
    const char *name;
    DTF_TRY(get_string(declared->json, "op", &name));
    if (!name)
        return missing_key(declared->json, "op");
    declared->op = dtf_op_find(name);
    unsigned flags = declared->op ? declared->op->flags : DTF_OP_INTERNAL;
    if (!(flags & DTF_OP_INTERNAL) || (declared->imported && flags & DTF_OP_FOR_MODELS))
        return DTF_OK;
    dtf_speller speller = {.wrong = name};
    for (size_t i = 0; dtf_op_at(i); i++)
        if (!(dtf_op_at(i)->flags & DTF_OP_INTERNAL))
            dtf_speller_offer(&speller, dtf_op_at(i)->name);
    return dtf_invalid("unknown op \"%s\"%s", name,
                       speller.best ? dtf_speller_hint(&speller).chars : "; `dtf-inspect ops` lists them all");
}

// Every key that a node of this op may have, then NULL.
static const char *key_at(const dtf_op *op, size_t index) {
    if (index < DTF_COUNT(common_keys))
        return common_keys[index];
    index -= DTF_COUNT(common_keys);
    for (const dtf_field *field = op->fields; field && field->name; field++)
        if (field->name[0] != '_' && index-- == 0)
            return field->name;
    return NULL;
}

static dtf_status check_key(const dtf_op *op, const char *key) {
    const char *known;
    for (size_t i = 0; (known = key_at(op, i)); i++)
        if (strcmp(known, key) == 0)
            return DTF_OK;
    dtf_speller speller = {.wrong = key};
    DTF_AUTO_FREE dtf_text all = {0};
    for (size_t i = 0; (known = key_at(op, i)); i++) {
        dtf_speller_offer(&speller, known);
        dtf_text_printf(&all, "%s%s", i ? ", " : "; the keys here are ", known);
    }
    return dtf_invalid("unknown key \"%s\"%s", key,
                       speller.best ? dtf_speller_hint(&speller).chars : dtf_text_get(&all));
}

static bool is_for_importers(const char *key) {
    return strcmp(key, "_sizes") == 0 || strcmp(key, "_stream") == 0 || strcmp(key, "_normalized") == 0 ||
           strcmp(key, "_ps_tasks") == 0;
}

static dtf_status read_other_keys(declaration *declared) {
    const char *key;
    json_t *value;
    json_object_foreach (declared->json, key, value)
        if (!declared->imported || !is_for_importers(key))
            DTF_TRY(check_key(declared->op, key));
    declared->inputs = json_object_get(declared->json, "inputs");
    if (declared->inputs && !json_is_array(declared->inputs))
        return dtf_invalid("\"inputs\": expected a list, found %s", dtf_json_describe(declared->inputs).chars);
    DTF_TRY(get_string(declared->json, "colocate_with", &declared->colocate_with));
    DTF_TRY(get_string(declared->json, "device", &declared->device));
    if (declared->device && !*declared->device)
        declared->device = NULL;
    dtf_device_name parsed;
    return declared->device ? dtf_device_name_parse(declared->device, &parsed) : DTF_OK;
}

static dtf_status declare_all(reader *self, json_t *nodes, json_t *imported) {
    for (size_t i = 0; i < json_array_size(nodes); i++)
        DTF_PUSH(&self->all, (declaration){.json = json_array_get(nodes, i)});
    for (size_t i = 0; i < json_array_size(imported); i++)
        DTF_PUSH(&self->all, (declaration){.json = json_array_get(imported, i), .imported = true});
    DTF_EACH (declared, &self->all) {
        DTF_TRY_IN(read_name(declared, imported || self->outside.provide), "nodes[%td]", declared - self->all.items);
        const declaration *twin = dtf_map_get(&self->by_name, declared->name);
        if (twin)
            return dtf_invalid("duplicate name \"%s\": nodes[%td] and nodes[%td] both have it", declared->name,
                               twin - self->all.items, declared - self->all.items);
        declared->name = own_copy(self, declared->name);
        dtf_map_put(&self->by_name, declared->name, declared);
        DTF_TRY_IN(read_op(declared), "node \"%s\"", declared->name);
        DTF_TRY(in_node(declared, read_other_keys(declared)));
    }
    return DTF_OK;
}

static dtf_status find_declared(const reader *self, const char *name, declaration **found) {
    *found = dtf_map_get(&self->by_name, name);
    if (*found)
        return DTF_OK;
    dtf_speller speller = {.wrong = name};
    DTF_EACH (other, &self->all)
        dtf_speller_offer(&speller, other->name);
    return dtf_invalid("there is no node \"%s\"%s", name, dtf_speller_hint(&speller).chars);
}

static bool is_port(const char *colon) {
    return colon && colon[1] && !colon[1 + strspn(colon + 1, "0123456789")];
}

char *dtf_name_in_reference(const char *reference) {
    char *name = dtf_strdup(reference + (*reference == '^')), *colon = strrchr(name, ':');
    if (*reference != '^' && is_port(colon))
        *colon = '\0';
    return name;
}

// The node that an input names; or NULL for a bare number, and for a node from outside.
static dtf_status find_source(const reader *self, const json_t *input, declaration **source) {
    const char *text = json_string_value(input);
    *source = text ? dtf_map_get(&self->by_name, text + (*text == '^')) : NULL; // a model's names may hold a colon
    if (*source || json_is_number(input))
        return DTF_OK;
    DTF_AUTO_FREE char *name = text ? dtf_name_in_reference(text) : NULL;
    if (name && (*source = dtf_map_get(&self->by_name, name)))
        return DTF_OK;
    if (name && self->outside.provide)
        return self->outside.provide(self->outside.context, text);
    if (!name || strchr(name, ':'))
        return dtf_invalid("expected \"name\", \"name:1\", \"^name\" or a number, found %s",
                           dtf_json_describe(input).chars);
    return find_declared(self, name, source);
}

static dtf_status add_number(reader *self, const char *user, json_t *number, dtf_dtype dtype, dtf_node **added) {
    union {
        float real;
        int32_t narrow;
        int64_t wide;
    } element;
    if (!dtf_store_element(number, dtype, &element))
        return dtf_invalid("%s, the dtype of its other input, cannot hold the number %s", dtf_dtype_names[dtype],
                           dtf_json_describe(number).chars);
    json_auto_t *attrs = json_pack("{s:O, s:s}", "value", number, "dtype", dtf_dtype_names[dtype]);
    return dtf_graph_add(self->graph, &(dtf_node_def){.name = user, .op = dtf_op_find("Const"), .attrs = attrs}, added);
}

typedef struct {
    dtf_outputs inputs;
    DTF_VEC(json_t *) written; // one an input
    dtf_nodes after;
} edges;

static void free_edges(edges *self) {
    free(self->inputs.items);
    free(self->written.items);
    free(self->after.items);
}

// A model's updates may read a BatchNorm's increments, and say themselves what those are for.
static dtf_output find_hidden_output(const dtf_graph *graph, const char *reference) {
    DTF_AUTO_FREE char *name = dtf_name_in_reference(reference);
    dtf_node *node = dtf_graph_find(graph, reference) ? NULL : dtf_graph_find(graph, name);
    for (int i = 0; node && node->op->increment_for && i < node->input_count; i++) {
        int port = node->op->increment_for(node->params, i);
        if (port >= 0 && port == strtol(reference + strlen(name) + 1, NULL, 10))
            return (dtf_output){node, port};
    }
    return (dtf_output){0};
}

static dtf_status connect_inputs(reader *self, const declaration *declared, edges *out) {
    dtf_dtype number_dtype = DTF_BOOL; // until an input gives it
    size_t index;
    json_t *input;
    json_array_foreach (declared->inputs, index, input) {
        const char *text = json_string_value(input);
        if (text && *text == '^') {
            DTF_PUSH(&out->after, dtf_graph_find(self->graph, text + 1));
            continue;
        }
        dtf_output output = {0};
        if (text && declared->imported)
            output = find_hidden_output(self->graph, text);
        if (text && !output.node)
            DTF_TRY(dtf_graph_resolve(self->graph, text, &output));
        if (output.node && output.node->output_count && number_dtype == DTF_BOOL)
            number_dtype = dtf_output_spec(output)->dtype;
        DTF_PUSH(&out->inputs, output);
        DTF_PUSH(&out->written, input);
    }
    for (size_t i = 0; i < out->inputs.count; i++)
        if (!out->inputs.items[i].node)
            DTF_TRY(add_number(self, declared->name, out->written.items[i],
                               number_dtype == DTF_BOOL ? DTF_FLOAT32 : number_dtype, &out->inputs.items[i].node));
    return DTF_OK;
}

static dtf_status check_written_inputs(const dtf_node *node, bool imported) {
    bool assigns = dtf_node_is(node, "Assign") || dtf_node_is(node, "AssignAdd");
    for (int i = 0; i < node->input_count; i++) {
        const dtf_node *input = node->inputs[i].node;
        bool written = (assigns && i == 0) ||
                       (!imported && node->op->increment_for && node->op->increment_for(node->params, i) >= 0);
        if (written && input->origin)
            return dtf_invalid("it changes input %d, so expected a Variable there, found a number", i);
        if (written && !dtf_node_is(input, "Variable"))
            return dtf_invalid("it changes input %d, so expected a Variable there, found \"%s\" (%s)", i, input->name,
                               dtf_node_op_name(input));
    }
    return DTF_OK;
}

static dtf_status check_tables(const dtf_op *op, const dtf_outputs *inputs) {
    bool looks_up = op->flags & DTF_OP_LOOKS_UP || strcmp(op->name, "EmbeddingBag") == 0;
    for (size_t i = looks_up; i < inputs->count; i++)
        if (dtf_is_table(inputs->items[i].node))
            return dtf_invalid(
                "\"%s\" is a Table, which can only be the first input of EmbeddingLookup or EmbeddingBag",
                inputs->items[i].node->name);
    return DTF_OK;
}

static dtf_status add_node(reader *self, declaration *declared) {
    DTF_CLEANUP(free_edges) edges found = {0};
    size_t first_part = self->graph->nodes.count;
    DTF_TRY(in_node(declared, connect_inputs(self, declared, &found)));
    DTF_TRY(in_node(declared, check_tables(declared->op, &found.inputs)));
    json_auto_t *attrs = json_copy(declared->json);
    for (size_t i = 0; i < DTF_COUNT(common_keys); i++)
        json_object_del(attrs, common_keys[i]);
    if (!declared->imported || !found.inputs.count)
        DTF_TRY(in_node(declared, dtf_read_named_sizes(self->graph, declared->op, attrs, &found.inputs)));
    dtf_builder builder = {.graph = self->graph};
    dtf_node *node =
        dtf_build_node(&builder, (dtf_node_def){.name = declared->name,
                                                .op = declared->op,
                                                .attrs = json_object_size(attrs) ? json_incref(attrs) : NULL,
                                                .input_count = (int)found.inputs.count,
                                                .after_count = (int)found.after.count,
                                                .inputs = found.inputs.items,
                                                .after = found.after.items});
    DTF_TRY(builder.status);
    declared->node = node;
    dtf_graph_name(
        self->graph, node,
        (dtf_written){declared->op, own_copy(self, declared->device), own_copy(self, declared->colocate_with)});
    for (size_t id = first_part; id <= (size_t)node->id; id++) {
        dtf_node *part = self->graph->nodes.items[id];
        part->origin = part == node ? NULL : node;
        if (!declared->imported)
            DTF_TRY(in_node(declared, dtf_check_broadcast(self->graph, part)));
    }
    declaration *partner;
    if (declared->colocate_with && !self->outside.provide)
        DTF_TRY(in_node(declared,
                        dtf_context(find_declared(self, declared->colocate_with, &partner), "\"colocate_with\"")));
    return in_node(declared, check_written_inputs(node, declared->imported));
}

static dtf_status describe_cycle(const reader *self, const declaration *again) {
    enum { SHOWN = 12 };
    size_t start = 0;
    while (self->path.items[start] != again)
        start++;
    size_t length = self->path.count - start;
    DTF_AUTO_FREE dtf_text text = {0};
    for (size_t i = 0; i < DTF_MIN(length, SHOWN); i++)
        dtf_text_printf(&text, "\"%s\" -> ", self->path.items[start + i]->name);
    if (length > SHOWN)
        dtf_text_printf(&text, "%zu more -> ", length - SHOWN);
    return dtf_invalid("the graph has a cycle, in which each node needs the next: %s\"%s\"", dtf_text_get(&text),
                       again->name);
}

// A depth-first search with its own stack, since a chain of nodes may be very long.
static dtf_status add_with_inputs(reader *self, declaration *next) {
    size_t outer = self->path.count; // of a search that is waiting for a node from outside
    do {
        if (next && !next->node) {
            if (next->on_path)
                return describe_cycle(self, next);
            next->on_path = true;
            DTF_PUSH(&self->path, next);
        }
        declaration *top = self->path.items[self->path.count - 1];
        const json_t *input = json_array_get(top->inputs, top->next_input++);
        if (input) {
            DTF_TRY(in_node(top, dtf_context(find_source(self, input, &next), "\"inputs\"")));
        } else {
            DTF_TRY(add_node(self, top));
            self->path.count--;
            next = NULL;
        }
    } while (self->path.count > outer);
    return DTF_OK;
}

void dtf_node_reader_free(reader *self) {
    free(self->all.items);
    free(self->path.items);
    dtf_map_free(&self->by_name);
    free(self);
}

static size_t most_inputs(const json_t *nodes) {
    size_t most = 0;
    for (size_t i = 0; i < json_array_size(nodes); i++)
        most = DTF_MAX(most, json_array_size(json_object_get(json_array_get(nodes, i), "inputs")));
    return most;
}

dtf_status dtf_node_reader_new(dtf_graph *graph, json_t *nodes, json_t *imported, dtf_outside_nodes outside,
                               reader **out) {
    *out = DTF_NEW(reader);
    **out = (reader){graph, .outside = outside};
    size_t count = json_array_size(nodes) + json_array_size(imported), least = !imported && !outside.provide;
    if ((nodes && !json_is_array(nodes)) || json_array_size(nodes) < least ||
        json_array_size(nodes) > DTF_JOB_MAX_NODES)
        return dtf_invalid("\"nodes\": expected a list of 1 to %d nodes, found %s", DTF_JOB_MAX_NODES,
                           dtf_json_describe(nodes).chars);
    if (count > DTF_JOB_MAX_NODES)
        return dtf_invalid("with its models, the graph has %zu nodes, over the limit of %d", count, DTF_JOB_MAX_NODES);
    // What is held for the nodes, and for the inputs of one, before the graph can count them.
    enum { DECLARED_BYTES = 400, INPUT_BYTES = 200 };
    DTF_TRY(dtf_check_headroom(
        (double)(DECLARED_BYTES * count + INPUT_BYTES * (most_inputs(nodes) + most_inputs(imported))),
        "the graph is too big: reading its nodes"));
    return declare_all(*out, nodes, imported);
}

bool dtf_node_reader_has(const reader *self, const char *name) {
    return dtf_map_get(&self->by_name, name);
}

dtf_status dtf_node_reader_add(reader *self, const char *name, dtf_node **node) {
    declaration *declared = dtf_map_get(&self->by_name, name);
    if (!declared->node)
        DTF_TRY(add_with_inputs(self, declared));
    *node = declared->node;
    return DTF_OK;
}

// The models' come first, in their order, which is then the order in which they run.
static dtf_status add_all(reader *self, dtf_job *job, bool imported) {
    DTF_EACH (declared, &self->all) {
        if (declared->imported == imported && !declared->node)
            DTF_TRY(add_with_inputs(self, declared));
        if (declared->imported == imported && dtf_is_variable(declared->node))
            DTF_PUSH(&job->variables, declared->node);
    }
    return DTF_OK;
}

dtf_status dtf_job_parse_nodes(dtf_job *job, json_t *nodes, json_t *imported) {
    reader *self;
    dtf_status status = dtf_node_reader_new(job->graph, nodes, imported, (dtf_outside_nodes){0}, &self);
    status = status ? status : add_all(self, job, true);
    status = status ? status : add_all(self, job, false);
    dtf_node_reader_free(self);
    return status;
}
