#include "client/tf_export.h"

#include <libgen.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/file.h"
#include "client/coding.h"
#include "client/export.h"
#include "client/tables.h"
#include "formats/tensorflow/bundle_writer.h"
#include "formats/tensorflow/checkpoint_state.h"
#include "formats/tensorflow/saved_model_copy.h"
#include "import/tensorflow/initializer.h"
#include "import/tensorflow/model.h"

struct dtf_tf_export {
    const char *path;
    const dtf_job *job;
    bool *may_change;
    dtf_map constants; // the names of the weights that TensorFlow has in its graph

    const dtf_tf_checkpoint *form;  // whose keys, types and slices it has
    const dtf_tf_checkpoint *newer; // NULL, or that of --init if it is not the form, and has values to carry over
    dtf_tf_checkpoint *of_model;
    const dtf_tf_model *meta; // NULL, or the MetaGraph whose Saver is to restore it
    dtf_tf_saved_copy folder; // with a `source` for a SavedModel

    dtf_tf_export_texts files, remarks;
    dtf_arena arena;
};

bool dtf_is_tf_export_path(const char *path) {
    const char *dot = strrchr(path, '.');
    if (*path && path[strlen(path) - 1] == '/')
        return true;
    if (!dot || strncasecmp(dot, ".ckpt", strlen(".ckpt")) != 0)
        return false;
    const char *step = dot + strlen(".ckpt");
    return !*step || (*step == '-' && step[1] && !step[1 + strspn(step + 1, "0123456789")]);
}

static const dtf_tf_entry *find_entry(const dtf_tf_checkpoint *checkpoint, const char *key) {
    const dtf_tf_bundle *bundle = checkpoint ? dtf_tf_checkpoint_bundle(checkpoint) : NULL;
    return bundle ? dtf_tf_bundle_find(bundle, key) : NULL;
}

// The one value that a variable's initializer gives all its elements, as a slot's does.
static bool find_first_value(const dtf_tf_model *model, const dtf_tf_variable *variable, double *value) {
    dtf_tf_variable copy = *variable;
    copy.init = NULL;
    if (variable->role != DTF_TF_UNUSABLE)
        dtf_status_free(dtf_tf_read_initializer(model->file, &copy));
    json_auto_t *init = copy.init;
    const json_t *number = json_object_get(init, "value");
    *value = json_is_true(number) ? 1 : json_number_value(number);
    return number;
}

// --- Planning

#define REMARK(self, ...) DTF_PUSH(&(self)->remarks, dtf_arena_format(&(self)->arena, __VA_ARGS__))

typedef struct {
    const char *first;
    size_t count;
} tally;

static void add_to(tally *names, const char *name) {
    names->first = names->count++ ? names->first : name;
}

static const char *tally_text(dtf_tf_export *self, tally names) {
    return dtf_arena_format(&self->arena, names.count > 1 ? "\"%s\" and %zu more" : "\"%s\"", names.first,
                            names.count - 1);
}

static dtf_map places_by_key(const dtf_tf_checkpoint *checkpoint) {
    dtf_map places = {0};
    DTF_EACH (place, dtf_tf_checkpoint_places(checkpoint))
        dtf_map_put(&places, place->key, (void *)place);
    return places;
}

// The job's variables that may change, and that the form has no entry for.
static tally list_new_variables(const dtf_tf_export *self) {
    tally names = {0};
    DTF_EACH (place, dtf_tf_checkpoint_places(self->form)) {
        const dtf_node *variable = dtf_graph_find(self->job->graph, place->name);
        if (!place->entry && variable && self->may_change[variable->id])
            add_to(&names, place->name);
    }
    return names;
}

static void add_checkpoint_files(dtf_tf_export *self, const char *prefix) {
    DTF_AUTO_FREE char *data = dtf_tf_shard_path(prefix, 0, 1);
    DTF_PUSH(&self->files, dtf_arena_format(&self->arena, "%s.index", prefix));
    DTF_PUSH(&self->files, dtf_arena_strdup(&self->arena, data));
}

