// Convolutions on both of their paths: oneDNN where it is installed, and matrix products.
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/memory.h"
#include "cpu/conv/conv.h"
#include "cpu/conv/onednn.h"
#include "cpu/cpu.h"
#include "ops/random.h"
#include "support/op_case.h"

#include <cmocka.h>

extern const op_case op_conv_cases[];

static void check(const op_case *test) {
    dtf_status status = op_case_check(&dtf_cpu_backend, test);
    if (status)
        fail_msg("%s", status->message);
}

static void cases_pass(void **state) {
    (void)state;
    for (const op_case *test = op_conv_cases; test->op; test++)
        check(test);
}

static int between(int low, int high) {
    static int64_t draws;
    return low + (int)dtf_random_below(1, draws++, high - low + 1);
}

static void random_windows_match_the_reference(void **state) {
    (void)state;
    for (int i = 0; i < 40; i++) {
        int same = between(0, 1), size[2], length[2], stride[2];
        for (int axis = 0; axis < 2; axis++) {
            size[axis] = between(1, 5);
            length[axis] = between(same ? 1 : size[axis], 7);
            stride[axis] = between(1, i % 2 ? 3 : 1);
        }
        int batch = between(1, 3), in = between(1, 20), out = between(1, 20);
        DTF_AUTO_FREE char *attrs =
            dtf_format("{'padding': '%s', 'strides': [%d, %d]}", same ? "SAME" : "VALID", stride[0], stride[1]);
        DTF_AUTO_FREE char *x = dtf_format("[?%d, %d, %d, %d]", batch, length[0], length[1], in);
        DTF_AUTO_FREE char *filter = dtf_format("[%d, %d, %d, %d] -0.2 to 0.2", size[0], size[1], in, out);
        check(&(op_case){"Conv2D", attrs, {x, filter}, .reference = op_conv_cases[0].reference});
    }
}

static void one_node_takes_batches_of_changing_size(void **state) {
    (void)state;
    enum { MOST = 40, SIDE = 16, CHANNELS = 16, WEIGHTS = 3 * 3 * CHANNELS * CHANNELS };
    static float ones[MOST * SIDE * SIDE * CHANNELS], sums[WEIGHTS];
    for (size_t i = 0; i < DTF_COUNT(ones); i++)
        ones[i] = 1;
    dtf_window_params params = {.strides = {.count = 2, .values = {1, 1}}, .padding = DTF_PADDING_VALID};
    dtf_tensor output = {{.shape = {4, {3, 3, CHANNELS, CHANNELS}}}, .data = sums},
               inputs[3] = {[1].spec = output.spec};
    dtf_call call = {&params, 3, 1, inputs, &output, .team = {dtf_pool_new(3), 3}};
    const dtf_kernel *kernel = dtf_cpu_backend.find_kernel("Conv2DFilterGrad");
    static const int64_t batches[] = {2, MOST, 0, 11, MOST, 1};
    for (size_t turn = 0; turn < DTF_COUNT(batches); turn++) {
        inputs[0] = (dtf_tensor){{.shape = {4, {batches[turn], SIDE, SIDE, CHANNELS}}}, .data = ones};
        inputs[2] = (dtf_tensor){{.shape = {4, {batches[turn], SIDE - 2, SIDE - 2, CHANNELS}}}, .data = ones};
        assert_null(kernel->run(&call));
        for (int i = 0; i < WEIGHTS; i++)
            assert_true(sums[i] == (float)(batches[turn] * (SIDE - 2) * (SIDE - 2)));
    }
    kernel->release(call.state);
    dtf_pool_free(call.team.pool);
}

static void onednn_is_used_when_it_is_there(void **state) {
    (void)state;
    dtf_window window = {2, 16, 16, .in = {8, 8}, .out = {6, 6}, .size = {3, 3}, .stride = {1, 1}};
    bool expected = false;
#if DTF_HAS_ONEDNN_HEADERS && defined(__x86_64__)
    expected = dtf_onednn_version() == DNNL_VERSION_MAJOR;
#endif
    if (!expected && dtf_onednn_version())
        skip();
    for (dtf_conv_kind kind = DTF_CONV_INPUT_GRAD; kind <= DTF_CONV_FORWARD; kind++) {
        dtf_onednn_conv *plan = dtf_onednn_conv_new(kind, &window);
        assert_int_equal(plan != NULL, expected);
        dtf_onednn_conv_free(plan);
    }
}

int main(void) {
    dtf_cpu_prepare_environment();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(onednn_is_used_when_it_is_there),
        cmocka_unit_test(cases_pass),
        cmocka_unit_test(random_windows_match_the_reference),
        cmocka_unit_test(one_node_takes_batches_of_changing_size),
    };
    // A process chooses its path once.
    pid_t child = fork();
    if (child == 0)
        return setenv("DTF_ONEDNN", "0", 1) || cmocka_run_group_tests_name("without oneDNN", tests, NULL, NULL);
    int status = 1;
    bool passed = child > 0 && waitpid(child, &status, 0) == child && status == 0;
    return cmocka_run_group_tests_name("as installed", tests, NULL, NULL) || !passed;
}
