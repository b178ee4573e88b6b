// The numbers that values of every kind become.
#include <math.h>
#include <string.h>

#include "data/coder.h"
#include "support/datasets.h"

#define CELL(literal) ((dtf_value){.kind = DTF_VALUE_CELL, .text = (literal), .length = strlen(literal)})
#define TEXT(literal) ((dtf_value){.kind = DTF_VALUE_TEXT, .text = (literal), .length = strlen(literal)})
#define WHOLE(type, number) ((dtf_value){.kind = DTF_VALUE_##type, .integer = (number)})
#define REAL(type, number) ((dtf_value){.kind = DTF_VALUE_##type, .real = (number)})

typedef struct {
    dtf_column column;
    dtf_coders coders;
    dtf_coded coded;
} bench;

static void free_bench(bench *on) {
    dtf_coded_free(&on->coded);
    dtf_coders_free(&on->coders);
    json_decref(on->column.options);
}

static void set_up(bench *on, const char *options, dtf_dtype dtype) {
    DTF_AUTO_FREE char *source = dtf_format("{'path': 't'%s%s}", *options ? ", " : "", options);
    *on = (bench){.column = {.placeholder = "a",
                             .options = datasets_json(source),
                             .spec.dtype = dtype,
                             .width = 1,
                             .format = DTF_DATA_PARQUET,
                             .stored = dtf_number_type_of(dtype)}};
    assert_succeeds(dtf_source_parse(on->column.options, &on->column.source));
    assert_succeeds(dtf_coders_init(&(dtf_decoding){.columns = &(dtf_column *){&on->column}, .count = 1}, &on->coders));
}

static dtf_status try_value(const char *options, dtf_dtype dtype, dtf_value value) {
    DTF_CLEANUP(free_bench) bench on;
    set_up(&on, options, dtype);
    return dtf_coder_add(on.coders.items, 0, value, &on.coded);
}

// The fast path must agree wherever it answers.
static int64_t code(const char *options, dtf_value value) {
    DTF_CLEANUP(free_bench) bench on;
    set_up(&on, options, DTF_INT64);
    const dtf_coder *coder = on.coders.items;
    assert_succeeds(dtf_coder_add(coder, 0, value, &on.coded));
    assert_int_equal(on.coded.bytes.count, coder->size);
    char fast[8];
    if (value.kind >= DTF_VALUE_TEXT && dtf_coder_put_plain_text(coder, 0, value.text, value.length, fast))
        assert_memory_equal(fast, on.coded.bytes.items, coder->size);
    int64_t number;
    dtf_numbers_convert(coder->stored, on.coded.bytes.items, 1, DTF_INT64, &number);
    return number;
}

#define KEYS "'keys': true"
#define BUCKETS "'hash_buckets': 1000000007"

static void assert_spelt(dtf_value value, const char *text) {
    DTF_AUTO_FREE char *placed = dtf_format("0:%s", text);
    DTF_AUTO_FREE char *classes = dtf_format("'classes': ['other', '%s']", text);
    if (code(BUCKETS, value) != (int64_t)(dtf_hash_bytes(placed, strlen(placed)) % 1000000007))
        fail_msg("a value is not hashed as \"%s\"", text);
    assert_int_equal(code(KEYS, value), code(KEYS ", 'verbatim': true", TEXT(text)));
    assert_int_equal(code(classes, value), 1);
}

static void one_value_has_one_code(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"1005", "1005"},
        {"1005.0", "1005"},
        {"1005.00", "1005"},
        {"1.005000000000000000e+03", "1005"},
        {"1e+05", "100000"},
        {"-7.0", "-7"},
        {"-0.0", "0"},
        {"2.50", "2.5"},
        {"0.10", "0.1"},
        {"1.000000000000000056e-01", "0.1"},
        {"1e-05", "0.00001"},
        {"True", "true"},
        {"FALSE", "false"},
        {"Zu\u0308rich", "Z\u00fcrich"},
        {"\u1112\u1161\u11ab", "\ud55c"},
        {"2024-02-01 00:00:00", "2024-02-01"},
        {"2024-02-01T04:04:05.250+01:00", "2024-02-01 03:04:05.25"},
    };
    for (size_t i = 0; i < DTF_COUNT(cases); i++) {
        assert_spelt(CELL(cases[i][0]), cases[i][1]);
        assert_spelt(TEXT(cases[i][0]), cases[i][1]);
    }
    assert_spelt(CELL("1005,0"), "1005");
    assert_spelt(CELL("1,234,567"), "1234567");
    assert_spelt(WHOLE(INTEGER, INT64_MIN), "-9223372036854775808");
    assert_spelt(WHOLE(UNSIGNED, -1), "18446744073709551615");
    assert_spelt(WHOLE(BOOL, 1), "true");
    assert_spelt(WHOLE(DATE, 19754), "2024-02-01");
    assert_spelt(WHOLE(TIME, -500000), "1969-12-31 23:59:59.5");
    assert_spelt(REAL(DOUBLE, 1005), "1005");
    assert_spelt(REAL(DOUBLE, 0.1 + 0.2), "0.30000000000000004");
    assert_spelt(REAL(FLOAT, 0.1F), "0.1");
    assert_int_equal(code(KEYS ", 'decimal': ','", CELL("12.000")), 12000);
}

