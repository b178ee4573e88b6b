// Ops that compute nothing, and only steer order and gradients.
#include "ops/cut.h"
#include "ops/derive.h"
#include "ops/infer.h"

const dtf_op dtf_flow_ops[] = {
    {"Identity", "x", "x, unchanged", 1, 1, DTF_OP_ALIAS, .infer = dtf_infer_unchanged,
     .gradient = dtf_derive_pass_through, .cut = dtf_cut_elementwise, .linear = 1},
    {"StopGradient", "x", "x, with no gradient flowing back", 1, 1, DTF_OP_ALIAS, .infer = dtf_infer_unchanged,
     .cut = dtf_cut_elementwise},
    {"NoOp", "", "nothing, once its \"^name\" inputs have run", 0, 0, DTF_OP_RUNTIME, .count_outputs = dtf_no_outputs},
    {0},
};
