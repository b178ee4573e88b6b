// Metrics in Prometheus's text format.
#pragma once

#include "base/text.h"

#define DTF_PROMETHEUS_TYPE "text/plain; version=0.0.4; charset=utf-8"

// Comes once, before the metric's samples. It is a counter if its name ends in "_total", and otherwise a gauge.
void dtf_metric_describe(dtf_text *page, const char *name, const char *help);

// `labels` is names and values in turn, ended by NULL; or NULL.
void dtf_metric_sample(dtf_text *page, const char *name, const char *const *labels, double value);

// Both, for a metric without labels.
void dtf_metric_single(dtf_text *page, const char *name, const char *help, double value);

// The usual process_ metrics: CPU time and memory.
void dtf_process_metrics(dtf_text *page);
