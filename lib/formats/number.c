#include "formats/number.h"

#include <float.h>
#include <math.h>
#include <string.h>
#if defined(__x86_64__)
#include <immintrin.h>
#endif

#include "base/memory.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tensors are written to files as they lie in memory");

const char *const dtf_number_names[] = {"bool",  "int8",   "uint8",   "int16",    "uint16",  "int32",   "uint32",
                                        "int64", "uint64", "float16", "bfloat16", "float32", "float64", NULL};

static inline float from_bfloat16(uint16_t bits) {
    uint32_t wide = (uint32_t)bits << 16;
    float value;
    memcpy(&value, &wide, sizeof value);
    return value;
}

// No step makes a denormal float32, so the result is the same on threads that flush those.
static inline float from_float16(uint16_t bits) {
    uint32_t exponent = bits >> 10 & 31, fraction = bits & 1023;
    uint32_t wide = (exponent == 31 ? 255 : exponent + 112) << 23 | fraction << 13;
    float value;
    memcpy(&value, &wide, sizeof value);
    if (exponent == 0)
        value = (float)fraction * 0x1p-24F;
    return bits >> 15 ? -value : value;
}

// What would be a denormal float32 is zero, as it is anyway on threads that flush those.
static inline double from_float64(double value) {
    return fabs(value) < FLT_MIN ? copysign(0, value) : value;
}

// Each type's name, how it is stored, and its value as an expression of the stored `x`.
#define EACH_TYPE(DO) \
    DO(BOOL, uint8_t, (uint8_t)(x != 0)) \
    DO(I8, int8_t, x) \
    DO(U8, uint8_t, x) \
    DO(I16, int16_t, x) \
    DO(U16, uint16_t, x) \
    DO(I32, int32_t, x) \
    DO(U32, uint32_t, x) \
    DO(I64, int64_t, x) \
    DO(U64, uint64_t, x) \
    DO(F16, uint16_t, from_float16(x)) \
    DO(BF16, uint16_t, from_bfloat16(x)) \
    DO(F32, float, x) \
    DO(F64, double, from_float64(x))

#define DEFINE_LOAD(name, stored, value) \
    static inline __attribute__((always_inline)) stored raw_##name(const void *numbers, int64_t i) { \
        stored x; \
        memcpy(&x, (const char *)numbers + i * (int64_t)sizeof x, sizeof x); \
        return x; \
    }
EACH_TYPE (DEFINE_LOAD)

    size_t dtf_number_size(dtf_number_type type) {
#define SIZE(name, stored, value) [DTF_NUMBER_##name] = sizeof(stored),
        static const size_t sizes[] = {EACH_TYPE (SIZE)};
        return sizes[type];
    }

dtf_number_type dtf_number_type_of(dtf_dtype dtype) {
    static const dtf_number_type types[] = {
        [DTF_FLOAT32] = DTF_NUMBER_F32, [DTF_INT32] = DTF_NUMBER_I32, [DTF_INT64] = DTF_NUMBER_I64,
        [DTF_UINT8] = DTF_NUMBER_U8,    [DTF_BOOL] = DTF_NUMBER_BOOL, [DTF_STRING] = DTF_NUMBER_U8,
    };
    return types[dtype];
}

static bool is_real(dtf_number_type type) {
    return type >= DTF_NUMBER_F16;
}

dtf_dtype dtf_number_dtype(dtf_number_type type) {
    if (type == DTF_NUMBER_BOOL || type == DTF_NUMBER_U8)
        return type == DTF_NUMBER_BOOL ? DTF_BOOL : DTF_UINT8;
    return is_real(type) ? DTF_FLOAT32 : type <= DTF_NUMBER_I32 ? DTF_INT32 : DTF_INT64;
}

void dtf_numbers_swap_bytes(dtf_number_type type, void *numbers, int64_t count) {
#define SWAP(bits) \
    for (int64_t i = 0; i < count; i++) { \
        uint##bits##_t swapped = __builtin_bswap##bits(raw_U##bits(numbers, i)); \
        memcpy((char *)numbers + i * (int64_t)sizeof swapped, &swapped, sizeof swapped); \
    }
    size_t size = dtf_number_size(type);
    if (size == 2) {
        SWAP(16)
    } else if (size == 4) {
        SWAP(32)
    } else if (size == 8) {
        SWAP(64)
    }
}

// Numbers that were checked may come back from a damaged cache, and C leaves the cast of such a real undefined.
static inline int64_t whole_of_real(double value) {
    return fabs(value) < 0x1p63 ? (int64_t)value : INT64_MIN;
}

