// Skipping zeros, or working in instalments, must give the streamed product's bits. cpu_test.c checks those.
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include "base/memory.h"
#include "cpu/gemm/sparse.h"
#include "cpu/gemm/stream.h"
#include "cpu/simd.h"
#include "ops/random.h"

#include <cmocka.h>

#include "support/vector_widths.h"

enum { MARGIN = 3, UNTOUCHED = 77 };

typedef struct {
    dtf_gemm_args args;
    float *a, *b;
} product;

// A matrix ends with its last element, so that a sanitizer sees a read past it.
static int64_t extent(int64_t rows, int64_t floats) {
    return (rows - 1) * (floats + MARGIN) + floats;
}

static float *random_matrix(uint64_t key, int64_t rows, int64_t floats, int percent_nonzero) {
    float *matrix = DTF_NEW_ARRAY(float, extent(rows, floats));
    for (int64_t i = 0; i < extent(rows, floats); i++) {
        float value = (float)(dtf_random_below(key, i, 2001) - 1000) / 777;
        matrix[i] = dtf_random_below(key + 1, i, 100) < percent_nonzero ? value : copysignf(0, value);
    }
    return matrix;
}

static product make_product(dtf_gemm_args g, int percent_nonzero) {
    int64_t a_floats = g.transpose_a ? g.m : g.k, b_floats = g.transpose_b ? g.k : g.n;
    float *a = random_matrix(1, g.transpose_a ? g.k : g.m, a_floats, percent_nonzero);
    float *b = random_matrix(3, g.transpose_b ? g.n : g.k, b_floats, 90);
    g.a = a;
    g.b = b;
    g.lda = a_floats + MARGIN;
    g.ldb = b_floats + MARGIN;
    g.ldc = g.n + MARGIN;
    return (product){g, a, b};
}

static void free_product(product *p) {
    free(p->a);
    free(p->b);
}

static float *result_of(bool (*multiply)(const dtf_gemm_args *), dtf_gemm_args g) {
    g.c = DTF_NEW_ARRAY(float, extent(g.m, g.n));
    for (int64_t i = 0; i < extent(g.m, g.n); i++)
        g.c[i] = UNTOUCHED;
    assert_true(multiply(&g));
    return g.c;
}

// Returns how many results are NaN. A NaN's own bits depend on the order of an instruction's operands.
static int64_t assert_as_streamed(bool (*multiply)(const dtf_gemm_args *), const dtf_gemm_args *g) {
    DTF_AUTO_FREE float *got = result_of(multiply, *g);
    DTF_AUTO_FREE float *wanted = result_of(dtf_gemm_stream, *g);
    int64_t nans = 0;
    for (int64_t i = 0; i < extent(g->m, g->n); i++) {
        if (isnan(got[i]) && isnan(wanted[i]))
            nans++;
        else if (got[i] != wanted[i] || !signbit(got[i]) != !signbit(wanted[i]))
            fail_msg("%a, not %a: m %d, n %d, k %d, transposed %d %d, width %d", got[i], wanted[i], (int)g->m,
                     (int)g->n, (int)g->k, g->transpose_a, g->transpose_b, dtf_simd);
    }
    return nans;
}

// Sides on both sides of a vector, a slab, a run of terms and a list of rows.
static void skipping_zeros_changes_no_bit(void **state) {
    (void)state;
    static const int64_t ms[] = {1, 2, 7, 16, 17, 50, 257}, ks[] = {1, 7, 16, 41, 64, 65, 256, 257, 530};
    static const int64_t ns[] = {1, 8, 9, 17, 33, 50, 64, 65, 81, 96, 100, 113, 128, 129, 300};
    static const int percents[] = {0, 2, 30, 60, 100};
    need_vectors();
    for (int64_t draw = 0; dtf_simd != DTF_SIMD_BASELINE; dtf_simd--) {
        for (int64_t end = draw + 200; draw < end; draw++) {
            dtf_gemm_args shape = {
                ms[dtf_random_below(5, draw, DTF_COUNT(ms))], ns[dtf_random_below(6, draw, DTF_COUNT(ns))],
                ks[dtf_random_below(7, draw, DTF_COUNT(ks))], .transpose_a = draw & 1, .transpose_b = draw & 2};
            product p = make_product(shape, percents[draw % DTF_COUNT(percents)]);
            assert_int_equal(assert_as_streamed(dtf_gemm_sparse, &p.args), 0);
            free_product(&p);
        }
    }
}

static void a_sum_that_underflows_has_one_sign(void **state) {
    (void)state;
    const float a[] = {-1e-30F, 0}, b[] = {1e-30F, 1};
    need_vectors();
    for (; dtf_simd != DTF_SIMD_BASELINE; dtf_simd--)
        assert_as_streamed(dtf_gemm_sparse, &(dtf_gemm_args){1, 1, 2, a, b, .lda = 2, .ldb = 1, .ldc = 1});
}

