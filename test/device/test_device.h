// A stand-in for a GPU, as a plug-in: DTF_GPU_PLUGIN=build/test/device.so. It computes with the CPU's kernels, and is
// otherwise as awkward as the device table allows, so that a missing copy or wait shows:
//
// - its addresses fault when the host touches them, and only its own threads can translate them;
// - fresh memory, and a kernel's outputs before it runs, are NaN;
// - nothing starts before a flush, and then late; copies beside the queue are later still;
// - a kernel's error comes from when_done, and the work behind it goes on.
//
// DTF_TEST_GPUS is their number (2), of which CUDA_VISIBLE_DEVICES picks some. DTF_TEST_GPU_BYTES is each one's memory
// (1 GB). Closing a device appends a JSON line of counts to the file DTF_TEST_GPU_LOG. No work starts while the file
// DTF_TEST_GPU_HOLD exists, and no sum while DTF_TEST_GPU_HOLD_SUMS does. With CUDA_LAUNCH_BLOCKING=1 a flush waits for
// the queue, as CUDA's first calls may.
//
// DTF_TEST_GPU_FAULTS, such as "1:wrong 3:old", makes devices "old", "incomplete" (a library is missing), "wrong" (in
// one element of a Tanh) or "crashing". DTF_TEST_GPU_DRIVER is the driver's version.
#pragma once

#include <pthread.h>

#include "base/memory.h"
#include "device/backend.h"

typedef struct test_device test_device;

// Allocated with malloc, as the start of a larger struct, and freed once it has run.
typedef struct test_work {
    dtf_status (*run)(test_device *device, struct test_work *work);
    uint64_t after; // for a copy beside the queue: how much of the queue's work must have ended
    struct test_work *next;
} test_work;

typedef struct {
    test_device *device;
    pthread_t thread;
    test_work *first, *last;
    uint64_t added, released, ended;
    dtf_status fault;
} test_stream;

typedef struct {
    char *address, *real;
    size_t bytes;
} test_block;

enum { TEST_QUEUE, TEST_UPLOADS, TEST_DOWNLOADS, TEST_STREAMS };

struct test_device {
    int number; // before CUDA_VISIBLE_DEVICES
    bool blocking;
    atomic_bool in_call;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool closing;
    test_stream streams[TEST_STREAMS];
    DTF_VEC(test_block) blocks;
    int64_t bytes_used;

    // A flush's addresses, hashed, tell whether a real device could replay an earlier one.
    uint64_t flush_hash;
    DTF_VEC(uint64_t) flush_hashes;
    struct {
        int64_t kernels, tf32_kernels, sums, waits, allocations, bytes_up, bytes_down, copies_beside, unpinned_copies;
    } counts;
};

// Ends the process, since the executor has broken the table's rules.
_Noreturn DTF_PRINTF(1) void test_misuse(const char *format, ...);

bool test_has_fault(int number, const char *fault);

// Around each call that must not overlap another.
void test_enter(test_device *device);
void test_leave(test_device *device);

// Waits while the file that this variable names exists, and gives it one byte to show that.
void test_hold(const char *variable);

// Where the host can reach a range of the device's memory.
void *test_translate(test_device *device, const void *address, size_t bytes);

void test_queue(test_device *device, test_work *work);
void test_note_address(test_device *device, const void *address);

// kernels.c
void test_meet_host(const dtf_backend *cpu);
const dtf_kernel *test_find_kernel(const char *op);

// group.c
extern const dtf_group_calls test_group_calls;
