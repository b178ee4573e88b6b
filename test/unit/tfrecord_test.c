#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "formats/tfrecord.h"
#include "support/datasets.h"
#include "support/gather.h"

enum { BYTES_LIST = 1, FLOAT_LIST, INT64_LIST };

static void put_varint(dtf_text *out, uint64_t value) {
    for (; value >= 0x80; value >>= 7)
        dtf_text_append(out, &(char){(char)(value | 0x80)}, 1);
    dtf_text_append(out, &(char){(char)value}, 1);
}

static void put_field(dtf_text *out, int number, const void *bytes, size_t length) {
    put_varint(out, (uint64_t)number << 3 | 2);
    put_varint(out, length);
    dtf_text_append(out, bytes, length);
}

// `list` is the list message's bytes.
static void put_feature(dtf_text *features, const char *name, int kind, const void *list, size_t length) {
    DTF_AUTO_FREE dtf_text feature = {0};
    DTF_AUTO_FREE dtf_text entry = {0};
    put_field(&feature, kind, list, length);
    put_field(&entry, 1, name, strlen(name));
    put_field(&entry, 2, feature.chars, feature.length);
    put_field(features, 1, entry.chars, entry.length);
}

#define PUT_FEATURE(features, name, kind, literal) put_feature(features, name, kind, literal, sizeof(literal) - 1)

static void put_checked(dtf_text *file, const void *bytes, size_t length) {
    dtf_text_append(file, bytes, length);
    dtf_text_append(file, (const char *)&(uint32_t){dtf_tfrecord_checksum(bytes, length)}, sizeof(uint32_t));
}

static void put_record(dtf_text *file, const void *bytes, size_t length) {
    put_checked(file, &(uint64_t){length}, sizeof(uint64_t));
    put_checked(file, bytes, length);
}

// Empties `features`.
static void put_example(dtf_text *file, dtf_text *features) {
    DTF_AUTO_FREE dtf_text example = {0};
    put_field(&example, 1, features->chars, features->length);
    put_record(file, example.chars, example.length);
    features->length = 0;
}

static void checksums_match_the_known_values(void **state) {
    (void)state;
    assert_int_equal(dtf_tfrecord_checksum("123456789", 9), 0xc78ab0e5);
    unsigned char bytes[1600];
    uint32_t crc = ~0U;
    for (size_t length = 1; length <= sizeof bytes; length++) {
        crc ^= bytes[length - 1] = (unsigned char)(length * 37 + length / 251);
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1) * 0x82f63b78U;
        assert_int_equal(dtf_tfrecord_checksum(bytes, length), (uint32_t)((~crc >> 15 | ~crc << 17) + 0xa282ead8U));
    }
}

// Two records: the first with packed lists, the second with unpacked ones, in another order and with a name twice.
static void write_shard(const char *path) {
    DTF_AUTO_FREE dtf_text file = {0};
    DTF_AUTO_FREE dtf_text features = {0};
    PUT_FEATURE(&features, "x", FLOAT_LIST, "\x0a\x08\0\0\xc0\x3f\0\0\0\x40");
    PUT_FEATURE(&features, "a", INT64_LIST, "\x0a\x03\x01\xac\x02");
    PUT_FEATURE(&features, "kind", BYTES_LIST, "\x0a\3dog");
    PUT_FEATURE(&features, "raw", BYTES_LIST, "\x0a\2\1\2");
    PUT_FEATURE(&features, "rare", INT64_LIST, "\x08\x05");
    put_example(&file, &features);
    PUT_FEATURE(&features, "raw", BYTES_LIST, "\x0a\2\xff\xff");
    PUT_FEATURE(&features, "kind", BYTES_LIST, "\x0a\3dog");
    PUT_FEATURE(&features, "kind", BYTES_LIST, "\x0a\3cat");
    PUT_FEATURE(&features, "a", INT64_LIST, "\x08\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01\x08\x07");
    PUT_FEATURE(&features, "x", FLOAT_LIST, "\x0d\0\0\x40\x40\x0d\0\0\x80\x40");
    put_example(&file, &features);
    scratch_write(path, file.chars, file.length);
}

#define WITH(options) "{'path': 's', " options "}"

