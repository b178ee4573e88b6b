// TFRecord files of tf.train.Example or SequenceExample.
#include <inttypes.h>

#include "data/feature_values.h"
#include "data/presence.h"
#include "data/records.h"
#include "formats/tfrecord.h"

enum { FRAME_BYTES = DTF_TFRECORD_HEADER_BYTES + DTF_TFRECORD_FOOTER_BYTES };

typedef struct {
    const char *name; // NULL in a free slot
    size_t length;
    dtf_presence presence;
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
        if (column->width != DTF_UNKNOWN && !column->lists.per_example && column->width % (int64_t)count)
            return dtf_invalid("data of \"%s\": %zu features cannot share examples of shape %s equally",
                               column->placeholder, count, dtf_shape_text(&column->spec.shape).chars);
        // Raw bytes, such as pixels, stay as narrow as they are.
        if (column->source.decode_raw != DTF_NO_OPTION && !coder->has_missing && coder->kind == DTF_CODE_NUMBERS &&
            coder->stored != DTF_NUMBER_F64 &&
            dtf_number_size((dtf_number_type)column->source.decode_raw) < coder->size) {
            column->stored = coder->stored = (dtf_number_type)column->source.decode_raw;
            coder->size = dtf_number_size(coder->stored);
        }
        wanted->slots_of[i] = DTF_ARENA_ARRAY(&wanted->arena, size_t, count);
        for (size_t j = 0; j < count; j++) {
            const char *name = column->source.feature ? json_string_value(dtf_item_at(column->source.feature, j))
                                                      : column->placeholder;
            wanted->slots_of[i][j] = find_slot(wanted, name, strlen(name));
            wanted->slots[wanted->slots_of[i][j]] = (wanted_feature){.name = name, .length = strlen(name)};
        }
    }
    return DTF_OK;
}

// --- Features

static dtf_status absent_feature(dtf_wire record, const char *name, const char *what) {
    DTF_AUTO_FREE dtf_text known = {0};
    DTF_CLEANUP(dtf_arena_free) dtf_arena names = {0};
    dtf_speller speller = {.wrong = name};
    dtf_example_reader reader = {.example = record};
    for (dtf_wire key, feature; dtf_example_next(&reader, &key, &feature);) {
        dtf_list_name(&known, (const char *)key.at, dtf_wire_length(key));
        dtf_speller_offer(&speller, dtf_arena_format(&names, "%.*s", (int)dtf_wire_length(key), key.at));
    }
    return dtf_invalid("%s has %s%s", what, known.length ? known.chars : "no features",
                       dtf_speller_hint(&speller).chars);
}

// For a feature of a column without lists, which has added `count` numbers and not its share.
static dtf_status fill_share(const dtf_feature_sink *to, int64_t count, int64_t share, dtf_wire record,
                             const char *name, bool absent) {
    const dtf_column *column = to->coder->column;
    if (count == 0 && to->coder->has_missing && !to->coder->splits)
        return dtf_feature_add_missing(to, share);
    if (absent && !to->coder->splits)
        return absent_feature(record, name, "it is missing, and \"missing\" gives no value to stand in; the record");
    return dtf_column_explain_size(
        column, dtf_invalid("found %" PRId64 " value%s, expected %" PRId64 " for placeholder \"%s\"; %sfor lists that "
                            "differ in length, give the axis a name, or set \"pad\" to fill them and \"max_length\" to "
                            "cut them",
                            count, count == 1 ? "" : "s", share, column->placeholder,
                            count || to->coder->splits ? "" : "\"missing\" gives a value to stand in; "));
}

// Fills `found`, and counts them in `tallies`. Each has a place for each slot.
static inline dtf_status find_features(const plan *wanted, dtf_wire record, dtf_feature *found, int64_t *tallies) {
    memset(found, 0, (wanted->slot_mask + 1) * sizeof *found);
    dtf_example_reader reader = {.example = record};
    for (dtf_wire name, feature; dtf_example_next(&reader, &name, &feature);) {
        size_t slot = find_slot(wanted, (const char *)name.at, dtf_wire_length(name));
        const wanted_feature *asked = &wanted->slots[slot];
        if (!asked->name)
            continue;
        if (found[slot].bytes.at && found[slot].is_sequence != reader.sequences)
            return dtf_invalid("feature \"%s\" is in both the context and the feature_lists", asked->name);
        tallies[slot] += !found[slot].bytes.at;
        found[slot] = (dtf_feature){feature, reader.sequences};
    }
    return reader.damaged ? dtf_not_an_example() : DTF_OK;
}

