#include "client/init.h"

#include <inttypes.h>
#include <string.h>

#include "base/json.h"
#include "checkpoint/folder.h"
#include "client/coding.h"
#include "client/renames.h"
#include "client/tables.h"
#include "data/coding.h"
#include "formats/tensorflow/prefix.h"
#include "front/grown.h"
#include "ops/variable.h"

enum { MOST_NAMES_LISTED = 40 };

struct dtf_init {
    const char *path;
    const dtf_job *job;
    dtf_tensor_file *file;                  // or NULL
    const char **names;                     // of its tensors, as the graph knows them
    dtf_map places;                         // from those to their own place in that list
    dtf_map weights;                        // the models', by name
    dtf_tf_checkpoint *tensorflow;          // what the file is, or NULL
    DTF_VEC(dtf_tf_checkpoint *) of_models; // the checkpoints that TensorFlow's models bring
    dtf_arena arena;
};

typedef DTF_VEC(const char *) name_list;

static size_t name_count(const dtf_init *init) {
    return init->file ? dtf_tensor_file_count(init->file) : 0;
}

static dtf_status name_tensors(dtf_init *init, const char *const *renames, size_t rename_count) {
    size_t count = name_count(init);
    DTF_AUTO_FREE const char **own = DTF_NEW_ARRAY(const char *, count);
    for (size_t i = 0; i < count; i++)
        own[i] = dtf_tensor_file_name(init->file, i);
    init->names = DTF_NEW_ARRAY(const char *, count);
    DTF_TRY_IN(dtf_rename_all(renames, rename_count, own, count, &init->arena, init->names), "%s: --init-rename",
               init->path);
    for (size_t i = 0; i < count; i++)
        dtf_map_put(&init->places, init->names[i], (void *)&init->names[i]);
    return DTF_OK;
}

static size_t index_of(const dtf_init *init, const char *name) {
    return (size_t)((const char **)dtf_map_get(&init->places, name) - init->names);
}

// NULL if the file has no such tensor.
static const dtf_spec *find_spec(const dtf_init *init, const char *name) {
    return dtf_map_get(&init->places, name) ? dtf_tensor_file_spec(init->file, index_of(init, name)) : NULL;
}

// The tensor NAME/SUFFIX, or -1. A variable of that name is none of NAME's.
static int64_t index_under(const dtf_init *init, const char *name, const char *suffix) {
    DTF_AUTO_FREE char *joined = dtf_format("%s/%s", name, suffix);
    const dtf_node *namesake = dtf_graph_find(init->job->graph, joined);
    return find_spec(init, joined) && !(namesake && dtf_is_variable(namesake)) ? (int64_t)index_of(init, joined) : -1;
}

static const dtf_saved_table *find_saved_table(const dtf_init *init, const char *name) {
    return find_spec(init, name) ? dtf_tensor_file_table(init->file, index_of(init, name)) : NULL;
}

static dtf_status misfit(const dtf_init *init, const char *name, const dtf_spec *found, const dtf_spec *expected) {
    return dtf_invalid("%s: \"%s\": found %s, expected %s", init->path, name, dtf_spec_text(found).chars,
                       dtf_spec_text(expected).chars);
}

static bool are_alike(const dtf_spec *a, const dtf_spec *b) {
    return dtf_spec_starts(a, b) && dtf_spec_starts(b, a);
}

// `name` is the variable's, or that of one of its slots.
static dtf_status check_spec(const dtf_init *init, const char *name, const char *variable, const dtf_spec *expected) {
    const dtf_spec *found = find_spec(init, name);
    if (find_saved_table(init, variable) || index_under(init, variable, "keys") >= 0)
        return dtf_invalid("%s: \"%s\" is a Table there, with its rows by key, but a Variable in the graph", init->path,
                           variable);
    if (are_alike(found, expected) || dtf_job_variable_has_grown(init->job, variable, found, expected))
        return DTF_OK;
    return misfit(init, name, found, expected);
}

