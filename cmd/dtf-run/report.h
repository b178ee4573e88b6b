// A run's events, printed as JSON or for a person.
#pragma once

#include <jansson.h>

#include "ir/tensor.h"
#include "progress.h"

// Zeroed but for the first three members.
typedef struct {
    bool json;
    bool detached;    // the start is printed as the run's id
    const char *init; // --init, the model's file, or NULL
    bool init_is_model;

    bool started, training;
    int64_t last_step;
    double started_at;
    int64_t timed_step; // the pace is measured from here
    double timed_at;
    progress_line progress;
} run_report;

void report_event(run_report *report, json_t *event);
void report_fetch(const run_report *report, const char *name, const dtf_tensor *value);
void report_done(const run_report *report, int64_t step);
