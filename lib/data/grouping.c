#include "data/grouping.h"

#include "data/batch.h"
#include "data/column.h"

enum { BATCHES_A_WINDOW = 64 };

typedef struct {
    int64_t length, place, example;
} measured;

static int by_length(const void *a, const void *b) {
    const measured *first = a, *second = b;
    int64_t difference =
        first->length != second->length ? first->length - second->length : first->place - second->place;
    return (difference > 0) - (difference < 0);
}

static int64_t length_of(const dtf_dataset *dataset, int64_t example) {
    int64_t length = 0;
    for (int column = 0; column < dataset->count; column++)
        if (dtf_dataset_list_axis(dataset, column) >= 0)
            length += dtf_batch_longest(dataset, column, &(dtf_batch){.count = 1, .examples = &example});
    return length;
}

static void sort_window(dtf_grouping *window, const dtf_dataset *dataset, dtf_order order) {
    int64_t count = (int64_t)window->examples.count, size = window->batch_size, *examples = window->examples.items;
    DTF_AUTO_FREE measured *sorted = DTF_NEW_ARRAY(measured, count);
    for (int64_t i = 0; i < count; i++)
        sorted[i] = (measured){length_of(dataset, examples[i]), i, examples[i]};
    qsort(sorted, (size_t)count, sizeof *sorted, by_length);
    int64_t batches[BATCHES_A_WINDOW];
    order.seed ^= window->first_position;
    dtf_order_examples(order, count / size, 0, count / size, batches);
    for (int64_t i = 0; i < count; i++)
        examples[i] = sorted[batches[i / size] * size + i % size].example;
}

// The two parts of a batch that spans epochs are windows of their own, which stay as they are.
static void load_window(dtf_grouping *window, const dtf_dataset *dataset, dtf_order order, int64_t size, int64_t phase,
                        int64_t position) {
    int64_t epoch_start = position - position % dataset->size, epoch_end = epoch_start + dataset->size;
    int64_t first_batch = DTF_MIN(epoch_start + ((phase - epoch_start) % size + size) % size, epoch_end);
    int64_t last_batch_end = first_batch + (epoch_end - first_batch) / size * size;
    int64_t most = DTF_MAX(DTF_MIN(DTF_MOST_GROUPED / size, BATCHES_A_WINDOW), 1) * size;
    int64_t start = position < first_batch ? epoch_start : last_batch_end;
    int64_t end = position < first_batch ? first_batch : epoch_end;
    bool whole = position >= first_batch && position < last_batch_end;
    if (whole) {
        start = position - (position - first_batch) % most;
        end = DTF_MIN(start + most, last_batch_end);
    }
    window->first_position = start;
    window->batch_size = size;
    window->examples.count = window->examples.capacity = (size_t)(end - start);
    window->examples.items = dtf_realloc(window->examples.items, window->examples.count, sizeof(int64_t));
    dtf_order_examples(order, dataset->size, start, end - start, window->examples.items);
    if (whole)
        sort_window(window, dataset, order);
}

void dtf_group_by_length(dtf_grouping *window, const dtf_dataset *dataset, dtf_order order, int64_t batch_size,
                         int64_t phase, int64_t first_position, int64_t count, int64_t *examples) {
    for (int64_t i = 0; i < count; i++) {
        int64_t place = first_position + i - window->first_position;
        if (window->batch_size != batch_size || place < 0 || place >= (int64_t)window->examples.count)
            load_window(window, dataset, order, batch_size, phase, first_position + i);
        examples[i] = window->examples.items[first_position + i - window->first_position];
    }
}
