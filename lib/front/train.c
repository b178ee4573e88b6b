// The sections "train" and "eval".
#include "front/sections.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <string.h>

#include "base/json.h"
#include "ops/branches.h"
#include "ops/optimizer.h"

// Steps times batch size, the place in the stream of examples, is checked against overflow as well.
#define MAX_STEPS 1e15
enum { MAX_BATCH = INT_MAX, MAX_REPLICAS = 65536 };

const char *const dtf_mode_names[] = {"sync", "async", "allreduce", NULL};
static const char *const replication_names[] = {"between_graph", "in_graph", NULL};
static const char *const collective_names[] = {"builtin", "mpi", "nccl", NULL};
static const char *const goal_names[] = {"min", "max", NULL};
static const char *const wire_names[] = {"float32", "bfloat16", NULL};

typedef struct {
    dtf_job_train train;
    json_t *loss, *optimizer, *metrics, *workers;
} written_train;

#define FIELD(member, field_kind) \
    .name = #member, .offset = offsetof(written_train, train.member), .kind = DTF_FIELD_##field_kind

static const dtf_field train_fields[] = {
    {DTF_FIELD(written_train, loss, JSON)},
    {DTF_FIELD(written_train, optimizer, JSON)},
    {FIELD(batch_size, INT), .min = 1, .max = MAX_BATCH},
    {FIELD(steps, INT), .fallback = DTF_NOT_GIVEN, .max = MAX_STEPS},
    {FIELD(epochs, REAL), .max = 1e9},
    {FIELD(shuffle, BOOL), .fallback = true},
    {FIELD(group_by_length, BOOL)},
    {FIELD(seed, INT)},
    {DTF_FIELD(written_train, metrics, JSON)},
    {FIELD(mode, CHOICE), .choices = dtf_mode_names},
    {DTF_FIELD(written_train, workers, JSON)},
    {FIELD(replicas, INT), .min = 1, .max = MAX_REPLICAS},
    {FIELD(replication, CHOICE), .choices = replication_names},
    {FIELD(collective, CHOICE), .choices = collective_names},
    {FIELD(replicas_to_aggregate, INT), .min = 1, .max = MAX_REPLICAS},
    {FIELD(max_staleness, INT), .fallback = DTF_NOT_GIVEN, .max = MAX_STEPS},
    {FIELD(clip_value, REAL), .max = INFINITY},
    {FIELD(clip_global_norm, REAL), .max = INFINITY},
    {FIELD(ema_decay, REAL), .max = 1},
    {FIELD(ema_warmup, BOOL)},
    {FIELD(wire, CHOICE), .choices = wire_names},
    {0},
};

// Where a list is expected, one value stands for a list of one. NULL after the last.
static json_t *item_at(json_t *list, size_t index) {
    if (json_is_array(list))
        return json_array_get(list, index);
    return index == 0 ? list : NULL;
}

static dtf_status parse_scalar(const dtf_job *job, const json_t *name, dtf_metric *metric) {
    metric->name = json_string_value(name);
    if (!metric->name)
        return dtf_invalid("expected a node's name, found %s", dtf_json_describe(name).chars);
    DTF_TRY(dtf_job_resolve(job, metric->name, &metric->output));
    const dtf_node *node = metric->output.node;
    if (!node->output_count)
        return dtf_invalid("expected a numeric scalar, but \"%s\" (%s) has no output", node->name, node->op->name);
    const dtf_spec *spec = dtf_output_spec(metric->output);
    if (spec->shape.rank || spec->dtype == DTF_BOOL || spec->dtype == DTF_STRING)
        return dtf_invalid("expected a numeric scalar, but \"%s\" is %s%s", metric->name, dtf_spec_text(spec).chars,
                           spec->shape.rank ? "; a Mean node makes one of it" : "");
    return DTF_OK;
}

static dtf_status parse_loss(const dtf_job *job, const json_t *name, dtf_metric *loss) {
    DTF_TRY(parse_scalar(job, name, loss));
    const dtf_spec *spec = dtf_output_spec(loss->output);
    if (spec->dtype != DTF_FLOAT32)
        return dtf_invalid("expected a float32 scalar, but \"%s\" is %s", loss->name, dtf_spec_text(spec).chars);
    return DTF_OK;
}

