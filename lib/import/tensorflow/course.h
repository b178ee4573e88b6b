// What the edges of a body say about when its nodes run: under which conditions, and after which writes to variables.
#pragma once

#include "import/tensorflow/scope.h"

// A branch of one of TensorFlow 1's conditions: the output of a Switch that a node follows from.
typedef struct dtf_tf_guard {
    dtf_tf_edge taken;
    const struct dtf_tf_guard *outer;
    int depth; // from 1
} dtf_tf_guard;

typedef struct {
    const dtf_tf_guard *guard; // the innermost; or NULL
    int loops;                 // of TensorFlow 1, around it
    bool optimizes;            // it follows from the file's own gradients or optimizer
    bool writes;               // to a variable, itself or in its functions, unless it optimizes
    bool follows_write;        // or writes, by inputs of either kind
} dtf_tf_step;

typedef struct {
    dtf_tf_step *steps; // by vertex
    bool writes;
} dtf_tf_course;

const dtf_tf_course *dtf_tf_course_of(dtf_tf_reader *reader, const dtf_tf_body *body);

static inline const dtf_tf_step *dtf_tf_step_at(dtf_tf_place node) {
    return &dtf_tf_course_of(node.scope->reader, node.scope->body)->steps[node.vertex->index];
}

// That of a value, where an output of a Switch is within its branch.
const dtf_tf_guard *dtf_tf_guard_of(dtf_tf_place value);

// Whether the op changes the variable that is its first input.
bool dtf_tf_is_write(const dtf_tf_vertex *vertex);

// The functions that a node may run, in turn; then NULL. Those of an If are numbered as a bool is.
const dtf_tf_body *dtf_tf_callee(const dtf_tf_reader *reader, const dtf_tf_vertex *vertex, int index);

// Its inputs and then its control inputs.
static inline const dtf_tf_vertex *dtf_tf_predecessor(const dtf_tf_vertex *vertex, int index) {
    return index < vertex->input_count ? vertex->inputs[index].vertex : vertex->controls[index - vertex->input_count];
}

// Whether a part of its name is `scope`, or that with a number: "gradients_1".
bool dtf_tf_is_within(const dtf_tf_vertex *vertex, const char *scope);

typedef DTF_VEC(int) dtf_tf_indexes;

// Marks all that the marked vertices reach, where `next` lists each one's neighbours.
void dtf_tf_spread(const dtf_tf_indexes *next, int count, bool *marks);

// Whether it is of the gradients, or applies them.
bool dtf_tf_is_optimizers(const dtf_tf_vertex *vertex);
