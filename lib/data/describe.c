// What a data set tells of itself.
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/json.h"
#include "data/column.h"
#include "data/crops.h"
#include "data/image_files.h"

static json_t *describe_files(const dtf_column *column) {
    if (column->format == DTF_DATA_IMAGES)
        return dtf_describe_image_files(&column->files);
    json_t *files = json_array();
    for (size_t i = 0; i < column->files.count; i++) {
        int64_t examples = dtf_column_examples_before(column, i + 1) - dtf_column_examples_before(column, i);
        json_t *file = json_pack("{s:o, s:I, s:I}", "path", dtf_json_text(column->files.items[i].path), "bytes",
                                 (json_int_t)column->files.items[i].bytes, "examples", (json_int_t)examples);
        json_object_update(file, json_array_get(column->file_facts, i));
        json_object_del(file, "end");
        json_array_append_new(files, file);
    }
    return files;
}

static void describe_reals(const dtf_column *column, json_t *out) {
    float block[4096];
    dtf_real_range range = {INFINITY, .max = -INFINITY};
    for (int64_t done = 0; done < column->count; done += (int64_t)DTF_COUNT(block)) {
        int64_t count = DTF_MIN(column->count - done, (int64_t)DTF_COUNT(block));
        dtf_column_read(column, done, count, DTF_FLOAT32, block);
        dtf_reals_range(block, count, &range);
    }
    json_object_set_new(out, "min", dtf_json_real(range.min <= range.max ? range.min : NAN));
    json_object_set_new(out, "max", dtf_json_real(range.min <= range.max ? range.max : NAN));
    json_object_set_new(out, "not_finite", json_integer(range.not_finite));
}

static json_t *describe_example(const dtf_column *column, int64_t example) {
    json_t *values = json_array();
    int64_t start = dtf_column_example_start(column, example);
    int64_t end = column->lists.per_example ? dtf_column_example_start(column, example + 1) : start + column->width;
    for (int64_t i = start; i < end; i++) {
        bool real = column->spec.dtype == DTF_FLOAT32;
        union {
            float real;
            int64_t integer;
        } value;
        dtf_column_read(column, i, 1, real ? DTF_FLOAT32 : DTF_INT64, &value);
        json_array_append_new(values, real ? dtf_json_real(value.real) : json_integer(value.integer));
    }
    return values;
}

static json_t *describe_column(const dtf_dataset *dataset, int index, int64_t first_examples) {
    const dtf_column *column = &dataset->columns[index];
    json_t *out = json_pack("{s:o, s:s, s:o, s:s, s:o, s:I}", "name", dtf_json_text(column->placeholder), "dtype",
                            dtf_dtype_names[column->spec.dtype], "shape", dtf_shape_to_json(&column->spec.shape),
                            "format", dtf_data_format_names[column->format], "files", describe_files(column), "missing",
                            (json_int_t)column->missing);
    if (dtf_source_is_cropped(&column->source)) {
        json_object_set_new(out, "first", dtf_describe_crops(dataset, index, first_examples));
        return out;
    }
    if (column->spec.dtype == DTF_FLOAT32) {
        describe_reals(column, out);
    } else {
        int64_t min = column->span.least, max = column->span.most;
        if (column->format == DTF_DATA_BYTES) // the last of those that were decoded may have been dropped
            dtf_numbers_range(column->stored, column->numbers, column->count, &min, &max);
        json_object_set_new(out, "min", min <= max ? json_integer(min) : json_null());
        json_object_set_new(out, "max", min <= max ? json_integer(max) : json_null());
    }
    if (column->lists.per_example)
        json_object_set_new(out, "lists",
                            json_pack("{s:I, s:I, s:f}", "shortest",
                                      (json_int_t)(column->ends.shortest / column->lists.item_width), "longest",
                                      (json_int_t)(column->ends.longest / column->lists.item_width), "mean",
                                      (double)column->count / (double)(column->ends.count * column->lists.item_width)));
    json_t *first = json_array();
    for (int64_t example = 0; example < first_examples; example++)
        json_array_append_new(first, describe_example(column, example));
    json_object_set_new(out, "first", first);
    return out;
}

