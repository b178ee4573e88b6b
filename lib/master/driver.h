// The thread that takes one run from its submission to its end. Only for lib/master.
//
// A run is a loop of attempts. The first, a recovery and a resubmission all go the same way: find the tasks, halt
// them, compile, register, establish the variables' state, and go on with the phases. A step that returns
// DTF_UNAVAILABLE ends the attempt and starts the next, unless it came through dtf_driver_give_up.
#pragma once

#include "checkpoint/folder.h"
#include "master/crew.h"
#include "ops/optimizer.h"

// A task's part in one attempt.
typedef struct {
    json_t *halted;     // its answer to halt, or NULL if it is not present
    json_t *registered; // its answer to register, or NULL if it takes no part
    bool *fresh;        // one a stored tensor: it has no value yet
    bool behind;        // its mirrors are not the most advanced
} dtf_standing;

typedef struct {
    int64_t examples; // 0 until a task has opened it
    char *fingerprint;
    json_t *shapes; // of an example, in each column
    int first_reader;
} dtf_split_facts;

// The save under way.
typedef struct {
    char *staging; // NULL when there is none
    int64_t step;
    double began;
    DTF_VEC(int) writers; // the members whose shards are not durable yet
    json_t *summaries, *facts;
    dtf_status error;
    bool calling;
} dtf_saving;

typedef struct {
    dtf_run *run;
    const dtf_submission *submission;
    dtf_crew crew;
    dtf_job *job;
    bool training, has_containers;

    // Of this attempt.
    dtf_program *program;
    DTF_VEC(dtf_standing) standings; // one a member
    bool regrouping;                 // it ends in good order, to take in a worker

    // Of all attempts.
    bool final;       // the error at hand ends the run
    bool announced;   // the start event is out
    bool stepped;     // the variables may have changed since their first values
    bool progressed;  // since the last trouble
    int64_t replicas; // the most so far
    json_t *holders;  // the names of the tasks with the only copy of a variable, or NULL
    dtf_split_facts splits[DTF_SPLIT_COUNT];

    int64_t step, target;
    bool unfinished_steps; // in async, some up to `step` must be dealt again
    json_t *origin;        // the start event's "from" and "checkpoint"
    int64_t evaluated_step;
    int64_t parts_done; // a fetch's repeats, or a prediction's batches

    struct {
        dtf_checkpoint_lock *lock;
        int64_t saved_step; // or -1
        double due;
        DTF_VEC(int64_t) damaged;
    } folder;
    dtf_saving saving;
    DTF_VEC(dtf_optimizer) optimizers; // for their learning rates

    struct {
        int64_t step; // of this attempt's newest, or -1
        double first_at, due;
    } histograms;

    struct {
        int64_t first; // 0 until the tasks have been asked to record
        bool complete;
    } trace;

    // Of the range of steps under way.
    struct {
        int64_t sequence;
        json_t *done;
        int64_t generation; // in which `began` was set
        int64_t reported_step;
        double reported_time; // on the leader's clock; 0 before the first report
        double began;
        double recent_steps, recent_seconds; // both fade, so their ratio is a smooth rate
        double next_stall_note;
    } range;
} dtf_driver;

// Returns when the run has ended.
void dtf_drive(dtf_run *run, dtf_roster *roster);

DTF_MUST_USE dtf_status dtf_driver_give_up(dtf_driver *driver, dtf_status status);

// --- survey.c

// Waits for the tasks that the run cannot do without, and takes all that answer.
DTF_MUST_USE dtf_status dtf_survey(dtf_driver *driver);

// Waits for any missing task, after the compiler found `reason`, which this takes.
DTF_MUST_USE dtf_status dtf_survey_await_any(dtf_driver *driver, dtf_status reason);

// True when a worker has returned or joined, so that a new attempt would use it.
bool dtf_survey_has_newcomer(dtf_driver *driver);

// Lets go of the leaving tasks as if they were lost, and gives the trouble that follows; DTF_OK if there are none.
DTF_MUST_USE dtf_status dtf_survey_drop_leaving(dtf_driver *driver);
bool dtf_survey_has_leaving(const dtf_driver *driver);

// --- setup.c

