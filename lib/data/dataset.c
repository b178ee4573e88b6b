#include "data/dataset.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

#include "data/bad_values.h"
#include "data/batch.h"
#include "data/decode.h"
#include "data/fit.h"
#include "data/inherit.h"
#include "data/shards.h"
#include "data/stand_in.h"

static dtf_status length_mismatch(const dtf_column *a, const dtf_column *b) {
    DTF_AUTO_FREE char *a_files = dtf_data_files_text(&a->files);
    DTF_AUTO_FREE char *b_files = dtf_data_files_text(&b->files);
    return dtf_invalid(
        "the sources differ in length: \"%s\" has %" PRId64 " examples (%s), but \"%s\" has %" PRId64 " (%s)",
        a->placeholder, dtf_column_examples(a), a_files, b->placeholder, dtf_column_examples(b), b_files);
}

// The `bytes` sources end with the shortest of them. Every other source must have just that length.
static dtf_status settle_size(dtf_dataset *dataset) {
    const dtf_column *measure = NULL;
    for (const dtf_column *column = dataset->columns; column < dataset->columns + dataset->count; column++)
        if (column->format == DTF_DATA_BYTES &&
            (!measure || dtf_column_examples(column) < dtf_column_examples(measure)))
            measure = column;
    if (!measure)
        measure = dataset->columns;
    dataset->size = dtf_column_examples(measure);
    if (dataset->size == 0) {
        DTF_AUTO_FREE char *files = dtf_data_files_text(&measure->files);
        return dtf_invalid("found no examples for \"%s\" in %s", measure->placeholder, files);
    }
    for (dtf_column *column = dataset->columns; column < dataset->columns + dataset->count; column++) {
        if (column->format != DTF_DATA_BYTES && dtf_column_examples(column) != dataset->size)
            return length_mismatch(measure, column);
        dtf_column_truncate(column, dataset->size);
    }
    return DTF_OK;
}

static dtf_status fit_first_batch(dtf_dataset *dataset, int column, int64_t batch) {
    if (!batch || dtf_dataset_list_axis(dataset, column) < 0)
        return DTF_OK;
    int64_t longest = 0;
    for (int64_t example = 0; example < DTF_MIN(batch, dataset->size); example++)
        longest = DTF_MAX(longest, dtf_batch_longest(dataset, column, &(dtf_batch){.count = 1, .examples = &example}));
    return dtf_column_set_length(&dataset->columns[column], longest);
}

static dtf_status load(dtf_dataset *dataset, const dtf_column_request *requests, int count,
                       const dtf_data_options *options) {
    while (dataset->count < count) {
        const dtf_column_request *request = &requests[dataset->count];
        dtf_status status = dtf_column_init_as_trained(request, options->data_dir, &dataset->columns[dataset->count++]);
        if (status && json_object_get(request->source, DTF_CARRIED_NAMES_KEY))
            return dtf_context(status, "for --carry");
        DTF_TRY_IN(status, "data of \"%s\"", request->placeholder);
    }
    DTF_TRY(dtf_check_stand_in_format(dataset));
    DTF_TRY(dtf_fit_on_training(dataset, options));
    DTF_TRY(dtf_decode_columns(dataset->columns, count, options));
    DTF_TRY(dtf_check_stand_in_parts(dataset));
    DTF_TRY(dtf_check_found_names(dataset));
    DTF_TRY(settle_size(dataset));
    DTF_TRY(dtf_check_shards(dataset));
    for (int i = 0; i < count; i++) {
        DTF_TRY(dtf_column_check_room(&dataset->columns[i], &requests[i].bound));
        DTF_TRY(dtf_column_check_bound(&dataset->columns[i], &requests[i].bound));
        DTF_TRY(fit_first_batch(dataset, i, requests[i].batch));
    }
    return DTF_OK;
}

dtf_status dtf_dataset_open(const dtf_column_request *columns, int count, const dtf_data_options *options,
                            dtf_dataset **out) {
    DTF_TRY(dtf_check_column_count((size_t)count));
    dtf_dataset *dataset = DTF_NEW(dtf_dataset);
    dataset->columns = DTF_NEW_ARRAY(dtf_column, count);
    dtf_status status = load(dataset, columns, count, options);
    if (status)
        dtf_dataset_close(dataset);
    else
        *out = dataset;
    return status;
}

dtf_status dtf_dataset_open_json(json_t *columns, const dtf_data_options *options, dtf_dataset **out) {
    size_t count = json_array_size(columns);
    DTF_TRY(dtf_check_column_count(count));
    DTF_AUTO_FREE dtf_column_request *requests = DTF_NEW_ARRAY(dtf_column_request, count);
    for (size_t i = 0; i < count; i++)
        DTF_TRY_IN(dtf_column_request_from_json(json_array_get(columns, i), &requests[i]), "column %zu", i);
    return dtf_dataset_open(requests, (int)count, options, out);
}

void dtf_dataset_close(dtf_dataset *dataset) {
    if (!dataset)
        return;
    for (int i = 0; i < dataset->count; i++)
        dtf_column_close(&dataset->columns[i]);
    free(dataset->columns);
    free(dataset);
}

int dtf_dataset_column_count(const dtf_dataset *dataset) {
    return dataset->count;
}

int64_t dtf_dataset_size(const dtf_dataset *dataset) {
    return dataset->size;
}

const dtf_spec *dtf_dataset_spec(const dtf_dataset *dataset, int column) {
    return &dataset->columns[column].spec;
}

uint64_t dtf_dataset_column_fingerprint(const dtf_dataset *dataset, int column) {
    const dtf_column *from = &dataset->columns[column];
    int64_t layout[] = {dataset->size, from->width, from->stride};
    uint64_t hash = XXH3_64bits_withSeed(layout, sizeof layout, dtf_column_hash(from));
    if (!from->lists.per_example || from->count == dataset->size * from->width)
        return hash;
    uint64_t padding[] = {from->ends.hash, 0};
    memcpy(&padding[1], from->pad, dtf_dtype_size(from->spec.dtype));
    return XXH3_64bits_withSeed(padding, sizeof padding, hash);
}

uint64_t dtf_dataset_fingerprint(const dtf_dataset *dataset) {
    uint64_t sum = 0; // so that the order of the requests does not matter
    for (int i = 0; i < dataset->count; i++) {
        const char *name = dataset->columns[i].placeholder;
        sum += XXH3_64bits_withSeed(name, strlen(name), dtf_dataset_column_fingerprint(dataset, i));
    }
    return sum;
}
