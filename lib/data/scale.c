#include "data/scale.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { BLOCK = 1 << 14 };

// All along a list, or along an open axis that is not the last, the places repeat.
static int64_t count_places(const dtf_column *raw) {
    if (raw->lists.per_example)
        return raw->lists.per_example * raw->lists.item_width;
    int64_t places = 1;
    int axis = raw->asked.rank - 1;
    for (; axis >= 0 && raw->asked.dims[axis] != DTF_UNKNOWN; axis--)
        places *= raw->asked.dims[axis];
    return axis == raw->asked.rank - 1 ? raw->width : places;
}

// Goes through a column's numbers in blocks, and tells the place of each.
typedef struct {
    const dtf_column *raw;
    int64_t done, count, list;
    double numbers[BLOCK];
    int32_t places[BLOCK];
} scan;

static scan *begin_scan(const dtf_column *raw) {
    scan *at = DTF_NEW(scan);
    at->raw = raw;
    return at;
}

static void place_list_numbers(scan *at) {
    const dtf_list_layout *lists = &at->raw->lists;
    for (int64_t i = 0; i < at->count; i++) {
        while (dtf_list_start(&at->raw->ends, at->list + 1) <= at->done + i)
            at->list++;
        at->places[i] =
            (int32_t)(at->list % lists->per_example * lists->item_width + (at->done + i) % lists->item_width);
    }
}

static bool next_block(scan *at) {
    at->done += at->count;
    at->count = DTF_MIN(at->raw->count - at->done, BLOCK);
    memcpy(at->numbers, at->raw->numbers + (size_t)at->done * sizeof(double), (size_t)at->count * sizeof(double));
    if (at->raw->lists.per_example) {
        place_list_numbers(at);
    } else {
        int64_t places = count_places(at->raw), place = at->done % places;
        for (int64_t i = 0; i < at->count; i++, place = place + 1 == places ? 0 : place + 1)
            at->places[i] = (int32_t)place;
    }
    return at->count > 0;
}

// Sums are taken from the first number, which keeps the digits of times, and makes a constant its own mean.
typedef struct {
    int64_t count;
    double first, sum, mean, squares;
} moments;

static void find_means(const dtf_column *raw, moments *all) {
    DTF_AUTO_FREE scan *at = begin_scan(raw);
    while (next_block(at)) {
        for (int64_t i = 0; i < at->count; i++) {
            moments *of = &all[at->places[i]];
            if (!isfinite(at->numbers[i]))
                continue;
            of->first = of->count++ ? of->first : at->numbers[i];
            of->sum += at->numbers[i] - of->first;
        }
    }
    for (moments *of = all; of < all + count_places(raw); of++)
        of->mean = of->count ? of->first + of->sum / (double)of->count : 0;
}

static void find_squares(const dtf_column *raw, moments *all) {
    DTF_AUTO_FREE scan *at = begin_scan(raw);
    while (next_block(at)) {
        for (int64_t i = 0; i < at->count; i++) {
            double away = at->numbers[i] - all[at->places[i]].mean;
            all[at->places[i]].squares += isfinite(away) ? away * away : 0;
        }
    }
}

dtf_status dtf_scale_fit(const dtf_column *raw, json_t **fit) {
    int64_t places = count_places(raw);
    if (places > DTF_MOST_SCALED_PLACES)
        return dtf_invalid("found %" PRId64 " columns to \"scale\", over the limit of %d", places,
                           DTF_MOST_SCALED_PLACES);
    DTF_AUTO_FREE moments *all = DTF_NEW_ARRAY(moments, places);
    find_means(raw, all);
    find_squares(raw, all);
    json_t *means = json_array(), *deviations = json_array();
    for (const moments *of = all; of < all + places; of++) {
        double deviation = of->count ? sqrt(of->squares / (double)of->count) : 0;
        // What differs only by rounding, as 0.1 + 0.2 does from 0.3, is constant.
        bool constant = deviation <= 16 * DBL_EPSILON * fabs(of->mean) || deviation < FLT_MIN;
        json_array_append_new(means, json_real(of->mean));
        json_array_append_new(deviations, json_real(constant ? 1 : deviation));
    }
    *fit = json_pack("{s:o, s:o}", "mean", means, "deviation", deviations);
    return DTF_OK;
}

static double *reals_at(const json_t *fit, const char *key) {
    const json_t *list = json_object_get(fit, key);
    double *reals = DTF_NEW_ARRAY(double, json_array_size(list));
    for (size_t i = 0; i < json_array_size(list); i++)
        reals[i] = json_number_value(json_array_get(list, i));
    return reals;
}

dtf_status dtf_scale_append(const dtf_column *raw, dtf_column *column) {
    int64_t fitted = (int64_t)json_array_size(json_object_get(column->source.fit, "mean")), bad;
    if (fitted != count_places(raw))
        return dtf_invalid("found %" PRId64 " columns, but \"scale\" was fitted on %" PRId64, count_places(raw),
                           fitted);
    DTF_AUTO_FREE double *means = reals_at(column->source.fit, "mean");
    DTF_AUTO_FREE double *deviations = reals_at(column->source.fit, "deviation");
    DTF_AUTO_FREE scan *at = begin_scan(raw);
    bool fills = json_is_string(column->source.missing);
    while (next_block(at)) {
        for (int64_t i = 0; i < at->count; i++) {
            double scaled = (at->numbers[i] - means[at->places[i]]) / deviations[at->places[i]];
            at->numbers[i] = (fills && isnan(scaled)) || fabs(scaled) < FLT_MIN ? 0 : scaled;
        }
        DTF_TRY(dtf_column_append(column, DTF_NUMBER_F64, at->numbers, at->count, &bad));
    }
    return DTF_OK;
}
