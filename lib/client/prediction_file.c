#include "client/prediction_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "client/carried_type.h"
#include "client/prediction_format.h"
#include "client/value_text.h"
#include "formats/npy.h"

struct dtf_prediction_file {
    const char *path;
    const dtf_predicted_tensor *tensors;
    size_t count;
    int64_t row_bytes, rows;
    dtf_npy_writer *npy;

    const dtf_prediction_format *format; // NULL for a .npy
    void *writer;
    DTF_VEC(dtf_prediction_field) fields;
    dtf_value *values; // of one row

    // A carried column's type is known only after its last value. Where it is needed, the chunks wait in a file.
    dtf_carried_survey *surveys; // by field
    int spool;
    DTF_VEC(int64_t) spooled_rows; // of each chunk
};

static bool has_suffix(const char *path, const char *suffix) {
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, suffix) == 0;
}

static const dtf_prediction_format *format_of(const char *path) {
    const dtf_prediction_format *formats[] = {&dtf_csv_predictions, &dtf_jsonl_predictions, &dtf_parquet_predictions};
    for (size_t i = 0; i < DTF_COUNT(formats); i++)
        if (has_suffix(path, formats[i]->suffix))
            return formats[i];
    return NULL;
}

dtf_status dtf_prediction_file_check(const char *path, const dtf_predicted_tensor *tensors, size_t count) {
    if (format_of(path))
        return DTF_OK;
    if (!has_suffix(path, ".npy"))
        return dtf_invalid("%s: expected a name that ends in .npy, .csv, .jsonl or .parquet for the predictions", path);
    for (size_t i = 0; i < count; i++)
        if (tensors[i].carried)
            return dtf_invalid("%s: a .npy file has no place for --carry; write a .csv, .jsonl or .parquet", path);
    if (count > 1)
        return dtf_invalid("%s: a .npy file holds one array, and --predict names %zu nodes; write a .csv, .jsonl or "
                           ".parquet, or predict each in a run of its own",
                           path, count);
    return DTF_OK;
}

// --- Fields

static bool holds_indexes(dtf_dtype dtype) {
    return dtype == DTF_INT32 || dtype == DTF_INT64;
}

static dtf_parquet_field_type type_of(const dtf_predicted_tensor *tensor) {
    dtf_dtype dtype = tensor->spec.dtype;
    for (size_t i = 0; holds_indexes(dtype) && i < json_array_size(tensor->classes); i++)
        if (json_is_string(json_array_get(tensor->classes, i)))
            return DTF_PARQUET_AS_TEXT;
    if (dtype == DTF_INT64 || (dtype == DTF_INT32 && tensor->classes))
        return DTF_PARQUET_AS_INT64;
    return dtype == DTF_FLOAT32  ? DTF_PARQUET_AS_FLOAT
           : dtype == DTF_STRING ? DTF_PARQUET_AS_TEXT
           : dtype == DTF_BOOL   ? DTF_PARQUET_AS_BOOL
                                 : DTF_PARQUET_AS_INT32;
}

static dtf_status add_fields(dtf_prediction_file *file, const dtf_predicted_tensor *tensor) {
    dtf_shape shape = tensor->spec.shape;
    memmove(shape.dims, shape.dims + 1, (size_t)--shape.rank * sizeof *shape.dims);
    if (!tensor->carried) {
        DTF_PUSH(&file->fields, (dtf_prediction_field){tensor->name, shape, dtf_shape_count(&shape), tensor->classes,
                                                       type_of(tensor)});
        return DTF_OK;
    }
    if (tensor->spec.dtype != DTF_UINT8 || shape.rank != 2 ||
        shape.dims[0] != (int64_t)json_array_size(tensor->carried))
        return dtf_fail(DTF_FAILED, "the carried columns came as %s", dtf_spec_text(&tensor->spec).chars);
    size_t i;
    const json_t *name;
    json_array_foreach (tensor->carried, i, name)
        DTF_PUSH(&file->fields, (dtf_prediction_field){.name = json_string_value(name), .width = 1});
    return DTF_OK;
}

