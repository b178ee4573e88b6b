// The Chrome trace: a process for each task, with rows for its steps, its loop, its other kernels and its links.
// The first line holds the profile, so that it can be read without the events.
#include "trace/timeline.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"

enum { LOOP_ROW = 1, PAUSE_ROW, GPU_ROW, FIRST_KERNEL_ROW = 100, FIRST_LANE_ROW = 1 << 22, FIRST_LINK_ROW = 1 << 24 };
enum { BUFFER_BYTES = 1 << 16, MOST_FILE_BYTES = 1 << 30, MOST_HEAD_BYTES = 64 << 20 };

static const double SHORTEST_WAIT = 2e-6;

typedef struct {
    const dtf_trace *trace;
    dtf_new_file *file;
    dtf_status status;
    dtf_text text;
    double origin;
    int64_t events, arrows;
    json_t *named; // the rows so far
} writer;

static void drain(writer *out) {
    if (!out->status)
        out->status = dtf_new_file_write(out->file, dtf_text_get(&out->text), out->text.length);
    out->text.length = 0;
}

// The texts have come through JSON, so they are UTF-8.
static void put_escaped(writer *out, const char *text) {
    for (const char *c = text; *c; c++) {
        if (*c == '"' || *c == '\\' || (unsigned char)*c < ' ')
            dtf_text_printf(&out->text, "\\u%04x", *c);
        else
            dtf_text_append(&out->text, c, 1);
    }
}

static void put_member(writer *out, const char *key, const char *prefix, const char *text) {
    dtf_text_printf(&out->text, "\"%s\":\"%s", key, prefix);
    put_escaped(out, text);
    dtf_text_append(&out->text, "\"", 1);
}

static void open_event(writer *out, char phase, int task, int row) {
    if (out->text.length > BUFFER_BYTES)
        drain(out);
    dtf_text_printf(&out->text, "%s\n{\"ph\":\"%c\",\"pid\":%d,\"tid\":%d,", out->events++ ? "," : "", phase, task + 1,
                    row);
}

// Row 0 stands for the process.
static void name_row(writer *out, int task, int row, const char *prefix, const char *name) {
    char key[32];
    (void)snprintf(key, sizeof key, "%d %d", task, row);
    if (json_object_get(out->named, key))
        return;
    json_object_set_new(out->named, key, json_true());
    open_event(out, 'M', task, row);
    dtf_text_printf(&out->text, "\"name\":\"%s_name\",\"args\":{", row ? "thread" : "process");
    put_member(out, "name", prefix, name);
    dtf_text_printf(&out->text, "}}");
}

static double microseconds(const writer *out, double time) {
    return round((time - out->origin) * 1e9) / 1e3;
}

// Leaves its arguments open.
static void open_slice(writer *out, int task, int row, dtf_trace_span span, const char *category, const char *prefix,
                       const char *name) {
    double began = microseconds(out, span.began);
    open_event(out, 'X', task, row);
    put_member(out, "name", prefix, name);
    dtf_text_printf(&out->text, ",\"cat\":\"%s\",\"ts\":%.3f,\"dur\":%.3f,\"args\":{", category, began,
                    microseconds(out, span.ended) - began);
}

static void close_slice(writer *out, const dtf_event *stepped) {
    if (stepped)
        dtf_text_printf(&out->text, ",\"step\":%" PRId64, stepped->step);
    dtf_text_printf(&out->text, "}}");
}

static dtf_trace_span span_of(const dtf_event *event) {
    return (dtf_trace_span){event->began, event->ended};
}

static void put_node(writer *out, const dtf_stint *stint, int row, const dtf_event *event) {
    const dtf_subject *node = dtf_subject_of(stint, event);
    open_slice(out, stint->task, row, span_of(event), strcmp(node->op, "Batch") == 0 ? "input" : "kernel", "",
               node->name);
    put_member(out, "op", "", node->op);
    close_slice(out, event);
}

// Each takes the first row that is free.
static void put_kernels(writer *out, const dtf_stint *stint) {
    DTF_AUTO_FREE DTF_VEC(double) free_at = {0};
    DTF_EACH (kernel, &stint->events[DTF_EVENT_KERNEL]) {
        size_t row = 0;
        while (row < free_at.count && free_at.items[row] > kernel->began)
            row++;
        if (row == free_at.count)
            DTF_PUSH(&free_at, 0);
        free_at.items[row] = kernel->ended;
        name_row(out, stint->task, FIRST_KERNEL_ROW + (int)row, "", "long kernels");
        put_node(out, stint, FIRST_KERNEL_ROW + (int)row, kernel);
    }
}

