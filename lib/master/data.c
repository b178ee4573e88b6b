// Has the tasks open the data, and checks that all see the same; and looks there for the cause of a NaN.
#include "master/driver.h"

#include <inttypes.h>
#include <string.h>

#include "base/json.h"
#include "data/grouping.h"

// A variable may have been spoilt long before the loss shows it, but not all of a large data set is read for that.
enum { MOST_EXAMPLES_EXAMINED = 1 << 22 };

static bool are_alike(const dtf_data_reply *one, const dtf_data_reply *other) {
    for (size_t i = 0; i < one->columns.count; i++)
        if (strcmp(one->columns.items[i].fingerprint, other->columns.items[i].fingerprint) != 0 ||
            !json_equal(one->columns.items[i].spec, other->columns.items[i].spec))
            return false;
    return true;
}

static dtf_status check_reader(dtf_driver *driver, dtf_split kind, const dtf_task_call *call) {
    dtf_split_facts *facts = &driver->splits[kind];
    const dtf_data_reply *data = call->reply;
    const char *reader = dtf_crew_member(&driver->crew, call->member)->name;
    size_t columns = driver->program->splits[kind].columns.count;
    if (data->columns.count != columns || (facts->data && facts->data->columns.count != columns))
        return dtf_fail(DTF_FAILED, "%s has opened %zu columns of %zu", reader, data->columns.count, columns);
    if (!facts->data) {
        *facts = (dtf_split_facts){dtf_message_copy(&dtf_data_reply_type, data), call->member};
        DTF_EACH (note, &data->notes)
            dtf_run_note(driver->run, "%s", *note);
    }
    const char *first = dtf_crew_member(&driver->crew, facts->first_reader)->name;
    if (data->examples != facts->data->examples)
        return dtf_invalid("data.%s had %" PRId64 " examples on %s, but has %" PRId64
                           " on %s; every task must see the same files",
                           dtf_split_names[kind], facts->data->examples, first, data->examples, reader);
    if (!are_alike(data, facts->data))
        return dtf_invalid("data.%s has other examples on %s than it had on %s; every task must see the same files",
                           dtf_split_names[kind], reader, first);
    return DTF_OK;
}

static dtf_status settle_sizes(dtf_program_split *split, const dtf_data_reply *data, json_t *fingerprints) {
    split->examples = data->examples;
    DTF_EACH (column, &split->columns) {
        const dtf_column_summary *summary = &data->columns.items[column - split->columns.items];
        dtf_spec found;
        DTF_TRY(dtf_spec_from_json(summary->spec, &found));
        if (!dtf_shape_compatible(&found.shape, &column->shape))
            return dtf_invalid("a task has read examples of %s for \"%s\"", dtf_shape_text(&found.shape).chars,
                               column->placeholder->name);
        column->shape = found.shape;
        column->shortest_list = summary->shortest_list;
        if (fingerprints)
            json_object_set_new(fingerprints, column->placeholder->name, json_string(summary->fingerprint));
    }
    return DTF_OK;
}

static dtf_status open_split(dtf_driver *driver, dtf_split kind) {
    dtf_program_split *split = &driver->program->splits[kind];
    if (!split->requests)
        return DTF_OK;
    json_auto_t *requests = dtf_coded_requests(driver, kind);
    json_auto_t *body = dtf_data_request_write(
        &(dtf_data_request){kind, driver->submission->data_dir, driver->submission->cache_dir, requests});
    DTF_CALLS(calls);
    DTF_EACH (reader, &split->readers)
        if (!(dtf_crew_member(&driver->crew, *reader)->open_splits & 1U << kind))
            dtf_calls_add(&calls, *reader, DTF_CALL_DATA, json_incref(body));
    DTF_TRY(dtf_crew_call(&driver->crew, &calls));
    DTF_EACH (call, &calls) {
        DTF_TRY(check_reader(driver, kind, call));
        dtf_crew_member(&driver->crew, call->member)->open_splits |= 1U << kind;
    }
    if (!driver->splits[kind].data)
        return dtf_fail(DTF_FAILED, "no task reads data.%s", dtf_split_names[kind]);
    return settle_sizes(split, driver->splits[kind].data, kind == DTF_TRAIN_SPLIT ? driver->fingerprints : NULL);
}

