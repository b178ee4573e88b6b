#include "cuda/blas.h"
#include "cuda/kernels/plan.h"
#include "cuda/kernels/product.h"
#include "cuda/layers.h"
#include "ops/infer.h"

// A factor's stride along a batch axis of the result.
static int64_t batch_stride(const dtf_shape *factor, const dtf_shape *y, int axis) {
    if (dtf_aligned_dim(factor, y->rank, axis) == 1)
        return 0;
    return dtf_shape_span(factor, axis - (y->rank - factor->rank) + 1, factor->rank);
}

static dtf_status multiply_plainly(dtf_call *call) {
    const dtf_matmul_params *params = call->params;
    const dtf_shape *a = &call->inputs[0].spec.shape, *b = &call->inputs[1].spec.shape;
    const dtf_shape *y = &call->outputs[0].spec.shape;
    int64_t a_row = dtf_matrix_columns(a, false), b_row = dtf_matrix_columns(b, false);
    dtf_gpu_product_args arguments = {
        .count = dtf_shape_count(y),
        .depth = dtf_matrix_columns(a, params->transpose_a),
        .a_step = params->transpose_a ? a_row : 1,
        .b_step = params->transpose_b ? 1 : b_row,
        .walk.rank = y->rank,
        .a = dtf_gpu_array_of(&call->inputs[0]),
        .b = dtf_gpu_array_of(&call->inputs[1]),
        .y = dtf_gpu_array_of(&call->outputs[0]),
    };
    dtf_gpu_axis *axes = arguments.walk.axes;
    int rows = y->rank - 2, columns = y->rank - 1;
    for (int axis = 0; axis < rows; axis++)
        axes[axis] = (dtf_gpu_axis){y->dims[axis], {batch_stride(a, y, axis), batch_stride(b, y, axis)}};
    axes[rows] = (dtf_gpu_axis){y->dims[rows], {params->transpose_a ? 1 : a_row, 0}};
    axes[columns] = (dtf_gpu_axis){y->dims[columns], {0, params->transpose_b ? b_row : 1}};
    dtf_gpu_plan plan = {.call = call};
    DTF_GPU_LAUNCH_WITH(&plan, product, &arguments);
    return plan.status;
}

static float *matrix_of(const dtf_blas_plan *plan, const dtf_tensor *tensor, const dtf_tensor *y, int64_t call) {
    return (float *)tensor->data + dtf_blas_offset(plan, &tensor->spec.shape, &y->spec.shape, call);
}

static dtf_status matmul(dtf_call *call) {
    const dtf_tensor *a = &call->inputs[0], *b = &call->inputs[1], *y = call->outputs;
    if (dtf_gpu_count(a) == 0 || dtf_gpu_count(b) == 0)
        return dtf_gpu_fill(call, y->data, 0, dtf_spec_bytes(&y->spec));
    dtf_blas_plan plan;
    if (y->spec.dtype != DTF_FLOAT32 ||
        !dtf_blas_plan_of(call->params, &a->spec.shape, &b->spec.shape, &y->spec.shape, &plan))
        return multiply_plainly(call);
    for (int64_t i = 0; i < plan.calls; i++)
        DTF_TRY(dtf_cuda_multiply(call, &plan.product, matrix_of(&plan, b, y, i), matrix_of(&plan, a, y, i),
                                  matrix_of(&plan, y, y, i)));
    return DTF_OK;
}

const dtf_kernel dtf_cuda_matmul_kernels[] = {
    {"MatMul", matmul, .release = dtf_gpu_release},
    {0},
};
