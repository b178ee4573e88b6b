// Ops that compute nothing, and only steer order and gradients, or check a size.
#include <inttypes.h>
#include <math.h>

#include "ops/cut.h"
#include "ops/derive.h"
#include "ops/infer.h"

typedef struct {
    int64_t size;
} fixed_batch_params;

static dtf_status infer_fixed_batch(const dtf_inference *call) {
    DTF_TRY(dtf_infer_min_rank(call, 1, 1));
    int64_t size = ((const fixed_batch_params *)call->params)->size, found = call->inputs[1].shape.dims[0];
    if (found >= 0 && found != size)
        return dtf_invalid("the model was built for batches of exactly %" PRId64 ", and this value may depend on that; "
                           "set batch_size to it, and evaluate on a multiple of it; or build the model with None there",
                           size);
    return dtf_infer_unchanged(call);
}

static void derive_fixed_batch(dtf_gradient *gradient) {
    if (gradient->wanted[0])
        gradient->dx[0] = gradient->dy[0];
}

// `like` stays whole, which costs nothing, since only its shape is read.
static bool cut_fixed_batch(const dtf_inference *call, dtf_cut *cut) {
    return dtf_cut_alike(call, cut, 1, 1);
}

static const dtf_field fixed_batch_fields[] = {
    {DTF_FIELD(fixed_batch_params, size, INT), .required = true, .min = 1, .max = INFINITY},
    {0},
};

const dtf_op dtf_flow_ops[] = {
    {"Identity", "x", "x, unchanged", 1, 1, DTF_OP_ALIAS, .infer = dtf_infer_unchanged,
     .gradient = dtf_derive_pass_through, .cut = dtf_cut_elementwise, .linear = 1},
    {"StopGradient", "x", "x, with no gradient flowing back", 1, 1, DTF_OP_ALIAS, .infer = dtf_infer_unchanged,
     .cut = dtf_cut_elementwise},
    {"FixedBatch", "x, like", "x, if the first axis of `like` has that size", 2, 2,
     DTF_OP_ALIAS | DTF_OP_INTERNAL | DTF_OP_FOR_MODELS, .fields = fixed_batch_fields,
     .params_size = sizeof(fixed_batch_params), .infer = infer_fixed_batch, .gradient = derive_fixed_batch,
     .cut = cut_fixed_batch, .shape_only = 2, .linear = 1},
    {"NoOp", "", "nothing, once its \"^name\" inputs have run", 0, 0, DTF_OP_RUNTIME, .count_outputs = dtf_no_outputs},
    {0},
};
