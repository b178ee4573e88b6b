// TopK, as a merge sort that keeps only the best k of each list. A list is the indexes of the best of `span` adjacent
// elements of a row. A pass merges pairs of lists, where each entry finds its place by a search in the other list.
#pragma once

#include "cuda/kernels/reduce.h"

// An item is an entry, of [rows, lists, room]. A row's last list may not fill its room.
typedef struct {
    int64_t count;
    int64_t length, flip; // the second is all ones for the smallest
    int64_t span, lists, room, merged_room;
    const int64_t *from; // NULL in the first pass, where each element is a list
    int64_t *to;
    dtf_gpu_array x, values; // only the last pass has values to write
} dtf_gpu_merge_best_args;

DTF_GPU_INLINE int64_t dtf_gpu_merit_of(const dtf_gpu_merge_best_args *a, int64_t row, int64_t index) {
    const int64_t at = row * a->length + index;
    const bool real = a->x.dtype == DTF_FLOAT32;
    return (real ? dtf_gpu_rank_of(dtf_gpu_real_at(&a->x, at)) : dtf_gpu_whole_at(&a->x, at)) ^ a->flip;
}

// Not above 0 for a list that the row lacks.
DTF_GPU_INLINE int64_t dtf_gpu_list_length(const dtf_gpu_merge_best_args *a, int64_t list) {
    return dtf_gpu_min(a->room, a->length - list * a->span);
}

DTF_GPU_INLINE int64_t dtf_gpu_list_entry(const dtf_gpu_merge_best_args *a, int64_t row, int64_t list, int64_t entry) {
    return a->from ? a->from[(row * a->lists + list) * a->room + entry] : list;
}

DTF_GPU_INLINE void dtf_gpu_merge_best(const dtf_gpu_merge_best_args *a, int64_t item) {
    const int64_t entry = item % a->room, list = item / a->room % a->lists, row = item / a->room / a->lists;
    if (entry >= dtf_gpu_list_length(a, list))
        return;
    const int64_t index = dtf_gpu_list_entry(a, row, list, entry), merit = dtf_gpu_merit_of(a, row, index);
    const int64_t other = list ^ 1;
    int64_t better = 0;
    for (int64_t end = dtf_gpu_list_length(a, other); better < end;) {
        const int64_t middle = better + (end - better) / 2;
        const int64_t rival = dtf_gpu_merit_of(a, row, dtf_gpu_list_entry(a, row, other, middle));
        if (rival > merit || (rival == merit && other < list))
            better = middle + 1;
        else
            end = middle;
    }
    if (entry + better >= a->merged_room)
        return;
    const int64_t place = (row * ((a->lists + 1) / 2) + list / 2) * a->merged_room + entry + better;
    a->to[place] = index;
    if (a->values.data)
        dtf_gpu_set_whole(&a->values, place, (uint64_t)dtf_gpu_whole_at(&a->x, row * a->length + index));
}
