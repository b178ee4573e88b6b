// Report: a step's loss and metrics for the log, or their sums over an evaluation.
#include "exec/plan.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "ops/ops.h"

static dtf_status plan_metric(dtf_plan_node *node, json_t *json, int first_input, dtf_reported_metric *metric) {
    dtf_arena *arena = &node->lane->plan->executor->arena;
    json_t *weights = json_object_get(json, "weights");
    if (json_array_size(weights) == 0 || json_array_size(weights) > (size_t)(node->source->input_count - first_input))
        return dtf_invalid("its metrics do not match its inputs");
    metric->name = dtf_json_string_at(json, "name");
    metric->input_count = (int)json_array_size(weights);
    metric->weights = DTF_ARENA_ARRAY(arena, double, metric->input_count);
    metric->counted_by = dtf_op_find(dtf_json_string_at(json, "counts"));
    metric->count_length = metric->counted_by ? dtf_shape_count(&dtf_input_spec(node->source, first_input)->shape) : 1;
    for (int i = 0; i < metric->input_count; i++) {
        const dtf_spec *spec = dtf_input_spec(node->source, first_input + i);
        metric->weights[i] = json_number_value(json_array_get(weights, (size_t)i));
        if (dtf_shape_count(&spec->shape) != metric->count_length || spec->dtype == DTF_STRING ||
            (metric->counted_by && (spec->dtype != DTF_INT64 || !metric->counted_by->from_counts)))
            return dtf_invalid("\"%s\" cannot be reported from %s", metric->name, dtf_spec_text(spec).chars);
    }
    metric->counts = DTF_ARENA_ARRAY(arena, int64_t, metric->count_length);
    return DTF_OK;
}

// Each lane has its own weights. The sums of an evaluation are kept in those of the first.
dtf_status dtf_plan_report(dtf_plan_node *node) {
    const dtf_report_params *params = node->source->params;
    dtf_plan *plan = node->lane->plan;
    int count = (int)json_array_size(params->metrics), input = 0;
    node->metrics = DTF_ARENA_ARRAY(&plan->executor->arena, dtf_reported_metric, count);
    for (int i = 0; i < count; input += node->metrics[i++].input_count)
        DTF_TRY(plan_metric(node, json_array_get(params->metrics, (size_t)i), input, &node->metrics[i]));
    if (!plan->metrics) {
        plan->metrics = node->metrics;
        plan->metric_count = count;
        plan->tally = params->tally;
        json_auto_t *names = json_array();
        for (int i = 0; i < count; i++)
            json_array_append_new(names, json_string(node->metrics[i].name));
        if (!params->tally)
            dtf_outbox_name_metrics(plan->executor->setting.outbox, json_incref(names));
    }
    bool alike = count == plan->metric_count && (count > 0 || plan->tally);
    for (int i = 0; alike && i < count; i++)
        alike = node->metrics[i].count_length == plan->metrics[i].count_length;
    return alike ? DTF_OK : dtf_invalid("the lanes report different metrics");
}

static double scalar_value(const dtf_tensor *tensor) {
    switch (tensor->spec.dtype) {
    case DTF_FLOAT32:
        return *(const float *)tensor->data;
    case DTF_INT32:
        return *(const int32_t *)tensor->data;
    case DTF_INT64:
        return (double)*(const int64_t *)tensor->data;
    default:
        return *(const uint8_t *)tensor->data;
    }
}

static void add_inputs(const dtf_plan_node *node, double scale) {
    const dtf_plan *plan = node->lane->plan;
    for (int m = 0, input = 0; m < plan->metric_count; m++) {
        const dtf_reported_metric *metric = &node->metrics[m];
        dtf_reported_metric *sum = &plan->metrics[m];
        for (int i = 0; i < metric->input_count; i++) {
            const dtf_tensor *tensor = dtf_node_input(node, input++);
            if (!metric->counted_by)
                sum->total += scale * metric->weights[i] * scalar_value(tensor);
            for (int64_t bin = 0; metric->counted_by && bin < dtf_shape_count(&tensor->spec.shape); bin++)
                sum->counts[bin] += ((const int64_t *)tensor->data)[bin];
        }
    }
}

static double metric_value(const dtf_reported_metric *metric, double divisor) {
    return (float)(metric->counted_by ? metric->counted_by->from_counts(metric->counts, metric->count_length)
                                      : metric->total / divisor);
}

