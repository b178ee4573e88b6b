// Monotonic time in seconds, and waits that end at a deadline on it.
#pragma once

#include <pthread.h>
#include <stdbool.h>

double dtf_now(void);

// Seconds from 1970, for labels only: it may jump.
double dtf_time_of_day(void);

// A condition variable whose deadlines are on dtf_now's clock.
void dtf_cond_init(pthread_cond_t *cond);

// Returns false once the deadline has passed.
bool dtf_cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *mutex, double deadline);

void dtf_sleep(double seconds);
