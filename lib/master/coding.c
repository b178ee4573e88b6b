// The coding that a run's data is bound by, and the one that it stores with the model.
#include "master/driver.h"

#include "base/json.h"
#include "data/coding.h"

static json_t *coding_of(const dtf_checkpoint *checkpoint) {
    return dtf_coding_or_first_release(json_object_get(checkpoint->facts, "coding"));
}

// The data is opened before a checkpoint is chosen, so this is a guess, which dtf_confirm_coding checks.
static json_t *expected_coding(const dtf_driver *driver) {
    DTF_CLEANUP(dtf_checkpoint_entries_free) dtf_checkpoint_entries entries = {0};
    if (driver->submission->checkpoint_dir)
        dtf_status_free(dtf_checkpoint_list(driver->submission->checkpoint_dir, &entries));
    dtf_checkpoint *newest = NULL;
    for (size_t i = 0; i < entries.count && !newest; i++)
        dtf_status_free(dtf_checkpoint_open(entries.items[i].path, &newest));
    json_t *coding = newest ? coding_of(newest) : json_incref(driver->submission->coding);
    dtf_checkpoint_close(newest);
    return coding ? coding : dtf_coding_with_entries(NULL, NULL);
}

dtf_status dtf_choose_coding(dtf_driver *driver) {
    if (!driver->given_coding)
        driver->given_coding = expected_coding(driver);
    return dtf_context(dtf_coding_check(driver->given_coding), "the model's stored coding");
}

static json_t *entries_of(const dtf_driver *driver, dtf_split split) {
    return driver->splits[split].data ? driver->splits[split].data->coding : NULL;
}

json_t *dtf_model_coding(const dtf_driver *driver) {
    return dtf_coding_with_entries(driver->given_coding, driver->training ? entries_of(driver, DTF_TRAIN_SPLIT) : NULL);
}

json_t *dtf_prediction_coding(const dtf_driver *driver) {
    json_auto_t *read = dtf_coding_with_entries(NULL, entries_of(driver, DTF_EVAL_SPLIT));
    return dtf_coding_with_entries(read, json_object_get(driver->given_coding, "placeholders"));
}

json_t *dtf_coded_requests(const dtf_driver *driver, dtf_split split) {
    json_auto_t *coding = split == DTF_TRAIN_SPLIT ? json_incref(driver->given_coding) : dtf_model_coding(driver);
    json_t *requests = json_array(), *request;
    size_t i;
    json_array_foreach (driver->program->splits[split].requests, i, request) {
        json_t *coded = json_copy(request);
        json_object_set_new(coded, "source",
                            dtf_source_with_coding(json_object_get(request, "source"),
                                                   dtf_json_string_at(request, "placeholder"), coding));
        json_array_append_new(requests, coded);
    }
    return requests;
}

dtf_status dtf_confirm_coding(dtf_driver *driver, const dtf_checkpoint *checkpoint) {
    json_auto_t *stored = coding_of(checkpoint), *own = dtf_model_coding(driver);
    if (json_equal(stored, driver->given_coding) || json_equal(stored, own))
        return DTF_OK;
    DTF_EACH (step, &driver->folder.damaged)
        if (*step == checkpoint->step) // or the attempts would go back and forth
            return dtf_fail(DTF_FAILED, "it could not be read a moment ago");
    json_decref(driver->given_coding);
    driver->given_coding = json_incref(stored);
    for (int split = 0; split < DTF_SPLIT_COUNT; split++) {
        dtf_message_free(driver->splits[split].data);
        driver->splits[split].data = NULL;
    }
    DTF_EACH (member, &driver->crew.members)
        member->open_splits = 0;
    driver->sequel = DTF_SEQUEL_RETRY_QUIETLY;
    return dtf_fail(DTF_UNAVAILABLE, "%s has another coding than the data was opened with", checkpoint->path);
}
