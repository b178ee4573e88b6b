#include "data/inherit.h"

#include "base/json.h"
#include "data/decode.h"
#include "data/decode_jsonl.h"
#include "data/decode_parquet.h"
#include "data/detect.h"
#include "data/fit.h"
#include "data/meaning.h"
#include "data/stand_in.h"

dtf_status dtf_check_coding_entry(json_t *entry) {
    if (!json_is_object(entry))
        return dtf_invalid("expected an object, found %s", dtf_json_describe(entry).chars);
    json_auto_t *source = json_copy(entry);
    static const char *const renamed[][2] = {
        {DTF_ENTRY_FIT, DTF_FIT_KEY}, {DTF_ENTRY_NAMES, DTF_NAMES_KEY}, {DTF_ENTRY_LABELS, DTF_LABELS_KEY}};
    for (size_t i = 0; i < DTF_COUNT(renamed); i++) {
        json_object_set(source, renamed[i][1], json_object_get(entry, renamed[i][0]));
        json_object_del(source, renamed[i][0]);
    }
    json_object_set_new(source, "path", json_string("-"));
    return dtf_source_check(source);
}

static void copy_member(json_t *to, const char *key, const json_t *from, const char *from_key) {
    if (json_object_get(from, from_key))
        json_object_set(to, key, json_object_get(from, from_key));
}

static dtf_inheritance inheritance_from_model(const dtf_source *training) {
    return training->whole_split ? DTF_INHERIT_ALL : DTF_INHERIT_CODING;
}

static dtf_status check_against_model(const json_t *training, const dtf_source *source) {
    dtf_comparison how = {"data.train", "the stored model", .first_release = source->first_release};
    dtf_status status = source->model ? dtf_check_same_meaning(training, source->model, how) : DTF_OK;
    if (!status)
        return DTF_OK;
    return dtf_status_first(
        dtf_invalid("%s; to learn another coding, start afresh or give the placeholder another name", status->message),
        status);
}

// A new entry, or NULL if nothing is known of training.
static dtf_status find_learnt(const dtf_source *source, json_t **learnt) {
    if (!source->trained_on || json_is_null(source->trained_on)) {
        *learnt = json_incref(source->model);
        return DTF_OK;
    }
    dtf_source training;
    DTF_TRY(dtf_source_parse(source->trained_on, &training));
    DTF_TRY(check_against_model(source->trained_on, source));
    *learnt = dtf_meaning_of(source->trained_on);
    dtf_inherit_meaning(*learnt, source->model, training.formats, inheritance_from_model(&training));
    copy_member(*learnt, DTF_ENTRY_FIT, source->model, DTF_ENTRY_FIT);
    copy_member(*learnt, DTF_ENTRY_NAMES, source->model, DTF_ENTRY_NAMES);
    return DTF_OK;
}

// Text of an unknown name would be taken for bytes, unless training shows that it is a table.
static dtf_status detect(const dtf_source *source, const json_t *learnt, const char *data_dir, dtf_dtype dtype,
                         dtf_data_format *format) {
    DTF_CLEANUP(dtf_data_files_free) dtf_data_files files = {0};
    DTF_TRY(dtf_data_files_find(source->path, data_dir, &files));
    dtf_status status = dtf_detect_format(source, &files, dtype, format);
    dtf_source hinted = *source;
    hinted.formats &= dtf_meaning_formats(learnt);
    if (source->whole_split > 1 && hinted.formats != 1U << DTF_DATA_BYTES)
        hinted.formats &= ~(1U << DTF_DATA_BYTES);
    bool hints_bytes = hinted.formats == 1U << DTF_DATA_BYTES;
    if (!hinted.formats || (status ? !hints_bytes : *format != DTF_DATA_BYTES))
        return status;
    dtf_status_free(status);
    return dtf_detect_format(&hinted, &files, dtype, format);
}

