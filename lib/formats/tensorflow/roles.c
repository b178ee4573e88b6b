#include "formats/tensorflow/roles.h"

#include <string.h>

enum { LONGEST_NAME = 1024 };

// A label means `slot` if the optimizer also has `beside`, and `named` is part of the slot's own name. The first row
// that fits counts.
typedef struct {
    const char *label, *beside, *named, *slot;
    bool includes_rate;
} meaning;

// clang-format off
static const meaning meanings[] = {
    // tf.train's by name, and those of BERT's optimizer
    {"Adam", "Adam_1", .slot = "adam_m"},     {"Adam_1", "Adam", .slot = "adam_v"},
    {"AdamW", "AdamW_1", .slot = "adam_m"},   {"AdamW_1", "AdamW", .slot = "adam_v"},
    {"adam_m", "adam_v", .slot = "adam_m"},   {"adam_v", "adam_m", .slot = "adam_v"},
    {"Momentum", .slot = "momentum"},         {"Adagrad", .slot = "adagrad"}, {"ProximalAdagrad", .slot = "adagrad"},
    {"Ftrl", .slot = "ftrl_n"},               {"Ftrl_1", .slot = "ftrl_z"},
    {"RMSProp", .slot = "rmsprop_square"},
    {"RMSProp_1", "RMSProp_3", .slot = NULL}, {"RMSProp_2", "RMSProp_3", .slot = NULL}, // of two optimizers
    {"RMSProp_1", "RMSProp_2", .slot = "rmsprop_mean"},
    {"RMSProp_1", .slot = "rmsprop_momentum"}, {"RMSProp_2", .slot = "rmsprop_momentum"},
    {"ExponentialMovingAverage", .slot = "ema"},

    // tf.train's in an object graph, and those of Keras' legacy optimizers
    {"m", "beta2_power", .slot = "adam_m"},   {"v", "beta2_power", .slot = "adam_v"},
    {"m", .named = "Adamax"},                 {"v", .named = "Adamax"},
    {"m", "v", "Adam", "adam_m", false},      {"v", "m", "Adam", "adam_v", false},
    {"rms", .slot = "rmsprop_square"},        {"mg", "rms", .slot = "rmsprop_mean"},
    {"momentum", "rms", .slot = "rmsprop_momentum"},
    {"momentum", "iter", NULL, "momentum", true}, {"momentum", NULL, "SGD/", "momentum", true},
    {"momentum", .named = "/Momentum", .slot = "momentum"},
    {"accumulator", "linear", .slot = "ftrl_n"}, {"accum", "linear", .slot = "ftrl_n"},
    {"linear", "accumulator", .slot = "ftrl_z"}, {"linear", "accum", .slot = "ftrl_z"},
    {"accumulator", .slot = "adagrad"},

    // The lists of Keras' newer ones
    {"_velocities", "_average_gradients", .slot = "rmsprop_square"},
    {"_momentums", "_average_gradients", .slot = "rmsprop_momentum"},
    {"_average_gradients", .slot = "rmsprop_mean"},
    {"_momentums", "_velocities", .slot = "adam_m"}, {"_velocities", "_momentums", .slot = "adam_v"},
    {"momentums", NULL, NULL, "momentum", true},
    {"_accumulators", "_linears", .slot = "ftrl_n"}, {"_linears", .slot = "ftrl_z"},
    {"_accumulators", .slot = "adagrad"},
    {"_model_variables_moving_average", .slot = "ema"},
};

// The slots that follow the variable among an op's inputs.
static const struct {
    const char *op, *slots[3];
} updates[] = {
    {"ApplyAdam", {"adam_m", "adam_v"}},
    {"ApplyMomentum", {"momentum"}},
    {"ApplyAdagrad", {"adagrad"}},
    {"ApplyRMSProp", {"rmsprop_square", "rmsprop_momentum"}},
    {"ApplyCenteredRMSProp", {"rmsprop_mean", "rmsprop_square", "rmsprop_momentum"}},
    {"ApplyFtrl", {"ftrl_n", "ftrl_z"}},
    {"ApplyFtrlV2", {"ftrl_n", "ftrl_z"}},
};
// clang-format on

const char *dtf_tf_usual_label(const char *slot, bool centered) {
    if (strcmp(slot, "rmsprop_momentum") == 0)
        return centered ? "RMSProp_2" : "RMSProp_1";
    for (size_t i = 0; i < DTF_COUNT(meanings); i++)
        if (meanings[i].slot && strcmp(meanings[i].slot, slot) == 0)
            return meanings[i].label;
    return NULL;
}

