#include "import/tensorflow/variables.h"

#include <string.h>
#include <sys/stat.h>

#define OBJECT_KEY_END "/.ATTRIBUTES/VARIABLE_VALUE"

enum { LONGEST_TEXT = 16 << 10 };

// What the file says of one node of the main graph.
typedef struct {
    bool trainable, is_local, is_metric, is_step;
    const dtf_tf_vertex *initializer;
    const dtf_tf_vertex *original; // of the copy that Keras 3 saves
    bool has_copy;

    // If it is a part.
    const char *full_name;
    dtf_shape full_shape;
    int64_t start[DTF_MAX_RANK];
} facts;

typedef struct {
    dtf_model *model;
    const dtf_tf_file *file;
    const dtf_tf_body *graph;
    const Tf__SavedObjects *objects; // only of a SavedModel that TensorFlow 2 built
    const dtf_tf_use *uses;
    facts *facts;
    dtf_tf_variables *variables;
    dtf_map partitioned; // by their keys, or else by their names
    dtf_map whole;       // the parts of the others, by their keys
    bool any_trainable;  // by an item of any collection
} lister;

// --- Collections

static bool read_sizes(const int64_t *sizes, size_t count, dtf_shape *shape) {
    *shape = (dtf_shape){.rank = (int)DTF_MIN(count, DTF_MAX_RANK)};
    bool valid = count <= DTF_MAX_RANK;
    for (int axis = 0; axis < shape->rank; axis++)
        valid &= (shape->dims[axis] = sizes[axis]) >= 0;
    return valid;
}

static facts *read_item(lister *self, const Tf__Variable *item) {
    const dtf_tf_vertex *vertex = dtf_tf_find_edge(self->graph, item->name).vertex;
    if (!dtf_tf_is_variable(vertex))
        return NULL;
    facts *own = &self->facts[vertex->index];
    own->initializer = dtf_tf_find_edge(self->graph, item->initializer).vertex;
    self->any_trainable |= item->trainable;
    dtf_shape start;
    if (item->slice && read_sizes(item->slice->full_shape, item->slice->n_full_shape, &own->full_shape) &&
        read_sizes(item->slice->offset, item->slice->n_offset, &start)) {
        own->full_name = dtf_arena_strdup(&self->model->arena, item->slice->full_name);
        memcpy(own->start, start.dims, sizeof own->start);
    }
    return own;
}

typedef DTF_VEC(facts *) members;

static dtf_status read_collection(lister *self, const char *key, members *found) {
    const Tf__Collection *collection = dtf_tf_collection(self->file, key);
    found->count = 0;
    for (size_t i = 0; collection && collection->names && i < collection->names->n_items; i++) {
        const dtf_tf_vertex *vertex = dtf_tf_find_edge(self->graph, collection->names->items[i]).vertex;
        if (dtf_tf_is_variable(vertex))
            DTF_PUSH(found, &self->facts[vertex->index]);
    }
    for (size_t i = 0; collection && collection->messages && i < collection->messages->n_items; i++) {
        ProtobufCBinaryData bytes = collection->messages->items[i];
        Tf__Variable *item =
            bytes.len <= 8 * (size_t)LONGEST_TEXT ? tf__variable__unpack(NULL, bytes.len, bytes.data) : NULL;
        if (!item)
            return dtf_invalid("%s: the file is damaged: item %zu of its collection \"%s\" is no variable",
                               self->file->path, i, key);
        facts *own = read_item(self, item);
        tf__variable__free_unpacked(item, NULL);
        if (own)
            DTF_PUSH(found, own);
    }
    return DTF_OK;
}

// An optimizer's last op counts the step, whatever the script has called that.
static void find_counted_step(lister *self) {
    const Tf__Collection *ops = dtf_tf_collection(self->file, "train_op");
    for (size_t i = 0; ops && ops->names && i < ops->names->n_items; i++) {
        const dtf_tf_vertex *op = dtf_tf_find_edge(self->graph, ops->names->items[i]).vertex;
        if (op && op->input_count && dtf_tf_is_among(op->op, "AssignAdd AssignAddVariableOp"))
            self->facts[dtf_tf_passed_from(op, 0).vertex->index].is_step = true;
    }
}

