// Named tensors to start a run from: a safetensors file, an ONNX file's initializers, or a checkpoint, dtf's or
// TensorFlow's.
#pragma once

#include "checkpoint/tables.h"
#include "client/tf_checkpoint.h"
#include "formats/onnx.h"

typedef struct dtf_tensor_file dtf_tensor_file;

// A folder is a checkpoint, or a folder of them; other paths go by their names.
DTF_MUST_USE dtf_status dtf_tensor_file_open(const char *path, dtf_tensor_file **file);
dtf_tensor_file *dtf_tensor_file_of_tensorflow(const dtf_tf_checkpoint *checkpoint); // which it borrows
void dtf_tensor_file_close(dtf_tensor_file *file);                                   // NULL is allowed

// Of what was opened: for a folder of checkpoints, its newest.
const char *dtf_tensor_file_path(const dtf_tensor_file *file);

// A new one (data/coding.h), or NULL for a file that is not dtf's.
DTF_MUST_USE dtf_status dtf_tensor_file_coding(const dtf_tensor_file *file, json_t **coding);

// The updates that its values have had, if they began in TensorFlow and it tells.
bool dtf_tensor_file_head_start(const dtf_tensor_file *file, dtf_head_start *head_start);

size_t dtf_tensor_file_count(const dtf_tensor_file *file);
const char *dtf_tensor_file_name(const dtf_tensor_file *file, size_t index);
const dtf_spec *dtf_tensor_file_spec(const dtf_tensor_file *file, size_t index);

// A checkpoint's Tables come after its tensors, each as float32 [rows, dim]. NULL for any other index.
const dtf_saved_table *dtf_tensor_file_table(const dtf_tensor_file *file, size_t index);

// Whole rows of what is no table.
DTF_MUST_USE dtf_status dtf_tensor_file_read(const dtf_tensor_file *file, size_t index, int64_t offset, int64_t length,
                                             void *out);

DTF_MUST_USE dtf_status dtf_tensor_file_stream(const dtf_tensor_file *file, size_t index, dtf_block_fn *take,
                                               void *context);
