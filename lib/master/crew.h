// The tasks of one run, as its thread sees them.
//
// All calls share one set, in which a poll stays open to each present task and a probe goes to each missing one. So
// whatever the thread waits for, it notices a task that dies, falls silent or returns.
#pragma once

#include "master/roster.h"
#include "master/run.h"

typedef struct {
    char *job, *name, *address;
    int index;
    bool is_worker;
    bool joined; // not in the cluster spec, so never waited for
    bool wanted; // the run can use it

    bool present;     // it has the run, and is polled
    bool ever_opened; // it may have the run even when it is not present
    bool leaving;
    json_t *info;   // its answer to GET /v1/task when it was last admitted, or NULL
    json_t *answer; // to a probe, until the next survey admits it
    bool has_data[DTF_SPLIT_COUNT];

    // Since it was last present.
    dtf_status missing; // why
    double missing_since;
    bool silent; // it stopped answering, so it may still hold its state
    bool probed; // a probe has ended
    bool unreported_loss;

    bool polling, probing;

    double poll_deadline, next_probe, last_heard;
    int64_t polls_answered;

    json_t *trace_cursor; // how much of its tape has come; NULL if no more is wanted
} dtf_member;

// In place of a verb: GET /v1/task.
extern const char DTF_DESCRIBE_TASK[];

// One call to a route of the run on a task.
typedef struct {
    int member;
    const char *verb; // "register"; NULL deletes the run
    json_t *body, *reply;
    dtf_status status;
    bool open;
} dtf_task_call;

typedef DTF_VEC(dtf_task_call) dtf_calls;

// Takes `body`, which may be NULL.
void dtf_calls_add(dtf_calls *calls, int member, const char *verb, json_t *body);
void dtf_calls_free(dtf_calls *calls);

#define DTF_CALLS(name) DTF_CLEANUP(dtf_calls_free) dtf_calls name = {0}

typedef struct {
    dtf_run *run;
    const dtf_submission *submission;
    dtf_roster *roster;
    dtf_http_set *set;
    DTF_VEC(dtf_member) members; // numbered as the topology's tasks; it grows only in a survey
    dtf_calls *calls;            // under way
    double last_listened;

    int64_t generation; // the newest that this master has registered
    bool armed;         // that one is meant to be running, so a broken link is news
    bool hold_reports;

    dtf_status trouble; // DTF_UNAVAILABLE: this attempt cannot go on
    dtf_status failure; // nor can the run
    bool lost_one;      // in this attempt

    unsigned ending_signals; // those that cut any wait short

    void (*on_poll)(void *context, const dtf_member *member, json_t *reply);
    void *context;
} dtf_crew;

void dtf_crew_init(dtf_crew *crew, dtf_run *run, dtf_roster *roster);
void dtf_crew_free(dtf_crew *crew);

// Adds the workers that have joined the roster.
void dtf_crew_add_joined(dtf_crew *crew);

// -1 if there is none.
int dtf_crew_find(const dtf_crew *crew, const char *name);

static inline dtf_member *dtf_crew_member(const dtf_crew *crew, int member) {
    return &crew->members.items[member];
}

// How long a task may take to answer before it counts as silent.
double dtf_crew_patience(const dtf_crew *crew);

// Returns after one piece of news, a signal, or the deadline; and within a quarter of a second.
void dtf_crew_pump(dtf_crew *crew, double deadline);

// Why no wait should go on: a failure, DTF_CANCELLED for one of the ending signals, or trouble.
DTF_MUST_USE dtf_status dtf_crew_check(dtf_crew *crew);

// Forgets the last attempt's trouble.
void dtf_crew_begin_attempt(dtf_crew *crew);

// Makes the calls at once, and gives the first error. After a loss it still waits for the other tasks' answers, so
// that nothing of this attempt is under way in the next.
DTF_MUST_USE dtf_status dtf_crew_call(dtf_crew *crew, dtf_calls *calls);

// The same for calls that may be stuck on a lost task: it gives them up at the first trouble.
DTF_MUST_USE dtf_status dtf_crew_call_briefly(dtf_crew *crew, dtf_calls *calls);

// `reply` may be NULL.
DTF_MUST_USE dtf_status dtf_crew_call_one(dtf_crew *crew, int member, const char *verb, json_t *body, json_t **reply);

// Takes a task that has answered a probe: opens the run on it, and polls it from then on.
DTF_MUST_USE dtf_status dtf_crew_admit_answered(dtf_crew *crew);

// Takes `why`.
void dtf_crew_lose(dtf_crew *crew, int number, dtf_status why, bool silent);

// Deletes the run on the tasks that `chosen` picks, whatever the trouble. They are no longer present afterwards.
void dtf_crew_dismiss(dtf_crew *crew, bool (*chosen)(const dtf_crew *crew, const dtf_member *member));