// A .meta file ends in its collections, in any order, and is still well formed if it is cut off between two.
static dtf_status require_collection(const lister *self, const char *key) {
    if (self->file->kind != DTF_TF_META_GRAPH || dtf_tf_collection(self->file, key))
        return DTF_OK;
    return dtf_invalid("%s: the file is cut off, or was written with a collection_list: it lacks the collection \"%s\"",
                       self->file->path, key);
}

static dtf_status check_collections(const lister *self) {
    bool restores = false, trains = self->any_trainable;
    for (int i = 0; i < self->graph->count; i++) {
        restores |= dtf_tf_is(&self->graph->vertices[i], "RestoreV2");
        trains |= self->uses[i].is_applied && dtf_tf_is_variable(&self->graph->vertices[i]);
    }
    DTF_TRY(restores ? require_collection(self, "variables") : DTF_OK);
    return trains && dtf_tf_collection(self->file, "variables") ? require_collection(self, "trainable_variables")
                                                                : DTF_OK;
}

static dtf_status read_collections(lister *self) {
    DTF_AUTO_FREE members found = {0};
    DTF_TRY(read_collection(self, "variables", &found));
    DTF_TRY(check_collections(self));
    self->variables->says_trainable = self->objects || found.count;
    DTF_TRY(read_collection(self, "trainable_variables", &found));
    self->variables->says_trainable |= found.count > 0;
    DTF_EACH (own, &found)
        (*own)->trainable = true;
    DTF_TRY(read_collection(self, "local_variables", &found));
    DTF_EACH (own, &found)
        (*own)->is_local = true;
    DTF_TRY(read_collection(self, "metric_variables", &found));
    DTF_EACH (own, &found)
        (*own)->is_metric = true;
    DTF_TRY(read_collection(self, "global_step", &found));
    DTF_EACH (own, &found)
        (*own)->is_step = true;
    if (!found.count)
        find_counted_step(self);
    return DTF_OK;
}

// Keras 3 saves a second variable for each of its own, which starts from that.
static void find_copies(lister *self) {
    for (int i = 0; self->objects && i < self->graph->count; i++) {
        const dtf_tf_vertex *read = dtf_tf_passed_from(self->uses[i].initializer, 1).vertex;
        const dtf_tf_vertex *original = dtf_tf_is(read, "ReadVariableOp") ? dtf_tf_passed_from(read, 0).vertex : NULL;
        if (dtf_tf_is_variable(&self->graph->vertices[i]) && dtf_tf_is_variable(original) &&
            !self->uses[original->index].initializer && !self->facts[original->index].has_copy) {
            self->facts[i].original = original;
            self->facts[original->index].has_copy = true;
        }
    }
}

// --- The Saver

// What one of the lists of a RestoreV2 has for a variable; or NULL.
static const char *restore_text(lister *self, const dtf_tf_vertex *variable, int input) {
    dtf_tf_edge restored = variable ? self->uses[variable->index].restored : (dtf_tf_edge){0};
    const Tf__Tensor *list = dtf_tf_tensor_of(dtf_tf_passed_from(restored.vertex, input).vertex);
    if (!list || !list->n_strings)
        return NULL;
    ProtobufCBinaryData text = list->strings[DTF_MIN((size_t)restored.port, list->n_strings - 1)];
    return text.len ? dtf_arena_format(&self->model->arena, "%.*s", (int)DTF_MIN(text.len, LONGEST_TEXT), text.data)
                    : NULL;
}

// "41 4 14,14:0,4" is the whole shape, and each axis's start and length, or "-" for all of it.
static bool read_slice(const char *text, facts *own) {
    int64_t sizes[DTF_MAX_RANK] = {0};
    size_t rank = 0;
    char *end;
    for (; rank < DTF_MAX_RANK && strchr(text, ' '); text = end + 1) {
        sizes[rank++] = strtoll(text, &end, 10);
        if (*end != ' ')
            return false;
    }
    for (size_t axis = 0; axis < rank; axis++) {
        own->start[axis] = strtoll(text, NULL, 10);
        text += strcspn(text, ":");
        text += *text == ':';
    }
    return read_sizes(sizes, rank, &own->full_shape);
}

// --- Parts

static void set_trouble(dtf_tf_variable *variable, dtf_tf_role role, const char *trouble) {
    if (variable->trouble)
        return;
    variable->role = role;
    variable->trouble = trouble;
}

