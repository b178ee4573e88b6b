#include "import/import.h"

#include <string.h>

#include "base/json.h"
#include "data/source.h"
#include "import/format.h"
#include "import/listing.h"
#include "import/naming.h"
#include "import/statistics.h"
#include "import/tensorflow/model.h"
#include "import/tidy.h"
#include "import/updates.h"
#include "ops/ops.h"
#include "ops/variable.h"

// How often the way to a value may pass from a model to the file's own nodes and back.
enum { MOST_CROSSINGS = 64 };

typedef struct {
    json_t *document;
    const dtf_import_request *request;
    dtf_models *models;
    void *readers[DTF_MOST_MODELS];
    dtf_node_reader *own_nodes;
    dtf_builder builder;
    dtf_knowledge knowledge;
    dtf_nodes variables;
    json_t *placeholders, *default_outputs, *used;
    dtf_names wanted;
    dtf_map is_wanted;
    int crossings;
    bool has_gaps;
} importer;

// --- Whose a name is

static bool has_value(const importer *self, size_t model, const char *name) {
    size_t length = strlen(self->models->items[model].prefix);
    return strncmp(name, self->models->items[model].prefix, length) == 0 &&
           self->models->items[model].format->has(self->readers[model], name + length);
}

// From `first` on; their count if there is none.
static size_t owner_of(const importer *self, const char *name, size_t first) {
    while (first < self->models->count && !has_value(self, first, name))
        first++;
    return first;
}

static dtf_status named_twice(const char *name, const char *one, const char *other) {
    return dtf_invalid("both %s and %s have a \"%.200s\"; give %s a \"prefix\"", one, other, name, other);
}

// A node of the file may have the name of an input, whose place it takes, or of a value within a model, which it hides.
static dtf_status check_name_is_free(const importer *self, const dtf_model *model, const char *name, bool is_input) {
    bool own = dtf_node_reader_has(self->own_nodes, name);
    size_t owner = owner_of(self, name, 0);
    if (own && !is_input)
        return named_twice(name, "\"nodes\"", model->path);
    if (!own && owner < (size_t)(model - self->models->items))
        return named_twice(name, self->models->items[owner].path, model->path);
    return DTF_OK;
}

static dtf_status check_names_are_free(const importer *self) {
    DTF_EACH (model, self->models) {
        DTF_EACH (weight, &model->weights)
            DTF_TRY(check_name_is_free(self, model, weight->name, false));
        DTF_EACH (input, &model->inputs)
            DTF_TRY(check_name_is_free(self, model, input->name, true));
        DTF_EACH (output, &model->outputs)
            DTF_TRY(check_name_is_free(self, model, output->name, model->outputs_are_guessed));
    }
    return DTF_OK;
}

static void list_ports(const char *title, const dtf_model_ports *ports, dtf_speller *speller, dtf_text *text) {
    enum { SHOWN = 8 };
    DTF_EACH (port, ports) {
        dtf_speller_offer(speller, port->name);
        if (port < ports->items + SHOWN)
            dtf_text_printf(text, "%s\"%.100s\"", port == ports->items ? title : ", ", port->name);
    }
    if (ports->count > SHOWN)
        dtf_text_printf(text, " and %zu more", ports->count - SHOWN);
}

// Only a graph that TensorFlow 1 built has inner names that its author knows.
static dtf_phrase inner_hint(const importer *self, const char *name) {
    DTF_CLEANUP(dtf_arena_free) dtf_arena arena = {0};
    dtf_speller speller = {.wrong = name};
    DTF_EACH (model, self->models) {
        DTF_EACH (weight, &model->weights)
            dtf_speller_offer(&speller, weight->name);
        for (int i = 0; model->tensorflow && i < model->tensorflow->bodies.main.count; i++) {
            const char *inner =
                dtf_arena_format(&arena, "%s%s", model->prefix, model->tensorflow->bodies.main.vertices[i].name);
            if (has_value(self, (size_t)(model - self->models->items), inner))
                dtf_speller_offer(&speller, inner);
        }
    }
    return dtf_speller_hint(&speller);
}

