// The needed nodes of a job's graph, each by its rule.
#pragma once

#include "export/onnx/rule.h"

// NULL if the op has none.
const dtf_export_rule *dtf_export_rule_for(const char *op);

// `terms` goes by node id and port, and is filled from the draft's arena. A node without an ONNX form is DTF_INVALID.
DTF_MUST_USE dtf_status dtf_export_translate(const dtf_graph *graph, const dtf_needs *needs, dtf_draft *draft,
                                             dtf_term **terms);
