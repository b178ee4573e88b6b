// The inputs that a translator must know while the file is read: shapes, axes and settings. Each function refuses one
// that depends on the data's values, and then gives something harmless. `what` is its name in the format's manual.
#pragma once

#include "import/known.h"

// Sticks in the builder, unless an earlier error does.
DTF_PRINTF(2) void dtf_refuse(dtf_builder *builder, const char *format, ...);

// Refuses an axis that is not from -rank to rank - 1.
int dtf_checked_axis(dtf_builder *builder, int64_t axis, int rank);

typedef struct {
    int count;
    dtf_elements of;
} dtf_size_list;

dtf_size_list dtf_known_list(dtf_knowledge *knowledge, dtf_output tensor, const char *what); // empty for "none"
dtf_sizes dtf_known_shape(dtf_knowledge *knowledge, dtf_output tensor, const char *what);
dtf_ints dtf_known_ints(dtf_knowledge *knowledge, dtf_output tensor, const char *what);
double dtf_known_number(dtf_knowledge *knowledge, dtf_output tensor, const char *what, double fallback);
const dtf_size *dtf_known_size(dtf_knowledge *knowledge, dtf_output tensor, const char *what);
int dtf_known_axis(dtf_knowledge *knowledge, dtf_output tensor, int rank);
