// What each entry of a checkpoint is to the optimizer that left it: a variable, one of its slots, or a count.
#pragma once

#include "formats/tensorflow/bundle.h"

typedef enum {
    DTF_TF_IS_PLAIN, // a variable, for all that can be told
    DTF_TF_IS_SLOT,
    DTF_TF_IS_GLOBAL_STEP,
    DTF_TF_IS_ITERATIONS, // of a Keras optimizer
    DTF_TF_IS_LOOP_STEP,  // tf.train.Checkpoint(step=...), which scripts start at 0 or at 1
    DTF_TF_IS_BETA1_POWER,
    DTF_TF_IS_BETA2_POWER,
    DTF_TF_IS_BOOKKEEPING, // an optimizer's settings, metrics, the count of saves, and what is no number
} dtf_tf_entry_kind;

typedef struct {
    dtf_tf_entry_kind kind;
    const dtf_tf_entry *of; // a slot's variable, or the beta2 power of a beta1 power; NULL if that cannot be told

    // Of a slot.
    const char *label;  // TensorFlow's word for it: "Adam_1", "_velocities"
    const char *slot;   // dtf's slot of that meaning, or "ema"; or NULL
    bool includes_rate; // it is dtf's times minus the learning rate

    const dtf_tf_entry *power; // of a variable: the beta1 power of its Adam, if the graph shows that
} dtf_tf_entry_role;

// One for each entry, to free(); they borrow from the bundle. `meta`, which may be NULL, is the graph that wrote it,
// and tells what goes by names of the script's own choice.
DTF_NEVER_NULL dtf_tf_entry_role *dtf_tf_find_roles(const dtf_tf_bundle *bundle, const Tf__MetaGraph *meta);

// Whether it is a scalar of a type that counts are kept in. NULL is allowed.
bool dtf_tf_could_count(const dtf_tf_entry *entry);

// TensorFlow 1's label for one of dtf's slots, or NULL. RMSProp numbers its own differently if it is `centered`.
const char *dtf_tf_usual_label(const char *slot, bool centered);
