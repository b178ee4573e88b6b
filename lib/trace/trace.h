// Joins the recordings of a run's tasks on one clock, and makes a Chrome trace or a profile of them.
#pragma once

#include "base/json.h"

typedef struct dtf_trace dtf_trace;

dtf_trace *dtf_trace_new(void);
void dtf_trace_free(dtf_trace *trace); // NULL is allowed
void dtf_trace_free_at(dtf_trace **trace);

// Takes a piece of a task's tape, as dtf-protocol(7) describes it. What it has already is skipped.
DTF_MUST_USE dtf_status dtf_trace_add(dtf_trace *trace, const json_t *piece);

// After either of these, no piece may be added. The profile is that of dtf-inspect(1), without its verdict.
json_t *dtf_trace_profile(dtf_trace *trace);
DTF_MUST_USE dtf_status dtf_trace_write(dtf_trace *trace, const json_t *profile, const char *path);

// The profile that dtf_trace_write put in a file.
DTF_MUST_USE dtf_status dtf_trace_read_profile(const char *path, json_t **profile);

// {"cause", "task", "finding", "advice", "notes"}, or NULL if the profile holds no step.
json_t *dtf_profile_verdict(const json_t *profile);

dtf_phrase dtf_step_time_text(double seconds); // "12.5 us", "840 ms"
