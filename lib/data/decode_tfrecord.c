// TFRecord files of tf.train.Example.
#include <inttypes.h>
#include <stdio.h>

#include "data/coder.h"
#include "data/records.h"
#include "formats/example.h"
#include "formats/tfrecord.h"

enum { FRAME_BYTES = DTF_TFRECORD_HEADER_BYTES + DTF_TFRECORD_FOOTER_BYTES };

typedef struct {
    const char *name; // NULL in a free slot
    size_t length;
} wanted_feature;

// What is read of each record.
typedef struct {
    dtf_coders coders;
    wanted_feature *slots; // a hash table
    size_t slot_mask;
    size_t **slots_of; // for each coder, the slot of each of its features
    dtf_arena arena;
} plan;

static void free_plan(plan *wanted) {
    dtf_coders_free(&wanted->coders);
    dtf_arena_free(&wanted->arena);
}

// The name's slot, or the free one where it would be.
static inline size_t find_slot(const plan *wanted, const char *name, size_t length) {
    size_t slot = length;
    for (size_t i = 0; i < length; i++)
        slot = 31 * slot + (unsigned char)name[i];
    for (slot = slot * 0x9e3779b1U >> 12;; slot++) {
        const wanted_feature *feature = &wanted->slots[slot & wanted->slot_mask];
        if (!feature->name || (feature->length == length && memcmp(feature->name, name, length) == 0))
            return slot & wanted->slot_mask;
    }
}

static size_t feature_count(const dtf_column *column) {
    return DTF_MAX(dtf_item_count(column->source.feature), 1);
}

static dtf_status make_plan(dtf_decoding *decoding, plan *wanted) {
    DTF_TRY(dtf_coders_init(decoding, &wanted->coders));
    size_t total = 0;
    for (size_t i = 0; i < decoding->count; i++)
        total += feature_count(decoding->columns[i]);
    while (wanted->slot_mask < 2 * total)
        wanted->slot_mask = 2 * wanted->slot_mask + 1;
    wanted->slots = DTF_ARENA_ARRAY(&wanted->arena, wanted_feature, wanted->slot_mask + 1);
    wanted->slots_of = DTF_ARENA_ARRAY(&wanted->arena, size_t *, decoding->count);
    for (size_t i = 0; i < decoding->count; i++) {
        dtf_column *column = decoding->columns[i];
        dtf_coder *coder = &wanted->coders.items[i];
        size_t count = feature_count(column);
        if (column->width != DTF_UNKNOWN && column->width % (int64_t)count)
            return dtf_invalid("data of \"%s\": %zu features cannot share examples of shape %s equally",
                               column->placeholder, count, dtf_shape_text(&column->spec.shape).chars);
        // Raw bytes, such as pixels, stay as narrow as they are.
        if (column->source.decode_raw != DTF_NO_OPTION && !coder->has_missing &&
            dtf_number_size((dtf_number_type)column->source.decode_raw) < coder->size) {
            column->stored = coder->stored = (dtf_number_type)column->source.decode_raw;
            coder->size = dtf_number_size(coder->stored);
        }
        wanted->slots_of[i] = DTF_ARENA_ARRAY(&wanted->arena, size_t, count);
        for (size_t j = 0; j < count; j++) {
            const char *name = column->source.feature ? json_string_value(dtf_item_at(column->source.feature, j))
                                                      : column->placeholder;
            wanted->slots_of[i][j] = find_slot(wanted, name, strlen(name));
            wanted->slots[wanted->slots_of[i][j]] = (wanted_feature){name, strlen(name)};
        }
    }
    return DTF_OK;
}

// Where one feature's values go. Those beyond `room` are only counted.
typedef struct {
    const dtf_coder *coder;
    char *example;
    int64_t first, room, count;
    dtf_text *scratch;
} sink;

static inline char *next_place(const sink *to) {
    return to->example + (size_t)(to->first + to->count) * to->coder->size;
}

static dtf_status put_text(sink *to, const char *text, size_t length) {
    if (to->count < to->room && to->coder->buckets) {
        dtf_coder_put_hash(to->coder, to->first + to->count, text, length, next_place(to));
    } else if (to->count < to->room) {
        to->scratch->length = 0;
        dtf_text_append(to->scratch, text, length);
        int64_t index = dtf_coder_find_class(to->coder, to->scratch->chars);
        if (index < 0)
            return dtf_coder_unknown_class(to->coder, to->scratch->chars);
        dtf_coder_put(to->coder, index, next_place(to));
    }
    to->count++;
    return DTF_OK;
}

