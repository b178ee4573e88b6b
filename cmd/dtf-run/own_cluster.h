// The clusters that dtf-run starts for itself. Each leaves the session connected to its master.
#pragma once

#include "session.h"

// One worker, which is also the master, in this process.
DTF_MUST_USE dtf_status start_in_process(run_session *session);

// --ps N --workers N.
DTF_MUST_USE dtf_status start_local_tasks(run_session *session);

// --threads, or else an even share of the cores.
int threads_for_one_of(const run_options *options, int sharers);
