// Builds the graph of one routine, in which each node has a site. Edges may cross between sites; each task adds the
// transfers when it expands the routine. The first error sticks, as in a builder.
//
// An edge within a role joins nodes of one replica. A node without a role is read by every replica; and it reads a
// role's value from that role's first replica, or runs after all of them.
#pragma once

#include "ir/builder.h"
#include "lower/compiler.h"

// Workers that have the same devices, and so run the same nodes.
typedef struct {
    dtf_placed_worker worker; // the first
    int towers;
    int task; // that of all its replicas, if they share one; else DTF_OWN_TASK
} dtf_role;

typedef struct {
    dtf_compiler *compiler;
    dtf_program *program;
    const dtf_selection *selection;
    dtf_split split;
    dtf_routine *routine;
    dtf_builder builder;

    DTF_VEC(dtf_role) roles;
    bool independent; // each replica has a lane and a batch of its own

    // The roles that are being emitted together: all, or one at a time if they are independent. Then even the nodes on
    // ps tasks are that role's.
    int first_role, role_count;
    int home_role;

    dtf_int_map memo;
    dtf_arena arena;
} dtf_emitter;

// Later nodes are for this role alone, or with DTF_NO_ROLE for none.
void dtf_emit_role_alone(dtf_emitter *emitter, int role);

// --- Sites

// A task's CPU:0, for a node that runs once for the roles at hand.
dtf_site dtf_task_site(const dtf_emitter *emitter, int task);

// The same for one of the topology's devices.
dtf_site dtf_device_site(const dtf_emitter *emitter, int device);

// On each replica's own task; `device` is the topology's, on the role's first worker.
dtf_site dtf_role_site(const dtf_emitter *emitter, int role, int device);

static inline dtf_site dtf_on_host(dtf_site site) {
    site.device = 0;
    return site;
}

static inline dtf_site dtf_outside_loop(dtf_site site) {
    return (dtf_site){.role = site.role, .task = site.task, .device = site.device};
}

dtf_site dtf_site_of(const dtf_emitter *emitter, dtf_output value);
bool dtf_sites_are_equal(dtf_site a, dtf_site b);

// A task that the site has, for some replica.
int dtf_site_task(const dtf_emitter *emitter, dtf_site site);
bool dtf_site_is_gpu(const dtf_emitter *emitter, dtf_site site);

// Whether they are on one task for some replica.
bool dtf_sites_may_meet(const dtf_emitter *emitter, dtf_site a, dtf_site b);

// --- Nodes

static inline dtf_node_note *dtf_note_of(const dtf_emitter *emitter, const dtf_node *node) {
    return &emitter->routine->notes.items[node->id];
}

// Takes over `def`'s attributes. Missing control inputs do no harm.
dtf_node *dtf_emit_node(dtf_emitter *emitter, dtf_site site, dtf_node_def def);

// `after` may be NULL.
dtf_output dtf_emit_from(dtf_emitter *emitter, dtf_site site, const char *op, json_t *attrs, const dtf_output *inputs,
                         size_t count, const dtf_nodes *after);

#define dtf_emit(emitter, site, op, attrs, ...) \
    dtf_emit_from(emitter, site, op, attrs, (const dtf_output[]){__VA_ARGS__}, \
                  sizeof((const dtf_output[]){__VA_ARGS__}) / sizeof(dtf_output), NULL)

// A node without inputs, such as a NoOp. `what` is as for dtf_emit_describe, and may be NULL.
dtf_node *dtf_emit_after(dtf_emitter *emitter, dtf_site site, const char *op, const dtf_nodes *after, const char *what);

// Later nodes are labelled after this one, which may be NULL.
static inline void dtf_emit_for(dtf_emitter *emitter, const dtf_node *node) {
    dtf_build_for(&emitter->builder, node);
}

// A place, zeroed at first, for a value that the roles at hand should compute only once. The string is a literal.
dtf_output *dtf_emit_memo_of(dtf_emitter *emitter, const char *kind, const int64_t *key, size_t length);

#define dtf_emit_memo(emitter, kind, ...) \
    dtf_emit_memo_of(emitter, kind, (const int64_t[]){__VA_ARGS__}, \
                     sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t))

// Names a value in messages about waiting for it, unless it has a name.
DTF_PRINTF(3) void dtf_emit_describe(dtf_emitter *emitter, dtf_output value, const char *format, ...);

// Of `count` stored tensors of one spec, from the task's `first` on.
dtf_output dtf_emit_read(dtf_emitter *emitter, dtf_site site, int first, int count, const dtf_spec *spec, bool shared);

// The part of `value` with this spec from a byte on, at the value's own site.
dtf_output dtf_emit_window(dtf_emitter *emitter, dtf_output value, int64_t offset, const dtf_spec *spec);

// Where values meet on the task of `site`: on the GPU there that has them all, else on its CPU:0.
dtf_site dtf_meeting_site(const dtf_emitter *emitter, dtf_site site, const dtf_outputs *values);

dtf_output dtf_emit_assemble(dtf_emitter *emitter, dtf_site site, const dtf_outputs *pieces, const dtf_spec *spec);

// The sum, strictly from left to right, where the first term is. A single term is itself.
dtf_output dtf_emit_sum(dtf_emitter *emitter, const dtf_outputs *terms);

// Replaces several pairs of ids and rows, for a table of `rows` rows, by one.
void dtf_emit_merge_rows(dtf_emitter *emitter, dtf_site site, dtf_outputs *pairs, int64_t rows);

// Whether a tensor of this spec travels between tasks as bfloat16, if it is a parameter or a gradient.
bool dtf_travels_narrow(const dtf_emitter *emitter, const dtf_spec *spec);

// Such a value as the task of `site` gets it.
dtf_output dtf_emit_wired(dtf_emitter *emitter, dtf_output value, dtf_site site);

// Adds the nodes from `first` on that nothing else follows on their own task and in their own replica.
void dtf_list_sinks(const dtf_emitter *emitter, size_t first, dtf_nodes *sinks);

// A copy if the value may be a variable's own memory, and else itself.
dtf_output dtf_emit_detached(dtf_emitter *emitter, dtf_output value);
