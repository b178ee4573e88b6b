#include "client/tf_names.h"

#include <string.h>

#include "client/renames.h"
#include "import/tensorflow/model.h"
#include "import/tensorflow/weights.h"
#include "ops/variable.h"

enum { MOST_ROOTS_TRIED = 64 };

void dtf_tf_name_weights(const dtf_model *model, const char **names) {
    const dtf_tf_variables *variables = model->tensorflow->variables;
    const dtf_tf_bundle *bundle = variables->checkpoint;
    DTF_EACH (each, &variables->all) {
        const dtf_tf_variable *variable = *each;
        if (!variable->weight || !variable->entry)
            continue;
        names[variable->entry - bundle->entries] = variable->weight->name;
        const dtf_tf_entry *copy = variable->second_key ? dtf_tf_bundle_find(bundle, variable->second_key) : NULL;
        if (copy)
            names[copy - bundle->entries] = variable->weight->name;
    }
}

// --- By their places among the objects

// Follows children of the same names from two objects. Gives the checkpoint's object for each of the model's, or -1.
static int *pair_objects(const Tf__CheckpointObjects *model, int model_root, const Tf__CheckpointObjects *file,
                         int file_root) {
    int *partners = DTF_NEW_ARRAY(int, model->n_objects);
    memset(partners, -1, model->n_objects * sizeof *partners);
    DTF_AUTO_FREE bool *taken = DTF_NEW_ARRAY(bool, file->n_objects);
    DTF_AUTO_FREE DTF_VEC(int) queue = {0};
    partners[model_root] = file_root;
    DTF_PUSH(&queue, model_root);
    for (size_t next = 0; next < queue.count; next++) {
        const Tf__CheckpointObjects__Object *own = model->objects[queue.items[next]];
        const Tf__CheckpointObjects__Object *other = file->objects[partners[queue.items[next]]];
        DTF_CLEANUP(dtf_map_free) dtf_map children = {0};
        for (size_t i = 0; i < other->n_children; i++)
            dtf_map_put(&children, other->children[i]->name, other->children[i]);
        for (size_t i = 0; i < own->n_children; i++) {
            const Tf__Reference *child = own->children[i], *match = dtf_map_get(&children, child->name);
            if (!match || partners[child->object] >= 0 || taken[match->object])
                continue;
            partners[child->object] = match->object;
            taken[match->object] = true;
            DTF_PUSH(&queue, child->object);
        }
    }
    return partners;
}

typedef struct {
    const dtf_tf_bundle *bundle;
    const dtf_tf_entry **of_object;
    const dtf_tf_variables *variables; // the model's
    int *best;                         // partners
    int64_t best_score;
} matcher;

static const dtf_tf_entry *partner_of(const matcher *self, const int *partners, const dtf_tf_variable *variable) {
    int object = variable->weight && variable->entry ? variable->entry->object : -1;
    const dtf_tf_entry *entry = object >= 0 && partners[object] >= 0 ? self->of_object[partners[object]] : NULL;
    return entry && dtf_shape_equal(&entry->spec.shape, &variable->spec.shape) ? entry : NULL;
}

// Between two objects of one structure, as a model and its running average are, the variables' names decide.
static void try_roots(matcher *self, int model_root, int file_root) {
    int *partners = pair_objects(self->variables->checkpoint->objects, model_root, self->bundle->objects, file_root);
    int64_t score = 0;
    bool lacks_one = false;
    DTF_EACH (variable, &self->variables->all) {
        const dtf_tf_entry *entry = partner_of(self, partners, *variable);
        const char *name = entry ? (*variable)->entry->name : NULL;
        lacks_one |= !entry && (*variable)->weight && (*variable)->trainable;
        score += (entry != NULL) + (name && entry->name && strcmp(name, entry->name) == 0);
    }
    bool is_better = !lacks_one && score > self->best_score;
    free(is_better ? self->best : partners);
    self->best = is_better ? partners : self->best;
    self->best_score = is_better ? score : self->best_score;
}

// Either root may hold the other, as tf.train.Checkpoint(model=...) does.
static void match_objects(const dtf_tf_bundle *bundle, const dtf_tf_variables *variables, const char **names) {
    const Tf__CheckpointObjects *own = variables->checkpoint ? variables->checkpoint->objects : NULL;
    if (!own || !own->n_objects || !bundle->objects || !bundle->objects->n_objects)
        return;
    DTF_AUTO_FREE const dtf_tf_entry **of_object = DTF_NEW_ARRAY(const dtf_tf_entry *, bundle->objects->n_objects);
    for (const dtf_tf_entry *entry = bundle->entries; entry < bundle->entries + bundle->count; entry++)
        if (entry->object >= 0 && entry->is_number && !names[entry - bundle->entries])
            of_object[entry->object] = entry;
    matcher self = {bundle, of_object, .variables = variables};
    try_roots(&self, 0, 0);
    for (size_t i = 0; i < DTF_MIN(bundle->objects->objects[0]->n_children, MOST_ROOTS_TRIED); i++)
        try_roots(&self, 0, bundle->objects->objects[0]->children[i]->object);
    for (size_t i = 0; i < DTF_MIN(own->objects[0]->n_children, MOST_ROOTS_TRIED); i++)
        try_roots(&self, own->objects[0]->children[i]->object, 0);
    DTF_EACH (variable, &variables->all) {
        const dtf_tf_entry *entry = self.best ? partner_of(&self, self.best, *variable) : NULL;
        if (entry)
            names[entry - bundle->entries] = (*variable)->weight->name;
    }
    free(self.best);
}

