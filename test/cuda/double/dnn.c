// cuDNN: float32 convolutions, average pooling and spatial batch normalization, of packed NHWC tensors.
#include <cudnn.h>
#include <math.h>
#include <stdio.h>

#include "cuda/double/double.h"

enum { LARGEST_GRID_BATCH = 65535, WORKSPACE_BYTES = 1000 };

struct cudnnContext {
    int device;
    cudaStream_t stream;
};

// A filter's n and c are its output and input channels.
typedef struct cudnnTensorStruct {
    cudnnTensorFormat_t format;
    int64_t n, c, h, w;
} tensor;

struct cudnnFilterStruct {
    tensor sizes;
};

typedef struct {
    int padding[2], stride[2], size[2], dilation[2], groups;
} sliding;

struct cudnnConvolutionStruct {
    sliding window;
    cudnnMathType_t math;
};

struct cudnnPoolingStruct {
    sliding window;
    cudnnPoolingMode_t mode;
};

int double_algorithms[3];
static _Thread_local const char *last_error = "";

#define ENTER() DOUBLE_ENTER(CUDNN_STATUS_INTERNAL_ERROR)
#define REQUIRE(condition, status) \
    do { \
        if (!(condition)) { \
            last_error = #condition; \
            return CUDNN_STATUS_##status; \
        } \
    } while (0)
#define TRY(call) \
    do { \
        cudnnStatus_t tried = (call); \
        if (tried) \
            return tried; \
    } while (0)

const char *cudnnGetErrorString(cudnnStatus_t status) {
    return status == CUDNN_STATUS_BAD_PARAM       ? "CUDNN_STATUS_BAD_PARAM"
           : status == CUDNN_STATUS_NOT_SUPPORTED ? "CUDNN_STATUS_NOT_SUPPORTED"
                                                  : "CUDNN_STATUS_INTERNAL_ERROR";
}

void cudnnGetLastErrorString(char *message, size_t max_size) {
    snprintf(message, max_size, "%s", last_error);
    last_error = "";
}

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) {
    ENTER();
    REQUIRE(!double_sticky_error && !double_forbid_capture(), INTERNAL_ERROR);
    *handle = double_new(sizeof **handle);
    (*handle)->device = double_current_device;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
    DOUBLE_ENTER_ANYWAY();
    double_drain(handle->device);
    double_delete(handle);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t streamId) {
    ENTER();
    REQUIRE(double_stream_device(streamId) == handle->device, BAD_PARAM);
    handle->stream = streamId;
    return CUDNN_STATUS_SUCCESS;
}

#define DESCRIPTOR(Kind, name) \
    cudnnStatus_t cudnnCreate##Kind##Descriptor(cudnn##Kind##Descriptor_t *name) { \
        ENTER(); \
        *name = double_new(sizeof **name); \
        return CUDNN_STATUS_SUCCESS; \
    } \
    cudnnStatus_t cudnnDestroy##Kind##Descriptor(cudnn##Kind##Descriptor_t name) { \
        DOUBLE_ENTER_ANYWAY(); \
        double_delete(name); \
        return CUDNN_STATUS_SUCCESS; \
    }

DESCRIPTOR(Tensor, tensorDesc)
DESCRIPTOR(Filter, filterDesc)
DESCRIPTOR(Convolution, convDesc)
DESCRIPTOR(Pooling, poolingDesc)

static int64_t count_of(const tensor *t) {
    return t->n * t->c * t->h * t->w;
}