// For a file that has the name.
static dtf_status check_table(const dtf_init *init, const char *name, int64_t dim) {
    const dtf_spec *found = find_spec(init, name);
    dtf_spec rows = {DTF_FLOAT32, .shape = {2, {dtf_spec_rows(found), dim}}};
    dtf_spec keys = {DTF_INT64, .shape = {1, {dtf_spec_rows(found)}}};
    if (!are_alike(found, &rows))
        return misfit(init, name, found, &rows);
    if (find_saved_table(init, name))
        return DTF_OK;
    int64_t index = index_under(init, name, "keys");
    if (index < 0)
        return dtf_invalid("%s: \"%s\" is a Table, so its rows need their keys, \"%s/keys\"", init->path, name, name);
    found = dtf_tensor_file_spec(init->file, (size_t)index);
    return are_alike(found, &keys) ? DTF_OK : misfit(init, init->names[index], found, &keys);
}

static char *list_names(const name_list *names) {
    dtf_text text = {0};
    for (size_t i = 0; i < DTF_MIN(names->count, MOST_NAMES_LISTED); i++)
        dtf_text_printf(&text, "%s\"%s\"", i ? ", " : "", names->items[i]);
    if (names->count > MOST_NAMES_LISTED)
        dtf_text_printf(&text, " and %zu more", names->count - MOST_NAMES_LISTED);
    return text.chars ? text.chars : dtf_strdup("none");
}

static dtf_status check_variables(const dtf_init *init) {
    DTF_AUTO_FREE name_list wanted = {0};
    DTF_AUTO_FREE name_list offered = {0};
    bool matched = false;
    DTF_EACH (variable, &init->job->variables) {
        const dtf_spec *found = find_spec(init, (*variable)->name);
        const char *name = (*variable)->name;
        const dtf_spec *spec = (*variable)->outputs;
        if (found)
            DTF_TRY(dtf_is_table(*variable) ? check_table(init, name, spec->shape.dims[1])
                                            : check_spec(init, name, name, spec));
        matched |= found != NULL;
        DTF_PUSH(&wanted, (*variable)->name);
    }
    if (matched)
        return DTF_OK;
    for (size_t i = 0; i < name_count(init); i++)
        DTF_PUSH(&offered, init->names[i]);
    DTF_AUTO_FREE char *in_file = list_names(&offered);
    DTF_AUTO_FREE char *in_graph = list_names(&wanted);
    return dtf_invalid(
        "%s: no name matches a variable: it has %s, and the graph has %s; --init-rename FROM=TO replaces a prefix",
        init->path, in_file, in_graph);
}

// A script's log folder may also have been a --checkpoint-dir, and nothing tells whose checkpoint is the later one.
static dtf_status check_is_of_one_kind(const char *path) {
    DTF_CLEANUP(dtf_checkpoint_entries_free) dtf_checkpoint_entries own = {0};
    dtf_status_free(dtf_checkpoint_list(path, &own));
    if (!own.count || !dtf_tf_holds_checkpoints(path))
        return DTF_OK;
    DTF_AUTO_FREE char *prefix = NULL;
    dtf_status_free(dtf_tf_find_prefix(path, &prefix));
    return dtf_invalid("%s has checkpoints of both dtf and TensorFlow; give %s%s%s", path, own.items[0].path,
                       prefix ? " or " : "", prefix ? prefix : "");
}

static dtf_status open_file(dtf_init *init, const char *path, const dtf_models *models, const char *const *renames,
                            size_t rename_count) {
    if (dtf_tf_is_checkpoint(path)) {
        DTF_TRY(check_is_of_one_kind(path));
        DTF_TRY(dtf_tf_checkpoint_open(path, init->job, models, renames, rename_count, &init->tensorflow));
        init->file = dtf_tensor_file_of_tensorflow(init->tensorflow);
    } else {
        DTF_TRY(dtf_tensor_file_open(path, &init->file));
    }
    init->path = dtf_tensor_file_path(init->file);
    DTF_TRY(name_tensors(init, renames, init->tensorflow ? 0 : rename_count));
    return check_variables(init);
}

static dtf_status open_models_checkpoints(dtf_init *init, const dtf_models *models) {
    DTF_EACH (model, models) {
        dtf_tf_checkpoint *own = NULL;
        if (model->tensorflow)
            DTF_TRY(dtf_tf_checkpoint_of_model(model, init->job, &own));
        if (own && dtf_tf_checkpoint_bundle(own))
            DTF_PUSH(&init->of_models, own);
        else
            dtf_tf_checkpoint_close(own);
    }
    return DTF_OK;
}

