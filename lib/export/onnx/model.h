// A job's inference graph as an ONNX model, all but the values of its variables.
#pragma once

#include <onnx.pb-c.h>

#include "front/job.h"

typedef struct {
    const dtf_node *node;
    const char *name; // the node's; a Table has NAME/keys first
    dtf_spec spec;
    bool averaged; // its values are those of its moving average, if the run keeps one
} dtf_export_variable;

// It borrows from the job.
typedef struct {
    Onnx__ModelProto message;               // without initializers
    DTF_VEC(dtf_export_variable) variables; // all of the job's, in its order
    DTF_VEC(const char *) remarks;          // what the user may not expect of the file, a line each
    dtf_arena arena;
} dtf_export_model;

// What has no ONNX form is DTF_INVALID, and the message names its node.
DTF_MUST_USE dtf_status dtf_export_model_new(const dtf_job *job, dtf_export_model **model);

// The same, where the Tables are not empty. `table_rows` goes by node id.
DTF_MUST_USE dtf_status dtf_export_model_with_rows(const dtf_job *job, const int64_t *table_rows,
                                                   dtf_export_model **model);

// NULL is allowed.
void dtf_export_model_free(dtf_export_model *model);

static inline void dtf_export_model_free_at(dtf_export_model **model) {
    dtf_export_model_free(*model);
}

Onnx__StringStringEntryProto *dtf_export_entry(dtf_arena *arena, const char *key, const char *value);
