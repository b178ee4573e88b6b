#include <math.h>
#include <snappy-c.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "formats/crc32c.h"
#include "formats/tensorflow/bundle_writer.h"
#include "formats/tensorflow/checkpoint_state.h"
#include "formats/tensorflow/sorted_table.h"
#include "support/scratch.h"

#define NAMES "names/model.ckpt-7"
#define SHARD(n) NAMES ".data-0000" #n "-of-00002"

static char *fixture_path(const char *name) {
    DTF_AUTO_FREE char *within = dtf_path_join("tensorflow/checkpoints", name);
    return scratch_fixture(within);
}

static void close_at(dtf_tf_bundle **bundle) {
    dtf_tf_bundle_close(*bundle);
}

#define BUNDLE DTF_CLEANUP(close_at) dtf_tf_bundle

static dtf_tf_bundle *opened(const char *path) {
    dtf_tf_bundle *bundle = NULL;
    assert_succeeds(dtf_tf_bundle_open(path, &bundle));
    return bundle;
}

static dtf_tf_bundle *fixture(const char *name) {
    DTF_AUTO_FREE char *path = fixture_path(name);
    return opened(path);
}

static dtf_text contents(const char *path) {
    dtf_text text = {0};
    assert_succeeds(dtf_read_file(path, 1 << 20, &text));
    return text;
}

static void copy_names(void) {
    assert_succeeds(dtf_make_folders("names"));
    const char *names[] = {NAMES ".index", SHARD(0), SHARD(1), "names/checkpoint"};
    for (size_t i = 0; i < DTF_COUNT(names); i++) {
        DTF_AUTO_FREE char *path = fixture_path(names[i]);
        DTF_AUTO_FREE dtf_text text = contents(path);
        scratch_write(names[i], text.chars, text.length);
    }
}

static const dtf_tf_entry *entry_of(const dtf_tf_bundle *bundle, const char *key) {
    const dtf_tf_entry *entry = dtf_tf_bundle_find(bundle, key);
    assert_non_null(entry);
    DTF_ASSUME(entry);
    return entry;
}

static void assert_counts(const dtf_tf_bundle *bundle, const char *key, int64_t first, int64_t count, int lowest) {
    const dtf_tf_entry *entry = entry_of(bundle, key);
    int64_t size = (int64_t)dtf_dtype_size(entry->spec.dtype);
    DTF_AUTO_FREE int64_t *read = DTF_NEW_ARRAY(int64_t, count + 1), *wide = DTF_NEW_ARRAY(int64_t, count + 1);
    assert_succeeds(dtf_tf_bundle_read(bundle, entry, first * size, count * size, read));
    dtf_numbers_convert(dtf_number_type_of(entry->spec.dtype), read, count, DTF_INT64, wide);
    for (int64_t i = 0; i < count; i++)
        if (wide[i] != first + i + lowest)
            fail_msg("%s[%lld] is %lld", key, (long long)(first + i), (long long)wide[i]);
}

static dtf_status verify_all(const char *path) {
    BUNDLE *bundle = NULL;
    DTF_TRY(dtf_tf_bundle_open(path, &bundle));
    for (const dtf_tf_entry *entry = bundle->entries; entry < bundle->entries + bundle->count; entry++)
        for (size_t i = 0; i < entry->slice_count; i++)
            DTF_TRY(dtf_tf_bundle_stream_stored(bundle, entry, &entry->slices[i], NULL, NULL));
    return DTF_OK;
}

// --- Reading

static void every_type_of_number_is_read_in_dtfs_dtype(void **state) {
    (void)state;
    BUNDLE *bundle = fixture(NAMES);
    assert_null(bundle->objects);
    assert_null(bundle->metadata);
    for (dtf_number_type type = DTF_NUMBER_I8; dtf_number_names[type]; type++) {
        assert_int_equal(entry_of(bundle, dtf_number_names[type])->spec.dtype, dtf_number_dtype(type));
        assert_counts(bundle, dtf_number_names[type], 0, 6, *dtf_number_names[type] == 'u' ? 0 : -3);
    }
    assert_counts(bundle, "empty", 0, 0, 0);
    assert_fails(dtf_tf_bundle_stream(bundle, entry_of(bundle, "words"), dtf_copy_block, NULL), DTF_INVALID,
                 "\"words\"", "no dtype for string");
}

