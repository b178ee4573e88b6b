// What a kind of model file provides. Its values are translated into dtf's graph when they are first needed.
//
// A node that is refused becomes a gap of the model, and reading goes on, so that one message can list them all.
#pragma once

#include "import/known.h"
#include "import/model.h"

// Gives the node that takes a value's place, or NULL. It may in turn ask for the model's values.
typedef dtf_status dtf_stand_in_fn(void *context, const char *name, dtf_node **node);

typedef struct {
    dtf_knowledge *knowledge; // with the builder
    dtf_stand_in_fn *find_stand_in;
    void *context;
    dtf_nodes *variables; // gets one for each weight
    json_t *placeholders; // gets the attributes of each that is made, by its name
    const json_t *fed;    // by name: each source of the graph file's data, and null for what is only fed
    const json_t *used;   // and this for each of its nodes that it refers to, but for placeholders
} dtf_reading;

// What a training step does to a variable, besides learning.
typedef struct {
    dtf_node *variable; // NULL only with a gap
    dtf_output value;   // from the variables as they are before the step; "none" if it needs one of the gaps
    bool adds;          // the value, and does not become it
    bool is_frozen;     // so it is not carried out
} dtf_model_update;

typedef DTF_VEC(dtf_model_update) dtf_updates;

// Names here are without the model's prefix.
typedef struct dtf_model_format {
    // Lists the weights.
    dtf_status (*open)(dtf_model *model, const char *path);

    // Both are called even after a failure.
    void (*close)(dtf_model *model);
    void (*reader_free)(void *reader);

    // Lists the inputs and outputs, and adds the variables.
    dtf_status (*reader_new)(dtf_model *model, dtf_reading reading, void **reader);

    bool (*has)(const void *reader, const char *name);

    // `*value` is "none" if it needs one of the gaps.
    dtf_status (*get)(void *reader, const char *name, dtf_output *value);

    // Optional. Adds the updates that go with these values, which have been read; at most one for each variable.
    dtf_status (*list_updates)(void *reader, const char *const *names, size_t count, dtf_updates *updates);
} dtf_model_format;

extern const dtf_model_format dtf_onnx_format, dtf_tf_format;

// A Placeholder with the attributes that a graph file would give it, which it borrows.
dtf_output dtf_reading_add_placeholder(const dtf_reading *reading, const char *name, json_t *written);

// The Variable for a weight. If training cannot change it and it is small, its values become known, and a setting or a
// constant then gives a Const.
DTF_MUST_USE dtf_status dtf_reading_add_variable(const dtf_reading *reading, const dtf_weight *weight, json_t *attrs,
                                                 dtf_output *value);

// Makes the builder's error, if it has one, a gap of the model; and then gives false.
bool dtf_reading_settle(const dtf_reading *reading, dtf_model *model, const char *op, const char *label);

// Refuses a constant that is too large to be written out as a node. Each call counts towards the graph's size, so that
// a loop cannot make the same one without end.
DTF_MUST_USE dtf_status dtf_make_room_for_constant(dtf_builder *builder, const dtf_spec *spec);
