// Which of a run's variables and slots each task has.
#include "master/driver.h"

#include <string.h>

#include "protocol/ranges.h"

static dtf_shares shares_of(const dtf_driver *driver, dtf_stored_filter *filter, bool any_role) {
    const dtf_program *program = driver->program;
    dtf_shares shares = {0};
    for (dtf_stored_ref ref = {0}; ref.task < (int)program->topology->tasks.count; ref.task++) {
        json_auto_t *tensors = json_array();
        for (ref.index = 0; ref.index < (int)program->tasks[ref.task].stored.count; ref.index++)
            if ((any_role || dtf_stored_is_state(dtf_program_stored(program, ref))) && filter(driver, ref))
                dtf_ranges_add(tensors, (size_t)ref.index);
        if (json_array_size(tensors))
            DTF_PUSH(&shares, (dtf_share){ref.task, json_incref(tensors)});
    }
    return shares;
}

dtf_shares dtf_shares_of(const dtf_driver *driver, dtf_stored_filter *filter) {
    return shares_of(driver, filter, false);
}

dtf_shares dtf_shares_of_any_role(const dtf_driver *driver, dtf_stored_filter *filter) {
    return shares_of(driver, filter, true);
}

void dtf_shares_free(dtf_shares *shares) {
    DTF_EACH (share, shares)
        json_decref(share->tensors);
    free(shares->items);
}

bool dtf_is_exported(const dtf_driver *driver, dtf_stored_ref ref) {
    const dtf_stored *stored = dtf_program_stored(driver->program, ref);
    return !driver->program->tasks[ref.task].is_copy && dtf_stored_is_state(stored) &&
           (stored->role == DTF_STORED_VARIABLE || driver->submission->export_slots ||
            strcmp(stored->slot, "ema") == 0);
}

static bool is_marked(const dtf_driver *driver, int task) {
    const dtf_halt_reply *halted = driver->standings.items[task].halted;
    return (halted && halted->notes) || (driver->notes && driver->notes->generation == driver->crew.generation);
}

dtf_status dtf_shares_unmark(dtf_driver *driver, const dtf_shares *overwritten) {
    DTF_CALLS(calls);
    DTF_EACH (share, overwritten)
        if (is_marked(driver, share->task))
            dtf_calls_add(&calls, share->task, DTF_CALL_MARK,
                          dtf_mark_request_write(&(dtf_mark_request){driver->crew.generation, NULL, -1}));
    return dtf_crew_call(&driver->crew, &calls);
}

void dtf_calls_for_shares(const dtf_driver *driver, dtf_stored_filter *filter, dtf_verb verb, dtf_calls *calls) {
    DTF_SHARES shares = dtf_shares_of(driver, filter);
    DTF_EACH (share, &shares)
        dtf_calls_add(calls, share->task, verb,
                      dtf_tensors_request_write(&(dtf_tensors_request){driver->crew.generation, share->tensors}));
}
