#include "board/board.h"

#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/json.h"
#include "base/memory.h"
#include "board/event_file.h"

// What is in the folder may be of any step.
#define UNKNOWN_STEP INT64_MAX

// One of TensorBoard's "runs".
typedef struct {
    char *folder;
    dtf_event_file file;
    int64_t scalar_step, histogram_step; // the newest that it may have
    bool restarted;                      // the file has said where its steps begin
} series;

struct dtf_board {
    series main, eval;
    bool training, late, has_graph, failed;
};

static series new_series(const char *folder, const char *name) {
    return (series){.folder = name ? dtf_path_join(folder, name) : dtf_strdup(folder),
                    .scalar_step = UNKNOWN_STEP,
                    .histogram_step = UNKNOWN_STEP};
}

dtf_status dtf_board_open(const char *folder, const char *action, bool late, dtf_board **out) {
    bool evaluating = strcmp(action, "eval") == 0;
    dtf_board *board = DTF_NEW(dtf_board);
    *board = (dtf_board){.main = new_series(folder, NULL),
                         .eval = new_series(folder, evaluating ? "evaluator" : "eval"),
                         .training = strcmp(action, "train") == 0,
                         .late = late,
                         .has_graph = evaluating};
    dtf_status status = dtf_event_folder_check(evaluating ? board->eval.folder : board->main.folder);
    if (status)
        dtf_board_close(board);
    *out = status ? NULL : board;
    return status;
}

void dtf_board_close(dtf_board *board) {
    if (!board)
        return;
    dtf_event_file_close(&board->main.file);
    dtf_event_file_close(&board->eval.file);
    free(board->main.folder);
    free(board->eval.folder);
    free(board);
}

// --- Going back

static dtf_status open_file(series *self) {
    return self->file.path ? DTF_OK : dtf_event_file_open(self->folder, &self->file);
}

static dtf_status forget_from(series *self, int64_t step) {
    DTF_TRY(open_file(self));
    self->restarted = true;
    self->scalar_step = DTF_MIN(self->scalar_step, step - 1);
    self->histogram_step = DTF_MIN(self->histogram_step, step - 1);
    return dtf_event_file_restart(&self->file, step);
}

// The model is as it was after `step`, so whatever was written of later steps never happened.
static dtf_status go_on_from(dtf_board *board, int64_t step) {
    int64_t first_void = step > 0 && step < INT64_MAX ? step + 1 : step;
    DTF_TRY(forget_from(&board->main, first_void));
    return access(board->eval.folder, F_OK) == 0 ? forget_from(&board->eval, first_void) : DTF_OK;
}

// --- Summaries

static dtf_status write_summary(series *self, const json_t *event, const dtf_text *summary) {
    return dtf_event_file_add_summary(&self->file, (double)dtf_json_int_at(event, "_milliseconds") / 1000,
                                      dtf_json_int_at(event, "step"), summary);
}

static dtf_status write_scalars(series *self, const json_t *event, const dtf_text *summary) {
    int64_t step = dtf_json_int_at(event, "step");
    if (step <= self->scalar_step)
        DTF_TRY(forget_from(self, step));
    self->scalar_step = step;
    return write_summary(self, event, summary);
}

static void add_if_present(dtf_text *summary, const char *tag, const json_t *value) {
    if (value)
        dtf_summary_add_scalar(summary, tag, dtf_json_real_value(value));
}

// A metric keeps its name, so that TensorBoard draws its training and its evaluation in one chart.
static void add_metrics(dtf_text *summary, json_t *event) {
    const char *name;
    json_t *value;
    json_object_foreach (json_object_get(event, "metrics"), name, value) {
        bool taken = (strcmp(name, "loss") == 0 || strcmp(name, "learning_rate") == 0) && json_object_get(event, name);
        DTF_AUTO_FREE char *tag = dtf_format("%s%s", taken ? "metrics/" : "", name);
        add_if_present(summary, tag, value);
    }
}

static void add_learning_rates(dtf_text *summary, const json_t *rates) {
    if (!json_is_array(rates))
        add_if_present(summary, "learning_rate", rates);
    for (size_t i = 0; i < json_array_size(rates); i++) {
        DTF_AUTO_FREE char *tag = dtf_format("learning_rate/%zu", i);
        add_if_present(summary, tag, json_array_get(rates, i));
    }
}