static inline dtf_status add_example(const plan *wanted, size_t index, dtf_wire record, const dtf_feature *found,
                                     dtf_coded *out) {
    const dtf_coder *coder = &wanted->coders.items[index];
    const dtf_column *column = coder->column;
    int64_t features = (int64_t)feature_count(column), share = column->width / features;
    size_t share_bytes = (size_t)share * coder->size;
    bool lists = column->lists.per_example;
    dtf_feature_sink to = {coder, out, .by_value = !lists && !coder->splits && coder->buckets,
                           .plain = coder->plain_integers && column->source.decode_raw == DTF_NO_OPTION};
    for (; to.place < features; to.place++) {
        size_t slot = wanted->slots_of[index][to.place], start = out->bytes.count;
        dtf_status status = dtf_feature_add_plain(&to, &found[slot]) ? DTF_OK : dtf_feature_add(&to, &found[slot]);
        if (!status && lists)
            status = dtf_coded_end_cell(column, out);
        else if (!status && out->bytes.count - start != share_bytes)
            status = fill_share(&to, (int64_t)((out->bytes.count - start) / coder->size), share, record,
                                wanted->slots[slot].name, !found[slot].bytes.at);
        if (status)
            return dtf_context(status, "feature \"%s\"", wanted->slots[slot].name);
    }
    out->example_start = out->bytes.count;
    return DTF_OK;
}

// --- Records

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
    DTF_AUTO_FREE dtf_feature *found = DTF_NEW_ARRAY(dtf_feature, wanted->slot_mask + 1);
    for (; dtf_part_has_more(part); part->places++) {
        dtf_wire record;
        DTF_TRY(check_record(part, &record));
        if (!record.at)
            break;
        DTF_TRY(find_features(wanted, record, found, part->tallies));
        for (size_t i = 0; i < wanted->coders.count; i++)
            DTF_TRY(add_example(wanted, i, record, found, &part->columns[i]));
        dtf_part_count_output(part);
        part->at += FRAME_BYTES + dtf_wire_length(record);
    }
    return DTF_OK;
}

// `record->at` stays NULL if the file is empty.
static dtf_status read_first_record(const char *path, dtf_records *records, dtf_wire *record) {
    DTF_TRY(dtf_tfrecord_open_stream(path, &records->stream));
    for (*record = (dtf_wire){0}; !record->at;) {
        DTF_TRY(dtf_records_fill(records, "record"));
        if (records->length == 0)
            return DTF_OK;
        dtf_part start = {.at = records->bytes, .end = records->bytes + records->length, .last = records->ended};
        DTF_TRY_IN(check_record(&start, record), "%s: record 1", path);
    }
    return DTF_OK;
}

// --- Files

// Any feature may be a list. They are taken for lists where a named axis follows a place for each; otherwise they
// share one run of numbers.
static bool takes_lists(const dtf_column *column) {
    const dtf_source *source = &column->source;
    if (source->pad || source->max_length != DTF_NO_OPTION || source->carried ||
        (source->split && dtf_column_is_open(column)))
        return true;
    int64_t before = 1;
    int axis = 0;
    for (; axis < column->asked.rank && column->asked.dims[axis] != DTF_UNKNOWN; axis++)
        before *= column->asked.dims[axis];
    return axis < column->asked.rank && before == (int64_t)feature_count(column);
}

static dtf_status settle_lists(dtf_decoding *decoding, const char *path) {
    for (size_t i = 0; i < decoding->count; i++) {
        dtf_column *column = decoding->columns[i];
        if (takes_lists(column))
            DTF_TRY(dtf_column_take_cells(column, path, (int64_t)feature_count(column), !column->source.carried));
    }
    return DTF_OK;
}

