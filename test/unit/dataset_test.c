#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/json.h"
#include "base/memory.h"
#include "data/cache.h"
#include "data/source.h"
#include "support/datasets.h"
#include "support/gather.h"

static dtf_status check_source(const char *text) {
    json_auto_t *json = datasets_json(text);
    return dtf_source_check(json);
}

static void sources_are_checked_without_files(void **state) {
    (void)state;
    assert_succeeds(check_source("'a.npy'"));
    assert_succeeds(check_source("['a', 'b*']"));
    assert_succeeds(check_source("{'path': 'a', 'columns': [0, 'x', '14-39'], 'hash_buckets': 9, 'header': false}"));
    static const char *const cases[][2] = {
        {"3", "expected a path"},
        {"[]", "\"path\""},
        {"{'columns': 1}", "\"path\" is missing"},
        {"{'path': 'a', 'colums': 1}", "did you mean \"columns\""},
        {"{'path': 'a', 'format': 'cvs'}", "did you mean \"csv\""},
        {"{'path': 'a', 'format': 'npy', 'window': 3}", "\"window\" is an option of format bytes"},
        {"{'path': 'a', 'columns': 1, 'feature': 'x'}", "\"feature\" is an option of format tfrecord"},
        {"{'path': 'a', 'columns': 1, 'except': 2}", "not both"},
        {"{'path': 'a', 'columns': [-1]}", "numbers from 0"},
        {"{'path': 'a', 'classes': ['1', 1]}", "listed twice"},
        {"{'path': 'a', 'stride': 0}", "\"stride\""},
        {"{'path': 'a', 'missing': 'x'}", "a number"},
        {"{'path': 'a', 'delimiter': ''}", "\"delimiter\""},
    };
    for (size_t i = 0; i < DTF_COUNT(cases); i++)
        assert_fails(check_source(cases[i][0]), DTF_INVALID, cases[i][1]);

    json_auto_t *source = datasets_json("{'path': ['a', 'b'], 'except': 'y'}");
    json_auto_t *changed = dtf_source_with_path(source, "new.csv");
    json_auto_t *expected = datasets_json("{'path': 'new.csv', 'except': 'y'}");
    assert_true(json_equal(changed, expected));
}

#define WRITE(path, literal) scratch_write(path, literal, sizeof(literal) - 1)

static void idx_in_every_type(void **state) {
    (void)state;
    WRITE("u8", "\0\0\x08\2\0\0\0\2\0\0\0\2\1\2\3\xff");
    scratch_gzip("u8");
    assert_reads("'u8'", DTF_FLOAT32, 2, 1, 2, 3, 255);
    WRITE("i8", "\0\0\x09\1\0\0\0\1\xfe");
    WRITE("i16", "\0\0\x0b\1\0\0\0\1\1\2");
    WRITE("i32", "\0\0\x0c\1\0\0\0\1\xff\xff\xff\xfd");
    WRITE("f32", "\0\0\x0d\1\0\0\0\1\x40\xa0\0\0");
    WRITE("f64", "\0\0\x0e\1\0\0\0\1\x40\x18\0\0\0\0\0\0");
    assert_reads("['i8', 'i16', 'i32', 'f*']", DTF_INT64, 0, -2, 258, -3, 5, 6);
    assert_fails(datasets_try("'i16'", DTF_UINT8, 0), DTF_INVALID, "i16: example 0", "found 258");
    assert_fails(datasets_try("'u8'", DTF_UINT8, 3), DTF_INVALID, "u8 has shape [2, 2]", "expected 3");
    WRITE("cut", "\0\0\x08\1\0\0\0\3\1\2");
    assert_fails(datasets_try("'cut'", DTF_UINT8, 0), DTF_INVALID, "cut is cut off: found 2");
}

static void paths_that_name_no_data(void **state) {
    (void)state;
    assert_fails(datasets_try("'absent'", DTF_UINT8, 0), DTF_INVALID, "\"a\"", "absent", "No such file");
    assert_fails(datasets_try("'part-*'", DTF_UINT8, 0), DTF_INVALID, "no file matches part-*");
    assert_succeeds(dtf_make_folders("bare"));
    assert_fails(datasets_try("'bare'", DTF_UINT8, 0), DTF_INVALID, "found no files in bare");
    WRITE("empty", "");
    assert_fails(datasets_try("'empty'", DTF_UINT8, 0), DTF_INVALID, "empty is empty");
    WRITE("none", "\0\0\x08\1\0\0\0\0");
    assert_fails(datasets_try("'none'", DTF_UINT8, 0), DTF_INVALID, "no examples");
    WRITE("book.xlsx", "PK\3\4....");
    assert_fails(datasets_try("{'path': 'book.xlsx', 'columns': 'y'}", DTF_UINT8, 0), DTF_INVALID, "save it as CSV");
    WRITE("noise", "\1\2\3\4");
    assert_fails(datasets_try("'noise'", DTF_UINT8, 0), DTF_INVALID, "cannot tell the format");
}

