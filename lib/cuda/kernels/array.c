#include "cuda/kernels/array.h"

#include "cuda/kernels/plan.h"
#include "ops/array.h"
#include "ops/infer.h"
#include "ops/sized.h"
#include "ops/source.h"

// Along a shorter axis most of a tile's threads would idle, and the cache serves the plain copy well.
enum { SHORTEST_TILED_AXIS = 8 };

static void fill(dtf_gpu_plan *plan, void *to, uint8_t byte, int64_t bytes) {
    int64_t size = dtf_gpu_word_size((uintptr_t)to | (uint64_t)bytes);
    DTF_GPU_LAUNCH(plan, fill_words, .count = bytes / size, .size = size, .to = to,
                   .pattern = byte * (UINT64_MAX / UINT8_MAX));
}

static void copy(dtf_gpu_plan *plan, void *to, const void *from, int64_t bytes) {
    int64_t size = dtf_gpu_word_size((uintptr_t)to | (uintptr_t)from | (uint64_t)bytes);
    if (to != from)
        DTF_GPU_LAUNCH(plan, copy_words, .count = bytes / size, .size = size, .to = to, .from = from,
                       .walk = {1, {{bytes / size, {size, size}}}});
}

void dtf_gpu_zero(dtf_gpu_plan *plan, void *to, int64_t bytes) {
    fill(plan, to, 0, bytes);
}

void dtf_gpu_copy_tensor(dtf_gpu_plan *plan, const dtf_tensor *to, const dtf_tensor *from) {
    copy(plan, to->data, from->data, dtf_spec_bytes(&to->spec));
}

dtf_status dtf_gpu_fill(dtf_call *call, void *to, uint8_t byte, int64_t bytes) {
    dtf_gpu_plan plan = {.call = call};
    fill(&plan, to, byte, bytes);
    return plan.status;
}

dtf_status dtf_gpu_copy(dtf_call *call, void *to, const void *from, int64_t bytes) {
    dtf_gpu_plan plan = {.call = call};
    copy(&plan, to, from, bytes);
    return plan.status;
}

dtf_gpu_view dtf_gpu_view_of(const dtf_tensor *tensor, const int64_t *corner) {
    dtf_gpu_view view = {0};
    uintptr_t first = (uintptr_t)tensor->data;
    int64_t stride = (int64_t)dtf_spec_item_size(&tensor->spec);
    for (int axis = tensor->spec.shape.rank; axis-- > 0; stride *= tensor->spec.shape.dims[axis]) {
        view.strides[axis] = stride;
        first += corner ? (uintptr_t)(corner[axis] * stride) : 0;
    }
    view.data = (char *)first;
    return view;
}

// False if the copy is no transposition that tiles would speed up.
static bool copy_by_tiles(dtf_gpu_plan *plan, const dtf_gpu_copy_words_args *words) {
    const dtf_gpu_walk *walk = &words->walk;
    int written = (int)walk->rank - 1, read = 0;
    while (read < written && walk->axes[read].strides[DTF_GPU_FROM] != words->size)
        read++;
    if (read >= written || words->size > 8 || walk->axes[written].strides[DTF_GPU_TO] != words->size ||
        DTF_MIN(walk->axes[read].length, walk->axes[written].length) < SHORTEST_TILED_AXIS)
        return false;
    dtf_gpu_transpose_args tiles = {
        .size = words->size,
        .to = words->to,
        .from = words->from,
        .read = walk->axes[read],
        .written = walk->axes[written],
        .read_tiles = dtf_ceil_div(walk->axes[read].length, DTF_GPU_TILE),
        .written_tiles = dtf_ceil_div(walk->axes[written].length, DTF_GPU_TILE),
    };
    tiles.count = words->count / (tiles.read.length * tiles.written.length) * tiles.read_tiles * tiles.written_tiles;
    for (int axis = 0; axis < written; axis++)
        if (axis != read)
            dtf_gpu_walk_add(&tiles.others, walk->axes[axis]);
    DTF_GPU_LAUNCH_WITH(plan, transpose, &tiles);
    return true;
}

