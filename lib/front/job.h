// The graph file, read and checked. Every error is DTF_INVALID, and leaves it to the caller to name the file.
#pragma once

#include <jansson.h>

#include "cluster/gpu_share.h"
#include "ir/graph.h"

enum {
    DTF_JOB_MAX_BYTES = 256 * 1000 * 1000,
    DTF_JOB_MAX_NODES = 1000 * 1000,
    DTF_JOB_MAX_NESTING = 64,
    DTF_JOB_MAX_NAME = 1024, // bytes
    DTF_NOT_GIVEN = -1,
};

typedef enum { DTF_MODE_SYNC, DTF_MODE_ASYNC, DTF_MODE_ALLREDUCE } dtf_mode;
typedef enum { DTF_BETWEEN_GRAPH, DTF_IN_GRAPH } dtf_replication;
typedef enum { DTF_COLLECTIVE_BUILTIN, DTF_COLLECTIVE_MPI, DTF_COLLECTIVE_NCCL } dtf_collective;
typedef enum { DTF_WIRE_FLOAT32, DTF_WIRE_BFLOAT16 } dtf_wire_format;
typedef enum { DTF_STRATEGY_AUTO, DTF_STRATEGY_ROUND_ROBIN, DTF_STRATEGY_GREEDY } dtf_ps_strategy;

// Indexed by mode, and ended by NULL.
extern const char *const dtf_mode_names[];

typedef struct {
    dtf_node *placeholder;
    json_t *source;
} dtf_job_source;

typedef DTF_VEC(dtf_job_source) dtf_job_split;

// A numeric scalar, under the name that the file gave for it.
typedef struct {
    const char *name;
    dtf_output output;
} dtf_metric;

typedef DTF_VEC(dtf_metric) dtf_metrics;

// What a model does to a variable in each training step, besides learning. Either may be missing.
typedef struct {
    dtf_node *variable, *assignment;
    dtf_output increment; // to the same effect, which adds up where several replicas make one
} dtf_job_update;

// A number that the file leaves out is 0, unless said here. The defaults hold even when the section is absent.
typedef struct {
    bool present; // there is a loss; without one, the section may only hold seed, workers and mode
    dtf_metric loss;
    dtf_metrics metrics;
    DTF_VEC(dtf_job_update) updates;
    DTF_VEC(json_t *) optimizers; // the rules in order, as written
    int64_t batch_size;
    int64_t steps; // or DTF_NOT_GIVEN
    double epochs;
    bool shuffle, group_by_length;
    int64_t seed;
    dtf_mode mode; // as written; placement settles it
    bool mode_given;
    DTF_VEC(int) workers; // distinct and ascending; empty for all
    int64_t replicas;
    dtf_replication replication;
    dtf_collective collective;
    int64_t replicas_to_aggregate;
    int64_t max_staleness; // or DTF_NOT_GIVEN
    double clip_value, clip_global_norm;
    bool has_ema;
    double ema_decay;
    bool ema_warmup;
    dtf_wire_format wire;
} dtf_job_train;

typedef struct {
    const char *metric; // one of the evaluation's; NULL without eval.best
    bool maximizes;
    int64_t patience; // evaluations; 0 never stops the run
} dtf_job_best;

typedef struct {
    bool present; // there are metrics
    dtf_metrics metrics;
    int64_t every;      // 0: only at the end, or with `best` once an epoch
    int64_t batch_size; // training's by default; 0 if neither is given
    bool batch_size_given;
    dtf_job_best best;
} dtf_job_eval;

typedef struct {
    bool allow_growth; // memory is always taken as it is needed, so this changes nothing
    bool allow_tf32;
    double per_process_gpu_memory_fraction; // 0: no limit
    dtf_ints visible_device_list;
} dtf_gpu_options;

typedef struct {
    dtf_ps_strategy ps_strategy;
    bool allow_soft_placement, log_device_placement;
    int64_t intra_op_parallelism_threads, inter_op_parallelism_threads; // 0: dtf chooses
    const char *container;                                              // or NULL
    int64_t opt_level;                                                  // 1 by default
    int64_t cpu_count;                                                  // device_count.CPU; 1 by default
    int64_t gpu_count;                                                  // device_count.GPU, or DTF_NOT_GIVEN
    dtf_gpu_options gpu_options;
} dtf_job_config;

// Its strings and JSON values are borrowed from `document`.
typedef struct dtf_job {
    json_t *document;
    dtf_graph *graph;
    dtf_nodes variables; // in the file's order
    struct {
        dtf_job_split train, eval;
    } data;
    dtf_job_train train;
    dtf_job_eval eval;
    DTF_VEC(const char *) fetch; // each is known to dtf_job_resolve_fetch
    dtf_job_config config;

    // Of an ONNX export: the key `outputs`, or else the model files' own less the loss. Each is known to
    // dtf_job_resolve.
    DTF_VEC(const char *) outputs;
} dtf_job;

// Reads the JSON and checks only its syntax. The caller owns `*document`.
DTF_MUST_USE dtf_status dtf_job_read_file(const char *path, json_t **document);

// Carries out one --set, "KEY.PATH=VALUE", on a document that has not been parsed yet.
DTF_MUST_USE dtf_status dtf_job_override(json_t *document, const char *assignment);

// Makes every check that holds for any kind of run and needs no data or cluster. The job takes its own reference to
// `document`, which must not change afterwards.
DTF_MUST_USE dtf_status dtf_job_parse(json_t *document, dtf_job **job);

void dtf_job_free(dtf_job *job);

// What only a run that trains needs: a loss, an optimizer, steps or epochs, a batch size if there is data, and data for
// each placeholder that training and its evaluation read.
DTF_MUST_USE dtf_status dtf_job_check_training(const dtf_job *job);

// The first rule that matches, or NULL. That is an error only for a variable that turns out to have a gradient.
json_t *dtf_job_optimizer_for(const dtf_job *job, const dtf_node *variable);

// Finds "name" or "name:1" among the file's own nodes.
DTF_MUST_USE dtf_status dtf_job_resolve(const dtf_job *job, const char *reference, dtf_output *output);

// The same, but "NAME/grad", unless a node has that name, gives the variable NAME and sets `*gradient`.
DTF_MUST_USE dtf_status dtf_job_resolve_fetch(const dtf_job *job, const char *name, dtf_output *output, bool *gradient);

// How many GPUs a task has in this job, by its share of those that it sees, gpu_options and device_count.
int dtf_job_gpu_count(const dtf_job_config *config, dtf_gpu_sharing sharing);

// The variable's own container, else the job's, else NULL.
const char *dtf_job_container_of(const dtf_job *job, const dtf_node *variable);
