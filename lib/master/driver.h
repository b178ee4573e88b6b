// The thread that takes one run from its submission to its end. Only for lib/master.
//
// A run is a loop of attempts. The first, a recovery and a resubmission all go the same way: find the tasks, halt
// them, compile, register, establish the variables' state, and go on with the phases. A step that returns
// DTF_UNAVAILABLE ends the attempt and starts the next, unless it came through dtf_driver_give_up.
#pragma once

#include "checkpoint/checkpoint.h"
#include "checkpoint/folder.h"
#include "master/crew.h"
#include "master/recovery.h"
#include "master/retention.h"
#include "ops/optimizer.h"
#include "protocol/events.h"

// A task's part in one attempt.
typedef struct {
    dtf_halt_reply *halted;         // NULL if it is not present
    dtf_register_reply *registered; // NULL if it takes no part
    bool *fresh;                    // one a stored tensor: it has no value yet
    bool behind;                    // its mirrors are not the most advanced
} dtf_standing;

typedef struct {
    dtf_data_reply *data; // NULL until a task has opened it
    int first_reader;
} dtf_split_facts;

// The save under way.
typedef struct {
    char *staging; // NULL when there is none
    dtf_checkpoint_heading heading;
    bool dispensable;      // the run goes on if it fails
    int mirror;            // the task that writes it all, or DTF_NO_TASK for those that the program names
    double began, resumed; // the second is 0 until it goes on in the background
    int64_t threads;       // the fewest that a writer has
    DTF_VEC(int) writers;  // the members whose shards are not durable yet
    json_t *summaries;
    dtf_status error;
} dtf_saving;

// What follows an attempt that ends in DTF_UNAVAILABLE.
typedef enum {
    DTF_SEQUEL_RETRY,         // another, unless there have been too many without progress
    DTF_SEQUEL_RETRY_QUIETLY, // the same, for trouble that is no news to the user
    DTF_SEQUEL_REGROUP,       // another at once: it ended in good order, to take in a task
    DTF_SEQUEL_NONE,
} dtf_sequel;

