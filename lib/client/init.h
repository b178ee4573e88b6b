// The values that a run starts from: a safetensors file, or a checkpoint for a warm start.
#pragma once

#include "client/transfer.h"
#include "front/job.h"

typedef struct dtf_init dtf_init;

// Refuses a file that has none of the job's variables, or one of them with another shape or dtype. The job is borrowed.
DTF_MUST_USE dtf_status dtf_init_open(const char *path, const dtf_job *job, dtf_init **init);

// NULL is allowed.
void dtf_init_close(dtf_init *init);

// Writes every tensor of the transfer that the file has.
DTF_MUST_USE dtf_status dtf_init_send(const dtf_init *init, dtf_transfer *transfer);

// What did not match, as a list of sentences. Outside training, the slots that the file has are no news.
json_t *dtf_init_notes(const dtf_init *init, const dtf_transfer *transfer, bool training);
