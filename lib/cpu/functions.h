// Functions of a float without branches or calls, so that the loops around them vectorize. NaN passes through each.
#pragma once

#include <float.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

#include "cpu/simd.h"

DTF_INLINE uint32_t dtf_bits_of_float(float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

DTF_INLINE float dtf_float_of_bits(uint32_t bits) {
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

// As `?:`, for long chains of choices, which GCC would otherwise turn into branches that it cannot vectorize.
DTF_INLINE float dtf_choose(int condition, float yes, float no) {
    uint32_t mask = -(uint32_t)condition;
    return dtf_float_of_bits((dtf_bits_of_float(yes) & mask) | (dtf_bits_of_float(no) & ~mask));
}

DTF_INLINE float dtf_clamp(float x, float low, float high) {
    return dtf_choose(x < low, low, dtf_choose(x > high, high, x));
}

// ln 2 in two parts, the first so short that its multiples are exact.
#define DTF_LN2_HIGH 0x1.62e4p-1F
#define DTF_LN2_LOW 0x1.7f7d1cp-20F

// Outside this range exp is 0 or infinite.
#define DTF_EXP_LOWEST (-104.0F)
#define DTF_EXP_HIGHEST 89.0F

// exp(x) = 2^power (1 + excess)
typedef struct {
    int32_t power;
    float excess;
} dtf_exp_parts;

// For x = coarse + fine, where `coarse` lies within exp's range and `fine` is far below 1.
DTF_INLINE dtf_exp_parts dtf_exp_split(float coarse, float fine) {
    // Adding this leaves the nearest integer in the low bits.
    const float rounder = 0x1.8p23F;
    float rounded = coarse * (float)M_LOG2E + rounder, n = rounded - rounder;
    float r = (coarse - n * DTF_LN2_HIGH) - (n * DTF_LN2_LOW - fine);
    float series =
        1.0F / 2 + r * (1.0F / 6 + r * (1.0F / 24 + r * (1.0F / 120 + r * (1.0F / 720 + r * (1.0F / 5040)))));
    return (dtf_exp_parts){(int32_t)(dtf_bits_of_float(rounded) - dtf_bits_of_float(rounder)), r + r * r * series};
}

DTF_INLINE float dtf_power_of_two(int32_t power) {
    return dtf_float_of_bits(((uint32_t)power + 127) << 23);
}

// Scaling in two steps overflows and underflows at the right places.
DTF_INLINE float dtf_exp_join(dtf_exp_parts parts) {
    int32_t half = parts.power >> 1;
    return (1 + parts.excess) * dtf_power_of_two(half) * dtf_power_of_two(parts.power - half);
}

DTF_INLINE float dtf_exp(float x) {
    return dtf_exp_join(dtf_exp_split(dtf_clamp(x, DTF_EXP_LOWEST, DTF_EXP_HIGHEST), 0));
}

// x = 2^power (1 + excess), with 1 + excess between the square roots of 1/2 and 2.
typedef struct {
    float power, excess;
} dtf_log_parts;

DTF_INLINE dtf_log_parts dtf_log_split(float x) {
    uint32_t bits = dtf_bits_of_float(x * dtf_choose(x < FLT_MIN, 0x1p23F, 1));
    uint32_t exponent = (bits - dtf_bits_of_float((float)M_SQRT1_2)) & 0xff800000;
    float power = (float)((int32_t)exponent >> 23) - dtf_choose(x < FLT_MIN, 23, 0);
    return (dtf_log_parts){power, dtf_float_of_bits(bits - exponent) - 1};
}

// By the series of 2 atanh(s), where s = f / (2 + f).
DTF_INLINE float dtf_log(float x) {
    dtf_log_parts parts = dtf_log_split(x);
    float f = parts.excess, s = f / (2 + f), z = s * s;
    float tail = z * (2.0F / 3 + z * (2.0F / 5 + z * (2.0F / 7 + z * (2.0F / 9))));
    float y = parts.power * DTF_LN2_HIGH + (f - (s * (f - tail) - parts.power * DTF_LN2_LOW));
    y = x < INFINITY ? y : x;
    y = x < 0 ? NAN : y;
    return x == 0 ? -INFINITY : y;
}

// log(1 + x) for x from 0 to 1. The second term restores what rounding the sum lost.
DTF_INLINE float dtf_log1p(float x) {
    float sum = 1 + x;
    return dtf_log(sum) + (x - (sum - 1)) / sum;
}

// |x|^y. The logarithm is taken in double, since y magnifies its error.
DTF_INLINE float dtf_pow_magnitude(float x, float y) {
    float size = fabsf(x);
    dtf_log_parts parts = dtf_log_split(size);
    double s = parts.excess / (2.0 + parts.excess), z = s * s;
    double series = 2 + z * (2.0 / 3 + z * (2.0 / 5 + z * (2.0 / 7 + z * (2.0 / 9 + z * (2.0 / 11 + z * (2.0 / 13))))));
    float special = dtf_choose(size < INFINITY, dtf_choose(size == 0, -INFINITY, 0), size);
    double exponent = y * (parts.power * M_LN2 + s * series + special);
    float coarse = (float)exponent, fine = dtf_choose(fabsf(coarse) < -DTF_EXP_LOWEST, (float)(exponent - coarse), 0);
    float power = dtf_exp_join(dtf_exp_split(dtf_clamp(coarse, DTF_EXP_LOWEST, DTF_EXP_HIGHEST), fine));
    return dtf_choose((size == 1) & (y == y), 1, power);
}

// With the special cases of C's powf, so x^0 and 1^y are 1 even for NaN.
DTF_INLINE float dtf_pow(float x, float y) {
    // From 2^24 on, every float is an even integer.
    float small = dtf_choose(fabsf(y) < 0x1p24F, y, 0);
    int32_t whole = (int32_t)small;
    float size = dtf_pow_magnitude(x, y);
    float with_sign = dtf_float_of_bits(dtf_bits_of_float(size) | (dtf_bits_of_float(x) & (uint32_t)whole << 31));
    float root = dtf_choose((x < 0) & (x > -INFINITY), NAN, size);
    return dtf_choose((y == 0) | (x == 1), 1, dtf_choose(small == (float)whole, with_sign, root));
}

// From exp(2|x|) - 1, which keeps its precision near 0.
DTF_INLINE float dtf_tanh(float x) {
    float twice = 2 * fabsf(x);
    dtf_exp_parts parts = dtf_exp_split(dtf_choose(twice > 20, 20, twice), 0);
    float scale = dtf_power_of_two(parts.power), grown = scale * parts.excess + (scale - 1);
    return copysignf(grown / (grown + 2), x);
}

DTF_INLINE float dtf_sigmoid(float x) {
    float small = dtf_exp(-fabsf(x));
    return dtf_choose(x >= 0, 1, small) / (1 + small);
}

// exp(-x² / 2). Squaring x in two parts keeps the exponent's rounding out of the result.
DTF_INLINE float dtf_bell(float x) {
    const float vanishes = 14.4F;
    float size = dtf_choose(fabsf(x) > vanishes, vanishes, fabsf(x));
    float high = dtf_float_of_bits(dtf_bits_of_float(size) & 0xfffff000);
    float bell = dtf_exp_join(dtf_exp_split(-0.5F * high * high, -0.5F * (size - high) * (size + high)));
    return dtf_choose(size == vanishes, 0, bell);
}

// The normal distribution's tail beyond |x|, over dtf_bell(x). The polynomial is a least-squares fit.
DTF_INLINE float dtf_tail_over_bell(float x) {
    float t = 1 / (1 + 0.25F * fabsf(x)), u = t - 0.5F;
    float fit = 0.0256158318F;
    fit = fit * u - 0.049709294F;
    fit = fit * u - 0.0587394051F;
    fit = fit * u + 0.0603876747F;
    fit = fit * u + 0.241767809F;
    fit = fit * u + 0.373036325F;
    fit = fit * u + 0.387133718F;
    fit = fit * u + 0.303948402F;
    fit = fit * u + 0.188821301F;
    return t * fit;
}

// The bell is the last factor of a tiny result, so that nothing underflows before it does.
DTF_INLINE float dtf_gelu(float x) {
    float bell = dtf_bell(x), ratio = dtf_tail_over_bell(x);
    return x > 0 ? x * (1 - ratio * bell) : x * ratio * bell;
}

DTF_INLINE float dtf_gelu_slope(float x) {
    float bell = dtf_bell(x), tail = dtf_tail_over_bell(x) * bell;
    return (x > 0 ? 1 - tail : tail) + x * bell * (float)(M_2_SQRTPI * M_SQRT1_2 / 2);
}
