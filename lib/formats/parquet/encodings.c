#include "formats/parquet/encodings.h"

#include <string.h>

enum { MOST_JOINED_BYTES = 1 << 28 };

static dtf_status damaged(const dtf_parquet_decoder *decoder) {
    return dtf_parquet_damaged_page(decoder->pages, "its values cannot be decoded");
}

static size_t bytes_left(const dtf_parquet_decoder *decoder) {
    return (size_t)(decoder->rest.end - decoder->rest.at);
}

static dtf_status too_long(size_t length) {
    return dtf_invalid("found a value of %s, more than the limit of %s", dtf_bytes_text((int64_t)length).chars,
                       dtf_bytes_text(DTF_PARQUET_MOST_TEXT_BYTES).chars);
}

static dtf_status read_plain_booleans(dtf_parquet_decoder *decoder, dtf_parquet_values *values) {
    if (decoder->done + values->count > 8 * bytes_left(decoder))
        return damaged(decoder);
    DTF_TRY(dtf_parquet_reserve(&decoder->out, values->count));
    const uint8_t *bits = decoder->rest.at;
    uint8_t *out = decoder->out.bytes;
    for (size_t i = 0, count = values->count, bit = decoder->done; i < count; i++, bit++)
        out[i] = bits[bit / 8] >> bit % 8 & 1;
    values->fixed = out;
    return DTF_OK;
}

static dtf_status read_plain_varying(dtf_parquet_decoder *decoder, dtf_parquet_values *values) {
    uint32_t length;
    if (values->count > bytes_left(decoder) / sizeof length)
        return damaged(decoder);
    DTF_TRY(dtf_parquet_reserve(&decoder->out, values->count * sizeof *values->varying));
    dtf_parquet_bytes *out = (dtf_parquet_bytes *)decoder->out.bytes;
    const uint8_t *at = decoder->rest.at, *end = decoder->rest.end;
    for (size_t i = 0, count = values->count; i < count; i++, at += sizeof length + length) {
        memcpy(&length, at, sizeof length);
        if (sizeof length + length > (size_t)(end - at))
            return damaged(decoder);
        if (length > DTF_PARQUET_MOST_TEXT_BYTES)
            return too_long(length);
        out[i] = (dtf_parquet_bytes){(const char *)at + sizeof length, length};
    }
    decoder->rest.at = at;
    values->varying = out;
    return DTF_OK;
}

static dtf_status read_plain(dtf_parquet_decoder *decoder, dtf_parquet_values *values) {
    const dtf_parquet_column *column = decoder->pages->column;
    if (column->physical == DTF_PARQUET_BOOLEAN)
        return read_plain_booleans(decoder, values);
    if (column->width == 0)
        return read_plain_varying(decoder, values);
    if (values->count * column->width > bytes_left(decoder))
        return damaged(decoder);
    values->fixed = decoder->rest.at;
    decoder->rest.at += values->count * column->width;
    return DTF_OK;
}

static dtf_status read_indexes(dtf_parquet_decoder *decoder, dtf_parquet_values *values) {
    const uint8_t *width = decoder->rest.at;
    if (bytes_left(decoder) == 0 || *width > 32)
        return damaged(decoder);
    if (decoder->done == 0)
        decoder->runs = (dtf_parquet_runs){width + 1, decoder->rest.end, .width = *width};
    DTF_TRY(dtf_parquet_reserve(&decoder->out, values->count * sizeof *values->indexes));
    uint32_t *indexes = (uint32_t *)decoder->out.bytes, beyond = 0, limit = (uint32_t)decoder->dictionary_count;
    if (!dtf_parquet_read_runs(&decoder->runs, values->count, indexes))
        return damaged(decoder);
    for (size_t i = 0; i < values->count; i++)
        beyond |= indexes[i] >= limit;
    values->indexes = indexes;
    return beyond ? dtf_parquet_damaged_page(decoder->pages, "it has an index beyond its dictionary") : DTF_OK;
}

// The runs follow their length.
static dtf_status read_boolean_runs(dtf_parquet_decoder *decoder, dtf_parquet_values *values) {
    if (bytes_left(decoder) < sizeof(uint32_t))
        return damaged(decoder);
    if (decoder->done == 0)
        decoder->runs = (dtf_parquet_runs){decoder->rest.at + sizeof(uint32_t), decoder->rest.end, .width = 1};
    DTF_TRY(dtf_parquet_reserve(&decoder->out, values->count));
    values->fixed = decoder->out.bytes;
    return dtf_parquet_read_byte_runs(&decoder->runs, values->count, decoder->out.bytes) ? DTF_OK : damaged(decoder);
}

