// Saving a checkpoint: the tasks write their shards, and the master commits them. A task that has room to copy its
// variables writes in the background and says when it is done in a poll, so the commit may come while training goes on.
#include "master/driver.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/json.h"

static void report_saved(dtf_driver *driver, const dtf_checkpoint_committed *committed) {
    DTF_AUTO_FREE char *label = dtf_checkpoints_label(driver, committed->path);
    if (committed->moved_aside) {
        DTF_AUTO_FREE char *aside = dtf_checkpoints_label(driver, committed->moved_aside);
        dtf_run_note(driver->run, "the earlier %s is now %s", label, aside);
    }
    dtf_run_emit(driver->run, json_pack("{s:s, s:I, s:o}", "event", "checkpoint", "step",
                                        (json_int_t)driver->saving.step, "path", dtf_json_text(label)));
}

static void prune(dtf_driver *driver) {
    size_t damaged = 0;
    DTF_EACH (step, &driver->folder.damaged)
        if (*step != driver->saving.step)
            driver->folder.damaged.items[damaged++] = *step;
    driver->folder.damaged.count = damaged;
    dtf_status status = dtf_checkpoint_prune(driver->submission->checkpoint_dir, driver->saving.step,
                                             driver->submission->keep, driver->folder.damaged.items, damaged);
    if (status)
        dtf_run_note(driver->run, "old checkpoints stay: %s", status->message);
    dtf_status_free(status);
}

// Removes what a commit has not taken.
static void end_save(dtf_driver *driver) {
    dtf_checkpoint_abandon(driver->saving.staging);
    free(driver->saving.staging);
    free(driver->saving.writers.items);
    json_decref(driver->saving.summaries);
    json_decref(driver->saving.facts);
    driver->saving = (dtf_saving){0};
}

static dtf_status commit(dtf_driver *driver) {
    const dtf_saving *saving = &driver->saving;
    dtf_checkpoint_committed committed = {0};
    DTF_TRY(dtf_checkpoint_commit(driver->submission->checkpoint_dir, saving->staging, saving->step, saving->summaries,
                                  saving->facts, &committed));
    driver->folder.saved_step = saving->step;
    prune(driver);
    report_saved(driver, &committed);
    free(committed.path);
    free(committed.moved_aside);
    return DTF_OK;
}

// Ends the save if it has failed, or if every shard is durable.
static dtf_status conclude(dtf_driver *driver, dtf_status status) {
    if (!status && driver->saving.writers.count)
        return DTF_OK;
    status = dtf_context(status ? status : commit(driver), "saving step %" PRId64, driver->saving.step);
    end_save(driver);
    dtf_checkpoints_schedule_next(driver);
    return status;
}

void dtf_saving_take_news(dtf_driver *driver, const dtf_member *member, const json_t *saved) {
    dtf_saving *saving = &driver->saving;
    if (!saving->staging || strcmp(dtf_json_string_at(saved, "staging"), saving->staging) != 0)
        return;
    DTF_EACH (writer, &saving->writers)
        if (dtf_crew_member(&driver->crew, *writer) == member)
            *writer = saving->writers.items[--saving->writers.count];
    json_array_append(saving->summaries, json_object_get(saved, "summary"));
    const json_t *error = json_object_get(saved, "error");
    if (error && !saving->error)
        saving->error = dtf_context(dtf_status_from_json(error), "%s", member->name);
    if (saving->calling)
        return;
    driver->crew.failure = dtf_status_first(driver->crew.failure, conclude(driver, saving->error));
}

static bool has_lost_a_writer(const dtf_driver *driver) {
    DTF_EACH (writer, &driver->saving.writers) {
        const dtf_member *member = dtf_crew_member(&driver->crew, *writer);
        if (!member->present || member->missing_since > driver->saving.began)
            return true;
    }
    return false;
}

dtf_status dtf_saving_settle(dtf_driver *driver) {
    while (driver->saving.staging) {
        if (has_lost_a_writer(driver) || dtf_run_signals(driver->run) & (DTF_SIGNAL_CANCEL | DTF_SIGNAL_QUIT)) {
            dtf_run_note(driver->run, "the checkpoint of step %" PRId64 " was cut short", driver->saving.step);
            end_save(driver);
        } else {
            dtf_crew_pump(&driver->crew, INFINITY);
        }
    }
    return dtf_status_copy(driver->crew.failure);
}

static bool is_primary(const dtf_driver *driver, dtf_stored_ref ref) {
    return !driver->program->tasks[ref.task].is_copy;
}

static dtf_status call_writers(dtf_driver *driver, bool background) {
    dtf_saving *saving = &driver->saving;
    json_auto_t *body = json_pack("{s:I, s:s, s:b}", "generation", (json_int_t)driver->crew.generation, "staging",
                                  saving->staging, "background", background);
    DTF_CALLS(calls);
    dtf_calls_for_state(driver, is_primary, "save", body, &calls);
    for (size_t shard = 0; shard < calls.count; shard++) {
        json_object_set_new(calls.items[shard].body, "shard", json_integer((json_int_t)shard));
        DTF_PUSH(&saving->writers, calls.items[shard].member);
    }
    // A quick task's news can overtake a slow one's reply.
    saving->calling = true;
    dtf_status status = dtf_crew_call(&driver->crew, &calls);
    DTF_EACH (call, &calls) {
        if (status || dtf_json_bool_at(call->reply, "pending"))
            continue;
        json_auto_t *saved = json_pack("{s:s, s:O}", "staging", saving->staging, "summary", call->reply);
        dtf_saving_take_news(driver, dtf_crew_member(&driver->crew, call->member), saved);
    }
    saving->calling = false;
    return dtf_status_first(status, saving->error);
}

dtf_status dtf_saving_begin(dtf_driver *driver, bool background) {
    if (!driver->folder.lock)
        return DTF_OK;
    if (background && driver->saving.staging && driver->saving.step == driver->step)
        return DTF_OK;
    DTF_TRY(dtf_saving_settle(driver));
    if (driver->folder.saved_step == driver->step) {
        dtf_checkpoints_schedule_next(driver);
        return DTF_OK;
    }
    DTF_AUTO_FREE char *tag = dtf_format("%s-%" PRId64, driver->submission->run, driver->crew.generation);
    char *staging = NULL;
    DTF_TRY(dtf_checkpoint_begin(driver->submission->checkpoint_dir, driver->step, tag, &staging));
    driver->saving = (dtf_saving){
        .staging = staging,
        .step = driver->step,
        .began = dtf_now(),
        .summaries = json_array(),
        .facts =
            json_pack("{s:s, s:s, s:s, s:I}", "run", driver->submission->run, "graph", driver->submission->graph_name,
                      "mode", dtf_mode_names[driver->program->mode], "replicas", (json_int_t)driver->program->replicas),
    };
    dtf_checkpoints_schedule_next(driver);
    return conclude(driver, call_writers(driver, background));
}
