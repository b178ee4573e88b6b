// A TensorFlow checkpoint as the state of a job: which of its entries are the job's variables, their slots and moving
// averages, and the counts of steps. --init, a model's own checkpoint and the exports all go by this.
#pragma once

#include "formats/tensorflow/bundle.h"
#include "import/import.h"
#include "ops/optimizer.h"

// One of dtf's tensors, and where the checkpoint has it.
typedef struct {
    const char *name; // "w", "w/adam_m", "w/ema"
    const char *key;
    const dtf_tf_entry *entry; // NULL for a key that the checkpoint lacks
    float scale;               // TensorFlow's values are dtf's times this
} dtf_tf_link;

typedef DTF_VEC(dtf_tf_link) dtf_tf_links;

// A global step, a Keras optimizer's iterations, or one of Adam's powers of beta: a scalar.
typedef struct {
    const char *key;
    dtf_dtype dtype; // float32, int32 or int64
    double value;
} dtf_tf_counter;

typedef DTF_VEC(dtf_tf_counter) dtf_tf_counters;

typedef struct dtf_tf_checkpoint dtf_tf_checkpoint;

// The file of --init, with the rules of client/renames.h. The job and the models are borrowed.
DTF_MUST_USE dtf_status dtf_tf_checkpoint_open(const char *path, const dtf_job *job, const dtf_models *models,
                                               const char *const *renames, size_t rename_count,
                                               dtf_tf_checkpoint **checkpoint);

// A model's own. If it has none, or `model` is NULL or not TensorFlow's, that is one without entries.
DTF_MUST_USE dtf_status dtf_tf_checkpoint_of_model(const dtf_model *model, const dtf_job *job,
                                                   dtf_tf_checkpoint **checkpoint);

void dtf_tf_checkpoint_close(dtf_tf_checkpoint *checkpoint); // NULL is allowed

// NULL for one without entries.
const dtf_tf_bundle *dtf_tf_checkpoint_bundle(const dtf_tf_checkpoint *checkpoint);

// --- Writing

// Where each variable, slot and average of the job belongs, under TensorFlow 1's usual key if there is no entry for it.
// A name comes twice if two entries hold it, and a key once. The list is the checkpoint's.
const dtf_tf_links *dtf_tf_checkpoint_places(const dtf_tf_checkpoint *checkpoint);

// Appends what the counters are after `step`. Their keys may be new, and come before a link's. Adam's powers go with
// its moments, so they are left out unless `with_slots`.
void dtf_tf_checkpoint_count(const dtf_tf_checkpoint *checkpoint, const dtf_head_start *head_start, int64_t step,
                             bool with_slots, dtf_tf_counters *counters);
