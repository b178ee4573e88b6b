// The variables of a TensorFlow model, and which of them are its weights.
#pragma once

#include "formats/tensorflow/bundle.h"
#include "import/tensorflow/scope.h"

typedef enum {
    DTF_TF_WEIGHT,      // only these are among the model's weights
    DTF_TF_GLOBAL_STEP, // of a graph that TensorFlow 1 built
    DTF_TF_STATE,       // of an optimizer, or of a Keras metric: slots, beta powers, counts, a learning rate
    DTF_TF_LOCAL,       // that the graph assigns to and does not save, as tf.metrics does
    DTF_TF_UNUSABLE,    // see `trouble`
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
    const char *trouble;
    int type; // TensorFlow's
    dtf_spec spec;
    bool trainable;   // by the file
    bool is_assigned; // by a node other than its initializer and the Saver's

    // Under which the file's Saver keeps it, or NULL if that leaves it out. Keras 3 keeps a copy under a second one.
    const char *key, *second_key;
    const dtf_tf_entry *entry; // NULL unless the model's checkpoint has it

    DTF_VEC(dtf_tf_part *) parts; // ordered by where they start; one, unless it is partitioned
    bool partitioned;

    dtf_weight *weight;
    dtf_output node, value; // while the model is read: its Variable, and what the file's nodes read of it
};

typedef struct dtf_tf_variables {
    dtf_tf_bundle *checkpoint; // NULL if there is none
    DTF_VEC(dtf_tf_variable *) all;
    dtf_map by_name;
    dtf_int_map parts; // by the address of their vertices
} dtf_tf_variables;

DTF_MUST_USE dtf_status dtf_tf_list_weights(dtf_model *model);
void dtf_tf_variables_free(dtf_tf_variables *variables); // NULL is allowed

// Gives the graph a Variable for each weight.
DTF_MUST_USE dtf_status dtf_tf_add_variables(dtf_tf_reader *reader);

// The Variable of the weight with that name, which is without the prefix; or "none".
dtf_output dtf_tf_find_variable(const dtf_tf_reader *reader, const char *name);

// The kinds of the values that stand for a part. A handle has no tensor. A reference, or what is read from a handle,
// has the part's. The part is always a weight's: the node of any other variable is refused.
extern const dtf_tf_kind dtf_tf_handle, dtf_tf_reference;

// NULL for any other value.
static inline const dtf_tf_part *dtf_tf_part_of(dtf_tf_value value) {
    return value.kind == &dtf_tf_handle || value.kind == &dtf_tf_reference ? value.object : NULL;
}