static void put_iterations(writer *out, const dtf_stint *stint) {
    DTF_EACH (iteration, &stint->events[DTF_EVENT_ITERATION]) {
        const dtf_subject *lane = dtf_subject_of(stint, iteration);
        DTF_AUTO_FREE char *number = dtf_format("%d", lane->lane);
        DTF_AUTO_FREE char *name = dtf_format("%s %" PRId64, lane->routine, iteration->step);
        name_row(out, stint->task, FIRST_LANE_ROW + lane->lane, "steps of lane ", number);
        open_slice(out, stint->task, FIRST_LANE_ROW + lane->lane, span_of(iteration), "step", "", name);
        dtf_text_printf(&out->text, "\"generation\":%" PRId64, stint->generation);
        close_slice(out, iteration);
    }
}

// A gap in a task's work is a wait for the frame that ended it.
static void put_waits(writer *out, const dtf_stint *stint) {
    for (size_t i = 1; i < stint->working.count; i++) {
        dtf_trace_span gap = {stint->working.items[i - 1].ended, stint->working.items[i].began};
        size_t arrived = dtf_first_arrival_after(stint, gap.ended);
        const dtf_transfer_record *last = arrived ? &stint->incoming.items[arrived - 1] : NULL;
        if (gap.ended - gap.began < SHORTEST_WAIT || !last || last->arrival->ended < gap.began)
            continue;
        open_slice(out, stint->task, LOOP_ROW, gap, "wait", "wait for ", dtf_transfer_name(last));
        put_member(out, "from", "", dtf_trace_task_name(out->trace, last->arrival->task));
        close_slice(out, last->arrival);
    }
}

static int link_row(int peer, bool incoming) {
    return FIRST_LINK_ROW + 2 * peer + incoming;
}

static void put_frame(writer *out, const dtf_stint *stint, const dtf_event *event, dtf_trace_span span,
                      const char *what) {
    bool incoming = event->kind == DTF_EVENT_ARRIVAL;
    int row = link_row(event->task, incoming);
    name_row(out, stint->task, row, incoming ? "from " : "to ", dtf_trace_task_name(out->trace, event->task));
    open_slice(out, stint->task, row, span, incoming ? "receive" : "send", "", what);
    dtf_text_printf(&out->text, "\"bytes\":%" PRId64, event->bytes);
    close_slice(out, event);
}

static void put_arrow_end(writer *out, const dtf_stint *stint, const dtf_event *event, double time) {
    bool incoming = event->kind == DTF_EVENT_ARRIVAL;
    open_event(out, incoming ? 'f' : 's', stint->task, link_row(event->task, incoming));
    dtf_text_printf(&out->text, "\"name\":\"transfer\",\"cat\":\"transfer\",\"id\":%" PRId64 ",\"ts\":%.3f%s}",
                    out->arrows, microseconds(out, time), incoming ? ",\"bp\":\"e\"" : "");
}

// Frames are queued together but written in turn. Each is drawn from when the one before it was written, or from its
// header's arrival if that is earlier, as it is when one system call writes several.
static void put_transfers(writer *out, const dtf_stint *stint, dtf_generation generation) {
    static const double shortest = 2e-9; // an arrow needs a slice to start in
    DTF_AUTO_FREE double *drawn_until = DTF_NEW_ARRAY(double, generation.count);
    for (size_t i = 0; i < generation.count; i++)
        drawn_until[i] = out->origin;
    for (size_t i = 0; i < stint->incoming.count; i++) {
        const dtf_transfer_record *transfer = &stint->incoming.items[i];
        const dtf_event *sent = transfer->sent, *arrival = transfer->arrival;
        put_frame(out, stint, arrival, span_of(arrival), dtf_transfer_name(transfer));
        if (!transfer->from)
            continue;
        double *previous = &drawn_until[transfer->from - generation.items];
        dtf_trace_span span = {.began = fmax(sent->began, *previous + shortest)};
        *previous = span.ended = fmax(fmin(sent->ended, arrival->ended), span.began + shortest);
        put_frame(out, transfer->from, sent, span, dtf_transfer_name(transfer));
        out->arrows++;
        put_arrow_end(out, transfer->from, sent, span.began);
        put_arrow_end(out, stint, arrival, arrival->began);
    }
}

