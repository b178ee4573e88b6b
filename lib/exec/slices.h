// The runtime ops that know which slice of the batch they are working on.
#pragma once

#include "exec/plan.h"

DTF_MUST_USE dtf_status dtf_plan_part(dtf_plan_node *node); // and a Blank
DTF_MUST_USE dtf_status dtf_plan_hold(dtf_plan_node *node);
DTF_MUST_USE dtf_status dtf_plan_recall(dtf_plan_node *node);
DTF_MUST_USE dtf_status dtf_plan_fold(dtf_plan_node *node);
dtf_node_action dtf_act_part, dtf_act_blank, dtf_act_slice_weight, dtf_act_hold, dtf_act_recall, dtf_act_fold;

// A random op's params for this round: where its input lies in the whole batch.
const dtf_random_params *dtf_locate_draws(dtf_plan_node *node);
