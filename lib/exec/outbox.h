// What a run on this task has to tell its master. The executor posts to it, and the master's polls take from it.
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/json.h"
#include "protocol/news.h"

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

// The members of dtf_news that are posted.
typedef enum {
    DTF_NEWS_DECODING, // each of these goes in one poll, unless a later one replaces it
    DTF_NEWS_SAVED,
    DTF_NEWS_DONE,
    DTF_NEWS_WAITING,
    DTF_NEWS_QUIET,
    DTF_NEWS_FAILED, // the first of each of these goes in every poll of its generation
    DTF_NEWS_BROKEN,
    DTF_NEWS_FULL,
    DTF_NEWS_KINDS,
} dtf_news_kind;

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    json_t *metric_names;
    dtf_numbers reports;
    void *posted[DTF_NEWS_KINDS]; // messages, or NULL
    int64_t generation;
    double generation_began;
    int64_t polls; // how many have begun
    bool urgent, closed;
    atomic_bool full; // the master lags, so no more steps are dealt
    _Atomic uint64_t bytes_sent;
} dtf_outbox;

void dtf_outbox_init(dtf_outbox *outbox);
void dtf_outbox_destroy(dtf_outbox *outbox);

// Makes every poll return at once.
void dtf_outbox_close(dtf_outbox *outbox);

// Takes over the reference.
void dtf_outbox_name_metrics(dtf_outbox *outbox, json_t *names);

// Copies the message, which is of the type of that member.
void dtf_outbox_post(dtf_outbox *outbox, dtf_news_kind kind, const void *message);

// Forgets all but the reports and a save's result. Every poll then says which generation its news is of.
void dtf_outbox_clear(dtf_outbox *outbox, int64_t generation);

void dtf_outbox_wake(dtf_outbox *outbox);

// The poll that is waiting, if any, returns with nothing.
void dtf_outbox_dismiss_poll(dtf_outbox *outbox);
void dtf_outbox_add_reports(dtf_outbox *outbox, const double *numbers, size_t count);

// What a poll has taken.
typedef struct {
    dtf_news news;
    void *messages[DTF_NEWS_KINDS];
    dtf_staleness *stalenesses;
} dtf_mail;

// When a poll stops gathering reports, or INFINITY while there are none. With the lock held.
double dtf_outbox_reports_due(const dtf_outbox *outbox, double poll_began);

// Waits until there is news or the deadline has passed.
dtf_mail dtf_outbox_poll(dtf_outbox *outbox, double deadline, bool take_reports);
void dtf_mail_free(dtf_mail *mail);
