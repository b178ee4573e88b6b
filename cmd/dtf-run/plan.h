// A run as it will be submitted, with the files that this program reads and writes for it.
#pragma once

#include "client/export.h"
#include "client/init.h"
#include "client/results.h"
#include "client/tf_export.h"
#include "options.h"
#include "protocol/enums.h"

typedef struct {
    char *name;
    dtf_tensor value;
} run_feed;

typedef struct {
    dtf_job *job;
    dtf_models models;
    dtf_action action;
    json_t *submission;
    dtf_init *init; // or NULL
    DTF_VEC(run_feed) feeds;
    json_t *carried;              // the columns' names, or NULL
    dtf_predictions *predictions; // or NULL
    dtf_export_progress export;
    dtf_tf_export *tf_export; // NULL unless --export is for TensorFlow
} run_plan;

// Makes every check that needs no cluster and no data. The plan must be freed even after a failure.
DTF_MUST_USE dtf_status run_plan_make(const run_options *options, run_plan *plan);
void run_plan_free(run_plan *plan);