static dtf_status put_packed(sink *to, dtf_number_type type, dtf_wire bytes) {
    if (type == DTF_NUMBER_F32 && to->coder->stored == type && to->coder->column->spec.dtype == DTF_FLOAT32 &&
        dtf_wire_length(bytes) == sizeof(float) && to->count < to->room) { // a lone float, which needs no conversion
        memcpy(next_place(to), bytes.at, sizeof(float));
        to->count++;
        return DTF_OK;
    }
    size_t size = dtf_number_size(type);
    if (dtf_wire_length(bytes) % size)
        return dtf_invalid("found %zu bytes, expected a whole number of %s", dtf_wire_length(bytes),
                           dtf_number_names[type]);
    int64_t count = (int64_t)(dtf_wire_length(bytes) / size);
    if (count > 0 && count <= to->room - to->count)
        DTF_TRY(dtf_coder_put_numbers(to->coder, type, bytes.at, count, next_place(to)));
    to->count += count;
    return DTF_OK;
}

static dtf_status not_an_example(void) {
    return dtf_invalid("the record is not a tf.train.Example");
}

static dtf_status put_integers(sink *to, dtf_wire varints) {
    const dtf_coder coder = *to->coder; // a copy, which writes to the example cannot be thought to change
    for (uint64_t bits; varints.at < varints.end;) {
        if (!dtf_wire_varint(&varints, &bits))
            return not_an_example();
        int64_t value = (int64_t)bits;
        if (dtf_coder_takes_text(&coder)) {
            char text[24];
            DTF_TRY(put_text(to, text, (size_t)snprintf(text, sizeof text, "%" PRId64, value)));
            continue;
        }
        if (to->count < to->room && value >= coder.min && value <= coder.max)
            dtf_coder_put(&coder, value, next_place(to));
        else if (to->count < to->room)
            DTF_TRY(dtf_coder_put_numbers(to->coder, DTF_NUMBER_I64, &(int64_t){value}, 1, next_place(to)));
        to->count++;
    }
    return DTF_OK;
}

static dtf_status put_values(sink *to, dtf_list_kind kind, dtf_wire values) {
    int raw = to->coder->column->source.decode_raw;
    bool takes_text = dtf_coder_takes_text(to->coder);
    if (kind == DTF_BYTES_LIST && takes_text)
        return put_text(to, (const char *)values.at, dtf_wire_length(values));
    if (kind == DTF_BYTES_LIST && raw == DTF_NO_OPTION)
        return dtf_invalid("found bytes, expected numbers; say how to read them with \"decode_raw\", \"classes\" or "
                           "\"hash_buckets\"");
    if (kind == DTF_BYTES_LIST)
        return put_packed(to, (dtf_number_type)raw, values);
    if (raw != DTF_NO_OPTION)
        return dtf_invalid("found numbers, expected bytes for \"decode_raw\"");
    if (kind == DTF_INT64_LIST)
        return put_integers(to, values);
    return takes_text ? dtf_invalid("found floats, expected bytes or integers for \"classes\" or \"hash_buckets\"")
                      : put_packed(to, DTF_NUMBER_F32, values);
}

static dtf_status absent_feature(dtf_wire record, const char *name) {
    DTF_AUTO_FREE dtf_text known = {0};
    DTF_CLEANUP(dtf_arena_free) dtf_arena names = {0};
    dtf_speller speller = {.wrong = name};
    dtf_example_reader reader = {.example = record};
    for (dtf_wire key, feature; dtf_example_next(&reader, &key, &feature);) {
        dtf_list_name(&known, (const char *)key.at, dtf_wire_length(key));
        dtf_speller_offer(&speller, dtf_arena_format(&names, "%.*s", (int)dtf_wire_length(key), key.at));
    }
    return dtf_invalid("it is missing, and \"missing\" gives no value to stand in; the record has %s%s",
                       known.length ? known.chars : "no features", dtf_speller_hint(&speller).chars);
}

