// Functions of a float without branches or calls, so that the loops around them vectorize. NaN passes through each.
#pragma once

#include <float.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

#include "cpu/simd.h"
#include "ops/unary.h"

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

// The same bits, for x up to 0. It gets to 0 without an underflow, which is slow, and which masked logits are full of.
DTF_INLINE float dtf_exp_of_negative(float x) {
    int vanishes = x < DTF_EXP_LOWEST;
    return dtf_choose(vanishes, 0, dtf_exp_join(dtf_exp_split(dtf_choose(vanishes, 0, x), 0)));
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

// The same for any x.
DTF_INLINE float dtf_log1p_anywhere(float x) {
    return copysignf(dtf_choose(x == -1, INFINITY, dtf_choose(x == INFINITY, x, dtf_log1p(x))), x);
}

// exp(x) - 1. Where the 1 no longer matters, 2^power may overflow by itself.
DTF_INLINE float dtf_expm1(float x) {
    dtf_exp_parts parts = dtf_exp_split(dtf_clamp(x, -20, DTF_EXP_HIGHEST), 0);
    float scale = dtf_power_of_two(parts.power);
    return copysignf(dtf_choose(x > 20, dtf_exp_join(parts), scale * parts.excess + (scale - 1)), x);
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

// exp(-rate x²), for a rate that is a power of two, and 0 from `vanishes` on. Squaring x in two parts keeps the
// exponent's rounding out of the result.
DTF_INLINE float dtf_bell_at_rate(float x, float rate, float vanishes) {
    float size = dtf_choose(fabsf(x) > vanishes, vanishes, fabsf(x));
    float high = dtf_float_of_bits(dtf_bits_of_float(size) & 0xfffff000);
    float bell = dtf_exp_join(dtf_exp_split(-rate * high * high, -rate * (size - high) * (size + high)));
    return dtf_choose(size == vanishes, 0, bell);
}

DTF_INLINE float dtf_bell(float x) {
    return dtf_bell_at_rate(x, 0.5F, 14.4F);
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

// For the tanh form of Gelu: |x|, held at where `small` becomes 0, and exp(-|the sigmoid's argument|).
typedef struct {
    float size, small;
} dtf_gelu_tail;

DTF_INLINE dtf_gelu_tail dtf_tanh_gelu_tail(float x) {
    const float vanishes = 10.7F;
    float size = dtf_choose(fabsf(x) > vanishes, vanishes, fabsf(x));
    float exponent = -size * ((float)DTF_GELU_LINEAR + (float)DTF_GELU_CUBIC * (size * size));
    return (dtf_gelu_tail){size, dtf_exp_join(dtf_exp_split(exponent, 0))};
}

DTF_INLINE float dtf_tanh_gelu(float x) {
    dtf_gelu_tail tail = dtf_tanh_gelu_tail(x);
    return dtf_choose(x < 0, -tail.size * tail.small, x) / (1 + tail.small);
}

DTF_INLINE float dtf_tanh_gelu_slope(float x) {
    dtf_gelu_tail tail = dtf_tanh_gelu_tail(x);
    float share = 1 / (1 + tail.small);
    float steepness = (float)DTF_GELU_LINEAR + (float)(3 * DTF_GELU_CUBIC) * (tail.size * tail.size);
    float at_negative = (1 - tail.size * steepness * share) * share * tail.small;
    return dtf_choose(x > 0, 1 - at_negative, at_negative);
}

// The polynomials from here on are least-squares fits, unless they are series.

// Beyond 1 the fit is of log(1 - erf), and beyond 4 the result is 1.
DTF_INLINE float dtf_erf(float x) {
    float size = dtf_choose(fabsf(x) > 4, 4, fabsf(x)), z = size * size, u = size - 1;
    float near = 7.91990169e-05F;
    near = near * z - 0.000803065428F;
    near = near * z + 0.0051907259F;
    near = near * z - 0.0268551242F;
    near = near * z + 0.112836182F;
    near = near * z - 0.376126289F;
    near = near * z + 0.128379166F;
    float far = 0.000163854973F;
    far = far * u - 0.00174594333F;
    far = far * u + 0.0097843837F;
    far = far * u - 0.0414377972F;
    far = far * u - 0.84313488F;
    far = far * u - 2.63896513F;
    far = far * u - 1.84960556F;
    dtf_exp_parts tail = dtf_exp_split(far, 0);
    return copysignf(dtf_choose(size < 1, size + size * near, 1 - (1 + tail.excess) * dtf_power_of_two(tail.power)), x);
}

DTF_INLINE float dtf_erf_slope(float x) {
    return (float)M_2_SQRTPI * dtf_bell_at_rate(x, 1, 10.2F);
}

// pi / 2 in two parts.
#define DTF_HALF_PI_HIGH ((float)M_PI_2)
#define DTF_HALF_PI_LOW ((float)(M_PI_2 - DTF_HALF_PI_HIGH))

// Beyond 1, by the angle of 1 / x.
DTF_INLINE float dtf_atan(float x) {
    float size = fabsf(x), t = dtf_choose(size > 1, 1 / size, size), z = t * t;
    float fit = 0.00289678201F;
    fit = fit * z - 0.0162714031F;
    fit = fit * z + 0.0430533662F;
    fit = fit * z - 0.0753864646F;
    fit = fit * z + 0.106595658F;
    fit = fit * z - 0.142093986F;
    fit = fit * z + 0.19993566F;
    fit = fit * z - 0.333331436F;
    float angle = t + t * z * fit;
    return copysignf(dtf_choose(size > 1, DTF_HALF_PI_HIGH - (angle - DTF_HALF_PI_LOW), angle), x);
}

// Beyond 1/2, by the sine of half the angle that is left to pi / 2.
DTF_INLINE float dtf_asin(float x) {
    float size = fabsf(x), z = dtf_choose(size > 0.5F, 0.5F * (1 - size), size * size);
    float t = dtf_choose(size > 0.5F, sqrtf(z), size);
    float fit = 0.0421625003F;
    fit = fit * z + 0.0241787955F;
    fit = fit * z + 0.0454714522F;
    fit = fit * z + 0.0749527663F;
    fit = fit * z + 0.166667536F;
    float angle = t + t * z * fit;
    return copysignf(dtf_choose(size > 0.5F, DTF_HALF_PI_HIGH - (2 * angle - DTF_HALF_PI_LOW), angle), x);
}

// Up to here, the multiples of the first of these two parts of pi are exact in double.
#define DTF_SINE_REACH 0x1p25F
#define DTF_PI_HIGH 0x1.921fb54p+1
#define DTF_PI_LOW 0x1.10b4611a62633p-29

// sin(x + lead pi), for a lead of 0 or 1/2. Beyond DTF_SINE_REACH it gives x, for the caller to finish.
DTF_INLINE float dtf_sine_within_reach(float x, double lead) {
    const double rounder = 0x1.8p52;
    int reached = fabsf(x) <= DTF_SINE_REACH;
    double angle = dtf_choose(reached, x, 0), half_turns = (angle * M_1_PI + lead + rounder) - rounder;
    double r = (angle - (half_turns - lead) * DTF_PI_HIGH) - (half_turns - lead) * DTF_PI_LOW, z = r * r;
    double series = 1.0 / 362880 + z * (-1.0 / 39916800 + z * (1.0 / 6227020800));
    series = 1 + z * (-1.0 / 6 + z * (1.0 / 120 + z * (-1.0 / 5040 + z * series)));
    uint32_t flip = (uint32_t)(int32_t)half_turns << 31;
    return dtf_choose(reached, dtf_float_of_bits(dtf_bits_of_float((float)(r * series)) ^ flip), x);
}
