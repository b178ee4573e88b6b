// One ONNX node on its way into dtf's graph, as its translator sees it.
//
// The first refusal sticks in the builder, and every function here then gives something harmless, so a translator need
// check only before it loops over what it has been given. An attribute that nothing has asked for refuses the node, so
// that a later opset's new one is never passed over.
#pragma once

#include "import/model.h"
#include "import/onnx/functions.h"
#include "import/operands.h"

// Zeroed for an input that is left out.
typedef struct {
    dtf_output tensor;
    bool is_sequence;
    int count;
    const dtf_output *items;
    bool is_joined; // the one item is all of them, joined on their first axis
    bool failed;    // it follows from a node that was refused
} dtf_onnx_value;

typedef struct dtf_onnx_node {
    dtf_builder *builder;
    dtf_knowledge *knowledge;
    dtf_model *model;
    const dtf_map *weights; // by their names
    int64_t opset;
    const Onnx__NodeProto *proto;
    const char *op; // the table's for it

    int input_count, output_count;
    const dtf_onnx_value *inputs;
    dtf_onnx_value *outputs; // one that stays zeroed refuses the nodes that read it

    const Onnx__AttributeProto **attributes; // one for each of the proto's: what it refers to, or NULL
    bool *asked;

    // Reads a graph of one of its attributes. It takes as many values as the graph has inputs and outputs.
    void (*run_graph)(struct dtf_onnx_node *node, const Onnx__GraphProto *graph, const dtf_onnx_value *inputs,
                      dtf_onnx_value *outputs);
    void *scope;
} dtf_onnx_node;

typedef struct {
    const char *name;
    void (*translate)(dtf_onnx_node *node);
    int min_inputs, max_inputs; // those below the first must be there
    const char *op;             // dtf's, for a translator that serves several
    bool takes_sequences;
} dtf_onnx_op;

enum { DTF_ONNX_ANY = 1 << 16 };

#define dtf_onnx_refuse(node, ...) dtf_refuse((node)->builder, __VA_ARGS__)

static inline bool dtf_onnx_is_refused(const dtf_onnx_node *node) {
    return node->builder->status != DTF_OK;
}

// --- Attributes

const Onnx__AttributeProto *dtf_onnx_attribute(dtf_onnx_node *node, const char *name); // or NULL
int64_t dtf_onnx_int(dtf_onnx_node *node, const char *name, int64_t fallback);
double dtf_onnx_real(dtf_onnx_node *node, const char *name, double fallback);
const char *dtf_onnx_string(dtf_onnx_node *node, const char *name, const char *fallback);
dtf_ints dtf_onnx_ints(dtf_onnx_node *node, const char *name);

// The index among `choices`, which end with NULL; 0 if it is absent.
int dtf_onnx_choice(dtf_onnx_node *node, const char *name, const char *const *choices);

// The dtype that computes for the element type in it.
dtf_dtype dtf_onnx_dtype_attribute(dtf_onnx_node *node, const char *name, dtf_dtype fallback);

// A Const, for a tensor that is no weight.
dtf_output dtf_onnx_constant(dtf_builder *builder, dtf_model *model, const Onnx__TensorProto *proto);
dtf_output dtf_onnx_listed_constant(dtf_builder *builder, const dtf_spec *spec, const void *elements);

// --- Inputs and outputs

// "none" if it is left out.
dtf_output dtf_onnx_input(const dtf_onnx_node *node, int input);
int dtf_onnx_rank(const dtf_onnx_node *node, int input);

// Those of import/operands.h, for an input.
#define dtf_onnx_axis(node, ...) dtf_checked_axis((node)->builder, __VA_ARGS__)
#define dtf_onnx_known(node, input, what) dtf_known_list((node)->knowledge, dtf_onnx_input(node, input), what)
#define dtf_onnx_known_shape(node, input, what) dtf_known_shape((node)->knowledge, dtf_onnx_input(node, input), what)
#define dtf_onnx_known_ints(node, input, what) dtf_known_ints((node)->knowledge, dtf_onnx_input(node, input), what)
#define dtf_onnx_known_number(node, input, ...) \
    dtf_known_number((node)->knowledge, dtf_onnx_input(node, input), __VA_ARGS__)

// From the attribute "axes" of older opsets, or else the input.
dtf_ints dtf_onnx_axes(dtf_onnx_node *node, int input);

bool dtf_onnx_wants(const dtf_onnx_node *node, int output);
void dtf_onnx_give(dtf_onnx_node *node, int output, dtf_output tensor);

// --- Building

// dtf_onnx_apply(node, "Mul", x, y)
#define dtf_onnx_apply(node, op, ...) dtf_build((node)->builder, op, NULL, __VA_ARGS__)

// A scalar with the dtype of `like`.
dtf_output dtf_onnx_number(dtf_onnx_node *node, double number, dtf_output like);

// The translator of an op that is the table's own, with the same inputs and attributes.
void dtf_onnx_same(dtf_onnx_node *node);

// The table's op on all the inputs. Takes over the reference to `attrs`.
void dtf_onnx_give_op(dtf_onnx_node *node, json_t *attrs);
