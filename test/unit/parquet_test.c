#include <lz4.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/json.h"
#include "formats/parquet/codec.h"
#include "formats/parquet/reader.h"
#include "formats/parquet/writer.h"
#include "support/datasets.h"
#include "support/gather.h"

#define TYPES(column, options) "{'path': 'made/types.parquet', 'columns': '" column "'" options "}"
#define HASHED ", 'hash_buckets': 1000003"

static int enter(void **state) {
    int failed = scratch_enter(state);
    DTF_AUTO_FREE char *fixtures = scratch_fixture("parquet");
    return failed || symlink(fixtures, "made");
}

#define FIXTURE_TEST(test) cmocka_unit_test_setup_teardown(test, enter, scratch_leave)

static double hashed(const char *text) {
    DTF_AUTO_FREE char *placed = dtf_format("0:%s", text);
    return (double)(dtf_hash_bytes(placed, strlen(placed)) % 1000003);
}

static void check_column(const char *file, const char *options, dtf_dtype dtype, int64_t width, const double *expected,
                         size_t count) {
    DTF_AUTO_FREE char *source = dtf_format("{'path': 'made/%s.parquet', %s}", file, options);
    datasets_check((column_case){source, dtype, width}, expected, count, __FILE__, __LINE__);
}

static void every_encoding_and_codec_gives_the_same(void **state) {
    (void)state;
    enum { ROWS = 40 };
    double numbers[ROWS][3], words[ROWS], ids[ROWS][3];
    for (int i = 0; i < ROWS; i++) {
        numbers[i][0] = i % 7 == 3 ? -1 : i * i - 50;
        numbers[i][1] = i / 4.0;
        numbers[i][2] = i % 3 == 0;
        words[i] = i % 3;
        for (int k = 0; k < 3; k++)
            ids[i][k] = i % 5 != 4 && k < i % 4 ? i + k : -1;
    }
    for (const char *const *file = (const char *[]){"dictionary", "fallback", "delta", "split", NULL}; *file; file++) {
        check_column(*file, "'except': ['word', 'ids'], 'missing': -1", DTF_FLOAT32, 3, *numbers, 3 * ROWS);
        check_column(*file, "'columns': 'word', 'classes': ['apple', 'apricot', 'banana']", DTF_INT64, 1, words, ROWS);
        check_column(*file, "'columns': 'ids', 'pad': -1", DTF_INT32, DTF_UNKNOWN, *ids, 3 * ROWS);
    }
}

static void types_read_as_what_they_mean(void **state) {
    (void)state;
    assert_reads(TYPES("u32", ""), DTF_INT64, 1, 4294967295, 1);
    assert_reads(TYPES("u64", ", 'keys': true"), DTF_INT64, 1, -1, 1);
    assert_fails(datasets_try(TYPES("u64", ""), DTF_INT64, 1), DTF_INVALID, "18446744073709551615", "keys");
    assert_reads(TYPES("half", ""), DTF_FLOAT32, 1, 1.5, -2);
    assert_reads(TYPES("price", ""), DTF_FLOAT32, 1, 12.25, -0.5);
    assert_reads(TYPES("amount", ""), DTF_FLOAT32, 1, 1005, -0.25);
    assert_reads(TYPES("serial", HASHED), DTF_INT64, 1, hashed("9223372036854775807"), hashed("-7"));
    assert_reads(TYPES("day", ""), DTF_INT64, 1, 1704153600, -86400);
    assert_reads(TYPES("at_ms", ""), DTF_INT64, 1, 1704153600, -1);
    assert_reads(TYPES("at_ns", ", 'round': true"), DTF_INT64, 1, 1704153600, -1);
    assert_reads(TYPES("clock", ""), DTF_INT64, 1, 3600, 0);
    assert_reads("'made/int96.parquet'", DTF_INT64, 1, 1704153600, -86400);
    double uuid = hashed("00112233-4455-6677-8899-aabbccddeeff");
    assert_reads(TYPES("uuid", HASHED), DTF_INT64, 1, uuid, uuid);
    assert_reads(TYPES("nothing", ", 'missing': 3"), DTF_INT64, 1, 3, 3);
}

