#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "client/carried_type.h"
#include "client/prediction_file.h"
#include "support/datasets.h"

#define INTEGER(value) ((dtf_value){DTF_VALUE_INTEGER, .integer = (value)})
#define DOUBLE(value) ((dtf_value){DTF_VALUE_DOUBLE, .real = (value)})
#define TEXT(literal) ((dtf_value){DTF_VALUE_TEXT, .text = (literal), .length = sizeof(literal) - 1})
#define VALUES(...) (const dtf_value[]){__VA_ARGS__}, sizeof((const dtf_value[]){__VA_ARGS__}) / sizeof(dtf_value)

static const dtf_value null = {.kind = DTF_VALUE_NULL}, largest = {DTF_VALUE_UNSIGNED, .integer = -1};

// A row at a time.
static dtf_status write_tensor(const char *path, dtf_predicted_tensor tensor, const char *rows) {
    dtf_prediction_file *file;
    DTF_TRY(dtf_prediction_file_create(path, &tensor, 1, &file));
    dtf_status status = DTF_OK;
    for (int64_t row = 0; !status && row < dtf_spec_rows(&tensor.spec); row++)
        status = dtf_prediction_file_append(file, rows + row * dtf_spec_row_bytes(&tensor.spec), 1);
    if (!status)
        return dtf_prediction_file_finish(file);
    dtf_prediction_file_abandon(file);
    return status;
}

static void assert_holds(const char *path, const char *expected) {
    DTF_AUTO_FREE dtf_text text = {0};
    assert_succeeds(dtf_read_file(path, 1000, &text));
    assert_string_equal(text.chars, expected);
}

static void assert_writes(const char *path, dtf_spec spec, const char *classes, const void *rows,
                          const char *expected) {
    json_auto_t *names = classes ? datasets_json(classes) : NULL;
    assert_succeeds(write_tensor(path, (dtf_predicted_tensor){"y", spec, .classes = names}, rows));
    assert_holds(path, expected);
}

static dtf_status write_carried(const char *path, const dtf_value *values, size_t count) {
    enum { ROOM = 32 };
    DTF_CLEANUP(dtf_coded_free) dtf_coded coded = {0};
    for (size_t i = 0; i < count; i++) {
        assert_succeeds(dtf_carry_add(values[i], &coded));
        size_t padding = (i + 1) * ROOM - coded.bytes.count;
        memset(dtf_coded_extend(&coded, padding), 0, padding);
    }
    json_auto_t *names = datasets_json("['id']");
    dtf_spec spec = {.dtype = DTF_UINT8, .shape = {3, {(int64_t)count, 1, ROOM}}};
    return write_tensor(path, (dtf_predicted_tensor){"", spec, .carried = names}, coded.bytes.items);
}

static void csv_is_safe_for_spreadsheets(void **state) {
    (void)state;
    const float reals[] = {0.1F, -2, 16777216, NAN};
    assert_writes("y.csv", (dtf_spec){.shape = {2, {2, 2}}}, NULL, reals, "y_0,y_1\n0.1,-2\n16777216,NaN\n");
    assert_writes("y.csv", (dtf_spec){.shape = {2, {1, 2}}}, "['é', 3]", reals, "\ufeffé,3\n0.1,-2\n");
    assert_writes("y.csv", (dtf_spec){.dtype = DTF_INT64, .shape = {1, {7}}}, "['=1+1', '-1', 'a,\\'b', '', ' @x']",
                  (int64_t[]){0, 1, 2, 3, 4, 5, -1}, "y\n'=1+1\n-1\n\"a,\"\"b\"\n\"\"\n\"' @x\"\n5\n-1\n");
    assert_writes("y.csv", (dtf_spec){.dtype = DTF_STRING, .text_width = 3, .shape = {1, {2}}}, NULL, "+a\0xyz",
                  "y\n'+a\nxyz\n");
}

static void json_lines_keep_shapes_and_types(void **state) {
    (void)state;
    const float reals[] = {0.1F, -2, -INFINITY, NAN};
    assert_writes("y.jsonl", (dtf_spec){.shape = {1, {2}}}, NULL, reals, "{\"y\":0.1}\n{\"y\":-2.0}\n");
    assert_writes("y.jsonl", (dtf_spec){.shape = {3, {1, 2, 2}}}, NULL, reals, "{\"y\":[[0.1,-2.0],[-1e999,null]]}\n");
    assert_writes("y.jsonl", (dtf_spec){.dtype = DTF_INT64, .shape = {2, {1, 3}}}, "['=\\'', 7]",
                  (int64_t[]){0, 1, INT64_MAX}, "{\"y\":[\"=\\\"\",7,9223372036854775807]}\n");
    assert_writes("y.jsonl", (dtf_spec){.dtype = DTF_BOOL, .shape = {2, {1, 2}}}, NULL, "\1", "{\"y\":[true,false]}\n");
}

