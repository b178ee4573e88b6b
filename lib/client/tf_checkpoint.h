// A TensorFlow checkpoint as the state of a job: which of its entries are the job's variables, their slots and moving
// averages, and the counts of steps. --init, a model's own checkpoint and the exports all go by this.
#pragma once

#include "client/tf_counts.h"
#include "import/import.h"

// One of dtf's tensors, and where the checkpoint has it.
typedef struct {
    const char *name; // "w", "w/adam_m", "w/ema"
    const char *key;
    const dtf_tf_entry *entry; // NULL for a key that the checkpoint lacks
    float scale;               // TensorFlow's values are dtf's times this
} dtf_tf_link;

typedef DTF_VEC(dtf_tf_link) dtf_tf_links;

typedef struct dtf_tf_checkpoint dtf_tf_checkpoint;

// The file of --init, with the rules of client/renames.h. The job and the models are borrowed.
DTF_MUST_USE dtf_status dtf_tf_checkpoint_open(const char *path, const dtf_job *job, const dtf_models *models,
                                               const char *const *renames, size_t rename_count,
                                               dtf_tf_checkpoint **out);

// A model's own. If it has none, or `model` is NULL or not TensorFlow's, that is one without entries.
DTF_MUST_USE dtf_status dtf_tf_checkpoint_of_model(const dtf_model *model, const dtf_job *job, dtf_tf_checkpoint **out);

void dtf_tf_checkpoint_close(dtf_tf_checkpoint *self); // NULL is allowed

// NULL for one without entries.
const dtf_tf_bundle *dtf_tf_checkpoint_bundle(const dtf_tf_checkpoint *self);

// --- Reading

// All that it offers, each name once: its variables, whether or not the job has them, and the slots and averages that
// the job keeps.
const dtf_tf_links *dtf_tf_checkpoint_tensors(const dtf_tf_checkpoint *self);

// One of those, or NULL.
const dtf_tf_link *dtf_tf_checkpoint_find(const dtf_tf_checkpoint *self, const char *name);

// These give dtf's values. The blocks may come in any order.
DTF_MUST_USE dtf_status dtf_tf_checkpoint_stream(const dtf_tf_checkpoint *self, const dtf_tf_link *tensor,
                                                 dtf_block_fn *take, void *context);
DTF_MUST_USE dtf_status dtf_tf_checkpoint_read(const dtf_tf_checkpoint *self, const dtf_tf_link *tensor, int64_t offset,
                                               int64_t length, void *out);

// False if it does not tell how many updates were made. The count is of its own moments, whoever takes them.
bool dtf_tf_checkpoint_head_start(const dtf_tf_checkpoint *self, dtf_head_start *head_start);

// TensorFlow's words for the slots of the job's variables that it does not offer, with the reason; or NULL. To free().
char *dtf_tf_checkpoint_slots_left(const dtf_tf_checkpoint *self);

// --- Writing

// Where each variable, slot and average of the job belongs, under TensorFlow 1's usual key if there is no entry for it.
// A name comes twice if two entries hold it, and a key once. The list is the checkpoint's.
const dtf_tf_links *dtf_tf_checkpoint_places(const dtf_tf_checkpoint *self);

// Appends what the counters are after `step`. Their keys may be new, and come before a link's. Adam's powers go with
// its moments, so they are left out unless `with_slots`.
void dtf_tf_checkpoint_count(const dtf_tf_checkpoint *self, const dtf_head_start *head_start, int64_t step,
                             bool with_slots, dtf_tf_counters *counters);
