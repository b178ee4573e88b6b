// Gathering a table's rows, summing rows by id, and finding the distinct ids. The last two work on sorted ids, in which
// each id's occurrences form a run in their first order. So they need no atomics, and their results never vary.
#pragma once

#include "cuda/kernels/sort.h"

// An item is a word of the result.
typedef struct {
    int64_t count, size, row_words;
    int64_t rows;
    dtf_gpu_parts table;
    dtf_gpu_array ids;
    char *out;
    dtf_gpu_fault_sink faults;
} dtf_gpu_gather_args;

DTF_GPU_INLINE void dtf_gpu_gather(const dtf_gpu_gather_args *a, int64_t item) {
    const int64_t id = dtf_gpu_whole_at(&a->ids, item / a->row_words);
    char *to = a->out + item * a->size;
    if (dtf_gpu_check(&a->faults, DTF_GPU_BAD_ID, id, a->rows))
        dtf_gpu_move_word(to, dtf_gpu_row_at(&a->table, id, a->row_words * a->size) + item % a->row_words * a->size,
                          a->size);
    else
        dtf_gpu_fill_word(to, 0, a->size);
}

typedef struct {
    int64_t count, rows;
    dtf_gpu_parts lists;
    int64_t dtype;
    const float *mask; // or NULL
    int64_t *keys;
    dtf_gpu_fault_sink faults;
} dtf_gpu_load_ids_args;

// Padding, or an id out of range, becomes `rows`, which sorts last and which the later kernels pass over.
DTF_GPU_INLINE void dtf_gpu_load_ids(const dtf_gpu_load_ids_args *a, int64_t item) {
    const dtf_gpu_part list = dtf_gpu_part_at(&a->lists, dtf_gpu_part_of(&a->lists, item));
    const dtf_gpu_array ids = {list.data, a->dtype};
    const int64_t id = dtf_gpu_whole_at(&ids, item - list.start);
    const bool padding = a->mask && a->mask[item] == 0;
    a->keys[item] = !padding && dtf_gpu_check(&a->faults, DTF_GPU_BAD_ID, id, a->rows) ? id : a->rows;
}

typedef struct {
    int64_t length, rows;
    int64_t *unsorted;
    dtf_gpu_sorted sorted;
} dtf_gpu_runs;

DTF_GPU_INLINE bool dtf_gpu_starts_run(const dtf_gpu_runs *runs, int64_t at) {
    const int64_t id = runs->sorted.keys[at];
    return id < runs->rows && (at == 0 || runs->sorted.keys[at - 1] != id);
}

// One thread would be long over a frequent id. So a run is cut at each multiple of this that has so many of its ids
// before it, and the pieces are summed first. A run no longer than this is summed in order, as on the CPU.
enum { DTF_GPU_PIECE = 64 };

// An item is a column, of a piece or of a sorted id.
typedef struct {
    int64_t count, width;
    dtf_gpu_runs runs;
    dtf_gpu_parts terms, sums;
    const int64_t *places; // the row of `sums` for each id's first occurrence; NULL if that is the id
    float *pieces;
    const float *weights; // NULL, or one for each id; then `bag_length` ids share a term
    int64_t bag_length;
} dtf_gpu_sum_pieces_args, dtf_gpu_sum_rows_args;

// For a multiple of DTF_GPU_PIECE.
DTF_GPU_INLINE bool dtf_gpu_is_cut(const dtf_gpu_runs *runs, int64_t at, int64_t id) {
    return at >= DTF_GPU_PIECE && at < runs->length && runs->sorted.keys[at] == id &&
           runs->sorted.keys[at - DTF_GPU_PIECE] == id;
}

DTF_GPU_INLINE float dtf_gpu_term_of(const dtf_gpu_sum_rows_args *a, int64_t origin, int64_t column) {
    const int64_t row = a->weights ? origin / a->bag_length : origin;
    const float term = ((const float *)dtf_gpu_row_at(&a->terms, row, a->width * (int64_t)sizeof(float)))[column];
    return a->weights ? a->weights[origin] * term : term;
}

