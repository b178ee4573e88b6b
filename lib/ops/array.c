#include "ops/array.h"

#include <inttypes.h>
#include <math.h>

#include "base/json.h"
#include "ops/cut.h"
#include "ops/derive.h"
#include "ops/infer.h"

enum { MAX_PARTS = 1 << 16 };

static dtf_status start_like_input(const dtf_inference *call) {
    call->outputs[0] = call->inputs[0];
    return dtf_infer_dtypes(call, 0, 0, DTF_NOT_STRINGS);
}

static dtf_status check_one_an_axis(const dtf_inference *call, const char *key, int count) {
    if (count == call->inputs[0].shape.rank)
        return DTF_OK;
    return dtf_invalid("\"%s\" needs one entry for each axis of %s, found %d", key, dtf_infer_input_text(call, 0).chars,
                       count);
}

// For a gradient op whose inputs are dy and then the forward op's: dy must have the forward op's shape.
static dtf_status check_against_forward(const dtf_inference *call, dtf_status (*forward)(const dtf_inference *)) {
    dtf_spec y = {0};
    DTF_TRY(forward(&(dtf_inference){call->params, call->input_count - 1, call->inputs + 1, call->input_names + 1, 1,
                                     .outputs = &y}));
    if (y.dtype == call->inputs[0].dtype && dtf_shape_compatible(&y.shape, &call->inputs[0].shape))
        return DTF_OK;
    return dtf_invalid("expected a gradient of %s, found %s", dtf_spec_text(&y).chars,
                       dtf_infer_input_text(call, 0).chars);
}

int dtf_transpose_source(const dtf_transpose_params *params, int rank, int axis) {
    return params->perm.given ? dtf_axis_index(params->perm.values[axis], rank) : rank - 1 - axis;
}

static dtf_status infer_transpose(const dtf_inference *call) {
    const dtf_transpose_params *params = call->params;
    const dtf_shape *x = &call->inputs[0].shape;
    DTF_TRY(start_like_input(call));
    if (params->perm.given)
        DTF_TRY(check_one_an_axis(call, "perm", params->perm.count));
    unsigned seen = 0;
    for (int i = 0, axis = 0; i < params->perm.count; i++) {
        DTF_TRY(dtf_infer_axis(call, params->perm.values[i], &axis));
        if (seen >> axis & 1)
            return dtf_invalid("\"perm\" names axis %d twice", axis);
        seen |= 1U << axis;
    }
    for (int axis = 0; axis < x->rank; axis++)
        call->outputs[0].shape.dims[axis] = x->dims[dtf_transpose_source(params, x->rank, axis)];
    return DTF_OK;
}

static void derive_transpose(dtf_gradient *gradient) {
    if (!gradient->wanted[0])
        return;
    dtf_shape inverse = {.rank = dtf_input_spec(gradient->node, 0)->shape.rank};
    for (int axis = 0; axis < inverse.rank; axis++)
        inverse.dims[dtf_transpose_source(gradient->node->params, inverse.rank, axis)] = axis;
    gradient->dx[0] = dtf_build(gradient->builder, "Transpose", json_pack("{s:o}", "perm", dtf_shape_to_json(&inverse)),
                                gradient->dy[0]);
}

static dtf_status infer_concat(const dtf_inference *call) {
    const dtf_parts_params *params = call->params;
    int axis = 0;
    DTF_TRY(dtf_infer_dtypes(call, 0, call->input_count - 1, DTF_NOT_STRINGS));
    DTF_TRY(dtf_infer_axis(call, params->axis, &axis));
    call->outputs[0] = call->inputs[0];
    dtf_shape *shape = &call->outputs[0].shape;
    for (int i = 1; i < call->input_count; i++) {
        int64_t sum = shape->dims[axis], length = call->inputs[i].shape.dims[axis];
        shape->dims[axis] = DTF_UNKNOWN;
        if (!dtf_shape_merge(shape, &call->inputs[i].shape))
            return dtf_invalid("cannot join %s and %s along axis %" PRId64, dtf_infer_input_text(call, 0).chars,
                               dtf_infer_input_text(call, i).chars, params->axis);
        shape->dims[axis] = dtf_dim_sum(sum, length);
        DTF_TRY(dtf_spec_check(call->outputs));
    }
    return DTF_OK;
}

