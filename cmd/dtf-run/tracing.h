// --trace: gathers what the tasks record, and writes the file as soon as it is whole.
#pragma once

#include "options.h"
#include "trace/trace.h"

// Off when zeroed.
typedef struct {
    const char *path;
    json_t *submission;
    dtf_trace *trace; // NULL once it is written
    dtf_status status;
} run_tracing;

// Asks for a trace in the submission, which it borrows, if the options want one and the file can be written.
DTF_MUST_USE dtf_status tracing_begin(run_tracing *tracing, const run_options *options, json_t *submission);

void tracing_take_event(run_tracing *tracing, const json_t *event);

// Writes what has come, however the run ended, and frees it.
DTF_MUST_USE dtf_status tracing_end(run_tracing *tracing, bool started);
