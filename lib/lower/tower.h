// A tower is one copy of the selected nodes, for some examples of a batch, with one default device.
#pragma once

#include "lower/emit.h"

// Some examples of each step's batch. The batches of two steps start `total` examples apart.
typedef struct {
    int64_t first, count, total;
    double weight; // of its gradients in the update
} dtf_share;

typedef struct {
    dtf_emitter *emitter;
    int worker; // its place in the placement's workers
    int device;
    dtf_share share;
    dtf_node **copies; // by the id in the job's graph
} dtf_tower;

dtf_tower dtf_tower_build(dtf_emitter *emitter, int worker, int device, dtf_share share);
void dtf_tower_free(dtf_tower *tower);

// The tower's version of an output of the job's graph.
dtf_output dtf_tower_value(const dtf_tower *tower, dtf_output source);

// What a Report takes for a metric: its counts if it has them, and else its value.
dtf_output dtf_tower_metric(const dtf_tower *tower, dtf_output metric);

// Where a node of the job's graph runs in this tower.
int dtf_tower_device(const dtf_tower *tower, const dtf_node *source);

// A metric's entry in the attributes of a Report. Takes over the reference to `weights`.
json_t *dtf_report_entry(const dtf_metric *metric, json_t *weights);
