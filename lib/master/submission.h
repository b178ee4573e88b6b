// What a client asks of a run: the body of POST /v1/runs, checked.
#pragma once

#include "lower/compile.h"

// Strings and JSON values are borrowed from `body`. A string that was not given is NULL.
typedef struct {
    json_t *body;
    const char *run, *graph_name;
    json_t *graph;
    dtf_action action;

    bool resume;  // an earlier master had the run
    int64_t step; // the last that the client heard of from that one

    json_t *fetch, *targets, *feeds, *predict;
    int64_t repeat;
    const char *input;

    const char *data_dir, *cache_dir;
    const char *checkpoint_dir, *checkpoint_label; // absolute, and as the user typed it
    int64_t checkpoint_steps, keep;
    double checkpoint_seconds;
    bool continues; // from the checkpoint, even on other data
    const char *init;
    bool export;

    int64_t log_every;
    int64_t trace_first, trace_steps; // from the run's first step if 0; none if 0
    bool summarize;                   // the events are to have the graph and histograms
    const char *logdir;               // where the master is to write them, for want of a client
    double timeout;
    bool detach;
} dtf_submission;

// On success it holds a reference to `body`, which the caller gives up when done with it.
DTF_MUST_USE dtf_status dtf_submission_parse(json_t *body, dtf_submission *submission);
