#include "client/tf_contents.h"

#include <string.h>

#include "client/coding.h"
#include "client/export.h"
#include "client/tables.h"
#include "formats/tensorflow/bundle_writer.h"
#include "import/tensorflow/initializer.h"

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

static dtf_map places_by_key(const dtf_tf_checkpoint *checkpoint) {
    dtf_map places = {0};
    DTF_EACH (place, dtf_tf_checkpoint_places(checkpoint))
        dtf_map_put(&places, place->key, (void *)place);
    return places;
}

// --- Before the run

bool dtf_tf_suits_saver(const dtf_tf_checkpoint *form, const dtf_tf_model *meta) {
    DTF_CLEANUP(dtf_map_free) dtf_map places = places_by_key(form);
    DTF_EACH (each, &meta->variables->all) {
        const dtf_tf_variable *variable = *each;
        if (!variable->key)
            continue;
        const dtf_tf_entry *entry = find_entry(form, variable->key);
        const dtf_tf_link *place = dtf_map_get(&places, variable->key);
        if (!entry || (variable->weight && (!place || strcmp(place->name, variable->weight->name) != 0 ||
                                            entry->spec.dtype != variable->spec.dtype)))
            return false;
    }
    return true;
}

size_t dtf_tf_contents_lacking(const dtf_tf_contents *self, const char **first) {
    DTF_CLEANUP(dtf_map_free) dtf_map places = places_by_key(self->form);
    size_t count = 0;
    double value;
    DTF_EACH (variable, &self->meta->variables->all) {
        const char *key = (*variable)->key;
        if (key && !dtf_map_get(&places, key) && !find_entry(self->form, key) && !find_entry(self->newer, key) &&
            !find_first_value(self->meta, *variable, &value))
            *first = count++ ? *first : key;
    }
    return count;
}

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

dtf_status dtf_tf_contents_verify(const dtf_tf_contents *self) {
    DTF_TRY(verify_unused(self->form));
    return verify_unused(self->newer);
}

// --- Writing. A key has the values of the first stage that gives it any.

typedef struct {
    const dtf_tf_contents *contents;
    dtf_transfer *transfer;
    dtf_tf_writer *writer;
    dtf_map keys; // that are written
} writing;

// A SavedModel's graph would not read a new key.
static bool claim(writing *out, const char *key) {
    if (dtf_map_get(&out->keys, key) || (out->contents->is_served && !find_entry(out->contents->form, key)))
        return false;
    dtf_map_put(&out->keys, key, out);
    return true;
}

// A tensor keeps the type that it had in TensorFlow, and while its shape is the same, its slices.
static dtf_tf_entry form_for(const dtf_tf_contents *self, const char *key, const dtf_spec *spec) {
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
    dtf_tf_entry form = form_for(out->contents, key, spec);
    return claim(out, key) ? dtf_tf_writer_add(out->writer, &form, fill_with_constant, &(constant){spec->dtype, value})
                           : DTF_OK;
}

static dtf_status write_counters(writing *out) {
    bool with_slots = false;
    DTF_EACH (tensor, &out->transfer->tensors)
        with_slots |= *tensor->slot && strcmp(tensor->slot, "ema") != 0 && !tensor->table.dim;
    DTF_AUTO_FREE dtf_tf_counters counters = {0};
    dtf_tf_checkpoint_count(out->contents->form, &out->transfer->head_start, out->transfer->step, with_slots,
                            &counters);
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
    const dtf_tf_contents *contents = from->out->contents;
    DTF_TRY(dtf_export_read(from->out->transfer, contents->job, contents->may_change, from->tensor, offset, length,
                            values));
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
    if (dtf_map_get(&out->contents->constants, tensor->name) || !claim(out, key))
        return DTF_OK;
    const dtf_tf_bundle *bundle = dtf_tf_checkpoint_bundle(out->contents->form);
    dtf_tf_entry form = form_for(out->contents, key, &tensor->spec);
    remote from = {out, tensor, scale, .differs = form.type != DTF_TF_DOUBLE || !form.slices || form.has_gaps};
    if (!from.differs)
        DTF_TRY(dtf_tf_bundle_stream(bundle, &form, compare_with_tasks, &from));
    return from.differs ? dtf_tf_writer_add(out->writer, &form, fill_from_tasks, &from)
                        : dtf_tf_writer_copy(out->writer, bundle, &form);
}