static void any_range_of_slices_along_any_axis_is_joined(void **state) {
    (void)state;
    BUNDLE *names = fixture(NAMES), *boxes = fixture("boxes");
    const char *keys[] = {"axis1", "axis2", "grid"};
    for (size_t i = 0; i < DTF_COUNT(keys); i++) {
        const dtf_tf_bundle *bundle = i < 2 ? names : boxes;
        int64_t count = dtf_shape_count(&entry_of(bundle, keys[i])->spec.shape);
        for (int64_t first = 0; first <= count; first++)
            for (int64_t end = first; end <= count; end++)
                assert_counts(bundle, keys[i], first, end - first, -3);
    }
    assert_counts(names, "axis0", 0, 400, -3);
    float rows[4];
    assert_succeeds(dtf_tf_bundle_stream_rows(names, entry_of(names, "axis0"), 66, 2, dtf_copy_block, rows));
    assert_memory_equal(rows, ((float[]){129, 130, 131, 132}), sizeof rows);
    assert_succeeds(dtf_tf_bundle_stream_rows(boxes, entry_of(boxes, "far"), 30000000000, 4, dtf_copy_block, rows));
    assert_memory_equal(rows, ((float[]){-3, -2, -1, 0}), sizeof rows);
}

static void gaps_and_overlaps_are_refused(void **state) {
    (void)state;
    BUNDLE *boxes = fixture("boxes");
    float all[16];
    assert_counts(boxes, "gap", 8, 8, -3);
    assert_fails(dtf_tf_bundle_stream(boxes, entry_of(boxes, "gap"), dtf_copy_block, all), DTF_INVALID, "boxes.index",
                 "\"gap\"", "lack 8 elements");
    DTF_AUTO_FREE char *path = fixture_path("overlap");
    assert_fails(verify_all(path), DTF_INVALID, "overlap.index", "\"w\"", "slices overlap");
}

static void objects_name_their_variables_and_slots(void **state) {
    (void)state;
    BUNDLE *bundle = fixture("objects");
    const dtf_tf_entry *kernel = entry_of(bundle, "net/kernel/.ATTRIBUTES/VARIABLE_VALUE");
    const dtf_tf_entry *slot =
        entry_of(bundle, "net/kernel/.OPTIMIZER_SLOT/optimizer/momentum/.ATTRIBUTES/VARIABLE_VALUE");
    assert_string_equal(kernel->name, "dense/kernel");
    size_t references = 0;
    for (size_t i = 0; i < bundle->objects->n_objects; i++) {
        const Tf__CheckpointObjects__Object *object = bundle->objects->objects[i];
        references += object->n_slots == 1 && object->slots[0]->variable == kernel->object &&
                      object->slots[0]->slot == slot->object && strcmp(object->slots[0]->name, "momentum") == 0;
    }
    assert_int_equal(references, 1);
    assert_succeeds(verify_all(bundle->prefix));
}

static void put_word(dtf_text *out, uint32_t word) {
    dtf_text_append(out, (const char *)&word, sizeof word);
}

// Appends its offset and size, each under 128, to `place`.
static void put_snappy_block(dtf_text *file, const char *records, size_t length, dtf_text *place) {
    DTF_AUTO_FREE dtf_text plain = {0};
    dtf_text_append(&plain, records, length);
    put_word(&plain, 0), put_word(&plain, 1);
    char packed[200];
    size_t size = sizeof packed;
    assert_int_equal(snappy_compress(plain.chars, plain.length, packed, &size), SNAPPY_OK);
    dtf_text_append(place, (char[]){(char)file->length, (char)size}, 2);
    packed[size] = 1;
    dtf_text_append(file, packed, size + 1);
    put_word(file, dtf_crc32c_masked(dtf_crc32c(0, packed, size + 1)));
}

