#include "client/tensor_file.h"

#include <string.h>
#include <sys/stat.h>

#include "checkpoint/checkpoint.h"
#include "client/coding.h"
#include "data/coding.h"
#include "formats/safetensors.h"

// Exactly one of the first four is set.
struct dtf_tensor_file {
    dtf_safetensors *safetensors;
    dtf_checkpoint *checkpoint;
    dtf_onnx *onnx;
    const dtf_tf_checkpoint *tensorflow;
    DTF_VEC(dtf_onnx_tensor) initializers; // those that dtf has a dtype for
    dtf_spec *table_specs;                 // of a checkpoint
    dtf_arena arena;
};

static dtf_status open_onnx(dtf_tensor_file *file, const char *path) {
    DTF_TRY(dtf_onnx_open(path, &file->onnx));
    const Onnx__GraphProto *graph = file->onnx->model->graph;
    for (size_t i = 0; i < graph->n_initializer; i++) {
        dtf_onnx_tensor tensor;
        if (!graph->initializer[i]->name || !dtf_onnx_dtype(graph->initializer[i]->data_type, &tensor.spec.dtype))
            continue;
        DTF_TRY(dtf_onnx_locate(file->onnx, graph->initializer[i], &file->arena, &tensor));
        DTF_PUSH(&file->initializers, tensor);
    }
    return DTF_OK;
}

static dtf_status open_checkpoint(dtf_tensor_file *file, const char *path) {
    DTF_TRY(dtf_checkpoint_open(path, &file->checkpoint));
    const dtf_saved_tables *tables = &file->checkpoint->tables;
    file->table_specs = DTF_ARENA_ARRAY(&file->arena, dtf_spec, tables->count);
    DTF_EACH (table, tables)
        file->table_specs[table - tables->items] =
            (dtf_spec){DTF_FLOAT32, .shape = {2, {table->counts[DTF_KEYED_ROWS], table->form.dim}}};
    return DTF_OK;
}

dtf_status dtf_tensor_file_open(const char *path, dtf_tensor_file **out) {
    dtf_tensor_file *file = DTF_NEW(dtf_tensor_file);
    struct stat facts;
    dtf_status status = stat(path, &facts) == 0 && S_ISDIR(facts.st_mode) ? open_checkpoint(file, path)
                        : dtf_is_onnx_path(path)                          ? open_onnx(file, path)
                                                 : dtf_safetensors_open(path, &file->safetensors);
    if (status)
        dtf_tensor_file_close(file);
    *out = status ? NULL : file;
    return status;
}

dtf_tensor_file *dtf_tensor_file_of_tensorflow(const dtf_tf_checkpoint *checkpoint) {
    dtf_tensor_file *file = DTF_NEW(dtf_tensor_file);
    file->tensorflow = checkpoint;
    return file;
}

static const dtf_tf_link *link_at(const dtf_tensor_file *file, size_t index) {
    return &dtf_tf_checkpoint_tensors(file->tensorflow)->items[index];
}

void dtf_tensor_file_close(dtf_tensor_file *file) {
    if (!file)
        return;
    if (file->safetensors)
        dtf_safetensors_close(file->safetensors);
    if (file->checkpoint)
        dtf_checkpoint_close(file->checkpoint);
    dtf_onnx_close(file->onnx);
    free(file->initializers.items);
    dtf_arena_free(&file->arena);
    free(file);
}

const char *dtf_tensor_file_path(const dtf_tensor_file *file) {
    if (file->tensorflow)
        return dtf_tf_checkpoint_bundle(file->tensorflow)->prefix;
    return file->safetensors ? file->safetensors->path : file->checkpoint ? file->checkpoint->path : file->onnx->path;
}

dtf_status dtf_tensor_file_coding(const dtf_tensor_file *file, json_t **coding) {
    if (file->tensorflow)
        return dtf_coding_in_bundle(dtf_tf_checkpoint_bundle(file->tensorflow), coding);
    if (file->safetensors)
        return dtf_coding_in_metadata(file->safetensors->metadata, coding);
    if (file->onnx)
        return dtf_coding_in_onnx(file->onnx, coding);
    *coding = dtf_coding_or_first_release(json_object_get(file->checkpoint->facts, "coding"));
    return dtf_coding_check(*coding);
}

