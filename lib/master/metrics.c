// A master's part of /metrics: its runs, from the newest of their events.
#include "master/registry.h"

#include <string.h>

#include "base/json.h"
#include "base/prometheus.h"

// In a run's digest, `key` of its newest `event`; or how many of them there were.
static const struct {
    const char *name, *help, *event, *key;
} from_events[] = {
    {"dtf_run_loss", "The loss of the last step that was logged.", "step", "loss"},
    {"dtf_run_examples_per_second", "Recent speed of training.", "step", "examples_per_second"},
    {"dtf_run_dropped_gradients_total", "Gradients that came too late for their step.", "step", "dropped"},
    {"dtf_run_checkpoint_step", "The step of the last checkpoint.", "checkpoint", "step"},
    {"dtf_run_checkpoints_total", "Checkpoints that were saved.", "checkpoint", NULL},
    {"dtf_run_recoveries_total", "Recoveries from the loss of a task or master.", "recovered", NULL},
    {"dtf_run_evaluations_total", "Evaluations that were finished.", "eval", NULL},
};

#define EACH_DIGEST(digest, digests) \
    for (size_t digest##_index = 0; ((digest) = json_array_get(digests, digest##_index)); digest##_index++)

static void sample(dtf_text *page, const char *name, const json_t *digest, double value) {
    dtf_metric_sample(page, name, (const char *[]){"run", dtf_json_string_at(digest, "run"), NULL}, value);
}

static const json_t *newest(const json_t *digest, const char *event, const char *key) {
    return json_object_get(json_object_get(json_object_get(digest, "newest"), event), key);
}

static void put_states(dtf_text *page, const json_t *digests) {
    const char *const *states = dtf_run_state_names;
    const json_t *digest;
    dtf_metric_describe(page, "dtf_master_runs", "Runs that this master knows, by their state.");
    for (size_t i = 0; i < DTF_RUN_IS_ORPHANED; i++) {
        int count = 0;
        EACH_DIGEST (digest, digests)
            count += strcmp(dtf_json_string_at(digest, "state"), states[i]) == 0;
        dtf_metric_sample(page, "dtf_master_runs", (const char *[]){"state", states[i], NULL}, count);
    }
    dtf_metric_describe(page, "dtf_run_info", "What a run is, and how it stands.");
    EACH_DIGEST (digest, digests)
        dtf_metric_sample(page, "dtf_run_info",
                          (const char *[]){"run", dtf_json_string_at(digest, "run"), "graph",
                                           dtf_json_string_at(digest, "graph_name"), "action",
                                           dtf_json_string_at(digest, "action"), "mode",
                                           dtf_json_string_at(digest, "mode"), "state",
                                           dtf_json_string_at(digest, "state"), NULL},
                          1);
}

static void put_progress(dtf_text *page, const json_t *digests) {
    const json_t *digest;
    dtf_metric_describe(page, "dtf_run_step", "The global step, as last logged. A recovery may take it back.");
    EACH_DIGEST (digest, digests)
        sample(page, "dtf_run_step", digest, (double)dtf_json_int_at(digest, "step"));
    dtf_metric_describe(page, "dtf_run_target_step", "The step at which training stops.");
    EACH_DIGEST (digest, digests)
        sample(page, "dtf_run_target_step", digest, (double)dtf_json_int_at(digest, "steps"));
    dtf_metric_describe(page, "dtf_run_examples", "Examples that the model has been trained on up to that step.");
    EACH_DIGEST (digest, digests)
        sample(page, "dtf_run_examples", digest,
               (double)dtf_json_int_at(digest, "step") * json_number_value(json_object_get(digest, "batch_size")));
}

static void put_named(dtf_text *page, const json_t *digests, const char *name, const char *event, const char *help) {
    const json_t *digest, *value;
    const char *metric;
    dtf_metric_describe(page, name, help);
    EACH_DIGEST (digest, digests)
        json_object_foreach ((json_t *)newest(digest, event, "metrics"), metric, value)
            dtf_metric_sample(page, name,
                              (const char *[]){"run", dtf_json_string_at(digest, "run"), "name", metric, NULL},
                              dtf_json_real_value(value));
}

void dtf_master_metrics(dtf_master *master, dtf_text *page) {
    DTF_CLEANUP(dtf_runs_release) dtf_runs runs = dtf_master_runs(master);
    json_auto_t *digests = json_array();
    DTF_EACH (run, &runs)
        json_array_append_new(digests, dtf_run_digest(*run));
    dtf_metric_single(page, "dtf_master_tasks", "Tasks in the cluster, with those that joined.",
                      (double)dtf_roster_size(&master->roster));
    put_states(page, digests);
    put_progress(page, digests);
    for (size_t i = 0; i < DTF_COUNT(from_events); i++) {
        const char *name = from_events[i].name, *event = from_events[i].event, *key = from_events[i].key;
        const json_t *digest;
        dtf_metric_describe(page, name, from_events[i].help);
        EACH_DIGEST (digest, digests) {
            if (!key)
                sample(page, name, digest, (double)dtf_json_int_at(json_object_get(digest, "counts"), event));
            else if (newest(digest, event, key))
                sample(page, name, digest, dtf_json_real_value(newest(digest, event, key)));
        }
    }
    put_named(page, digests, "dtf_run_train_metric", "step", "A node of train.metrics, at the last logged step.");
    put_named(page, digests, "dtf_run_eval_metric", "eval", "A node of eval.metrics, at the last evaluation.");
}
