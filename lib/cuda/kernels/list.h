// Every kernel: ITEMS(name) if a thread takes an item, BLOCKS(name, shared memory) if a block takes a unit.
#pragma once

// clang-format off
#define DTF_GPU_KERNELS(ITEMS, BLOCKS) \
    ITEMS(fill_words) ITEMS(copy_words) ITEMS(store_parts) ITEMS(one_hot) BLOCKS(transpose, dtf_gpu_tile) \
    ITEMS(map_reals) ITEMS(map_quads) ITEMS(map_others) ITEMS(add_all) ITEMS(check_range) \
    ITEMS(check_labels) ITEMS(to_bfloat16) ITEMS(from_bfloat16) \
    BLOCKS(fold, dtf_gpu_totals) \
    BLOCKS(softmax, dtf_gpu_row_sums) BLOCKS(softmax_grad, dtf_gpu_row_sums) \
    BLOCKS(layer_norm, dtf_gpu_row_sums) BLOCKS(layer_norm_grad, dtf_gpu_row_sums) \
    ITEMS(product) ITEMS(reframe) ITEMS(turn_filter) ITEMS(pool) ITEMS(pool_grad) \
    ITEMS(convolve) ITEMS(convolve_input) ITEMS(convolve_filter) \
    ITEMS(channel_sums) ITEMS(channel_statistics) ITEMS(channel_gradients) ITEMS(normalize) ITEMS(moments) \
    ITEMS(dropout) ITEMS(crop) ITEMS(flip) \
    ITEMS(update_variable) ITEMS(coast) ITEMS(prepare) ITEMS(clip_scale) \
    BLOCKS(count_digits, dtf_gpu_digits) BLOCKS(sum_tiles, dtf_gpu_scan_memory) BLOCKS(deal_keys, dtf_gpu_digits) \
    ITEMS(gather) ITEMS(load_ids) ITEMS(sum_pieces) ITEMS(sum_rows) ITEMS(sum_bags) ITEMS(dot_bags) \
    ITEMS(find_owners) ITEMS(find_bounds) ITEMS(list_ids) ITEMS(place_ids) \
    ITEMS(take_along) ITEMS(scatter_lines) ITEMS(find_places) ITEMS(scatter_runs) \
    ITEMS(total_chunks) ITEMS(run_chunks) ITEMS(merge_best) ITEMS(cells)
// clang-format on

#define DTF_GPU_NUMBER(name) DTF_GPU_KERNEL_##name,
#define DTF_GPU_BLOCK_NUMBER(name, shared) DTF_GPU_KERNEL_##name,
enum { DTF_GPU_KERNELS(DTF_GPU_NUMBER, DTF_GPU_BLOCK_NUMBER) DTF_GPU_KERNEL_COUNT };