static dtf_status parse_metrics(const dtf_job *job, json_t *names, dtf_metrics *metrics) {
    DTF_CLEANUP(dtf_map_free) dtf_map seen = {0};
    for (size_t i = 0; item_at(names, i); i++) {
        dtf_metric metric;
        DTF_TRY(parse_scalar(job, item_at(names, i), &metric));
        if (dtf_map_get(&seen, metric.name))
            return dtf_invalid("\"%s\" is listed twice", metric.name);
        dtf_map_put(&seen, metric.name, metric.output.node);
        DTF_PUSH(metrics, metric);
    }
    return DTF_OK;
}

static dtf_status parse_optimizers(dtf_job_train *train, json_t *rules) {
    if (rules && !item_at(rules, 0))
        return dtf_invalid("optimizer: expected an object or a list of them, found an empty list");
    for (size_t i = 0; item_at(rules, i); i++) {
        dtf_optimizer parsed;
        dtf_status status = dtf_optimizer_parse(item_at(rules, i), &parsed);
        if (status)
            return json_is_array(rules) ? dtf_context(status, "optimizer[%zu]", i) : dtf_context(status, "optimizer");
        DTF_PUSH(&train->optimizers, item_at(rules, i));
    }
    return DTF_OK;
}

static int compare_ints(const void *a, const void *b) {
    return *(const int *)a - *(const int *)b;
}

static dtf_status parse_workers(dtf_job_train *train, json_t *indexes) {
    if (!indexes)
        return DTF_OK;
    for (size_t i = 0; item_at(indexes, i); i++) {
        int64_t index;
        if (!dtf_json_to_int(item_at(indexes, i), &index) || index < 0 || index > INT_MAX)
            return dtf_invalid("expected a task's index, found %s", dtf_json_describe(item_at(indexes, i)).chars);
        DTF_PUSH(&train->workers, (int)index);
    }
    if (!train->workers.count)
        return dtf_invalid("expected the index of at least one worker, found an empty list");
    qsort(train->workers.items, train->workers.count, sizeof(int), compare_ints);
    for (size_t i = 1; i < train->workers.count; i++)
        if (train->workers.items[i] == train->workers.items[i - 1])
            return dtf_invalid("worker %d is listed twice", train->workers.items[i]);
    return DTF_OK;
}

static dtf_status not_in_this_mode(const dtf_job_train *train, const char *key, dtf_mode right) {
    return dtf_invalid("\"%s\" is for mode %s, but the mode is %s; change the mode, or drop the key with "
                       "--set train.%s=null",
                       key, dtf_mode_names[right], dtf_mode_names[train->mode], key);
}

static dtf_status check_mode(const dtf_job_train *train) {
    if (train->max_staleness != DTF_NOT_GIVEN && train->mode != DTF_MODE_ASYNC)
        return not_in_this_mode(train, "max_staleness", DTF_MODE_ASYNC);
    if (train->replicas_to_aggregate && train->mode != DTF_MODE_SYNC)
        return not_in_this_mode(train, "replicas_to_aggregate", DTF_MODE_SYNC);
    // Sync may yet turn out to be allreduce.
    if (train->collective != DTF_COLLECTIVE_BUILTIN && train->wire != DTF_WIRE_FLOAT32)
        return dtf_invalid("%s bfloat16; drop \"wire\" or \"collective\"", train->collective == DTF_COLLECTIVE_MPI
                                                                               ? "MPI cannot sum"
                                                                               : "NCCL's sums here are float32, not");
    if (train->collective != DTF_COLLECTIVE_BUILTIN && train->mode == DTF_MODE_ASYNC)
        return not_in_this_mode(train, "collective", DTF_MODE_ALLREDUCE);
    return DTF_OK;
}

