#include "cuda/dnn.h"

#include <cudnn.h>

#include "cuda/library.h"
#include "cuda/node.h"

#define FUNCTIONS(X) \
    X(cudnnCreate) \
    X(cudnnDestroy) \
    X(cudnnSetStream) \
    X(cudnnGetErrorString) \
    X(cudnnGetLastErrorString) \
    X(cudnnCreateTensorDescriptor) \
    X(cudnnSetTensor4dDescriptor) \
    X(cudnnDestroyTensorDescriptor) \
    X(cudnnCreateFilterDescriptor) \
    X(cudnnSetFilter4dDescriptor) \
    X(cudnnDestroyFilterDescriptor) \
    X(cudnnCreateConvolutionDescriptor) \
    X(cudnnSetConvolution2dDescriptor) \
    X(cudnnSetConvolutionGroupCount) \
    X(cudnnSetConvolutionMathType) \
    X(cudnnDestroyConvolutionDescriptor) \
    X(cudnnCreatePoolingDescriptor) \
    X(cudnnSetPooling2dDescriptor) \
    X(cudnnDestroyPoolingDescriptor) \
    X(cudnnGetConvolutionForwardAlgorithm_v7) \
    X(cudnnGetConvolutionBackwardDataAlgorithm_v7) \
    X(cudnnGetConvolutionBackwardFilterAlgorithm_v7) \
    X(cudnnGetConvolutionForwardWorkspaceSize) \
    X(cudnnGetConvolutionBackwardDataWorkspaceSize) \
    X(cudnnGetConvolutionBackwardFilterWorkspaceSize) \
    X(cudnnConvolutionForward) \
    X(cudnnConvolutionBackwardData) \
    X(cudnnConvolutionBackwardFilter) \
    X(cudnnPoolingForward) \
    X(cudnnPoolingBackward) \
    X(cudnnBatchNormalizationForwardTraining) \
    X(cudnnBatchNormalizationBackward)

static struct { FUNCTIONS(DTF_CUDA_POINTER) } api;
static const dtf_cuda_symbol symbols[] = {FUNCTIONS(DTF_CUDA_SYMBOL){0}};
static dtf_cuda_library library = {"cuDNN", "libcudnn.so." DTF_CUDA_QUOTE(CUDNN_MAJOR), .symbols = symbols};

_Static_assert(CUDNN_MAJOR >= 9, "dtf needs cuDNN 9");

// cuDNN reads descriptors during a call only, so one set serves all nodes.
typedef struct dtf_cuda_dnn {
    cudnnHandle_t handle;
    cudnnTensorDescriptor_t x, y;
    cudnnFilterDescriptor_t filter;
    cudnnConvolutionDescriptor_t convolution;
    cudnnPoolingDescriptor_t pooling;
    cudnnStatus_t latest; // of a call that computes
} dtf_cuda_dnn;

static const float one = 1, zero = 0;

static dtf_status dnn_status(cudnnStatus_t status, const char *call) {
    if (status == CUDNN_STATUS_SUCCESS)
        return DTF_OK;
    char detail[512] = "";
    api.cudnnGetLastErrorString(detail, sizeof detail);
    return dtf_fail(DTF_FAILED, "%.*s: %s%s%s", DTF_CUDA_CALLED(call), api.cudnnGetErrorString(status),
                    *detail ? ": " : "", detail);
}

#define DNN(call) dnn_status(call, #call)
#define COMPUTE(call) dnn_status(dnn->latest = (call), #call)

dtf_status dtf_cuda_dnn_load(const void **within) {
    DTF_TRY(dtf_cuda_load(&library));
    *within = (const void *)api.cudnnCreate;
    return DTF_OK;
}

