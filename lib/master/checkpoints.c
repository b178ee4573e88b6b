// The master's side of checkpoints: owning the folder, and choosing what to restore.
#include "master/driver.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/json.h"
#include "checkpoint/checkpoint.h"
#include "protocol/ranges.h"

enum { DIFFERENCES_SHOWN = 5 };

void dtf_calls_for_state(const dtf_driver *driver, dtf_stored_filter *filter, const char *verb, json_t *body,
                         dtf_calls *calls) {
    const dtf_program *program = driver->program;
    for (dtf_stored_ref ref = {0}; ref.task < (int)program->topology->tasks.count; ref.task++) {
        json_auto_t *tensors = json_array();
        for (ref.index = 0; ref.index < (int)program->tasks[ref.task].stored.count; ref.index++)
            if (dtf_stored_is_state(dtf_program_stored(program, ref)) && filter(driver, ref))
                dtf_ranges_add(tensors, (size_t)ref.index);
        if (json_array_size(tensors) == 0)
            continue;
        json_t *own = json_copy(body);
        json_object_set(own, "tensors", tensors);
        dtf_calls_add(calls, ref.task, verb, own);
    }
}

char *dtf_checkpoints_label(const dtf_driver *driver, const char *path) {
    const char *slash = strrchr(path, '/');
    return dtf_path_join(driver->submission->checkpoint_label, slash ? slash + 1 : path);
}

void dtf_checkpoints_schedule_next(dtf_driver *driver) {
    double seconds = driver->submission->checkpoint_seconds;
    driver->folder.due = seconds > 0 ? dtf_now() + seconds : INFINITY;
}

double dtf_checkpoints_time_left(const dtf_driver *driver) {
    return driver->folder.lock ? driver->folder.due - dtf_now() : INFINITY;
}

// --- The folder

static dtf_status remove_unfinished(dtf_driver *driver) {
    DTF_CLEANUP(dtf_checkpoint_entries_free) dtf_checkpoint_entries entries = {0};
    DTF_TRY(dtf_checkpoint_list_staging(driver->submission->checkpoint_dir, &entries));
    DTF_EACH (entry, &entries) {
        DTF_AUTO_FREE char *label = dtf_checkpoints_label(driver, entry->path);
        dtf_run_note(driver->run, "removing %s, a checkpoint that was never finished", label);
        dtf_checkpoint_abandon(entry->path);
    }
    return DTF_OK;
}

// The master before this one may be on its way out still.
static dtf_status lock_folder(dtf_driver *driver) {
    const dtf_submission *submission = driver->submission;
    DTF_AUTO_FREE char *holder = dtf_format("run %s", submission->run);
    for (double deadline = dtf_now() + (submission->resume ? dtf_crew_patience(&driver->crew) : 0);;) {
        dtf_status status = dtf_checkpoint_lock_folder(submission->checkpoint_dir, holder, &driver->folder.lock);
        if (!status || status->code != DTF_INVALID || dtf_now() >= deadline)
            return status;
        dtf_status_free(status);
        dtf_crew_pump(&driver->crew, deadline);
        DTF_TRY(dtf_crew_check(&driver->crew));
    }
}

static int64_t newest_step(const dtf_driver *driver) {
    DTF_CLEANUP(dtf_checkpoint_entries_free) dtf_checkpoint_entries entries = {0};
    if (driver->submission->checkpoint_dir)
        dtf_status_free(dtf_checkpoint_list(driver->submission->checkpoint_dir, &entries));
    return entries.count ? entries.items[0].step : -1;
}

bool dtf_checkpoints_exist(const dtf_driver *driver) {
    return driver->training && newest_step(driver) >= 0;
}

dtf_status dtf_checkpoints_take_folder(dtf_driver *driver) {
    const char *dir = driver->submission->checkpoint_dir;
    if (!dir || !driver->training)
        return DTF_OK;
    if (!driver->folder.lock) {
        DTF_TRY(lock_folder(driver));
        DTF_TRY(remove_unfinished(driver));
        dtf_checkpoints_schedule_next(driver);
        if (driver->submission->resume)
            driver->folder.saved_step = newest_step(driver);
    }
    json_auto_t *body = json_pack("{s:s, s:s}", "dir", dir, "marker", dtf_checkpoint_marker(driver->folder.lock));
    DTF_CALLS(calls);
    for (int task = 0; task < (int)driver->standings.count; task++)
        if (driver->program->tasks[task].stored.count)
            dtf_calls_add(&calls, task, "probe", json_incref(body));
    return dtf_crew_call(&driver->crew, &calls);
}

// --- Restoring

typedef struct {
    dtf_text text;
    json_t *named;
} differences;

