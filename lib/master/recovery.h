// Where a run's variables are to get their values, from what its tasks hold. Starting is a case of it.
//
// It is a pure function, and keeps these invariants, which test/unit/recovery_test.c checks for every small cluster:
// 1. Live state is kept only if it is one model: every piece of it is there, and they are all of one step.
// 2. Live state that is one model is never thrown away.
// 3. Of mirrors, the most advanced wins, and every other that differs from it copies it.
// 4. Variables that have changed never get first values again: they go back to a checkpoint, or the run ends.
// 5. A run that only reads has one origin, from its start to its end.
// 6. An evaluation, a prediction, or a fetch from a folder never takes variables from their initializers.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "protocol/enums.h"

enum { DTF_NO_TASK = -1 };

typedef enum {
    DTF_HOLDS_NOTHING, // it is missing or new, or its variables were being overwritten
    DTF_HOLDS_PART,    // its variables are marked as the run's, but it has been given more
    DTF_HOLDS_ALL,
} dtf_holding;

typedef struct {
    bool stores; // the program has variables on it
    dtf_holding holding;
    int64_t generation, step; // of what it holds
} dtf_task_report;

typedef enum {
    DTF_SPREAD_IN_STEP,  // each piece is on one task, and all apply a step together
    DTF_SPREAD_FREELY,   // each is on one, and the leader alone counts the steps
    DTF_SPREAD_MIRRORED, // every task that stores anything has all
} dtf_spread;

typedef enum {
    DTF_CONTAINER_NONE, // the run names none, or nothing lives there
    DTF_CONTAINER_PART, // some of the run's variables need values
    DTF_CONTAINER_ALL,
} dtf_container_holding;

typedef struct {
    const dtf_task_report *tasks;
    int task_count, leader;
    dtf_spread spread;
    dtf_action action;
    dtf_container_holding container;

    bool changed; // a step may have changed the variables
    bool started; // and then `origin` is what its client has been told
    dtf_origin_kind origin;
    bool has_folder, has_checkpoint, has_init;
} dtf_situation;

typedef enum {
    DTF_KEEP_LIVE,     // that of `witness`, whose step it is
    DTF_FILL,          // from `origin`
    DTF_END_AS_LOST,   // with `culprit`, if one task is to blame
    DTF_END_UNTRAINED, // there is no model to read
} dtf_remedy;

typedef struct {
    dtf_remedy remedy;
    int witness, culprit;   // or DTF_NO_TASK
    dtf_origin_kind origin; // never the container
    bool joins_container;   // so only what that lacks is filled
} dtf_recovery_plan;

dtf_recovery_plan dtf_plan_recovery(const dtf_situation *situation);

// Whether a mirror must copy the witness.
bool dtf_is_behind(const dtf_task_report *task, const dtf_task_report *witness);
