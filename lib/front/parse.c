// The graph file's top level, and the sections "data" and "fetch".
#include <string.h>

#include "base/json.h"
#include "data/meaning.h"
#include "front/sections.h"
#include "front/sources.h"
#include "ops/ops.h"

typedef struct {
    int64_t version;
    const char *description;
    json_t *model, *_imported, *nodes, *data, *train, *eval, *fetch, *outputs, *config;
} written_job;

static const dtf_field job_fields[] = {
    {DTF_FIELD(written_job, version, INT), .fallback = 1},
    {DTF_FIELD(written_job, description, STRING)},
    {DTF_FIELD(written_job, model, JSON)},
    {DTF_FIELD(written_job, _imported, JSON)}, // "nodes", "outputs" and "updates", from import/import.h
    {DTF_FIELD(written_job, nodes, JSON)},
    {DTF_FIELD(written_job, data, JSON)},
    {DTF_FIELD(written_job, train, JSON)},
    {DTF_FIELD(written_job, eval, JSON)},
    {DTF_FIELD(written_job, fetch, JSON)},
    {DTF_FIELD(written_job, outputs, JSON)},
    {DTF_FIELD(written_job, config, JSON)},
    {0},
};

static const dtf_field data_fields[] = {
    {DTF_FIELD(written_job, train, JSON)},
    {DTF_FIELD(written_job, eval, JSON)},
    {0},
};

static bool nests_within(json_t *value, int levels) {
    if (levels == 0)
        return !json_is_array(value) && !json_is_object(value);
    size_t index;
    const char *key;
    json_t *member;
    json_array_foreach (value, index, member)
        if (!nests_within(member, levels - 1))
            return false;
    json_object_foreach (value, key, member)
        if (!nests_within(member, levels - 1))
            return false;
    return true;
}

static dtf_status parse_source(const dtf_job *job, const char *name, json_t *source, dtf_job_split *split) {
    dtf_output output;
    DTF_TRY(dtf_job_resolve(job, name, &output));
    if (!dtf_node_is(output.node, "Placeholder") || strcmp(output.node->name, name) != 0)
        return dtf_invalid("expected the name of a Placeholder, found \"%s\" (%s)", name,
                           dtf_node_op_name(output.node));
    const dtf_shape *shape = &dtf_output_spec(output)->shape;
    if (!shape->rank || shape->dims[0] != dtf_dim_named(DTF_BATCH_NAME))
        return dtf_invalid("\"%s\": expected a shape that starts with -1, for the batch, found %s", name,
                           dtf_shape_named_text(shape, &job->graph->dim_names).chars);
    DTF_TRY_IN(dtf_source_check(source), "\"%s\"", name);
    DTF_PUSH(split, (dtf_job_source){output.node, source});
    return DTF_OK;
}

// `section` is the job's own copy, in which each placeholder gets a source.
static dtf_status parse_split(const dtf_job *job, json_t *section, const char *key, dtf_job_split *split) {
    json_t *sources = NULL, *source;
    if (!json_object_get(section, key))
        return DTF_OK;
    DTF_TRY(dtf_expand_split(job->graph, json_object_get(section, key), &sources));
    json_object_set_new(section, key, sources);
    const char *name;
    json_object_foreach (sources, name, source)
        DTF_TRY(parse_source(job, name, source, split));
    return DTF_OK;
}

// What depends on the files or on a stored model is checked when the data is opened.
static dtf_status check_evaluation(const dtf_job *job, const json_t *training) {
    DTF_EACH (each, &job->data.eval) {
        const json_t *trained = json_object_get(training, each->placeholder->name);
        json_auto_t *meaning = dtf_meaning_of(trained);
        if (trained && !json_object_get(trained, DTF_WHOLE_SPLIT_KEY))
            DTF_TRY_IN(dtf_check_same_meaning(each->source, meaning,
                                              (dtf_comparison){"data.eval", "data.train", .by_place = true}),
                       "data of \"%s\"", each->placeholder->name);
    }
    return DTF_OK;
}

static dtf_status parse_data(dtf_job *job, json_t *written) {
    written_job splits = {0};
    DTF_TRY_IN(dtf_fields_parse(data_fields, written, &splits), "data");
    if (!written)
        return DTF_OK;
    json_t *section = json_copy(written);
    json_object_set_new(job->document, "data", section);
    DTF_TRY_IN(parse_split(job, section, "train", &job->data.train), "data.train");
    DTF_TRY_IN(parse_split(job, section, "eval", &job->data.eval), "data.eval");
    return check_evaluation(job, json_object_get(section, "train"));
}

