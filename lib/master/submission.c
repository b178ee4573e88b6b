#include "master/submission.h"

#include <ctype.h>
#include <string.h>

#include "base/fields.h"

enum { MAX_RUN_ID = 64 };

#define FIELD(member, kind) DTF_FIELD(dtf_submission, member, kind)
#define MAX_COUNT 4e18
#define MAX_SECONDS 1e9

static const dtf_field fields[] = {
    {FIELD(run, STRING), .required = true},
    {FIELD(graph, JSON), .required = true},
    {FIELD(graph_name, STRING)},
    {FIELD(action, CHOICE), .choices = dtf_action_names},
    {FIELD(resume, BOOL)},
    {FIELD(step, INT), .max = MAX_COUNT},
    {FIELD(fetch, JSON)},
    {FIELD(targets, JSON)},
    {FIELD(feeds, JSON)},
    {FIELD(repeat, INT), .fallback = 1, .min = 1, .max = MAX_COUNT},
    {FIELD(predict, JSON)},
    {FIELD(input, STRING)},
    {FIELD(data_dir, STRING)},
    {FIELD(cache_dir, STRING)},
    {FIELD(checkpoint_dir, STRING)},
    {FIELD(checkpoint_label, STRING)},
    {FIELD(checkpoint_steps, INT), .max = MAX_COUNT},
    {FIELD(checkpoint_seconds, REAL), .max = MAX_SECONDS},
    {FIELD(keep, INT), .max = MAX_COUNT},
    {.name = "continue", .offset = offsetof(dtf_submission, continues), .kind = DTF_FIELD_BOOL},
    {FIELD(init, STRING)},
    {FIELD(export, BOOL)},
    {FIELD(log_every, INT), .fallback = 100, .max = MAX_COUNT},
    {FIELD(summarize, BOOL)},
    {FIELD(logdir, STRING)},
    {FIELD(trace_first, INT), .max = MAX_COUNT / 4},
    {FIELD(trace_steps, INT), .max = MAX_COUNT / 4},
    {FIELD(timeout, REAL), .fallback = 60, .max = MAX_SECONDS},
    {FIELD(detach, BOOL)},
    {0},
};

// It becomes part of routes and of folder names.
static dtf_status check_id(const char *id) {
    size_t length = 0;
    while (isalnum((unsigned char)id[length]) || id[length] == '-' || id[length] == '_')
        length++;
    if (id[length] || length == 0 || length > MAX_RUN_ID)
        return dtf_invalid("a run's id is 1 to %d letters, digits, '-' and '_'", MAX_RUN_ID);
    return DTF_OK;
}

static dtf_status check_names(const char *key, const json_t *names) {
    bool fine = !names || json_is_array(names);
    for (size_t i = 0; i < json_array_size(names); i++)
        fine = fine && json_is_string(json_array_get(names, i));
    return fine ? DTF_OK : dtf_invalid("\"%s\" must be a list of node names", key);
}

dtf_status dtf_submission_parse(json_t *body, dtf_submission *submission) {
    *submission = (dtf_submission){0};
    DTF_TRY(dtf_fields_parse(fields, body, submission));
    DTF_TRY(check_id(submission->run));
    DTF_TRY(check_names("fetch", submission->fetch));
    DTF_TRY(check_names("targets", submission->targets));
    DTF_TRY(check_names("predict", submission->predict));
    if (submission->feeds && !json_is_object(submission->feeds))
        return dtf_invalid("\"feeds\" must be an object of names and specs");
    if (submission->action == DTF_ACTION_PREDICT && !json_array_size(submission->predict))
        return dtf_invalid("a prediction needs \"predict\", a list of node names");
    if (!submission->graph_name)
        submission->graph_name = "the graph";
    if (!submission->checkpoint_label)
        submission->checkpoint_label = submission->checkpoint_dir;
    submission->body = json_incref(body);
    return DTF_OK;
}