typedef struct {
    const dtf_tf_bundle *bundle;
    dtf_tf_entry_role *roles;
    const dtf_tf_entry **of_object;
    dtf_map by_name;    // an object's entry by its name and shape; `shared` if several have them
    dtf_map own_labels; // what the graph's updates show a label to mean
    dtf_arena arena;
} finder;

static const dtf_tf_entry shared;

static dtf_tf_entry_role *role_of(const finder *self, const dtf_tf_entry *entry) {
    return &self->roles[entry - self->bundle->entries];
}

static bool is(const char *text, const char *other) {
    return strcmp(text, other) == 0;
}

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static const char *last_part(const char *name) {
    const char *slash = strrchr(name, '/');
    return slash ? slash + 1 : name;
}

static bool are_alike(const dtf_tf_entry *a, const dtf_tf_entry *b) {
    return a && b && a != b && a->type == b->type && dtf_shape_equal(&a->spec.shape, &b->spec.shape);
}

bool dtf_tf_could_count(const dtf_tf_entry *entry) {
    dtf_dtype dtype = entry ? entry->spec.dtype : DTF_STRING;
    return (dtype == DTF_FLOAT32 || dtype == DTF_INT32 || dtype == DTF_INT64) && entry->is_number &&
           entry->spec.shape.rank == 0;
}

// The optimizer has another label if `siblings` has `stem` followed by it.
static dtf_tf_entry_role slot_role(const char *label, const char *name, const dtf_map *siblings, const char *stem) {
    for (const meaning *row = meanings; row < meanings + DTF_COUNT(meanings); row++) {
        if (!is(row->label, label) || (row->named && !strstr(name, row->named)))
            continue;
        DTF_AUTO_FREE char *sibling = row->beside ? dtf_format("%s%s", stem, row->beside) : NULL;
        if (!sibling || dtf_map_get(siblings, sibling))
            return (dtf_tf_entry_role){DTF_TF_IS_SLOT, NULL, label, row->slot, .includes_rate = row->includes_rate};
    }
    return (dtf_tf_entry_role){DTF_TF_IS_SLOT, .label = label};
}

// --- By name

// An optimizer that was made in a scope puts that before the variable's name, even if the name begins with it.
static const dtf_tf_entry *variable_before(const finder *self, const dtf_tf_entry *slot, const char *label) {
    DTF_AUTO_FREE char *stem = dtf_format("%.*s", (int)(label - slot->key - 1), slot->key);
    for (const char *name = stem; name; name = strchr(name, '/') ? strchr(name, '/') + 1 : NULL)
        if (are_alike(dtf_tf_bundle_find(self->bundle, name), slot))
            return dtf_tf_bundle_find(self->bundle, name);
    return NULL;
}

// If that variable is partitioned, each part's slot gets a key of its own: the variable's, a remnant of the part's
// name, and the label. A variable of one part, as an Estimator's are without ps tasks, is stored whole.
static const dtf_tf_entry *variable_of_remnant(const finder *self, const dtf_tf_entry *slot, bool is_of_one_part) {
    DTF_AUTO_FREE char *name = dtf_strdup(slot->key);
    for (char *slash; (slot->partitioned || is_of_one_part) && (slash = strrchr(name, '/'));) {
        *slash = 0;
        const dtf_tf_entry *variable = dtf_tf_bundle_find(self->bundle, name);
        if (are_alike(variable, slot) && (variable->partitioned || is_of_one_part))
            return variable;
    }
    return NULL;
}

// Keras' legacy optimizers have their scalars in one scope.
static bool is_beside_iterations(const finder *self, const char *stem) {
    DTF_AUTO_FREE char *key = dtf_format("%siter", stem);
    return *stem && dtf_tf_could_count(dtf_tf_bundle_find(self->bundle, key));
}

