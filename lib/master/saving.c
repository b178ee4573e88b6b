// Saving a checkpoint: the tasks write their shards, and the master commits them. A task that has room to copy its
// variables writes in the background and says when it is done in a poll, so the commit may come while training goes on.
#include "master/driver.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/json.h"
#include "protocol/ranges.h"

static void report_saved(dtf_driver *driver, const dtf_checkpoint_committed *committed) {
    DTF_AUTO_FREE char *label = dtf_checkpoints_label(driver, committed->path);
    if (committed->moved_aside) {
        DTF_AUTO_FREE char *aside = dtf_checkpoints_label(driver, committed->moved_aside);
        dtf_run_note(driver->run, "the earlier %s is now %s", label, aside);
    }
    dtf_run_emit(driver->run, dtf_checkpoint_event_write(&(dtf_checkpoint_event){driver->saving.heading.step, label}));
}

// Removes what a commit has not taken.
static void end_save(dtf_driver *driver) {
    dtf_checkpoint_abandon(driver->saving.staging);
    free(driver->saving.staging);
    free(driver->saving.writers.items);
    json_decref(driver->saving.summaries);
    json_decref(driver->saving.heading.facts);
    dtf_status_free(driver->saving.error);
    driver->saving = (dtf_saving){0};
}

static dtf_status commit(dtf_driver *driver) {
    const dtf_saving *saving = &driver->saving;
    dtf_checkpoint_committed committed = {0};
    DTF_TRY(dtf_checkpoint_commit(driver->submission->checkpoint_dir, saving->staging, &saving->heading,
                                  saving->summaries, &committed));
    driver->folder.saved_step = saving->heading.step;
    dtf_checkpoints_prune(driver, &saving->heading);
    report_saved(driver, &committed);
    free(committed.path);
    free(committed.moved_aside);
    return DTF_OK;
}

// A save that nobody asked for must not be what ends a run: the disk may have room again by the next.
static dtf_status excuse(dtf_driver *driver, bool dispensable, dtf_status status) {
    if (!status || !dispensable || status->code != DTF_FAILED || driver->crew.failure)
        return status;
    dtf_run_note(driver->run, "%s; the run goes on", status->message);
    dtf_status_free(status);
    return DTF_OK;
}

// Ends the save if it has failed, or if every shard is durable.
static dtf_status conclude(dtf_driver *driver, dtf_status status) {
    const dtf_saving *saving = &driver->saving;
    if (!status && !saving->error && saving->writers.count)
        return DTF_OK;
    status = dtf_status_first(status, dtf_status_copy(saving->error));
    status = dtf_context(status ? status : commit(driver), "saving step %" PRId64, saving->heading.step);
    // In the background a task writes on one of its threads.
    double end = dtf_now(), resumed = saving->resumed > 0 ? saving->resumed : end;
    driver->folder.cost = resumed - saving->began + (end - resumed) / (double)saving->threads;
    status = excuse(driver, saving->dispensable, status);
    end_save(driver);
    dtf_checkpoints_schedule_next(driver);
    return status;
}

void dtf_saving_take_news(dtf_driver *driver, const dtf_member *member, const dtf_shard_result *saved) {
    dtf_saving *saving = &driver->saving;
    if (!saving->staging || strcmp(saved->staging, saving->staging) != 0 || !(saved->summary || saved->error))
        return;
    DTF_EACH (writer, &saving->writers)
        if (dtf_crew_member(&driver->crew, *writer) == member)
            *writer = saving->writers.items[--saving->writers.count];
    json_array_append(saving->summaries, saved->summary);
    if (saved->error && !saving->error)
        saving->error = dtf_context(dtf_status_copy(saved->error), "%s", member->name);
    if (saving->resumed > 0) // a quick task's news can overtake a slow one's reply
        driver->folder.failure = dtf_status_first(driver->folder.failure, conclude(driver, DTF_OK));
}

static bool has_lost_a_writer(const dtf_driver *driver) {
    DTF_EACH (writer, &driver->saving.writers) {
        const dtf_member *member = dtf_crew_member(&driver->crew, *writer);
        if (!dtf_member_is_present(member) || member->missing_since > driver->saving.began)
            return true;
    }
    return false;
}

void dtf_saving_settle(dtf_driver *driver) {
    while (driver->saving.staging) {
        if (has_lost_a_writer(driver) || dtf_run_signals(driver->run) & (DTF_SIGNAL_CANCEL | DTF_SIGNAL_QUIT)) {
            dtf_run_note(driver->run, "the checkpoint of step %" PRId64 " was cut short", driver->saving.heading.step);
            end_save(driver);
        } else {
            dtf_crew_pump(&driver->crew, INFINITY);
        }
    }
}

