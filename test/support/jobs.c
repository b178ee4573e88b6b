#include "support/jobs.h"

static char *with_double_quotes(const char *text) {
    char *copy = dtf_strdup(text);
    for (char *c = copy; *c; c++)
        if (*c == '\'')
            *c = '"';
    return copy;
}

json_t *jobs_json(const char *text) {
    DTF_AUTO_FREE char *quoted = with_double_quotes(text);
    json_error_t error;
    json_t *json = json_loads(quoted, JSON_DECODE_ANY, &error);
    if (!json)
        fail_msg("%s in %s", error.text, quoted);
    return json;
}

dtf_status jobs_try(const char *text, const char *const *settings, dtf_job **job) {
    json_auto_t *document = jobs_json(text);
    for (; *settings; settings++) {
        DTF_AUTO_FREE char *setting = with_double_quotes(*settings);
        DTF_TRY(dtf_job_override(document, setting));
    }
    return dtf_job_parse(document, job);
}

dtf_job *jobs_must_parse(const char *text, const char *const *settings) {
    dtf_job *job = NULL;
    assert_succeeds(jobs_try(text, settings, &job));
    return job;
}

dtf_node *jobs_node(const dtf_job *job, const char *name) {
    dtf_node *node = dtf_graph_find(job->graph, name);
    if (!node)
        fail_msg("there is no node \"%s\"", name);
    return node;
}
