// ONNX's own test cases, from Debian's libonnx-testdata, and those of test/fixtures/onnx.
#include <glob.h>
#include <string.h>

#include "base/file.h"
#include "import/onnx/table.h"
#include "support/onnx_case.h"
#include "support/scratch.h"

#define INSTALLED "/usr/share/libonnx-testdata/data/"

// The cases that give other values, each for a reason that dtf-model(5) states.
static const char *const differences[] = {
    // The draws are dtf's own, and outside training Bernoulli gives its expectation.
    "test_bernoulli",
    "test_bernoulli_double",
    "test_bernoulli_double_expanded",
    "test_bernoulli_expanded",
    "test_bernoulli_seed",
    "test_bernoulli_seed_expanded",
    // Dropout in training mode follows Training.
    "test_training_dropout",
    "test_training_dropout_default",
    // The corners are those of the result's whole size, as in PyTorch and ONNX Runtime.
    "test_resize_downsample_scales_cubic_align_corners",
    "test_resize_downsample_scales_linear_align_corners",
};

static bool must_differ(const char *name) {
    for (size_t i = 0; i < DTF_COUNT(differences); i++)
        if (strcmp(differences[i], name) == 0)
            return true;
    return false;
}

static bool is_allowed(const char *name, const onnx_case_result *result) {
    if (must_differ(name))
        return result->outcome == ONNX_CASE_DIFFERS;
    return result->outcome == ONNX_CASE_PASSED || result->outcome == ONNX_CASE_REFUSED_BY_OP ||
           (result->outcome == ONNX_CASE_REFUSED_OTHERWISE && !result->has_own_dtypes);
}

// Of the cases that have only dtf's dtypes.
typedef struct {
    int cases, passed, passed_with_constants;
} tally;

static tally run_all(const char *pattern) {
    DTF_CLEANUP(globfree) glob_t folders = {0};
    if (glob(pattern, GLOB_ONLYDIR, NULL, &folders) != 0)
        fail_msg("there is no %s; `contrib/packages install test` installs ONNX's cases", pattern);
    tally own = {0};
    int faults = 0;
    for (size_t i = 0; i < folders.gl_pathc; i++) {
        const char *name = strrchr(folders.gl_pathv[i], '/') + 1;
        onnx_case_result result = onnx_case_run(folders.gl_pathv[i]);
        bool passed = result.has_own_dtypes && result.outcome == ONNX_CASE_PASSED;
        own.cases += result.has_own_dtypes;
        own.passed += passed;
        own.passed_with_constants += passed && result.bound_inputs;
        if (!is_allowed(name, &result)) {
            print_error("%s: %s\n", folders.gl_pathv[i],
                        result.message ? result.message : "it passes, and is listed as differing");
            faults++;
        }
        free(result.message);
    }
    print_message("# %s: %d of %d pass, %d of them with inputs bound as constants\n", pattern, own.passed, own.cases,
                  own.passed_with_constants);
    assert_int_equal(faults, 0);
    return own;
}

static void node_cases_pass_or_are_refused_by_their_op(void **state) {
    (void)state;
    assert_in_range(run_all(INSTALLED "node/test_*").passed, 717, INT32_MAX);
}

// Most are of opset 6, and those with attributes that ONNX has since dropped are refused.
static void small_models_pass_or_are_refused_by_their_op(void **state) {
    (void)state;
    assert_in_range(run_all(INSTALLED "pytorch-*/test_*").passed + run_all(INSTALLED "simple/test_*").passed, 94,
                    INT32_MAX);
}

static void later_opsets_and_open_sizes_pass(void **state) {
    (void)state;
    tally own = run_all("test/fixtures/onnx/*");
    assert_int_equal(own.passed, own.cases);
    assert_int_equal(own.cases, scratch_count("test/fixtures/onnx/*.txt"));
    assert_int_equal(own.passed_with_constants, 0);
}

static void the_manual_lists_exactly_the_ops(void **state) {
    (void)state;
    DTF_AUTO_FREE dtf_text page = {0};
    assert_succeeds(dtf_read_file("man/dtf-model.5", 1 << 20, &page));
    char *list = strstr(page.chars, ".Bd -unfilled");
    assert_non_null(list);
    list = strchr(list, '\n');
    *strstr(list, "\n.Ed") = '\0';
    size_t count = 0;
    for (char *rest, *name = strtok_r(list, " \n", &rest); name; name = strtok_r(NULL, " \n", &rest), count++)
        if (!dtf_onnx_op_find(name))
            fail_msg("dtf-model(5) lists %s, which is no op", name);
    assert_non_null(dtf_onnx_op_at(count - 1));
    assert_null(dtf_onnx_op_at(count));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(node_cases_pass_or_are_refused_by_their_op),
        cmocka_unit_test(small_models_pass_or_are_refused_by_their_op),
        cmocka_unit_test(later_opsets_and_open_sizes_pass),
        cmocka_unit_test(the_manual_lists_exactly_the_ops),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