// --- Rows

static dtf_value predicted_value(const dtf_prediction_file *file, const dtf_predicted_tensor *tensor,
                                 const char *element) {
    dtf_dtype dtype = tensor->spec.dtype;
    if (dtype == DTF_STRING)
        return (dtf_value){DTF_VALUE_TEXT, .text = element,
                           .length = strnlen(element, (size_t)tensor->spec.text_width)};
    if (dtype == DTF_FLOAT32) {
        float real;
        memcpy(&real, element, sizeof real);
        return (dtf_value){DTF_VALUE_FLOAT, .real = real};
    }
    // CSV has no types, and there 0 and 1 can be summed.
    dtf_value value = {.kind = dtype == DTF_BOOL && file->format != &dtf_csv_predictions ? DTF_VALUE_BOOL
                                                                                         : DTF_VALUE_INTEGER};
    dtf_numbers_convert(dtf_number_type_of(dtype), element, 1, DTF_INT64, &value.integer);
    const json_t *class = holds_indexes(dtype) ? json_array_get(tensor->classes, (size_t)value.integer) : NULL;
    if (json_is_string(class))
        return (dtf_value){DTF_VALUE_TEXT, .text = json_string_value(class), .length = json_string_length(class)};
    value.integer = class ? json_integer_value(class) : value.integer;
    return value;
}

static dtf_status read_carried(dtf_prediction_file *file, size_t field, const char *bytes, size_t length,
                               dtf_value *value) {
    dtf_carried carried;
    if (!dtf_carry_read(bytes, length, &carried))
        return dtf_fail(DTF_FAILED, "the carried value is damaged");
    *value = carried.value;
    if (!file->writer)
        dtf_carried_survey_add(&file->surveys[field], &carried);
    if (!file->format->needs_types && dtf_value_is_text(*value) && !dtf_is_utf8(value->text, value->length))
        return dtf_invalid("found bytes that are not UTF-8, which only a .parquet can hold");
    return DTF_OK;
}

// Fills `values` with one of the chunk's rows.
static dtf_status read_row(dtf_prediction_file *file, const char *chunk, int64_t rows, int64_t row) {
    dtf_value *value = file->values;
    size_t field = 0;
    for (const dtf_predicted_tensor *tensor = file->tensors; tensor < file->tensors + file->count; tensor++) {
        int64_t row_bytes = dtf_spec_row_bytes(&tensor->spec);
        size_t size = tensor->carried ? (size_t)tensor->spec.shape.dims[2] : dtf_spec_item_size(&tensor->spec);
        for (const char *at = chunk + row * row_bytes, *end = at + row_bytes; at < end; at += size, value++) {
            if (!tensor->carried) {
                *value = predicted_value(file, tensor, at);
                continue;
            }
            DTF_TRY_IN(read_carried(file, field, at, size, value), "--carry %s: example %" PRId64 " (from 0)",
                       file->fields.items[field].name, file->rows + row);
            field++;
        }
        field += !tensor->carried;
        chunk += rows * row_bytes;
    }
    return DTF_OK;
}

// Without a writer, the rows are only surveyed.
static dtf_status take_rows(dtf_prediction_file *file, const char *chunk, int64_t rows) {
    for (int64_t row = 0; row < rows; row++) {
        DTF_TRY(read_row(file, chunk, rows, row));
        if (file->writer)
            DTF_TRY(file->format->write_row(file->writer, file->values));
    }
    file->rows += rows;
    return DTF_OK;
}

// --- Files

static dtf_status open_writer(dtf_prediction_file *file) {
    return file->format->create(file->path, file->fields.items, file->fields.count, &file->writer);
}