static void a_split_has_one_length(void **state) {
    (void)state;
    assert_succeeds(dtf_make_folders("set [1]"));
    WRITE("set [1]/y-2", "\0\0\x08\1\0\0\0\3\4\x09\x09");
    WRITE("set [1]/y-10", "\0\0\x08\1\0\0\0\2\5\1");
    dtf_data_options options = {.data_dir = "set [1]", .cache_dir = "cache"};
    column_case columns[] = {{"'y-*'", DTF_INT32, 0}, {"'y-*'", DTF_FLOAT32, 0}, {"'y-2'", DTF_INT32, 0}};
    dtf_dataset *dataset;
    assert_fails(datasets_open(columns, 3, &options, &dataset), DTF_INVALID, "\"a\" has 5", "\"c\" has 3", "y-2");
    assert_succeeds(datasets_open(columns, 2, &options, &dataset));

    const int32_t labels[] = {5, 1, 4, 9, 9};
    int32_t got[300];
    int64_t examples[300];
    gather_examples(dataset, 0, (dtf_order){true, 3}, 4, 300, got);
    dtf_order_examples((dtf_order){true, 3}, 5, 4, 300, examples);
    for (int i = 0; i < 300; i++)
        assert_int_equal(got[i], labels[examples[i]]);

    json_auto_t *description = dtf_dataset_describe(dataset, 2);
    json_auto_t *expected = datasets_json(
        "{'name': 'b', 'dtype': 'float32', 'shape': [], 'format': 'idx', 'missing': 0, 'min': 1.0, 'max': 9.0,"
        " 'not_finite': 0, 'first': [[5.0], [1.0]], 'files': ["
        "{'path': 'set [1]/y-10', 'bytes': 10, 'examples': 2, 'compression': 'none', 'dtype': 'uint8', 'shape': [2]},"
        "{'path': 'set [1]/y-2', 'bytes': 11, 'examples': 3, 'compression': 'none', 'dtype': 'uint8', 'shape': [3]}]}");
    assert_int_equal(dtf_json_int_at(description, "examples"), 5);
    assert_true(json_equal(json_array_get(json_object_get(description, "placeholders"), 1), expected));
    dtf_dataset_close(dataset);
}

static void bytes_are_cut_into_windows(void **state) {
    (void)state;
    WRITE("1.bin", "\1\x10\x11\2\x20\x21");
    WRITE("2.bin", "\3\x30\x31\xff");
    assert_reads("{'path': '*.bin', 'offset': 1, 'window': 2, 'stride': 3}", DTF_FLOAT32, 2, 16, 17, 32, 33, 48, 49);
    assert_reads("{'path': '2.bin', 'stride': 1}", DTF_INT32, 3, 3, 48, 49, 48, 49, 255);
    assert_reads("'1.bin'", DTF_UINT8, 4, 1, 16, 17, 2);
    column_case columns[] = {{"{'path': '*.bin', 'stride': 3}", DTF_INT64, 0},
                             {"{'path': '*.bin', 'offset': 1, 'stride': 3}", DTF_UINT8, 2}};
    dtf_dataset *dataset;
    assert_succeeds(datasets_open(columns, 2, NULL, &dataset));
    assert_int_equal(dtf_dataset_size(dataset), 3);
    json_auto_t *description = dtf_dataset_describe(dataset, 0);
    assert_int_equal(dtf_json_int_at(json_array_get(json_object_get(description, "placeholders"), 0), "max"), 3);
    dtf_dataset_close(dataset);
    assert_fails(datasets_try("{'path': ['2.bin', '1.bin'], 'stride': 3}", DTF_UINT8, 0), DTF_INVALID,
                 "2.bin is cut off");
    assert_fails(datasets_try("{'path': '1.bin', 'window': 3}", DTF_UINT8, 2), DTF_INVALID, "\"window\" is 3");
    WRITE("play.txt", "To be\nor");
    assert_reads("'play.txt'", DTF_INT32, 4, 'T', 'o', ' ', 'b', 'e', '\n', 'o', 'r');
}

