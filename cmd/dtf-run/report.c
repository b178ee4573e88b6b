#include "report.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/memory.h"
#include "common/style.h"
#include "console.h"
#include "values.h"

static const double least_timed_seconds = 0.2; // a pace from less would be noise

static void print_json(const json_t *event) {
    // Nine digits give any float32 back.
    DTF_AUTO_FREE char *line = json_dumps(event, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(9));
    console_line(line ? line : "{}");
}

static void append_metrics(dtf_text *line, json_t *event) {
    const char *name;
    json_t *value;
    json_object_foreach (json_object_get(event, "metrics"), name, value)
        dtf_text_printf(line, "%s%s %.5g", line->length ? "  " : "", name, dtf_json_real_value(value));
}

static void make_one_line(char *text) {
    dtf_make_printable(text);
    for (char *c = text; (c = strpbrk(c, "\n\t"));)
        *c = ' ';
}

static void note_origin(const run_report *report, json_t *start) {
    const char *from = dtf_json_string_at(start, "from");
    if (strcmp(from, "checkpoint") == 0)
        console_note("starting from checkpoint %s%s", dtf_json_string_at(start, "checkpoint"),
                     report->init && !report->init_is_model ? ", which comes before --init" : "");
    else if (strcmp(from, "init") == 0)
        console_note("starting from %s", report->init ? report->init : "its --init");
    else if (report->training && strcmp(from, "container") == 0)
        console_note("starting from the container's live state, at step %" PRId64, dtf_json_int_at(start, "step"));
    else if (report->training)
        console_note("starting from the initializers");
}

static void show_progress(json_t *event) {
    int64_t done = dtf_json_int_at(event, "done"), total = dtf_json_int_at(event, "total");
    if (!dtf_is_terminal(stderr) || total <= 0 || !console_is_due())
        return;
    const char *path = dtf_json_string_at(event, "file"), *slash = strrchr(path, '/');
    DTF_AUTO_FREE char *line = dtf_format("decoding %3.0f%% of %s  %s", 100.0 * (double)done / (double)total,
                                          dtf_bytes_text(total).chars, slash ? slash + 1 : path);
    make_one_line(line);
    console_status(stderr, line, NULL);
}

// --- For a person

static void word_time_left(run_report *report, int64_t step, dtf_text *text) {
    if (step < report->timed_step) {
        report->timed_step = step;
        report->timed_at = dtf_now();
    }
    double seconds = dtf_now() - report->timed_at, steps = (double)(step - report->timed_step);
    if (seconds >= least_timed_seconds && steps > 0 && step < report->last_step)
        dtf_text_printf(text, "%s left", dtf_duration_text(seconds / steps * (double)(report->last_step - step)).chars);
}

static void word_step(run_report *report, json_t *event, dtf_text texts[PARTS]) {
    int64_t step = dtf_json_int_at(event, "step");
    dtf_text_printf(&texts[PART_STEP], "step %" PRId64 "/%" PRId64, step, report->last_step);
    dtf_text_printf(&texts[PART_LOSS], "loss %.5g", dtf_json_real_value(json_object_get(event, "loss")));
    append_metrics(&texts[PART_METRICS], event);
    if (texts[PART_METRICS].length)
        make_one_line(texts[PART_METRICS].chars);
    double rate = dtf_json_real_value(json_object_get(event, "examples_per_second"));
    if (rate > 0)
        dtf_text_printf(&texts[PART_RATE], "%.*f examples/s", rate < 10, rate);
    word_time_left(report, step, &texts[PART_LEFT]);
    const json_t *dropped = json_object_get(event, "dropped"), *staleness = json_object_get(event, "staleness");
    if (dropped)
        dtf_text_printf(&texts[PART_REST], "%.0f dropped", json_number_value(dropped));
    if (staleness)
        dtf_text_printf(&texts[PART_REST], "%sstaleness %.1f (max %.0f)", dropped ? "  " : "",
                        json_number_value(json_object_get(staleness, "mean")),
                        json_number_value(json_object_get(staleness, "max")));
}

// `line` has every figure, and is what stays on the screen: at the last step with the plot, if there is room.
static void draw_step(run_report *report, json_t *event, const dtf_text texts[PARTS], dtf_text *line) {
    int64_t step = dtf_json_int_at(event, "step");
    int columns = dtf_terminal_size_of(stdout).columns - 1, room = columns - dtf_text_columns(line->chars) - 2;
    plot_add(&report->progress.plot, dtf_json_real_value(json_object_get(event, "loss")));
    if (step == report->last_step && room >= NARROWEST_PICTURE && report->progress.plot.reports > 1) {
        dtf_text_printf(line, "  ");
        plot_draw(&report->progress.plot, DTF_MIN(room, WIDEST_PICTURE), line);
    }
    DTF_AUTO_FREE char *drawn =
        console_is_due() ? progress_draw(&report->progress, texts, (double)step / (double)report->last_step, columns)
                         : NULL;
    console_status(stdout, drawn, line->chars);
}

