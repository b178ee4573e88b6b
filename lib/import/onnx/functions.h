// What a walk over an ONNX model needs to follow its calls.
#pragma once

#include <string.h>

#include "base/map.h"
#include "formats/onnx.h"

enum {
    DTF_ONNX_MAX_DEPTH = 32,           // of functions and subgraphs within each other
    DTF_ONNX_MAX_VISITS = 1000 * 1000, // nodes, with each call and each turn of a loop counted
};

// Any of a message's strings may be absent.
static inline const char *dtf_onnx_text(const char *text) {
    return text ? text : "";
}

static inline bool dtf_onnx_is_standard(const char *domain) {
    return !domain || !*domain || strcmp(domain, "ai.onnx") == 0;
}

static inline bool dtf_onnx_is_op(const Onnx__NodeProto *node, const char *op) {
    return dtf_onnx_is_standard(node->domain) && strcmp(dtf_onnx_text(node->op_type), op) == 0;
}

// The version of the standard ops, or `otherwise`.
int64_t dtf_onnx_opset(Onnx__OperatorSetIdProto *const *imports, size_t count, int64_t otherwise);

typedef struct {
    dtf_map by_key, defaults;
    dtf_arena arena;
} dtf_onnx_functions;

void dtf_onnx_index_functions(const Onnx__ModelProto *model, dtf_onnx_functions *functions);
void dtf_onnx_functions_free(dtf_onnx_functions *functions);

// NULL if the node calls none.
const Onnx__FunctionProto *dtf_onnx_callee(const dtf_onnx_functions *functions, const Onnx__NodeProto *node);

// The function's own value for an attribute that a call leaves out; or NULL.
const Onnx__AttributeProto *dtf_onnx_default(const dtf_onnx_functions *functions, const Onnx__FunctionProto *function,
                                             const char *name);
