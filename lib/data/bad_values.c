#include "data/bad_values.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "data/crops.h"

enum { SCANNED_NUMBERS = 4096, SCANNED_EXAMPLES = 128 };

// The fewest digits that tell it from its neighbours: 1.0000001 must not be shown as 1.
static dtf_phrase real_text(float value) {
    dtf_phrase text = {"NaN"};
    for (int digits = FLT_DIG; !isnan(value) && digits <= FLT_DECIMAL_DIG; digits++) {
        (void)snprintf(text.chars, sizeof text.chars, "%.*g", digits, (double)value);
        if (strtof(text.chars, NULL) == value)
            break;
    }
    return text;
}

static char *describe_value(const dtf_column *column, int64_t example, int64_t index) {
    size_t file = 0;
    while (file + 1 < column->files.count && dtf_column_examples_before(column, file + 1) <= example)
        file++;
    dtf_phrase value;
    if (column->spec.dtype == DTF_FLOAT32) {
        float real;
        dtf_column_read(column, index, 1, DTF_FLOAT32, &real);
        value = real_text(real);
    } else {
        int64_t integer;
        dtf_column_read(column, index, 1, DTF_INT64, &integer);
        (void)snprintf(value.chars, sizeof value.chars, "%" PRId64, integer);
    }
    return dtf_format("%s: example %" PRId64 " has the value %s for \"%s\"", column->files.items[file].path,
                      example - dtf_column_examples_before(column, file), value.chars, column->placeholder);
}

// The place of the first of `count` numbers from `first` that is outside the bound, or `count`.
static int64_t find_outside(const dtf_column *column, int64_t first, int64_t count, const dtf_value_bound *bound) {
    int64_t i = 0;
    if (column->spec.dtype == DTF_FLOAT32) {
        float reals[SCANNED_NUMBERS];
        dtf_column_read(column, first, count, DTF_FLOAT32, reals);
        for (; i < count; i++) {
            double value = bound->truncated ? truncf(reals[i]) : reals[i];
            if (!(value >= 0 && value <= (double)bound->most))
                break;
        }
    } else {
        int64_t integers[SCANNED_NUMBERS];
        dtf_column_read(column, first, count, DTF_INT64, integers);
        while (i < count && integers[i] >= 0 && integers[i] <= bound->most)
            i++;
    }
    return i;
}

dtf_status dtf_column_check_bound(const dtf_column *column, const dtf_value_bound *bound) {
    if (!bound->node || (column->span.least >= 0 && column->span.most <= bound->most))
        return DTF_OK;
    if (dtf_source_is_cropped(&column->source))
        return dtf_invalid("the pixels of \"%s\" are from 0 to 255, but node \"%s\" needs values up to %" PRId64,
                           column->placeholder, bound->node, bound->most);
    for (int64_t done = 0; done < column->count; done += SCANNED_NUMBERS) {
        int64_t count = DTF_MIN(column->count - done, SCANNED_NUMBERS);
        int64_t index = done + find_outside(column, done, count, bound);
        if (index == done + count)
            continue;
        int64_t example = dtf_column_example_of(column, index);
        DTF_AUTO_FREE char *found = describe_value(column, example, index);
        return dtf_invalid("%s, but node \"%s\" needs one from 0 to %" PRId64, found, bound->node, bound->most);
    }
    return DTF_OK;
}

typedef struct {
    const dtf_column *column;
    int64_t example, index;
    float size; // infinite for a NaN
} suspect;

static void find_larger(const dtf_column *column, int64_t example, suspect *worst) {
    float reals[SCANNED_NUMBERS];
    int64_t start = dtf_column_example_start(column, example);
    int64_t end = column->lists.per_example ? dtf_column_example_start(column, example + 1) : start + column->width;
    for (int64_t first = start; first < end; first += SCANNED_NUMBERS) {
        int64_t count = DTF_MIN(end - first, SCANNED_NUMBERS);
        dtf_column_read(column, first, count, DTF_FLOAT32, reals);
        for (int64_t i = 0; i < count; i++) {
            float size = isnan(reals[i]) ? INFINITY : fabsf(reals[i]);
            if (size > worst->size)
                *worst = (suspect){column, example, first + i, size};
        }
    }
}

// No int64 has a square beyond float32, so a span that fits in one holds nothing to blame.
static bool may_overflow(const dtf_column *column) {
    return column->spec.dtype == DTF_FLOAT32 && (column->span.least == INT64_MIN || column->span.most == INT64_MAX);
}

char *dtf_dataset_explain(const dtf_dataset *dataset, dtf_order order, int64_t first_position, int64_t count) {
    suspect worst = {.size = nextafterf(0x1p64F, 0)}; // the last whose square is finite
    if (first_position < 0)
        return NULL;
    if (count / 2 > dataset->size) // so many hold a whole epoch
        count = 2 * dataset->size;
    for (const dtf_column *column = dataset->columns; column < dataset->columns + dataset->count; column++) {
        int64_t examples[SCANNED_EXAMPLES];
        for (int64_t done = 0; may_overflow(column) && done < count && isfinite(worst.size); done += SCANNED_EXAMPLES) {
            int64_t some = DTF_MIN(count - done, SCANNED_EXAMPLES);
            dtf_order_examples(order, dataset->size, first_position + done, some, examples);
            for (int64_t i = 0; i < some; i++)
                find_larger(column, examples[i], &worst);
        }
    }
    return worst.column ? describe_value(worst.column, worst.example, worst.index) : NULL;
}
