// Which values an exported graph gives.
#pragma once

#include "front/job.h"

typedef struct {
    const char *name;
    dtf_output output;
} dtf_export_output;

typedef struct {
    DTF_VEC(dtf_export_output) list; // no name is there twice
    const char *reason;              // why these, for the user; NULL if the job names them
} dtf_export_outputs;

// The job's own, if it has any. Otherwise the first of these that there is: the predictions as they enter the loss, the
// loss, the `fetch` list, and the nodes that no other reads. The list is freed with free(), even after a failure.
DTF_MUST_USE dtf_status dtf_export_choose_outputs(const dtf_job *job, dtf_arena *arena, dtf_export_outputs *outputs);
