#include "import/tensorflow/ports.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/json.h"
#include "import/tensorflow/ends.h"
#include "import/tensorflow/fixed_batch.h"
#include "import/tensorflow/flag.h"
#include "import/tensorflow/uses.h"

// Ops that hand the examples of an input pipeline to the model, with the attributes that describe those.
#define ITERATORS "IteratorGetNext IteratorGetNextSync"
#define QUEUES "QueueDequeue QueueDequeueV2 QueueDequeueMany QueueDequeueManyV2 QueueDequeueUpTo QueueDequeueUpToV2"

enum { LONGEST_STEM = 24 };

typedef struct {
    const char *name; // without the prefix
    dtf_tf_edge edge;
    int type;
    const Tf__Shape *shape; // NULL if it is not stated
    bool is_batch;          // its first axis is, whatever size the file gives it
    bool has_default;
} input;

struct dtf_tf_ports {
    dtf_map keys;       // of the signature, to their edges
    dtf_int_map inputs; // by edge
    dtf_map size_names; // that have been given out
    int64_t fixed_batch;
};

static uint64_t key_of(dtf_tf_edge edge) {
    return (uint64_t)edge.vertex->index << 32 | (uint64_t)edge.port;
}

// Only a graph that TensorFlow 1 built has names of its author's choosing.
static bool shows_nodes(const dtf_tf_reader *reader) {
    const dtf_tf_file *file = reader->model->tensorflow->file;
    return file->kind != DTF_TF_SAVED_MODEL || !file->meta->objects;
}

dtf_tf_edge dtf_tf_keyed_edge(const dtf_tf_reader *reader, const char *key) {
    const dtf_tf_edge *keyed = dtf_map_get(&reader->ports->keys, key);
    return keyed ? *keyed : (dtf_tf_edge){0};
}

dtf_tf_edge dtf_tf_named_edge(const dtf_tf_reader *reader, const char *name) {
    dtf_tf_edge keyed = dtf_tf_keyed_edge(reader, name);
    return keyed.vertex || !shows_nodes(reader) ? keyed
                                                : dtf_tf_find_edge(&reader->model->tensorflow->bodies.main, name);
}

dtf_tf_edge dtf_tf_probabilities_of(const dtf_tf_reader *reader, const char *name) {
    const char *slash = strrchr(name, '/');
    if (!slash || strcmp(slash, "/logits") != 0 || dtf_tf_named_edge(reader, name).vertex)
        return (dtf_tf_edge){0};
    DTF_AUTO_FREE char *key = dtf_format("%.*s", (int)(slash - name), name);
    return dtf_tf_keyed_edge(reader, key);
}

// --- Listing

static const char *type_text(dtf_model *model, int type, const Tf__Shape *shape) {
    DTF_AUTO_FREE dtf_text text = {0};
    bool stated = shape && !shape->unknown_rank;
    for (size_t axis = 0; stated && axis < DTF_MIN(shape->n_axes, 2 * DTF_MAX_RANK); axis++) {
        int64_t size = shape->axes[axis]->size;
        dtf_text_printf(&text, size >= 0 ? "%s%" PRId64 : axis ? "%s?" : "%sbatch", axis ? ", " : "", size);
    }
    return dtf_arena_format(&model->arena, stated ? "%s%s[%s]" : "%s%sof no stated shape%s",
                            type ? dtf_tf_type_name(type).chars : "", type ? " " : "", dtf_text_get(&text));
}

static void list_port(dtf_model *model, dtf_model_ports *ports, const char *name, int type, const Tf__Shape *shape) {
    DTF_PUSH(ports, (dtf_model_port){dtf_arena_format(&model->arena, "%s%s", model->prefix, name),
                                     type_text(model, type, shape)});
}

static const char *edge_name(dtf_tf_reader *reader, dtf_tf_edge edge) {
    return edge.port ? dtf_arena_format(&reader->arena, "%s:%d", edge.vertex->name, edge.port) : edge.vertex->name;
}

static void add_input(dtf_tf_reader *reader, input found, bool is_listed) {
    if (dtf_int_map_get(&reader->ports->inputs, key_of(found.edge)))
        return;
    input *kept = DTF_ARENA_ARRAY(&reader->arena, input, 1);
    *kept = found;
    kept->shape = found.shape && found.shape->unknown_rank ? NULL : found.shape;
    dtf_int_map_put(&reader->ports->inputs, key_of(found.edge), kept);
    if (is_listed)
        list_port(reader->model, &reader->model->inputs, found.name, found.type, found.shape);
}

