// Jobs from JSON text in which ' stands for ".
#pragma once

#include "front/job.h"
#include "support/scratch.h"

json_t *jobs_json(const char *text);

// `settings` are carried out as by --set, and end with NULL.
dtf_status jobs_try(const char *text, const char *const *settings, dtf_job **job);

dtf_job *jobs_must_parse(const char *text, const char *const *settings);

// jobs_parse(text, "train.steps=3", ...)
#define jobs_parse(text, ...) jobs_must_parse(text, (const char *[]){"version=1", ##__VA_ARGS__, NULL})

// Fails the test if there is none.
dtf_node *jobs_node(const dtf_job *job, const char *name);
