// Batch normalization. cuDNN takes it in training; outside, it has no gradient and gives no hidden outputs.
#include "cuda/kernels/batch_norm.h"

#include "cuda/dnn.h"
#include "cuda/kernels/plan.h"
#include "cuda/layers.h"
#include "ops/norm.h"

enum { X, SCALE, OFFSET, MOVING_MEAN, MOVING_VARIANCE };
enum { DY = 2, MEAN, INVERSE_STDDEV };
enum { D_SCALE = 1, D_OFFSET };

static bool suits_library(const dtf_call *call, dtf_dnn_images *images) {
    const dtf_norm_params *params = call->params;
    bool suits = params->_training && dtf_dnn_batch_norm_of(&call->inputs[X].spec.shape, images);
    for (int i = 0; i < call->input_count; i++)
        suits &= dtf_dnn_aligned(call->inputs[i].data);
    for (int i = 0; i < call->output_count; i++)
        suits &= dtf_dnn_aligned(call->outputs[i].data);
    return suits;
}

static dtf_status workspace(const dtf_call *call, size_t bytes, void **address) {
    dtf_cuda_device *device = call->device;
    DTF_TRY(dtf_cuda_block_reserve(device, &device->workspace, bytes));
    *address = device->workspace.address;
    return DTF_OK;
}

static dtf_status sum_channels(dtf_call *call, const float *u, const double **sums, int64_t *parts) {
    int64_t channels = dtf_gpu_count(&call->inputs[SCALE]), elements = dtf_gpu_count(&call->inputs[X]);
    *parts = dtf_gpu_channel_parts(elements / channels);
    void *room;
    DTF_TRY(workspace(call, 2 * (size_t)(*parts * channels) * sizeof(double), &room));
    *sums = room;
    dtf_gpu_plan plan = {.call = call};
    DTF_GPU_LAUNCH(&plan, channel_sums, *parts * channels, elements, call->inputs[X].data, u, room);
    return plan.status;
}

static dtf_status measure_by_library(dtf_call *call, const dtf_dnn_images *images,
                                     dtf_gpu_channel_statistics_args *statistics, bool *taken) {
    size_t bytes = 0, each = (size_t)images->channels * sizeof(float);
    size_t mean_offset = dtf_cuda_carve(&bytes, each), variance_offset = dtf_cuda_carve(&bytes, each);
    void *room;
    DTF_TRY(workspace(call, bytes, &room));
    DTF_TRY(dtf_gpu_fill(call, room, 0, (int64_t)bytes));
    dtf_dnn_normalization normalization = {
        .images = *images,
        .epsilon = statistics->epsilon,
        .x = call->inputs[X].data,
        .scale = call->inputs[SCALE].data,
        .offset = call->inputs[OFFSET].data,
        .out = call->outputs[0].data,
        .mean = statistics->mean,
        .inverse_stddev = statistics->inverse_stddev,
        .running_mean = (float *)((char *)room + mean_offset),
        .running_variance = (float *)((char *)room + variance_offset),
    };
    DTF_TRY(dtf_dnn_normalize(call, &normalization, taken));
    statistics->unbiased_variance = *taken ? normalization.running_variance : NULL;
    return DTF_OK;
}

