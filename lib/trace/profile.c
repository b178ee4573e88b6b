// The profile of one generation's steps. Shares of time come from explaining many instants, spread evenly.
#include "trace/timeline.h"

#include <math.h>
#include <string.h>

enum { INSTANTS_IN_ALL = 200000, MOST_INSTANTS = 20000, LEAST_INSTANTS = 500, MOST_ROWS = 20, ENOUGH_TO_TRIM = 3 };

static const char *const spent_names[DTF_SPENT_KINDS] = {"compute", "input",  "copying", "runtime",
                                                         "no_core", "paused", "network", "waiting"};

typedef struct {
    const dtf_stint *stint;
    const dtf_subject *lane; // the one with most nodes here
    bool is_worker;
    double steps;
    double own[DTF_SPENT_KINDS];    // of its time
    double blamed[DTF_SPENT_KINDS]; // of all the workers' time
    double on_network;              // of its own time, what was blamed on any link
    double bytes_sent, bytes_received;
} task_sums;

typedef struct {
    dtf_generation generation;
    const char *routine;
    dtf_trace_span window;
    dtf_trace_spans stepping; // when any task is in a step
    double seconds;           // of the window, in steps
    double steps;
    int workers;
    task_sums *tasks, *explained;
    double scale; // of an instant
    json_t *links;
} survey;

static json_t *rounded(double value) {
    return json_real(isfinite(value) ? round(value * 1e4) / 1e4 : 0);
}

static json_t *measured(double value) {
    return json_real(isfinite(value) ? value : 0);
}