dtf_status dtf_init_open(const char *path, const dtf_job *job, const dtf_models *models, const char *const *renames,
                         size_t rename_count, dtf_init **out) {
    dtf_init *init = DTF_NEW(dtf_init);
    *init = (dtf_init){models->count ? models->items[0].path : NULL, .job = job};
    DTF_EACH (model, models)
        DTF_EACH (weight, &model->weights)
            dtf_map_put(&init->weights, weight->name, weight);
    dtf_status status = open_models_checkpoints(init, models);
    if (!status && path)
        status = open_file(init, path, models, renames, rename_count);
    if (status)
        dtf_init_close(init);
    *out = status ? NULL : init;
    return status;
}

const char *dtf_init_path(const dtf_init *init) {
    return init->path;
}

dtf_status dtf_init_coding(const dtf_init *init, const dtf_models *models, bool training, json_t **coding) {
    json_auto_t *stored = NULL;
    if (init->file)
        DTF_TRY_IN(dtf_tensor_file_coding(init->file, &stored), "%s", init->path);
    else if (models->items[0].onnx)
        DTF_TRY_IN(dtf_coding_in_onnx(models->items[0].onnx, &stored), "%s", init->path);
    else if (init->of_models.count)
        DTF_TRY_IN(dtf_coding_in_bundle(dtf_tf_checkpoint_bundle(init->of_models.items[0]), &stored), "%s", init->path);
    bool whole = true;
    DTF_EACH (variable, &init->job->variables)
        whole &= find_spec(init, (*variable)->name) || dtf_map_get(&init->weights, (*variable)->name);
    *coding = stored && training && !whole ? dtf_coding_without_labels(stored) : json_incref(stored);
    return DTF_OK;
}

const dtf_tf_checkpoint *dtf_init_tf_checkpoint(const dtf_init *init) {
    return init ? init->tensorflow : NULL;
}

static bool has_slot(const dtf_init *init, const char *variable, const char *slot) {
    const dtf_saved_table *saved = find_saved_table(init, variable);
    return saved ? dtf_keyed_column(&saved->form, slot) > 0 : index_under(init, variable, slot) >= 0;
}

// The model's checkpoint that has the slot, or NULL. Slots are only good for the values that they were saved with.
static const dtf_tf_checkpoint *model_with_slot(const dtf_init *init, const char *variable, const char *slot) {
    DTF_AUTO_FREE char *name = dtf_format("%s/%s", variable, slot);
    DTF_EACH (own, &init->of_models)
        if (*slot && !find_spec(init, variable) && dtf_tf_checkpoint_find(*own, name))
            return *own;
    return NULL;
}

dtf_head_start dtf_init_head_start(const dtf_init *init) {
    dtf_head_start of_file = {0}, of_model;
    bool has_step = init->file && dtf_tensor_file_head_start(init->file, &of_file);
    dtf_head_start start = {of_file.global_step, 0};
    DTF_EACH (own, &init->of_models)
        if (!has_step && (has_step = dtf_tf_checkpoint_head_start(*own, &of_model)))
            start.global_step = of_model.global_step;
    DTF_EACH (variable, &init->job->variables) {
        const dtf_tf_checkpoint *own = model_with_slot(init, (*variable)->name, "adam_m");
        if (has_slot(init, (*variable)->name, "adam_m"))
            return (dtf_head_start){start.global_step, of_file.adam_count};
        if (own && dtf_tf_checkpoint_head_start(own, &of_model))
            start.adam_count = of_model.adam_count;
    }
    return start;
}

void dtf_init_close(dtf_init *init) {
    if (!init)
        return;
    dtf_tensor_file_close(init->file);
    dtf_tf_checkpoint_close(init->tensorflow);
    DTF_EACH (own, &init->of_models)
        dtf_tf_checkpoint_close(*own);
    free(init->of_models.items);
    free(init->names);
    dtf_map_free(&init->places);
    dtf_map_free(&init->weights);
    dtf_arena_free(&init->arena);
    free(init);
}

// The name that has the tensor's values in the file, or NULL. An average that it lacks starts at its variable.
static const char *source_of(const dtf_init *init, const dtf_remote_tensor *tensor) {
    if (find_spec(init, tensor->name))
        return tensor->name;
    return strcmp(tensor->slot, "ema") == 0 && find_spec(init, tensor->variable) ? tensor->variable : NULL;
}

