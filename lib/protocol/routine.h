// A routine: the graph of one step, with a place for each node.
//
// As the master writes it, it has each node once for a whole role of workers, so its size does not grow with theirs.
// Each task expands that into a routine of just its own nodes (lower/expand.h), which its executor runs.
#pragma once

#include "ir/graph.h"
#include "protocol/enums.h"
#include "protocol/slices.h"

enum { DTF_NO_ROLE = -1, DTF_OWN_TASK = -1, DTF_NO_REPLICA = -1, DTF_MAX_ROUTINE_NODES = 8 * 1000 * 1000 };

// One run of its role's nodes in each step.
typedef struct {
    int task, role, lane;
    dtf_span slices;
    int64_t first_example; // where its batch starts within the step's stride
} dtf_replica;

// Where a node runs, and how often.
typedef struct {
    int role;   // it runs for each replica of this role; with DTF_NO_ROLE, once
    int task;   // an index into the topology, or DTF_OWN_TASK for the replica's
    int device; // among the task's; 0 is its CPU:0
    int loop;   // from 1: it runs for each of the replica's slices in turn, with the other nodes of this number
    short tower, towers; // which part of a slice it works on
} dtf_site;

typedef enum __attribute__((packed)) {
    DTF_NODE_RUNTIME,
    DTF_NODE_USER,
    DTF_NODE_GRADIENT,
} dtf_node_kind;

typedef struct {
    dtf_site site;
    int replica; // once it is expanded
    int stored;  // of a ReadVariable: the index of its first tensor among the task's
    dtf_node_kind kind;
    bool once;        // its value is the same in every step
    bool in_turn;     // it keeps its place in the order, where other nodes move up to their inputs
    const char *what; // for a message about waiting for it; NULL to use its label
} dtf_node_note;

// A lane that a task has a part in.
typedef struct {
    int number;
    DTF_VEC(int) followers; // on the leader: the other tasks that have
} dtf_lane_share;

// It borrows its strings.
typedef struct {
    dtf_action action;
    dtf_pacing pacing;
    int leader;
    int64_t max_staleness; // or -1
    const char *counter;   // the container whose step it advances, "" for the run's own; or NULL
    dtf_slicing slicing;
    DTF_VEC(dtf_replica) replicas; // in the order of their slices

    dtf_graph *graph;
    DTF_VEC(dtf_node_note) notes;  // by node id
    DTF_VEC(dtf_lane_share) lanes; // once it is expanded, and then its nodes are in the order of their lanes
} dtf_routine;

void dtf_routine_free(dtf_routine *routine);

// Renumbers the nodes and their notes. Those that `order` does not list are dropped.
void dtf_routine_reorder(dtf_routine *routine, dtf_node *const *order, size_t count);

// Of an expanded node.
static inline int dtf_routine_lane_of(const dtf_routine *routine, const dtf_node_note *note) {
    return note->replica == DTF_NO_REPLICA ? 0 : routine->replicas.items[note->replica].lane;
}

// Whether two expanded nodes are in one loop, or both in none.
static inline bool dtf_in_same_loop(const dtf_node_note *a, const dtf_node_note *b) {
    return a->site.loop == b->site.loop && (!a->site.loop || a->replica == b->replica);
}
