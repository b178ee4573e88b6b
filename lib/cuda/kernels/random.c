#include "cuda/kernels/random.h"

#include "cuda/kernels/plan.h"

static bool is_training(const dtf_call *call) {
    return ((const dtf_random_params *)call->params)->_training;
}

// Outside training nothing is drawn, and the arguments stay the same from step to step.
static uint64_t key_of(const dtf_call *call) {
    const dtf_random_params *params = call->params;
    return params->_training ? dtf_random_step_key((uint64_t)params->_key, call->step) : 0;
}

DTF_GPU_PLANNER(dropout) {
    const dtf_call *call = plan->call;
    const dtf_random_params *params = call->params;
    const dtf_shape *shape = &call->inputs[0].spec.shape;
    float rate = (float)params->rate;
    if (!is_training(call))
        dtf_gpu_copy_tensor(plan, call->outputs, call->inputs);
    else
        DTF_GPU_LAUNCH(plan, dropout, .count = dtf_shape_count(shape), .key = key_of(call),
                       .layout = dtf_random_layout_of(params, shape, shape->rank), .x = call->inputs[0].data,
                       .y = call->outputs[0].data, .rate = rate, .scale = 1 / (1 - rate));
}

DTF_GPU_PLANNER(uniform) {
    const dtf_call *call = plan->call;
    const dtf_shape *shape = &call->inputs[0].spec.shape;
    DTF_GPU_LAUNCH(plan, dropout, .count = dtf_shape_count(shape), .key = key_of(call),
                   .layout = dtf_random_layout_of(call->params, shape, shape->rank), .y = call->outputs[0].data);
}

static dtf_gpu_images images_of(const dtf_call *call, const dtf_tensor *from) {
    const dtf_tensor *to = call->outputs;
    const int64_t *dims = to->spec.shape.dims, pixel_bytes = dims[3] * (int64_t)dtf_dtype_size(to->spec.dtype);
    int64_t size = dtf_gpu_word_size((uintptr_t)to->data | (uintptr_t)from->data | (uint64_t)pixel_bytes);
    return (dtf_gpu_images){
        .size = size,
        .pixel_words = pixel_bytes / size,
        .key = key_of(call),
        .layout = dtf_random_layout_of(call->params, &call->inputs[0].spec.shape, 1),
        .from = from->data,
        .to = to->data,
        .height = dims[1],
        .width = dims[2],
    };
}

DTF_GPU_PLANNER(crop) {
    const dtf_call *call = plan->call;
    bool backward = call->input_count == 2;
    const dtf_tensor *from = &call->inputs[backward];
    dtf_gpu_images images = images_of(call, from);
    DTF_GPU_LAUNCH(plan, crop, .count = dtf_spec_bytes(&call->outputs[0].spec) / images.size, .images = images,
                   .from_height = from->spec.shape.dims[1], .from_width = from->spec.shape.dims[2],
                   .training = is_training(call), .backward = backward);
}

DTF_GPU_PLANNER(flip) {
    const dtf_call *call = plan->call;
    dtf_gpu_images images = images_of(call, call->inputs);
    if (!is_training(call))
        dtf_gpu_copy_tensor(plan, call->outputs, call->inputs);
    else
        DTF_GPU_LAUNCH(plan, flip, .count = dtf_spec_bytes(&call->outputs[0].spec) / images.size, .images = images);
}

const dtf_kernel dtf_gpu_random_kernels[] = {
    {DTF_GPU_OP("Dropout", dropout)}, {DTF_GPU_OP("RandomCrop", crop)},       {DTF_GPU_OP("RandomCropGrad", crop)},
    {DTF_GPU_OP("RandomFlip", flip)}, {DTF_GPU_OP("RandomUniform", uniform)}, {0},
};
