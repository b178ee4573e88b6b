// One entry of a graph file's "model": its weights, and what reading it has found.
#pragma once

#include "formats/onnx.h"
#include "ir/graph.h"

// What the file says of a weight. The first three are trained unless `frozen` names them.
typedef enum {
    DTF_WEIGHT_PARAMETER,
    DTF_WEIGHT_OF_LAYER,
    DTF_WEIGHT_SO_NAMED,
    DTF_WEIGHT_UNCLEAR,     // a glob must decide
    DTF_WEIGHT_PASSED_OVER, // by the file's own optimizers; a glob may train it
    DTF_WEIGHT_BUFFER,      // these two are trained only if `trained` has their very names
    DTF_WEIGHT_OF_POSITIVES,
    DTF_WEIGHT_OF_CLASSES, // and these never
    DTF_WEIGHT_STATISTIC,
    DTF_WEIGHT_ASSIGNED,
    DTF_WEIGHT_NOT_FINITE,
    DTF_WEIGHT_SETTING,
    DTF_WEIGHT_CONSTANT,
} dtf_weight_kind;

typedef enum { DTF_LISTED_NOWHERE, DTF_LISTED_FROZEN, DTF_LISTED_TRAINED } dtf_listing;

typedef struct {
    const char *name, *own_name; // with the prefix, and without
    dtf_spec spec;

    // Reads its values. It is NULL if the file has none, and the variable starts from its initializer.
    dtf_status (*stream)(const void *source, dtf_block_fn *take, void *context);
    const void *source;
    const char *external; // the file that has them, unless it is the model's own
    bool is_initial;      // the file has no trained values for it, so only training may start from it
    const char *absent;   // the file that would have had those, if it is not there

    dtf_weight_kind kind;
    dtf_listing listing;
    bool trained;
} dtf_weight;

// Something that dtf lacks, and the nodes that need it.
typedef struct {
    const char *op, *reason; // the second is "" if it lacks the whole op
    const char *first_node;
    int64_t count;
} dtf_gap;

// An input or an output.
typedef struct {
    const char *name;
    const char *type; // "float32 [batch, 10]"
} dtf_model_port;

typedef DTF_VEC(dtf_model_port) dtf_model_ports;

typedef struct {
    const char *path, *prefix; // as written
    json_t *frozen, *trained;  // NULL, a glob or a list of them
    const char *signature;     // NULL for the default

    const struct dtf_model_format *format;
    const char *file_path, *format_name, *producer;
    dtf_onnx *onnx; // one of these two
    struct dtf_tf_model *tensorflow;
    int64_t opset;

    DTF_VEC(dtf_weight) weights;
    dtf_model_ports inputs, outputs;
    bool outputs_are_guessed; // so they are listed, and not exported

    // Among the nodes that were read.
    DTF_VEC(dtf_gap *) gaps;
    DTF_VEC(const char *) notes;              // for whoever trains it
    int64_t training_layers, inference_norms; // Dropout and BatchNorm in training mode, and BatchNorm in the other

    // Weights that an exporter has made of others: by transposing them, and by folding a BatchNorm into a convolution.
    int64_t renamed_weights, folded_weights;
    int64_t lost_parameters; // that its exporter lists, and that have no variable of their name
    const char *first_lost;
    const char *merged_parameter; // NULL, or one that may also stand for an equal constant or buffer
    bool had_dropout;             // the file shows that the model has some, or other draws, in training
    bool marked_for_dtf;          // so its layers are in the modes that were meant

    dtf_arena arena;
} dtf_model;

// Sets each weight's `listing` and `trained`. Refuses a glob that does nothing.
DTF_MUST_USE dtf_status dtf_model_choose_trained(dtf_model *model);

// Why it is trained or not: "a BatchNorm's moving statistic".
const char *dtf_weight_reason(const dtf_weight *weight);

// Whether training may give it another value than the file's.
static inline bool dtf_weight_may_change(const dtf_weight *weight) {
    bool is_updated = weight->kind == DTF_WEIGHT_STATISTIC || weight->kind == DTF_WEIGHT_ASSIGNED;
    return weight->trained || (is_updated && weight->listing != DTF_LISTED_FROZEN);
}

// What shows that it was exported for inference; or NULL. Freed with free().
char *dtf_model_signs_of_inference(const dtf_model *model);

// As many a model that was exported for training does too.
static inline bool dtf_model_lacks_dropout(const dtf_model *model) {
    return (model->onnx || model->had_dropout) && !model->training_layers && !model->marked_for_dtf;
}

// Counts a node under the gap of that op and reason.
void dtf_model_add_gap(dtf_model *model, const char *op, const char *reason, const char *node);

// `Conv, with 3 spatial axes (node "c1" and 4 more)`. Freed with free().
char *dtf_gap_text(const dtf_gap *gap);

// All but what its format holds.
void dtf_model_close(dtf_model *model);
