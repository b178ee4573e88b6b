#include "exec/outbox.h"

#include <math.h>

#include "base/clock.h"

// Reports gather this long, so that fast steps cost a few polls a second and not one each.
#define GATHER_SECONDS 0.02

enum { MOST_QUEUED_NUMBERS = 1 << 16 };

void dtf_outbox_init(dtf_outbox *outbox) {
    *outbox =
        (dtf_outbox){.once = json_object(), .kept = json_object(), .standing = json_pack("{s:i}", "generation", 0)};
    pthread_mutex_init(&outbox->lock, NULL);
    dtf_cond_init(&outbox->changed);
}

void dtf_outbox_destroy(dtf_outbox *outbox) {
    json_decref(outbox->metric_names);
    json_decref(outbox->once);
    json_decref(outbox->kept);
    json_decref(outbox->standing);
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

void dtf_outbox_name_metrics(dtf_outbox *outbox, json_t *names) {
    pthread_mutex_lock(&outbox->lock);
    if (!json_equal(names, outbox->metric_names))
        outbox->reports.count = 0;
    json_decref(outbox->metric_names);
    outbox->metric_names = names;
    pthread_mutex_unlock(&outbox->lock);
}

void dtf_outbox_tell(dtf_outbox *outbox, const char *key, json_t *value, bool urgent) {
    pthread_mutex_lock(&outbox->lock);
    json_object_set_new(outbox->once, key, value);
    if (urgent)
        unlock_and_wake(outbox);
    else
        pthread_mutex_unlock(&outbox->lock);
}

void dtf_outbox_keep(dtf_outbox *outbox, const char *key, json_t *value) {
    pthread_mutex_lock(&outbox->lock);
    json_object_set_new(outbox->kept, key, value);
    unlock_and_wake(outbox);
}

void dtf_outbox_raise(dtf_outbox *outbox, const char *key, json_t *value) {
    pthread_mutex_lock(&outbox->lock);
    if (json_object_get(outbox->standing, key)) {
        json_decref(value);
        pthread_mutex_unlock(&outbox->lock);
        return;
    }
    json_object_set_new(outbox->standing, key, value);
    unlock_and_wake(outbox);
}

void dtf_outbox_clear(dtf_outbox *outbox, int64_t generation) {
    pthread_mutex_lock(&outbox->lock);
    json_object_clear(outbox->once);
    json_object_clear(outbox->standing);
    json_object_set_new(outbox->standing, "generation", json_integer(generation));
    pthread_mutex_unlock(&outbox->lock);
}

void dtf_outbox_add_reports(dtf_outbox *outbox, const double *numbers, size_t count) {
    pthread_mutex_lock(&outbox->lock);
    if (outbox->reports.count == 0)
        pthread_cond_broadcast(&outbox->changed);
    for (size_t i = 0; i < count; i++)
        DTF_PUSH(&outbox->reports, numbers[i]);
    outbox->full = outbox->reports.count >= MOST_QUEUED_NUMBERS;
    pthread_mutex_unlock(&outbox->lock);
}

static json_t *report_to_json(const double *numbers, const json_t *names) {
    json_t *metrics = json_object();
    for (size_t i = 1; i < json_array_size(names); i++)
        json_object_set_new(metrics, json_string_value(json_array_get(names, i)),
                            dtf_json_real(numbers[DTF_REPORT_METRICS + i]));
    json_t *report =
        json_pack("{s:I, s:f, s:o, s:o}", "step", (json_int_t)numbers[DTF_REPORT_STEP], "time",
                  numbers[DTF_REPORT_TIME], "loss", dtf_json_real(numbers[DTF_REPORT_METRICS]), "metrics", metrics);
    if (!isnan(numbers[DTF_REPORT_DROPPED]))
        json_object_set_new(report, "dropped", json_integer((json_int_t)numbers[DTF_REPORT_DROPPED]));
    if (!isnan(numbers[DTF_REPORT_MEAN_STALENESS]))
        json_object_set_new(report, "staleness",
                            json_pack("{s:f, s:I}", "mean", numbers[DTF_REPORT_MEAN_STALENESS], "max",
                                      (json_int_t)numbers[DTF_REPORT_MAX_STALENESS]));
    return report;
}

json_t *dtf_outbox_poll(dtf_outbox *outbox, double deadline, bool take_reports) {
    double gathered = fmin(dtf_now() + GATHER_SECONDS, deadline);
    pthread_mutex_lock(&outbox->lock);
    // An earlier poll is a dead master's, or one that was given up. It must not swallow any news.
    int64_t poll = ++outbox->polls;
    pthread_cond_broadcast(&outbox->changed);
    while (poll == outbox->polls && !outbox->urgent && !outbox->closed &&
           dtf_cond_wait_until(&outbox->changed, &outbox->lock,
                               take_reports && outbox->reports.count ? gathered : deadline))
        continue;
    if (poll != outbox->polls) {
        pthread_mutex_unlock(&outbox->lock);
        return json_object();
    }
    outbox->urgent = false;
    json_t *news = json_deep_copy(outbox->standing);
    json_object_update(news, outbox->kept);
    json_object_clear(outbox->kept);
    json_object_update(news, outbox->once);
    json_object_clear(outbox->once);

    // The JSON is made after unlocking, since the event loop must not wait for it. `done` never overtakes a report.
    DTF_AUTO_FREE dtf_numbers taken = {0};
    if (take_reports || json_object_get(news, "done")) {
        DTF_EACH (number, &outbox->reports)
            DTF_PUSH(&taken, *number);
        outbox->reports.count = 0;
        outbox->full = false;
    }
    json_auto_t *names = json_deep_copy(outbox->metric_names);
    pthread_mutex_unlock(&outbox->lock);

    json_t *reports = json_array();
    for (size_t at = 0; at < taken.count; at += DTF_REPORT_METRICS + json_array_size(names))
        json_array_append_new(reports, report_to_json(taken.items + at, names));
    json_object_set_new(news, "reports", reports);
    json_object_set_new(news, "bytes_sent", json_integer((json_int_t)outbox->bytes_sent));
    return news;
}
