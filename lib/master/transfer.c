// Tensors that travel between the client and the tasks. The master says where they lie, and never sees their bytes.
#include "master/driver.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/json.h"

typedef struct {
    json_t *tensors;
    json_t *by_name; // the same objects
} listing;

static listing new_listing(void) {
    return (listing){json_array(), json_object()};
}

static json_t *add_tensor(listing *list, const dtf_stored *stored, const dtf_spec *whole) {
    json_t *tensor = json_pack("{s:s, s:s, s:s, s:o, s:[]}", "name", stored->name, "variable", stored->variable, "slot",
                               stored->slot, "whole", dtf_spec_to_json(whole), "pieces");
    json_array_append_new(list->tensors, tensor);
    json_object_set(list->by_name, stored->name, tensor);
    return tensor;
}

static void add_piece(const dtf_driver *driver, json_t *tensor, dtf_stored_ref ref, int64_t first_row, int64_t rows) {
    const dtf_stored *stored = dtf_program_stored(driver->program, ref);
    const dtf_member *member = dtf_crew_member(&driver->crew, ref.task);
    json_t *pieces = json_object_get(tensor, "pieces");
    size_t place = json_array_size(pieces);
    while (place > 0 && dtf_json_int_at(json_array_get(pieces, place - 1), "first_row") > first_row)
        place--;
    json_array_insert_new(pieces, place,
                          json_pack("{s:s, s:s, s:s, s:s, s:I, s:I}", "task", member->name, "address", member->address,
                                    "container", stored->container, "key", stored->key, "first_row",
                                    (json_int_t)first_row, "rows", (json_int_t)rows));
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
        double silence = dtf_run_client_silence(driver->run);
        if (driver->submission->detach && silence > fmax(driver->submission->timeout, 1))
            return dtf_fail(DTF_FAILED, "the run needs a client for its files, and has had none for %s",
                            dtf_duration_text(silence).chars);
        dtf_crew_pump(crew, INFINITY);
    }
    return reply;
}

// Takes the listing.
static dtf_status transfer(dtf_driver *driver, const char *purpose, listing *list) {
    json_decref(list->by_name);
    dtf_run_request(driver->run, json_pack("{s:s, s:s, s:I, s:o}", "event", "_transfer", "purpose", purpose, "step",
                                           (json_int_t)driver->step, "tensors", list->tensors));
    return await_reply(driver);
}

static listing list_stored(const dtf_driver *driver, dtf_stored_filter *filter, bool state) {
    const dtf_program *program = driver->program;
    listing list = new_listing();
    for (dtf_stored_ref ref = {0}; ref.task < (int)program->topology->tasks.count; ref.task++)
        for (ref.index = 0; ref.index < (int)program->tasks[ref.task].stored.count; ref.index++) {
            const dtf_stored *stored = dtf_program_stored(program, ref);
            if (dtf_stored_is_state(stored) != state || !filter(driver, ref))
                continue;
            json_t *tensor = json_object_get(list.by_name, stored->name);
            add_piece(driver, tensor ? tensor : add_tensor(&list, stored, &stored->whole), ref, stored->first_row,
                      dtf_spec_rows(&stored->spec));
        }
    return list;
}

dtf_status dtf_transfer_init(dtf_driver *driver, dtf_stored_filter *filter) {
    listing list = list_stored(driver, filter, true);
    return transfer(driver, "init", &list);
}

static bool is_feed(const dtf_driver *driver, dtf_stored_ref ref) {
    return dtf_program_stored(driver->program, ref)->role == DTF_STORED_FEED;
}

dtf_status dtf_transfer_feeds(dtf_driver *driver) {
    if (json_object_size(driver->submission->feeds) == 0)
        return DTF_OK;
    listing list = list_stored(driver, is_feed, false);
    return transfer(driver, "feed", &list);
}

static bool is_exported(const dtf_driver *driver, dtf_stored_ref ref) {
    const dtf_stored *stored = dtf_program_stored(driver->program, ref);
    return !driver->program->tasks[ref.task].is_copy &&
           (stored->role == DTF_STORED_VARIABLE || strcmp(stored->slot, "ema") == 0);
}

dtf_status dtf_transfer_export(dtf_driver *driver) {
    listing list = list_stored(driver, is_exported, true);
    return transfer(driver, "export", &list);
}

dtf_status dtf_transfer_fetches(dtf_driver *driver) {
    listing list = new_listing();
    DTF_EACH (ref, &driver->program->results) {
        const dtf_stored *stored = dtf_program_stored(driver->program, *ref);
        add_piece(driver, add_tensor(&list, stored, &stored->spec), *ref, 0, dtf_spec_rows(&stored->spec));
    }
    return transfer(driver, "fetch", &list);
}

dtf_status dtf_transfer_prediction(dtf_driver *driver, int64_t first_example, int64_t examples) {
    int64_t rows = driver->program->predict.rows_per_example;
    listing list = new_listing();
    DTF_EACH (ref, &driver->program->results) {
        const dtf_stored *stored = dtf_program_stored(driver->program, *ref);
        dtf_spec whole = stored->spec;
        whole.shape.dims[0] = driver->splits[DTF_EVAL_SPLIT].examples * rows;
        add_piece(driver, add_tensor(&list, stored, &whole), *ref, first_example * rows, examples * rows);
    }
    return transfer(driver, "predict", &list);
}
