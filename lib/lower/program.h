// From a graph file and a cluster to a program: what each task stores, and the placed graphs that it runs.
// Tasks and devices are indexes into the topology.
#pragma once

#include "lower/place.h"
#include "ops/runtime.h"

typedef enum { DTF_ACTION_TRAIN, DTF_ACTION_EVAL, DTF_ACTION_PREDICT, DTF_ACTION_FETCH } dtf_action;
typedef enum { DTF_PACING_LOCKSTEP, DTF_PACING_FREE, DTF_PACING_QUORUM } dtf_pacing;
typedef enum { DTF_STORED_VARIABLE, DTF_STORED_SLOT, DTF_STORED_FEED, DTF_STORED_RESULT } dtf_stored_role;

// Each is indexed by its enum and ended by NULL. A routine is named after its action.
extern const char *const dtf_action_names[];
extern const char *const dtf_pacing_names[];
extern const char *const dtf_stored_role_names[];

// Only `action` is required. Nothing in it is borrowed after dtf_compile returns.
typedef struct {
    dtf_action action;
    json_t *fetch, *targets; // lists of names; the file's `fetch` if both are empty
    json_t *feeds;           // {NAME: spec}, for a fetch
    const char *predict;     // the node
    const char *input;       // a path that replaces those of the eval sources
    bool export;             // store every variable, needed or not
    bool offline;            // only to look at: neither data nor a number of steps is required
    json_t *existing;        // as in dtf_place_request
    const bool *absent;      // one a task: workers that are lost
    int64_t replicas;        // the default number of slices is at least this
} dtf_compile_request;

typedef struct {
    const char *key;       // unique on its task
    const char *container; // "" for the run's own
    int task, device;
    dtf_stored_role role;
    const char *name;            // of the whole tensor: "w", "w/adam_m", or a feed's or fetch's name as given
    const char *variable, *slot; // "" where there is none
    dtf_spec spec, whole;
    int64_t first_row;
    json_t *init; // NULL for zeros
    uint64_t init_key;
    bool primary; // false for all copies but the one that is saved and exported
} dtf_stored;

// A stored tensor by its place in a task's registration.
typedef struct {
    int task, index;
} dtf_stored_ref;

typedef struct {
    bool takes_part; // it stores, runs or leads something; no other task needs to be registered
    DTF_VEC(dtf_stored) stored;
} dtf_program_task;

typedef struct {
    dtf_action action;
    dtf_pacing pacing;
    int leader;
    int lane_count;
    dtf_graph *graph;
    struct dtf_node_notes *notes;
} dtf_routine;

typedef struct {
    int64_t limit;    // the column's values must lie in [0, limit); -1 for no limit
    const char *node; // the node that needs that
} dtf_column_limit;

typedef struct {
    json_t *columns;          // [{"placeholder", "source", "spec" of one example}]; NULL if the split is not read
    dtf_column_limit *limits; // one a column
    DTF_VEC(int) readers;     // tasks, ascending
} dtf_program_split;

// It borrows the topology.
typedef struct dtf_program {
    dtf_job *job;
    const dtf_topology *topology;
    dtf_placement placement;
    dtf_action action;
    dtf_mode mode;       // as the user knows it: a lone async worker's routine is in lockstep
    int64_t replicas;    // slices of a batch; give it to the next generation's request
    const char *counter; // the container whose step training advances; "" for the run's own

    int task_count;
    dtf_program_task *tasks;       // one for each of the topology's
    DTF_VEC(dtf_routine) routines; // the action's own, then eval if a training run has that
    dtf_program_split splits[DTF_SPLIT_COUNT];
    int64_t eval_batch_size; // of the eval or predict routine

    DTF_VEC(dtf_stored_ref) results; // one for each fetch that has a value, in order; or the one of a prediction

    // A prediction's result holds `batches` whole batches, which one start of the routine must not exceed.
    struct {
        int64_t rows_per_example, batches;
    } predict;

    DTF_VEC(const char *) warnings;
    dtf_arena arena;
} dtf_program;

// DTF_UNAVAILABLE if the run cannot do without an absent task, and otherwise DTF_INVALID.
DTF_MUST_USE dtf_status dtf_compile(json_t *document, const dtf_topology *topology, const dtf_compile_request *request,
                                    dtf_program **program);
void dtf_program_free(dtf_program *program);

// NULL if the program has none.
const dtf_routine *dtf_program_routine(const dtf_program *program, dtf_action action);

static inline const dtf_stored *dtf_program_stored(const dtf_program *program, dtf_stored_ref ref) {
    return &program->tasks[ref.task].stored.items[ref.index];
}

// What one task registers: {"self", "tasks", "devices", "stored", "routines"}.
json_t *dtf_partition(const dtf_program *program, int task);

// The placement document of the first routine:
//   {"mode", "action", "replicas", "warnings": [text],
//    "nodes": [{"name", "op", "device", "why", "kind", "label", "inputs": [names]}],
//    "edges": [{"from", "to": full device names, "tensor", "what", "bytes", "once"}],
//    "tasks": [{"name", "variable_bytes", "slot_bytes", "memory_bytes", "bytes_per_step", "bytes_received_per_step"}]}
// A node's kind is "user", "variable", "replica" (a user's node in a later replica), "gradient" or "runtime".
json_t *dtf_program_describe(const dtf_program *program);