static void features_of_every_kind(void **state) {
    (void)state;
    write_shard("s");
    assert_reads("'s'", DTF_INT32, 2, 1, 300, -1, 7);
    assert_reads(WITH("'feature': ['x', 'a']"), DTF_FLOAT32, 4, 1.5, 2, 1, 300, 3, 4, -1, 7);
    assert_reads(WITH("'feature': 'kind', 'classes': ['cat', 'dog']"), DTF_INT64, 0, 1, 0);
    assert_reads(WITH("'classes': [7, 1, -1, 300]"), DTF_UINT8, 2, 1, 3, 2, 0);
    assert_reads(WITH("'feature': 'kind', 'hash_buckets': 1000"), DTF_INT64, 0,
                 (double)(dtf_hash_bytes("0:dog", 5) % 1000), (double)(dtf_hash_bytes("0:cat", 5) % 1000));
    assert_reads(WITH("'feature': 'raw', 'decode_raw': 'uint8'"), DTF_FLOAT32, 2, 1, 2, 255, 255);
    assert_reads(WITH("'feature': 'raw', 'decode_raw': 'int16', 'missing': 0"), DTF_INT64, 0, 513, -1);
    assert_reads(WITH("'feature': 'rare', 'missing': -3"), DTF_INT64, 0, 5, -3);
}

static void one_file_stands_for_two_if_their_features_differ(void **state) {
    (void)state;
    write_shard("s");
    column_case columns[] = {{WITH("'_replaced': 'first'"), DTF_FLOAT32, 2},
                             {WITH("'_replaced': 'second', 'feature': 'x'"), DTF_FLOAT32, 2},
                             {WITH("'_replaced': 'third', 'feature': ['x', 'a']"), DTF_FLOAT32, 4}};
    dtf_dataset *dataset;
    assert_fails(datasets_open(columns, 3, NULL, &dataset), DTF_INVALID, "--input", "the same feature \"x\"");
    assert_succeeds(datasets_open(columns, 2, NULL, &dataset));
    dtf_dataset_close(dataset);
}

static void shards_in_every_wrapping(void **state) {
    (void)state;
    static const char *const names[] = {"s0", "s1", "s2", "s3", "s4", "s5"};
    for (size_t i = 0; i < DTF_COUNT(names); i++) {
        if (i < 3)
            scratch_write_text(names[i], "");
        else
            write_shard(names[i]);
        if (i % 3)
            (i % 3 == 1 ? scratch_gzip : scratch_zlib)(names[i]);
    }
    assert_reads("{'path': 's*', 'feature': 'rare', 'missing': 0}", DTF_INT32, 0, 5, 0, 5, 0, 5, 0);
    assert_reads("'s5'", DTF_INT32, 2, 1, 300, -1, 7);
}

// A record of one of these lengths starts with the same bytes as ZLIB or GZIP does.
static void plain_records_that_look_compressed(void **state) {
    (void)state;
    static const size_t lengths[] = {0x9c78, 0x088b1f};
    for (size_t i = 0; i < DTF_COUNT(lengths); i++) {
        DTF_AUTO_FREE dtf_text file = {0};
        DTF_AUTO_FREE dtf_text features = {0};
        DTF_AUTO_FREE dtf_text example = {0};
        DTF_AUTO_FREE char *zeros = dtf_calloc(lengths[i], 1);
        PUT_FEATURE(&features, "a", INT64_LIST, "\x08\x05");
        put_field(&example, 1, features.chars, features.length);
        put_field(&example, 9, zeros, lengths[i] - example.length - 4);
        assert_int_equal(example.length, lengths[i]);
        for (int copy = 0; copy < 3; copy++)
            put_record(&file, example.chars, example.length);
        scratch_write("s", file.chars, file.length);
        assert_reads("'s'", DTF_INT32, 0, 5, 5, 5);
    }
}

