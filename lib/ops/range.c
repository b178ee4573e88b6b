// Range. Its kernel needs only the length of its output.
#include "ops/infer.h"

typedef struct {
    int64_t axis;
} range_params;

static dtf_status infer_range(const dtf_inference *call) {
    int axis;
    DTF_TRY(dtf_infer_axis(call, ((const range_params *)call->params)->axis, &axis));
    call->outputs[0] = (dtf_spec){.dtype = DTF_INT64, .shape = {1, {call->inputs[0].shape.dims[axis]}}};
    return DTF_OK;
}

static const dtf_field range_fields[] = {{DTF_FIELD(range_params, axis, INT), .required = true}, {0}};

const dtf_op dtf_range_ops[] = {
    {
        .name = "Range",
        .inputs = "x",
        .summary = "the indexes along one axis of x, from 0",
        .min_inputs = 1,
        .max_inputs = 1,
        .flags = DTF_OP_HOST,
        .fields = range_fields,
        .params_size = sizeof(range_params),
        .infer = infer_range,
        .shape_only = 1,
    },
    {0},
};
