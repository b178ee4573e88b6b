// What one instant of a task's time went to.
#include "trace/timeline.h"

#include <math.h>
#include <string.h>

// Kernels off the loop may overlap, so that the last to begin need not be the one still running.
enum { MOST_OVERLAPPING = 16, MOST_LOOKED_AHEAD = 4096, LONGEST_CHAIN = 4096 };

static const double LAST_MOMENT = 20e-6; // of a period: longer than sampling it takes

static const dtf_event *event_at(const dtf_stint *stint, dtf_event_kind kind, double time) {
    const dtf_events *events = &stint->events[kind];
    size_t begun = dtf_events_begun(events, time), depth = kind == DTF_EVENT_KERNEL ? MOST_OVERLAPPING : 1;
    for (size_t back = 1; back <= DTF_MIN(begun, depth); back++)
        if (time < events->items[begun - back].ended)
            return &events->items[begun - back];
    return NULL;
}

static dtf_spent spent_on_node(const dtf_subject *node) {
    return node->waits ? DTF_SPENT_NETWORK : strcmp(node->op, "Batch") == 0 ? DTF_SPENT_INPUT : DTF_SPENT_COMPUTE;
}

static double busy_within(const dtf_stint *stint, const dtf_event *period) {
    const dtf_events *busy = &stint->events[DTF_EVENT_BUSY];
    double seconds = 0;
    for (size_t i = dtf_events_begun(busy, period->ended); i-- > 0 && busy->items[i].ended > period->began;)
        seconds += fmin(busy->items[i].ended, period->ended) - fmax(busy->items[i].began, period->began);
    return seconds;
}

// Shares of the loop's time around an instant. The kernel gives only totals for a period: what the busy part did not
// spend on a core it spent waiting for one, and what is left of either total belongs to the part between.
typedef struct {
    double busy_without_core, idle_without_core, idle_on_core;
} core_shares;

static core_shares core_shares_at(const dtf_stint *stint, double time) {
    const dtf_event *period = event_at(stint, DTF_EVENT_SCHEDULING, time);
    if (!period)
        return (core_shares){0};
    double ran = fmax((double)period->step * 1e-9, 0), queued = fmax((double)period->bytes * 1e-9, 0);
    double busy = busy_within(stint, period), idle = fmax(period->ended - period->began - busy, 0);
    double busy_queued = fmin(queued, fmax(busy - ran, 0)), idle_queued = fmin(queued - busy_queued, idle);
    double idle_ran = fmin(fmax(ran - (busy - busy_queued), 0), idle - idle_queued);
    // A sleep ends in waiting for a core and then reading, so that is where those go, unless work came after it.
    if (!dtf_spans_cover(&stint->working, period->ended - LAST_MOMENT))
        idle = time >= period->ended - idle_queued - idle_ran ? idle_queued + idle_ran : 0;
    return (core_shares){busy > 0 ? busy_queued / busy : 0, idle > 0 ? idle_queued / idle : 0,
                         idle > 0 ? idle_ran / idle : 0};
}

// Blames the task for its own part of `weight`, and returns the rest, for which it was waiting.
static double explain_own(const dtf_stint *stint, double time, double weight, dtf_blame *blame, void *context) {
    if (event_at(stint, DTF_EVENT_PAUSE, time)) {
        blame(context, stint, DTF_SPENT_PAUSED, NULL, weight);
        return 0;
    }
    const dtf_event *kernel = event_at(stint, DTF_EVENT_KERNEL, time),
                    *action = event_at(stint, DTF_EVENT_ACTION, time);
    if (kernel && !(action && dtf_subject_of(stint, kernel)->waits)) {
        blame(context, stint, spent_on_node(dtf_subject_of(stint, kernel)), NULL, weight);
        return 0;
    }
    core_shares shares = core_shares_at(stint, time);
    if (dtf_spans_cover(&stint->working, time)) {
        dtf_spent on = action                                   ? spent_on_node(dtf_subject_of(stint, action))
                       : event_at(stint, DTF_EVENT_FLUSH, time) ? DTF_SPENT_COPYING
                                                                : DTF_SPENT_RUNTIME;
        blame(context, stint, DTF_SPENT_NO_CORE, NULL, weight * shares.busy_without_core);
        blame(context, stint, on, NULL, weight * (1 - shares.busy_without_core));
        return 0;
    }
    if (dtf_spans_cover(&stint->on_gpu, time)) {
        blame(context, stint, DTF_SPENT_NO_CORE, NULL, weight * shares.idle_without_core);
        blame(context, stint, DTF_SPENT_COMPUTE, NULL, weight * (1 - shares.idle_without_core));
        return 0;
    }
    // Between nodes, the loop has nothing to do but read and write its links.
    blame(context, stint, DTF_SPENT_NO_CORE, NULL, weight * shares.idle_without_core);
    blame(context, stint, stint->incoming.count ? DTF_SPENT_COPYING : DTF_SPENT_RUNTIME, NULL,
          weight * shares.idle_on_core);
    return weight * fmax(1 - shares.idle_without_core - shares.idle_on_core, 0);
}

void dtf_explain_task(const dtf_stint *stint, double time, dtf_blame *blame, void *context) {
    blame(context, stint, DTF_SPENT_WAITING, NULL, explain_own(stint, time, 1, blame, context));
}

// The next frame to come, of that lane if one comes by `latest`.
static const dtf_transfer_record *find_awaited(const dtf_stint *stint, int lane, double time, double latest) {
    const dtf_transfer_record *of_any_lane = NULL;
    size_t first = dtf_first_arrival_after(stint, time);
    for (size_t i = first; i < DTF_MIN(stint->incoming.count, first + MOST_LOOKED_AHEAD); i++) {
        const dtf_transfer_record *next = &stint->incoming.items[i];
        if (next->arrival->ended > latest)
            break;
        if (lane < 0 || dtf_subject_of(stint, next->arrival)->lane == lane)
            return next;
        of_any_lane = of_any_lane ? of_any_lane : next;
    }
    return of_any_lane;
}

void dtf_explain_step(const dtf_stint *stint, int lane, double time, dtf_blame *blame, void *context) {
    double weight = explain_own(stint, time, 1, blame, context), latest = INFINITY;
    for (int length = 0; weight > 0 && length < LONGEST_CHAIN; length++) {
        const dtf_transfer_record *awaited = find_awaited(stint, lane, time, latest);
        if (!awaited || !awaited->from)
            break;
        if (time < awaited->sent->ended)
            weight = explain_own(awaited->from, time, weight, blame, context);
        if (time >= awaited->sent->began) {
            blame(context, stint, DTF_SPENT_NETWORK, awaited->from, weight);
            return;
        }
        if (awaited->sent->began >= latest) // clocks that disagree could lead round in a circle
            break;
        lane = lane < 0 ? lane : dtf_subject_of(stint, awaited->arrival)->lane;
        latest = awaited->sent->began;
        stint = awaited->from;
    }
    blame(context, stint, DTF_SPENT_WAITING, NULL, weight);
}