static dtf_status read_by_name(json_t *own, const dtf_source *source, const char *placeholder, const json_t *learnt,
                               dtf_data_format format) {
    json_t *features = json_object_get(learnt, "feature");
    if (dtf_option_formats("columns") & 1U << format) {
        if (!json_object_get(own, "columns") && !json_object_get(own, "except"))
            json_object_set_new(own, "columns", features ? json_incref(features) : json_string_nocheck(placeholder));
        return DTF_OK;
    }
    bool has_windows =
        json_object_get(own, "window") || json_object_get(own, "offset") || json_object_get(own, "stride");
    if (source->whole_split == 1 || format == DTF_DATA_TFRECORD || format == DTF_DATA_IMAGES || has_windows)
        return DTF_OK;
    return dtf_invalid("the split is one path, but format %s has no columns to find the placeholders by; give each its "
                       "own source",
                       dtf_data_format_names[format]);
}

static dtf_comparison with_training(const dtf_source *source) {
    return (dtf_comparison){"data.eval", json_is_null(source->trained_on) ? "the stored model" : "data.train",
                            .by_place = true, .first_release = source->first_release};
}

static dtf_status inherit(json_t *own, const dtf_source *source, const json_t *learnt, dtf_data_format format) {
    if (source->trained_on && learnt)
        DTF_TRY(dtf_check_same_meaning(own, learnt, with_training(source)));
    else if (!source->trained_on)
        DTF_TRY(check_against_model(own, source));
    dtf_inherit_meaning(own, learnt, 1U << format,
                        source->trained_on ? DTF_INHERIT_ALL : inheritance_from_model(source));
    if (json_object_get(learnt, "scale") && !json_object_get(own, "scale"))
        return dtf_invalid("training has \"scale\", which format %s cannot take", dtf_data_format_names[format]);
    if (json_object_get(own, "scale") || json_is_string(json_object_get(own, "classes")))
        copy_member(own, DTF_FIT_KEY, learnt, DTF_ENTRY_FIT);
    copy_member(own, DTF_NAMES_KEY, learnt, DTF_ENTRY_NAMES);
    json_object_set_new(own, "format", json_string(dtf_data_format_names[format]));
    return DTF_OK;
}

static dtf_status check_complete(const dtf_column *column) {
    const dtf_source *source = &column->source;
    bool scales = source->scale != DTF_NO_OPTION;
    if (!source->auto_classes && !source->classes && (source->min_count != DTF_NO_OPTION || source->per_column))
        return dtf_invalid("\"%s\" goes with \"classes\": \"auto\"", source->per_column ? "per_column" : "min_count");
    if (json_is_string(source->missing) && !scales)
        return dtf_invalid("\"missing\": \"mean\" goes with \"scale\"");
    if (scales && column->spec.dtype != DTF_FLOAT32)
        return dtf_invalid("\"scale\" gives float32, but the placeholder is %s", dtf_dtype_names[column->spec.dtype]);
    return DTF_OK;
}

static dtf_status init(const dtf_column_request *request, const char *data_dir, dtf_column *column, json_t **learnt) {
    *column = (dtf_column){.fd = -1};
    dtf_source source;
    json_auto_t *given = dtf_source_copy(request->source);
    DTF_TRY(dtf_source_check(request->source));
    DTF_TRY(dtf_adapt_to_stand_in(given, data_dir, request->spec.dtype));
    DTF_TRY(dtf_source_parse(given, &source));
    if (source.model)
        DTF_TRY_IN(dtf_check_coding_entry(source.model), "the stored coding");
    if (!source.carried)
        DTF_TRY(find_learnt(&source, learnt));
    json_auto_t *own = dtf_source_copy(given);
    json_object_del(own, DTF_MODEL_KEY);
    if (*learnt || source.whole_split) {
        dtf_data_format format = DTF_DATA_CSV;
        DTF_TRY(detect(&source, *learnt, data_dir, request->spec.dtype, &format));
        DTF_TRY(inherit(own, &source, *learnt, format));
        if (source.whole_split)
            DTF_TRY(read_by_name(own, &source, request->placeholder, *learnt, format));
    }
    if (source.model)
        json_object_set_new(own, DTF_MODEL_KEY, json_true());
    dtf_column_request resolved = *request;
    resolved.source = own;
    DTF_TRY(dtf_column_init(&resolved, data_dir, column));
    return check_complete(column);
}

