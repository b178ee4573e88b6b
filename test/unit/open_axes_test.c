// Sizes that a request leaves to the data. TFRecord's are in tfrecord_test.c.
#include "base/memory.h"
#include "support/datasets.h"

#define OPEN DTF_UNKNOWN

// Bytes that count up from 0.
static void write_array(const char *path, const char *shape, size_t count) {
    unsigned char bytes[256];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (unsigned char)i;
    DTF_AUTO_FREE char *dictionary = dtf_format("{'descr': '|u1', 'fortran_order': False, 'shape': %s, }", shape);
    datasets_write_npy(path, dictionary, bytes, count);
}

static void arrays_give_each_axis_or_what_is_left(void **state) {
    (void)state;
    write_array("images.npy", "(2, 2, 4, 3)", 48);
    assert_settles("'images.npy'", SHAPE(OPEN, -7, 3), "[2, 4, 3]");
    assert_settles("'images.npy'", SHAPE(OPEN, 3), "[8, 3]");
    assert_settles("'images.npy'", SHAPE(4, OPEN), "[4, 6]");
    assert_fails(datasets_try_shape("'images.npy'", SHAPE(OPEN, 3, 4)), DTF_INVALID, "images.npy", "\"a\"",
                 "shape [2, 4, 3], expected [?, 3, 4]");
    assert_fails(datasets_try_shape("'images.npy'", SHAPE(OPEN, 5)), DTF_INVALID, "images.npy",
                 "24 numbers an example, expected a multiple of 5");
    assert_fails(datasets_try_shape("'images.npy'", SHAPE(OPEN, OPEN)), DTF_INVALID, "images.npy", "2 open sizes");
    assert_fails(datasets_try_shape("'images.npy'", SHAPE(OPEN, 0)), DTF_INVALID, "cannot be");
    write_array("hollow.npy", "(2, 0)", 0);
    assert_fails(datasets_try_shape("'hollow.npy'", SHAPE(OPEN)), DTF_INVALID, "hollow.npy", "without a number");
    scratch_write("x.idx", "\0\0\x08\3\0\0\0\1\0\0\0\2\0\0\0\3abcdef", 22);
    assert_settles("'x.idx'", SHAPE(OPEN, OPEN), "[2, 3]");
}

static void shards_of_arrays_must_agree(void **state) {
    (void)state;
    write_array("none.npy", "(0, 9, 9)", 0);
    write_array("wide.npy", "(1, 2, 3)", 6);
    write_array("tall.npy", "(1, 3, 2)", 6);
    assert_settles("['none.npy', 'wide.npy', 'wide.npy']", SHAPE(OPEN, OPEN), "[2, 3]");
    assert_fails(datasets_try_shape("'none.npy'", SHAPE(OPEN, OPEN)), DTF_INVALID, "no examples", "none.npy");
    // The entry that a fixed shape leaves in the cache does not hide the difference.
    assert_settles("['wide.npy', 'tall.npy']", SHAPE(6), "[6]");
    assert_fails(datasets_try_shape("['wide.npy', 'tall.npy']", SHAPE(OPEN, OPEN)), DTF_INVALID, "tall.npy",
                 "shape [3, 2], expected [2, 3]", "first in wide.npy");
}

static void bytes_take_their_window(void **state) {
    (void)state;
    scratch_write("x.bin", "\1\2\3\4\5", 5);
    assert_reads("{'path': 'x.bin', 'window': 3, 'stride': 2}", DTF_INT32, OPEN, 1, 2, 3, 3, 4, 5);
    assert_settles("{'path': 'x.bin', 'window': 4}", SHAPE(OPEN, 2), "[2, 2]");
    assert_fails(datasets_try_shape("'x.bin'", SHAPE(OPEN)), DTF_INVALID, "x.bin", "set \"window\"");
    assert_fails(datasets_try_shape("{'path': 'x.bin', 'window': 3}", SHAPE(OPEN, 2)), DTF_INVALID, "multiple of 2");
    assert_fails(datasets_try_shape("{'path': 'x.bin', 'window': 4}", SHAPE(OPEN, OPEN)), DTF_INVALID, "2 open sizes");
    assert_fails(datasets_try_shape("{'path': 'x.bin', 'window': 1e15}", SHAPE(OPEN)), DTF_INVALID, "too large");
}

