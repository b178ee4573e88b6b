#include "export/onnx/draft.h"

#include <inttypes.h>
#include <string.h>

void dtf_draft_free(dtf_draft *draft) {
    free(draft->nodes.items);
    dtf_map_free(&draft->made);
}

dtf_draft_type dtf_draft_type_of(dtf_dtype dtype) {
    static const dtf_draft_type types[] = {
        [DTF_FLOAT32] = DTF_DRAFT_FLOAT, [DTF_INT32] = DTF_DRAFT_INT32, [DTF_INT64] = DTF_DRAFT_INT64,
        [DTF_UINT8] = DTF_DRAFT_UINT8,   [DTF_BOOL] = DTF_DRAFT_BOOL,   [DTF_STRING] = DTF_DRAFT_STRING,
    };
    return types[dtype];
}

static void *copy_of(dtf_arena *arena, const void *bytes, size_t length) {
    void *copy = dtf_arena_alloc(arena, length, 1);
    return length ? memcpy(copy, bytes, length) : copy;
}

// --- Nodes

dtf_draft_value *dtf_draft_given(dtf_draft *draft, const char *name, dtf_draft_type type) {
    dtf_draft_value *value = DTF_ARENA_ARRAY(draft->arena, dtf_draft_value, 1);
    *value = (dtf_draft_value){.id = draft->value_count++, .type = type, .name = name};
    return value;
}

static dtf_draft_type result_type(const dtf_draft_node *node, int output) {
    static const char *const tests[] = {"Equal", "Greater", "Less", "IsNaN"};
    for (size_t i = 0; i < DTF_COUNT(tests); i++)
        if (strcmp(node->op, tests[i]) == 0)
            return DTF_DRAFT_BOOL;
    bool gives_indexes = output > 0 && (strcmp(node->op, "TopK") == 0 || strcmp(node->op, "Unique") == 0);
    if (gives_indexes || !node->input_count || strcmp(node->op, "Shape") == 0 || strcmp(node->op, "ArgMax") == 0)
        return DTF_DRAFT_INT64;
    return node->inputs[strcmp(node->op, "Where") == 0]->type;
}

dtf_draft_value *dtf_draft_add(dtf_draft *draft, const char *op, dtf_draft_value *const *inputs, int input_count,
                               int output_count) {
    dtf_draft_node *node = DTF_ARENA_ARRAY(draft->arena, dtf_draft_node, 1);
    *node = (dtf_draft_node){op,
                             draft->label,
                             input_count,
                             output_count,
                             .inputs = copy_of(draft->arena, inputs, (size_t)input_count * sizeof *inputs),
                             .outputs = DTF_ARENA_ARRAY(draft->arena, dtf_draft_value, output_count)};
    for (int i = 0; i < output_count; i++)
        node->outputs[i] = (dtf_draft_value){.id = draft->value_count++, .type = result_type(node, i), .node = node};
    DTF_PUSH(&draft->nodes, node);
    return node->outputs;
}

dtf_draft_value **dtf_draft_memo(dtf_draft *draft, const char *format, ...) {
    va_list args;
    va_start(args, format);
    DTF_AUTO_FREE char *key = dtf_vformat(format, args);
    va_end(args);
    dtf_draft_value **place = dtf_map_get(&draft->made, key);
    if (!place) {
        place = DTF_ARENA_ARRAY(draft->arena, dtf_draft_value *, 1);
        dtf_map_put(&draft->made, dtf_arena_strdup(draft->arena, key), place);
    }
    return place;
}

// --- Attributes

#define NEW_ATTRIBUTE(kind) new_attribute(draft, value, key, ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__##kind)

static Onnx__AttributeProto *new_attribute(dtf_draft *draft, dtf_draft_value *value, const char *key,
                                           Onnx__AttributeProto__AttributeType type) {
    Onnx__AttributeProto *attribute = DTF_ARENA_ARRAY(draft->arena, Onnx__AttributeProto, 1);
    onnx__attribute_proto__init(attribute);
    attribute->name = (char *)key;
    attribute->has_type = true;
    attribute->type = type;
    DTF_ASSUME(value->node->attribute_count < DTF_DRAFT_MOST_ATTRIBUTES);
    return value->node->attributes[value->node->attribute_count++] = attribute;
}