static dtf_status list_record(void *list, const dtf_text *key, const uint8_t *value, size_t length) {
    dtf_text_printf(list, "%s=%.*s ", key->chars, (int)length, value);
    return DTF_OK;
}

static void snappy_blocks_are_read(void **state) {
    (void)state;
    DTF_AUTO_FREE dtf_text file = {0}, index = {0}, footer = {0}, list = {0};
    dtf_text_append(&index, "\0\1\2z", 4);
    put_snappy_block(&file, "\0\3\1onex\2\1\1ly", 12, &index);
    put_snappy_block(&file, "", 0, &footer);
    put_snappy_block(&file, index.chars, index.length, &footer);
    dtf_text_append(&file, footer.chars, footer.length);
    dtf_text_append(&file, (char[36]){0}, 36);
    dtf_text_append(&file, "\x57\xfb\x80\x8b\x24\x75\x47\xdb", 8);
    assert_succeeds(dtf_sorted_table_read(&file, list_record, &list));
    assert_string_equal(list.chars, "one=x onl=y ");
}

// --- Damage

static void a_change_to_any_byte_of_a_shard_is_found(void **state) {
    (void)state;
    copy_names();
    const char *shards[] = {SHARD(0), SHARD(1)};
    for (size_t i = 0; i < DTF_COUNT(shards); i++)
        for (int64_t byte = 0; byte < scratch_size(shards[i]); byte += i ? 53 : 1) {
            scratch_flip_bit(shards[i], byte * 8 + byte % 8);
            assert_fails(verify_all(NAMES), DTF_INVALID, shards[i], "tensor \"", "checksum");
            scratch_flip_bit(shards[i], byte * 8 + byte % 8);
        }
}

static void a_read_of_a_part_finds_damage_in_the_rest(void **state) {
    (void)state;
    copy_names();
    BUNDLE *bundle = opened(NAMES);
    const dtf_tf_entry *entry = entry_of(bundle, "axis0");
    scratch_flip_bit(bundle->shards[entry->slices->shard].path, entry->slices->offset * 8);
    float values[400];
    assert_fails(dtf_tf_bundle_stream_rows(bundle, entry, 5, 1, dtf_copy_block, values), DTF_INVALID, "\"axis0\"");
    assert_fails(dtf_tf_bundle_stream(bundle, entry, dtf_copy_block, values), DTF_INVALID, "\"axis0\"", "checksum");
}

static void a_cut_off_or_missing_file_is_named(void **state) {
    (void)state;
    copy_names();
    assert_int_equal(truncate(SHARD(1), 100), 0);
    assert_fails(verify_all("names"), DTF_INVALID, SHARD(1), "tensor \"axis0\"", "cut off");
    assert_int_equal(unlink(SHARD(1)), 0);
    assert_fails(verify_all("names"), DTF_INVALID, SHARD(1), "tensor \"axis0\"", "No such file");
    scratch_flip_bit(NAMES ".index", 800);
    assert_fails(verify_all("names"), DTF_INVALID, NAMES ".index", "checksum");
    assert_int_equal(truncate(NAMES ".index", 500), 0);
    assert_fails(verify_all("names"), DTF_INVALID, NAMES ".index", "cut off");
    assert_int_equal(unlink(NAMES ".index"), 0);
    assert_true(dtf_tf_prefix_exists(NAMES));
    assert_fails(verify_all("names"), DTF_INVALID, NAMES ".index", "No such file");
}

// --- Paths

static void assert_prefix(const char *path, const char *expected) {
    DTF_AUTO_FREE char *prefix = NULL;
    assert_true(dtf_tf_is_checkpoint(path));
    assert_succeeds(dtf_tf_find_prefix(path, &prefix));
    assert_string_equal(prefix, expected);
}