// It goes beside the output, where there must be room for about as much anyway.
static dtf_status open_spool(dtf_prediction_file *file) {
    const char *slash = strrchr(file->path, '/');
    DTF_AUTO_FREE char *path = dtf_format("%.*s.dtf-XXXXXX", slash ? (int)(slash + 1 - file->path) : 0, file->path);
    file->spool = mkostemp(path, O_CLOEXEC);
    if (file->spool < 0 || unlink(path) != 0)
        return dtf_fail_errno(DTF_FAILED, "cannot write a temporary file beside %s", file->path);
    file->surveys = DTF_NEW_ARRAY(dtf_carried_survey, file->fields.count);
    return DTF_OK;
}

static dtf_status write_spooled(dtf_prediction_file *file) {
    for (size_t i = 0; i < file->fields.count; i++)
        if (file->surveys[i].any)
            file->fields.items[i].type = dtf_carried_type(&file->surveys[i]);
    DTF_TRY(open_writer(file));
    file->rows = 0;
    DTF_EACH (rows, &file->spooled_rows) {
        size_t bytes = (size_t)(*rows * file->row_bytes);
        DTF_AUTO_FREE char *chunk = dtf_realloc(NULL, bytes, 1);
        DTF_TRY(dtf_read_at(file->spool, file->path, file->rows * file->row_bytes, chunk, bytes));
        DTF_TRY(take_rows(file, chunk, *rows));
    }
    return DTF_OK;
}

static dtf_status begin(dtf_prediction_file *file) {
    if (!file->format)
        return dtf_npy_create(file->path, &file->tensors->spec, &file->npy);
    bool carries = false;
    for (const dtf_predicted_tensor *tensor = file->tensors; tensor < file->tensors + file->count; tensor++) {
        DTF_TRY(add_fields(file, tensor));
        file->row_bytes += dtf_spec_row_bytes(&tensor->spec);
        carries |= tensor->carried != NULL;
    }
    size_t width = 0;
    DTF_EACH (field, &file->fields)
        width += (size_t)field->width;
    file->values = reallocarray(NULL, DTF_MAX(width, 1), sizeof *file->values);
    if (!file->values)
        return dtf_fail(DTF_FAILED, "no memory for a row of %zu values", width);
    return carries && file->format->needs_types ? open_spool(file) : open_writer(file);
}

dtf_status dtf_prediction_file_create(const char *path, const dtf_predicted_tensor *tensors, size_t count,
                                      dtf_prediction_file **out) {
    dtf_prediction_file *file = DTF_NEW(dtf_prediction_file);
    *file =
        (dtf_prediction_file){.path = path, .tensors = tensors, .count = count, .format = format_of(path), .spool = -1};
    dtf_status status = begin(file);
    if (status)
        dtf_prediction_file_abandon(file);
    else
        *out = file;
    return status;
}

dtf_status dtf_prediction_file_append(dtf_prediction_file *file, const char *chunk, int64_t rows) {
    if (file->npy)
        return dtf_npy_append(file->npy, chunk, rows);
    if (file->surveys) {
        DTF_TRY(dtf_write_all(file->spool, file->path, chunk, (size_t)(rows * file->row_bytes)));
        DTF_PUSH(&file->spooled_rows, rows);
    }
    return take_rows(file, chunk, rows);
}

dtf_status dtf_prediction_file_finish(dtf_prediction_file *file) {
    dtf_status status = file->surveys ? write_spooled(file) : DTF_OK;
    if (!status) {
        status = file->npy ? dtf_npy_finish(file->npy)
                           : file->format->finish(file->writer, dtf_spec_rows(&file->tensors->spec));
        file->writer = file->npy = NULL;
    }
    dtf_prediction_file_abandon(file);
    return status;
}

void dtf_prediction_file_abandon(dtf_prediction_file *file) {
    if (!file)
        return;
    dtf_npy_abandon(file->npy);
    if (file->writer)
        file->format->abandon(file->writer);
    dtf_close_at(&file->spool);
    free(file->spooled_rows.items);
    free(file->surveys);
    free(file->values);
    free(file->fields.items);
    free(file);
}