void dtf_cuda_dnn_free(dtf_cuda_device *device) {
    dtf_cuda_dnn *dnn = device->dnn;
    if (!dnn)
        return;
    if (dnn->pooling)
        DTF_CUDA_ANYWAY(api.cudnnDestroyPoolingDescriptor(dnn->pooling));
    if (dnn->convolution)
        DTF_CUDA_ANYWAY(api.cudnnDestroyConvolutionDescriptor(dnn->convolution));
    if (dnn->filter)
        DTF_CUDA_ANYWAY(api.cudnnDestroyFilterDescriptor(dnn->filter));
    if (dnn->y)
        DTF_CUDA_ANYWAY(api.cudnnDestroyTensorDescriptor(dnn->y));
    if (dnn->x)
        DTF_CUDA_ANYWAY(api.cudnnDestroyTensorDescriptor(dnn->x));
    if (dnn->handle)
        DTF_CUDA_ANYWAY(api.cudnnDestroy(dnn->handle));
    free(dnn);
    device->dnn = NULL;
}

static dtf_status set_up(dtf_cuda_device *device, dtf_cuda_dnn *dnn) {
    DTF_TRY(dtf_cuda_load(&library));
    DTF_TRY(dtf_cuda_select(device));
    DTF_TRY(DNN(api.cudnnCreate(&dnn->handle)));
    DTF_TRY(DNN(api.cudnnSetStream(dnn->handle, device->streams[DTF_CUDA_COMPUTE])));
    DTF_TRY(DNN(api.cudnnCreateTensorDescriptor(&dnn->x)));
    DTF_TRY(DNN(api.cudnnCreateTensorDescriptor(&dnn->y)));
    DTF_TRY(DNN(api.cudnnCreateFilterDescriptor(&dnn->filter)));
    DTF_TRY(DNN(api.cudnnCreateConvolutionDescriptor(&dnn->convolution)));
    return DNN(api.cudnnCreatePoolingDescriptor(&dnn->pooling));
}

static dtf_status require_dnn(dtf_cuda_device *device) {
    if (device->dnn)
        return DTF_OK;
    device->dnn = DTF_NEW(dtf_cuda_dnn);
    dtf_status status = set_up(device, device->dnn);
    if (status)
        dtf_cuda_dnn_free(device);
    return status;
}

// The sizes are given in NCHW order, whatever the layout.
static dtf_status describe_images(cudnnTensorDescriptor_t descriptor, const dtf_dnn_images *images) {
    return DNN(api.cudnnSetTensor4dDescriptor(descriptor, CUDNN_TENSOR_NHWC, CUDNN_DATA_FLOAT, images->batch,
                                              images->channels, images->height, images->width));
}

static dtf_status describe_convolution(dtf_cuda_dnn *dnn, const dtf_dnn_window *w, bool tf32) {
    DTF_TRY(describe_images(dnn->x, &w->x));
    DTF_TRY(describe_images(dnn->y, &w->y));
    DTF_TRY(DNN(api.cudnnSetFilter4dDescriptor(dnn->filter, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NHWC, w->y.channels,
                                               w->x.channels / w->groups, w->size[0], w->size[1])));
    DTF_TRY(DNN(api.cudnnSetConvolution2dDescriptor(dnn->convolution, w->padding[0], w->padding[1], w->stride[0],
                                                    w->stride[1], w->dilation[0], w->dilation[1],
                                                    CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT)));
    DTF_TRY(DNN(api.cudnnSetConvolutionGroupCount(dnn->convolution, w->groups)));
    // The default allows TF32.
    return DNN(api.cudnnSetConvolutionMathType(dnn->convolution, tf32 ? CUDNN_DEFAULT_MATH : CUDNN_FMA_MATH));
}

// Those that cuDNN documents as deterministic and as taking NHWC filters, the usually better one first. None rounds as
// FFT and Winograd do. The gradients' algorithms 0 add with atomics, in any order.
static const int usable_algorithms[][2] = {
    [DTF_DNN_FORWARD] = {CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM},
    [DTF_DNN_INPUT_GRAD] = {CUDNN_CONVOLUTION_BWD_DATA_ALGO_1, DTF_DNN_NO_ALGORITHM},
    [DTF_DNN_FILTER_GRAD] = {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1, DTF_DNN_NO_ALGORITHM},
};

static bool is_unsupported(cudnnStatus_t status) {
    return CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED;
}