static dtf_status check_aggregate(const dtf_job_train *train, const char *key, int64_t most) {
    if (!most || train->replicas_to_aggregate <= most)
        return DTF_OK;
    return dtf_invalid("\"replicas_to_aggregate\": expected at most \"%s\", which is %" PRId64 ", found %" PRId64, key,
                       most, train->replicas_to_aggregate);
}

static dtf_status check_sizes(const dtf_job *job, json_t *section) {
    static const char *const positive[] = {"epochs", "clip_value", "clip_global_norm"};
    const dtf_job_train *train = &job->train;
    for (size_t i = 0; i < DTF_COUNT(positive); i++) {
        const json_t *value = json_object_get(section, positive[i]);
        if (value && json_number_value(value) == 0)
            return dtf_invalid("\"%s\": expected more than 0, found 0", positive[i]);
    }
    if (train->ema_decay == 1)
        return dtf_invalid("\"ema_decay\": expected less than 1, with which the averages would never move");
    if (train->epochs > 0 && train->steps != DTF_NOT_GIVEN)
        return dtf_invalid("expected \"steps\" or \"epochs\", found both");
    if (train->epochs > 0 && !job->data.train.count)
        return dtf_invalid("\"epochs\" needs data.train, and there is none; give \"steps\"");
    int64_t examples;
    if (!dtf_checked_mul(train->steps + 1, train->batch_size, &examples))
        return dtf_invalid("\"steps\" times \"batch_size\" is more examples than can be counted");
    DTF_TRY(check_aggregate(train, "batch_size", train->batch_size));
    return check_aggregate(train, "replicas", train->replicas);
}

// A run that only fetches has a seed and workers too, and --mode may be given to any run.
static bool asks_for_training(json_t *section) {
    const char *key;
    json_t *value;
    json_object_foreach (section, key, value)
        if (strcmp(key, "seed") != 0 && strcmp(key, "workers") != 0 && strcmp(key, "mode") != 0)
            return true;
    return false;
}

dtf_status dtf_job_parse_train(dtf_job *job, json_t *section) {
    written_train written = {0};
    DTF_TRY(dtf_fields_parse(train_fields, section, &written));
    dtf_job_train *train = &job->train;
    *train = written.train;
    train->present = asks_for_training(section);
    train->mode_given = json_object_get(section, "mode") != NULL;
    train->has_ema = json_object_get(section, "ema_decay") != NULL;
    if (train->ema_warmup && !train->has_ema)
        return dtf_invalid("\"ema_warmup\" needs \"ema_decay\"");
    DTF_TRY_IN(parse_workers(train, written.workers), "\"workers\"");
    if (!train->present)
        return DTF_OK;
    if (!written.loss)
        return dtf_invalid("\"loss\" is missing");
    DTF_TRY_IN(parse_loss(job, written.loss, &train->loss), "\"loss\"");
    DTF_TRY_IN(parse_metrics(job, written.metrics, &train->metrics), "\"metrics\"");
    DTF_TRY(parse_optimizers(train, written.optimizer));
    DTF_TRY(dtf_job_check_globs(job));
    DTF_TRY(check_mode(train));
    return check_sizes(job, section);
}

typedef struct {
    json_t *metrics, *best;
    int64_t every, batch_size;
} written_eval;

static const dtf_field eval_fields[] = {
    {DTF_FIELD(written_eval, metrics, JSON)},
    {DTF_FIELD(written_eval, best, JSON)},
    {DTF_FIELD(written_eval, every, INT), .min = 1, .max = MAX_STEPS},
    {DTF_FIELD(written_eval, batch_size, INT), .min = 1, .max = MAX_BATCH},
    {0},
};

typedef struct {
    const char *metric;
    enum { GOAL_MIN, GOAL_MAX } goal;
    int64_t patience;
} written_best;

static const dtf_field best_fields[] = {
    {DTF_FIELD(written_best, metric, STRING), .required = true},
    {DTF_FIELD(written_best, goal, CHOICE), .required = true, .choices = goal_names},
    {DTF_FIELD(written_best, patience, INT), .min = 1, .max = MAX_STEPS},
    {0},
};

