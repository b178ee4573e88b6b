// For a caller that runs one kernel at a time. An executor never blocks on a device.
#pragma once

#include "device/backend.h"

// Returns the first fault of the work that is queued, once that has ended, or an error after two minutes.
DTF_MUST_USE dtf_status dtf_wait_for_device(const dtf_backend *backend, void *device);