static void derive_concat(dtf_gradient *gradient) {
    dtf_node *node = gradient->node;
    if (node->input_count == 1) {
        dtf_derive_pass_through(gradient);
        return;
    }
    DTF_AUTO_FREE dtf_output *inputs = DTF_NEW_ARRAY(dtf_output, node->input_count + 1);
    inputs[0] = gradient->dy[0];
    for (int i = 0; i < node->input_count; i++)
        inputs[i + 1] = node->inputs[i];
    dtf_output parts =
        dtf_build_from(gradient->builder, "ConcatGrad", json_incref(node->attrs), inputs, node->input_count + 1);
    for (int i = 0; i < node->input_count; i++)
        if (gradient->wanted[i])
            gradient->dx[i] = dtf_port(parts, i);
}

static int count_after_dy(const void *params, int input_count) {
    (void)params;
    return input_count - 1;
}

static dtf_status infer_concat_grad(const dtf_inference *call) {
    for (int i = 0; i < call->output_count; i++)
        call->outputs[i] = call->inputs[i + 1];
    return check_against_forward(call, infer_concat);
}

static int count_parts(const void *params, int input_count) {
    (void)input_count;
    return (int)((const dtf_parts_params *)params)->num;
}

static dtf_status infer_split(const dtf_inference *call) {
    const dtf_parts_params *params = call->params;
    int axis = 0;
    DTF_TRY(start_like_input(call));
    DTF_TRY(dtf_infer_axis(call, params->axis, &axis));
    int64_t *length = &call->outputs[0].shape.dims[axis];
    if (*length >= 0 && *length % params->num)
        return dtf_invalid("cannot split axis %" PRId64 " of %s into %" PRId64 " equal parts", params->axis,
                           dtf_infer_input_text(call, 0).chars, params->num);
    *length = dtf_dim_quotient(*length, params->num);
    for (int i = 1; i < call->output_count; i++)
        call->outputs[i] = call->outputs[0];
    return DTF_OK;
}

static void derive_split(dtf_gradient *gradient) {
    dtf_node *node = gradient->node;
    const dtf_parts_params *params = node->params;
    if (node->output_count == 1 || !gradient->wanted[0]) {
        dtf_derive_pass_through(gradient);
        return;
    }
    DTF_AUTO_FREE dtf_output *parts = DTF_NEW_ARRAY(dtf_output, node->output_count);
    dtf_output zeros = {0};
    for (int i = 0; i < node->output_count; i++) {
        if (!gradient->dy[i].node && !zeros.node)
            zeros = dtf_build(gradient->builder, "ZerosLike", NULL, (dtf_output){node, i});
        parts[i] = gradient->dy[i].node ? gradient->dy[i] : zeros;
    }
    gradient->dx[0] = dtf_build_from(gradient->builder, "Concat", json_pack("{s:I}", "axis", (json_int_t)params->axis),
                                     parts, node->output_count);
}

static dtf_status infer_slice(const dtf_inference *call) {
    const dtf_slice_params *params = call->params;
    DTF_TRY(start_like_input(call));
    DTF_TRY(check_one_an_axis(call, "begin", params->begin.count));
    DTF_TRY(check_one_an_axis(call, "size", params->size.count));
    dtf_shape *shape = &call->outputs[0].shape;
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t length = shape->dims[axis], begin = params->begin.values[axis], size = params->size.values[axis];
        if (length >= 0 && DTF_MAX(size, 0) > length - begin)
            return dtf_invalid("\"begin\" %" PRId64 " and \"size\" %" PRId64 " pass the end of axis %d of %s", begin,
                               size, axis, dtf_infer_input_text(call, 0).chars);
        if (size >= 0)
            shape->dims[axis] = size;
        else if (begin)
            shape->dims[axis] = length >= 0 ? length - begin : dtf_dim_function_of(length, begin);
    }
    return DTF_OK;
}

DTF_DERIVE_FROM_INPUT(derive_slice, "SliceGrad")

static dtf_status infer_slice_grad(const dtf_inference *call) {
    call->outputs[0] = call->inputs[1];
    return check_against_forward(call, infer_slice);
}

static bool read_padding(const json_t *pair, size_t side, int64_t *cells) {
    return dtf_json_to_int(json_array_get(pair, side), cells) && *cells >= 0 && *cells <= DTF_MAX_TENSOR_BYTES;
}

