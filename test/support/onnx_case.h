// Runs one of ONNX's own test cases through the importer and the CPU's kernels. A case is a folder with model.onnx, and
// test_data_set_0/ with each input and output as a TensorProto.
#pragma once

#include <stdbool.h>

typedef enum {
    ONNX_CASE_PASSED,
    ONNX_CASE_REFUSED_BY_OP, // the message lists one of the model's ops
    ONNX_CASE_REFUSED_OTHERWISE,
    ONNX_CASE_DIFFERS,
    ONNX_CASE_FAILED, // the importer took it, and it did not run
} onnx_case_outcome;

typedef struct {
    onnx_case_outcome outcome;
    bool has_own_dtypes; // its inputs and outputs are all tensors of float32, int32, int64 or bool
    int bound_inputs;    // that became constants, since the importer refuses each of them as data
    char *message;       // NULL if it passed; freed with free()
} onnx_case_result;

onnx_case_result onnx_case_run(const char *folder);
