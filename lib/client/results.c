#include "client/results.h"

#include <string.h>

#include "client/carrying.h"
#include "client/prediction_file.h"
#include "data/coding.h"

static dtf_status allocate(const dtf_remote_tensor *tensor, int64_t bytes, void **block) {
    *block = malloc((size_t)DTF_MAX(bytes, 1));
    if (!*block)
        return dtf_fail(DTF_FAILED, "no memory for %s of \"%s\"", dtf_bytes_text(bytes).chars, tensor->name);
    return DTF_OK;
}

dtf_status dtf_fetch(dtf_transfer *transfer, const dtf_remote_tensor *tensor, dtf_tensor *value) {
    DTF_AUTO_FREE void *data = NULL;
    DTF_TRY(allocate(tensor, dtf_spec_bytes(&tensor->spec), &data));
    DTF_TRY(dtf_transfer_read(transfer, tensor, 0, dtf_spec_bytes(&tensor->spec), data));
    *value = (dtf_tensor){.spec = tensor->spec, .data = data};
    data = NULL;
    return DTF_OK;
}

// --- Predictions

struct dtf_predictions {
    const char *path;
    const dtf_job *job;
    DTF_VEC(dtf_predicted_tensor) nodes; // their specs and classes come with the first transfer
    json_t *coding;                      // of the model, from the first transfer
    bool finished;
    int64_t rows;
    dtf_prediction_file *file;
};

static bool needs(const dtf_job *job, const bool *needed, const char *op) {
    DTF_EACH (node, &job->graph->nodes)
        if (needed[(*node)->id] && dtf_node_is(*node, op))
            return true;
    return false;
}

// The largest scores are in no class's place, and their indexes are classes only if there is a score for each.
static bool ranks_others(const dtf_job *job, const bool *needed, dtf_output predicted, const json_t *classes) {
    DTF_EACH (node, &job->graph->nodes) {
        if (!needed[(*node)->id] || !dtf_node_is(*node, "TopK"))
            continue;
        const dtf_shape *scores = &dtf_output_spec((*node)->inputs[0])->shape;
        bool real = dtf_output_spec(predicted)->dtype == DTF_FLOAT32;
        if (real ? predicted.node == *node : scores->dims[scores->rank - 1] != (int64_t)json_array_size(classes))
            return true;
    }
    return false;
}

static json_t *listed_classes(const dtf_job_split *split, const dtf_node *placeholder) {
    DTF_EACH (source, split)
        if (source->placeholder == placeholder && json_is_array(json_object_get(source->source, "classes")))
            return json_object_get(source->source, "classes");
    return NULL;
}

// As training spells them.
static json_t *classes_of_placeholder(const dtf_predictions *file, const dtf_node *placeholder) {
    json_t *classes = listed_classes(&file->job->data.train, placeholder);
    classes = classes ? classes : dtf_coding_classes(file->coding, placeholder->name);
    return classes ? classes : listed_classes(&file->job->data.eval, placeholder);
}

// A placeholder has its own classes. A guess has the labels', which are the source with classes that it does not read.
// NULL unless they are unambiguous.
static json_t *classes_of(const dtf_predictions *file, dtf_output predicted) {
    const dtf_job *job = file->job;
    DTF_AUTO_FREE bool *needed = DTF_NEW_ARRAY(bool, job->graph->nodes.count);
    needed[predicted.node->id] = true;
    dtf_graph_mark_needed(job->graph, needed);
    // What is computed from the data alone, such as an id, is no guess at a class.
    bool guesses = needs(job, needed, "Variable") || needs(job, needed, "Table") || needs(job, needed, "ArgMax") ||
                   needs(job, needed, "TopK");
    json_t *found = NULL;
    DTF_EACH (node, &job->graph->nodes) {
        bool applies = dtf_node_is(*node, "Placeholder") && (guesses ? !needed[(*node)->id] : *node == predicted.node);
        json_t *classes = applies ? classes_of_placeholder(file, *node) : NULL;
        if (classes && found && !json_equal(classes, found))
            return NULL;
        found = classes ? classes : found;
    }
    return !needs(job, needed, "ArgMax") && ranks_others(job, needed, predicted, found) ? NULL : found;
}

static dtf_status resolve_each_once(const dtf_job *job, const char *const *nodes, size_t count, dtf_output *outputs) {
    for (size_t i = 0; i < count; i++) {
        DTF_TRY(dtf_job_resolve(job, nodes[i], &outputs[i]));
        for (size_t earlier = 0; earlier < i; earlier++)
            if (outputs[earlier].node == outputs[i].node && outputs[earlier].port == outputs[i].port)
                return dtf_invalid("\"%s\" is given twice", nodes[i]);
    }
    return DTF_OK;
}

static dtf_status check_carried(const json_t *carried, const char *const *nodes, size_t count) {
    size_t i;
    const json_t *column;
    json_array_foreach (carried, i, column)
        for (size_t node = 0; node < count; node++)
            if (strcmp(json_string_value(column), nodes[node]) == 0)
                return dtf_invalid("--carry and --predict would each write a column \"%s\"; leave one out, or predict "
                                   "an Identity of another name",
                                   nodes[node]);
    return DTF_OK;
}

