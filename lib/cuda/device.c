#include "cuda/device.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "base/thread.h"
#include "cuda/blas.h"
#include "cuda/dnn.h"
#include "cuda/graphs.h"
#include "cuda/waiter.h"

dtf_status dtf_cuda_status(cudaError_t error, const char *call) {
    if (error == cudaSuccess)
        return DTF_OK;
    return dtf_fail(DTF_FAILED, "%.*s: %s (%s)", (int)strcspn(call, "("), call, cudaGetErrorString(error),
                    cudaGetErrorName(error));
}

dtf_status dtf_cuda_blame(dtf_status status, const char *label) {
    return status && label ? dtf_context(status, "%s", label) : status;
}

void dtf_cuda_note(const dtf_cuda_device *device, const char *format, ...) {
    const char *path = getenv("DTF_CUDA_LOG");
    FILE *log = path ? fopen(path, "ae") : NULL;
    if (!log)
        return;
    va_list arguments;
    va_start(arguments, format);
    DTF_AUTO_FREE char *text = dtf_vformat(format, arguments);
    va_end(arguments);
    fprintf(log, "GPU %d: %s\n", device->index, text);
    fclose(log);
}

static dtf_status why_none(cudaError_t error) {
    enum { MAJOR = 1000, MINOR = 10 };
    int driver = 0;
    DTF_TRY(DTF_CUDA(cudaDriverGetVersion(&driver)));
    if (driver == 0 || error == cudaErrorStubLibrary)
        return dtf_fail(DTF_NOT_FOUND, "no NVIDIA driver is installed");
    if (error == cudaErrorInsufficientDriver)
        return dtf_fail(DTF_FAILED, "the NVIDIA driver runs CUDA up to %d.%d, and dtf was built with CUDA %d.%d",
                        driver / MAJOR, driver % MAJOR / MINOR, CUDART_VERSION / MAJOR, CUDART_VERSION % MAJOR / MINOR);
    if (error != cudaErrorNoDevice)
        return dtf_cuda_status(error, "cudaGetDeviceCount");
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    return visible ? dtf_fail(DTF_NOT_FOUND, "the NVIDIA driver finds no GPU with CUDA_VISIBLE_DEVICES=\"%s\"", visible)
                   : dtf_fail(DTF_NOT_FOUND, "the NVIDIA driver finds no GPU");
}

dtf_status dtf_cuda_count(int *count) {
    sigset_t mask = dtf_block_signals(); // the driver starts threads
    cudaError_t error = cudaGetDeviceCount(count);
    dtf_restore_signals(&mask);
    if (error == cudaSuccess && *count > 0)
        return DTF_OK;
    *count = 0;
    return why_none(error == cudaSuccess ? cudaErrorNoDevice : error);
}

static dtf_status check_index(int index) {
    int count;
    DTF_TRY(dtf_cuda_count(&count));
    if (index < 0 || index >= count)
        return dtf_fail(DTF_NOT_FOUND, "there is no GPU %d: CUDA finds %d", index, count);
    return DTF_OK;
}

dtf_status dtf_cuda_describe(int index, dtf_device_facts *facts) {
    struct cudaDeviceProp properties;
    DTF_TRY(check_index(index));
    DTF_TRY_IN(DTF_CUDA(cudaGetDeviceProperties(&properties, index)), "GPU %d", index);
    snprintf(facts->name, sizeof facts->name, "%.*s", (int)sizeof facts->name - 1, properties.name);
    facts->memory_bytes = (int64_t)properties.totalGlobalMem;
    for (size_t i = 0; i < sizeof properties.uuid.bytes; i++)
        snprintf(facts->uuid + 2 * i, sizeof facts->uuid - 2 * i, "%02x", (unsigned char)properties.uuid.bytes[i]);
    return DTF_OK;
}

dtf_status dtf_cuda_find_software(int index, dtf_device_software *software) {
    struct cudaDeviceProp properties;
    DTF_TRY(DTF_CUDA(cudaGetDeviceProperties(&properties, index)));
    if (10 * properties.major + properties.minor < DTF_CUDA_OLDEST_ARCHITECTURE)
        return dtf_fail(DTF_FAILED, "it is too old: its compute capability is %d.%d, and this build needs %d.%d",
                        properties.major, properties.minor, DTF_CUDA_OLDEST_ARCHITECTURE / 10,
                        DTF_CUDA_OLDEST_ARCHITECTURE % 10);
    DTF_TRY(dtf_cuda_blas_load(&software->libraries[0]));
    DTF_TRY(dtf_cuda_dnn_load(&software->libraries[1]));
    // The version is only that of CUDA, which many releases of the driver share.
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    software->libraries[2] = driver ? dlsym(driver, "cuInit") : NULL;
    return DTF_CUDA(cudaDriverGetVersion(&software->driver_version));
}

dtf_status dtf_cuda_select(const dtf_cuda_device *device) {
    return DTF_CUDA(cudaSetDevice(device->index));
}

static dtf_status set_up(dtf_cuda_device *device) {
    DTF_TRY(dtf_cuda_select(device));
    // They must not wait for the default stream, which libraries use while they start.
    for (int lane = 0; lane < DTF_CUDA_STREAMS; lane++)
        DTF_TRY(DTF_CUDA(cudaStreamCreateWithFlags(&device->streams[lane], cudaStreamNonBlocking)));
    DTF_TRY(DTF_CUDA(cudaEventCreateWithFlags(&device->computed, cudaEventDisableTiming)));
    void *fault;
    DTF_TRY(dtf_cuda_alloc(device, sizeof *device->fault, &fault));
    device->fault = fault;
    DTF_TRY(DTF_CUDA(cudaMemsetAsync(fault, 0, sizeof *device->fault, device->streams[DTF_CUDA_COMPUTE])));
    device->graphs = dtf_cuda_graphs_new();
    return dtf_cuda_waiter_start(device);
}

dtf_status dtf_cuda_open(int index, void **opened) {
    DTF_TRY(check_index(index));
    dtf_cuda_device *device = DTF_NEW(dtf_cuda_device);
    device->index = index;
    sigset_t mask = dtf_block_signals();
    dtf_status status = set_up(device);
    dtf_restore_signals(&mask);
    if (status) {
        dtf_cuda_close(device);
        return dtf_context(status, "cannot open GPU %d", index);
    }
    *opened = device;
    return DTF_OK;
}

void dtf_cuda_close(void *opened) {
    dtf_cuda_device *device = opened;
    DTF_CUDA_ANYWAY(cudaSetDevice(device->index));
    dtf_cuda_waiter_stop(device);
    for (int lane = 0; lane < DTF_CUDA_STREAMS && device->streams[lane]; lane++)
        DTF_CUDA_ANYWAY(cudaStreamSynchronize(device->streams[lane]));
    dtf_cuda_graphs_free(device);
    dtf_cuda_blas_free(device);
    dtf_cuda_dnn_free(device);
    dtf_cuda_block_free(device->index, &device->workspace);
    dtf_cuda_free(device, device->fault, sizeof *device->fault);
    if (device->computed)
        DTF_CUDA_ANYWAY(cudaEventDestroy(device->computed));
    for (int lane = 0; lane < DTF_CUDA_STREAMS && device->streams[lane]; lane++)
        DTF_CUDA_ANYWAY(cudaStreamDestroy(device->streams[lane]));
    dtf_cuda_queue_free(&device->queue);
    free(device);
}
