// The choices that the client, the master and the tasks all name. Each list is indexed by its enum and ended by NULL.
#pragma once

#include <stdbool.h>

// What a run is for. A routine is named after its action.
typedef enum { DTF_ACTION_TRAIN, DTF_ACTION_EVAL, DTF_ACTION_PREDICT, DTF_ACTION_FETCH } dtf_action;
enum { DTF_ACTION_COUNT = DTF_ACTION_FETCH + 1 };
extern const char *const dtf_action_names[];

// How a leader deals tickets to a routine's lanes.
typedef enum { DTF_PACING_LOCKSTEP, DTF_PACING_FREE, DTF_PACING_QUORUM } dtf_pacing;
extern const char *const dtf_pacing_names[];

typedef enum {
    DTF_STORED_VARIABLE,
    DTF_STORED_SLOT,
    DTF_STORED_FEED,
    DTF_STORED_RESULT,
    DTF_STORED_BEST, // a copy of a variable or a slot, as it was at the best evaluation
} dtf_stored_role;
enum { DTF_STORED_ROLE_COUNT = DTF_STORED_BEST + 1 };
extern const char *const dtf_stored_role_names[];

// Where a run's variables had their first values from.
typedef enum { DTF_FROM_INITIALIZERS, DTF_FROM_INIT, DTF_FROM_CHECKPOINT, DTF_FROM_CONTAINER } dtf_origin_kind;
extern const char *const dtf_origin_names[];

// A run goes from STARTING to RUNNING, between that and RECOVERING, and from any of the three to one of the rest.
typedef enum {
    DTF_RUN_IS_STARTING,
    DTF_RUN_IS_RUNNING,
    DTF_RUN_IS_RECOVERING,
    DTF_RUN_IS_DONE,
    DTF_RUN_IS_STOPPED,   // by a client, with a checkpoint
    DTF_RUN_IS_CANCELLED, // without one
    DTF_RUN_IS_ABANDONED, // by a master that shuts down, and left on the tasks for the next
    DTF_RUN_IS_EXPIRED,   // with a checkpoint, since its client has vanished; that one may submit it again
    DTF_RUN_IS_FAILED,
    DTF_RUN_IS_ORPHANED, // only in a cluster's list: tasks have it, and no master does
} dtf_run_state;
extern const char *const dtf_run_state_names[];

static inline bool dtf_run_state_is_final(dtf_run_state state) {
    return state >= DTF_RUN_IS_DONE;
}

// How long a peer that is paused, and whose kernel keeps its connection open, is waited for.
enum { DTF_LONGEST_PAUSE_SECONDS = 7 * 24 * 3600 };