static dtf_status no_such_value(const importer *self, const char *name) {
    dtf_speller speller = {.wrong = name};
    DTF_AUTO_FREE dtf_text known = {0};
    DTF_EACH (model, self->models) {
        dtf_text_printf(&known, "; %s", model->path);
        list_ports(" takes ", &model->inputs, &speller, &known);
        list_ports(model->inputs.count ? " and gives " : " gives ", &model->outputs, &speller, &known);
    }
    const json_t *nodes = json_object_get(self->document, "nodes");
    for (size_t i = 0; i < json_array_size(nodes); i++)
        dtf_speller_offer(&speller, dtf_json_string_at(json_array_get(nodes, i), "name"));
    if (!speller.best && strlen(name) > 3)
        dtf_text_printf(&known, "%s", inner_hint(self, name).chars);
    return dtf_invalid("there is no node \"%.200s\"%s", name,
                       speller.best && strlen(name) > 3 ? dtf_speller_hint(&speller).chars : dtf_text_get(&known));
}

// The name of the models' value that a reference means; or NULL if it means one of the file's own nodes.
static dtf_status find_name(importer *self, const char *reference, const char **name) {
    DTF_AUTO_FREE char *without_port = dtf_name_in_reference(reference);
    const char *slash = strrchr(reference, '/');
    DTF_AUTO_FREE char *without_grad =
        dtf_format("%.*s", slash && strcmp(slash, "/grad") == 0 ? (int)(slash - reference) : 0, reference);
    const char *const guesses[] = {reference + (*reference == '^'), without_port, without_grad};
    *name = NULL;
    for (size_t i = 0; i < DTF_COUNT(guesses); i++) {
        if (dtf_node_reader_has(self->own_nodes, guesses[i]))
            return DTF_OK;
        size_t owner = owner_of(self, guesses[i], 0), rival = owner_of(self, guesses[i], owner + 1);
        if (rival < self->models->count)
            return named_twice(guesses[i], self->models->items[owner].path, self->models->items[rival].path);
        if (owner < self->models->count) {
            *name = dtf_arena_strdup(&self->builder.graph->arena, guesses[i]);
            return DTF_OK;
        }
    }
    return no_such_value(self, without_port);
}

// --- What the run needs

static dtf_status want(importer *self, const char *reference) {
    const char *name;
    DTF_TRY(find_name(self, reference, &name));
    if (name && !dtf_map_get(&self->is_wanted, name)) {
        dtf_map_put(&self->is_wanted, name, (void *)name);
        DTF_PUSH(&self->wanted, name);
    }
    return DTF_OK;
}

// What is no name is left for the job's own checks.
static dtf_status want_each(importer *self, json_t *references) {
    for (size_t i = 0; i < dtf_item_count(references); i++) {
        const char *reference = json_string_value(dtf_item_at(references, i));
        if (!reference)
            continue;
        DTF_TRY(want(self, reference));
        DTF_AUTO_FREE char *name = dtf_name_in_reference(reference);
        if (dtf_node_reader_has(self->own_nodes, name))
            json_object_set_new(self->used, name, json_true());
    }
    return DTF_OK;
}

static dtf_status want_for_sections(importer *self) {
    json_t *train = json_object_get(self->document, "train"), *member;
    const char *split, *name;
    json_t *sources;
    json_object_foreach (json_object_get(self->document, "data"), split, sources)
        json_object_foreach (sources, name, member)
            DTF_TRY_IN(want(self, name), "data.%s", split);
    DTF_TRY_IN(want_each(self, json_object_get(train, "loss")), "train: \"loss\"");
    DTF_TRY_IN(want_each(self, json_object_get(train, "metrics")), "train: \"metrics\"");
    DTF_TRY_IN(want_each(self, json_object_get(json_object_get(self->document, "eval"), "metrics")),
               "eval: \"metrics\"");
    DTF_TRY_IN(want_each(self, json_object_get(self->document, "fetch")), "fetch");
    return dtf_context(want_each(self, json_object_get(self->document, "outputs")), "outputs");
}

