#include "import/tensorflow/ends.h"

#include <string.h>

typedef DTF_VEC(int) indexes;

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

// Whether a part of the name is `scope`, or that with a number: "gradients_1".
static bool is_within(const char *name, const char *scope) {
    for (const char *at = name; (at = strstr(at, scope)); at++) {
        const char *rest = at + strlen(scope);
        if ((at == name || at[-1] == '/') && rest[strspn(rest, "_0123456789")] == '/')
            return true;
    }
    return false;
}

static bool is_machinery(const dtf_tf_vertex *vertex) {
    return is_within(vertex->name, "gradients") || is_within(vertex->name, "save") ||
           is_within(vertex->name, "Assert") || is_within(vertex->name, "assert_broadcastable") ||
           strstr(vertex->op, "Summary") || strstr(vertex->op, "Assign") || strstr(vertex->op, "Apply") ||
           strstr(vertex->op, "Enqueue") || starts_with(vertex->op, "ResourceScatter") ||
           starts_with(vertex->op, "Save") || dtf_tf_is_among(vertex->op, "NoOp Assert PrintV2");
}

static bool gives_data(const dtf_tf_vertex *vertex) {
    return starts_with(vertex->op, "Placeholder") || starts_with(vertex->op, "IteratorGetNext") ||
           starts_with(vertex->op, "QueueDequeue");
}

// Marks all that the marked vertices reach, where `next` lists each one's neighbours.
static void spread(const indexes *next, int count, bool *marks) {
    DTF_AUTO_FREE indexes open = {0};
    for (int i = 0; i < count; i++)
        if (marks[i])
            DTF_PUSH(&open, i);
    while (open.count) {
        const indexes *near = &next[open.items[--open.count]];
        DTF_EACH (each, near) {
            if (!marks[*each])
                DTF_PUSH(&open, *each);
            marks[*each] = true;
        }
    }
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
    DTF_AUTO_FREE indexes *readers = DTF_NEW_ARRAY(indexes, count), *sources = DTF_NEW_ARRAY(indexes, count);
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
    spread(readers, count, machinery);
    spread(readers, count, of_data);
    for (const dtf_tf_vertex *vertex = graph->vertices; vertex < graph->vertices + count; vertex++) {
        bool is_end = of_data[vertex->index] && !machinery[vertex->index] && !is_control_flow(vertex);
        DTF_EACH (reader, &readers[vertex->index])
            is_end &= machinery[*reader];
        ends.is_model[vertex->index] = is_end;
        if (is_end && !gives_data(vertex))
            DTF_PUSH(&ends.outputs, vertex);
    }
    spread(sources, count, ends.is_model);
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
