#include "ops/sized.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/json.h"
#include "ir/builder.h"
#include "ops/cut.h"
#include "ops/infer.h"
#include "ops/outline.h"

// --- Shapes

const dtf_field dtf_shape_fields[] = {
    {DTF_FIELD(dtf_shape_params, shape, INTS), .required = true},
    {DTF_FIELD(dtf_shape_params, _sizes, JSON)},
    {0},
};

dtf_status dtf_prepare_shape(void *untyped, dtf_arena *arena) {
    dtf_shape_params *params = untyped;
    DTF_TRY_IN(dtf_shape_from_ints(&params->shape, &params->numbers), "\"shape\"");
    DTF_TRY(dtf_spec_check(&(dtf_spec){.dtype = DTF_UINT8, .shape = params->numbers}));
    int open_count = 0;
    bool empty = false;
    params->open_axis = -1;
    for (int axis = 0; axis < params->numbers.rank; axis++) {
        const json_t *size = json_array_get(params->_sizes, (size_t)axis);
        if (size && !json_is_null(size))
            DTF_TRY(dtf_size_expression_parse(size, arena, &params->sizes[axis]));
        empty |= params->numbers.dims[axis] == 0;
        open_count += params->numbers.dims[axis] < 0;
        params->open_axis = params->numbers.dims[axis] < 0 ? axis : params->open_axis;
    }
    if (open_count > 1)
        return dtf_invalid("\"shape\": only one dimension may be -1, found %d", open_count);
    if (open_count && empty)
        return dtf_invalid("\"shape\": -1 has no one value beside a dimension of 0");
    return DTF_OK;
}

dtf_status dtf_infer_written_shape(const dtf_inference *call, dtf_shape *shape) {
    const dtf_shape_params *params = call->params;
    *shape = params->numbers;
    for (int axis = 0; axis < shape->rank; axis++)
        if (params->sizes[axis])
            DTF_TRY(
                dtf_size_expression_infer(params->sizes[axis], call->inputs, call->input_count, &shape->dims[axis]));
    return dtf_spec_check(&(dtf_spec){.dtype = DTF_UINT8, .shape = *shape});
}

// --- Broadcast

static dtf_status infer_broadcast(const dtf_inference *call) {
    if (((const dtf_shape_params *)call->params)->open_axis >= 0)
        return dtf_invalid("\"shape\": expected sizes or their names, found -1; 1 keeps an axis as it is");
    DTF_TRY(dtf_infer_dtypes(call, 0, 0, DTF_NOT_STRINGS));
    dtf_shape shape;
    DTF_TRY(dtf_infer_written_shape(call, &shape));
    call->outputs[0] = call->inputs[0];
    if (dtf_shape_broadcast(&call->outputs[0].shape, &shape))
        return DTF_OK;
    return dtf_invalid("cannot broadcast %s with %s", dtf_infer_input_text(call, 0).chars,
                       dtf_shape_named_text(&shape, call->dim_names).chars);
}

static void derive_broadcast(dtf_gradient *g) {
    if (g->wanted[0])
        g->dx[0] = dtf_build(g->builder, "SumLike", NULL, g->dy[0], g->node->inputs[0]);
}

// Where x is repeated for the examples, each slice makes only its own copies.
static bool cut_broadcast(const dtf_inference *call, dtf_cut *cut) {
    const dtf_shape_params *params = call->params;
    const dtf_shape *x = &call->inputs[0].shape, *y = &call->outputs[0].shape;
    int64_t size = call->inputs[cut->input].shape.dims[cut->axis];
    cut->inputs[cut->input] = cut->axis;
    cut->outputs[0] = cut->axis + y->rank - x->rank;
    if (cut->input == 0)
        return y->dims[cut->outputs[0]] == size;
    for (int axis = 0; axis < params->numbers.rank; axis++) {
        int out = cut->outputs[0] = axis + y->rank - params->numbers.rank;
        if (params->sizes[axis] && dtf_size_expression_reads(params->sizes[axis], cut->input, cut->axis) && size > 0 &&
            y->dims[out] > 0 && y->dims[out] % size == 0 && dtf_aligned_dim(x, y->rank, out) == 1)
            return true;
    }
    return false;
}

