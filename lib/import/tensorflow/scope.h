// Works out the values of a TensorFlow graph, each once, and only those that are asked for.
//
// A scope is one run of a body: the main graph, a call of a function, or a turn of a loop. Control inputs are not
// followed, which leaves out assertions, and all else that no value needs; import/tensorflow/history.h follows them to
// the writes to variables.
#pragma once

#include "import/format.h"
#include "import/tensorflow/model.h"

enum {
    DTF_TF_MOST_VISITS = 2 * 1000 * 1000, // of nodes, with each call and each turn of a loop
    DTF_TF_MOST_SCOPES = 32,              // within each other
    DTF_TF_MOST_PENDING = 1000,           // translators that wait for an input which they have asked for
};

// What a value is besides a tensor, or in place of one. Kinds are told apart by their addresses.
typedef struct {
    const char *noun; // "a list of tensors"
} dtf_tf_kind;

typedef struct {
    dtf_output tensor;
    const dtf_tf_kind *kind; // NULL for a plain tensor
    const void *object;      // as the kind has it
    bool failed;             // it follows from a node that was refused
} dtf_tf_value;

typedef struct dtf_tf_scope dtf_tf_scope;
typedef struct dtf_tf_reader dtf_tf_reader;
typedef struct dtf_tf_op dtf_tf_op;

// An output of a node, in one scope. A zeroed one is nowhere, and its value has failed.
typedef struct {
    dtf_tf_scope *scope;
    const dtf_tf_vertex *vertex;
    int port;
} dtf_tf_place;

struct dtf_tf_scope {
    dtf_tf_reader *reader;
    const dtf_tf_body *body;
    dtf_tf_place caller; // the node that it was entered for; nowhere for the main graph
    int first_argument;  // the caller's input that an argument 0 reads, unless it is bound
    int depth;
    dtf_int_map slots;
    const struct dtf_tf_history *earlier; // the writes before it is entered, once they are known
    int branch;                           // which of its caller's functions it runs (import/tensorflow/course.h)
};

struct dtf_tf_reader {
    dtf_model *model;
    dtf_reading reading;
    dtf_builder *builder;
    DTF_VEC(dtf_tf_scope *) scopes; // the main graph's comes first

    const dtf_tf_op *(*find_op)(const char *name);
    bool (*translate)(dtf_tf_place node, const dtf_tf_op *op); // binds its outputs, unless it fails

    // Whether something from outside takes the place of a value of the main graph.
    bool (*find_input)(dtf_tf_place place, dtf_output *input);
    struct dtf_tf_ports *ports;

    // The value of `source`; but if that is a variable which is written to before the node, with the new tensor.
    dtf_tf_value (*as_seen_by)(dtf_tf_place node, dtf_tf_place source, dtf_tf_value value);

    dtf_int_map courses; // by body
    int64_t writes;      // that have been met

    int64_t visits;
    int pending;
    dtf_growth growth;
    dtf_status fatal; // no gap, but the end of reading
    dtf_arena arena;
};

struct dtf_tf_node;

// A row of a family's table (import/tensorflow/table.h). It has `translate` or `forward`. If it has both, the first is
// for a node whose gradient the script has replaced.
struct dtf_tf_op {
    const char *name;
    void (*translate)(struct dtf_tf_node *node);
    int min_inputs, max_inputs;
    const char *op; // dtf's, for a translator that serves several

    const char *outputs; // their names in order, if TensorFlow's op has several
    const char *ignored; // attributes that change nothing here
    uint32_t lazy;       // bits of the inputs that are worked out only if it asks; the last stands for all later ones
    bool takes_objects;  // as inputs that are no tensors
    bool by_output;      // it is translated for each output that is needed, which is the port of the node's place

    // For an op that only passes values on: where this output comes from. A refusal goes into the builder.
    dtf_tf_place (*forward)(dtf_tf_place output);
};

enum { DTF_TF_ANY = DTF_TF_MOST_PORTS };
#define DTF_TF_ALL_LAZY UINT32_MAX

// It lasts as long as the reader. `caller` is nowhere for the main graph.
dtf_tf_scope *dtf_tf_scope_new(dtf_tf_reader *reader, const dtf_tf_body *body, dtf_tf_place caller, int first_argument);
void dtf_tf_scopes_free(dtf_tf_reader *reader);

// The builder's name and status are afterwards as they were.
dtf_tf_value dtf_tf_evaluate(dtf_tf_place place);

// Gives a place its value, or makes it an alias of another, unless it has been worked out.
void dtf_tf_bind(dtf_tf_place place, dtf_tf_value value);
void dtf_tf_bind_alias(dtf_tf_place place, dtf_tf_place source);

// Whether its value has been worked out.
bool dtf_tf_is_evaluated(dtf_tf_place place);

// Whether it has been found to be an input of the model, or to have a node of the graph file in its place.
bool dtf_tf_is_from_outside(dtf_tf_place place);

// A pointer that a node's op may keep from one of its outputs to the next. It starts as NULL.
void **dtf_tf_state(dtf_tf_place node);

// The same for import/tensorflow/history.h.
const struct dtf_tf_history **dtf_tf_kept_history(dtf_tf_place node);

// Where a node's input comes from; nowhere if it has no such input.
dtf_tf_place dtf_tf_source(dtf_tf_place node, int input);

// The same place, seen through identities, calls and arguments. Nothing is translated for it.
dtf_tf_place dtf_tf_origin(dtf_tf_place place);

// With the prefix: the node's own name in the main graph, and in a function the name that it has there.
const char *dtf_tf_label(dtf_tf_place node);

// Ends the reading, unless it has ended. The message gets the file's path.
DTF_PRINTF(2) void dtf_tf_give_up(dtf_tf_reader *reader, const char *format, ...);

// Counts towards the limits, and gives false once reading has ended.
bool dtf_tf_may_visit(dtf_tf_reader *reader, int64_t visits);

// The same for one more translator that waits. The caller lowers `pending` again.
bool dtf_tf_may_wait(dtf_tf_reader *reader);
