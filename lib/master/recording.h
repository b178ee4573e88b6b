// Having the tasks record a run: a range of steps for the client's trace, or a moment for a profile.
#pragma once

#include "master/driver.h"

// Once an attempt's tasks are registered and its step is settled. It does nothing unless the client wants a trace.
DTF_MUST_USE dtf_status dtf_tracing_begin(dtf_driver *driver);

// From a poll. It goes on to the client.
void dtf_tracing_take_piece(dtf_driver *driver, dtf_member *member, const dtf_tape_reply *reply);

// Fetches the rest, before the tasks drop the run.
void dtf_tracing_end(dtf_driver *driver);

// Records for that long on every task that has the run. Gives a dtf_sample_reply.
DTF_MUST_USE dtf_status dtf_sample_run(dtf_run *run, dtf_roster *roster, double seconds, json_t **sample);
