// A master's poll of a task, and the news that answers it.
#pragma once

#include "protocol/message.h"

// How much of a tape has been handed over.
typedef struct {
    const char *name;
    const char *tape; // NULL before the first piece
    int64_t events, subjects;
} dtf_tape_cursor;
DTF_MESSAGE(dtf_tape_cursor)

typedef struct {
    json_t *piece; // for trace/
    const dtf_tape_cursor *next;
    int64_t events; // in the piece
    bool more, done;
} dtf_tape_reply;
DTF_MESSAGE(dtf_tape_reply)

typedef struct {
    double wait;
    bool take; // the reports of steps; false while the client lags
    const dtf_tape_cursor *trace;
} dtf_poll_request;
DTF_MESSAGE(dtf_poll_request)

typedef struct {
    double mean;
    int64_t max;
} dtf_staleness;
DTF_MESSAGE(dtf_staleness)

typedef struct {
    int64_t step;
    double time; // on the leader's clock
    double loss;
    json_t *metrics;
    int64_t dropped; // -1 without backup workers
    const dtf_staleness *staleness;
} dtf_step_report;
DTF_MESSAGE(dtf_step_report)

// Over about this many steps, a loss is recent.
enum { DTF_RECENT_STEPS = 32 };

typedef struct {
    int64_t sequence, step;
    json_t *metrics;                // of an evaluation
    double first_loss, recent_loss; // of training; NaN if no step was made
} dtf_range_end;
DTF_MESSAGE(dtf_range_end)

typedef struct {
    dtf_status error;
    int64_t step; // of training, or 0
} dtf_step_failure;
DTF_MESSAGE(dtf_step_failure)

typedef struct {
    int64_t step, task;
    double seconds;
    const char *what;
} dtf_step_wait;
DTF_MESSAGE(dtf_step_wait)

// No byte has moved on it for `seconds`, in all of which the task's event loop was turning.
typedef struct {
    int64_t task, sent, received;
    double seconds;
} dtf_quiet_link;
DTF_MESSAGE(dtf_quiet_link)

typedef struct {
    DTF_VEC(dtf_quiet_link) links;
} dtf_quiet_links;
DTF_MESSAGE(dtf_quiet_links)

typedef struct {
    const char *file;
    int64_t done, total; // bytes
} dtf_decoding_progress;
DTF_MESSAGE(dtf_decoding_progress)

// With neither a summary nor an error, the shard is still being written, and a poll will bring the rest.
typedef struct {
    const char *staging;
    json_t *summary; // for checkpoint/
    dtf_status error;
} dtf_shard_result;
DTF_MESSAGE(dtf_shard_result)

// Any pointer may be NULL.
typedef struct {
    bool leaving;
    DTF_VEC(dtf_step_report) reports;
    const dtf_decoding_progress *decoding;
    const dtf_shard_result *saved;
    const dtf_tape_reply *trace;

    int64_t generation; // of all that follows
    const dtf_range_end *done;
    const dtf_step_failure *failed;
    const dtf_step_failure *broken; // a link has closed
    const dtf_step_failure *full;   // a Table has room only for the steps in flight
    const dtf_step_wait *waiting;
    const dtf_quiet_links *quiet;
} dtf_news;
DTF_MESSAGE(dtf_news)
