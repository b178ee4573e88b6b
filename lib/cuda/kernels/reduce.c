#include "cuda/kernels/reduce.h"

#include "cuda/kernels/elementwise.h"
#include "cuda/kernels/plan.h"
#include "ops/infer.h"
#include "ops/reduce.h"

enum {
    WARP = 32,
    BUSY_BLOCKS = 512, // with so many a GPU is busy, and threads may take long shares
    FEWEST_TERMS = 4,
    SHORT_SHARE = 32,
    LONG_SHARE = 256,
};

static int64_t block_count(const dtf_gpu_fold_args *pass) {
    return dtf_ceil_div(pass->outer * pass->chunks, DTF_GPU_THREADS / (pass->width * pass->depth)) * pass->strips;
}

static void arrange_threads(dtf_gpu_fold_args *pass) {
    int most_depth = DTF_GPU_THREADS / dtf_gpu_power_of_two(pass->inner, WARP);
    pass->depth = dtf_gpu_power_of_two(dtf_ceil_div(pass->length, FEWEST_TERMS), most_depth);
    pass->width = dtf_gpu_power_of_two(pass->inner, DTF_GPU_THREADS / pass->depth);
    pass->strips = dtf_ceil_div(pass->inner, pass->width);
    pass->chunks = 1;
    pass->chunk = pass->depth * (block_count(pass) >= BUSY_BLOCKS ? LONG_SHARE : SHORT_SHARE);
    pass->chunks = DTF_MAX(dtf_ceil_div(pass->length, pass->chunk), 1);
    pass->count = block_count(pass);
}

// Takes the longest run of adjacent axes that `shape` still has to lose, and leaves there what the pass makes of it.
static void choose_axes(dtf_gpu_fold_args *pass, dtf_shape *shape, const dtf_shape *kept) {
    int from = 0, to = 0;
    for (int start = 0, end = 1; end <= shape->rank; end++) {
        if (dtf_aligned_dim(kept, shape->rank, end - 1) != 1) {
            start = end;
        } else if (dtf_shape_span(shape, start, end) > dtf_shape_span(shape, from, to)) {
            from = start;
            to = end;
        }
    }
    pass->outer = dtf_shape_span(shape, 0, from);
    pass->length = dtf_shape_span(shape, from, to);
    pass->inner = dtf_shape_span(shape, to, shape->rank);
    arrange_threads(pass);
    for (int axis = from; axis < to; axis++)
        shape->dims[axis] = axis == from ? pass->chunks : 1;
}

static dtf_gpu_total start_of(int folding, dtf_dtype dtype) {
    if (folding == DTF_GPU_ARGMAX)
        return (dtf_gpu_total){.whole = INT64_MIN, .index = INT64_MAX};
    if (folding == DTF_GPU_PRODUCT)
        return dtype == DTF_FLOAT32 ? (dtf_gpu_total){.real = 1} : (dtf_gpu_total){.whole = 1};
    if (folding != DTF_GPU_MAX || dtype == DTF_UINT8)
        return (dtf_gpu_total){.whole = 0};
    if (dtype == DTF_FLOAT32)
        return (dtf_gpu_total){.real = -INFINITY};
    return (dtf_gpu_total){.whole = dtype == DTF_INT32 ? INT32_MIN : INT64_MIN};
}

void dtf_gpu_fold_to(dtf_gpu_plan *plan, int folding, const dtf_tensor *x, const dtf_shape *kept, int64_t divisor,
                     const dtf_tensor *output) {
    int64_t results = dtf_shape_count(kept);
    if (results == 0)
        return;
    dtf_gpu_fold_args pass = {
        .folding = folding,
        .real = x->spec.dtype == DTF_FLOAT32 && folding != DTF_GPU_ARGMAX,
        .start = start_of(folding, x->spec.dtype),
        .in = dtf_gpu_array_of(x),
        .out = dtf_gpu_array_of(output),
        .divisor = divisor,
    };
    if (dtf_gpu_count(x) == 0) {
        pass.outer = results;
        pass.inner = 1;
        arrange_threads(&pass);
        DTF_GPU_LAUNCH_WITH(plan, fold, &pass);
        return;
    }
    dtf_shape shape = x->spec.shape;
    do {
        choose_axes(&pass, &shape, kept);
        int64_t left = dtf_shape_count(&shape);
        pass.in_totals = pass.out_totals;
        pass.out_totals = left > results ? DTF_GPU_TAKE(plan, dtf_gpu_total, left) : NULL;
        DTF_GPU_LAUNCH_WITH(plan, fold, &pass);
    } while (pass.out_totals);
}

