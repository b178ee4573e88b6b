// What tf.nn.embedding_lookup spells out: a Gather, or for several tables a Gather of each that are then stitched.
#pragma once

#include "import/tensorflow/variable.h"

typedef struct {
    dtf_tf_place ids; // not yet worked out
    int count;
    dtf_tf_value *tables;
    bool by_remainder;   // the strategy "mod"; else "div"
    int64_t base, extra; // the first `extra` tables have one row more than `base`
} dtf_tf_lookup;

// False if the node at that place is no such lookup. The result lasts as long as the reader.
bool dtf_tf_match_lookup(dtf_tf_node *node, dtf_tf_place place, dtf_tf_lookup *lookup);

// As SumRows of ops/bag.h, but with a mask of bools.
dtf_output dtf_tf_sum_rows(dtf_tf_node *node, const dtf_tf_lookup *lookup, dtf_output ids, dtf_output mask,
                           dtf_output weights);

// Where an input of the node at that place comes from, if that is one of the ops; else nowhere.
dtf_tf_place dtf_tf_made_by(dtf_tf_place place, int input, const char *ops);

// Whether the Gather at that place, which may be nowhere, takes plain rows.
bool dtf_tf_takes_rows(dtf_tf_node *node, dtf_tf_place gather);

// Whether that input is this number. The caller sees to it that working it out can do no harm.
bool dtf_tf_input_is(dtf_tf_node *node, dtf_tf_place place, int input, double number);

static inline bool dtf_tf_is_same_place(dtf_tf_place a, dtf_tf_place b) {
    return a.vertex && a.scope == b.scope && a.vertex == b.vertex && a.port == b.port;
}
