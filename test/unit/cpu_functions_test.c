// The vectorized functions, and the composites that stand for functions, against the C library's, in units of the last
// place.
#include <setjmp.h>
#include <stdarg.h>

#include "base/memory.h"
#include "cpu/cpu.h"
#include "cpu/functions.h"
#include "ops/random.h"
#include "support/op_array.h"
#include "support/op_eval.h"

#include <cmocka.h>

enum { SAMPLES = 1 << 17 };

static const float special[] = {0,           -0.0F,  1,      -1,        2,        -2,        3,
                                -3,          0.5F,   -0.5F,  0x1p-140F, FLT_MIN,  FLT_MAX,   -FLT_MAX,
                                0x1p23F + 1, 88.72F, 88.73F, -103,      INFINITY, -INFINITY, NAN};

static float xs[SAMPLES], ys[SAMPLES];

// Every pair of special values comes first. Then any bit pattern and a value of a likely size take turns.
static int make_samples(void **state) {
    (void)state;
    static const float reaches[] = {15, 1, 15, 90, 1e5F};
    const size_t specials = DTF_COUNT(special);
    for (size_t i = 0; i < SAMPLES; i++) {
        int64_t draw = (int64_t)i;
        float likely = reaches[i % DTF_COUNT(reaches)] * (2 * dtf_random_unit(1, draw) - 1);
        xs[i] = i % 2 ? dtf_float_of_bits((uint32_t)dtf_random_bits(1, draw)) : likely;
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
    if (exact == 0 && value == 0)
        return !signbit(exact) == !signbit(value) ? 0 : INFINITY;
    if (isinf(rounded))
        return value == rounded ? 0 : INFINITY;
    return fabs(value - exact) / ldexp(FLT_EPSILON, ilogbf(fmaxf(fabsf(rounded), FLT_MIN)));
}

typedef struct {
    const char *op, *attrs;
    double (*exact)(double x, double y);
    double limit;
    double (*more)(double x); // optional: added to the limit
} accuracy;

static void assert_accurate_at_this_width(const accuracy *test) {
    const dtf_spec spec = {.shape = {1, {SAMPLES}}};
    dtf_builder builder = {.graph = dtf_graph_new(dtf_op_find)};
    op_values values = {0};
    dtf_output inputs[2];
    int count = dtf_op_find(test->op)->min_inputs;
    for (int i = 0; i < count; i++) {
        inputs[i] = op_build_input(&builder, "x", &spec);
        op_values_put(&values, inputs[i],
                      (dtf_tensor){spec, memcpy(DTF_NEW_ARRAY(float, SAMPLES), i ? ys : xs, sizeof xs), NULL});
    }
    dtf_output result = dtf_build_from(&builder, test->op, op_parse_attrs(test->attrs), inputs, count);
    assert_null(builder.status);
    assert_null(op_evaluate(builder.graph, &(op_conditions){.backend = &dtf_cpu_backend}, &values));
    const float *found = op_values_get(&values, result)->data;
    for (size_t i = 0; i < SAMPLES; i++)
        if (!(ulps_apart(found[i], test->exact(xs[i], ys[i])) <= test->limit + (test->more ? test->more(xs[i]) : 0)))
            fail_msg("%s(%.9g, %.9g) at width %d: expected %.9g, found %.9g", test->op, xs[i], ys[i], dtf_simd,
                     test->exact(xs[i], ys[i]), found[i]);
    op_values_free(&values);
    dtf_graph_free(builder.graph);
}

static dtf_simd_level widest;

// A composite's parts are tested at each width.
static void is_accurate(void **state) {
    const accuracy *test = *state;
    for (int level = dtf_op_find(test->op)->compose ? (int)widest : 0; level <= (int)widest; level++) {
        dtf_simd = (dtf_simd_level)level;
        assert_accurate_at_this_width(test);
    }
}

static double gelu_logit(double x) {
    return 2 * sqrt(2 / M_PI) * (x + 0.044715 * x * x * x);
}

// Far below 0 the result is a tiny exponential, which magnifies the rounding of its exponent.
static double gelu_magnification(double x) {
    return x < 0 ? 3 * fmin(-gelu_logit(x), 100) : 0;
}

// clang-format off
#define FUNCTIONS(TEST) \
    TEST(Exp, 2, exp(x)) TEST(Log, 2, log(x)) TEST(Pow, 2, pow(x, y)) TEST(Tanh, 3, tanh(x)) \
    TEST(Sigmoid, 3, 1 / (1 + exp(-x))) TEST(Gelu, 8, x * erfc(-x / sqrt(2)) / 2) TEST(Erf, 2, erf(x)) \
    TEST(Sin, 1, sin(x)) TEST(Cos, 1, cos(x)) TEST(Tan, 3, tan(x)) TEST(Asin, 3, asin(x)) TEST(Acos, 3, acos(x)) \
    TEST(Atan, 2, atan(x)) TEST(Log1p, 2, log1p(x)) TEST(Expm1, 2, expm1(x)) TEST(Sinh, 3, sinh(x)) \
    TEST(Cosh, 3, cosh(x)) TEST(Asinh, 4, asinh(x)) TEST(Acosh, 4, acosh(x)) TEST(Atanh, 3, atanh(x)) \
    TEST(Floor, 0, floor(x)) TEST(Ceil, 0, ceil(x)) TEST(Round, 0, rint(x)) TEST(Remainder, 0, fmod(x, y)) \
    TEST(Elu, 2, x > 0 ? x : expm1(x))

#define DEFINE_EXACT(op, limit, expression) \
    static double op##_exactly(double x, __attribute__((unused)) double y) { \
        return expression; \
    }

FUNCTIONS(DEFINE_EXACT)
DEFINE_EXACT(tanh_gelu, , x == -INFINITY ? -0.0 : x / (1 + exp(-gelu_logit(x))))

#define LIST_TEST(name, ulps, expression) \
    {#name "_is_within_" #ulps "_ulps", is_accurate, .initial_state = &(accuracy){#name, NULL, name##_exactly, .limit = (ulps)}},

int main(void) {
    widest = dtf_simd;
    accuracy tanh_gelu = {"Gelu", "{'approximate': true}", tanh_gelu_exactly, 4, gelu_magnification};
    const struct CMUnitTest tests[] = {
        FUNCTIONS(LIST_TEST)
        {"tanh_gelu_is_as_accurate_as_its_exponent", is_accurate, .initial_state = &tanh_gelu},
    };
    return cmocka_run_group_tests(tests, make_samples, NULL);
}
// clang-format on