static DTF_PRINTF(3) void add_difference(differences *found, const char *name, const char *format, ...) {
    if (json_object_get(found->named, name))
        return;
    json_object_set_new(found->named, name, json_true());
    if (json_object_size(found->named) > DIFFERENCES_SHOWN)
        return;
    va_list args;
    va_start(args, format);
    DTF_AUTO_FREE char *what = dtf_vformat(format, args);
    va_end(args);
    dtf_text_printf(&found->text, "%s\"%s\" %s", found->text.length ? "; " : "", name, what);
}

static void compare_tensor(const dtf_checkpoint *checkpoint, const dtf_stored *stored, differences *found) {
    const dtf_checkpoint_tensor *saved = dtf_checkpoint_find(checkpoint, stored->name);
    if (json_object_get(found->named, stored->variable))
        return; // its slots differ as it does
    if (!saved)
        add_difference(found, stored->name, "is not in the checkpoint");
    else if (saved->spec.dtype != stored->whole.dtype || !dtf_shape_equal(&saved->spec.shape, &stored->whole.shape))
        add_difference(found, stored->name, "is %s in the checkpoint but %s in the graph",
                       dtf_spec_text(&saved->spec).chars, dtf_spec_text(&stored->whole).chars);
}

static dtf_status check_same_model(const dtf_driver *driver, const dtf_checkpoint *checkpoint, const char *label,
                                   const dtf_calls *restores) {
    json_auto_t *named = json_object();
    differences found = {.named = named};
    DTF_EACH (call, restores) {
        const dtf_stored_list *stored = &driver->program->tasks[call->member].stored;
        DTF_AUTO_FREE dtf_indexes indexes = {0};
        DTF_TRY(dtf_ranges_read(json_object_get(call->body, "tensors"), stored->count, &indexes));
        DTF_EACH (index, &indexes)
            compare_tensor(checkpoint, &stored->items[*index], &found);
    }
    // Training on would drop these from the folder for good.
    for (size_t i = 0; driver->training && i < checkpoint->tensor_count; i++) {
        const char *variable = checkpoint->tensors[i].variable;
        const dtf_node *node = dtf_graph_find(driver->job->graph, variable);
        if (!node || !dtf_node_is(node, "Variable"))
            add_difference(&found, variable, "is in the checkpoint but not in the graph");
    }
    if (json_object_size(named) > DIFFERENCES_SHOWN)
        dtf_text_printf(&found.text, "; and %zu more", json_object_size(named) - DIFFERENCES_SHOWN);
    DTF_AUTO_FREE char *text = found.text.chars;
    return text ? dtf_invalid("%s is a checkpoint of another model: %s", label, text) : DTF_OK;
}

static dtf_status restore_from(dtf_driver *driver, dtf_stored_filter *filter, const char *path, const char *label) {
    dtf_checkpoint *checkpoint;
    DTF_TRY(dtf_checkpoint_open(path, &checkpoint));
    json_auto_t *body = json_pack("{s:s}", "path", path);
    DTF_CALLS(calls);
    dtf_calls_for_state(driver, filter, "restore", body, &calls);
    dtf_status status = check_same_model(driver, checkpoint, label, &calls);
    int64_t step = checkpoint->step;
    dtf_checkpoint_close(checkpoint);
    DTF_TRY(status);
    DTF_TRY(dtf_crew_call(&driver->crew, &calls));
    driver->step = driver->folder.saved_step = step;
    if (!driver->submission->resume && !driver->announced)
        driver->evaluated_step = step < driver->target ? step : -1;
    return DTF_OK;
}

dtf_status dtf_checkpoints_restore(dtf_driver *driver, dtf_stored_filter *filter, bool *found) {
    *found = false;
    DTF_TRY(dtf_saving_settle(driver));
    if (!driver->submission->checkpoint_dir)
        return DTF_OK;
    DTF_CLEANUP(dtf_checkpoint_entries_free) dtf_checkpoint_entries entries = {0};
    DTF_TRY(dtf_checkpoint_list(driver->submission->checkpoint_dir, &entries));
    DTF_EACH (entry, &entries) {
        DTF_AUTO_FREE char *label = dtf_checkpoints_label(driver, entry->path);
        dtf_status status = restore_from(driver, filter, entry->path, label);
        if (!status) {
            if (driver->announced || driver->submission->resume)
                dtf_run_note(driver->run, "going back to the checkpoint %s", label);
            json_object_set_new(driver->origin, "checkpoint", dtf_json_text(label));
            *found = true;
            return DTF_OK;
        }
        if (driver->crew.failure || (status->code != DTF_FAILED && status->code != DTF_NOT_FOUND))
            return status;
        dtf_run_note(driver->run, "passing over the damaged checkpoint %s: %s", label, status->message);
        dtf_status_free(status);
        DTF_PUSH(&driver->folder.damaged, entry->step);
    }
    if (entries.count)
        return dtf_fail(DTF_FAILED, "every checkpoint in %s is damaged; move them away to start afresh",
                        driver->submission->checkpoint_label);
    return DTF_OK;
}
