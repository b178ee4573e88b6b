// The parts of dtf_job_parse. Each fills its own members of the job, from a section that may be NULL.
#pragma once

#include "front/job.h"

DTF_MUST_USE dtf_status dtf_job_parse_nodes(dtf_job *job, json_t *nodes, json_t *imported);
DTF_MUST_USE dtf_status dtf_job_parse_config(dtf_job *job, json_t *section);

// Both come after the nodes and the data, and eval comes after train.
DTF_MUST_USE dtf_status dtf_job_parse_train(dtf_job *job, json_t *section);
DTF_MUST_USE dtf_status dtf_job_parse_eval(dtf_job *job, json_t *section);

// Once the optimizers are read: each glob must give its optimizer a variable.
DTF_MUST_USE dtf_status dtf_job_check_globs(const dtf_job *job);
