// What the kernels' bodies are written in. They are the common part of C and C++, so that nvcc compiles them for the
// GPU and tests run them on the host. No result depends on the size of the grid, or on the order of threads and blocks.
//
// The arguments of a kernel NAME are a struct dtf_gpu_NAME_args without padding. Its member `count` is the number of
//
//   - items, for dtf_gpu_NAME(arguments, item), which one thread runs; or of
//   - units, for dtf_gpu_NAME(arguments, shared memory, block), which all the threads of a block run together.
//
// The second kind touches memory only in a DTF_GPU_STEP. What lies between its steps depends on the arguments and the
// block alone, so every thread takes the same steps.
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/formula.h"
#include "cuda/fault.h"
#include "cuda/grid.h"
#include "ir/tensor.h"

typedef struct {
    int64_t unit;
    int first_thread, thread_stride; // the order in which the host takes the threads
} dtf_gpu_block;

// DTF_GPU_STEP has each thread call `function(..., thread)`, and ends with a barrier.
#ifdef __CUDACC__

#define DTF_GPU_INLINE static __device__ __forceinline__
#define DTF_GPU_UNROLL _Pragma("unroll 4")
#define DTF_GPU_STEP(block, function, ...) \
    do { \
        (void)(block); \
        function(__VA_ARGS__, (int)threadIdx.x); \
        __syncthreads(); \
    } while (0)

DTF_GPU_INLINE bool dtf_gpu_claim(int32_t *word, int32_t value) {
    return atomicCAS(word, 0, value) == 0;
}

#else

#define DTF_GPU_INLINE static inline
#define DTF_GPU_UNROLL
#define DTF_GPU_STEP(block, function, ...) \
    do { \
        for (int turn_ = 0; turn_ < DTF_GPU_THREADS; turn_++) \
            function(__VA_ARGS__, ((block).first_thread + turn_ * (block).thread_stride) & (DTF_GPU_THREADS - 1)); \
    } while (0)

DTF_GPU_INLINE bool dtf_gpu_claim(int32_t *word, int32_t value) {
    if (*word)
        return false;
    *word = value;
    return true;
}

#endif

DTF_GPU_INLINE int64_t dtf_gpu_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

