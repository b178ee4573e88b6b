// Convolutions on their paths: oneDNN where it is installed, matrix products, and the kernel for narrow groups.
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/memory.h"
#include "cpu/conv/conv.h"
#include "cpu/conv/onednn.h"
#include "cpu/cpu.h"
#include "cpu/simd.h"
#include "ops/ops.h"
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

static void random_groups_dilations_and_paddings_match_the_reference(void **state) {
    (void)state;
    for (int i = 0; i < 48; i++) {
        bool transposed = i % 3 == 0, oihw = between(0, 1), narrow = i % 2;
        int size[2], length[2], stride[2], dilation[2], before[2], after[2];
        for (int axis = 0; axis < 2; axis++) {
            size[axis] = between(1, 3);
            stride[axis] = between(1, 3);
            dilation[axis] = between(1, 3);
            before[axis] = between(0, 2);
            after[axis] = between(0, 2);
            length[axis] = transposed ? between(5, 6) : (size[axis] - 1) * dilation[axis] + between(1, 4);
        }
        int groups = between(1, narrow ? 9 : 2), in = narrow ? between(1, 3) : between(5, 9);
        int out = groups * (narrow ? between(1, 3) : between(7, 9));
        DTF_AUTO_FREE char *attrs =
            dtf_format("{'strides': [%d, %d], 'dilations': [%d, %d], 'paddings': [[%d, %d], [%d, %d]], 'groups': %d, "
                       "'filter_layout': '%s'}",
                       stride[0], stride[1], dilation[0], dilation[1], before[0], after[0], before[1], after[1], groups,
                       oihw ? "OIHW" : "HWIO");
        DTF_AUTO_FREE char *x = dtf_format("[?2, %d, %d, %d]", length[0], length[1], transposed ? out : groups * in);
        DTF_AUTO_FREE char *filter = oihw ? dtf_format("[%d, %d, %d, %d] -0.2 to 0.2", out, in, size[0], size[1])
                                          : dtf_format("[%d, %d, %d, %d] -0.2 to 0.2", size[0], size[1], in, out);
        check(&(op_case){
            transposed ? "Conv2DTranspose" : "Conv2D", attrs, {x, filter}, .reference = op_conv_cases[0].reference});
    }
}

static float *whole_numbers(int64_t count) {
    float *values = DTF_NEW_ARRAY(float, count);
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)between(-4, 4);
    return values;
}

// With small whole numbers, every order of summing gives the same bits.
static void compare_lanes_with_products(dtf_conv_kind kind, const dtf_window *w) {
    int64_t counts[] = {[DTF_CONV_INPUT_GRAD] = w->batch * w->in[0] * w->in[1] * w->in_channels,
                        [DTF_CONV_FILTER_GRAD] = dtf_filter_count(w),
                        [DTF_CONV_FORWARD] = w->batch * w->out[0] * w->out[1] * w->out_channels};
    float *tensors[] = {whole_numbers(counts[0]), whole_numbers(counts[1]), whole_numbers(counts[2])};
    dtf_conv conv = {kind, *w, tensors[0], tensors[1], tensors[2]};
    size_t bytes = dtf_conv_lanes_scratch_bytes(kind, w);
    assert_true(bytes > 0);
    DTF_AUTO_FREE void *scratch = memset(dtf_realloc(NULL, bytes, 1), 0xff, bytes);
    dtf_conv_lanes(&conv, scratch);
    DTF_AUTO_FREE float *got = DTF_NEW_ARRAY(float, counts[kind]);
    memcpy(got, tensors[kind], (size_t)counts[kind] * sizeof *got);
    DTF_AUTO_FREE void *patches = dtf_realloc(NULL, dtf_conv_gemm_scratch_bytes(w) + 1, 1);
    assert_null(dtf_conv_gemm(&conv, patches));
    for (int64_t i = 0; i < counts[kind]; i++)
        if (got[i] != tensors[kind][i])
            fail_msg("%g, not %g, at %d of kind %d, width %d", got[i], tensors[kind][i], (int)i, kind, dtf_simd);
    for (size_t i = 0; i < DTF_COUNT(tensors); i++)
        free(tensors[i]);
}

