// TakeAlong and ScatterAlong. One thread takes all the updates of an element, in their order, as the CPU does.
#pragma once

#include "cuda/kernels/sort.h"
#include "ops/along.h"

typedef struct {
    int64_t count;
    dtf_along along;
    int64_t reduction;
    dtf_gpu_array indices;
    dtf_gpu_array x;       // that is read, or changed
    dtf_gpu_array listed;  // shaped as the indices: what is taken, or the updates
    dtf_gpu_sorted places; // for each index, its element of x plus 1, or 0 if there is none
    dtf_gpu_fault_sink faults;
} dtf_gpu_take_along_args, dtf_gpu_scatter_lines_args, dtf_gpu_find_places_args, dtf_gpu_scatter_runs_args;

// The element of x for an index in the line that has this start. It reports a fault, and gives -1, if there is none.
DTF_GPU_INLINE int64_t dtf_gpu_place_in_line(const dtf_gpu_take_along_args *a, int64_t start, int64_t at) {
    const int64_t index = dtf_gpu_whole_at(&a->indices, at), length = a->along.x_length;
    if (index >= -length && index < length)
        return start + (index < 0 ? index + length : index) * a->along.x_inner;
    dtf_gpu_report(&a->faults, DTF_GPU_BAD_INDEX, index, length);
    return -1;
}

DTF_GPU_INLINE int64_t dtf_gpu_place_of(const dtf_gpu_take_along_args *a, int64_t at) {
    const dtf_along *along = &a->along;
    return dtf_gpu_place_in_line(a, dtf_along_start(along, at / (along->length * along->inner), at % along->inner), at);
}

// An item is an index.
DTF_GPU_INLINE void dtf_gpu_take_along(const dtf_gpu_take_along_args *a, int64_t item) {
    const int64_t place = dtf_gpu_place_of(a, item);
    dtf_gpu_set_whole(&a->listed, item, place < 0 ? 0 : (uint64_t)dtf_gpu_whole_at(&a->x, place));
}

DTF_GPU_INLINE void dtf_gpu_scatter_one(const dtf_gpu_scatter_lines_args *a, int64_t place, int64_t at) {
    if (a->x.dtype == DTF_FLOAT32)
        ((float *)a->x.data)[place] =
            dtf_scatter_real(a->reduction, dtf_gpu_real_at(&a->x, place), dtf_gpu_real_at(&a->listed, at));
    else
        dtf_gpu_set_whole(&a->x, place,
                          (uint64_t)dtf_scatter_whole(a->reduction, dtf_gpu_whole_at(&a->x, place),
                                                      dtf_gpu_whole_at(&a->listed, at)));
}

// An item is a line.
DTF_GPU_INLINE void dtf_gpu_scatter_lines(const dtf_gpu_scatter_lines_args *a, int64_t item) {
    const dtf_along *along = &a->along;
    const int64_t outer = item / along->inner, column = item % along->inner;
    const int64_t start = dtf_along_start(along, outer, column);
    for (int64_t row = 0; row < along->length; row++) {
        const int64_t at = (outer * along->length + row) * along->inner + column;
        const int64_t place = dtf_gpu_place_in_line(a, start, at);
        if (place >= 0)
            dtf_gpu_scatter_one(a, place, at);
    }
}

// For long lines. An item is an index.
DTF_GPU_INLINE void dtf_gpu_find_places(const dtf_gpu_find_places_args *a, int64_t item) {
    a->places.keys[item] = dtf_gpu_place_of(a, item) + 1;
}

// An item is one of the sorted places, and the first of a run of equal ones takes them all.
DTF_GPU_INLINE void dtf_gpu_scatter_runs(const dtf_gpu_scatter_runs_args *a, int64_t item) {
    const int64_t *keys = a->places.keys, key = keys[item];
    if (key == 0 || (item > 0 && keys[item - 1] == key))
        return;
    for (; item < a->count && keys[item] == key; item++)
        dtf_gpu_scatter_one(a, key - 1, a->places.origins[item]);
}
