// The data that a routine reads, and the values that it can take.
#include "lower/compiler.h"

#include <string.h>

#include "data/source.h"

void dtf_split_add_reader(dtf_program_split *split, int task) {
    DTF_EACH (reader, &split->readers)
        if (*reader == task)
            return;
    DTF_PUSH(&split->readers, task);
    for (int *at = &split->readers.items[split->readers.count - 1]; at > split->readers.items && at[-1] > task; at--) {
        at[0] = at[-1];
        at[-1] = task;
    }
}

static json_t **sources_by_id(const dtf_job *job, const dtf_job_split *split) {
    json_t **sources = DTF_NEW_ARRAY(json_t *, job->graph->nodes.count);
    DTF_EACH (source, split)
        sources[source->placeholder->id] = source->source;
    return sources;
}

static bool covers(json_t *const *sources, const dtf_nodes *placeholders) {
    DTF_EACH (placeholder, placeholders)
        if (!sources[(*placeholder)->id])
            return false;
    return true;
}

static bool keeps_values(const dtf_node *node) {
    return node->op->flags & DTF_OP_ALIAS ||
           (dtf_node_is(node, "Cast") && (node->outputs[0].dtype == DTF_INT32 || node->outputs[0].dtype == DTF_INT64));
}

static void find_limits(const dtf_selection *selection, const int *columns, dtf_column_limit *limits) {
    DTF_AUTO_FREE dtf_column_limit **limit_of = DTF_NEW_ARRAY(dtf_column_limit *, selection->graph->nodes.count);
    DTF_EACH (each, &selection->graph->nodes) {
        const dtf_node *node = *each;
        if (!selection->used[node->id])
            continue;
        if (dtf_node_is(node, "Placeholder") && node->outputs[0].dtype != DTF_FLOAT32)
            limit_of[node->id] = &limits[columns[node->id]];
        else if (keeps_values(node))
            limit_of[node->id] = limit_of[node->inputs[0].node->id];
        if (!node->op->index_limit)
            continue;
        DTF_CLEANUP(dtf_inference_free) dtf_inference inference = dtf_node_inference(node);
        for (int i = 0; i < node->input_count; i++) {
            dtf_column_limit *tightest = limit_of[node->inputs[i].node->id];
            int64_t limit = tightest ? node->op->index_limit(&inference, i) : -1;
            if (limit >= 0 && (tightest->limit < 0 || limit < tightest->limit))
                *tightest = (dtf_column_limit){limit, dtf_node_label(node)};
        }
    }
}

// Takes over the reference to `source`.
static json_t *column_json(const dtf_node *placeholder, json_t *source) {
    dtf_spec spec = placeholder->outputs[0];
    if (spec.shape.rank && spec.shape.dims[0] == DTF_UNKNOWN)
        memmove(spec.shape.dims, spec.shape.dims + 1, (size_t)--spec.shape.rank * sizeof(int64_t));
    return json_pack("{s:s, s:o?, s:o}", "placeholder", placeholder->name, "source", source, "spec",
                     dtf_spec_to_json(&spec));
}

static dtf_status no_source(const dtf_node *placeholder, dtf_action action) {
    if (action == DTF_ACTION_FETCH)
        return dtf_invalid("the placeholder \"%s\" is needed, but has no value; give it one with --feed %s=FILE.npy",
                           placeholder->name, placeholder->name);
    return dtf_invalid("the placeholder \"%s\" is needed, but data.eval has no source for it; add one, or give --input",
                       placeholder->name);
}

// For --input: every placeholder's source, evaluation's before training's, with that path.
static json_t *sources_at(const dtf_job *job, const char *path) {
    json_auto_t *sources = json_object();
    DTF_EACH (each, &job->data.train)
        json_object_set(sources, each->placeholder->name, each->source);
    DTF_EACH (each, &job->data.eval)
        json_object_set(sources, each->placeholder->name, each->source);
    return dtf_split_with_path(sources, path);
}

dtf_status dtf_plan_columns(dtf_compiler *compiler, const dtf_selection *selection, dtf_action action, dtf_split *kind,
                            int *columns) {
    const dtf_job *job = compiler->job;
    dtf_program *program = compiler->program;
    DTF_AUTO_FREE json_t **train = sources_by_id(job, &job->data.train);
    DTF_AUTO_FREE json_t **eval = sources_by_id(job, &job->data.eval);
    DTF_AUTO_FREE dtf_nodes placeholders = {0};
    DTF_EACH (node, &job->graph->nodes)
        if (selection->used[(*node)->id] && dtf_node_is(*node, "Placeholder"))
            DTF_PUSH(&placeholders, *node);
    // Epochs need the data's size, even if the loss reads none of it.
    if (!placeholders.count && action == DTF_ACTION_TRAIN && job->train.epochs > 0) {
        DTF_PUSH(&placeholders, job->data.train.items[0].placeholder);
        dtf_split_add_reader(&program->splits[DTF_TRAIN_SPLIT],
                             program->placement.workers[*compiler->workers.items].task);
    }
    bool from_train = action == DTF_ACTION_TRAIN ||
                      (action == DTF_ACTION_FETCH && (covers(train, &placeholders) || !covers(eval, &placeholders)));
    *kind = from_train ? DTF_TRAIN_SPLIT : DTF_EVAL_SPLIT;
    if (!placeholders.count)
        return DTF_OK;

    dtf_program_split *split = &program->splits[*kind];
    const char *input = from_train ? NULL : compiler->request->input;
    json_auto_t *redirected = input ? sources_at(job, input) : NULL;
    split->columns = json_array();
    split->limits = DTF_ARENA_ARRAY(&program->arena, dtf_column_limit, placeholders.count);
    for (size_t column = 0; column < placeholders.count; column++) {
        const dtf_node *node = placeholders.items[column];
        const dtf_shape *shape = &node->outputs[0].shape;
        json_t *source = (from_train ? train : eval)[node->id];
        if (!source && !input && !compiler->request->offline)
            return no_source(node, action);
        if (input && (!shape->rank || shape->dims[0] != DTF_UNKNOWN))
            return dtf_invalid("--input: the placeholder \"%s\" needs a shape that starts with -1, found %s",
                               node->name, dtf_shape_text(shape).chars);
        if (input)
            source = json_object_get(redirected, node->name);
        json_auto_t *given = source || !input ? json_incref(source) : json_string(input);
        json_array_append_new(split->columns, column_json(node, dtf_source_like(given, train[node->id])));
        columns[node->id] = (int)column;
        split->limits[column].limit = -1;
    }
    find_limits(selection, columns, split->limits);
    return DTF_OK;
}
