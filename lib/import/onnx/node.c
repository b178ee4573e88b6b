#include "import/onnx/node.h"

#include <inttypes.h>
#include <math.h>

#include "base/json.h"
#include "import/format.h"

enum { LONGEST_STRING = 1000 };

// --- Attributes

const Onnx__AttributeProto *dtf_onnx_attribute(dtf_onnx_node *node, const char *name) {
    for (size_t i = 0; i < node->proto->n_attribute; i++) {
        if (strcmp(dtf_onnx_text(node->proto->attribute[i]->name), name) == 0) {
            node->asked[i] = true;
            return node->attributes[i];
        }
    }
    return NULL;
}

static const Onnx__AttributeProto *typed(dtf_onnx_node *node, const char *name,
                                         Onnx__AttributeProto__AttributeType type) {
    const Onnx__AttributeProto *attribute = dtf_onnx_attribute(node, name);
    if (attribute && attribute->has_type && attribute->type != type)
        dtf_onnx_refuse(node, "its attribute \"%s\" has the wrong type", name);
    return attribute;
}

#define TYPE(name) ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__##name

int64_t dtf_onnx_int(dtf_onnx_node *node, const char *name, int64_t fallback) {
    const Onnx__AttributeProto *attribute = typed(node, name, TYPE(INT));
    return attribute ? attribute->i : fallback;
}

double dtf_onnx_real(dtf_onnx_node *node, const char *name, double fallback) {
    const Onnx__AttributeProto *attribute = typed(node, name, TYPE(FLOAT));
    if (attribute && !isfinite(attribute->f))
        dtf_onnx_refuse(node, "its attribute \"%s\" is not finite", name);
    return attribute && isfinite(attribute->f) ? attribute->f : fallback;
}

const char *dtf_onnx_string(dtf_onnx_node *node, const char *name, const char *fallback) {
    const Onnx__AttributeProto *attribute = typed(node, name, TYPE(STRING));
    if (!attribute)
        return fallback;
    if (attribute->s.len > LONGEST_STRING)
        dtf_onnx_refuse(node, "its attribute \"%s\" has over %d bytes", name, LONGEST_STRING);
    return dtf_arena_format(&node->builder->graph->arena, "%.*s", (int)DTF_MIN(attribute->s.len, LONGEST_STRING),
                            attribute->s.len ? (const char *)attribute->s.data : "");
}

dtf_ints dtf_onnx_ints(dtf_onnx_node *node, const char *name) {
    const Onnx__AttributeProto *attribute = typed(node, name, TYPE(INTS));
    dtf_ints ints = {.given = attribute != NULL};
    if (attribute && attribute->n_ints > DTF_INTS_MAX)
        dtf_onnx_refuse(node, "its attribute \"%s\" has over %d numbers", name, DTF_INTS_MAX);
    for (size_t i = 0; attribute && i < DTF_MIN(attribute->n_ints, DTF_INTS_MAX); i++) {
        if (attribute->ints[i] < -INT32_MAX || attribute->ints[i] > INT32_MAX)
            dtf_onnx_refuse(node, "its attribute \"%s\" has the number %" PRId64, name, attribute->ints[i]);
        ints.values[ints.count++] = (int32_t)attribute->ints[i];
    }
    return ints;
}

int dtf_onnx_choice(dtf_onnx_node *node, const char *name, const char *const *choices) {
    const char *chosen = dtf_onnx_string(node, name, choices[0]);
    for (int i = 0; choices[i]; i++)
        if (strcmp(choices[i], chosen) == 0)
            return i;
    dtf_onnx_refuse(node, "%s \"%.40s\"", name, chosen);
    return 0;
}

dtf_dtype dtf_onnx_dtype_attribute(dtf_onnx_node *node, const char *name, dtf_dtype fallback) {
    dtf_dtype dtype = fallback;
    if (dtf_onnx_attribute(node, name) && !dtf_onnx_dtype(dtf_onnx_int(node, name, 0), &dtype))
        dtf_onnx_refuse(node, "dtf has no dtype for %s", dtf_onnx_type_name(dtf_onnx_int(node, name, 0)).chars);
    return dtype;
}

