// --carry: columns of the input pass through a prediction as the bytes of one more placeholder.
#pragma once

#include "front/job.h"

#define DTF_CARRY_PLACEHOLDER "--carry"

// A new document: the job's, with that placeholder and its source. The columns are read from the first table among the
// sources that the predicted nodes need, or else among the others. `has_input` says that --input replaces its path.
DTF_MUST_USE dtf_status dtf_job_document_carrying(const dtf_job *job, const char *const *nodes, size_t node_count,
                                                  json_t *columns, bool has_input, json_t **document);