static void narrow_groups_of_images_with_several_bands_match_the_products(void **state) {
    (void)state;
    const dtf_simd_level widest = dtf_simd;
    for (int turn = 0; turn < 3; turn++) {
        dtf_window_params params = {.strides.values = {1 + turn, 1 + turn % 2},
                                    .padding = DTF_PADDING_SAME,
                                    .dilations.values = {1 + turn / 2, 1},
                                    .groups = 20};
        int64_t ins = 1 + turn / 2, outs = 1 + turn;
        dtf_window w = dtf_window_of(&params, &(dtf_shape){4, {2, 130, 33, params.groups * ins}},
                                     &(dtf_shape){4, {3, 2, ins, params.groups * outs}});
        for (dtf_conv_kind kind = DTF_CONV_INPUT_GRAD; kind <= DTF_CONV_FORWARD; kind++) {
            dtf_simd = DTF_MIN(widest, (turn + kind) % 3);
            compare_lanes_with_products(kind, &w);
        }
    }
    dtf_simd = widest;
}

// The height that an op makes of a named one.
static int64_t height_after(const char *name, const char *attrs) {
    const dtf_op *op = dtf_op_find(name);
    json_t *object = json_loads(attrs, 0, NULL);
    dtf_window_params params = {0};
    assert_null(dtf_fields_parse(op->fields, object, &params));
    assert_null(op->prepare(&params, NULL));
    dtf_spec inputs[] = {{DTF_FLOAT32, .shape = {4, {2, dtf_dim_named(2), 9, 1}}},
                         {DTF_FLOAT32, .shape = {4, {3, 1, 1, 1}}}},
             output;
    assert_null(op->infer(&(dtf_inference){&params, op->min_inputs, inputs, .output_count = 1, .outputs = &output}));
    json_decref(object);
    return output.shape.dims[1];
}

static void padding_that_keeps_a_named_size_keeps_its_symbol(void **state) {
    (void)state;
    int64_t height = dtf_dim_named(2);
    assert_int_equal(height_after("Conv2D", "{\"paddings\": [[1, 1], [0, 0]]}"), height);
    assert_int_equal(height_after("Conv2D", "{\"paddings\": [[4, 0], [0, 0]], \"dilations\": 2}"), height);
    assert_int_equal(height_after("Conv2D", "{\"padding\": \"SAME_LOWER\"}"), height);
    assert_int_equal(height_after("AvgPool", "{\"ksize\": 3, \"strides\": 1, \"paddings\": [[1, 1], [0, 0]]}"), height);
    assert_int_equal(height_after("Conv2DTranspose", "{\"paddings\": [[1, 1], [0, 0]]}"), height);
    assert_int_equal(height_after("Conv2DTranspose", "{\"strides\": 3}"), dtf_dim_product(height, 3));
    assert_false(dtf_dim_is_exact(height_after("Conv2D", "{\"paddings\": [[1, 0], [0, 0]]}")));
    assert_false(dtf_dim_is_exact(height_after("Conv2D", "{\"paddings\": [[1, 1], [0, 0]], \"strides\": 2}")));
    assert_false(dtf_dim_is_exact(height_after("Conv2DTranspose", "{\"strides\": 2}")));
}

static void one_node_takes_batches_of_changing_size(void **state) {
    (void)state;
    enum { MOST = 40, SIDE = 16, CHANNELS = 16, WEIGHTS = 3 * 3 * CHANNELS * CHANNELS };
    static float ones[MOST * SIDE * SIDE * CHANNELS], sums[WEIGHTS];
    for (size_t i = 0; i < DTF_COUNT(ones); i++)
        ones[i] = 1;
    dtf_window_params params = {.strides.values = {1, 1}, .dilations.values = {1, 1}, .groups = 1};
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
    dtf_window window = {
        2, 16, 16, .in = {8, 8}, .out = {6, 6}, .size = {3, 3}, .stride = {1, 1}, .dilation = {1, 1}, .groups = 1};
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
        cmocka_unit_test(random_groups_dilations_and_paddings_match_the_reference),
        cmocka_unit_test(narrow_groups_of_images_with_several_bands_match_the_products),
        cmocka_unit_test(padding_that_keeps_a_named_size_keeps_its_symbol),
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
