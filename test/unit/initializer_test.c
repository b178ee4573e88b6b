#include "ops/initializer.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include "ir/builder.h"
#include "ops/ops.h"
#include "ops/random.h"
#include "support/op_array.h"

#include <cmocka.h>

// Fills the variable whole, and requires the same bits from filling it in uneven parts.
static op_array fill(const char *init_text, dtf_spec spec) {
    json_auto_t *holder = op_parse_attrs(init_text);
    dtf_initializer init;
    dtf_status status = dtf_initializer_parse(json_object_get(holder, "init"), &spec, &init);
    if (status)
        fail_msg("%s", status->message);
    size_t bytes = (size_t)dtf_spec_bytes(&spec);
    DTF_AUTO_FREE char *whole = dtf_calloc(bytes, 1), *parts = memset(dtf_calloc(bytes, 1), 0xff, bytes);
    uint64_t key = dtf_random_key(0, "w");
    int64_t count = dtf_shape_count(&spec.shape);
    dtf_initializer_fill(&init, key, 0, count, whole);
    for (int64_t at = 0, length = 1; at < count; at += length, length = 2 * length + 1)
        dtf_initializer_fill(&init, key, at, DTF_MIN(length, count - at),
                             parts + at * (int64_t)dtf_dtype_size(spec.dtype));
    assert_memory_equal(whole, parts, bytes);
    return op_array_from_tensor(&(dtf_tensor){spec, .data = whole});
}

static void constants_fill_the_shape(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"{}", "[70, 130] = 0"},
        {"{'init': 'ones'}", "int64 [5001] = 1"},
        {"{'init': {'type': 'zeros'}}", "[] = 0"},
        {"{'init': {'type': 'constant', 'value': -2.5}}", "[9001] = -2.5"},
        {"{'init': {'type': 'constant', 'value': true}}", "bool [3] = 1"},
        {"{'init': {'type': 'constant', 'value': [[1, 2, 3], [4, 5, 6]]}}", "int32 [2, 3] = 1, 2, 3, 4, 5, 6"},
        {"{'init': {'type': 'constant', 'value': [1, 2, 3, 4]}}", "uint8 [2, 2] = 1, 2, 3, 4"},
        {"{'init': 'glorot_uniform'}", "[0, 3]"},
    };
    for (size_t i = 0; i < DTF_COUNT(cases); i++) {
        op_array expected;
        dtf_spec spec;
        assert_null(op_array_parse(cases[i][1], 0, &expected, &spec));
        op_array found = fill(cases[i][0], spec);
        assert_memory_equal(found.values, expected.values, (size_t)expected.count * sizeof(double));
        free(found.values);
        free(expected.values);
    }
}

static void draws_have_their_distribution(void **state) {
    (void)state;
    const double truncated = 0.87962566, glorot = sqrt(6. / (25 * 100 + 25 * 200)), he = sqrt(2. / 500);
    const struct {
        const char *init;
        dtf_spec spec;
        double mean, stddev, reach;
    } cases[] = {
        {"{'init': 'glorot_uniform'}", {.shape = {4, {5, 5, 100, 200}}}, 0, glorot / sqrt(3), glorot},
        {"{'init': 'glorot_uniform'}", {.shape = {1, {300000}}}, 0, sqrt(1 / 3e5), sqrt(3 / 3e5)},
        {"{'init': 'he_normal'}", {.shape = {2, {500, 1000}}}, 0, he, 2 * he / truncated},
        {"{'init': {'type': 'uniform', 'min': 1, 'max': 4}}", {.shape = {1, {300000}}}, 2.5, sqrt(0.75), 1.5},
        {"{'init': {'type': 'uniform', 'min': -1, 'max': 2}}", {DTF_INT32, .shape = {1, {300000}}}, 0, sqrt(2. / 3), 1},
        {"{'init': {'type': 'truncated_normal', 'stddev': 3, 'mean': 1}}",
         {.shape = {1, {300000}}},
         1,
         3 * truncated,
         6},
    };
    for (size_t i = 0; i < DTF_COUNT(cases); i++) {
        op_array x = fill(cases[i].init, cases[i].spec);
        double n = (double)x.count, sum = 0, squares = 0, neighbours = 0, reach = 0, previous = 0;
        for (int64_t at = 0; at < x.count; at++) {
            double z = (x.values[at] - cases[i].mean) / cases[i].stddev;
            sum += z;
            squares += z * z;
            neighbours += z * previous;
            previous = z;
            reach = fmax(reach, fabs(x.values[at] - cases[i].mean) / cases[i].reach);
        }
        assert_true(fabs(sum) < 4 * sqrt(n) && fabs(neighbours) < 4 * sqrt(n) && fabs(squares - n) < 6 * sqrt(n));
        assert_true(reach > 0.999 && reach < 1.00001);
        free(x.values);
    }
}

