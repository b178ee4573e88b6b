// A graph without a signature does not say what its model is. This tells it from the script's gradients, optimizer,
// summaries and Saver, for listings and hints alone: a run reads what it names.
#pragma once

#include "import/tensorflow/body.h"

typedef struct {
    bool *is_model;                         // by vertex: an output, or a value that one needs
    bool *is_loss;                          // by vertex: the script takes its gradient, and it is an output too
    DTF_VEC(const dtf_tf_vertex *) outputs; // that follow from the data, and that only the script's machinery reads
} dtf_tf_ends;

dtf_tf_ends dtf_tf_find_ends(const dtf_tf_body *graph);
void dtf_tf_ends_free(dtf_tf_ends *ends);

// By vertex, to free(): whether it is of the gradients or an optimizer, or reads or waits for what is.
bool *dtf_tf_find_trainers(const dtf_tf_body *graph);
