#include "master/stalls.h"

#include <math.h>

double dtf_link_stalled_seconds(const dtf_link_sighting *one, const dtf_link_sighting *other) {
    if (one->link.sent <= other->link.received && other->link.sent <= one->link.received)
        return 0;
    double from = fmax(one->heard_at - one->link.seconds, other->heard_at - other->link.seconds);
    return fmax(fmin(one->heard_at, other->heard_at) - from, 0);
}
