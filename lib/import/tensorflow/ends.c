#include "import/tensorflow/ends.h"

#include <string.h>

#include "import/tensorflow/course.h"

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static bool is_machinery(const dtf_tf_vertex *vertex) {
    return dtf_tf_is_within(vertex, "gradients") || dtf_tf_is_within(vertex, "save") ||
           dtf_tf_is_within(vertex, "Assert") || dtf_tf_is_within(vertex, "assert_broadcastable") ||
           strstr(vertex->op, "Summary") || strstr(vertex->op, "Assign") || strstr(vertex->op, "Apply") ||
           strstr(vertex->op, "Enqueue") || starts_with(vertex->op, "ResourceScatter") ||
           starts_with(vertex->op, "Save") || dtf_tf_is_among(vertex->op, "NoOp Assert PrintV2");
}

static bool gives_data(const dtf_tf_vertex *vertex) {
    return starts_with(vertex->op, "Placeholder") || starts_with(vertex->op, "IteratorGetNext") ||
           starts_with(vertex->op, "QueueDequeue");
}

// A branch's pivot and a loop's unused results are read by nothing, and are no outputs.
static bool is_control_flow(const dtf_tf_vertex *vertex) {
    const dtf_tf_vertex *source = vertex->input_count ? vertex->inputs[0].vertex : NULL;
    return dtf_tf_is_among(vertex->op, "Switch RefSwitch Exit") ||
           (dtf_tf_is(vertex, "Identity") && dtf_tf_is(source, "Switch"));
}

dtf_tf_ends dtf_tf_find_ends(const dtf_tf_body *graph) {
    int count = graph->count;
    dtf_tf_ends ends = {.is_model = DTF_NEW_ARRAY(bool, count)};
    DTF_AUTO_FREE dtf_tf_indexes *readers = DTF_NEW_ARRAY(dtf_tf_indexes, count),
                                 *sources = DTF_NEW_ARRAY(dtf_tf_indexes, count);
    DTF_AUTO_FREE bool *machinery = DTF_NEW_ARRAY(bool, count), *of_data = DTF_NEW_ARRAY(bool, count);
    for (const dtf_tf_vertex *vertex = graph->vertices; vertex < graph->vertices + count; vertex++) {
        machinery[vertex->index] = is_machinery(vertex);
        of_data[vertex->index] = gives_data(vertex);
        for (int i = 0; i < vertex->input_count; i++) {
            DTF_PUSH(&readers[vertex->inputs[i].vertex->index], vertex->index);
            if (!gives_data(vertex))
                DTF_PUSH(&sources[vertex->index], vertex->inputs[i].vertex->index);
        }
    }
    dtf_tf_spread(readers, count, machinery);
    dtf_tf_spread(readers, count, of_data);
    for (const dtf_tf_vertex *vertex = graph->vertices; vertex < graph->vertices + count; vertex++) {
        bool is_end = of_data[vertex->index] && !machinery[vertex->index] && !is_control_flow(vertex);
        DTF_EACH (reader, &readers[vertex->index])
            is_end &= machinery[*reader];
        ends.is_model[vertex->index] = is_end;
        if (is_end && !gives_data(vertex))
            DTF_PUSH(&ends.outputs, vertex);
    }
    dtf_tf_spread(sources, count, ends.is_model);
    for (int i = 0; i < count; i++) {
        free(readers[i].items);
        free(sources[i].items);
    }
    return ends;
}

void dtf_tf_ends_free(dtf_tf_ends *ends) {
    free(ends->is_model);
    free(ends->outputs.items);
}
