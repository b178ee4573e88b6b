// Device names, whole or partial: /job:J/replica:R/task:T/device:CPU:I.
#pragma once

#include <stdbool.h>

#include "base/status.h"
#include "base/text.h"

typedef enum { DTF_CPU, DTF_GPU } dtf_device_type;

// "CPU" and "GPU": indexed by type and ended by NULL.
extern const char *const dtf_device_type_names[];

enum { DTF_MAX_JOB_NAME = 63 };

// A zeroed name leaves every field open.
typedef struct {
    char job[DTF_MAX_JOB_NAME + 1]; // empty when open
    bool has_replica, has_task, has_type, has_index;
    int replica, task;
    dtf_device_type type;
    int index;
} dtf_device_name;

// Takes any of the fields in any order, "/cpu:0" and "/gpu:0", and `*` for a field that is left open.
DTF_MUST_USE dtf_status dtf_device_name_parse(const char *text, dtf_device_name *name);

dtf_device_name dtf_device_name_full(const char *job, int task, dtf_device_type type, int index);

// The fields of `name`, with those that it leaves open taken from `fallback`.
dtf_device_name dtf_device_name_merge(const dtf_device_name *name, const dtf_device_name *fallback);

// True when the two agree on every field that both give.
bool dtf_device_name_matches(const dtf_device_name *a, const dtf_device_name *b);

// The fields that are given, in the usual order.
dtf_phrase dtf_device_name_text(const dtf_device_name *name);

dtf_phrase dtf_task_name(const char *job, int index); // "/job:ps/task:0"

// A job's name is a letter, then letters, digits, '_' and '-'.
DTF_MUST_USE dtf_status dtf_job_name_check(const char *job);
