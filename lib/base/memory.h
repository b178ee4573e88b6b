// Small allocations, growable arrays and arenas.
//
// These end the process when the heap is exhausted, so a size that comes from a file or a socket must be checked
// against a limit and base/headroom.h first, or go through malloc or dtf_host_alloc, which can fail.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include "base/status.h"

#define DTF_COUNT(array) (sizeof(array) / sizeof *(array))
#define DTF_MIN(a, b) ((a) < (b) ? (a) : (b))
#define DTF_MAX(a, b) ((a) > (b) ? (a) : (b))
#define DTF_OWNER(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

// Zeroed, and freed with free().
DTF_NEVER_NULL void *dtf_calloc(size_t count, size_t size);
DTF_NEVER_NULL void *dtf_realloc(void *block, size_t count, size_t size);
DTF_NEVER_NULL char *dtf_strdup(const char *text);

#define DTF_NEW(type) ((type *)dtf_calloc(1, sizeof(type)))
#define DTF_NEW_ARRAY(type, count) ((type *)dtf_calloc((size_t)(count), sizeof(type)))

// Runs `function(&variable)` when the variable leaves its scope.
#define DTF_CLEANUP(function) __attribute__((cleanup(function)))
#define DTF_AUTO_FREE DTF_CLEANUP(dtf_free_at)

static inline void dtf_free_at(void *pointer_to_block) {
    free(*(void **)pointer_to_block);
}

// A growable array, empty when zeroed. DTF_AUTO_FREE works on one.
#define DTF_VEC(type) \
    struct { \
        type *items; \
        size_t count, capacity; \
    }

DTF_NEVER_NULL void *dtf_vec_make_room(void *items, size_t count, size_t *capacity, size_t item_size);

#define DTF_PUSH(vec, ...) \
    do { \
        __typeof__(*(vec)->items) pushed_ = (__VA_ARGS__); \
        (vec)->items = dtf_vec_make_room((vec)->items, (vec)->count, &(vec)->capacity, sizeof(__typeof__(pushed_))); \
        (vec)->items[(vec)->count++] = pushed_; \
    } while (0)

// `item` points at each element in turn. The array must not grow meanwhile.
#define DTF_EACH(item, vec) \
    for (__typeof__(*(vec)->items) *item = (vec)->items; (item) && (item) < (vec)->items + (vec)->count; (item)++)

// Zeroed blocks that are all freed at once. An arena is empty when zeroed.
typedef struct dtf_arena {
    struct dtf_arena_page *page;
    size_t bytes; // given out
} dtf_arena;

DTF_NEVER_NULL void *dtf_arena_alloc(dtf_arena *arena, size_t count, size_t size);
DTF_NEVER_NULL char *dtf_arena_strdup(dtf_arena *arena, const char *text);
DTF_NEVER_NULL DTF_PRINTF(2) char *dtf_arena_format(dtf_arena *arena, const char *format, ...);
void dtf_arena_free(dtf_arena *arena);

#define DTF_ARENA_ARRAY(arena, type, count) ((type *)dtf_arena_alloc(arena, (size_t)(count), sizeof(type)))

// Storage for tensors: not zeroed, aligned to a cache line, and on huge pages when big. NULL if there is no
// room, by base/headroom.h.
void *dtf_host_alloc(size_t bytes);
void dtf_host_free(void *block, size_t bytes);

// Both return false on overflow.
static inline bool dtf_checked_mul(int64_t a, int64_t b, int64_t *product) {
    return !__builtin_mul_overflow(a, b, product);
}

static inline bool dtf_checked_add(int64_t a, int64_t b, int64_t *sum) {
    return !__builtin_add_overflow(a, b, sum);
}

static inline int64_t dtf_ceil_div(int64_t a, int64_t b) {
    return a / b + (a % b != 0);
}
