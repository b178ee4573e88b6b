// Batch nodes: a step's examples from one column of the data.
#pragma once

#include "exec/plan.h"

DTF_MUST_USE dtf_status dtf_plan_batch(dtf_plan_node *node);
DTF_MUST_USE dtf_status dtf_act_batch(dtf_plan_node *node, bool *finished);