#define WHOLE(value) \
    _Generic((value), float \
             : whole_of_real((double)(value)), double \
             : whole_of_real((double)(value)), default \
             : (value))

#define CONVERT_TO(target, name, stored, value) \
    for (int64_t i = 0; i < count; i++) { \
        stored x = raw_##name(numbers, i); \
        ((target *)out)[i] = (target)(value); \
    }

#define DEFINE_CONVERT(name, stored, value) \
    static void convert_##name(const void *restrict numbers, int64_t count, dtf_dtype dtype, void *restrict out) { \
        if (dtype == DTF_FLOAT32) { \
            CONVERT_TO(float, name, stored, value) \
        } else if (dtype == DTF_INT32) { \
            CONVERT_TO(int32_t, name, stored, WHOLE(value)) \
        } else if (dtype == DTF_INT64) { \
            CONVERT_TO(int64_t, name, stored, WHOLE(value)) \
        } else { \
            CONVERT_TO(uint8_t, name, stored, WHOLE(value)) \
        } \
    }
EACH_TYPE (DEFINE_CONVERT)

#if defined(__x86_64__)
    // Pixels to float32 are most of the work of gathering a batch of images.
    __attribute__((target("avx2"))) static void convert_pixels(const uint8_t *pixels, int64_t count, float *out) {
        int64_t i = 0;
        for (; i + 8 <= count; i += 8)
            _mm256_storeu_ps(out + i,
                             _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)(pixels + i)))));
        for (; i < count; i++)
            out[i] = pixels[i];
    }
#endif

void dtf_numbers_convert(dtf_number_type type, const void *numbers, int64_t count, dtf_dtype dtype, void *out) {
#define CONVERTER(name, stored, value) [DTF_NUMBER_##name] = convert_##name,
    static void (*const converters[])(const void *, int64_t, dtf_dtype, void *) = {EACH_TYPE (CONVERTER)};

#if defined(__x86_64__)
    if (type == DTF_NUMBER_U8 && dtype == DTF_FLOAT32 && __builtin_cpu_supports("avx2")) {
        convert_pixels(numbers, count, out);
        return;
    }
#endif
    if (count > 0 && type == dtf_number_type_of(dtype) && type != DTF_NUMBER_BOOL)
        memcpy(out, numbers, (size_t)count * dtf_number_size(type));
    else
        converters[type](numbers, count, dtype, out);
}

// Before AVX2, x86-64 has no minimum of integer vectors. This defines dtf_NAME from NAME_loop, compiled for each.
#if defined(__x86_64__)
#define DEFINE_FOR_VECTORS(name, parameters, arguments) \
    __attribute__((target("avx2"))) static void name##_avx2 parameters { \
        name##_loop arguments; \
    } \
    void dtf_##name parameters { \
        if (__builtin_cpu_supports("avx2")) \
            name##_avx2 arguments; \
        else \
            name##_loop arguments; \
    }
#else
#define DEFINE_FOR_VECTORS(name, parameters, arguments) \
    void dtf_##name parameters { \
        name##_loop arguments; \
    }
#endif

static inline __attribute__((always_inline)) void numbers_range_loop(dtf_number_type type, const void *numbers,
                                                                     int64_t count, int64_t *min, int64_t *max) {
#define RANGE(name, stored, value) \
    case DTF_NUMBER_##name: { \
        stored x = raw_##name(numbers, 0); \
        __typeof__(value) least = (value), greatest = least; \
        for (int64_t i = 1; i < count; i++) { \
            x = raw_##name(numbers, i); \
            __typeof__(value) number = (value); \
            least = DTF_MIN(least, number); \
            greatest = DTF_MAX(greatest, number); \
        } \
        *min = (int64_t)WHOLE(least), *max = (int64_t)WHOLE(greatest); \
        break; \
    }
    switch (type) { EACH_TYPE (RANGE) }
}

DEFINE_FOR_VECTORS(numbers_range,
                   (dtf_number_type type, const void *numbers, int64_t count, int64_t *min, int64_t *max),
                   (type, numbers, count, min, max))

// Between a float's bits and an integer of the same order, either way.
static inline int32_t in_order(int32_t bits) {
    return bits ^ (bits >> 31 & INT32_MAX);
}