// The transfer has only what the run stores and no container holds.
static int64_t list_missing(const dtf_init *init, const dtf_transfer *transfer, name_list *missing) {
    int64_t bytes = 0;
    DTF_EACH (tensor, &transfer->tensors) {
        const dtf_weight *weight = dtf_map_get(&init->weights, tensor->name);
        if (*tensor->slot || find_spec(init, tensor->name) ||
            (weight && !weight->is_initial && !(init->file && dtf_weight_may_change(weight))))
            continue;
        DTF_PUSH(missing, tensor->name);
        bytes += dtf_spec_bytes(&tensor->spec);
    }
    return bytes;
}

dtf_status dtf_init_check_whole(const dtf_init *init, const dtf_transfer *transfer) {
    DTF_AUTO_FREE name_list missing = {0};
    list_missing(init, transfer, &missing);
    if (!missing.count)
        return DTF_OK;
    DTF_AUTO_FREE char *list = list_names(&missing);
    const dtf_weight *first = dtf_map_get(&init->weights, missing.items[0]);
    if (!init->file && first && first->absent)
        return dtf_invalid("there is no %s, so the run reads variables that are untrained: %s; put the checkpoint's "
                           "files beside the graph, or give --checkpoint-dir DIR or --init FILE",
                           first->absent, list);
    if (!init->file)
        return dtf_invalid("the run reads variables that no model file has, and that are untrained: %s; give "
                           "--checkpoint-dir DIR or --init FILE",
                           list);
    return dtf_invalid("%s lacks variables that the run reads, and their initial values would give wrong results: %s; "
                       "if it has them under other names, --init-rename FROM=TO replaces a prefix",
                       init->path, list);
}

// One that the graph has nothing of that name for, or NULL.
static const char *find_unused_table(const dtf_init *init) {
    for (size_t i = 0; i < name_count(init); i++)
        if ((dtf_tensor_file_table(init->file, i) || index_under(init, init->names[i], "keys") >= 0) &&
            !dtf_graph_find(init->job->graph, init->names[i]))
            return init->names[i];
    return NULL;
}

// A new Table is empty, so one that the file lacks has no bytes to weigh. But it may have been renamed.
dtf_status dtf_init_check_half(const dtf_init *init, const dtf_transfer *transfer) {
    DTF_AUTO_FREE name_list missing = {0};
    int64_t lacking = list_missing(init, transfer, &missing), all = 0;
    DTF_EACH (variable, &init->job->variables)
        all += dtf_spec_bytes((*variable)->outputs);
    DTF_EACH (tensor, &transfer->tensors) {
        const dtf_spec *found = tensor->table.dim ? find_spec(init, tensor->name) : NULL;
        all += found ? dtf_spec_bytes(found) : 0;
        const char *unused = tensor->table.dim && !found ? find_unused_table(init) : NULL;
        if (unused)
            return dtf_invalid(
                "%s lacks the table \"%s\", and has \"%s\", which the graph lacks; give --init-partly if "
                "that is meant, or --init-rename FROM=TO if they are the same",
                init->path, tensor->name, unused);
    }
    if (!init->file || lacking <= all - lacking)
        return DTF_OK;
    DTF_AUTO_FREE char *list = list_names(&missing);
    return dtf_invalid(
        "%s gives under half of the model, %s of %s: it lacks %s; give --init-partly if that is meant, or "
        "--init-rename FROM=TO if it has them under other names",
        init->path, dtf_bytes_text(all - lacking).chars, dtf_bytes_text(all).chars, list);
}

typedef struct {
    dtf_transfer *transfer;
    const dtf_remote_tensor *tensor;
} destination;

static dtf_status write_block(void *context, int64_t offset, const void *bytes, size_t length) {
    const destination *to = context;
    return dtf_transfer_write(to->transfer, to->tensor, offset, (int64_t)length, bytes);
}

static dtf_status send_table(const dtf_init *init, dtf_transfer *transfer, const dtf_remote_tensor *table) {
    DTF_TRY(check_table(init, table->name, table->table.dim));
    if (find_saved_table(init, table->name))
        return dtf_table_send_saved(transfer, table, find_saved_table(init, table->name));
    dtf_flat_table flat = {(size_t)index_under(init, table->name, "keys"), {(int64_t)index_of(init, table->name)}};
    for (int i = 0; i < table->table.slot_count; i++) {
        int64_t index = flat.columns[i + 1] = index_under(init, table->name, table->table.slots[i].name);
        const dtf_spec *found = index < 0 ? NULL : dtf_tensor_file_spec(init->file, (size_t)index);
        if (found && !are_alike(found, find_spec(init, table->name)))
            return misfit(init, init->names[index], found, find_spec(init, table->name));
    }
    return dtf_table_send_flat(transfer, table, init->file, &flat);
}

