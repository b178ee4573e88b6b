// What a master asks of a task in a run, and the replies. protocol/calls.h pairs them.
//
// Each `tensors` is a list of ranges (protocol/ranges.h) among the task's stored tensors.
#pragma once

#include "cluster/device_name.h"
#include "ops/runtime.h"
#include "protocol/events.h"
#include "protocol/notes.h"

// --- A run's life on a task

typedef struct {
    const char *task, *master;
    double lease;
    const char *submission; // of a detached run, as text: the task hands it to a master that has been restarted
} dtf_open_request;
DTF_MESSAGE(dtf_open_request)

typedef struct {
    const char *incarnation;
    bool ended;               // the task has seen the run end, and does not take it again
    const dtf_end_event *end; // how, if it was told
} dtf_open_reply;
DTF_MESSAGE(dtf_open_reply)

typedef enum {
    DTF_DROP_UNUSED,    // the run goes on elsewhere, or may
    DTF_DROP_ENDED,     // only its client may submit it again
    DTF_DROP_CANCELLED, // not even that one
} dtf_drop_reason;

typedef struct {
    dtf_drop_reason reason;
    const dtf_end_event *end; // of a detached run: the task remembers it, as the master may die before anyone has heard
} dtf_drop_request;
DTF_MESSAGE(dtf_drop_request)

typedef struct {
    const dtf_end_event *end; // NULL if none is remembered
} dtf_recall_reply;
DTF_MESSAGE(dtf_recall_reply)

typedef enum { DTF_CLAIM_SETUP, DTF_CLAIM_SYNC, DTF_CLAIM_ASYNC } dtf_claim_kind;

typedef struct {
    const char *container;
    dtf_claim_kind kind;
    bool release;
} dtf_claim_request;
DTF_MESSAGE(dtf_claim_request)

typedef struct {
    const char *rival; // the run whose claim is in the way; NULL if this one's is granted
} dtf_claim_reply;
DTF_MESSAGE(dtf_claim_reply)

// --- Data

typedef struct {
    dtf_split split;
    const char *data_dir, *cache_dir;
    json_t *columns; // for data/
} dtf_data_request;
DTF_MESSAGE(dtf_data_request)

typedef struct {
    json_t *spec; // of an example
    const char *fingerprint;
    int64_t shortest_list; // at least 1 if lists fill a named axis; else 0
} dtf_column_summary;
DTF_MESSAGE(dtf_column_summary)

typedef struct {
    int64_t examples;
    DTF_VEC(dtf_column_summary) columns;
    dtf_texts notes;
    json_t *coding; // an entry of data/coding.h for each placeholder
} dtf_data_reply;
DTF_MESSAGE(dtf_data_reply)

// Positions in the order of a split's examples.
typedef struct {
    dtf_split split;
    bool shuffle;
    int64_t seed, first, count;
} dtf_examine_request;
DTF_MESSAGE(dtf_examine_request)

typedef struct {
    const char *finding; // an example that would make a loss not finite, or NULL
} dtf_examine_reply;
DTF_MESSAGE(dtf_examine_reply)

// --- A new generation

typedef struct {
    bool leader_only;
    int64_t settle; // a step that the leader has committed, and that this task gets a moment to apply
} dtf_halt_request;
DTF_MESSAGE(dtf_halt_request)

typedef struct {
    int64_t generation, step;
    const dtf_notes *notes; // NULL unless its variables are marked as the run's
    bool whole;             // every variable of that generation has its value
    int64_t unfinished;     // steps up to `step` that must be dealt again
    int64_t first_pending;  // in async, the first step that it has been dealt and has not ended; or 0
} dtf_halt_reply;
DTF_MESSAGE(dtf_halt_reply)

typedef struct {
    const char *name, *address;
} dtf_task_address;
DTF_MESSAGE(dtf_task_address)

typedef struct {
    dtf_device_type type;
    int64_t index;
} dtf_task_device;
DTF_MESSAGE(dtf_task_device)

typedef struct {
    int64_t intra_op, inter_op; // 0 leaves it to the task
    json_t *visible_gpus;
    double gpu_memory_fraction;
    bool tf32;
} dtf_task_config;
DTF_MESSAGE(dtf_task_config)

typedef struct {
    int64_t generation;
    DTF_VEC(dtf_task_address) tasks;
    DTF_VEC(dtf_task_device) devices;
    const dtf_task_config *config;
    bool optimize;
    json_t *stored, *routines; // for protocol/registration.h
} dtf_register_request;
DTF_MESSAGE(dtf_register_request)

typedef struct {
    json_t *fresh; // ranges of the variables and slots that have no value yet
    int64_t step;
    dtf_head_start head_start;
} dtf_register_reply;
DTF_MESSAGE(dtf_register_reply)

typedef struct {
    int64_t generation;
    double timeout;
} dtf_connect_request;
DTF_MESSAGE(dtf_connect_request)

typedef enum { DTF_STREAM_LINK, DTF_STREAM_ACCESS } dtf_stream_purpose;

// A tensor stream's first message.
typedef struct {
    dtf_stream_purpose purpose;
    const char *run, *to;
    int64_t generation, from; // -1 but for a link
} dtf_stream_hello;
DTF_MESSAGE(dtf_stream_hello)

// --- Variables

typedef struct {
    int64_t generation;
    json_t *tensors;
} dtf_tensors_request;
DTF_MESSAGE(dtf_tensors_request)

typedef struct {
    int64_t generation;
    json_t *tensors;
    const char *path, *checksum;
} dtf_restore_request;
DTF_MESSAGE(dtf_restore_request)

typedef struct {
    int64_t generation;
    json_t *tensors;
    const char *task, *address;
} dtf_pull_request;
DTF_MESSAGE(dtf_pull_request)

typedef struct {
    int64_t generation;
    const dtf_notes *notes; // NULL takes the mark away
    int64_t step;           // -1 leaves the counter alone
} dtf_mark_request;
DTF_MESSAGE(dtf_mark_request)

typedef struct {
    const char *dir, *marker;
} dtf_probe_request;
DTF_MESSAGE(dtf_probe_request)

typedef struct {
    int64_t generation;
    json_t *tensors;
    const char *staging;
    int64_t shard;
    bool background;
    json_t *frozen; // those that need not be finite; may be NULL
} dtf_save_request;
DTF_MESSAGE(dtf_save_request)

typedef struct {
    const char *name;
    json_t *histogram; // for board/
} dtf_named_histogram;
DTF_MESSAGE(dtf_named_histogram)

typedef struct {
    int64_t step;
    double seconds; // of counting
    DTF_VEC(dtf_named_histogram) histograms;
} dtf_histograms_reply;
DTF_MESSAGE(dtf_histograms_reply)

// --- Steps

typedef struct {
    int64_t generation, sequence;
    dtf_action routine;
    int64_t from; // steps already done; training goes on from its counter instead
    int64_t until, log_every, last;
} dtf_start_request;
DTF_MESSAGE(dtf_start_request)

typedef struct {
    const char *name;
    int64_t first, last, capacity;
    double lease;
} dtf_record_request;
DTF_MESSAGE(dtf_record_request)
