// Takes the slices' gradients and increments to the parts that they change, summed.
#pragma once

#include "lower/step.h"

// What one part gets: one tensor, or ids and rows; or nothing, if the change takes no value.
typedef struct {
    const dtf_change *change;
    int part;
    dtf_output values[2];
} dtf_delivery;

typedef DTF_VEC(dtf_delivery) dtf_deliveries;

typedef enum {
    DTF_TO_VARIABLES, // and on the way, many small ones travel as one
    DTF_TO_WORKERS,   // dense ones are only summed over each replica's own slices, and stay there
} dtf_destination;

// For each change and part in turn. `role` chooses among mirrors. Where replicas are independent, a large gradient
// stays on its worker, in float32, for the scheme to send. The caller frees the list.
dtf_deliveries dtf_deliver(dtf_emitter *emitter, const dtf_step *step, int role, dtf_destination destination);
