#include "import/models.h"

#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/json.h"
#include "data/source.h"
#include "formats/tensorflow/prefix.h"
#include "import/format.h"

static const dtf_field model_fields[] = {
    {DTF_FIELD(dtf_model, path, STRING), .required = true},
    {DTF_FIELD(dtf_model, prefix, STRING)},
    {DTF_FIELD(dtf_model, signature, STRING)},
    {DTF_FIELD(dtf_model, frozen, JSON)},
    {DTF_FIELD(dtf_model, trained, JSON)},
    {0},
};

bool dtf_is_model_path(const char *path) {
    struct stat facts;
    return dtf_is_onnx_path(path) || dtf_tf_is_model(path) || (stat(path, &facts) == 0 && S_ISDIR(facts.st_mode));
}

dtf_status dtf_read_graph_file(const char *path, json_t **document) {
    dtf_status status = dtf_job_read_file(path, document);
    if (!status || !(dtf_is_onnx_path(path) || dtf_tf_is_model(path)))
        return status;
    return dtf_status_first(dtf_invalid("expected a graph file in JSON, found a model's path; a graph file names that "
                                        "as its \"model\", as dtf-model(5) shows"),
                            status);
}

static dtf_status open_model(json_t *entry, const char *folder, dtf_model *model) {
    model->path = json_string_value(entry);
    if (!model->path && !json_is_object(entry))
        return dtf_invalid("expected a path, an object with \"path\", or a list of those, found %s",
                           dtf_json_describe(entry).chars);
    if (!model->path)
        DTF_TRY(dtf_fields_parse(model_fields, entry, model));
    model->prefix = model->prefix ? model->prefix : "";
    if (strlen(model->prefix) > 100)
        return dtf_invalid("\"prefix\": expected at most 100 bytes");
    DTF_AUTO_FREE char *path = dtf_path_join(folder, model->path);
    struct stat facts;
    if (*model->path && !dtf_is_model_path(path) && stat(path, &facts) != 0)
        return dtf_fail_errno(DTF_INVALID, "cannot open %s", path);
    if (!*model->path || !dtf_is_model_path(path))
        return dtf_invalid("expected the path of an .onnx, .meta or .pb file, or of a SavedModel's folder, found "
                           "\"%.200s\"; dtf-model(5) tells how to export one",
                           model->path);
    model->format = dtf_is_onnx_path(path) ? &dtf_onnx_format : &dtf_tf_format;
    DTF_TRY(model->format->open(model, path));
    return dtf_model_choose_trained(model);
}

dtf_status dtf_models_open(json_t *entries, const char *folder, dtf_models *models) {
    size_t count = dtf_item_count(entries);
    if (count < 1 || count > DTF_MOST_MODELS)
        return dtf_invalid("expected 1 to %d models, found %zu", DTF_MOST_MODELS, count);
    *models = (dtf_models){DTF_NEW_ARRAY(dtf_model, count), 0, count};
    while (models->count < count) {
        json_t *entry = dtf_item_at(entries, models->count);
        DTF_TRY(open_model(entry, folder, &models->items[models->count++]));
    }
    return DTF_OK;
}

void dtf_models_free(dtf_models *models) {
    DTF_EACH (model, models) {
        if (model->format)
            model->format->close(model);
        dtf_model_close(model);
    }
    free(models->items);
    *models = (dtf_models){0};
}
