#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "data/json_keys.h"
#include "data/json_line.h"
#include "support/datasets.h"
#include "support/gather.h"

#define WITH(options) "{'path': 't.jsonl', " options "}"

// With ' for ".
static void write_lines(const char *path, const char *text) {
    DTF_AUTO_FREE char *quoted = dtf_strdup(text);
    for (char *at = quoted; (at = strchr(at, '\''));)
        *at = '"';
    scratch_write_text(path, quoted);
}

static void lines(const char *text) {
    write_lines("t.jsonl", text);
}

static void every_form_reads_as_the_clean_file(void **state) {
    (void)state;
    static const char *const forms[] = {
        "{'a':1,'b':2.5,'c':'x'}\n{'a':0,'b':4,'c':'y'}\n",
        "{'a':1,'b':2.5,'c':'x'}\n{'c':'y','b':4,'a':0}",
        "\xef\xbb\xbf{'a': 1.0, 'b': 25e-1, 'c': '\\u0078'}\r\n\r\n  {'a': false, 'b': 4, 'c': 'y'} \r\n\n",
        "{'a':1,'b':2.5,'c':'x'}\n\xef\xbb\xbf{'A':0,'B':4,'C':'y'}\n",
    };
    for (size_t i = 0; i < 2 * DTF_COUNT(forms); i++) {
        lines(forms[i / 2]);
        if (i % 2)
            scratch_gzip("t.jsonl");
        assert_reads(WITH("'columns': ['B', 'a'], 'missing': 9"), DTF_FLOAT32, 2, 2.5, 1, 4, 0);
        assert_reads(WITH("'except': 'c'"), DTF_FLOAT32, DTF_UNKNOWN, 1, 2.5, 0, 4);
        assert_reads(WITH("'columns': 'c', 'classes': ['y', 'x']"), DTF_INT32, 0, 1, 0);
    }
}

static void nulls_and_absent_keys_are_missing(void **state) {
    (void)state;
    lines("{'a':1,'c':3}\n{'a':null,'b':NaN,'c':6}\n{'b':8}\n{}\n");
    assert_reads(WITH("'missing': -1"), DTF_INT32, 3, 1, -1, 3, -1, -1, 6, -1, 8, -1, -1, -1, -1);
    assert_fails(datasets_try(WITH("'columns': 'c'"), DTF_INT32, 0), DTF_INVALID, "line 3: absent key \"c\"",
                 "\"missing\"");
    assert_fails(datasets_try(WITH("'columns': 'd', 'missing': 0"), DTF_INT32, 0), DTF_INVALID,
                 "no column is named \"d\"");
    lines("{'a':NaN}\n");
    assert_fails(datasets_try("'t.jsonl'", DTF_FLOAT32, 0), DTF_INVALID, "line 1", "\"missing\"");
    lines("{'x':1}\n{'X':2}\n");
    assert_reads(WITH("'columns': ['x', 'X'], 'missing': 0"), DTF_INT32, 2, 1, 0, 0, 2);
}

static void a_key_may_first_come_late(void **state) {
    (void)state;
    DTF_AUTO_FREE dtf_text text = {0};
    for (int i = 0; i < DTF_SURVEYED_RECORDS; i++)
        dtf_text_printf(&text, "{'a':1,'list':null}\n");
    lines(text.chars);
    write_lines("u.jsonl", "{'a':1,'list':[1,2],'late':3}\n");
    assert_succeeds(datasets_try("{'path': '*.jsonl', 'columns': 'late', 'missing': 0}", DTF_INT32, 0));
    assert_settles("{'path': '*.jsonl', 'columns': 'list'}", SHAPE(DTF_UNKNOWN), "[2]");
    assert_succeeds(datasets_try("{'path': '*.jsonl', 'except': ['list', 'late']}", DTF_INT32, 0));
    assert_fails(datasets_try("{'path': '*.jsonl', 'except': 'list'}", DTF_INT32, 0), DTF_INVALID, "u.jsonl: line 1",
                 "the key \"late\"");
}

static void lists_and_vectors(void **state) {
    (void)state;
    lines("{'h':null}\n{'h':[1,2,3]}\n{'h':[]}\n{'h':NaN}\n{'h':4}\n");
    assert_reads(WITH("'max_length': 2"), DTF_INT32, DTF_UNKNOWN, 0, 0, 1, 2, 0, 0, 0, 0, 4, 0);
    assert_reads(WITH("'pad': 9, 'max_length': 1"), DTF_INT32, 1, 9, 1, 9, 9, 4);
    assert_fails(datasets_try("'t.jsonl'", DTF_INT32, 3), DTF_INVALID, "line 1: key \"h\"", "\"pad\"");

    lines("{'m':[[1,2],[3,4],[5,6]]}\n");
    assert_reads("'t.jsonl'", DTF_INT32, 6, 1, 2, 3, 4, 5, 6);
    assert_settles("'t.jsonl'", SHAPE(DTF_UNKNOWN, 2), "[3, 2]");
    assert_fails(datasets_try_shape("'t.jsonl'", SHAPE(2, 3)), DTF_INVALID, "shape [3, 2]");
    assert_fails(datasets_try_shape("'t.jsonl'", SHAPE(DTF_UNKNOWN, 3)), DTF_INVALID, "shape [3, 2]");
    assert_fails(datasets_try_shape("'t.jsonl'", SHAPE(DTF_UNKNOWN)), DTF_INVALID, "shape [3, 2]");
    lines("{'m':[[1,2],[3],[4,5,6]]}\n");
    assert_fails(datasets_try("'t.jsonl'", DTF_INT32, 6), DTF_INVALID, "differ in length");

    lines("{'u':[1,2],'v':[3]}\n");
    assert_reads("'t.jsonl'", DTF_INT32, 3, 1, 2, 3);
    lines("{'u':[1,2],'v':[3]}\n{'u':[1],'v':[2,3]}\n");
    assert_fails(datasets_try("'t.jsonl'", DTF_INT32, 3), DTF_INVALID, "line 2: key \"u\"", "an earlier record has 2");
}