static void texts_that_only_look_like_numbers_stay(void **state) {
    (void)state;
    static const char *const texts[] = {"007",   "007.0", "1e10", "68fd1e64", "+44",   "192.168.100.200",
                                        "1.2.3", "5%",    "1-2",  "1,5",      "Trues", "-99999999999999999999"};
    for (size_t i = 0; i < DTF_COUNT(texts); i++)
        assert_spelt(CELL(texts[i]), texts[i]);
    assert_int_not_equal(code(KEYS ", 'verbatim': true", CELL("3.10")), code(KEYS ", 'verbatim': true", CELL("3.1")));
    assert_int_equal(code("'classes': ['1', '1.0']", CELL("1.0")), 1);
    assert_int_equal(code("'classes': [3, 7]", CELL("007")), 1);
}

static void a_key_is_the_integer_or_the_hash(void **state) {
    (void)state;
    assert_int_equal(code(KEYS, CELL("-12")), -12);
    assert_int_equal(code(KEYS, REAL(DOUBLE, 1005)), 1005);
    assert_int_equal(code(KEYS, CELL("10000169349117863715")), (int64_t)10000169349117863715U);
    assert_int_equal(code(KEYS, CELL("a")), (int64_t)0xaf63dc4c8601ec8cU);
    assert_int_equal(code(KEYS, CELL("18446744073709551616")), (int64_t)dtf_hash_bytes("18446744073709551616", 20));
    assert_int_equal(code(KEYS ", 'missing': -1", CELL("NA")), -1);
    assert_int_equal(code(KEYS ", 'missing': -1", REAL(DOUBLE, NAN)), -1);
    assert_int_equal(code(KEYS ", 'missing': -1", TEXT("NA")), -1);
    assert_int_equal(code(KEYS ", 'missing': -1, 'verbatim': true", TEXT("NA")), code(KEYS, CELL("NA")));
    assert_int_equal(code(KEYS ", 'verbatim': true", TEXT(" a")), (int64_t)dtf_hash_bytes(" a", 2));
}

static void an_id_that_has_lost_digits_is_refused(void **state) {
    (void)state;
    static const char *const cells[] = {"1.23457E+11", "1e+16", "9007199254740993.0", "1.0000169349117863e+19"};
    for (size_t i = 0; i < DTF_COUNT(cells); i++)
        assert_fails(try_value(KEYS, DTF_INT64, CELL(cells[i])), DTF_INVALID, "lost its last digits");
    assert_fails(try_value(KEYS, DTF_INT64, REAL(DOUBLE, 0x1p53)), DTF_INVALID, "float64");
    assert_fails(try_value(BUCKETS, DTF_INT64, REAL(FLOAT, 0x1p24)), DTF_INVALID, "float32");
}

static void a_model_of_the_first_release_refuses_a_new_hash(void **state) {
    (void)state;
    assert_int_equal(code(BUCKETS ", '_first_release': true", CELL("10.5")), code(BUCKETS, CELL("10.5")));
    assert_fails(try_value(BUCKETS ", '_first_release': true", DTF_INT64, CELL("1005.0")), DTF_INVALID, "verbatim");
    assert_fails(try_value(BUCKETS ", '_first_release': true", DTF_INT64, TEXT("u\u0308")), DTF_INVALID, "accents");
}

// The seconds are those of Python's datetime.
static void dates_are_seconds_since_1970(void **state) {
    (void)state;
    static const struct {
        const char *text;
        int64_t seconds;
    } cases[] = {
        {"2024-02-01", 1706745600},
        {"2024/2/1", 1706745600},
        {"01.02.2024", 1706745600},
        {"1 Feb 2024", 1706745600},
        {"01-FEB-2024", 1706745600},
        {"Thursday, February 1, 2024", 1706745600},
        {"2024-02-01T03:04:05Z", 1706756645},
        {"2024-02-01 04:04:05+01:00", 1706756645},
        {"2024-01-31 21:34:05.000 -0530", 1706756645},
        {"2024-02-01 03:04:05 UTC", 1706756645},
        {"2/13/2024 3:04 PM", 1707836640},
        {"13/2/2024 12:00 am", 1707782400},
        {"2000-02-29", 951782400},
        {"1900-03-01", -2203891200},
        {"03:04:05", 11045},
    };
    for (size_t i = 0; i < DTF_COUNT(cases); i++) {
        if (code("", CELL(cases[i].text)) != cases[i].seconds)
            fail_msg("%s is %lld", cases[i].text, (long long)code("", CELL(cases[i].text)));
        assert_int_equal(code("", TEXT(cases[i].text)), cases[i].seconds);
    }
    assert_int_equal(code("'dates': 'day_first'", CELL("01/02/2024")), 1706745600);
    assert_int_equal(code("'dates': 'month_first'", CELL("02/01/2024")), 1706745600);
    assert_int_equal(code("", WHOLE(DATE, 19754)), 1706745600);
    assert_int_equal(code("'round': true", WHOLE(TIME, -1)), -1);
    assert_int_equal(code("'missing': 7", CELL("NaT")), 7);
}

