#include "base/memory.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/headroom.h"
#include "base/text.h"

enum { ARENA_PAGE_BYTES = 32 << 10, CACHE_LINE = 64, PAGE = 4096, HUGE_PAGE = 2 << 20 };
enum { STAGGERED_BYTES = 64 << 10 };

struct dtf_arena_page {
    struct dtf_arena_page *previous;
    size_t used, size;
    alignas(max_align_t) char bytes[];
};

static void *or_die(void *block) {
    if (!block) {
        (void)fputs("dtf: out of memory\n", stderr);
        abort();
    }
    return block;
}

void *dtf_calloc(size_t count, size_t size) {
    return or_die(calloc(count ? count : 1, size ? size : 1));
}

void *dtf_realloc(void *block, size_t count, size_t size) {
    return or_die(reallocarray(block, count ? count : 1, size ? size : 1));
}

char *dtf_strdup(const char *text) {
    return or_die(strdup(text));
}

void *dtf_vec_make_room(void *items, size_t count, size_t *capacity, size_t item_size) {
    if (items && count < *capacity)
        return items;
    *capacity = count < 2 ? 4 : 2 * count;
    return dtf_realloc(items, *capacity, item_size);
}

void *dtf_arena_alloc(dtf_arena *arena, size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 2)
        return or_die(NULL);
    bytes = (bytes + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    struct dtf_arena_page *page = arena->page;
    if (!page || page->size - page->used < bytes) {
        size_t page_size = DTF_MAX(bytes, (size_t)ARENA_PAGE_BYTES);
        page = dtf_calloc(1, sizeof *page + page_size);
        page->previous = arena->page;
        page->size = page_size;
        arena->page = page;
    }
    page->used += bytes;
    arena->bytes += bytes;
    return page->bytes + page->used - bytes;
}

char *dtf_arena_strdup(dtf_arena *arena, const char *text) {
    size_t size = strlen(text) + 1;
    return memcpy(dtf_arena_alloc(arena, size, 1), text, size);
}

char *dtf_arena_format(dtf_arena *arena, const char *format, ...) {
    va_list args;
    va_start(args, format);
    DTF_AUTO_FREE char *text = dtf_vformat(format, args);
    va_end(args);
    return dtf_arena_strdup(arena, text);
}

void dtf_arena_free(dtf_arena *arena) {
    while (arena->page) {
        struct dtf_arena_page *previous = arena->page->previous;
        free(arena->page);
        arena->page = previous;
    }
    arena->bytes = 0;
}

static size_t mapped_size(size_t bytes) {
    return (bytes + PAGE + HUGE_PAGE - 1) & ~(size_t)(HUGE_PAGE - 1);
}

// Arrays that start at one offset in a page fight over the same cache sets, and the CPU takes a load from one for a
// store to another. That triples the time of an optimizer's update. So each block starts at another offset.
static size_t next_stagger(void) {
    enum { APART = 5 * 256 }; // a table's short rows still begin and end with pairs of cache lines
    static atomic_uint blocks;
    return (size_t)atomic_fetch_add_explicit(&blocks, 1, memory_order_relaxed) * APART % PAGE;
}

// Tensors that took the last of the memory would leave none for small blocks, or bring the kernel to kill the process.
// The system is asked again once a part of the room that it last had is given out.
static bool has_room_for(size_t bytes) {
    enum { PARTS = 8, MOST_ON_CREDIT = 256 << 20 };
    static _Atomic int64_t credit = (int64_t)DTF_TRIFLING_BYTES;
    if (bytes <= MOST_ON_CREDIT && atomic_fetch_sub(&credit, (int64_t)bytes) >= (int64_t)bytes)
        return true;
    double left = dtf_headroom() - (double)bytes;
    atomic_store(&credit, (int64_t)DTF_MIN(DTF_MAX(left, 0) / PARTS, MOST_ON_CREDIT));
    return left >= 0;
}

// Big blocks are mapped directly, so that freeing one always gives its pages back.
void *dtf_host_alloc(size_t bytes) {
    void *block = NULL;
    if (!has_room_for(bytes))
        return NULL;
    if (bytes < STAGGERED_BYTES)
        return posix_memalign(&block, CACHE_LINE, bytes ? bytes : 1) ? NULL : block;
    size_t stagger = next_stagger();
    if (bytes < HUGE_PAGE)
        return posix_memalign(&block, PAGE, stagger + bytes) ? NULL : (char *)block + stagger;
    if (bytes > SIZE_MAX / 2)
        return NULL;
    block = mmap(NULL, mapped_size(bytes), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (block == MAP_FAILED)
        return NULL;
    (void)madvise(block, stagger + bytes, MADV_HUGEPAGE);
    return (char *)block + stagger;
}

void dtf_host_free(void *block, size_t bytes) {
    if (block && bytes >= STAGGERED_BYTES)
        block = (char *)block - (uintptr_t)block % PAGE;
    if (bytes < HUGE_PAGE)
        free(block);
    else if (block)
        munmap(block, mapped_size(bytes));
}