static void a_dictionary_entry_is_refused_only_where_it_is_used(void **state) {
    (void)state;
    assert_reads(TYPES("kind", ", 'classes': ['a', 'b']"), DTF_INT64, 1, 1, 0);
    assert_fails(datasets_try(TYPES("kind", ", 'classes': ['b', 'unused']"), DTF_INT64, 1), DTF_INVALID,
                 "types.parquet: row 1 (from 0): column \"kind\": found \"a\"");
}

static void nulls_need_a_number(void **state) {
    (void)state;
    assert_reads(TYPES("gaps", ", 'missing': 9"), DTF_INT64, 2, 1, 9, 9, 4);
    assert_reads("{'path': ['made/types.parquet', 'made/untyped.parquet'], 'columns': 'gaps', 'missing': 9}", DTF_INT64,
                 DTF_UNKNOWN, 1, 9, 9, 4, 0, 0);
    assert_fails(datasets_try("{'path': 'made/delta.parquet', 'columns': 'n'}", DTF_INT64, 1), DTF_INVALID,
                 "row 3 (from 0): column \"n\": found a null", "\"missing\"");
    assert_fails(datasets_try("{'path': 'made/delta.parquet', 'columns': 'ids'}", DTF_INT64, 3), DTF_INVALID,
                 "row 0 (from 0): column \"ids\": found 0 values, expected 3");
    assert_reads("{'path': 'made/types.parquet', 'columns': ['gaps', 'last'], 'missing': 0}", DTF_INT64, 3, 1, 0, 8, 0,
                 4, 9);
}

static void lists_in_one_fixed_shape_keep_their_places(void **state) {
    (void)state;
    const dtf_parquet_field fields[] = {{"a", DTF_PARQUET_AS_INT32, true}, {"b", DTF_PARQUET_AS_INT32, true}};
    dtf_parquet_writer *writer;
    assert_succeeds(dtf_parquet_create("t.parquet", fields, 2, &writer));
    for (int row = 0; row < 2; row++) {
        for (int i = 0; i < 3; i++)
            dtf_parquet_put_integer(writer, i > row, i + 1);
        assert_succeeds(dtf_parquet_end_row(writer));
    }
    assert_succeeds(dtf_parquet_finish(writer, 2));
    assert_fails(datasets_try("'t.parquet'", DTF_INT32, 3), DTF_INVALID,
                 "row 1 (from 0): column \"a\": found a list of 2, but 1 in the first row");
    assert_settles("'t.parquet'", SHAPE(2, DTF_UNKNOWN), "[2, 2]");
}

static void lists_of_lists_are_vectors(void **state) {
    (void)state;
    assert_reads(TYPES("points", ""), DTF_INT64, 4, 1, 2, 3, 4, 5, 6, 7, 8);
    assert_settles(TYPES("points", ""), SHAPE(DTF_UNKNOWN, 2), "[2, 2]");
    assert_fails(datasets_try_shape(TYPES("points", ""), SHAPE(DTF_UNKNOWN, 4)), DTF_INVALID, "items have shape [2]");
    assert_fails(datasets_try_shape(TYPES("points", ""), SHAPE(1, 4)), DTF_INVALID, "items have shape [2]");
    assert_fails(datasets_try_shape(TYPES("ragged", ""), SHAPE(2, 2)), DTF_INVALID, "column \"ragged\"",
                 "row 1 (from 0) has an inner list of 1 after one of 2");
}

static void other_columns_are_refused_only_when_asked_for(void **state) {
    (void)state;
    assert_fails(datasets_try(TYPES("pair", ""), DTF_INT64, 1), DTF_INVALID, "column \"pair\": its type is struct");
    assert_fails(datasets_try(TYPES("counts", ""), DTF_INT64, 1), DTF_INVALID, "column \"counts\": its type is map");
    assert_fails(datasets_try(TYPES("brotli", ""), DTF_INT64, 1), DTF_INVALID,
                 "column \"brotli\": it is compressed with brotli");
    assert_reads(TYPES("last", ""), DTF_INT64, 1, 8, 9);
}

static void a_stored_index_is_read_only_when_asked_for(void **state) {
    (void)state;
    assert_reads("'made/indexed.parquet'", DTF_INT64, DTF_UNKNOWN, 1, 3, 2, 4);
    assert_reads("{'path': 'made/indexed.parquet', 'columns': 'user'}", DTF_INT64, 1, 70, 80);
}