dtf_draft_value *dtf_draft_set_int(dtf_draft *draft, dtf_draft_value *value, const char *key, int64_t number) {
    Onnx__AttributeProto *attribute = NEW_ATTRIBUTE(INT);
    attribute->has_i = true;
    attribute->i = number;
    return value;
}

dtf_draft_value *dtf_draft_set_real(dtf_draft *draft, dtf_draft_value *value, const char *key, double number) {
    Onnx__AttributeProto *attribute = NEW_ATTRIBUTE(FLOAT);
    attribute->has_f = true;
    attribute->f = (float)number;
    return value;
}

dtf_draft_value *dtf_draft_set_ints(dtf_draft *draft, dtf_draft_value *value, const char *key, const int64_t *numbers,
                                    int count) {
    Onnx__AttributeProto *attribute = NEW_ATTRIBUTE(INTS);
    attribute->n_ints = (size_t)count;
    attribute->ints = copy_of(draft->arena, numbers, (size_t)count * sizeof *numbers);
    return value;
}

dtf_draft_value *dtf_draft_set_text(dtf_draft *draft, dtf_draft_value *value, const char *key, const char *text) {
    Onnx__AttributeProto *attribute = NEW_ATTRIBUTE(STRING);
    attribute->has_s = true;
    attribute->s = (ProtobufCBinaryData){strlen(text), (uint8_t *)text};
    return value;
}

dtf_draft_value *dtf_draft_set_texts(dtf_draft *draft, dtf_draft_value *value, const char *key, const char *text) {
    Onnx__AttributeProto *attribute = NEW_ATTRIBUTE(STRINGS);
    ProtobufCBinaryData only = {strlen(text), (uint8_t *)text};
    attribute->n_strings = 1;
    attribute->strings = copy_of(draft->arena, &only, sizeof only);
    return value;
}

// --- Constants

Onnx__TensorProto *dtf_draft_tensor(dtf_arena *arena, dtf_draft_type type, const dtf_shape *shape) {
    Onnx__TensorProto *tensor = DTF_ARENA_ARRAY(arena, Onnx__TensorProto, 1);
    onnx__tensor_proto__init(tensor);
    tensor->has_data_type = true;
    tensor->data_type = (int32_t)type;
    tensor->n_dims = (size_t)shape->rank;
    tensor->dims = copy_of(arena, shape->dims, tensor->n_dims * sizeof *shape->dims);
    return tensor;
}

static dtf_draft_value *constant_of(dtf_draft *draft, Onnx__TensorProto *tensor) {
    dtf_draft_value *value = dtf_draft_add(draft, "Constant", NULL, 0, 1);
    const char *key = "value";
    NEW_ATTRIBUTE(TENSOR)->t = tensor;
    value->type = (dtf_draft_type)tensor->data_type;
    return value;
}

static dtf_draft_value *raw_constant(dtf_draft *draft, dtf_draft_type type, const dtf_shape *shape, void *data,
                                     size_t bytes) {
    Onnx__TensorProto *tensor = dtf_draft_tensor(draft->arena, type, shape);
    tensor->has_raw_data = true;
    tensor->raw_data = (ProtobufCBinaryData){bytes, data};
    return constant_of(draft, tensor);
}

dtf_draft_value *dtf_draft_constant(dtf_draft *draft, const dtf_spec *spec, void *data) {
    if (spec->dtype != DTF_STRING)
        return raw_constant(draft, dtf_draft_type_of(spec->dtype), &spec->shape, data, (size_t)dtf_spec_bytes(spec));
    Onnx__TensorProto *tensor = dtf_draft_tensor(draft->arena, DTF_DRAFT_STRING, &spec->shape);
    tensor->n_string_data = (size_t)dtf_shape_count(&spec->shape);
    tensor->string_data = DTF_ARENA_ARRAY(draft->arena, ProtobufCBinaryData, tensor->n_string_data);
    for (size_t i = 0; i < tensor->n_string_data; i++) {
        char *text = (char *)data + i * (size_t)spec->text_width;
        tensor->string_data[i] = (ProtobufCBinaryData){strnlen(text, (size_t)spec->text_width), (uint8_t *)text};
    }
    return constant_of(draft, tensor);
}