static const Tf__Value__List *list_at(const dtf_tf_vertex *vertex, const char *name) {
    const Tf__Value *value = dtf_tf_find_attribute(vertex->proto, name);
    return value && value->kind_case == TF__VALUE__KIND_LIST ? value->list : NULL;
}

static const Tf__Shape *stated_shape(dtf_tf_edge edge) {
    const Tf__Value__List *list = list_at(edge.vertex, "output_shapes");
    list = list ? list : list_at(edge.vertex, "_output_shapes");
    return list && (size_t)edge.port < list->n_shapes ? list->shapes[edge.port] : NULL;
}

static void add_inputs_of(dtf_tf_reader *reader, const dtf_tf_vertex *vertex, bool is_listed) {
    if (dtf_tf_is_among(vertex->op, "Placeholder PlaceholderV2 PlaceholderWithDefault")) {
        const Tf__Value *type = dtf_tf_find_attribute(vertex->proto, "dtype");
        const Tf__Value *shape = dtf_tf_find_attribute(vertex->proto, "shape");
        add_input(reader,
                  (input){vertex->name,
                          {vertex, 0},
                          type && type->kind_case == TF__VALUE__KIND_TYPE ? type->type : 0,
                          shape && shape->kind_case == TF__VALUE__KIND_SHAPE ? shape->shape : NULL,
                          .has_default = vertex->input_count > 0},
                  is_listed);
    }
    const Tf__Value__List *types = dtf_tf_is_among(vertex->op, ITERATORS) ? list_at(vertex, "output_types")
                                   : dtf_tf_is_among(vertex->op, QUEUES)  ? list_at(vertex, "component_types")
                                                                          : NULL;
    for (dtf_tf_edge edge = {vertex, 0}; types && edge.port < (int)DTF_MIN(types->n_types, DTF_TF_MOST_PORTS);
         edge.port++)
        add_input(reader,
                  (input){edge_name(reader, edge), edge, types->types[edge.port], stated_shape(edge), .is_batch = true},
                  is_listed);
}

static dtf_status add_keys(dtf_tf_reader *reader, Tf__Signature__Entry *const *entries, size_t count, bool are_inputs) {
    dtf_model *model = reader->model;
    for (size_t i = 0; i < count; i++) {
        const Tf__Signature__Port *port = entries[i]->port;
        const char *key = entries[i]->key;
        if (!port || !*port->tensor) // sparse or ragged
            continue;
        dtf_tf_edge *edge = DTF_ARENA_ARRAY(&reader->arena, dtf_tf_edge, 1);
        *edge = dtf_tf_find_edge(&model->tensorflow->bodies.main, port->tensor);
        if (!edge->vertex)
            return dtf_invalid("%s: the file is damaged: its signature has \"%.200s\", which is no node",
                               model->file_path, port->tensor);
        while (!are_inputs && dtf_map_get(&reader->ports->keys, key))
            key = dtf_arena_format(&reader->arena, "output/%s", key);
        dtf_map_put(&reader->ports->keys, key, edge);
        if (are_inputs)
            add_input(reader, (input){key, *edge, port->dtype, .shape = port->shape}, true);
        else
            list_port(model, &model->outputs, key, port->dtype, port->shape);
    }
    return DTF_OK;
}

dtf_status dtf_tf_list_ports(dtf_tf_reader *reader) {
    dtf_model *model = reader->model;
    const Tf__Signature *signature = model->tensorflow->signature;
    const dtf_tf_body *main = &model->tensorflow->bodies.main;
    reader->ports = DTF_NEW(struct dtf_tf_ports);
    if (signature) {
        DTF_TRY(add_keys(reader, signature->inputs, signature->n_inputs, true));
        DTF_TRY(add_keys(reader, signature->outputs, signature->n_outputs, false));
    }
    DTF_CLEANUP(dtf_tf_ends_free) dtf_tf_ends ends = dtf_tf_find_ends(main);
    for (int i = 0; i < main->count; i++)
        add_inputs_of(reader, &main->vertices[i], !signature && ends.is_model[i]);
    model->outputs_are_guessed = !signature && model->tensorflow->file->kind != DTF_TF_FROZEN_GRAPH;
    for (size_t i = 0; !signature && i < ends.outputs.count; i++) {
        const dtf_tf_vertex *output = ends.outputs.items[i];
        list_port(model, &model->outputs, output->name, 0, stated_shape((dtf_tf_edge){output, 0}));
        const char **type = &model->outputs.items[model->outputs.count - 1].type;
        if (ends.is_loss[output->index])
            *type = dtf_arena_format(&model->arena, "%s, whose gradient the script takes", *type);
    }
    return DTF_OK;
}