static bool is_saved(const dtf_driver *driver, dtf_stored_ref ref) {
    return driver->saving.mirror == DTF_NO_TASK ? !driver->program->tasks[ref.task].is_copy
                                                : ref.task == driver->saving.mirror;
}

static json_t *frozen_on(const dtf_driver *driver, int task) {
    const dtf_stored_list *all = &driver->program->tasks[task].stored;
    json_t *ranges = json_array();
    DTF_EACH (stored, all)
        if (stored->frozen)
            dtf_ranges_add(ranges, (size_t)(stored - all->items));
    return ranges;
}

static dtf_status call_writers(dtf_driver *driver, bool background) {
    dtf_saving *saving = &driver->saving;
    DTF_SHARES shares = dtf_shares_of(driver, is_saved);
    DTF_CALLS(calls);
    DTF_EACH (share, &shares) {
        const dtf_task_description *info = dtf_crew_member(&driver->crew, share->task)->info;
        saving->threads = saving->writers.count ? DTF_MIN(saving->threads, info->threads) : info->threads;
        json_auto_t *frozen = frozen_on(driver, share->task);
        dtf_calls_add(
            &calls, share->task, DTF_CALL_SAVE,
            dtf_save_request_write(&(dtf_save_request){driver->crew.generation, share->tensors, saving->staging,
                                                       share - shares.items, background, frozen}));
        DTF_PUSH(&saving->writers, share->task);
    }
    DTF_TRY(dtf_crew_call(&driver->crew, &calls));
    DTF_EACH (call, &calls)
        dtf_saving_take_news(driver, dtf_crew_member(&driver->crew, call->member), call->reply);
    saving->resumed = saving->writers.count ? dtf_now() : 0;
    return DTF_OK;
}

static bool is_asked_for(dtf_save_reason reason) {
    return reason == DTF_SAVE_ASKED || reason == DTF_SAVE_LAST;
}

static bool is_awaited(dtf_save_reason reason) {
    return reason == DTF_SAVE_LAST || reason == DTF_SAVE_BEST;
}

static dtf_status begin(dtf_driver *driver, dtf_save_reason reason, int mirror) {
    const dtf_submission *submission = driver->submission;
    DTF_AUTO_FREE char *tag = dtf_format("%s-%" PRId64, submission->run, driver->crew.generation);
    char *staging = NULL;
    dtf_status status = dtf_checkpoint_begin(submission->checkpoint_dir, driver->step, tag, &staging);
    if (status)
        return excuse(driver, reason == DTF_SAVE_ROLLING, status);
    driver->saving = (dtf_saving){
        .staging = staging,
        .heading = {.step = driver->step,
                    .facts =
                        json_pack("{s:s, s:s, s:s, s:I, s:o}", "run", submission->run, "graph", submission->graph_name,
                                  "mode", dtf_mode_names[driver->program->mode], "replicas",
                                  (json_int_t)driver->program->replicas, "coding", dtf_model_coding(driver)),
                    .order = dtf_order_at(driver, driver->step),
                    .loss = driver->losses.recent,
                    .rolling = !is_asked_for(reason),
                    .last_good = dtf_checkpoints_choose_last_good(driver),
                    .best = driver->best},
        .dispensable = reason == DTF_SAVE_ROLLING,
        .mirror = mirror,
        .began = dtf_now(),
        .threads = 1,
        .summaries = json_array(),
    };
    return conclude(driver, call_writers(driver, !is_awaited(reason)));
}

dtf_status dtf_save(dtf_driver *driver, dtf_save_reason reason, int mirror) {
    if (!driver->folder.lock)
        return DTF_OK;
    if (driver->saving.staging && driver->saving.heading.step == driver->step) {
        driver->saving.heading.rolling &= !is_asked_for(reason);
        driver->saving.dispensable &= reason == DTF_SAVE_ROLLING;
        if (!is_awaited(reason))
            return DTF_OK;
    }
    dtf_saving_settle(driver);
    DTF_TRY(dtf_status_copy(driver->crew.failure));
    dtf_status status = dtf_checkpoints_regain_folder(driver);
    if (status)
        status = excuse(driver, reason == DTF_SAVE_ROLLING, status);
    else if (driver->folder.saved_step != driver->step)
        status = begin(driver, reason, mirror);
    else if (is_asked_for(reason))
        status = dtf_checkpoint_stop_rolling(driver->submission->checkpoint_dir, driver->step);
    dtf_checkpoints_schedule_next(driver);
    return status;
}
