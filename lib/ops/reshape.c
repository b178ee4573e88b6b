// The same elements under another shape.
#include "ops/derive.h"
#include "ops/infer.h"

typedef struct {
    dtf_ints shape;

    dtf_shape target;
    int open_axis; // the one that is -1, or -1
} reshape_params;

static int64_t known_count(const dtf_shape *shape) {
    int64_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        count *= shape->dims[axis] == DTF_UNKNOWN ? 1 : shape->dims[axis];
    return count;
}

static int unknown_axes(const dtf_shape *shape) {
    int count = 0;
    for (int axis = 0; axis < shape->rank; axis++)
        count += shape->dims[axis] == DTF_UNKNOWN;
    return count;
}

static dtf_status prepare_reshape(void *untyped, dtf_arena *arena) {
    (void)arena;
    reshape_params *params = untyped;
    DTF_TRY_IN(dtf_shape_from_ints(&params->shape, &params->target), "\"shape\"");
    DTF_TRY(dtf_spec_check(&(dtf_spec){.dtype = DTF_UINT8, .shape = params->target}));
    if (unknown_axes(&params->target) > 1)
        return dtf_invalid("\"shape\": only one dimension may be -1, found %d", unknown_axes(&params->target));
    params->open_axis = params->target.rank - 1;
    while (params->open_axis >= 0 && params->target.dims[params->open_axis] != DTF_UNKNOWN)
        params->open_axis--;
    if (params->open_axis >= 0 && known_count(&params->target) == 0)
        return dtf_invalid("\"shape\": -1 has no one value beside a dimension of 0");
    return DTF_OK;
}

static dtf_status infer_reshape(const dtf_inference *call) {
    const reshape_params *params = call->params;
    const dtf_shape *x = &call->inputs[0].shape;
    int64_t have = known_count(x), want = known_count(&params->target);
    bool exact = have == 0 || unknown_axes(x) == 0, fits;
    call->outputs[0] = call->inputs[0];
    call->outputs[0].shape = params->target;
    if (params->open_axis < 0) {
        fits = exact ? have == want : want % have == 0;
    } else {
        fits = !exact || have % want == 0;
        call->outputs[0].shape.dims[params->open_axis] = exact ? have / want : DTF_UNKNOWN;
    }
    if (fits)
        return DTF_OK;
    return dtf_invalid("cannot reshape %s to %s", dtf_infer_input_text(call, 0).chars,
                       dtf_shape_text(&params->target).chars);
}

static dtf_status infer_reshape_like(const dtf_inference *call) {
    int64_t have = dtf_shape_count(&call->inputs[0].shape), want = dtf_shape_count(&call->inputs[1].shape);
    if (have != want && have != DTF_UNKNOWN && want != DTF_UNKNOWN)
        return dtf_invalid("cannot reshape %s to %s", dtf_infer_input_text(call, 0).chars,
                           dtf_infer_input_text(call, 1).chars);
    call->outputs[0] = call->inputs[0];
    call->outputs[0].shape = call->inputs[1].shape;
    return DTF_OK;
}

static void derive_reshape(dtf_gradient *gradient) {
    if (!gradient->wanted[0])
        return;
    dtf_output x = gradient->node->inputs[0], dy = gradient->dy[0];
    const dtf_shape *shape = &dtf_output_spec(x)->shape;
    if (unknown_axes(shape) <= 1 && known_count(shape) > 0)
        gradient->dx[0] =
            dtf_build(gradient->builder, "Reshape", json_pack("{s:o}", "shape", dtf_shape_to_json(shape)), dy);
    else
        gradient->dx[0] = dtf_build(gradient->builder, "ReshapeLike", NULL, dy, x);
}

static const dtf_field fields[] = {
    {DTF_FIELD(reshape_params, shape, INTS), .required = true},
    {0},
};

const dtf_op dtf_reshape_ops[] = {
    {"Reshape", "x", "the same elements in another shape", 1, 1, DTF_OP_ALIAS, .fields = fields,
     .params_size = sizeof(reshape_params), .prepare = prepare_reshape, .infer = infer_reshape,
     .gradient = derive_reshape},
    {"ReshapeLike", "x, like", "the elements of x in the shape of `like`", 2, 2, DTF_OP_INTERNAL | DTF_OP_ALIAS,
     .infer = infer_reshape_like, .shape_only = 2},
    {0},
};
