// The data verb: reads a graph's data as a run would, and says what was understood.
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>

#include "data/coding.h"
#include "data/source.h"
#include "front/sources.h"
#include "inspect.h"
#include "table.h"

enum { FIRST_EXAMPLES = 3, VALUES_SHOWN = 6 };

// A named axis stays negative, which leaves its size to the data.
static dtf_spec one_example(dtf_node *placeholder) {
    dtf_spec spec = *dtf_output_spec((dtf_output){placeholder, 0});
    spec.shape.rank--;
    memmove(spec.shape.dims, spec.shape.dims + 1, (size_t)spec.shape.rank * sizeof *spec.shape.dims);
    return spec;
}

static json_t *training_source(const dtf_job *job, const dtf_node *placeholder) {
    DTF_EACH (source, &job->data.train)
        if (source->placeholder == placeholder)
            return source->source;
    return NULL;
}

// `*coding` is training's, once that has been added.
static dtf_status add_split(const dtf_job *job, const char *name, const dtf_job_split *split,
                            const dtf_data_options *options, json_t **coding, json_t *document) {
    if (split->count == 0)
        return DTF_OK;
    DTF_AUTO_FREE DTF_VEC(dtf_column_request) columns = {0};
    json_auto_t *sources = json_array();
    DTF_AUTO_FREE dtf_value_use *uses = dtf_find_uses(job->graph, NULL);
    DTF_EACH (each, split) {
        json_auto_t *used = dtf_source_with_use(each->source, uses[each->placeholder->id]);
        json_auto_t *like = split == &job->data.train ? json_incref(used)
                                                      : dtf_source_like(used, training_source(job, each->placeholder));
        json_t *source = dtf_source_with_coding(like, each->placeholder->name, *coding);
        json_array_append_new(sources, source);
        DTF_PUSH(&columns,
                 (dtf_column_request){each->placeholder->name, source, .spec = one_example(each->placeholder)});
    }
    dtf_dataset *dataset;
    DTF_TRY_IN(dtf_dataset_open(columns.items, (int)columns.count, options, &dataset), "data.%s", name);
    json_t *described = dtf_dataset_describe(dataset, FIRST_EXAMPLES);
    json_object_set_new(described, "notes", dtf_dataset_notes(dataset));
    json_auto_t *entries = dtf_dataset_coding_entries(dataset);
    json_t *column;
    EACH_AT (column, described, "placeholders")
        json_object_set(column, "coding", json_object_get(entries, dtf_json_string_at(column, "name")));
    if (!*coding)
        *coding = dtf_coding_with_entries(NULL, entries);
    json_object_set_new(document, name, described);
    dtf_dataset_close(dataset);
    return DTF_OK;
}

static dtf_status gather_data(const inspect_options *options, json_t **document) {
    dtf_job *job;
    DTF_TRY(read_job(options, &job));
    DTF_AUTO_FREE char *graph = dtf_strdup(options->operand);
    int cores = dtf_core_count();
    dtf_data_options data = {
        .data_dir = options->data_dir ? options->data_dir : dirname(graph),
        .cache_dir = options->cache_dir,
        .team = {dtf_pool_new(cores), cores},
    };
    *document = json_object();
    json_auto_t *coding = NULL;
    dtf_status status = add_split(job, "train", &job->data.train, &data, &coding, *document);
    if (!status)
        status = add_split(job, "eval", &job->data.eval, &data, &coding, *document);
    dtf_pool_free(data.team.pool);
    dtf_job_free(job);
    return status;
}

static void print_placeholders(json_t *split) {
    table columns = table_new("PLACEHOLDER|EXAMPLE|FORMAT|>MIN|>MAX|>MISSING|>NOT FINITE|FIRST EXAMPLE");
    json_t *column;
    EACH_AT (column, split, "placeholders") {
        DTF_AUTO_FREE dtf_text first = {0};
        append_value(&first, json_array_get(json_object_get(column, "first"), 0), VALUES_SHOWN);
        table_member(&columns, column, "name");
        table_spec(&columns, column);
        table_member(&columns, column, "format");
        table_member(&columns, column, "min");
        table_member(&columns, column, "max");
        table_member(&columns, column, "missing");
        table_member(&columns, column, "not_finite");
        table_cell(&columns, "%s", dtf_text_get(&first));
    }
    table_finish(&columns, NULL);
}

static void print_fits(json_t *split) {
    json_t *column;
    EACH_AT (column, split, "placeholders") {
        const char *name = dtf_json_string_at(column, "name");
        json_t *fit = json_object_get(json_object_get(column, "coding"), "fit"),
               *classes = json_object_get(fit, "classes");
        DTF_AUTO_FREE dtf_text first = {0}, second = {0};
        append_value(&first, classes ? classes : json_object_get(fit, "mean"), VALUES_SHOWN);
        append_value(&second, json_object_get(fit, "deviation"), VALUES_SHOWN);
        if (classes)
            print_line("%s has %zu classes: %s", name, json_array_size(classes), dtf_text_get(&first));
        else if (fit)
            print_line("%s is scaled: mean %s, deviation %s", name, dtf_text_get(&first), dtf_text_get(&second));
    }
}

// Whatever else the file's decoder noted.
static void add_findings(table *files, json_t *file) {
    DTF_AUTO_FREE dtf_text text = {0};
    const char *key;
    json_t *value;
    json_object_foreach (file, key, value) {
        bool has_column = strcmp(key, "path") == 0 || strcmp(key, "bytes") == 0 || strcmp(key, "examples") == 0;
        if (has_column || json_is_null(value) || (json_is_integer(value) && json_integer_value(value) == 0))
            continue;
        dtf_text_printf(&text, "%s%s ", text.length ? "; " : "", key);
        if (json_is_string(value)) { // quoted, since it may be a comma or a tab
            DTF_AUTO_FREE char *quoted = json_dumps(value, JSON_ENCODE_ANY);
            dtf_text_printf(&text, "%s", quoted ? quoted : "");
        } else {
            append_value(&text, value, VALUES_SHOWN);
        }
    }
    table_cell(files, "%s", dtf_text_get(&text));
}

static void print_files(json_t *split) {
    table files = table_new("PLACEHOLDER|FILE|>BYTES|>EXAMPLES|READ AS");
    json_t *column, *file;
    EACH_AT (column, split, "placeholders") {
        EACH_AT (file, column, "files") {
            table_member(&files, column, "name");
            table_member(&files, file, "path");
            table_bytes(&files, file, "bytes");
            table_member(&files, file, "examples");
            add_findings(&files, file);
        }
    }
    table_finish(&files, NULL);
}

static void print_data(const inspect_options *options, json_t *document) {
    if (json_object_size(document) == 0)
        print_line("%s has no data", options->operand);
    int printed = 0;
    const char *name;
    json_t *split, *note;
    json_object_foreach (document, name, split) {
        printf("%s%s: %" PRId64 " examples\n", printed++ ? "\n" : "", name, dtf_json_int_at(split, "examples"));
        print_placeholders(split);
        if (strcmp(name, "train") == 0)
            print_fits(split);
        putchar('\n');
        print_files(split);
        EACH_AT (note, split, "notes")
            print_line("%s", json_string_value(note));
    }
}

const inspect_verb data_verb = {"data",
                                .operand = "GRAPH",
                                .takes = TAKES_SET | TAKES_DATA,
                                .gather = gather_data,
                                .print = print_data,
                                .summary = "how the data files were understood",
                                .example = "dtf-inspect data graph.json --data-dir data"};