static dtf_status plan_saved_model(dtf_tf_export *self, const dtf_models *models) {
    const dtf_model *source = NULL;
    DTF_EACH (model, models) {
        if (!model->tensorflow || model->tensorflow->file->kind != DTF_TF_SAVED_MODEL)
            continue;
        if (source)
            return dtf_invalid("%s would be one SavedModel, but \"model\" has both %s and %s; export to NAME.onnx or "
                               "NAME.ckpt",
                               self->path, source->path, model->path);
        source = model;
    }
    if (!source)
        return dtf_invalid(
            "%s ends in / and so asks for a SavedModel, but \"model\" names none to take the graph from; "
            "export to NAME.ckpt, NAME.onnx or NAME.safetensors",
            self->path);
    DTF_TRY(dtf_tf_checkpoint_of_model(source, self->job, &self->of_model));
    self->form = self->of_model;
    DTF_TRY(dtf_tf_saved_copy_plan(source->tensorflow->file, self->path, &self->folder));
    DTF_EACH (name, &self->folder.files)
        DTF_PUSH(&self->files, dtf_arena_format(&self->arena, "%s%s", self->path, *name));
    add_checkpoint_files(self, dtf_arena_format(&self->arena, "%s" DTF_TF_VARIABLES_PREFIX, self->path));
    tally lost = list_new_variables(self);
    if (lost.count)
        REMARK(self,
               "%s will have the graph of %s, so it will lack %s, which training changes; NAME.onnx and NAME.ckpt "
               "hold every variable",
               self->path, source->path, tally_text(self, lost));
    if (self->job->train.has_ema)
        REMARK(self, "%s will have the moving averages in place of the variables, as predictions do", self->path);
    return DTF_OK;
}

static bool suits_saver(const dtf_tf_checkpoint *checkpoint, const dtf_tf_model *meta) {
    DTF_CLEANUP(dtf_map_free) dtf_map places = places_by_key(checkpoint);
    DTF_EACH (each, &meta->variables->all) {
        const dtf_tf_variable *variable = *each;
        if (!variable->key)
            continue;
        const dtf_tf_entry *entry = find_entry(checkpoint, variable->key);
        const dtf_tf_link *place = dtf_map_get(&places, variable->key);
        if (!entry || (variable->weight && (!place || strcmp(place->name, variable->weight->name) != 0 ||
                                            entry->spec.dtype != variable->spec.dtype)))
            return false;
    }
    return true;
}

static void remark_on_saver(dtf_tf_export *self) {
    DTF_CLEANUP(dtf_map_free) dtf_map places = places_by_key(self->form);
    tally missing = {0};
    double value;
    DTF_EACH (variable, &self->meta->variables->all) {
        const char *key = (*variable)->key;
        if (key && !dtf_map_get(&places, key) && !find_entry(self->form, key) && !find_entry(self->newer, key) &&
            !find_first_value(self->meta, *variable, &value))
            add_to(&missing, key);
    }
    if (missing.count)
        REMARK(self, "%s will lack %s, which the Saver of %s restores and nothing gives values", self->path,
               tally_text(self, missing), self->meta->file->path);
}

// The form is that of --init, unless the model's Saver could not restore that.
static dtf_status plan_checkpoint(dtf_tf_export *self, const dtf_models *models, const dtf_tf_checkpoint *given) {
    const dtf_model *first = NULL;
    DTF_EACH (model, models)
        if (!first && model->tensorflow && model->tensorflow->file->kind != DTF_TF_FROZEN_GRAPH)
            first = model;
    self->meta = first && first->tensorflow->file->kind == DTF_TF_META_GRAPH ? first->tensorflow : NULL;
    self->form = given && (!self->meta || suits_saver(given, self->meta)) ? given : NULL;
    if (!self->form) {
        DTF_TRY(dtf_tf_checkpoint_of_model(first, self->job, &self->of_model));
        self->form = self->of_model;
        self->newer = given && !dtf_tf_checkpoint_bundle(given)->objects ? given : NULL;
    }
    DTF_AUTO_FREE char *folder = dtf_strdup(self->path);
    const char *state_path = dtf_arena_format(&self->arena, "%s/" DTF_TF_STATE_FILE, dirname(folder));
    add_checkpoint_files(self, self->path);
    DTF_PUSH(&self->files, state_path);
    DTF_CLEANUP(dtf_tf_state_free) dtf_tf_state state = {0};
    if (access(state_path, F_OK) == 0)
        DTF_TRY_IN(dtf_tf_state_read(state_path, &state), "TensorFlow's list of the folder's checkpoints");
    if (self->meta) {
        DTF_PUSH(&self->files, dtf_arena_format(&self->arena, "%s.meta", self->path));
        remark_on_saver(self);
    }
    const dtf_tf_bundle *bundle = dtf_tf_checkpoint_bundle(self->form);
    tally added = list_new_variables(self);
    if (bundle && bundle->objects && added.count)
        REMARK(self, "the objects of %s lack %s, so %s will have that under its name, for tf.train.load_checkpoint",
               bundle->prefix, tally_text(self, added), self->path);
    if (self->job->train.has_ema)
        REMARK(self,
               "%s will have the variables as they are trained, and beside them the averages that predictions use",
               self->path);
    return DTF_OK;
}