static double real_at(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

static void add_to(json_t *row, const char *key, double amount) {
    json_t *number = json_object_get(row, key);
    if (number)
        json_real_set(number, json_real_value(number) + amount);
    else
        json_object_set_new(row, key, measured(amount));
}

// --- Which steps

static bool is_of_routine(const survey *self, const dtf_stint *stint, const dtf_event *event) {
    return strcmp(dtf_subject_of(stint, event)->routine, self->routine) == 0;
}

static bool counts(const survey *self, const dtf_stint *stint, const dtf_event *event) {
    return event->ended > self->window.began && event->ended <= self->window.ended && is_of_routine(self, stint, event);
}

static dtf_generation longest_generation(const dtf_trace *trace) {
    dtf_generation best = {0};
    size_t most = 0;
    for (size_t at = 0; at < trace->stints.count;) {
        dtf_generation generation = dtf_trace_generation_at(trace, at);
        size_t iterations = 0;
        DTF_EACH (stint, &generation)
            iterations += stint->events[DTF_EVENT_ITERATION].count;
        if (iterations > most) {
            most = iterations;
            best = generation;
        }
        at += generation.count;
    }
    return best;
}

static const char *main_routine(dtf_generation generation) {
    const char *routine = "";
    DTF_EACH (stint, &generation)
        DTF_EACH (iteration, &stint->events[DTF_EVENT_ITERATION])
            if (strcmp(routine, "train") != 0)
                routine = dtf_subject_of(stint, iteration)->routine;
    return routine;
}

static void find_role(const survey *self, task_sums *task) {
    DTF_EACH (subject, &task->stint->tape->subjects)
        if (subject->generation == task->stint->generation && strcmp(subject->routine, self->routine) == 0 &&
            (!task->lane || subject->lane_nodes > task->lane->lane_nodes))
            task->lane = subject;
    task->is_worker = task->lane && strncmp(task->stint->tape->task, "/job:ps/", strlen("/job:ps/")) != 0;
}

static bool is_own_iteration(const survey *self, const task_sums *task, const dtf_event *iteration) {
    return task->lane && is_of_routine(self, task->stint, iteration) &&
           (!task->is_worker || dtf_subject_of(task->stint, iteration)->lane == task->lane->lane);
}

// To when every task was recording. A first step is slow, and after a task's last one its record is silent.
static void narrow_window(survey *self, const task_sums *task) {
    const dtf_stint *stint = task->stint;
    dtf_trace_span recorded = {stint->tape->from + stint->offset, stint->tape->until + stint->offset}, inner = {0};
    int count = 0;
    DTF_EACH (iteration, &stint->events[DTF_EVENT_ITERATION]) {
        if (!is_own_iteration(self, task, iteration))
            continue;
        inner.began = count++ ? inner.began : iteration->ended;
        inner.ended = iteration->ended;
    }
    self->window.began = fmax(self->window.began, count >= ENOUGH_TO_TRIM ? inner.began : recorded.began);
    self->window.ended = fmin(self->window.ended, count >= ENOUGH_TO_TRIM ? inner.ended : recorded.ended);
}

static void count_steps(survey *self, task_sums *task) {
    DTF_EACH (iteration, &task->stint->events[DTF_EVENT_ITERATION]) {
        dtf_trace_span within = {fmax(iteration->began, self->window.began),
                                 fmin(iteration->ended, self->window.ended)};
        if (within.ended <= within.began || !is_of_routine(self, task->stint, iteration))
            continue;
        DTF_PUSH(&self->stepping, within);
        if (is_own_iteration(self, task, iteration))
            task->steps += (within.ended - within.began) / (iteration->ended - iteration->began);
    }
}

static bool is_async(const task_sums *task) {
    return task->lane && strcmp(task->lane->pacing, "free") == 0;
}

static void find_steps(survey *self) {
    task_sums *end = self->tasks + self->generation.count;
    for (task_sums *task = self->tasks; task < end; task++) {
        task->stint = &self->generation.items[task - self->tasks];
        find_role(self, task);
        self->workers += task->is_worker;
        narrow_window(self, task);
    }
    bool any_worker = self->workers > 0;
    for (task_sums *task = self->tasks; task < end; task++) {
        count_steps(self, task);
        if (!any_worker && task->lane) { // a fetch may run on ps tasks alone
            task->is_worker = true;
            self->workers++;
        }
        if (task->is_worker)
            self->steps = is_async(task) ? self->steps + task->steps : fmax(self->steps, task->steps);
    }
    dtf_spans_merge(&self->stepping);
    DTF_EACH (span, &self->stepping)
        self->seconds += span->ended - span->began;
}

// --- Shares

// The row of a table that is kept as an object. A new one is made from `fresh`, which this takes.
static json_t *row_for(json_t *table, const char *key, json_t *fresh) {
    if (json_object_get(table, key))
        json_decref(fresh);
    else
        json_object_set_new(table, key, fresh);
    return json_object_get(table, key);
}

static json_t *link_row(const survey *self, const dtf_stint *from, const dtf_stint *to) {
    DTF_AUTO_FREE char *key = dtf_format("%d %d", from->task, to->task);
    json_t *row = json_object_get(self->links, key);
    return row ? row
               : row_for(self->links, key,
                         json_pack("{s:s, s:s, s:f}", "from", from->tape->task, "to", to->tape->task, "share", 0.0));
}

static void add_own(void *context, const dtf_stint *stint, dtf_spent on, const dtf_stint *from, double weight) {
    (void)stint, (void)from;
    const survey *self = context;
    self->explained->own[on] += weight * self->scale;
}

static void add_blame(void *context, const dtf_stint *stint, dtf_spent on, const dtf_stint *from, double weight) {
    const survey *self = context;
    double share = weight * self->scale / self->workers;
    self->tasks[stint - self->generation.items].blamed[on] += share;
    if (on == DTF_SPENT_NETWORK)
        self->explained->on_network += weight * self->scale;
    if (from && weight > 0)
        add_to(link_row(self, from, stint), "share", share);
}

static void explain_instants(survey *self) {
    static const double golden = 0.6180339887498949; // shifts each instant, so that none keeps step with the run
    int count = DTF_MIN(DTF_MAX(INSTANTS_IN_ALL / (int)self->generation.count, LEAST_INSTANTS), MOST_INSTANTS);
    self->scale = 1.0 / count;
    const dtf_trace_span *span = self->stepping.items, *last = span + self->stepping.count - 1;
    double passed = 0;
    for (int i = 0; i < count; i++) {
        double due = (i + fmod(i * golden, 1)) * self->seconds / count;
        for (; span < last && due - passed >= span->ended - span->began; span++)
            passed += span->ended - span->began;
        double time = span->began + due - passed;
        for (task_sums *task = self->tasks; task < self->tasks + self->generation.count; task++) {
            self->explained = task;
            dtf_explain_task(task->stint, time, add_own, self);
            if (task->is_worker)
                dtf_explain_step(task->stint, is_async(task) ? task->lane->lane : -1, time, add_blame, self);
        }
    }
}

// --- Nodes, edges and links

static void add_unhindered(void *context, const dtf_stint *stint, dtf_spent on, const dtf_stint *from, double weight) {
    (void)stint, (void)from;
    *(double *)context += on == DTF_SPENT_NO_CORE || on == DTF_SPENT_PAUSED ? 0 : weight;
}

static void add_receptive(void *context, const dtf_stint *stint, dtf_spent on, const dtf_stint *from, double weight) {
    (void)stint, (void)from;
    *(double *)context += on == DTF_SPENT_WAITING || on == DTF_SPENT_COPYING ? weight : 0;
}

// The part of a span that `add` counts, judged from a few instants.
static double seconds_within(const dtf_stint *stint, double began, double ended, dtf_blame *add) {
    enum { INSTANTS = 4 };
    double weight = 0;
    for (int i = 0; i < INSTANTS; i++)
        dtf_explain_task(stint, began + (ended - began) * (i + 0.5) / INSTANTS, add, &weight);
    return fmax(ended - began, 0) * weight / INSTANTS;
}

static void sum_nodes(const survey *self, const dtf_stint *stint, json_t *nodes) {
    size_t count = stint->tape->subjects.count;
    DTF_AUTO_FREE double *seconds = DTF_NEW_ARRAY(double, count);
    for (dtf_event_kind kind = DTF_EVENT_ACTION; kind <= DTF_EVENT_KERNEL; kind++)
        DTF_EACH (event, &stint->events[kind])
            if (counts(self, stint, event))
                seconds[event->subject - 1] += seconds_within(stint, event->began, event->ended, add_unhindered);
    for (size_t i = 0; i < count; i++) {
        const dtf_subject *node = &stint->tape->subjects.items[i];
        if (!(seconds[i] > 0))
            continue;
        DTF_AUTO_FREE char *key = dtf_format("%d %s %s", stint->task, node->op, node->name);
        json_t *fresh = json_pack("{s:s, s:s, s:s}", "name", node->name, "op", node->op, "task", stint->tape->task);
        add_to(row_for(nodes, key, fresh), "seconds_per_step", seconds[i] / self->steps);
    }
}

typedef struct {
    const dtf_transfer_record *first;
    double bytes, link_seconds, seconds; // the last leaves out when the receiver was doing something else
} edge_sums;

static void add_span(edge_sums *edge, const dtf_stint *receiver, double began, double ended) {
    edge->seconds += seconds_within(receiver, began, ended, add_receptive);
    edge->link_seconds += fmax(ended - began, 0);
}

// A frame that leaves while it is being made is not on its way when it waits for its maker.
static void add_travel(edge_sums *edge, const dtf_transfer_record *transfer, double began) {
    const dtf_events *waits = &transfer->from->events[DTF_EVENT_STARVED];
    size_t i = dtf_events_begun(waits, began);
    for (i -= i > 0; i < waits->count && waits->items[i].began < transfer->sent->ended; i++) {
        if (waits->items[i].subject != transfer->sent->subject)
            continue;
        add_span(edge, transfer->to, began, waits->items[i].began);
        began = fmax(began, waits->items[i].ended);
    }
    add_span(edge, transfer->to, began, transfer->arrival->ended);
}

// Frames on a link queue behind each other, so a frame's time counts from when the one before it had come.
static void sum_transfers(survey *self, task_sums *task, json_t *edges) {
    const dtf_stint *stint = task->stint;
    DTF_AUTO_FREE edge_sums *sums = DTF_NEW_ARRAY(edge_sums, stint->tape->subjects.count);
    DTF_AUTO_FREE double *link_free = DTF_NEW_ARRAY(double, self->generation.count);
    for (size_t i = 0; i < self->generation.count; i++)
        link_free[i] = self->window.began;
    DTF_EACH (transfer, &stint->incoming) {
        if (!transfer->from || !counts(self, stint, transfer->arrival))
            continue;
        double *free_since = &link_free[transfer->from - self->generation.items];
        edge_sums *edge = &sums[transfer->arrival->subject - 1];
        double left = fmin(dtf_first_write(transfer->from, transfer->sent).began, transfer->sent->ended);
        edge->first = edge->first ? edge->first : transfer;
        edge->bytes += (double)transfer->arrival->bytes;
        add_travel(edge, transfer, fmax(left, *free_since));
        *free_since = transfer->arrival->ended;
    }
    for (const edge_sums *edge = sums; edge < sums + stint->tape->subjects.count; edge++) {
        if (!edge->first)
            continue;
        const dtf_stint *from = edge->first->from;
        const char *what = dtf_transfer_name(edge->first);
        DTF_AUTO_FREE char *key = dtf_format("%d %d %s", from->task, stint->task, what);
        json_t *fresh = json_pack("{s:s, s:s, s:s}", "what", what, "from", from->tape->task, "to", stint->tape->task);
        json_t *row = row_for(edges, key, fresh), *link = link_row(self, from, stint);
        add_to(row, "bytes_per_step", edge->bytes / self->steps);
        add_to(row, "seconds_per_step", edge->seconds / self->steps);
        add_to(link, "bytes_per_step", edge->bytes / self->steps);
        add_to(link, "seconds_per_step", edge->link_seconds / self->steps);
        task->bytes_received += edge->bytes;
        self->tasks[from - self->generation.items].bytes_sent += edge->bytes;
    }
}

typedef struct {
    double cost;
    json_t *row;
} ranked;

static int costliest_first(const void *a, const void *b) {
    double x = ((const ranked *)a)->cost, y = ((const ranked *)b)->cost;
    return (x < y) - (x > y);
}

static json_t *costliest(json_t *table, const char *cost) {
    DTF_AUTO_FREE ranked *rows = DTF_NEW_ARRAY(ranked, json_object_size(table) + 1);
    size_t count = 0;
    const char *key;
    json_t *row, *list = json_array();
    json_object_foreach (table, key, row)
        rows[count++] = (ranked){real_at(row, cost), row};
    qsort(rows, count, sizeof *rows, costliest_first);
    for (size_t i = 0; i < DTF_MIN(count, MOST_ROWS); i++)
        json_array_append(list, rows[i].row);
    return list;
}

// --- The document

static json_t *shares_to_json(const double *shares) {
    json_t *object = json_object();
    for (int on = 0; on < DTF_SPENT_KINDS; on++)
        json_object_set_new(object, spent_names[on], rounded(shares[on]));
    return object;
}

static json_t *describe_task(const survey *self, const task_sums *task) {
    const dtf_stint *stint = task->stint;
    return json_pack("{s:s, s:s, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o}", "name", stint->tape->task, "role",
                     task->is_worker ? "worker" : "ps", "steps", rounded(task->steps), "time",
                     shares_to_json(task->own), "blame", shares_to_json(task->blamed), "held_by_network",
                     rounded(task->on_network), "bytes_sent_per_step", rounded(round(task->bytes_sent / self->steps)),
                     "bytes_received_per_step", rounded(round(task->bytes_received / self->steps)), "clock_offset",
                     measured(stint->offset - self->generation.items[0].offset), "clock_error",
                     isfinite(stint->clock_error) ? json_real(stint->clock_error) : json_null());
}

// The steps that the whole trace holds, and whether a tape filled up before its last.
static json_t *describe_extent(const dtf_trace *trace, const char *routine) {
    int64_t first = 0, last = 0, filled_at = INT64_MAX;
    DTF_EACH (stint, &trace->stints) {
        int64_t own_last = 0;
        DTF_EACH (iteration, &stint->events[DTF_EVENT_ITERATION]) {
            if (strcmp(dtf_subject_of(stint, iteration)->routine, routine) != 0)
                continue;
            first = first ? DTF_MIN(first, iteration->step) : iteration->step;
            own_last = DTF_MAX(own_last, iteration->step);
        }
        last = DTF_MAX(last, own_last);
        if (stint->tape->full && stint->generation == stint->tape->last_generation && own_last)
            filled_at = DTF_MIN(filled_at, own_last);
    }
    return json_pack("{s:s, s:I, s:I, s:b}", "routine", routine, "first_step", (json_int_t)first, "last_step",
                     (json_int_t)DTF_MIN(last, filled_at), "full", filled_at < INT64_MAX);
}

json_t *dtf_trace_profile(dtf_trace *trace) {
    dtf_trace_join(trace);
    dtf_generation generation = longest_generation(trace);
    DTF_AUTO_FREE task_sums *tasks = DTF_NEW_ARRAY(task_sums, generation.count + 1);
    json_auto_t *nodes = json_object(), *edges = json_object(), *links = json_object();
    survey self = {.generation = generation,
                   .routine = main_routine(generation),
                   .window = {-INFINITY, INFINITY},
                   .tasks = tasks,
                   .links = links};
    find_steps(&self);
    size_t count = self.steps > 0 && self.stepping.count ? generation.count : 0;
    if (count)
        explain_instants(&self);
    for (size_t i = 0; i < count; i++) {
        sum_nodes(&self, &generation.items[i], nodes);
        sum_transfers(&self, &tasks[i], edges);
    }
    json_t *described = json_array(), *profile = describe_extent(trace, self.routine);
    const char *pacing = "";
    for (size_t i = 0; i < count; i++) {
        json_array_append_new(described, describe_task(&self, &tasks[i]));
        pacing = tasks[i].lane ? tasks[i].lane->pacing : pacing;
    }
    double elapsed = count ? self.stepping.items[self.stepping.count - 1].ended - self.stepping.items[0].began : 0;
    json_object_update_new(profile,
                           json_pack("{s:s, s:o, s:o, s:o, s:o, s:o, s:o, s:o}", "pacing", pacing, "steps",
                                     rounded(self.steps), "seconds", measured(self.seconds), "seconds_between_steps",
                                     measured(fmax(elapsed - self.seconds, 0)), "tasks", described, "nodes",
                                     costliest(nodes, "seconds_per_step"), "edges",
                                     costliest(edges, "seconds_per_step"), "links", costliest(links, "share")));
    free(self.stepping.items);
    return profile;
}