static inline __attribute__((always_inline)) void reals_range_loop(const void *reals, int64_t count,
                                                                   dtf_real_range *range) {
    enum { INFINITE = 0x7f800000, AT_ONCE = 1 << 30 };
    int32_t least = in_order(raw_I32(&range->min, 0)), most = in_order(raw_I32(&range->max, 0));
    for (int64_t done = 0; done < count; done += AT_ONCE) {
        int32_t nans = 0, not_finite = 0;
        for (int64_t i = done, end = DTF_MIN(done + AT_ONCE, count); i < end; i++) {
            int32_t bits = raw_I32(reals, i), nan = -((bits & INT32_MAX) > INFINITE), key = in_order(bits) & ~nan;
            int32_t low = key | (nan & INT32_MAX), high = key | (nan & INT32_MIN);
            least = DTF_MIN(least, low);
            most = DTF_MAX(most, high);
            nans -= nan;
            not_finite += (bits & INT32_MAX) >= INFINITE;
        }
        range->nans += nans;
        range->not_finite += not_finite;
    }
    memcpy(&range->min, &(int32_t){in_order(least)}, sizeof range->min);
    memcpy(&range->max, &(int32_t){in_order(most)}, sizeof range->max);
}

DEFINE_FOR_VECTORS(reals_range, (const void *reals, int64_t count, dtf_real_range *range), (reals, count, range))

// A long double holds every 64-bit integer and every double exactly.
static long double exact_value(dtf_number_type type, const void *numbers, int64_t i) {
#define EXACT(name, stored, value) \
    case DTF_NUMBER_##name: { \
        stored x = raw_##name(numbers, i); \
        return (long double)(value); \
    }
    switch (type) { EACH_TYPE (EXACT) }
    return 0;
}

static const struct {
    int64_t min, max;
} spans[] = {
    [DTF_FLOAT32] = {-(1 << 24), 1 << 24},
    [DTF_INT32] = {INT32_MIN, INT32_MAX},
    [DTF_INT64] = {INT64_MIN, INT64_MAX},
    [DTF_UINT8] = {0, UINT8_MAX},
    [DTF_BOOL] = {0, 1},
    [DTF_STRING] = {0, UINT8_MAX},
};

void dtf_dtype_span(dtf_dtype dtype, int64_t *min, int64_t *max) {
    *min = spans[dtype].min;
    *max = spans[dtype].max;
}

// A quick test that passes nearly all good data.
static bool surely_fit(dtf_number_type type, const void *numbers, int64_t count, dtf_dtype dtype) {
    if (count == 0 || type == dtf_number_type_of(dtype) || type == DTF_NUMBER_BOOL ||
        (type == DTF_NUMBER_U8 && dtype != DTF_BOOL))
        return true;
    if (type == DTF_NUMBER_F64 && dtype == DTF_FLOAT32) {
        int too_large = 0;
        for (int64_t i = 0; i < count; i++)
            too_large |= fabs(raw_F64(numbers, i)) > FLT_MAX;
        return !too_large;
    }
    if (is_real(type))
        return dtype == DTF_FLOAT32;
    int64_t min, max;
    dtf_numbers_range(type, numbers, count, &min, &max);
    bool wrapped = type == DTF_NUMBER_U64 && max < 0;
    return !wrapped && min >= spans[dtype].min && max <= spans[dtype].max;
}

static dtf_status check_one(long double value, bool real, dtf_dtype dtype) {
    int digits = real ? 15 : 20;
    if (dtype == DTF_FLOAT32 && real)
        return isfinite(value) && isinf((float)value) ? dtf_invalid("%.15Lg is too large for float32", value) : DTF_OK;
    if (dtype == DTF_FLOAT32)
        return (long double)(float)value == value
                   ? DTF_OK
                   : dtf_invalid("the integer %.20Lg would change as float32; give the placeholder an integer dtype",
                                 value);
    if (!(value >= (long double)spans[dtype].min && value <= (long double)spans[dtype].max))
        return dtf_invalid("found %.*Lg, expected %s, an integer from %lld to %lld", digits, value,
                           dtf_dtype_names[dtype], (long long)spans[dtype].min, (long long)spans[dtype].max);
    if (real && (double)value != floor((double)value))
        return dtf_invalid("found %.*Lg, expected an integer (%s)", digits, value, dtf_dtype_names[dtype]);
    return DTF_OK;
}

dtf_status dtf_numbers_check(dtf_number_type type, const void *numbers, int64_t count, dtf_dtype dtype,
                             int64_t *index) {
    if (surely_fit(type, numbers, count, dtype))
        return DTF_OK;
    for (*index = 0; *index < count; ++*index)
        DTF_TRY(check_one(exact_value(type, numbers, *index), is_real(type), dtype));
    return DTF_OK;
}
