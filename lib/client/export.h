// The file of --export, from the variables that a run hands back.
#pragma once

#include "client/transfer.h"
#include "export/onnx/file.h"
#include "formats/safetensors.h"
#include "front/job.h"

// An export that a lost task has cut short. A pipe cannot take its bytes back, so the next try goes on from there.
typedef struct {
    dtf_safetensors_writer *safetensors; // one of these two
    dtf_export_file *onnx;
    dtf_export_model *model;
    DTF_VEC(dtf_phrase) checksums; // of the chunks that it has had
} dtf_export_progress;

void dtf_export_progress_clear(dtf_export_progress *progress);

// For a name that ends in .onnx, writes the job's inference graph with its variables, or their moving averages. For any
// other, all of the transfer's tensors as one safetensors file. A value that is not finite is DTF_NOT_FINITE and leaves
// the older file, unless it is in a variable that nothing in the job can have changed.
DTF_MUST_USE dtf_status dtf_export(dtf_transfer *transfer, const dtf_job *job, const char *path,
                                   dtf_export_progress *progress);

// --- For every format

// By node id, and freed with free(). Any other variable is as it began, so an infinity in it is meant, as in a mask.
bool *dtf_find_changing_variables(const dtf_job *job);

// As dtf_transfer_read, for a flattened table too. What may change must be finite.
DTF_MUST_USE dtf_status dtf_export_read(dtf_transfer *transfer, const dtf_job *job, const bool *may_change,
                                        const dtf_remote_tensor *tensor, int64_t offset, int64_t length, void *out);
