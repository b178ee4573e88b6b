// What the passes of one dtf_compile share.
#pragma once

#include "lower/program.h"
#include "transform/gradients.h"
#include "transform/select.h"

typedef enum {
    DTF_UPDATE_ASSIGN, // the result of the step's assignments, which worked on a copy
    DTF_UPDATE_DENSE,
    DTF_UPDATE_SPARSE,
    DTF_UPDATE_INCREMENT,
    DTF_UPDATE_AVERAGE, // only the moving average, of a variable that changes without a gradient
} dtf_update_kind;

typedef DTF_VEC(dtf_output) dtf_outputs;
typedef DTF_VEC(dtf_node *) dtf_nodes;

// One way in which a training step changes a variable.
typedef struct {
    dtf_update_kind kind;
    const dtf_placed_variable *variable;
    json_t *rule;                          // DENSE and SPARSE
    const dtf_variable_gradient *gradient; // likewise
    const dtf_outputs *increments;         // INCREMENT
    int first_value, value_count;          // among a slice's values: one tensor, or ids and rows for each piece
} dtf_update;

// What is known about one variable of the job.
typedef struct {
    const dtf_variable_gradient *gradient; // NULL if it gets none
    json_t *rule;                          // with a gradient, in training
    dtf_outputs increments;
    bool averaged; // the run keeps its moving average
} dtf_variable_use;

typedef struct {
    const char *name;
    dtf_output output;
    dtf_spec spec;
    dtf_stored_ref stored;
} dtf_feed;

typedef struct {
    const char *name;
    dtf_output output;
} dtf_fetch;

typedef struct {
    dtf_program *program;
    const dtf_compile_request *request;
    dtf_job *job;
    int forward_count; // later nodes of the job's graph are gradients
    dtf_gradients gradients;
    dtf_variable_use *uses; // by the node id of a variable
    DTF_VEC(dtf_feed) feeds;
    DTF_VEC(dtf_fetch) fetches; // also the node to predict

    dtf_selection selection;      // of the action's own routine
    dtf_selection eval_selection; // of a training run's evaluation
    bool *used;                   // by either

    DTF_VEC(int) workers; // places in the placement's workers, of those that get work
    int64_t quorum;       // the gradients that make an update, when there are backup workers; else 0
    bool *holds;          // one a task: it stores a variable
    int leader;
    DTF_VEC(dtf_update) updates; // by variable, and for each in the order in which they are applied
    int value_count;
} dtf_compiler;

// roots.c: resolves what the request names, differentiates and prunes.
DTF_MUST_USE dtf_status dtf_choose_roots(dtf_compiler *compiler);

// The counts behind a metric such as AUC, or "none".
dtf_output dtf_metric_counts(dtf_output metric);

// storage.c: lists the updates and the stored tensors, and chooses the leader.
DTF_MUST_USE dtf_status dtf_plan_storage(dtf_compiler *compiler);

// A part of a variable, or with `slot` other than "" of one of its slots.
dtf_stored dtf_stored_part(dtf_program *program, const dtf_placed_variable *variable, int part, const char *slot);

// A feed or a result, in the host memory of a task.
dtf_stored_ref dtf_store_tensor(dtf_program *program, dtf_stored_role role, const char *name, const dtf_spec *spec,
                                int task);

// The parts that a run stores: a variable's own, or the mirrors of the workers that get work.
static inline int dtf_stored_part_count(const dtf_compiler *compiler, const dtf_placed_variable *variable) {
    return variable->mirrored ? (int)compiler->workers.count : variable->part_count;
}

static inline int dtf_stored_part_at(const dtf_compiler *compiler, const dtf_placed_variable *variable, int index) {
    return variable->mirrored ? compiler->workers.items[index] : index;
}

// The pieces that one copy of a variable is cut into.
static inline int dtf_piece_count(const dtf_placed_variable *variable) {
    return variable->mirrored ? 1 : variable->part_count;
}

// columns.c: the split that a routine reads, and in `columns` each placeholder's column there, by node id.
DTF_MUST_USE dtf_status dtf_plan_columns(dtf_compiler *compiler, const dtf_selection *selection, dtf_action action,
                                         dtf_split *split, int *columns);

void dtf_split_add_reader(dtf_program_split *split, int task);

enum { DTF_DEFAULT_BATCH = 256 };

// Only a graph without data, or one that is just being looked at, trains without a batch size of its own.
static inline int64_t dtf_train_batch_size(const dtf_program *program) {
    return program->job->train.batch_size ? program->job->train.batch_size : DTF_DEFAULT_BATCH;
}

static inline int dtf_task_of(const dtf_program *program, int device) {
    return program->topology->devices.items[device].task;
}

static inline bool dtf_is_gpu(const dtf_program *program, int device) {
    return program->topology->devices.items[device].type == DTF_GPU;
}

// A task's CPU:0.
static inline int dtf_host_of(const dtf_program *program, int task) {
    return program->topology->tasks.items[task].first_device;
}