static void any_of_its_files_names_a_checkpoint(void **state) {
    (void)state;
    copy_names();
    const char *paths[] = {NAMES, NAMES ".index", NAMES ".meta", SHARD(1), "names", "names/checkpoint"};
    for (size_t i = 0; i < DTF_COUNT(paths); i++)
        assert_prefix(paths[i], NAMES);
    assert_int_equal(unlink("names/checkpoint"), 0);
    assert_prefix("names", NAMES);
    scratch_write_text("names/model.ckpt-10.index", "");
    assert_fails(verify_all("names"), DTF_INVALID, "2 checkpoints", "names/model.ckpt-10");
    assert_fails(verify_all("names/model.ckpt"), DTF_INVALID, "no names/model.ckpt.index", "names/model.ckpt-10");
    scratch_write_text("weights.ckpt", "safetensors");
    assert_false(dtf_tf_is_checkpoint("weights.ckpt"));
    assert_false(dtf_tf_is_checkpoint("."));
}

static void the_checkpoint_beside_a_state_file_is_the_one_meant(void **state) {
    (void)state;
    copy_names();
    DTF_AUTO_FREE char *original = fixture_path(NAMES);
    DTF_AUTO_FREE char *text = dtf_format("model_checkpoint_path: \"%s\"\n", original);
    scratch_write_text("names/checkpoint", text);
    assert_prefix("names", NAMES);
    scratch_write_text("checkpoint", text);
    assert_prefix(".", original);
    scratch_write_text("names/checkpoint",
                       "# moved\r\nmodel_checkpoint_path : 'C:\\\\runs\\\\\\155odel\\x2eckpt-7'\r\n");
    assert_prefix("names", NAMES);
    scratch_write_text("names/checkpoint", "model_checkpoint_path: \"model.ckpt-8\"\n");
    assert_fails(verify_all("names"), DTF_INVALID, "names/checkpoint", "no names/model.ckpt-8.index");
    scratch_write_text("names/checkpoint", "model_checkpoint_path: \"a\"\nall_model_checkpoint_paths: \"a");
    assert_fails(verify_all("names"), DTF_INVALID, "names/checkpoint: line 2");
}

static void other_formats_are_refused_with_what_to_do(void **state) {
    (void)state;
    DTF_AUTO_FREE char *first = fixture_path("first.ckpt");
    scratch_write_text("m.keras", "PK\3\4");
    scratch_write_text("m.weights.h5", "\211HDF");
    assert_true(dtf_tf_is_checkpoint(first) && dtf_tf_is_checkpoint("m.keras") && dtf_tf_is_checkpoint("m.weights.h5"));
    assert_fails(verify_all(first), DTF_INVALID, "V1", "Saver");
    assert_fails(verify_all("m.keras"), DTF_INVALID, "model.export");
    assert_fails(verify_all("m.weights.h5"), DTF_INVALID, "model.export");
}

// --- Writing

typedef struct {
    const dtf_tf_bundle *bundle;
    const dtf_tf_entry *entry;
} origin;

static dtf_status fill_from_bundle(void *context, int64_t offset, int64_t length, void *out) {
    const origin *from = context;
    return dtf_tf_bundle_read(from->bundle, from->entry, offset, length, out);
}

static dtf_status fill_from_memory(void *values, int64_t offset, int64_t length, void *out) {
    memcpy(out, (const char *)values + offset, (size_t)length);
    return DTF_OK;
}