static dtf_status want_all(importer *self) {
    size_t index;
    json_t *node;
    DTF_TRY(want_for_sections(self));
    json_array_foreach (json_object_get(self->document, "nodes"), index, node) {
        const char *name = dtf_json_string_at(node, "name"), *op = dtf_json_string_at(node, "op");
        DTF_TRY_IN(want_each(self, json_object_get(node, "inputs")), "node \"%s\" (%s): \"inputs\"", name, op);
        DTF_TRY_IN(want_each(self, json_object_get(node, "colocate_with")), "node \"%s\" (%s): \"colocate_with\"", name,
                   op);
    }
    json_array_foreach (json_object_get(self->document, "nodes"), index, node)
        if (strcmp(dtf_json_string_at(node, "op"), "Placeholder") == 0)
            json_object_del(self->used, dtf_json_string_at(node, "name"));
    for (size_t i = 0; i < self->request->name_count; i++)
        DTF_TRY(want(self, self->request->names[i]));
    const char *loss = dtf_json_string_at(json_object_get(self->document, "train"), "loss");
    bool by_default = self->request->exports && !json_object_get(self->document, "outputs");
    DTF_EACH (model, self->models)
        DTF_EACH (output, &model->outputs)
            if (self->request->describes ||
                (by_default && !model->outputs_are_guessed && strcmp(output->name, loss) != 0))
                json_array_append_new(self->default_outputs, dtf_json_text(output->name));
    return want_each(self, self->default_outputs);
}

// --- Reading

static dtf_status list_gaps(const importer *self) {
    DTF_AUTO_FREE dtf_text text = {0};
    DTF_EACH (model, self->models) {
        if (model->gaps.count)
            dtf_text_printf(&text, "%s%s needs what dtf lacks:", text.length ? "\n" : "", model->path);
        DTF_EACH (gap, &model->gaps) {
            DTF_AUTO_FREE char *line = dtf_gap_text(*gap);
            dtf_text_printf(&text, "\n  %s", line);
        }
    }
    return dtf_invalid("%s", dtf_text_get(&text));
}

static dtf_status read_value(importer *self, const char *name, dtf_output *value) {
    size_t owner = owner_of(self, name, 0);
    const dtf_model *model = &self->models->items[owner];
    DTF_TRY(model->format->get(self->readers[owner], name + strlen(model->prefix), value));
    self->has_gaps |= !value->node;
    return DTF_OK;
}

static dtf_status provide(void *context, const char *reference) {
    importer *self = context;
    dtf_graph *graph = self->builder.graph;
    const char *name;
    DTF_TRY(find_name(self, reference, &name));
    if (!name || dtf_graph_find(graph, name))
        return DTF_OK;
    dtf_output value;
    DTF_TRY(read_value(self, name, &value));
    if (!value.node)
        return list_gaps(self);
    dtf_node *named;
    const dtf_op *identity = dtf_op_find("Identity");
    DTF_TRY(dtf_graph_add(graph, &(dtf_node_def){name, identity, .input_count = 1, .inputs = &value}, &named));
    dtf_graph_name(graph, named, (dtf_written){.op = identity});
    return DTF_OK;
}

// dtf's own export takes the padding of its input NAME as the input NAME/mask. That stays one only if the run names it.
static bool is_mask(const importer *self, const char *name) {
    const char *suffix = strrchr(name, '/');
    if (!suffix || strncmp(suffix, "/mask", 5) != 0 || suffix[5 + strspn(suffix + 5, "_")] ||
        dtf_map_get(&self->is_wanted, name))
        return false;
    size_t length = (size_t)(suffix - name);
    DTF_EACH (model, self->models)
        DTF_EACH (input, &model->inputs)
            if (strlen(input->name) == length && strncmp(input->name, name, length) == 0)
                return strcmp(model->producer, "dtf") == 0;
    return false;
}

