// The tasks of one run, as its thread sees them.
//
// All calls share one set, in which a poll stays open to each present task and a probe goes to each missing one. So
// whatever the thread waits for, it notices a task that dies, falls silent or returns.
#pragma once

#include "master/member.h"
#include "master/roster.h"
#include "master/run.h"

typedef struct {
    int member;
    dtf_verb verb;
    json_t *body;
    void *reply; // a message of the verb's dtf_call_form
    dtf_status status;
    bool open;
} dtf_task_call;

typedef DTF_VEC(dtf_task_call) dtf_calls;

// Takes `body`, which may be NULL.
void dtf_calls_add(dtf_calls *calls, int member, dtf_verb verb, json_t *body);
void dtf_calls_free(dtf_calls *calls);

#define DTF_CALLS(name) DTF_CLEANUP(dtf_calls_free) dtf_calls name = {0}

typedef enum {
    DTF_CREW_SETTING_UP, // links are expected to break
    DTF_CREW_CONNECTED,  // the newest generation is meant to be running
    DTF_CREW_ENDING,     // no task is sought, and only a cancellation cuts a wait short
} dtf_crew_phase;

typedef struct {
    dtf_run *run;
    const dtf_submission *submission;
    dtf_roster *roster;
    dtf_http_set *set;
    DTF_VEC(dtf_member) members; // numbered as the topology's tasks; it grows only in a survey
    dtf_calls *calls;            // under way
    double last_listened;

    int64_t generation; // the newest that this master has registered
    dtf_crew_phase phase;
    char *submission_text; // for the tasks of a detached run, once they have been given it

    dtf_status trouble;  // DTF_UNAVAILABLE: this attempt cannot go on
    dtf_status failure;  // nor can the run
    int64_t failed_step; // of training, if the failure was in one
    int losses;          // in this attempt

    dtf_end_event *earlier_end; // to which the run had come under another master, as a task has told; or NULL

    unsigned ending_signals; // those that cut any wait short

    void (*on_poll)(void *context, dtf_member *member, const dtf_news *news);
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

// Has it probed from now on, if it was unused.
void dtf_crew_want(dtf_member *member);

// Back to MISSING, from ANSWERED or a failed probe. Takes `why`.
void dtf_crew_turn_away(dtf_member *member, dtf_status why);

// How long a task may take to answer before it counts as silent.
double dtf_crew_patience(const dtf_crew *crew);

// Returns after one piece of news, a signal, or the deadline; and within a quarter of a second.
void dtf_crew_pump(dtf_crew *crew, double deadline);

// Why no wait should go on: a failure, DTF_CANCELLED for one of the ending signals, or trouble.
DTF_MUST_USE dtf_status dtf_crew_check(dtf_crew *crew);

// Forgets the last attempt's trouble.
void dtf_crew_begin_attempt(dtf_crew *crew);

// Forgets the failure too, so that the tasks can still be asked for what the run leaves behind.
void dtf_crew_begin_ending(dtf_crew *crew);

// Makes the calls at once, and gives the first error. After a loss it still waits for the other tasks' answers, so
// that nothing of this attempt is under way in the next.
DTF_MUST_USE dtf_status dtf_crew_call(dtf_crew *crew, dtf_calls *calls);

// The same for calls that may be stuck on a lost task: it gives them up at the first trouble.
DTF_MUST_USE dtf_status dtf_crew_call_briefly(dtf_crew *crew, dtf_calls *calls);

// `reply`, which may be NULL, points at the pointer to a message.
DTF_MUST_USE dtf_status dtf_crew_call_one(dtf_crew *crew, int member, dtf_verb verb, json_t *body, void *reply);

// Takes a task that has answered a probe: opens the run on it, and polls it from then on.
DTF_MUST_USE dtf_status dtf_crew_admit_answered(dtf_crew *crew);

// Takes `why`.
void dtf_crew_lose(dtf_crew *crew, int number, dtf_status why, dtf_loss_kind kind);

// Drops the run on the tasks that `chosen` picks, whatever the trouble. They are unused afterwards.
typedef bool dtf_member_test(const dtf_member *member, const void *context);
void dtf_crew_dismiss(dtf_crew *crew, dtf_drop_request drop, dtf_member_test *chosen, const void *context);
