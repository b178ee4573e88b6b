// Fitted classes and scales, what a source inherits, and shards that do not line up.
#include <glob.h>

#include "base/memory.h"
#include "data/coding.h"
#include "support/datasets.h"

#define WRITE(path, literal) scratch_write(path, literal, sizeof(literal) - 1)

#define CITIES "'path': 't.csv', 'columns': 'city', 'classes': 'auto'"
#define AFTER(training) ", '_trained_on': {" training "}}"

static void write_cities(void) {
    WRITE("t.csv", "city,home\nb,b\nZ,c\na,b\nb,b\n,b\n\u00e9,b\ne\u0301,b\n");
    WRITE("e.csv", "home,city\nb,a\nb,new\nb,Z\n");
}

static void classes_are_sorted_by_their_bytes(void **state) {
    (void)state;
    write_cities();
    assert_reads("{" CITIES "}", DTF_INT64, 0, 2, 0, 1, 2, 4, 3, 3);
    assert_reads("{" CITIES "}", DTF_UINT8, 0, 2, 0, 1, 2, 4, 3, 3);
    assert_reads("{" CITIES ", 'min_count': 2, 'missing': -1}", DTF_FLOAT32, 0, 0, 2, 2, 0, -1, 1, 1);
    assert_reads("{'path': 'e.csv', 'header': true, 'classes': 'auto'}", DTF_INT32, 2, 2, 1, 2, 3, 2, 0);
    assert_reads("{'path': 'e.csv', 'header': true, 'classes': 'auto', 'per_column': true}", DTF_INT32, 2, 0, 2, 0, 3,
                 0, 1);
    assert_fails(datasets_try("{" CITIES ", 'min_count': 3}", DTF_INT64, 0), DTF_INVALID, "3 or more times");
    assert_fails(datasets_try("{'path': 't.csv', 'columns': 0, 'min_count': 3}", DTF_INT64, 0), DTF_INVALID,
                 "goes with");
}

static void another_split_is_coded_as_training(void **state) {
    (void)state;
    write_cities();
    assert_reads("{'path': 'e.csv'" AFTER(CITIES), DTF_INT64, 0, 1, 4, 0);
    assert_fails(datasets_try("{'path': 'e.csv', '_labels': true" AFTER(CITIES), DTF_INT64, 0), DTF_INVALID,
                 "line 3: column \"city\": found \"new\"");
    assert_fails(datasets_try("{" CITIES ", '_trained_on': null}", DTF_INT64, 0), DTF_INVALID, "fitted on data.train");
    WRITE("labels.txt", "a\nZ\n");
    assert_reads("{'path': 'labels.txt'" AFTER("'path': 'gone', 'classes': ['Z', 'a'], 'skip_lines': 1"), DTF_INT64, 0,
                 1, 0);
}

static void rare_labels_are_refused(void **state) {
    (void)state;
    write_cities();
    assert_fails(
        datasets_try("{'path': 't.csv', 'columns': 'home', 'classes': 'auto', 'min_count': 2, '_labels': true}",
                     DTF_INT64, 0),
        DTF_INVALID, "found \"c\"");
}