static void bad_records_say_where_and_why(void **state) {
    (void)state;
    write_shard("s");
    static const char *const cases[][3] = {
        {WITH("'feature': 'rare'"), "s: record 2: feature \"rare\": it is missing", "\"raw\", \"kind\""},
        {WITH("'feature': 'knid'"), "record 1", "did you mean \"kind\""},
        {"'s'", "record 1: feature \"a\"", "found 2 values, expected 1"},
        {"'s'", "record 1", "\"pad\""},
        {WITH("'feature': 'kind'"), "found bytes", "\"decode_raw\""},
        {WITH("'feature': 'kind', 'classes': ['dog']"), "record 2", "found \"cat\""},
        {WITH("'feature': 'kind', 'decode_raw': 'int16'"), "found 3 bytes", "int16"},
        {WITH("'feature': 'rave', 'missing': 0"), "s: no record has the feature \"rave\"", "did you mean \"rare\""},
        {WITH("'columns': 0"), "\"columns\" is an option of formats csv, parquet and jsonl", "not of tfrecord"},
    };
    for (size_t i = 0; i < DTF_COUNT(cases); i++)
        assert_fails(datasets_try(cases[i][0], DTF_INT32, 0), DTF_INVALID, cases[i][1], cases[i][2]);
    assert_fails(datasets_try("'s'", DTF_UINT8, 2), DTF_INVALID, "record 1", "found 300");
    assert_fails(datasets_try(WITH("'feature': 'x'"), DTF_INT32, 2), DTF_INVALID, "record 1", "found 1.5");

    int64_t size = scratch_size("s");
    const int64_t places[] = {0, 9, 30, size - 1};
    for (size_t i = 0; i < DTF_COUNT(places); i++) {
        scratch_flip_bit("s", 8 * places[i]);
        assert_fails(datasets_try(WITH("'feature': 'a'"), DTF_INT32, 2), DTF_INVALID, i < 3 ? "record 1" : "record 2",
                     "checksum");
        scratch_flip_bit("s", 8 * places[i]);
    }
    assert_int_equal(truncate("s", size - 1), 0);
    assert_fails(datasets_try("'s'", DTF_INT32, 2), DTF_INVALID, "record 2", "cut off");

    DTF_AUTO_FREE dtf_text file = {0};
    put_record(&file, "\x0a\x7f", 2);
    scratch_write("s", file.chars, file.length);
    assert_fails(datasets_try("'s'", DTF_INT32, 2), DTF_INVALID, "record 1", "not a tf.train.Example");
    file.length = 0;
    put_checked(&file, &(uint64_t){(uint64_t)1 << 40}, sizeof(uint64_t));
    scratch_write("s", file.chars, file.length);
    assert_fails(datasets_try("'s'", DTF_INT32, 2), DTF_INVALID, "record 1", "limit of 64 MB");
}

static void threads_change_nothing(void **state) {
    (void)state;
    enum { RECORDS = 150000 };
    DTF_AUTO_FREE dtf_text file = {0};
    DTF_AUTO_FREE dtf_text features = {0};
    DTF_AUTO_FREE dtf_text list = {0};
    DTF_AUTO_FREE char *zeros = dtf_calloc(5000000, 1);
    DTF_AUTO_FREE int32_t *got = DTF_NEW_ARRAY(int32_t, RECORDS);
    for (int i = 0; i < RECORDS; i++, list.length = 0) {
        dtf_text_append(&list, "\x08", 1);
        put_varint(&list, (uint64_t)i);
        put_feature(&features, "a", INT64_LIST, list.chars, list.length);
        if (i == RECORDS / 2)
            put_field(&features, 9, zeros, 5000000);
        put_example(&file, &features);
    }
    scratch_write("s", file.chars, file.length);
    dtf_pool *pool = dtf_pool_new(2);
    dtf_data_options options = {.cache_dir = "cache", .team = {pool, 3}};
    dtf_dataset *dataset;
    assert_succeeds(datasets_open(&(column_case){"'s'", DTF_INT32, 0}, 1, &options, &dataset));
    assert_int_equal(dtf_dataset_size(dataset), RECORDS);
    gather_examples(dataset, 0, (dtf_order){0}, 0, RECORDS, got);
    dtf_dataset_close(dataset);
    for (int i = 0; i < RECORDS; i++)
        assert_int_equal(got[i], i);
    scratch_flip_bit("s", 8 * (int64_t)file.length - 1);
    assert_fails(datasets_open(&(column_case){"'s'", DTF_INT32, 0}, 1, &options, &dataset), DTF_INVALID,
                 "record 150000:");
    dtf_pool_free(pool);
}

