#include "cuda/kernels/sort.h"

#include "cuda/kernels/plan.h"

_Static_assert((int)DTF_GPU_DIGITS == (int)DTF_GPU_THREADS, "a thread stands for a digit");

dtf_gpu_sorted dtf_gpu_sort(dtf_gpu_plan *plan, int64_t *keys, int64_t length, int64_t highest) {
    dtf_gpu_deal_keys_args pass = {.length = length, .tiles = dtf_ceil_div(length, DTF_GPU_SORT_TILE)};
    pass.from.keys = keys;
    pass.tallies = DTF_GPU_TAKE(plan, int64_t, DTF_GPU_DIGITS * pass.tiles);
    pass.totals = DTF_GPU_TAKE(plan, int64_t, DTF_GPU_DIGITS);
    dtf_gpu_sorted buffers[2];
    for (int turn = 0; turn == 0 || (pass.shift < 64 && highest >> pass.shift); turn++) {
        if (turn < 2) {
            buffers[turn].keys = DTF_GPU_TAKE(plan, int64_t, length);
            buffers[turn].origins = DTF_GPU_TAKE(plan, int64_t, length);
        }
        pass.to = buffers[turn % 2];
        if (pass.tiles > 1) {
            pass.count = pass.tiles;
            DTF_GPU_LAUNCH_WITH(plan, count_digits, &pass);
            pass.count = DTF_GPU_DIGITS;
            DTF_GPU_LAUNCH_WITH(plan, sum_tiles, &pass);
        }
        pass.count = pass.tiles;
        DTF_GPU_LAUNCH_WITH(plan, deal_keys, &pass);
        pass.from = pass.to;
        pass.shift += DTF_GPU_DIGIT_BITS;
    }
    return pass.from;
}
