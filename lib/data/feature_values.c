#include "data/feature_values.h"

#include <inttypes.h>

dtf_status dtf_not_an_example(void) {
    return dtf_invalid("the record is not a tf.train.Example or SequenceExample");
}

static int64_t numbers_since(const dtf_feature_sink *to, size_t start) {
    return (int64_t)((to->out->bytes.count - start) / to->coder->size);
}

static int64_t next_position(const dtf_feature_sink *to) {
    return to->by_value ? numbers_since(to, to->out->example_start) : to->place;
}

static dtf_status add_value(const dtf_feature_sink *to, dtf_value value) {
    return dtf_coder_add(to->coder, next_position(to), value, to->out);
}

dtf_status dtf_feature_add_missing(const dtf_feature_sink *to, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        DTF_TRY(add_value(to, (dtf_value){.kind = DTF_VALUE_NULL}));
    return DTF_OK;
}

static dtf_status add_text(const dtf_feature_sink *to, dtf_wire bytes) {
    dtf_value value = {DTF_VALUE_TEXT, .text = (const char *)bytes.at, .length = dtf_wire_length(bytes)};
    int64_t position = next_position(to);
    if (dtf_coder_put_plain_text(to->coder, position, value.text, value.length,
                                 dtf_coded_extend(to->out, to->coder->size)))
        return DTF_OK;
    to->out->bytes.count -= to->coder->size;
    return add_value(to, value);
}

static dtf_status add_packed(const dtf_feature_sink *to, dtf_number_type type, dtf_wire bytes) {
    const dtf_coder *coder = to->coder;
    size_t size = dtf_number_size(type);
    if (dtf_wire_length(bytes) % size)
        return dtf_invalid("found %zu bytes, expected a whole number of %s", dtf_wire_length(bytes),
                           dtf_number_names[type]);
    int64_t count = (int64_t)(dtf_wire_length(bytes) / size), bad;
    if (count == 0 || coder->kind == DTF_CODE_NUMBERS)
        return count ? dtf_coder_put_numbers(coder, type, bytes.at, count,
                                             dtf_coded_extend(to->out, (size_t)count * coder->size))
                     : DTF_OK;
    for (; bytes.at < bytes.end; bytes.at += size)
        DTF_TRY(dtf_coder_add_numbers(coder, next_position(to), type, bytes.at, 1, to->out, &bad));
    return DTF_OK;
}

// Stops before the first that needs a closer look.
static inline void add_plain_integers(const dtf_feature_sink *to, dtf_wire *varints) {
    const dtf_coder *coder = to->coder;
    const size_t size = coder->size;
    const int64_t min = coder->min, max = coder->max;
    const bool as_they_are = coder->stored == DTF_NUMBER_I64;
    char *place = dtf_coded_extend(to->out, dtf_wire_length(*varints) * size); // each has at least a byte
    dtf_wire rest = *varints;
    const unsigned char *done = rest.at;
    for (uint64_t bits; dtf_wire_varint(&rest, &bits) && (int64_t)bits >= min && (int64_t)bits <= max; place += size) {
        if (as_they_are)
            memcpy(place, &bits, sizeof bits);
        else
            dtf_coder_put(coder, (int64_t)bits, place);
        done = rest.at;
    }
    varints->at = done;
    to->out->bytes.count = (size_t)(place - to->out->bytes.items);
}

static inline dtf_status add_integers(const dtf_feature_sink *to, dtf_wire varints) {
    while (varints.at < varints.end) {
        if (to->coder->plain_integers)
            add_plain_integers(to, &varints);
        if (varints.at == varints.end)
            break;
        uint64_t bits;
        if (!dtf_wire_varint(&varints, &bits))
            return dtf_not_an_example();
        DTF_TRY(add_value(to, (dtf_value){DTF_VALUE_INTEGER, .integer = (int64_t)bits}));
    }
    return DTF_OK;
}

