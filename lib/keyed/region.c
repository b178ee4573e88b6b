#include "keyed/region.h"

#include <sys/mman.h>

#include "base/headroom.h"
#include "base/memory.h"

enum { PAGE = 4096, HUGE_PAGE = 2 << 20, LONGEST_STRIDE = 8 << 20 };
enum { SMALLEST_ASKED_ABOUT = 256 << 10, KEPT_FOR_A_SAVE = 32 << 20 };

static size_t round_up(size_t bytes, size_t unit) {
    return (bytes + unit - 1) / unit * unit;
}

static size_t next_size(size_t now, size_t wanted) {
    size_t ahead = now < HUGE_PAGE ? 2 * now : now + DTF_MIN(now / 64, LONGEST_STRIDE);
    size_t bytes = DTF_MAX(wanted, ahead);
    return round_up(bytes, bytes < HUGE_PAGE ? PAGE : HUGE_PAGE);
}

// Only page tables move. Linux aligns a mapping of whole huge pages to them, from version 6.7 on.
static void *remap(const dtf_region *region, size_t bytes) {
    if (region->start)
        return mremap(region->start, region->bytes, bytes, MREMAP_MAYMOVE);
    return mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

bool dtf_region_grow(dtf_region *region, size_t bytes) {
    if (bytes <= region->bytes)
        return true;
    bytes = next_size(region->bytes, bytes);
    size_t more = bytes - region->bytes;
    if (more >= SMALLEST_ASKED_ABOUT && dtf_headroom() < (double)more + KEPT_FOR_A_SAVE)
        return false;
    char *start = remap(region, bytes);
    if (start == MAP_FAILED)
        return false;
    if (bytes >= HUGE_PAGE)
        (void)madvise(start, bytes, MADV_HUGEPAGE);
    // Pages count against a limit only once they are touched, and the next question must find them counted.
    for (size_t at = region->bytes; at < bytes; at += PAGE)
        ((volatile char *)start)[at] = 0;
    *region = (dtf_region){start, bytes};
    return true;
}

void dtf_region_free(dtf_region *region) {
    if (region->start)
        munmap(region->start, region->bytes);
    *region = (dtf_region){0};
}
