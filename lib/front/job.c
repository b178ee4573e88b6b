#include "front/job.h"

#include <string.h>

#include "ops/variable.h"

dtf_status dtf_job_resolve(const dtf_job *job, const char *reference, dtf_output *output) {
    DTF_TRY(dtf_graph_resolve(job->graph, reference, output));
    if (dtf_is_table(output->node))
        return dtf_invalid(
            "\"%s\" is a Table, which has no value of its own; name a lookup in it, or see all its rows with --export",
            output->node->name);
    return DTF_OK;
}

dtf_status dtf_job_resolve_fetch(const dtf_job *job, const char *name, dtf_output *output, bool *gradient) {
    const char *suffix = strrchr(name, '/');
    DTF_AUTO_FREE char *owner = dtf_format("%.*s", suffix ? (int)(suffix - name) : 0, name);
    dtf_node *variable = dtf_graph_find(job->graph, owner);
    *gradient = suffix && variable && strcmp(suffix, "/grad") == 0 && !dtf_graph_find(job->graph, name);
    if (!*gradient)
        return dtf_job_resolve(job, name, output);
    if (!dtf_node_is(variable, "Variable"))
        return dtf_invalid("there is no \"%s\": only a Variable's gradient can be fetched, and \"%s\" is a %s", name,
                           owner, dtf_node_op_name(variable));
    if (!job->train.present)
        return dtf_invalid("there is no \"%s\" without train.loss", name);
    *output = (dtf_output){variable, 0};
    return DTF_OK;
}

const char *dtf_job_container_of(const dtf_job *job, const dtf_node *variable) {
    const dtf_variable_params *params = variable->params;
    const char *container = params->container ? params->container : job->config.container;
    return container && *container ? container : NULL;
}

void dtf_job_free(dtf_job *job) {
    if (!job)
        return;
    free(job->variables.items);
    free(job->data.train.items);
    free(job->data.eval.items);
    free(job->train.metrics.items);
    free(job->train.updates.items);
    free(job->train.optimizers.items);
    free(job->train.workers.items);
    free(job->eval.metrics.items);
    free(job->fetch.items);
    free(job->outputs.items);
    dtf_graph_free(job->graph);
    json_decref(job->document);
    free(job);
}
