// The check of labels that must be from 0 to 1.
#pragma once

#include "ir/tensor.h"

// For a tensor of numbers or bools.
DTF_MUST_USE dtf_status dtf_cpu_check_labels(const dtf_tensor *labels);