// --- By their keys

static bool is_variable(const dtf_job *job, const char *name) {
    const dtf_node *node = dtf_graph_find(job->graph, name);
    return node && dtf_is_variable(node);
}

// As the model's Saver would restore it; but an entry that has the very name of one of the job's variables is that one.
static void match_keys(const dtf_tf_bundle *bundle, const dtf_job *job, const dtf_tf_variables *variables,
                       const char **names) {
    DTF_EACH (each, &variables->all) {
        const dtf_tf_variable *variable = *each;
        const dtf_tf_entry *entry =
            variable->weight && variable->key ? dtf_tf_bundle_find(bundle, variable->key) : NULL;
        if (entry && entry->object < 0 && entry->is_number && !names[entry - bundle->entries] &&
            !is_variable(job, entry->key) && !dtf_tf_bundle_find(bundle, variable->weight->name))
            names[entry - bundle->entries] = variable->weight->name;
    }
}

// --- By their names

static const char *own_name(const dtf_tf_entry *entry) {
    return entry->name && *entry->name ? entry->name : entry->key;
}

static const char *path_of(const dtf_tf_entry *entry, dtf_arena *arena) {
    const char *end = strstr(entry->key, "/.ATTRIBUTES/");
    return end ? dtf_arena_format(arena, "%.*s", (int)(end - entry->key), entry->key) : entry->key;
}

// Keras 3 exports each weight a second time, in this list.
static bool is_second_copy(const dtf_tf_entry *entry) {
    return entry->object >= 0 && strncmp(entry->key, "_all_variables/", strlen("_all_variables/")) == 0;
}

static char *fingerprint_of(const dtf_tf_entry *entry) {
    return dtf_format("%s %s %x", own_name(entry), dtf_spec_text(&entry->spec).chars,
                      entry->slice_count ? entry->slices[0].checksum : 0);
}

// For each entry, the one that it is a copy of, or NULL.
static const dtf_tf_entry **find_originals(const dtf_tf_bundle *bundle, dtf_arena *arena) {
    const dtf_tf_entry **originals = DTF_ARENA_ARRAY(arena, const dtf_tf_entry *, bundle->count);
    DTF_CLEANUP(dtf_map_free) dtf_map firsts = {0};
    for (int copies = 0; bundle->objects && copies < 2; copies++)
        for (const dtf_tf_entry *entry = bundle->entries; entry < bundle->entries + bundle->count; entry++) {
            DTF_AUTO_FREE char *print = is_second_copy(entry) == copies ? fingerprint_of(entry) : NULL;
            if (print && copies)
                originals[entry - bundle->entries] = dtf_map_get(&firsts, print);
            else if (print)
                dtf_map_put(&firsts, dtf_arena_strdup(arena, print), (void *)entry);
        }
    return originals;
}

dtf_status dtf_tf_name_entries(const dtf_tf_bundle *bundle, const dtf_tf_entry_role *roles, const dtf_job *job,
                               const dtf_models *models, const char *const *renames, size_t rename_count,
                               dtf_arena *arena, const char **names) {
    DTF_EACH (model, models) {
        if (!model->tensorflow || rename_count)
            continue;
        match_objects(bundle, model->tensorflow->variables, names);
        match_keys(bundle, job, model->tensorflow->variables, names);
    }
    const dtf_tf_entry **originals = find_originals(bundle, arena);
    DTF_CLEANUP(dtf_map_free) dtf_map owners = {0}; // an entry, or the bundle for a name that is not one's alone
    DTF_AUTO_FREE DTF_VEC(const dtf_tf_entry *) rest = {0};
    for (size_t i = 0; i < bundle->count; i++) {
        const dtf_tf_entry *entry = &bundle->entries[i];
        if (!names[i] && (originals[i] || !entry->is_number || (roles[i].kind && entry->object >= 0)))
            continue;
        const char *name = names[i] ? names[i] : own_name(entry);
        dtf_map_put(&owners, name, dtf_map_get(&owners, name) ? (void *)bundle : (void *)entry);
        if (!names[i])
            DTF_PUSH(&rest, entry);
    }
    const char **given = DTF_ARENA_ARRAY(arena, const char *, 2 * rest.count), **renamed = given + rest.count;
    for (size_t i = 0; i < rest.count; i++)
        given[i] = dtf_map_get(&owners, own_name(rest.items[i])) == rest.items[i] ? own_name(rest.items[i])
                                                                                  : path_of(rest.items[i], arena);
    DTF_TRY_IN(dtf_rename_all(renames, rename_count, given, rest.count, arena, renamed), "%s%s", bundle->prefix,
               rename_count ? ": --init-rename" : "");
    for (size_t i = 0; i < rest.count; i++)
        if (!roles[rest.items[i] - bundle->entries].kind || is_variable(job, renamed[i]))
            names[rest.items[i] - bundle->entries] = renamed[i];
    for (size_t i = 0; i < bundle->count; i++)
        if (originals[i] && !names[i])
            names[i] = names[originals[i] - bundle->entries];
    return DTF_OK;
}