static int64_t terms_per_result(const dtf_shape *shape, const dtf_shape *kept) {
    return dtf_shape_count(shape) / DTF_MAX(dtf_shape_count(kept), 1);
}

static void reduce(dtf_gpu_plan *plan, dtf_gpu_folding folding, bool mean) {
    const dtf_tensor *x = plan->call->inputs;
    dtf_shape kept = dtf_reduce_kept_shape(plan->call->params, &x->spec.shape);
    dtf_gpu_fold_to(plan, folding, x, &kept, mean ? terms_per_result(&x->spec.shape, &kept) : 1, plan->call->outputs);
}

DTF_GPU_PLANNER(sum) {
    reduce(plan, DTF_GPU_SUM, false);
}

DTF_GPU_PLANNER(mean) {
    reduce(plan, DTF_GPU_SUM, true);
}

DTF_GPU_PLANNER(max) {
    reduce(plan, DTF_GPU_MAX, false);
}

DTF_GPU_PLANNER(prod) {
    reduce(plan, DTF_GPU_PRODUCT, false);
}

DTF_GPU_PLANNER(argmax) {
    const dtf_tensor *x = plan->call->inputs;
    dtf_shape kept = x->spec.shape;
    kept.dims[dtf_axis_index(((const dtf_argmax_params *)plan->call->params)->axis, kept.rank)] = 1;
    dtf_gpu_fold_to(plan, DTF_GPU_ARGMAX, x, &kept, 1, plan->call->outputs);
}

DTF_GPU_PLANNER(l2_loss) {
    const dtf_tensor *loss = plan->call->outputs;
    dtf_gpu_fold_to(plan, DTF_GPU_SUM_OF_SQUARES, plan->call->inputs, &loss->spec.shape, 2, loss);
}

DTF_GPU_PLANNER(sum_like) {
    const dtf_tensor *x = plan->call->inputs, *y = plan->call->outputs;
    if (dtf_gpu_count(x) == dtf_gpu_count(y))
        dtf_gpu_copy_tensor(plan, y, x);
    else
        dtf_gpu_fold_to(plan, DTF_GPU_SUM, x, &y->spec.shape, 1, y);
}

// A gradient op's reduced tensor, shaped so that it broadcasts to output 0.
static dtf_tensor with_kept_axes(const dtf_call *call, dtf_tensor reduced) {
    reduced.spec.shape = dtf_reduce_kept_shape(call->params, &call->outputs[0].spec.shape);
    return reduced;
}

DTF_GPU_PLANNER(sum_grad) {
    dtf_tensor dy = with_kept_axes(plan->call, plan->call->inputs[0]);
    dtf_gpu_map(plan, DTF_GPU_SAME, &dy, 1, plan->call->outputs, 0);
}

DTF_GPU_PLANNER(mean_grad) {
    const dtf_tensor dy = with_kept_axes(plan->call, plan->call->inputs[0]), *dx = plan->call->outputs;
    dtf_gpu_map(plan, DTF_GPU_DIV_BY_CONSTANT, &dy, 1, dx, (float)terms_per_result(&dx->spec.shape, &dy.spec.shape));
}

DTF_GPU_PLANNER(max_grad) {
    const dtf_call *call = plan->call;
    const dtf_tensor *dx = call->outputs, ties = with_kept_axes(call, call->outputs[1]);
    const dtf_tensor dy = with_kept_axes(call, call->inputs[0]), y = with_kept_axes(call, call->inputs[2]);
    dtf_gpu_map(plan, DTF_GPU_EQUAL, (dtf_tensor[]){call->inputs[1], y}, 2, dx, 0);
    dtf_gpu_fold_to(plan, DTF_GPU_SUM, dx, &ties.spec.shape, 1, &ties);
    dtf_gpu_map(plan, DTF_GPU_SHARE, (dtf_tensor[]){*dx, ties, dy}, 3, dx, 0);
}

const dtf_kernel dtf_gpu_reduce_kernels[] = {
    {DTF_GPU_OP("Sum", sum)},
    {DTF_GPU_OP("Mean", mean)},
    {DTF_GPU_OP("Max", max)},
    {DTF_GPU_OP("ArgMax", argmax)},
    {DTF_GPU_OP("L2Loss", l2_loss)},
    {DTF_GPU_OP("SumLike", sum_like)},
    {DTF_GPU_OP("SumGrad", sum_grad)},
    {DTF_GPU_OP("MeanGrad", mean_grad)},
    {DTF_GPU_OP("MaxGrad", max_grad)},
    {DTF_GPU_OP("Prod", prod)},
    {0},
};
