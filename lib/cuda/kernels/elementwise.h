// Kernels that compute each element by itself. All threads take the same branch, so a choice of function at run time
// costs little beside the memory's time, and a few kernels serve for a hundred.
#pragma once

#include "cuda/kernels/body.h"
#include "ops/bfloat16.h"
#include "ops/labels.h"
#include "ops/unary.h"

// Functions of x, y and z. For a gradient, x is dy and y is the forward op's input or output.
typedef enum {
    DTF_GPU_SAME,
    DTF_GPU_NEG,
    DTF_GPU_ABS,
    DTF_GPU_SQUARE,
    DTF_GPU_RELU,
    DTF_GPU_FLOOR,
    DTF_GPU_ROUND,
    DTF_GPU_ADD,
    DTF_GPU_SUB,
    DTF_GPU_MUL,
    DTF_GPU_SCALE_SLOPE,
    DTF_GPU_MAXIMUM,
    DTF_GPU_MINIMUM,
    DTF_GPU_SQUARED_DIFFERENCE,
    DTF_GPU_EQUAL,
    DTF_GPU_GREATER,
    DTF_GPU_LESS,
    DTF_GPU_SELECT,
    DTF_GPU_CAST,
    DTF_GPU_ABS_GRAD,
    DTF_GPU_SQUARE_GRAD,
    DTF_GPU_RSQRT_GRAD,
    DTF_GPU_TANH_GRAD,
    DTF_GPU_SIGMOID_GRAD,
    DTF_GPU_RELU_GRAD,

    // Those above take an instruction or two, and these many.
    DTF_GPU_FIRST_COSTLY,
    DTF_GPU_POW = DTF_GPU_FIRST_COSTLY,
    DTF_GPU_SQRT,
    DTF_GPU_RSQRT,
    DTF_GPU_EXP,
    DTF_GPU_LOG,
    DTF_GPU_TANH,
    DTF_GPU_SIGMOID,
    DTF_GPU_GELU,
    DTF_GPU_SIGMOID_ENTROPY,
    DTF_GPU_SIGMOID_ENTROPY_GRAD,
    DTF_GPU_GELU_GRAD,
    DTF_GPU_DIV,
    DTF_GPU_SHARE,
    DTF_GPU_SQRT_GRAD,
    DTF_GPU_DIV_BY_CONSTANT,
    DTF_GPU_TRUNCATE_DIV,
    DTF_GPU_TANH_GELU,
    DTF_GPU_ERF,
    DTF_GPU_ATAN,
    DTF_GPU_ASIN,
    DTF_GPU_LOG1P,
    DTF_GPU_EXPM1,
    DTF_GPU_TANH_GELU_GRAD,
    DTF_GPU_ERF_GRAD,
    DTF_GPU_ATAN_GRAD,
    DTF_GPU_ASIN_GRAD,
    DTF_GPU_LOG1P_GRAD,
    DTF_GPU_EXPM1_GRAD,

    // These need more registers than the rest, so map_others has them, and map_reals keeps its threads.
    DTF_GPU_FIRST_BULKY,
    DTF_GPU_SIN = DTF_GPU_FIRST_BULKY,
    DTF_GPU_COS,
    DTF_GPU_REMAINDER,
} dtf_gpu_function;

// A weight of 0 takes nothing from an infinite logit.
DTF_GPU_INLINE float dtf_gpu_sigmoid_loss(float logit, float label) {
    const float weight = logit < 0 ? -label : 1 - label;
    return (weight == 0 ? 0 : logit * weight) + log1pf(expf(-fabsf(logit)));
}

DTF_GPU_INLINE float dtf_gpu_sigmoid(float x) {
    const float small = expf(-fabsf(x));
    return (x >= 0 ? 1 : small) / (1 + small);
}

// The normal distribution's share below x.
DTF_GPU_INLINE float dtf_gpu_normal_share(float x) {
    return 0.5f * erfcf(-x * (float)M_SQRT1_2);
}

DTF_GPU_INLINE float dtf_gpu_normal_density(float x) {
    return expf(-0.5f * x * x) * (float)(M_2_SQRTPI * M_SQRT1_2 / 2);
}

// For the tanh form of Gelu, x held at where the sigmoid is 0 or 1, so that no infinity meets a 0.
DTF_GPU_INLINE float dtf_gpu_gelu_argument(float x) {
    return fabsf(x) > 11 ? copysignf(11, x) : x;
}

DTF_GPU_INLINE float dtf_gpu_tanh_gelu(float x) {
    const float held = dtf_gpu_gelu_argument(x);
    return (x < 0 ? held : x) * dtf_gpu_sigmoid(held * ((float)DTF_GELU_LINEAR + (float)DTF_GELU_CUBIC * held * held));
}