static dtf_tf_entry_role role_by_name(const finder *self, const dtf_tf_entry *entry) {
    const char *label = last_part(entry->key);
    DTF_AUTO_FREE char *stem = dtf_format("%.*s", (int)(label - entry->key), entry->key);
    if (dtf_tf_could_count(entry) && is(label, "global_step"))
        return (dtf_tf_entry_role){.kind = DTF_TF_IS_GLOBAL_STEP};
    if (dtf_tf_could_count(entry) && is_beside_iterations(self, stem))
        return (dtf_tf_entry_role){.kind = is(label, "iter") ? DTF_TF_IS_ITERATIONS : DTF_TF_IS_BOOKKEEPING};
    if (dtf_tf_could_count(entry) && starts_with(label, "beta2_power"))
        return (dtf_tf_entry_role){.kind = DTF_TF_IS_BETA2_POWER};
    if (dtf_tf_could_count(entry) && starts_with(label, "beta1_power")) {
        DTF_AUTO_FREE char *key = dtf_format("%sbeta2%s", stem, label + strlen("beta1"));
        const dtf_tf_entry *partner = dtf_tf_bundle_find(self->bundle, key);
        return (dtf_tf_entry_role){DTF_TF_IS_BETA1_POWER, .of = dtf_tf_could_count(partner) ? partner : NULL};
    }
    if (!*stem || strlen(stem) > LONGEST_NAME)
        return (dtf_tf_entry_role){0};
    dtf_tf_entry_role role = slot_role(label, stem, &self->bundle->by_key, stem);
    role.of = entry->has_gaps ? NULL : variable_before(self, entry, label);
    bool is_known = role.slot || dtf_map_get(&self->own_labels, label);
    bool follows_part_0 = strlen(stem) > 2 && is(stem + strlen(stem) - 2, "0/");
    role.of = role.of ? role.of : variable_of_remnant(self, entry, is_known && follows_part_0);
    if (!role.slot && role.of && strlen(role.of->key) + 1 == strlen(stem) && dtf_tf_usual_label(label, false))
        role.slot = label; // dtf's own word
    if (dtf_map_get(&self->own_labels, label) && !role.slot)
        role.slot = dtf_map_get(&self->own_labels, label);
    return role.of ? role : (dtf_tf_entry_role){0};
}

static void learn_labels(finder *self, const Tf__Node *node) {
    const char *op = node->op + (starts_with(node->op, "Resource") ? strlen("Resource") : 0);
    op += starts_with(op, "Sparse") ? strlen("Sparse") : 0;
    for (size_t i = 0; i < DTF_COUNT(updates); i++)
        for (size_t k = 0; is(updates[i].op, op) && k < 3 && updates[i].slots[k] && k + 1 < node->n_inputs; k++) {
            const char *label = last_part(node->inputs[k + 1]), *known = dtf_map_get(&self->own_labels, label);
            bool differs = known && !is(known, updates[i].slots[k]);
            dtf_map_put(&self->own_labels, label, (void *)(differs ? "" : updates[i].slots[k]));
        }
}

// Optimizer.minimize ends by adding to its global step, and lists that node.
static void find_step_in_graph(finder *self, const Tf__MetaGraph *meta) {
    DTF_CLEANUP(dtf_map_free) dtf_map train_ops = {0};
    for (size_t i = 0; i < meta->n_collections; i++) {
        const Tf__Collection *collection = meta->collections[i]->collection;
        if (!is(meta->collections[i]->key, "train_op") || !collection || !collection->names)
            continue;
        for (size_t k = 0; k < collection->names->n_items; k++)
            dtf_map_put(&train_ops, collection->names->items[k], self);
    }
    for (size_t i = 0; i < meta->graph->n_nodes; i++) {
        const Tf__Node *node = meta->graph->nodes[i];
        if (!starts_with(node->op, "AssignAdd") || !node->n_inputs || !dtf_map_get(&train_ops, node->name))
            continue;
        const dtf_tf_entry *entry = dtf_tf_bundle_find(self->bundle, node->inputs[0]);
        if (dtf_tf_could_count(entry))
            *role_of(self, entry) = (dtf_tf_entry_role){.kind = DTF_TF_IS_GLOBAL_STEP};
    }
}

// ApplyAdam's inputs are the variable, its moments, and then what is read of the powers.
static void find_powers_in_graph(finder *self, const Tf__Graph *graph) {
    enum { POWER = 3 };
    DTF_CLEANUP(dtf_map_free) dtf_map sources = {0};
    for (size_t i = 0; i < graph->n_nodes; i++)
        if (graph->nodes[i]->n_inputs &&
            (is(graph->nodes[i]->op, "Identity") || is(graph->nodes[i]->op, "ReadVariableOp")))
            dtf_map_put(&sources, graph->nodes[i]->name, graph->nodes[i]->inputs[0]);
    for (size_t i = 0; i < graph->n_nodes; i++) {
        const Tf__Node *node = graph->nodes[i];
        bool is_adam = (is(node->op, "ApplyAdam") || is(node->op, "ResourceApplyAdam")) && node->n_inputs > POWER;
        const char *power = is_adam ? dtf_map_get(&sources, node->inputs[POWER]) : NULL;
        const dtf_tf_entry *variable = power ? dtf_tf_bundle_find(self->bundle, node->inputs[0]) : NULL;
        if (variable && role_of(self, variable)->power != &shared) {
            const dtf_tf_entry *found = dtf_tf_bundle_find(self->bundle, power),
                               *known = role_of(self, variable)->power;
            role_of(self, variable)->power = known && known != found ? &shared : found;
        }
    }
    bool is_clear = true; // unless two optimizers update one variable
    for (size_t i = 0; i < self->bundle->count; i++)
        is_clear &= self->roles[i].power != &shared;
    for (size_t i = 0; !is_clear && i < self->bundle->count; i++)
        self->roles[i].power = NULL;
}

