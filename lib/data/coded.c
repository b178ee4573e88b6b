#include "data/coded.h"

#include <inttypes.h>

void dtf_coded_free(dtf_coded *coded) {
    free(coded->bytes.items);
    free(coded->lengths.items);
}

void dtf_coded_clear(dtf_coded *coded) {
    coded->bytes.count = coded->lengths.count = coded->cell_start = coded->example_start = 0;
    coded->missing = 0;
    coded->sightings.numbers = coded->sightings.dates = 0;
}

dtf_status dtf_coded_end_cell(const dtf_column *column, dtf_coded *coded) {
    const dtf_list_layout *lists = &column->lists;
    if (!lists->per_example)
        return DTF_OK;
    size_t size = dtf_number_size(column->stored);
    int64_t numbers = (int64_t)((coded->bytes.count - coded->cell_start) / size);
    if (lists->item_width > 1 && numbers % lists->item_width)
        return dtf_invalid("found a list of %" PRId64 " numbers, expected a multiple of %" PRId64
                           " for placeholder \"%s\"",
                           numbers, lists->item_width, column->placeholder);
    if (numbers > lists->most_numbers && column->source.max_length == DTF_NO_OPTION)
        return dtf_invalid("found a list of %" PRId64 ", but placeholder \"%s\" has room for %" PRId64
                           "; \"max_length\" cuts longer ones",
                           numbers / lists->item_width, column->placeholder, lists->most_numbers / lists->item_width);
    if (numbers < lists->fewest_numbers)
        return dtf_invalid("found a list of %" PRId64 ", expected %" PRId64
                           " for placeholder \"%s\"; \"pad\" gives the number that fills shorter ones",
                           numbers / lists->item_width, lists->fewest_numbers / lists->item_width, column->placeholder);
    numbers = DTF_MIN(numbers, lists->most_numbers);
    DTF_PUSH(&coded->lengths, (uint32_t)numbers);
    coded->bytes.count = coded->cell_start += (size_t)numbers * size;
    return DTF_OK;
}

dtf_status dtf_coded_end_example(const dtf_column *column, dtf_coded *coded) {
    int64_t numbers = (int64_t)((coded->bytes.count - coded->example_start) / dtf_number_size(column->stored));
    coded->example_start = coded->bytes.count;
    if (column->lists.per_example || numbers == column->width)
        return DTF_OK;
    return dtf_column_explain_size(
        column,
        dtf_invalid("found %" PRId64 " value%s, expected %" PRId64 " for placeholder \"%s\"; for lists that differ in "
                    "length, give the axis a name, or set \"pad\" to fill them and \"max_length\" to cut them",
                    numbers, numbers == 1 ? "" : "s", column->width, column->placeholder));
}

dtf_status dtf_coded_store(const dtf_coded *coded, dtf_column *column) {
    int64_t count = (int64_t)(coded->bytes.count / dtf_number_size(column->stored)), bad;
    column->missing += coded->missing;
    dtf_add_sightings(&column->sightings, &coded->sightings);
    DTF_TRY(dtf_column_append_lengths(column, coded->lengths.items, coded->lengths.count));
    return dtf_column_append(column, column->stored, coded->bytes.items, count, &bad);
}
