// From tapes to stints: events sorted by kind, each arrival matched with its sending, and all on one clock.
#include "trace/timeline.h"

#include <math.h>
#include <string.h>

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static void sort(void *items, size_t count, size_t item_bytes, int (*compare)(const void *, const void *)) {
    if (count)
        qsort(items, count, item_bytes, compare);
}

static int by_start(const void *a, const void *b) {
    const dtf_event *x = a, *y = b;
    return x->began != y->began ? ORDER(x->began, y->began) : ORDER(x->ended, y->ended);
}

static int by_span_start(const void *a, const void *b) {
    return ORDER(((const dtf_trace_span *)a)->began, ((const dtf_trace_span *)b)->began);
}

static int by_generation_and_task(const void *a, const void *b) {
    const dtf_stint *x = a, *y = b;
    return x->generation != y->generation ? ORDER(x->generation, y->generation) : ORDER(x->task, y->task);
}

static int by_arrival(const void *a, const void *b) {
    return ORDER(((const dtf_transfer_record *)a)->arrival->ended, ((const dtf_transfer_record *)b)->arrival->ended);
}

size_t dtf_count_begun(const double *began, size_t count, size_t item_bytes, double time) {
    size_t low = 0;
    while (low < count) {
        size_t middle = low + (count - low) / 2;
        if (*(const double *)((const char *)began + middle * item_bytes) <= time)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

void dtf_spans_merge(dtf_trace_spans *spans) {
    sort(spans->items, spans->count, sizeof(dtf_trace_span), by_span_start);
    size_t kept = 0;
    DTF_EACH (span, spans) {
        if (kept && span->began <= spans->items[kept - 1].ended)
            spans->items[kept - 1].ended = fmax(spans->items[kept - 1].ended, span->ended);
        else
            spans->items[kept++] = *span;
    }
    spans->count = kept;
}

bool dtf_spans_cover(const dtf_trace_spans *spans, double time) {
    size_t begun = spans->count ? dtf_count_begun(&spans->items->began, spans->count, sizeof(dtf_trace_span), time) : 0;
    return begun && time < spans->items[begun - 1].ended;
}

size_t dtf_first_arrival_after(const dtf_stint *stint, double time) {
    size_t low = 0, high = stint->incoming.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (stint->incoming.items[middle].arrival->ended <= time)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

dtf_trace_span dtf_first_write(const dtf_stint *stint, const dtf_event *sent) {
    const dtf_events *flushes = &stint->events[DTF_EVENT_FLUSH];
    size_t next =
        flushes->count ? dtf_count_begun(&flushes->items->ended, flushes->count, sizeof *sent, sent->began) : 0;
    if (next == flushes->count)
        return (dtf_trace_span){sent->began, sent->began};
    return (dtf_trace_span){fmax(flushes->items[next].began, sent->began), flushes->items[next].ended};
}

const char *dtf_transfer_name(const dtf_transfer_record *transfer) {
    return dtf_subject_of(transfer->to, transfer->arrival)->what;
}

dtf_generation dtf_trace_generation_at(const dtf_trace *trace, size_t first_stint) {
    dtf_generation found = {trace->stints.items + first_stint, 0};
    while (first_stint + found.count < trace->stints.count &&
           found.items[found.count].generation == found.items[0].generation)
        found.count++;
    return found;
}

// An event without a subject goes with the one before it.
static void split_into_stints(dtf_stints *stints, dtf_tape *tape) {
    dtf_stint *stint = NULL;
    DTF_EACH (event, &tape->events) {
        const dtf_subject *subject = event->subject ? &tape->subjects.items[event->subject - 1] : NULL;
        if (subject && (!stint || stint->generation != subject->generation)) {
            DTF_PUSH(stints, (dtf_stint){.tape = tape, .generation = subject->generation, .task = subject->task});
            stint = &stints->items[stints->count - 1];
            tape->last_generation = subject->generation;
        }
        if (stint)
            DTF_PUSH(&stint->events[event->kind], *event);
    }
    free(tape->events.items);
    tape->events = (dtf_events){0};
}

// --- Matching. An edge carries one frame a step, but an evaluation's steps come again.

typedef struct {
    int from, to;
    const char *routine;
    int64_t edge;
    dtf_stint *stint;
    const dtf_event *event;
} frame_end;

typedef DTF_VEC(frame_end) frame_ends;

static int compare_frames(const frame_end *x, const frame_end *y) {
    if (x->from != y->from || x->to != y->to)
        return x->from != y->from ? ORDER(x->from, y->from) : ORDER(x->to, y->to);
    if (x->edge != y->edge || x->event->step != y->event->step)
        return x->edge != y->edge ? ORDER(x->edge, y->edge) : ORDER(x->event->step, y->event->step);
    return strcmp(x->routine, y->routine);
}

static int by_frame_then_time(const void *a, const void *b) {
    const frame_end *x = a, *y = b;
    int order = compare_frames(x, y);
    return order ? order : ORDER(x->event->began, y->event->began);
}

static frame_ends list_ends(dtf_generation generation, dtf_event_kind kind) {
    frame_ends ends = {0};
    DTF_EACH (stint, &generation) {
        DTF_EACH (event, &stint->events[kind]) {
            const dtf_subject *subject = dtf_subject_of(stint, event);
            bool sent = kind == DTF_EVENT_SENT;
            DTF_PUSH(&ends, (frame_end){sent ? stint->task : event->task, sent ? event->task : stint->task,
                                        subject->routine, subject->edge, stint, event});
        }
    }
    sort(ends.items, ends.count, sizeof(frame_end), by_frame_then_time);
    return ends;
}

static size_t count_alike(const frame_ends *ends, size_t at, const frame_end *like) {
    size_t count = 0;
    while (at + count < ends->count && compare_frames(&ends->items[at + count], like) == 0)
        count++;
    return count;
}

static void match_transfers(dtf_generation generation) {
    DTF_AUTO_FREE frame_ends sent = list_ends(generation, DTF_EVENT_SENT);
    DTF_AUTO_FREE frame_ends arrived = list_ends(generation, DTF_EVENT_ARRIVAL);
    for (size_t at = 0, next_sent = 0; at < arrived.count;) {
        const frame_end *first = &arrived.items[at];
        while (next_sent < sent.count && compare_frames(&sent.items[next_sent], first) < 0)
            next_sent++;
        size_t count = count_alike(&arrived, at, first);
        bool paired = count == count_alike(&sent, next_sent, first); // or else it is not known which is which
        for (size_t i = 0; i < count; i++, at++) {
            const frame_end *from = paired ? &sent.items[next_sent + i] : &(frame_end){0}, *to = &arrived.items[at];
            DTF_PUSH(&to->stint->incoming, (dtf_transfer_record){from->stint, to->stint, from->event, to->event});
        }
    }
    DTF_EACH (stint, &generation)
        sort(stint->incoming.items, stint->incoming.count, sizeof(dtf_transfer_record), by_arrival);
}

static void settle(dtf_stint *stint) {
    for (int kind = 0; kind < DTF_EVENT_KINDS; kind++) {
        DTF_EACH (event, &stint->events[kind]) {
            event->began += stint->offset;
            event->ended += stint->offset;
            if (kind == DTF_EVENT_BUSY || kind == DTF_EVENT_FLUSH || kind == DTF_EVENT_ACTION ||
                kind == DTF_EVENT_KERNEL)
                DTF_PUSH(&stint->working, (dtf_trace_span){event->began, event->ended});
        }
    }
    dtf_spans_merge(&stint->working);
    DTF_EACH (wait, &stint->events[DTF_EVENT_GPU])
        DTF_PUSH(&stint->on_gpu, (dtf_trace_span){wait->began, wait->ended});
    dtf_spans_merge(&stint->on_gpu);
    DTF_EACH (sent, &stint->events[DTF_EVENT_SENT]) // a ticket is recorded only as it is queued
        if (dtf_subject_of(stint, sent)->edge < 0)
            sent->ended = dtf_first_write(stint, sent).ended;
}

void dtf_trace_join(dtf_trace *trace) {
    if (trace->joined)
        return;
    trace->joined = true;
    DTF_EACH (tape, &trace->tapes)
        split_into_stints(&trace->stints, *tape);
    sort(trace->stints.items, trace->stints.count, sizeof(dtf_stint), by_generation_and_task);
    DTF_EACH (stint, &trace->stints)
        for (int kind = 0; kind < DTF_EVENT_KINDS; kind++)
            sort(stint->events[kind].items, stint->events[kind].count, sizeof(dtf_event), by_start);
    for (size_t at = 0; at < trace->stints.count;) {
        dtf_generation generation = dtf_trace_generation_at(trace, at);
        match_transfers(generation);
        dtf_align_clocks(generation);
        at += generation.count;
    }
    DTF_EACH (stint, &trace->stints)
        settle(stint);
}