static void what_is_written_has_the_bytes_that_tensorflow_wrote(void **state) {
    (void)state;
    const char *names[] = {NAMES, "boxes", "objects"};
    for (size_t n = 0; n < 2 * DTF_COUNT(names); n++) {
        BUNDLE *source = fixture(names[n / 2]);
        dtf_tf_writer *writer;
        assert_succeeds(dtf_tf_writer_create("out", &writer));
        for (const dtf_tf_entry *entry = source->entries + source->count; entry-- > source->entries;)
            assert_succeeds(n % 2 && entry->is_number
                                ? dtf_tf_writer_add(writer, entry, fill_from_bundle, &(origin){source, entry})
                                : dtf_tf_writer_copy(writer, source, entry));
        json_auto_t *metadata = json_pack("{s:s}", "key", "value");
        assert_succeeds(dtf_tf_writer_finish(writer, metadata));
        assert_succeeds(verify_all("out"));
        assert_int_equal(scratch_count("out.*"), 2);
        assert_int_equal(access("out.data-00000-of-00001", F_OK), 0);
        BUNDLE *copy = opened("out");
        assert_true(json_equal(copy->metadata, metadata));
        assert_int_equal(copy->count, source->count);
        for (const dtf_tf_entry *a = source->entries, *b = copy->entries; b < copy->entries + copy->count; a++, b++) {
            assert_true(a->type == b->type && a->partitioned == b->partitioned && a->slice_count == b->slice_count);
            for (size_t i = 0; i < a->slice_count; i++)
                assert_true(a->slices[i].checksum == b->slices[i].checksum &&
                            a->slices[i].unbounded == b->slices[i].unbounded);
        }
    }
}

static dtf_status write_one(dtf_tf_entry form, void *values) {
    dtf_tf_writer *writer;
    DTF_TRY(dtf_tf_writer_create("out", &writer));
    dtf_status status = dtf_tf_writer_add(writer, &form, fill_from_memory, values);
    if (!status)
        return dtf_tf_writer_finish(writer, NULL);
    dtf_tf_writer_abandon(writer);
    return status;
}

static void columns_that_are_longer_than_a_block_are_written_and_read(void **state) {
    (void)state;
    enum { ROWS = 200001, COUNT = ROWS * 3 };
    DTF_AUTO_FREE float *values = DTF_NEW_ARRAY(float, COUNT);
    for (int i = 0; i < COUNT; i++)
        values[i] = (float)i;
    dtf_tf_slice slices[] = {{.shape = {2, {ROWS, 1}}}, {{0, 1}, .shape = {2, {ROWS, 2}}}};
    dtf_tf_entry form = {"w",
                         .type = DTF_TF_FLOAT,
                         .spec.shape = {2, {ROWS, 3}},
                         .partitioned = true,
                         .slices = slices,
                         .slice_count = 2};
    assert_succeeds(write_one(form, values));
    BUNDLE *bundle = opened("out");
    assert_counts(bundle, "w", 0, COUNT, 0);
}

static void an_index_may_have_many_blocks(void **state) {
    (void)state;
    dtf_tf_writer *writer;
    assert_succeeds(dtf_tf_writer_create("out", &writer));
    for (int32_t i = 0; i < 700; i++) {
        DTF_AUTO_FREE char *key = dtf_format("%-200d", i);
        dtf_tf_entry form = {key, .type = DTF_TF_INT32, .spec.dtype = DTF_INT32};
        assert_succeeds(dtf_tf_writer_add(writer, &form, fill_from_memory, &i));
    }
    assert_succeeds(dtf_tf_writer_finish(writer, NULL));
    BUNDLE *bundle = opened("out");
    assert_int_equal(bundle->count, 700);
    for (size_t i = 0; i < bundle->count; i++)
        assert_counts(bundle, bundle->entries[i].key, 0, 1, (int)strtol(bundle->entries[i].key, NULL, 10));
}

static void narrow_types_are_rounded_and_what_they_cannot_hold_leaves_the_older_file(void **state) {
    (void)state;
    enum { INT8 = 6, BFLOAT16 = 14, FLOAT16 = 19 };
    float given[] = {1 + 0x1p-11F, -1 - 0x3p-11F, 0x3p-25F, 65519, 1 + 0x3p-8F, -INFINITY}, read[6];
    const float expected[2][6] = {{1, -1, 0x3p-25F, 65536, 1 + 0x1p-6F, -INFINITY},
                                  {1, -1 - 0x1p-9F, 0x1p-23F, 65504, 1 + 0x3p-8F, -INFINITY}};
    dtf_tf_entry form = {"w", .spec.shape = {1, {6}}};
    for (int i = 0; i < 2; i++) {
        form.type = i ? FLOAT16 : BFLOAT16;
        assert_succeeds(write_one(form, given));
        BUNDLE *bundle = opened("out");
        assert_succeeds(dtf_tf_bundle_stream(bundle, bundle->entries, dtf_copy_block, read));
        assert_memory_equal(read, expected[i], sizeof read);
    }
    given[3] = 65520;
    assert_fails(write_one(form, given), DTF_NOT_FINITE, "\"w\"", "65520 is too large for float16");
    assert_fails(write_one((dtf_tf_entry){"n", .type = INT8, .spec.dtype = DTF_INT32}, &(int32_t){128}), DTF_FAILED,
                 "128 does not fit int8");
    BUNDLE *older = opened("out");
    assert_int_equal(older->entries->type, FLOAT16);
    assert_succeeds(verify_all("out"));
}

