// Outline nodes (ops/outline.h), which run another op's shape inference.
#pragma once

#include "exec/plan.h"

DTF_MUST_USE dtf_status dtf_plan_outline(dtf_plan_node *node);
DTF_MUST_USE dtf_status dtf_act_outline(dtf_plan_node *node, bool *finished);
