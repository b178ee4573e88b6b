// The checkpoint verb: lists a folder of checkpoints, or one, which may be TensorFlow's, and verifies every byte.
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "checkpoint/checkpoint.h"
#include "checkpoint/folder.h"
#include "formats/tensorflow/bundle.h"
#include "inspect.h"
#include "table.h"

static json_t *describe_table(const dtf_saved_table *saved) {
    json_t *slots = json_array();
    for (int i = 0; i < saved->form.slot_count; i++)
        json_array_append_new(slots, dtf_json_text(saved->form.slots[i].name));
    size_t files = 0;
    for (int i = 0; i < saved->form.parts; i++)
        files += saved->parts[i].file_count;
    return json_pack("{s:o, s:I, s:o, s:I, s:I, s:I, s:i, s:I}", "name", dtf_json_text(saved->name), "dim",
                     (json_int_t)saved->form.dim, "slots", slots, "rows", (json_int_t)saved->counts[DTF_KEYED_ROWS],
                     "waiting", (json_int_t)saved->counts[DTF_KEYED_WAITING], "bytes", (json_int_t)saved->bytes,
                     "parts", saved->form.parts, "files", (json_int_t)files);
}

static void add_contents(const dtf_checkpoint *checkpoint, json_t *entry) {
    int64_t bytes = 0;
    for (int i = 0; i < checkpoint->shard_count; i++)
        bytes += checkpoint->shards[i].bytes;
    json_t *tensors = json_array(), *tables = json_array();
    DTF_EACH (saved, &checkpoint->tables) {
        json_array_append_new(tables, describe_table(saved));
        bytes += saved->bytes;
    }
    json_object_set_new(entry, "tables", tables);
    for (size_t i = 0; i < checkpoint->tensor_count; i++) {
        const dtf_checkpoint_tensor *tensor = &checkpoint->tensors[i];
        json_t *described =
            json_pack("{s:o, s:I, s:I}", "name", dtf_json_text(tensor->key), "bytes",
                      (json_int_t)dtf_spec_bytes(&tensor->spec), "parts", (json_int_t)tensor->extent_count);
        json_object_update_new(described, dtf_spec_to_json(&tensor->spec));
        json_array_append_new(tensors, described);
    }
    json_object_update_new(entry, json_pack("{s:I, s:i, s:I, s:O*, s:o}", "step", (json_int_t)checkpoint->step,
                                            "shards", checkpoint->shard_count, "bytes", (json_int_t)bytes, "facts",
                                            checkpoint->facts, "tensors", tensors));
    json_object_set_new(entry, "rolling", json_boolean(dtf_checkpoint_is_rolling(checkpoint->path)));
    if (checkpoint->order.data)
        json_object_set_new(entry, "order", dtf_checkpoint_order_to_json(&checkpoint->order));
    if (checkpoint->best.metric)
        json_object_set_new(entry, "best", dtf_best_to_json(&checkpoint->best));
    if (!isnan(checkpoint->loss))
        json_object_set_new(entry, "loss", json_real(checkpoint->loss));
}

// Damage is a finding, and goes into the list. Only a path that holds no checkpoint is an error.
static dtf_status examine(const char *path, json_t *list) {
    dtf_checkpoint *checkpoint = NULL;
    dtf_status status = dtf_checkpoint_open(path, &checkpoint);
    if (status && status->code == DTF_NOT_FOUND)
        return status;
    json_t *entry = json_pack("{s:o}", "path", dtf_json_text(path));
    if (dtf_checkpoint_named_step(path) >= 0)
        json_object_set_new(entry, "step", json_integer(dtf_checkpoint_named_step(path)));
    if (!status) {
        add_contents(checkpoint, entry);
        status = dtf_checkpoint_verify(checkpoint, DTF_ALL_SHARDS);
    }
    const char *state = status && status->code == DTF_INVALID ? "unreadable" : "damaged";
    json_object_set_new(entry, "state", json_string(status ? state : "whole"));
    if (status)
        json_object_set_new(entry, "error", dtf_json_text(status->message));
    json_array_append_new(list, entry);
    dtf_status_free(status);
    dtf_checkpoint_close(checkpoint);
    return DTF_OK;
}

static json_t *describe_entry(const dtf_tf_entry *entry, int64_t bytes) {
    return json_pack("{s:o, s:o*, s:s, s:o, s:I, s:I}", "name", dtf_json_text(entry->key), "variable",
                     entry->name ? dtf_json_text(entry->name) : NULL, "dtype", dtf_tf_type_name(entry->type).chars,
                     "shape", dtf_shape_to_json(&entry->spec.shape), "bytes", (json_int_t)bytes, "parts",
                     (json_int_t)entry->slice_count);
}

static dtf_status examine_tensorflows(const char *path, json_t *list) {
    dtf_tf_bundle *bundle;
    DTF_TRY(dtf_tf_bundle_open(path, &bundle));
    json_t *tensors = json_array();
    json_t *described =
        json_pack("{s:o, s:s, s:i, s:o}", "path", dtf_json_text(bundle->prefix), "tensorflow",
                  bundle->objects ? "object-based" : "name-based", "shards", bundle->shard_count, "tensors", tensors);
    json_array_append_new(list, described);
    dtf_status status = DTF_OK;
    int64_t all_bytes = 0, step;
    for (const dtf_tf_entry *entry = bundle->entries; entry < bundle->entries + bundle->count && !status; entry++) {
        int64_t bytes = 0;
        for (size_t i = 0; i < entry->slice_count && !status; i++) {
            status = dtf_tf_bundle_stream_stored(bundle, entry, &entry->slices[i], NULL, NULL);
            bytes += entry->slices[i].size;
        }
        json_array_append_new(tensors, describe_entry(entry, bytes));
        all_bytes += bytes;
    }
    const dtf_tf_entry *counter = dtf_tf_bundle_find(bundle, "global_step");
    if (!status && counter && counter->type == DTF_TF_INT64 && !counter->spec.shape.rank &&
        !(status = dtf_tf_bundle_stream(bundle, counter, dtf_copy_block, &step)))
        json_object_set_new(described, "step", json_integer(step));
    json_object_update_new(described, json_pack("{s:I, s:s}", "bytes", (json_int_t)all_bytes, "state", "whole"));
    dtf_tf_bundle_close(bundle);
    return status;
}