// Two fields of numbers, in which NAN is a null.
static void write_shard(const char *path, dtf_parquet_field first, dtf_parquet_field second, const double *numbers,
                        int64_t rows) {
    const dtf_parquet_field fields[] = {first, second};
    DTF_AUTO_FREE char *folder = dtf_format("%.*s", (int)(strrchr(path, '/') - path), path);
    assert_succeeds(dtf_make_folders(folder));
    dtf_parquet_writer *writer;
    assert_succeeds(dtf_parquet_create(path, fields, 2, &writer));
    for (size_t i = 0; i < 2 * (size_t)rows; i++) {
        if (isnan(numbers[i]))
            dtf_parquet_put_null(writer, i % 2);
        else if (fields[i % 2].type == DTF_PARQUET_AS_DOUBLE)
            dtf_parquet_put_real(writer, i % 2, numbers[i]);
        else
            dtf_parquet_put_integer(writer, i % 2, (int64_t)numbers[i]);
        if (i % 2)
            assert_succeeds(dtf_parquet_end_row(writer));
    }
    assert_succeeds(dtf_parquet_finish(writer, rows));
}

#define FIELD(name, as) ((dtf_parquet_field){name, .type = DTF_PARQUET_AS_##as})

static void shards_are_read_by_name(void **state) {
    (void)state;
    write_shard("t/0.parquet", FIELD("other", BOOL), FIELD("schema", TEXT), NULL, 0);
    write_shard("t/1.parquet", FIELD("a", INT64), FIELD("b", INT32), (double[]){1005, 2}, 1);
    scratch_write_text("t/2.parquet", "");
    write_shard("t/3.parquet", FIELD("b", INT8), FIELD("a", DOUBLE), (double[]){3, 1005, 4, NAN}, 2);
    scratch_write_text("t/_SUCCESS", "");
    assert_reads("{'path': 't', 'missing': -1}", DTF_INT64, DTF_UNKNOWN, 1005, 2, 1005, 3, -1, 4);
    assert_reads("{'path': 't', 'columns': 'a', 'missing': 0" HASHED "}", DTF_INT64, 1, hashed("1005"), hashed("1005"),
                 0);
    write_shard("t/4.parquet", FIELD("a", INT64), FIELD("c", INT32), (double[]){1, 2}, 1);
    assert_fails(datasets_try("{'path': 't', 'missing': -1}", DTF_INT64, 2), DTF_INVALID, "4.parquet", "\"b\"");
}

static void partition_folders_are_columns(void **state) {
    (void)state;
    write_shard("t/hour=7/place=S%C3%A3o%2F1/0.parquet", FIELD("a", INT64), FIELD("b", INT64), (double[]){1, 2, 3, 4},
                2);
    write_shard("t/hour=8/place=__HIVE_DEFAULT_PARTITION__/0.parquet", FIELD("a", INT64), FIELD("b", INT64),
                (double[]){5, 6}, 1);
    write_shard("t/hour=9/place=NA/0.parquet", FIELD("a", INT64), FIELD("hour", INT64), (double[]){7, 10}, 1);
    assert_reads("{'path': 't', 'columns': ['a', 'hour']}", DTF_INT64, 2, 1, 7, 3, 7, 5, 8, 7, 10);
    assert_reads("{'path': 't', 'columns': 'place', 'missing': 0" HASHED "}", DTF_INT64, 1, hashed("São/1"),
                 hashed("São/1"), 0, 0);
    assert_reads("{'path': 't/hour=[78]', 'except': 'place'}", DTF_INT64, DTF_UNKNOWN, 1, 2, 7, 3, 4, 7, 5, 6, 8);
    // A folder that the path spells out is a column only by its name.
    assert_reads("{'path': 't/hour=8', 'except': 'place'}", DTF_INT64, DTF_UNKNOWN, 5, 6);
    assert_reads("{'path': 't/hour=8', 'columns': 'hour'}", DTF_INT64, 1, 8);
}

