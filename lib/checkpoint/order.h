// What fixes the order in which a run trains on its examples, and how far along that order a checkpoint is.
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/status.h"

typedef struct {
    json_t *data; // each placeholder's fingerprint; NULL in a checkpoint of version 1, which says nothing of its order
    int64_t examples, seed;
    bool shuffle;

    int64_t batch_size;
    int64_t position;   // examples of this data that have been trained on, over all epochs
    int64_t first_step; // steps that were done on earlier data
    bool group_by_length;
    int64_t global_step, adam_count; // TensorFlow's, before step 1
} dtf_checkpoint_order;

json_t *dtf_checkpoint_order_to_json(const dtf_checkpoint_order *order);

// The order borrows from the JSON.
DTF_MUST_USE dtf_status dtf_checkpoint_order_from_json(json_t *json, dtf_checkpoint_order *order);

// NULL if a position means the same example in both. Else how the first was trained, to free(): "with the seed 1, and
// this run has 2". Both must have data.
char *dtf_checkpoint_order_difference(const dtf_checkpoint_order *saved, const dtf_checkpoint_order *run);