static dtf_status read_constant(dtf_builder *builder, dtf_model *model, const Onnx__TensorProto *proto, dtf_spec *spec,
                                void **elements) {
    DTF_CLEANUP(dtf_arena_free) dtf_arena scratch = {0};
    dtf_onnx_tensor tensor;
    if (!dtf_onnx_dtype(proto->data_type, &spec->dtype))
        return dtf_invalid("dtf has no dtype for %s", dtf_onnx_type_name(proto->data_type).chars);
    DTF_TRY(dtf_onnx_locate(model->onnx, proto, &scratch, &tensor));
    *spec = tensor.spec;
    DTF_TRY(dtf_make_room_for_constant(builder, spec));
    *elements = dtf_calloc((size_t)dtf_spec_bytes(spec) + 1, 1);
    return dtf_onnx_read(&tensor, 0, dtf_spec_bytes(spec), *elements);
}

dtf_output dtf_onnx_constant(dtf_builder *builder, dtf_model *model, const Onnx__TensorProto *proto) {
    dtf_spec spec;
    DTF_AUTO_FREE void *elements = NULL;
    if (!builder->status)
        builder->status = read_constant(builder, model, proto, &spec, &elements);
    return builder->status ? (dtf_output){0} : dtf_build_constant(builder, &spec, elements);
}

dtf_output dtf_onnx_listed_constant(dtf_builder *builder, const dtf_spec *spec, const void *elements) {
    if (!builder->status)
        builder->status = dtf_make_room_for_constant(builder, spec);
    return builder->status ? (dtf_output){0} : dtf_build_constant(builder, spec, elements);
}

// --- Inputs and outputs

dtf_output dtf_onnx_input(const dtf_onnx_node *node, int input) {
    return input < node->input_count ? node->inputs[input].tensor : (dtf_output){0};
}

int dtf_onnx_rank(const dtf_onnx_node *node, int input) {
    return dtf_spec_of(dtf_onnx_input(node, input)).shape.rank;
}

dtf_ints dtf_onnx_axes(dtf_onnx_node *node, int input) {
    dtf_ints axes = dtf_onnx_ints(node, "axes");
    return axes.given ? axes : dtf_onnx_known_ints(node, input, "axes");
}

bool dtf_onnx_wants(const dtf_onnx_node *node, int output) {
    return output < node->output_count && *node->proto->output[output];
}

void dtf_onnx_give(dtf_onnx_node *node, int output, dtf_output tensor) {
    if (output < node->output_count)
        node->outputs[output].tensor = tensor;
}

// --- Building

dtf_output dtf_onnx_number(dtf_onnx_node *node, double number, dtf_output like) {
    return dtf_build_number(node->builder, number, dtf_spec_of(like).dtype);
}

void dtf_onnx_give_op(dtf_onnx_node *node, json_t *attrs) {
    DTF_AUTO_FREE dtf_outputs inputs = {0};
    for (int i = 0; i < node->input_count; i++) {
        if (!node->inputs[i].tensor.node)
            dtf_onnx_refuse(node, "its input %d is left out", i);
        DTF_PUSH(&inputs, node->inputs[i].tensor);
    }
    dtf_onnx_give(node, 0, dtf_build_from(node->builder, node->op, attrs, inputs.items, node->input_count));
}

void dtf_onnx_same(dtf_onnx_node *node) {
    json_t *attrs = json_object();
    const dtf_op *op = node->builder->graph->find_op(node->op);
    for (const dtf_field *field = op ? op->fields : NULL; field && field->name; field++) {
        if (*field->name == '_' || !dtf_onnx_attribute(node, field->name))
            continue;
        json_t *value = field->kind == DTF_FIELD_REAL   ? json_real(dtf_onnx_real(node, field->name, 0))
                        : field->kind == DTF_FIELD_BOOL ? json_boolean(dtf_onnx_int(node, field->name, 0))
                        : field->kind == DTF_FIELD_INT  ? json_integer(dtf_onnx_int(node, field->name, 0))
                                                        : dtf_json_text(dtf_onnx_string(node, field->name, ""));
        json_object_set_new(attrs, field->name, value);
    }
    dtf_onnx_give_op(node, attrs);
}
