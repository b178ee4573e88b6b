// Choosing the checkpoint that a run goes on from, checking that it fits, and having the tasks read it.
#include "master/driver.h"

#include <string.h>
#include <unistd.h>

#include "front/grown.h"
#include "ops/variable.h"
#include "protocol/ranges.h"

enum { DIFFERENCES_SHOWN = 5 };

typedef struct {
    dtf_text text;
    json_t *named;
    bool beyond_slots;
    size_t grown; // looked-up variables that have been given more rows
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

static void add_misfit(differences *found, const dtf_stored *stored, const dtf_checkpoint *checkpoint) {
    const dtf_checkpoint_tensor *tensor = dtf_checkpoint_find(checkpoint, stored->name);
    const dtf_saved_table *table = dtf_checkpoint_table(checkpoint, stored->name);
    DTF_AUTO_FREE char *is = dtf_stored_text(stored);
    DTF_AUTO_FREE char *was = table    ? dtf_keyed_form_text(&table->form)
                              : tensor ? dtf_strdup(dtf_spec_text(&tensor->spec).chars)
                                       : NULL;
    found->beyond_slots |= was || strcmp(stored->name, stored->variable) == 0;
    if (was)
        add_difference(found, stored->name, "is %s in the checkpoint but %s in the graph", was, is);
    else
        add_difference(found, stored->name, "is not in the checkpoint");
}

static void compare_slots(const dtf_stored *stored, const dtf_saved_table *saved, differences *found) {
    for (int i = 0; i < stored->table.slot_count; i++) {
        DTF_AUTO_FREE char *name = dtf_format("%s/%s", stored->name, stored->table.slots[i].name);
        if (dtf_keyed_column(&saved->form, stored->table.slots[i].name) < 0)
            add_difference(found, name, "is not in the checkpoint");
    }
}

static void compare_tensor(const dtf_driver *driver, const dtf_checkpoint *checkpoint, const dtf_stored *stored,
                           differences *found) {
    if (json_object_get(found->named, stored->variable))
        return; // its slots differ as it does
    const dtf_saved_table *table = dtf_checkpoint_table(checkpoint, stored->name);
    const dtf_checkpoint_tensor *saved =
        dtf_stored_is_table(stored) ? NULL : dtf_checkpoint_find(checkpoint, stored->name);
    bool grown = saved && dtf_job_variable_has_grown(driver->job, stored->variable, &saved->spec, &stored->whole);
    if (table && table->form.dim == stored->table.dim) {
        compare_slots(stored, table, found);
    } else if (grown ? !driver->submission->continues
                     : !saved || saved->spec.dtype != stored->whole.dtype ||
                           !dtf_shape_equal(&saved->spec.shape, &stored->whole.shape)) {
        add_misfit(found, stored, checkpoint);
        found->grown += grown;
    }
}

// Training on would drop it from the folder for good.
static void check_still_used(const dtf_driver *driver, const char *variable, differences *found) {
    const dtf_node *node = dtf_graph_find(driver->job->graph, variable);
    if (!driver->training || (node && dtf_is_variable(node)))
        return;
    add_difference(found, variable, "is in the checkpoint but not in the graph");
    found->beyond_slots = true;
}

static dtf_status check_same_model(const dtf_driver *driver, const dtf_checkpoint *checkpoint, const char *label,
                                   const dtf_shares *shares) {
    json_auto_t *named = json_object();
    differences found = {.named = named};
    DTF_EACH (share, shares) {
        const dtf_stored_list *stored = &driver->program->tasks[share->task].stored;
        DTF_AUTO_FREE dtf_indexes indexes = {0};
        DTF_TRY(dtf_ranges_read(share->tensors, stored->count, &indexes));
        DTF_EACH (index, &indexes)
            compare_tensor(driver, checkpoint, &stored->items[*index], &found);
    }
    for (size_t i = 0; i < checkpoint->tensor_count; i++)
        check_still_used(driver, checkpoint->tensors[i].variable, &found);
    DTF_EACH (table, &checkpoint->tables)
        check_still_used(driver, table->name, &found);
    if (json_object_size(named) > DIFFERENCES_SHOWN)
        dtf_text_printf(&found.text, "; and %zu more", json_object_size(named) - DIFFERENCES_SHOWN);
    DTF_AUTO_FREE char *text = found.text.chars;
    if (text && found.grown == json_object_size(named))
        return dtf_invalid("%s has fewer rows than the graph: %s. To keep those and start the new ones from the "
                           "initializer, %sgive it as --init%s",
                           label, text, driver->training ? "add --continue, or " : "",
                           driver->training ? ", with a new --checkpoint-dir" : "");
    if (text && !found.beyond_slots)
        return dtf_invalid(
            "%s was trained with another optimizer, or with other variables frozen: %s. To go on from its "
            "variables, give it as --init, with a new --checkpoint-dir",
            label, text);
    return text ? dtf_invalid("%s is a checkpoint of another model: %s", label, text) : DTF_OK;
}

static dtf_status call_readers(dtf_driver *driver, const dtf_shares *shares, const dtf_checkpoint *checkpoint) {
    DTF_CALLS(calls);
    DTF_EACH (share, shares)
        dtf_calls_add(&calls, share->task, DTF_CALL_RESTORE,
                      dtf_restore_request_write(&(dtf_restore_request){driver->crew.generation, share->tensors,
                                                                       checkpoint->path, checkpoint->checksum}));
    return dtf_crew_call(&driver->crew, &calls);
}

static dtf_status restore_from(dtf_driver *driver, dtf_stored_filter *filter, const dtf_checkpoint *checkpoint) {
    DTF_AUTO_FREE char *label = dtf_checkpoints_label(driver, checkpoint->path);
    DTF_SHARES shares = dtf_shares_of(driver, filter);
    DTF_TRY(check_same_model(driver, checkpoint, label, &shares));
    DTF_TRY(dtf_confirm_coding(driver, checkpoint));
    dtf_offsets offsets = {.head_start = {checkpoint->order.global_step, checkpoint->order.adam_count}};
    if (driver->training)
        DTF_TRY(dtf_order_go_on(driver, checkpoint, label, &offsets));
    DTF_TRY(call_readers(driver, &shares, checkpoint));
    if (dtf_driver_has_started(driver) || driver->submission->resume)
        dtf_run_note(driver->run, "going back to the checkpoint %s", label);
    dtf_driver_set_origin(driver, &(dtf_origin){DTF_FROM_CHECKPOINT, label, checkpoint->checksum, checkpoint->step});
    driver->offsets = offsets;
    driver->step = driver->folder.saved_step = checkpoint->step;
    if (dtf_order_is_shared(driver, checkpoint)) // on other data the patience begins anew, and so must the best
        dtf_best_go_on(driver, &checkpoint->best);
    return DTF_OK;
}

// A run that only reads keeps its checkpoint open, and so from being pruned, in case it must read it again.
static dtf_status restore_path(dtf_driver *driver, dtf_stored_filter *filter, const char *path, const char *checksum) {
    dtf_checkpoint *checkpoint = NULL;
    DTF_TRY(dtf_checkpoint_open(path, &checkpoint));
    dtf_status status = checksum && strcmp(checksum, checkpoint->checksum) != 0
                            ? dtf_fail(DTF_NOT_FOUND, "another has taken its place")
                            : restore_from(driver, filter, checkpoint);
    bool keeps = !status && !driver->training;
    dtf_checkpoint_close(keeps ? driver->folder.in_use : checkpoint);
    driver->folder.in_use = keeps ? checkpoint : driver->folder.in_use;
    return status;
}

static bool is_about_the_checkpoint(const dtf_driver *driver, dtf_status status) {
    return !driver->crew.failure && (status->code == DTF_FAILED || status->code == DTF_NOT_FOUND);
}

static dtf_status restore_origin(dtf_driver *driver, dtf_stored_filter *filter) {
    DTF_AUTO_MESSAGE dtf_origin *origin = dtf_message_copy(&dtf_origin_type, driver->origin);
    DTF_AUTO_FREE char *path = dtf_checkpoint_path(driver->submission->checkpoint_dir, origin->step);
    dtf_status status = restore_path(driver, filter, path, origin->checksum);
    if (!status || !is_about_the_checkpoint(driver, status))
        return status;
    status->code = DTF_UNAVAILABLE;
    return dtf_driver_give_up(
        driver, dtf_context(status, "the run began with %s and must end with it, but cannot read it again",
                            origin->checkpoint));
}

// As the newest checkpoint that opens has it; without a step if that has none by this graph's eval.best.
static dtf_best find_best(const dtf_driver *driver) {
    const dtf_job_best *wish = &driver->job->eval.best;
    dtf_best best = {wish->metric, wish->maximizes, .step = -1};
    DTF_CLEANUP(dtf_checkpoint_entries_free) dtf_checkpoint_entries entries = {0};
    dtf_status_free(dtf_checkpoint_list(driver->submission->checkpoint_dir, &entries));
    dtf_checkpoint *newest = NULL;
    for (size_t i = 0; i < entries.count && !newest; i++)
        dtf_status_free(dtf_checkpoint_open(entries.items[i].path, &newest));
    if (newest && dtf_best_has_same_aim(&best, &newest->best)) {
        best.step = newest->best.step;
        best.value = newest->best.value;
    }
    dtf_checkpoint_close(newest);
    return best;
}

static dtf_status restore_best(dtf_driver *driver, dtf_stored_filter *filter, const dtf_best *best) {
    static const char way_out[] = "--set eval.best=null takes the newest";
    DTF_AUTO_FREE char *path = dtf_checkpoint_path(driver->submission->checkpoint_dir, best->step);
    DTF_AUTO_FREE char *label = dtf_checkpoints_label(driver, path);
    dtf_status status = restore_path(driver, filter, path, NULL);
    if (!status)
        dtf_run_note(driver->run, "using the best checkpoint, %s, where \"%s\" was %.5g; %s", label, best->metric,
                     best->value, way_out);
    if (!status || !is_about_the_checkpoint(driver, status))
        return status;
    if (find_best(driver).step == best->step)
        return dtf_status_first(
            dtf_fail(DTF_FAILED, "cannot read the best checkpoint, %s: %s; %s", label, status->message, way_out),
            status);
    status->code = DTF_UNAVAILABLE; // a trainer has found a better one
    driver->sequel = DTF_SEQUEL_RETRY_QUIETLY;
    return status;
}

dtf_status dtf_restore(dtf_driver *driver, dtf_stored_filter *filter) {
    if (!driver->training && driver->origin && driver->origin->from == DTF_FROM_CHECKPOINT &&
        dtf_driver_origin_is_told(driver))
        return restore_origin(driver, filter);
    if (!driver->training && driver->job->eval.best.metric && !driver->submission->newest) {
        dtf_best best = find_best(driver);
        if (best.step >= 0)
            return restore_best(driver, filter, &best);
        dtf_run_note(driver->run, "%s has no best checkpoint by \"%s\", so the newest is used",
                     driver->submission->checkpoint_label, best.metric);
    }
    DTF_CLEANUP(dtf_checkpoint_entries_free) dtf_checkpoint_entries entries = {0};
    DTF_TRY(dtf_checkpoint_list(driver->submission->checkpoint_dir, &entries));
    DTF_EACH (entry, &entries) {
        dtf_status status = restore_path(driver, filter, entry->path, NULL);
        if (!status || !is_about_the_checkpoint(driver, status))
            return status;
        if (status->code == DTF_NOT_FOUND || access(entry->path, F_OK) != 0) { // a trainer has pruned it
            status->code = DTF_UNAVAILABLE;
            driver->sequel = DTF_SEQUEL_RETRY_QUIETLY;
            return status;
        }
        DTF_AUTO_FREE char *label = dtf_checkpoints_label(driver, entry->path);
        dtf_run_note(driver->run, "passing over the damaged checkpoint %s: %s", label, status->message);
        dtf_status_free(status);
        DTF_PUSH(&driver->folder.damaged, entry->step);
    }
    if (entries.count == 0)
        return dtf_fail(DTF_UNAVAILABLE, "%s no longer has a checkpoint", driver->submission->checkpoint_label);
    return dtf_fail(DTF_FAILED, "every checkpoint in %s is damaged; move them away to start afresh",
                    driver->submission->checkpoint_label);
}

dtf_status dtf_restore_for_export(dtf_driver *driver, int64_t step) {
    DTF_AUTO_FREE char *path = dtf_checkpoint_path(driver->submission->checkpoint_dir, step);
    dtf_checkpoint *checkpoint = NULL;
    DTF_TRY(dtf_checkpoint_open(path, &checkpoint));
    DTF_SHARES shares = dtf_shares_of(driver, dtf_is_exported);
    dtf_status status = dtf_shares_unmark(driver, &shares);
    if (!status)
        status = call_readers(driver, &shares, checkpoint);
    dtf_checkpoint_close(checkpoint);
    return status;
}

dtf_status dtf_restore_order(dtf_driver *driver) {
    dtf_checkpoint *checkpoint = NULL;
    if (driver->training && dtf_checkpoints_exist(driver))
        dtf_status_free(dtf_checkpoint_open(driver->submission->checkpoint_dir, &checkpoint));
    if (!checkpoint)
        return DTF_OK;
    DTF_AUTO_FREE char *label = dtf_checkpoints_label(driver, checkpoint->path);
    dtf_status status = dtf_order_go_on(driver, checkpoint, label, &driver->offsets);
    dtf_checkpoint_close(checkpoint);
    return status;
}
