// What a TensorFlow model takes and gives, and the names by which a graph file knows its values.
#pragma once

#include "import/tensorflow/scope.h"

// Sets the reader's `ports`, and the model's inputs and outputs.
DTF_MUST_USE dtf_status dtf_tf_list_ports(dtf_tf_reader *reader);
void dtf_tf_ports_free(struct dtf_tf_ports *ports); // NULL is allowed

// The value of the main graph that a name means, which is without the prefix. Its vertex is NULL if there is none.
dtf_tf_edge dtf_tf_named_edge(const dtf_tf_reader *reader, const char *name);
dtf_tf_edge dtf_tf_keyed_edge(const dtf_tf_reader *reader, const char *key); // among the signature's alone
dtf_tf_edge dtf_tf_probabilities_of(const dtf_tf_reader *reader,
                                    const char *name); // the signature's KEY, for KEY/logits

// The size that the file gives the batch, in the inputs that have been read so far; or 0.
int64_t dtf_tf_fixed_batch(const dtf_tf_reader *reader);

// For dtf_tf_reader.find_input: a node of the graph file, or a new placeholder.
bool dtf_tf_find_input(dtf_tf_place place, dtf_output *input);
