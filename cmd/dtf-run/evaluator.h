// TF_CONFIG's evaluator: it evaluates each checkpoint that appears, and ends well only once it has the chief's last.
#pragma once

#include "session.h"

// Equal in two folders only if they have the same checkpoint of that step. Empty if there is none, or `dir` is NULL.
dtf_phrase checkpoint_fingerprint(const char *dir, int64_t step);

// Gives the exit code.
int run_evaluator(run_session *session, const char *chief_address, const char *name);