static void the_records_settle_an_open_axis(void **state) {
    (void)state;
    write_shard("s");
    scratch_write_text("none", "");
    assert_reads("['none', 's']", DTF_INT32, DTF_UNKNOWN, 1, 300, -1, 7);
    assert_settles(WITH("'feature': ['x', 'a']"), SHAPE(DTF_UNKNOWN, 2), "[2, 2]");
    assert_settles(WITH("'feature': 'raw', 'decode_raw': 'int16'"), SHAPE(DTF_UNKNOWN), "[1]");
    assert_settles(WITH("'feature': 'a', 'hash_buckets': 9"), SHAPE(DTF_UNKNOWN), "[2]");
    assert_fails(datasets_try_shape("'s'", SHAPE(DTF_UNKNOWN, 3)), DTF_INVALID, "s: ", "multiple of 3");
    assert_fails(datasets_try_shape("'s'", SHAPE(DTF_UNKNOWN, DTF_UNKNOWN)), DTF_INVALID, "one named axis");
    assert_fails(datasets_try_shape(WITH("'feature': 'rav'"), SHAPE(DTF_UNKNOWN)), DTF_INVALID, "no record", "\"raw\"");
    assert_fails(datasets_try_shape(WITH("'feature': ['no', 'nor'], 'missing': 0"), SHAPE(DTF_UNKNOWN)), DTF_INVALID,
                 "record 1", "must tell the size");

    // Longer than the first read.
    enum { LONG = 600000 };
    DTF_AUTO_FREE char *ones = memset(dtf_calloc(LONG, 1), 1, LONG);
    DTF_AUTO_FREE dtf_text list = {0};
    DTF_AUTO_FREE dtf_text features = {0};
    DTF_AUTO_FREE dtf_text file = {0};
    put_field(&list, 1, ones, LONG);
    put_feature(&features, "a", INT64_LIST, list.chars, list.length);
    put_example(&file, &features);
    scratch_write("long", file.chars, file.length);
    assert_settles("'long'", SHAPE(DTF_UNKNOWN), "[600000]");
    assert_settles("['s', 'long']", SHAPE(DTF_UNKNOWN), "[600000]");
    assert_fails(datasets_try_shape("{'path': ['s', 'long'], 'feature': ['a', 'a']}", SHAPE(DTF_UNKNOWN)), DTF_INVALID,
                 "long: record 1", "found 600000 values, expected 2", "first in s");
    scratch_write("long", file.chars, file.length - 1);
    assert_fails(datasets_try_shape("'long'", SHAPE(DTF_UNKNOWN)), DTF_INVALID, "long: record 1", "cut off");
}

// "a" is [1, 2, 3], [4], absent and empty; "tags" is "x|y" and "z", and then absent.
static void write_lists(void) {
    DTF_AUTO_FREE dtf_text file = {0};
    DTF_AUTO_FREE dtf_text features = {0};
    PUT_FEATURE(&features, "a", INT64_LIST, "\x0a\3\1\2\3");
    PUT_FEATURE(&features, "tags", BYTES_LIST, "\x0a\3x|y");
    put_example(&file, &features);
    PUT_FEATURE(&features, "a", INT64_LIST, "\x08\4");
    PUT_FEATURE(&features, "tags", BYTES_LIST, "\x0a\1z");
    put_example(&file, &features);
    PUT_FEATURE(&features, "other", INT64_LIST, "");
    put_example(&file, &features);
    PUT_FEATURE(&features, "a", INT64_LIST, "");
    put_example(&file, &features);
    scratch_write("s", file.chars, file.length);
}

static double bucket(const char *placed) {
    return (double)(dtf_hash_bytes(placed, strlen(placed)) % 1000);
}

static void lists_of_any_length(void **state) {
    (void)state;
    write_lists();
    assert_reads("'s'", DTF_INT32, DTF_UNKNOWN, 1, 2, 3, 4, 0, 0, 0, 0, 0, 0, 0, 0);
    assert_reads(WITH("'pad': -1, 'max_length': 2"), DTF_FLOAT32, 2, 1, 2, 4, -1, -1, -1, -1, -1);
    assert_reads(WITH("'keys': true, 'max_length': 1"), DTF_INT64, DTF_UNKNOWN, 1, 4, 0, 0);
    assert_reads(WITH("'feature': 'tags', 'split': '|', 'classes': ['', 'x', 'y', 'z']"), DTF_INT32, DTF_UNKNOWN, 1, 2,
                 3, 0, 0, 0, 0, 0);
    assert_fails(datasets_try(WITH("'missing': 0"), DTF_INT32, 3), DTF_INVALID, "record 2", "\"pad\"");
    assert_fails(datasets_try(WITH("'pad': 0"), DTF_INT32, 2), DTF_INVALID, "record 1", "\"max_length\"");
    assert_fails(datasets_try(WITH("'feature': 'tag', 'pad': 0"), DTF_INT32, 2), DTF_INVALID, "no record has");
}