static dtf_status put_lists(sink *to, dtf_wire feature) {
    dtf_wire values;
    dtf_list_kind kind = dtf_feature_short_list(feature, &values);
    if (kind != DTF_NO_LIST)
        return put_values(to, kind, values);
    dtf_feature_reader reader = {.feature = feature};
    while (dtf_feature_next(&reader, &values))
        DTF_TRY(put_values(to, reader.kind, values));
    return reader.damaged ? not_an_example() : DTF_OK;
}

// `feature.at` is NULL if the record lacks it.
static dtf_status put_feature(sink *to, dtf_wire record, const char *name, dtf_wire feature, int64_t *missing) {
    DTF_TRY(put_lists(to, feature));
    if (to->count == 0 && to->coder->has_missing) {
        for (*missing += to->room; to->count < to->room; to->count++)
            memcpy(next_place(to), to->coder->missing, to->coder->size);
    }
    if (to->count == to->room)
        return DTF_OK;
    if (!feature.at)
        return absent_feature(record, name);
    const dtf_column *column = to->coder->column;
    dtf_status wrong = dtf_invalid("found %" PRId64 " value%s, expected %" PRId64 " for placeholder \"%s\"%s",
                                   to->count, to->count == 1 ? "" : "s", to->room, column->placeholder,
                                   to->count ? "" : "; \"missing\" gives a value to stand in");
    return dtf_column_explain_size(column, wrong);
}

// Fills `found`, which has a place for each slot.
static inline dtf_status find_features(const plan *wanted, dtf_wire record, dtf_wire *found) {
    memset(found, 0, (wanted->slot_mask + 1) * sizeof *found);
    dtf_example_reader reader = {.example = record};
    for (dtf_wire name, feature; dtf_example_next(&reader, &name, &feature);)
        found[find_slot(wanted, (const char *)name.at, dtf_wire_length(name))] = feature;
    return reader.damaged ? not_an_example() : DTF_OK;
}

static dtf_status put_record(const plan *wanted, dtf_wire record, dtf_wire *found, dtf_text *scratch, dtf_part *part) {
    DTF_TRY(find_features(wanted, record, found));
    for (size_t i = 0; i < wanted->coders.count; i++) {
        const dtf_coder *coder = &wanted->coders.items[i];
        int64_t count = (int64_t)feature_count(coder->column), share = coder->column->width / count;
        char *example = dtf_part_add_example(part, i, (size_t)coder->column->width * coder->size);
        for (int64_t j = 0; j < count; j++) {
            size_t slot = wanted->slots_of[i][j];
            const char *name = wanted->slots[slot].name;
            sink to = {coder, example, j * share, share, 0, scratch};
            DTF_TRY_IN(put_feature(&to, record, name, found[slot], &part->columns[i].missing), "feature \"%s\"", name);
        }
    }
    return DTF_OK;
}

static uint64_t payload_length(const char *header) {
    uint64_t length;
    memcpy(&length, header, sizeof length);
    return length;
}

// Lengths are not checked here. If one leads past the limit, the part runs to there, and the parser finds out why.
static const char *cut_records(const char *from, const char *limit, const char *end) {
    (void)end;
    const char *at = from;
    while (limit - at >= FRAME_BYTES && payload_length(at) <= (uint64_t)(limit - at - FRAME_BYTES))
        at += FRAME_BYTES + payload_length(at);
    return at == from ? limit : at;
}

// The payload of the record at the part's `at`. It is left empty, with a NULL `at`, if it goes on after the part.
static inline dtf_status check_record(const dtf_part *part, dtf_wire *record) {
    const unsigned char *at = (const unsigned char *)part->at;
    size_t left = (size_t)(part->end - part->at);
    *record = (dtf_wire){0};
    if (left >= DTF_TFRECORD_HEADER_BYTES && !dtf_tfrecord_matches(at, left))
        return dtf_invalid("its length does not match its checksum; the file is damaged, or is not TFRecord");
    uint64_t length = left >= DTF_TFRECORD_HEADER_BYTES ? payload_length(part->at) : 0;
    if (length > DTF_LONGEST_RECORD)
        return dtf_invalid("found a record of %" PRIu64 " bytes, more than the limit of %s", length,
                           dtf_bytes_text(DTF_LONGEST_RECORD).chars);
    if (left < FRAME_BYTES + length)
        return part->last ? dtf_invalid("the file is cut off inside this record") : DTF_OK;
    *record = (dtf_wire){at + DTF_TFRECORD_HEADER_BYTES, at + DTF_TFRECORD_HEADER_BYTES + length};
    uint32_t checksum = dtf_tfrecord_checksum(record->at, length);
    if (memcmp(record->end, &checksum, sizeof checksum) != 0)
        return dtf_invalid("its bytes do not match their checksum; the file is damaged");
    return DTF_OK;
}