static void the_files_facts_are_told(void **state) {
    (void)state;
    dtf_dataset *dataset;
    column_case wanted = {"{'path': 'made/dictionary.parquet', 'columns': 'n', 'missing': 0}", DTF_INT64, 1};
    assert_succeeds(datasets_open(&wanted, 1, NULL, &dataset));
    json_auto_t *all = dtf_dataset_describe(dataset, 0);
    dtf_dataset_close(dataset);
    json_t *column = json_array_get(json_object_get(all, "placeholders"), 0);
    json_t *file = json_array_get(json_object_get(column, "files"), 0);
    assert_int_equal(dtf_json_int_at(column, "missing"), 6);
    assert_int_equal(dtf_json_int_at(file, "row_groups"), 2);
    assert_string_equal(dtf_json_string_at(file, "compression"), "snappy");
    json_auto_t *types = datasets_json("['int32', 'float64', 'bool', 'string', 'list<int64>']");
    assert_true(json_equal(json_object_get(file, "types"), types));
}

// Two row groups, of which the first takes several rounds and pages.
static void a_team_reads_what_was_written(void **state) {
    (void)state;
    enum { ROWS = (1 << 20) + 1000 };
    dtf_parquet_writer *writer;
    const dtf_parquet_field fields[] = {FIELD("n", INT32), {"ids", DTF_PARQUET_AS_INT32, true}};
    assert_succeeds(dtf_parquet_create("t.parquet", fields, 2, &writer));
    for (int row = 0; row < ROWS; row++) {
        dtf_parquet_put_integer(writer, 0, row);
        for (int k = 0; k < row % 3; k++)
            dtf_parquet_put_integer(writer, 1, row + k);
        assert_null(dtf_parquet_end_row(writer));
    }
    assert_succeeds(dtf_parquet_finish(writer, ROWS));
    const column_case cases[] = {{"{'path': 't.parquet', 'columns': ['n', 'n']}", DTF_INT32, 2},
                                 {"{'path': 't.parquet', 'columns': 'ids', 'pad': -1}", DTF_INT32, 2}};
    DTF_AUTO_FREE int32_t *pairs = DTF_NEW_ARRAY(int32_t, 2 * ROWS), *ids = DTF_NEW_ARRAY(int32_t, 2 * ROWS);
    // A team of 4 has a thread to unpack pages early, and one of 8 takes both groups at once.
    for (int width = 2; width <= 8; width *= 2) {
        char cache[] = {(char)('0' + width), '\0'};
        dtf_data_options options = {.cache_dir = cache, .team = {dtf_pool_new(width), width}};
        dtf_dataset *dataset;
        assert_succeeds(datasets_open(cases, 2, &options, &dataset));
        assert_int_equal(dtf_dataset_size(dataset), ROWS);
        gather_examples(dataset, 0, (dtf_order){0}, 0, ROWS, pairs);
        gather_examples(dataset, 1, (dtf_order){0}, 0, ROWS, ids);
        dtf_dataset_close(dataset);
        dtf_pool_free(options.team.pool);
        int wrong = 0;
        for (int i = 0; i < 2 * ROWS; i++)
            wrong += pairs[i] != i / 2 || ids[i] != (i % 2 < i / 2 % 3 ? i / 2 + i % 2 : -1);
        assert_int_equal(wrong, 0);
    }
}

static void an_unfinished_file_does_not_appear(void **state) {
    (void)state;
    dtf_parquet_writer *writer;
    assert_succeeds(dtf_parquet_create("t.parquet", &FIELD("a", BOOL), 1, &writer));
    assert_fails(dtf_parquet_end_row(writer), DTF_FAILED, "0 values of \"a\"");
    assert_fails(dtf_parquet_finish(writer, 1), DTF_FAILED, "rows");
    assert_int_equal(scratch_count("t.parquet"), 0);
}

static dtf_status hash_column(const dtf_parquet_file *file, const dtf_parquet_column *column, uint64_t *hash) {
    DTF_CLEANUP(dtf_parquet_reader_free) dtf_parquet_reader reader = {0};
    DTF_EACH (group, &file->groups) {
        DTF_TRY(dtf_parquet_start_reading(&reader, file, group, column));
        for (dtf_parquet_batch batch = {.rows = 1}; batch.rows || batch.items;) {
            DTF_TRY(dtf_parquet_read(&reader, group->rows, &batch));
            const dtf_parquet_values *from = batch.values.indexes ? &reader.dictionary : &batch.values;
            for (size_t i = 0; i < batch.values.count; i++) {
                size_t at = batch.values.indexes ? batch.values.indexes[i] : i;
                *hash =
                    *hash * 31 + (column->width ? dtf_hash_bytes(from->fixed + at * column->width, column->width)
                                                : dtf_hash_bytes(from->varying[at].bytes, from->varying[at].length));
            }
        }
    }
    return DTF_OK;
}

