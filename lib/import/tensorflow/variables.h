// The variables of a TensorFlow model: what they are for, their names, and where its checkpoint has them.
#pragma once

#include "formats/tensorflow/bundle.h"
#include "import/tensorflow/uses.h"

typedef enum {
    DTF_TF_WEIGHT,
    DTF_TF_GLOBAL_STEP, // of a graph that TensorFlow 1 built; a weight too, if the model reads it
    DTF_TF_STATE,       // of an optimizer, or of a Keras metric: slots, beta powers, counts, a learning rate
    DTF_TF_LOCAL,       // that the graph assigns to and does not save, as tf.metrics does
    DTF_TF_UNUSABLE,    // dtf cannot hold it
    DTF_TF_LOST,        // its checkpoint lacks it, or has another shape for it
} dtf_tf_role;

typedef struct dtf_tf_variable dtf_tf_variable;

// A node that holds a variable, or a box of a partitioned one.
typedef struct {
    dtf_tf_variable *variable;
    const dtf_tf_vertex *vertex;
    int64_t start[DTF_MAX_RANK];
    dtf_shape shape;
    const dtf_tf_vertex *initializer; // the assignment of its first value; or NULL
} dtf_tf_part;

struct dtf_tf_variable {
    const char *name; // without the prefix, and like no other's
    dtf_tf_role role;
    const char *trouble; // why it is unusable or lost
    int type;            // TensorFlow's
    dtf_spec spec;
    bool trainable;      // by the file
    bool is_local;       // so the file means it to start from its initializer
    bool is_metric;      // a running total of tf.metrics
    bool is_needed;      // as import/tensorflow/uses.h has it
    bool is_assigned;    // likewise
    bool is_passed_over; // likewise, in all its nodes; and the script trains another

    // Under which the file's Saver keeps it, or NULL if that leaves it out. Keras 3 keeps a copy under a second one.
    const char *key, *second_key;
    const dtf_tf_entry *entry; // NULL unless the model's checkpoint has it

    DTF_VEC(dtf_tf_part *) parts; // ordered by where they start; one, unless it is partitioned
    bool partitioned;

    dtf_weight *weight; // or NULL
    json_t *init;       // of its Variable; or NULL

    // While the model is read: its Variable, and what the file's nodes read of it. A local one has only its first
    // value.
    dtf_output node, value;
};

typedef struct dtf_tf_variables {
    dtf_tf_bundle *checkpoint; // NULL if there is none
    DTF_VEC(dtf_tf_variable *) all;
    dtf_map by_name;
    dtf_int_map parts;                    // by the address of their vertices
    DTF_VEC(dtf_tf_variable *) constants; // the large ones, which are held like variables
    bool says_trainable;                  // the file has the collections or the objects that do
} dtf_tf_variables;

// Sets the model's `variables`, which must be freed even after a failure. None has a weight yet.
DTF_MUST_USE dtf_status dtf_tf_list_variables(dtf_model *model, const dtf_tf_uses *uses);
void dtf_tf_variables_free(dtf_tf_variables *variables); // NULL is allowed

// `wanted`, or that with a number, so that no variable and no input or output has it.
const char *dtf_tf_claim_name(dtf_model *model, const char *wanted, dtf_tf_variable *variable);
