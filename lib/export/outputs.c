#include "export/outputs.h"

#include <string.h>

#include "ops/variable.h"

enum { FROM_DATA = 1, FROM_VARIABLES = 2, FROM_BOTH = FROM_DATA | FROM_VARIABLES };

static bool is_one_of(const dtf_node *node, const char *const *ops) {
    while (*ops && !dtf_node_is(node, *ops))
        ops++;
    return *ops;
}

// By node id: whose values reach it.
static unsigned char *find_sources(const dtf_graph *graph) {
    unsigned char *sources = DTF_NEW_ARRAY(unsigned char, graph->nodes.count);
    DTF_EACH (each, &graph->nodes) {
        const dtf_node *node = *each;
        sources[node->id] = dtf_node_is(node, "Placeholder") ? FROM_DATA : dtf_is_variable(node) * FROM_VARIABLES;
        for (int i = 0; i < node->input_count; i++)
            if (!dtf_input_in_mask(node->op->shape_only, i))
                sources[node->id] |= sources[node->inputs[i].node->id];
    }
    return sources;
}

// The input that the node holds against labels, or "none".
static dtf_output prediction_in(const dtf_node *node, const unsigned char *sources) {
    static const char *const entropies[] = {"SparseSoftmaxCrossEntropy", "SoftmaxCrossEntropy", "SigmoidCrossEntropy",
                                            NULL};
    static const char *const distances[] = {"Sub", "SquaredDifference", NULL};
    static const char *const logarithms[] = {"Log", "LogSoftmax", NULL};
    for (int i = 0; node->input_count == 2 && i < 2; i++) {
        dtf_output guess = node->inputs[i];
        const dtf_node *labels = node->inputs[!i].node;
        if (sources[guess.node->id] != FROM_BOTH)
            continue;
        if (i == 0 && is_one_of(node, entropies) && !dtf_node_is(labels, "ZerosLike")) // as Softplus has it
            return guess;
        if (sources[labels->id] != FROM_DATA)
            continue;
        if (is_one_of(node, distances))
            return guess;
        if (dtf_node_is(node, "Mul") || dtf_node_is(node, "TakeAlong")) {
            if (is_one_of(guess.node, logarithms))
                return guess.node->inputs[0];
            if (i == 0 && dtf_node_is(node, "TakeAlong"))
                return guess;
        }
    }
    return (dtf_output){0};
}

// A composite's parts have no names, so this goes back to what the composite was given.
static dtf_output named_source(dtf_output value, const unsigned char *sources) {
    while (value.node && !value.node->written) {
        const dtf_node *part = value.node;
        value = (dtf_output){0};
        for (int i = part->input_count; i-- > 0;)
            if (sources[part->inputs[i].node->id] == FROM_BOTH)
                value = part->inputs[i];
    }
    return value;
}

static void add_node(dtf_export_outputs *outputs, dtf_arena *arena, dtf_output output) {
    const char *name =
        output.port ? dtf_arena_format(arena, "%s:%d", output.node->name, output.port) : output.node->name;
    DTF_PUSH(&outputs->list, (dtf_export_output){name, output});
}

// From the loss backward, as far as the model's last layers.
static void add_predictions(const dtf_job *job, dtf_arena *arena, dtf_export_outputs *outputs) {
    static const char *const layers[] = {"MatMul", "Conv2D", "Conv2DTranspose", "EmbeddingLookup", "SumRows", NULL};
    const dtf_nodes *nodes = &job->graph->nodes;
    DTF_AUTO_FREE unsigned char *sources = find_sources(job->graph);
    DTF_AUTO_FREE bool *in_loss = DTF_NEW_ARRAY(bool, nodes->count), *in_model = DTF_NEW_ARRAY(bool, nodes->count);
    DTF_AUTO_FREE dtf_outputs found = {0};
    in_loss[job->train.loss.output.node->id] = true;
    for (size_t id = nodes->count; id-- > 0;) {
        const dtf_node *node = nodes->items[id];
        bool searched = in_loss[id] && !in_model[id] && !is_one_of(node, layers);
        dtf_output guess = searched ? named_source(prediction_in(node, sources), sources) : (dtf_output){0};
        if (guess.node) {
            DTF_PUSH(&found, guess);
            in_model[guess.node->id] = true;
        }
        for (int i = 0; i < node->input_count; i++) {
            in_loss[node->inputs[i].node->id] |= searched && !guess.node;
            in_model[node->inputs[i].node->id] |= in_model[id];
        }
    }
    for (size_t i = found.count; i-- > 0;)
        add_node(outputs, arena, found.items[i]);
}

static dtf_status add_fetches(const dtf_job *job, dtf_export_outputs *outputs) {
    DTF_EACH (name, &job->fetch) {
        dtf_output output;
        bool is_gradient;
        DTF_TRY(dtf_job_resolve_fetch(job, *name, &output, &is_gradient));
        if (!is_gradient && output.node->output_count)
            DTF_PUSH(&outputs->list, (dtf_export_output){*name, output});
    }
    return DTF_OK;
}

static void add_ends(const dtf_graph *graph, dtf_arena *arena, dtf_export_outputs *outputs) {
    DTF_AUTO_FREE bool *is_read = DTF_NEW_ARRAY(bool, graph->nodes.count);
    DTF_EACH (node, &graph->nodes)
        for (int i = 0; i < (*node)->input_count; i++)
            is_read[(*node)->inputs[i].node->id] = true;
    DTF_EACH (node, &graph->nodes) {
        int count = (*node)->output_count - (*node)->op->hidden_outputs;
        for (int port = 0; (*node)->written && !is_read[(*node)->id] && port < count; port++)
            add_node(outputs, arena, (dtf_output){*node, port});
    }
}

static dtf_status add_named(const dtf_job *job, dtf_export_outputs *outputs) {
    DTF_EACH (name, &job->outputs) {
        dtf_output output;
        DTF_TRY(dtf_job_resolve(job, *name, &output));
        DTF_PUSH(&outputs->list, (dtf_export_output){*name, output});
    }
    return DTF_OK;
}

static dtf_status add_defaults(const dtf_job *job, dtf_arena *arena, dtf_export_outputs *outputs) {
    if (job->train.present) {
        outputs->reason = "what the loss judges";
        add_predictions(job, arena, outputs);
        if (outputs->list.count == 0) {
            outputs->reason = "the loss";
            DTF_PUSH(&outputs->list, (dtf_export_output){job->train.loss.name, job->train.loss.output});
        }
        return DTF_OK;
    }
    outputs->reason = "from \"fetch\"";
    DTF_TRY(add_fetches(job, outputs));
    if (outputs->list.count == 0) {
        outputs->reason = "which no other node reads";
        add_ends(job->graph, arena, outputs);
    }
    return outputs->list.count ? DTF_OK : dtf_invalid("the graph has no value that could be an output");
}

dtf_status dtf_export_choose_outputs(const dtf_job *job, dtf_arena *arena, dtf_export_outputs *outputs) {
    *outputs = (dtf_export_outputs){0};
    DTF_TRY(job->outputs.count ? add_named(job, outputs) : add_defaults(job, arena, outputs));
    DTF_CLEANUP(dtf_map_free) dtf_map seen = {0};
    size_t kept = 0;
    DTF_EACH (output, &outputs->list) {
        if (!dtf_map_get(&seen, output->name))
            outputs->list.items[kept++] = *output;
        dtf_map_put(&seen, output->name, output->output.node);
    }
    outputs->list.count = kept;
    return DTF_OK;
}
