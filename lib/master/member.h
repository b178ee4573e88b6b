// One task, as a run's thread sees it.
#pragma once

#include "protocol/calls.h"

typedef enum {
    DTF_MEMBER_SERVER,        // of any job but the workers'
    DTF_MEMBER_WORKER,        // in the cluster spec
    DTF_MEMBER_JOINED_WORKER, // not there, so never waited for
} dtf_member_kind;

// UNUSED -> SOUGHT -> MISSING <-> ANSWERED -> PRESENT -> LEAVING, where SOUGHT may skip MISSING.
// The last two go back to SOUGHT when the task is lost, and all go to UNUSED when it is dismissed.
typedef enum {
    DTF_MEMBER_UNUSED,   // the run has no use for it
    DTF_MEMBER_SOUGHT,   // it is probed, and no probe has ended yet
    DTF_MEMBER_MISSING,  // it is probed, and the last probe failed
    DTF_MEMBER_ANSWERED, // `answer` waits for the next survey
    DTF_MEMBER_PRESENT,  // it has the run, and is polled
    DTF_MEMBER_LEAVING,  // the same, but it is shutting down
} dtf_member_state;

typedef enum {
    DTF_NEVER_LOST,
    DTF_LOST_FOR_SURE,
    DTF_LOST_TO_SILENCE, // so it may still hold its variables
} dtf_loss_kind;

typedef struct {
    char *job, *name, *address;
    int index;
    dtf_member_kind kind;
    dtf_member_state state;

    dtf_task_description *info;   // from when it was last admitted, or NULL
    dtf_task_description *answer; // while ANSWERED
    int64_t opens;                // since it was last dismissed; after any, it may have the run though it is missing

    dtf_status missing; // why
    double missing_since, next_probe;
    dtf_loss_kind last_loss;
    int64_t unreported_losses;

    double call_deadline; // of its open poll or probe; 0 if there is none
    double last_heard;
    int64_t polls_answered;

    // While it is present.
    unsigned open_splits;   // a bit for each
    dtf_quiet_links *quiet; // the last that it told of in this generation, or NULL
    double quiet_heard_at;
    dtf_tape_cursor *trace_cursor; // how much of its tape has come; NULL if no more is wanted
} dtf_member;

static inline bool dtf_member_is_worker(const dtf_member *member) {
    return member->kind != DTF_MEMBER_SERVER;
}

static inline bool dtf_member_is_wanted(const dtf_member *member) {
    return member->state != DTF_MEMBER_UNUSED;
}

static inline bool dtf_member_is_present(const dtf_member *member) {
    return member->state >= DTF_MEMBER_PRESENT;
}

static inline bool dtf_member_is_absent(const dtf_member *member) {
    return dtf_member_is_wanted(member) && !dtf_member_is_present(member);
}
