#include "front/grown.h"

static bool looks_up(const dtf_node *node, const dtf_node *variable) {
    if (!dtf_node_is(node, "EmbeddingLookup") && !dtf_node_is(node, "SumRows"))
        return false;
    const dtf_node *rows = node->inputs[0].node;
    while (dtf_node_is(rows, "Identity") || dtf_node_is(rows, "StopGradient"))
        rows = rows->inputs[0].node;
    return rows == variable;
}

bool dtf_job_variable_has_grown(const dtf_job *job, const char *variable, const dtf_spec *earlier,
                                const dtf_spec *now) {
    if (!dtf_spec_starts(earlier, now) || dtf_spec_rows(earlier) == dtf_spec_rows(now))
        return false;
    const dtf_node *node = dtf_graph_find(job->graph, variable);
    DTF_EACH (reader, &job->graph->nodes)
        if (looks_up(*reader, node))
            return true;
    return false;
}
