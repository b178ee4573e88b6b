// What a run is for: the values that it must compute, with the gradients among them.
#pragma once

#include "lower/compiler.h"

// Resolves what the request names, differentiates and prunes.
DTF_MUST_USE dtf_status dtf_choose_roots(dtf_compiler *compiler);
