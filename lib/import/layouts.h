// Rules that move Transposes forward until they meet and cancel. So a network that the file has with its channels first
// runs with them last, and only its input is transposed. Other copies that a product or a convolution can do without go
// too.
#pragma once

#include "import/rewriter.h"

dtf_output dtf_improve_layout(dtf_rewriter *self, dtf_output value);
