// What the steps of one compilation share.
#pragma once

#include "lower/program.h"
#include "transform/gradients.h"
#include "transform/select.h"

// Only `action` is required. Nothing in it is borrowed after dtf_compile returns.
typedef struct {
    dtf_action action;
    json_t *fetch, *targets; // lists of names; the file's `fetch` if both are empty
    json_t *feeds;           // {NAME: spec}, for a fetch
    json_t *predict;         // a list of names
    const char *input;       // a path that replaces those of the eval sources
    bool export;             // store every variable, needed or not
    bool copies_best;        // in training with eval.best: store a copy of all that is exported and may change
    bool offline;            // only to look at: neither data nor a number of steps is required
    json_t *existing;        // as in dtf_place_request
    const bool *absent;      // one a task: workers that are lost
    int64_t replicas;        // the default number of slices is at least this
    int64_t worker_memory;   // the bytes that each worker can count on; 0 if that is not known
} dtf_compile_request;

typedef enum {
    DTF_CHANGE_ASSIGN, // the result of the step's assignments, which worked on a copy
    DTF_CHANGE_DENSE,
    DTF_CHANGE_SPARSE,
    DTF_CHANGE_INCREMENT,
    DTF_CHANGE_COUNT,   // by a constant
    DTF_CHANGE_AVERAGE, // only the moving average, of a variable that changes without a gradient
} dtf_change_kind;

// One way in which a training step changes a variable.
typedef struct {
    dtf_change_kind kind;
    const dtf_placed_variable *variable;
    int first_value, value_count; // among a role's values: one tensor, or ids and rows for each part
} dtf_change;

// What is known about one variable of the job.
typedef struct {
    const dtf_variable_gradient *gradient; // NULL if it gets none
    json_t *rule;                          // with a gradient, in training
    dtf_outputs increments;
    const dtf_node *count; // NULL, or the Const that each step adds to an integer
    bool averaged;         // the run keeps its moving average
    bool frozen;           // the run trains, and nothing can change it
    bool copied_whole;     // a frozen table whose rows the workers look up in copies of their own

    // Each part is stored with its slots after it, and then its average.
    int *first_stored, stored_count;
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

typedef struct dtf_compiler {
    dtf_program *program;
    dtf_compile_request request;
    dtf_job *job;
    int forward_count; // later nodes of the job's graph are gradients
    dtf_gradients gradients;
    dtf_variable_use *uses; // by the node id of a variable
    DTF_VEC(dtf_feed) feeds;
    DTF_VEC(dtf_fetch) fetches; // also the nodes to predict

    dtf_selection selection;      // of the action's own routine
    dtf_selection eval_selection; // of a training run's evaluation
    dtf_split split;              // that the action's own routine reads
    bool sizes_guessed;
    bool *used; // by either

    DTF_VEC(dtf_placed_worker) workers; // that get work
    int64_t quorum;                     // the gradients that make an update, when there are backup workers; else 0
    bool *holds;                        // one a task: it stores a variable
    int leader;
    const char *counter;         // the container whose step training advances; "" for the run's own
    DTF_VEC(dtf_change) changes; // by variable, and for each in the order in which they are applied
    int value_count;
} dtf_compiler;

enum { DTF_DEFAULT_BATCH = 256 };

// Only a graph without data, or one that is just being looked at, trains without a batch size of its own.
static inline int64_t dtf_train_batch_size(const dtf_program *program) {
    return program->job->train.batch_size ? program->job->train.batch_size : DTF_DEFAULT_BATCH;
}

static inline const dtf_variable_use *dtf_use_of(const dtf_compiler *compiler, const dtf_placed_variable *variable) {
    return &compiler->uses[variable->node->id];
}
