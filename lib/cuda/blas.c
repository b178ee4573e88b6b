#include "cuda/blas.h"

#include <cublas_v2.h>

#include "cuda/library.h"

// What cuBLAS's guide recommends for Hopper and later. With a workspace of ours, a captured call allocates nothing.
enum { WORKSPACE_BYTES = 32 << 20 };

#define FUNCTIONS(X) \
    X(cublasCreate) \
    X(cublasDestroy) \
    X(cublasSetStream) \
    X(cublasSetWorkspace) \
    X(cublasSetMathMode) \
    X(cublasSgemm) \
    X(cublasSgemmStridedBatched) \
    X(cublasGetStatusName) \
    X(cublasGetStatusString)

static struct { FUNCTIONS(DTF_CUDA_POINTER) } api;
static const dtf_cuda_symbol symbols[] = {FUNCTIONS(DTF_CUDA_SYMBOL){0}};
static dtf_cuda_library library = {"cuBLAS", "libcublas.so." DTF_CUDA_QUOTE(CUBLAS_VER_MAJOR), .symbols = symbols};

typedef struct dtf_cuda_blas {
    cublasHandle_t handle;
    void *workspace;
} dtf_cuda_blas;

static dtf_status blas_status(cublasStatus_t status, const char *call) {
    if (status == CUBLAS_STATUS_SUCCESS)
        return DTF_OK;
    return dtf_fail(DTF_FAILED, "%.*s: %s (%s)", DTF_CUDA_CALLED(call), api.cublasGetStatusString(status),
                    api.cublasGetStatusName(status));
}

#define BLAS(call) blas_status(call, #call)

dtf_status dtf_cuda_blas_load(const void **within) {
    DTF_TRY(dtf_cuda_load(&library));
    *within = (const void *)api.cublasCreate;
    return DTF_OK;
}

void dtf_cuda_blas_free(dtf_cuda_device *device) {
    if (!device->blas)
        return;
    if (device->blas->handle)
        DTF_CUDA_ANYWAY(api.cublasDestroy(device->blas->handle));
    dtf_cuda_free(device, device->blas->workspace, WORKSPACE_BYTES);
    free(device->blas);
    device->blas = NULL;
}

static dtf_status set_up(dtf_cuda_device *device, dtf_cuda_blas *blas) {
    DTF_TRY(dtf_cuda_load(&library));
    DTF_TRY(dtf_cuda_select(device));
    DTF_TRY_IN(dtf_cuda_alloc(device, WORKSPACE_BYTES, &blas->workspace), "cuBLAS's workspace");
    DTF_TRY(BLAS(api.cublasCreate(&blas->handle)));
    // In this order, since setting the stream resets the workspace.
    DTF_TRY(BLAS(api.cublasSetStream(blas->handle, device->streams[DTF_CUDA_COMPUTE])));
    return BLAS(api.cublasSetWorkspace(blas->handle, blas->workspace, WORKSPACE_BYTES));
}

static dtf_status require_blas(dtf_cuda_device *device) {
    if (device->blas)
        return DTF_OK;
    device->blas = DTF_NEW(dtf_cuda_blas);
    dtf_status status = set_up(device, device->blas);
    if (status)
        dtf_cuda_blas_free(device);
    return status;
}

typedef struct {
    dtf_blas_product product;
    const float *first, *second;
    float *result;
    int32_t tf32, adds;
} product_arguments;

static dtf_status issue_product(dtf_cuda_device *device, const void *arguments) {
    static const float one = 1, zero = 0;
    const product_arguments *given = arguments;
    const dtf_blas_product *p = &given->product;
    const float *kept = given->adds ? &one : &zero;
    cublasHandle_t handle = device->blas->handle;
    cublasOperation_t first = p->transpose_first ? CUBLAS_OP_T : CUBLAS_OP_N;
    cublasOperation_t second = p->transpose_second ? CUBLAS_OP_T : CUBLAS_OP_N;
    // Unlike cuDNN's, cuBLAS's default keeps all of float32's bits.
    DTF_TRY(BLAS(api.cublasSetMathMode(handle, given->tf32 ? CUBLAS_TF32_TENSOR_OP_MATH : CUBLAS_DEFAULT_MATH)));
    if (p->count == 1)
        return BLAS(api.cublasSgemm(handle, first, second, p->m, p->n, p->k, &one, given->first, p->first_leading,
                                    given->second, p->second_leading, kept, given->result, p->m));
    return BLAS(api.cublasSgemmStridedBatched(
        handle, first, second, p->m, p->n, p->k, &one, given->first, p->first_leading, p->first_stride, given->second,
        p->second_leading, p->second_stride, kept, given->result, p->m, (int64_t)p->m * p->n, p->count));
}

static dtf_status record_product(dtf_call *call, const product_arguments *arguments) {
    DTF_TRY(require_blas(call->device));
    dtf_cuda_record_library(call, issue_product, arguments, sizeof *arguments);
    return DTF_OK;
}

dtf_status dtf_cuda_multiply(dtf_call *call, const dtf_blas_product *product, const float *first, const float *second,
                             float *result) {
    return record_product(call, &(product_arguments){*product, first, second, result, call->tf32, false});
}

dtf_status dtf_cuda_add_product(dtf_call *call, const dtf_blas_product *product, const float *first,
                                const float *second, float *result) {
    return record_product(call, &(product_arguments){*product, first, second, result, call->tf32, true});
}
