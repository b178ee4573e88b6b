#include "exec/outbox.h"

#include <math.h>

#include "base/clock.h"

// Reports gather, since passing one poll's on to the client takes about a millisecond of CPU time. They wait for a
// share of their generation's age, so that the first ones are prompt.
static const double LEAST_GATHER_SECONDS = 0.02, MOST_GATHER_SECONDS = 0.1, GATHER_SHARE = 0.1;

enum { MOST_QUEUED_NUMBERS = 1 << 16 };

static const struct {
    const dtf_message_type *type;
    bool urgent, stands;
} kinds[DTF_NEWS_KINDS] = {
    [DTF_NEWS_DECODING] = {&dtf_decoding_progress_type},
    [DTF_NEWS_SAVED] = {&dtf_shard_result_type, .urgent = true},
    [DTF_NEWS_DONE] = {&dtf_range_end_type, .urgent = true},
    [DTF_NEWS_WAITING] = {&dtf_step_wait_type},
    [DTF_NEWS_QUIET] = {&dtf_quiet_links_type},
    [DTF_NEWS_FAILED] = {&dtf_step_failure_type, .urgent = true, .stands = true},
    [DTF_NEWS_BROKEN] = {&dtf_step_failure_type, .urgent = true, .stands = true},
    [DTF_NEWS_FULL] = {&dtf_step_failure_type, .urgent = true, .stands = true},
};

void dtf_outbox_init(dtf_outbox *outbox) {
    *outbox = (dtf_outbox){.generation_began = dtf_now()};
    pthread_mutex_init(&outbox->lock, NULL);
    dtf_cond_init(&outbox->changed);
}

void dtf_outbox_destroy(dtf_outbox *outbox) {
    json_decref(outbox->metric_names);
    for (int kind = 0; kind < DTF_NEWS_KINDS; kind++)
        dtf_message_free(outbox->posted[kind]);
    free(outbox->reports.items);
    pthread_cond_destroy(&outbox->changed);
    pthread_mutex_destroy(&outbox->lock);
}

static void unlock_and_wake(dtf_outbox *outbox) {
    outbox->urgent = true;
    pthread_cond_broadcast(&outbox->changed);
    pthread_mutex_unlock(&outbox->lock);
}

void dtf_outbox_close(dtf_outbox *outbox) {
    pthread_mutex_lock(&outbox->lock);
    outbox->closed = true;
    unlock_and_wake(outbox);
}

void dtf_outbox_wake(dtf_outbox *outbox) {
    pthread_mutex_lock(&outbox->lock);
    unlock_and_wake(outbox);
}

void dtf_outbox_dismiss_poll(dtf_outbox *outbox) {
    pthread_mutex_lock(&outbox->lock);
    outbox->polls++;
    pthread_cond_broadcast(&outbox->changed);
    pthread_mutex_unlock(&outbox->lock);
}

void dtf_outbox_name_metrics(dtf_outbox *outbox, json_t *names) {
    pthread_mutex_lock(&outbox->lock);
    if (!json_equal(names, outbox->metric_names))
        outbox->reports.count = 0;
    json_decref(outbox->metric_names);
    outbox->metric_names = names;
    pthread_mutex_unlock(&outbox->lock);
}

void dtf_outbox_post(dtf_outbox *outbox, dtf_news_kind kind, const void *message) {
    void *copy = dtf_message_copy(kinds[kind].type, message);
    pthread_mutex_lock(&outbox->lock);
    void *earlier = outbox->posted[kind];
    bool is_news = !(earlier && kinds[kind].stands);
    if (is_news)
        outbox->posted[kind] = copy;
    if (is_news && kinds[kind].urgent)
        unlock_and_wake(outbox);
    else
        pthread_mutex_unlock(&outbox->lock);
    dtf_message_free(is_news ? earlier : copy);
}

void dtf_outbox_clear(dtf_outbox *outbox, int64_t generation) {
    pthread_mutex_lock(&outbox->lock);
    for (int kind = 0; kind < DTF_NEWS_KINDS; kind++) {
        if (kind == DTF_NEWS_SAVED)
            continue;
        dtf_message_free(outbox->posted[kind]);
        outbox->posted[kind] = NULL;
    }
    outbox->generation = generation;
    outbox->generation_began = dtf_now();
    pthread_mutex_unlock(&outbox->lock);
}

void dtf_outbox_add_reports(dtf_outbox *outbox, const double *numbers, size_t count) {
    pthread_mutex_lock(&outbox->lock);
    bool are_first = outbox->reports.count == 0;
    for (size_t i = 0; i < count; i++)
        DTF_PUSH(&outbox->reports, numbers[i]);
    outbox->full = outbox->reports.count >= MOST_QUEUED_NUMBERS;
    if (are_first || outbox->full)
        pthread_cond_broadcast(&outbox->changed);
    pthread_mutex_unlock(&outbox->lock);
}