static dtf_status hash_file(const char *path, uint64_t *hash) {
    DTF_CLEANUP(dtf_parquet_close) dtf_parquet_file file;
    DTF_TRY(dtf_parquet_open(path, &file));
    *hash = 0;
    DTF_EACH (column, &file.columns)
        DTF_TRY(hash_column(&file, column, hash));
    return DTF_OK;
}

static void damage_is_refused_or_harmless(void **state) {
    (void)state;
    for (const char *const *name = (const char *[]){"dictionary", "fallback", "delta", "split", NULL}; *name; name++) {
        DTF_AUTO_FREE char *path = dtf_format("made/%s.parquet", *name);
        DTF_AUTO_FREE dtf_text bytes = {0};
        assert_succeeds(dtf_read_file(path, 1 << 20, &bytes));
        scratch_write("t", bytes.chars, bytes.length);
        uint32_t footer;
        memcpy(&footer, bytes.chars + bytes.length - 8, sizeof footer);
        uint64_t clean, hash;
        assert_succeeds(hash_file("t", &clean));
        int by_checksum = 0;
        for (int64_t bit = 0; bit < 8 * (int64_t)bytes.length; bit += 11) {
            scratch_flip_bit("t", bit);
            dtf_status status = hash_file("t", &hash);
            assert_true(!status || status->code == DTF_INVALID);
            by_checksum += status && strstr(status->message, "checksum is wrong");
            if (!status && strcmp(*name, "dictionary") == 0 && bit / 8 < (int64_t)(bytes.length - footer - 8))
                assert_int_equal(hash, clean);
            dtf_status_free(status);
            scratch_flip_bit("t", bit);
        }
        assert_int_equal(by_checksum > 100, strcmp(*name, "dictionary") == 0);
        for (size_t length = bytes.length - 1; length >= 4; length = length * 9 / 10) {
            assert_int_equal(truncate("t", (off_t)length), 0);
            assert_fails(hash_file("t", &hash), DTF_INVALID, "t is cut off");
        }
    }
}

static void other_files_are_refused_by_their_cause(void **state) {
    (void)state;
    uint64_t hash;
    scratch_write_text("t", "a,b\n1,2\n3,4\n5,6\n");
    assert_fails(hash_file("t", &hash), DTF_INVALID, "not Parquet");
    scratch_gzip("t");
    assert_fails(hash_file("t", &hash), DTF_INVALID, "gzipped");
    scratch_write_text("t", "PARE........PARE");
    assert_fails(hash_file("t", &hash), DTF_INVALID, "encrypted");
    scratch_write_text("t", "PAR1....\xff\xff\xff\x7fPAR1");
    assert_fails(hash_file("t", &hash), DTF_INVALID, "the footer is damaged");
}

static void put_big_endian(dtf_text *out, size_t number) {
    dtf_text_append(out, (const char *)&(uint32_t){__builtin_bswap32((uint32_t)number)}, sizeof(uint32_t));
}

static void put_lz4(dtf_text *out, const char *text, bool with_length) {
    char packed[64];
    size_t length = (size_t)LZ4_compress_default(text, packed, (int)strlen(text), sizeof packed);
    if (with_length)
        put_big_endian(out, length);
    dtf_text_append(out, packed, length);
}

static void check_unpacks(int codec, const dtf_text *packed, const char *expected) {
    uint8_t out[64] = {0};
    const uint8_t *bytes = (const uint8_t *)packed->chars;
    assert_true(dtf_parquet_unpack(codec, bytes, packed->length, out, strlen(expected)));
    assert_string_equal(out, expected);
    assert_false(dtf_parquet_unpack(codec, bytes, packed->length, out, strlen(expected) - 1));
    assert_false(dtf_parquet_unpack(codec, bytes, packed->length, out, strlen(expected) + 1));
    assert_false(dtf_parquet_unpack(codec, bytes, packed->length - 1, out, strlen(expected)));
}