// Records a call that is known to be taken, and makes any other now.
static dtf_status submit(dtf_call *call, dtf_cuda_issue_fn *issue, const void *arguments, size_t size, bool *taken) {
    dtf_cuda_device *device = call->device;
    if (*taken) {
        dtf_cuda_record_library(call, issue, arguments, size);
        return DTF_OK;
    }
    DTF_TRY(require_dnn(device));
    dtf_cuda_flush(device);
    DTF_TRY(dtf_cuda_select(device));
    device->dnn->latest = CUDNN_STATUS_SUCCESS;
    dtf_status status = issue(device, arguments);
    *taken = !status;
    if (!status || !is_unsupported(device->dnn->latest))
        return status;
    dtf_cuda_note(device, "cuDNN refuses %s: %s", call->label ? call->label : "a call", status->message);
    dtf_status_free(status);
    return DTF_OK;
}

// What cuDNN made of a node's latest input.
typedef struct {
    dtf_dnn_images images;
    bool taken;
} trial;

static dtf_status submit_unless_refused(dtf_call *call, const dtf_dnn_images *images, dtf_cuda_issue_fn *issue,
                                        const void *arguments, size_t size, bool *taken) {
    dtf_cuda_node *node = dtf_cuda_node_of(call);
    trial *kept = node->plan = node->plan ? node->plan : DTF_NEW(trial);
    bool tried = memcmp(&kept->images, images, sizeof *images) == 0;
    *taken = tried && kept->taken;
    if (tried && !kept->taken)
        return DTF_OK;
    DTF_TRY(submit(call, issue, arguments, size, taken));
    *kept = (trial){*images, *taken};
    return DTF_OK;
}

// Algorithms in the order that the heuristics give. Each may be listed with and without tensor cores.
enum { MOST_RANKED = 2 * CUDNN_CONVOLUTION_FWD_ALGO_COUNT };
typedef struct {
    int algorithms[MOST_RANKED], count;
    unsigned unrepeatable; // a bit for each that is not deterministic for these shapes
} ranking;

static void add_ranked(ranking *ranked, int algorithm, cudnnDeterminism_t determinism) {
    ranked->algorithms[ranked->count++] = algorithm;
    if (determinism != CUDNN_DETERMINISTIC)
        ranked->unrepeatable |= 1U << algorithm;
}

