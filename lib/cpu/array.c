#include "ops/array.h"
#include "cpu/copy.h"
#include "ops/infer.h"
#include "ops/sized.h"

static dtf_status run_transpose(dtf_call *call) {
    const dtf_tensor *y = call->outputs;
    dtf_view to = dtf_cpu_view(y, NULL), x = dtf_cpu_view(call->inputs, NULL), from = x;
    for (int axis = 0; axis < y->spec.shape.rank; axis++)
        from.strides[axis] = x.strides[dtf_transpose_source(call->params, y->spec.shape.rank, axis)];
    dtf_cpu_copy_block(call->team, &y->spec, &to, &from);
    return DTF_OK;
}

typedef enum { INTO_WHOLE, OUT_OF_WHOLE } direction;

// Copies between all of `part` and the block of `whole` that starts at `corner`.
static void move_part(dtf_team team, const dtf_tensor *part, direction way, const dtf_tensor *whole,
                      const int64_t *corner) {
    dtf_view small = dtf_cpu_view(part, NULL), big = dtf_cpu_view(whole, corner);
    dtf_cpu_copy_block(team, &part->spec, way == INTO_WHOLE ? &big : &small, way == INTO_WHOLE ? &small : &big);
}

static void move_parts(const dtf_call *call, const dtf_tensor *parts, int count, direction way,
                       const dtf_tensor *whole) {
    const dtf_parts_params *params = call->params;
    int axis = dtf_axis_index(params->axis, whole->spec.shape.rank);
    int64_t corner[DTF_MAX_RANK] = {0};
    for (int i = 0; i < count; i++) {
        move_part(call->team, &parts[i], way, whole, corner);
        corner[axis] += parts[i].spec.shape.dims[axis];
    }
}

static dtf_status run_concat(dtf_call *call) {
    move_parts(call, call->inputs, call->input_count, INTO_WHOLE, call->outputs);
    return DTF_OK;
}

static dtf_status run_split(dtf_call *call) {
    move_parts(call, call->outputs, call->output_count, OUT_OF_WHOLE, call->inputs);
    return DTF_OK;
}

static dtf_status extract(const dtf_call *call, const int64_t *corner) {
    move_part(call->team, call->outputs, OUT_OF_WHOLE, call->inputs, corner);
    return DTF_OK;
}

static dtf_status surround(const dtf_call *call, const int64_t *corner) {
    dtf_cpu_zero(call->team, call->outputs);
    move_part(call->team, call->inputs, INTO_WHOLE, call->outputs, corner);
    return DTF_OK;
}

static dtf_status run_slice(dtf_call *call) {
    return extract(call, ((const dtf_slice_params *)call->params)->begin.values);
}

static dtf_status run_slice_grad(dtf_call *call) {
    return surround(call, ((const dtf_slice_params *)call->params)->begin.values);
}

static dtf_status run_pad(dtf_call *call) {
    return surround(call, ((const dtf_pad_params *)call->params)->before);
}

static dtf_status run_pad_grad(dtf_call *call) {
    return extract(call, ((const dtf_pad_params *)call->params)->before);
}

static dtf_status run_broadcast(dtf_call *call) {
    const dtf_shape *x = &call->inputs[0].spec.shape, *y = &call->outputs[0].spec.shape;
    dtf_view to = dtf_cpu_view(call->outputs, NULL), own = dtf_cpu_view(call->inputs, NULL), from = {.data = own.data};
    for (int axis = 0; axis < x->rank; axis++)
        from.strides[axis + y->rank - x->rank] = x->dims[axis] == 1 ? 0 : own.strides[axis];
    dtf_cpu_copy_block(call->team, &call->outputs[0].spec, &to, &from);
    return DTF_OK;
}

static dtf_view view_along(const dtf_tensor *tensor, int64_t axis, int64_t offset, int64_t stride) {
    int64_t corner[DTF_MAX_RANK] = {0};
    corner[axis] = offset;
    dtf_view view = dtf_cpu_view(tensor, corner);
    view.strides[axis] *= stride;
    return view;
}

static dtf_status move_strided(const dtf_call *call, const dtf_tensor *part, direction way, const dtf_tensor *whole) {
    const dtf_strided_params *params = call->params;
    dtf_strided_walk walk = dtf_strided_walk_of(params, call->inputs, part->spec.shape.dims[params->axis]);
    dtf_view small = view_along(part, params->axis, walk.narrow_offset, walk.narrow_stride);
    dtf_view big = view_along(whole, params->axis, walk.wide_offset, walk.wide_stride);
    dtf_cpu_copy_block(call->team, &part->spec, way == INTO_WHOLE ? &big : &small, way == INTO_WHOLE ? &small : &big);
    return DTF_OK;
}

static dtf_status run_strided_slice(dtf_call *call) {
    return move_strided(call, call->outputs, OUT_OF_WHOLE, call->inputs);
}

static dtf_status run_strided_slice_grad(dtf_call *call) {
    dtf_cpu_zero(call->team, call->outputs);
    return move_strided(call, &call->inputs[1], INTO_WHOLE, call->outputs);
}

static dtf_status run_one_hot(dtf_call *call) {
    const dtf_one_hot_params *params = call->params;
    float *out = call->outputs[0].data;
    dtf_cpu_zero(call->team, call->outputs);
    for (int64_t row = 0, rows = dtf_shape_count(&call->inputs[0].spec.shape); row < rows; row++) {
        int64_t id = dtf_cpu_integer_at(call->inputs, row);
        if (id >= 0 && id < params->depth)
            out[row * params->depth + id] = 1;
    }
    return DTF_OK;
}

const dtf_kernel dtf_cpu_array_kernels[] = {
    {"Transpose", .run = run_transpose},
    {"Concat", .run = run_concat},
    {"Split", .run = run_split},
    {"Slice", .run = run_slice},
    {"Pad", .run = run_pad},
    {"OneHot", .run = run_one_hot},
    {"ConcatGrad", .run = run_split},
    {"SliceGrad", .run = run_slice_grad},
    {"PadGrad", .run = run_pad_grad},
    {"Broadcast", .run = run_broadcast},
    {"StridedSlice", .run = run_strided_slice},
    {"StridedSliceGrad", .run = run_strided_slice_grad},
    {0},
};
