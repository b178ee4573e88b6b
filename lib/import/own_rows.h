// Models pick from each example by numbering the examples: x[arange(batch), i]. As written, that needs the whole batch
// on every worker, and so does all that follows from it, such as an attention mask. Here it stays within each example.
#pragma once

#include "import/known.h"

// GatherND and ScatterND, within each example if the first coordinate numbers them.
dtf_output dtf_import_gather_points(dtf_knowledge *knowledge, dtf_output x, dtf_output points);
dtf_output dtf_import_scatter_points(dtf_knowledge *knowledge, dtf_output x, dtf_output points, dtf_output updates,
                                     const char *reduction);

// The rows of x, if its first axis is the batch merged with a length and `places` are arange(batch) × length + i; or
// "none". An i outside the example is an error, but with `from_end` a negative one counts from the example's end.
dtf_output dtf_gather_own_flat_rows(dtf_knowledge *knowledge, dtf_output x, dtf_output places, bool from_end);
