// Whether a GPU may be used: it is new enough, has its libraries, and has passed its check, now or at an earlier start.
#pragma once

#include "device/backend.h"

// For GPUs 0 to count - 1, side by side. Each reason is DTF_OK or why that GPU is passed over.
void dtf_vet_gpus(const dtf_backend *backend, int count, dtf_device_facts *facts, dtf_status *reasons);
