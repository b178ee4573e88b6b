// The values that a run starts from: those of its model files, and over them those of --init.
#pragma once

#include "client/tf_checkpoint.h"
#include "client/transfer.h"
#include "import/import.h"

typedef struct dtf_init dtf_init;

// `path` may be NULL. Refuses a file that has none of the job's variables, or one of them with another shape or dtype;
// but one that is looked up may have fewer rows there.
// The job and the models are borrowed. `renames` are the rules of client/renames.h.
DTF_MUST_USE dtf_status dtf_init_open(const char *path, const dtf_job *job, const dtf_models *models,
                                      const char *const *renames, size_t rename_count, dtf_init **init);

// Of what was opened: for a folder of checkpoints, its newest; and without a file, the first model.
const char *dtf_init_path(const dtf_init *init);

// A new one (data/coding.h): that of the file, or else of the first model; NULL if dtf has not written it. In training,
// a file that lacks some variables does not bind the labels, whose layer is taken to be new.
DTF_MUST_USE dtf_status dtf_init_coding(const dtf_init *init, const dtf_models *models, bool training, json_t **coding);

// The file, if it is a TensorFlow checkpoint; else NULL. `init` may be NULL.
const dtf_tf_checkpoint *dtf_init_tf_checkpoint(const dtf_init *init);

// The global step is the file's, or else that of the first model with one. Adam's count goes with the moments that the
// job is given, and is 0 if it is given none.
dtf_head_start dtf_init_head_start(const dtf_init *init);

// NULL is allowed.
void dtf_init_close(dtf_init *init);

// Refuse a file that lacks any of the transfer's variables; or so many that they are over half of the job's bytes. It
// need not have a model's weight that training cannot have changed.
DTF_MUST_USE dtf_status dtf_init_check_whole(const dtf_init *init, const dtf_transfer *transfer);
DTF_MUST_USE dtf_status dtf_init_check_half(const dtf_init *init, const dtf_transfer *transfer);

// Writes every tensor of the transfer that the file or a model has.
DTF_MUST_USE dtf_status dtf_init_send(const dtf_init *init, dtf_transfer *transfer);

// What did not match, and what training takes over from TensorFlow, as a list of sentences. Outside training, the slots
// that the file has are no news.
json_t *dtf_init_notes(const dtf_init *init, const dtf_transfer *transfer, bool training);
