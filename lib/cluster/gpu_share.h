// Which of the GPUs that a task's process sees are its own in a run. The master and the task both work it out.
#pragma once

#include "base/fields.h"

typedef struct {
    int visible;        // the GPUs that the process sees, and can use
    int place, sharers; // it is number `place`, from 0, of this many tasks that share them out
    int passed_over;    // those that it sees besides, which are too old, lack a library or have failed their check
} dtf_gpu_sharing;

// {"visible", "place", "sharers", "passed_over"}. Reading takes anything, and makes sense of it.
json_t *dtf_gpu_sharing_to_json(dtf_gpu_sharing sharing);
dtf_gpu_sharing dtf_gpu_sharing_from_json(const json_t *json);

// Whether two addresses, "HOST:PORT", name their host alike.
bool dtf_on_one_host(const char *first, const char *second);

// In both, `listed` is gpu_options.visible_device_list: if it is not empty, only those GPUs count, in its order.
// Sharers get equal runs of GPUs, or take turns at them if there are too few.
int dtf_gpu_share_count(dtf_gpu_sharing sharing, const dtf_ints *listed);

// For the task's GPU:`index`, which is below that count: its place among the `visible` ones, or else its entry in
// `listed`, which may not exist or be passed over.
int dtf_gpu_share_at(dtf_gpu_sharing sharing, const dtf_ints *listed, int index);
