// No frame arrives before it is sent, so the quickest one each way bounds the difference of two clocks. Following such
// bounds from the first task and back to it gives every clock a least and a greatest offset. Either set of offsets
// keeps all the bounds, and therefore so does the middle.
#include "trace/timeline.h"

#include <math.h>
#include <string.h>

// offset[from] - offset[to] is at most `slack`.
typedef struct {
    size_t from, to;
    double slack;
} bound;

typedef DTF_VEC(bound) bounds;

// Copies of one virtual machine claim to have one clock too.
static bool identities_hold(dtf_generation generation) {
    DTF_EACH (stint, &generation)
        DTF_EACH (transfer, &stint->incoming)
            if (transfer->from && transfer->arrival->began < transfer->sent->began &&
                strcmp(transfer->from->tape->clock, stint->tape->clock) == 0)
                return false;
    return true;
}

// Tasks on one host read one clock, which the first of them stands for.
static size_t clock_of(dtf_generation generation, size_t stint) {
    const char *clock = generation.items[stint].tape->clock;
    for (size_t i = 0; *clock && i < stint; i++)
        if (strcmp(generation.items[i].tape->clock, clock) == 0)
            return i;
    return stint;
}

static bounds find_bounds(dtf_generation generation, const size_t *clocks) {
    bounds found = {0};
    DTF_AUTO_FREE double *quickest = DTF_NEW_ARRAY(double, generation.count);
    for (size_t to = 0; to < generation.count; to++) {
        for (size_t from = 0; from < generation.count; from++)
            quickest[from] = INFINITY;
        DTF_EACH (transfer, &generation.items[to].incoming) {
            if (!transfer->from)
                continue;
            size_t from = clocks[transfer->from - generation.items];
            quickest[from] = fmin(quickest[from], transfer->arrival->began - transfer->sent->began);
        }
        for (size_t from = 0; from < generation.count; from++)
            if (from != clocks[to] && isfinite(quickest[from]))
                DTF_PUSH(&found, (bound){from, clocks[to], quickest[from]});
    }
    return found;
}

// Clocks that drift can make the bounds contradict each other. Keeping the first one fixed limits the harm.
static void tighten(const bounds *all, size_t count, double *least, double *greatest) {
    bool changed = true;
    for (size_t pass = 0; changed && pass < count; pass++) {
        changed = false;
        DTF_EACH (each, all) {
            if (each->from && greatest[each->to] + each->slack < greatest[each->from]) {
                greatest[each->from] = greatest[each->to] + each->slack;
                changed = true;
            }
            if (each->to && least[each->from] - each->slack > least[each->to]) {
                least[each->to] = least[each->from] - each->slack;
                changed = true;
            }
        }
    }
}

void dtf_align_clocks(dtf_generation generation) {
    size_t count = generation.count;
    DTF_AUTO_FREE size_t *clocks = DTF_NEW_ARRAY(size_t, count);
    DTF_AUTO_FREE double *least = DTF_NEW_ARRAY(double, count);
    DTF_AUTO_FREE double *greatest = DTF_NEW_ARRAY(double, count);
    bool trusted = identities_hold(generation);
    for (size_t i = 0; i < count; i++) {
        clocks[i] = trusted ? clock_of(generation, i) : i;
        least[i] = i ? -INFINITY : generation.items[0].tape->lag;
        greatest[i] = i ? INFINITY : least[i];
    }
    DTF_AUTO_FREE bounds all = find_bounds(generation, clocks);
    tighten(&all, count, least, greatest);
    for (size_t i = 0; i < count; i++) {
        dtf_stint *stint = &generation.items[i];
        double low = least[clocks[i]], high = greatest[clocks[i]];
        stint->clock_error = fabs(high - low) / 2;
        stint->offset = isfinite(stint->clock_error) ? (low + high) / 2
                                                     : fmin(fmax(generation.items[clocks[i]].tape->lag, low), high);
    }
}