static void normal_draws_are_the_quantiles_of_uniform_ones(void **state) {
    (void)state;
    op_array x = fill("{'init': {'type': 'normal', 'stddev': 1}}", (dtf_spec){.shape = {1, {300000}}});
    for (int64_t i = 0; i < x.count; i++) {
        double unit = dtf_random_unit(dtf_random_key(0, "w"), i) + 0x1p-25, below = erfc(-x.values[i] / M_SQRT2) / 2;
        assert_true(fabs(below - unit) < 1e-4 * fmin(unit, 1 - unit));
    }
    free(x.values);
}

static void bad_variables_are_refused(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"{'shape': [-1, 3]}", "cannot depend on the batch"},
        {"{'shape': [1e9, 1e9]}", "too large"},
        {"{'shape': [3], 'partitions': 4}", "expected at most 3"},
        {"{'shape': [], 'partitions': 2}", "expected at most 1"},
        {"{'shape': [], 'dtype': 'string'}", "cannot hold strings"},
        {"{'shape': [3], 'init': 'glorot_unifrom'}", "did you mean \"glorot_uniform\""},
        {"{'shape': [3], 'init': 'normal'}", "\"stddev\" is missing"},
        {"{'shape': [3], 'init': {'value': 1}}", "\"type\" is missing"},
        {"{'shape': [3], 'init': {'type': 'ones', 'value': 1}}", "unknown key \"value\""},
        {"{'shape': [3], 'init': 'he_normal', 'dtype': 'int32'}", "makes float32, and the variable is int32"},
        {"{'shape': [3], 'init': {'type': 'uniform', 'min': 1, 'max': 0}}", "is above \"max\""},
        {"{'shape': [3], 'init': {'type': 'uniform', 'min': 0, 'max': 257}, 'dtype': 'uint8'}", "cannot be drawn"},
        {"{'shape': [3], 'init': {'type': 'normal', 'stddev': 1e39}}", "float32 cannot hold"},
        {"{'shape': [3], 'init': {'type': 'constant', 'value': 0.5}, 'dtype': 'int64'}", "int64 cannot hold 0.5"},
        {"{'shape': [2, 2], 'init': {'type': 'constant', 'value': [[1, 2], [3]]}}", "expected a list of 2"},
        {"{'shape': [2, 2], 'init': {'type': 'constant', 'value': [1, 2]}}", "expected a list of 4"},
    };
    for (size_t i = 0; i < DTF_COUNT(cases); i++) {
        dtf_builder builder = {.graph = dtf_graph_new(dtf_op_find)};
        dtf_build_from(&builder, "Variable", op_parse_attrs(cases[i][0]), NULL, 0);
        if (!builder.status || !strstr(builder.status->message, cases[i][1]))
            fail_msg("expected `%s`, found `%s`", cases[i][1], builder.status ? builder.status->message : "no error");
        dtf_status_free(builder.status);
        dtf_graph_free(builder.graph);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(constants_fill_the_shape),
        cmocka_unit_test(draws_have_their_distribution),
        cmocka_unit_test(normal_draws_are_the_quantiles_of_uniform_ones),
        cmocka_unit_test(bad_variables_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
