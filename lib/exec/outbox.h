// What a run on this task has to tell its master. The executor posts to it, and the master's polls take from it.
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/json.h"
#include "base/memory.h"

// A step's report is these numbers and then its metrics, the loss first. One that does not apply is NaN.
enum {
    DTF_REPORT_STEP,
    DTF_REPORT_TIME,
    DTF_REPORT_DROPPED,
    DTF_REPORT_MEAN_STALENESS,
    DTF_REPORT_MAX_STALENESS,
    DTF_REPORT_METRICS,
};

typedef DTF_VEC(double) dtf_numbers;

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    json_t *metric_names;
    dtf_numbers reports;
    json_t *once;     // members for the next poll
    json_t *kept;     // the same, but they outlast a generation
    json_t *standing; // members for every poll, until they are cleared
    int64_t polls;    // how many have begun
    bool urgent, closed;
    atomic_bool full; // the master lags, so no more steps are dealt
    _Atomic uint64_t bytes_sent;
} dtf_outbox;

void dtf_outbox_init(dtf_outbox *outbox);
void dtf_outbox_destroy(dtf_outbox *outbox);

// Makes every poll return at once.
void dtf_outbox_close(dtf_outbox *outbox);

// These take over the reference to their JSON.
void dtf_outbox_name_metrics(dtf_outbox *outbox, json_t *names);
void dtf_outbox_tell(dtf_outbox *outbox, const char *key, json_t *value, bool urgent);
void dtf_outbox_keep(dtf_outbox *outbox, const char *key, json_t *value);
void dtf_outbox_raise(dtf_outbox *outbox, const char *key, json_t *value); // stands; the first under a key wins

// Forgets all but the reports and what is kept. Every poll then says which generation its news is of.
void dtf_outbox_clear(dtf_outbox *outbox, int64_t generation);

void dtf_outbox_wake(dtf_outbox *outbox);
void dtf_outbox_add_reports(dtf_outbox *outbox, const double *numbers, size_t count);

// Waits until there is news or the deadline has passed.
json_t *dtf_outbox_poll(dtf_outbox *outbox, double deadline, bool take_reports);
