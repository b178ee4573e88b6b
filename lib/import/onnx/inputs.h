// The inputs of an ONNX graph, as placeholders.
#pragma once

#include "import/model.h"
#include "ir/builder.h"

// The names that the file gives to sizes, and what dtf makes of them. It starts zeroed.
typedef struct {
    dtf_map short_names; // as a graph file could write them; "batch" for all that stand for it
    dtf_map taken;
} dtf_onnx_size_names;

// A name is the batch's if it says so, or if it only ever comes first in a shape.
void dtf_onnx_name_sizes(dtf_model *model, dtf_onnx_size_names *names);
void dtf_onnx_size_names_free(dtf_onnx_size_names *names);

// "float32 [batch, 10]", in the model's arena.
const char *dtf_onnx_type_text(dtf_model *model, const Onnx__ValueInfoProto *info);

// A Placeholder's attributes, as a graph file would give them.
DTF_MUST_USE dtf_status dtf_onnx_placeholder(dtf_model *model, const dtf_onnx_size_names *names,
                                             const Onnx__ValueInfoProto *info, json_t **attrs);

// Refuses a node that cannot take the input's place.
DTF_MUST_USE dtf_status dtf_onnx_check_stand_in(dtf_model *model, const Onnx__ValueInfoProto *info,
                                                const dtf_node *node);
