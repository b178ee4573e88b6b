// cuBLAS: column-major products.
#include <cublas_v2.h>

#include "cuda/double/double.h"

struct cublasContext {
    int device;
    cudaStream_t stream;
    cublasMath_t math;
    bool has_workspace;
};

cublasStatus_t cublasCreate(cublasHandle_t *handle) {
    DOUBLE_ENTER(CUBLAS_STATUS_NOT_INITIALIZED);
    if (double_sticky_error || double_forbid_capture())
        return CUBLAS_STATUS_NOT_INITIALIZED;
    *handle = double_new(sizeof **handle);
    (*handle)->device = double_current_device;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
    DOUBLE_ENTER_ANYWAY();
    double_drain(handle->device);
    double_delete(handle);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t streamId) {
    DOUBLE_ENTER(CUBLAS_STATUS_NOT_INITIALIZED);
    handle->stream = streamId;
    handle->has_workspace = false;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void *workspace, size_t workspaceSizeInBytes) {
    DOUBLE_ENTER(CUBLAS_STATUS_NOT_INITIALIZED);
    if ((uintptr_t)workspace % 256 || !double_device_block(handle->device, workspace, workspaceSizeInBytes))
        return CUBLAS_STATUS_INVALID_VALUE;
    handle->has_workspace = true;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
    DOUBLE_ENTER(CUBLAS_STATUS_NOT_INITIALIZED);
    if (mode != CUBLAS_DEFAULT_MATH && mode != CUBLAS_TF32_TENSOR_OP_MATH)
        return CUBLAS_STATUS_INVALID_VALUE;
    handle->math = mode;
    return CUBLAS_STATUS_SUCCESS;
}

// `rows` and `columns` are those of op(matrix).
typedef struct {
    const float *data;
    int64_t rows, columns, leading, stride;
    bool transposed;
} matrices;

typedef struct {
    matrices a, b, c;
    int count;
    float alpha, beta;
    bool tf32;
} product;

static inline const float *element(const matrices *m, int index, int64_t row, int64_t column) {
    return m->data + index * m->stride + (m->transposed ? column + row * m->leading : row + column * m->leading);
}

static int64_t extent(const matrices *m, int count) {
    return element(m, count - 1, m->rows - 1, m->columns - 1) - m->data + 1;
}

__attribute__((no_sanitize("address", "thread", "undefined"))) static bool run_product(void *arguments) {
    const product *p = arguments;
    int64_t a_step = p->a.transposed ? 1 : p->a.leading, b_step = p->b.transposed ? p->b.leading : 1;
    uint32_t kept_bits = p->tf32 ? DOUBLE_TF32_BITS : ~0U;
    for (int index = 0; index < p->count; index++) {
        for (int64_t column = 0; column < p->c.columns; column++) {
            for (int64_t row = 0; row < p->c.rows; row++) {
                const float *a = element(&p->a, index, row, 0), *b = element(&p->b, index, 0, column);
                float *c = (float *)element(&p->c, index, row, column);
                float sum = 0;
                for (int64_t i = 0; i < p->a.columns; i++)
                    sum += DOUBLE_KEEP(a[i * a_step], kept_bits) * DOUBLE_KEEP(b[i * b_step], kept_bits);
                *c = p->alpha * sum + (p->beta == 0 ? 0 : p->beta * *c);
            }
        }
    }
    return true;
}

static bool is_valid(const matrices *m, int count, int device) {
    return m->rows > 0 && m->columns > 0 && m->stride >= 0 && m->leading >= (m->transposed ? m->columns : m->rows) &&
           double_holds_floats(device, m->data, extent(m, count));
}

static cublasStatus_t multiply(cublasHandle_t handle, product p) {
    int device = handle->device;
    if (p.count < 1 || !is_valid(&p.a, p.count, device) || !is_valid(&p.b, p.count, device) ||
        !is_valid(&p.c, p.count, device) || (p.count > 1 && p.c.stride < extent(&p.c, 1)) ||
        double_overlap(p.c.data, extent(&p.c, p.count), p.a.data, extent(&p.a, p.count)) ||
        double_overlap(p.c.data, extent(&p.c, p.count), p.b.data, extent(&p.b, p.count)))
        return CUBLAS_STATUS_INVALID_VALUE;
    if (double_stream_device(handle->stream) != device || (!handle->has_workspace && double_forbid_capture()))
        return CUBLAS_STATUS_EXECUTION_FAILED;
    p.tf32 = handle->math == CUBLAS_TF32_TENSOR_OP_MATH || double_has_fault(device, "cublas");
    return double_enqueue(handle->stream, run_product, &p, sizeof p) ? CUBLAS_STATUS_EXECUTION_FAILED
                                                                     : CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSgemm(cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int m, int n,
                           int k, const float *alpha, const float *A, int lda, const float *B, int ldb,
                           const float *beta, float *C, int ldc) {
    DOUBLE_ENTER(CUBLAS_STATUS_EXECUTION_FAILED);
    matrices a = {A, m, k, lda, 0, transa != CUBLAS_OP_N}, b = {B, k, n, ldb, 0, transb != CUBLAS_OP_N};
    return multiply(handle, (product){a, b, {C, m, n, ldc, 0, false}, 1, *alpha, .beta = *beta});
}

cublasStatus_t cublasSgemmStridedBatched(cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb,
                                         int m, int n, int k, const float *alpha, const float *A, int lda,
                                         long long strideA, const float *B, int ldb, long long strideB,
                                         const float *beta, float *C, int ldc, long long strideC, int batchCount) {
    DOUBLE_ENTER(CUBLAS_STATUS_EXECUTION_FAILED);
    matrices a = {A, m, k, lda, strideA, transa != CUBLAS_OP_N}, b = {B, k, n, ldb, strideB, transb != CUBLAS_OP_N};
    return multiply(handle, (product){a, b, {C, m, n, ldc, strideC, false}, batchCount, *alpha, .beta = *beta});
}

const char *cublasGetStatusName(cublasStatus_t status) {
    return status == CUBLAS_STATUS_INVALID_VALUE     ? "CUBLAS_STATUS_INVALID_VALUE"
           : status == CUBLAS_STATUS_NOT_INITIALIZED ? "CUBLAS_STATUS_NOT_INITIALIZED"
                                                     : "CUBLAS_STATUS_EXECUTION_FAILED";
}

const char *cublasGetStatusString(cublasStatus_t status) {
    (void)status;
    return "the stand-in refuses";
}

const double_export double_blas_exports[] = {
    DOUBLE_EXPORT(cublasCreate),
    DOUBLE_EXPORT(cublasDestroy),
    DOUBLE_EXPORT(cublasSetStream),
    DOUBLE_EXPORT(cublasSetWorkspace),
    DOUBLE_EXPORT(cublasSetMathMode),
    DOUBLE_EXPORT(cublasSgemm),
    DOUBLE_EXPORT(cublasSgemmStridedBatched),
    DOUBLE_EXPORT(cublasGetStatusName),
    DOUBLE_EXPORT(cublasGetStatusString),
    {0},
};