static cudnnStatus_t set_tensor(tensor *t, cudnnDataType_t type, tensor sizes) {
    REQUIRE(sizes.n > 0 && sizes.c > 0 && sizes.h > 0 && sizes.w > 0, BAD_PARAM);
    REQUIRE(type == CUDNN_DATA_FLOAT && (double)sizes.n * sizes.c * sizes.h * sizes.w <= INT32_MAX, NOT_SUPPORTED);
    *t = sizes;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetTensor4dDescriptor(cudnnTensorDescriptor_t tensorDesc, cudnnTensorFormat_t format,
                                         cudnnDataType_t dataType, int n, int c, int h, int w) {
    ENTER();
    return set_tensor(tensorDesc, dataType, (tensor){format, n, c, h, w});
}

cudnnStatus_t cudnnSetFilter4dDescriptor(cudnnFilterDescriptor_t filterDesc, cudnnDataType_t dataType,
                                         cudnnTensorFormat_t format, int k, int c, int h, int w) {
    ENTER();
    return set_tensor(&filterDesc->sizes, dataType, (tensor){format, k, c, h, w});
}

cudnnStatus_t cudnnSetConvolution2dDescriptor(cudnnConvolutionDescriptor_t convDesc, int pad_h, int pad_w, int u, int v,
                                              int dilation_h, int dilation_w, cudnnConvolutionMode_t mode,
                                              cudnnDataType_t computeType) {
    ENTER();
    REQUIRE(pad_h >= 0 && pad_w >= 0 && u > 0 && v > 0, BAD_PARAM);
    REQUIRE(dilation_h > 0 && dilation_w > 0, BAD_PARAM);
    REQUIRE(mode == CUDNN_CROSS_CORRELATION && computeType == CUDNN_DATA_FLOAT, NOT_SUPPORTED);
    // The number of groups stays as it was last set.
    convDesc->window = (sliding){
        {pad_h, pad_w}, {u, v}, .dilation = {dilation_h, dilation_w}, .groups = DTF_MAX(convDesc->window.groups, 1)};
    convDesc->math = CUDNN_DEFAULT_MATH;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t convDesc, int groupCount) {
    ENTER();
    REQUIRE(groupCount > 0, BAD_PARAM);
    convDesc->window.groups = groupCount;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t convDesc, cudnnMathType_t mathType) {
    ENTER();
    convDesc->math = mathType;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetPooling2dDescriptor(cudnnPoolingDescriptor_t poolingDesc, cudnnPoolingMode_t mode,
                                          cudnnNanPropagation_t maxpoolingNanOpt, int windowHeight, int windowWidth,
                                          int verticalPadding, int horizontalPadding, int verticalStride,
                                          int horizontalStride) {
    ENTER();
    (void)maxpoolingNanOpt;
    REQUIRE(windowHeight > 0 && windowWidth > 0 && verticalStride > 0 && horizontalStride > 0, BAD_PARAM);
    REQUIRE(verticalPadding >= 0 && horizontalPadding >= 0, BAD_PARAM);
    poolingDesc->window = (sliding){{verticalPadding, horizontalPadding},
                                    {verticalStride, horizontalStride},
                                    {windowHeight, windowWidth},
                                    {1, 1},
                                    1};
    poolingDesc->mode = mode;
    return CUDNN_STATUS_SUCCESS;
}

typedef enum { FORWARD, BACKWARD_DATA, BACKWARD_FILTER } direction;

// A convolution, or without a filter an average.
typedef struct {
    direction way;
    sliding window;
    tensor x_sizes, y_sizes;
    float *x, *filter, *y;
    char *workspace;
    size_t workspace_bytes;
    bool tf32, averages_padding;
} slide;

static cudnnStatus_t check_slide(const slide *s) {
    const tensor *x = &s->x_sizes, *y = &s->y_sizes;
    const int64_t in[] = {x->h, x->w}, out[] = {y->h, y->w};
    REQUIRE(x->n > 0 && x->n == y->n, BAD_PARAM);
    REQUIRE(x->format == CUDNN_TENSOR_NHWC && y->format == CUDNN_TENSOR_NHWC, NOT_SUPPORTED);
    for (int axis = 0; axis < 2; axis++) {
        int64_t reach = (int64_t)(s->window.size[axis] - 1) * s->window.dilation[axis] + 1;
        int64_t room = in[axis] + 2 * s->window.padding[axis] - reach;
        REQUIRE(room >= 0 && out[axis] == 1 + room / s->window.stride[axis], BAD_PARAM);
        REQUIRE(s->window.padding[axis] < reach, NOT_SUPPORTED);
    }
    return CUDNN_STATUS_SUCCESS;
}

// One cell of one window. `weights` are those of the first output channel, and the others' are `apart` floats on.
__attribute__((no_sanitize("address", "thread", "undefined"))) static void
add_products(const slide *s, const float *x, const float *weights, int64_t apart, const float *y, float *sums) {
    uint32_t kept = s->tf32 ? DOUBLE_TF32_BITS : ~0U;
    int64_t ins = s->x_sizes.c / s->window.groups, outs = s->y_sizes.c / s->window.groups;
    for (int64_t k = 0; k < s->y_sizes.c; k++, weights += apart) {
        int64_t group = k / outs * ins;
        if (s->way == FORWARD) {
            float sum = sums[k];
            for (int64_t c = 0; c < ins; c++)
                sum += DOUBLE_KEEP(x[group + c], kept) * DOUBLE_KEEP(weights[c], kept);
            sums[k] = sum;
            continue;
        }
        const float *other = s->way == BACKWARD_DATA ? weights : x + group;
        float dy = DOUBLE_KEEP(y[k], kept), *to = s->way == BACKWARD_DATA ? sums + group : sums + k * apart;
        for (int64_t c = 0; c < ins; c++)
            to[c] += dy * DOUBLE_KEEP(other[c], kept);
    }
}

static int64_t filter_count(const slide *s) {
    return s->y_sizes.c * s->window.size[0] * s->window.size[1] * (s->x_sizes.c / s->window.groups);
}

static void add_window(const slide *s, int64_t n, int64_t out_h, int64_t out_w, float *sums) {
    const tensor *x = &s->x_sizes, *y = &s->y_sizes;
    const sliding *window = &s->window;
    int64_t top = out_h * window->stride[0] - window->padding[0], left = out_w * window->stride[1] - window->padding[1];
    int64_t first_h = DTF_MAX(top, 0), end_h = DTF_MIN(top + window->size[0], x->h);
    int64_t first_w = DTF_MAX(left, 0), end_w = DTF_MIN(left + window->size[1], x->w);
    int64_t area = s->averages_padding ? window->size[0] * window->size[1] : (end_h - first_h) * (end_w - first_w);
    int64_t y_at = ((n * y->h + out_h) * y->w + out_w) * y->c;
    for (int64_t r = 0, h = top; r < window->size[0]; r++, h += window->dilation[0]) {
        for (int64_t q = 0, w = left; q < window->size[1]; q++, w += window->dilation[1]) {
            if (h < 0 || h >= x->h || w < 0 || w >= x->w)
                continue;
            int64_t x_at = ((n * x->h + h) * x->w + w) * x->c,
                    cell = (r * window->size[1] + q) * (x->c / window->groups);
            float *to = sums + (s->way == FORWARD ? y_at : s->way == BACKWARD_DATA ? x_at : cell);
            if (s->filter)
                add_products(s, s->x + x_at, s->filter + cell, filter_count(s) / y->c, s->y + y_at, to);
            for (int64_t c = 0; !s->filter && c < x->c; c++)
                to[c] += (s->way == FORWARD ? s->x[x_at + c] : s->y[y_at + c]) / (float)area;
        }
    }
}

static float *written(const slide *s, int64_t *count) {
    *count = s->way == BACKWARD_FILTER ? filter_count(s) : count_of(s->way == FORWARD ? &s->y_sizes : &s->x_sizes);
    return s->way == FORWARD ? s->y : s->way == BACKWARD_DATA ? s->x : s->filter;
}

static bool run_slide(void *arguments) {
    const slide *s = arguments;
    if (s->workspace_bytes)
        memset(s->workspace, 0xff, s->workspace_bytes);
    int64_t count;
    float *sums = written(s, &count);
    memset(sums, 0, (size_t)count * sizeof *sums);
    for (int64_t n = 0; n < s->y_sizes.n; n++)
        for (int64_t h = 0; h < s->y_sizes.h; h++)
            for (int64_t w = 0; w < s->y_sizes.w; w++)
                add_window(s, n, h, w, sums);
    return true;
}

static bool holds(cudnnHandle_t handle, const void *address, int64_t count) {
    return (uintptr_t)address % 16 == 0 && double_holds_floats(handle->device, address, count);
}

static cudnnStatus_t enqueue(cudnnHandle_t handle, const void *alpha, const void *beta, double_work_fn *run,
                             const void *arguments, size_t size) {
    REQUIRE(*(const float *)alpha == 1 && *(const float *)beta == 0, NOT_SUPPORTED);
    REQUIRE(!double_enqueue(handle->stream, run, arguments, size), EXECUTION_FAILED);
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t enqueue_slide(cudnnHandle_t handle, const void *alpha, const void *beta, const slide *s) {
    int64_t x_count = count_of(&s->x_sizes), y_count = count_of(&s->y_sizes);
    REQUIRE(holds(handle, s->x, x_count) && holds(handle, s->y, y_count), BAD_PARAM);
    REQUIRE(!double_overlap(s->x, x_count, s->y, y_count), BAD_PARAM);
    return enqueue(handle, alpha, beta, run_slide, s, sizeof *s);
}

static slide convolution_of(direction way, const tensor *x, cudnnFilterDescriptor_t filter,
                            cudnnConvolutionDescriptor_t convolution, const tensor *y) {
    slide s = {way, convolution->window, *x, *y, .tf32 = convolution->math != CUDNN_FMA_MATH};
    s.window.size[0] = (int)filter->sizes.h;
    s.window.size[1] = (int)filter->sizes.w;
    return s;
}

// With NHWC filters, each direction has only its algorithms 0 and 1.
static cudnnStatus_t plan(cudnnHandle_t handle, const slide *s, cudnnFilterDescriptor_t filter, int algorithm,
                          size_t *bytes) {
    REQUIRE(handle->device == double_current_device, BAD_PARAM);
    REQUIRE(filter->sizes.c * s->window.groups == s->x_sizes.c, BAD_PARAM);
    REQUIRE(filter->sizes.n == s->y_sizes.c && filter->sizes.n % s->window.groups == 0, BAD_PARAM);
    TRY(check_slide(s));
    REQUIRE(filter->sizes.format == CUDNN_TENSOR_NHWC && algorithm >= 0 && algorithm <= 1, NOT_SUPPORTED);
    REQUIRE(!double_settings.no_convolutions, NOT_SUPPORTED);
    *bytes = algorithm == 0 ? 0 : double_settings.huge_workspaces ? (size_t)1 << 40 : WORKSPACE_BYTES;
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t convolve(cudnnHandle_t handle, const void *alpha, const void *beta, slide s,
                              cudnnFilterDescriptor_t filter, int algorithm, const void *const tensors[3],
                              void *workspace, size_t workspace_bytes) {
    s.x = (float *)tensors[0];
    s.filter = (float *)tensors[1];
    s.y = (float *)tensors[2];
    s.workspace = workspace;
    s.tf32 |= double_has_fault(handle->device, "cudnn");
    TRY(plan(handle, &s, filter, algorithm, &s.workspace_bytes));
    REQUIRE(holds(handle, s.filter, filter_count(&s)) && workspace_bytes >= s.workspace_bytes, BAD_PARAM);
    REQUIRE(!workspace_bytes || holds(handle, workspace, (int64_t)(workspace_bytes / sizeof(float))), BAD_PARAM);
    REQUIRE(!(double_settings.refused_late >> algorithm & 1), NOT_SUPPORTED);
    double_algorithms[s.way] = algorithm;
    return enqueue_slide(handle, alpha, beta, &s);
}

// The heuristics list every algorithm, those that do not apply too, with an unusable one in front. Next comes
// algorithm 0, which for the gradients is not deterministic.
#define RANK(s, filter, algorithm_count) \
    ENTER(); \
    const slide asked = (s); \
    *returnedAlgoCount = DTF_MIN(requestedAlgoCount, algorithm_count); \
    for (int i = 0; i < *returnedAlgoCount; i++) { \
        int algorithm = i == 0 ? 2 : i > 2 ? i : double_settings.prefers_algorithm_1 ? 2 - i : i - 1; \
        perfResults[i] = (__typeof__(*perfResults)){.algo = algorithm, .time = -1, .mathType = convDesc->math}; \
        bool varies = algorithm == 0 ? asked.way != FORWARD : double_settings.unrepeatable_algorithm_1; \
        perfResults[i].determinism = varies ? CUDNN_NON_DETERMINISTIC : CUDNN_DETERMINISTIC; \
        perfResults[i].status = plan(handle, &asked, filter, algorithm, &perfResults[i].memory); \
    } \
    return CUDNN_STATUS_SUCCESS

cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(cudnnHandle_t handle, cudnnTensorDescriptor_t srcDesc,
                                                     cudnnFilterDescriptor_t filterDesc,
                                                     cudnnConvolutionDescriptor_t convDesc,
                                                     cudnnTensorDescriptor_t destDesc, int requestedAlgoCount,
                                                     int *returnedAlgoCount,
                                                     cudnnConvolutionFwdAlgoPerf_t *perfResults) {
    RANK(convolution_of(FORWARD, srcDesc, filterDesc, convDesc, destDesc), filterDesc,
         CUDNN_CONVOLUTION_FWD_ALGO_COUNT);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataAlgorithm_v7(cudnnHandle_t handle, cudnnFilterDescriptor_t filterDesc,
                                                          cudnnTensorDescriptor_t diffDesc,
                                                          cudnnConvolutionDescriptor_t convDesc,
                                                          cudnnTensorDescriptor_t gradDesc, int requestedAlgoCount,
                                                          int *returnedAlgoCount,
                                                          cudnnConvolutionBwdDataAlgoPerf_t *perfResults) {
    RANK(convolution_of(BACKWARD_DATA, gradDesc, filterDesc, convDesc, diffDesc), filterDesc,
         CUDNN_CONVOLUTION_BWD_DATA_ALGO_COUNT);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterAlgorithm_v7(cudnnHandle_t handle, cudnnTensorDescriptor_t srcDesc,
                                                            cudnnTensorDescriptor_t diffDesc,
                                                            cudnnConvolutionDescriptor_t convDesc,
                                                            cudnnFilterDescriptor_t gradDesc, int requestedAlgoCount,
                                                            int *returnedAlgoCount,
                                                            cudnnConvolutionBwdFilterAlgoPerf_t *perfResults) {
    RANK(convolution_of(BACKWARD_FILTER, srcDesc, gradDesc, convDesc, diffDesc), gradDesc,
         CUDNN_CONVOLUTION_BWD_FILTER_ALGO_COUNT);
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t handle, cudnnTensorDescriptor_t xDesc,
                                                      cudnnFilterDescriptor_t wDesc,
                                                      cudnnConvolutionDescriptor_t convDesc,
                                                      cudnnTensorDescriptor_t yDesc, cudnnConvolutionFwdAlgo_t algo,
                                                      size_t *sizeInBytes) {
    ENTER();
    slide s = convolution_of(FORWARD, xDesc, wDesc, convDesc, yDesc);
    return plan(handle, &s, wDesc, (int)algo, sizeInBytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(cudnnHandle_t handle, cudnnFilterDescriptor_t wDesc,
                                                           cudnnTensorDescriptor_t dyDesc,
                                                           cudnnConvolutionDescriptor_t convDesc,
                                                           cudnnTensorDescriptor_t dxDesc,
                                                           cudnnConvolutionBwdDataAlgo_t algo, size_t *sizeInBytes) {
    ENTER();
    slide s = convolution_of(BACKWARD_DATA, dxDesc, wDesc, convDesc, dyDesc);
    return plan(handle, &s, wDesc, (int)algo, sizeInBytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(cudnnHandle_t handle, cudnnTensorDescriptor_t xDesc,
                                                             cudnnTensorDescriptor_t dyDesc,
                                                             cudnnConvolutionDescriptor_t convDesc,
                                                             cudnnFilterDescriptor_t gradDesc,
                                                             cudnnConvolutionBwdFilterAlgo_t algo,
                                                             size_t *sizeInBytes) {
    ENTER();
    slide s = convolution_of(BACKWARD_FILTER, xDesc, gradDesc, convDesc, dyDesc);
    return plan(handle, &s, gradDesc, (int)algo, sizeInBytes);
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void *alpha, cudnnTensorDescriptor_t xDesc,
                                      const void *x, cudnnFilterDescriptor_t wDesc, const void *w,
                                      cudnnConvolutionDescriptor_t convDesc, cudnnConvolutionFwdAlgo_t algo,
                                      void *workSpace, size_t workSpaceSizeInBytes, const void *beta,
                                      cudnnTensorDescriptor_t yDesc, void *y) {
    ENTER();
    return convolve(handle, alpha, beta, convolution_of(FORWARD, xDesc, wDesc, convDesc, yDesc), wDesc, (int)algo,
                    (const void *[]){x, w, y}, workSpace, workSpaceSizeInBytes);
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void *alpha, cudnnFilterDescriptor_t wDesc,
                                           const void *w, cudnnTensorDescriptor_t dyDesc, const void *dy,
                                           cudnnConvolutionDescriptor_t convDesc, cudnnConvolutionBwdDataAlgo_t algo,
                                           void *workSpace, size_t workSpaceSizeInBytes, const void *beta,
                                           cudnnTensorDescriptor_t dxDesc, void *dx) {
    ENTER();
    return convolve(handle, alpha, beta, convolution_of(BACKWARD_DATA, dxDesc, wDesc, convDesc, dyDesc), wDesc,
                    (int)algo, (const void *[]){dx, w, dy}, workSpace, workSpaceSizeInBytes);
}

cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void *alpha, cudnnTensorDescriptor_t xDesc,
                                             const void *x, cudnnTensorDescriptor_t dyDesc, const void *dy,
                                             cudnnConvolutionDescriptor_t convDesc,
                                             cudnnConvolutionBwdFilterAlgo_t algo, void *workSpace,
                                             size_t workSpaceSizeInBytes, const void *beta,
                                             cudnnFilterDescriptor_t dwDesc, void *dw) {
    ENTER();
    return convolve(handle, alpha, beta, convolution_of(BACKWARD_FILTER, xDesc, dwDesc, convDesc, dyDesc), dwDesc,
                    (int)algo, (const void *[]){x, dw, dy}, workSpace, workSpaceSizeInBytes);
}

static cudnnStatus_t average(cudnnHandle_t handle, cudnnPoolingDescriptor_t pooling, const void *alpha,
                             const void *beta, slide s) {
    s.window = pooling->window;
    s.averages_padding = pooling->mode == CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING;
    REQUIRE(s.averages_padding || pooling->mode == CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING, NOT_SUPPORTED);
    REQUIRE(s.x_sizes.c == s.y_sizes.c, BAD_PARAM);
    REQUIRE(!(double_settings.refused_late & 1), NOT_SUPPORTED);
    TRY(check_slide(&s));
    return enqueue_slide(handle, alpha, beta, &s);
}

cudnnStatus_t cudnnPoolingForward(cudnnHandle_t handle, cudnnPoolingDescriptor_t poolingDesc, const void *alpha,
                                  cudnnTensorDescriptor_t xDesc, const void *x, const void *beta,
                                  cudnnTensorDescriptor_t yDesc, void *y) {
    ENTER();
    return average(handle, poolingDesc, alpha, beta,
                   (slide){FORWARD, .x_sizes = *xDesc, .y_sizes = *yDesc, .x = (float *)x, .y = y});
}

cudnnStatus_t cudnnPoolingBackward(cudnnHandle_t handle, cudnnPoolingDescriptor_t poolingDesc, const void *alpha,
                                   cudnnTensorDescriptor_t yDesc, const void *y, cudnnTensorDescriptor_t dyDesc,
                                   const void *dy, cudnnTensorDescriptor_t xDesc, const void *x, const void *beta,
                                   cudnnTensorDescriptor_t dxDesc, void *dx) {
    ENTER();
    REQUIRE(count_of(xDesc) == count_of(dxDesc) && holds(handle, x, count_of(xDesc)), BAD_PARAM);
    REQUIRE(count_of(yDesc) == count_of(dyDesc) && holds(handle, y, count_of(yDesc)), BAD_PARAM);
    return average(handle, poolingDesc, alpha, beta,
                   (slide){BACKWARD_DATA, .x_sizes = *dxDesc, .y_sizes = *dyDesc, .x = dx, .y = (float *)dy});
}

enum { SCALE, MEAN, INVERSE_STDDEV, BIAS, RUNNING_MEAN, RUNNING_VARIANCE, D_SCALE = BIAS, D_BIAS };

typedef struct {
    int64_t rows, channels;
    double epsilon, factor;
    const float *x, *dy;
    float *out, *vectors[RUNNING_VARIANCE + 1];
} normalization;

// The running variance is the unbiased one, and the saved one is not.
static void normalize_channel(const normalization *n, int64_t c) {
    float *const *v = n->vectors;
    double mean = 0, spread = 0;
    for (int64_t i = c; i < n->rows * n->channels; i += n->channels)
        mean += n->x[i] / (double)n->rows;
    for (int64_t i = c; i < n->rows * n->channels; i += n->channels)
        spread += (n->x[i] - mean) * (n->x[i] - mean);
    double inverse = 1 / sqrt(spread / (double)n->rows + n->epsilon);
    for (int64_t i = c; i < n->rows * n->channels; i += n->channels)
        n->out[i] = (float)(v[BIAS][c] + v[SCALE][c] * (n->x[i] - mean) * inverse);
    v[MEAN][c] = (float)mean;
    v[INVERSE_STDDEV][c] = (float)inverse;
    v[RUNNING_MEAN][c] = (float)(v[RUNNING_MEAN][c] * (1 - n->factor) + mean * n->factor);
    v[RUNNING_VARIANCE][c] = (float)(v[RUNNING_VARIANCE][c] * (1 - n->factor) + spread / (n->rows - 1.0) * n->factor);
}

static void differentiate_channel(const normalization *n, int64_t c) {
    float *const *v = n->vectors;
    double mean = v[MEAN][c], inverse = v[INVERSE_STDDEV][c], d_bias = 0, d_scale = 0;
    for (int64_t i = c; i < n->rows * n->channels; i += n->channels) {
        d_bias += n->dy[i];
        d_scale += n->dy[i] * (n->x[i] - mean) * inverse;
    }
    for (int64_t i = c; i < n->rows * n->channels; i += n->channels)
        n->out[i] = (float)(v[SCALE][c] * inverse *
                            (n->dy[i] - (d_bias + (n->x[i] - mean) * inverse * d_scale) / (double)n->rows));
    v[D_SCALE][c] = (float)d_scale;
    v[D_BIAS][c] = (float)d_bias;
}

static bool run_normalization(void *arguments) {
    const normalization *n = arguments;
    for (int64_t c = 0; c < n->channels; c++)
        (n->dy ? differentiate_channel : normalize_channel)(n, c);
    return true;
}

static bool same_tensor(const tensor *a, const tensor *b) {
    return a->format == b->format && a->n == b->n && a->c == b->c && a->h == b->h && a->w == b->w;
}

static cudnnStatus_t normalize(cudnnHandle_t handle, cudnnBatchNormMode_t mode, const void *alpha, const void *beta,
                               const tensor *x, const tensor *vector, normalization n) {
    int64_t count = count_of(x);
    REQUIRE(mode == CUDNN_BATCHNORM_SPATIAL && x->format == CUDNN_TENSOR_NHWC, NOT_SUPPORTED);
    REQUIRE(x->n <= LARGEST_GRID_BATCH && !(double_settings.refused_late & 1), NOT_SUPPORTED);
    REQUIRE(vector->c == x->c && count_of(vector) == x->c && n.epsilon >= CUDNN_BN_MIN_EPSILON, BAD_PARAM);
    REQUIRE(holds(handle, n.x, count) && holds(handle, n.out, count), BAD_PARAM);
    REQUIRE(!double_overlap(n.x, count, n.out, count), BAD_PARAM);
    REQUIRE(!n.dy || (holds(handle, n.dy, count) && !double_overlap(n.dy, count, n.out, count)), BAD_PARAM);
    for (int i = 0; i <= (n.dy ? D_BIAS : RUNNING_VARIANCE); i++)
        REQUIRE(holds(handle, n.vectors[i], x->c), BAD_PARAM);
    n.channels = x->c;
    n.rows = count / x->c;
    return enqueue(handle, alpha, beta, run_normalization, &n, sizeof n);
}

cudnnStatus_t cudnnBatchNormalizationForwardTraining(
    cudnnHandle_t handle, cudnnBatchNormMode_t mode, const void *alpha, const void *beta, cudnnTensorDescriptor_t xDesc,
    const void *x, cudnnTensorDescriptor_t yDesc, void *y, cudnnTensorDescriptor_t bnScaleBiasMeanVarDesc,
    const void *bnScale, const void *bnBias, double exponentialAverageFactor, void *resultRunningMean,
    void *resultRunningVariance, double epsilon, void *resultSaveMean, void *resultSaveInvVariance) {
    ENTER();
    REQUIRE(same_tensor(xDesc, yDesc), BAD_PARAM);
    normalization n = {.epsilon = epsilon,
                       .factor = exponentialAverageFactor,
                       .x = x,
                       .out = y,
                       .vectors = {(float *)bnScale, resultSaveMean, resultSaveInvVariance, (float *)bnBias,
                                   resultRunningMean, resultRunningVariance}};
    return normalize(handle, mode, alpha, beta, xDesc, bnScaleBiasMeanVarDesc, n);
}

cudnnStatus_t cudnnBatchNormalizationBackward(
    cudnnHandle_t handle, cudnnBatchNormMode_t mode, const void *alphaDataDiff, const void *betaDataDiff,
    const void *alphaParamDiff, const void *betaParamDiff, cudnnTensorDescriptor_t xDesc, const void *x,
    cudnnTensorDescriptor_t dyDesc, const void *dy, cudnnTensorDescriptor_t dxDesc, void *dx,
    cudnnTensorDescriptor_t dBnScaleBiasDesc, const void *bnScale, void *dBnScaleResult, void *dBnBiasResult,
    double epsilon, const void *savedMean, const void *savedInvVariance) {
    ENTER();
    REQUIRE(dy && same_tensor(xDesc, dyDesc) && same_tensor(xDesc, dxDesc), BAD_PARAM);
    REQUIRE(*(const float *)alphaParamDiff == 1 && *(const float *)betaParamDiff == 0, NOT_SUPPORTED);
    normalization n = {
        .epsilon = epsilon,
        .x = x,
        .dy = dy,
        .out = dx,
        .vectors = {(float *)bnScale, (float *)savedMean, (float *)savedInvVariance, dBnScaleResult, dBnBiasResult}};
    return normalize(handle, mode, alphaDataDiff, betaDataDiff, xDesc, dBnScaleBiasDesc, n);
}

const double_export double_dnn_exports[] = {
    DOUBLE_EXPORT(cudnnCreate),
    DOUBLE_EXPORT(cudnnDestroy),
    DOUBLE_EXPORT(cudnnSetStream),
    DOUBLE_EXPORT(cudnnGetErrorString),
    DOUBLE_EXPORT(cudnnGetLastErrorString),
    DOUBLE_EXPORT(cudnnCreateTensorDescriptor),
    DOUBLE_EXPORT(cudnnSetTensor4dDescriptor),
    DOUBLE_EXPORT(cudnnDestroyTensorDescriptor),
    DOUBLE_EXPORT(cudnnCreateFilterDescriptor),
    DOUBLE_EXPORT(cudnnSetFilter4dDescriptor),
    DOUBLE_EXPORT(cudnnDestroyFilterDescriptor),
    DOUBLE_EXPORT(cudnnCreateConvolutionDescriptor),
    DOUBLE_EXPORT(cudnnSetConvolution2dDescriptor),
    DOUBLE_EXPORT(cudnnSetConvolutionGroupCount),
    DOUBLE_EXPORT(cudnnSetConvolutionMathType),
    DOUBLE_EXPORT(cudnnDestroyConvolutionDescriptor),
    DOUBLE_EXPORT(cudnnCreatePoolingDescriptor),
    DOUBLE_EXPORT(cudnnSetPooling2dDescriptor),
    DOUBLE_EXPORT(cudnnDestroyPoolingDescriptor),
    DOUBLE_EXPORT(cudnnGetConvolutionForwardAlgorithm_v7),
    DOUBLE_EXPORT(cudnnGetConvolutionBackwardDataAlgorithm_v7),
    DOUBLE_EXPORT(cudnnGetConvolutionBackwardFilterAlgorithm_v7),
    DOUBLE_EXPORT(cudnnGetConvolutionForwardWorkspaceSize),
    DOUBLE_EXPORT(cudnnGetConvolutionBackwardDataWorkspaceSize),
    DOUBLE_EXPORT(cudnnGetConvolutionBackwardFilterWorkspaceSize),
    DOUBLE_EXPORT(cudnnConvolutionForward),
    DOUBLE_EXPORT(cudnnConvolutionBackwardData),
    DOUBLE_EXPORT(cudnnConvolutionBackwardFilter),
    DOUBLE_EXPORT(cudnnPoolingForward),
    DOUBLE_EXPORT(cudnnPoolingBackward),
    DOUBLE_EXPORT(cudnnBatchNormalizationForwardTraining),
    DOUBLE_EXPORT(cudnnBatchNormalizationBackward),
    {0},
};
