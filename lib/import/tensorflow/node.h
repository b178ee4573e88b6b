// One TensorFlow node on its way into dtf's graph, as its translator sees it.
//
// The first refusal sticks in the builder, and every function here then gives something harmless, so a translator need
// check only before it loops over what it has been given. A file may leave out an attribute that has its default, so
// each is asked for with that. One that nothing has asked for refuses the node, unless it is a type, is "N", starts
// with '_', or is among the op's `ignored`.
#pragma once

#include "import/operands.h"
#include "import/tensorflow/scope.h"

typedef struct dtf_tf_node {
    dtf_builder *builder;
    dtf_knowledge *knowledge;
    dtf_model *model;
    dtf_tf_place place;
    const dtf_tf_op *row;
    const char *op; // the row's for dtf, or else its name
    int input_count;

    DTF_VEC(dtf_tf_value) outputs; // one that stays zeroed refuses the nodes that read it
    bool *asked;                   // for each attribute
    const dtf_output *unmasked;    // NULL, or for each input "none" or what takes its place (masked.h)
    bool needs_gap;                // it has read a value that failed, so it fails too, and is no gap itself
} dtf_tf_node;

#define dtf_tf_refuse(node, ...) dtf_refuse((node)->builder, __VA_ARGS__)

static inline bool dtf_tf_is_refused(const dtf_tf_node *node) {
    return node->builder->status != DTF_OK;
}

// --- Attributes

const Tf__Value *dtf_tf_attribute(dtf_tf_node *node, const char *name); // or NULL
int64_t dtf_tf_int(dtf_tf_node *node, const char *name, int64_t fallback);
double dtf_tf_real(dtf_tf_node *node, const char *name, double fallback);
bool dtf_tf_flag(dtf_tf_node *node, const char *name, bool fallback);
const char *dtf_tf_string(dtf_tf_node *node, const char *name, const char *fallback);
dtf_ints dtf_tf_ints(dtf_tf_node *node, const char *name);

// The index among `choices`, which end with NULL; 0 if it is absent.
int dtf_tf_choice(dtf_tf_node *node, const char *name, const char *const *choices);

// The dtype that computes for the type in it.
dtf_dtype dtf_tf_dtype_attribute(dtf_tf_node *node, const char *name, dtf_dtype fallback);

// The function that an attribute of the node names; or NULL, with a refusal in the builder.
const dtf_tf_body *dtf_tf_function(dtf_tf_place node, const char *attribute);

// --- Inputs and outputs

// Of any place, such as one that a pattern has found further up.
dtf_tf_value dtf_tf_value_at(dtf_tf_node *node, dtf_tf_place place);
dtf_output dtf_tf_tensor_at(dtf_tf_node *node, dtf_tf_place place);

dtf_tf_value dtf_tf_input_value(dtf_tf_node *node, int input);
dtf_output dtf_tf_input(dtf_tf_node *node, int input); // "none" past the last
int dtf_tf_rank(dtf_tf_node *node, int input);

// Those of import/operands.h, for an input: dtf_tf_known(node, ints, 1, "axis") is dtf_known_ints on input 1.
#define dtf_tf_known(node, form, input, ...) dtf_known_##form((node)->knowledge, dtf_tf_input(node, input), __VA_ARGS__)

void dtf_tf_give(dtf_tf_node *node, int output, dtf_output tensor);
void dtf_tf_give_value(dtf_tf_node *node, int output, dtf_tf_value value);

// --- Building

// dtf_tf_apply(node, "Mul", x, y)
#define dtf_tf_apply(node, op, ...) dtf_build((node)->builder, op, NULL, __VA_ARGS__)

// A scalar with the dtype of `like`.
dtf_output dtf_tf_number(dtf_tf_node *node, double number, dtf_output like);

// The row's op on all the inputs. Takes over the reference to `attrs`.
void dtf_tf_give_op(dtf_tf_node *node, json_t *attrs);

// The translator of an op that is the row's own, with the same inputs and no attributes.
void dtf_tf_same(dtf_tf_node *node);
