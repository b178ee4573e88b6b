// A variable that is looked up by id may be given more rows, and keep the values of those that it had.
#pragma once

#include "front/job.h"

// True if `now` is `earlier` with more rows, and the job looks up the variable of that name.
bool dtf_job_variable_has_grown(const dtf_job *job, const char *variable, const dtf_spec *earlier, const dtf_spec *now);
