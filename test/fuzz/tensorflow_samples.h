// The fixtures, cut down to what is read: one case of an op, or the way to a loss. In a whole file, a change would
// seldom land there.
#pragma once

#include <glob.h>

#include "accepted.h"
#include "base/file.h"
#include "formats/tensorflow/types.h"
#include "protobuf_mutator.h"

#define FIXTURES "test/fixtures/tensorflow/"

typedef DTF_VEC(Tf__Node *) node_list;
typedef DTF_VEC(const char *) name_list;

static struct {
    fuzz_mutation memory;
    DTF_VEC(ProtobufCMessage *) models;
    node_list nodes; // of all of them
} samples;

static inline void drop_annotations(Tf__Node *node) {
    size_t kept = 0;
    for (size_t i = 0; i < node->n_attributes; i++) {
        const char *name = node->attributes[i]->name;
        if (strcmp(name, "_output_shapes") != 0 && strcmp(name, "_class") != 0 && strcmp(name, "T") != 0)
            node->attributes[kept++] = node->attributes[i];
    }
    node->n_attributes = kept;
}

// In a list, each is a field that can be changed.
static inline void list_integers(Tf__Tensor *tensor) {
    if (tensor->dtype != DTF_TF_INT32 || !tensor->content.len)
        return;
    tensor->n_ints = tensor->content.len / sizeof(int32_t);
    tensor->ints =
        memcpy(fuzz_take(&samples.memory.arena, tensor->content.len), tensor->content.data, tensor->content.len);
    tensor->content.len = 0;
}

static inline ProtobufCMessage *load_sample(const char *path, const ProtobufCMessageDescriptor *type) {
    DTF_AUTO_FREE dtf_text file = {0};
    if (!accepted(dtf_read_file(path, 1 << 20, &file)))
        abort();
    ProtobufCMessage *whole = fuzz_unpack(&samples.memory, type, (const uint8_t *)file.chars, file.length);
    samples.memory.slots.count = 0;
    fuzz_list_slots(&samples.memory, whole);
    DTF_EACH (slot, &samples.memory.slots) {
        slot->message->n_unknown_fields = 0;
        if (slot->message->descriptor == &tf__node__descriptor && slot->field->id == 1)
            drop_annotations((Tf__Node *)slot->message);
        if (slot->message->descriptor == &tf__tensor__descriptor)
            list_integers((Tf__Tensor *)slot->message);
    }
    return whole;
}

static inline void reach(dtf_map *unreached, const char *reference, node_list *reached) {
    reference += *reference == '^';
    char *name = dtf_arena_format(&samples.memory.arena, "%.*s", (int)strcspn(reference, ":"), reference);
    Tf__Node *node = dtf_map_get(unreached, name);
    if (!node)
        return;
    dtf_map_put(unreached, name, NULL);
    DTF_PUSH(reached, node);
    for (size_t i = 0; i < node->n_inputs; i++)
        reach(unreached, node->inputs[i], reached);
}

static inline void keep_callees(const Tf__Library *all, Tf__Node *const *nodes, size_t count, Tf__Library *kept);

static inline void keep_function(const Tf__Library *all, const char *name, Tf__Library *kept) {
    for (size_t i = 0; i < kept->n_functions; i++)
        if (strcmp(kept->functions[i]->signature->name, name) == 0)
            return;
    for (size_t i = 0; i < all->n_functions; i++) {
        if (strcmp(all->functions[i]->signature->name, name) != 0)
            continue;
        kept->functions[kept->n_functions++] = all->functions[i];
        keep_callees(all, all->functions[i]->nodes, all->functions[i]->n_nodes, kept);
    }
}

