#include "data/batch.h"

#include <sys/mman.h>
#include <unistd.h>

#include "data/column.h"

enum {
    PREFETCH_BYTES = 4096, // how far ahead of the copying the prefetching runs
    LISTS_AHEAD = 8,       // the same, in examples; their lists' ends are fetched twice as far ahead
    CACHE_LINE = 64,
    READ_AHEAD_FROM_BYTES = 1 << 28, // a smaller column soon is in memory as a whole
};

static void read_ahead(const dtf_column *column, dtf_order order, int64_t size, int64_t first_position, int64_t count) {
    size_t number_size = dtf_number_size(column->stored), page = (size_t)getpagesize();
    for (int64_t position = dtf_ceil_div(first_position, DTF_ORDER_BLOCK) * DTF_ORDER_BLOCK;
         position < first_position + count; position += DTF_ORDER_BLOCK) {
        int64_t example = dtf_order_coming_block(order, size, position);
        if (example < 0)
            return;
        size_t start = (size_t)dtf_column_example_start(column, example) * number_size / page * page;
        size_t end = (size_t)dtf_column_example_start(column, DTF_MIN(example + DTF_ORDER_BLOCK, size)) * number_size;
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

// --- Lists

// The numbers that each list takes in a batch, padding included.
static int64_t room_of(const dtf_column *column, const dtf_batch *batch) {
    const dtf_list_layout *lists = &column->lists;
    return (dtf_column_is_open(column) ? batch->length : column->spec.shape.dims[lists->axis]) * lists->item_width;
}

// GCC drops a call of a function that only prefetches, unless it has been inlined first.
static inline __attribute__((always_inline)) void prefetch_ends(const dtf_column *column, const dtf_batch *batch,
                                                                int64_t i) {
    if (i < batch->count)
        __builtin_prefetch(column->ends.mapped + batch->examples[i] * column->lists.per_example * sizeof(int64_t));
}

static int64_t length_of(const dtf_column *column, int64_t list) {
    return dtf_list_start(&column->ends, list + 1) - dtf_list_start(&column->ends, list);
}

static void fill(char *out, int64_t count, const char *value, size_t size, bool is_zero) {
    if (is_zero)
        memset(out, 0, (size_t)count * size);
    for (int64_t i = 0; !is_zero && i < count; i++)
        memcpy(out + (size_t)i * size, value, size);
}

static void copy_lists(const dtf_column *column, const dtf_batch *batch, char *out) {
    size_t size = dtf_dtype_size(column->spec.dtype), stored_size = dtf_number_size(column->stored);
    int64_t room = room_of(column, batch), per_example = column->lists.per_example;
    bool pads_with_zero = memcmp(column->pad, &(int64_t){0}, size) == 0;
    for (int64_t i = 0; i < batch->count; i++) {
        prefetch_ends(column, batch, i + (int64_t)2 * LISTS_AHEAD);
        if (i + LISTS_AHEAD < batch->count)
            __builtin_prefetch(column->numbers +
                               (size_t)dtf_column_example_start(column, batch->examples[i + LISTS_AHEAD]) *
                                   stored_size);
        for (int64_t list = batch->examples[i] * per_example, last = list + per_example; list < last; list++) {
            int64_t count = DTF_MIN(length_of(column, list), room);
            dtf_column_read(column, dtf_list_start(&column->ends, list), count, column->spec.dtype, out);
            fill(out + (size_t)count * size, room - count, column->pad, size, pads_with_zero);
            out += (size_t)room * size;
        }
    }
}

void dtf_batch_gather(const dtf_dataset *dataset, int column, const dtf_batch *batch, void *out) {
    const dtf_column *from = &dataset->columns[column];
    if (from->mapped_bytes >= READ_AHEAD_FROM_BYTES)
        read_ahead(from, batch->order, dataset->size, batch->first_position, batch->count);
    if (from->lists.per_example)
        copy_lists(from, batch, out);
    else
        copy_examples(from, batch->examples, batch->count, out);
}

void dtf_batch_mask(const dtf_dataset *dataset, int column, const dtf_batch *batch, float *out) {
    const dtf_column *from = &dataset->columns[column];
    int64_t per_example = from->lists.per_example, room = per_example ? room_of(from, batch) : 0;
    for (int64_t i = 0; !per_example && i < batch->count * from->width; i++)
        out[i] = 1;
    for (int64_t i = 0; per_example && i < batch->count; i++) {
        prefetch_ends(from, batch, i + LISTS_AHEAD);
        for (int64_t list = batch->examples[i] * per_example, last = list + per_example; list < last; list++) {
            int64_t count = length_of(from, list);
            for (int64_t place = 0; place < room; place++)
                *out++ = (float)(place < count);
        }
    }
}

int64_t dtf_batch_longest(const dtf_dataset *dataset, int column, const dtf_batch *batch) {
    const dtf_column *from = &dataset->columns[column];
    int64_t per_example = from->lists.per_example, longest = 0;
    for (int64_t i = 0; per_example && i < batch->count && longest < from->ends.longest; i++) {
        prefetch_ends(from, batch, i + LISTS_AHEAD);
        for (int64_t list = batch->examples[i] * per_example, last = list + per_example; list < last; list++)
            longest = DTF_MAX(longest, length_of(from, list));
    }
    return longest ? longest / from->lists.item_width : 0;
}

int dtf_dataset_list_axis(const dtf_dataset *dataset, int column) {
    const dtf_column *from = &dataset->columns[column];
    return from->lists.per_example && dtf_column_is_open(from) ? from->lists.axis : -1;
}

int64_t dtf_dataset_shortest_list(const dtf_dataset *dataset, int column) {
    const dtf_column *from = &dataset->columns[column];
    return dtf_dataset_list_axis(dataset, column) < 0 ? 0 : DTF_MAX(from->ends.shortest / from->lists.item_width, 1);
}