static dtf_status add_mask(importer *self, const char *name, dtf_node **node) {
    DTF_AUTO_FREE char *input = dtf_format("%.*s", (int)(strrchr(name, '/') - name), name);
    dtf_output lists;
    DTF_TRY(read_value(self, input, &lists));
    self->builder.name = name;
    *node = lists.node ? dtf_build(&self->builder, "Mask", NULL, lists).node : NULL;
    return dtf_status_copy(self->builder.status);
}

static dtf_status find_stand_in(void *context, const char *name, dtf_node **node) {
    importer *self = context;
    if (!dtf_node_reader_has(self->own_nodes, name) && !is_mask(self, name))
        return DTF_OK;
    if (self->crossings == MOST_CROSSINGS)
        return dtf_invalid("models and nodes feed each other more often in a row than the limit of %d", MOST_CROSSINGS);
    self->crossings++;
    dtf_status status = dtf_node_reader_has(self->own_nodes, name) ? dtf_node_reader_add(self->own_nodes, name, node)
                                                                   : add_mask(self, name, node);
    self->crossings--;
    return status;
}

// --- Data and feeds

static const char *const *feeds_of(const dtf_import_request *request) {
    return request->feed_count ? request->names + request->name_count - request->feed_count : NULL;
}

// A placeholder has one name, though one split may call it "x" and another "x:0".
static dtf_status respell_sources(const importer *self, const char *name, const char *placeholder) {
    const char *split;
    json_t *sources;
    json_object_foreach (json_object_get(self->document, "data"), split, sources) {
        json_t *source = json_object_get(sources, name);
        if (source && json_object_get(sources, placeholder))
            return dtf_invalid("data.%s: \"%.200s\" and \"%.200s\" are the same placeholder", split, placeholder, name);
        if (source && json_object_set(sources, placeholder, source) == 0)
            json_object_del(sources, name);
    }
    return DTF_OK;
}

// The name of a value within a model becomes an Identity of it, which only the graph file's nodes read.
static dtf_status check_feed(const importer *self, const dtf_outputs *values, size_t index) {
    const dtf_graph *graph = self->builder.graph;
    const char *name = self->wanted.items[index];
    dtf_output value = values->items[index];
    if (dtf_is_boundary(value.node) &&
        (!strcmp(name, value.node->name) || dtf_names_first_output(name, value.node->name)))
        return DTF_OK;
    DTF_AUTO_FREE bool *needed = dtf_find_needed(graph, values);
    bool is_read = dtf_node_is(value.node, "Const"); // perhaps as an attribute
    DTF_EACH (node, &graph->nodes)
        for (int i = 0; needed[(*node)->id] && !(*node)->written && i < (*node)->input_count; i++)
            is_read |= (*node)->inputs[i].node == value.node && (*node)->inputs[i].port == value.port;
    DTF_EACH (other, values)
        is_read |= other != &values->items[index] && other->node == value.node && other->port == value.port;
    const dtf_model *model = &self->models->items[owner_of(self, name, 0)];
    return is_read ? dtf_invalid("\"%.200s\" is a value within %s, whose own nodes would not see a feed%s", name,
                                 model->path, model->tensorflow ? "; give \"nodes\" a Placeholder of its name" : "")
                   : DTF_OK;
}

static dtf_status check_what_is_fed(const importer *self, const dtf_outputs *values) {
    for (size_t i = 0; i < values->count; i++) {
        const char *name = self->wanted.items[i];
        const dtf_node *node = values->items[i].node;
        if (node && dtf_node_is(node, "Placeholder") &&
            (dtf_names_first_output(name, node->name) || dtf_names_first_output(node->name, name)))
            DTF_TRY(respell_sources(self, name, node->name));
        for (size_t feed = 0; !self->has_gaps && feed < self->request->feed_count; feed++)
            if (strcmp(feeds_of(self->request)[feed], name) == 0)
                DTF_TRY(check_feed(self, values, i));
    }
    return DTF_OK;
}

