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

// What serves only a moving average, a summary or a check, and is of no use as an output.
static bool is_aside(const dtf_tf_vertex *vertex) {
    const char *slash = strrchr(vertex->name, '/');
    return dtf_tf_is_within(vertex, "AssignMovingAvg") || dtf_tf_is_within(vertex, "zero_fraction") ||
           strstr(vertex->name, "/assert_") || (slash && dtf_tf_is_among(slash + 1, "pred_id Shape CheckNumerics"));
}

// tf.gradients starts from ones, which the gradient of the loss's node reads. That is in a scope of the node's name.
static void find_losses(const dtf_tf_body *graph, const dtf_tf_indexes *readers, dtf_tf_ends *ends) {
    for (const dtf_tf_vertex *seed = graph->vertices; seed < graph->vertices + graph->count; seed++) {
        const char *last = dtf_tf_is(seed, "Fill") ? strrchr(seed->name, '/') : NULL;
        if (!last || !dtf_tf_is_within(seed, "gradients") || strstr(seed->name, "_grad/") ||
            starts_with(last, "/zeros"))
            continue;
        size_t scope = (size_t)(last + 1 - seed->name);
        const dtf_tf_vertex *loss = NULL;
        bool agree = true;
        DTF_EACH (reader, &readers[seed->index]) {
            const char *name = graph->vertices[*reader].name;
            const char *end = strncmp(name, seed->name, scope) == 0 ? strstr(name + scope, "_grad/") : NULL;
            DTF_AUTO_FREE char *own = dtf_format("%.*s", end ? (int)(end - name - scope) : 0, end ? name + scope : "");
            const dtf_tf_vertex *found = dtf_map_get(&graph->by_name, own);
            agree &= found && (!loss || found == loss);
            loss = found;
        }
        if (loss && agree)
            ends->is_loss[loss->index] = true;
    }
}

bool *dtf_tf_find_trainers(const dtf_tf_body *graph) {
    bool *trains = DTF_NEW_ARRAY(bool, graph->count);
    DTF_AUTO_FREE dtf_tf_indexes *followers = DTF_NEW_ARRAY(dtf_tf_indexes, graph->count);
    for (const dtf_tf_vertex *vertex = graph->vertices; vertex < graph->vertices + graph->count; vertex++) {
        trains[vertex->index] = dtf_tf_is_optimizers(vertex);
        for (int i = 0; i < vertex->input_count + vertex->control_count; i++)
            DTF_PUSH(&followers[dtf_tf_predecessor(vertex, i)->index], vertex->index);
    }
    dtf_tf_spread(followers, graph->count, trains);
    for (int i = 0; i < graph->count; i++)
        free(followers[i].items);
    return trains;
}

dtf_tf_ends dtf_tf_find_ends(const dtf_tf_body *graph) {
    int count = graph->count;
    dtf_tf_ends ends = {.is_model = DTF_NEW_ARRAY(bool, count), .is_loss = DTF_NEW_ARRAY(bool, count)};
    DTF_AUTO_FREE dtf_tf_indexes *readers = DTF_NEW_ARRAY(dtf_tf_indexes, count),
                                 *sources = DTF_NEW_ARRAY(dtf_tf_indexes, count);
    // Slim's train op is the loss, once the optimizer has run. So what waits for an optimizer is machinery too.
    DTF_AUTO_FREE bool *machinery = dtf_tf_find_trainers(graph), *of_data = DTF_NEW_ARRAY(bool, count);
    bool is_script = false; // rather than a frozen graph, all of whose ends are meant
    for (const dtf_tf_vertex *vertex = graph->vertices; vertex < graph->vertices + count; vertex++) {
        machinery[vertex->index] |= is_machinery(vertex);
        is_script |= dtf_tf_is_within(vertex, "save") || dtf_tf_is_optimizers(vertex);
        of_data[vertex->index] = gives_data(vertex);
        for (int i = 0; i < vertex->input_count; i++) {
            DTF_PUSH(&readers[vertex->inputs[i].vertex->index], vertex->index);
            if (!gives_data(vertex))
                DTF_PUSH(&sources[vertex->index], vertex->inputs[i].vertex->index);
        }
    }
    dtf_tf_spread(readers, count, machinery);
    dtf_tf_spread(readers, count, of_data);
    find_losses(graph, readers, &ends);
    for (const dtf_tf_vertex *vertex = graph->vertices; vertex < graph->vertices + count; vertex++) {
        bool is_end = of_data[vertex->index] && !machinery[vertex->index] && !is_control_flow(vertex);
        DTF_EACH (reader, &readers[vertex->index])
            is_end &= machinery[*reader];
        ends.is_model[vertex->index] = is_end;
        if (ends.is_loss[vertex->index] || (is_end && !gives_data(vertex) && !(is_script && is_aside(vertex))))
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
    free(ends->is_loss);
    free(ends->outputs.items);
}