json_t *dtf_dataset_describe(const dtf_dataset *dataset, int64_t first_examples) {
    json_t *placeholders = json_array();
    for (int i = 0; i < dataset->count; i++)
        json_array_append_new(placeholders, describe_column(dataset, i, DTF_MIN(first_examples, dataset->size)));
    return json_pack("{s:I, s:o}", "examples", (json_int_t)dataset->size, "placeholders", placeholders);
}

static void note_count(dtf_text *note, int64_t count, const char *thing, const char *place) {
    if (count > 0)
        dtf_text_printf(note, "%s%" PRId64 " %s%s%s", note->length ? " and " : "", count, thing, count > 1 ? "s" : "",
                        place);
}

static bool expects_header(const dtf_dataset *dataset, uint64_t group) {
    for (const dtf_column *column = dataset->columns; column < dataset->columns + dataset->count; column++) {
        const dtf_source *source = &column->source;
        if (column->key.group == group && (source->header || column->trained_names ||
                                           dtf_names_a_column(source->columns) || dtf_names_a_column(source->except)))
            return true;
    }
    return false;
}

// True if a file in place of the split's own may lack numbered columns, and neither its width nor its header can tell.
static bool assumes_excepted(const dtf_dataset *dataset, const dtf_column *column) {
    const dtf_source *source = &column->source;
    if (!dtf_column_is_open(column) || !source->except || dtf_names_a_column(source->except) ||
        (column->trained_names && dtf_json_int_at(json_array_get(column->file_facts, 0), "header_line")))
        return false;
    size_t read = 0;
    for (const dtf_column *other = dataset->columns; other < dataset->columns + dataset->count; other++)
        read += dtf_item_count(other->source.columns);
    return read < dtf_item_count(source->split_columns);
}

// Takes the text. Columns that share a file would each say the same of it.
static void add_note(json_t *notes, json_t *noted, char *text) {
    if (!json_object_get(noted, text))
        json_array_append_new(notes, dtf_json_text(text));
    json_object_set_new_nocheck(noted, text, json_true());
    free(text);
}

json_t *dtf_dataset_notes(const dtf_dataset *dataset) {
    json_t *notes = json_array();
    json_auto_t *noted = json_object();
    for (const dtf_column *column = dataset->columns; column < dataset->columns + dataset->count; column++) {
        if (column->passed_over)
            add_note(notes, noted, dtf_strdup(column->passed_over));
        bool header_expected = expects_header(dataset, column->key.group);
        for (size_t i = 0; i < column->files.count; i++) {
            const char *path = column->files.items[i].path;
            json_t *facts = json_array_get(column->file_facts, i);
            int64_t header = dtf_json_int_at(facts, "header_line");
            DTF_AUTO_FREE dtf_text passed = {0};
            note_count(&passed, dtf_json_int_at(facts, "title_lines"), "line",
                       header ? " above the header" : " above the table");
            note_count(&passed, dtf_json_int_at(facts, "empty_rows"), "empty row", "");
            note_count(&passed, dtf_json_int_at(facts, "repeated_headers"), "repeated header", "");
            note_count(&passed, dtf_json_int_at(facts, "odd_rows"), "odd row", "");
            if (passed.length)
                add_note(notes, noted, dtf_format("%s: passed over %s", path, passed.chars));
            if (header && !header_expected)
                add_note(notes, noted, dtf_format("%s: took line %" PRId64 " for a header", path, header));
        }
        if (assumes_excepted(dataset, column))
            add_note(notes, noted,
                     dtf_format("%s: the size of \"%s\" comes from the data, so the file is taken to have the columns "
                                "that \"except\" numbers",
                                column->files.items[0].path, column->placeholder));
        if (column->order_unchecked && dtf_json_int_at(json_array_get(column->file_facts, 0), "header_line"))
            add_note(notes, noted,
                     dtf_format("%s: cannot read the training table's header, so the columns for \"%s\" must be in "
                                "the order that they had there",
                                column->files.items[0].path, column->placeholder));
    }
    return notes;
}
