#include "data/stand_in.h"

#include "base/json.h"
#include "base/map.h"
#include "data/detect.h"

static void rename_option(json_t *source, const char *from, const char *to) {
    json_object_set(source, to, json_object_get(source, from));
    json_object_del(source, from);
}

dtf_status dtf_adapt_to_stand_in(json_t *own, const char *data_dir, dtf_dtype dtype) {
    static const unsigned any_content = 1U << DTF_DATA_BYTES | 1U << DTF_DATA_IMAGES;
    dtf_source source;
    DTF_TRY(dtf_source_parse(own, &source));
    if (!source.replaced || source.formats & any_content)
        return DTF_OK;
    DTF_CLEANUP(dtf_data_files_free) dtf_data_files files = {0};
    DTF_TRY(dtf_data_files_find(source.path, data_dir, &files));
    dtf_data_format format = DTF_DATA_CSV;
    DTF_TRY(dtf_detect_format(&(dtf_source){.format = DTF_NO_OPTION, .formats = ~any_content}, &files, dtype, &format));
    if (source.formats & 1U << format)
        return DTF_OK;
    const char *key;
    json_t *value;
    void *later;
    json_object_del(own, "format");
    json_object_foreach_safe(own, later, key,
                             value) if (dtf_option_is_layout(key) && !(dtf_option_formats(key) & 1U << format))
        json_object_del(own, key);
    if (format == DTF_DATA_TFRECORD && dtf_names_a_column(json_object_get(own, "columns")))
        rename_option(own, "columns", "feature");
    else if (dtf_option_formats("columns") & 1U << format && json_object_get(own, "feature"))
        rename_option(own, "feature", "columns");
    return DTF_OK;
}

static dtf_phrase own_file_text(const dtf_column *column) {
    json_t *path = column->source.replaced;
    return json_is_null(path) ? (dtf_phrase){"no source"} : dtf_json_describe(dtf_item_at(path, 0));
}

// `part` is what both would read.
static dtf_status check_pair(const dtf_column *a, const dtf_column *b, const char *part) {
    json_t *first = a->source.replaced, *second = b->source.replaced;
    if (a == b || !first || !second || (!json_is_null(first) && json_equal(first, second)))
        return DTF_OK;
    DTF_AUTO_FREE char *files = dtf_data_files_text(&b->files);
    return dtf_invalid("--input: %s cannot stand for the sources of both \"%s\" (%s) and \"%s\" (%s), since each would "
                       "read the same %s; give each its file with --set data.eval.NAME=FILE, or with .path=FILE",
                       files, a->placeholder, own_file_text(a).chars, b->placeholder, own_file_text(b).chars, part);
}

static bool has_parts(const dtf_column *column) {
    return column->format == DTF_DATA_CSV || column->format == DTF_DATA_PARQUET || column->format == DTF_DATA_JSONL ||
           column->format == DTF_DATA_TFRECORD;
}

dtf_status dtf_check_stand_in_format(const dtf_dataset *dataset) {
    const dtf_column *first = NULL;
    for (const dtf_column *column = dataset->columns; column < dataset->columns + dataset->count; column++) {
        if (has_parts(column) || column->source.label != DTF_NO_OPTION)
            continue;
        first = first ? first : column;
        DTF_TRY(check_pair(first, column,
                           column->format == DTF_DATA_BYTES    ? "bytes"
                           : column->format == DTF_DATA_IMAGES ? "images"
                                                               : "array"));
    }
    return DTF_OK;
}

static json_t *parts_of(const dtf_column *column) {
    if (column->format == DTF_DATA_TFRECORD)
        return column->source.feature ? json_incref(column->source.feature) : dtf_json_text(column->placeholder);
    json_t *cells = NULL;
    for (size_t i = 0; !cells && i < column->files.count; i++)
        cells = json_object_get(json_array_get(column->file_facts, i), "columns");
    return json_incref(cells);
}

dtf_status dtf_check_stand_in_parts(const dtf_dataset *dataset) {
    DTF_CLEANUP(dtf_arena_free) dtf_arena names = {0};
    DTF_CLEANUP(dtf_map_free) dtf_map readers = {0};
    for (dtf_column *column = dataset->columns; column < dataset->columns + dataset->count; column++) {
        json_auto_t *parts =
            column->source.replaced && !column->source.carried && has_parts(column) ? parts_of(column) : NULL;
        for (size_t i = 0; i < dtf_item_count(parts); i++) {
            const json_t *item = dtf_item_at(parts, i);
            DTF_AUTO_FREE char *part =
                json_is_string(item) ? dtf_format("feature \"%s\"", json_string_value(item))
                                     : dtf_format("column %" JSON_INTEGER_FORMAT " (from 0)", json_integer_value(item));
            const dtf_column *first = dtf_map_get(&readers, part);
            if (first)
                DTF_TRY(check_pair(first, column, part));
            else
                dtf_map_put(&readers, dtf_arena_strdup(&names, part), column);
        }
    }
    return DTF_OK;
}
