// What Linux tells a thread about its time on a core, and about its clock.
#pragma once

#include <stdint.h>

#include "base/text.h"

// A descriptor for dtf_core_wait, which is about the thread that opened it. Negative if the kernel keeps no count.
int dtf_core_wait_open(void);

// Nanoseconds in which the thread could run but had no core; 0 if that is not known.
int64_t dtf_core_wait(int fd);

// Nanoseconds for which the calling thread has run.
int64_t dtf_thread_time(void);

// Equal for processes whose dtf_host_time is the same clock. Empty if that cannot be told.
dtf_phrase dtf_clock_identity(void);
