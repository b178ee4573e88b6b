#include "cuda/kernels/plan.h"

dtf_gpu_rows dtf_gpu_rows_of(const dtf_tensor *tensor) {
    enum { FEWEST_COLUMNS_A_LANE = 4 };
    const dtf_shape *shape = &tensor->spec.shape;
    int64_t length = shape->dims[shape->rank - 1];
    return (dtf_gpu_rows){dtf_shape_span(shape, 0, shape->rank - 1), length,
                          dtf_gpu_power_of_two(dtf_ceil_div(length, FEWEST_COLUMNS_A_LANE), DTF_GPU_THREADS)};
}

int64_t dtf_gpu_row_units(const dtf_gpu_rows *rows) {
    return rows->length ? dtf_ceil_div(rows->count, DTF_GPU_THREADS / rows->lanes) : 0;
}