static void split_broadcast(dtf_splitting *s) {
    const dtf_cut *cut = s->cut;
    DTF_AUTO_FREE dtf_outputs inputs = {0};
    DTF_PUSH(&inputs, s->inputs[0]);
    if (cut->input)
        DTF_PUSH(&inputs, s->inputs[cut->input]);
    json_t *sizes = json_array();
    for (int axis = 0; axis < s->whole->outputs[0].shape.rank; axis++) {
        bool is_cut = axis == cut->outputs[0];
        json_t *size =
            is_cut && !cut->input ? json_integer(1) : dtf_whole_span(dtf_whole_output(s, 0), axis, axis + 1, &inputs);
        if (is_cut && cut->input) {
            json_t *given = dtf_whole_span(dtf_whole_input(s, cut->input), cut->axis, cut->axis + 1, &inputs);
            size = dtf_operate_on_sizes(DTF_SIZE_PRODUCT, dtf_operate_on_sizes(DTF_SIZE_RATIO, size, given),
                                        json_pack("[s, i, i]", "size", 1, cut->axis));
        }
        json_array_append_new(sizes, size);
    }
    s->outputs[0] = dtf_build_with_sizes(s->builder, "Broadcast", sizes, &inputs);
}

// --- StridedSlice

static dtf_status prepare_strided(void *untyped, dtf_arena *arena) {
    dtf_strided_params *params = untyped;
    if (!params->step)
        return dtf_invalid("\"step\": expected any integer but 0");
    DTF_TRY_IN(dtf_size_expression_parse(params->begin, arena, &params->first), "\"begin\"");
    return dtf_context(dtf_size_expression_parse(params->count, arena, &params->length), "\"count\"");
}

static dtf_status infer_strided(const dtf_inference *call) {
    const dtf_strided_params *params = call->params;
    int axis;
    int64_t count;
    DTF_TRY(dtf_infer_dtypes(call, 0, 0, DTF_NOT_STRINGS));
    DTF_TRY(dtf_infer_axis(call, params->axis, &axis));
    DTF_TRY(dtf_size_expression_check(params->first, call->inputs, call->input_count));
    DTF_TRY(dtf_size_expression_infer(params->length, call->inputs, call->input_count, &count));
    dtf_size_estimate first = dtf_size_expression_estimate(params->first, call->inputs);
    double last = first.number + (double)(count - 1) * (double)params->step;
    double size = (double)call->inputs[0].shape.dims[axis];
    bool within =
        first.number == floor(first.number) && fmin(first.number, last) >= 0 && fmax(first.number, last) < size;
    if (count > 0 && size >= 0 && !first.symbol && !within)
        return dtf_invalid("indexes %.0f to %.0f pass the end of axis %d of %s", first.number, last, axis,
                           dtf_infer_input_text(call, 0).chars);
    call->outputs[0] = call->inputs[0];
    call->outputs[0].shape.dims[axis] = count;
    return DTF_OK;
}

// The same expression, for a node that has one more input before those that it reads.
static json_t *one_input_later(json_t *expression) {
    const char *name = json_string_value(json_array_get(expression, 0));
    if (!name)
        return json_incref(expression);
    json_t *moved = json_copy(expression);
    if (strcmp(name, dtf_size_operator_names[DTF_SIZE_AXIS]) == 0)
        json_array_set_new(moved, 1, json_integer(json_integer_value(json_array_get(expression, 1)) + 1));
    else
        for (size_t i = 1; i < json_array_size(expression); i++)
            json_array_set_new(moved, i, one_input_later(json_array_get(expression, i)));
    return moved;
}

static void derive_strided(dtf_gradient *g) {
    const dtf_strided_params *params = g->node->params;
    if (!g->wanted[0])
        return;
    DTF_AUTO_FREE dtf_outputs inputs = {0};
    DTF_PUSH(&inputs, g->node->inputs[0]);
    DTF_PUSH(&inputs, g->dy[0]);
    for (int i = 1; i < g->node->input_count; i++)
        DTF_PUSH(&inputs, g->node->inputs[i]);
    json_t *attrs = dtf_attrs_with(g->node->attrs, "begin", one_input_later(params->begin));
    json_object_set_new(attrs, "count", one_input_later(params->count));
    g->dx[0] = dtf_build_from(g->builder, "StridedSliceGrad", attrs, inputs.items, (int)inputs.count);
}