DTF_GPU_INLINE float dtf_gpu_tanh_gelu_slope(float x) {
    const float held = dtf_gpu_gelu_argument(x), bend = (float)DTF_GELU_CUBIC * held * held;
    const float logit = held * ((float)DTF_GELU_LINEAR + bend);
    return dtf_gpu_sigmoid(logit) * (1 + held * ((float)DTF_GELU_LINEAR + 3 * bend) * dtf_gpu_sigmoid(-logit));
}

// clang-format off
DTF_GPU_INLINE float dtf_gpu_cheap_function(int function, float x, float y) {
    switch (function) {
    case DTF_GPU_NEG: return -x;
    case DTF_GPU_ABS: return fabsf(x);
    case DTF_GPU_SQUARE: return x * x;
    case DTF_GPU_RELU: return x < 0 ? 0 : x;
    case DTF_GPU_FLOOR: return floorf(x);
    case DTF_GPU_ROUND: return rintf(x);
    case DTF_GPU_ADD: return x + y;
    case DTF_GPU_SUB: return x - y;
    case DTF_GPU_MUL: return x * y;
    case DTF_GPU_SCALE_SLOPE: return x == 0 && isnan(y) ? x : x * y;
    case DTF_GPU_MAXIMUM: return x > y || isnan(x) ? x : y;
    case DTF_GPU_MINIMUM: return x < y || isnan(x) ? x : y;
    case DTF_GPU_SQUARED_DIFFERENCE: return (x - y) * (x - y);
    case DTF_GPU_EQUAL: return x == y ? 1.0f : 0.0f;
    case DTF_GPU_ABS_GRAD: return x * (y > 0 ? 1 : y < 0 ? -1 : y);
    case DTF_GPU_SQUARE_GRAD: return x * (2 * y);
    case DTF_GPU_RSQRT_GRAD: return x == 0 ? 0 : -0.5f * x * y * y * y;
    case DTF_GPU_TANH_GRAD: return x * (1 - y * y);
    case DTF_GPU_SIGMOID_GRAD: return x * y * (1 - y);
    case DTF_GPU_RELU_GRAD: return y > 0 ? x : 0;
    default: return x;
    }
}

DTF_GPU_INLINE float dtf_gpu_real_function(int function, float x, float y, float z, float constant) {
    switch (function) {
    case DTF_GPU_POW: return powf(x, y);
    case DTF_GPU_SQRT: return sqrtf(x);
    case DTF_GPU_RSQRT: return 1 / sqrtf(x);
    case DTF_GPU_EXP: return expf(x);
    case DTF_GPU_LOG: return logf(x);
    case DTF_GPU_TANH: return tanhf(x);
    case DTF_GPU_SIGMOID: return dtf_gpu_sigmoid(x);
    case DTF_GPU_GELU: return x * dtf_gpu_normal_share(x);
    case DTF_GPU_SIGMOID_ENTROPY: return dtf_gpu_sigmoid_loss(x, y);
    case DTF_GPU_SIGMOID_ENTROPY_GRAD: return x * (dtf_gpu_sigmoid(y) - z);
    case DTF_GPU_GELU_GRAD: return x * (dtf_gpu_normal_share(y) + y * dtf_gpu_normal_density(y));
    case DTF_GPU_DIV: return x / y;
    case DTF_GPU_SHARE: return x / y * z;
    case DTF_GPU_SQRT_GRAD: return x == 0 ? 0 : 0.5f * x / y;
    case DTF_GPU_DIV_BY_CONSTANT: return x / constant;
    case DTF_GPU_TANH_GELU: return dtf_gpu_tanh_gelu(x);
    case DTF_GPU_ERF: return erff(x);
    case DTF_GPU_ATAN: return atanf(x);
    case DTF_GPU_ASIN: return asinf(x);
    case DTF_GPU_LOG1P: return log1pf(x);
    case DTF_GPU_EXPM1: return expm1f(x);
    case DTF_GPU_TANH_GELU_GRAD: return x * dtf_gpu_tanh_gelu_slope(y);
    case DTF_GPU_ERF_GRAD: return x * ((float)M_2_SQRTPI * expf(-y * y));
    case DTF_GPU_ATAN_GRAD: return x / (1 + y * y);
    case DTF_GPU_ASIN_GRAD: return x / sqrtf((1 - y) * (1 + y));
    case DTF_GPU_LOG1P_GRAD: return x / (1 + y);
    case DTF_GPU_EXPM1_GRAD: return x * expf(y);
    default: return dtf_gpu_cheap_function(function, x, y);
    }
}
// clang-format on

DTF_GPU_INLINE uint64_t dtf_gpu_whole_power(uint64_t base, uint64_t exponent) {
    uint64_t power = 1;
    for (; exponent; exponent >>= 1, base *= base)
        power *= exponent & 1 ? base : 1;
    return power;
}