void dtf_gpu_copy_block(dtf_gpu_plan *plan, const dtf_spec *block, const dtf_gpu_view *to, const dtf_gpu_view *from) {
    int64_t bytes = dtf_spec_bytes(block);
    if (bytes == 0)
        return;
    dtf_gpu_copy_words_args words = {.to = to->data, .from = from->data};
    dtf_gpu_walk *walk = &words.walk;
    for (int axis = 0; axis < block->shape.rank; axis++)
        dtf_gpu_walk_add(walk, (dtf_gpu_axis){block->shape.dims[axis], {to->strides[axis], from->strides[axis]}});
    dtf_gpu_walk_add(walk, (dtf_gpu_axis){(int64_t)dtf_spec_item_size(block), {1, 1}});

    // The innermost run of adjacent bytes is cut into the widest words that every address allows.
    int64_t run = 1;
    dtf_gpu_axis *last = &walk->axes[DTF_MAX(walk->rank - 1, 0)];
    if (last->strides[DTF_GPU_TO] == 1 && last->strides[DTF_GPU_FROM] == 1) {
        run = last->length;
        *last = (dtf_gpu_axis){0};
        walk->rank--;
    }
    uint64_t alignment = (uintptr_t)to->data | (uintptr_t)from->data | (uint64_t)run;
    for (int axis = 0; axis < walk->rank; axis++)
        alignment |= (uint64_t)(walk->axes[axis].strides[DTF_GPU_TO] | walk->axes[axis].strides[DTF_GPU_FROM]);
    words.size = dtf_gpu_word_size(alignment);
    words.count = bytes / words.size;
    dtf_gpu_walk_add(walk, (dtf_gpu_axis){run / words.size, {words.size, words.size}});
    if (!copy_by_tiles(plan, &words))
        DTF_GPU_LAUNCH_WITH(plan, copy_words, &words);
}

DTF_GPU_PLANNER(transpose) {
    const dtf_tensor *y = plan->call->outputs;
    dtf_gpu_view to = dtf_gpu_view_of(y, NULL), x = dtf_gpu_view_of(plan->call->inputs, NULL), from = x;
    for (int axis = 0; axis < y->spec.shape.rank; axis++)
        from.strides[axis] = x.strides[dtf_transpose_source(plan->call->params, y->spec.shape.rank, axis)];
    dtf_gpu_copy_block(plan, &y->spec, &to, &from);
}

typedef enum { INTO_WHOLE, OUT_OF_WHOLE } direction;

// Copies between all of `part` and the block of `whole` that starts at `corner`.
static void move_part(dtf_gpu_plan *plan, const dtf_tensor *part, direction way, const dtf_tensor *whole,
                      const int64_t *corner) {
    dtf_gpu_view small = dtf_gpu_view_of(part, NULL), big = dtf_gpu_view_of(whole, corner);
    dtf_gpu_copy_block(plan, &part->spec, way == INTO_WHOLE ? &big : &small, way == INTO_WHOLE ? &small : &big);
}

static void move_parts(dtf_gpu_plan *plan, const dtf_tensor *parts, int count, direction way, const dtf_tensor *whole) {
    const dtf_parts_params *params = plan->call->params;
    int axis = dtf_axis_index(params->axis, whole->spec.shape.rank);
    int64_t corner[DTF_MAX_RANK] = {0};
    for (int i = 0; i < count; i++) {
        move_part(plan, &parts[i], way, whole, corner);
        corner[axis] += parts[i].spec.shape.dims[axis];
    }
}

DTF_GPU_PLANNER(concat) {
    move_parts(plan, plan->call->inputs, plan->call->input_count, INTO_WHOLE, plan->call->outputs);
}

DTF_GPU_PLANNER(split) {
    move_parts(plan, plan->call->outputs, plan->call->output_count, OUT_OF_WHOLE, plan->call->inputs);
}

DTF_GPU_PLANNER(zeros) {
    dtf_gpu_zero(plan, plan->call->outputs[0].data, dtf_spec_bytes(&plan->call->outputs[0].spec));
}

static void extract(dtf_gpu_plan *plan, const int64_t *corner) {
    move_part(plan, plan->call->outputs, OUT_OF_WHOLE, plan->call->inputs, corner);
}

static void surround(dtf_gpu_plan *plan, const int64_t *corner) {
    plan_zeros(plan);
    move_part(plan, plan->call->inputs, INTO_WHOLE, plan->call->outputs, corner);
}

DTF_GPU_PLANNER(slice) {
    extract(plan, ((const dtf_slice_params *)plan->call->params)->begin.values);
}

DTF_GPU_PLANNER(slice_grad) {
    surround(plan, ((const dtf_slice_params *)plan->call->params)->begin.values);
}

