// The arguments that cuBLAS and cuDNN would get, read as those libraries define them.
#include <limits.h>
#include <setjmp.h>
#include <stdarg.h>

#include "cpu/cpu.h"
#include "cuda/mapping.h"
#include "ops/infer.h"
#include "ops/random.h"

#include <cmocka.h>

enum { MOST_ELEMENTS = 3 * 3 * 3 * 4 * 4 };

static int64_t draw(int64_t limit) {
    static int64_t draws;
    return dtf_random_below(1, draws++, limit);
}

static float column_major(const float *matrix, bool transposed, int leading, int row, int column) {
    return transposed ? matrix[column + row * leading] : matrix[row + column * leading];
}

static void multiply(const dtf_blas_product *p, const float *first, const float *second, float *result) {
    assert_true(p->first_leading >= (p->transpose_first ? p->k : p->m));
    assert_true(p->second_leading >= (p->transpose_second ? p->n : p->k));
    for (int index = 0; index < p->count; index++, first += p->first_stride, second += p->second_stride)
        for (int column = 0; column < p->n; column++)
            for (int row = 0; row < p->m; row++, result++)
                for (int i = 0; i < p->k; i++)
                    *result += column_major(first, p->transpose_first, p->first_leading, row, i) *
                               column_major(second, p->transpose_second, p->second_leading, i, column);
}

static dtf_tensor random_factor(const dtf_shape *batch, int64_t rows, int64_t columns, bool transposed, float *data) {
    dtf_tensor factor = {.data = data};
    dtf_shape *shape = &factor.spec.shape;
    for (int axis = (int)draw(batch->rank + 1); axis < batch->rank; axis++)
        shape->dims[shape->rank++] = draw(3) ? batch->dims[axis] : 1;
    shape->dims[shape->rank++] = transposed ? columns : rows;
    shape->dims[shape->rank++] = transposed ? rows : columns;
    for (int64_t i = 0; i < dtf_shape_count(shape); i++)
        data[i] = (float)draw(19);
    return factor;
}

static void products_match_the_cpu(void **state) {
    (void)state;
    for (int round = 0; round < 3000; round++) {
        float a[MOST_ELEMENTS], b[MOST_ELEMENTS], expected[MOST_ELEMENTS], found[MOST_ELEMENTS] = {0};
        dtf_matmul_params params = {draw(2), draw(2)};
        dtf_shape batch = {3, {1 + draw(3), 1 + draw(3), 1 + draw(3)}};
        int64_t rows = 1 + draw(4), depth = 1 + draw(4), columns = 1 + draw(4);
        dtf_tensor in[] = {random_factor(&batch, rows, depth, params.transpose_a, a),
                           random_factor(&batch, depth, columns, params.transpose_b, b)};
        const dtf_shape *a_shape = &in[0].spec.shape, *b_shape = &in[1].spec.shape;
        dtf_tensor out = {.spec.shape.rank = DTF_MAX(a_shape->rank, b_shape->rank), .data = expected};
        dtf_shape *y = &out.spec.shape;
        for (int axis = 0; axis < y->rank - 2; axis++)
            y->dims[axis] = DTF_MAX(dtf_aligned_dim(a_shape, y->rank, axis), dtf_aligned_dim(b_shape, y->rank, axis));
        y->dims[y->rank - 2] = rows;
        y->dims[y->rank - 1] = columns;
        assert_null(dtf_cpu_backend.find_kernel("MatMul")->run(&(dtf_call){&params, 2, 1, in, &out, .step = 1}));

        dtf_blas_plan plan;
        assert_true(dtf_blas_plan_of(&params, a_shape, b_shape, y, &plan));
        for (int64_t call = 0; call < plan.calls; call++)
            multiply(&plan.product, b + dtf_blas_offset(&plan, b_shape, y, call),
                     a + dtf_blas_offset(&plan, a_shape, y, call), found + dtf_blas_offset(&plan, y, y, call));
        assert_memory_equal(found, expected, (size_t)dtf_spec_bytes(&out.spec));
    }
}

static void the_usual_batches_take_one_call(void **state) {
    (void)state;
    dtf_blas_plan plan;
    dtf_shape heads = {4, {8, 4, 16, 16}}, weights = {2, {16, 16}}, tall = {2, {(int64_t)INT_MAX + 1, 16}};
    assert_true(dtf_blas_plan_of(&(dtf_matmul_params){0}, &heads, &weights, &heads, &plan));
    assert_true(plan.calls == 1 && plan.product.count == 1 && plan.product.n == 8 * 4 * 16);
    assert_true(dtf_blas_plan_of(&(dtf_matmul_params){0}, &heads, &heads, &heads, &plan));
    assert_true(plan.calls == 1 && plan.product.count == 8 * 4);
    assert_false(dtf_blas_plan_of(&(dtf_matmul_params){0}, &tall, &weights, &tall, &plan));
}

static dtf_window window_of(int64_t batch, int64_t side, int64_t size, int64_t stride, dtf_padding padding) {
    dtf_window_params params = {
        {.values = {size, 1}}, {.values = {stride, 1}}, padding, .dilations.values = {1, 1}, .groups = 1};
    return dtf_window_of(&params, &(dtf_shape){4, {batch, side, 7, 3}}, NULL);
}