// The numbers that a record has for a coder. Its features have equal shares, so the first with any values tells.
static dtf_status count_values(const plan *wanted, size_t index, dtf_wire record, int64_t *count) {
    DTF_AUTO_FREE dtf_feature *found = DTF_NEW_ARRAY(dtf_feature, wanted->slot_mask + 1);
    DTF_AUTO_FREE int64_t *tallies = DTF_NEW_ARRAY(int64_t, wanted->slot_mask + 1);
    DTF_TRY(find_features(wanted, record, found, tallies));
    const dtf_coder *coder = &wanted->coders.items[index];
    const size_t *slots = wanted->slots_of[index], features = feature_count(coder->column);
    DTF_CLEANUP(dtf_coded_free) dtf_coded values = {0};
    dtf_feature_sink to = {.coder = coder, .out = &values};
    for (size_t i = 0; i < features && values.bytes.count == 0; i++)
        DTF_TRY_IN(dtf_feature_add(&to, &found[slots[i]]), "feature \"%s\"", wanted->slots[slots[i]].name);
    *count = (int64_t)(values.bytes.count / coder->size * features);
    if (*count > 0)
        return DTF_OK;
    const char *name = wanted->slots[slots[0]].name;
    if (!found[slots[0]].bytes.at && !coder->has_missing)
        return dtf_context(fill_share(&to, 0, 0, record, name, true), "feature \"%s\"", name);
    return dtf_invalid("feature \"%s\": found no values, but the first record must tell the size of placeholder \"%s\"",
                       name, coder->column->placeholder);
}

dtf_status dtf_measure_tfrecord(dtf_decoding *decoding, const char *path) {
    DTF_TRY(settle_lists(decoding, path));
    DTF_CLEANUP(free_plan) plan wanted = {0};
    DTF_TRY(make_plan(decoding, &wanted));
    DTF_CLEANUP(dtf_records_close) dtf_records records = {.place = 1};
    dtf_wire record;
    DTF_TRY(read_first_record(path, &records, &record));
    for (size_t i = 0; record.at && i < decoding->count; i++) {
        if (decoding->columns[i]->width != DTF_UNKNOWN)
            continue;
        dtf_shape flat = {.rank = 1};
        DTF_TRY_IN(count_values(&wanted, i, record, &flat.dims[0]), "%s: record 1", path);
        DTF_TRY(dtf_column_settle(decoding->columns[i], path, &flat, false));
    }
    return DTF_OK;
}

// Such a feature is misspelt, and would otherwise be missing or empty throughout. Files without any record are refused
// later.
static dtf_status refuse_unseen(const dtf_decoding *decoding, const char *name) {
    DTF_EACH (file, decoding->files) {
        DTF_CLEANUP(dtf_records_close) dtf_records records = {.place = 1};
        dtf_wire record;
        DTF_TRY(read_first_record(file->path, &records, &record));
        if (!record.at)
            continue;
        DTF_AUTO_FREE char *files = dtf_data_files_text(decoding->files);
        DTF_AUTO_FREE char *what = dtf_format("%s: no record has the feature \"%s\"; the first", files, name);
        return absent_feature(record, name, what);
    }
    return DTF_OK;
}

// As a table's columns have, so that one format can be checked against another.
static void add_names(const dtf_decoding *decoding) {
    for (size_t i = 0; i < decoding->count; i++) {
        const dtf_column *column = decoding->columns[i];
        json_t *last = json_array_get(column->file_facts, json_array_size(column->file_facts) - 1);
        if (column->source.feature)
            json_object_set_new(last, "names", dtf_item_list(column->source.feature));
    }
}

dtf_status dtf_decode_tfrecord(dtf_decoding *decoding) {
    static const dtf_record_format format = {"record", cut_records, parse_records};
    DTF_TRY(settle_lists(decoding, decoding->files->items[0].path));
    DTF_CLEANUP(free_plan) plan wanted = {0};
    DTF_TRY(make_plan(decoding, &wanted));
    DTF_EACH (file, decoding->files) {
        size_t slots = wanted.slot_mask + 1;
        DTF_AUTO_FREE int64_t *having = DTF_NEW_ARRAY(int64_t, slots);
        DTF_CLEANUP(dtf_records_close)
        dtf_records records = {.decoding = decoding, .place = 1, .tallies = having, .tally_count = slots};
        DTF_TRY(dtf_tfrecord_open_stream(file->path, &records.stream));
        DTF_TRY(dtf_records_fill(&records, format.place_name));
        DTF_TRY(dtf_records_decode(&records, &format, &wanted));
        dtf_decoding_end_file(decoding, records.stream, NULL);
        add_names(decoding);
        for (size_t slot = 0; slot < slots; slot++)
            dtf_presence_add_file(&wanted.slots[slot].presence, file->path, having[slot], records.place - 1);
    }
    for (const wanted_feature *feature = wanted.slots; feature <= wanted.slots + wanted.slot_mask; feature++) {
        if (feature->name && !feature->presence.having)
            return refuse_unseen(decoding, feature->name);
        DTF_TRY(dtf_presence_check(&feature->presence, "feature", feature->name, false));
    }
    return DTF_OK;
}