static int compare_keys(const void *a, const void *b) {
    return strcmp(((const dtf_tf_link *)a)->key, ((const dtf_tf_link *)b)->key);
}

// In the order of their keys, so that the bytes depend neither on placement nor on where the run started.
static dtf_status write_tensors(writing *out) {
    DTF_CLEANUP(dtf_map_free) dtf_map tensors = {0}, placed = {0};
    DTF_AUTO_FREE dtf_tf_links places = {0};
    DTF_EACH (place, dtf_tf_checkpoint_places(out->contents->form)) {
        DTF_PUSH(&places, *place);
        dtf_map_put(&placed, place->name, out);
    }
    DTF_EACH (tensor, &out->transfer->tensors) {
        dtf_map_put(&tensors, tensor->name, tensor);
        if (!dtf_map_get(&placed, tensor->name) && !out->contents->is_served)
            DTF_PUSH(&places, (dtf_tf_link){tensor->name, tensor->name, .scale = 1});
    }
    DTF_EACH (tensor, &out->transfer->tensors)
        if (out->contents->is_served && strcmp(tensor->slot, "ema") == 0)
            dtf_map_put(&tensors, tensor->variable, tensor);
    if (places.count)
        qsort(places.items, places.count, sizeof *places.items, compare_keys);
    DTF_EACH (place, &places)
        if (dtf_map_get(&tensors, place->name))
            DTF_TRY(write_tensor(out, place->key, dtf_map_get(&tensors, place->name), place->scale));
    return DTF_OK;
}

// What --init gave the run under another key is out of date, and what does not fit the form is not the model's.
static dtf_status carry_over_newer(writing *out) {
    const dtf_tf_checkpoint *newer = out->contents->newer;
    if (!newer)
        return DTF_OK;
    const dtf_tf_bundle *bundle = dtf_tf_checkpoint_bundle(newer);
    DTF_CLEANUP(dtf_map_free) dtf_map places = places_by_key(newer);
    for (const dtf_tf_entry *entry = bundle->entries; entry < bundle->entries + bundle->count; entry++) {
        const dtf_tf_entry *older = find_entry(out->contents->form, entry->key);
        bool fits = !older || (older->type == entry->type && dtf_shape_equal(&older->spec.shape, &entry->spec.shape));
        if (fits && !dtf_map_get(&places, entry->key) && claim(out, entry->key))
            DTF_TRY(dtf_tf_writer_copy(out->writer, bundle, entry));
    }
    return DTF_OK;
}

static dtf_status carry_over(writing *out) {
    const dtf_tf_bundle *bundle = dtf_tf_checkpoint_bundle(out->contents->form);
    for (size_t i = 0; bundle && i < bundle->count; i++)
        if (claim(out, bundle->entries[i].key))
            DTF_TRY(dtf_tf_writer_copy(out->writer, bundle, &bundle->entries[i]));
    return DTF_OK;
}

// For a MetaGraph that came without a checkpoint.
static dtf_status write_first_values(writing *out) {
    const dtf_tf_model *meta = out->contents->meta;
    for (size_t i = 0; meta && i < meta->variables->all.count; i++) {
        const dtf_tf_variable *variable = meta->variables->all.items[i];
        double value;
        if (variable->key && !dtf_map_get(&out->keys, variable->key) && find_first_value(meta, variable, &value))
            DTF_TRY(write_constant(out, variable->key, &variable->spec, value));
    }
    return DTF_OK;
}

dtf_status dtf_tf_contents_write(const dtf_tf_contents *self, dtf_transfer *transfer, const char *prefix) {
    static dtf_status (*const stages[])(writing *) = {write_counters, write_tensors, carry_over_newer, carry_over,
                                                      write_first_values};
    DTF_TRY(dtf_tables_flatten(transfer));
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