dtf_status dtf_open_data(dtf_driver *driver) {
    DTF_TRY(dtf_choose_coding(driver));
    DTF_TRY(open_split(driver, DTF_TRAIN_SPLIT));
    DTF_TRY(open_split(driver, DTF_EVAL_SPLIT));
    return driver->training ? dtf_order_settle_target(driver) : DTF_OK;
}

int64_t dtf_example_count(const dtf_driver *driver, dtf_split split) {
    return driver->splits[split].data ? driver->splits[split].data->examples : 0;
}

// Where the batch of a step ends.
static int64_t position_after(const dtf_driver *driver, int64_t step) {
    int64_t position;
    if (!dtf_checked_mul(step, driver->program->routines.items[0].slicing.stride, &position) ||
        (double)position > DTF_MAX_COUNT / 2)
        return 0;
    return DTF_MAX(position + driver->offsets.examples, 0);
}

// To free(), or NULL.
static char *examine(dtf_driver *driver, dtf_split split, int64_t first, int64_t end) {
    const dtf_job_train *train = &driver->job->train;
    DTF_EACH (member, &driver->crew.members) {
        if (!(member->open_splits & 1U << split) || first >= end)
            continue;
        DTF_AUTO_MESSAGE dtf_examine_reply *reply = NULL;
        dtf_status_free(
            dtf_crew_call_one(&driver->crew, (int)(member - driver->crew.members.items), DTF_CALL_EXAMINE,
                              dtf_examine_request_write(&(dtf_examine_request){
                                  split, split == DTF_TRAIN_SPLIT && train->shuffle, train->seed, first, end - first}),
                              &reply));
        return reply && reply->finding ? dtf_strdup(reply->finding) : NULL;
    }
    return NULL;
}

dtf_status dtf_explain_not_finite(dtf_driver *driver, dtf_status status) {
    if (!driver->training || !driver->program)
        return status;
    int64_t step = driver->crew.failed_step ? driver->crew.failed_step : driver->step;
    int64_t first = position_after(driver, DTF_MAX(step - 1, 0)), end = position_after(driver, step);
    int64_t earlier = DTF_MIN(dtf_example_count(driver, DTF_TRAIN_SPLIT), MOST_EXAMPLES_EXAMINED);
    // The step's examples are then any of a window around its positions.
    bool grouped = driver->job->train.group_by_length;
    if (grouped) {
        first = DTF_MAX(first - DTF_MOST_GROUPED, 0);
        end += DTF_MOST_GROUPED;
    }
    DTF_AUTO_FREE char *in_step = examine(driver, DTF_TRAIN_SPLIT, first, end);
    DTF_AUTO_FREE char *before = in_step ? NULL : examine(driver, DTF_TRAIN_SPLIT, DTF_MAX(first - earlier, 0), first);
    dtf_status explained =
        in_step  ? dtf_fail(status->code, "%s; %s%s", status->message, grouped ? "" : "in that step, ", in_step)
        : before ? dtf_fail(status->code, "%s; in an earlier step, %s", status->message, before)
                 : dtf_fail(status->code, "%s; a lower learning rate may help", status->message);
    return dtf_status_first(explained, status);
}

void dtf_explain_metrics(dtf_driver *driver, json_t *metrics) {
    const char *name;
    json_t *value;
    json_object_foreach (metrics, name, value) {
        if (json_is_number(value))
            continue;
        DTF_AUTO_FREE char *finding = examine(driver, DTF_EVAL_SPLIT, 0, dtf_example_count(driver, DTF_EVAL_SPLIT));
        if (finding)
            dtf_run_note(driver->run, "the evaluation's \"%s\" is not finite; %s", name, finding);
        return;
    }
}
