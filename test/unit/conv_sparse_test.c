// The gradients that skip zeros, against those by matrix products, which conv_test.c checks. All values are small whole
// numbers, so every order of summing gives the same bits.
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include "base/memory.h"
#include "cpu/conv/conv.h"
#include "cpu/cpu.h"
#include "cpu/simd.h"
#include "ops/random.h"

#include <cmocka.h>

#include "support/vector_widths.h"

enum { X, FILTER, DY, TENSORS };

typedef struct {
    dtf_window_params params;
    dtf_tensor tensors[TENSORS];
    dtf_conv conv;
} problem;

static int64_t between(int64_t low, int64_t high) {
    static int64_t draws;
    return low + dtf_random_below(1, draws++, high - low + 1);
}

static int64_t size_of(const dtf_tensor *tensor) {
    return dtf_shape_count(&tensor->spec.shape);
}

static dtf_tensor random_tensor(dtf_shape shape, int percent_kept) {
    float *values = DTF_NEW_ARRAY(float, dtf_shape_count(&shape));
    for (int64_t i = 0; i < dtf_shape_count(&shape); i++)
        values[i] = between(0, 99) < percent_kept ? (float)between(-4, 4) : 0;
    return (dtf_tensor){{.shape = shape}, .data = values};
}

// The filter's shape is given as HWIO.
static problem make_problem(dtf_conv_kind kind, dtf_window_params params, dtf_shape x, dtf_shape filter, int percent) {
    params.groups = params.dilations.values[0] = params.dilations.values[1] = 1;
    if (params.filter_layout == DTF_FILTER_OIHW)
        filter = (dtf_shape){4, {filter.dims[3], filter.dims[2], filter.dims[0], filter.dims[1]}};
    dtf_window w = dtf_window_of(&params, &x, &filter);
    problem p = {params,
                 .tensors = {random_tensor(x, 100), random_tensor(filter, 100),
                             random_tensor((dtf_shape){4, {w.batch, w.out[0], w.out[1], w.out_channels}}, percent)}};
    p.conv = (dtf_conv){kind, w, p.tensors[X].data, p.tensors[FILTER].data, .y = p.tensors[DY].data};
    return p;
}

static problem usual_problem(dtf_conv_kind kind, int percent) {
    dtf_window_params params = {.strides = {.count = 2, .values = {1, 1}}, .padding = DTF_PADDING_SAME};
    return make_problem(kind, params, (dtf_shape){4, {17, 12, 12, 18}}, (dtf_shape){4, {3, 3, 18, 24}}, percent);
}

static void free_problem(problem *p) {
    for (int i = 0; i < TENSORS; i++)
        free(p->tensors[i].data);
}

static dtf_tensor *result_of(problem *p) {
    return &p->tensors[p->conv.kind == DTF_CONV_INPUT_GRAD ? X : FILTER];
}

static void assert_result_is_right(problem *p) {
    const float *wanted = result_of(p)->data;
    DTF_AUTO_FREE float *got = DTF_NEW_ARRAY(float, size_of(result_of(p)));
    memcpy(got, wanted, (size_t)size_of(result_of(p)) * sizeof *got);
    DTF_AUTO_FREE void *scratch = dtf_realloc(NULL, dtf_conv_gemm_scratch_bytes(&p->conv.window) + 1, 1);
    assert_null(dtf_conv_gemm(&p->conv, scratch));
    for (int64_t i = 0; i < size_of(result_of(p)); i++)
        if (got[i] != wanted[i])
            fail_msg("%g, not %g, at %d of kind %d, width %d", got[i], wanted[i], (int)i, p->conv.kind, dtf_simd);
}

