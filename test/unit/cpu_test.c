// The CPU back end and its matrix products. A process picks a library once, so each such check forks.
#include <dlfcn.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/memory.h"
#include "cpu/cpu.h"
#include "cpu/gemm/stream.h"
#include "cpu/simd.h"
#include "device/installed.h"
#include "ops/random.h"

#include <cmocka.h>

enum { MARGIN = 3, UNTOUCHED = 77 };

static void assert_holds_in_new_process(bool (*check)(void)) {
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        alarm(120);
        dtf_cpu_prepare_environment();
        _exit(!check());
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static float *random_matrix(uint64_t key, int64_t rows, int64_t stride) {
    float *matrix = DTF_NEW_ARRAY(float, rows *stride);
    // Small integers, so that every order of summing is exact.
    for (int64_t i = 0; i < rows * stride; i++)
        matrix[i] = (float)(dtf_random_below(key, i, 7) - 3);
    return matrix;
}

static float exact_product(const dtf_gemm_args *g, int64_t i, int64_t j) {
    float sum = 0;
    for (int64_t l = 0; l < g->k; l++)
        sum += g->a[g->transpose_a ? l * g->lda + i : i * g->lda + l] *
               g->b[g->transpose_b ? j * g->ldb + l : l * g->ldb + j];
    return sum;
}

static dtf_status streamed(dtf_team team, const dtf_gemm_args *g) {
    (void)team;
    return dtf_gemm_stream(g) ? DTF_OK : dtf_fail(DTF_FAILED, "no workspace");
}

static dtf_status (*multiply)(dtf_team, const dtf_gemm_args *) = dtf_gemm;

static bool product_is_right(dtf_team team, dtf_gemm_args g) {
    g.lda = (g.transpose_a ? g.m : g.k) + MARGIN;
    g.ldb = (g.transpose_b ? g.k : g.n) + MARGIN;
    g.ldc = g.n + MARGIN;
    DTF_AUTO_FREE float *a = random_matrix(1, g.transpose_a ? g.k : g.m, g.lda);
    DTF_AUTO_FREE float *b = random_matrix(2, g.transpose_b ? g.n : g.k, g.ldb);
    DTF_AUTO_FREE float *c = DTF_NEW_ARRAY(float, g.m *g.ldc);
    for (int64_t i = 0; i < g.m * g.ldc; i++)
        c[i] = g.beta == 0 && i % g.ldc < g.n ? NAN : (float)UNTOUCHED;
    g.a = a;
    g.b = b;
    g.c = c;
    bool right = multiply(team, &g) == DTF_OK;
    for (int64_t i = 0; right && i < g.m; i++)
        for (int64_t j = 0; right && j < g.ldc; j++)
            right = c[i * g.ldc + j] == (j < g.n ? exact_product(&g, i, j) + g.beta * UNTOUCHED : UNTOUCHED);
    if (!right)
        print_error("wrong: m %d, n %d, k %d, transposed %d %d, beta %g\n", (int)g.m, (int)g.n, (int)g.k, g.transpose_a,
                    g.transpose_b, g.beta);
    return right;
}

static bool all_products_are_right(void) {
    // The last two are cut among threads, by rows and by columns.
    static const int64_t sizes[][3] = {{1, 1, 1}, {5, 7, 3}, {1, 37, 50},    {37, 1, 50},
                                       {0, 2, 2}, {3, 2, 0}, {333, 99, 230}, {99, 333, 230}};
    dtf_team team = {dtf_pool_new(3), 3};
    bool right = true;
    for (size_t i = 0; i < DTF_COUNT(sizes); i++)
        for (int form = 0; form < 8; form++)
            right &=
                product_is_right(team, (dtf_gemm_args){sizes[i][0], sizes[i][1], sizes[i][2], .transpose_a = form & 1,
                                                       .transpose_b = form & 2, .beta = form & 4 ? 2 : 0});
    dtf_pool_free(team.pool);
    return right;
}

static bool is_loaded(const char *library) {
    return dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
}

static bool onednn_is_loaded(void) {
    return is_loaded("libdnnl.so.2") || is_loaded("libdnnl.so.3");
}

static bool right_at_the_baseline_width(void) {
    dtf_simd = DTF_SIMD_BASELINE;
    return all_products_are_right();
}

// Sides on both sides of a tile, a panel, a strip, a run of terms and a block.
static bool right_when_streamed(void) {
    static const int64_t ms[] = {1, 2, 3, 4, 5, 6, 7, 49, 101}, ns[] = {1, 8, 9, 17, 33, 50, 64, 65, 300, 1100};
    static const int64_t ks[] = {1, 7, 16, 41, 256, 257, 530};
    multiply = streamed;
    bool right = true;
    for (int64_t draw = 0; dtf_simd != DTF_SIMD_BASELINE; dtf_simd--) {
        for (int64_t end = draw + 120; draw < end; draw++)
            right &= product_is_right((dtf_team){0}, (dtf_gemm_args){ms[dtf_random_below(3, draw, DTF_COUNT(ms))],
                                                                     ns[dtf_random_below(4, draw, DTF_COUNT(ns))],
                                                                     ks[dtf_random_below(5, draw, DTF_COUNT(ks))],
                                                                     .transpose_a = draw & 1, .transpose_b = draw & 2,
                                                                     .beta = draw & 4 ? 2 : 0});
    }
    return right;
}

static bool loaded_by_the_first_product(void) {
    void *device = NULL;
    return dtf_cpu_backend.open(0, &device) == DTF_OK && dtf_cpu_backend.find_kernel("MatMul") &&
           !is_loaded("libopenblas.so.0") && !onednn_is_loaded() &&
           product_is_right((dtf_team){0}, (dtf_gemm_args){.m = 1, .n = 1, .k = 1}) && is_loaded("libopenblas.so.0");
}

static bool load_stand_in(const char *build) {
    DTF_AUTO_FREE char *path = NULL;
    setenv("DTF_TEST_BLAS", build, 1);
    return dtf_installed_path("openblas.so", &path) == DTF_OK && dlopen(path, RTLD_NOW);
}

// Each thread's share is of a size that goes to OpenBLAS.
static bool right_on_threads(int threads) {
    dtf_team team = {dtf_pool_new(threads), threads};
    bool right = product_is_right(team, (dtf_gemm_args){.m = 128 * (int64_t)threads, .n = 128, .k = 128});
    dtf_pool_free(team.pool);
    return right;
}

static bool right_with_serial_openblas(void) {
    return load_stand_in("serial") && right_on_threads(3);
}

static bool right_with_serial_openblas_alone(void) {
    dtf_simd = DTF_SIMD_BASELINE;
    return right_with_serial_openblas();
}

static bool right_with_more_threads_than_buffers(void) {
    return load_stand_in("pthread") && right_on_threads(52);
}

static void openblas_has_no_more_callers_than_its_build_is_safe_for(void **state) {
    (void)state;
    assert_holds_in_new_process(right_with_serial_openblas);
    assert_holds_in_new_process(right_with_serial_openblas_alone);
    assert_holds_in_new_process(right_with_more_threads_than_buffers);
}

static void products_are_right(void **state) {
    (void)state;
    assert_holds_in_new_process(all_products_are_right);
}

static void products_are_right_with_openblas_alone(void **state) {
    (void)state;
    assert_holds_in_new_process(right_at_the_baseline_width);
}

static void streamed_products_are_right_at_each_width(void **state) {
    (void)state;
    assert_holds_in_new_process(right_when_streamed);
}

static void no_library_loads_before_the_first_product(void **state) {
    (void)state;
    assert_holds_in_new_process(loaded_by_the_first_product);
}

static void a_failed_allocation_gives_its_size(void **state) {
    (void)state;
    void *address = NULL;
    dtf_status status = dtf_cpu_backend.alloc(NULL, (size_t)1 << 62, &address);
    assert_true(status && strstr(status->message, "4611686018427387904 bytes"));
    dtf_status_free(status);
}

static void large_tensors_start_at_different_offsets_in_a_page(void **state) {
    (void)state;
    static const size_t sizes[] = {64 << 10, 2 << 20, 4 << 20};
    for (size_t i = 0; i < DTF_COUNT(sizes); i++) {
        char *blocks[3];
        for (size_t made = 0; made < DTF_COUNT(blocks); made++) {
            blocks[made] = memset(dtf_host_alloc(sizes[i]), 1, sizes[i]);
            assert_int_equal((uintptr_t)blocks[made] % 64, 0);
            for (size_t earlier = 0; earlier < made; earlier++)
                assert_int_not_equal((uintptr_t)blocks[made] % 4096, (uintptr_t)blocks[earlier] % 4096);
        }
        for (size_t made = 0; made < DTF_COUNT(blocks); made++)
            dtf_host_free(blocks[made], sizes[i]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(products_are_right),
        cmocka_unit_test(streamed_products_are_right_at_each_width),
        cmocka_unit_test(products_are_right_with_openblas_alone),
        cmocka_unit_test(openblas_has_no_more_callers_than_its_build_is_safe_for),
        cmocka_unit_test(no_library_loads_before_the_first_product),
        cmocka_unit_test(a_failed_allocation_gives_its_size),
        cmocka_unit_test(large_tensors_start_at_different_offsets_in_a_page),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
