// The vectorized functions against the C library's, in units of the last place.
#include <setjmp.h>
#include <stdarg.h>

#include "base/memory.h"
#include "cpu/cpu.h"
#include "cpu/functions.h"
#include "ops/random.h"

#include <cmocka.h>

enum { SAMPLES = 1 << 17 };

static const float special[] = {0,           -0.0F,  1,      -1,        2,        -2,        3,
                                -3,          0.5F,   -0.5F,  0x1p-140F, FLT_MIN,  FLT_MAX,   -FLT_MAX,
                                0x1p23F + 1, 88.72F, 88.73F, -103,      INFINITY, -INFINITY, NAN};

static float xs[SAMPLES], ys[SAMPLES], found[SAMPLES];

// Every pair of special values comes first. Then any bit pattern and a modest value take turns.
static int make_samples(void **state) {
    (void)state;
    const size_t specials = DTF_COUNT(special);
    for (size_t i = 0; i < SAMPLES; i++) {
        int64_t draw = (int64_t)i;
        xs[i] = i % 2 ? dtf_float_of_bits((uint32_t)dtf_random_bits(1, draw)) : 30 * dtf_random_unit(1, draw) - 15;
        ys[i] = i % 3 ? 60 * dtf_random_unit(2, draw) - 30 : (float)(dtf_random_below(2, draw, 21) - 10);
        if (i < specials * specials) {
            xs[i] = special[i % specials];
            ys[i] = special[i / specials];
        }
    }
    return 0;
}

static double ulps_apart(float value, double exact) {
    float rounded = (float)exact;
    if (isnan(exact) || isnan(value))
        return isnan(exact) && isnan(value) ? 0 : INFINITY;
    if (isinf(rounded))
        return value == rounded ? 0 : INFINITY;
    return fabs(value - exact) / ldexp(FLT_EPSILON, ilogbf(fmaxf(fabsf(rounded), FLT_MIN)));
}

static void assert_within(double limit, const char *op, int input_count, double (*exact)(double x, double y)) {
    const dtf_spec spec = {.shape = {1, {SAMPLES}}};
    dtf_tensor inputs[] = {{spec, xs, NULL}, {spec, ys, NULL}}, output = {spec, found, NULL};
    const dtf_simd_level widest = dtf_simd;
    for (int level = 0; level <= (int)widest; level++) {
        dtf_simd = (dtf_simd_level)level;
        dtf_call call = {.params = &(dtf_gelu_params){0},
                         .input_count = input_count,
                         .output_count = 1,
                         .inputs = inputs,
                         .outputs = &output};
        dtf_status status = dtf_cpu_backend.find_kernel(op)->run(&call);
        dtf_simd = widest;
        assert_null(status);
        for (size_t i = 0; i < SAMPLES; i++)
            if (!(ulps_apart(found[i], exact(xs[i], ys[i])) <= limit))
                fail_msg("%s(%.9g, %.9g) at width %d: expected %.9g, found %.9g", op, xs[i], ys[i], level,
                         exact(xs[i], ys[i]), found[i]);
    }
}

#define ACCURACY_TEST(name, op, input_count, limit, expression) \
    static double name##_exactly(double x, __attribute__((unused)) double y) { \
        return expression; \
    } \
    static void name(void **state) { \
        (void)state; \
        assert_within(limit, op, input_count, name##_exactly); \
    }

// clang-format off
ACCURACY_TEST(exp_is_within_2_ulps, "Exp", 1, 2, exp(x))
ACCURACY_TEST(log_is_within_2_ulps, "Log", 1, 2, log(x))
ACCURACY_TEST(pow_is_within_2_ulps, "Pow", 2, 2, pow(x, y))
ACCURACY_TEST(tanh_is_within_3_ulps, "Tanh", 1, 3, tanh(x))
ACCURACY_TEST(sigmoid_is_within_3_ulps, "Sigmoid", 1, 3, 1 / (1 + exp(-x)))
ACCURACY_TEST(gelu_is_within_8_ulps, "Gelu", 1, 8, x * erfc(-x / sqrt(2)) / 2)
// clang-format on

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(exp_is_within_2_ulps),     cmocka_unit_test(log_is_within_2_ulps),
        cmocka_unit_test(pow_is_within_2_ulps),     cmocka_unit_test(tanh_is_within_3_ulps),
        cmocka_unit_test(sigmoid_is_within_3_ulps), cmocka_unit_test(gelu_is_within_8_ulps),
    };
    return cmocka_run_group_tests(tests, make_samples, NULL);
}
