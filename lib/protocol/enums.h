// The choices that the client, the master and the tasks all name. Each list is indexed by its enum and ended by NULL.
#pragma once

// What a run is for. A routine is named after its action.
typedef enum { DTF_ACTION_TRAIN, DTF_ACTION_EVAL, DTF_ACTION_PREDICT, DTF_ACTION_FETCH } dtf_action;
enum { DTF_ACTION_COUNT = DTF_ACTION_FETCH + 1 };
extern const char *const dtf_action_names[];

// How a leader deals tickets to a routine's lanes.
typedef enum { DTF_PACING_LOCKSTEP, DTF_PACING_FREE, DTF_PACING_QUORUM } dtf_pacing;
extern const char *const dtf_pacing_names[];

typedef enum { DTF_STORED_VARIABLE, DTF_STORED_SLOT, DTF_STORED_FEED, DTF_STORED_RESULT } dtf_stored_role;
extern const char *const dtf_stored_role_names[];