static dtf_status infer_strided_grad(const dtf_inference *call) {
    DTF_TRY(infer_strided(call));
    DTF_TRY(dtf_infer_spec(call, 1, call->inputs[0].dtype, &call->outputs[0].shape));
    call->outputs[0] = call->inputs[0];
    return DTF_OK;
}

// An expression never reads x itself, whose size in a slice is not the whole batch's.
static bool cut_strided_with(const dtf_inference *call, dtf_cut *cut, uint32_t inputs) {
    const dtf_strided_params *params = call->params;
    return cut->axis != dtf_axis_index(params->axis, call->inputs[0].shape.rank) && dtf_cut_alike(call, cut, inputs, 1);
}

static bool cut_strided(const dtf_inference *call, dtf_cut *cut) {
    return cut_strided_with(call, cut, 1);
}

static bool cut_strided_grad(const dtf_inference *call, dtf_cut *cut) {
    return cut_strided_with(call, cut, 3);
}

static const dtf_field strided_fields[] = {
    {DTF_FIELD(dtf_strided_params, axis, INT), .required = true, .max = DTF_MAX_RANK - 1},
    {DTF_FIELD(dtf_strided_params, begin, JSON), .required = true},
    {DTF_FIELD(dtf_strided_params, count, JSON), .required = true},
    {DTF_FIELD(dtf_strided_params, step, INT), .fallback = 1, .min = -DTF_MAX_TENSOR_BYTES,
     .max = DTF_MAX_TENSOR_BYTES},
    {0},
};

// --- Size

static dtf_status prepare_size(void *untyped, dtf_arena *arena) {
    dtf_size_params *params = untyped;
    if (params->dtype != DTF_FLOAT32 && params->dtype != DTF_INT64)
        return dtf_invalid("\"dtype\": expected float32 or int64");
    return dtf_context(dtf_size_expression_parse(params->value, arena, &params->size), "\"value\"");
}

static dtf_status infer_size(const dtf_inference *call) {
    const dtf_size_params *params = call->params;
    call->outputs[0].dtype = params->dtype;
    return dtf_size_expression_check(params->size, call->inputs, call->input_count);
}

static const dtf_field size_fields[] = {
    {DTF_FIELD(dtf_size_params, value, JSON), .required = true},
    {DTF_FIELD(dtf_size_params, dtype, CHOICE), .choices = dtf_dtype_names},
    {0},
};

#define STRIDED .fields = strided_fields, .params_size = sizeof(dtf_strided_params), .prepare = prepare_strided

const dtf_op dtf_sized_ops[] = {
    {"Broadcast", "x, like...", "x repeated along axes of size 1, and along new first ones", 1,
     1 + DTF_MOST_SIZE_INPUTS, .fields = dtf_shape_fields, .params_size = sizeof(dtf_shape_params),
     .prepare = dtf_prepare_shape, .infer = infer_broadcast, .gradient = derive_broadcast, .cut = cut_broadcast,
     .split = split_broadcast, .shape_only = ~1U, .linear = 1},
    {"StridedSlice", "x, like...", "evenly spaced indexes of one axis", 1, 1 + DTF_MOST_SIZE_INPUTS,
     DTF_OP_INTERNAL | DTF_OP_FOR_MODELS, STRIDED, .infer = infer_strided, .gradient = derive_strided,
     .cut = cut_strided, .shape_only = ~1U, .linear = 1},
    {"StridedSliceGrad", "x, dy, like...", "the gradient of StridedSlice", 2, 2 + DTF_MOST_SIZE_INPUTS, DTF_OP_INTERNAL,
     STRIDED, .infer = infer_strided_grad, .cut = cut_strided_grad, .shape_only = ~2U, .linear = 2},
    {"Size", "like...", "a number that follows from shapes", 0, DTF_MOST_SIZE_INPUTS,
     DTF_OP_INTERNAL | DTF_OP_FOR_MODELS | DTF_OP_HOST, .fields = size_fields, .params_size = sizeof(dtf_size_params),
     .prepare = prepare_size, .infer = infer_size, .shape_only = UINT32_MAX},
    {0},
};