static bool is_known(const Tf__Shape *shape) {
    bool known = shape && !shape->unknown_rank;
    for (size_t axis = 0; known && axis < shape->n_axes; axis++)
        known = shape->axes[axis]->size >= 0;
    return known;
}

static dtf_status read_spec(const dtf_tf_vertex *vertex, dtf_tf_variable *variable, dtf_spec *spec) {
    const Tf__Value *type = dtf_tf_find_attribute(vertex->proto, "dtype");
    const Tf__Value *value = dtf_tf_find_attribute(vertex->proto, "shape");
    const Tf__Shape *shape = value && value->kind_case == TF__VALUE__KIND_SHAPE ? value->shape : NULL;
    variable->type = type && type->kind_case == TF__VALUE__KIND_TYPE ? type->type : 0;
    if (is_known(shape) || !variable->entry || variable->partitioned)
        return dtf_tf_spec(variable->type, shape, spec);
    DTF_TRY(dtf_tf_spec(variable->type, NULL, spec));
    spec->shape = variable->entry->spec.shape;
    return DTF_OK;
}

static dtf_status measure(dtf_tf_part *part, const facts *own) {
    dtf_tf_variable *variable = part->variable;
    dtf_spec spec;
    DTF_TRY(read_spec(part->vertex, variable, &spec));
    part->shape = spec.shape;
    spec.shape = variable->partitioned ? own->full_shape : spec.shape;
    DTF_TRY(dtf_spec_check(&spec));
    variable->spec = variable->parts.count == 1 ? spec : variable->spec;
    bool fits = spec.dtype == variable->spec.dtype && dtf_shape_equal(&spec.shape, &variable->spec.shape) &&
                part->shape.rank == spec.shape.rank;
    for (int axis = 0; fits && variable->partitioned && axis < spec.shape.rank; axis++) {
        part->start[axis] = own->start[axis];
        fits = own->start[axis] >= 0 && own->start[axis] <= spec.shape.dims[axis] - part->shape.dims[axis];
    }
    return fits ? DTF_OK
                : dtf_invalid("\"%.200s\" is no part of %s", part->vertex->name, dtf_spec_text(&variable->spec).chars);
}

static dtf_tf_variable *new_variable(lister *self, const char *name, const char *key, const facts *own) {
    dtf_tf_variable *variable = DTF_ARENA_ARRAY(&self->model->arena, dtf_tf_variable, 1);
    bool has_saver = self->file->meta && self->file->meta->saver;
    key = has_saver || own->is_local ? key : name;
    *variable = (dtf_tf_variable){name, .key = key, .is_local = own->is_local, .is_metric = own->is_metric,
                                  .is_passed_over = true};
    if (key && self->variables->checkpoint)
        variable->entry = dtf_tf_bundle_find(self->variables->checkpoint, key);
    DTF_PUSH(&self->variables->all, variable);
    return variable;
}

static void add_holder(lister *self, dtf_tf_part *part, const dtf_tf_vertex *vertex) {
    part->variable->is_needed |= self->uses[vertex->index].is_needed;
    part->variable->is_passed_over &= self->uses[vertex->index].is_passed_over;
    part->variable->is_assigned |= self->uses[vertex->index].is_assigned;
    dtf_int_map_put(&self->variables->parts, (uintptr_t)vertex, part);
}

static void add_part(lister *self, const dtf_tf_vertex *vertex) {
    facts *own = &self->facts[vertex->index];
    const char *key = restore_text(self, vertex, 1), *slice = restore_text(self, vertex, 2);
    bool is_part = key ? slice && read_slice(slice, own) : own->full_name != NULL;
    const char *name = key && !strstr(key, OBJECT_KEY_END) ? key
                       : is_part && own->full_name         ? own->full_name
                                                           : vertex->name;
    dtf_tf_part *mirrored = key && !is_part ? dtf_map_get(&self->whole, key) : NULL;
    if (mirrored) { // a distribution strategy keeps a copy on each device, and restores all from one tensor
        mirrored->variable->trainable |= own->trainable;
        add_holder(self, mirrored, vertex);
        return;
    }
    dtf_tf_variable *variable = is_part ? dtf_map_get(&self->partitioned, key ? key : name) : NULL;
    variable = variable ? variable : new_variable(self, name, key, own);
    if (is_part)
        dtf_map_put(&self->partitioned, key ? key : name, variable);
    variable->partitioned = is_part;
    variable->trainable |= own->trainable;
    variable->second_key = restore_text(self, own->original, 1);
    dtf_tf_part *part = DTF_ARENA_ARRAY(&self->model->arena, dtf_tf_part, 1);
    *part = (dtf_tf_part){variable, own->original ? own->original : vertex,
                          .initializer = own->initializer ? own->initializer : self->uses[vertex->index].initializer};
    DTF_PUSH(&variable->parts, part);
    if (key && !is_part)
        dtf_map_put(&self->whole, key, part);
    add_holder(self, part, vertex);
    add_holder(self, part, part->vertex);
    dtf_status status = measure(part, own);
    if (status)
        set_trouble(variable, DTF_TF_UNUSABLE, dtf_arena_strdup(&self->model->arena, status->message));
    dtf_status_free(status);
}