static size_t count_entries(void) {
    glob_t found = {0};
    glob("cache/*", 0, NULL, &found);
    size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

static void a_fit_is_cached_and_serves_a_resumed_run(void **state) {
    (void)state;
    WRITE("t.csv", "p,q\n1,5\n3,7\n");
    assert_reads("{'path': 't.csv', 'scale': 'standard'}", DTF_FLOAT32, 2, -1, -1, 1, 1);
    assert_int_equal(count_entries(), 2);
#define STORED \
    "'_model': {'scale': 'standard', 'names': ['p', 'q'], 'fit': {'mean': [2.0, 6.0], 'deviation': [1.0, 1.0]}}"
    assert_reads("{'path': 't.csv', " STORED "}", DTF_FLOAT32, 2, -1, -1, 1, 1);
    assert_int_equal(count_entries(), 2);
    WRITE("u.csv", "q,p\n16,2\n");
    assert_reads("{'path': 'u.csv', " STORED "}", DTF_FLOAT32, 2, 0, 10);
}

static void columns_are_scaled_before_they_are_rounded(void **state) {
    (void)state;
    WRITE("t.csv", "at,same,gap\n2024-02-01 03:04:05,0.1,\n2024-02-01 03:04:07,0.1,4\n");
    assert_reads("{'path': 't.csv', 'header': true, 'scale': 'standard', 'missing': 2}", DTF_FLOAT32, 3, -1, 0, -1, 1,
                 0, 1);
    assert_reads("{'path': 't.csv', 'header': true, 'scale': 'standard', 'missing': 'mean'}", DTF_FLOAT32, 3, -1, 0, 0,
                 1, 0, 0);
    static const int64_t times[] = {1706756645001, 7, 1706756645003, 7};
    datasets_write_npy("t.npy", "{'descr': '<i8', 'fortran_order': False, 'shape': (2, 2)}", times, sizeof times);
    assert_reads("{'path': 't.npy', 'scale': 'standard'}", DTF_FLOAT32, 2, -1, 0, 1, 0);
    WRITE("l.csv", "p,q\n1|3,10\n,30|10|30\n");
    assert_reads("{'path': 'l.csv', 'columns': 'p', 'scale': 'standard', 'split': '|', 'pad': 9}", DTF_FLOAT32, 2, -1,
                 1, 9, 9);
    assert_fails(datasets_try("{'path': 't.npy', 'scale': 'standard'}", DTF_INT64, 2), DTF_INVALID, "gives float32");
}

static void contradictions_are_refused(void **state) {
    (void)state;
    WRITE("t.csv", "p,q\na,b\n");
    static const char *const cases[][3] = {
        {"'classes': ['b', 'a']", "'classes': ['a', 'b']", "\"b\" is class 0 in data.eval, but class 1"},
        {"'classes': ['B.', 'A.']", "'classes': ['a', 'b']", "\"B.\" is class 0"},
        {"'classes': ['x']", "'classes': ['a', 'b']", "cannot be matched by place"},
        {"'classes': ['b', 'a']", "'classes': 'auto', 'header': true", "\"b\" is class 0"},
        {"'columns': ['Q', 'p']", "'columns': ['p', 'q']", "another order"},
        {"'columns': [1, 0]", "'columns': '0-1'", "another order"},
        {"'hash_buckets': 5", "'hash_buckets': 6", "\"hash_buckets\" is 5 in data.eval, but 6"},
        {"'hash_buckets': 5", "'columns': '0-1'", "not set"},
        {"'keys': true", "'hash_buckets': 6", "has \"keys\" where"},
        {"'keys': false", "'keys': true", "\"keys\" is false"},
        {"'scale': 'standard'", "'missing': 0", "\"scale\""},
        {"'missing': 1", "'missing': 0", "\"missing\""},
        {"'split': ';'", "'split': '|'", "\"split\""},
    };
    for (size_t i = 0; i < DTF_COUNT(cases); i++) {
        DTF_AUTO_FREE char *source =
            dtf_format("{'path': 't.csv', %s" AFTER("'path': 't.csv', %s"), cases[i][0], cases[i][1]);
        assert_fails(datasets_try(source, DTF_INT64, 2), DTF_INVALID, cases[i][2]);
    }
    assert_fails(datasets_try("{'path': 't.csv', 'columns': ['q', 'p'], '_model': {'keys': true, 'names': ['p', 'q']}}",
                              DTF_INT64, 2),
                 DTF_INVALID, "another order");
    assert_fails(
        datasets_try("{'path': 't.csv', 'classes': ['a', 'c'], '_model': {'classes': ['a', 'b']}}", DTF_INT64, 2),
        DTF_INVALID, "new classes go after");
    assert_reads("{'path': 't.csv', 'header': true, 'classes': ['a', 'b'], '_model': {'classes': ['a']}}", DTF_INT64, 2,
                 0, 1);
}

static void a_stored_coding_is_not_trusted(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"[]", "expected an object"},
        {"{'placeholders': {'x': 1}}", "\"x\": expected an object"},
        {"{'placeholders': {'x': {'names': [1]}}}", "a list of texts"},
        {"{'placeholders': {'x': {'classes': 'auto', 'fit': {'classes': [1]}}}}", "lacks its list"},
        {"{'placeholders': {'x': {'scale': 'standard', 'fit': {'mean': [1], 'deviation': [0]}}}}", "deviation"},
    };
    for (size_t i = 0; i < DTF_COUNT(cases); i++) {
        json_auto_t *coding = datasets_json(cases[i][0]);
        assert_fails(dtf_coding_check(coding), DTF_INVALID, cases[i][1]);
    }
}

static dtf_status try_pair(const char *first, const char *second) {
    dtf_dataset *dataset = NULL;
    dtf_status status =
        datasets_open((column_case[]){{first, DTF_INT64, 0}, {second, DTF_INT64, 0}}, 2, NULL, &dataset);
    dtf_dataset_close(dataset);
    return status;
}

static void shards_must_line_up(void **state) {
    (void)state;
    WRITE("x-2.csv", "1\n2\n");
    WRITE("x-10.csv", "3\n4\n");
    WRITE("y-02.csv", "1\n2\n");
    WRITE("y-10.csv", "3\n4\n");
    WRITE("z-1.csv", "1\n");
    WRITE("z-2.csv", "2\n3\n4\n");
    WRITE("all.csv", "1\n2\n3\n4\n");
    assert_fails(try_pair("'y-*.csv'", "'z-*.csv'"), DTF_INVALID, "y-02.csv has 2 examples");
    assert_fails(try_pair("'x-*.csv'", "'y-*.csv'"), DTF_INVALID, "x-10.csv would be paired with y-02.csv");
    assert_fails(try_pair("'all.csv'", "'x-*.csv'"), DTF_INVALID, "x-10.csv comes before x-2.csv");
    assert_succeeds(try_pair("['x-2.csv', 'x-10.csv']", "'y-*.csv'"));
    assert_succeeds(try_pair("'all.csv'", "'y-*.csv'"));
    assert_succeeds(try_pair("'x-*.csv'", "['y-10.csv', 'y-02.csv']"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(classes_are_sorted_by_their_bytes),
        SCRATCH_TEST(another_split_is_coded_as_training),
        SCRATCH_TEST(rare_labels_are_refused),
        SCRATCH_TEST(a_fit_is_cached_and_serves_a_resumed_run),
        SCRATCH_TEST(columns_are_scaled_before_they_are_rounded),
        SCRATCH_TEST(contradictions_are_refused),
        SCRATCH_TEST(a_stored_coding_is_not_trusted),
        SCRATCH_TEST(shards_must_line_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