// From halting the tasks to connecting them for a new generation.
DTF_MUST_USE dtf_status dtf_set_up(dtf_driver *driver);

// --- containers.c

DTF_MUST_USE dtf_status dtf_containers_claim_setup(dtf_driver *driver, json_t **existing);
DTF_MUST_USE dtf_status dtf_containers_claim_training(dtf_driver *driver);
DTF_MUST_USE dtf_status dtf_containers_release_setup(dtf_driver *driver);

// --- data.c

// Has the readers open the data, checks it, gives the program its sizes, and settles the target step.
DTF_MUST_USE dtf_status dtf_open_data(dtf_driver *driver);

// --- state.c

// Gives every variable its value, and settles the step.
DTF_MUST_USE dtf_status dtf_establish_state(dtf_driver *driver);

// The error for the loss of variables that no checkpoint holds. It gives up.
DTF_MUST_USE dtf_status dtf_state_lost(dtf_driver *driver, const char *task);

// --- checkpoints.c

// Picks stored tensors by their task and index.
typedef bool dtf_stored_filter(const dtf_driver *driver, dtf_stored_ref ref);

// Adds a call for each task with variables or slots that `filter` picks: a copy of `body`, with their "tensors" as
// ranges.
void dtf_calls_for_state(const dtf_driver *driver, dtf_stored_filter *filter, const char *verb, json_t *body,
                         dtf_calls *calls);

DTF_MUST_USE dtf_status dtf_checkpoints_take_folder(dtf_driver *driver);
bool dtf_checkpoints_exist(const dtf_driver *driver);

// Until the next one is due by the clock; infinite if none ever is.
double dtf_checkpoints_time_left(const dtf_driver *driver);

// From the newest whole one. `*found` is false if the folder has none at all.
DTF_MUST_USE dtf_status dtf_checkpoints_restore(dtf_driver *driver, dtf_stored_filter *filter, bool *found);

void dtf_checkpoints_schedule_next(dtf_driver *driver);

// A path in the folder as the user would write it, to free().
char *dtf_checkpoints_label(const dtf_driver *driver, const char *path);

// --- saving.c

// Does nothing without a folder, or if this step is saved. Unless `background` is set, the checkpoint is durable when
// it returns.
DTF_MUST_USE dtf_status dtf_saving_begin(dtf_driver *driver, bool background);

// Waits until the save in the background, if any, is committed or has lost one of its tasks.
DTF_MUST_USE dtf_status dtf_saving_settle(dtf_driver *driver);

// A poll's "saved".
void dtf_saving_take_news(dtf_driver *driver, const dtf_member *member, const json_t *saved);

// --- transfer.c. Each asks the client to move bytes, and waits until it has.

DTF_MUST_USE dtf_status dtf_transfer_init(dtf_driver *driver, dtf_stored_filter *filter);
DTF_MUST_USE dtf_status dtf_transfer_feeds(dtf_driver *driver);
DTF_MUST_USE dtf_status dtf_transfer_export(dtf_driver *driver);
DTF_MUST_USE dtf_status dtf_transfer_fetches(dtf_driver *driver);
DTF_MUST_USE dtf_status dtf_transfer_prediction(dtf_driver *driver, int64_t first_example, int64_t examples);

// --- range.c

typedef struct {
    dtf_action routine;
    int64_t from; // steps done; training goes on from its own counter
    int64_t until;
} dtf_step_range;

// Runs to `until`, or pauses earlier for a signal, a checkpoint or a task that comes or goes. `*reached` is the last
// step done.
DTF_MUST_USE dtf_status dtf_range_run(dtf_driver *driver, dtf_step_range range, int64_t *reached);

// The crew's on_poll.
void dtf_range_take_poll(void *context, const dtf_member *member, json_t *reply);

// --- summaries.c. They do nothing before DTF_SIGNAL_SUMMARIZE, and make histograms only when some are due.

void dtf_summarize_graph(dtf_driver *driver);
DTF_MUST_USE dtf_status dtf_summarize_at_rest(dtf_driver *driver);
DTF_MUST_USE dtf_status dtf_summarize_in_mid_range(dtf_driver *driver);

// --- phases.c

DTF_MUST_USE dtf_status dtf_run_phases(dtf_driver *driver);
