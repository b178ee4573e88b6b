// The entries of a checkpoint that is exported: the run's tensors and counts, and what is carried over.
#pragma once

#include "client/tf_checkpoint.h"
#include "client/transfer.h"
#include "import/tensorflow/model.h"

typedef struct {
    const dtf_job *job;
    bool *may_change;  // see client/export.h
    dtf_map constants; // the names of the weights that TensorFlow has in its graph

    const dtf_tf_checkpoint *form;  // whose keys, types and slices it has
    const dtf_tf_checkpoint *newer; // NULL, or that of --init if it is not the form, and has values to carry over
    const dtf_tf_model *meta;       // NULL, or the MetaGraph whose Saver is to restore it
    bool is_served;                 // a SavedModel's: it has no new key, and moving averages replace their variables
} dtf_tf_contents;

// Whether the MetaGraph's Saver would restore a checkpoint of that form, and get each weight from it.
bool dtf_tf_suits_saver(const dtf_tf_checkpoint *form, const dtf_tf_model *meta);

// How many keys of the MetaGraph's Saver get no values, and the first of them.
size_t dtf_tf_contents_lacking(const dtf_tf_contents *self, const char **first);

// Reads what is only carried over, whose damage would otherwise show after the training.
DTF_MUST_USE dtf_status dtf_tf_contents_verify(const dtf_tf_contents *self);

DTF_MUST_USE dtf_status dtf_tf_contents_write(const dtf_tf_contents *self, dtf_transfer *transfer, const char *prefix);
