// The ops that lowering adds to move tensors and pace a step. The executor carries them out itself.
#pragma once

#include "ir/op.h"

// Most have a `spec` attribute, the upper bound of their output, so their structs start with this.
typedef struct {
    json_t *json; // NULL if there is none
    dtf_spec parsed;
} dtf_spec_attr;

#define DTF_SPEC_FIELD .name = "spec", .offset = offsetof(dtf_spec_attr, json), .kind = DTF_FIELD_JSON

// A `prepare` hook for such a struct.
dtf_status dtf_prepare_spec(void *params, dtf_arena *arena);

// Its outputs are `count` stored tensors in a row, such as a variable and its slots. The node's site says which.
typedef struct {
    dtf_spec_attr spec;
    int64_t count;
    bool shared; // other lanes or runs change it
} dtf_read_variable_params;

typedef struct {
    dtf_spec_attr spec;
    int64_t offset; // bytes
} dtf_window_of_params;

typedef enum { DTF_TRAIN_SPLIT, DTF_EVAL_SPLIT, DTF_SPLIT_COUNT } dtf_split;

// Indexed by split, and ended by NULL.
extern const char *const dtf_split_names[];

typedef enum {
    DTF_BATCH_VALUES,
    DTF_BATCH_MASK,
    DTF_BATCH_OUTLINE, // of the whole batch (ops/outline.h)
} dtf_batch_part;

// Indexed by part, and ended by NULL.
extern const char *const dtf_batch_part_names[];

typedef struct {
    dtf_spec_attr spec;
    dtf_split split;
    dtf_batch_part part;
    int64_t column, seed;
    bool shuffle, clip; // the second: the data's last batch may be short
    bool grouped;       // by length
    json_t *as_long_as; // the columns whose longest list in the step's batch gives the named axis its size; or NULL
} dtf_batch_params;

// Send, Recv and Offer. Edges are numbered for each pair of tasks and direction.
typedef struct {
    const dtf_spec *spec; // of a Recv that gets a tensor; read only when the node is made
    int64_t edge, task;
    const char *what;
} dtf_edge_params;

typedef struct {
    dtf_spec_attr spec;
    int64_t edge;
} dtf_offered_params;

typedef struct {
    json_t *names; // one an input
} dtf_report_params;

// In a loop over slices, it joins their values as far as the tree of sums allows. An output is one term of that tree.
typedef struct {
    dtf_spec spec;
    const dtf_op *by; // NULL to lay the values end to end, in one output
    const void *with; // the struct of `by`
    int term_count;
} dtf_fold_params;

typedef struct {
    bool append;
} dtf_keep_params;

typedef struct {
    int64_t quorum;
} dtf_admit_params;

typedef struct {
    json_t *ranks;
    int *rank_list;
} dtf_mpi_sum_params;

// NcclId, NcclJoin and NcclSum.
typedef struct {
    int64_t device;      // the GPU that sums, among the task's devices
    int64_t rank, ranks; // for NcclJoin
} dtf_nccl_params;

enum { DTF_NCCL_ID_BYTES = 128 };

enum { DTF_MAX_EDGES = 1 << 26 };

// Whether a node's outputs are its first input's memory.
bool dtf_op_is_view(const dtf_op *op);
