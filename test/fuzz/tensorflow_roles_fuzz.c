// An input is a checkpoint's object graph. Each attribute becomes an entry: a scalar if its full name has no slash, and
// one of a name-based checkpoint unless it is a VARIABLE_VALUE.
#include <string.h>

#include "formats/tensorflow/roles.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

// As the reader has checked them.
static void bring_in_range(int32_t *object, size_t count) {
    *object = (int32_t)((uint32_t)*object % count);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    Tf__CheckpointObjects *graph = tf__checkpoint_objects__unpack(NULL, length, bytes);
    if (!graph)
        return 0;
    DTF_AUTO_FREE DTF_VEC(dtf_tf_entry) entries = {0};
    for (size_t i = 0; i < graph->n_objects; i++) {
        Tf__CheckpointObjects__Object *object = graph->objects[i];
        for (size_t k = 0; k < object->n_children; k++)
            bring_in_range(&object->children[k]->object, graph->n_objects);
        for (size_t k = 0; k < object->n_slots; k++) {
            bring_in_range(&object->slots[k]->variable, graph->n_objects);
            bring_in_range(&object->slots[k]->slot, graph->n_objects);
        }
        for (size_t k = 0; k < object->n_attributes; k++) {
            const Tf__CheckpointObjects__Attribute *attribute = object->attributes[k];
            bool is_value = strcmp(attribute->name, "VARIABLE_VALUE") == 0;
            DTF_PUSH(&entries,
                     (dtf_tf_entry){attribute->key, is_value ? attribute->full_name : NULL, is_value ? (int)i : -1,
                                    .is_number = true, .spec.shape = {strchr(attribute->full_name, '/') != NULL, {2}},
                                    .partitioned = !*attribute->name});
        }
    }
    dtf_tf_entry none; // the reader never leaves the list NULL
    dtf_tf_bundle bundle = {.entries = entries.count ? entries.items : &none, .count = entries.count, .objects = graph};
    DTF_EACH (entry, &entries)
        dtf_map_put(&bundle.by_key, entry->key, entry);
    DTF_AUTO_FREE dtf_tf_entry_role *roles = dtf_tf_find_roles(&bundle, NULL);
    for (size_t i = 0; i < bundle.count; i++) {
        const dtf_tf_entry *entry = &bundle.entries[i], *of = roles[i].of;
        bool is_slot = roles[i].kind == DTF_TF_IS_SLOT,
             counts = !is_slot && roles[i].kind != DTF_TF_IS_PLAIN && roles[i].kind != DTF_TF_IS_BOOKKEEPING;
        if ((of && !dtf_shape_equal(&of->spec.shape, &entry->spec.shape)) || (is_slot && !roles[i].label) ||
            (counts && !dtf_tf_could_count(entry)))
            abort();
    }
    dtf_map_free(&bundle.by_key);
    tf__checkpoint_objects__free_unpacked(graph, NULL);
    return 0;
}
