#include "ops/matmul.h"

#include <stdatomic.h>

#include "cpu/copy.h"
#include "cpu/gemm/gemm.h"
#include "cpu/simd.h"
#include "ops/infer.h"

// A multiply-add in a matrix product is about this many times cheaper than an elementwise addition.
enum { PRODUCT_SPEEDUP = 16 };

typedef struct {
    const dtf_call *call;
    dtf_gemm_args sizes;
    dtf_team team;             // for each product
    _Atomic(dtf_status) error; // the first
} products;

// Unsigned, so that integers wrap.
#define INTEGER_PRODUCT(name, Type) \
    DTF_VECTORIZED(void, name, (const dtf_gemm_args *g, void *out, const void *left, const void *right), \
                   (g, out, left, right)) { \
        const Type *a = left, *b = right; \
        int64_t columns = g->n, step = g->transpose_b ? g->ldb : 1; \
        for (int64_t i = 0; i < g->m; i++) { \
            __typeof__(Type) *row = (Type *)out + i * columns; \
            for (int64_t j = 0; j < columns; j++) \
                row[j] = 0; \
            for (int64_t l = 0; l < g->k; l++) { \
                Type factor = a[g->transpose_a ? l * g->lda + i : i * g->lda + l]; \
                const Type *terms = b + (g->transpose_b ? l : l * g->ldb); \
                for (int64_t j = 0; j < columns; j++) \
                    row[j] += (Type)(factor * terms[j * step]); \
            } \
        } \
    }

INTEGER_PRODUCT(product_i32, uint32_t)
INTEGER_PRODUCT(product_i64, uint64_t)
INTEGER_PRODUCT(product_u8, uint8_t)

// The matrix of `tensor` that broadcasts to matrix number `index` of the result.
static void *matrix_for(const dtf_tensor *tensor, const dtf_shape *result, int64_t index) {
    const dtf_shape *shape = &tensor->spec.shape;
    int64_t offset = 0, stride = dtf_shape_span(shape, shape->rank - 2, shape->rank);
    for (int axis = result->rank - 2; axis-- > 0;) {
        int64_t length = dtf_aligned_dim(shape, result->rank, axis);
        offset += length == 1 ? 0 : index % length * stride;
        stride *= length;
        index /= result->dims[axis];
    }
    return (char *)tensor->data + (size_t)offset * dtf_dtype_size(tensor->spec.dtype);
}

static void multiply_some(void *context, int part, int64_t begin, int64_t end) {
    (void)part;
    products *work = context;
    const dtf_tensor *y = work->call->outputs;
    for (int64_t index = begin; index < end; index++) {
        dtf_gemm_args g = work->sizes;
        const void *a = matrix_for(&work->call->inputs[0], &y->spec.shape, index);
        const void *b = matrix_for(&work->call->inputs[1], &y->spec.shape, index);
        void *c = matrix_for(y, &y->spec.shape, index);
        if (y->spec.dtype != DTF_FLOAT32) {
            (y->spec.dtype == DTF_INT32   ? product_i32
             : y->spec.dtype == DTF_INT64 ? product_i64
                                          : product_u8)(&g, c, a, b);
            continue;
        }
        g.a = a;
        g.b = b;
        g.c = c;
        dtf_status status = dtf_gemm(work->team, &g), none = DTF_OK;
        if (status && !atomic_compare_exchange_strong(&work->error, &none, status))
            dtf_status_free(status);
    }
}

static dtf_gemm_args sizes_of(const dtf_call *call) {
    const dtf_matmul_params *params = call->params;
    const dtf_shape *a = &call->inputs[0].spec.shape, *b = &call->inputs[1].spec.shape;
    const dtf_shape *y = &call->outputs[0].spec.shape;
    return (dtf_gemm_args){
        .m = dtf_matrix_rows(y, false),
        .n = dtf_matrix_columns(y, false),
        .k = dtf_matrix_columns(a, params->transpose_a),
        .lda = dtf_matrix_columns(a, false),
        .ldb = dtf_matrix_columns(b, false),
        .ldc = dtf_matrix_columns(y, false),
        .transpose_a = params->transpose_a,
        .transpose_b = params->transpose_b,
    };
}

static dtf_status run_matmul(dtf_call *call) {
    const dtf_matmul_params *params = call->params;
    const dtf_shape *a = &call->inputs[0].spec.shape, *b = &call->inputs[1].spec.shape;
    const dtf_shape *y = &call->outputs[0].spec.shape;
    if (dtf_shape_count(a) == 0 || dtf_shape_count(b) == 0) {
        dtf_cpu_zero(call->team, call->outputs);
        return DTF_OK;
    }
    dtf_gemm_args g = sizes_of(call);
    int64_t count = dtf_shape_span(y, 0, y->rank - 2);
    // With one b for the whole batch, a's matrices are simply more rows.
    if (!params->transpose_a && dtf_shape_span(b, 0, b->rank - 2) == 1) {
        g.m *= count;
        count = 1;
    }
    bool share_batch = count >= call->team.width;
    products work = {.call = call, .sizes = g, .team = share_batch ? (dtf_team){0} : call->team};
    int64_t cost =
        1 + DTF_MIN(g.m * g.n, DTF_CPU_GRAIN * (int64_t)PRODUCT_SPEEDUP) * DTF_MIN(g.k, INT32_MAX) / PRODUCT_SPEEDUP;
    dtf_parallel_for(share_batch ? call->team : (dtf_team){0}, count, dtf_cpu_grain(cost), multiply_some, &work);
    return atomic_load(&work.error);
}

static dtf_status run_matmul_part(dtf_call *call, int64_t *made) {
    const dtf_spec *y = &call->outputs[0].spec;
    if (y->dtype != DTF_FLOAT32 || y->shape.rank != 2 || dtf_spec_bytes(y) == 0) {
        *made = dtf_spec_bytes(y);
        return run_matmul(call);
    }
    dtf_gemm_args g = sizes_of(call);
    g.a = call->inputs[0].data;
    g.b = call->inputs[1].data;
    g.c = call->outputs[0].data;
    int64_t row_bytes = g.n * (int64_t)sizeof(float), rows = *made / row_bytes;
    DTF_TRY(dtf_gemm_part(call->team, &g, &rows));
    *made = rows * row_bytes;
    return DTF_OK;
}

const dtf_kernel dtf_cpu_matmul_kernels[] = {
    {"MatMul", .run = run_matmul, .run_part = run_matmul_part},
    {0},
};