static dtf_status prepare_pad(void *untyped, dtf_arena *arena) {
    (void)arena;
    dtf_pad_params *params = untyped;
    if (!json_is_array(params->paddings) || json_array_size(params->paddings) > DTF_MAX_RANK)
        return dtf_invalid("\"paddings\": expected a [before, after] pair for each axis, found %s",
                           dtf_json_describe(params->paddings).chars);
    params->rank = (int)json_array_size(params->paddings);
    for (int axis = 0; axis < params->rank; axis++) {
        const json_t *pair = json_array_get(params->paddings, (size_t)axis);
        if (json_array_size(pair) != 2 || !read_padding(pair, 0, &params->before[axis]) ||
            !read_padding(pair, 1, &params->after[axis]))
            return dtf_invalid("\"paddings\": axis %d needs [before, after], two integers from 0 to 2^48", axis);
    }
    return DTF_OK;
}

static dtf_status infer_pad(const dtf_inference *call) {
    const dtf_pad_params *params = call->params;
    DTF_TRY(start_like_input(call));
    DTF_TRY(check_one_an_axis(call, "paddings", params->rank));
    dtf_shape *shape = &call->outputs[0].shape;
    for (int axis = 0; axis < shape->rank; axis++)
        shape->dims[axis] = dtf_dim_sum(shape->dims[axis], params->before[axis] + params->after[axis]);
    return DTF_OK;
}

DTF_DERIVE_FROM_INPUT(derive_pad, "PadGrad")

static dtf_status infer_pad_grad(const dtf_inference *call) {
    call->outputs[0] = call->inputs[1];
    return check_against_forward(call, infer_pad);
}

static dtf_status infer_one_hot(const dtf_inference *call) {
    const dtf_one_hot_params *params = call->params;
    DTF_TRY(dtf_infer_dtypes(call, 0, 0, DTF_INTEGERS));
    dtf_shape shape = call->inputs[0].shape;
    if (shape.rank == DTF_MAX_RANK)
        return dtf_invalid("cannot add an axis to %s: a shape has at most %d", dtf_infer_input_text(call, 0).chars,
                           DTF_MAX_RANK);
    shape.dims[shape.rank++] = params->depth;
    call->outputs[0] = (dtf_spec){.dtype = DTF_FLOAT32, .shape = shape};
    return DTF_OK;
}

// --- Splitting. Along an axis that an op leaves alone, all its tensors are cut alike.

static bool cut_all(const dtf_inference *call, dtf_cut *cut) {
    return dtf_cut_alike(call, cut, UINT32_MAX, UINT32_MAX);
}

static bool cut_transpose(const dtf_inference *call, dtf_cut *cut) {
    int rank = call->inputs[0].shape.rank;
    cut->inputs[0] = cut->axis;
    for (int axis = 0; axis < rank; axis++)
        if (dtf_transpose_source(call->params, rank, axis) == cut->axis)
            cut->outputs[0] = axis;
    return true;
}

// Along the batch, equal parts share out the runs of what they are joined to.
static bool cut_parts(const dtf_inference *call, dtf_cut *cut, bool joins) {
    const dtf_parts_params *params = call->params;
    if (cut->axis != dtf_axis_index(params->axis, call->inputs[0].shape.rank))
        return cut_all(call, cut);
    const dtf_spec *parts = joins ? call->inputs : call->outputs;
    int count = joins ? call->input_count : call->output_count;
    bool given_joined = !joins && cut->input == 0;
    for (int i = 1; i < count; i++)
        if (!dtf_shape_equal(&parts[i].shape, &parts[0].shape))
            return false;
    if (given_joined && cut->runs % count)
        return false;
    int64_t runs = given_joined ? cut->runs / count : cut->runs;
    for (int i = 0; i < call->input_count; i++)
        cut->input_runs[i] = runs;
    for (int i = 0; i < call->output_count; i++)
        cut->output_runs[i] = runs;
    *(joins ? cut->output_runs : cut->input_runs) = runs * count;
    return cut_all(call, cut);
}

static bool cut_concat(const dtf_inference *call, dtf_cut *cut) {
    return cut_parts(call, cut, true);
}

