#include "protocol/submission.h"

#include <ctype.h>

enum { MAX_RUN_ID = 64 };

#define ARRAY .json_types = DTF_JSON(ARRAY)
#define SECONDS .max = 1e9

// clang-format off
#define DTF_THIS dtf_submission
DTF_DEFINE_MESSAGE(
    {DTF_KEY(run)}, {DTF_KEY(graph)}, {DTF_OPTIONAL(graph_name)}, {DTF_OPTIONAL(action), .choices = dtf_action_names},
    {DTF_OPTIONAL(resume)}, {DTF_OPTIONAL(step)}, {DTF_OPTIONAL(parts_done)},
    {DTF_OPTIONAL(evaluated_step), .fallback = -1}, {DTF_NESTED(origin, dtf_origin), .optional = true},
    {DTF_OPTIONAL(fetch), ARRAY}, {DTF_OPTIONAL(targets), ARRAY}, {DTF_OPTIONAL(feeds)},
    {DTF_OPTIONAL(repeat), .fallback = 1, .min = 1}, {DTF_OPTIONAL(predict), ARRAY}, {DTF_OPTIONAL(input)},
    {DTF_OPTIONAL(data_dir)}, {DTF_OPTIONAL(cache_dir)}, {DTF_OPTIONAL(checkpoint_dir)},
    {DTF_OPTIONAL(checkpoint_label)}, {DTF_OPTIONAL(checkpoint_steps)}, {DTF_OPTIONAL(checkpoint_seconds), SECONDS},
    {DTF_OPTIONAL(rolling_seconds), .fallback = 60, SECONDS}, {DTF_OPTIONAL(keep)},
    {DTF_KEY_AS(continues, "continue"), .optional = true}, {DTF_OPTIONAL(newest)}, {DTF_OPTIONAL(init)},
    {DTF_OPTIONAL(coding)}, DTF_HEAD_START_KEYS, {DTF_OPTIONAL(export)}, {DTF_OPTIONAL(export_slots)},
    {DTF_OPTIONAL(log_every), .fallback = 100}, {DTF_OPTIONAL(summarize)}, {DTF_OPTIONAL(logdir)},
    {DTF_OPTIONAL(trace_first), .max = DTF_MAX_COUNT / 4}, {DTF_OPTIONAL(trace_steps), .max = DTF_MAX_COUNT / 4},
    {DTF_OPTIONAL(timeout), .fallback = 60, SECONDS}, {DTF_OPTIONAL(detach)});
#undef DTF_THIS
// clang-format on

dtf_status dtf_check_run_id(const char *id) {
    size_t length = 0;
    while (isalnum((unsigned char)id[length]) || id[length] == '-' || id[length] == '_')
        length++;
    if (id[length] || length == 0 || length > MAX_RUN_ID)
        return dtf_invalid("a run's id is 1 to %d letters, digits, '-' and '_'", MAX_RUN_ID);
    return DTF_OK;
}

static dtf_status check_names(const char *key, const json_t *names) {
    for (size_t i = 0; i < json_array_size(names); i++)
        if (!json_is_string(json_array_get(names, i)))
            return dtf_invalid("\"%s\" must be a list of node names", key);
    return DTF_OK;
}

static dtf_status check(const dtf_submission *submission) {
    DTF_TRY(dtf_check_run_id(submission->run));
    DTF_TRY(check_names("fetch", submission->fetch));
    DTF_TRY(check_names("targets", submission->targets));
    DTF_TRY(check_names("predict", submission->predict));
    if (submission->action == DTF_ACTION_PREDICT && !json_array_size(submission->predict))
        return dtf_invalid("a prediction needs \"predict\", a list of node names");
    const dtf_origin *origin = submission->origin;
    if (origin && origin->from == DTF_FROM_CHECKPOINT &&
        !(origin->checkpoint && origin->checksum && submission->checkpoint_dir))
        return dtf_invalid("an \"origin\" in a checkpoint needs its name, its checksum and \"checkpoint_dir\"");
    return DTF_OK;
}

dtf_status dtf_submission_parse(json_t *body, dtf_submission **out) {
    DTF_AUTO_MESSAGE dtf_submission *submission = NULL;
    DTF_TRY(dtf_submission_read(body, &submission));
    DTF_TRY(check(submission));
    if (!submission->graph_name)
        submission->graph_name = "the graph";
    if (!submission->checkpoint_label)
        submission->checkpoint_label = submission->checkpoint_dir;
    *out = submission;
    submission = NULL;
    return DTF_OK;
}