static dtf_status read_delta_integers(dtf_parquet_decoder *decoder, dtf_parquet_values *values) {
    size_t count = values->count;
    DTF_TRY(dtf_parquet_reserve(&decoder->wide, count * sizeof(uint64_t)));
    uint64_t *wide = (uint64_t *)decoder->wide.bytes;
    if ((decoder->done == 0 && !dtf_parquet_start_deltas(&decoder->numbers, decoder->rest.at, decoder->rest.end)) ||
        !dtf_parquet_read_deltas(&decoder->numbers, count, wide))
        return damaged(decoder);
    values->fixed = decoder->wide.bytes;
    if (decoder->pages->column->width == sizeof *wide)
        return DTF_OK;
    DTF_TRY(dtf_parquet_reserve(&decoder->out, count * sizeof(uint32_t)));
    uint32_t *narrow = (uint32_t *)decoder->out.bytes;
    for (size_t i = 0; i < count; i++)
        narrow[i] = (uint32_t)wide[i];
    values->fixed = decoder->out.bytes;
    return DTF_OK;
}

// All the page's lengths come first, and `rest` moves past them.
static dtf_status read_lengths(dtf_parquet_decoder *decoder, dtf_parquet_deltas *lengths, size_t count, uint64_t *out) {
    if (decoder->done == 0) {
        const uint8_t *after = dtf_parquet_start_deltas(lengths, decoder->rest.at, decoder->rest.end)
                                   ? dtf_parquet_deltas_end(*lengths)
                                   : NULL;
        if (!after)
            return damaged(decoder);
        decoder->rest.at = after;
    }
    return dtf_parquet_read_deltas(lengths, count, out) ? DTF_OK : damaged(decoder);
}

// `lengths` is room for a number each.
static dtf_status cut_by_lengths(dtf_parquet_decoder *decoder, uint64_t *lengths, dtf_parquet_values *values) {
    DTF_TRY(read_lengths(decoder, &decoder->numbers, values->count, lengths));
    DTF_TRY(dtf_parquet_reserve(&decoder->out, values->count * sizeof *values->varying));
    dtf_parquet_bytes *out = (dtf_parquet_bytes *)decoder->out.bytes;
    for (size_t i = 0; i < values->count; i++) {
        uint32_t length = (uint32_t)lengths[i];
        if (length > bytes_left(decoder))
            return damaged(decoder);
        if (length > DTF_PARQUET_MOST_TEXT_BYTES)
            return too_long(length);
        out[i] = (dtf_parquet_bytes){(const char *)decoder->rest.at, length};
        decoder->rest.at += length;
    }
    values->varying = out;
    return DTF_OK;
}

static dtf_status read_delta_lengths(dtf_parquet_decoder *decoder, dtf_parquet_values *values) {
    DTF_TRY(dtf_parquet_reserve(&decoder->wide, values->count * sizeof(uint64_t)));
    return cut_by_lengths(decoder, (uint64_t *)decoder->wide.bytes, values);
}

// Each value is so much of the one before, and then a suffix.
static dtf_status read_delta_prefixes(dtf_parquet_decoder *decoder, dtf_parquet_values *values) {
    size_t count = values->count, width = decoder->pages->column->width;
    DTF_TRY(dtf_parquet_reserve(&decoder->wide, 2 * count * sizeof(uint64_t)));
    uint64_t *prefixes = (uint64_t *)decoder->wide.bytes;
    DTF_TRY(read_lengths(decoder, &decoder->prefixes, count, prefixes));
    DTF_TRY(cut_by_lengths(decoder, prefixes + count, values));
    dtf_parquet_bytes *items = (dtf_parquet_bytes *)decoder->out.bytes;
    size_t total = decoder->last_length;
    for (size_t i = 0, length = decoder->last_length; i < count; i++, total += length) {
        prefixes[i] = (uint32_t)prefixes[i];
        if (prefixes[i] > length || (width && prefixes[i] + items[i].length != width))
            return damaged(decoder);
        length = prefixes[i] + items[i].length;
        if (length > DTF_PARQUET_MOST_TEXT_BYTES)
            return too_long(length);
    }
    DTF_TRY(dtf_parquet_reserve(&decoder->joined, total));
    uint8_t *last = memmove(decoder->joined.bytes, decoder->joined.bytes + decoder->last_start, decoder->last_length);
    if (width)
        *values = (dtf_parquet_values){count, .fixed = last + decoder->last_length};
    for (size_t i = 0; i < count; i++) {
        uint8_t *next = last + decoder->last_length;
        memcpy(next, last, prefixes[i]);
        memcpy(next + prefixes[i], items[i].bytes, items[i].length);
        items[i] = (dtf_parquet_bytes){(const char *)next, prefixes[i] + items[i].length};
        last = next;
        decoder->last_length = items[i].length;
    }
    decoder->last_start = (size_t)(last - decoder->joined.bytes);
    return DTF_OK;
}

