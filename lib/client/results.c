#include "client/results.h"

#include <string.h>
#include <strings.h>

#include "formats/csv_writer.h"
#include "formats/npy.h"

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
    DTF_VEC(dtf_csv_tensor) nodes; // their specs come with the first transfer
    bool is_csv, finished;
    int64_t rows;
    dtf_csv_writer *csv;
    dtf_npy_writer *npy;
};

static bool has_suffix(const char *path, const char *suffix) {
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, suffix) == 0;
}

// What is computed from the data alone, such as an id, is no guess at a class.
static bool is_guess(const dtf_job *job, const bool *needed) {
    DTF_EACH (node, &job->graph->nodes)
        if (needed[(*node)->id] && (dtf_node_is(*node, "Variable") || dtf_node_is(*node, "ArgMax")))
            return true;
    return false;
}

// A placeholder has its own classes. A guess has the labels', which are the source with classes that it does not read.
// NULL unless they are unambiguous.
static json_t *classes_of(const dtf_job *job, const dtf_node *predicted) {
    DTF_AUTO_FREE bool *needed = DTF_NEW_ARRAY(bool, job->graph->nodes.count);
    needed[predicted->id] = true;
    dtf_graph_mark_needed(job->graph, needed);
    bool guesses = is_guess(job, needed);
    const dtf_job_split *splits[] = {&job->data.train, &job->data.eval};
    json_t *found = NULL;
    for (size_t i = 0; i < DTF_COUNT(splits); i++) {
        DTF_EACH (source, splits[i]) {
            bool applies = guesses ? !needed[source->placeholder->id] : source->placeholder == predicted;
            json_t *classes = applies ? json_object_get(source->source, "classes") : NULL;
            if (classes && found && !json_equal(classes, found))
                return NULL;
            found = classes ? classes : found;
        }
    }
    return found;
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

dtf_status dtf_predictions_new(const char *path, const dtf_job *job, const char *const *nodes, size_t count,
                               dtf_predictions **out) {
    bool is_csv = has_suffix(path, ".csv");
    if (!is_csv && !has_suffix(path, ".npy"))
        return dtf_invalid("%s: expected a name that ends in .npy or .csv for the predictions", path);
    DTF_AUTO_FREE dtf_output *outputs = DTF_NEW_ARRAY(dtf_output, count);
    DTF_TRY_IN(resolve_each_once(job, nodes, count, outputs), "--predict");
    if (!is_csv && count > 1)
        return dtf_invalid("%s: a .npy file holds one array, and --predict names %zu nodes; write a .csv, or predict "
                           "each in a run of its own",
                           path, count);
    *out = DTF_NEW(dtf_predictions);
    **out = (dtf_predictions){.path = path, .is_csv = is_csv};
    for (size_t i = 0; i < count; i++)
        DTF_PUSH(&(*out)->nodes, (dtf_csv_tensor){.name = nodes[i], .classes = classes_of(job, outputs[i].node)});
    return DTF_OK;
}

// `chunk` gets each tensor's rows in turn.
static dtf_status append_chunk(dtf_predictions *file, dtf_transfer *transfer, int64_t rows, char *chunk) {
    DTF_AUTO_FREE DTF_VEC(const void *) blocks = {0};
    char *block = chunk;
    DTF_EACH (tensor, &transfer->tensors) {
        int64_t row_bytes = dtf_spec_row_bytes(&tensor->spec);
        DTF_TRY(dtf_transfer_read(transfer, tensor, file->rows * row_bytes, rows * row_bytes, block));
        DTF_PUSH(&blocks, block);
        block += rows * row_bytes;
    }
    DTF_TRY(file->is_csv ? dtf_csv_append(file->csv, blocks.items, rows) : dtf_npy_append(file->npy, chunk, rows));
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
        dtf_csv_tensor *node = &file->nodes.items[i];
        const dtf_spec *spec = &transfer->tensors.items[i].spec;
        if (dtf_spec_row_bytes(spec) == 0)
            return dtf_invalid("\"%s\" is %s, so there is nothing to write", node->name, dtf_spec_text(spec).chars);
        bool same = spec->dtype == node->spec.dtype && spec->text_width == node->spec.text_width &&
                    dtf_shape_equal(&spec->shape, &node->spec.shape);
        if ((file->csv || file->npy) && !same)
            return dtf_fail(DTF_FAILED, "\"%s\" was %s when the file was begun, and is now %s", node->name,
                            dtf_spec_text(&node->spec).chars, dtf_spec_text(spec).chars);
        node->spec = *spec;
    }
    return DTF_OK;
}

dtf_status dtf_predictions_add(dtf_predictions *file, dtf_transfer *transfer) {
    if (file->finished)
        return DTF_OK;
    DTF_TRY(take_specs(file, transfer));
    const dtf_spec *first = &file->nodes.items->spec;
    if (!file->csv && !file->npy)
        DTF_TRY(file->is_csv ? dtf_csv_create(file->path, file->nodes.items, file->nodes.count, &file->csv)
                             : dtf_npy_create(file->path, first, &file->npy));
    DTF_TRY(append_rows(file, transfer));
    if (file->rows < dtf_spec_rows(first))
        return DTF_OK;
    dtf_status status = file->is_csv ? dtf_csv_finish(file->csv) : dtf_npy_finish(file->npy);
    file->csv = NULL;
    file->npy = NULL;
    file->finished = !status;
    return status;
}

int64_t dtf_predictions_written(const dtf_predictions *predictions) {
    return predictions->finished ? predictions->rows : -1;
}

void dtf_predictions_free(dtf_predictions *predictions) {
    if (!predictions)
        return;
    dtf_csv_abandon(predictions->csv);
    dtf_npy_abandon(predictions->npy);
    free(predictions->nodes.items);
    free(predictions);
}