static dtf_step_report read_report(const double *numbers, const json_t *names, dtf_staleness *staleness) {
    dtf_step_report report = {
        .step = (int64_t)numbers[DTF_REPORT_STEP],
        .time = numbers[DTF_REPORT_TIME],
        .loss = numbers[DTF_REPORT_METRICS],
        .metrics = json_object(),
        .dropped = isnan(numbers[DTF_REPORT_DROPPED]) ? -1 : (int64_t)numbers[DTF_REPORT_DROPPED],
        .staleness = isnan(numbers[DTF_REPORT_MEAN_STALENESS]) ? NULL : staleness,
    };
    *staleness = (dtf_staleness){numbers[DTF_REPORT_MEAN_STALENESS], (int64_t)numbers[DTF_REPORT_MAX_STALENESS]};
    for (size_t i = 1; i < json_array_size(names); i++)
        json_object_set_new(report.metrics, json_string_value(json_array_get(names, i)),
                            dtf_json_real(numbers[DTF_REPORT_METRICS + i]));
    return report;
}

// With the lock held.
static void take_posted(dtf_outbox *outbox, dtf_mail *mail) {
    for (int kind = 0; kind < DTF_NEWS_KINDS; kind++) {
        void *posted = outbox->posted[kind];
        mail->messages[kind] = kinds[kind].stands ? dtf_message_copy(kinds[kind].type, posted) : posted;
        outbox->posted[kind] = kinds[kind].stands ? posted : NULL;
    }
    mail->news = (dtf_news){
        .generation = outbox->generation,
        .decoding = mail->messages[DTF_NEWS_DECODING],
        .saved = mail->messages[DTF_NEWS_SAVED],
        .done = mail->messages[DTF_NEWS_DONE],
        .waiting = mail->messages[DTF_NEWS_WAITING],
        .quiet = mail->messages[DTF_NEWS_QUIET],
        .failed = mail->messages[DTF_NEWS_FAILED],
        .broken = mail->messages[DTF_NEWS_BROKEN],
        .full = mail->messages[DTF_NEWS_FULL],
    };
}

double dtf_outbox_reports_due(const dtf_outbox *outbox, double poll_began) {
    if (outbox->reports.count == 0)
        return INFINITY;
    if (outbox->full) // steps are waiting
        return poll_began;
    double age = poll_began - outbox->generation_began;
    return poll_began + fmin(fmax(GATHER_SHARE * age, LEAST_GATHER_SECONDS), MOST_GATHER_SECONDS);
}

dtf_mail dtf_outbox_poll(dtf_outbox *outbox, double deadline, bool take_reports) {
    dtf_mail mail = {0};
    double began = dtf_now();
    pthread_mutex_lock(&outbox->lock);
    // An earlier poll is a dead master's, or one that was given up. It must not swallow any news.
    int64_t poll = ++outbox->polls;
    pthread_cond_broadcast(&outbox->changed);
    while (poll == outbox->polls && !outbox->urgent && !outbox->closed &&
           dtf_cond_wait_until(&outbox->changed, &outbox->lock,
                               take_reports ? fmin(dtf_outbox_reports_due(outbox, began), deadline) : deadline))
        continue;
    if (poll != outbox->polls) {
        pthread_mutex_unlock(&outbox->lock);
        return mail;
    }
    outbox->urgent = false;
    take_posted(outbox, &mail);

    // The reports are read after unlocking, since the event loop must not wait for that. `done` never overtakes one.
    DTF_AUTO_FREE dtf_numbers taken = {0};
    if (take_reports || mail.news.done) {
        DTF_EACH (number, &outbox->reports)
            DTF_PUSH(&taken, *number);
        outbox->reports.count = 0;
        outbox->full = false;
    }
    json_auto_t *names = json_deep_copy(outbox->metric_names);
    pthread_mutex_unlock(&outbox->lock);

    size_t length = DTF_REPORT_METRICS + json_array_size(names);
    mail.stalenesses = DTF_NEW_ARRAY(dtf_staleness, taken.count / length);
    for (size_t at = 0; at < taken.count; at += length)
        DTF_PUSH(&mail.news.reports, read_report(taken.items + at, names, &mail.stalenesses[at / length]));
    return mail;
}

void dtf_mail_free(dtf_mail *mail) {
    DTF_EACH (report, &mail->news.reports)
        json_decref(report->metrics);
    free(mail->news.reports.items);
    free(mail->stalenesses);
    for (int kind = 0; kind < DTF_NEWS_KINDS; kind++)
        dtf_message_free(mail->messages[kind]);
}