typedef struct {
    dtf_run *run;
    const dtf_submission *submission;
    dtf_crew crew;
    dtf_job *job;
    bool training, has_containers;

    // Of this attempt.
    dtf_program *program;
    DTF_VEC(dtf_standing) standings; // one a member
    dtf_sequel sequel;

    // Of all attempts.
    bool stepped;                  // the variables may have changed since their first values
    bool progressed;               // since the last trouble
    int64_t replicas;              // the most so far
    int64_t registered_generation; // in which `program` was registered, or 0
    dtf_notes *notes;              // the last that were left on the tasks, by this master or an earlier; or NULL
    dtf_origin *origin;            // NULL until it is known
    dtf_split_facts splits[DTF_SPLIT_COUNT];
    json_t *given_coding; // of the model that the run starts from; see data/coding.h
    json_t *fingerprints; // of the training data, by placeholder

    int64_t step, target;
    dtf_offsets offsets;
    bool unfinished_steps; // in async, some up to `step` must be dealt again
    dtf_status full;       // in async, of a Table that cannot grow; it ends the run once the steps in flight have
    int64_t evaluated_step;
    dtf_best best;               // it goes with the variables, as the offsets do
    dtf_phrase eval_fingerprint; // its `data`
    int64_t parts_done;          // a fetch's repeats, or a prediction's batches

    struct {
        double recent, since_save; // the second is that of the first step after; either may be NaN
    } losses;

    struct {
        dtf_checkpoint_lock *lock; // of a run that trains
        dtf_checkpoint *in_use;    // by any other
        int64_t saved_step;        // or -1
        double due, next_beat;
        double cost; // the seconds of training that the last save took
        dtf_rated_checkpoint latest, best;
        DTF_VEC(int64_t) damaged;
        dtf_status failure; // of a save; it ends the run, but not before a trained model has been exported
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
        dtf_range_end *done;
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

// Whether the start event is out.
bool dtf_driver_has_started(const dtf_driver *driver);

// Whether a client has been told `origin`, by this master or an earlier.
bool dtf_driver_origin_is_told(const dtf_driver *driver);

// Copies it.
void dtf_driver_set_origin(dtf_driver *driver, const dtf_origin *origin);

// --- survey.c

// Waits for the tasks that the run cannot do without, and takes all that answer.
DTF_MUST_USE dtf_status dtf_survey(dtf_driver *driver);

// Waits for any missing task, after the compiler found `reason`, which this takes.
DTF_MUST_USE dtf_status dtf_survey_await_any(dtf_driver *driver, dtf_status reason);

// Waits for the workers that are not known to be dead. DTF_OK if none answers; otherwise it asks for a new attempt.
DTF_MUST_USE dtf_status dtf_survey_await_silent(dtf_driver *driver);

// True when a worker has returned or joined, so that a new attempt would use it.
bool dtf_survey_has_newcomer(dtf_driver *driver);

// Lets go of the leaving tasks as if they were lost, and gives the trouble that follows; DTF_OK if there are none.
DTF_MUST_USE dtf_status dtf_survey_drop_leaving(dtf_driver *driver);
bool dtf_survey_has_leaving(const dtf_driver *driver);

// --- setup.c

// Fills in each standing's `halted`.
DTF_MUST_USE dtf_status dtf_halt(dtf_driver *driver);

// From halting the tasks to connecting them for a new generation.
DTF_MUST_USE dtf_status dtf_set_up(dtf_driver *driver);

// --- containers.c

DTF_MUST_USE dtf_status dtf_containers_claim_setup(dtf_driver *driver, json_t **existing);
DTF_MUST_USE dtf_status dtf_containers_claim_training(dtf_driver *driver);
DTF_MUST_USE dtf_status dtf_containers_release_setup(dtf_driver *driver);

// --- coding.c

// Before the data is opened.
DTF_MUST_USE dtf_status dtf_choose_coding(dtf_driver *driver);

// Before a checkpoint is restored. If the data was opened for another coding, it asks for a new attempt.
DTF_MUST_USE dtf_status dtf_confirm_coding(dtf_driver *driver, const dtf_checkpoint *checkpoint);

// Each is new: the split's requests with what binds them, what is stored with the variables, and what names classes.
json_t *dtf_coded_requests(const dtf_driver *driver, dtf_split split);
json_t *dtf_model_coding(const dtf_driver *driver);
json_t *dtf_prediction_coding(const dtf_driver *driver);

// --- data.c

// Has the readers open the data, checks it, gives the program its sizes, and settles the target step.
DTF_MUST_USE dtf_status dtf_open_data(dtf_driver *driver);

// 0 for a split that is not read.
int64_t dtf_example_count(const dtf_driver *driver, dtf_split split);

// Takes a DTF_NOT_FINITE, and adds the example that may have caused it, or else advice.
DTF_MUST_USE dtf_status dtf_explain_not_finite(dtf_driver *driver, dtf_status status);

// The same for an evaluation, in a note.
void dtf_explain_metrics(dtf_driver *driver, json_t *metrics);

// --- order.c

// What a checkpoint of that step records. It borrows from the driver.
dtf_checkpoint_order dtf_order_at(const dtf_driver *driver, int64_t step);

// Whether the checkpoint is of the same pass over the same data as the run.
bool dtf_order_is_shared(const dtf_driver *driver, const dtf_checkpoint *checkpoint);

// The offsets with which training goes on from the checkpoint, or the reason why it may not.
DTF_MUST_USE dtf_status dtf_order_go_on(const dtf_driver *driver, const dtf_checkpoint *checkpoint, const char *label,
                                        dtf_offsets *offsets);

DTF_MUST_USE dtf_status dtf_order_settle_target(dtf_driver *driver);

// --- state.c

// Gives every variable its value, and settles the step.
DTF_MUST_USE dtf_status dtf_establish_state(dtf_driver *driver);

// Leaves the notes on the tasks again, as they are now.
DTF_MUST_USE dtf_status dtf_renew_notes(dtf_driver *driver);

// The error for the loss of variables that no checkpoint holds. It gives up.
DTF_MUST_USE dtf_status dtf_state_lost(dtf_driver *driver, const char *task);

// For a run that ends before its time, in any state: saves the variables if the tasks still hold one model.
DTF_MUST_USE dtf_status dtf_save_live_state(dtf_driver *driver);

// --- shares.c

// Picks stored tensors by their task and index.
typedef bool dtf_stored_filter(const dtf_driver *driver, dtf_stored_ref ref);

typedef struct {
    int task;
    json_t *tensors; // as ranges
} dtf_share;

typedef DTF_VEC(dtf_share) dtf_shares;

// One for each task with variables or slots that `filter` picks.
dtf_shares dtf_shares_of(const dtf_driver *driver, dtf_stored_filter *filter);
dtf_shares dtf_shares_of_any_role(const dtf_driver *driver, dtf_stored_filter *filter);
void dtf_shares_free(dtf_shares *shares);

#define DTF_SHARES DTF_CLEANUP(dtf_shares_free) dtf_shares

// Picks the variables and their averages, of one mirror; and their other slots if the client wants those.
bool dtf_is_exported(const dtf_driver *driver, dtf_stored_ref ref);

// Before variables are overwritten, so that a half-written state is never taken for a live one.
DTF_MUST_USE dtf_status dtf_shares_unmark(dtf_driver *driver, const dtf_shares *overwritten);

// Adds a dtf_tensors_request for each.
void dtf_calls_for_shares(const dtf_driver *driver, dtf_stored_filter *filter, dtf_verb verb, dtf_calls *calls);

// --- checkpoints.c

DTF_MUST_USE dtf_status dtf_checkpoints_take_folder(dtf_driver *driver);
bool dtf_checkpoints_exist(const dtf_driver *driver);

// Before a save, in case the folder has been moved or removed.
DTF_MUST_USE dtf_status dtf_checkpoints_regain_folder(dtf_driver *driver);

// Shows other runs that the folder's owner is alive. It may be called at any rate.
void dtf_checkpoints_beat(dtf_driver *driver);

// Until the next one is due by the clock; infinite if none ever is.
double dtf_checkpoints_time_left(const dtf_driver *driver);
void dtf_checkpoints_schedule_next(dtf_driver *driver);

// Once the step is settled: finds the folder's latest checkpoint up to there, and its best.
void dtf_checkpoints_rate(dtf_driver *driver);

// As a save begins: the earlier checkpoint that must outlast it.
dtf_rated_checkpoint dtf_checkpoints_choose_last_good(dtf_driver *driver);

// After a commit.
void dtf_checkpoints_prune(dtf_driver *driver, const dtf_checkpoint_heading *saved);

// Once the checkpoint of this step has turned out to be the best.
DTF_MUST_USE dtf_status dtf_checkpoints_record_best(dtf_driver *driver, const dtf_best *best);

// When an evaluation has made this step's checkpoint the best or the last, after its commit.
void dtf_checkpoints_prune_again(dtf_driver *driver);

// A path in the folder as the user would write it, to free().
char *dtf_checkpoints_label(const dtf_driver *driver, const char *path);

// --- restoring.c

// From the newest whole checkpoint; but a run that only reads takes the best if it has eval.best, and goes back to the
// one that it began with.
DTF_MUST_USE dtf_status dtf_restore(dtf_driver *driver, dtf_stored_filter *filter);

// For variables that live in a container: takes only the offsets from the newest checkpoint, if there is one.
DTF_MUST_USE dtf_status dtf_restore_order(dtf_driver *driver);

// Overwrites what is exported. The variables are no longer the run's after that.
DTF_MUST_USE dtf_status dtf_restore_for_export(dtf_driver *driver, int64_t step);

// --- saving.c

typedef enum {
    DTF_SAVE_ROLLING, // nobody asked for it
    DTF_SAVE_ASKED,
    DTF_SAVE_LAST, // only this kind and the next are sure to be durable on return
    DTF_SAVE_BEST, // a rolling one that must not fail
} dtf_save_reason;

// Does nothing without a folder, or if this step is saved. `mirror` is as in dtf_saving.
DTF_MUST_USE dtf_status dtf_save(dtf_driver *driver, dtf_save_reason reason, int mirror);

// Waits until the save in the background, if any, has ended or has lost one of its tasks.
void dtf_saving_settle(dtf_driver *driver);

void dtf_saving_take_news(dtf_driver *driver, const dtf_member *member, const dtf_shard_result *saved);

// --- transfer.c. Each asks the client to move bytes, and waits until it has.

DTF_MUST_USE dtf_status dtf_transfer_init(dtf_driver *driver, dtf_stored_filter *filter);
DTF_MUST_USE dtf_status dtf_transfer_feeds(dtf_driver *driver);
DTF_MUST_USE dtf_status dtf_transfer_export(dtf_driver *driver);
DTF_MUST_USE dtf_status dtf_transfer_export_best_copies(dtf_driver *driver);
DTF_MUST_USE dtf_status dtf_transfer_fetches(dtf_driver *driver);
DTF_MUST_USE dtf_status dtf_transfer_prediction(dtf_driver *driver, int64_t until_batch);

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
void dtf_range_take_poll(void *context, dtf_member *member, const dtf_news *news);

// --- summaries.c. They do nothing before DTF_SIGNAL_SUMMARIZE, and make histograms only when some are due.

void dtf_summarize_graph(dtf_driver *driver);
DTF_MUST_USE dtf_status dtf_summarize_at_rest(dtf_driver *driver);
DTF_MUST_USE dtf_status dtf_summarize_in_mid_range(dtf_driver *driver);

// --- best.c

// These set `best`: without any evaluation, or as an earlier record has it if that is about the same thing.
void dtf_best_begin(dtf_driver *driver);
void dtf_best_go_on(dtf_driver *driver, const dtf_best *earlier);
DTF_MUST_USE dtf_status dtf_best_go_on_from_notes(dtf_driver *driver, const dtf_notes *notes);

// Whether an evaluation of this step is still to be taken.
bool dtf_best_awaits_verdict(dtf_driver *driver);
DTF_MUST_USE dtf_status dtf_best_take_evaluation(dtf_driver *driver, const json_t *metrics);
bool dtf_best_is_out_of_patience(const dtf_driver *driver);

DTF_MUST_USE dtf_status dtf_best_announce(dtf_driver *driver, bool stopped);
DTF_MUST_USE dtf_status dtf_best_export(dtf_driver *driver);

// --- phases.c

DTF_MUST_USE dtf_status dtf_run_phases(dtf_driver *driver);