static int compare_parts(const void *first, const void *second) {
    const dtf_tf_part *a = *(dtf_tf_part *const *)first, *b = *(dtf_tf_part *const *)second;
    for (int axis = 0; axis < DTF_MAX_RANK; axis++)
        if (a->start[axis] != b->start[axis])
            return a->start[axis] < b->start[axis] ? -1 : 1;
    return a->vertex->index - b->vertex->index;
}

// --- The objects of TensorFlow 2

static const Tf__SavedObjects__Object *object_at(const lister *self, int number) {
    return number >= 0 && (size_t)number < self->objects->n_objects ? self->objects->objects[number] : NULL;
}

// Keras leaves a frozen layer's variables marked as trainable, and says otherwise only in these lists.
static bool find_frozen(const lister *self, bool *frozen) {
    bool has_lists = false;
    DTF_AUTO_FREE bool *seen = DTF_NEW_ARRAY(bool, self->objects->n_objects + 1);
    for (size_t i = 0; i < self->objects->n_objects; i++) {
        const Tf__SavedObjects__Object *owner = self->objects->objects[i];
        for (size_t child = 0; child < owner->n_children; child++) {
            int number = owner->children[child]->object;
            const Tf__SavedObjects__Object *list = object_at(self, number);
            if (!list || seen[number] || strcmp(owner->children[child]->name, "non_trainable_variables") != 0)
                continue;
            has_lists = seen[number] = true;
            for (size_t item = 0; item < list->n_children; item++)
                if (object_at(self, list->children[item]->object))
                    frozen[list->children[item]->object] = true;
        }
    }
    return has_lists;
}

static bool is_keras_model(const Tf__SavedObjects__Object *root) {
    bool found = root && root->user && strncmp(root->user->identifier, "_tf_keras", strlen("_tf_keras")) == 0;
    for (size_t i = 0; root && i < root->n_children; i++)
        found |= strcmp(root->children[i]->name, "_inbound_nodes") == 0;
    return found;
}

static void read_objects(lister *self) {
    DTF_AUTO_FREE bool *frozen = DTF_NEW_ARRAY(bool, self->objects->n_objects + 1);
    if (!find_frozen(self, frozen) && is_keras_model(object_at(self, 0)) && !self->model->frozen)
        DTF_PUSH(&self->model->notes,
                 "it does not say which Keras layers are frozen, as model.export() would; name any in \"frozen\"");
    DTF_EACH (each, &self->variables->all) {
        dtf_tf_variable *variable = *each;
        const Tf__SavedObjects__Object *object = variable->entry ? object_at(self, variable->entry->object) : NULL;
        if (!object || !object->variable)
            continue;
        variable->name = *object->variable->name ? object->variable->name : variable->name;
        variable->trainable = object->variable->trainable && !frozen[variable->entry->object];
    }
}

// --- Roles

// An optimizer names a slot after its variable, "w/Adam_1", perhaps within the scopes that it was made in.
static bool is_slot(const lister *self, const dtf_tf_vertex *vertex) {
    enum { DEEPEST = 32 };
    DTF_AUTO_FREE char *owner = dtf_strdup(vertex->name);
    char *last = strrchr(owner, '/');
    if (strstr(last ? last : owner, "_power"))
        return true;
    if (!last)
        return false;
    if (strcmp(last, "/ExponentialMovingAverage") == 0 && strstr(owner, "moving_"))
        return true;
    *last = '\0';
    const char *rest = owner;
    for (int depth = 0; rest && depth < DEEPEST; depth++) {
        const dtf_tf_vertex *variable = dtf_map_get(&self->graph->by_name, rest + (*rest == '/'));
        if (dtf_tf_is_variable(variable) && self->facts[variable->index].trainable)
            return true;
        rest = *rest ? strchr(rest + 1, '/') : NULL;
    }
    return false;
}

