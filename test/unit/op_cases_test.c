// Runs the table of op cases on the CPU, at each vector width that this one has.
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include "cpu/cpu.h"
#include "cpu/simd.h"
#include "ops/ops.h"
#include "ops/random.h"
#include "support/op_case.h"

#include <cmocka.h>

static dtf_simd_level widest;

static void cases_pass(void **state) {
    dtf_simd_level level = *(const dtf_simd_level *)*state;
    // Races do not depend on the width, and TSan is slow.
    const char *sanitizer = getenv("DTF_SANITIZER");
    if (level > widest || (level < widest && sanitizer && strcmp(sanitizer, "thread") == 0))
        skip();
    dtf_simd = level;
    int failures = 0;
    for (const op_case *const *table = op_case_tables; *table; table++) {
        for (const op_case *test = *table; test->op; test++) {
            dtf_status status = op_case_check(&dtf_cpu_backend, test);
            if (status)
                print_error("%s\n", status->message);
            failures += status != DTF_OK;
            dtf_status_free(status);
        }
    }
    dtf_simd = widest;
    assert_int_equal(failures, 0);
}

static const op_case *first_case(const char *op, bool with_reference) {
    for (const op_case *const *table = op_case_tables; *table; table++)
        for (const op_case *test = *table; test->op; test++)
            if (strcmp(test->op, op) == 0 && !test->error && (test->reference || !with_reference))
                return test;
    return NULL;
}

static void every_public_op_has_a_kernel_and_a_case(void **state) {
    (void)state;
    int missing = 0;
    const dtf_op *op;
    for (size_t i = 0; (op = dtf_op_at(i)); i++) {
        if (op->flags & (DTF_OP_INTERNAL | DTF_OP_RUNTIME))
            continue;
        bool has_kernel = op->compose || op->flags & DTF_OP_ALIAS || dtf_cpu_backend.find_kernel(op->name);
        if (!has_kernel || !first_case(op->name, false)) {
            print_error("%s has no %s\n", op->name, has_kernel ? "case" : "kernel");
            missing++;
        }
    }
    assert_int_equal(missing, 0);
}

// Without a rule an op is still right, but a batch that reaches it is gathered from all slices.
static void every_public_op_has_a_split_rule_or_is_known_to_gather(void **state) {
    (void)state;
    static const char *const gathering[] = {"Assign", "AssignAdd", "Range"};
    const dtf_op *op;
    for (size_t i = 0; (op = dtf_op_at(i)); i++) {
        bool listed = false;
        for (size_t j = 0; j < DTF_COUNT(gathering); j++)
            listed |= strcmp(op->name, gathering[j]) == 0;
        bool gathers = !(op->flags & DTF_OP_INTERNAL) && op->max_inputs && !op->compose && !op->cut;
        if (gathers != listed)
            fail_msg("%s %s", op->name, gathers ? "has no split rule" : "does not gather");
    }
}

static int64_t draw(int64_t limit) {
    static int64_t draws;
    return dtf_random_below(1, draws++, limit);
}

static dtf_shape random_shape(void) {
    static const int64_t lengths[] = {1, 1, 2, 3, 4, 5, 8, 17, 33, 260, 520, 1030, 4100};
    dtf_shape shape;
    do {
        shape = (dtf_shape){.rank = (int)draw(6)};
        for (int axis = 0; axis < shape.rank; axis++)
            shape.dims[axis] = lengths[draw(DTF_COUNT(lengths))];
    } while (dtf_shape_count(&shape) > 20000);
    return shape;
}

