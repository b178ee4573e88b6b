#include "client/export.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>

#include "checkpoint/manifest.h"
#include "client/coding.h"
#include "client/tables.h"
#include "formats/onnx.h"
#include "ops/variable.h"
#include "transform/gradients.h"
#include "transform/select.h"

typedef DTF_VEC(const dtf_remote_tensor *) tensor_list;

// --- Values that are not finite

static void mark_written(const dtf_node *node, bool *may_change) {
    if (dtf_is_assignment(node))
        may_change[node->inputs[0].node->id] = true;
    for (int i = 0; node->op->increment_for && i < node->input_count; i++) {
        const dtf_node *variable = dtf_variable_behind(node->inputs[i]);
        if (variable && node->op->increment_for(node->params, i) >= 0)
            may_change[variable->id] = true;
    }
}

bool *dtf_find_changing_variables(const dtf_job *job) {
    bool *may_change = DTF_NEW_ARRAY(bool, job->graph->nodes.count);
    DTF_AUTO_FREE bool *in_loss = DTF_NEW_ARRAY(bool, job->graph->nodes.count);
    if (job->train.present)
        in_loss[job->train.loss.output.node->id] = true;
    dtf_graph_mark_needed(job->graph, in_loss);
    DTF_EACH (variable, &job->variables) {
        const dtf_variable_params *params = (*variable)->params;
        bool trained = params->trainable && in_loss[(*variable)->id] && dtf_job_optimizer_for(job, *variable);
        may_change[(*variable)->id] = trained || dtf_job_container_of(job, *variable); // other graphs write there
    }
    DTF_EACH (node, &job->graph->nodes)
        mark_written(*node, may_change);
    return may_change;
}

static dtf_status check_finite(const dtf_remote_tensor *tensor, int64_t offset, const float *values, int64_t bytes) {
    size_t count = (size_t)bytes / sizeof *values, i = dtf_first_not_finite(values, count);
    if (i == count)
        return DTF_OK;
    int64_t row = (offset + (int64_t)(i * sizeof *values)) / dtf_spec_row_bytes(&tensor->spec);
    return dtf_fail(DTF_NOT_FINITE, "%s \"%s\" is not finite (%s in %s %" PRId64 "), so nothing is exported",
                    tensor->keys ? "table" : "variable", tensor->name, isnan(values[i]) ? "NaN" : "an infinity",
                    tensor->keys ? "the row of key" : "row", tensor->keys ? tensor->keys[row] : row);
}

dtf_status dtf_export_read(dtf_transfer *transfer, const dtf_job *job, const bool *may_change,
                           const dtf_remote_tensor *tensor, int64_t offset, int64_t length, void *out) {
    DTF_TRY((tensor->table.dim ? dtf_table_read_flat : dtf_transfer_read)(transfer, tensor, offset, length, out));
    const dtf_node *variable = dtf_graph_find(job->graph, tensor->variable);
    bool must_be_finite = tensor->spec.dtype == DTF_FLOAT32 && (!variable || may_change[variable->id]);
    return must_be_finite ? check_finite(tensor, offset, out, length) : DTF_OK;
}

// --- The formats. Each lists the tensors in its file's order, and begins the file unless an earlier try has.

// Wider elements first, which aligns every tensor; then by name, so that the file's bytes do not depend on placement.
static int compare_tensors(const void *left, const void *right) {
    const dtf_remote_tensor *a = left, *b = right;
    int wider = (int)dtf_dtype_size(b->spec.dtype) - (int)dtf_dtype_size(a->spec.dtype);
    return wider ? wider : strcmp(a->name, b->name);
}

static dtf_status begin_safetensors(dtf_transfer *transfer, const char *path, dtf_export_progress *progress,
                                    tensor_list *tensors) {
    if (transfer->tensors.count > 1)
        qsort(transfer->tensors.items, transfer->tensors.count, sizeof(dtf_remote_tensor), compare_tensors);
    DTF_AUTO_FREE DTF_VEC(dtf_safetensors_entry) entries = {0};
    DTF_EACH (tensor, &transfer->tensors) {
        DTF_PUSH(tensors, tensor);
        DTF_PUSH(&entries, (dtf_safetensors_entry){.name = tensor->name, .spec = tensor->spec});
    }
    if (progress->safetensors)
        return DTF_OK;
    json_auto_t *metadata = dtf_coding_as_metadata(transfer->coding);
    return dtf_safetensors_create(path, entries.items, entries.count, metadata, &progress->safetensors);
}

static dtf_status list_initializers(const dtf_transfer *transfer, const dtf_export_model *model, tensor_list *tensors) {
    DTF_CLEANUP(dtf_map_free) dtf_map values = {0}, averages = {0};
    DTF_EACH (tensor, &transfer->tensors)
        if (strcmp(tensor->slot, "ema") == 0)
            dtf_map_put(&averages, tensor->variable, tensor);
        else
            dtf_map_put(&values, tensor->name, tensor);
    DTF_EACH (variable, &model->variables) {
        const char *name = variable->name;
        const dtf_spec *spec = &variable->spec;
        const dtf_remote_tensor *tensor = variable->averaged ? dtf_map_get(&averages, name) : NULL;
        tensor = tensor ? tensor : dtf_map_get(&values, name);
        if (!tensor || tensor->spec.dtype != spec->dtype || !dtf_shape_equal(&tensor->spec.shape, &spec->shape))
            return dtf_fail(DTF_FAILED, "the master offered no %s for variable \"%s\"", dtf_spec_text(spec).chars,
                            name);
        DTF_PUSH(tensors, tensor);
    }
    return DTF_OK;
}