void dtf_tf_ports_free(struct dtf_tf_ports *ports) {
    if (!ports)
        return;
    dtf_map_free(&ports->keys);
    dtf_int_map_free(&ports->inputs);
    dtf_map_free(&ports->size_names);
    free(ports);
}

// --- Inputs

// TensorFlow does not say which sizes are equal, so each is like no other.
static json_t *size_name(dtf_tf_reader *reader, const char *input_name, size_t axis) {
    char *stem = dtf_arena_format(&reader->arena, "%.*s", LONGEST_STEM, input_name);
    for (char *c = stem; *c; c++)
        *c = isalpha((unsigned char)*c) || (c > stem && isdigit((unsigned char)*c)) ? *c : '_';
    char *name = dtf_arena_format(&reader->arena, "%s_%zu", stem, axis);
    if (dtf_map_get(&reader->ports->size_names, name))
        name = dtf_arena_format(&reader->arena, "size_%zu", reader->ports->size_names.count);
    dtf_map_put(&reader->ports->size_names, name, name);
    return json_string(name);
}

static dtf_status describe(dtf_tf_reader *reader, const input *own, const char *name, bool has_data, json_t **attrs) {
    dtf_dtype dtype;
    if (!dtf_tf_dtype(own->type, &dtype))
        return dtf_invalid("dtf has no dtype for %s; %s", dtf_tf_type_name(own->type).chars,
                           shows_nodes(reader)
                               ? "name a later value of the model in \"nodes\", as a Placeholder"
                               : "save a signature that starts from the numbers which the model makes of it");
    if (!own->shape)
        return dtf_invalid("it has no stated shape; give \"nodes\" a Placeholder or a Const of its name%s",
                           dtype == DTF_BOOL ? ", or Training if it says whether the model is training" : "");
    if (own->shape->n_axes > DTF_MAX_RANK)
        return dtf_invalid("a tensor has at most %d axes", DTF_MAX_RANK);
    json_t *shape = json_array();
    *attrs = json_pack("{s:s, s:o}", "dtype", dtf_dtype_names[dtype], "shape", shape);
    for (size_t axis = 0; axis < own->shape->n_axes; axis++) {
        int64_t size = !axis && (own->is_batch || has_data) ? -1 : own->shape->axes[axis]->size;
        json_array_append_new(shape,
                              size < 0 && axis ? size_name(reader, name, axis) : json_integer(DTF_MAX(size, -1)));
    }
    return DTF_OK;
}

// Its batch may have any size, and a string may become ids only further on.
static dtf_status check_stand_in(dtf_model *model, const input *own, const dtf_node *node) {
    const dtf_spec *spec = node->output_count ? node->outputs : NULL;
    dtf_dtype dtype;
    if (!own)
        return spec ? DTF_OK : dtf_invalid("the node gives no value");
    bool fits = spec && dtf_tf_dtype(own->type, &dtype) && spec->dtype == dtype &&
                (!own->shape || own->shape->n_axes == (size_t)spec->shape.rank);
    for (size_t axis = 1; fits && own->shape && axis < own->shape->n_axes; axis++)
        fits = own->shape->axes[axis]->size < 0 || own->shape->axes[axis]->size == spec->shape.dims[axis];
    return fits ? DTF_OK
                : dtf_invalid("the model takes %s, and the node is %s", type_text(model, own->type, own->shape),
                              spec ? dtf_spec_text(spec).chars : "no value");
}

typedef struct {
    int count;
    const char *of[3];
} spellings;