// `list` is the value of the attribute `key`, if there is one.
static void check_random_case(const char *op, const char *key, const dtf_shape *list, const dtf_shape *x,
                              const dtf_shape *y) {
    DTF_AUTO_FREE char *attrs = key ? dtf_format("{'%s': %s}", key, dtf_shape_text(list).chars) : NULL;
    dtf_phrase inputs[] = {dtf_shape_text(x), dtf_shape_text(y ? y : x)};
    op_case test = {op,
                    attrs,
                    {inputs[0].chars, y ? inputs[1].chars : NULL},
                    first_case(op, true)->reference,
                    .constant_inputs = ~0U,
                    .tolerance = 1e-4};
    dtf_status status = op_case_check(&dtf_cpu_backend, &test);
    if (status)
        fail_msg("%s", status->message);
}

static void random_shapes_broadcast_reduce_and_transpose(void **state) {
    (void)state;
    for (int round = 0; round < 200; round++) {
        dtf_shape shape = random_shape(), x = shape, y = shape, axes = {0}, order = {.rank = shape.rank};
        for (int axis = 0; axis < shape.rank; axis++) {
            int64_t repeats = draw(3), place = draw(axis + 1);
            x.dims[axis] = repeats == 1 ? 1 : shape.dims[axis];
            y.dims[axis] = repeats == 2 ? 1 : shape.dims[axis];
            if (draw(2))
                axes.dims[axes.rank++] = axis;
            order.dims[axis] = order.dims[place];
            order.dims[place] = axis;
        }
        check_random_case("Sub", NULL, NULL, &x, &y);
        check_random_case("Sum", "axis", &axes, &shape, NULL);
        check_random_case("Transpose", "perm", &order, &shape, NULL);
    }
}

static void gives_nan(const op_reference_call *call) {
    call->outputs[0].values[0] = NAN;
}

static void rounds_up(const op_reference_call *call) {
    call->outputs[0].values[0] = ceil(call->inputs[0].values[0]);
}

static void wrong_results_fail(void **state) {
    (void)state;
    static const struct {
        op_case test;
        const char *complaint;
    } wrong[] = {
        {{"Neg", NULL, {"[] = 1"}, .outputs = {"[] = -1.001"}}, "output 0, element 0: expected -1.001"},
        {{"Neg", NULL, {"[] = 1"}, .outputs = {"[1] = -1"}}, "expected float32 [1], found float32 []"},
        {{"Neg", NULL, {"[] = 1"}, .outputs = {"[] = inf"}}, "expected inf, found -1"},
        {{"Neg", NULL, {"[] = nan"}, .outputs = {"[] = 1"}}, "expected 1, found"},
        {{"Neg", NULL, {"[] = nan"}, .reference = gives_nan}, "expected nan"},
        {{"Relu", NULL, {"[] = 1"}, .reference = rounds_up}, "the gradient of input 0, element 0"},
        {{"Neg", NULL, {"[] = 1"}, .error = "anything"}, "expected the error"},
    };
    for (size_t i = 0; i < DTF_COUNT(wrong); i++) {
        dtf_status status = op_case_check(&dtf_cpu_backend, &wrong[i].test);
        if (!status || !strstr(status->message, wrong[i].complaint))
            fail_msg("expected `%s`, found `%s`", wrong[i].complaint, status ? status->message : "no error");
        dtf_status_free(status);
    }
}

int main(void) {
    dtf_cpu_prepare_environment();
    widest = dtf_simd;
    static dtf_simd_level levels[] = {DTF_SIMD_AVX512, DTF_SIMD_AVX2, DTF_SIMD_BASELINE};
    const struct CMUnitTest tests[] = {
        {"cases_pass_with_avx512", cases_pass, .initial_state = &levels[0]},
        {"cases_pass_with_avx2", cases_pass, .initial_state = &levels[1]},
        {"cases_pass_at_baseline", cases_pass, .initial_state = &levels[2]},
        cmocka_unit_test(every_public_op_has_a_kernel_and_a_case),
        cmocka_unit_test(every_public_op_has_a_split_rule_or_is_known_to_gather),
        cmocka_unit_test(random_shapes_broadcast_reduce_and_transpose),
        cmocka_unit_test(wrong_results_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