#define TABLE(options) "{'path': 't.csv', " options "}"

static void tables_give_their_chosen_columns(void **state) {
    (void)state;
    scratch_write_text("t.csv", ",y,p,q,r,s,\n0,9,1,2,3,4,\n1,8,5,6,7,8,\n");
    assert_reads(TABLE("'except': 'y'"), DTF_INT32, OPEN, 1, 2, 3, 4, 5, 6, 7, 8);
    assert_settles(TABLE("'except': 'y'"), SHAPE(OPEN, 2), "[2, 2]");
    assert_settles(TABLE("'columns': ['y', '3-4']"), SHAPE(OPEN), "[3]");
    assert_settles(TABLE("'except': 'y', 'hash_buckets': 5"), SHAPE(OPEN), "[4]");
    assert_fails(datasets_try_shape("'t.csv'", SHAPE(OPEN, 2)), DTF_INVALID, "t.csv", "5 numbers", "multiple of 2");
    assert_fails(datasets_try_shape("'t.csv'", SHAPE(OPEN, OPEN)), DTF_INVALID, "t.csv", "2 open sizes");
    assert_fails(datasets_try_shape(TABLE("'except': 'why'"), SHAPE(OPEN)), DTF_INVALID, "no column is named \"why\"");
    assert_fails(datasets_try_shape(TABLE("'except': '0-5'"), SHAPE(OPEN)), DTF_INVALID, "no column is left");

    scratch_write_text("t.csv", "y,tokens,,\n9,1,2,3\n8,4,5,6\n");
    assert_reads(TABLE("'except': 'y'"), DTF_INT32, OPEN, 1, 2, 3, 4, 5, 6);
    scratch_write_text("t.csv", "101 202 303\n404 505 606\n");
    assert_reads("'t.csv'", DTF_INT32, OPEN, 101, 202, 303, 404, 505, 606);
    scratch_write_text("t.csv", "1,5;2,5\n3,5;4,5\n");
    assert_reads("'t.csv'", DTF_FLOAT32, OPEN, 1.5, 2.5, 3.5, 4.5);
    scratch_write_text("t.csv", "my value\n1\n2\n");
    assert_settles("'t.csv'", SHAPE(OPEN), "[1]");
}

static void shards_and_rows_of_tables_must_agree(void **state) {
    (void)state;
    scratch_write_text("none.csv", "");
    scratch_write_text("two.csv", "1,2\n3,4\n");
    scratch_write_text("three.csv", "1,2,3\n");
    scratch_write_text("ragged.csv", "1,2\n3,4\n5,6,7\n");
    assert_reads("['none.csv', 'two.csv', 'two.csv']", DTF_INT32, OPEN, 1, 2, 3, 4, 1, 2, 3, 4);
    assert_fails(datasets_try("['two.csv', 'three.csv']", DTF_INT32, OPEN), DTF_INVALID, "three.csv",
                 "found 3 columns, expected 2", "first in two.csv");
    assert_fails(datasets_try("'ragged.csv'", DTF_INT32, OPEN), DTF_INVALID, "ragged.csv: line 3", "the row is long");
}

static void count_decodings(void *count, const char *file, int64_t done, int64_t total) {
    (void)file;
    *(int *)count += done == total;
}

