// Convolutions on their paths: oneDNN where it is installed, matrix products, and the kernels for narrow groups and for
// few channels.
#include <math.h>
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

#include "support/vector_widths.h"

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
static void compare_with_products(dtf_conv_kind kind, const dtf_window *w) {
    int64_t counts[] = {[DTF_CONV_INPUT_GRAD] = w->batch * w->in[0] * w->in[1] * w->in_channels,
                        [DTF_CONV_FILTER_GRAD] = dtf_filter_count(w),
                        [DTF_CONV_FORWARD] = w->batch * w->out[0] * w->out[1] * w->out_channels};
    float *tensors[] = {whole_numbers(counts[0]), whole_numbers(counts[1]), whole_numbers(counts[2])};
    dtf_conv conv = {kind, *w, tensors[0], tensors[1], .y = tensors[2]};
    bool direct = dtf_conv_direct_suits(kind, w);
    size_t bytes = direct ? dtf_conv_direct_scratch_bytes(&conv) : dtf_conv_lanes_scratch_bytes(kind, w);
    assert_true(bytes > 0);
    DTF_AUTO_FREE void *scratch = memset(dtf_realloc(NULL, bytes, 1), 0xff, bytes);
    (direct ? dtf_conv_direct : dtf_conv_lanes)(&conv, scratch);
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
            compare_with_products(kind, &w);
        }
    }
    dtf_simd = widest;
}

// Of images with few channels. Their results have every number of vectors, and some have several bands.
static dtf_window_params random_first_layer(dtf_shape *x, dtf_shape *filter) {
    dtf_window_params p = {.padding = (dtf_padding)between(DTF_PADDING_VALID, DTF_PADDING_SAME_LOWER),
                           .groups = 1,
                           .filter_layout = between(0, 1) ? DTF_FILTER_OIHW : DTF_FILTER_HWIO};
    int64_t size[2], ins = between(1, 4), outs = between(0, 1) ? between(1, 90) : 8 * between(1, 10);
    *x = (dtf_shape){4, {between(1, 4), 0, 0, ins}};
    for (int axis = 0; axis < 2; axis++) {
        size[axis] = between(1, 5);
        p.strides.values[axis] = between(1, 2);
        p.dilations.values[axis] = between(1, 2);
        if (p.padding == DTF_PADDING_VALID) {
            p.before[axis] = between(0, 3);
            p.after[axis] = between(0, 3);
        }
        x->dims[1 + axis] = size[axis] * p.dilations.values[axis] + between(4, 14);
    }
    *filter = p.filter_layout == DTF_FILTER_OIHW ? (dtf_shape){4, {outs, ins, size[0], size[1]}}
                                                 : (dtf_shape){4, {size[0], size[1], ins, outs}};
    return p;
}

static void images_with_few_channels_match_the_products(void **state) {
    (void)state;
    need_vectors();
    for (; dtf_simd != DTF_SIMD_BASELINE; dtf_simd--) {
        for (int turn = 0; turn < 100; turn++) {
            dtf_shape x, filter;
            dtf_window_params params = random_first_layer(&x, &filter);
            dtf_window w = dtf_window_of(&params, &x, &filter);
            compare_with_products(turn % 2 ? DTF_CONV_FORWARD : DTF_CONV_FILTER_GRAD, &w);
        }
    }
}

// Their sums round, and they often tie.
static dtf_tensor sevenths(dtf_shape shape) {
    float *values = whole_numbers(dtf_shape_count(&shape));
    for (int64_t i = 0; i < dtf_shape_count(&shape); i++)
        values[i] /= 7;
    return (dtf_tensor){{.shape = shape}, .data = values};
}

static void run(const char *op, const void *params, dtf_team team, dtf_tensor *inputs, dtf_tensor *outputs) {
    const dtf_kernel *kernel = dtf_cpu_backend.find_kernel(op);
    dtf_call call = {params, .inputs = inputs, .outputs = outputs, .team = team};
    assert_null(kernel->run(&call));
    if (kernel->release)
        kernel->release(call.state);
}

static void assert_same_bits(const dtf_tensor *a, const dtf_tensor *b) {
    assert_memory_equal(a->data, b->data, (size_t)dtf_spec_bytes(&a->spec));
}

static dtf_window_params square_pool(int64_t size, dtf_padding padding) {
    return (dtf_window_params){.ksize.values = {size, size},
                               .strides.values = {2, 2},
                               .padding = padding,
                               .dilations.values = {1, 1},
                               .groups = 1};
}