static dtf_status parse_fetch(dtf_job *job, json_t *names) {
    for (size_t i = 0; names && i < (json_is_array(names) ? json_array_size(names) : 1); i++) {
        const json_t *name = json_is_array(names) ? json_array_get(names, i) : names;
        if (!json_is_string(name))
            return dtf_invalid("expected a node's name, found %s", dtf_json_describe(name).chars);
        dtf_output output;
        bool gradient;
        DTF_TRY(dtf_job_resolve_fetch(job, json_string_value(name), &output, &gradient));
        DTF_PUSH(&job->fetch, json_string_value(name));
    }
    return DTF_OK;
}

static dtf_status parse_outputs(dtf_job *job, json_t *names) {
    for (size_t i = 0; i < dtf_item_count(names); i++) {
        const char *name = json_string_value(dtf_item_at(names, i));
        if (!name)
            return dtf_invalid("expected a node's name, found %s", dtf_json_describe(dtf_item_at(names, i)).chars);
        dtf_output output;
        DTF_TRY(dtf_job_resolve(job, name, &output));
        if (!output.node->output_count)
            return dtf_invalid("\"%s\" (%s) has no value", name, dtf_node_op_name(output.node));
        DTF_EACH (earlier, &job->outputs)
            if (strcmp(*earlier, name) == 0)
                return dtf_invalid("\"%s\" is listed twice", name);
        DTF_PUSH(&job->outputs, name);
    }
    return DTF_OK;
}

static dtf_node *node_at(const dtf_job *job, const json_t *entry, const char *key) {
    const char *name = json_string_value(json_object_get(entry, key));
    return name ? dtf_graph_find(job->graph, name) : NULL;
}

static dtf_status parse_updates(dtf_job *job, const json_t *entries) {
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        dtf_node *variable = node_at(job, entry, "variable"), *assignment = node_at(job, entry, "assignment");
        dtf_node *increment = node_at(job, entry, "increment");
        bool fits = variable && dtf_node_is(variable, "Variable") && (assignment || increment);
        if (fits && assignment)
            fits = assignment->op->flags & DTF_OP_MUTATES && assignment->inputs[0].node == variable;
        if (fits && increment)
            fits = increment->output_count && increment->outputs->dtype == DTF_FLOAT32 &&
                   variable->outputs->dtype == DTF_FLOAT32 &&
                   dtf_shape_equal(&increment->outputs->shape, &variable->outputs->shape);
        if (!fits)
            return dtf_invalid("\"_imported\": expected a variable with its assignment or increment in updates[%zu]",
                               i);
        DTF_PUSH(&job->train.updates, (dtf_job_update){variable, assignment, {increment, 0}});
    }
    return DTF_OK;
}

static dtf_status parse(dtf_job *job) {
    // A later version may have keys that this one lacks, so it is named before they are.
    const json_t *version = json_object_get(job->document, "version");
    if (version && json_number_value(version) != 1)
        return dtf_invalid("\"version\": this dtf reads version 1, found %s", dtf_json_describe(version).chars);
    if (!nests_within(job->document, DTF_JOB_MAX_NESTING))
        return dtf_invalid("lists and objects nest deeper than the limit of %d", DTF_JOB_MAX_NESTING);
    written_job written = {0};
    DTF_TRY(dtf_fields_parse(job_fields, job->document, &written));
    if (written.model && !written._imported)
        return dtf_invalid("\"model\": its files have not been read; dtf-run does that before it submits a graph");
    if (!written.model && !written.nodes)
        return dtf_invalid("\"nodes\" is missing, and there is no \"model\"");
    DTF_TRY(dtf_job_parse_nodes(job, written.nodes, json_object_get(written._imported, "nodes")));
    json_auto_t *data = json_incref(written.data);
    DTF_TRY(parse_data(job, data));
    DTF_TRY_IN(dtf_job_parse_train(job, written.train), "train");
    DTF_TRY(parse_updates(job, json_object_get(written._imported, "updates")));
    DTF_TRY_IN(dtf_job_parse_eval(job, written.eval), "eval");
    DTF_TRY_IN(parse_fetch(job, written.fetch), "fetch");
    DTF_TRY_IN(parse_outputs(job, written.outputs ? written.outputs : json_object_get(written._imported, "outputs")),
               "outputs");
    return dtf_context(dtf_job_parse_config(job, written.config), "config");
}

dtf_status dtf_job_parse(json_t *document, dtf_job **job) {
    dtf_job *parsed = DTF_NEW(dtf_job);
    parsed->document = json_copy(document);
    parsed->graph = dtf_graph_new(dtf_op_find);
    dtf_status status = parse(parsed);
    if (status)
        dtf_job_free(parsed);
    *job = status ? NULL : parsed;
    return status;
}