static void a_shared_table_is_decoded_once_and_follows_its_file(void **state) {
    (void)state;
    static const column_case cases[] = {{TABLE("'except': 'y'"), DTF_FLOAT32, OPEN},
                                        {TABLE("'columns': 'y', 'classes': ['no', 'yes']"), DTF_INT64, 0}};
    static const char *const texts[] = {"p,y,q\n1,yes,2\n", NULL, "p,y,q,r\n1,yes,2,3\n"};
    for (int round = 0; round < 3; round++) {
        if (texts[round])
            scratch_write_text("t.csv", texts[round]);
        int decodings = 0;
        dtf_data_options options = {.cache_dir = "cache", .progress = count_decodings, .progress_context = &decodings};
        dtf_dataset *dataset;
        assert_succeeds(datasets_open(cases, 2, &options, &dataset));
        assert_int_equal(decodings > 0, texts[round] != NULL);
        assert_string_equal(dtf_spec_text(dtf_dataset_spec(dataset, 0)).chars,
                            round < 2 ? "float32 [2]" : "float32 [3]");
        assert_string_equal(dtf_spec_text(dtf_dataset_spec(dataset, 1)).chars, "int64 []");
        dtf_dataset_close(dataset);
    }
}

#define EVAL(options) TABLE(options ", '_trained_on': {'path': 'train.csv', 'except': 'y'}")

static void evaluation_may_have_another_length(void **state) {
    (void)state;
    scratch_write_text("train.csv", "y,p,q,r\n9,1,2,3\n");
    scratch_write_text("t.csv", "y,p,q,r,s\n9,1,2,3,4\n");
    assert_reads(EVAL("'except': 'y'"), DTF_INT32, OPEN, 1, 2, 3, 4);
    assert_fails(datasets_try(EVAL("'except': 'why'"), DTF_INT32, OPEN), DTF_INVALID, "no column is named \"why\"");
    scratch_write_text("t.csv", "y,q,r\n9,2,3\n");
    assert_reads(EVAL("'except': 'y'"), DTF_INT32, OPEN, 2, 3);
    assert_reads(EVAL("'columns': '1-2'"), DTF_INT32, OPEN, 2, 3);
    scratch_write_text("t.csv", "r,y,p,q\n3,9,1,2\n");
    assert_reads(EVAL("'except': 'y'"), DTF_INT32, OPEN, 1, 2, 3);
    scratch_write_text("t.csv", "y,q,p\n9,2,1\n");
    assert_fails(datasets_try(EVAL("'except': 'y'"), DTF_INT32, OPEN), DTF_INVALID, "t.csv", "\"q\" before \"p\"");
}

static size_t count_notes(const char *source) {
    dtf_dataset *dataset;
    assert_succeeds(datasets_open(&(column_case){source, DTF_INT32, OPEN}, 1, NULL, &dataset));
    json_auto_t *notes = dtf_dataset_notes(dataset);
    dtf_dataset_close(dataset);
    return json_array_size(notes);
}

static void an_input_file_may_lack_the_label(void **state) {
    (void)state;
    scratch_write_text("train.csv", "y,p,q,r\n9,1,2,3\n");
    scratch_write_text("t.csv", "p,q\n1,2\n");
    assert_reads(EVAL("'except': 'y', '_split_columns': ['y']"), DTF_INT32, OPEN, 1, 2);
    assert_reads(EVAL("'except': 0, '_split_columns': [0]"), DTF_INT32, OPEN, 1, 2);
    assert_int_equal(count_notes(EVAL("'except': 0, '_split_columns': [0]")), 0);
    // Without a header nothing tells a missing label from a shorter example.
    scratch_write_text("t.csv", "9,1,2\n");
    assert_reads(EVAL("'except': 0, '_split_columns': [0]"), DTF_INT32, OPEN, 1, 2);
    assert_int_equal(count_notes(EVAL("'except': 0, '_split_columns': [0]")), 1);
    assert_fails(datasets_try(EVAL("'except': 'y', '_split_columns': ['y']"), DTF_INT32, OPEN), DTF_INVALID,
                 "no header");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(arrays_give_each_axis_or_what_is_left),
        SCRATCH_TEST(shards_of_arrays_must_agree),
        SCRATCH_TEST(bytes_take_their_window),
        SCRATCH_TEST(tables_give_their_chosen_columns),
        SCRATCH_TEST(shards_and_rows_of_tables_must_agree),
        SCRATCH_TEST(a_shared_table_is_decoded_once_and_follows_its_file),
        SCRATCH_TEST(evaluation_may_have_another_length),
        SCRATCH_TEST(an_input_file_may_lack_the_label),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