bool dtf_tensor_file_head_start(const dtf_tensor_file *file, dtf_head_start *head_start) {
    if (file->tensorflow)
        return dtf_tf_checkpoint_head_start(file->tensorflow, head_start);
    const dtf_checkpoint *own = file->checkpoint;
    bool has_one = own && (own->order.global_step || own->order.adam_count);
    *head_start = has_one ? (dtf_head_start){own->order.global_step + own->step, own->order.adam_count + own->step}
                          : (dtf_head_start){0};
    return has_one;
}

size_t dtf_tensor_file_count(const dtf_tensor_file *file) {
    if (file->tensorflow)
        return dtf_tf_checkpoint_tensors(file->tensorflow)->count;
    return file->safetensors  ? file->safetensors->count
           : file->checkpoint ? file->checkpoint->tensor_count + file->checkpoint->tables.count
                              : file->initializers.count;
}

const dtf_saved_table *dtf_tensor_file_table(const dtf_tensor_file *file, size_t index) {
    const dtf_checkpoint *checkpoint = file->checkpoint;
    return checkpoint && index >= checkpoint->tensor_count ? &checkpoint->tables.items[index - checkpoint->tensor_count]
                                                           : NULL;
}

const char *dtf_tensor_file_name(const dtf_tensor_file *file, size_t index) {
    if (file->tensorflow)
        return link_at(file, index)->name;
    if (dtf_tensor_file_table(file, index))
        return dtf_tensor_file_table(file, index)->name;
    return file->safetensors  ? file->safetensors->entries[index].name
           : file->checkpoint ? file->checkpoint->tensors[index].key
                              : file->initializers.items[index].proto->name;
}

const dtf_spec *dtf_tensor_file_spec(const dtf_tensor_file *file, size_t index) {
    if (file->tensorflow)
        return &link_at(file, index)->entry->spec;
    if (dtf_tensor_file_table(file, index))
        return &file->table_specs[index - file->checkpoint->tensor_count];
    return file->safetensors  ? &file->safetensors->entries[index].spec
           : file->checkpoint ? &file->checkpoint->tensors[index].spec
                              : &file->initializers.items[index].spec;
}

dtf_status dtf_tensor_file_read(const dtf_tensor_file *file, size_t index, int64_t offset, int64_t length, void *out) {
    if (file->tensorflow)
        return dtf_tf_checkpoint_read(file->tensorflow, link_at(file, index), offset, length, out);
    int64_t row_bytes = dtf_spec_row_bytes(dtf_tensor_file_spec(file, index));
    if (file->checkpoint)
        return dtf_checkpoint_stream_rows(file->checkpoint, dtf_tensor_file_name(file, index), offset / row_bytes,
                                          length / row_bytes, dtf_copy_block, out);
    return file->safetensors
               ? dtf_safetensors_read(file->safetensors, &file->safetensors->entries[index], offset, length, out)
               : dtf_onnx_read(&file->initializers.items[index], offset, length, out);
}

static dtf_status stream_entry(const dtf_safetensors *file, const dtf_safetensors_entry *entry, dtf_block_fn *take,
                               void *context) {
    int64_t bytes = dtf_spec_bytes(&entry->spec);
    DTF_AUTO_FREE char *block = DTF_NEW_ARRAY(char, DTF_MIN(bytes, DTF_BLOCK_BYTES));
    for (int64_t offset = 0; offset < bytes; offset += DTF_BLOCK_BYTES) {
        int64_t length = DTF_MIN(bytes - offset, DTF_BLOCK_BYTES);
        DTF_TRY(dtf_safetensors_read(file, entry, offset, length, block));
        DTF_TRY(take(context, offset, block, (size_t)length));
    }
    return DTF_OK;
}

dtf_status dtf_tensor_file_stream(const dtf_tensor_file *file, size_t index, dtf_block_fn *take, void *context) {
    if (file->tensorflow)
        return dtf_tf_checkpoint_stream(file->tensorflow, link_at(file, index), take, context);
    if (file->checkpoint)
        return dtf_checkpoint_stream_rows(file->checkpoint, dtf_tensor_file_name(file, index), 0,
                                          dtf_spec_rows(dtf_tensor_file_spec(file, index)), take, context);
    return file->safetensors ? stream_entry(file->safetensors, &file->safetensors->entries[index], take, context)
                             : dtf_onnx_stream(&file->initializers.items[index], take, context);
}
