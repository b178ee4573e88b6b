// What the files of the placement pass share: place_groups.c gathers the constraints, place_devices.c matches them with
// the topology, place_variables.c gives each variable a home, and place.c does the rest.
#pragma once

#include "lower/placement.h"

enum { DTF_NO_INDEX = -1 };

// Nodes that share a device, by colocate_with or as an assignment and its variable, or one node with a `device`.
typedef struct {
    dtf_device_name want;        // what its nodes ask for, together; soft placement opens a job or task that is missing
    const dtf_node *asker;       // the first of them that asks, or NULL
    bool used;                   // by this run, or it holds a variable
    bool colocated;              // colocate_with made it
    bool relaxed;                // it does not get all that it asks for
    dtf_placed_variable *leader; // the variable that all the others follow, or NULL
    int64_t follower_bytes;      // of its other variables
    int task;                    // without a leader: its task, or DTF_NO_INDEX for each replica's own
} dtf_place_group;

typedef struct dtf_place_state {
    const dtf_job *job;
    const dtf_topology *topology;
    dtf_arena arena;

    const char *worker_job;
    const char *variable_job; // "ps" if ps tasks are used, else the workers' job
    int *tasks_by_index;      // all tasks, so ordered
    int *matches;             // the result of the last dtf_place_match

    // By node id, and NULL where there is none.
    int node_count;
    dtf_place_group **group_of;
    dtf_placed_variable **variable_of;

    DTF_VEC(dtf_place_group *) groups;
} dtf_place_state;

DTF_MUST_USE dtf_status dtf_place_make_groups(dtf_place_state *state, const bool *needed);

// That of its origin, for a node that dtf made. May be NULL.
dtf_place_group *dtf_place_group_of(const dtf_place_state *state, const dtf_node *node);

// The job that a group asks for, else the default one for its kind.
const char *dtf_place_job_of(const dtf_place_state *state, const dtf_place_group *group);
bool dtf_place_is_on_workers(const dtf_place_state *state, const dtf_place_group *group);

// Counts the tasks that have a device that `want` matches, and leaves them in `state->matches`, ordered by index.
int dtf_place_match(dtf_place_state *state, const dtf_device_name *want);
int dtf_place_match_job(dtf_place_state *state, const char *job);

// The same for the tasks that can hold a group. When none has its device, those that it names count.
int dtf_place_candidates(dtf_place_state *state, const dtf_place_group *group);

// The task's GPUs, if it has any; else its CPU devices.
dtf_placed_worker dtf_place_towers(const dtf_topology *topology, int task);

// The device of `task` that comes nearest to what the group asks for; `preferred` if that one will do.
int dtf_place_pick(const dtf_place_state *state, const dtf_place_group *group, int task, int preferred);

// Each fails if the group's constraint cannot be met, unless it may be relaxed.
DTF_MUST_USE dtf_status dtf_place_check_task(dtf_place_state *state, dtf_place_group *group);
DTF_MUST_USE dtf_status dtf_place_check_device(const dtf_place_state *state, dtf_place_group *group, int task);
DTF_MUST_USE dtf_status dtf_place_unmet(const dtf_place_state *state, dtf_place_group *group, const char *reason);

// After the mode is settled and the groups without a variable have their tasks.
DTF_MUST_USE dtf_status dtf_place_variables(dtf_placement *placement, const dtf_place_request *request);