DTF_GPU_PLANNER(pad) {
    surround(plan, ((const dtf_pad_params *)plan->call->params)->before);
}

DTF_GPU_PLANNER(pad_grad) {
    extract(plan, ((const dtf_pad_params *)plan->call->params)->before);
}

DTF_GPU_PLANNER(broadcast) {
    const dtf_call *call = plan->call;
    const dtf_shape *x = &call->inputs[0].spec.shape, *y = &call->outputs[0].spec.shape;
    dtf_gpu_view to = dtf_gpu_view_of(call->outputs, NULL), own = dtf_gpu_view_of(call->inputs, NULL);
    dtf_gpu_view from = {.data = own.data};
    for (int axis = 0; axis < x->rank; axis++)
        from.strides[axis + y->rank - x->rank] = x->dims[axis] == 1 ? 0 : own.strides[axis];
    dtf_gpu_copy_block(plan, &call->outputs[0].spec, &to, &from);
}

static dtf_gpu_view view_along(const dtf_tensor *tensor, int64_t axis, int64_t offset, int64_t stride) {
    int64_t corner[DTF_MAX_RANK] = {0};
    corner[axis] = offset;
    dtf_gpu_view view = dtf_gpu_view_of(tensor, corner);
    view.strides[axis] *= stride;
    return view;
}

static void move_strided(dtf_gpu_plan *plan, const dtf_tensor *part, direction way, const dtf_tensor *whole) {
    const dtf_strided_params *params = plan->call->params;
    dtf_strided_walk walk = dtf_strided_walk_of(params, plan->call->inputs, part->spec.shape.dims[params->axis]);
    dtf_gpu_view small = view_along(part, params->axis, walk.narrow_offset, walk.narrow_stride);
    dtf_gpu_view big = view_along(whole, params->axis, walk.wide_offset, walk.wide_stride);
    dtf_gpu_copy_block(plan, &part->spec, way == INTO_WHOLE ? &big : &small, way == INTO_WHOLE ? &small : &big);
}

DTF_GPU_PLANNER(strided_slice) {
    move_strided(plan, plan->call->outputs, OUT_OF_WHOLE, plan->call->inputs);
}

DTF_GPU_PLANNER(strided_slice_grad) {
    plan_zeros(plan);
    move_strided(plan, &plan->call->inputs[1], INTO_WHOLE, plan->call->outputs);
}

DTF_GPU_PLANNER(one_hot) {
    const dtf_call *call = plan->call;
    DTF_GPU_LAUNCH(plan, one_hot, .count = dtf_gpu_count(call->outputs),
                   .depth = ((const dtf_one_hot_params *)call->params)->depth, .out = call->outputs[0].data,
                   .ids = dtf_gpu_array_of(call->inputs));
}

static dtf_status run_const(dtf_call *call) {
    const dtf_const_params *params = call->params;
    size_t bytes = (size_t)dtf_spec_bytes(&params->spec);
    if (bytes == 0)
        return DTF_OK;
    const void *value;
    DTF_TRY(dtf_gpu_constant(call, params->data, params->fills ? dtf_spec_item_size(&params->spec) : bytes, &value));
    dtf_gpu_view to = dtf_gpu_view_of(call->outputs, NULL), from = params->fills ? (dtf_gpu_view){0} : to;
    from.data = (char *)value;
    dtf_gpu_plan plan = {.call = call};
    dtf_gpu_copy_block(&plan, &params->spec, &to, &from);
    return plan.status;
}

const dtf_kernel dtf_gpu_array_kernels[] = {
    {DTF_GPU_OP("Const", const)},
    {DTF_GPU_OP("ZerosLike", zeros)},
    {DTF_GPU_OP("Transpose", transpose)},
    {DTF_GPU_OP("Concat", concat)},
    {DTF_GPU_OP("Split", split)},
    {DTF_GPU_OP("Slice", slice)},
    {DTF_GPU_OP("Pad", pad)},
    {DTF_GPU_OP("OneHot", one_hot)},
    {DTF_GPU_OP("ConcatGrad", split)},
    {DTF_GPU_OP("SliceGrad", slice_grad)},
    {DTF_GPU_OP("PadGrad", pad_grad)},
    {DTF_GPU_OP("Broadcast", broadcast)},
    {DTF_GPU_OP("StridedSlice", strided_slice)},
    {DTF_GPU_OP("StridedSliceGrad", strided_slice_grad)},
    {0},
};
