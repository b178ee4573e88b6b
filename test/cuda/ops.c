// The tables of op cases, on the plug-in.
#include <string.h>

#include "cpu/cpu.h"
#include "cuda/double/control.h"
#include "cuda/harness.h"
#include "cuda/launch.h"
#include "gpu/big_cases.h"
#include "gpu_check/check.h"
#include "ops/ops.h"
#include "support/op_case.h"

static void every_op_of_the_cpu_has_a_kernel(void **state) {
    (void)state;
    int missing = 0;
    const dtf_op *op;
    for (size_t i = 0; (op = dtf_op_at(i)); i++)
        if (dtf_cpu_backend.find_kernel(op->name) && !(op->flags & DTF_OP_HOST) && !gpu->find_kernel(op->name))
            missing += count_failure(dtf_invalid("%s has no GPU kernel", op->name));
    assert_int_equal(missing, 0);
}

// `prefix` picks ops by their names.
static int check_cases(const char *prefix) {
    // gpu_kernels_test has the other ops under the sanitizers.
    bool only_libraries = emulated && getenv("DTF_SANITIZER");
    int failures = 0, cases = 0;
    for (const op_case *const *table = op_case_tables; *table; table++) {
        for (const op_case *test = *table; test->op; test++) {
            if (strncmp(test->op, prefix, strlen(prefix)) != 0 || dtf_op_find(test->op)->flags & DTF_OP_HOST ||
                (only_libraries && dtf_gpu_find_own_kernel(test->op)))
                continue;
            failures += count_failure(op_case_check(gpu, test));
            cases++;
        }
    }
    print_message("%d cases\n", cases);
    assert_true(cases > 0);
    return failures;
}

static void assert_every_library_call_was_reached(void) {
    static const char *const reached[] = {
        "cublasSgemm_v2",
        "cublasSgemmStridedBatched",
        "cudnnConvolutionForward",
        "cudnnConvolutionBackwardData",
        "cudnnConvolutionBackwardFilter",
        "cudnnPoolingForward",
        "cudnnPoolingBackward",
        "cudnnBatchNormalizationForwardTraining",
        "cudnnBatchNormalizationBackward",
        "cudaGraphLaunch",
    };
    for (size_t i = 0; emulated && i < DTF_COUNT(reached); i++)
        if (!double_calls(reached[i]))
            fail_msg("no case reached %s", reached[i]);
    assert_int_equal(double_live_objects(), 0);
}

static void the_table_of_cases_passes(void **state) {
    (void)state;
    assert_int_equal(check_cases(""), 0);
    assert_every_library_call_was_reached();
}

static void the_check_at_first_use_passes_and_reaches_every_kernel(void **state) {
    (void)state;
    double_reset();
    bool wrong;
    assert_ok(dtf_check_gpu(gpu, 0, &wrong));
    assert_every_library_call_was_reached();
    int missed = 0;
    for (int kernel = 0; emulated && kernel < dtf_gpu_kernel_count(); kernel++)
        if (!double_calls(dtf_gpu_kernel_name(kernel)))
            missed +=
                count_failure(dtf_invalid("no case of gpu_check/cases.c reaches %s", dtf_gpu_kernel_name(kernel)));
    assert_int_equal(missed, 0);
}

static void convolutions_pass_where_cudnn_has_no_algorithm(void **state) {
    (void)state;
    double_reset();
    double_settings.no_convolutions = true;
    assert_int_equal(check_cases("Conv2D"), 0);
    assert_int_equal(double_calls("cudnnConvolutionForward"), 0);
    double_reset();
}

// Over the stand-in, gpu_kernels_test has run these already.
static void big_cases_match_the_cpu(void **state) {
    (void)state;
    const op_conditions conditions[] = {
        {gpu, .step = OP_CASE_STEP},
        {gpu, .placement = OP_OVER_LAST_INPUT, .misaligned = true, .step = OP_CASE_STEP},
    };
    int failures = 0;
    for (const big_case *test = big_cases; test->op; test++)
        failures += count_failure(big_case_check(test, conditions, DTF_COUNT(conditions), NULL));
    assert_int_equal(failures, 0);
}

int run_op_tests(void) {
    const struct CMUnitTest over_stand_in = cmocka_unit_test(convolutions_pass_where_cudnn_has_no_algorithm);
    const struct CMUnitTest on_gpu = cmocka_unit_test(big_cases_match_the_cpu);
    const struct CMUnitTest ops[] = {
        cmocka_unit_test(every_op_of_the_cpu_has_a_kernel),
        cmocka_unit_test(the_table_of_cases_passes),
        cmocka_unit_test(the_check_at_first_use_passes_and_reaches_every_kernel),
        emulated ? over_stand_in : on_gpu,
    };
    return cmocka_run_group_tests(ops, NULL, NULL);
}