// The data is 4 bytes, so it is the index that cannot be written.
static void a_failure_between_the_data_and_the_index_leaves_the_older_checkpoint(void **state) {
    (void)state;
    dtf_tf_entry form = {"w", .type = DTF_TF_FLOAT};
    assert_succeeds(write_one(form, &(float){1}));
    scratch_limit_file_size(10);
    dtf_status status = write_one(form, &(float){2});
    scratch_limit_file_size(-1);
    assert_fails(status, DTF_FAILED, "out.index");
    BUNDLE *older = opened("out");
    assert_counts(older, "w", 0, 1, 1);
    assert_succeeds(write_one(form, &(float){3}));
    assert_int_equal(scratch_count("out.*"), 2);
}

static void the_state_file_keeps_the_other_checkpoints_and_their_times(void **state) {
    (void)state;
    scratch_write_text("checkpoint",
                       "model_checkpoint_path: \"b\"\n"
                       "all_model_checkpoint_paths: \"./\\303\\251\\\"\" all_model_checkpoint_paths: \"b\"\n"
                       "all_model_checkpoint_timestamps: 1.5\nall_model_checkpoint_timestamps: 2.5\n"
                       "last_preserved_timestamp: 0.5\n");
    assert_succeeds(dtf_tf_make_latest("\303\251\""));
    DTF_CLEANUP(dtf_tf_state_free) dtf_tf_state read = {0};
    assert_succeeds(dtf_tf_state_read("checkpoint", &read));
    assert_true(read.paths.count == 2 && read.times.count == 2);
    assert_string_equal(read.latest, "\303\251\"");
    assert_string_equal(read.paths.items[0], "b");
    assert_string_equal(read.paths.items[1], read.latest);
    assert_string_equal(read.times.items[0], "2.5");
    assert_string_equal(read.preserved_time, "0.5");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(every_type_of_number_is_read_in_dtfs_dtype),
        SCRATCH_TEST(any_range_of_slices_along_any_axis_is_joined),
        SCRATCH_TEST(gaps_and_overlaps_are_refused),
        SCRATCH_TEST(objects_name_their_variables_and_slots),
        SCRATCH_TEST(snappy_blocks_are_read),
        SCRATCH_TEST(a_change_to_any_byte_of_a_shard_is_found),
        SCRATCH_TEST(a_read_of_a_part_finds_damage_in_the_rest),
        SCRATCH_TEST(a_cut_off_or_missing_file_is_named),
        SCRATCH_TEST(any_of_its_files_names_a_checkpoint),
        SCRATCH_TEST(the_checkpoint_beside_a_state_file_is_the_one_meant),
        SCRATCH_TEST(other_formats_are_refused_with_what_to_do),
        SCRATCH_TEST(what_is_written_has_the_bytes_that_tensorflow_wrote),
        SCRATCH_TEST(columns_that_are_longer_than_a_block_are_written_and_read),
        SCRATCH_TEST(an_index_may_have_many_blocks),
        SCRATCH_TEST(narrow_types_are_rounded_and_what_they_cannot_hold_leaves_the_older_file),
        SCRATCH_TEST(a_failure_between_the_data_and_the_index_leaves_the_older_checkpoint),
        SCRATCH_TEST(the_state_file_keeps_the_other_checkpoints_and_their_times),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
