#include "import/onnx/functions.h"

int64_t dtf_onnx_opset(Onnx__OperatorSetIdProto *const *imports, size_t count, int64_t otherwise) {
    for (size_t i = 0; i < count; i++)
        if (dtf_onnx_is_standard(imports[i]->domain))
            return imports[i]->version;
    return otherwise;
}

static const char *key_of(const char *domain, const char *name, const ProtobufCMessage *message, dtf_arena *arena) {
    return dtf_arena_format(arena, "%s\n%s\n%s", dtf_onnx_text(domain), dtf_onnx_text(name),
                            dtf_onnx_overload(message, arena));
}

static const char *default_key(const Onnx__FunctionProto *function, const char *name, dtf_arena *arena) {
    return dtf_arena_format(arena, "%p\n%s", (const void *)function, dtf_onnx_text(name));
}

void dtf_onnx_index_functions(const Onnx__ModelProto *model, dtf_onnx_functions *functions) {
    for (size_t i = 0; i < model->n_functions; i++) {
        Onnx__FunctionProto *each = model->functions[i];
        dtf_map_put(&functions->by_key, key_of(each->domain, each->name, &each->base, &functions->arena), each);
        const Onnx__AttributeProto *value;
        for (unsigned index = 0; (value = dtf_onnx_next_default(each, &index, &functions->arena));)
            dtf_map_put(&functions->defaults, default_key(each, value->name, &functions->arena), (void *)value);
    }
}

void dtf_onnx_functions_free(dtf_onnx_functions *functions) {
    dtf_map_free(&functions->by_key);
    dtf_map_free(&functions->defaults);
    dtf_arena_free(&functions->arena);
}

const Onnx__FunctionProto *dtf_onnx_callee(const dtf_onnx_functions *functions, const Onnx__NodeProto *node) {
    if (!functions->by_key.count)
        return NULL;
    DTF_CLEANUP(dtf_arena_free) dtf_arena scratch = {0};
    return dtf_map_get(&functions->by_key, key_of(node->domain, node->op_type, &node->base, &scratch));
}

const Onnx__AttributeProto *dtf_onnx_default(const dtf_onnx_functions *functions, const Onnx__FunctionProto *function,
                                             const char *name) {
    DTF_CLEANUP(dtf_arena_free) dtf_arena scratch = {0};
    return dtf_map_get(&functions->defaults, default_key(function, name, &scratch));
}
