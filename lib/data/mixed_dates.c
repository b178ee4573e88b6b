#include "data/mixed_dates.h"

#include "formats/date.h"

dtf_status dtf_check_mixed_dates(const dtf_choice *choice, const dtf_decoding *decoding, const char *path) {
    for (size_t i = 0; i < choice->column_count; i++) {
        const dtf_column *column = decoding->columns[i];
        uint64_t mixed = column->sightings.numbers & column->sightings.dates;
        // The items of a list may well be a time and an amount.
        if (!mixed || column->lists.per_example || column->width != (int64_t)choice->chosen[i].count)
            continue;
        int position = __builtin_ctzll(mixed);
        char date[DTF_DATE_TEXT_BYTES];
        dtf_date_format(column->sightings.first_dates[position], date);
        return dtf_invalid("%s: %s has both plain numbers and dates, of which the first reads as %s; write all its "
                           "values in one way",
                           path, dtf_cell_text(&choice->header, choice->chosen[i].items[position]).chars, date);
    }
    return DTF_OK;
}
