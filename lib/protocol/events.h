// A run's events, from the master to its clients. Those whose kind has no '_' are what dtf-run --json prints.
#pragma once

#include "protocol/news.h"
#include "protocol/notes.h"

typedef struct {
    const char *name, *address;
    int64_t pid;
} dtf_started_task;
DTF_MESSAGE(dtf_started_task)

typedef struct {
    const char *run, *master, *mode;
    int64_t step;
    int64_t steps; // -1 but in training
    DTF_VEC(dtf_started_task) tasks;
    dtf_origin_kind from;
    const char *checkpoint;
    const dtf_origin *_origin; // for the client to submit again
} dtf_start_event;
DTF_MESSAGE(dtf_start_event)

typedef struct {
    int64_t step;
    double loss;
    json_t *metrics;
    int64_t dropped; // -1 without backup workers
    const dtf_staleness *staleness;
    json_t *learning_rate; // a list if there are several optimizers
    int64_t examples_per_second;
    double steps_per_second;
} dtf_step_event;
DTF_MESSAGE(dtf_step_event)

typedef struct {
    int64_t step;
    const char *path;
} dtf_checkpoint_event;
DTF_MESSAGE(dtf_checkpoint_event)

typedef struct {
    int64_t step;
    const char *lost;
} dtf_recovered_event;
DTF_MESSAGE(dtf_recovered_event)

typedef struct {
    int64_t step, examples;
    json_t *metrics;
} dtf_eval_event;
DTF_MESSAGE(dtf_eval_event)

// At the end of training with eval.best.
typedef struct {
    int64_t step;
    const char *metric;
    bool stopped;      // for lack of patience, before the last step
    int64_t best_step; // -1 if the metric was never finite
    double value;
    const char *checkpoint; // or NULL
} dtf_best_event;
DTF_MESSAGE(dtf_best_event)

typedef struct {
    const char *message;
} dtf_note_event;
DTF_MESSAGE(dtf_note_event)

typedef struct {
    const char *file;
    int64_t done, total;
} dtf_progress_event;
DTF_MESSAGE(dtf_progress_event)

typedef struct {
    json_t *piece;
    int64_t first;
    bool complete;
} dtf_trace_event;
DTF_MESSAGE(dtf_trace_event)

typedef struct {
    json_t *nodes;
} dtf_graph_event;
DTF_MESSAGE(dtf_graph_event)

typedef struct {
    int64_t step;
    json_t *variables;
} dtf_histograms_event;
DTF_MESSAGE(dtf_histograms_event)

typedef enum {
    DTF_TRANSFER_INIT,
    DTF_TRANSFER_FEED,
    DTF_TRANSFER_EXPORT,
    DTF_TRANSFER_FETCH,
    DTF_TRANSFER_PREDICT,
} dtf_transfer_purpose;
extern const char *const dtf_transfer_names[];

typedef struct {
    const char *task, *address, *container, *key;
    int64_t first_row, rows;
} dtf_listed_piece;
DTF_MESSAGE(dtf_listed_piece)

typedef struct {
    const char *name, *variable, *slot;
    json_t *whole;
    DTF_VEC(dtf_listed_piece) pieces; // by their first rows
    json_t *table; // a Table's dtf_keyed_form, or NULL; a piece then has its part's number for a first row
} dtf_listed_tensor;
DTF_MESSAGE(dtf_listed_tensor)

typedef struct {
    int64_t request, step;
    dtf_transfer_purpose purpose;
    int64_t parts; // a fetch's repeats, or a prediction's batches, that are done with this one; else 0
    DTF_VEC(dtf_listed_tensor) tensors;
    json_t *coding; // for an export, and for a prediction's first part
    dtf_head_start head_start;
} dtf_transfer_event;
DTF_MESSAGE(dtf_transfer_event)

typedef struct {
    int64_t step;
    dtf_run_state outcome;
    dtf_status error; // of a run that failed
} dtf_end_event;
DTF_MESSAGE(dtf_end_event)

// Ended by NULL.
extern const dtf_message_type *const dtf_event_types[];

// Reads an event of any kind.
DTF_MUST_USE dtf_status dtf_event_read(json_t *json, const dtf_message_type **type, void **event);