static dtf_status init_training(const dtf_column *column, const char *data_dir, dtf_column *training) {
    dtf_column_request request = {column->placeholder, column->source.trained_on,
                                  .spec = {.dtype = column->spec.dtype, .shape = column->asked}};
    json_auto_t *nothing = NULL;
    return init(&request, data_dir, training, &nothing);
}

static dtf_status read_trained_names(const dtf_column *column, const char *data_dir, json_t **names) {
    json_t *features = json_object_get(column->source.trained_on, "feature");
    if (features) {
        *names = dtf_item_list(features);
        return DTF_OK;
    }
    DTF_CLEANUP(dtf_column_close) dtf_column training = {.fd = -1};
    DTF_TRY(init_training(column, data_dir, &training));
    if (training.format == DTF_DATA_PARQUET)
        return dtf_read_parquet_names(&training, names);
    if (training.format == DTF_DATA_JSONL)
        return dtf_read_jsonl_names(&training, names);
    return training.format == DTF_DATA_CSV ? dtf_read_column_names(&training, names) : DTF_OK;
}

static bool has_training_source(const dtf_column *column) {
    return column->source.trained_on && !json_is_null(column->source.trained_on);
}

static bool reads_training_files(const dtf_column *column) {
    json_t *training = column->source.trained_on;
    return json_equal(column->source.path, json_is_object(training) ? json_object_get(training, "path") : training);
}

// A single column may be chosen to be another. A model without a coding may well be used where its training data is
// not, so that is no error.
static void follow_training(dtf_column *column, const json_t *learnt, const char *data_dir) {
    const dtf_source *source = &column->source;
    if (!(dtf_option_formats("columns") & 1U << column->format) || dtf_names_a_column(source->columns))
        return;
    if (source->model) {
        if (column->width != 1 || !source->columns || json_equal(source->columns, json_object_get(learnt, "columns")))
            column->trained_names = json_incref(source->learnt_names);
    } else if (has_training_source(column) && column->width != 1 && !reads_training_files(column)) {
        dtf_status status = read_trained_names(column, data_dir, &column->trained_names);
        column->order_unchecked = status != DTF_OK;
        dtf_status_free(status);
    }
}

// Where training names no columns, only its table's header can contradict the names that this source lists.
static dtf_status check_listed_order(const dtf_column *column, const json_t *learnt, const char *data_dir) {
    const dtf_source *source = &column->source;
    json_t *listed = source->feature ? source->feature : source->columns;
    if (source->model || !has_training_source(column) || dtf_item_count(listed) < 2 || !dtf_names_a_column(listed) ||
        dtf_names_a_column(json_object_get(learnt, "columns")))
        return DTF_OK;
    json_auto_t *names = NULL;
    dtf_status_free(read_trained_names(column, data_dir, &names));
    return dtf_check_same_order(listed, names, with_training(source));
}

dtf_status dtf_column_init_as_trained(const dtf_column_request *request, const char *data_dir, dtf_column *column) {
    json_auto_t *learnt = NULL;
    DTF_TRY(init(request, data_dir, column, &learnt));
    if (column->source.carried)
        return DTF_OK;
    follow_training(column, learnt, data_dir);
    return check_listed_order(column, learnt, data_dir);
}

// --- Fitting, for a split that is not training's

static bool training_has_fit(const dtf_column *column) {
    json_auto_t *training = dtf_meaning_of(column->source.trained_on);
    return json_is_string(json_object_get(training, "classes")) || json_object_get(training, "scale");
}

static bool wants_fit(const dtf_column *column) {
    return !column->source.model && training_has_fit(column) &&
           (dtf_column_lacks_fit(column) || column->source.classes);
}

static dtf_status take_fit(dtf_column *column, const dtf_column *training) {
    if (dtf_column_lacks_fit(column))
        return dtf_column_set_fit(column, training->source.fit);
    json_auto_t *learnt = dtf_meaning_of(training->options);
    json_object_set(learnt, DTF_ENTRY_FIT, training->source.fit);
    return dtf_check_same_meaning(column->options, learnt, with_training(&column->source));
}