DTF_GPU_INLINE uint32_t dtf_gpu_bits_of(float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

// Among faults of one launch, any may be the one that is kept.
DTF_GPU_INLINE void dtf_gpu_report(const dtf_gpu_fault_sink *sink, int32_t kind, int64_t value, int64_t limit) {
    dtf_gpu_fault *record = sink->record;
    if (!dtf_gpu_claim(&record->kind, kind))
        return;
    record->node = sink->node;
    record->value = value;
    record->limit = limit;
}

// Whether 0 <= value < limit. It reports a fault if not.
DTF_GPU_INLINE bool dtf_gpu_check(const dtf_gpu_fault_sink *sink, int32_t kind, int64_t value, int64_t limit) {
    if ((uint64_t)value < (uint64_t)limit)
        return true;
    dtf_gpu_report(sink, kind, value, limit);
    return false;
}

// A tensor's elements. As a whole number, a float32 is its bits.
typedef struct {
    void *data;
    int64_t dtype;
} dtf_gpu_array;

DTF_GPU_INLINE int64_t dtf_gpu_whole_at(const dtf_gpu_array *array, int64_t index) {
    if (array->dtype == DTF_INT64)
        return ((const int64_t *)array->data)[index];
    if (array->dtype == DTF_INT32 || array->dtype == DTF_FLOAT32)
        return ((const int32_t *)array->data)[index];
    return ((const uint8_t *)array->data)[index];
}

// Keeps the low bits.
DTF_GPU_INLINE void dtf_gpu_set_whole(const dtf_gpu_array *array, int64_t index, uint64_t value) {
    if (array->dtype == DTF_INT64)
        ((uint64_t *)array->data)[index] = value;
    else if (array->dtype == DTF_INT32 || array->dtype == DTF_FLOAT32)
        ((uint32_t *)array->data)[index] = (uint32_t)value;
    else
        ((uint8_t *)array->data)[index] = (uint8_t)value;
}

DTF_GPU_INLINE float dtf_gpu_real_at(const dtf_gpu_array *array, int64_t index) {
    return ((const float *)array->data)[index];
}

typedef struct __attribute__((aligned(16))) {
    uint64_t low, high;
} dtf_gpu_wide_word;

// Moves a word of 1, 4, 8 or 16 bytes, which is aligned to its size at both ends.
DTF_GPU_INLINE void dtf_gpu_move_word(void *to, const void *from, int64_t size) {
    if (size == 16)
        *(dtf_gpu_wide_word *)to = *(const dtf_gpu_wide_word *)from;
    else if (size == 8)
        *(uint64_t *)to = *(const uint64_t *)from;
    else if (size == 4)
        *(uint32_t *)to = *(const uint32_t *)from;
    else
        *(uint8_t *)to = *(const uint8_t *)from;
}

// The same for a word whose bytes are all those of `pattern`.
DTF_GPU_INLINE void dtf_gpu_fill_word(void *to, uint64_t pattern, int64_t size) {
    const dtf_gpu_wide_word wide = {pattern, pattern};
    if (size == 16)
        *(dtf_gpu_wide_word *)to = wide;
    else if (size == 8)
        *(uint64_t *)to = pattern;
    else if (size == 4)
        *(uint32_t *)to = (uint32_t)pattern;
    else
        *(uint8_t *)to = (uint8_t)pattern;
}

// The axes of a loop, outermost first, and each operand's stride along them. One axis may be an element's bytes.
enum { DTF_GPU_OPERANDS = 3, DTF_GPU_AXES = DTF_MAX_RANK + 1 };

typedef struct {
    int64_t length, strides[DTF_GPU_OPERANDS];
} dtf_gpu_axis;

typedef struct {
    int64_t rank;
    dtf_gpu_axis axes[DTF_GPU_AXES];
} dtf_gpu_walk;

typedef struct {
    int64_t of[DTF_GPU_OPERANDS];
} dtf_gpu_offsets;

DTF_GPU_INLINE dtf_gpu_offsets dtf_gpu_locate(const dtf_gpu_walk *walk, int64_t item) {
    dtf_gpu_offsets offsets = {{0, 0, 0}};
    for (int axis = (int)walk->rank - 1; axis >= 0; axis--) {
        int64_t outer = axis ? item / walk->axes[axis].length : 0, index = item - outer * walk->axes[axis].length;
        for (int operand = 0; operand < DTF_GPU_OPERANDS; operand++)
            offsets.of[operand] += index * walk->axes[axis].strides[operand];
        item = outer;
    }
    return offsets;
}

// Any number of tensors. Where they lie end to end, `start` is the number of each one's first row in the whole.
typedef struct {
    void *data;
    int64_t start;
} dtf_gpu_part;

enum { DTF_GPU_INLINE_PARTS = 16 };

typedef struct {
    int64_t count;
    dtf_gpu_part first[DTF_GPU_INLINE_PARTS];
    const dtf_gpu_part *rest; // on the device
} dtf_gpu_parts;

DTF_GPU_INLINE dtf_gpu_part dtf_gpu_part_at(const dtf_gpu_parts *parts, int64_t index) {
    if (index < DTF_GPU_INLINE_PARTS)
        return parts->first[index];
    return parts->rest[index - DTF_GPU_INLINE_PARTS];
}

// The last part that starts at or before the row.
DTF_GPU_INLINE int64_t dtf_gpu_part_of(const dtf_gpu_parts *parts, int64_t row) {
    int64_t index = 0;
    for (int64_t left = parts->count; left > 1; left -= left / 2)
        index += dtf_gpu_part_at(parts, index + left / 2).start <= row ? left / 2 : 0;
    return index;
}

DTF_GPU_INLINE char *dtf_gpu_row_at(const dtf_gpu_parts *parts, int64_t row, int64_t row_bytes) {
    const dtf_gpu_part part = dtf_gpu_part_at(parts, dtf_gpu_part_of(parts, row));
    return (char *)part.data + (row - part.start) * row_bytes;
}

// One float32 element of all the parts, added from left to right.
DTF_GPU_INLINE float dtf_gpu_sum_parts(const dtf_gpu_parts *parts, int64_t item) {
    float sum = ((const float *)parts->first[0].data)[item];
    for (int64_t i = 1; i < parts->count; i++)
        sum += ((const float *)dtf_gpu_part_at(parts, i).data)[item];
    return sum;
}

// Running sums over a block's threads. Each thread puts its number in sums[0], in a step before dtf_gpu_scan.
typedef struct {
    int64_t sums[2][DTF_GPU_THREADS];
} dtf_gpu_scan_memory;

DTF_GPU_INLINE void dtf_gpu_scan_level(const int64_t *from, int64_t *to, int distance, int thread) {
    to[thread] = from[thread] + (thread >= distance ? from[thread - distance] : 0);
}

DTF_GPU_INLINE void dtf_gpu_scan(dtf_gpu_scan_memory *memory, dtf_gpu_block block) {
    for (int distance = 1; distance < DTF_GPU_THREADS; distance *= 4) {
        DTF_GPU_STEP(block, dtf_gpu_scan_level, memory->sums[0], memory->sums[1], distance);
        DTF_GPU_STEP(block, dtf_gpu_scan_level, memory->sums[1], memory->sums[0], 2 * distance);
    }
}

// Afterwards, the sum of the numbers of the threads before this one, which may be DTF_GPU_THREADS.
DTF_GPU_INLINE int64_t dtf_gpu_sum_before(const dtf_gpu_scan_memory *memory, int thread) {
    return thread ? memory->sums[0][thread - 1] : 0;
}