static dtf_status gather_checkpoints(const inspect_options *options, json_t **document) {
    json_t *list = json_array();
    *document = json_pack("{s:o}", "checkpoints", list);
    DTF_CLEANUP(dtf_checkpoint_entries_free) dtf_checkpoint_entries entries = {0};
    dtf_status status = dtf_checkpoint_list(options->operand, &entries);
    if (!entries.count && dtf_tf_is_checkpoint(options->operand)) {
        dtf_status_free(status);
        return examine_tensorflows(options->operand, list);
    }
    DTF_TRY(status);
    DTF_EACH (entry, &entries)
        dtf_status_free(examine(entry->path, list)); // a run may have pruned it since
    return json_array_size(list) ? DTF_OK : examine(options->operand, list);
}

static bool is_whole(const json_t *checkpoint) {
    return !json_object_get(checkpoint, "error");
}

static void print_tensors(json_t *checkpoint) {
    putchar('\n');
    print_line("%s holds:", dtf_json_string_at(checkpoint, "path"));
    const char *kind = json_string_value(json_object_get(checkpoint, "tensorflow"));
    bool has_objects = kind && strcmp(kind, "object-based") == 0;
    table tensors = table_new(has_objects ? "VARIABLE|KEY|TENSOR|>BYTES|>PARTS" : "NAME|TENSOR|>BYTES|>PARTS");
    json_t *tensor;
    EACH_AT (tensor, checkpoint, "tensors") {
        if (has_objects)
            table_member(&tensors, tensor, "variable");
        table_member(&tensors, tensor, "name");
        table_spec(&tensors, tensor);
        table_bytes(&tensors, tensor, "bytes");
        table_member(&tensors, tensor, "parts");
    }
    table_finish(&tensors, "no tensors");
    table tables = table_new("TABLE|>DIM|SLOTS|>ROWS|>WAITING KEYS|>BYTES|>PARTS|>FILES");
    json_t *saved;
    EACH_AT (saved, checkpoint, "tables") {
        table_member(&tables, saved, "name");
        table_member(&tables, saved, "dim");
        table_member(&tables, saved, "slots");
        table_member(&tables, saved, "rows");
        table_member(&tables, saved, "waiting");
        table_bytes(&tables, saved, "bytes");
        table_member(&tables, saved, "parts");
        table_member(&tables, saved, "files");
    }
    table_finish_after_gap(&tables);
}

static void print_best(const json_t *best) {
    if (!json_object_get(best, "value"))
        return;
    putchar('\n');
    print_line("The best is step %" PRId64 ", where \"%s\" was %.5g.", dtf_json_int_at(best, "step"),
               dtf_json_string_at(best, "metric"), json_number_value(json_object_get(best, "value")));
}

static void print_checkpoints(const inspect_options *options, json_t *document) {
    (void)options;
    table checkpoints = table_new("CHECKPOINT|>STEP|STATE|>SHARDS|>BYTES|>LOSS|RUN|GRAPH");
    json_t *checkpoint, *newest_whole = NULL;
    EACH_AT (checkpoint, document, "checkpoints") {
        table_member(&checkpoints, checkpoint, "path");
        table_member(&checkpoints, checkpoint, "step");
        table_cell(&checkpoints, "%s%s", dtf_json_string_at(checkpoint, "state"),
                   dtf_json_bool_at(checkpoint, "rolling") ? ", rolling" : "");
        table_style(&checkpoints, is_whole(checkpoint) ? DTF_GREEN : DTF_RED);
        table_member(&checkpoints, checkpoint, "shards");
        table_bytes(&checkpoints, checkpoint, "bytes");
        const json_t *loss = json_object_get(checkpoint, "loss");
        table_cell(&checkpoints, loss ? "%.4g" : "-", json_number_value(loss));
        table_member(&checkpoints, json_object_get(checkpoint, "facts"), "run");
        table_member(&checkpoints, json_object_get(checkpoint, "facts"), "graph");
    }
    table_finish(&checkpoints, NULL);
    EACH_AT (checkpoint, document, "checkpoints") {
        if (!is_whole(checkpoint))
            print_line("%s", dtf_json_string_at(checkpoint, "error"));
        else if (!newest_whole)
            newest_whole = checkpoint;
    }
    if (!newest_whole)
        return;
    print_best(json_object_get(newest_whole, "best"));
    print_tensors(newest_whole);
}

static dtf_status judge_checkpoints(json_t *document) {
    size_t bad = 0, count = json_array_size(json_object_get(document, "checkpoints"));
    json_t *checkpoint;
    EACH_AT (checkpoint, document, "checkpoints")
        bad += !is_whole(checkpoint);
    return bad ? dtf_fail(DTF_FAILED, "%zu of %zu checkpoints cannot be restored", bad, count) : DTF_OK;
}

const inspect_verb checkpoint_verb = {"checkpoint",
                                      .operand = "DIR",
                                      .gather = gather_checkpoints,
                                      .print = print_checkpoints,
                                      .judge = judge_checkpoints,
                                      .summary = "the checkpoints, with every byte verified",
                                      .example = "dtf-inspect checkpoint ckpt"};