static void print_step(run_report *report, json_t *event) {
    dtf_text texts[PARTS] = {0};
    word_step(report, event, texts);
    DTF_AUTO_FREE dtf_text line = {0};
    for (part each = 0; each < PARTS; each++)
        if (texts[each].length)
            dtf_text_printf(&line, "%s%s", line.length ? "  " : "", texts[each].chars);
    if (dtf_is_terminal(stdout))
        draw_step(report, event, texts, &line);
    else
        console_line(line.chars);
    for (part each = 0; each < PARTS; each++)
        free(texts[each].chars);
}

static void print_eval(json_t *event) {
    DTF_AUTO_FREE dtf_text line = {0};
    dtf_text_printf(&line, "eval at step %" PRId64 " on %" PRId64 " examples:", dtf_json_int_at(event, "step"),
                    dtf_json_int_at(event, "examples"));
    append_metrics(&line, event);
    console_line(line.chars);
}

static void print_best(json_t *event) {
    if (!json_object_get(event, "best_step"))
        return;
    const char *checkpoint = json_string_value(json_object_get(event, "checkpoint"));
    DTF_AUTO_FREE char *line =
        dtf_format("best at step %" PRId64 ":  %s %.5g%s%s", dtf_json_int_at(event, "best_step"),
                   dtf_json_string_at(event, "metric"), dtf_json_real_value(json_object_get(event, "value")),
                   checkpoint ? "  in " : "", checkpoint ? checkpoint : "");
    make_one_line(line);
    console_line(line);
}

static void print_for_person(run_report *report, const char *kind, json_t *event) {
    if (strcmp(kind, "step") == 0)
        print_step(report, event);
    else if (strcmp(kind, "eval") == 0)
        print_eval(event);
    else if (strcmp(kind, "best") == 0)
        print_best(event);
    else if (strcmp(kind, "start") == 0 && report->detached)
        console_line(dtf_json_string_at(event, "run"));
    else if (strcmp(kind, "checkpoint") == 0)
        console_note("saved %s", dtf_json_string_at(event, "path"));
    else if (strcmp(kind, "recovered") == 0)
        console_note("recovered from the loss of %s, at step %" PRId64, dtf_json_string_at(event, "lost"),
                     dtf_json_int_at(event, "step"));
}

// False for a second start, as an evaluator has one for each checkpoint.
static bool take_start(run_report *report, json_t *event) {
    if (report->started)
        return false;
    report->started = true;
    report->timed_step = dtf_json_int_at(event, "step");
    report->last_step = dtf_json_int_at(event, "steps");
    report->training = json_object_get(event, "steps") != NULL;
    report->started_at = report->timed_at = dtf_now();
    console_settle();
    note_origin(report, event);
    return true;
}

void report_event(run_report *report, json_t *event) {
    const char *kind = dtf_json_string_at(event, "event");
    if (strcmp(kind, "_note") == 0)
        console_note("%s", dtf_json_string_at(event, "message"));
    else if (strcmp(kind, "_progress") == 0)
        show_progress(event);
    if (kind[0] == '_' || (strcmp(kind, "start") == 0 && !take_start(report, event)))
        return;
    json_object_del(event, "_milliseconds");
    if (report->json)
        print_json(event);
    else
        print_for_person(report, kind, event);
}

void report_fetch(const run_report *report, const char *name, const dtf_tensor *value) {
    DTF_AUTO_FREE char *head = NULL;
    if (report->json) {
        json_auto_t *event =
            json_pack("{s:s, s:s, s:s, s:o}", "event", "fetch", "name", name, "dtype",
                      dtf_dtype_names[value->spec.dtype], "shape", dtf_shape_to_json(&value->spec.shape));
        DTF_AUTO_FREE char *object = json_dumps(event, JSON_COMPACT | JSON_ENSURE_ASCII);
        head = dtf_format("%.*s,\"value\":", (int)strlen(object) - 1, object);
    } else {
        head = dtf_format("%s =%c", name, value->spec.shape.rank > 1 ? '\n' : ' ');
        dtf_make_printable(head);
    }
    console_begin();
    (void)fputs(head, stdout);
    print_value(stdout, value, report->json);
    (void)puts(report->json ? "}" : "");
    console_end();
}

void report_done(const run_report *report, int64_t step) {
    console_settle();
    json_auto_t *event = json_pack("{s:s, s:I}", "event", "done", "step", (json_int_t)step);
    if (report->json)
        print_json(event);
    else if (report->training)
        console_note("done at step %" PRId64 ", after %s", step,
                     dtf_duration_text(dtf_now() - report->started_at).chars);
}