#define RANK(function, Result, ...) \
    do { \
        Result results[MOST_RANKED]; \
        int found = 0; \
        cudnnStatus_t status = api.function(dnn->handle, __VA_ARGS__, MOST_RANKED, &found, results); \
        for (int i = 0; status == CUDNN_STATUS_SUCCESS && i < found; i++) \
            if (results[i].status == CUDNN_STATUS_SUCCESS && \
                (tf32 || results[i].mathType == CUDNN_FMA_MATH || results[i].mathType == CUDNN_DEFAULT_MATH)) \
                add_ranked(ranked, (int)results[i].algo, results[i].determinism); \
        return is_unsupported(status) ? DTF_OK : dnn_status(status, "api." #function); \
    } while (0)

static dtf_status rank_algorithms(const dtf_cuda_dnn *dnn, dtf_dnn_pass pass, bool tf32, ranking *ranked) {
    if (pass == DTF_DNN_FORWARD)
        RANK(cudnnGetConvolutionForwardAlgorithm_v7, cudnnConvolutionFwdAlgoPerf_t, dnn->x, dnn->filter,
             dnn->convolution, dnn->y);
    if (pass == DTF_DNN_INPUT_GRAD)
        RANK(cudnnGetConvolutionBackwardDataAlgorithm_v7, cudnnConvolutionBwdDataAlgoPerf_t, dnn->filter, dnn->y,
             dnn->convolution, dnn->x);
    RANK(cudnnGetConvolutionBackwardFilterAlgorithm_v7, cudnnConvolutionBwdFilterAlgoPerf_t, dnn->x, dnn->y,
         dnn->convolution, dnn->filter);
}

static bool ranks_before(const ranking *ranked, int algorithm, int other) {
    for (int i = 0; i < ranked->count; i++)
        if (ranked->algorithms[i] == algorithm || ranked->algorithms[i] == other)
            return ranked->algorithms[i] == algorithm;
    return false;
}

static cudnnStatus_t workspace_size(const dtf_cuda_dnn *dnn, dtf_dnn_pass pass, int algorithm, size_t *bytes) {
    if (pass == DTF_DNN_FORWARD)
        return api.cudnnGetConvolutionForwardWorkspaceSize(dnn->handle, dnn->x, dnn->filter, dnn->convolution, dnn->y,
                                                           (cudnnConvolutionFwdAlgo_t)algorithm, bytes);
    if (pass == DTF_DNN_INPUT_GRAD)
        return api.cudnnGetConvolutionBackwardDataWorkspaceSize(dnn->handle, dnn->filter, dnn->y, dnn->convolution,
                                                                dnn->x, (cudnnConvolutionBwdDataAlgo_t)algorithm,
                                                                bytes);
    return api.cudnnGetConvolutionBackwardFilterWorkspaceSize(
        dnn->handle, dnn->x, dnn->y, dnn->convolution, dnn->filter, (cudnnConvolutionBwdFilterAlgo_t)algorithm, bytes);
}

dtf_status dtf_dnn_choose(dtf_call *call, dtf_dnn_convolution *c, unsigned refused) {
    dtf_cuda_device *device = call->device;
    DTF_TRY(require_dnn(device));
    DTF_TRY(dtf_cuda_select(device));
    DTF_TRY(describe_convolution(device->dnn, &c->window, call->tf32));
    ranking ranked = {0};
    DTF_TRY(rank_algorithms(device->dnn, c->pass, call->tf32, &ranked));
    const int *usable = usable_algorithms[c->pass];
    int first = ranks_before(&ranked, usable[1], usable[0]);

    // Room for a copy of the tensors in another layout, and then some. Beyond it, the smaller workspace wins, and far
    // beyond it dtf's own kernel. What is free now has no say, so that runs are alike.
    size_t modest = (1 << 28) + 2 * sizeof(float) * (size_t)(dtf_dnn_count(&c->window.x) + dtf_dnn_count(&c->window.y));
    c->algorithm = DTF_DNN_NO_ALGORITHM;
    c->workspace_bytes = 8 * modest;
    for (int turn = 0; turn < 2 && c->workspace_bytes > modest; turn++) {
        int algorithm = usable[first ^ turn];
        if (algorithm == DTF_DNN_NO_ALGORITHM || (refused | ranked.unrepeatable) >> algorithm & 1)
            continue;
        size_t bytes = 0;
        cudnnStatus_t status = workspace_size(device->dnn, c->pass, algorithm, &bytes);
        if (is_unsupported(status))
            continue;
        DTF_TRY(dnn_status(status, "api.cudnnGetConvolution*WorkspaceSize"));
        if (bytes < c->workspace_bytes) {
            c->algorithm = algorithm;
            c->workspace_bytes = bytes;
        }
    }
    return DTF_OK;
}

typedef struct {
    dtf_dnn_convolution convolution;
    float *x, *filter, *y;
    void *workspace;
    int64_t tf32;
} convolution_arguments;

static dtf_status issue_convolution(dtf_cuda_device *device, const void *arguments) {
    const convolution_arguments *a = arguments;
    const dtf_dnn_convolution *c = &a->convolution;
    dtf_cuda_dnn *dnn = device->dnn;
    DTF_TRY(describe_convolution(dnn, &c->window, a->tf32));
    if (c->pass == DTF_DNN_FORWARD)
        return COMPUTE(api.cudnnConvolutionForward(dnn->handle, &one, dnn->x, a->x, dnn->filter, a->filter,
                                                   dnn->convolution, (cudnnConvolutionFwdAlgo_t)c->algorithm,
                                                   a->workspace, c->workspace_bytes, &zero, dnn->y, a->y));
    if (c->pass == DTF_DNN_INPUT_GRAD)
        return COMPUTE(api.cudnnConvolutionBackwardData(dnn->handle, &one, dnn->filter, a->filter, dnn->y, a->y,
                                                        dnn->convolution, (cudnnConvolutionBwdDataAlgo_t)c->algorithm,
                                                        a->workspace, c->workspace_bytes, &zero, dnn->x, a->x));
    return COMPUTE(api.cudnnConvolutionBackwardFilter(dnn->handle, &one, dnn->x, a->x, dnn->y, a->y, dnn->convolution,
                                                      (cudnnConvolutionBwdFilterAlgo_t)c->algorithm, a->workspace,
                                                      c->workspace_bytes, &zero, dnn->filter, a->filter));
}

dtf_status dtf_dnn_convolve(dtf_call *call, const dtf_dnn_convolution *convolution, float *x, float *filter, float *y,
                            void *workspace, bool *taken) {
    convolution_arguments arguments = {*convolution, x, filter, y, workspace, call->tf32};
    return submit(call, issue_convolution, &arguments, sizeof arguments, taken);
}

typedef struct {
    dtf_dnn_window window;
    float *x, *y;
    int64_t pass;
} average_arguments;

static dtf_status issue_average(dtf_cuda_device *device, const void *arguments) {
    const average_arguments *a = arguments;
    const dtf_dnn_window *w = &a->window;
    dtf_cuda_dnn *dnn = device->dnn;
    DTF_TRY(describe_images(dnn->x, &w->x));
    DTF_TRY(describe_images(dnn->y, &w->y));
    cudnnPoolingMode_t mode =
        w->count_padding ? CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING : CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING;
    DTF_TRY(DNN(api.cudnnSetPooling2dDescriptor(dnn->pooling, mode, CUDNN_PROPAGATE_NAN, w->size[0], w->size[1],
                                                w->padding[0], w->padding[1], w->stride[0], w->stride[1])));
    if (a->pass == DTF_DNN_FORWARD)
        return COMPUTE(api.cudnnPoolingForward(dnn->handle, dnn->pooling, &one, dnn->x, a->x, &zero, dnn->y, a->y));
    // An average's gradient reads neither x nor y, so dx and dy stand in for them.
    return COMPUTE(api.cudnnPoolingBackward(dnn->handle, dnn->pooling, &one, dnn->y, a->y, dnn->y, a->y, dnn->x, a->x,
                                            &zero, dnn->x, a->x));
}

dtf_status dtf_dnn_average(dtf_call *call, const dtf_dnn_window *window, dtf_dnn_pass pass, float *x, float *y,
                           bool *taken) {
    average_arguments arguments = {*window, x, y, pass};
    return submit_unless_refused(call, &window->x, issue_average, &arguments, sizeof arguments, taken);
}

static dtf_status issue_normalization(dtf_cuda_device *device, const void *arguments) {
    const dtf_dnn_normalization *n = arguments;
    dtf_cuda_dnn *dnn = device->dnn;
    cudnnTensorDescriptor_t images = dnn->x, channels = dnn->y;
    DTF_TRY(describe_images(images, &n->images));
    DTF_TRY(DNN(
        api.cudnnSetTensor4dDescriptor(channels, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 1, n->images.channels, 1, 1)));
    if (n->dy)
        return COMPUTE(api.cudnnBatchNormalizationBackward(
            dnn->handle, CUDNN_BATCHNORM_SPATIAL, &one, &zero, &one, &zero, images, n->x, images, n->dy, images, n->out,
            channels, n->scale, n->d_scale, n->d_offset, n->epsilon, n->mean, n->inverse_stddev));
    // With a factor of 1, the running statistics become this batch's.
    return COMPUTE(api.cudnnBatchNormalizationForwardTraining(
        dnn->handle, CUDNN_BATCHNORM_SPATIAL, &one, &zero, images, n->x, images, n->out, channels, n->scale, n->offset,
        1, n->running_mean, n->running_variance, n->epsilon, n->mean, n->inverse_stddev));
}

dtf_status dtf_dnn_normalize(dtf_call *call, const dtf_dnn_normalization *normalization, bool *taken) {
    return submit_unless_refused(call, &normalization->images, issue_normalization, normalization,
                                 sizeof *normalization, taken);
}