dtf_status dtf_init_send(const dtf_init *init, dtf_transfer *transfer) {
    DTF_EACH (tensor, &transfer->tensors) {
        const char *name = source_of(init, tensor);
        if (name && !tensor->table.dim)
            DTF_TRY(check_spec(init, name, tensor->variable, &tensor->spec));
    }
    DTF_EACH (tensor, &transfer->tensors) {
        const char *name = source_of(init, tensor);
        const dtf_weight *weight =
            !*tensor->slot || strcmp(tensor->slot, "ema") == 0 ? dtf_map_get(&init->weights, tensor->variable) : NULL;
        const dtf_tf_checkpoint *own = model_with_slot(init, tensor->variable, tensor->slot);
        destination to = {transfer, tensor};
        if (name && tensor->table.dim)
            DTF_TRY(send_table(init, transfer, tensor));
        else if (name)
            DTF_TRY(dtf_tensor_file_stream(init->file, index_of(init, name), write_block, &to));
        else if (own)
            DTF_TRY(dtf_tf_checkpoint_stream(own, dtf_tf_checkpoint_find(own, tensor->name), write_block, &to));
        else if (weight && weight->stream)
            DTF_TRY(weight->stream(weight->source, write_block, &to));
    }
    return DTF_OK;
}

// --- Notes

static bool is_variable(const dtf_job *job, const char *name) {
    const dtf_node *node = dtf_graph_find(job->graph, name);
    return node && dtf_is_variable(node);
}

static bool is_slot(const dtf_job *job, const char *name) {
    const char *slash = strrchr(name, '/');
    DTF_AUTO_FREE char *owner = dtf_format("%.*s", slash ? (int)(slash - name) : 0, name);
    return is_variable(job, owner);
}

static void add_note(json_t *notes, const dtf_init *init, const char *what, const name_list *names) {
    if (names->count == 0)
        return;
    DTF_AUTO_FREE char *list = list_names(names);
    DTF_AUTO_FREE char *note = dtf_format("%s: %s: %s", init->path, what, list);
    json_array_append_new(notes, dtf_json_text(note));
}

static void want_parts_of_table(const dtf_init *init, dtf_remote_tensor *table, dtf_map *wanted) {
    for (int i = -1; i < table->table.slot_count; i++) {
        int64_t index = index_under(init, table->name, i < 0 ? "keys" : table->table.slots[i].name);
        if (index >= 0)
            dtf_map_put(wanted, init->names[index], table);
    }
}

// For each kind of slot: of how many variables the run has it, and of how many it is given it.
static json_t *count_slots(const dtf_init *init, const dtf_transfer *transfer) {
    json_t *counts = json_object();
    DTF_EACH (tensor, &transfer->tensors) {
        if (!*tensor->slot)
            continue;
        const json_t *so_far = json_object_get(counts, tensor->slot);
        bool given =
            has_slot(init, tensor->variable, tensor->slot) || model_with_slot(init, tensor->variable, tensor->slot);
        json_object_set_new(counts, tensor->slot,
                            json_pack("{s:I, s:I}", "all", (json_int_t)dtf_json_int_at(so_far, "all") + 1, "given",
                                      (json_int_t)dtf_json_int_at(so_far, "given") + given));
    }
    return counts;
}

static bool has_schedule_that_spans_the_run(const dtf_job *job) {
    bool spans = false;
    DTF_EACH (written, &job->train.optimizers) {
        dtf_optimizer rule;
        dtf_status_free(dtf_optimizer_parse(*written, &rule));
        spans |= dtf_schedule_spans_the_run(&rule.schedule);
    }
    return spans;
}

static void add_slots_left(json_t *notes, const dtf_tf_checkpoint *checkpoint) {
    dtf_head_start start;
    bool is_untrained = dtf_tf_checkpoint_head_start(checkpoint, &start) && !start.global_step && !start.adam_count;
    DTF_AUTO_FREE char *left = is_untrained ? NULL : dtf_tf_checkpoint_slots_left(checkpoint);
    DTF_AUTO_FREE char *note =
        left ? dtf_format("%s: slots not taken: %s", dtf_tf_checkpoint_bundle(checkpoint)->prefix, left) : NULL;
    if (note)
        json_array_append_new(notes, dtf_json_text(note));
}

