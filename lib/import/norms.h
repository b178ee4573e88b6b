// Rules that find a LayerNorm, or a BatchNorm with given statistics, that a file has spelt out.
#pragma once

#include "import/rewriter.h"

dtf_output dtf_match_norms(dtf_rewriter *self, dtf_output value);