// From the sorted id `at` to the end of its run, or to `limit` if that comes first.
DTF_GPU_INLINE float dtf_gpu_sum_run(const dtf_gpu_sum_rows_args *a, int64_t at, int64_t limit, int64_t column) {
    const dtf_gpu_sorted *sorted = &a->runs.sorted;
    const int64_t id = sorted->keys[at], last = dtf_gpu_min(limit, a->runs.length);
    int64_t end = at + 1;
    while (end < last && sorted->keys[end] == id)
        end++;
    float sum = 0;
    DTF_GPU_UNROLL
    for (int64_t i = at; i < end; i++)
        sum += dtf_gpu_term_of(a, sorted->origins[i], column);
    return sum;
}

DTF_GPU_INLINE void dtf_gpu_sum_pieces(const dtf_gpu_sum_pieces_args *a, int64_t item) {
    const int64_t at = item / a->width * DTF_GPU_PIECE;
    const int64_t id = a->runs.sorted.keys[at];
    if (id < a->runs.rows && dtf_gpu_is_cut(&a->runs, at, id))
        a->pieces[item] = dtf_gpu_sum_run(a, at, at + DTF_GPU_PIECE, item % a->width);
}

DTF_GPU_INLINE void dtf_gpu_sum_rows(const dtf_gpu_sum_rows_args *a, int64_t item) {
    const int64_t at = item / a->width, column = item % a->width;
    if (!dtf_gpu_starts_run(&a->runs, at))
        return;
    const int64_t id = a->runs.sorted.keys[at];
    int64_t piece = (at + 2 * DTF_GPU_PIECE - 1) / DTF_GPU_PIECE;
    float sum = dtf_gpu_sum_run(a, at, piece * DTF_GPU_PIECE, column);
    for (; dtf_gpu_is_cut(&a->runs, piece * DTF_GPU_PIECE, id); piece++)
        sum += a->pieces[piece * a->width + column];
    const int64_t row = a->places ? a->places[a->runs.sorted.origins[at]] : id;
    ((float *)dtf_gpu_row_at(&a->sums, row, a->width * (int64_t)sizeof(float)))[column] = sum;
}

// Each part of a table gets a list of its distinct ids, in the order in which they first occur. Sorting the occurrences
// by owner, with no owner for a repeat, lays those lists end to end. An id's place is its index there.
typedef struct {
    int64_t count;
    dtf_gpu_runs runs;
    dtf_gpu_parts lists; // each starts at its part's first row
    int64_t *owners;
    dtf_gpu_sorted by_owner;
    int64_t *bounds; // each list's first place, and then the number of places
    int64_t *places; // set at an id's first occurrence
    int32_t *positions;
} dtf_gpu_find_owners_args, dtf_gpu_find_bounds_args, dtf_gpu_list_ids_args, dtf_gpu_place_ids_args;

DTF_GPU_INLINE void dtf_gpu_find_owners(const dtf_gpu_find_owners_args *a, int64_t item) {
    const dtf_gpu_sorted *sorted = &a->runs.sorted;
    a->owners[sorted->origins[item]] =
        dtf_gpu_starts_run(&a->runs, item) ? dtf_gpu_part_of(&a->lists, sorted->keys[item]) : a->lists.count;
}

DTF_GPU_INLINE void dtf_gpu_find_bounds(const dtf_gpu_find_bounds_args *a, int64_t item) {
    a->bounds[item] = dtf_gpu_lower_bound(a->by_owner.keys, a->runs.length, item);
}

DTF_GPU_INLINE void dtf_gpu_list_ids(const dtf_gpu_list_ids_args *a, int64_t item) {
    const int64_t owner = a->by_owner.keys[item], first = a->by_owner.origins[item];
    if (owner == a->lists.count)
        return;
    const dtf_gpu_part list = dtf_gpu_part_at(&a->lists, owner);
    ((int64_t *)list.data)[item - a->bounds[owner]] = a->runs.unsorted[first] - list.start;
    a->places[first] = item;
}

DTF_GPU_INLINE void dtf_gpu_place_ids(const dtf_gpu_place_ids_args *a, int64_t item) {
    const dtf_gpu_sorted *sorted = &a->runs.sorted;
    const int64_t id = sorted->keys[item], first = sorted->origins[dtf_gpu_lower_bound(sorted->keys, item, id)];
    a->positions[sorted->origins[item]] = id < a->runs.rows ? (int32_t)a->places[first] : 0;
}
