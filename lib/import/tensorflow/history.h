// The writes to variables that come before a node, by its inputs and control inputs, and through calls.
#pragma once

#include "import/tensorflow/condition.h"
#include "import/tensorflow/weights.h"

// One run of an op that changes a variable.
typedef struct {
    dtf_tf_place place;
    int64_t order;           // above that of each that it waits for
    const dtf_tf_part *part; // NULL if its target is none of the file's variables

    // For import/tensorflow/assignment.c.
    bool is_read, failed, adds;
    dtf_tf_occasion occasion;
    dtf_output operand;
} dtf_tf_write;

typedef struct dtf_tf_history {
    size_t count;
    dtf_tf_write *writes[]; // in their order
} dtf_tf_history;

// None is NULL. Those in a branch are among them, whether it runs or not. Initializers are not.
const dtf_tf_history *dtf_tf_history_before(dtf_tf_place node);
const dtf_tf_history *dtf_tf_history_after(dtf_tf_place wanted); // with its own
const dtf_tf_history *dtf_tf_join_histories(dtf_tf_reader *reader, const dtf_tf_history *a, const dtf_tf_history *b);

extern const dtf_tf_history dtf_tf_no_history;