static dtf_status batch_norm(dtf_call *call) {
    const dtf_norm_params *params = call->params;
    const dtf_tensor *in = call->inputs, *out = call->outputs;
    int64_t channels = dtf_gpu_count(&in[SCALE]);
    if (channels == 0)
        return DTF_OK;
    dtf_gpu_channel_statistics_args statistics = {
        .count = channels,
        .rows = dtf_gpu_count(&in[X]) / channels,
        .epsilon = params->epsilon,
        .momentum = params->momentum,
        .moving_mean = in[MOVING_MEAN].data,
        .moving_variance = in[MOVING_VARIANCE].data,
        .mean_increment = out[DTF_BATCH_NORM_MEAN_INCREMENT].data,
        .variance_increment = out[DTF_BATCH_NORM_VARIANCE_INCREMENT].data,
        .mean = out[DTF_BATCH_NORM_MEAN].data,
        .inverse_stddev = out[DTF_BATCH_NORM_INVERSE_STDDEV].data,
    };
    dtf_dnn_images images;
    bool by_library = false;
    if (suits_library(call, &images))
        DTF_TRY(measure_by_library(call, &images, &statistics, &by_library));
    if (!by_library && params->_training)
        DTF_TRY(sum_channels(call, in[X].data, &statistics.sums, &statistics.parts));
    dtf_gpu_plan plan = {.call = call};
    DTF_GPU_LAUNCH_WITH(&plan, channel_statistics, &statistics);
    if (!by_library)
        DTF_GPU_LAUNCH(&plan, normalize, .count = dtf_gpu_count(&in[X]), .channels = channels, .x = in[X].data,
                       .scale = in[SCALE].data, .mean = statistics.mean, .inverse_stddev = statistics.inverse_stddev,
                       .out = out[0].data, .offset = in[OFFSET].data);
    return plan.status;
}

static dtf_status gradient_by_library(dtf_call *call, const dtf_dnn_images *images, bool *taken) {
    const dtf_tensor *in = call->inputs, *out = call->outputs;
    void *dy = in[DY].data;
    if (dy == out[0].data) {
        DTF_TRY(workspace(call, (size_t)dtf_spec_bytes(&in[DY].spec), &dy));
        DTF_TRY(dtf_gpu_copy(call, dy, in[DY].data, dtf_spec_bytes(&in[DY].spec)));
    }
    dtf_dnn_normalization normalization = {
        .images = *images,
        .epsilon = ((const dtf_norm_params *)call->params)->epsilon,
        .x = in[X].data,
        .scale = in[SCALE].data,
        .out = out[0].data,
        .mean = in[MEAN].data,
        .inverse_stddev = in[INVERSE_STDDEV].data,
        .dy = dy,
        .d_scale = out[D_SCALE].data,
        .d_offset = out[D_OFFSET].data,
    };
    return dtf_dnn_normalize(call, &normalization, taken);
}

static dtf_status batch_norm_grad(dtf_call *call) {
    const dtf_norm_params *params = call->params;
    const dtf_tensor *in = call->inputs, *out = call->outputs;
    int64_t channels = dtf_gpu_count(&in[SCALE]), elements = dtf_gpu_count(&in[X]), parts;
    if (channels == 0)
        return DTF_OK;
    dtf_dnn_images images;
    bool by_library = false;
    if (suits_library(call, &images))
        DTF_TRY(gradient_by_library(call, &images, &by_library));
    if (by_library)
        return DTF_OK;
    const double *sums;
    DTF_TRY(sum_channels(call, in[DY].data, &sums, &parts));
    dtf_gpu_plan plan = {.call = call};
    DTF_GPU_LAUNCH(&plan, channel_gradients, channels, parts, sums, in[MEAN].data, in[INVERSE_STDDEV].data,
                   out[D_SCALE].data, out[D_OFFSET].data);
    // In training, each element also reaches the result through its share of the statistics.
    double share = params->_training && elements ? (double)channels / (double)elements : 0;
    DTF_GPU_LAUNCH(&plan, normalize, .count = elements, .channels = channels, .share = share, .x = in[X].data,
                   .scale = in[SCALE].data, .mean = in[MEAN].data, .inverse_stddev = in[INVERSE_STDDEV].data,
                   .out = out[0].data, .dy = in[DY].data, .d_scale = out[D_SCALE].data, .d_offset = out[D_OFFSET].data);
    return plan.status;
}

const dtf_kernel dtf_cuda_batch_norm_kernels[] = {
    {"BatchNorm", batch_norm, .release = dtf_gpu_release},
    {"BatchNormGrad", batch_norm_grad, .release = dtf_gpu_release},
    {0},
};