static inline void keep_callees(const Tf__Library *all, Tf__Node *const *nodes, size_t count, Tf__Library *kept) {
    for (size_t i = 0; i < count; i++) {
        if (nodes[i]->n_inputs)
            DTF_PUSH(&samples.nodes, nodes[i]);
        keep_function(all, nodes[i]->op, kept);
        for (size_t at = 0; at < nodes[i]->n_attributes; at++) {
            const Tf__Value *value = nodes[i]->attributes[at]->value;
            if (value->kind_case == TF__VALUE__KIND_FUNCTION)
                keep_function(all, value->function->name, kept);
            for (size_t each = 0; value->kind_case == TF__VALUE__KIND_LIST && each < value->list->n_functions; each++)
                keep_function(all, value->list->functions[each]->name, kept);
        }
    }
}

// The roots that the graph has, with all that they need.
static inline Tf__Graph *cut_down(const Tf__Graph *whole, const name_list *roots) {
    DTF_CLEANUP(dtf_map_free) dtf_map unreached = {0};
    for (size_t i = 0; i < whole->n_nodes; i++)
        dtf_map_put(&unreached, whole->nodes[i]->name, whole->nodes[i]);
    DTF_AUTO_FREE node_list reached = {0};
    DTF_EACH (root, roots)
        reach(&unreached, *root, &reached);
    dtf_arena *arena = &samples.memory.arena;
    Tf__Graph *graph = DTF_ARENA_ARRAY(arena, Tf__Graph, 1);
    tf__graph__init(graph);
    graph->nodes = DTF_ARENA_ARRAY(arena, Tf__Node *, reached.count);
    DTF_EACH (node, &reached)
        graph->nodes[graph->n_nodes++] = *node;
    graph->library = DTF_ARENA_ARRAY(arena, Tf__Library, 1);
    tf__library__init(graph->library);
    Tf__Library all = whole->library ? *whole->library : *graph->library;
    graph->library->functions = DTF_ARENA_ARRAY(arena, Tf__Function *, all.n_functions);
    keep_callees(&all, graph->nodes, graph->n_nodes, graph->library);
    return graph;
}

static inline void add_op_cases(const char *path) {
    const Tf__Graph *graph = (Tf__Graph *)load_sample(path, &tf__graph__descriptor);
    for (size_t i = 0; i < graph->n_nodes; i++) {
        const char *name = graph->nodes[i]->name, *slash = strchr(name, '/');
        if (!slash || strcmp(slash, "/y0") != 0)
            continue;
        DTF_AUTO_FREE name_list roots = {0};
        for (int output = 0; output < 4; output++)
            DTF_PUSH(&roots, dtf_arena_format(&samples.memory.arena, "%.*s/y%d", (int)(slash - name), name, output));
        DTF_PUSH(&samples.models, &cut_down(graph, &roots)->base);
    }
}

// It loses its Saver, and so needs no checkpoint.
static inline void add_meta_graph(const char *path) {
    Tf__MetaGraph *meta = (Tf__MetaGraph *)load_sample(path, &tf__meta_graph__descriptor);
    DTF_AUTO_FREE name_list roots = {0};
    DTF_PUSH(&roots, "loss");
    for (size_t i = 0; i < meta->n_collections; i++) {
        const Tf__Collection__Names *names = meta->collections[i]->collection->names;
        for (size_t at = 0; strcmp(meta->collections[i]->key, "update_ops") == 0 && at < names->n_items; at++)
            DTF_PUSH(&roots, names->items[at]);
        if (strstr(meta->collections[i]->key, "_context"))
            meta->collections[i--] = meta->collections[--meta->n_collections];
    }
    meta->graph = cut_down(meta->graph, &roots);
    meta->saver = NULL;
    if (meta->graph->n_nodes)
        DTF_PUSH(&samples.models, &meta->base);
}

static inline void for_each_fixture(const char *pattern, void (*add)(const char *path)) {
    glob_t paths;
    if (glob(pattern, GLOB_BRACE, NULL, &paths) != 0)
        abort();
    for (size_t i = 0; i < paths.gl_pathc; i++)
        add(paths.gl_pathv[i]);
    globfree(&paths);
}
