// What NVIDIA's own libraries can tell without a GPU: which functions they have, and what they make of descriptors.
#include <cublas_v2.h>
#include <cudnn.h>
#include <dlfcn.h>
#include <nccl.h>

#include "cuda/double/double.h"
#include "cuda/harness.h"
#include "cuda/mapping.h"

void *__real_dlopen(const char *file, int mode);

#define CUDNN_FILE "libcudnn.so." DOUBLE_QUOTE(CUDNN_MAJOR)

static void *open_or_skip(const char *file) {
    // They leak as they load.
    void *library = getenv("DTF_SANITIZER") ? NULL : __real_dlopen(file, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        skip();
    return library;
}

// The plug-in loads over the stand-in, so it asks for no function that is not in these lists.
static void check_exports(const char *file, const double_export *entry) {
    for (void *library = open_or_skip(file); entry->name; entry++)
        if (!dlsym(library, entry->name))
            fail_msg("%s has no %s", file, entry->name);
}

static void the_libraries_have_the_functions(void **state) {
    (void)state;
    check_exports("libcublas.so." DOUBLE_QUOTE(CUBLAS_VER_MAJOR), double_blas_exports);
    check_exports(CUDNN_FILE, double_dnn_exports);
    check_exports("libnccl.so." DOUBLE_QUOTE(NCCL_MAJOR), double_nccl_exports);
}

static void *cudnn;
#define REAL(name, ...) assert_int_equal(((__typeof__(name) *)dlsym(cudnn, #name))(__VA_ARGS__), CUDNN_STATUS_SUCCESS)

typedef struct {
    cudnnTensorDescriptor_t x;
    cudnnFilterDescriptor_t filter;
    cudnnConvolutionDescriptor_t convolution;
    cudnnPoolingDescriptor_t pooling;
} descriptors;

static void check_window(const descriptors *d, const dtf_window *window) {
    dtf_dnn_window w;
    dtf_dnn_images y;
    assert_true(dtf_dnn_convolution_of(window, &w));
    REAL(cudnnSetTensor4dDescriptor, d->x, CUDNN_TENSOR_NHWC, CUDNN_DATA_FLOAT, w.x.batch, w.x.channels, w.x.height,
         w.x.width);
    REAL(cudnnSetFilter4dDescriptor, d->filter, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NHWC, w.y.channels,
         w.x.channels / w.groups, w.size[0], w.size[1]);
    REAL(cudnnSetConvolution2dDescriptor, d->convolution, w.padding[0], w.padding[1], w.stride[0], w.stride[1],
         w.dilation[0], w.dilation[1], CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT);
    REAL(cudnnSetConvolutionGroupCount, d->convolution, w.groups);
    REAL(cudnnSetConvolutionMathType, d->convolution, CUDNN_FMA_MATH);
    REAL(cudnnGetConvolution2dForwardOutputDim, d->convolution, d->x, d->filter, &y.batch, &y.channels, &y.height,
         &y.width);
    assert_memory_equal(&y, &w.y, sizeof y);
    if (w.groups > 1 || !dtf_dnn_average_of(window, &w))
        return;
    REAL(cudnnSetPooling2dDescriptor, d->pooling, CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING, CUDNN_PROPAGATE_NAN,
         w.size[0], w.size[1], w.padding[0], w.padding[1], w.stride[0], w.stride[1]);
    REAL(cudnnGetPooling2dForwardOutputDim, d->pooling, d->x, &y.batch, &y.channels, &y.height, &y.width);
    assert_memory_equal(&y, &w.y, sizeof y);
}

static void check_grouped_windows(const descriptors *d) {
    const dtf_shape x = {4, {2, 12, 7, 6}}, filter = {4, {3, 2, 2, 6}};
    for (int64_t i = 0; i < 7L * 7 * 3 * 2; i++) {
        dtf_window_params params = {.before = {i % 7},
                                    .after = {i / 7 % 7},
                                    .strides.values = {1 + i / 49 % 3, 1},
                                    .dilations.values = {1 + i / 147, 3},
                                    .output_padding.values = {1, 2},
                                    .groups = 3};
        dtf_window plain = dtf_window_of(&params, &x, &filter);
        dtf_window transposed = dtf_window_of_transposed(&params, &x, &filter);
        check_window(d, &plain);
        check_window(d, &transposed);
    }
}

static void cudnn_gives_windows_the_sizes_that_dtf_does(void **state) {
    (void)state;
    cudnn = open_or_skip(CUDNN_FILE);
    descriptors d;
    REAL(cudnnCreateTensorDescriptor, &d.x);
    REAL(cudnnCreateFilterDescriptor, &d.filter);
    REAL(cudnnCreateConvolutionDescriptor, &d.convolution);
    REAL(cudnnCreatePoolingDescriptor, &d.pooling);
    for (int side = 1; side <= 9; side++) {
        for (int size = 1; size <= 11; size++) {
            for (int stride = 1; stride <= 11; stride++) {
                for (dtf_padding padding = size <= side ? DTF_PADDING_VALID : DTF_PADDING_SAME;
                     padding <= DTF_PADDING_SAME_LOWER; padding++) {
                    dtf_window_params params = {{.values = {size, 3}},
                                                {.values = {stride, 2}},
                                                padding,
                                                .dilations.values = {1, 1},
                                                .groups = 1};
                    dtf_window window = dtf_window_of(&params, &(dtf_shape){4, {2, side, 7, 5}}, NULL);
                    check_window(&d, &window);
                }
            }
        }
    }
    check_grouped_windows(&d);
    REAL(cudnnDestroyPoolingDescriptor, d.pooling);
    REAL(cudnnDestroyConvolutionDescriptor, d.convolution);
    REAL(cudnnDestroyFilterDescriptor, d.filter);
    REAL(cudnnDestroyTensorDescriptor, d.x);
}

int run_library_tests(void) {
    const struct CMUnitTest libraries[] = {
        cmocka_unit_test(the_libraries_have_the_functions),
        cmocka_unit_test(cudnn_gives_windows_the_sizes_that_dtf_does),
    };
    return cmocka_run_group_tests(libraries, NULL, NULL);
}