static inline __attribute__((always_inline)) void join_streams(const uint8_t *restrict streams, size_t stride,
                                                               size_t width, size_t count, uint8_t *restrict out) {
    for (size_t i = 0; i < count; i++)
        for (size_t byte = 0; byte < width; byte++)
            out[i * width + byte] = streams[byte * stride + i];
}

static dtf_status read_split_streams(dtf_parquet_decoder *decoder, dtf_parquet_values *values) {
    size_t width = decoder->pages->column->width, stride = bytes_left(decoder) / width;
    if (bytes_left(decoder) % width || decoder->done + values->count > stride)
        return damaged(decoder);
    DTF_TRY(dtf_parquet_reserve(&decoder->out, values->count * width));
    const uint8_t *streams = decoder->rest.at + decoder->done;
    // With a constant width the loop becomes vector shuffles.
    if (width == 4)
        join_streams(streams, stride, 4, values->count, decoder->out.bytes);
    else if (width == 8)
        join_streams(streams, stride, 8, values->count, decoder->out.bytes);
    else
        join_streams(streams, stride, width, values->count, decoder->out.bytes);
    values->fixed = decoder->out.bytes;
    return DTF_OK;
}

enum {
    BOOLEANS = 1 << DTF_PARQUET_BOOLEAN,
    INTEGERS = 1 << DTF_PARQUET_INT32 | 1 << DTF_PARQUET_INT64,
    REALS = 1 << DTF_PARQUET_FLOAT | 1 << DTF_PARQUET_DOUBLE,
    VARYING = 1 << DTF_PARQUET_BYTE_ARRAY,
    FIXED = 1 << DTF_PARQUET_FIXED_BYTE_ARRAY,
    ALL = 0xff,
};

static const struct {
    dtf_status (*read)(dtf_parquet_decoder *decoder, dtf_parquet_values *values);
    int types;
} encodings[] = {
    [DTF_PARQUET_PLAIN] = {read_plain, ALL},
    [DTF_PARQUET_PLAIN_DICTIONARY] = {read_indexes, ALL},
    [DTF_PARQUET_RLE] = {read_boolean_runs, BOOLEANS},
    [DTF_PARQUET_DELTA_BINARY_PACKED] = {read_delta_integers, INTEGERS},
    [DTF_PARQUET_DELTA_LENGTH_BYTE_ARRAY] = {read_delta_lengths, VARYING},
    [DTF_PARQUET_DELTA_BYTE_ARRAY] = {read_delta_prefixes, VARYING | FIXED},
    [DTF_PARQUET_RLE_DICTIONARY] = {read_indexes, ALL},
    [DTF_PARQUET_BYTE_STREAM_SPLIT] = {read_split_streams, INTEGERS | REALS | FIXED},
};

dtf_status dtf_parquet_start_values(dtf_parquet_decoder *decoder, const dtf_parquet_pages *pages,
                                    const dtf_parquet_page *page, size_t dictionary_count) {
    // The first version of the format gives a dictionary the encoding of the pages that use it.
    bool plain = page->is_dictionary && page->encoding == DTF_PARQUET_PLAIN_DICTIONARY;
    dtf_parquet_encoding encoding = plain ? DTF_PARQUET_PLAIN : page->encoding;
    if ((size_t)encoding >= DTF_COUNT(encodings) || !(encodings[encoding].types & 1 << pages->column->physical) ||
        (page->is_dictionary && encoding != DTF_PARQUET_PLAIN))
        return dtf_invalid("found a page in encoding %d, which is not known for %s", (int)encoding,
                           pages->column->type);
    *decoder = (dtf_parquet_decoder){.pages = pages,
                                     .encoding = encoding,
                                     .rest = page->values,
                                     .dictionary_count = dictionary_count,
                                     .most_at_once = SIZE_MAX,
                                     .out = decoder->out,
                                     .wide = decoder->wide,
                                     .joined = decoder->joined};
    // Each value may repeat all of the page's bytes.
    if (encoding == DTF_PARQUET_DELTA_BYTE_ARRAY)
        decoder->most_at_once = MOST_JOINED_BYTES / (DTF_MIN(bytes_left(decoder), DTF_PARQUET_MOST_TEXT_BYTES) + 1);
    return DTF_OK;
}

void dtf_parquet_decoder_free(dtf_parquet_decoder *decoder) {
    free(decoder->out.bytes);
    free(decoder->wide.bytes);
    free(decoder->joined.bytes);
}

dtf_status dtf_parquet_read_values(dtf_parquet_decoder *decoder, size_t count, dtf_parquet_values *values) {
    *values = (dtf_parquet_values){.count = count};
    // A page of nulls may lack even the encoding's header, so that is read with the first value.
    if (count > 0)
        DTF_TRY(encodings[decoder->encoding].read(decoder, values));
    decoder->done += count;
    return DTF_OK;
}