// --- By the object graph

static const Tf__CheckpointObjects__Object *object_at(const finder *self, const Tf__Reference *reference) {
    return self->bundle->objects->objects[reference->object];
}

static char *name_and_shape(const char *name, const dtf_tf_entry *entry) {
    return dtf_format("%s %s", name, dtf_shape_text(&entry->spec.shape).chars);
}

static void index_objects(finder *self) {
    const dtf_tf_bundle *bundle = self->bundle;
    self->of_object = DTF_ARENA_ARRAY(&self->arena, const dtf_tf_entry *, bundle->objects->n_objects);
    for (const dtf_tf_entry *entry = bundle->entries; entry < bundle->entries + bundle->count; entry++) {
        if (entry->object < 0 || !entry->is_number)
            continue;
        self->of_object[entry->object] = entry;
        DTF_AUTO_FREE char *key = name_and_shape(entry->name ? entry->name : "", entry);
        dtf_map_put(&self->by_name, dtf_arena_strdup(&self->arena, key),
                    (void *)(dtf_map_get(&self->by_name, key) ? &shared : entry));
    }
}

static void add_slot(finder *self, const dtf_tf_entry *slot, const dtf_tf_entry *variable, const char *label,
                     const dtf_map *labels) {
    *role_of(self, slot) = slot_role(label, slot->name ? slot->name : "", labels, "");
    role_of(self, slot)->of = are_alike(variable, slot) ? variable : NULL;
}

// Keras 2 has nothing but the slot's name to go by: OPTIMIZER/KIND/VARIABLE, perhaps in a scope.
static const dtf_tf_entry *variable_named_in(const finder *self, const dtf_tf_entry *slot) {
    const char *name = slot->name && strlen(slot->name) <= LONGEST_NAME ? slot->name : "";
    while ((name = strchr(name, '/'))) {
        DTF_AUTO_FREE char *key = name_and_shape(++name, slot);
        const dtf_tf_entry *found = dtf_map_get(&self->by_name, key);
        if (found)
            return found == &shared ? NULL : found;
    }
    return NULL;
}

// Keras 3 has the variables in a list of the same order.
static void add_listed_slots(finder *self, const Tf__Reference *list, const dtf_map *labels, const dtf_map *trained) {
    for (size_t i = 0; i < object_at(self, list)->n_children; i++) {
        const Tf__Reference *item = object_at(self, list)->children[i];
        const dtf_tf_entry *slot = self->of_object[item->object];
        if (slot && !role_of(self, slot)->kind)
            add_slot(self, slot, trained->count ? dtf_map_get(trained, item->name) : variable_named_in(self, slot),
                     list->name, labels);
    }
}

static dtf_tf_entry_kind kind_of_scalar(const char *name) {
    return is(name, "iter") || is(name, "_iterations") || is(name, "iterations") ? DTF_TF_IS_ITERATIONS
           : is(name, "beta1_power")                                             ? DTF_TF_IS_BETA1_POWER
           : is(name, "beta2_power")                                             ? DTF_TF_IS_BETA2_POWER
                                                                                 : DTF_TF_IS_BOOKKEEPING;
}

static const dtf_tf_entry *child_entry(const finder *self, const dtf_map *children, const char *name) {
    const Tf__Reference *child = dtf_map_get(children, name);
    return child ? self->of_object[child->object] : NULL;
}

static bool is_optimizer(const Tf__CheckpointObjects__Object *object, const dtf_map *children) {
    return object->n_slots || dtf_map_get(children, "beta1_power") ||
           (dtf_map_get(children, "iter") && dtf_map_get(children, "decay")) ||
           ((dtf_map_get(children, "_iterations") || dtf_map_get(children, "iterations")) &&
            dtf_map_get(children, "_variables"));
}

