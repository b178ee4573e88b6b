#include "client/results.h"

#include <string.h>
#include <strings.h>

#include "formats/csv_writer.h"
#include "formats/npy.h"
#include "formats/safetensors.h"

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

// --- Exports

static dtf_status append_tensors(dtf_transfer *transfer, dtf_safetensors_writer *writer) {
    DTF_AUTO_FREE char *chunk = DTF_NEW_ARRAY(char, DTF_TRANSFER_CHUNK_BYTES);
    DTF_EACH (tensor, &transfer->tensors) {
        int64_t bytes = dtf_spec_bytes(&tensor->spec);
        for (int64_t offset = 0; offset < bytes; offset += DTF_TRANSFER_CHUNK_BYTES) {
            int64_t length = DTF_MIN(bytes - offset, DTF_TRANSFER_CHUNK_BYTES);
            DTF_TRY(dtf_transfer_read(transfer, tensor, offset, length, chunk));
            DTF_TRY(dtf_safetensors_append(writer, chunk, (size_t)length));
        }
    }
    return DTF_OK;
}

// Wider elements first, which aligns every tensor; then by name, so that the file's bytes do not depend on placement.
static int compare_tensors(const void *left, const void *right) {
    const dtf_remote_tensor *a = left, *b = right;
    int wider = (int)dtf_dtype_size(b->spec.dtype) - (int)dtf_dtype_size(a->spec.dtype);
    return wider ? wider : strcmp(a->name, b->name);
}

dtf_status dtf_export(dtf_transfer *transfer, const char *path) {
    if (transfer->tensors.count > 1)
        qsort(transfer->tensors.items, transfer->tensors.count, sizeof(dtf_remote_tensor), compare_tensors);
    DTF_AUTO_FREE DTF_VEC(dtf_safetensors_entry) entries = {0};
    DTF_EACH (tensor, &transfer->tensors)
        DTF_PUSH(&entries, (dtf_safetensors_entry){.name = tensor->name, .spec = tensor->spec});
    dtf_safetensors_writer *writer;
    DTF_TRY(dtf_safetensors_create(path, entries.items, entries.count, NULL, &writer));
    dtf_status status = append_tensors(transfer, writer);
    if (!status)
        return dtf_safetensors_finish(writer);
    dtf_safetensors_abandon(writer);
    return status;
}

// --- Predictions

struct dtf_predictions {
    const char *path, *node;
    json_t *classes;
    bool is_csv, finished;
    int64_t rows;
    dtf_csv_writer *csv;
    dtf_npy_writer *npy;
};

static bool has_suffix(const char *path, const char *suffix) {
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, suffix) == 0;
}

// The labels are the source with classes that the prediction does not read. NULL unless they are unambiguous.
static json_t *label_classes(const dtf_job *job, const dtf_node *predicted) {
    DTF_AUTO_FREE bool *needed = DTF_NEW_ARRAY(bool, job->graph->nodes.count);
    needed[predicted->id] = true;
    dtf_graph_mark_needed(job->graph, needed);
    const dtf_job_split *splits[] = {&job->data.train, &job->data.eval};
    json_t *found = NULL;
    for (size_t i = 0; i < DTF_COUNT(splits); i++) {
        DTF_EACH (source, splits[i]) {
            json_t *classes = needed[source->placeholder->id] ? NULL : json_object_get(source->source, "classes");
            if (classes && found && !json_equal(classes, found))
                return NULL;
            found = classes ? classes : found;
        }
    }
    return found;
}

dtf_status dtf_predictions_new(const char *path, const dtf_job *job, const char *node, dtf_predictions **out) {
    if (!has_suffix(path, ".csv") && !has_suffix(path, ".npy"))
        return dtf_invalid("%s: expected a name that ends in .npy or .csv for the predictions", path);
    dtf_output output;
    DTF_TRY(dtf_job_resolve(job, node, &output));
    *out = DTF_NEW(dtf_predictions);
    **out = (dtf_predictions){
        .path = path, .node = node, .classes = label_classes(job, output.node), .is_csv = has_suffix(path, ".csv")};
    return DTF_OK;
}

static dtf_status append_chunk(dtf_predictions *file, dtf_transfer *transfer, const dtf_remote_tensor *tensor,
                               int64_t rows, void *chunk) {
    int64_t row_bytes = dtf_spec_row_bytes(&tensor->spec);
    DTF_TRY(dtf_transfer_read(transfer, tensor, file->rows * row_bytes, rows * row_bytes, chunk));
    DTF_TRY(file->is_csv ? dtf_csv_append(file->csv, chunk, rows) : dtf_npy_append(file->npy, chunk, rows));
    file->rows += rows;
    return DTF_OK;
}

static dtf_status append_rows(dtf_predictions *file, dtf_transfer *transfer, const dtf_remote_tensor *tensor) {
    int64_t row_bytes = dtf_spec_row_bytes(&tensor->spec), end = file->rows;
    if (row_bytes == 0)
        return dtf_invalid("\"%s\" is %s, so there is nothing to write", file->node,
                           dtf_spec_text(&tensor->spec).chars);
    DTF_EACH (piece, &tensor->pieces)
        end = DTF_MAX(end, (piece->offset + piece->bytes) / row_bytes);
    int64_t chunk_rows = DTF_MAX(DTF_TRANSFER_CHUNK_BYTES / row_bytes, 1);
    void *chunk;
    dtf_status status = allocate(tensor, chunk_rows * row_bytes, &chunk);
    while (!status && file->rows < end)
        status = append_chunk(file, transfer, tensor, DTF_MIN(end - file->rows, chunk_rows), chunk);
    free(chunk);
    return status;
}

dtf_status dtf_predictions_add(dtf_predictions *file, dtf_transfer *transfer) {
    if (file->finished)
        return DTF_OK;
    if (transfer->tensors.count != 1)
        return dtf_fail(DTF_FAILED, "the master offered %zu tensors as the prediction", transfer->tensors.count);
    const dtf_remote_tensor *tensor = transfer->tensors.items;
    if (!file->csv && !file->npy)
        DTF_TRY(file->is_csv ? dtf_csv_create(file->path, file->node, &tensor->spec, file->classes, &file->csv)
                             : dtf_npy_create(file->path, &tensor->spec, &file->npy));
    DTF_TRY(append_rows(file, transfer, tensor));
    if (file->rows < dtf_spec_rows(&tensor->spec))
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
    free(predictions);
}
