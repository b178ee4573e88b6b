// What a master leaves on the tasks with a run's variables, so that any later master can take the run over.
#pragma once

#include "ops/optimizer.h"
#include "protocol/enums.h"
#include "protocol/message.h"

typedef struct {
    dtf_origin_kind from;
    // Of a checkpoint: its path as the user would write it, and what tells it from any other.
    const char *checkpoint, *checksum;
    int64_t step;
} dtf_origin;
DTF_MESSAGE(dtf_origin)

// The first two are 0 until training goes on with other data or another batch size.
typedef struct {
    int64_t steps;     // done on earlier data; the target and the warm-up count from there
    int64_t examples;  // the batch of step s starts at the position examples + (s - 1) * batch size
    int64_t run_steps; // from `steps` to the target
    dtf_head_start head_start;
} dtf_offsets;
DTF_MESSAGE(dtf_offsets)

// The rows for a message's member `head_start`.
// clang-format off
#define DTF_HEAD_START_KEYS \
    {DTF_KEY_AS(head_start.global_step, "global_step"), .optional = true}, \
    {DTF_KEY_AS(head_start.adam_count, "adam_count"), .optional = true}
// clang-format on

typedef struct {
    int64_t generation, replicas;
    const dtf_origin *origin;
    const dtf_offsets *offsets;
    dtf_texts tasks;   // all that take part
    dtf_texts holders; // those with the only copy of a variable
    bool in_step;      // the holders apply each step together
    json_t *best;      // for checkpoint/best.h; NULL without eval.best
} dtf_notes;
DTF_MESSAGE(dtf_notes)