// Arithmetic is unsigned, so that it wraps, and its low bits are right for a narrower dtype.
// clang-format off
DTF_GPU_INLINE uint64_t dtf_gpu_whole_function(int function, int64_t x, int64_t y, int64_t z) {
    const uint64_t u = (uint64_t)x, v = (uint64_t)y;
    switch (function) {
    case DTF_GPU_NEG: return 0 - u;
    case DTF_GPU_ABS: return x > 0 ? u : 0 - u;
    case DTF_GPU_SQUARE: return u * u;
    case DTF_GPU_RELU: return x > 0 ? u : 0;
    case DTF_GPU_ADD: return u + v;
    case DTF_GPU_SUB: return u - v;
    case DTF_GPU_MUL: return u * v;
    case DTF_GPU_TRUNCATE_DIV: return y == 0 ? 0 : y == -1 ? 0 - u : (uint64_t)(x / y);
    case DTF_GPU_POW: return dtf_gpu_whole_power(u, v);
    case DTF_GPU_MAXIMUM: return x > y ? u : v;
    case DTF_GPU_MINIMUM: return x < y ? u : v;
    case DTF_GPU_SQUARED_DIFFERENCE: return (u - v) * (u - v);
    case DTF_GPU_EQUAL: return x == y;
    case DTF_GPU_GREATER: return x > y;
    case DTF_GPU_LESS: return x < y;
    case DTF_GPU_SELECT: return x ? v : (uint64_t)z;
    default: return u;
    }
}
// clang-format on

// Beyond the dtype's range a float becomes the nearest value that it has, and NaN becomes 0.
DTF_GPU_INLINE int64_t dtf_gpu_real_to_whole(float x, int64_t dtype) {
    if (dtype == DTF_BOOL)
        return x != 0;
    const int64_t highest = dtype == DTF_INT64 ? INT64_MAX : dtype == DTF_INT32 ? INT32_MAX : UINT8_MAX;
    const int64_t lowest = dtype == DTF_UINT8 ? 0 : -highest - 1;
    return isnan(x) ? 0 : x >= (float)highest ? highest : x <= (float)lowest ? lowest : (int64_t)x;
}

typedef struct {
    int64_t count;
    int32_t function;
    float constant;
    dtf_gpu_array out, in[DTF_GPU_OPERANDS]; // inputs that the function lacks have no data
    dtf_gpu_walk walk;
} dtf_gpu_map_reals_args, dtf_gpu_map_quads_args, dtf_gpu_map_others_args;

// For when every tensor is float32.
DTF_GPU_INLINE void dtf_gpu_map_reals(const dtf_gpu_map_reals_args *a, int64_t item) {
    const dtf_gpu_offsets at = dtf_gpu_locate(&a->walk, item);
    const float x = dtf_gpu_real_at(&a->in[0], at.of[0]);
    const float y = a->in[1].data ? dtf_gpu_real_at(&a->in[1], at.of[1]) : 0;
    const float z = a->in[2].data ? dtf_gpu_real_at(&a->in[2], at.of[2]) : 0;
    ((float *)a->out.data)[item] = dtf_gpu_real_function(a->function, x, y, z, a->constant);
}

typedef struct __attribute__((aligned(16))) {
    float a, b, c, d;
} dtf_gpu_quad;

DTF_GPU_INLINE dtf_gpu_quad dtf_gpu_quad_at(const dtf_gpu_map_quads_args *a, int input, int64_t index) {
    if (a->walk.axes[a->walk.rank - 1].strides[input])
        return *(const dtf_gpu_quad *)((const float *)a->in[input].data + index);
    const float x = a->in[input].data ? dtf_gpu_real_at(&a->in[input], index) : 0;
    const dtf_gpu_quad repeated = {x, x, x, x};
    return repeated;
}

// For a cheap function an item is four adjacent elements, since with one too few reads would be under way at a time.
DTF_GPU_INLINE void dtf_gpu_map_quads(const dtf_gpu_map_quads_args *a, int64_t item) {
    const dtf_gpu_offsets at = dtf_gpu_locate(&a->walk, item);
    const dtf_gpu_quad x = dtf_gpu_quad_at(a, 0, at.of[0]), y = dtf_gpu_quad_at(a, 1, at.of[1]);
    const int function = a->function;
    const dtf_gpu_quad result = {dtf_gpu_cheap_function(function, x.a, y.a), dtf_gpu_cheap_function(function, x.b, y.b),
                                 dtf_gpu_cheap_function(function, x.c, y.c),
                                 dtf_gpu_cheap_function(function, x.d, y.d)};
    ((dtf_gpu_quad *)a->out.data)[item] = result;
}

