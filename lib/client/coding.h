// A model's coding (data/coding.h) in the files that a client reads and writes.
#pragma once

#include "export/onnx/model.h"
#include "formats/onnx.h"
#include "formats/tensorflow/bundle.h"

// Each gives a new coding, or leaves it NULL for a file that dtf has not written.
DTF_MUST_USE dtf_status dtf_coding_in_metadata(const json_t *metadata, json_t **coding);
DTF_MUST_USE dtf_status dtf_coding_in_bundle(const dtf_tf_bundle *bundle, json_t **coding);
DTF_MUST_USE dtf_status dtf_coding_in_onnx(const dtf_onnx *file, json_t **coding);

// A new object for a safetensors file, or NULL if there is nothing to say.
json_t *dtf_coding_as_metadata(const json_t *coding);
void dtf_coding_add_to_onnx(const json_t *coding, dtf_export_model *model);