static dtf_status parse_records(const void *context, dtf_part *part) {
    const plan *wanted = context;
    DTF_AUTO_FREE dtf_wire *found = DTF_NEW_ARRAY(dtf_wire, wanted->slot_mask + 1);
    DTF_AUTO_FREE dtf_text scratch = {0};
    for (; dtf_part_has_more(part); part->places++) {
        dtf_wire record;
        DTF_TRY(check_record(part, &record));
        if (!record.at)
            break;
        DTF_TRY(put_record(wanted, record, found, &scratch, part));
        part->at += FRAME_BYTES + dtf_wire_length(record);
    }
    return DTF_OK;
}

// The numbers that a record has for a coder. Its features have equal shares, so the first with any values tells.
static dtf_status count_values(const plan *wanted, size_t coder, dtf_wire record, int64_t *count) {
    DTF_AUTO_FREE dtf_wire *found = DTF_NEW_ARRAY(dtf_wire, wanted->slot_mask + 1);
    DTF_TRY(find_features(wanted, record, found));
    sink counter = {.coder = &wanted->coders.items[coder]};
    const size_t *slots = wanted->slots_of[coder], features = feature_count(counter.coder->column);
    for (size_t i = 0; i < features && counter.count == 0; i++)
        DTF_TRY_IN(put_lists(&counter, found[slots[i]]), "feature \"%s\"", wanted->slots[slots[i]].name);
    *count = counter.count * (int64_t)features;
    if (*count > 0)
        return DTF_OK;
    const char *name = wanted->slots[slots[0]].name;
    if (!found[slots[0]].at && !counter.coder->has_missing)
        return dtf_context(absent_feature(record, name), "feature \"%s\"", name);
    return dtf_invalid("feature \"%s\": found no values, but the first record must tell the size of placeholder \"%s\"",
                       name, counter.coder->column->placeholder);
}

dtf_status dtf_measure_tfrecord(dtf_decoding *decoding, const char *path) {
    DTF_CLEANUP(free_plan) plan wanted = {0};
    DTF_TRY(make_plan(decoding, &wanted));
    DTF_CLEANUP(dtf_records_close) dtf_records records = {.place = 1};
    DTF_TRY(dtf_tfrecord_open_stream(path, &records.stream));
    dtf_wire record = {0};
    while (!record.at) {
        DTF_TRY(dtf_records_fill(&records, "record"));
        if (records.length == 0)
            return DTF_OK;
        dtf_part start = {.at = records.bytes, .end = records.bytes + records.length, .last = records.ended};
        DTF_TRY_IN(check_record(&start, &record), "%s: record 1", path);
    }
    for (size_t i = 0; i < decoding->count; i++) {
        if (decoding->columns[i]->width != DTF_UNKNOWN)
            continue;
        dtf_shape flat = {.rank = 1};
        DTF_TRY_IN(count_values(&wanted, i, record, &flat.dims[0]), "%s: record 1", path);
        DTF_TRY(dtf_column_settle(decoding->columns[i], path, &flat, false));
    }
    return DTF_OK;
}

dtf_status dtf_decode_tfrecord(dtf_decoding *decoding) {
    static const dtf_record_format format = {"record", cut_records, parse_records};
    DTF_CLEANUP(free_plan) plan wanted = {0};
    DTF_TRY(make_plan(decoding, &wanted));
    DTF_EACH (file, decoding->files) {
        DTF_CLEANUP(dtf_records_close) dtf_records records = {.decoding = decoding, .place = 1};
        DTF_TRY(dtf_tfrecord_open_stream(file->path, &records.stream));
        DTF_TRY(dtf_records_fill(&records, format.place_name));
        DTF_TRY(dtf_records_decode(&records, &format, &wanted));
        dtf_decoding_end_file(decoding, records.stream, NULL);
    }
    return DTF_OK;
}