// With the prefix. They are in the graph's arena only for an input.
static spellings spellings_of(dtf_tf_reader *reader, dtf_tf_edge edge, const input *own, dtf_arena *arena) {
    const char *prefix = reader->model->prefix;
    spellings names = {0};
    if (own)
        names.of[names.count++] = dtf_arena_format(arena, "%s%s", prefix, own->name);
    if (shows_nodes(reader) && !edge.port)
        names.of[names.count++] = dtf_arena_format(arena, "%s%s", prefix, edge.vertex->name);
    if (shows_nodes(reader))
        names.of[names.count++] = dtf_arena_format(arena, "%s%s:%d", prefix, edge.vertex->name, edge.port);
    return names;
}

// TensorFlow names nodes "add" and "Mean" unasked, and so may the graph file one that has a purpose of its own.
static dtf_status check_is_meant(dtf_tf_reader *reader, dtf_tf_edge edge, const char *name) {
    if (!json_object_get(reader->reading.used, name) || strchr(name, ':') ||
        !dtf_tf_follows_from_variable(&reader->model->tensorflow->bodies.main, edge.vertex))
        return DTF_OK;
    return dtf_invalid("both \"nodes\" and %s have a \"%.200s\", and the run needs the model's; give the node another "
                       "name, or call it \"%.200s:0\" if it is to take the place of that %.60s",
                       reader->model->path, name, name, edge.vertex->op);
}

static void note_batch(struct dtf_tf_ports *ports, dtf_output value, const Tf__Shape *stated) {
    if (!ports->fixed_batch)
        ports->fixed_batch = dtf_tf_stated_batch(value, stated);
}

bool dtf_tf_find_input(dtf_tf_place place, dtf_output *value) {
    dtf_tf_reader *reader = place.scope->reader;
    dtf_tf_edge edge = {place.vertex, place.port};
    const input *own = dtf_int_map_get(&reader->ports->inputs, key_of(edge));
    spellings names = spellings_of(reader, edge, own, own ? &reader->builder->graph->arena : &reader->arena);
    const char *fed = NULL;
    bool has_data = false;
    for (int i = 0; i < names.count; i++) {
        dtf_node *stand_in = NULL;
        dtf_status status = own ? DTF_OK : check_is_meant(reader, edge, names.of[i]);
        if (!status)
            status = reader->reading.find_stand_in(reader->reading.context, names.of[i], &stand_in);
        if (stand_in && !own && !strchr(names.of[i], ':'))
            DTF_PUSH(&reader->model->notes,
                     dtf_arena_format(&reader->model->arena,
                                      "the node \"%.200s\" takes the place of its %.60s of that name", names.of[i],
                                      edge.vertex->op));
        if (!status && stand_in)
            status = dtf_context(check_stand_in(reader->model, own, stand_in),
                                 "node \"%s\" takes the place of a value of %s", names.of[i], reader->model->path);
        reader->fatal = dtf_status_first(reader->fatal, status);
        *value = (dtf_output){reader->fatal ? NULL : stand_in, 0};
        note_batch(reader->ports, *value, own ? own->shape : stated_shape(edge));
        if (stand_in || reader->fatal)
            return true;
        const json_t *source = json_object_get(reader->reading.fed, names.of[i]);
        fed = !fed && source ? names.of[i] : fed;
        has_data |= source && !json_is_null(source);
    }
    dtf_dtype dtype;
    bool is_flag =
        own && !fed && dtf_tf_dtype(own->type, &dtype) && dtype == DTF_BOOL && !(own->shape && own->shape->n_axes);
    if (is_flag ? dtf_tf_names_training(own->name) : dtf_tf_reads_training(place)) {
        reader->builder->name = dtf_tf_label(place);
        *value = dtf_build_from(reader->builder, "Training", NULL, NULL, 0);
        return true;
    }
    if (own && own->has_default && !fed)
        dtf_tf_note_default(place, names.of[0]);
    if (!own || (own->has_default && !fed))
        return false;
    json_auto_t *attrs = NULL;
    reader->builder->status = describe(reader, own, names.of[0], has_data, &attrs);
    *value = dtf_reading_add_placeholder(&reader->reading, fed ? fed : names.of[0], attrs);
    note_batch(reader->ports, *value, own->shape);
    return true;
}

int64_t dtf_tf_fixed_batch(const dtf_tf_reader *reader) {
    return reader->ports->fixed_batch;
}
