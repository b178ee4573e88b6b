// An ONNX model's values, each translated into dtf's graph when it is first needed.
//
// A node that is refused becomes a gap of the model, and reading goes on, so that one message can list them all.
#pragma once

#include "import/known.h"
#include "import/model.h"

// Gives the node that takes an input's place, or NULL. It may in turn ask for the model's values.
typedef dtf_status dtf_stand_in_fn(void *context, const char *name, dtf_node **node);

typedef struct {
    dtf_knowledge *knowledge; // with the builder
    dtf_stand_in_fn *find_stand_in;
    void *context;
    dtf_nodes *variables; // gets one for each weight
    json_t *placeholders; // gets the attributes of each that is made, by its name
} dtf_reading;

typedef struct dtf_onnx_reader dtf_onnx_reader;

// Lists the model's inputs and outputs, and adds its variables. The reader must be freed even after a failure.
DTF_MUST_USE dtf_status dtf_onnx_reader_new(dtf_model *model, dtf_reading reading, dtf_onnx_reader **reader);
void dtf_onnx_reader_free(dtf_onnx_reader *self);

// Names are without the model's prefix.
bool dtf_onnx_reader_has(const dtf_onnx_reader *self, const char *name);

// `*value` is "none" if it needs one of the gaps.
DTF_MUST_USE dtf_status dtf_onnx_reader_get(dtf_onnx_reader *self, const char *name, dtf_output *value);
