#include "support/datasets.h"

#include <string.h>

#include "base/memory.h"
#include "support/gather.h"

json_t *datasets_json(const char *text) {
    DTF_AUTO_FREE char *quoted = dtf_strdup(text);
    for (char *c = quoted; (c = strchr(c, '\''));)
        *c = '"';
    json_t *json = json_loads(quoted, JSON_DECODE_ANY, NULL);
    assert_non_null(json);
    return json;
}

dtf_status datasets_open(const column_case *cases, int count, const dtf_data_options *options, dtf_dataset **out) {
    static const char *const names[] = {"a", "b", "c", "d"};
    dtf_column_request requests[DTF_COUNT(names)] = {0};
    assert_in_range(count, 0, DTF_COUNT(names));
    for (int i = 0; i < count; i++)
        requests[i] =
            (dtf_column_request){names[i], datasets_json(cases[i].source),
                                 .spec = {.dtype = cases[i].dtype, .shape = {cases[i].width != 0, {cases[i].width}}}};
    dtf_status status =
        dtf_dataset_open(requests, count, options ? options : &(dtf_data_options){.cache_dir = "cache"}, out);
    for (int i = 0; i < count; i++)
        json_decref(requests[i].source);
    return status;
}

dtf_status datasets_try(const char *source, dtf_dtype dtype, int64_t width) {
    dtf_dataset *dataset = NULL;
    dtf_status status = datasets_open(&(column_case){source, dtype, width}, 1, NULL, &dataset);
    dtf_dataset_close(dataset);
    return status;
}

static dtf_status settle(const char *source, dtf_shape *shape) {
    json_auto_t *json = datasets_json(source);
    dtf_column_request request = {"a", json, .spec = {.dtype = DTF_FLOAT32, .shape = *shape}};
    dtf_dataset *dataset;
    DTF_TRY(dtf_dataset_open(&request, 1, &(dtf_data_options){.cache_dir = "cache"}, &dataset));
    *shape = dtf_dataset_spec(dataset, 0)->shape;
    dtf_dataset_close(dataset);
    return DTF_OK;
}

dtf_status datasets_try_shape(const char *source, dtf_shape shape) {
    return settle(source, &shape);
}

void datasets_check_shape(const char *source, dtf_shape shape, const char *expected, const char *file, int line) {
    scratch_check_status(settle(source, &shape), 0, (const char *[]){NULL}, file, line);
    _assert_string_equal(dtf_shape_text(&shape).chars, expected, file, line);
}

static double element(dtf_dtype dtype, const void *values, size_t i) {
    if (dtype == DTF_FLOAT32)
        return ((const float *)values)[i];
    if (dtype == DTF_INT32)
        return ((const int32_t *)values)[i];
    return dtype == DTF_INT64 ? (double)((const int64_t *)values)[i] : ((const uint8_t *)values)[i];
}

void datasets_check(column_case column, const double *expected, size_t count, const char *file, int line) {
    dtf_dataset *dataset = NULL;
    scratch_check_status(datasets_open(&column, 1, NULL, &dataset), 0, (const char *[]){NULL}, file, line);
    int64_t size = dtf_dataset_size(dataset);
    _assert_int_equal(size * dtf_shape_count(&dtf_dataset_spec(dataset, 0)->shape), count, file, line);
    DTF_AUTO_FREE void *values = dtf_calloc(count, sizeof(int64_t));
    gather_examples(dataset, 0, (dtf_order){0}, 0, size, values);
    dtf_dataset_close(dataset);
    for (size_t i = 0; i < count; i++) {
        double wanted = column.dtype == DTF_FLOAT32 ? (float)expected[i] : expected[i];
        if (element(column.dtype, values, i) != wanted) {
            print_error("number %zu: found %.17g, expected %.17g\n", i, element(column.dtype, values, i), wanted);
            _fail(file, line);
        }
    }
}

void datasets_write_npy(const char *path, const char *dictionary, const void *bytes, size_t length) {
    DTF_AUTO_FREE dtf_text file = {0};
    uint16_t header_length = (uint16_t)(strlen(dictionary) + 1);
    dtf_text_append(&file, "\x93NUMPY\1\0", 8);
    dtf_text_append(&file, (const char *)&header_length, sizeof header_length);
    dtf_text_printf(&file, "%s\n", dictionary);
    dtf_text_append(&file, bytes, length);
    scratch_write(path, file.chars, file.length);
}
