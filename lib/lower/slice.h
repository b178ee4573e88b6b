// A slice is one replica's part of a training step: its towers, and what they find, summed on the worker.
#pragma once

#include "lower/tower.h"

typedef struct {
    int task;
    double weight;
    dtf_output *values;   // as the updates list them
    dtf_output *measures; // the loss, and then the metrics
} dtf_slice;

static inline int dtf_measure_count(const dtf_emitter *emitter) {
    return 1 + (int)emitter->program->job->train.metrics.count;
}

// With no values yet. The emitter owns its arrays.
dtf_slice dtf_slice_new(dtf_emitter *emitter, int task, double weight);

// The worker is the one that the `number`-th slice goes to.
dtf_slice dtf_slice_build(dtf_emitter *emitter, int64_t number, dtf_share share);

// One for each of the program's replicas, which share a batch. The emitter owns them.
dtf_slice *dtf_slices_build(dtf_emitter *emitter);

dtf_node *dtf_check_loss(dtf_emitter *emitter, const dtf_slice *slice, int task);

// The leader's Report, which comes after a check of each loss.
dtf_node *dtf_report_slices(dtf_emitter *emitter, const dtf_slice *slices, int count);
