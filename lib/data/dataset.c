#include "data/dataset.h"

#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <xxhash.h>

#include "data/bad_values.h"
#include "data/decode.h"
#include "data/stand_in.h"

enum {
    GATHER_GROUP = 128,    // examples whose places are worked out at once
    PREFETCH_BYTES = 4096, // how far ahead of the copying the prefetching runs
    CACHE_LINE = 64,
    READ_AHEAD_FROM_BYTES = 1 << 28, // a smaller column soon is in memory as a whole
};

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

static dtf_status read_trained_names(dtf_column *column, const char *data_dir) {
    dtf_column_request request = {
        .placeholder = column->placeholder, .source = column->source.trained_on, .spec = column->spec};
    DTF_CLEANUP(dtf_column_close) dtf_column trained = {.fd = -1};
    DTF_TRY(dtf_column_init(&request, data_dir, &trained));
    return trained.format == DTF_DATA_CSV ? dtf_read_column_names(&trained, &column->trained_names) : DTF_OK;
}

// A model may well be used where its training data is not, so that is no error.
static void follow_training(dtf_column *column, const char *data_dir) {
    if (!column->source.trained_on || column->format != DTF_DATA_CSV || column->width == 1)
        return;
    dtf_status status = read_trained_names(column, data_dir);
    column->order_unchecked = status != DTF_OK;
    dtf_status_free(status);
}

static dtf_status load(dtf_dataset *dataset, const dtf_column_request *requests, int count,
                       const dtf_data_options *options) {
    while (dataset->count < count) {
        const dtf_column_request *request = &requests[dataset->count];
        DTF_TRY_IN(dtf_column_init(request, options->data_dir, &dataset->columns[dataset->count++]), "data of \"%s\"",
                   request->placeholder);
        follow_training(&dataset->columns[dataset->count - 1], options->data_dir);
    }
    DTF_TRY(dtf_check_stand_in_format(dataset));
    DTF_TRY(dtf_decode_columns(dataset->columns, count, options));
    DTF_TRY(dtf_check_stand_in_parts(dataset));
    DTF_TRY(settle_size(dataset));
    for (int i = 0; i < count; i++)
        DTF_TRY(dtf_column_check_bound(&dataset->columns[i], &requests[i].bound));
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
    return XXH3_64bits_withSeed(layout, sizeof layout, dtf_column_hash(from));
}

uint64_t dtf_dataset_fingerprint(const dtf_dataset *dataset) {
    uint64_t sum = 0; // so that the order of the requests does not matter
    for (int i = 0; i < dataset->count; i++) {
        const char *name = dataset->columns[i].placeholder;
        sum += XXH3_64bits_withSeed(name, strlen(name), dtf_dataset_column_fingerprint(dataset, i));
    }
    return sum;
}

static void read_ahead(const dtf_column *column, dtf_order order, int64_t size, int64_t first_position, int64_t count) {
    size_t example_bytes = (size_t)column->stride * dtf_number_size(column->stored), page = (size_t)getpagesize();
    for (int64_t position = dtf_ceil_div(first_position, DTF_ORDER_BLOCK) * DTF_ORDER_BLOCK;
         position < first_position + count; position += DTF_ORDER_BLOCK) {
        int64_t example = dtf_order_coming_block(order, size, position);
        if (example < 0)
            return;
        size_t start = (size_t)example * example_bytes / page * page;
        size_t end = (size_t)DTF_MIN(example + DTF_ORDER_BLOCK, size) * example_bytes;
        madvise((void *)(column->numbers + start), end - start, MADV_WILLNEED);
    }
}

static void copy_examples(const dtf_column *column, const int64_t *examples, int64_t count, char *out) {
    int64_t size = (int64_t)dtf_number_size(column->stored), stride = column->stride * size;
    int64_t out_bytes = column->width * (int64_t)dtf_dtype_size(column->spec.dtype);
    int64_t prefetched = DTF_MIN(column->width * size, PREFETCH_BYTES);
    int64_t lead = dtf_ceil_div(PREFETCH_BYTES, prefetched + CACHE_LINE);
    for (int64_t i = -lead; i < count; i++) {
        for (int64_t at = 0; i + lead < count && at < prefetched + CACHE_LINE - 1; at += CACHE_LINE)
            __builtin_prefetch(column->numbers + examples[i + lead] * stride + DTF_MIN(at, prefetched - 1), 0, 2);
        if (i >= 0)
            dtf_numbers_convert(column->stored, column->numbers + examples[i] * stride, column->width,
                                column->spec.dtype, out + i * out_bytes);
    }
}

void dtf_dataset_gather(const dtf_dataset *dataset, int column, dtf_order order, int64_t first_position, int64_t count,
                        void *out) {
    const dtf_column *from = &dataset->columns[column];
    if (from->mapped_bytes >= READ_AHEAD_FROM_BYTES)
        read_ahead(from, order, dataset->size, first_position, count);
    int64_t examples[GATHER_GROUP], out_bytes = dtf_spec_bytes(&from->spec);
    for (int64_t done = 0; done < count; done += GATHER_GROUP) {
        int64_t some = DTF_MIN(count - done, GATHER_GROUP);
        dtf_order_examples(order, dataset->size, first_position + done, some, examples);
        copy_examples(from, examples, some, (char *)out + done * out_bytes);
    }
}
