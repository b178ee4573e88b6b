#include "cuda/mapping.h"

#include <limits.h>

#include "ops/infer.h"

// Some of cuDNN's kernels give the batch an axis of the grid that is no longer than this.
enum { LARGEST_GRID_BATCH = 65535, LARGEST_POOLING_SIDE = 256 };

typedef enum { UNDECIDED, ADVANCES, REPEATS } movement;

// Whether the factor moves along the result's `axis` as it does along the later batch axes.
static bool moves_alike(const dtf_shape *factor, const dtf_shape *y, int axis, movement *so_far) {
    if (y->dims[axis] == 1)
        return true;
    movement here = dtf_aligned_dim(factor, y->rank, axis) == 1 ? REPEATS : ADVANCES;
    if (*so_far == UNDECIDED)
        *so_far = here;
    return *so_far == here;
}

static int64_t matrix_size(const dtf_shape *shape) {
    return dtf_shape_span(shape, shape->rank - 2, shape->rank);
}

bool dtf_blas_plan_of(const dtf_matmul_params *params, const dtf_shape *a, const dtf_shape *b, const dtf_shape *y,
                      dtf_blas_plan *plan) {
    movement a_moves = UNDECIDED, b_moves = UNDECIDED;
    int looped = y->rank - 2;
    while (looped > 0 && moves_alike(a, y, looped - 1, &a_moves) && moves_alike(b, y, looped - 1, &b_moves))
        looped--;
    int64_t rows = dtf_matrix_rows(y, false), columns = dtf_matrix_columns(y, false);
    int64_t depth = dtf_matrix_columns(a, params->transpose_a), count = dtf_shape_span(y, looped, y->rank - 2);
    // With one b for them all, a's matrices are simply more rows.
    if (b_moves == REPEATS && !params->transpose_a) {
        rows *= count;
        count = 1;
    }
    if (rows > INT_MAX || columns > INT_MAX || depth > INT_MAX || count > INT_MAX)
        return false;
    plan->looped_axes = looped;
    plan->calls = dtf_shape_span(y, 0, looped);
    plan->product = (dtf_blas_product){
        .transpose_first = params->transpose_b,
        .transpose_second = params->transpose_a,
        .m = (int)columns,
        .n = (int)rows,
        .k = (int)depth,
        .count = (int)count,
        .first_leading = (int)dtf_matrix_columns(b, false),
        .second_leading = (int)dtf_matrix_columns(a, false),
        .first_stride = b_moves == ADVANCES ? matrix_size(b) : 0,
        .second_stride = a_moves == ADVANCES ? matrix_size(a) : 0,
    };
    return true;
}

int64_t dtf_blas_offset(const dtf_blas_plan *plan, const dtf_shape *shape, const dtf_shape *y, int64_t call) {
    int64_t offset = 0, stride = matrix_size(shape);
    for (int axis = y->rank - 2; axis-- > 0;) {
        int64_t length = dtf_aligned_dim(shape, y->rank, axis);
        if (axis < plan->looped_axes) {
            offset += length == 1 ? 0 : call % length * stride;
            call /= y->dims[axis];
        }
        stride *= length;
    }
    return offset;
}

// cuDNN counts a tensor's elements in an int.
static bool images_of(int64_t batch, int64_t height, int64_t width, int64_t channels, dtf_dnn_images *images) {
    *images = (dtf_dnn_images){(int)batch, (int)height, (int)width, (int)channels};
    return (double)batch * (double)height * (double)width * (double)channels <= INT_MAX;
}

bool dtf_dnn_convolution_of(const dtf_window *w, dtf_dnn_window *mapped) {
    int64_t in[2];
    for (int axis = 0; axis < 2; axis++) {
        int64_t padded = w->before[axis] + w->in[axis] + w->after[axis], reach = dtf_window_reach(w, axis);
        int64_t even = DTF_MIN(w->before[axis], w->after[axis]), padding = DTF_MAX(DTF_MIN(even, reach - 1), 0);
        in[axis] = padded - 2 * padding;
        if (padded > INT_MAX || padded < reach || (padded - reach) / w->stride[axis] + 1 != w->out[axis])
            return false;
        mapped->size[axis] = (int)w->size[axis];
        mapped->stride[axis] = (int)w->stride[axis];
        mapped->dilation[axis] = (int)w->dilation[axis];
        mapped->padding[axis] = (int)padding;
    }
    mapped->groups = (int)w->groups;
    mapped->count_padding = (int)w->count_padding;
    dtf_dnn_images filter;
    return images_of(w->batch, in[0], in[1], w->in_channels, &mapped->x) &&
           images_of(w->batch, w->out[0], w->out[1], w->out_channels, &mapped->y) &&
           images_of(w->out_channels, w->size[0], w->size[1], w->in_channels / w->groups, &filter);
}

bool dtf_dnn_average_of(const dtf_window *w, dtf_dnn_window *mapped) {
    for (int axis = 0; axis < 2; axis++)
        if (w->before[axis] != w->after[axis] || w->size[axis] > LARGEST_POOLING_SIDE)
            return false;
    return w->batch <= LARGEST_GRID_BATCH && dtf_dnn_convolution_of(w, mapped);
}

bool dtf_dnn_batch_norm_of(const dtf_shape *x, dtf_dnn_images *mapped) {
    // cuDNN's spatial mode is not meant for a dense layer's rows, and its unbiased variance of one value is 0 / 0.
    if (x->rank < 3 || dtf_shape_span(x, 1, x->rank - 1) < 2 || x->dims[0] > LARGEST_GRID_BATCH)
        return false;
    return images_of(x->dims[0], x->dims[1], dtf_shape_span(x, 2, x->rank - 1), x->dims[x->rank - 1], mapped);
}