void dtf_tally_reset(dtf_plan *plan) {
    plan->examples_tallied = 0;
    for (int i = 0; i < plan->metric_count; i++) {
        plan->metrics[i].total = 0;
        memset(plan->metrics[i].counts, 0, (size_t)plan->metrics[i].count_length * sizeof(int64_t));
    }
}

void dtf_tally_finish(const dtf_plan *plan, json_t *done) {
    if (!plan->tally)
        return;
    json_t *metrics = json_object();
    for (int i = 0; i < plan->metric_count; i++)
        json_object_set_new(metrics, plan->metrics[i].name,
                            dtf_json_real(metric_value(&plan->metrics[i], (double)plan->examples_tallied)));
    json_object_set_new(done, "metrics", metrics);
    json_object_set_new(done, "examples", json_integer(plan->examples_tallied));
}

static size_t report_length(const dtf_plan *plan) {
    return DTF_REPORT_METRICS + (size_t)plan->metric_count;
}

// Where the first held report of `step` or later lies.
static size_t find_report(const dtf_plan *plan, int64_t step) {
    size_t at = plan->held_reports.count, length = report_length(plan);
    while (at > 0 && plan->held_reports.items[at - length + DTF_REPORT_STEP] >= (double)step)
        at -= length;
    return at;
}

static void hold_report(dtf_plan *plan, int64_t step) {
    dtf_numbers *held = &plan->held_reports;
    size_t at = find_report(plan, step), length = report_length(plan), later = held->count - at;
    for (size_t i = 0; i < length; i++)
        DTF_PUSH(held, 0);
    double *report = held->items + at;
    memmove(report + length, report, later * sizeof *report);
    report[DTF_REPORT_STEP] = (double)step;
    report[DTF_REPORT_TIME] = dtf_now();
    report[DTF_REPORT_DROPPED] = plan->pace == DTF_PACE_QUORUM ? (double)plan->dropped : NAN;
    report[DTF_REPORT_MEAN_STALENESS] =
        plan->staleness_count ? (double)plan->staleness_sum / (double)plan->staleness_count : NAN;
    report[DTF_REPORT_MAX_STALENESS] = (double)plan->staleness_max;
    plan->staleness_sum = plan->staleness_count = plan->staleness_max = 0;
    for (int i = 0; i < plan->metric_count; i++)
        report[DTF_REPORT_METRICS + i] = metric_value(&plan->metrics[i], 1);
}

static void remove_reports(dtf_numbers *held, size_t from, size_t to) {
    if (from == to)
        return;
    memmove(held->items + from, held->items + to, (held->count - to) * sizeof(double));
    held->count -= to - from;
}

void dtf_reports_release(dtf_plan *plan, int64_t through_step) {
    size_t end = find_report(plan, DTF_MIN(through_step, INT64_MAX - 1) + 1);
    if (end)
        dtf_outbox_add_reports(plan->executor->setting.outbox, plan->held_reports.items, end);
    remove_reports(&plan->held_reports, 0, end);
}

void dtf_reports_forget(dtf_plan *plan, int64_t step) {
    remove_reports(&plan->held_reports, find_report(plan, step), find_report(plan, step + 1));
}

bool dtf_report_is_due(const dtf_lane *lane, int64_t step) {
    const dtf_range *range = &lane->plan->range;
    return step == range->last || lane->passed_multiple || (range->log_every > 0 && step % range->log_every == 0);
}

dtf_status dtf_act_report(dtf_plan_node *node, bool *finished) {
    (void)finished;
    dtf_plan *plan = node->lane->plan;
    int64_t step = node->lane->step;
    if (plan->tally) {
        int64_t stride = ((const dtf_report_params *)node->source->params)->stride;
        int64_t examples = DTF_MIN(stride, plan->range.examples - (step - 1) * stride);
        add_inputs(node, (double)examples);
        plan->examples_tallied += examples;
        return DTF_OK;
    }
    if (plan->pace == DTF_PACE_FREE && plan->container) {
        int64_t staleness = plan->container->updates - node->lane->updates_at_deal;
        plan->staleness_sum += staleness;
        plan->staleness_count++;
        plan->staleness_max = DTF_MAX(plan->staleness_max, staleness);
    }
    if (dtf_report_is_due(node->lane, step)) {
        dtf_tally_reset(plan);
        add_inputs(node, 1);
        hold_report(plan, step);
    }
    return DTF_OK;
}