static void pages_may_be_packed_in_pieces(void **state) {
    (void)state;
    DTF_AUTO_FREE dtf_text hadoop = {0}, bare = {0}, members = {0};
    put_big_endian(&hadoop, 6);
    put_lz4(&hadoop, "one", true);
    put_lz4(&hadoop, "two", true);
    put_big_endian(&hadoop, 5);
    put_lz4(&hadoop, "three", true);
    check_unpacks(DTF_PARQUET_HADOOP_LZ4, &hadoop, "onetwothree");
    put_lz4(&bare, "onetwothree", false);
    check_unpacks(DTF_PARQUET_HADOOP_LZ4, &bare, "onetwothree");
    scratch_write_text("member", "one");
    scratch_gzip("member");
    for (int i = 0; i < 2; i++)
        assert_succeeds(dtf_read_file("member", 1000, &members));
    check_unpacks(DTF_PARQUET_GZIP, &members, "oneone");
    assert_false(dtf_parquet_may_unpack_to(DTF_PARQUET_SNAPPY, 100, DTF_PARQUET_MOST_PAGE_BYTES));
}

static void put_bits(uint8_t *bytes, size_t index, unsigned width, uint64_t value) {
    for (size_t bit = 0, at = index * width; bit < width; bit++, at++)
        bytes[at / 8] |= (uint8_t)((value >> bit & 1) << at % 8);
}

static void integers_unpack_at_every_width(void **state) {
    (void)state;
    enum { COUNT = 32 };
    for (unsigned width = 0; width <= 64; width++) {
        // One miniblock of 32, after a first number of 0 and a least delta of 0.
        uint8_t deltas[6 + 8 * COUNT + DTF_PARQUET_PADDING] = {COUNT, 1, COUNT + 1, 0, 0, (uint8_t)width};
        uint8_t runs[1 + 8 * COUNT + DTF_PARQUET_PADDING] = {COUNT / 8 << 1 | 1};
        uint64_t numbers[COUNT], sums[COUNT + 1];
        for (size_t i = 0; i < COUNT; i++) {
            numbers[i] = width ? (i + 1) * UINT64_C(0x9e3779b97f4a7c15) >> (64 - width) : 0;
            put_bits(deltas + 6, i, width, numbers[i]);
            put_bits(runs + 1, i, width, numbers[i]);
        }
        dtf_parquet_deltas summing;
        assert_true(dtf_parquet_start_deltas(&summing, deltas, deltas + 6 + COUNT / 8 * width));
        assert_true(dtf_parquet_read_deltas(&summing, 4, sums) &&
                    dtf_parquet_read_deltas(&summing, COUNT - 3, sums + 4));
        for (size_t i = 0; i < COUNT; i++)
            assert_int_equal(sums[i + 1] - sums[i], numbers[i]);
        assert_false(dtf_parquet_read_deltas(&summing, 1, sums));
        if (width > 32)
            continue;
        uint32_t found[COUNT];
        uint8_t bytes[COUNT + 7];
        dtf_parquet_runs narrow = {runs, runs + 1 + COUNT / 8 * width, .width = width};
        assert_true(width > 7 || (dtf_parquet_read_byte_runs(&narrow, 3, bytes) &&
                                  dtf_parquet_read_byte_runs(&narrow, COUNT - 3, bytes + 3)));
        for (size_t i = 0; width <= 7 && i < COUNT; i++)
            assert_int_equal(bytes[i], numbers[i]);
        dtf_parquet_runs reading = {runs, runs + 1 + COUNT / 8 * width, .width = width};
        assert_true(dtf_parquet_read_runs(&reading, 3, found) && dtf_parquet_read_runs(&reading, COUNT - 3, found + 3));
        for (size_t i = 0; i < COUNT; i++)
            assert_int_equal(found[i], numbers[i]);
        assert_false(dtf_parquet_read_runs(&reading, 1, found));
    }
}

typedef struct {
    const char *name;
    int repetition, children;
    bool list;
} node;

