// The host's side of a kernel: a planner turns one call of an op into launches.
//
// It runs twice, first only to add up the scratch that it takes. After a failure launches do nothing, so a planner
// need not check them.
#pragma once

#include "base/memory.h"
#include "cuda/kernels/body.h"
#include "cuda/kernels/list.h"
#include "cuda/kernels/rows.h"
#include "cuda/kernels/sort.h"
#include "cuda/launch.h"

typedef struct {
    dtf_call *call;
    bool measuring;
    uintptr_t scratch;
    size_t taken;
    dtf_status status;
} dtf_gpu_plan;

static inline bool dtf_gpu_is_launching(const dtf_gpu_plan *plan) {
    return !plan->measuring && !plan->status;
}

DTF_MUST_USE dtf_status dtf_gpu_run(dtf_call *call, void (*planner)(dtf_gpu_plan *plan));

// Defines the kernel's `run` function run_NAME. The planner's body follows.
#define DTF_GPU_PLANNER(name) \
    static void plan_##name(dtf_gpu_plan *plan); \
    static dtf_status run_##name(dtf_call *call) { \
        return dtf_gpu_run(call, plan_##name); \
    } \
    static void plan_##name(dtf_gpu_plan *plan)

// A row of a family's table of kernels.
#define DTF_GPU_OP(op_name, name) .op = (op_name), .run = run_##name, .release = dtf_gpu_release

// Launches a kernel, unless its count is 0. The rest initializes its arguments.
#define DTF_GPU_LAUNCH(plan, name, ...) \
    do { \
        const dtf_gpu_##name##_args launched_ = {__VA_ARGS__}; \
        DTF_GPU_LAUNCH_WITH(plan, name, &launched_); \
    } while (0)
#define DTF_GPU_LAUNCH_WITH(plan, name, arguments) \
    dtf_gpu_plan_launch(plan, DTF_GPU_KERNEL_##name, (arguments)->count, \
                        _Generic(*(arguments), dtf_gpu_##name##_args \
                                 : (arguments)), \
                        sizeof *(arguments))

void dtf_gpu_plan_launch(dtf_gpu_plan *plan, int kernel, int64_t count, const void *arguments, size_t size);

// Scratch, aligned for any word.
void *dtf_gpu_take(dtf_gpu_plan *plan, int64_t count, size_t size);
#define DTF_GPU_TAKE(plan, type, count) ((type *)dtf_gpu_take(plan, count, sizeof(type)))

dtf_gpu_fault_sink dtf_gpu_plan_faults(dtf_gpu_plan *plan);

// Tensors `step` apart. Each starts where `starts` says, or if that is NULL after the rows of those before it.
dtf_gpu_parts dtf_gpu_list_parts(dtf_gpu_plan *plan, const dtf_tensor *tensors, int count, int step,
                                 const int64_t *starts);

// Adds an innermost axis, as part of the last one where the strides allow.
void dtf_gpu_walk_add(dtf_gpu_walk *walk, dtf_gpu_axis axis);

// The widest word that divides this, which is the bitwise or of addresses, sizes and strides.
int64_t dtf_gpu_word_size(uint64_t alignment);

// The least power of two that is at least `n`, but at most `most`.
int dtf_gpu_power_of_two(int64_t n, int most);

static inline int64_t dtf_gpu_count(const dtf_tensor *tensor) {
    return dtf_shape_count(&tensor->spec.shape);
}

static inline dtf_gpu_array dtf_gpu_array_of(const dtf_tensor *tensor) {
    return (dtf_gpu_array){tensor->data, tensor->spec.dtype};
}

// The tensor's last axis as rows, and the units that those make.
dtf_gpu_rows dtf_gpu_rows_of(const dtf_tensor *tensor);
int64_t dtf_gpu_row_units(const dtf_gpu_rows *rows);

// The parts that channel_sums (kernels/batch_norm.h) makes of so many rows: none of none. One thread adds a channel's
// parts, so there should not be too many.
static inline int64_t dtf_gpu_channel_parts(int64_t rows) {
    enum { MOST_PARTS = 512, ROWS_A_PART = 16 };
    return DTF_MIN(dtf_ceil_div(rows, ROWS_A_PART), MOST_PARTS);
}

// Launches that several families need.

// Where a block of elements lies: its first byte, and the bytes from one index to the next along each axis.
typedef struct {
    char *data;
    int64_t strides[DTF_MAX_RANK];
} dtf_gpu_view;

// A tensor's elements from the index `corner` on, which is the origin if NULL.
dtf_gpu_view dtf_gpu_view_of(const dtf_tensor *tensor, const int64_t *corner);

// Copies a block with the dtype and shape of `block`.
void dtf_gpu_copy_block(dtf_gpu_plan *plan, const dtf_spec *block, const dtf_gpu_view *to, const dtf_gpu_view *from);

// The two have one size, and are the same memory or do not overlap.
void dtf_gpu_copy_tensor(dtf_gpu_plan *plan, const dtf_tensor *to, const dtf_tensor *from);

void dtf_gpu_zero(dtf_gpu_plan *plan, void *to, int64_t bytes);

// Applies a dtf_gpu_function (kernels/elementwise.h) to inputs that broadcast to the output, which may be one of them.
// `constant` is for a function that says so.
void dtf_gpu_map(dtf_gpu_plan *plan, int function, const dtf_tensor *inputs, int input_count, const dtf_tensor *output,
                 float constant);

// Reports a fault for an integer outside [0, limit). If there are `marks`, it sets each other integer's byte to 1.
void dtf_gpu_check_all(dtf_gpu_plan *plan, const dtf_tensor *integers, dtf_gpu_fault_kind kind, int64_t limit,
                       uint8_t *marks);

// Folds `x` by a dtf_gpu_folding (kernels/reduce.h) down to `kept`, which broadcasts to it, and divides the results.
void dtf_gpu_fold_to(dtf_gpu_plan *plan, int folding, const dtf_tensor *x, const dtf_shape *kept, int64_t divisor,
                     const dtf_tensor *output);

// For keys from 0 to `highest`, which it leaves as they are. The result is in scratch.
dtf_gpu_sorted dtf_gpu_sort(dtf_gpu_plan *plan, int64_t *keys, int64_t length, int64_t highest);
