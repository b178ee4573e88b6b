// Ops that compute nothing, and only steer order and gradients.
#include "ops/derive.h"
#include "ops/infer.h"

static int no_outputs(const void *params, int input_count) {
    (void)params;
    (void)input_count;
    return 0;
}

static dtf_status infer_nothing(const dtf_inference *call) {
    (void)call;
    return DTF_OK;
}

const dtf_op dtf_flow_ops[] = {
    {"Identity", "x", "x, unchanged", 1, 1, DTF_OP_ALIAS, .infer = dtf_infer_unchanged,
     .gradient = dtf_derive_pass_through},
    {"StopGradient", "x", "x, with no gradient flowing back", 1, 1, DTF_OP_ALIAS, .infer = dtf_infer_unchanged},
    {"NoOp", "", "nothing, once its \"^name\" inputs have run", 0, 0, DTF_OP_RUNTIME, .count_outputs = no_outputs,
     .infer = infer_nothing},
    {0},
};