// Damage in what is only carried over would otherwise show after the training.
static dtf_status verify_unused(const dtf_tf_checkpoint *checkpoint) {
    const dtf_tf_bundle *bundle = checkpoint ? dtf_tf_checkpoint_bundle(checkpoint) : NULL;
    if (!bundle)
        return DTF_OK;
    DTF_CLEANUP(dtf_map_free) dtf_map places = places_by_key(checkpoint);
    for (const dtf_tf_entry *entry = bundle->entries; entry < bundle->entries + bundle->count; entry++)
        for (size_t i = 0; !dtf_map_get(&places, entry->key) && i < entry->slice_count; i++)
            DTF_TRY(dtf_tf_bundle_stream_stored(bundle, entry, &entry->slices[i], NULL, NULL));
    return DTF_OK;
}

dtf_status dtf_tf_export_plan(const char *path, const dtf_job *job, const dtf_models *models, const dtf_init *init,
                              dtf_tf_export **export) {
    dtf_tf_export *self = DTF_NEW(dtf_tf_export);
    *self = (dtf_tf_export){path, job, .may_change = dtf_find_changing_variables(job)};
    DTF_EACH (model, models)
        DTF_EACH (weight, &model->weights)
            if (model->tensorflow && weight->kind == DTF_WEIGHT_CONSTANT)
                dtf_map_put(&self->constants, weight->name, weight);
    dtf_status status = path[strlen(path) - 1] == '/' ? plan_saved_model(self, models)
                                                      : plan_checkpoint(self, models, dtf_init_tf_checkpoint(init));
    if (status || (status = verify_unused(self->form)) || (status = verify_unused(self->newer)))
        dtf_tf_export_free(self);
    *export = status ? NULL : self;
    return status;
}

void dtf_tf_export_free(dtf_tf_export *self) {
    if (!self)
        return;
    dtf_tf_saved_copy_free(&self->folder);
    dtf_tf_checkpoint_close(self->of_model);
    dtf_map_free(&self->constants);
    dtf_arena_free(&self->arena);
    free(self->may_change);
    free(self->files.items);
    free(self->remarks.items);
    free(self);
}

const dtf_tf_export_texts *dtf_tf_export_files(const dtf_tf_export *self) {
    return &self->files;
}

const dtf_tf_export_texts *dtf_tf_export_remarks(const dtf_tf_export *self) {
    return &self->remarks;
}

// --- Writing. A key has the values of the first stage that gives it any.

typedef struct {
    const dtf_tf_export *export;
    dtf_transfer *transfer;
    dtf_tf_writer *writer;
    dtf_map keys; // that are written
} writing;

// A SavedModel's graph would not read a new key.
static bool claim(writing *out, const char *key) {
    if (dtf_map_get(&out->keys, key) || (out->export->folder.source && !find_entry(out->export->form, key)))
        return false;
    dtf_map_put(&out->keys, key, out);
    return true;
}

// A tensor keeps the type that it had in TensorFlow, and while its shape is the same, its slices.
static dtf_tf_entry form_for(const dtf_tf_export *self, const char *key, const dtf_spec *spec) {
    dtf_tf_entry form = {key, .type = dtf_tf_type_of(spec->dtype), .spec = *spec};
    const dtf_tf_entry *entry = find_entry(self->form, key);
    if (entry && entry->is_number && entry->spec.dtype == spec->dtype) {
        form.type = entry->type;
        return dtf_shape_equal(&entry->spec.shape, &spec->shape) ? *entry : form;
    }
    for (size_t i = 0; self->meta && i < self->meta->variables->all.count; i++) {
        const dtf_tf_variable *variable = self->meta->variables->all.items[i];
        if (variable->key && variable->role != DTF_TF_UNUSABLE && variable->spec.dtype == spec->dtype &&
            strcmp(variable->key, key) == 0)
            form.type = variable->type % DTF_TF_REFERENCE;
    }
    return form;
}

typedef struct {
    dtf_dtype dtype;
    double value;
} constant;

