// What the parts of the stand-in share. One lock covers them all.
#pragma once

#include <cuda_runtime_api.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "cuda/double/control.h"

// Starts each function of an API: takes the lock until it returns, counts the call, and fails it if that is arranged.
#define DOUBLE_ENTER(failure) \
    DTF_CLEANUP(double_leave) bool failing_ = double_enter(__func__); \
    if (failing_) \
    return failure

// The same for a function that needs an unbroken context.
#define DOUBLE_ENTER_RUNTIME() \
    DOUBLE_ENTER(cudaErrorUnknown); \
    if (double_sticky_error) \
    return double_sticky_error

// For one that destroys something, and is not made to fail.
#define DOUBLE_ENTER_ANYWAY() DTF_CLEANUP(double_leave) bool locked_ = double_lock()

void double_count(const char *function);
bool double_enter(const char *function);
bool double_lock(void);
void double_leave(const bool *unused);

extern cudaError_t double_sticky_error;
extern bool double_held, double_breaking;
extern _Thread_local int double_current_device;

// Counted by double_live_objects.
void *double_new(size_t size);
void double_delete(void *object);

// Its number in the machine, whatever CUDA_VISIBLE_DEVICES says.
int double_physical_device(int device);

bool double_has_fault(int device, const char *fault);

// The serial number of the allocation that holds all the bytes, or 0.
uint64_t double_device_block(int device, const void *address, size_t bytes);
uint64_t double_pinned_block(const void *address, size_t bytes);

static inline bool double_holds_floats(int device, const void *address, int64_t count) {
    return (uintptr_t)address % sizeof(float) == 0 &&
           double_device_block(device, address, (size_t)count * sizeof(float));
}

static inline bool double_overlap(const float *a, int64_t a_count, const float *b, int64_t b_count) {
    return a < b + b_count && b < a + a_count;
}

// Lets the host touch device memory, or stops it. Calls nest.
void double_expose_memory(bool exposed);

// False if it cannot end yet, and must be tried again.
typedef bool double_work_fn(void *arguments);

// Copies the arguments to the stream, or to the graph that the stream is capturing.
cudaError_t double_enqueue(cudaStream_t stream, double_work_fn *run, const void *arguments, size_t size);

// -1 for a stream that does not exist. Nothing may use the default stream.
int double_stream_device(cudaStream_t stream);
bool double_is_capturing(cudaStream_t stream);

// For a call that may allocate or wait. If this thread is capturing, that is an error, which also ruins the capture.
cudaError_t double_forbid_capture(void);

// Runs all of a device's work.
cudaError_t double_drain(int device);

// A float with only some of its bits: TF32 has 10 of the fraction's.
typedef union {
    float real;
    uint32_t bits;
} double_word;

#define DOUBLE_TF32_BITS (~0x1fffU)
#define DOUBLE_KEEP(x, kept) ((double_word){.bits = (double_word){.real = (x)}.bits & (kept)}.real)

// What each library's file would export, ended by one without a name.
typedef struct {
    const char *name;
    void *function;
} double_export;

#define DOUBLE_QUOTE(name) DOUBLE_QUOTE_EXPANDED(name)
#define DOUBLE_QUOTE_EXPANDED(name) #name
#define DOUBLE_EXPORT(name) \
    { DOUBLE_QUOTE(name), (void *)name }

extern const double_export double_blas_exports[], double_dnn_exports[], double_nccl_exports[];