static dtf_status check_batches(const importer *self) {
    const char *split, *name;
    json_t *sources, *source;
    json_object_foreach (json_object_get(self->document, "data"), split, sources) {
        json_object_foreach (sources, name, source) {
            const json_t *first =
                json_array_get(json_object_get(json_object_get(self->placeholders, name), "shape"), 0);
            if (json_is_integer(first) && json_integer_value(first) >= 0)
                return dtf_invalid("data.%s: %s was exported for batches of exactly %lld in \"%s\", and dtf needs any "
                                   "size; export it with that axis dynamic, as dtf-model(5) shows",
                                   split, self->models->items[owner_of(self, name, 0)].path, json_integer_value(first),
                                   name);
        }
    }
    return DTF_OK;
}

// --- Updates

static dtf_status list_updates(importer *self, const dtf_names *names, dtf_updates *updates) {
    for (size_t i = 0; i < self->models->count; i++) {
        const dtf_model *model = &self->models->items[i];
        DTF_AUTO_FREE dtf_names own = {0};
        DTF_EACH (name, names)
            if (owner_of(self, *name, 0) == i)
                DTF_PUSH(&own, *name + strlen(model->prefix));
        if (own.count && model->format->list_updates)
            DTF_TRY(model->format->list_updates(self->readers[i], own.items, own.count, updates));
    }
    return DTF_OK;
}

static dtf_status add_root(importer *self, const char *reference, dtf_nodes *roots) {
    const char *name;
    DTF_TRY(find_name(self, reference, &name));
    DTF_AUTO_FREE char *own = dtf_name_in_reference(reference);
    name = name ? name : dtf_node_reader_has(self->own_nodes, reference) ? reference : own;
    dtf_node *node = NULL;
    if (dtf_node_reader_has(self->own_nodes, name))
        DTF_TRY(dtf_node_reader_add(self->own_nodes, name, &node));
    else if (owner_of(self, name, 0) < self->models->count)
        DTF_TRY(provide(self, name));
    if ((node = dtf_graph_find(self->builder.graph, name)))
        DTF_PUSH(roots, node);
    return DTF_OK;
}

// Those that go with what a training step reads: for its loss, its metrics and its data.
static dtf_status list_training_updates(importer *self, dtf_updates *updates) {
    const dtf_graph *graph = self->builder.graph;
    json_t *train = json_object_get(self->document, "train"), *metrics = json_object_get(train, "metrics");
    if (!*dtf_json_string_at(train, "loss"))
        return DTF_OK;
    DTF_AUTO_FREE dtf_nodes roots = {0};
    DTF_TRY(add_root(self, dtf_json_string_at(train, "loss"), &roots));
    for (size_t i = 0; i < dtf_item_count(metrics); i++)
        if (json_is_string(dtf_item_at(metrics, i)))
            DTF_TRY(add_root(self, json_string_value(dtf_item_at(metrics, i)), &roots));
    DTF_AUTO_FREE bool *needed = DTF_NEW_ARRAY(bool, graph->nodes.count + 1);
    DTF_EACH (root, &roots)
        needed[(*root)->id] = true;
    dtf_graph_mark_needed(graph, needed);
    DTF_AUTO_FREE dtf_names names = {0};
    DTF_EACH (name, &self->wanted) {
        const dtf_node *named = dtf_graph_find(graph, *name);
        if ((named && needed[named->id]) ||
            json_object_get(json_object_get(json_object_get(self->document, "data"), "train"), *name))
            DTF_PUSH(&names, *name);
    }
    DTF_AUTO_FREE dtf_updates all = {0};
    DTF_TRY(list_updates(self, &names, &all));
    DTF_EACH (update, &all) {
        self->has_gaps |= !update->is_frozen && !update->value.node;
        if (!update->is_frozen)
            DTF_PUSH(updates, *update);
    }
    return DTF_OK;
}

