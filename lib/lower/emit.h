// Builds the placed graph of one routine. Its edges may cross devices until dtf_insert_transfers has run.
// The first error sticks, and later calls give "none", which every function here accepts.
#pragma once

#include "lower/compiler.h"
#include "ops/builder.h"

typedef enum { DTF_NODE_RUNTIME, DTF_NODE_USER, DTF_NODE_REPLICA, DTF_NODE_GRADIENT } dtf_node_kind;

typedef struct dtf_node_notes {
    dtf_node_kind kind;
    bool once;
    bool in_turn;       // it keeps its place in the order, where other nodes move up to their inputs
    const char *what;   // for a message about waiting for it; NULL to use its label
    dtf_output carries; // of a Send: the value, with port -1 for a control edge
    int destination;    // of a Send: the device of its Recv
} dtf_node_notes;

typedef struct {
    dtf_compiler *compiler;
    dtf_program *program;
    const dtf_selection *selection;
    dtf_routine *routine;
    dtf_builder builder;
    DTF_VEC(dtf_node_notes) notes; // by node id
    int edge_count, tower_count;
    bool lane_has_tower;

    dtf_split split;
    int *columns; // by the node id of a placeholder

    dtf_map memo;
    dtf_arena arena;
} dtf_emitter;

// Adds a node on `def`'s behalf, and takes over its attributes. Repeated and missing control inputs do no harm.
dtf_node *dtf_emit_node(dtf_emitter *emitter, int device, dtf_node_def def);

// `after` may be NULL.
dtf_output dtf_emit_from(dtf_emitter *emitter, int device, const char *op, json_t *attrs, const dtf_output *inputs,
                         size_t count, const dtf_nodes *after);

#define dtf_emit(emitter, device, op, attrs, ...) \
    dtf_emit_from(emitter, device, op, attrs, (const dtf_output[]){__VA_ARGS__}, \
                  sizeof((const dtf_output[]){__VA_ARGS__}) / sizeof(dtf_output), NULL)

// A node without inputs on a task's CPU:0, such as a NoOp.
dtf_node *dtf_emit_after(dtf_emitter *emitter, int task, const char *op, const dtf_nodes *after);

// Later nodes belong to a new lane.
void dtf_emit_lane(dtf_emitter *emitter);

// Later nodes are named and labelled after this node of the job's graph, which may be NULL.
void dtf_emit_for(dtf_emitter *emitter, const dtf_node *origin);

// A place, zeroed at first, for a value that the current lane should compute only once.
DTF_PRINTF(2) dtf_output *dtf_emit_memo(dtf_emitter *emitter, const char *format, ...);

// Names a value in messages about waiting for it, unless it has a name.
DTF_PRINTF(3) void dtf_emit_describe(dtf_emitter *emitter, dtf_output value, const char *format, ...);

dtf_output dtf_emit_read(dtf_emitter *emitter, const dtf_stored *stored, bool shared);

// The part of `value` with this spec from a byte on, on the value's own device.
dtf_output dtf_emit_window(dtf_emitter *emitter, dtf_output value, int64_t offset, const dtf_spec *spec);

// Likewise, a flat run of float32 elements.
dtf_output dtf_emit_range(dtf_emitter *emitter, dtf_output value, int64_t first, int64_t count);

// Where a task brings values together: on its GPU that has them all, else on its CPU:0.
int dtf_meeting_device(const dtf_emitter *emitter, int task, const dtf_outputs *values);

dtf_output dtf_emit_assemble(dtf_emitter *emitter, int task, const dtf_outputs *pieces, const dtf_spec *spec);

// The sum, strictly from left to right.
dtf_output dtf_emit_sum(dtf_emitter *emitter, int device, const dtf_outputs *terms);

// Replaces the first terms by their sum until few are left, so that they are added as they arrive.
void dtf_emit_shorten_sum(dtf_emitter *emitter, int device, dtf_outputs *terms);

// Replaces several pairs of ids and rows, for a table of `rows` rows, by one.
void dtf_emit_merge_rows(dtf_emitter *emitter, int device, dtf_outputs *pairs, int64_t rows);

// The value as `task` gets it over a bfloat16 wire; itself, if the wire is float32.
dtf_output dtf_emit_rounded(dtf_emitter *emitter, dtf_output value, int task);

// The same, but a value that is already on the task stays exact.
dtf_output dtf_emit_wired(dtf_emitter *emitter, dtf_output value, int task);

// A copy if the value is a variable's own memory, and else itself.
dtf_output dtf_emit_detached(dtf_emitter *emitter, dtf_output value);

static inline bool dtf_is_alias(const dtf_node *node) {
    return node->op->flags & DTF_OP_ALIAS || dtf_node_is(node, "Window");
}

static inline int dtf_device_of(dtf_output value) {
    return value.node ? value.node->device : 0;
}

static inline dtf_spec dtf_spec_of(dtf_output value) {
    return value.node ? *dtf_output_spec(value) : (dtf_spec){0};
}

// priority.c: moves each node that is not `in_turn` up to its last input, so that results leave as they are made.
void dtf_prioritize(dtf_emitter *emitter);

// Renumbers the nodes and their notes. `order` lists them all.
void dtf_reorder(dtf_emitter *emitter, dtf_node *const *order);

// transfers.c: cuts the edges between devices into Send and Recv.
void dtf_insert_transfers(dtf_emitter *emitter);

// The routines. Each fills the empty graph of one whose pacing is settled.
void dtf_emit_sync(dtf_emitter *emitter);
void dtf_emit_async(dtf_emitter *emitter);
void dtf_emit_allreduce(dtf_emitter *emitter);
void dtf_emit_quorum(dtf_emitter *emitter);
void dtf_emit_inference(dtf_emitter *emitter);
