// What a client asks of a run: the body of POST /v1/runs.
#pragma once

#include "protocol/notes.h"

// A string that was not given is NULL.
typedef struct {
    const char *run, *graph_name;
    json_t *graph; // NULL some time after the run has ended
    dtf_action action;

    // What the client has heard, if the run was submitted before.
    bool resume;
    int64_t step, parts_done;
    int64_t evaluated_step;   // or -1
    const dtf_origin *origin; // NULL before the run has started

    json_t *fetch, *targets, *feeds, *predict;
    int64_t repeat;
    const char *input;

    const char *data_dir, *cache_dir;
    const char *checkpoint_dir, *checkpoint_label; // absolute, and as the user typed it
    int64_t checkpoint_steps, keep;
    double checkpoint_seconds;
    double rolling_seconds; // between the checkpoints that nobody asked for, if they are cheap
    bool continues;         // from the checkpoint, even on other data
    bool newest;            // a run that does not train takes that checkpoint, whatever eval.best says
    const char *init;
    json_t *coding;            // of that file; see data/coding.h
    dtf_head_start head_start; // likewise
    bool export, export_slots; // the second adds the optimizers' slots to it

    int64_t log_every;
    int64_t trace_first, trace_steps; // from the run's first step if 0; none if 0
    bool summarize;                   // the events are to have the graph and histograms
    const char *logdir;               // where the master is to write them, for want of a client
    double timeout;
    bool detach;
} dtf_submission;
DTF_MESSAGE(dtf_submission)

// Reads one, and checks what its table cannot say.
DTF_MUST_USE dtf_status dtf_submission_parse(json_t *body, dtf_submission **submission);

// An id becomes part of routes and of folder names.
DTF_MUST_USE dtf_status dtf_check_run_id(const char *id);