static void a_date_that_is_in_doubt_is_refused(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"01/02/2024", "\"dates\""},
        {"1/2/24", "century"},
        {"2023-02-29", "exists"},
        {"2024-02-01 25:00", "exists"},
        {"2024-02-01 03:04 CST", "offset"},
        {"2024-02-01 03:04:05.5", "whole seconds"},
        {"2024-02-01x", "expected a number"},
        {"12:30", "expected a number"},
    };
    for (size_t i = 0; i < DTF_COUNT(cases); i++)
        assert_fails(try_value("", DTF_INT64, CELL(cases[i][0])), DTF_INVALID, cases[i][1]);
    assert_fails(try_value("'dates': 'month_first'", DTF_INT64, CELL("13/02/2024")), DTF_INVALID, "order");
    assert_fails(try_value("", DTF_FLOAT32, CELL("2024-02-01 03:04:05")), DTF_INVALID, "float32 would move");
    assert_fails(try_value("", DTF_INT32, CELL("2040-01-01")), DTF_INVALID, "do not fit int32");
    assert_fails(try_value("", DTF_INT64, TEXT("12")), DTF_INVALID, "the text \"12\"");
    assert_succeeds(try_value("", DTF_FLOAT32, CELL("2024-02-01")));
}

static void assert_splits(const char *options, dtf_value value, const int64_t *expected, size_t count) {
    DTF_CLEANUP(free_bench) bench on;
    set_up(&on, options, DTF_INT64);
    assert_succeeds(dtf_coder_add(on.coders.items, 0, value, &on.coded));
    assert_int_equal(on.coded.bytes.count, count * sizeof *expected);
    if (count)
        assert_memory_equal(on.coded.bytes.items, expected, count * sizeof *expected);
}

static void a_cell_is_split_into_items(void **state) {
    (void)state;
    assert_splits(KEYS ", 'split': '|'", CELL("3| 4.0 ||5|"), (int64_t[]){3, 4, 5}, 3);
    assert_splits("'split': '::', 'missing': 9", TEXT("3::::5::"), (int64_t[]){3, 9, 5}, 3);
    assert_splits("'split': ' '", CELL("3  4\n5"), (int64_t[]){3, 4, 5}, 3);
    assert_splits("'split': '|'", REAL(DOUBLE, 3), (int64_t[]){3}, 1);
    assert_splits("'split': '|'", CELL("NA"), NULL, 0);
    assert_splits(KEYS ", 'split': '|', 'missing': 9", CELL(""), NULL, 0);
    assert_splits(KEYS ", 'split': '|'", (dtf_value){.kind = DTF_VALUE_NULL}, NULL, 0);
    assert_fails(try_value(KEYS ", 'split': ','", DTF_INT64, CELL("['a', 'b']")), DTF_INVALID, "brackets");
}

static void a_run_of_numbers_is_coded_as_each_would_be(void **state) {
    (void)state;
    static const double numbers[] = {1, NAN, 1005};
    static const char *const options[] = {"'missing': 5", KEYS ", 'missing': 5", BUCKETS ", 'missing': 5"};
    for (size_t i = 0; i < DTF_COUNT(options); i++) {
        DTF_CLEANUP(free_bench) bench on;
        set_up(&on, options[i], i ? DTF_INT64 : DTF_FLOAT32);
        int64_t bad;
        assert_succeeds(dtf_coder_add_numbers(on.coders.items, 0, DTF_NUMBER_F64, numbers, 3, &on.coded, &bad));
        size_t bytes = on.coded.bytes.count;
        for (size_t j = 0; j < DTF_COUNT(numbers); j++)
            assert_succeeds(dtf_coder_add(on.coders.items, 0, REAL(DOUBLE, numbers[j]), &on.coded));
        assert_int_equal(on.coded.bytes.count, 2 * bytes);
        assert_memory_equal(on.coded.bytes.items, on.coded.bytes.items + bytes, bytes);
        assert_int_equal(on.coded.missing, 2);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_value_has_one_code),
        cmocka_unit_test(texts_that_only_look_like_numbers_stay),
        cmocka_unit_test(a_key_is_the_integer_or_the_hash),
        cmocka_unit_test(an_id_that_has_lost_digits_is_refused),
        cmocka_unit_test(a_model_of_the_first_release_refuses_a_new_hash),
        cmocka_unit_test(dates_are_seconds_since_1970),
        cmocka_unit_test(a_date_that_is_in_doubt_is_refused),
        cmocka_unit_test(a_cell_is_split_into_items),
        cmocka_unit_test(a_run_of_numbers_is_coded_as_each_would_be),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
