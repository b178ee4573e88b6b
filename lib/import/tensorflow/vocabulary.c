// Tables from integers to numbers that are filled once, from constants, as that of Keras' IntegerLookup is.
#include <string.h>

#include "formats/tensorflow/constant.h"
#include "import/tensorflow/condition.h"
#include "import/tensorflow/node.h"
#include "import/tensorflow/uses.h"
#include "ops/compose.h"
#include "ops/gather.h"

static const dtf_tf_kind vocabulary_kind = {"a lookup table"};

typedef struct {
    int64_t count;
    dtf_output keys, values; // by ascending key
} vocabulary;

// --- Its contents

static bool is_filler(const dtf_tf_vertex *vertex) {
    return dtf_tf_is_among(vertex->op, "InitializeTableV2 LookupTableImportV2");
}

static bool is_table(dtf_tf_place place, dtf_tf_place table) {
    place = dtf_tf_origin(place);
    return place.scope == table.scope && place.vertex == table.vertex;
}

// Among the nodes of a scope, and of the functions that those hand the table to. Nowhere if there is none.
static dtf_tf_place find_filler(dtf_tf_scope *scope, dtf_tf_place table) {
    for (int i = 0; scope && i < scope->body->count && dtf_tf_may_visit(scope->reader, i % 100 == 0); i++) {
        dtf_tf_place place = {scope, &scope->body->vertices[i], 0};
        if (is_filler(place.vertex) && is_table(dtf_tf_source(place, 0), table))
            return place;
        if (!dtf_tf_is_among(place.vertex->op, "PartitionedCall StatefulPartitionedCall") ||
            !is_table(dtf_tf_source(place, 0), table))
            continue;
        dtf_tf_place inner = find_filler(dtf_tf_called_scope(place, 0), table);
        if (inner.vertex)
            return inner;
    }
    return (dtf_tf_place){0};
}

static dtf_status read_vector(dtf_tf_node *node, dtf_tf_place place, dtf_spec *spec, char **elements) {
    const Tf__Tensor *tensor = dtf_tf_tensor_of(dtf_tf_origin(place).vertex);
    if (!tensor)
        return dtf_invalid("a table that is not filled from constants");
    if (tensor->dtype == DTF_TF_STRING)
        return dtf_invalid("a table of strings");
    DTF_TRY(dtf_tf_spec(tensor->dtype, tensor->shape, spec));
    DTF_TRY(dtf_make_room_for_constant(node->builder, spec));
    *elements = dtf_calloc((size_t)dtf_spec_bytes(spec) + 1, 1);
    return dtf_tf_constant_stream(node->model->tensorflow->file, tensor, dtf_copy_block, *elements);
}

typedef struct {
    int64_t key, place;
} entry;

static int compare_entries(const void *first, const void *second) {
    const entry *a = first, *b = second;
    return a->key != b->key ? (a->key < b->key ? -1 : 1) : (a->place > b->place) - (a->place < b->place);
}

static dtf_status read_vocabulary(dtf_tf_node *node, dtf_tf_place filler, vocabulary *out) {
    dtf_spec key_spec = {0}, value_spec = {0};
    DTF_AUTO_FREE char *keys = NULL;
    DTF_AUTO_FREE char *values = NULL;
    DTF_TRY(read_vector(node, dtf_tf_source(filler, 1), &key_spec, &keys));
    DTF_TRY(read_vector(node, dtf_tf_source(filler, 2), &value_spec, &values));
    if ((key_spec.dtype != DTF_INT64 && key_spec.dtype != DTF_INT32) || key_spec.shape.rank != 1 ||
        !dtf_shape_equal(&key_spec.shape, &value_spec.shape))
        return dtf_invalid("a table that is not of integer keys with one value each");
    size_t count = (size_t)key_spec.shape.dims[0], size = dtf_dtype_size(value_spec.dtype);
    DTF_AUTO_FREE entry *entries = DTF_NEW_ARRAY(entry, count + 1);
    for (size_t i = 0; i < count; i++)
        entries[i] = (entry){key_spec.dtype == DTF_INT64 ? ((int64_t *)keys)[i] : ((int32_t *)keys)[i], (int64_t)i};
    qsort(entries, count, sizeof *entries, compare_entries);
    DTF_AUTO_FREE int64_t *sorted_keys = DTF_NEW_ARRAY(int64_t, count + 1);
    DTF_AUTO_FREE char *sorted_values = dtf_calloc(count + 1, size);
    for (size_t i = 0; i < count; i++) {
        sorted_keys[i] = entries[i].key;
        memcpy(sorted_values + i * size, values + (size_t)entries[i].place * size, size);
    }
    key_spec.dtype = DTF_INT64;
    *out = (vocabulary){(int64_t)count, dtf_build_constant(node->builder, &key_spec, sorted_keys),
                        dtf_build_constant(node->builder, &value_spec, sorted_values)};
    return DTF_OK;
}

static void table(dtf_tf_node *node) {
    vocabulary *own = DTF_ARENA_ARRAY(&node->place.scope->reader->arena, vocabulary, 1);
    dtf_status status = read_vocabulary(node, find_filler(node->place.scope, node->place), own);
    node->builder->status = dtf_status_first(node->builder->status, status);
    dtf_tf_give_value(node, 0, (dtf_tf_value){.kind = &vocabulary_kind, .object = own});
}

// --- Finding

// A binary search for the last key that is not above each of those wanted.
static dtf_output places_of(dtf_builder *b, const vocabulary *own, dtf_output wanted) {
    dtf_output places = dtf_build_number(b, 0, DTF_INT64);
    for (int64_t left = own->count; left > 1; left -= left / 2) {
        int64_t half = left / 2;
        dtf_output further = dtf_build_by_number(b, "Add", places, (double)half);
        dtf_output is_beyond = dtf_build_binary(b, "Greater", dtf_build_take(b, own->keys, further, 0), wanted);
        places = dtf_build(b, "Select", NULL, is_beyond, places, further);
    }
    return places;
}

static void find(dtf_tf_node *node) {
    dtf_builder *b = node->builder;
    dtf_tf_value handle = dtf_tf_input_value(node, 0);
    dtf_output wanted = dtf_build_cast(b, dtf_tf_input(node, 1), DTF_INT64), absent = dtf_tf_input(node, 2);
    if (handle.kind != &vocabulary_kind) {
        dtf_tf_refuse(node, "its input is no lookup table");
        return;
    }
    const vocabulary *own = handle.object;
    if (!own->count) {
        dtf_sizes shape = dtf_sizes_of(b, wanted);
        dtf_tf_give(node, 0, dtf_build_broadcast(b, absent, &shape));
        return;
    }
    dtf_output places = places_of(b, own, wanted);
    dtf_output is_found = dtf_tf_apply(node, "Equal", dtf_build_take(b, own->keys, places, 0), wanted);
    dtf_tf_give(node, 0, dtf_tf_apply(node, "Select", is_found, dtf_build_take(b, own->values, places, 0), absent));
}

const dtf_tf_op dtf_tf_vocabulary_ops[] = {
    {"HashTableV2", table, .max_inputs = 0, .ignored = "container shared_name use_node_name_sharing"},
    {"LookupTableFindV2", find, 3, 3, .takes_objects = true},
    {0},
};