enum { REQUIRED = DTF_PARQUET_REQUIRED, OPTIONAL = DTF_PARQUET_OPTIONAL, REPEATED = DTF_PARQUET_REPEATED };

// The nodes of one column, whose leaves are int32, and then one without a name.
static void check_schema(const node *nodes, const char *type, uint32_t present_level) {
    DTF_AUTO_FREE dtf_text bytes = {0};
    size_t count = 0;
    for (const node *at = &(node){"root", .children = 1}; at->name; at = &nodes[count++]) {
        dtf_thrift_struct out = {.out = &bytes};
        if (!at->children)
            dtf_thrift_put_integer(&out, 1, DTF_THRIFT_I32, DTF_PARQUET_INT32);
        dtf_thrift_put_integer(&out, 3, DTF_THRIFT_I32, at->repetition);
        dtf_thrift_put_text(&out, 4, at->name);
        dtf_thrift_put_integer(&out, 5, DTF_THRIFT_I32, at->children);
        if (at->list)
            dtf_thrift_put_integer(&out, 6, DTF_THRIFT_I32, DTF_PARQUET_CONVERTED_LIST);
        dtf_thrift_end(&out);
    }
    dtf_thrift in = {(uint8_t *)bytes.chars, .end = (uint8_t *)bytes.chars + bytes.length};
    DTF_CLEANUP(dtf_parquet_schema_free) dtf_parquet_schema schema = {0};
    assert_succeeds(dtf_parquet_read_schema(&in, count, &schema));
    assert_string_equal(schema.items->type, type);
    assert_int_equal(schema.items->readable ? schema.items->present_level : 0, present_level);
}

#define LIST(name, repetition) \
    { name, repetition, 1, true }
#define GROUP(name, repetition, count) \
    { name, repetition, .children = count }
#define LEAF(name, how) \
    { name, .repetition = how }
#define NODES(...) ((const node[]){__VA_ARGS__, {0}})

static void older_forms_of_lists_are_known(void **state) {
    (void)state;
    check_schema(NODES(LEAF("a", REPEATED)), "list<int32>", 1);
    check_schema(NODES(LIST("a", OPTIONAL), LEAF("array", REPEATED)), "list<int32>", 2);
    check_schema(NODES(LIST("a", OPTIONAL), GROUP("bag", REPEATED, 1), LEAF("array", OPTIONAL)), "list<int32>", 3);
    check_schema(NODES(LIST("a", REQUIRED), LIST("array", REPEATED), LEAF("array", REPEATED)), "list<list<int32>>", 2);
    check_schema(NODES(LIST("a", OPTIONAL), GROUP("array", REPEATED, 1), LEAF("b", REQUIRED)), "list<struct>", 0);
    check_schema(NODES(LIST("a", OPTIONAL), GROUP("a_tuple", REPEATED, 1), LEAF("b", REQUIRED)), "list<struct>", 0);
    check_schema(NODES(GROUP("a", REPEATED, 2), LEAF("b", REQUIRED), LEAF("c", REQUIRED)), "list<struct>", 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(every_encoding_and_codec_gives_the_same),
        FIXTURE_TEST(types_read_as_what_they_mean),
        FIXTURE_TEST(a_dictionary_entry_is_refused_only_where_it_is_used),
        FIXTURE_TEST(nulls_need_a_number),
        FIXTURE_TEST(lists_of_lists_are_vectors),
        FIXTURE_TEST(other_columns_are_refused_only_when_asked_for),
        FIXTURE_TEST(a_stored_index_is_read_only_when_asked_for),
        FIXTURE_TEST(the_files_facts_are_told),
        FIXTURE_TEST(damage_is_refused_or_harmless),
        SCRATCH_TEST(lists_in_one_fixed_shape_keep_their_places),
        SCRATCH_TEST(shards_are_read_by_name),
        SCRATCH_TEST(partition_folders_are_columns),
        SCRATCH_TEST(a_team_reads_what_was_written),
        SCRATCH_TEST(an_unfinished_file_does_not_appear),
        SCRATCH_TEST(other_files_are_refused_by_their_cause),
        SCRATCH_TEST(pages_may_be_packed_in_pieces),
        cmocka_unit_test(integers_unpack_at_every_width),
        cmocka_unit_test(older_forms_of_lists_are_known),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
