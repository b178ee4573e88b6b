// A stand-in for the CUDA runtime, cuBLAS, cuDNN and NCCL, written from their documentation and compiled against their
// headers. With it the real plug-in runs on the host. It shows that dtf keeps the documented rules as they are
// understood here; it cannot show that a GPU agrees.
//
// It takes the least convenient behaviour that the rules allow. The host faults on device memory. Work runs only when
// something waits for it, and only the work that is waited for. Where TF32 is allowed, factors are rounded to it.
// Products, convolutions and averages are summed in float32, one term after another.
//
// DTF_CUDA_DOUBLE_GPUS is the number of GPUs, 1 by default, from which CUDA_VISIBLE_DEVICES picks.
// DTF_CUDA_DOUBLE_FAULTS, such as "0:old 1:cublas", makes GPUs "old" or "full"; has their "cublas" or "cudnn" round to
// TF32 unasked; or has one "kernel" do nothing. DTF_CUDA_DOUBLE_LACKS starts the name of a library that does not load.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Ends all that the functions below have arranged, and zeroes the counts.
void double_reset(void);

// After `skip` more calls of the function, or of any if it is NULL, one call fails.
void double_fail(const char *function, int skip);

// The function that has failed so, or NULL.
const char *double_failed_function(void);

// Launches of one of dtf's own kernels are counted by its name.
int double_calls(const char *function);

// Allocations, streams, events, graphs, handles, descriptors and communicators that exist.
int double_live_objects(void);

// While it is held, no work runs.
void double_hold(bool held);

// The next work to run breaks the context, as a bad address does: from then on every call fails.
void double_break(void);

// Moves on the clock that deadlines use.
void double_skip_seconds(double seconds);

typedef struct {
    int driver_version;            // 0 for no driver; -1 for the runtime's own
    bool no_convolutions;          // cuDNN supports no algorithm
    bool prefers_algorithm_1;      // cuDNN's heuristics otherwise rank 0 before it
    bool unrepeatable_algorithm_1; // they mark it as not deterministic
    bool huge_workspaces;          // for algorithm 1

    // cuDNN's calls that compute refuse these algorithms, by bits, though its queries allow them. Pooling and batch
    // normalization count as algorithm 0.
    unsigned refused_late;
    bool fixed_copies; // a graph's copies take no new addresses
} double_world;

extern double_world double_settings;

// Of the latest convolution, and of its gradients for the input and for the filter.
extern int double_algorithms[3];
