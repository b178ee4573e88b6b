#include "data/crops.h"

#include <sys/mman.h>
#include <unistd.h>

#include "data/column.h"
#include "data/kept_image.h"

bool dtf_dataset_is_cropped(const dtf_dataset *dataset, int column) {
    return dtf_source_is_cropped(&dataset->columns[column].source);
}

// A damaged entry gives no bytes.
static size_t find_image(const dtf_column *column, int64_t example, const uint8_t **bytes) {
    int64_t table = column->count - (int64_t)(column->files.count * sizeof(int64_t)), start = 0, end;
    const char *ends = column->numbers + table;
    if (example > 0)
        memcpy(&start, ends + (size_t)(example - 1) * sizeof start, sizeof start);
    memcpy(&end, ends + (size_t)example * sizeof end, sizeof end);
    bool sound = 0 <= start && start <= end && end <= table;
    *bytes = (const uint8_t *)column->numbers + (sound ? start : 0);
    return sound ? (size_t)(end - start) : 0;
}

// The disk then reads the batch's images side by side, and not a few pages at a time as each is decoded.
static void read_ahead(const dtf_column *column, const dtf_batch *batch) {
    size_t page = (size_t)getpagesize();
    for (int64_t i = 0; i < batch->count; i++) {
        const uint8_t *bytes;
        size_t length = find_image(column, batch->examples[i], &bytes), before = (uintptr_t)bytes % page;
        madvise((void *)(bytes - before), length + before, MADV_WILLNEED);
    }
}

typedef struct {
    const dtf_column *column;
    const dtf_batch *batch;
    dtf_image_target target;
    bool training;
    char *out;
    _Atomic int64_t claimed; // images differ much in their cost, so each thread takes the next
    _Atomic(dtf_status) failure;
} cropping;

static dtf_status crop(const cropping *work, int64_t index, dtf_image_scratch *scratch) {
    const dtf_column *column = work->column;
    const uint8_t *bytes;
    size_t length = find_image(column, work->batch->examples[index], &bytes);
    dtf_kept_image image;
    DTF_TRY(dtf_kept_image_read(&work->target, bytes, length, &image));
    dtf_image_frame frame = work->training ? dtf_random_frame(&work->target, &image.header, work->batch->order.seed,
                                                              work->batch->first_position + index)
                                           : dtf_fixed_frame(&work->target, &image.header);
    void *out = work->out + index * dtf_spec_bytes(&column->spec);
    if (column->spec.dtype == DTF_UINT8)
        return dtf_kept_image_draw(&work->target, &image, &frame, scratch, out);
    DTF_TRY(dtf_image_buffer_reserve(&scratch->example, (size_t)column->width));
    DTF_TRY(dtf_kept_image_draw(&work->target, &image, &frame, scratch, scratch->example.bytes));
    dtf_numbers_convert(DTF_NUMBER_U8, scratch->example.bytes, column->width, column->spec.dtype, out);
    return DTF_OK;
}

static void take_part(void *context, int part, int64_t begin, int64_t end) {
    (void)part, (void)begin, (void)end;
    cropping *work = context;
    DTF_CLEANUP(dtf_image_scratch_free) dtf_image_scratch scratch = {0};
    for (int64_t i; !work->failure && (i = work->claimed++) < work->batch->count;) {
        const char *path = work->column->files.items[work->batch->examples[i]].path;
        dtf_status status = dtf_context(crop(work, i, &scratch), "%s", path), none = DTF_OK;
        if (status && !atomic_compare_exchange_strong(&work->failure, &none, status))
            dtf_status_free(status);
    }
}

dtf_status dtf_batch_crop(const dtf_dataset *dataset, int column, const dtf_batch *batch, bool training, dtf_team team,
                          void *out) {
    enum { READ_AHEAD_FROM_BYTES = 1 << 30 };
    const dtf_column *from = &dataset->columns[column];
    cropping work = {.column = from, .batch = batch, .training = training, .out = out};
    DTF_TRY(dtf_image_target_init(&from->spec, &from->source.framing, (int)from->source.background, &work.target));
    if (from->mapped_bytes >= READ_AHEAD_FROM_BYTES)
        read_ahead(from, batch);
    dtf_parallel_for(team, batch->count, 1, take_part, &work);
    return work.failure;
}

static json_t *list_pixels(const dtf_column *column, const char *numbers) {
    json_t *values = json_array();
    for (int64_t i = 0; i < column->width; i++, numbers += dtf_dtype_size(column->spec.dtype)) {
        float value;
        dtf_numbers_convert(dtf_number_type_of(column->spec.dtype), numbers, 1, DTF_FLOAT32, &value);
        json_array_append_new(values, column->spec.dtype == DTF_FLOAT32 ? json_real(value) : json_integer((int)value));
    }
    return values;
}

json_t *dtf_describe_crops(const dtf_dataset *dataset, int column, int64_t count) {
    const dtf_column *from = &dataset->columns[column];
    DTF_AUTO_FREE char *numbers = dtf_calloc((size_t)from->width, dtf_dtype_size(from->spec.dtype));
    json_t *examples = json_array();
    for (int64_t example = 0; example < count; example++) {
        dtf_batch batch = {.count = 1, .examples = &example};
        dtf_status status = dtf_batch_crop(dataset, column, &batch, false, (dtf_team){0}, numbers);
        if (!status)
            json_array_append_new(examples, list_pixels(from, numbers));
        dtf_status_free(status);
    }
    return examples;
}