// `seen` keeps a list that many objects claim from being walked for each.
static void read_optimizer(finder *self, const Tf__CheckpointObjects__Object *object, bool *seen) {
    DTF_CLEANUP(dtf_map_free) dtf_map children = {0}, labels = {0}, trained = {0};
    for (size_t i = 0; i < object->n_children; i++) {
        dtf_map_put(&children, object->children[i]->name, object->children[i]);
        dtf_map_put(&labels, object->children[i]->name, self);
    }
    if (!is_optimizer(object, &children))
        return;
    for (size_t i = 0; i < object->n_slots; i++)
        dtf_map_put(&labels, object->slots[i]->name, self);
    for (size_t i = 0; i < object->n_slots; i++) {
        const Tf__SlotReference *slot = object->slots[i];
        if (self->of_object[slot->slot])
            add_slot(self, self->of_object[slot->slot], self->of_object[slot->variable], slot->name, &labels);
    }
    const Tf__Reference *variables = dtf_map_get(&children, "_trainable_variables");
    for (size_t i = 0; variables && !seen[variables->object] && i < object_at(self, variables)->n_children; i++) {
        const Tf__Reference *item = object_at(self, variables)->children[i];
        dtf_map_put(&trained, item->name, (void *)self->of_object[item->object]);
    }
    for (size_t i = 0; i < object->n_children; i++) {
        const Tf__Reference *child = object->children[i];
        const dtf_tf_entry *entry = self->of_object[child->object];
        if (dtf_tf_could_count(entry))
            *role_of(self, entry) = (dtf_tf_entry_role){.kind = kind_of_scalar(child->name)};
        else if (!seen[child->object] && child != variables && !is(child->name, "_variables"))
            add_listed_slots(self, child, &labels, &trained);
        seen[child->object] = true;
    }
    const dtf_tf_entry *first = child_entry(self, &children, "beta1_power");
    const dtf_tf_entry *second = child_entry(self, &children, "beta2_power");
    if (dtf_tf_could_count(first) && dtf_tf_could_count(second))
        role_of(self, first)->of = second;
}

static void read_objects(finder *self) {
    const Tf__CheckpointObjects *graph = self->bundle->objects;
    index_objects(self);
    DTF_AUTO_FREE bool *seen = DTF_NEW_ARRAY(bool, graph->n_objects);
    for (size_t i = 0; i < graph->n_objects; i++)
        read_optimizer(self, graph->objects[i], seen);
    for (size_t i = 0; graph->n_objects && i < graph->objects[0]->n_children; i++) {
        const Tf__Reference *child = graph->objects[0]->children[i];
        const dtf_tf_entry *entry = self->of_object[child->object];
        if (!dtf_tf_could_count(entry) || role_of(self, entry)->kind)
            continue;
        if (is(child->name, "save_counter"))
            role_of(self, entry)->kind = DTF_TF_IS_BOOKKEEPING;
        else if (entry->spec.dtype != DTF_FLOAT32 &&
                 (is(child->name, "step") || is(child->name, "global_step") || is(child->name, "optimizer_step")))
            role_of(self, entry)->kind = DTF_TF_IS_LOOP_STEP;
    }
}

dtf_tf_entry_role *dtf_tf_find_roles(const dtf_tf_bundle *bundle, const Tf__MetaGraph *meta) {
    finder self = {bundle, .roles = DTF_NEW_ARRAY(dtf_tf_entry_role, bundle->count)};
    for (size_t i = 0; meta && meta->graph && i < meta->graph->n_nodes; i++)
        learn_labels(&self, meta->graph->nodes[i]);
    for (size_t i = 0; i < bundle->count; i++) {
        const dtf_tf_entry *entry = &bundle->entries[i];
        if (!entry->is_number || strstr(entry->key, "keras_api/metrics/"))
            self.roles[i].kind = DTF_TF_IS_BOOKKEEPING;
        else if (entry->object < 0)
            self.roles[i] = role_by_name(&self, entry);
        if (self.roles[i].slot && !*self.roles[i].slot)
            self.roles[i].slot = NULL;
    }
    if (meta && meta->graph) {
        find_step_in_graph(&self, meta);
        find_powers_in_graph(&self, meta->graph);
    }
    if (bundle->objects)
        read_objects(&self);
    dtf_map_free(&self.by_name);
    dtf_map_free(&self.own_labels);
    dtf_arena_free(&self.arena);
    return self.roles;
}
