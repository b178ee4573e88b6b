#include "ops/infer.h"

static dtf_status infer_to(const dtf_inference *call) {
    DTF_TRY(dtf_infer_dtypes(call, 0, 0, DTF_REALS));
    dtf_shape shape = call->inputs[0].shape;
    if (shape.rank == DTF_MAX_RANK)
        return dtf_infer_unexpected(call, 0, "under %d dimensions, for a tensor that travels as bfloat16",
                                    DTF_MAX_RANK);
    shape.dims[shape.rank++] = 2;
    call->outputs[0] = (dtf_spec){.dtype = DTF_UINT8, .shape = shape};
    return DTF_OK;
}

static dtf_status infer_from(const dtf_inference *call) {
    dtf_shape shape = call->inputs[0].shape;
    if (call->inputs[0].dtype != DTF_UINT8 || shape.rank == 0 || shape.dims[shape.rank - 1] != 2)
        return dtf_infer_unexpected(call, 0, "uint8 [..., 2]");
    shape.dims[--shape.rank] = 0;
    call->outputs[0] = (dtf_spec){.dtype = DTF_FLOAT32, .shape = shape};
    return DTF_OK;
}

#define CONVERSION .inputs = "x", .min_inputs = 1, .max_inputs = 1, .flags = DTF_OP_INTERNAL

const dtf_op dtf_bfloat16_ops[] = {
    {.name = "ToBfloat16", .summary = "float32 rounded to two bytes an element", CONVERSION, .infer = infer_to},
    {.name = "FromBfloat16", .summary = "two bytes an element widened to float32", CONVERSION, .infer = infer_from},
    {0},
};