static void check_window(const dtf_window *w) {
    dtf_dnn_window mapped;
    assert_true(dtf_dnn_convolution_of(w, &mapped));
    int room = mapped.x.height + 2 * mapped.padding[0] - mapped.size[0];
    assert_true(room >= 0 && mapped.padding[0] < mapped.size[0]);
    assert_int_equal(1 + room / mapped.stride[0], w->out[0]);
    assert_int_equal(mapped.y.height, w->out[0]);
    assert_in_range(mapped.x.height, w->in[0], w->in[0] + 1);
    for (int out = 0; out < mapped.y.height; out++)
        assert_int_equal(out * mapped.stride[0] - mapped.padding[0], dtf_window_span_at(w, 0, out).origin);
    assert_true(mapped.x.width == 7 && mapped.y.width == 7 && mapped.x.channels == 3 && mapped.x.batch == 2);
    bool enlarged = mapped.x.height != w->in[0];
    assert_int_equal(dtf_dnn_average_of(w, &mapped), !enlarged);
}

static void windows_lie_where_the_cpu_has_them(void **state) {
    (void)state;
    for (int side = 1; side <= 12; side++) {
        for (int size = 1; size <= 14; size++) {
            for (int stride = 1; stride <= 14; stride++) {
                dtf_window same = window_of(2, side, size, stride, DTF_PADDING_SAME);
                dtf_window valid = window_of(2, side, DTF_MIN(size, side), stride, DTF_PADDING_VALID);
                check_window(&same);
                check_window(&valid);
            }
        }
    }
}

static void check_frame(const dtf_window *w) {
    dtf_dnn_window mapped;
    assert_true(dtf_dnn_convolution_of(w, &mapped));
    int reach = (mapped.size[0] - 1) * mapped.dilation[0] + 1, room = mapped.x.height + 2 * mapped.padding[0] - reach;
    assert_true(room >= 0 && mapped.padding[0] >= 0 && mapped.padding[0] < reach && mapped.padding[0] <= w->before[0]);
    assert_int_equal(1 + room / mapped.stride[0], w->out[0]);
    // No cell that a window reads is cut off.
    int64_t read = DTF_MIN(w->before[0] + w->in[0], (w->out[0] - 1) * w->stride[0] + reach);
    assert_true(mapped.padding[0] + mapped.x.height >= read);
    assert_int_equal(mapped.groups, 2);
    if (w->before[0] == w->after[0] && w->before[0] < reach)
        assert_int_equal(mapped.x.height, w->in[0]);
}

static void any_padding_becomes_an_even_one_around_a_frame(void **state) {
    (void)state;
    const dtf_shape x = {4, {2, 12, 7, 4}}, filter = {4, {3, 1, 2, 4}};
    for (int64_t i = 0; i < 7L * 7 * 3 * 2 * 3; i++) {
        dtf_window_params params = {.before = {i % 7},
                                    .after = {i / 7 % 7},
                                    .strides.values = {1 + i / 49 % 3, 1},
                                    .dilations.values = {1 + i / 147 % 2, 1},
                                    .output_padding.values = {i / 294},
                                    .groups = 2};
        dtf_window plain = dtf_window_of(&params, &x, &filter);
        dtf_window transposed = dtf_window_of_transposed(&params, &x, &filter);
        check_frame(&plain);
        check_frame(&transposed);
    }
}

static void what_is_beyond_cudnn_is_refused(void **state) {
    (void)state;
    dtf_dnn_window mapped;
    dtf_window huge = window_of(1 << 20, 1 << 10, 1, 1, DTF_PADDING_SAME);
    dtf_window many = window_of(1 << 16, 2, 1, 1, DTF_PADDING_SAME);
    assert_false(dtf_dnn_convolution_of(&huge, &mapped));
    assert_true(dtf_dnn_convolution_of(&many, &mapped));
    assert_false(dtf_dnn_average_of(&many, &mapped));
    dtf_window overhanging = window_of(2, 5, 2, 2, DTF_PADDING_VALID);
    overhanging.out[0]++;
    assert_false(dtf_dnn_average_of(&overhanging, &mapped));

    dtf_dnn_images images;
    assert_true(dtf_dnn_batch_norm_of(&(dtf_shape){5, {2, 3, 4, 5, 6}}, &images));
    assert_memory_equal(&images, (&(dtf_dnn_images){2, 3, 20, 6}), sizeof images);
    assert_true(dtf_dnn_batch_norm_of(&(dtf_shape){3, {9, 2, 6}}, &images));
    assert_memory_equal(&images, (&(dtf_dnn_images){9, 2, 1, 6}), sizeof images);
    assert_false(dtf_dnn_batch_norm_of(&(dtf_shape){2, {9, 6}}, &images));
    assert_false(dtf_dnn_batch_norm_of(&(dtf_shape){3, {1, 1, 6}}, &images));
    assert_false(dtf_dnn_batch_norm_of(&(dtf_shape){3, {1 << 16, 2, 6}}, &images));
}

int main(void) {
    dtf_cpu_prepare_environment();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(products_match_the_cpu),
        cmocka_unit_test(the_usual_batches_take_one_call),
        cmocka_unit_test(windows_lie_where_the_cpu_has_them),
        cmocka_unit_test(any_padding_becomes_an_even_one_around_a_frame),
        cmocka_unit_test(what_is_beyond_cudnn_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
