#include "protocol/enums.h"

#include <stddef.h>

const char *const dtf_action_names[] = {"train", "eval", "predict", "fetch", NULL};
const char *const dtf_pacing_names[] = {"lockstep", "free", "quorum", NULL};
const char *const dtf_stored_role_names[] = {"variable", "slot", "feed", "result", "best", NULL};
const char *const dtf_origin_names[] = {"initializers", "init", "checkpoint", "container", NULL};
const char *const dtf_run_state_names[] = {"starting",  "running", "recovering", "done",     "stopped", "cancelled",
                                           "abandoned", "expired", "failed",     "orphaned", NULL};
