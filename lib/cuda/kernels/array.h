// Kernels that fill memory and move it about.
#pragma once

#include "cuda/kernels/body.h"

typedef struct {
    int64_t count, size;
    char *to;
    uint64_t pattern;
} dtf_gpu_fill_words_args;

DTF_GPU_INLINE void dtf_gpu_fill_words(const dtf_gpu_fill_words_args *a, int64_t item) {
    dtf_gpu_fill_word(a->to + item * a->size, a->pattern, a->size);
}

// A copy's operands, whose strides are in bytes.
enum { DTF_GPU_TO, DTF_GPU_FROM };

typedef struct {
    int64_t count, size;
    char *to;
    const char *from;
    dtf_gpu_walk walk;
} dtf_gpu_copy_words_args;

DTF_GPU_INLINE void dtf_gpu_copy_words(const dtf_gpu_copy_words_args *a, int64_t item) {
    const dtf_gpu_offsets at = dtf_gpu_locate(&a->walk, item);
    dtf_gpu_move_word(a->to + at.of[DTF_GPU_TO], a->from + at.of[DTF_GPU_FROM], a->size);
}

// A transposition goes through a square tile, so that both reads and writes are of adjacent words.
enum { DTF_GPU_TILE = 32 };

// The spare column spreads a column's words over the banks of shared memory.
typedef struct {
    uint64_t words[DTF_GPU_TILE][DTF_GPU_TILE + 1];
} dtf_gpu_tile;

typedef struct {
    int64_t count, size; // a word has at most 8 bytes
    char *to;
    const char *from;
    dtf_gpu_axis read, written; // the axes along which the source's and the result's words are adjacent
    int64_t read_tiles, written_tiles;
    dtf_gpu_walk others;
} dtf_gpu_transpose_args;

typedef struct {
    int64_t read, written;
    dtf_gpu_offsets plane;
} dtf_gpu_tile_corner;

DTF_GPU_INLINE int64_t dtf_gpu_tile_offset(const dtf_gpu_transpose_args *a, const dtf_gpu_tile_corner *corner,
                                           int operand, int read, int written) {
    return corner->plane.of[operand] + (corner->read + read) * a->read.strides[operand] +
           (corner->written + written) * a->written.strides[operand];
}

DTF_GPU_INLINE void dtf_gpu_read_tile(const dtf_gpu_transpose_args *a, dtf_gpu_tile *tile,
                                      const dtf_gpu_tile_corner *corner, int thread) {
    const int read = thread % DTF_GPU_TILE;
    for (int written = thread / DTF_GPU_TILE; written < DTF_GPU_TILE; written += DTF_GPU_THREADS / DTF_GPU_TILE) {
        if (corner->read + read >= a->read.length || corner->written + written >= a->written.length)
            return;
        const char *from = a->from + dtf_gpu_tile_offset(a, corner, DTF_GPU_FROM, read, written);
        tile->words[written][read] = a->size == 8   ? *(const uint64_t *)from
                                     : a->size == 4 ? *(const uint32_t *)from
                                                    : *(const uint8_t *)from;
    }
}

DTF_GPU_INLINE void dtf_gpu_write_tile(const dtf_gpu_transpose_args *a, const dtf_gpu_tile *tile,
                                       const dtf_gpu_tile_corner *corner, int thread) {
    const int written = thread % DTF_GPU_TILE;
    for (int read = thread / DTF_GPU_TILE; read < DTF_GPU_TILE; read += DTF_GPU_THREADS / DTF_GPU_TILE)
        if (corner->read + read < a->read.length && corner->written + written < a->written.length)
            dtf_gpu_fill_word(a->to + dtf_gpu_tile_offset(a, corner, DTF_GPU_TO, read, written),
                              tile->words[written][read], a->size);
}

DTF_GPU_INLINE void dtf_gpu_transpose(const dtf_gpu_transpose_args *a, dtf_gpu_tile *tile, dtf_gpu_block block) {
    const int64_t strip = block.unit / a->written_tiles;
    const dtf_gpu_tile_corner corner = {strip % a->read_tiles * DTF_GPU_TILE,
                                        block.unit % a->written_tiles * DTF_GPU_TILE,
                                        dtf_gpu_locate(&a->others, strip / a->read_tiles)};
    DTF_GPU_STEP(block, dtf_gpu_read_tile, a, tile, &corner);
    DTF_GPU_STEP(block, dtf_gpu_write_tile, a, tile, &corner);
}

enum { DTF_GPU_STORED_PARTS = 60 };

typedef struct {
    int64_t count;
    dtf_gpu_part *to;
    dtf_gpu_part parts[DTF_GPU_STORED_PARTS];
} dtf_gpu_store_parts_args;

DTF_GPU_INLINE void dtf_gpu_store_parts(const dtf_gpu_store_parts_args *a, int64_t item) {
    a->to[item] = a->parts[item];
}

typedef struct {
    int64_t count, depth;
    float *out;
    dtf_gpu_array ids;
} dtf_gpu_one_hot_args;

DTF_GPU_INLINE void dtf_gpu_one_hot(const dtf_gpu_one_hot_args *a, int64_t item) {
    a->out[item] = dtf_gpu_whole_at(&a->ids, item / a->depth) == item % a->depth ? 1.0f : 0.0f;
}