static dtf_status begin_onnx(const dtf_transfer *transfer, const dtf_job *job, const char *path,
                             dtf_export_progress *progress, tensor_list *tensors) {
    DTF_AUTO_FREE int64_t *table_rows = DTF_NEW_ARRAY(int64_t, job->graph->nodes.count);
    DTF_EACH (tensor, &transfer->tensors) {
        const dtf_node *table = tensor->table.dim ? dtf_graph_find(job->graph, tensor->variable) : NULL;
        if (table)
            table_rows[table->id] = dtf_spec_rows(&tensor->spec);
    }
    if (!progress->model) {
        DTF_TRY(dtf_export_model_with_rows(job, table_rows, &progress->model));
        dtf_coding_add_to_onnx(transfer->coding, progress->model);
    }
    DTF_TRY(list_initializers(transfer, progress->model, tensors));
    return progress->onnx ? DTF_OK
                          : dtf_export_file_create(path, progress->model, DTF_EXPORT_MOST_BYTES, &progress->onnx);
}

static dtf_status append(dtf_export_progress *progress, const void *chunk, size_t length) {
    return progress->onnx ? dtf_export_file_append(progress->onnx, chunk, length)
                          : dtf_safetensors_append(progress->safetensors, chunk, length);
}

static dtf_status finish(dtf_export_progress *progress) {
    dtf_status status =
        progress->onnx ? dtf_export_file_finish(progress->onnx) : dtf_safetensors_finish(progress->safetensors);
    progress->onnx = NULL;
    progress->safetensors = NULL;
    return status;
}

void dtf_export_progress_clear(dtf_export_progress *progress) {
    dtf_safetensors_abandon(progress->safetensors);
    dtf_export_file_abandon(progress->onnx);
    dtf_export_model_free(progress->model);
    free(progress->checksums.items);
    *progress = (dtf_export_progress){0};
}

// --- Streaming

static bool is_written_directly(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && !S_ISREG(info.st_mode);
}

static dtf_status append_once(dtf_export_progress *progress, size_t number, const void *chunk, size_t length) {
    dtf_phrase checksum = dtf_checksum(chunk, length);
    if (number == progress->checksums.count) {
        DTF_PUSH(&progress->checksums, checksum);
        return append(progress, chunk, length);
    }
    if (strcmp(checksum.chars, progress->checksums.items[number].chars) == 0)
        return DTF_OK;
    return dtf_fail(DTF_FAILED, "the variables have changed since a lost task cut the export short, and a pipe or a "
                                "device cannot be written anew; export to a file");
}

// Each chunk is checked before it is written, so that not even a pipe gets a whole file.
static dtf_status append_tensors(dtf_transfer *transfer, const tensor_list *tensors, const dtf_job *job, bool is_direct,
                                 dtf_export_progress *progress) {
    size_t number = 0;
    DTF_AUTO_FREE bool *may_change = dtf_find_changing_variables(job);
    DTF_AUTO_FREE void *chunk = DTF_NEW_ARRAY(char, DTF_TRANSFER_CHUNK_BYTES);
    DTF_EACH (each, tensors) {
        const dtf_remote_tensor *tensor = *each;
        int64_t bytes = dtf_spec_bytes(&tensor->spec);
        for (int64_t offset = 0; offset < bytes; offset += DTF_TRANSFER_CHUNK_BYTES) {
            int64_t length = DTF_MIN(bytes - offset, DTF_TRANSFER_CHUNK_BYTES);
            DTF_TRY(dtf_export_read(transfer, job, may_change, tensor, offset, length, chunk));
            DTF_TRY(is_direct ? append_once(progress, number++, chunk, (size_t)length)
                              : append(progress, chunk, (size_t)length));
        }
    }
    return DTF_OK;
}

dtf_status dtf_export(dtf_transfer *transfer, const dtf_job *job, const char *path, dtf_export_progress *progress) {
    DTF_AUTO_FREE tensor_list tensors = {0};
    dtf_status status = dtf_tables_flatten(transfer);
    if (!status)
        status = dtf_is_onnx_path(path) ? begin_onnx(transfer, job, path, progress, &tensors)
                                        : begin_safetensors(transfer, path, progress, &tensors);
    bool is_direct = is_written_directly(path);
    if (!status)
        status = append_tensors(transfer, &tensors, job, is_direct, progress);
    if (!status)
        status = finish(progress);
    if (!(status && status->code == DTF_UNAVAILABLE && is_direct))
        dtf_export_progress_clear(progress);
    return status;
}