static void a_pooled_convolution_gives_the_bits_of_its_parts(void **state) {
    (void)state;
    need_vectors();
    const dtf_team team = {dtf_pool_new(3), 3};
    for (int turn = 0; turn < 24; turn++) {
        dtf_shape x, filter;
        dtf_pooled_conv_params p = {random_first_layer(&x, &filter),
                                    .pooling = square_pool(2 + turn % 2, (dtf_padding)(turn % 3))};
        x.dims[0] *= turn % 4 ? 1 : 16; // for several threads
        dtf_window w = dtf_window_of(&p.conv, &x, &filter);
        dtf_shape full = {4, {w.batch, w.out[0], w.out[1], w.out_channels}};
        w = dtf_window_of(&p.pooling, &full, NULL);
        dtf_shape pooled = {4, {w.batch, w.out[0], w.out[1], w.out_channels}};
        enum { X, FILTER, FULL, DY, CELLS, Y, Y_CELLS, GRAD, FUSED_GRAD, COUNT };
        dtf_tensor t[COUNT];
        for (int i = 0; i < COUNT; i++)
            t[i] = sevenths(i == X ? x : i == FILTER || i >= GRAD ? filter : i == FULL ? full : pooled);
        run("Conv2D", &p.conv, team, t, t + FULL);
        run("MaxPool", &p.pooling, team, t + FULL, t + DY);
        run("PooledConv2D", &p, team, t, t + Y);
        assert_same_bits(t + DY, t + Y);
        assert_same_bits(t + CELLS, t + Y_CELLS);
        run("MaxPoolGrad", &p.pooling, team, t + FULL, t + FULL);
        run("Conv2DFilterGrad", &p.conv, team, t, t + GRAD);
        run("PooledConv2DFilterGrad", &p, team, (dtf_tensor[]){t[X], t[FILTER], t[DY], t[CELLS]}, t + FUSED_GRAD);
        assert_same_bits(t + GRAD, t + FUSED_GRAD);
        for (int i = 0; i < COUNT; i++)
            free(t[i].data);
    }
    dtf_pool_free(team.pool);
}

static void a_pool_that_halves_takes_the_first_maximum_or_a_nan(void **state) {
    (void)state;
    const dtf_window_params params = square_pool(2, DTF_PADDING_VALID);
    for (int level = (int)dtf_simd; level >= DTF_SIMD_BASELINE; level--) {
        dtf_simd = (dtf_simd_level)level;
        for (int turn = 0; turn < 4; turn++) {
            const int64_t height = 4 + turn % 2, width = 6 + turn / 2, channels = 35, line = width * channels;
            dtf_shape full = {4, {2, height, width, channels}}, pooled = {4, {2, 2, 3, channels}};
            dtf_tensor t[] = {sevenths(full), sevenths(pooled), sevenths(pooled), sevenths(full)};
            float *x = t[0].data, *y = t[1].data;
            x[0] = x[line + 1] = x[channels + 34] = NAN;
            run("MaxPool", &params, (dtf_team){0}, t, t + 1);
            run("MaxPoolGrad", &params, (dtf_team){0}, t, t + 3);
            DTF_AUTO_FREE float *dx = DTF_NEW_ARRAY(float, dtf_shape_count(&full));
            for (int64_t i = 0, pixel = 0; i < dtf_shape_count(&pooled); pixel = ++i / channels) {
                int64_t corner =
                            (pixel / 6 * height + pixel / 3 % 2 * 2) * line + pixel % 3 * 2 * channels + i % channels,
                        best = corner;
                for (int64_t cell = 1; cell < 4; cell++) {
                    int64_t at = corner + cell / 2 * line + cell % 2 * channels;
                    best = x[at] > x[best] || isnan(x[at]) ? at : best;
                }
                assert_memory_equal(y + i, x + best, sizeof *y);
                dx[best] = y[i];
            }
            assert_same_bits(t + 3, &(dtf_tensor){.data = dx});
            for (size_t i = 0; i < DTF_COUNT(t); i++)
                free(t[i].data);
        }
    }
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
        cmocka_unit_test_setup_teardown(images_with_few_channels_match_the_products, use_the_widest, use_the_widest),
        cmocka_unit_test(a_pooled_convolution_gives_the_bits_of_its_parts),
        cmocka_unit_test_setup_teardown(a_pool_that_halves_takes_the_first_maximum_or_a_nan, use_the_widest,
                                        use_the_widest),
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