static void numbers_beyond_json_stay_whole(void **state) {
    (void)state;
    const char *line = "{\"a\":[18446744073709551615,-9223372036854775808,123456789012345678901,-Infinity,"
                       "\"\\\"NaN\",0.12345678901234567890123]}";
    DTF_AUTO_FREE dtf_text scratch = {0};
    json_auto_t *record = NULL;
    assert_succeeds(dtf_json_line_parse(line, strlen(line), &scratch, &record));
    dtf_value values[6];
    for (size_t i = 0; i < DTF_COUNT(values); i++)
        assert_true(dtf_json_line_value(json_array_get(json_object_get(record, "a"), i), &values[i]));
    assert_true(values[0].kind == DTF_VALUE_UNSIGNED && values[0].integer == -1);
    assert_true(values[1].kind == DTF_VALUE_INTEGER && values[1].integer == INT64_MIN);
    assert_int_equal(values[2].kind, DTF_VALUE_CELL);
    assert_string_equal(values[2].text, "123456789012345678901");
    assert_true(values[3].real == -INFINITY);
    assert_string_equal(values[4].text, "\"NaN");
    assert_true(values[5].real == 0.12345678901234567890123);

    lines("{'id':18446744073709551615}\n{'id':'18446744073709551615'}\n");
    assert_reads(WITH("'keys': true"), DTF_INT64, 0, -1, -1);
    assert_fails(datasets_try("'t.jsonl'", DTF_INT64, 0), DTF_INVALID, "line 1", "\"keys\"");
}

static void other_json_is_refused_for_what_it_is(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"[{'a':1},{'a':2}]", "line 1: found a JSON array"},
        {"[\n{'a':1},\n{'a':2}\n]\n", "line 1: found a JSON array"},
        {"{\n  'a': 1\n}\n", "pretty-printed"},
        {"{'a':1}\n{'a':2", "line 2: the JSON object does not end"},
        {"{'a':1}{'a':2}\n", "more follows"},
        {"{'a':{'0':1,'1':2}}", "orient=\"records\""},
        {"{'a':1}\n7\n", "line 2: found no JSON object"},
        {"{'a':1,'a':2}\n", "duplicate"},
        {"{'a':None}\n", "bad JSON"},
        {"{'a':'12'}\n", "the text \"12\""},
        {"{'a':[[[[[[[[[1]]]]]]]]]}\n", "limit"},
        {"\n\n", "no examples"},
    };
    for (size_t i = 0; i < DTF_COUNT(cases); i++) {
        lines(cases[i][0]);
        assert_fails(datasets_try("'t.jsonl'", DTF_INT32, 0), DTF_INVALID, "t.jsonl", cases[i][1]);
    }
    DTF_AUTO_FREE char *commas =
        memset(dtf_calloc(DTF_MOST_JSON_LINE_VALUES + 2, 1), ',', DTF_MOST_JSON_LINE_VALUES + 1);
    commas[0] = '{';
    lines(commas);
    assert_fails(datasets_try("'t.jsonl'", DTF_INT32, 0), DTF_INVALID, "limit of 4194304 values");
}

static void threads_change_nothing(void **state) {
    (void)state;
    enum { RECORDS = 40000 };
    DTF_AUTO_FREE dtf_text text = {0};
    DTF_AUTO_FREE int32_t *got = DTF_NEW_ARRAY(int32_t, RECORDS);
    for (int i = 0; i < RECORDS; i++)
        dtf_text_printf(&text, "{'note':'%*s','a':%d}\n", i == 500 || i == RECORDS / 2 ? 1500000 : i % 40, "", i);
    lines(text.chars);
    dtf_pool *pool = dtf_pool_new(2);
    dtf_data_options options = {.cache_dir = "cache", .team = {pool, 3}};
    const column_case column = {WITH("'columns': 'a'"), DTF_INT32, 0};
    dtf_dataset *dataset;
    assert_succeeds(datasets_open(&column, 1, &options, &dataset));
    assert_int_equal(dtf_dataset_size(dataset), RECORDS);
    gather_examples(dataset, 0, (dtf_order){0}, 0, RECORDS, got);
    dtf_dataset_close(dataset);
    for (int i = 0; i < RECORDS; i++)
        assert_int_equal(got[i], i);
    dtf_text_printf(&text, "\n{'a':}\n");
    lines(text.chars);
    assert_fails(datasets_open(&column, 1, &options, &dataset), DTF_INVALID, "line 40002:");
    dtf_pool_free(pool);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(every_form_reads_as_the_clean_file),
        SCRATCH_TEST(nulls_and_absent_keys_are_missing),
        SCRATCH_TEST(a_key_may_first_come_late),
        SCRATCH_TEST(lists_and_vectors),
        SCRATCH_TEST(numbers_beyond_json_stay_whole),
        SCRATCH_TEST(other_json_is_refused_for_what_it_is),
        SCRATCH_TEST(threads_change_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
