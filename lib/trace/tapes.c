// Reading the pieces that tasks hand over.
#include "trace/timeline.h"

#include <math.h>
#include <string.h>

enum { MOST_TASKS = 1 << 20, EVENT_NUMBERS = 7 };

dtf_trace *dtf_trace_new(void) {
    dtf_trace *trace = DTF_NEW(dtf_trace);
    trace->names = json_object();
    return trace;
}

void dtf_trace_free(dtf_trace *trace) {
    if (!trace)
        return;
    DTF_EACH (stint, &trace->stints) {
        for (int kind = 0; kind < DTF_EVENT_KINDS; kind++)
            free(stint->events[kind].items);
        free(stint->incoming.items);
        free(stint->working.items);
        free(stint->on_gpu.items);
    }
    DTF_EACH (each, &trace->tapes) {
        dtf_tape *tape = *each;
        json_decref(tape->described);
        free(tape->subjects.items);
        free(tape->events.items);
        free(tape->id);
        free(tape->task);
        free(tape->clock);
        free(tape);
    }
    json_decref(trace->names);
    free(trace->stints.items);
    free(trace->tapes.items);
    free(trace);
}

void dtf_trace_free_at(dtf_trace **trace) {
    dtf_trace_free(*trace);
}

const char *dtf_trace_task_name(const dtf_trace *trace, int task) {
    DTF_AUTO_FREE char *number = dtf_format("%d", task);
    return dtf_json_string_at(trace->names, number);
}

static double real_at(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

static dtf_tape *tape_of(dtf_trace *trace, const json_t *piece) {
    const char *id = dtf_json_string_at(piece, "tape");
    DTF_EACH (tape, &trace->tapes)
        if (strcmp((*tape)->id, id) == 0)
            return *tape;
    dtf_tape *tape = DTF_NEW(dtf_tape);
    *tape = (dtf_tape){.id = dtf_strdup(id),
                       .task = dtf_strdup(dtf_json_string_at(piece, "task")),
                       .clock = dtf_strdup(dtf_json_string_at(piece, "clock")),
                       .described = json_array(),
                       .lag = INFINITY,
                       .from = real_at(piece, "from")};
    DTF_PUSH(&trace->tapes, tape);
    return tape;
}

static dtf_status add_lane(dtf_trace *trace, dtf_tape *tape, json_t *json) {
    int64_t task = dtf_json_int_at(json, "task"), lane = dtf_json_int_at(json, "lane");
    if (task < 0 || task >= MOST_TASKS || lane < 0 || lane >= MOST_TASKS)
        return dtf_invalid("a lane's number or task is out of range");
    json_object_update(trace->names, json_object_get(json, "names"));
    DTF_PUSH(&tape->subjects, (dtf_subject){.name = "",
                                            .op = "",
                                            .what = "a step's ticket",
                                            .routine = dtf_json_string_at(json, "routine"),
                                            .pacing = dtf_json_string_at(json, "pacing"),
                                            .generation = dtf_json_int_at(json, "generation"),
                                            .edge = -1 - lane,
                                            .task = (int)task,
                                            .lane = (int)lane,
                                            .lane_nodes = (int)dtf_json_int_at(json, "nodes")});
    return DTF_OK;
}

// A node is in the lane that came last.
static dtf_status add_node(dtf_tape *tape, const json_t *json) {
    if (!tape->subjects.count)
        return dtf_invalid("a node comes before any lane");
    dtf_subject node = tape->subjects.items[tape->subjects.count - 1];
    node.name = dtf_json_string_at(json, "name");
    node.op = dtf_json_string_at(json, "op");
    node.what = json_object_get(json, "what") ? dtf_json_string_at(json, "what") : node.name;
    node.edge = dtf_json_int_at(json, "edge");
    node.waits = dtf_json_bool_at(json, "waits");
    DTF_PUSH(&tape->subjects, node);
    return DTF_OK;
}

static dtf_status add_subjects(dtf_trace *trace, dtf_tape *tape, const json_t *piece) {
    const json_t *subjects = json_object_get(piece, "subjects");
    uint64_t at = (uint64_t)dtf_json_int_at(piece, "subjects_before");
    if (at > tape->subjects.count)
        return dtf_invalid("some nodes are missing before this piece");
    for (size_t i = tape->subjects.count - at; i < json_array_size(subjects); i++) {
        json_t *json = json_array_get(subjects, i);
        json_array_append(tape->described, json);
        DTF_TRY(json_object_get(json, "lane") ? add_lane(trace, tape, json) : add_node(tape, json));
    }
    return DTF_OK;
}

static bool needs_subject(int64_t kind) {
    return kind != DTF_EVENT_BUSY && kind != DTF_EVENT_FLUSH && kind != DTF_EVENT_SCHEDULING &&
           kind != DTF_EVENT_PAUSE && kind != DTF_EVENT_GPU;
}

static dtf_status parse_event(const dtf_tape *tape, const char **line, dtf_event *event) {
    int64_t numbers[EVENT_NUMBERS];
    for (int i = 0; i < EVENT_NUMBERS; i++) {
        char *end;
        numbers[i] = strtoll(*line, &end, 10);
        if (end == *line || *end != (i + 1 < EVENT_NUMBERS ? ' ' : '\n'))
            return dtf_invalid("an event is not a line of %d integers", EVENT_NUMBERS);
        *line = end + 1;
    }
    int64_t kind = numbers[0], subject = numbers[1], task = numbers[2], duration = numbers[6];
    if (kind < 0 || kind >= DTF_EVENT_KINDS || subject < needs_subject(kind) ||
        (uint64_t)subject > tape->subjects.count || task < -1 || task >= MOST_TASKS || duration < 0)
        return dtf_invalid("an event's kind, subject, task or duration is out of range");
    double began = (double)numbers[5] * 1e-9;
    *event = (dtf_event){(dtf_event_kind)kind,           (int)subject, (int)task, numbers[3], numbers[4], began,
                         began + (double)duration * 1e-9};
    return DTF_OK;
}

static dtf_status add_events(dtf_tape *tape, const json_t *piece) {
    uint64_t at = (uint64_t)dtf_json_int_at(piece, "events_before");
    if (at > tape->events.count)
        return dtf_invalid("some events are missing before this piece");
    for (const char *line = dtf_json_string_at(piece, "events"); *line; at++) {
        dtf_event event;
        DTF_TRY(parse_event(tape, &line, &event));
        if (at == tape->events.count)
            DTF_PUSH(&tape->events, event);
    }
    return DTF_OK;
}

dtf_status dtf_trace_add(dtf_trace *trace, const json_t *piece) {
    dtf_tape *tape = tape_of(trace, piece);
    DTF_TRY_IN(add_subjects(trace, tape, piece), "the recording of %s", tape->task);
    DTF_TRY_IN(add_events(tape, piece), "the recording of %s", tape->task);
    tape->lag = fmin(tape->lag, real_at(piece, "received") - real_at(piece, "now"));
    tape->until = fmax(tape->until, real_at(piece, "until"));
    tape->full |= dtf_json_bool_at(piece, "full");
    return DTF_OK;
}