static void carried_values_stay_as_they_are(void **state) {
    (void)state;
    const dtf_value values[] = {TEXT("007"),
                                TEXT("=A1"),
                                null,
                                largest,
                                DOUBLE(0.1 + 0.2),
                                {DTF_VALUE_FLOAT, .real = 0.1F},
                                {DTF_VALUE_BOOL, .integer = 1},
                                {DTF_VALUE_DATE, .integer = 19782},
                                {DTF_VALUE_TIME, .integer = -1},
                                {DTF_VALUE_TIME, .integer = 0}};
    assert_succeeds(write_carried("id.csv", values, DTF_COUNT(values)));
    assert_holds("id.csv", "id\n007\n'=A1\n\n18446744073709551615\n0.30000000000000004\n0.1\ntrue\n2024-02-29\n"
                           "1969-12-31 23:59:59.999999\n1970-01-01 00:00:00\n");
    assert_succeeds(write_carried("id.jsonl", values, 4));
    assert_holds("id.jsonl", "{\"id\":\"007\"}\n{\"id\":\"=A1\"}\n{\"id\":null}\n{\"id\":18446744073709551615}\n");

    assert_fails(write_carried("bytes.csv", VALUES(TEXT("a"), TEXT("\xff"))), DTF_INVALID, "--carry id: example 1",
                 ".parquet");
    assert_int_not_equal(access("bytes.csv", F_OK), 0);
    assert_succeeds(write_carried("bytes.parquet", VALUES(TEXT("a"), TEXT("\xff"))));
}

static void damaged_bytes_are_no_value(void **state) {
    (void)state;
    DTF_CLEANUP(dtf_coded_free) dtf_coded coded = {0};
    dtf_carried read;
    assert_succeeds(dtf_carry_add_typed(INTEGER(-5), DTF_PARQUET_AS_INT32, &coded));
    assert_true(dtf_carry_read(coded.bytes.items, coded.bytes.count, &read));
    assert_true(read.typed && read.type == DTF_PARQUET_AS_INT32 && read.value.integer == -5);
    for (size_t length = 0; length < coded.bytes.count; length++)
        assert_false(dtf_carry_read(coded.bytes.items, length, &read));
    assert_false(dtf_carry_read((const char[16]){0}, 16, &read));
    assert_fails(dtf_carry_add((dtf_value){DTF_VALUE_TEXT, .text = "", .length = DTF_LONGEST_CARRIED + 1}, &coded),
                 DTF_INVALID, "at most 65535");
}

static dtf_parquet_field_type type_of(const dtf_value *values, size_t count) {
    dtf_carried_survey survey = {0};
    for (size_t i = 0; i < count; i++)
        dtf_carried_survey_add(&survey, &(dtf_carried){.value = values[i]});
    return dtf_carried_type(&survey);
}

static void a_carried_column_takes_a_type_that_changes_no_value(void **state) {
    (void)state;
    assert_int_equal(type_of(VALUES(null, INTEGER(-1))), DTF_PARQUET_AS_INT64);
    assert_int_equal(type_of(VALUES(INTEGER(1), largest)), DTF_PARQUET_AS_UINT64);
    assert_int_equal(type_of(VALUES(INTEGER(-1), largest)), DTF_PARQUET_AS_TEXT);
    assert_int_equal(type_of(VALUES(INTEGER(1), DOUBLE(2.5))), DTF_PARQUET_AS_DOUBLE);
    assert_int_equal(type_of(VALUES(INTEGER((1LL << 53) + 1), DOUBLE(2.5))), DTF_PARQUET_AS_TEXT);
    assert_int_equal(type_of(VALUES(INTEGER(1), TEXT("a"))), DTF_PARQUET_AS_TEXT);
    assert_int_equal(type_of(VALUES(TEXT("a"), TEXT("\xff"))), DTF_PARQUET_AS_BYTES);

    dtf_carried_survey survey = {0};
    dtf_carried_survey_add(&survey, &(dtf_carried){null, true, DTF_PARQUET_AS_INT32});
    assert_int_equal(dtf_carried_type(&survey), DTF_PARQUET_AS_INT32);
    dtf_carried_survey_add(&survey, &(dtf_carried){INTEGER(1), true, DTF_PARQUET_AS_INT64});
    dtf_carried_survey_add(&survey, &(dtf_carried){INTEGER(1), true, DTF_PARQUET_AS_INT32});
    assert_int_equal(dtf_carried_type(&survey), DTF_PARQUET_AS_INT64);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(csv_is_safe_for_spreadsheets),
        SCRATCH_TEST(json_lines_keep_shapes_and_types),
        SCRATCH_TEST(carried_values_stay_as_they_are),
        cmocka_unit_test(damaged_bytes_are_no_value),
        cmocka_unit_test(a_carried_column_takes_a_type_that_changes_no_value),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