static void a_zero_does_not_hide_an_infinity_or_a_nan(void **state) {
    (void)state;
    need_vectors();
    for (; dtf_simd != DTF_SIMD_BASELINE; dtf_simd--) {
        for (int form = 0; form < 16; form++) {
            product p =
                make_product((dtf_gemm_args){20, 141, 300, .transpose_a = form & 1, .transpose_b = form & 2}, 0);
            int64_t last = p.args.transpose_b ? extent(p.args.n, p.args.k) - 1 : extent(p.args.k, p.args.n) - 1;
            p.b[form & 4 ? last : 0] = form & 8 ? NAN : -INFINITY;
            assert_int_equal(assert_as_streamed(dtf_gemm_sparse, &p.args), p.args.m);
            free_product(&p);
        }
    }
}

static void a_nan_is_not_skipped(void **state) {
    (void)state;
    need_vectors();
    for (; dtf_simd != DTF_SIMD_BASELINE; dtf_simd--) {
        for (int form = 0; form < 2; form++) {
            product p = make_product((dtf_gemm_args){20, 141, 300, .transpose_a = form}, 10);
            p.a[5] = NAN;
            assert_int_equal(assert_as_streamed(dtf_gemm_sparse, &p.args), p.args.n);
            free_product(&p);
        }
    }
}

static bool by_three_threads(const dtf_gemm_args *g) {
    dtf_team team = {dtf_pool_new(3), 3};
    dtf_status status = dtf_gemm(team, g);
    dtf_pool_free(team.pool);
    return status == DTF_OK;
}

static void threads_change_no_bit(void **state) {
    (void)state;
    need_vectors();
    for (int form = 0; form < 8; form++) {
        dtf_gemm_args shape = {form & 4 ? 333 : 131, form & 4 ? 131 : 333, 290, .transpose_a = form & 1,
                               .transpose_b = form & 2};
        product p = make_product(shape, 10);
        assert_true(dtf_gemm_sparse_pays(&p.args));
        assert_as_streamed(by_three_threads, &p.args);
        free_product(&p);
    }
}

static bool in_three_instalments(const dtf_gemm_args *g) {
    int parts = 0;
    for (int64_t rows = 0; rows < g->m; parts++)
        if (dtf_gemm_part((dtf_team){0}, g, &rows) != DTF_OK)
            return false;
    return parts == 3;
}

static void instalments_change_no_bit(void **state) {
    (void)state;
    need_vectors();
    for (int form = 0; form < 4; form++) {
        product p = make_product((dtf_gemm_args){811, 1030, 131, .transpose_a = form & 1}, form & 2 ? 10 : 100);
        assert_as_streamed(in_three_instalments, &p.args);
        free_product(&p);
    }
}

static bool pays(dtf_gemm_args shape, int percent_nonzero) {
    product p = make_product(shape, percent_nonzero);
    bool answer = dtf_gemm_sparse_pays(&p.args);
    free_product(&p);
    return answer;
}

static void only_a_large_product_of_many_zeros_skips_them(void **state) {
    (void)state;
    need_vectors();
    for (; dtf_simd != DTF_SIMD_BASELINE; dtf_simd--) {
        assert_true(pays((dtf_gemm_args){.m = 64, .n = 128, .k = 256}, 20));
        assert_true(pays((dtf_gemm_args){.m = 64, .n = 128, .k = 256, .transpose_a = true}, 20));
        assert_false(pays((dtf_gemm_args){.m = 64, .n = 128, .k = 256}, 90));
        assert_false(pays((dtf_gemm_args){.m = 64, .n = 128, .k = 256, .beta = 1}, 20));
        assert_false(pays((dtf_gemm_args){.m = 1, .n = 1024, .k = 1024}, 20));
        assert_false(pays((dtf_gemm_args){.m = 256, .n = 10, .k = 1024}, 20));
    }
    assert_false(pays((dtf_gemm_args){.m = 64, .n = 128, .k = 256}, 20));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(skipping_zeros_changes_no_bit, use_the_widest),
        cmocka_unit_test_setup(a_sum_that_underflows_has_one_sign, use_the_widest),
        cmocka_unit_test_setup(a_zero_does_not_hide_an_infinity_or_a_nan, use_the_widest),
        cmocka_unit_test_setup(a_nan_is_not_skipped, use_the_widest),
        cmocka_unit_test_setup(threads_change_no_bit, use_the_widest),
        cmocka_unit_test_setup(instalments_change_no_bit, use_the_widest),
        cmocka_unit_test_setup(only_a_large_product_of_many_zeros_skips_them, use_the_widest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
