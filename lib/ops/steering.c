// Ops that pass a value on, and give it the gradient that a model's script has chosen.
#include "ops/compose.h"
#include "ops/cut.h"
#include "ops/infer.h"

typedef struct {
    const char *message;
    double factor;
} steering_params;

static void refuse_gradient(dtf_gradient *gradient) {
    gradient->builder->status = dtf_invalid("%s", ((const steering_params *)gradient->node->params)->message);
}

static void pass_gradient(dtf_gradient *gradient) {
    double factor = ((const steering_params *)gradient->node->params)->factor;
    if (gradient->wanted[1])
        gradient->dx[1] = dtf_build_by_number(gradient->builder, "Mul", gradient->dy[0], factor);
}

static bool cut_first(const dtf_inference *call, dtf_cut *cut) {
    return cut->input == 0 && dtf_cut_alike(call, cut, 1, 1);
}

static const dtf_field message_fields[] = {{DTF_FIELD(steering_params, message, STRING), .required = true}, {0}};
static const dtf_field factor_fields[] = {{DTF_FIELD(steering_params, factor, REAL), .required = true}, {0}};

#define STEERS .flags = DTF_OP_ALIAS | DTF_MODELS_ONLY, .params_size = sizeof(steering_params)

const dtf_op dtf_steering_ops[] = {
    {"PassGradient", "y, x", "y, whose gradient goes to x, times a factor", 2, 2, STEERS, .fields = factor_fields,
     .infer = dtf_infer_same_reals, .gradient = pass_gradient, .cut = dtf_cut_elementwise},
    {"PreventGradient", "y, x...", "y; it is an error if its gradient is needed for y or for an x", 1, DTF_ANY_COUNT,
     STEERS, .fields = message_fields, .infer = dtf_infer_unchanged, .gradient = refuse_gradient, .cut = cut_first,
     .shape_only = ~1U},
    {0},
};
