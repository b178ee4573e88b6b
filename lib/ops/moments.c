#include "ops/moments.h"

#include "ops/infer.h"

static dtf_status infer_moments(const dtf_inference *call) {
    DTF_TRY(dtf_infer_dtypes(call, 0, 0, DTF_REALS));
    DTF_TRY(dtf_infer_min_rank(call, 0, 1));
    const dtf_shape *x = &call->inputs[0].shape;
    call->outputs[0] = (dtf_spec){.dtype = DTF_FLOAT32, .shape = {2, {DTF_MOMENT_ROWS, x->dims[x->rank - 1]}}};
    return DTF_OK;
}

static dtf_status infer_merge(const dtf_inference *call) {
    const dtf_shape *a = &call->inputs[0].shape;
    if (a->rank != 2 || a->dims[0] != DTF_MOMENT_ROWS)
        return dtf_infer_unexpected(call, 0, "float32 [%d, channels]", DTF_MOMENT_ROWS);
    return dtf_infer_same_reals(call);
}

const dtf_op dtf_moments_ops[] = {
    {
        .name = "Moments",
        .inputs = "x",
        .summary = "each channel's count, mean and sum of squared deviations",
        .min_inputs = 1,
        .max_inputs = 1,
        .flags = DTF_OP_INTERNAL,
        .infer = infer_moments,
    },
    {
        .name = "MergeMoments",
        .inputs = "a, b",
        .summary = "the moments of two parts together",
        .min_inputs = 2,
        .max_inputs = 2,
        .flags = DTF_OP_INTERNAL | DTF_OP_HOST,
        .infer = infer_merge,
        .in_place = 1,
    },
    {0},
};