static dtf_status fill_with_constant(void *context, int64_t offset, int64_t length, void *out) {
    (void)offset;
    const constant *each = context;
    for (int64_t i = 0; i < length; i += (int64_t)dtf_dtype_size(each->dtype))
        dtf_numbers_convert(DTF_NUMBER_F64, &each->value, 1, each->dtype, (char *)out + i);
    return DTF_OK;
}

static dtf_status write_constant(writing *out, const char *key, const dtf_spec *spec, double value) {
    dtf_tf_entry form = form_for(out->export, key, spec);
    return claim(out, key) ? dtf_tf_writer_add(out->writer, &form, fill_with_constant, &(constant){spec->dtype, value})
                           : DTF_OK;
}

static dtf_status write_counters(writing *out) {
    bool with_slots = false;
    DTF_EACH (tensor, &out->transfer->tensors)
        with_slots |= *tensor->slot && strcmp(tensor->slot, "ema") != 0 && !tensor->table.dim;
    DTF_AUTO_FREE dtf_tf_counters counters = {0};
    dtf_tf_checkpoint_count(out->export->form, &out->transfer->head_start, out->transfer->step, with_slots, &counters);
    DTF_EACH (counter, &counters)
        DTF_TRY(write_constant(out, counter->key, &(dtf_spec){.dtype = counter->dtype}, counter->value));
    return DTF_OK;
}

typedef struct {
    writing *out;
    const dtf_remote_tensor *tensor;
    float scale;
    bool differs; // from what it is compared with
} remote;

static dtf_status fill_from_tasks(void *context, int64_t offset, int64_t length, void *values) {
    const remote *from = context;
    const dtf_tf_export *export = from->out->export;
    DTF_TRY(
        dtf_export_read(from->out->transfer, export->job, export->may_change, from->tensor, offset, length, values));
    for (size_t i = 0; from->scale != 1 && i < (size_t)length / sizeof(float); i++)
        ((float *)values)[i] *= from->scale;
    return DTF_OK;
}

static dtf_status compare_with_tasks(void *context, int64_t offset, const void *bytes, size_t length) {
    remote *from = context;
    if (from->differs)
        return DTF_OK;
    DTF_AUTO_FREE void *values = dtf_realloc(NULL, length, 1);
    DTF_TRY(fill_from_tasks(from, offset, (int64_t)length, values));
    from->differs = memcmp(values, bytes, length) != 0;
    return DTF_OK;
}

// A float64 tensor that the run has not changed keeps the digits that float32 lacks.
static dtf_status write_tensor(writing *out, const char *key, const dtf_remote_tensor *tensor, float scale) {
    if (dtf_map_get(&out->export->constants, tensor->name) || !claim(out, key))
        return DTF_OK;
    const dtf_tf_bundle *bundle = dtf_tf_checkpoint_bundle(out->export->form);
    dtf_tf_entry form = form_for(out->export, key, &tensor->spec);
    remote from = {out, tensor, scale, .differs = form.type != DTF_TF_DOUBLE || !form.slices || form.has_gaps};
    if (!from.differs)
        DTF_TRY(dtf_tf_bundle_stream(bundle, &form, compare_with_tasks, &from));
    return from.differs ? dtf_tf_writer_add(out->writer, &form, fill_from_tasks, &from)
                        : dtf_tf_writer_copy(out->writer, bundle, &form);
}

static dtf_status write_tensors(writing *out) {
    DTF_CLEANUP(dtf_map_free) dtf_map tensors = {0}, placed = {0};
    DTF_EACH (tensor, &out->transfer->tensors)
        dtf_map_put(&tensors, tensor->name, tensor);
    DTF_EACH (tensor, &out->transfer->tensors)
        if (out->export->folder.source && strcmp(tensor->slot, "ema") == 0)
            dtf_map_put(&tensors, tensor->variable, tensor);
    DTF_EACH (place, dtf_tf_checkpoint_places(out->export->form)) {
        const dtf_remote_tensor *tensor = dtf_map_get(&tensors, place->name);
        dtf_map_put(&placed, place->name, out);
        if (tensor)
            DTF_TRY(write_tensor(out, place->key, tensor, place->scale));
    }
    DTF_EACH (tensor, &out->transfer->tensors)
        if (!dtf_map_get(&placed, tensor->name) && !out->export->folder.source)
            DTF_TRY(write_tensor(out, tensor->name, tensor, 1));
    return DTF_OK;
}

