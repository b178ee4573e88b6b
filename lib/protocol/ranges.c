#include "protocol/ranges.h"

void dtf_ranges_add(json_t *ranges, size_t index) {
    size_t size = json_array_size(ranges);
    json_t *count = json_array_get(ranges, size - 1);
    if (size && json_integer_value(json_array_get(ranges, size - 2)) + json_integer_value(count) == (json_int_t)index) {
        json_integer_set(count, json_integer_value(count) + 1);
        return;
    }
    json_array_append_new(ranges, json_integer((json_int_t)index));
    json_array_append_new(ranges, json_integer(1));
}

dtf_status dtf_ranges_read(const json_t *ranges, size_t limit, dtf_indexes *indexes) {
    size_t next = 0;
    for (size_t at = 0; at < json_array_size(ranges); at += 2) {
        size_t first = (size_t)json_integer_value(json_array_get(ranges, at));
        size_t count = (size_t)json_integer_value(json_array_get(ranges, at + 1));
        if (!json_is_integer(json_array_get(ranges, at)) || first < next || first > limit || !count ||
            count > limit - first)
            return dtf_invalid("expected rising ranges of indexes under %zu", limit);
        for (next = first; next < first + count; next++)
            DTF_PUSH(indexes, next);
    }
    return DTF_OK;
}
