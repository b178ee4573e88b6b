// What a TensorFlow file does with the nodes of its main graph, found without translating any.
#pragma once

#include "import/tensorflow/model.h"

typedef struct {
    bool is_needed; // by an output or by `update_ops`

    // Of a variable's node, through the functions that get its handle too.
    bool is_assigned;                 // but for `initializer` and a Saver
    bool is_updated;                  // likewise, by a call that is needed
    bool is_applied;                  // an optimizer's op takes it
    bool is_passed_over;              // the script's gradients follow from it, and change only other variables
    const dtf_tf_vertex *initializer; // the assignment that TensorFlow names after it
    dtf_tf_edge restored;             // the output of a RestoreV2 that the file's own Saver gives it
} dtf_tf_use;

typedef struct {
    dtf_tf_use *of;                      // by vertex
    DTF_VEC(const dtf_tf_body *) called; // by what is needed
} dtf_tf_uses;

dtf_tf_uses dtf_tf_find_uses(const dtf_tf_model *model);
void dtf_tf_uses_free(dtf_tf_uses *uses);

bool dtf_tf_is_variable(const dtf_tf_vertex *vertex);

// Other than through an iterator or a queue.
bool dtf_tf_follows_from_variable(const dtf_tf_body *graph, const dtf_tf_vertex *vertex);

// Of an input of a node, seen through identities and the entries of conditions and loops. Its vertex is NULL if the
// node has no such input.
dtf_tf_edge dtf_tf_passed_from(const dtf_tf_vertex *vertex, int input);

// The value of a Const; or NULL.
const Tf__Tensor *dtf_tf_tensor_of(const dtf_tf_vertex *vertex);