// What --init gave the run under another key is out of date, and what does not fit the form is not the model's.
static dtf_status carry_over_newer(writing *out) {
    const dtf_tf_checkpoint *newer = out->export->newer;
    if (!newer)
        return DTF_OK;
    const dtf_tf_bundle *bundle = dtf_tf_checkpoint_bundle(newer);
    DTF_CLEANUP(dtf_map_free) dtf_map places = places_by_key(newer);
    for (const dtf_tf_entry *entry = bundle->entries; entry < bundle->entries + bundle->count; entry++) {
        const dtf_tf_entry *older = find_entry(out->export->form, entry->key);
        bool fits = !older || (older->type == entry->type && dtf_shape_equal(&older->spec.shape, &entry->spec.shape));
        if (fits && !dtf_map_get(&places, entry->key) && claim(out, entry->key))
            DTF_TRY(dtf_tf_writer_copy(out->writer, bundle, entry));
    }
    return DTF_OK;
}

static dtf_status carry_over(writing *out) {
    const dtf_tf_bundle *bundle = dtf_tf_checkpoint_bundle(out->export->form);
    for (size_t i = 0; bundle && i < bundle->count; i++)
        if (claim(out, bundle->entries[i].key))
            DTF_TRY(dtf_tf_writer_copy(out->writer, bundle, &bundle->entries[i]));
    return DTF_OK;
}

// For a MetaGraph that came without a checkpoint.
static dtf_status write_first_values(writing *out) {
    const dtf_tf_model *meta = out->export->meta;
    for (size_t i = 0; meta && i < meta->variables->all.count; i++) {
        const dtf_tf_variable *variable = meta->variables->all.items[i];
        double value;
        if (variable->key && !dtf_map_get(&out->keys, variable->key) && find_first_value(meta, variable, &value))
            DTF_TRY(write_constant(out, variable->key, &variable->spec, value));
    }
    return DTF_OK;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(((const dtf_remote_tensor *)a)->name, ((const dtf_remote_tensor *)b)->name);
}

static dtf_status write_bundle(const dtf_tf_export *self, dtf_transfer *transfer, const char *prefix) {
    static dtf_status (*const stages[])(writing *) = {write_counters, write_tensors, carry_over_newer, carry_over,
                                                      write_first_values};
    DTF_TRY(dtf_tables_flatten(transfer));
    if (transfer->tensors.count > 1) // so that the bytes do not depend on placement
        qsort(transfer->tensors.items, transfer->tensors.count, sizeof(dtf_remote_tensor), compare_names);
    writing out = {self, .transfer = transfer};
    dtf_status status = dtf_tf_writer_create(prefix, &out.writer);
    for (size_t i = 0; i < DTF_COUNT(stages) && !status; i++)
        status = stages[i](&out);
    dtf_map_free(&out.keys);
    json_auto_t *metadata = dtf_coding_as_metadata(transfer->coding);
    if (!status)
        return dtf_tf_writer_finish(out.writer, metadata);
    dtf_tf_writer_abandon(out.writer);
    return status;
}

static dtf_status write_saved_model(dtf_tf_export *self, dtf_transfer *transfer) {
    DTF_TRY(dtf_tf_saved_copy_begin(&self->folder));
    DTF_AUTO_FREE char *prefix = dtf_path_join(self->folder.place, DTF_TF_VARIABLES_PREFIX);
    if (dtf_tf_checkpoint_bundle(self->form))
        DTF_TRY(write_bundle(self, transfer, prefix));
    return dtf_tf_saved_copy_finish(&self->folder);
}

// A .meta file alone is a model that starts from its initializers, so it follows the values.
static dtf_status write_checkpoint(const dtf_tf_export *self, dtf_transfer *transfer) {
    DTF_AUTO_FREE char *folder = dtf_strdup(self->path), *meta = dtf_format("%s.meta", self->path);
    DTF_TRY(dtf_make_folders(dirname(folder)));
    DTF_TRY(write_bundle(self, transfer, self->path));
    if (self->meta)
        DTF_TRY(dtf_tf_file_copy(self->meta->file, meta));
    return dtf_tf_make_latest(self->path);
}

dtf_status dtf_tf_export_write(dtf_tf_export *self, dtf_transfer *transfer) {
    dtf_status status = self->folder.source ? write_saved_model(self, transfer) : write_checkpoint(self, transfer);
    if (status)
        dtf_tf_saved_copy_abandon(&self->folder);
    return status;
}
