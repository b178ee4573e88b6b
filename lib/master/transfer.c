// Tensors that travel between the client and the tasks. The master says where they lie, and never sees their bytes.
#include "master/driver.h"

#include <math.h>

#include "base/clock.h"
#include "base/json.h"

static void free_listing(dtf_transfer_event *listing) {
    DTF_EACH (tensor, &listing->tensors) {
        json_decref(tensor->whole);
        json_decref(tensor->table);
        free(tensor->pieces.items);
    }
    free(listing->tensors.items);
}

#define LISTING DTF_CLEANUP(free_listing) dtf_transfer_event

static dtf_listed_tensor *add_tensor(dtf_transfer_event *listing, const dtf_stored *stored, const dtf_spec *whole) {
    DTF_PUSH(&listing->tensors,
             (dtf_listed_tensor){stored->name, stored->variable, stored->slot, .whole = dtf_spec_to_json(whole),
                                 .table = dtf_stored_is_table(stored) ? dtf_keyed_form_to_json(&stored->table) : NULL});
    return &listing->tensors.items[listing->tensors.count - 1];
}

static void add_piece(const dtf_driver *driver, dtf_listed_tensor *tensor, dtf_stored_ref ref, int64_t first_row,
                      int64_t rows) {
    const dtf_stored *stored = dtf_program_stored(driver->program, ref);
    const dtf_member *member = dtf_crew_member(&driver->crew, ref.task);
    dtf_listed_piece piece = {member->name, member->address, stored->container, stored->key, first_row, rows};
    DTF_PUSH(&tensor->pieces, piece);
    size_t place = tensor->pieces.count - 1;
    for (; place > 0 && tensor->pieces.items[place - 1].first_row > first_row; place--)
        tensor->pieces.items[place] = tensor->pieces.items[place - 1];
    tensor->pieces.items[place] = piece;
}

static dtf_status await_reply(dtf_driver *driver) {
    dtf_crew *crew = &driver->crew;
    dtf_status reply;
    // Even after a loss, since the client must not write into the next attempt's variables.
    while (!dtf_run_take_reply(driver->run, &reply)) {
        dtf_status status = dtf_crew_check(crew);
        if (status && status->code != DTF_UNAVAILABLE)
            return status;
        dtf_status_free(status);
        if (dtf_run_signals(driver->run) & (DTF_SIGNAL_EXPIRE | DTF_SIGNAL_LEAVE) &&
            !dtf_run_client_is_connected(driver->run))
            return dtf_fail(DTF_CANCELLED, "the run's client is gone");
        double silence = dtf_run_client_silence(driver->run);
        if (driver->submission->detach && silence > fmax(driver->submission->timeout, 1))
            return dtf_fail(DTF_FAILED, "the run needs a client for its files, and has had none for %s",
                            dtf_duration_text(silence).chars);
        dtf_crew_pump(crew, INFINITY);
    }
    return reply;
}

static dtf_status transfer(dtf_driver *driver, dtf_transfer_purpose purpose, dtf_transfer_event *listing) {
    listing->purpose = purpose;
    bool of_best = purpose == DTF_TRANSFER_EXPORT && driver->training && driver->best.metric && driver->best.step >= 0;
    listing->step = of_best ? driver->best.step : driver->step;
    listing->head_start = driver->offsets.head_start;
    json_auto_t *coding = purpose == DTF_TRANSFER_EXPORT ? dtf_model_coding(driver) : NULL;
    if (purpose == DTF_TRANSFER_PREDICT && driver->parts_done == 0)
        coding = dtf_prediction_coding(driver);
    listing->coding = coding;
    dtf_run_request(driver->run, listing);
    return await_reply(driver);
}

static dtf_transfer_event list_stored(const dtf_driver *driver, dtf_stored_filter *filter, bool state_only) {
    const dtf_program *program = driver->program;
    dtf_transfer_event listing = {0};
    json_auto_t *places = json_object(); // in the listing, by name
    for (dtf_stored_ref ref = {0}; ref.task < (int)program->topology->tasks.count; ref.task++)
        for (ref.index = 0; ref.index < (int)program->tasks[ref.task].stored.count; ref.index++) {
            const dtf_stored *stored = dtf_program_stored(program, ref);
            if ((state_only && !dtf_stored_is_state(stored)) || !filter(driver, ref))
                continue;
            const json_t *place = json_object_get(places, stored->name);
            if (!place)
                json_object_set_new(places, stored->name, json_integer((json_int_t)listing.tensors.count));
            add_piece(driver,
                      place ? &listing.tensors.items[json_integer_value(place)]
                            : add_tensor(&listing, stored, &stored->whole),
                      ref, dtf_stored_is_table(stored) ? stored->table.part : stored->first_row,
                      dtf_spec_rows(&stored->spec));
        }
    return listing;
}

dtf_status dtf_transfer_init(dtf_driver *driver, dtf_stored_filter *filter) {
    LISTING list = list_stored(driver, filter, true);
    return transfer(driver, DTF_TRANSFER_INIT, &list);
}

static bool is_feed(const dtf_driver *driver, dtf_stored_ref ref) {
    return dtf_program_stored(driver->program, ref)->role == DTF_STORED_FEED;
}

dtf_status dtf_transfer_feeds(dtf_driver *driver) {
    if (json_object_size(driver->submission->feeds) == 0)
        return DTF_OK;
    LISTING list = list_stored(driver, is_feed, false);
    return transfer(driver, DTF_TRANSFER_FEED, &list);
}

dtf_status dtf_transfer_export(dtf_driver *driver) {
    LISTING list = list_stored(driver, dtf_is_exported, true);
    return transfer(driver, DTF_TRANSFER_EXPORT, &list);
}

// What is frozen has no copy.
static bool is_of_best_model(const dtf_driver *driver, dtf_stored_ref ref) {
    const dtf_stored *stored = dtf_program_stored(driver->program, ref);
    return stored->frozen ? dtf_is_exported(driver, ref)
                          : stored->role == DTF_STORED_BEST && !driver->program->tasks[ref.task].is_copy;
}

dtf_status dtf_transfer_export_best_copies(dtf_driver *driver) {
    LISTING list = list_stored(driver, is_of_best_model, false);
    return transfer(driver, DTF_TRANSFER_EXPORT, &list);
}

dtf_status dtf_transfer_fetches(dtf_driver *driver) {
    LISTING list = {.parts = driver->parts_done + 1};
    DTF_EACH (ref, &driver->program->results) {
        const dtf_stored *stored = dtf_program_stored(driver->program, *ref);
        add_piece(driver, add_tensor(&list, stored, &stored->spec), *ref, 0, dtf_spec_rows(&stored->spec));
    }
    return transfer(driver, DTF_TRANSFER_FETCH, &list);
}

dtf_status dtf_transfer_prediction(dtf_driver *driver, int64_t until_batch) {
    int64_t batch = driver->program->eval_batch_size, all = dtf_example_count(driver, DTF_EVAL_SPLIT);
    int64_t first_example = driver->parts_done * batch, examples = DTF_MIN(until_batch * batch, all) - first_example;
    int64_t rows = driver->program->predict.rows_per_example;
    LISTING list = {.parts = until_batch};
    DTF_EACH (ref, &driver->program->results) {
        const dtf_stored *stored = dtf_program_stored(driver->program, *ref);
        dtf_spec whole = stored->spec;
        whole.shape.dims[0] = all * rows;
        add_piece(driver, add_tensor(&list, stored, &whole), *ref, first_example * rows, examples * rows);
    }
    return transfer(driver, DTF_TRANSFER_PREDICT, &list);
}
