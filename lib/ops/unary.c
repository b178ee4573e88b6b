#include "ops/unary.h"

#include "ops/cut.h"
#include "ops/derive.h"
#include "ops/infer.h"

typedef struct {
    dtf_dtype dtype;
} cast_params;

static dtf_status infer_number(const dtf_inference *call) {
    DTF_TRY(dtf_infer_dtypes(call, 0, 0, DTF_NUMBERS));
    return dtf_infer_unchanged(call);
}

static dtf_status infer_cast(const dtf_inference *call) {
    const cast_params *params = call->params;
    DTF_TRY(dtf_infer_dtypes(call, 0, 0, DTF_NOT_STRINGS));
    if (params->dtype == DTF_STRING)
        return dtf_invalid("cannot convert to string");
    call->outputs[0] = (dtf_spec){.dtype = params->dtype, .shape = call->inputs[0].shape};
    return DTF_OK;
}

static void derive_neg(dtf_gradient *gradient) {
    if (gradient->wanted[0])
        gradient->dx[0] = dtf_build(gradient->builder, "Neg", NULL, gradient->dy[0]);
}

static void derive_sin(dtf_gradient *gradient) {
    if (gradient->wanted[0])
        dtf_derive_by(gradient, "Mul", dtf_build(gradient->builder, "Cos", NULL, gradient->node->inputs[0]));
}

static void derive_cos(dtf_gradient *gradient) {
    if (!gradient->wanted[0])
        return;
    dtf_output sine = dtf_build(gradient->builder, "Sin", NULL, gradient->node->inputs[0]);
    dtf_derive_by(gradient, "Mul", dtf_build(gradient->builder, "Neg", NULL, sine));
}

static void derive_cast(dtf_gradient *gradient) {
    if (dtf_input_spec(gradient->node, 0)->dtype == DTF_FLOAT32 && gradient->node->outputs[0].dtype == DTF_FLOAT32)
        dtf_derive_pass_through(gradient);
}

// Reading the output where that is enough lets the forward op overwrite its input.
DTF_DERIVE_FROM_INPUT(derive_abs, "AbsGrad")
DTF_DERIVE_FROM_INPUT(derive_square, "SquareGrad")
DTF_DERIVE_FROM_OUTPUT(derive_sqrt, "SqrtGrad")
DTF_DERIVE_FROM_OUTPUT(derive_rsqrt, "RsqrtGrad")
DTF_DERIVE_FROM_OUTPUT(derive_exp, "Mul")
DTF_DERIVE_FROM_INPUT(derive_log, "Div")
DTF_DERIVE_FROM_OUTPUT(derive_tanh, "TanhGrad")
DTF_DERIVE_FROM_OUTPUT(derive_sigmoid, "SigmoidGrad")
DTF_DERIVE_FROM_OUTPUT(derive_relu, "ReluGrad")
DTF_DERIVE_FROM_INPUT(derive_gelu, "GeluGrad")
DTF_DERIVE_FROM_INPUT(derive_erf, "ErfGrad")
DTF_DERIVE_FROM_INPUT(derive_atan, "AtanGrad")
DTF_DERIVE_FROM_INPUT(derive_asin, "AsinGrad")
DTF_DERIVE_FROM_INPUT(derive_log1p, "Log1pGrad")
DTF_DERIVE_FROM_INPUT(derive_expm1, "Expm1Grad") // 1 + y would lose a small slope

static const dtf_field gelu_fields[] = {{DTF_FIELD(dtf_gelu_params, approximate, BOOL)}, {0}};

static const dtf_field cast_fields[] = {
    {DTF_FIELD(cast_params, dtype, CHOICE), .required = true, .choices = dtf_dtype_names},
    {0},
};

#define UNARY(name, summary, hook) \
    name, "x", summary, 1, 1, .gradient = (hook), .cut = dtf_cut_elementwise, .in_place = 1
#define COSTLY .infer = dtf_infer_same_reals, .flops = dtf_flops_transcendental
#define GELU_ATTRS .fields = gelu_fields, .params_size = sizeof(dtf_gelu_params)
#define GRADIENT_OF(op, operand) \
    op "Grad", "dy, " operand, "the gradient of " op, 2, 2, DTF_OP_INTERNAL, \
        .infer = dtf_infer_same_reals, .cut = dtf_cut_elementwise, .in_place = 3, .linear = 1

const dtf_op dtf_unary_ops[] = {
    {UNARY("Neg", "-x", derive_neg), .infer = infer_number, .linear = 1},
    {UNARY("Abs", "the absolute value", derive_abs), .infer = infer_number},
    {UNARY("Square", "x times x", derive_square), .infer = infer_number},
    {UNARY("Sqrt", "the square root", derive_sqrt), COSTLY},
    {UNARY("Rsqrt", "1 over the square root", derive_rsqrt), COSTLY},
    {UNARY("Exp", "e to the power x", derive_exp), COSTLY},
    {UNARY("Log", "the natural logarithm", derive_log), COSTLY},
    {UNARY("Tanh", "the hyperbolic tangent", derive_tanh), COSTLY},
    {UNARY("Sigmoid", "1 / (1 + exp(-x))", derive_sigmoid), COSTLY},
    {UNARY("Relu", "the greater of x and 0", derive_relu), .infer = infer_number},
    {UNARY("Gelu", "x times the normal distribution function of x", derive_gelu), COSTLY, GELU_ATTRS},
    {UNARY("Erf", "the error function", derive_erf), COSTLY},
    {UNARY("Sin", "the sine", derive_sin), COSTLY},
    {UNARY("Cos", "the cosine", derive_cos), COSTLY},
    {UNARY("Atan", "the inverse tangent", derive_atan), COSTLY},
    {UNARY("Asin", "the inverse sine", derive_asin), COSTLY},
    {UNARY("Log1p", "log(1 + x)", derive_log1p), COSTLY},
    {UNARY("Expm1", "exp(x) - 1", derive_expm1), COSTLY},
    {UNARY("Floor", "x rounded down", NULL), .infer = dtf_infer_same_reals},
    {UNARY("Round", "the nearest whole number, or of two the even one", NULL), .infer = dtf_infer_same_reals},
    {UNARY("Cast", "x in another dtype", derive_cast), .fields = cast_fields, .params_size = sizeof(cast_params),
     .infer = infer_cast},
    {GRADIENT_OF("Abs", "x")},
    {GRADIENT_OF("Square", "x")},
    {GRADIENT_OF("Sqrt", "y")},
    {GRADIENT_OF("Rsqrt", "y")},
    {GRADIENT_OF("Tanh", "y")},
    {GRADIENT_OF("Sigmoid", "y")},
    {GRADIENT_OF("Relu", "y")},
    {GRADIENT_OF("Gelu", "x"), .flops = dtf_flops_transcendental, GELU_ATTRS},
    {GRADIENT_OF("Erf", "x"), .flops = dtf_flops_transcendental},
    {GRADIENT_OF("Atan", "x")},
    {GRADIENT_OF("Asin", "x"), .flops = dtf_flops_transcendental},
    {GRADIENT_OF("Log1p", "x")},
    {GRADIENT_OF("Expm1", "x"), .flops = dtf_flops_transcendental},
    {0},
};
