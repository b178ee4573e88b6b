// Time in seconds, and waits that end at a deadline.
#pragma once

#include <pthread.h>
#include <stdbool.h>

#include "base/status.h"

// The clock of every deadline: monotonic, and this process's own.
double dtf_now(void);

// From now on dtf_now stands still while the process does (Ctrl-Z, a frozen container, a paused virtual machine), so
// that no time-out counts that against another. Up to half a second of each pause still counts.
DTF_MUST_USE dtf_status dtf_clock_leave_out_pauses(void);

// Monotonic, the same for a host's processes, and with their pauses: for traces.
double dtf_host_time(void);

// Seconds from 1970, for labels only: it may jump.
double dtf_time_of_day(void);

// A condition variable whose deadlines are on dtf_now's clock.
void dtf_cond_init(pthread_cond_t *cond);

// Returns false once the deadline has passed.
bool dtf_cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *mutex, double deadline);

void dtf_sleep(double seconds);
