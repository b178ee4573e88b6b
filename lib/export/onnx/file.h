// An ONNX file, written in pieces so that no variable need fit in memory.
//
// If it would be too big, the variables go beside it into NAME.DIGEST.data, whose 16 hex digits are a hash of its
// bytes. So a new model's data never replaces an old one's, which is removed only once the new model is in place.
#pragma once

#include "export/onnx/model.h"

// Protobuf's readers stop at 2^31 bytes, and some of ONNX's tools here.
#define DTF_EXPORT_MOST_BYTES ((int64_t)2000 * 1000 * 1000)

// Refuses a model that could not be written there, whatever its values.
DTF_MUST_USE dtf_status dtf_export_file_check(const char *path, const dtf_export_model *model, int64_t most_bytes);

typedef struct dtf_export_file dtf_export_file;

// The file appears as a dtf_new_file does. It borrows the model.
DTF_MUST_USE dtf_status dtf_export_file_create(const char *path, const dtf_export_model *model, int64_t most_bytes,
                                               dtf_export_file **file);

// The bytes of the model's variables in their order, cut anywhere.
DTF_MUST_USE dtf_status dtf_export_file_append(dtf_export_file *file, const void *bytes, size_t length);

// Both free the file. Finishing fails if bytes are missing. NULL may be abandoned.
DTF_MUST_USE dtf_status dtf_export_file_finish(dtf_export_file *file);
void dtf_export_file_abandon(dtf_export_file *file);
