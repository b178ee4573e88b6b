#include "client/coding.h"

#include <string.h>

#include "base/json.h"
#include "data/coding.h"

static dtf_status parse(const char *text, json_t **coding) {
    json_auto_t *parsed = NULL;
    DTF_TRY_IN(dtf_json_parse(text, strlen(text), DTF_JSON_MAX_MEMORY, &parsed), DTF_CODING_METADATA);
    DTF_TRY_IN(dtf_coding_check(parsed), DTF_CODING_METADATA);
    *coding = json_incref(parsed);
    return DTF_OK;
}

// The first release wrote no metadata, and other programs mostly write some.
dtf_status dtf_coding_in_metadata(const json_t *metadata, json_t **coding) {
    const char *text = json_string_value(json_object_get(metadata, DTF_CODING_METADATA));
    if (!metadata)
        *coding = dtf_coding_or_first_release(NULL);
    return text ? parse(text, coding) : DTF_OK;
}

dtf_status dtf_coding_in_bundle(const dtf_tf_bundle *bundle, json_t **coding) {
    return bundle->metadata ? dtf_coding_in_metadata(bundle->metadata, coding) : DTF_OK;
}

dtf_status dtf_coding_in_onnx(const dtf_onnx *file, json_t **coding) {
    const Onnx__ModelProto *model = file->model;
    for (size_t i = 0; i < model->n_metadata_props; i++) {
        const Onnx__StringStringEntryProto *entry = model->metadata_props[i];
        if (entry->key && entry->value && strcmp(entry->key, DTF_CODING_METADATA) == 0)
            return parse(entry->value, coding);
    }
    if (model->producer_name && strcmp(model->producer_name, "dtf") == 0)
        *coding = dtf_coding_or_first_release(NULL);
    return DTF_OK;
}

// Sorted, so that a file's bytes do not depend on the order of the graph's options.
static char *text_of(const json_t *coding) {
    return dtf_coding_has_entries(coding) ? json_dumps(coding, JSON_COMPACT | JSON_SORT_KEYS) : NULL;
}

json_t *dtf_coding_as_metadata(const json_t *coding) {
    DTF_AUTO_FREE char *text = text_of(coding);
    return text ? json_pack("{s:s}", DTF_CODING_METADATA, text) : NULL;
}

void dtf_coding_add_to_onnx(const json_t *coding, dtf_export_model *model) {
    DTF_AUTO_FREE char *text = text_of(coding);
    Onnx__ModelProto *message = &model->message;
    if (!text)
        return;
    Onnx__StringStringEntryProto **entries =
        DTF_ARENA_ARRAY(&model->arena, Onnx__StringStringEntryProto *, message->n_metadata_props + 1);
    for (size_t i = 0; i < message->n_metadata_props; i++)
        entries[i] = message->metadata_props[i];
    entries[message->n_metadata_props++] =
        dtf_export_entry(&model->arena, DTF_CODING_METADATA, dtf_arena_strdup(&model->arena, text));
    message->metadata_props = entries;
}