static bool cut_split(const dtf_inference *call, dtf_cut *cut) {
    return cut_parts(call, cut, false);
}

static bool cut_slice(const dtf_inference *call, dtf_cut *cut) {
    const dtf_slice_params *params = call->params;
    return params->begin.values[cut->axis] == 0 && params->size.values[cut->axis] < 0 && cut_all(call, cut);
}

static bool cut_pad(const dtf_inference *call, dtf_cut *cut) {
    const dtf_pad_params *params = call->params;
    return params->before[cut->axis] == 0 && params->after[cut->axis] == 0 && cut_all(call, cut);
}

static const dtf_field transpose_fields[] = {
    {DTF_FIELD(dtf_transpose_params, perm, INTS)},
    {0},
};

static const dtf_field concat_fields[] = {
    {DTF_FIELD(dtf_parts_params, axis, INT), .required = true},
    {0},
};

static const dtf_field split_fields[] = {
    {DTF_FIELD(dtf_parts_params, num, INT), .required = true, .min = 1, .max = MAX_PARTS},
    {DTF_FIELD(dtf_parts_params, axis, INT), .required = true},
    {0},
};

static const dtf_field slice_fields[] = {
    {DTF_FIELD(dtf_slice_params, begin, INTS), .required = true, .max = INFINITY},
    {DTF_FIELD(dtf_slice_params, size, INTS), .required = true, .min = -1, .max = INFINITY},
    {0},
};

static const dtf_field pad_fields[] = {
    {DTF_FIELD(dtf_pad_params, paddings, JSON), .required = true},
    {0},
};

static const dtf_field one_hot_fields[] = {
    {DTF_FIELD(dtf_one_hot_params, depth, INT), .required = true, .max = INFINITY},
    {0},
};

#define CONCAT .fields = concat_fields, .params_size = sizeof(dtf_parts_params)
#define SLICE .fields = slice_fields, .params_size = sizeof(dtf_slice_params), .cut = cut_slice, .linear = 1
#define PAD \
    .fields = pad_fields, .params_size = sizeof(dtf_pad_params), .prepare = prepare_pad, .cut = cut_pad, .linear = 1

const dtf_op dtf_array_ops[] = {
    {"Transpose", "x", "x with its axes in another order", 1, 1, DTF_OP_REARRANGES, .fields = transpose_fields,
     .params_size = sizeof(dtf_transpose_params), .infer = infer_transpose, .gradient = derive_transpose,
     .cut = cut_transpose, .linear = 1},
    {"Concat", "x...", "the inputs joined along an axis", 1, DTF_ANY_COUNT, DTF_OP_ADDITIVE | DTF_OP_REARRANGES, CONCAT,
     .linear = UINT32_MAX, .infer = infer_concat, .cut = cut_concat, .gradient = derive_concat},
    {"Split", "x", "equal parts of x along an axis, one an output", 1, 1, .fields = split_fields,
     .params_size = sizeof(dtf_parts_params), .count_outputs = count_parts, .infer = infer_split,
     .gradient = derive_split, .cut = cut_split},
    {"Slice", "x", "a block of x", 1, 1, SLICE, .infer = infer_slice, .gradient = derive_slice},
    {"Pad", "x", "x with zeros around it", 1, 1, DTF_OP_REARRANGES, PAD, .infer = infer_pad, .gradient = derive_pad},
    {"OneHot", "ids", "for each id, a row of zeros with a 1 at that index", 1, 1, .fields = one_hot_fields,
     .params_size = sizeof(dtf_one_hot_params), .infer = infer_one_hot, .cut = cut_all},
    {"ConcatGrad", "dy, x...", "the gradients of Concat", 2, DTF_ANY_COUNT, DTF_OP_INTERNAL, CONCAT,
     .count_outputs = count_after_dy, .infer = infer_concat_grad, .cut = cut_split, .shape_only = ~1U, .linear = 1},
    {"SliceGrad", "dy, x", "the gradient of Slice", 2, 2, DTF_OP_INTERNAL, SLICE, .infer = infer_slice_grad,
     .shape_only = 2},
    {"PadGrad", "dy, x", "the gradient of Pad", 2, 2, DTF_OP_INTERNAL, PAD, .infer = infer_pad_grad, .shape_only = 2},
    {0},
};