// Images both smaller and larger than a band, and rows of every number of pieces.
static problem random_problem(dtf_conv_kind kind) {
    dtf_window_params params = {.strides = {.count = 2, .values = {between(1, 3), between(1, 2)}},
                                .padding = (dtf_padding)between(DTF_PADDING_VALID, DTF_PADDING_SAME_LOWER),
                                .filter_layout = between(0, 1) ? DTF_FILTER_OIHW : DTF_FILTER_HWIO};
    for (int axis = 0; axis < 2 && params.padding == DTF_PADDING_VALID; axis++) {
        params.before[axis] = between(0, 1) * between(0, 5);
        params.after[axis] = between(0, 1) * between(0, 5);
    }
    int64_t longest = between(0, 2) ? 8 : 30, channels = between(7, 140);
    dtf_shape filter = {4, {between(1, 4), between(1, 5), channels, between(0, 7) ? between(1, 9) : between(60, 70)}};
    dtf_shape x = {4, {between(1, 200 / longest / 2), between(4, longest), between(5, longest), channels}};
    return make_problem(kind, params, x, filter, (int)between(0, 60));
}

static void random_windows_give_the_dense_gradients(void **state) {
    (void)state;
    need_vectors();
    for (; dtf_simd != DTF_SIMD_BASELINE; dtf_simd--) {
        for (int tried = 0; tried < 80;) {
            problem p = random_problem(tried % 2 ? DTF_CONV_INPUT_GRAD : DTF_CONV_FILTER_GRAD);
            size_t bytes = dtf_conv_sparse_scratch_bytes(p.conv.kind, &p.conv.window);
            if (bytes) {
                DTF_AUTO_FREE void *scratch = memset(dtf_realloc(NULL, bytes, 1), 0xff, bytes);
                dtf_conv_sparse(&p.conv, scratch);
                assert_result_is_right(&p);
                tried++;
            }
            free_problem(&p);
        }
    }
}

static void one_node_changes_its_path_with_the_data(void **state) {
    (void)state;
    need_vectors();
    for (dtf_conv_kind kind = DTF_CONV_INPUT_GRAD; kind <= DTF_CONV_FILTER_GRAD; kind++) {
        const dtf_kernel *kernel =
            dtf_cpu_backend.find_kernel(kind == DTF_CONV_INPUT_GRAD ? "Conv2DInputGrad" : "Conv2DFilterGrad");
        dtf_call call = {.input_count = TENSORS, .output_count = 1, .team = {dtf_pool_new(3), 3}};
        for (int turn = 0; turn < 3; turn++) {
            problem p = usual_problem(kind, turn == 1 ? 100 : 10);
            assert_int_equal(dtf_conv_sparse_pays(&p.conv), turn != 1);
            call.params = &p.params;
            call.inputs = p.tensors;
            call.outputs = result_of(&p);
            assert_null(kernel->run(&call));
            assert_result_is_right(&p);
            free_problem(&p);
        }
        kernel->release(call.state);
        dtf_pool_free(call.team.pool);
    }
}

static void a_zero_does_not_hide_an_infinity_or_a_nan(void **state) {
    (void)state;
    static const struct {
        dtf_conv_kind kind;
        int tensor;
    } cases[] = {{DTF_CONV_FILTER_GRAD, X}, {DTF_CONV_INPUT_GRAD, FILTER}, {DTF_CONV_INPUT_GRAD, DY}};
    need_vectors();
    for (size_t i = 0; i < 2 * DTF_COUNT(cases); i++) {
        problem p = usual_problem(cases[i / 2].kind, 10);
        const dtf_tensor *spoilt = &p.tensors[cases[i / 2].tensor];
        assert_true(dtf_conv_sparse_pays(&p.conv));
        ((float *)spoilt->data)[i % 2 ? size_of(spoilt) - 1 : 0] = i % 2 ? NAN : -INFINITY;
        assert_false(dtf_conv_sparse_pays(&p.conv));
        free_problem(&p);
    }
}

int main(void) {
    dtf_cpu_prepare_environment();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(random_windows_give_the_dense_gradients, use_the_widest),
        cmocka_unit_test_setup(one_node_changes_its_path_with_the_data, use_the_widest),
        cmocka_unit_test_setup(a_zero_does_not_hide_an_infinity_or_a_nan, use_the_widest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
