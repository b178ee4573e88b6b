// What a run hands back: predictions and fetched values.
#pragma once

#include "client/transfer.h"
#include "front/job.h"

// Reads one tensor whole. `value->data` is freed with free().
DTF_MUST_USE dtf_status dtf_fetch(dtf_transfer *transfer, const dtf_remote_tensor *tensor, dtf_tensor *value);

// A file of predictions, which appears when its last row has been written.
typedef struct dtf_predictions dtf_predictions;

// The nodes' columns go side by side, after those that are `carried`: a list of names, or NULL. Refuses a path of no
// format that can hold them, a node that the job lacks, and a name that is given twice. The arguments are borrowed.
DTF_MUST_USE dtf_status dtf_predictions_new(const char *path, const dtf_job *job, const char *const *nodes,
                                            size_t count, json_t *carried, dtf_predictions **predictions);

// Takes the rows of a transfer that it does not have yet.
DTF_MUST_USE dtf_status dtf_predictions_add(dtf_predictions *predictions, dtf_transfer *transfer);

// The rows in the finished file, or -1 before that.
int64_t dtf_predictions_written(const dtf_predictions *predictions);

// NULL is allowed.
void dtf_predictions_free(dtf_predictions *predictions);