static dtf_status take_step(dtf_board *board, json_t *event) {
    DTF_AUTO_FREE dtf_text summary = {0};
    add_if_present(&summary, "loss", json_object_get(event, "loss"));
    add_metrics(&summary, event);
    add_learning_rates(&summary, json_object_get(event, "learning_rate"));
    add_if_present(&summary, "speed/examples_per_second", json_object_get(event, "examples_per_second"));
    add_if_present(&summary, "speed/steps_per_second", json_object_get(event, "steps_per_second"));
    add_if_present(&summary, "gradients/dropped", json_object_get(event, "dropped"));
    add_if_present(&summary, "gradients/mean_staleness", json_object_get(json_object_get(event, "staleness"), "mean"));
    add_if_present(&summary, "gradients/max_staleness", json_object_get(json_object_get(event, "staleness"), "max"));
    return write_scalars(&board->main, event, &summary);
}

static dtf_status take_eval(dtf_board *board, json_t *event) {
    DTF_AUTO_FREE dtf_text summary = {0};
    add_metrics(&summary, event);
    return write_scalars(&board->eval, event, &summary);
}

static dtf_status take_histograms(dtf_board *board, json_t *event) {
    int64_t step = dtf_json_int_at(event, "step");
    if (!board->main.restarted)
        DTF_TRY(forget_from(&board->main, step));
    if (step <= board->main.histogram_step)
        return DTF_OK;
    board->main.histogram_step = step;
    DTF_AUTO_FREE dtf_text summary = {0};
    const char *name;
    json_t *value;
    json_object_foreach (json_object_get(event, "variables"), name, value) {
        dtf_histogram histogram = dtf_histogram_from_json(value);
        DTF_AUTO_FREE char *tag = dtf_format("variables/%s", name);
        if (histogram.count > 0)
            dtf_summary_add_histogram(&summary, tag, &histogram);
    }
    return write_summary(&board->main, event, &summary);
}

// --- The graph

json_t *dtf_board_graph_event(const json_t *placement) {
    json_t *nodes = json_array(), *node;
    size_t i;
    json_array_foreach (json_object_get(placement, "nodes"), i, node) {
        const char *kind = dtf_json_string_at(node, "kind");
        if (strcmp(kind, "user") == 0 || strcmp(kind, "variable") == 0)
            json_array_append(nodes, node);
    }
    return json_pack("{s:s, s:o}", "event", "_graph", "nodes", nodes);
}

static dtf_status take_graph(dtf_board *board, const json_t *event) {
    if (board->has_graph)
        return DTF_OK;
    board->has_graph = true;
    DTF_AUTO_FREE dtf_text graph = {0};
    size_t i;
    const json_t *node;
    json_array_foreach (json_object_get(event, "nodes"), i, node)
        dtf_graph_def_add_node(&graph, dtf_json_string_at(node, "name"), dtf_json_string_at(node, "op"),
                               dtf_json_string_at(node, "device"), json_object_get(node, "inputs"));
    DTF_TRY(open_file(&board->main));
    return dtf_event_file_add_graph(&board->main.file, &graph);
}

static dtf_status take(dtf_board *board, json_t *event) {
    const char *kind = dtf_json_string_at(event, "event");
    if (strcmp(kind, "_graph") == 0)
        return take_graph(board, event);
    if (strcmp(kind, "eval") == 0)
        return take_eval(board, event);
    if (!board->training)
        return DTF_OK;
    if (strcmp(kind, "step") == 0)
        return take_step(board, event);
    if (strcmp(kind, "_histograms") == 0)
        return take_histograms(board, event);
    // One who comes late must keep what an earlier watcher wrote of the events that are gone.
    if (strcmp(kind, "recovered") == 0 || (strcmp(kind, "start") == 0 && !board->late))
        return go_on_from(board, dtf_json_int_at(event, "step"));
    return DTF_OK;
}

dtf_status dtf_board_take(dtf_board *board, json_t *event) {
    dtf_status status = board->failed ? DTF_OK : take(board, event);
    board->failed |= status != DTF_OK;
    return dtf_context(status, "nothing more is written for TensorBoard");
}