dtf_draft_value *dtf_draft_scalar(dtf_draft *draft, dtf_draft_type type, double number) {
    dtf_draft_value **made = dtf_draft_memo(draft, "scalar %d %a", type, number);
    if (*made)
        return *made;
    void *data = DTF_ARENA_ARRAY(draft->arena, int64_t, 1);
    size_t bytes = type == DTF_DRAFT_DOUBLE || type == DTF_DRAFT_INT64 ? 8 : 4;
    if (type == DTF_DRAFT_FLOAT) {
        *(float *)data = (float)number;
    } else if (type == DTF_DRAFT_DOUBLE) {
        *(double *)data = number;
    } else if (type == DTF_DRAFT_INT64) {
        *(int64_t *)data = (int64_t)number;
    } else if (type == DTF_DRAFT_INT32) {
        *(int32_t *)data = (int32_t)number;
    } else {
        *(uint8_t *)data = (uint8_t)number;
        bytes = 1;
    }
    return *made = raw_constant(draft, type, &(dtf_shape){0}, data, bytes);
}

dtf_draft_value *dtf_draft_ints(dtf_draft *draft, const int64_t *numbers, int count) {
    DTF_AUTO_FREE dtf_text key = {0};
    for (int i = 0; i < count; i++)
        dtf_text_printf(&key, " %" PRId64, numbers[i]);
    dtf_draft_value **made = dtf_draft_memo(draft, "ints%s", dtf_text_get(&key));
    if (!*made) {
        size_t bytes = (size_t)count * sizeof *numbers;
        int64_t *data = copy_of(draft->arena, numbers, bytes);
        *made = raw_constant(draft, DTF_DRAFT_INT64, &(dtf_shape){1, {count}}, data, bytes);
        (*made)->number = count == 1 ? data : NULL;
    }
    return *made;
}

dtf_draft_value *dtf_draft_int(dtf_draft *draft, int64_t number) {
    return dtf_draft_ints(draft, &number, 1);
}

// --- Common nodes

dtf_draft_value *dtf_draft_cast(dtf_draft *draft, dtf_draft_value *x, dtf_draft_type type) {
    if (x->type == type)
        return x;
    dtf_draft_value **made = dtf_draft_memo(draft, "Cast %zu %d", x->id, type);
    if (!*made) {
        *made = dtf_draft_set_int(draft, dtf_draft_op(draft, "Cast", x), "to", type);
        (*made)->type = type;
    }
    return *made;
}

static dtf_draft_value *axis_list(dtf_draft *draft, unsigned axes) {
    int64_t list[DTF_MAX_RANK];
    int count = 0;
    for (int axis = 0; axis < DTF_MAX_RANK; axis++)
        if (axes >> axis & 1)
            list[count++] = axis;
    return dtf_draft_ints(draft, list, count);
}

static dtf_draft_value *change_rank(dtf_draft *draft, const char *op, dtf_draft_value *x, unsigned axes) {
    if (!axes)
        return x;
    dtf_draft_value **made = dtf_draft_memo(draft, "%s %zu %u", op, x->id, axes);
    if (!*made)
        *made = dtf_draft_op(draft, op, x, axis_list(draft, axes));
    return *made;
}

dtf_draft_value *dtf_draft_squeeze(dtf_draft *draft, dtf_draft_value *x, unsigned axes) {
    return change_rank(draft, "Squeeze", x, axes);
}

dtf_draft_value *dtf_draft_unsqueeze(dtf_draft *draft, dtf_draft_value *x, unsigned axes) {
    return change_rank(draft, "Unsqueeze", x, axes);
}

dtf_draft_value *dtf_draft_reduce(dtf_draft *draft, const char *op, dtf_draft_value *x, unsigned axes, bool keep) {
    return axes ? dtf_draft_set_int(draft, dtf_draft_op(draft, op, x, axis_list(draft, axes)), "keepdims", keep) : x;
}

dtf_draft_value *dtf_draft_widen(dtf_draft *draft, dtf_draft_value *x) {
    return x->type == DTF_DRAFT_UINT8 || x->type == DTF_DRAFT_BOOL ? dtf_draft_cast(draft, x, DTF_DRAFT_INT32) : x;
}

dtf_draft_value *dtf_draft_with(dtf_draft *draft, const char *op, dtf_draft_value *x, double number) {
    return dtf_draft_op(draft, op, x, dtf_draft_scalar(draft, x->type, number));
}
