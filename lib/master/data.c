// Has the tasks open the data, and checks that all see the same.
#include "master/driver.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/json.h"

static dtf_status check_reader(dtf_driver *driver, dtf_split kind, const dtf_task_call *call) {
    dtf_split_facts *facts = &driver->splits[kind];
    int64_t examples = dtf_json_int_at(call->reply, "examples");
    const char *fingerprint = dtf_json_string_at(call->reply, "fingerprint");
    if (!facts->fingerprint) {
        *facts = (dtf_split_facts){examples, dtf_strdup(fingerprint),
                                   json_incref(json_object_get(call->reply, "shapes")), call->member};
        const json_t *notes = json_object_get(call->reply, "notes");
        for (size_t i = 0; i < json_array_size(notes); i++)
            if (json_is_string(json_array_get(notes, i)))
                dtf_run_note(driver->crew.run, "%s", json_string_value(json_array_get(notes, i)));
    }
    const char *first = dtf_crew_member(&driver->crew, facts->first_reader)->name;
    const char *reader = dtf_crew_member(&driver->crew, call->member)->name;
    if (examples != facts->examples)
        return dtf_invalid("data.%s had %" PRId64 " examples on %s, but has %" PRId64
                           " on %s; every task must see the same files",
                           dtf_split_names[kind], facts->examples, first, examples, reader);
    if (strcmp(fingerprint, facts->fingerprint) != 0 ||
        !json_equal(json_object_get(call->reply, "shapes"), facts->shapes))
        return dtf_invalid("data.%s has other examples on %s than it had on %s; every task must see the same files",
                           dtf_split_names[kind], reader, first);
    return DTF_OK;
}

static dtf_status settle_sizes(dtf_program_split *split, const dtf_split_facts *facts) {
    split->examples = facts->examples;
    DTF_EACH (column, &split->columns) {
        json_auto_t *json =
            json_pack("{s:O?}", "shape", json_array_get(facts->shapes, (size_t)(column - split->columns.items)));
        dtf_spec found;
        DTF_TRY(dtf_spec_from_json(json, &found));
        if (!dtf_shape_compatible(&found.shape, &column->shape) || facts->examples < 1)
            return dtf_invalid("a task has read examples of %s for \"%s\"", dtf_shape_text(&found.shape).chars,
                               column->placeholder->name);
        column->shape = found.shape;
    }
    return DTF_OK;
}

static dtf_status open_split(dtf_driver *driver, dtf_split kind) {
    dtf_program_split *split = &driver->program->splits[kind];
    if (!split->requests)
        return DTF_OK;
    DTF_CALLS(calls);
    DTF_EACH (reader, &split->readers)
        if (!dtf_crew_member(&driver->crew, *reader)->has_data[kind])
            dtf_calls_add(&calls, *reader, "data",
                          json_pack("{s:s, s:s*, s:s*, s:O}", "split", dtf_split_names[kind], "data_dir",
                                    driver->submission->data_dir, "cache_dir", driver->submission->cache_dir, "columns",
                                    split->requests));
    DTF_TRY(dtf_crew_call(&driver->crew, &calls));
    DTF_EACH (call, &calls) {
        DTF_TRY(check_reader(driver, kind, call));
        dtf_crew_member(&driver->crew, call->member)->has_data[kind] = true;
    }
    return settle_sizes(split, &driver->splits[kind]);
}

static dtf_status settle_target(dtf_driver *driver) {
    const dtf_job_train *train = &driver->job->train;
    if (train->steps != DTF_NOT_GIVEN) {
        driver->target = train->steps;
        return DTF_OK;
    }
    int64_t examples = driver->splits[DTF_TRAIN_SPLIT].examples;
    if (examples == 0)
        return dtf_invalid("%s: train.epochs needs a loss that reads data; give train.steps",
                           driver->submission->graph_name);
    // A product such as 0.07 x 100 comes out a hair above the whole number that was meant.
    double steps = ceil(train->epochs * (double)examples / (double)train->batch_size * (1 - 1e-15));
    if (steps > 1e15)
        return dtf_invalid("%s: train.epochs comes to %g steps, which is too many", driver->submission->graph_name,
                           steps);
    driver->target = (int64_t)steps;
    return DTF_OK;
}

dtf_status dtf_open_data(dtf_driver *driver) {
    DTF_TRY(open_split(driver, DTF_TRAIN_SPLIT));
    DTF_TRY(open_split(driver, DTF_EVAL_SPLIT));
    return driver->training ? settle_target(driver) : DTF_OK;
}
