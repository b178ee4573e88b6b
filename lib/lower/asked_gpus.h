// A run that asks for GPUs, by its config or its collective, is refused where it would have to do without them.
#pragma once

#include "lower/compiler.h"

// Once the workers are chosen.
DTF_MUST_USE dtf_status dtf_check_asked_gpus(const dtf_compiler *compiler);
