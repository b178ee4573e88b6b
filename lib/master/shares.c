// Which of a run's variables and slots each task has.
#include "master/driver.h"

#include "protocol/ranges.h"

dtf_shares dtf_shares_of(const dtf_driver *driver, dtf_stored_filter *filter) {
    const dtf_program *program = driver->program;
    dtf_shares shares = {0};
    for (dtf_stored_ref ref = {0}; ref.task < (int)program->topology->tasks.count; ref.task++) {
        json_auto_t *tensors = json_array();
        for (ref.index = 0; ref.index < (int)program->tasks[ref.task].stored.count; ref.index++)
            if (dtf_stored_is_state(dtf_program_stored(program, ref)) && filter(driver, ref))
                dtf_ranges_add(tensors, (size_t)ref.index);
        if (json_array_size(tensors))
            DTF_PUSH(&shares, (dtf_share){ref.task, json_incref(tensors)});
    }
    return shares;
}

void dtf_shares_free(dtf_shares *shares) {
    DTF_EACH (share, shares)
        json_decref(share->tensors);
    free(shares->items);
}

void dtf_calls_for_shares(const dtf_driver *driver, dtf_stored_filter *filter, dtf_verb verb, dtf_calls *calls) {
    DTF_SHARES shares = dtf_shares_of(driver, filter);
    DTF_EACH (share, &shares)
        dtf_calls_add(calls, share->task, verb,
                      dtf_tensors_request_write(&(dtf_tensors_request){driver->crew.generation, share->tensors}));
}
