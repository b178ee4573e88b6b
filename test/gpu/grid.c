#include "gpu/grid.h"

#include "base/memory.h"
#include "ops/apply.h"
#include "ops/random.h"
#include "ops/window.h"

// Arguments are compared as bytes, so no struct from here on may have padding.
#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wpadded"
#include "cuda/kernels/bodies.h"
#pragma GCC diagnostic pop

// A turn's thread or block is first + turn × stride, modulo their number. This stride is a prime above both numbers.
enum { SHUFFLE = 1000003 };

typedef struct {
    int64_t first, stride;
} sequence;

static sequence sequence_of(gpu_order order, int64_t count) {
    if (order == GPU_BACKWARD)
        return (sequence){count - 1, count - 1};
    return order == GPU_SHUFFLED ? (sequence){count / 3, SHUFFLE % count} : (sequence){0, 1};
}

// The block that takes item or unit `first`, of a grid that takes `stride` of them at a time.
typedef struct {
    int64_t first, stride;
    sequence threads;
} block_run;

#define ITEMS(name) \
    static void run_##name(const void *arguments, const block_run *block) { \
        const dtf_gpu_##name##_args *args = arguments; \
        for (int turn = 0; turn < DTF_GPU_THREADS; turn++) { \
            int64_t thread = (block->threads.first + turn * block->threads.stride) % DTF_GPU_THREADS; \
            for (int64_t item = block->first + thread; item < args->count; item += block->stride) \
                dtf_gpu_##name(args, item); \
        } \
    }

#define BLOCKS(name, Shared) \
    static void run_##name(const void *arguments, const block_run *block) { \
        const dtf_gpu_##name##_args *args = arguments; \
        Shared shared; \
        memset(&shared, 0xff, sizeof shared); \
        for (int64_t unit = block->first; unit < args->count; unit += block->stride) \
            dtf_gpu_##name(args, &shared, (dtf_gpu_block){unit, block->threads.first, block->threads.stride}); \
    }

DTF_GPU_KERNELS(ITEMS, BLOCKS)

#define ROW(name, count_a_block) \
    {run_##name, count_a_block, sizeof(dtf_gpu_##name##_args), offsetof(dtf_gpu_##name##_args, count)},
#define ITEM_ROW(name) ROW(name, DTF_GPU_THREADS)
#define BLOCK_ROW(name, Shared) ROW(name, 1)

static const struct {
    void (*run)(const void *arguments, const block_run *block);
    int64_t count_a_block;
    size_t argument_size, count_offset;
} kernels[] = {DTF_GPU_KERNELS(ITEM_ROW, BLOCK_ROW)};

static void run_from(int64_t first, int kernel, int blocks, const void *arguments, gpu_order order) {
    int64_t count_a_block = kernels[kernel].count_a_block;
    sequence turns = sequence_of(order, blocks);
    for (int64_t turn = 0; turn < blocks; turn++) {
        int64_t block = (turns.first + turn * turns.stride) % blocks;
        kernels[kernel].run(arguments, &(block_run){first + block * count_a_block, blocks * count_a_block,
                                                    sequence_of(order, DTF_GPU_THREADS)});
    }
}

void gpu_grid_run(int kernel, int blocks, const void *arguments, gpu_order order) {
    run_from(0, kernel, blocks, arguments, order);
}

void gpu_grid_run_end(int kernel, const void *arguments, int64_t count) {
    int64_t all = *(const int64_t *)((const char *)arguments + kernels[kernel].count_offset);
    run_from(DTF_MAX(all - count, 0), kernel, 1, arguments, GPU_FORWARD);
}

size_t gpu_grid_argument_size(int kernel) {
    return kernels[kernel].argument_size;
}
