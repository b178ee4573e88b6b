// What a run hands back: exported variables, predictions and fetched values.
#pragma once

#include "client/transfer.h"
#include "formats/safetensors.h"
#include "front/job.h"

// An export that a lost task has cut short. A pipe cannot take its bytes back, so the next try goes on from there.
typedef struct {
    dtf_safetensors_writer *writer;
    DTF_VEC(dtf_phrase) checksums; // of the chunks that it has had
} dtf_export_progress;

void dtf_export_progress_clear(dtf_export_progress *progress);

// Writes all of the transfer's tensors as one safetensors file. A value that is not finite is DTF_FAILED and leaves
// the older file, unless it is in a variable that nothing in the job can have changed.
DTF_MUST_USE dtf_status dtf_export(dtf_transfer *transfer, const dtf_job *job, const char *path,
                                   dtf_export_progress *progress);

// Reads one tensor whole. `value->data` is freed with free().
DTF_MUST_USE dtf_status dtf_fetch(dtf_transfer *transfer, const dtf_remote_tensor *tensor, dtf_tensor *value);

// A file of predictions, which appears when its last row has been written.
typedef struct dtf_predictions dtf_predictions;

// The nodes' columns go side by side. Refuses a path that ends in neither .npy nor .csv, several nodes for a .npy, and
// a node that the job lacks or that is given twice. The arguments are borrowed.
DTF_MUST_USE dtf_status dtf_predictions_new(const char *path, const dtf_job *job, const char *const *nodes,
                                            size_t count, dtf_predictions **predictions);

// Takes the rows of a transfer that it does not have yet.
DTF_MUST_USE dtf_status dtf_predictions_add(dtf_predictions *predictions, dtf_transfer *transfer);

// The rows in the finished file, or -1 before that.
int64_t dtf_predictions_written(const dtf_predictions *predictions);

// NULL is allowed.
void dtf_predictions_free(dtf_predictions *predictions);