static dtf_status parse_best(dtf_job_eval *eval, json_t *section) {
    written_best written = {0};
    DTF_TRY(dtf_fields_parse(best_fields, section, &written));
    eval->best = (dtf_job_best){written.metric, written.goal == GOAL_MAX, written.patience};
    dtf_speller speller = {.wrong = written.metric};
    DTF_EACH (metric, &eval->metrics) {
        if (strcmp(metric->name, written.metric) == 0)
            return DTF_OK;
        dtf_speller_offer(&speller, metric->name);
    }
    return dtf_invalid("\"metric\": expected one of eval.metrics, found \"%s\"%s", written.metric,
                       dtf_speller_hint(&speller).chars);
}

dtf_status dtf_job_parse_eval(dtf_job *job, json_t *section) {
    written_eval written = {0};
    DTF_TRY(dtf_fields_parse(eval_fields, section, &written));
    job->eval.every = written.every;
    job->eval.batch_size = written.batch_size ? written.batch_size : job->train.batch_size;
    job->eval.batch_size_given = written.batch_size > 0;
    DTF_TRY_IN(parse_metrics(job, written.metrics, &job->eval.metrics), "\"metrics\"");
    job->eval.present = job->eval.metrics.count > 0;
    if (written.every && !job->eval.present)
        return dtf_invalid("\"every\" is given, but there are no \"metrics\" to evaluate");
    return written.best ? dtf_context(parse_best(&job->eval, written.best), "\"best\"") : DTF_OK;
}

static dtf_status check_fed(const dtf_job *job, const char *split_name, const dtf_job_split *split,
                            const dtf_metrics *metrics, const dtf_node *loss) {
    DTF_AUTO_FREE bool *unfed = DTF_NEW_ARRAY(bool, job->graph->nodes.count);
    if (loss)
        unfed[loss->id] = true;
    DTF_EACH (metric, metrics)
        unfed[metric->output.node->id] = true;
    for (size_t i = 0; loss && i < job->train.updates.count; i++) {
        const dtf_job_update *update = &job->train.updates.items[i];
        unfed[(update->assignment ? update->assignment : update->increment.node)->id] = true;
    }
    dtf_mark_needed_in_mode(job->graph, loss != NULL, unfed);
    DTF_EACH (source, split)
        unfed[source->placeholder->id] = false;
    DTF_EACH (node, &job->graph->nodes)
        if (unfed[(*node)->id] && dtf_node_is(*node, "Placeholder"))
            return dtf_invalid("%s: the placeholder \"%s\" is needed, but data.%s has no source for it", split_name,
                               (*node)->name, split_name);
    return DTF_OK;
}

static dtf_status check_best(const dtf_job *job) {
    if (!job->eval.every && !job->data.train.count)
        return dtf_invalid("eval: \"best\" needs \"every\", since without data.train there are no epochs");
    DTF_EACH (variable, &job->variables)
        if (dtf_job_container_of(job, *variable))
            return dtf_invalid("eval: \"best\" needs variables that only this run changes, but \"%s\" is in the "
                               "container \"%s\"",
                               (*variable)->name, dtf_job_container_of(job, *variable));
    return DTF_OK;
}

dtf_status dtf_job_check_training(const dtf_job *job) {
    const dtf_job_train *train = &job->train;
    if (!train->present)
        return dtf_invalid("train: \"loss\" is missing");
    if (!train->optimizers.count)
        return dtf_invalid("train: \"optimizer\" is missing");
    if (train->steps == DTF_NOT_GIVEN && train->epochs == 0)
        return dtf_invalid("train: expected \"steps\" or \"epochs\", found neither");
    if (job->data.train.count && !train->batch_size)
        return dtf_invalid("train: \"batch_size\" is missing, and a job with data needs it");
    if (job->eval.present && job->data.eval.count && !job->eval.batch_size)
        return dtf_invalid("eval: \"batch_size\" is missing, and training has none to take");
    if (job->eval.best.metric)
        DTF_TRY(check_best(job));
    DTF_TRY(check_fed(job, "train", &job->data.train, &train->metrics, train->loss.output.node));
    return check_fed(job, "eval", &job->data.eval, &job->eval.metrics, NULL);
}
