// From a draft to the nodes of a file.
#pragma once

#include "export/onnx/draft.h"

// Gives the graph the nodes that the outputs need, in order, and each value a name. `taken` has the names that values
// must have, and gets the others. Afterwards a value has readers only if it is needed.
void dtf_draft_settle(dtf_draft *draft, dtf_draft_value *const *outputs, size_t output_count, dtf_map *taken,
                      Onnx__GraphProto *graph);