static dtf_tf_role role_of(const lister *self, const dtf_tf_variable *variable) {
    const dtf_tf_vertex *vertex = variable->parts.items[0]->vertex;
    if (self->objects)
        return variable->trainable || variable->is_needed ? DTF_TF_WEIGHT : DTF_TF_STATE;
    if (!variable->spec.shape.rank && (self->facts[vertex->index].is_step || strcmp(vertex->name, "global_step") == 0))
        return DTF_TF_GLOBAL_STEP;
    if (variable->trainable)
        return DTF_TF_WEIGHT;
    if (variable->is_local && variable->is_assigned && !variable->key)
        return DTF_TF_LOCAL;
    bool of_optimizer = self->uses[vertex->index].is_applied || is_slot(self, vertex);
    return of_optimizer && !variable->is_needed ? DTF_TF_STATE : DTF_TF_WEIGHT;
}

static void check_entry(const lister *self, dtf_tf_variable *variable) {
    const dtf_tf_bundle *checkpoint = self->variables->checkpoint;
    const dtf_tf_entry *entry = variable->entry;
    dtf_arena *arena = &self->model->arena;
    if (!checkpoint || !variable->key)
        return;
    if (!entry)
        set_trouble(variable, DTF_TF_LOST,
                    dtf_arena_format(arena, "its checkpoint %s.index lacks the tensor \"%.200s\"", checkpoint->prefix,
                                     variable->key));
    else if (entry->type != variable->type || !dtf_shape_equal(&entry->spec.shape, &variable->spec.shape))
        set_trouble(variable, DTF_TF_LOST,
                    dtf_arena_format(
                        arena, "its checkpoint %s.index has the tensor \"%.200s\" as %s %s, and the graph as %s %s",
                        checkpoint->prefix, variable->key, dtf_tf_type_name(entry->type).chars,
                        dtf_shape_text(&entry->spec.shape).chars, dtf_tf_type_name(variable->type).chars,
                        dtf_shape_text(&variable->spec.shape).chars));
}

// --- Names

static bool is_port(const dtf_tf_model *model, const char *name) {
    const Tf__Signature *signature = model->signature;
    const dtf_tf_vertex *vertex = dtf_map_get(&model->bodies.main.by_name, name);
    bool found = vertex && strncmp(vertex->op, "Placeholder", strlen("Placeholder")) == 0;
    for (size_t i = 0; signature && i < signature->n_inputs; i++)
        found |= strcmp(signature->inputs[i]->key, name) == 0;
    for (size_t i = 0; signature && i < signature->n_outputs; i++)
        found |= strcmp(signature->outputs[i]->key, name) == 0;
    return found;
}

const char *dtf_tf_claim_name(dtf_model *model, const char *wanted, dtf_tf_variable *variable) {
    dtf_map *taken = &model->tensorflow->variables->by_name;
    const char *name = wanted;
    for (size_t tries = 0; dtf_map_get(taken, name) || is_port(model->tensorflow, name); tries++)
        name = dtf_arena_format(&model->arena, "%s_%zu", wanted, tries ? taken->count + tries : 1);
    dtf_map_put(taken, name, variable);
    return name;
}

// Where weights have one name, each is called by its path among the objects, or else by its node.
static void settle_names(lister *self) {
    DTF_CLEANUP(dtf_map_free) dtf_map counts = {0};
    DTF_EACH (each, &self->variables->all)
        if ((*each)->role == DTF_TF_WEIGHT)
            dtf_map_put(&counts, (*each)->name, (void *)((uintptr_t)dtf_map_get(&counts, (*each)->name) + 1));
    DTF_AUTO_FREE DTF_VEC(dtf_tf_variable *) others = {0};
    DTF_EACH (each, &self->variables->all) {
        dtf_tf_variable *variable = *each;
        if ((uintptr_t)dtf_map_get(&counts, variable->name) == (variable->role == DTF_TF_WEIGHT) &&
            !is_port(self->model->tensorflow, variable->name))
            variable->name = dtf_tf_claim_name(self->model, variable->name, variable);
        else
            DTF_PUSH(&others, variable);
    }
    DTF_EACH (each, &others) {
        const char *key = (*each)->key, *end = key ? strstr(key, OBJECT_KEY_END) : NULL;
        const char *name = end ? dtf_arena_format(&self->model->arena, "%.*s", (int)(end - key), key)
                               : (*each)->parts.items[0]->vertex->name;
        (*each)->name = dtf_tf_claim_name(self->model, name, *each);
    }
}