static void big_arrays_cross_blocks(void **state) {
    (void)state;
    enum { ROWS = 100003, WIDTH = 6 };
    DTF_AUTO_FREE int32_t *stored = DTF_NEW_ARRAY(int32_t, ROWS * WIDTH);
    DTF_AUTO_FREE double *expected = DTF_NEW_ARRAY(double, ROWS *WIDTH);
    for (int i = 0; i < ROWS * WIDTH; i++)
        expected[i] = stored[i / WIDTH + ROWS * (i % WIDTH / 3 + 2 * (i % 3))] = i;
    datasets_write_npy("x", "{'descr': '<i4', 'fortran_order': True, 'shape': (100003, 2, 3)}", stored,
                       sizeof *stored * ROWS * WIDTH);
    datasets_check((column_case){"'x'", DTF_FLOAT32, WIDTH}, expected, (size_t)ROWS * WIDTH, __FILE__, __LINE__);
    assert_int_equal(scratch_count("cache/*"), 1);
}

static void count_finish(void *count, const char *file, int64_t done, int64_t total) {
    (void)file;
    if (done == total)
        atomic_fetch_add((atomic_int *)count, 1);
}

enum { MEGABYTE = 1000000 };

static void write_megabytes(const char *path, int megabytes, char fill) {
    DTF_AUTO_FREE char *bytes = memset(dtf_calloc((size_t)megabytes, MEGABYTE), fill, (size_t)megabytes * MEGABYTE);
    scratch_write(path, bytes, (size_t)megabytes * MEGABYTE);
}

// Returns the fingerprint, and says whether the file had to be decoded.
static uint64_t open_counting(const char *source, const char *cache_dir, bool *decoded) {
    atomic_int count = 0;
    dtf_data_options options = {.cache_dir = cache_dir, .progress = count_finish, .progress_context = &count};
    dtf_dataset *dataset;
    assert_succeeds(datasets_open(&(column_case){source, DTF_FLOAT32, 100}, 1, &options, &dataset));
    uint64_t fingerprint = dtf_dataset_fingerprint(dataset);
    dtf_dataset_close(dataset);
    *decoded = count > 0;
    return fingerprint;
}

static bool is_decoded(const char *source) {
    bool decoded;
    open_counting(source, "cache", &decoded);
    return decoded;
}

static void the_cache_follows_files_and_options(void **state) {
    (void)state;
    bool decoded;
    write_megabytes("x.bin", 1, 1);
    uint64_t first = open_counting("'x.bin'", "cache", &decoded);
    assert_true(decoded);
    assert_int_equal(open_counting("{'path': './x.bin'}", "cache", &decoded), first);
    assert_false(decoded);
    assert_true(is_decoded("{'path': 'x.bin', 'offset': 1}"));

    write_megabytes("copy.bin", 1, 1);
    assert_int_equal(open_counting("'copy.bin'", "x.bin/unwritable", &decoded), first);
    scratch_flip_bit("x.bin", 77);
    assert_int_not_equal(open_counting("'x.bin'", "cache", &decoded), first);
}

static void the_cache_is_bounded(void **state) {
    (void)state;
    write_megabytes("a.bin", 2, 1);
    write_megabytes("b.bin", 2, 2);
    write_megabytes("c.bin", 2, 3);
    assert_succeeds(dtf_make_folders("cache"));
    write_megabytes("cache/not-ours.column", 1, 0);
    setenv("DTF_CACHE_MB", "5", 1);
    assert_true(is_decoded("'a.bin'"));
    assert_true(is_decoded("'b.bin'"));
    dtf_dataset *in_use;
    assert_succeeds(datasets_open(&(column_case){"'a.bin'", DTF_FLOAT32, 100}, 1, NULL, &in_use));
    assert_true(is_decoded("'c.bin'"));
    assert_int_equal(scratch_count("cache/*"), 3);
    assert_false(is_decoded("'c.bin'"));
    setenv("DTF_CACHE_MB", "0", 1);
    assert_true(is_decoded("'b.bin'"));
    assert_false(is_decoded("'a.bin'"));
    assert_true(is_decoded("'c.bin'"));
    assert_int_equal(scratch_size("cache/not-ours.column"), MEGABYTE);
    dtf_dataset_close(in_use);
    unsetenv("DTF_CACHE_MB");
}

static void an_entry_holds_writes_of_any_length_in_order(void **state) {
    (void)state;
    enum { TOTAL = 6 * MEGABYTE };
    uint64_t seed = 1;
    DTF_AUTO_FREE char *bytes = dtf_calloc(TOTAL, 1);
    DTF_AUTO_FREE char *stored = dtf_calloc(TOTAL + 1, 1);
    for (size_t i = 0; i < TOTAL; i++)
        bytes[i] = (char)scratch_random(&seed, 256);
    DTF_CLEANUP(dtf_cache_close) dtf_cache cache;
    assert_succeeds(dtf_cache_open(&(dtf_data_options){.cache_dir = "cache"}, &cache));
    dtf_cache_key key = {1, 2};
    dtf_cache_draft draft;
    assert_succeeds(dtf_cache_begin(&cache, key, &draft));
    for (size_t done = 0, some; done < TOTAL; done += some) {
        some = scratch_random(&seed, 1U << scratch_random(&seed, 21));
        some = DTF_MIN(some, TOTAL - done);
        assert_succeeds(dtf_cache_write(&draft, bytes + done, some));
    }
    DTF_CLEANUP(dtf_close_at) int fd = -1;
    assert_succeeds(dtf_cache_commit(&cache, key, &draft, &fd));
    assert_int_equal(pread(fd, stored, TOTAL + 1, 0), TOTAL);
    assert_memory_equal(stored, bytes, TOTAL);
}