static void close_columns(dtf_dataset *dataset) {
    for (int i = 0; i < dataset->count; i++)
        dtf_column_close(&dataset->columns[i]);
    free(dataset->columns);
}

// A table's header is found by all that is read of it, so the sources that share a path with a fitted one come along.
static bool takes_part(const dtf_dataset *dataset, const dtf_column *column) {
    if (column->format != DTF_DATA_CSV)
        return wants_fit(column);
    json_t *path = json_object_get(column->source.trained_on, "path");
    for (const dtf_column *other = dataset->columns; other < dataset->columns + dataset->count; other++)
        if (json_equal(path, json_object_get(other->source.trained_on, "path")) && wants_fit(other))
            return true;
    return false;
}

static dtf_status fit_on_training(dtf_dataset *dataset, const dtf_data_options *options) {
    DTF_CLEANUP(close_columns) dtf_dataset training = {.columns = DTF_NEW_ARRAY(dtf_column, dataset->count)};
    DTF_AUTO_FREE int *heirs = DTF_NEW_ARRAY(int, dataset->count);
    for (int i = 0; i < dataset->count; i++) {
        if (!takes_part(dataset, &dataset->columns[i]))
            continue;
        heirs[training.count] = i;
        DTF_TRY(init_training(&dataset->columns[i], options->data_dir, &training.columns[training.count++]));
    }
    DTF_TRY(dtf_decode_columns(training.columns, training.count, options));
    for (int i = 0; i < training.count; i++) {
        dtf_column *heir = &dataset->columns[heirs[i]];
        if (wants_fit(heir))
            DTF_TRY_IN(take_fit(heir, &training.columns[i]), "data of \"%s\"", heir->placeholder);
    }
    return DTF_OK;
}

dtf_status dtf_fit_on_training(dtf_dataset *dataset, const dtf_data_options *options) {
    bool wanted = false;
    for (const dtf_column *column = dataset->columns; column < dataset->columns + dataset->count; column++) {
        wanted |= wants_fit(column);
        // Folders may stand for the indexes that training read as numbers.
        if (column->source.trained_on && dtf_column_lacks_fit(column) && !wants_fit(column) &&
            column->source.label == DTF_NO_OPTION)
            return dtf_invalid("data of \"%s\": %s is fitted on data.train, which has no such source",
                               column->placeholder,
                               column->source.auto_classes ? "\"classes\": \"auto\"" : "\"scale\"");
    }
    return wanted ? dtf_context(fit_on_training(dataset, options), "fitting on data.train, as no model has the fit")
                  : DTF_OK;
}

// --- Names

json_t *dtf_column_names(const dtf_column *column) {
    json_t *names = NULL;
    for (size_t i = 0; !json_is_array(names) && i < column->files.count; i++)
        names = json_object_get(json_array_get(column->file_facts, i), "names");
    return json_is_array(names) ? names : NULL;
}

static bool has_names_of(const dtf_column *column, const dtf_column *other) {
    return json_equal(dtf_column_names(column), other->source.learnt_names);
}

dtf_status dtf_check_found_names(const dtf_dataset *dataset) {
    const dtf_column *end = dataset->columns + dataset->count;
    for (const dtf_column *column = dataset->columns; column < end; column++) {
        if (!column->source.learnt_names || !dtf_column_names(column) || has_names_of(column, column))
            continue;
        DTF_TRY_IN(dtf_check_same_order(dtf_column_names(column), column->source.learnt_names,
                                        (dtf_comparison){.own = column->files.items[0].path, .trained = "training"}),
                   "data of \"%s\"", column->placeholder);
        for (const dtf_column *other = column + 1; other < end; other++)
            if (has_names_of(column, other) && has_names_of(other, column))
                return dtf_invalid("%s: \"%s\" and \"%s\" each read the columns that the other had in training",
                                   column->files.items[0].path, column->placeholder, other->placeholder);
    }
    return DTF_OK;
}
