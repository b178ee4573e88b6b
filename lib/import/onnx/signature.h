// What PyTorch's newer exporter notes of a module's parameters, which tells what its optimizer then did to them.
#pragma once

#include "import/model.h"

// A parameter that the file stores as another tensor, since their values were equal.
typedef struct {
    const char *name;
    const Onnx__TensorProto *kept;
} dtf_onnx_twin;

typedef DTF_VEC(dtf_onnx_twin) dtf_onnx_twins;

// Makes the nodes of such parameters read them by names of their own, and counts the model's folded and lost weights.
void dtf_onnx_read_signature(dtf_model *model, dtf_onnx_twins *twins);
