#include "client/carrying.h"

#include <fnmatch.h>
#include <string.h>

#include "data/source.h"

// The files need not be on this host, so only options and names can tell.
static bool may_be_table(json_t *json) {
    static const unsigned arrays = 1U << DTF_DATA_IDX | 1U << DTF_DATA_NPY | 1U << DTF_DATA_BYTES;
    static const char *const array_names = "*@(.npy|.idx|-ubyte|.bin)?(.gz)";
    dtf_source source;
    dtf_status status = dtf_source_parse(json, &source);
    bool parsed = !status;
    dtf_status_free(status);
    if (!parsed || !(source.formats & ~arrays))
        return false;
    return !(source.formats & arrays) ||
           fnmatch(array_names, json_string_value(dtf_item_at(source.path, 0)), FNM_EXTMATCH | FNM_CASEFOLD) != 0;
}

// With --input, any source will do for its layout, since the file is another.
static json_t *find_table(const dtf_job *job, const bool *needed, bool has_input) {
    const dtf_job_split *splits[] = {&job->data.eval, &job->data.train};
    for (int only_needed = 1; only_needed >= 0; only_needed--)
        for (size_t i = 0; i < (has_input ? 2 : 1); i++)
            DTF_EACH (each, splits[i])
                if ((needed[each->placeholder->id] || !only_needed) && may_be_table(each->source))
                    return each->source;
    return NULL;
}

// It has the options that lay out the table's files, so that both see the same rows.
static json_t *carried_source(json_t *table, json_t *columns) {
    json_t *source = json_pack("{s:b, s:O}", "_carried", true, DTF_CARRIED_NAMES_KEY, columns), *value;
    if (!json_is_object(table))
        json_object_set_new(source, "path", table ? json_incref(table) : json_string("--input"));
    const char *key;
    json_object_foreach (table, key, value)
        if (strcmp(key, "path") == 0 || dtf_option_is_layout(key))
            json_object_set(source, key, value);
    return source;
}

// A split that is written as one source would give the new placeholder a column too.
static json_t *spell_out(const dtf_job_split *split) {
    json_t *sources = json_object();
    DTF_EACH (each, split)
        json_object_set(sources, each->placeholder->name, each->source);
    return sources;
}

dtf_status dtf_job_document_carrying(const dtf_job *job, const char *const *nodes, size_t node_count, json_t *columns,
                                     bool has_input, json_t **document) {
    DTF_AUTO_FREE bool *needed = DTF_NEW_ARRAY(bool, job->graph->nodes.count);
    for (size_t i = 0; i < node_count; i++) {
        dtf_output output;
        DTF_TRY_IN(dtf_job_resolve(job, nodes[i], &output), "--predict");
        needed[output.node->id] = true;
    }
    dtf_graph_mark_needed(job->graph, needed);
    json_t *table = find_table(job, needed, has_input);
    if (!table && !has_input)
        return dtf_invalid("--carry copies a column of a table, but data.eval has %s",
                           job->data.eval.count ? "only arrays" : "no source; add one, or give --input");

    json_t *eval = spell_out(&job->data.eval), *all = json_array();
    json_array_extend(all, json_object_get(job->document, "nodes")); // a graph with a model need have none
    json_object_set_new(eval, DTF_CARRY_PLACEHOLDER, carried_source(table, columns));
    json_array_append_new(all, json_pack("{s:s, s:s, s:s, s:[i, I, s]}", "name", DTF_CARRY_PLACEHOLDER, "op",
                                         "Placeholder", "dtype", "uint8", "shape", -1,
                                         (json_int_t)json_array_size(columns), "carried_bytes"));
    *document = json_copy(job->document);
    json_object_set_new(*document, "nodes", all);
    json_object_set_new(*document, "data", json_pack("{s:o, s:o}", "train", spell_out(&job->data.train), "eval", eval));
    return DTF_OK;
}