static void put_stint(writer *out, const dtf_stint *stint, dtf_generation generation) {
    name_row(out, stint->task, 0, "task ", stint->tape->task); // Perfetto would cut what looks like a path
    name_row(out, stint->task, LOOP_ROW, "", "event loop");
    put_iterations(out, stint);
    DTF_EACH (action, &stint->events[DTF_EVENT_ACTION])
        put_node(out, stint, LOOP_ROW, action);
    DTF_EACH (flush, &stint->events[DTF_EVENT_FLUSH]) {
        open_slice(out, stint->task, LOOP_ROW, span_of(flush), "copy", "", "write to links");
        close_slice(out, NULL);
    }
    DTF_EACH (pause, &stint->events[DTF_EVENT_PAUSE]) {
        name_row(out, stint->task, PAUSE_ROW, "", "process");
        open_slice(out, stint->task, PAUSE_ROW, span_of(pause), "pause", "", "paused");
        close_slice(out, NULL);
    }
    DTF_EACH (span, &stint->on_gpu) {
        name_row(out, stint->task, GPU_ROW, "", "GPUs");
        open_slice(out, stint->task, GPU_ROW, *span, "gpu", "", "finishing the queue");
        close_slice(out, NULL);
    }
    put_waits(out, stint);
    put_kernels(out, stint);
    put_transfers(out, stint, generation);
}

static double earliest(const dtf_trace *trace) {
    double time = INFINITY;
    DTF_EACH (stint, &trace->stints)
        for (int kind = 0; kind < DTF_EVENT_KINDS; kind++)
            if (stint->events[kind].count)
                time = fmin(time, stint->events[kind].items[0].began);
    return time;
}

dtf_status dtf_trace_write(dtf_trace *trace, const json_t *profile, const char *path) {
    dtf_trace_join(trace);
    json_auto_t *named = json_object();
    writer out = {.trace = trace, .origin = earliest(trace), .named = named};
    DTF_TRY(dtf_new_file_open(path, &out.file));
    DTF_AUTO_FREE char *head = json_dumps(profile, JSON_COMPACT | JSON_REAL_PRECISION(12));
    dtf_text_printf(&out.text, "{\"otherData\":{\"dtf_profile\":%s},\n\"traceEvents\":[", head);
    for (size_t at = 0; at < trace->stints.count;) {
        dtf_generation generation = dtf_trace_generation_at(trace, at);
        DTF_EACH (stint, &generation)
            put_stint(&out, stint, generation);
        at += generation.count;
    }
    dtf_text_printf(&out.text, "\n]}\n");
    drain(&out);
    free(out.text.chars);
    if (!out.status)
        return dtf_new_file_finish(out.file);
    dtf_new_file_abandon(out.file);
    return out.status;
}

// --- Reading

static json_t *read_first_line(FILE *file) {
    DTF_AUTO_FREE dtf_text line = {0};
    for (int c; line.length < MOST_HEAD_BYTES && (c = getc(file)) != EOF && c != '\n';)
        dtf_text_append(&line, &(char){(char)c}, 1);
    if (!line.length || line.chars[line.length - 1] != ',')
        return NULL;
    line.chars[line.length - 1] = '}';
    return json_loadb(line.chars, line.length, 0, NULL);
}

dtf_status dtf_trace_read_profile(const char *path, json_t **profile) {
    FILE *file = fopen(path, "re");
    if (!file)
        return dtf_fail_errno(DTF_INVALID, "cannot read %s", path);
    json_auto_t *document = read_first_line(file);
    (void)fclose(file);
    DTF_AUTO_FREE dtf_text whole = {0};
    if (!document) { // another program may have laid it out anew
        DTF_TRY(dtf_read_file(path, MOST_FILE_BYTES, &whole));
        DTF_TRY_IN(dtf_json_parse(dtf_text_get(&whole), whole.length, DTF_JSON_MAX_MEMORY, &document),
                   "%s is not a trace that dtf wrote", path);
    }
    json_t *found = json_object_get(json_object_get(document, "otherData"), "dtf_profile");
    if (!json_is_object(found))
        return dtf_invalid("%s is not a trace that dtf wrote", path);
    *profile = json_incref(found);
    return DTF_OK;
}