static void die(void *context, const char *file, int64_t done, int64_t total) {
    (void)context, (void)file, (void)done, (void)total;
    (void)raise(SIGKILL);
}

static void expect_one_draft(void *context, const char *file, int64_t done, int64_t total) {
    (void)context, (void)file, (void)done, (void)total;
    assert_in_range(scratch_count("cache/*.draft"), 0, 1);
}

static void interrupted_decoding_leaves_nothing(void **state) {
    (void)state;
    write_megabytes("x.bin", 3, 1);
    column_case column = {"'x.bin'", DTF_FLOAT32, 100};
    dtf_dataset *dataset;
    atomic_bool cancel = true;
    assert_fails(datasets_open(&column, 1, &(dtf_data_options){.cache_dir = "cache", .cancel = &cancel}, &dataset),
                 DTF_CANCELLED, "x.bin");
    scratch_limit_file_size(MEGABYTE);
    assert_fails(datasets_open(&column, 1, NULL, &dataset), DTF_FAILED, "DTF_CACHE_DIR");
    scratch_limit_file_size(-1);
    assert_int_equal(scratch_count("cache/*"), 0);

    pid_t child = fork();
    if (child == 0)
        _exit(!datasets_open(&column, 1, &(dtf_data_options){.cache_dir = "cache", .progress = die}, &dataset));
    assert_int_equal(waitpid(child, NULL, 0), child);
    assert_int_equal(scratch_count("cache/*.draft"), 1);
    // Its room is free again before the next one needs any.
    dtf_data_options options = {.cache_dir = "cache", .progress = expect_one_draft};
    assert_succeeds(datasets_open(&column, 1, &options, &dataset));
    dtf_dataset_close(dataset);
    assert_int_equal(scratch_count("cache/*"), 1);
}

typedef struct {
    pthread_t thread;
    atomic_bool waiting;
    dtf_dataset *dataset;
    dtf_status status;
} rival;

static void note_waiting(void *context, const char *file, int64_t done, int64_t total) {
    (void)file, (void)done, (void)total;
    ((rival *)context)->waiting = true;
}

static void *open_as_rival(void *context) {
    rival *other = context;
    dtf_data_options options = {.cache_dir = "cache", .progress = note_waiting, .progress_context = other};
    other->status = datasets_open(&(column_case){"'x.bin'", DTF_UINT8, 100}, 1, &options, &other->dataset);
    return NULL;
}

// Runs in the middle of the first opener's decoding.
static void start_rival(void *context, const char *file, int64_t done, int64_t total) {
    (void)file, (void)done, (void)total;
    rival *other = context;
    if (other->waiting)
        return;
    assert_int_equal(pthread_create(&other->thread, NULL, open_as_rival, other), 0);
    while (!other->waiting)
        sched_yield();
    assert_int_equal(scratch_count("cache/*.draft"), 1);
}

static void openers_at_once_decode_once(void **state) {
    (void)state;
    write_megabytes("x.bin", 3, 1);
    rival other = {0};
    dtf_data_options options = {.cache_dir = "cache", .progress = start_rival, .progress_context = &other};
    dtf_dataset *dataset;
    assert_succeeds(datasets_open(&(column_case){"'x.bin'", DTF_UINT8, 100}, 1, &options, &dataset));
    pthread_join(other.thread, NULL);
    assert_succeeds(other.status);
    assert_int_equal(dtf_dataset_fingerprint(other.dataset), dtf_dataset_fingerprint(dataset));
    dtf_dataset_close(dataset);
    dtf_dataset_close(other.dataset);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sources_are_checked_without_files),
        SCRATCH_TEST(idx_in_every_type),
        SCRATCH_TEST(paths_that_name_no_data),
        SCRATCH_TEST(a_split_has_one_length),
        SCRATCH_TEST(bytes_are_cut_into_windows),
        SCRATCH_TEST(big_arrays_cross_blocks),
        SCRATCH_TEST(the_cache_follows_files_and_options),
        SCRATCH_TEST(the_cache_is_bounded),
        SCRATCH_TEST(an_entry_holds_writes_of_any_length_in_order),
        SCRATCH_TEST(interrupted_decoding_leaves_nothing),
        SCRATCH_TEST(openers_at_once_decode_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