static inline dtf_status add_values(const dtf_feature_sink *to, dtf_list_kind kind, dtf_wire values) {
    int raw = to->coder->column->source.decode_raw;
    if (raw != DTF_NO_OPTION)
        return kind == DTF_BYTES_LIST ? add_packed(to, (dtf_number_type)raw, values)
                                      : dtf_invalid("found numbers, expected bytes for \"decode_raw\"");
    if (kind == DTF_INT64_LIST)
        return add_integers(to, values);
    if (kind == DTF_FLOAT_LIST)
        return add_packed(to, DTF_NUMBER_F32, values);
    if (dtf_coder_takes_text(to->coder) || to->coder->splits)
        return add_text(to, values);
    return dtf_invalid("found bytes, expected numbers; say how to read them with \"decode_raw\", \"classes\", "
                       "\"hash_buckets\" or \"keys\"");
}

static inline dtf_status add_lists(const dtf_feature_sink *to, dtf_wire feature) {
    dtf_wire values;
    dtf_list_kind kind = dtf_feature_short_list(feature, &values);
    if (kind != DTF_NO_LIST)
        return add_values(to, kind, values);
    dtf_feature_reader reader = {.feature = feature};
    while (dtf_feature_next(&reader, &values))
        DTF_TRY(add_values(to, reader.kind, values));
    return reader.damaged ? dtf_not_an_example() : DTF_OK;
}

// How many numbers each step must have, or 0 if the shape is flat, and then they need only agree.
static int64_t step_width(const dtf_column *column) {
    if (column->lists.per_example)
        return column->lists.item_width;
    const dtf_shape *shape = &column->spec.shape;
    size_t features = dtf_item_count(column->source.feature);
    int first = features > 1 && shape->rank > 0 && shape->dims[0] == (int64_t)features ? 2 : 1;
    return column->width != DTF_UNKNOWN && shape->rank > first ? dtf_shape_span(shape, first, shape->rank) : 0;
}

static dtf_status add_step(const dtf_feature_sink *to, dtf_wire step, int64_t *width) {
    size_t start = to->out->bytes.count;
    DTF_TRY(add_lists(to, step));
    int64_t count = numbers_since(to, start);
    *width = *width ? *width : DTF_MAX(count, 1);
    if (count == *width)
        return DTF_OK;
    if (count == 0 && to->coder->has_missing && !to->coder->splits)
        return dtf_feature_add_missing(to, *width);
    return dtf_invalid("found %" PRId64 " values, expected %" PRId64 " in each step for placeholder \"%s\"; %s", count,
                       *width, to->coder->column->placeholder,
                       count ? "the axes after the steps' give that size" : "\"missing\" gives a value to stand in");
}

static dtf_status add_steps(const dtf_feature_sink *to, dtf_wire steps) {
    int64_t width = step_width(to->coder->column), index = 0;
    size_t start = to->out->bytes.count;
    bool damaged = false;
    for (dtf_wire step; dtf_sequence_next(&steps, &step, &damaged); index++) {
        DTF_TRY_IN(add_step(to, step, &width), "step %" PRId64 " (from 0)", index);
        if (numbers_since(to, start) > DTF_MOST_LIST_NUMBERS) // an empty step takes two bytes, whatever fills it
            return dtf_invalid("found more than the limit of %d numbers", DTF_MOST_LIST_NUMBERS);
    }
    return damaged ? dtf_not_an_example() : DTF_OK;
}

static size_t count_in(dtf_list_kind kind, dtf_wire values) {
    size_t count = kind == DTF_BYTES_LIST ? 1 : kind == DTF_FLOAT_LIST ? dtf_wire_length(values) / sizeof(float) : 0;
    for (; kind == DTF_INT64_LIST && values.at < values.end; values.at++)
        count += *values.at < 0x80;
    return count;
}

static dtf_status add_carried(const dtf_feature_sink *to, const dtf_feature *feature) {
    size_t count = 0;
    dtf_feature_reader reader = {.feature = feature->bytes};
    for (dtf_wire values; !feature->is_sequence && dtf_feature_next(&reader, &values);)
        count += count_in(reader.kind, values);
    if (count > 1 || feature->is_sequence)
        return dtf_invalid("--carry takes a feature of single values, found a list");
    DTF_TRY(add_lists(to, feature->bytes));
    return dtf_feature_add_missing(to, count == 0);
}

dtf_status dtf_feature_add(const dtf_feature_sink *to, const dtf_feature *feature) {
    if (to->coder->kind == DTF_CODE_CARRIED)
        return add_carried(to, feature);
    return feature->is_sequence ? add_steps(to, feature->bytes) : add_lists(to, feature->bytes);
}