static void add_takeover(json_t *notes, const dtf_init *init, const dtf_transfer *transfer) {
    if (init->tensorflow)
        add_slots_left(notes, init->tensorflow);
    DTF_EACH (own, &init->of_models)
        if (!init->file)
            add_slots_left(notes, *own);
    const dtf_head_start *start = &transfer->head_start;
    if (!start->global_step && !start->adam_count)
        return;
    DTF_AUTO_FREE dtf_text note = {0}, taken = {0}, fresh = {0};
    json_auto_t *counts = count_slots(init, transfer);
    const char *slot;
    json_t *count;
    json_object_foreach (counts, slot, count) {
        int64_t all = dtf_json_int_at(count, "all"), given = dtf_json_int_at(count, "given");
        dtf_text *list = given ? &taken : &fresh;
        dtf_text_printf(list, "%s%s", list->length ? ", " : "", slot);
        if (given && given < all)
            dtf_text_printf(list, " of %" PRId64 " variables in %" PRId64, given, all);
    }
    dtf_text_printf(&note, "going on from TensorFlow's global step %" PRId64, start->global_step);
    if (taken.length)
        dtf_text_printf(&note, ", with its %s", taken.chars);
    if (dtf_json_int_at(json_object_get(counts, "adam_m"), "given") && start->adam_count != start->global_step)
        dtf_text_printf(&note, "; Adam counts on from %" PRId64, start->adam_count);
    if (fresh.length)
        dtf_text_printf(&note, "; starting afresh: %s", fresh.chars);
    if (has_schedule_that_spans_the_run(init->job))
        dtf_text_printf(&note, "; a schedule without decay_steps spans this run alone");
    json_array_append_new(notes, dtf_json_text(note.chars));
}

json_t *dtf_init_notes(const dtf_init *init, const dtf_transfer *transfer, bool training) {
    DTF_AUTO_FREE name_list missing = {0};
    DTF_AUTO_FREE name_list unused = {0};
    DTF_AUTO_FREE name_list forgetful = {0};
    DTF_AUTO_FREE name_list grown = {0};
    DTF_CLEANUP(dtf_map_free) dtf_map wanted = {0};
    list_missing(init, transfer, &missing);
    DTF_EACH (tensor, &transfer->tensors) {
        dtf_map_put(&wanted, tensor->name, tensor);
        const dtf_spec *found = find_spec(init, tensor->name);
        if (tensor->table.dim)
            want_parts_of_table(init, tensor, &wanted);
        else if (found && !*tensor->slot && dtf_spec_rows(found) < dtf_spec_rows(&tensor->spec))
            DTF_PUSH(&grown, tensor->name);
        bool by_ftrl = strcmp(tensor->slot, "ftrl_z") == 0 || dtf_keyed_column(&tensor->table, "ftrl_z") > 0;
        if (training && by_ftrl && !has_slot(init, tensor->variable, "ftrl_z") &&
            !model_with_slot(init, tensor->variable, "ftrl_z") &&
            (find_spec(init, tensor->variable) || dtf_map_get(&init->weights, tensor->variable)))
            DTF_PUSH(&forgetful, tensor->variable);
    }
    for (size_t i = 0; i < name_count(init); i++) {
        const char *name = init->names[i];
        if (!dtf_map_get(&wanted, name) && !is_variable(init->job, name) &&
            ((training && !init->tensorflow) || !is_slot(init->job, name)))
            DTF_PUSH(&unused, name);
    }
    json_t *notes = json_array();
    if (init->file)
        add_note(notes, init,
                 init->weights.count ? "not in the file, so left as the graph and its model begin them"
                                     : "not in the file, so left to their initializers",
                 &missing);
    add_note(notes, init, "with fewer rows than in the graph, so the rest are left to their initializers", &grown);
    add_note(notes, init, "not in the graph, so not used", &unused);
    add_note(notes, init,
             "warning: FTRL computes a variable from its slots, which the file lacks, so the first update will all but "
             "forget these values (a checkpoint folder has the slots)",
             &forgetful);
    if (training)
        add_takeover(notes, init, transfer);
    return notes;
}
