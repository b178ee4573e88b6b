// Report: a step's loss and metrics for the log, or an evaluation's for the master.
#include "exec/plan.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"

dtf_status dtf_plan_report(dtf_plan_node *node) {
    json_t *names = ((const dtf_report_params *)node->source->params)->names;
    dtf_plan *plan = node->lane->plan;
    if (plan->metric_names)
        return json_equal(plan->metric_names, names) ? DTF_OK : dtf_invalid("the lanes report different metrics");
    plan->metric_names = names;
    if (plan->id == DTF_ACTION_EVAL)
        plan->metrics = DTF_ARENA_ARRAY(&plan->executor->arena, double, node->source->input_count);
    else
        dtf_outbox_name_metrics(plan->executor->setting.outbox, json_deep_copy(names));
    return DTF_OK;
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

static void read_inputs(const dtf_plan_node *node, double *values) {
    for (int i = 0; i < node->source->input_count; i++)
        values[i] = scalar_value(dtf_node_input(node, i));
}

json_t *dtf_report_evaluation(const dtf_plan *plan) {
    if (!plan->metrics)
        return NULL;
    json_t *metrics = json_object();
    for (size_t i = 0; i < json_array_size(plan->metric_names); i++)
        json_object_set_new(metrics, json_string_value(json_array_get(plan->metric_names, i)),
                            dtf_json_real(plan->metrics[i]));
    return metrics;
}

static size_t report_length(const dtf_plan *plan) {
    return DTF_REPORT_METRICS + json_array_size(plan->metric_names);
}

// Where the first held report of `step` or later lies.
static size_t find_report(const dtf_plan *plan, int64_t step) {
    size_t at = plan->held_reports.count, length = report_length(plan);
    while (at > 0 && plan->held_reports.items[at - length + DTF_REPORT_STEP] >= (double)step)
        at -= length;
    return at;
}

static void hold_report(const dtf_plan_node *node, int64_t step) {
    dtf_plan *plan = node->lane->plan;
    dtf_numbers *held = &plan->held_reports;
    size_t at = find_report(plan, step), length = report_length(plan), later = held->count - at;
    for (size_t i = 0; i < length; i++)
        DTF_PUSH(held, 0);
    double *report = held->items + at;
    memmove(report + length, report, later * sizeof *report);
    report[DTF_REPORT_STEP] = (double)step;
    report[DTF_REPORT_TIME] = dtf_now();
    report[DTF_REPORT_DROPPED] = plan->pacing == DTF_PACING_QUORUM ? (double)plan->dropped : NAN;
    report[DTF_REPORT_MEAN_STALENESS] =
        plan->staleness_count ? (double)plan->staleness_sum / (double)plan->staleness_count : NAN;
    report[DTF_REPORT_MAX_STALENESS] = (double)plan->staleness_max;
    plan->staleness_sum = plan->staleness_count = plan->staleness_max = 0;
    read_inputs(node, report + DTF_REPORT_METRICS);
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
    const dtf_start_request *range = &lane->plan->range;
    return step == range->last || lane->passed_multiple || (range->log_every > 0 && step % range->log_every == 0);
}

// Every step's counts, and not only those that are logged.
static void follow_loss(dtf_plan *plan, double loss) {
    if (isnan(plan->first_loss))
        plan->first_loss = loss;
    plan->loss_count = DTF_MIN(plan->loss_count + 1, DTF_RECENT_STEPS);
    plan->recent_loss += (loss - plan->recent_loss) / plan->loss_count;
}

dtf_status dtf_act_report(dtf_plan_node *node, bool *finished) {
    (void)finished;
    dtf_plan *plan = node->lane->plan;
    int64_t step = node->lane->step;
    if (plan->metrics) {
        read_inputs(node, plan->metrics);
        return DTF_OK;
    }
    follow_loss(plan, scalar_value(dtf_node_input(node, 0)));
    if (plan->pacing == DTF_PACING_FREE && plan->container) {
        int64_t staleness = plan->container->updates - node->lane->updates_at_deal;
        plan->staleness_sum += staleness;
        plan->staleness_count++;
        plan->staleness_max = DTF_MAX(plan->staleness_max, staleness);
    }
    if (dtf_report_is_due(node->lane, step))
        hold_report(node, step);
    return DTF_OK;
}