dtf_status dtf_predictions_new(const char *path, const dtf_job *job, const char *const *nodes, size_t count,
                               json_t *carried, dtf_predictions **out) {
    DTF_AUTO_FREE dtf_output *outputs = DTF_NEW_ARRAY(dtf_output, count);
    DTF_TRY_IN(resolve_each_once(job, nodes, count, outputs), "--predict");
    DTF_TRY(check_carried(carried, nodes, count));
    dtf_predictions *file = DTF_NEW(dtf_predictions);
    *file = (dtf_predictions){.path = path, .job = job};
    if (carried)
        DTF_PUSH(&file->nodes, (dtf_predicted_tensor){.name = DTF_CARRY_PLACEHOLDER, .carried = carried});
    for (size_t i = 0; i < count; i++)
        DTF_PUSH(&file->nodes, (dtf_predicted_tensor){.name = nodes[i]});
    dtf_status status = dtf_prediction_file_check(path, file->nodes.items, file->nodes.count);
    if (status)
        dtf_predictions_free(file);
    else
        *out = file;
    return status;
}

// `chunk` gets each tensor's rows in turn.
static dtf_status append_chunk(dtf_predictions *file, dtf_transfer *transfer, int64_t rows, char *chunk) {
    char *block = chunk;
    DTF_EACH (tensor, &transfer->tensors) {
        int64_t row_bytes = dtf_spec_row_bytes(&tensor->spec);
        DTF_TRY(dtf_transfer_read(transfer, tensor, file->rows * row_bytes, rows * row_bytes, block));
        block += rows * row_bytes;
    }
    DTF_TRY(dtf_prediction_file_append(file->file, chunk, rows));
    file->rows += rows;
    return DTF_OK;
}

static dtf_status append_rows(dtf_predictions *file, dtf_transfer *transfer) {
    const dtf_remote_tensor *first = transfer->tensors.items;
    int64_t row_bytes = 0, end = file->rows;
    DTF_EACH (tensor, &transfer->tensors)
        row_bytes += dtf_spec_row_bytes(&tensor->spec);
    DTF_EACH (piece, &first->pieces)
        end = DTF_MAX(end, (piece->offset + piece->bytes) / dtf_spec_row_bytes(&first->spec));
    int64_t chunk_rows = DTF_MAX(DTF_TRANSFER_CHUNK_BYTES / DTF_MAX(row_bytes, 1), 1);
    void *chunk;
    dtf_status status = allocate(first, chunk_rows * row_bytes, &chunk);
    while (!status && file->rows < end)
        status = append_chunk(file, transfer, DTF_MIN(end - file->rows, chunk_rows), chunk);
    free(chunk);
    return status;
}

// Every transfer must describe the tensors as the first did, since the file's columns follow from that.
static dtf_status take_specs(dtf_predictions *file, const dtf_transfer *transfer) {
    if (!transfer->tensors.items || transfer->tensors.count != file->nodes.count)
        return dtf_fail(DTF_FAILED, "the master offered %zu tensors for %zu predicted nodes", transfer->tensors.count,
                        file->nodes.count);
    for (size_t i = 0; i < file->nodes.count; i++) {
        dtf_predicted_tensor *node = &file->nodes.items[i];
        const dtf_spec *spec = &transfer->tensors.items[i].spec;
        if (dtf_spec_row_bytes(spec) == 0)
            return dtf_invalid("\"%s\" is %s, so there is nothing to write", node->name, dtf_spec_text(spec).chars);
        bool same = spec->dtype == node->spec.dtype && spec->text_width == node->spec.text_width &&
                    dtf_shape_equal(&spec->shape, &node->spec.shape);
        if (file->file && !same)
            return dtf_fail(DTF_FAILED, "\"%s\" was %s when the file was begun, and is now %s", node->name,
                            dtf_spec_text(&node->spec).chars, dtf_spec_text(spec).chars);
        node->spec = *spec;
    }
    return DTF_OK;
}

static dtf_status begin_file(dtf_predictions *file) {
    DTF_EACH (node, &file->nodes) {
        dtf_output output;
        DTF_TRY(dtf_job_resolve(file->job, node->name, &output));
        node->classes = classes_of(file, output);
    }
    return dtf_prediction_file_create(file->path, file->nodes.items, file->nodes.count, &file->file);
}

dtf_status dtf_predictions_add(dtf_predictions *file, dtf_transfer *transfer) {
    if (file->finished)
        return DTF_OK;
    DTF_TRY(take_specs(file, transfer));
    if (!file->coding)
        file->coding = json_incref(transfer->coding);
    if (!file->file)
        DTF_TRY(begin_file(file));
    DTF_TRY(append_rows(file, transfer));
    if (file->rows < dtf_spec_rows(&file->nodes.items->spec))
        return DTF_OK;
    dtf_status status = dtf_prediction_file_finish(file->file);
    file->file = NULL;
    file->finished = !status;
    return status;
}

int64_t dtf_predictions_written(const dtf_predictions *predictions) {
    return predictions->finished ? predictions->rows : -1;
}

void dtf_predictions_free(dtf_predictions *predictions) {
    if (!predictions)
        return;
    dtf_prediction_file_abandon(predictions->file);
    json_decref(predictions->coding);
    free(predictions->nodes.items);
    free(predictions);
}
