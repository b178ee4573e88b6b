// The variables that a training run never changes. Workers get them once, and keep them.
#pragma once

#include "lower/compiler.h"

// Sets `frozen` and `copied_whole` in each variable's use.
void dtf_find_frozen(dtf_compiler *compiler);