static void a_fixed_shape_hashes_by_the_value_and_a_list_by_the_feature(void **state) {
    (void)state;
    write_shard("s");
    assert_reads(WITH("'hash_buckets': 1000"), DTF_INT64, 2, bucket("0:1"), bucket("1:300"), bucket("0:-1"),
                 bucket("1:7"));
    assert_reads(WITH("'hash_buckets': 1000"), DTF_INT64, DTF_UNKNOWN, bucket("0:1"), bucket("0:300"), bucket("0:-1"),
                 bucket("0:7"));
    assert_reads(WITH("'feature': ['kind', 'kind'], 'hash_buckets': 1000"), DTF_INT64, 2, bucket("0:dog"),
                 bucket("1:dog"), bucket("0:cat"), bucket("1:cat"));
}

// The context has "user". Each byte of a step is an integer of the feature list `name`.
static void put_sequence(dtf_text *file, const char *name, const char *const *steps) {
    DTF_AUTO_FREE dtf_text context = {0}, all = {0}, entry = {0}, lists = {0}, example = {0};
    PUT_FEATURE(&context, "user", INT64_LIST, "\x08\x09");
    for (; *steps; steps++) {
        DTF_AUTO_FREE dtf_text list = {0}, feature = {0};
        put_field(&list, 1, *steps, strlen(*steps));
        put_field(&feature, INT64_LIST, list.chars, list.length);
        put_field(&all, 1, feature.chars, feature.length);
    }
    put_field(&entry, 1, name, strlen(name));
    put_field(&entry, 2, dtf_text_get(&all), all.length);
    put_field(&lists, 1, entry.chars, entry.length);
    put_field(&example, 1, context.chars, context.length);
    put_field(&example, 2, lists.chars, lists.length);
    put_record(file, example.chars, example.length);
    scratch_write("s", file->chars, file->length);
}

#define STEPS(...) ((const char *const[]){__VA_ARGS__, NULL})

static void sequence_examples(void **state) {
    (void)state;
    DTF_AUTO_FREE dtf_text file = {0};
    put_sequence(&file, "a", STEPS("\1", "\2", "\3"));
    put_sequence(&file, "a", STEPS("\4"));
    assert_reads(WITH("'feature': 'user'"), DTF_INT32, 0, 9, 9);
    assert_reads("'s'", DTF_INT32, DTF_UNKNOWN, 1, 2, 3, 4, 0, 0);
    put_sequence(&file, "a", STEPS("", "\5"));
    assert_reads(WITH("'missing': 7"), DTF_INT32, DTF_UNKNOWN, 1, 2, 3, 4, 0, 0, 7, 5, 0);
    assert_fails(datasets_try("'s'", DTF_INT32, DTF_UNKNOWN), DTF_INVALID, "record 3", "step 0", "\"missing\"");

    file.length = 0;
    put_sequence(&file, "a", STEPS("\1\2", "\3\4", "\5\6"));
    assert_settles("'s'", SHAPE(DTF_UNKNOWN, 2), "[3, 2]");
    assert_settles("'s'", SHAPE(3, 2), "[3, 2]");
    assert_reads("'s'", DTF_INT32, 6, 1, 2, 3, 4, 5, 6);
    assert_fails(datasets_try_shape("'s'", SHAPE(2, 3)), DTF_INVALID, "found 2 values, expected 3 in each step");
    assert_fails(datasets_try_shape("'s'", SHAPE(DTF_UNKNOWN)), DTF_INVALID, "expected 1 in each step");
    put_sequence(&file, "a", STEPS("\1", "\2\3\4", "\5\6"));
    assert_fails(datasets_try("'s'", DTF_INT32, 6), DTF_INVALID, "record 2", "step 1");
    put_sequence(&file, "user", STEPS("\1"));
    assert_fails(datasets_try(WITH("'feature': 'user'"), DTF_INT32, 0), DTF_INVALID, "record 3", "in both");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(checksums_match_the_known_values),
        SCRATCH_TEST(features_of_every_kind),
        SCRATCH_TEST(one_file_stands_for_two_if_their_features_differ),
        SCRATCH_TEST(the_records_settle_an_open_axis),
        SCRATCH_TEST(lists_of_any_length),
        SCRATCH_TEST(a_fixed_shape_hashes_by_the_value_and_a_list_by_the_feature),
        SCRATCH_TEST(sequence_examples),
        SCRATCH_TEST(shards_in_every_wrapping),
        SCRATCH_TEST(plain_records_that_look_compressed),
        SCRATCH_TEST(bad_records_say_where_and_why),
        SCRATCH_TEST(threads_change_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
