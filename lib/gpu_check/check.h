// Compares a GPU's kernels with the CPU's, on the cases of cases.h.
#pragma once

#include "device/backend.h"

// An error names the op. `*wrong` says that a value was wrong, where otherwise the check could not be finished.
DTF_MUST_USE dtf_status dtf_check_gpu(const dtf_backend *backend, int index, bool *wrong);
