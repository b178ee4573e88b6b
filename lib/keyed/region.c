#include "keyed/region.h"

#include <math.h>
#include <sys/mman.h>

#include "base/headroom.h"
#include "base/memory.h"

enum { PAGE = 4096, HUGE_PAGE = 2 << 20, LONGEST_STRIDE = 8 << 20, SMALLEST_ASKED_ABOUT = 256 << 10 };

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

bool dtf_region_grow(dtf_region *region, size_t bytes, dtf_region_room *room) {
    if (bytes <= region->bytes)
        return true;
    bytes = next_size(region->bytes, bytes);
    size_t more = bytes - region->bytes;
    double left = more < SMALLEST_ASKED_ABOUT ? INFINITY : dtf_headroom() - (double)more;
    char *start = left < 0 ? MAP_FAILED : remap(region, bytes);
    if (start == MAP_FAILED) {
        room->refused = more;
        return false;
    }
    room->left = fmin(room->left, left);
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