// --- All of it

static dtf_status import(importer *self) {
    dtf_graph *graph = self->builder.graph;
    DTF_TRY(dtf_node_reader_new(graph, json_object_get(self->document, "nodes"), NULL,
                                (dtf_outside_nodes){provide, self}, &self->own_nodes));
    json_auto_t *fed = json_object();
    const char *split;
    json_t *sources;
    for (size_t i = 0; i < self->request->feed_count; i++)
        json_object_set_new(fed, feeds_of(self->request)[i], json_null());
    json_object_foreach (json_object_get(self->document, "data"), split, sources)
        json_object_update(fed, sources);
    dtf_reading reading = {&self->knowledge,   find_stand_in, self,      &self->variables,
                           self->placeholders, fed,           self->used};
    for (size_t i = 0; i < self->models->count; i++)
        DTF_TRY(self->models->items[i].format->reader_new(&self->models->items[i], reading, &self->readers[i]));
    DTF_TRY(check_names_are_free(self));
    DTF_TRY(want_all(self));
    DTF_AUTO_FREE dtf_outputs values = {0};
    DTF_EACH (name, &self->wanted) {
        DTF_PUSH(&values, (dtf_output){0});
        DTF_TRY(read_value(self, *name, &values.items[values.count - 1]));
    }
    DTF_AUTO_FREE dtf_updates known = {0};
    DTF_AUTO_FREE dtf_updates updates = {0};
    DTF_TRY(list_updates(self, &self->wanted, &known));
    if (self->request->describes)
        return DTF_OK;
    DTF_TRY(check_what_is_fed(self, &values));
    DTF_TRY(check_batches(self));
    if (known.count && !self->has_gaps)
        DTF_TRY(list_training_updates(self, &updates));
    if (self->has_gaps)
        return list_gaps(self);
    DTF_TRY(dtf_follow_statistics(&self->knowledge, &known, &values, &updates));
    DTF_EACH (update, &updates)
        DTF_PUSH(&self->variables, update->variable); // one without values is not yet among them
    dtf_name_update_values(&updates, &graph->arena, &values, &self->wanted);
    DTF_TRY(dtf_tidy(&self->knowledge, &values));
    json_auto_t *nodes = NULL;
    DTF_TRY(dtf_list_nodes(
        &(dtf_listing_request){graph, self->own_nodes, &self->variables, self->placeholders, &values, &self->wanted},
        &nodes));
    json_object_set_new(self->document, "_imported",
                        json_pack("{s:O, s:O, s:o}", "nodes", nodes, "outputs", self->default_outputs, "updates",
                                  dtf_list_updates(&updates, nodes)));
    return DTF_OK;
}

dtf_status dtf_import_models(json_t *document, const dtf_import_request *request, dtf_models *models) {
    if (json_object_get(document, "_imported"))
        return dtf_invalid("unknown key \"_imported\"");
    if (!json_object_get(document, "model"))
        return DTF_OK;
    DTF_TRY_IN(dtf_models_open(json_object_get(document, "model"), request->folder, models), "model");
    importer self = {document,
                     request,
                     models,
                     .builder = {dtf_graph_new(dtf_op_find), .on_added = dtf_name_derived_sizes},
                     .placeholders = json_object(),
                     json_array(),
                     json_object()};
    self.knowledge.builder = &self.builder;
    dtf_status status = import(&self);
    for (size_t i = 0; i < models->count && self.readers[i]; i++)
        models->items[i].format->reader_free(self.readers[i]);
    dtf_node_reader_free(self.own_nodes);
    dtf_knowledge_free(&self.knowledge);
    dtf_status_free(self.builder.status);
    dtf_graph_free(self.builder.graph);
    free(self.variables.items);
    free(self.wanted.items);
    dtf_map_free(&self.is_wanted);
    json_decref(self.placeholders);
    json_decref(self.default_outputs);
    json_decref(self.used);
    return status;
}