DTF_GPU_INLINE uint64_t dtf_gpu_cast(const dtf_gpu_array *in, int64_t index, int64_t dtype) {
    if (in->dtype == DTF_FLOAT32)
        return (uint64_t)dtf_gpu_real_to_whole(dtf_gpu_real_at(in, index), dtype);
    const int64_t x = dtf_gpu_whole_at(in, index);
    return dtype == DTF_FLOAT32 ? dtf_gpu_bits_of((float)x) : dtype == DTF_BOOL ? (uint64_t)(x != 0) : (uint64_t)x;
}

DTF_GPU_INLINE void dtf_gpu_map_others(const dtf_gpu_map_others_args *a, int64_t item) {
    const dtf_gpu_offsets at = dtf_gpu_locate(&a->walk, item);
    uint64_t result;
    if (a->function == DTF_GPU_CAST) {
        result = dtf_gpu_cast(&a->in[0], at.of[0], a->out.dtype);
    } else if (a->function >= DTF_GPU_FIRST_BULKY) {
        const float x = dtf_gpu_real_at(&a->in[0], at.of[0]);
        const float y = a->in[1].data ? dtf_gpu_real_at(&a->in[1], at.of[1]) : 0;
        result = dtf_gpu_bits_of(a->function == DTF_GPU_SIN   ? sinf(x)
                                 : a->function == DTF_GPU_COS ? cosf(x)
                                                              : fmodf(x, y));
    } else if (a->in[0].dtype == DTF_FLOAT32) {
        const float x = dtf_gpu_real_at(&a->in[0], at.of[0]), y = dtf_gpu_real_at(&a->in[1], at.of[1]);
        result = a->function == DTF_GPU_EQUAL ? x == y : a->function == DTF_GPU_GREATER ? x > y : x < y;
    } else {
        result = dtf_gpu_whole_function(a->function, dtf_gpu_whole_at(&a->in[0], at.of[0]),
                                        a->in[1].data ? dtf_gpu_whole_at(&a->in[1], at.of[1]) : 0,
                                        a->in[2].data ? dtf_gpu_whole_at(&a->in[2], at.of[2]) : 0);
    }
    dtf_gpu_set_whole(&a->out, item, result);
}

typedef struct {
    int64_t count;
    dtf_gpu_array out;
    dtf_gpu_parts terms;
} dtf_gpu_add_all_args;

DTF_GPU_INLINE void dtf_gpu_add_all(const dtf_gpu_add_all_args *a, int64_t item) {
    if (a->out.dtype == DTF_FLOAT32) {
        ((float *)a->out.data)[item] = dtf_gpu_sum_parts(&a->terms, item);
        return;
    }
    uint64_t sum = 0;
    for (int64_t i = 0; i < a->terms.count; i++) {
        const dtf_gpu_array term = {dtf_gpu_part_at(&a->terms, i).data, a->out.dtype};
        sum += (uint64_t)dtf_gpu_whole_at(&term, item);
    }
    dtf_gpu_set_whole(&a->out, item, sum);
}

typedef struct {
    int64_t count, kind, limit;
    dtf_gpu_array integers;
    uint8_t *marks;
    dtf_gpu_fault_sink faults;
} dtf_gpu_check_range_args;

DTF_GPU_INLINE void dtf_gpu_check_range(const dtf_gpu_check_range_args *a, int64_t item) {
    const int64_t value = dtf_gpu_whole_at(&a->integers, item);
    if (dtf_gpu_check(&a->faults, (int32_t)a->kind, value, a->limit) && a->marks)
        a->marks[value] = 1;
}

typedef struct {
    int64_t count;
    dtf_gpu_array labels;
    dtf_gpu_fault_sink faults;
} dtf_gpu_check_labels_args;

DTF_GPU_INLINE void dtf_gpu_check_labels(const dtf_gpu_check_labels_args *a, int64_t item) {
    const float label = dtf_gpu_real_at(&a->labels, item);
    if (!(label >= -DTF_LABEL_SLACK && label <= 1 + DTF_LABEL_SLACK))
        dtf_gpu_report(&a->faults, DTF_GPU_BAD_LABEL, dtf_gpu_bits_of(label), 0);
}

// The halves are aligned only as bytes.
typedef struct {
    int64_t count;
    uint32_t *wide;
    uint8_t *halves;
} dtf_gpu_to_bfloat16_args, dtf_gpu_from_bfloat16_args;

DTF_GPU_INLINE void dtf_gpu_to_bfloat16(const dtf_gpu_to_bfloat16_args *a, int64_t item) {
    const uint16_t half = dtf_round_to_bfloat16(a->wide[item]);
    a->halves[2 * item] = (uint8_t)half;
    a->halves[2 * item + 1] = (uint8_t)(half >> 8);
}

DTF_GPU_INLINE void dtf_gpu_from_bfloat16(const dtf_gpu_from_bfloat16_args *a, int64_t item) {
    a->wide[item] = (uint32_t)a->halves[2 * item] << 16 | (uint32_t)a->halves[2 * item + 1] << 24;
}
