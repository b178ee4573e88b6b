// The ops that the passes add to move tensors and pace a step. The executor carries them out itself.
#pragma once

#include "ir/tensor.h"

// Most have a `spec` attribute, the upper bound of their output, so their structs start with this.
typedef struct {
    json_t *json; // NULL if the op has no output
    dtf_spec parsed;
} dtf_spec_attr;

typedef struct {
    dtf_spec_attr spec;
    const char *key, *container;
    bool shared; // other lanes or runs change it
} dtf_read_variable_params;

typedef struct {
    dtf_spec_attr spec;
    int64_t offset; // bytes
} dtf_window_of_params;

typedef enum { DTF_TRAIN_SPLIT, DTF_EVAL_SPLIT, DTF_SPLIT_COUNT } dtf_split;

// Indexed by split, and ended by NULL.
extern const char *const dtf_split_names[];

typedef struct {
    dtf_spec_attr spec;
    dtf_split split;
    int64_t column, first, stride, seed;
    bool shuffle, clip;
} dtf_batch_params;

// Send, Recv and Offer.
typedef struct {
    dtf_spec_attr spec;
    int64_t edge, task;
    const char *what;
} dtf_edge_params;

typedef struct {
    json_t *metrics; // [{"name", "weights": [one an input], "counts": the op whose counts the inputs are}]
    bool tally;
    int64_t stride;
} dtf_report_params;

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
