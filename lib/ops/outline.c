#include "ops/outline.h"

#include <string.h>

dtf_spec dtf_outline_spec(const dtf_shape *shape) {
    dtf_spec spec = {.dtype = DTF_UINT8, .shape.rank = DTF_MIN(shape->rank + 1, DTF_MAX_RANK)};
    memcpy(spec.shape.dims + 1, shape->dims, (size_t)(spec.shape.rank - 1) * sizeof *shape->dims);
    return spec;
}

dtf_shape dtf_outlined_shape(const dtf_spec *outline) {
    dtf_shape shape = {.rank = DTF_MAX(outline->shape.rank - 1, 0)};
    memcpy(shape.dims, outline->shape.dims + 1, (size_t)shape.rank * sizeof *shape.dims);
    return shape;
}

json_t *dtf_operate_on_sizes(dtf_size_operator kind, json_t *a, json_t *b) {
    if (!json_is_number(a) || !json_is_number(b))
        return json_pack("[s, o, o]", dtf_size_operator_names[kind], a, b);
    double result = dtf_size_operate(kind, json_number_value(a), json_number_value(b));
    json_decref(a);
    json_decref(b);
    return json_integer((json_int_t)result);
}

json_t *dtf_whole_span(dtf_whole_shape whole, int from, int to, dtf_outputs *inputs) {
    if (!whole.outline.node || from == to)
        return json_integer(dtf_shape_span(whole.shape, from, to));
    size_t input = 0;
    while (input < inputs->count && !dtf_outputs_are_equal(inputs->items[input], whole.outline))
        input++;
    if (input == inputs->count)
        DTF_PUSH(inputs, whole.outline);
    json_t *product = NULL;
    for (int axis = from; axis < to; axis++) {
        json_t *size = json_pack("[s, i, i]", dtf_size_operator_names[DTF_SIZE_AXIS], (int)input, axis + 1);
        product = product ? dtf_operate_on_sizes(DTF_SIZE_PRODUCT, product, size) : size;
    }
    return product;
}

dtf_output dtf_build_real_size(dtf_builder *builder, json_t *size, const dtf_outputs *inputs) {
    json_auto_t *value = size;
    if (json_is_number(value))
        return dtf_build_scalar(builder, json_number_value(value));
    return dtf_build_from(builder, "Size", json_pack("{s:O}", "value", value), inputs->items, (int)inputs->count);
}

dtf_output dtf_build_with_sizes(dtf_builder *builder, const char *op, json_t *sizes, const dtf_outputs *inputs) {
    json_auto_t *expressions = sizes;
    json_t *shape = json_array(), *attrs = json_pack("{s:o}", "shape", shape);
    for (size_t axis = 0; axis < json_array_size(expressions); axis++) {
        json_t *size = json_array_get(expressions, axis);
        json_array_append_new(shape, json_integer(json_is_integer(size) ? json_integer_value(size) : 1));
        if (json_is_integer(size))
            json_array_set_new(expressions, axis, json_null());
        else
            json_object_set(attrs, "_sizes", expressions);
    }
    return dtf_build_from(builder, op, attrs, inputs->items, (int)inputs->count);
}

static dtf_status infer_outline(const dtf_inference *call) {
    call->outputs[0] = ((const dtf_spec_attr *)call->params)->parsed;
    const dtf_shape *shape = &call->outputs[0].shape;
    return shape->rank && !shape->dims[0] ? DTF_OK : dtf_invalid("an outline starts with an empty axis");
}

static const dtf_field fields[] = {
    {DTF_FIELD(dtf_outline_params, op, STRING), .required = true},
    {DTF_FIELD(dtf_outline_params, with, JSON)},
    {DTF_FIELD(dtf_outline_params, inputs, JSON), .required = true},
    {DTF_FIELD(dtf_outline_params, port, INT), .max = INT32_MAX},
    {DTF_SPEC_FIELD, .required = true},
    {0},
};

#define OUTLINE \
    .flags = DTF_OP_INTERNAL | DTF_OP_RUNTIME | DTF_OP_HOST, .params_size = sizeof(dtf_outline_params), \
    .prepare = dtf_prepare_spec, .infer = infer_outline

const dtf_op dtf_outline_ops[] = {
    {"BatchOutline", "", "The shape that a placeholder has in this step", 0, 0, OUTLINE, .fields = fields + 4},
    {"Outline", "outline...", "The shape that an op gives in this step", 1, DTF_ANY_COUNT, OUTLINE, .fields = fields},
    {0},
};
