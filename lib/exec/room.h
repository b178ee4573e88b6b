// In async mode no commit lets the tasks refuse a step together. So a task keeps room in its Tables for the steps that
// may be in flight, and once it cannot, has the leader deal no more: the range then ends with every step applied.
#pragma once

#include "exec/plan.h"

// Has the ReserveKeys nodes of asynchronous training do so.
void dtf_plan_room(dtf_executor *executor);
