// A check that never ends holds nobody up. test/system/gpu_check.bats has the rest.
#include "support/scratch.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "device/gpu_checker.h"

static void write_checker(const char *script) {
    scratch_write_text("checker", script);
    assert_int_equal(chmod("checker", 0700), 0);
}

static void a_checker_that_hangs_is_killed(void **state) {
    (void)state;
    write_checker("#!/bin/sh\nexec sleep 1000\n");
    dtf_gpu_finding finding = dtf_gpu_run_checker("./checker", 0, dtf_now());
    assert_int_equal(finding.outcome, DTF_GPU_UNFINISHED);
    assert_non_null(strstr(finding.reason, "it had not ended after"));
    int ending;
    assert_true(wait(&ending) < 0 ? errno == ECHILD : WIFSIGNALED(ending));
}

static void only_a_finding_about_that_gpu_passes_it(void **state) {
    (void)state;
    write_checker("#!/bin/sh\necho chatter\necho '{\"key\": \"3\", \"outcome\": \"passed\", \"reason\": \"\"}'\n");
    assert_int_equal(dtf_gpu_run_checker("./checker", 3, dtf_now() + 60).outcome, DTF_GPU_PASSED);
    assert_int_equal(dtf_gpu_run_checker("./checker", 2, dtf_now() + 60).outcome, DTF_GPU_UNFINISHED);
    assert_int_equal(dtf_gpu_run_checker("./absent", 3, dtf_now() + 60).outcome, DTF_GPU_UNFINISHED);
}

static dtf_gpu_finding find_wrong(void *context) {
    (void)context;
    return dtf_gpu_finding_of(DTF_GPU_WRONG, "found by the second");
}

// While this one has the turn, another asks.
static dtf_gpu_finding ask_meanwhile(void *context) {
    *(dtf_gpu_finding *)context = dtf_gpu_recall("record", "key", dtf_now(), find_wrong, NULL);
    return dtf_gpu_finding_of(DTF_GPU_PASSED, "%s", "");
}

static void another_process_s_check_is_waited_for_only_until_a_deadline(void **state) {
    (void)state;
    dtf_gpu_finding second = {0};
    assert_int_equal(dtf_gpu_recall("record", "key", dtf_now(), ask_meanwhile, &second).outcome, DTF_GPU_PASSED);
    assert_string_equal(second.reason, "found by the second");
    assert_int_equal(dtf_gpu_recall("record", "key", dtf_now(), find_wrong, NULL).outcome, DTF_GPU_PASSED);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_checker_that_hangs_is_killed),
        SCRATCH_TEST(only_a_finding_about_that_gpu_passes_it),
        SCRATCH_TEST(another_process_s_check_is_waited_for_only_until_a_deadline),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
