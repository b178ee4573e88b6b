#include "ops/unary.h"

#include "cpu/copy.h"
#include "cpu/functions.h"
#include "cpu/map.h"

#define REAL_FUNCTION(name, expression) \
    DTF_MAP1(name##_f32, float, float, expression) \
    DTF_MAP_KERNEL(run_##name, DTF_MAP_COSTLY, name##_f32)

// The expression is of dy and of v, the forward op's input or output.
#define GRADIENT(name, cost, expression) \
    DTF_INLINE float name##_gradient(float dy, float v) { \
        return expression; \
    } \
    DTF_MAP2(name##_grad_f32, float, float, name##_gradient(x, y)) \
    DTF_MAP_KERNEL(run_##name##_grad, cost, name##_grad_f32)

// Angles that are too big for the vector loop are rare, and the only results beyond 1.
#define WAVE(name, lead) \
    DTF_MAP1(name##_within_reach, float, float, dtf_sine_within_reach(x, lead)) \
    static void name##_f32(void *out, const void *const *in, int64_t count) { \
        name##_within_reach(out, in, count); \
        finish_wave(out, count, name); \
    } \
    DTF_MAP_KERNEL(run_##name, DTF_MAP_COSTLY, name##_f32)

DTF_VECTORIZED(void, finish_wave, (float *results, int64_t count, double (*wave)(double)), (results, count, wave)) {
    int unfinished = 0;
    for (int64_t i = 0; i < count; i++)
        unfinished |= fabsf(results[i]) > DTF_SINE_REACH;
    for (int64_t i = 0; unfinished && i < count; i++)
        if (fabsf(results[i]) > DTF_SINE_REACH)
            results[i] = (float)wave(results[i]);
}

#define CASTS_FROM(name, Type) \
    DTF_MAP1(name##_to_f32, float, Type, x) \
    DTF_MAP1(name##_to_bool, uint8_t, Type, x != 0)

// Beyond an integer type's range a float becomes the nearest value that it has, and NaN becomes 0.
DTF_INLINE float within(float x, float low, float high) {
    return dtf_choose(x == x, dtf_clamp(x, low, high), 0);
}

// clang-format off
DTF_MAP_WRAPPING(DTF_MAP1, neg, -x)
DTF_MAP_KERNEL(run_neg, DTF_MAP_CHEAP, DTF_NUMBER_LOOPS(neg))

DTF_MAP_WRAPPING(DTF_MAP1, square, x * x)
DTF_MAP_KERNEL(run_square, DTF_MAP_CHEAP, DTF_NUMBER_LOOPS(square))

DTF_MAP1(abs_f32, float, float, fabsf(x))
DTF_MAP_SIGNED_INTEGERS(DTF_MAP1, abs, x > 0 ? (uint64_t)x : -(uint64_t)x)
DTF_MAP_KERNEL(run_abs, DTF_MAP_CHEAP, DTF_NUMBER_LOOPS(abs))

DTF_MAP1(relu_f32, float, float, x < 0 ? 0 : x)
DTF_MAP_SIGNED_INTEGERS(DTF_MAP1, relu, x > 0 ? x : 0)
DTF_MAP_KERNEL(run_relu, DTF_MAP_CHEAP, DTF_NUMBER_LOOPS(relu))

REAL_FUNCTION(sqrt, sqrtf(x))
REAL_FUNCTION(rsqrt, 1 / sqrtf(x))
REAL_FUNCTION(exp, dtf_exp(x))
REAL_FUNCTION(log, dtf_log(x))
REAL_FUNCTION(tanh, dtf_tanh(x))
REAL_FUNCTION(sigmoid, dtf_sigmoid(x))
REAL_FUNCTION(exact_gelu, dtf_gelu(x))
REAL_FUNCTION(tanh_gelu, dtf_tanh_gelu(x))
REAL_FUNCTION(erf, dtf_erf(x))
REAL_FUNCTION(atan, dtf_atan(x))
REAL_FUNCTION(asin, dtf_asin(x))
REAL_FUNCTION(log1p, dtf_log1p_anywhere(x))
REAL_FUNCTION(expm1, dtf_expm1(x))
WAVE(sin, 0)
WAVE(cos, 0.5)

DTF_MAP1(floor_f32, float, float, floorf(x))
DTF_MAP_KERNEL(run_floor, DTF_MAP_CHEAP, floor_f32)

DTF_MAP1(round_f32, float, float, rintf(x))
DTF_MAP_KERNEL(run_round, DTF_MAP_CHEAP, round_f32)

GRADIENT(abs, DTF_MAP_CHEAP, dy * (v > 0 ? 1 : v < 0 ? -1 : v))
GRADIENT(square, DTF_MAP_CHEAP, dy * (2 * v))
GRADIENT(sqrt, DTF_MAP_CHEAP, dtf_choose(dy == 0, 0, 0.5F * dy / v))
GRADIENT(rsqrt, DTF_MAP_CHEAP, dtf_choose(dy == 0, 0, -0.5F * dy * v * v * v))
GRADIENT(tanh, DTF_MAP_CHEAP, dy * (1 - v * v))
GRADIENT(sigmoid, DTF_MAP_CHEAP, dy * v * (1 - v))
GRADIENT(relu, DTF_MAP_CHEAP, v > 0 ? dy : 0)
GRADIENT(exact_gelu, DTF_MAP_COSTLY, dy * dtf_gelu_slope(v))
GRADIENT(tanh_gelu, DTF_MAP_COSTLY, dy * dtf_tanh_gelu_slope(v))
GRADIENT(erf, DTF_MAP_COSTLY, dy * dtf_erf_slope(v))
GRADIENT(atan, DTF_MAP_CHEAP, dy / (1 + v * v))
GRADIENT(asin, DTF_MAP_COSTLY, dy / sqrtf((1 - v) * (1 + v)))
GRADIENT(log1p, DTF_MAP_CHEAP, dy / (1 + v))
GRADIENT(expm1, DTF_MAP_COSTLY, dy * dtf_exp(v))

DTF_MAP1(f32_to_i32, int32_t, float, x >= 0x1p31F ? INT32_MAX : (int32_t)within(x, -0x1p31F, 0x1.fffffep30F))
DTF_MAP1(f32_to_i64, int64_t, float, x >= 0x1p63F ? INT64_MAX : (int64_t)within(x, -0x1p63F, 0x1.fffffep62F))
DTF_MAP1(f32_to_u8, uint8_t, float, within(x, 0, UINT8_MAX))
DTF_MAP1(f32_to_bool, uint8_t, float, x != 0)
CASTS_FROM(i32, int32_t)
DTF_MAP1(i32_to_i64, int64_t, int32_t, x)
DTF_MAP1(i32_to_u8, uint8_t, int32_t, x)
CASTS_FROM(i64, int64_t)
DTF_MAP1(i64_to_i32, int32_t, int64_t, x)
DTF_MAP1(i64_to_u8, uint8_t, int64_t, x)
CASTS_FROM(u8, uint8_t)
DTF_MAP1(u8_to_i32, int32_t, uint8_t, x)
DTF_MAP1(u8_to_i64, int64_t, uint8_t, x)
// clang-format on

static bool is_approximate(const dtf_call *call) {
    return ((const dtf_gelu_params *)call->params)->approximate;
}

static dtf_status run_gelu(dtf_call *call) {
    return is_approximate(call) ? run_tanh_gelu(call) : run_exact_gelu(call);
}

static dtf_status run_gelu_grad(dtf_call *call) {
    return is_approximate(call) ? run_tanh_gelu_grad(call) : run_exact_gelu_grad(call);
}

static dtf_status run_cast(dtf_call *call) {
    // From a row's dtype to a column's. NULL where the bytes stay as they are.
    static dtf_map_fn *const loops[DTF_STRING][DTF_STRING] = {
        [DTF_FLOAT32] = {NULL, f32_to_i32, f32_to_i64, f32_to_u8, f32_to_bool},
        [DTF_INT32] = {i32_to_f32, NULL, i32_to_i64, i32_to_u8, i32_to_bool},
        [DTF_INT64] = {i64_to_f32, i64_to_i32, NULL, i64_to_u8, i64_to_bool},
        [DTF_UINT8] = {u8_to_f32, u8_to_i32, u8_to_i64, NULL, u8_to_bool},
        [DTF_BOOL] = {u8_to_f32, u8_to_i32, u8_to_i64, NULL, NULL},
    };
    const dtf_tensor *x = call->inputs, *y = call->outputs;
    dtf_map_fn *loop = loops[x->spec.dtype][y->spec.dtype];
    if (loop)
        dtf_cpu_map(call->team, loop, DTF_MAP_CHEAP, x, 1, y);
    else
        dtf_cpu_copy(call->team, y->data, x->data, dtf_spec_bytes(&y->spec));
    return DTF_OK;
}

const dtf_kernel dtf_cpu_unary_kernels[] = {
    {"Neg", .run = run_neg},
    {"Abs", .run = run_abs},
    {"Square", .run = run_square},
    {"Sqrt", .run = run_sqrt},
    {"Rsqrt", .run = run_rsqrt},
    {"Exp", .run = run_exp},
    {"Log", .run = run_log},
    {"Tanh", .run = run_tanh},
    {"Sigmoid", .run = run_sigmoid},
    {"Relu", .run = run_relu},
    {"Gelu", .run = run_gelu},
    {"Erf", .run = run_erf},
    {"Atan", .run = run_atan},
    {"Asin", .run = run_asin},
    {"Log1p", .run = run_log1p},
    {"Expm1", .run = run_expm1},
    {"Sin", .run = run_sin},
    {"Cos", .run = run_cos},
    {"Floor", .run = run_floor},
    {"Round", .run = run_round},
    {"Cast", .run = run_cast},
    {"AbsGrad", .run = run_abs_grad},
    {"SquareGrad", .run = run_square_grad},
    {"SqrtGrad", .run = run_sqrt_grad},
    {"RsqrtGrad", .run = run_rsqrt_grad},
    {"TanhGrad", .run = run_tanh_grad},
    {"SigmoidGrad", .run = run_sigmoid_grad},
    {"ReluGrad", .run = run_relu_grad},
    {"GeluGrad", .run = run_gelu_grad},
    {"ErfGrad", .run = run_erf_grad},
    {"AtanGrad", .run = run_atan_grad},
    {"AsinGrad", .run = run_asin_grad},
    {"Log1pGrad", .run = run_log1p_grad},
    {"Expm1Grad", .run = run_expm1_grad},
    {0},
};

const dtf_named_loop dtf_cpu_unary_loops[] = {
    {"Neg", neg_f32, DTF_MAP_CHEAP},
    {"Abs", abs_f32, DTF_MAP_CHEAP},
    {"Square", square_f32, DTF_MAP_CHEAP},
    {"Relu", relu_f32, DTF_MAP_CHEAP},
    {"Sqrt", sqrt_f32, DTF_MAP_COSTLY},
    {"Rsqrt", rsqrt_f32, DTF_MAP_COSTLY},
    {"Exp", exp_f32, DTF_MAP_COSTLY},
    {"Log", log_f32, DTF_MAP_COSTLY},
    {"Tanh", tanh_f32, DTF_MAP_COSTLY},
    {"Sigmoid", sigmoid_f32, DTF_MAP_COSTLY},
    {"Gelu", exact_gelu_f32, DTF_MAP_COSTLY},
    {"TanhGelu", tanh_gelu_f32, DTF_MAP_COSTLY},
    {"Erf", erf_f32, DTF_MAP_COSTLY},
    {"Atan", atan_f32, DTF_MAP_COSTLY},
    {"Asin", asin_f32, DTF_MAP_COSTLY},
    {"Log1p", log1p_f32, DTF_MAP_COSTLY},
    {"Expm1", expm1_f32, DTF_MAP_COSTLY},
    {"Sin", sin_f32, DTF_MAP_COSTLY},
    {"Cos", cos_f32, DTF_MAP_COSTLY},
    {"Floor", floor_f32, DTF_MAP_CHEAP},
    {"Round", round_f32, DTF_MAP_CHEAP},
    {"AbsGrad", abs_grad_f32, DTF_MAP_CHEAP},
    {"SquareGrad", square_grad_f32, DTF_MAP_CHEAP},
    {"SqrtGrad", sqrt_grad_f32, DTF_MAP_CHEAP},
    {"RsqrtGrad", rsqrt_grad_f32, DTF_MAP_CHEAP},
    {"TanhGrad", tanh_grad_f32, DTF_MAP_CHEAP},
    {"SigmoidGrad", sigmoid_grad_f32, DTF_MAP_CHEAP},
    {"ReluGrad", relu_grad_f32, DTF_MAP_CHEAP},
    {"GeluGrad", exact_gelu_grad_f32, DTF_MAP_COSTLY},
    {"TanhGeluGrad", tanh_gelu_grad_f32, DTF_MAP_COSTLY},
    {"ErfGrad", erf_grad_f32, DTF_MAP_COSTLY},
    {"AtanGrad", atan_grad_f32, DTF_MAP_CHEAP},
    {"AsinGrad", asin_grad_f32, DTF_MAP_COSTLY},
    {"Log1pGrad", log1p_grad_f32, DTF_MAP_CHEAP},
    {"Expm1Grad", expm1_grad_f32, DTF_MAP_COSTLY},
    {0},
};
