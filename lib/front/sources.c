#include "front/sources.h"

#include <string.h>

#include "base/json.h"
#include "data/meaning.h"
#include "ops/array.h"

// --- Uses

static bool takes_labels(const dtf_node *node) {
    return dtf_node_is(node, "SparseSoftmaxCrossEntropy") || dtf_node_is(node, "SoftmaxCrossEntropy") ||
           dtf_node_is(node, "SigmoidCrossEntropy") || dtf_node_is(node, "RankScores");
}

static bool *find_learnt_values(const dtf_graph *graph) {
    bool *learnt = DTF_NEW_ARRAY(bool, graph->nodes.count);
    for (size_t id = 0; id < graph->nodes.count; id++) {
        const dtf_node *node = graph->nodes.items[id];
        learnt[id] = dtf_node_is(node, "Variable") || dtf_node_is(node, "Table");
        for (int i = 0; i < node->input_count; i++)
            learnt[id] |= learnt[node->inputs[i].node->id];
    }
    return learnt;
}

static int64_t depth_of(const dtf_node *one_hot) {
    return one_hot ? ((const dtf_one_hot_params *)one_hot->params)->depth : INT64_MAX;
}

static bool keeps_values(const dtf_node *node, int input) {
    return node->op->flags & DTF_OP_REARRANGES ||
           (input == 0 && (node->op->flags & DTF_OP_ALIAS || dtf_node_is(node, "Cast")));
}

// Labels may be picked, smoothed or masked on their way, but what a condition or a mask reads is none.
static bool passes_labels(const dtf_node *node, int input) {
    return !(node->op->shape_only & 1U << input) && !dtf_node_is(node, "ZerosLike") && !dtf_node_is(node, "Mask") &&
           !(dtf_node_is(node, "Select") && input == 0);
}

dtf_value_use *dtf_find_uses(const dtf_graph *graph, const bool *used) {
    dtf_value_use *uses = DTF_NEW_ARRAY(dtf_value_use, graph->nodes.count);
    DTF_AUTO_FREE bool *learnt = find_learnt_values(graph);
    for (size_t id = graph->nodes.count; id-- > 0;) {
        const dtf_node *node = graph->nodes.items[id];
        for (int i = 0; (!used || used[id]) && i < node->input_count; i++) {
            dtf_value_use *input = &uses[node->inputs[i].node->id];
            input->labels |=
                takes_labels(node) ? i == 1 : uses[id].labels && !learnt[id] && passes_labels(node, i % 32);
            const dtf_node *one_hot = dtf_node_is(node, "OneHot") ? node
                                      : keeps_values(node, i)     ? uses[id].one_hot
                                                                  : NULL;
            if (depth_of(one_hot) < depth_of(input->one_hot))
                input->one_hot = one_hot;
        }
    }
    return uses;
}

json_t *dtf_source_with_use(json_t *source, dtf_value_use use) {
    if (!source || (!use.labels && !use.one_hot))
        return json_incref(source);
    json_t *changed = dtf_source_copy(source);
    if (use.labels)
        json_object_set_new(changed, DTF_LABELS_KEY, json_true());
    if (use.one_hot)
        json_object_set_new(
            changed, DTF_ONE_HOT_KEY,
            json_pack("{s:s, s:I}", "node", dtf_node_label(use.one_hot), "depth", (json_int_t)depth_of(use.one_hot)));
    return changed;
}

// --- A split that is one source

static bool is_placeholder(const dtf_node *node) {
    return node && dtf_node_is(node, "Placeholder");
}

static bool takes_examples(const dtf_node *node) {
    return is_placeholder(node) && node->outputs[0].shape.rank &&
           node->outputs[0].shape.dims[0] == dtf_dim_named(DTF_BATCH_NAME);
}

static bool is_one_source(const dtf_graph *graph, json_t *split) {
    if (!json_is_object(split))
        return json_is_string(split) || json_is_array(split);
    const char *key;
    json_t *value;
    json_object_foreach (split, key, value)
        if (!is_placeholder(dtf_graph_find(graph, key)))
            return json_object_get(split, "path") != NULL;
    return false;
}

static void remove_options(json_t *source, const char *const *keys) {
    while (*keys)
        json_object_del(source, *keys++);
}

// An option that is given for all goes to the placeholders that it can be meant for.
static void keep_fitting_options(json_t *source, const dtf_spec *spec, bool labels, bool some_are_integers) {
    bool real = spec->dtype == DTF_FLOAT32;
    if (real && some_are_integers && !labels)
        remove_options(source, (const char *[]){"classes", "min_count", "per_column", "hash_buckets", "keys", NULL});
    if (labels)
        remove_options(source, (const char *[]){"hash_buckets", "keys", "min_count", "per_column", NULL});
    if (!real || labels) {
        json_object_del(source, "scale");
        if (json_is_string(json_object_get(source, "missing")))
            json_object_del(source, "missing");
    }
    if (spec->shape.rank > 1)
        json_object_del(source, "label");
    else
        remove_options(source,
                       (const char *[]){"split", "pad", "max_length", "resize", "random_crop", "background", NULL});
}

static json_t *with_own_options(const json_t *shared, json_t *own) {
    json_t *source = own ? json_copy(own) : json_object(), *value;
    json_auto_t *meaning = dtf_meaning_of(shared);
    const char *key;
    json_object_foreach ((json_t *)shared, key, value)
        if (!json_object_get(meaning, key) && !json_object_get(source, key))
            json_object_set(source, key, value);
    if (!json_object_get(shared, "classes"))
        json_object_del(meaning, "classes");
    if (own)
        dtf_inherit_meaning(source, meaning, ~0U, DTF_INHERIT_ALL);
    else
        json_object_update(source, meaning);
    return source;
}

dtf_status dtf_expand_split(const dtf_graph *graph, json_t *written, json_t **expanded) {
    if (!is_one_source(graph, written)) {
        *expanded = json_is_object(written) ? json_incref(written) : NULL;
        return json_is_object(written) ? DTF_OK
                                       : dtf_invalid("expected a path, or an object that gives each placeholder a "
                                                     "source, found %s",
                                                     dtf_json_describe(written).chars);
    }
    json_auto_t *shared = dtf_source_copy(written);
    DTF_AUTO_FREE dtf_nodes placeholders = {0};
    bool some_are_integers = false;
    DTF_EACH (node, &graph->nodes) {
        if (!takes_examples(*node))
            continue;
        DTF_PUSH(&placeholders, *node);
        some_are_integers |= (*node)->outputs[0].dtype != DTF_FLOAT32;
        if (json_is_object(json_object_get(shared, (*node)->name)))
            json_object_del(shared, (*node)->name);
    }
    if (!placeholders.count)
        return dtf_invalid(
            "the split is one source, but no Placeholder has a shape that starts with -1, for the batch");
    DTF_AUTO_FREE dtf_value_use *uses = dtf_find_uses(graph, NULL);
    *expanded = json_object();
    DTF_EACH (each, &placeholders) {
        const dtf_node *node = *each;
        json_auto_t *fitting = json_copy(shared);
        keep_fitting_options(fitting, node->outputs, uses[node->id].labels, some_are_integers);
        json_t *own = json_object_get(written, node->name);
        json_t *source = with_own_options(fitting, json_is_object(own) ? own : NULL);
        json_object_set_new(source, DTF_WHOLE_SPLIT_KEY, json_integer((json_int_t)placeholders.count));
        json_object_set_new(*expanded, node->name, source);
    }
    return DTF_OK;
}
