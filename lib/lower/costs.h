// What a step costs a task, by its plan.
#pragma once

#include "protocol/routine.h"

typedef struct {
    int64_t peak_bytes; // of the values in flight
    int64_t bytes_sent, bytes_received;
} dtf_task_costs;

// For an expanded routine. Where lanes run freely, a step is one iteration of one of them.
dtf_task_costs dtf_measure_costs(const dtf_routine *routine, int task);
