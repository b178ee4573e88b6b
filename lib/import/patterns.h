// Rules that find what an exporter has spelt out, and put back the op that it was: faster, with less kept for the
// backward pass, and in some cases with the gradient or the behaviour outside training that the framework's op had.
#pragma once

#include "import/rewriter.h"

dtf_output dtf_match_patterns(dtf_rewriter *self, dtf_output value);