// --- Listing

// TensorFlow 2 writes the nodes in the reverse of the objects' order, and Keras 3 in none.
static int compare_objects(const void *first, const void *second) {
    const dtf_tf_variable *a = *(dtf_tf_variable *const *)first, *b = *(dtf_tf_variable *const *)second;
    int one = a->entry ? a->entry->object : -1, other = b->entry ? b->entry->object : -1;
    return one != other ? (one < other ? -1 : 1) : a->parts.items[0]->vertex->index - b->parts.items[0]->vertex->index;
}

static dtf_status open_checkpoint(lister *self) {
    const char *prefix = self->file->prefix;
    bool has_variables = false;
    for (int i = 0; i < self->graph->count; i++)
        has_variables |= dtf_tf_is_variable(&self->graph->vertices[i]) && !self->facts[i].is_local;
    if (!prefix || !has_variables)
        return DTF_OK;
    struct stat found;
    bool is_meant = self->file->kind == DTF_TF_SAVED_MODEL || dtf_tf_prefix_exists(prefix) ||
                    (stat(prefix, &found) == 0 && S_ISREG(found.st_mode)); // of the format V1
    return is_meant ? dtf_tf_bundle_open(prefix, &self->variables->checkpoint) : DTF_OK;
}

// A3C's workers apply their gradients to a copy of the network, and leave no variable of their own out.
static void keep_one_trained(dtf_tf_variables *variables) {
    bool trains = false;
    DTF_EACH (each, &variables->all)
        trains |= (*each)->trainable && (*each)->is_needed && !(*each)->is_passed_over;
    DTF_EACH (each, &variables->all)
        (*each)->is_passed_over &= trains;
}

static dtf_status list(lister *self) {
    dtf_tf_variables *variables = self->variables;
    DTF_TRY(read_collections(self));
    DTF_TRY(open_checkpoint(self));
    find_copies(self);
    for (int i = 0; i < self->graph->count; i++)
        if (dtf_tf_is_variable(&self->graph->vertices[i]) && !self->facts[i].has_copy)
            add_part(self, &self->graph->vertices[i]);
    if (self->objects && variables->all.count) {
        read_objects(self);
        qsort(variables->all.items, variables->all.count, sizeof(dtf_tf_variable *), compare_objects);
    }
    DTF_EACH (each, &variables->all) {
        dtf_tf_variable *variable = *each;
        qsort(variable->parts.items, variable->parts.count, sizeof(dtf_tf_part *), compare_parts);
        variable->role = variable->trouble ? variable->role : role_of(self, variable);
        if (variable->role == DTF_TF_WEIGHT || variable->is_needed)
            check_entry(self, variable);
    }
    keep_one_trained(variables);
    settle_names(self);
    return DTF_OK;
}

dtf_status dtf_tf_list_variables(dtf_model *model, const dtf_tf_uses *uses) {
    dtf_tf_model *own = model->tensorflow;
    lister self = {model,
                   own->file,
                   &own->bodies.main,
                   own->file->kind == DTF_TF_SAVED_MODEL ? own->file->meta->objects : NULL,
                   uses->of,
                   DTF_NEW_ARRAY(facts, own->bodies.main.count + 1),
                   .variables = own->variables = DTF_NEW(dtf_tf_variables)};
    dtf_status status = list(&self);
    free(self.facts);
    dtf_map_free(&self.partitioned);
    dtf_map_free(&self.whole);
    return status;
}

void dtf_tf_variables_free(dtf_tf_variables *variables) {
    if (!variables)
        return;
    DTF_EACH (variable, &variables->all) {
        free((*variable)->parts.items);
        json_decref((*variable)->init);
    }
    free(variables->all.items);
    dtf_map_free(&variables->by_name);
    dtf_int_map_free(&variables->parts);
    DTF_EACH (constant, &variables->constants)
        free((*constant)->parts.items);
    free(variables->constants.items);
    dtf_tf_bundle_close(variables->checkpoint);
    free(variables);
}
