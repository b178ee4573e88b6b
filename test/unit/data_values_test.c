// What a data set knows of its values: bounds, culprits and fingerprints.
#include <math.h>
#include <string.h>
#include <xxhash.h>

#include "base/memory.h"
#include "support/datasets.h"

#define WRITE(path, literal) scratch_write(path, literal, sizeof(literal) - 1)

static dtf_status open_json(const char *requests, dtf_dataset **out) {
    json_auto_t *json = datasets_json(requests);
    return dtf_dataset_open_json(json, &(dtf_data_options){.cache_dir = "cache"}, out);
}

static dtf_status try_json(const char *requests) {
    dtf_dataset *dataset = NULL;
    dtf_status status = open_json(requests, &dataset);
    dtf_dataset_close(dataset);
    return status;
}

static dtf_status try_bound(const char *source, const char *dtype, int most, bool truncated) {
    DTF_AUTO_FREE char *text = dtf_format("[{'placeholder': 'y', 'source': %s, 'spec': {'dtype': '%s', 'shape': []},"
                                          " 'bound': {'node': 'loss', 'most': %d, 'truncated': %s}}]",
                                          source, dtype, most, truncated ? "true" : "false");
    return try_json(text);
}

static void write_reals(const char *path, const float *values, size_t count) {
    DTF_AUTO_FREE char *header = dtf_format("{'descr': '<f4', 'fortran_order': False, 'shape': (%zu,)}", count);
    datasets_write_npy(path, header, values, count * sizeof *values);
}

#define WRITE_REALS(path, ...) \
    write_reals(path, (const float[]){__VA_ARGS__}, sizeof((const float[]){__VA_ARGS__}) / sizeof(float))

static void requests_are_read_strictly(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"{}", "no placeholder"},
        {"[3]", "column 0: expected an object"},
        {"[{'source': 'y', 'spec': {'dtype': 'bool', 'shape': []}}]", "\"placeholder\" is missing"},
        {"[{'placeholder': 'y', 'source': 'y', 'spec': {'shape': []}}]", "\"dtype\" is missing"},
        {"[{'placeholder': 'y', 'source': 'y', 'spec': {'dtype': 'bool', 'shape': []}, 'bounds': 1}]", "unknown key"},
        {"[{'placeholder': 'y', 'source': 'y', 'spec': {'dtype': 'bool', 'shape': []}, 'bound': {'node': 'n'}}]",
         "\"most\" is missing"},
    };
    for (size_t i = 0; i < DTF_COUNT(cases); i++)
        assert_fails(try_json(cases[i][0]), DTF_INVALID, cases[i][1]);
}

static void a_value_outside_its_bound_is_found(void **state) {
    (void)state;
    WRITE_REALS("good.npy", 0, 1, 0.5F, -0.0F);
    assert_succeeds(try_bound("'good.npy'", "float32", 1, false));
    static const struct {
        float value;
        const char *text;
    } cases[] = {{-1, "-1"},   {2, "2"},      {1.0000001F, "1.0000001"}, {-0.1F, "-0.1"},
                 {NAN, "NaN"}, {-NAN, "NaN"}, {-INFINITY, "-inf"},       {1e30F, "1e+30"}};
    for (size_t i = 0; i < DTF_COUNT(cases); i++) {
        WRITE_REALS("bad.npy", 1, 0, cases[i].value, 1);
        DTF_AUTO_FREE char *expected = dtf_format(
            "bad.npy: example 2 has the value %s for \"y\", but node \"loss\" needs one from 0 to 1", cases[i].text);
        for (int cached = 0; cached < 2; cached++)
            assert_fails(try_bound("['good.npy', 'bad.npy']", "float32", 1, false), DTF_INVALID, expected);
    }
    WRITE_REALS("cut.npy", -0.5F, 9.5F);
    assert_succeeds(try_bound("'cut.npy'", "float32", 9, true));
    assert_fails(try_bound("'cut.npy'", "float32", 8, true), DTF_INVALID, "example 1 has the value 9.5");
    WRITE("y.csv", "1\n0\n9007199254740993\n-1\n");
    assert_fails(try_bound("'y.csv'", "int64", 1, false), DTF_INVALID, "example 2 has the value 9007199254740993");
}

static void bytes_that_no_example_has_do_not_count(void **state) {
    (void)state;
    WRITE("a.bin", "\1\0\1\xff");
    WRITE("b.bin", "\1\0\1");
    uint64_t fingerprints[2];
    for (int i = 0; i < 2; i++) {
        DTF_AUTO_FREE char *text =
            dtf_format("[{'placeholder': 'y', 'source': '%c.bin', 'spec': {'dtype': 'int32', 'shape': [3]},"
                       " 'bound': {'node': 'loss', 'most': 1, 'truncated': false}}]",
                       'a' + i);
        dtf_dataset *dataset;
        assert_succeeds(open_json(text, &dataset));
        fingerprints[i] = dtf_dataset_fingerprint(dataset);
        dtf_dataset_close(dataset);
    }
    assert_int_equal(fingerprints[0], fingerprints[1]);
}

static void assert_explains(const dtf_dataset *dataset, dtf_order order, int64_t first, int64_t count,
                            const char *expected) {
    DTF_AUTO_FREE char *found = dtf_dataset_explain(dataset, order, first, count);
    assert_string_equal(found ? found : "nothing", expected);
}

static void a_value_that_spoils_a_loss_is_explained(void **state) {
    (void)state;
    WRITE_REALS("1.npy", 1, 1.8e19F, -2e19F, 3e25F);
    WRITE_REALS("2.npy", 4, 5);
    WRITE_REALS("z.npy", 0, 0, 0, 0, -INFINITY, NAN);
    column_case columns[] = {{"['1.npy', '2.npy']", DTF_FLOAT32, 0}, {"'z.npy'", DTF_FLOAT32, 0}};
    dtf_dataset *dataset;
    assert_succeeds(datasets_open(columns, 2, NULL, &dataset));
    dtf_order plain = {0}, shuffled = {true, 5};
    assert_explains(dataset, plain, 0, 2, "nothing");
    assert_explains(dataset, plain, 6, 3, "1.npy: example 2 has the value -2e+19 for \"a\"");
    assert_explains(dataset, plain, 0, 4, "1.npy: example 3 has the value 3e+25 for \"a\"");
    assert_explains(dataset, plain, 0, INT64_MAX, "z.npy: example 4 has the value -inf for \"b\"");
    for (int64_t position = 0, example; position < 18; position++) {
        dtf_order_examples(shuffled, 6, position, 1, &example);
        if (example == 5 || example == 0)
            assert_explains(dataset, shuffled, position, 1,
                            example ? "z.npy: example 5 has the value NaN for \"b\"" : "nothing");
    }
    dtf_dataset_close(dataset);
}

static uint64_t fingerprint_of(const char *source, dtf_dtype dtype, int64_t width) {
    dtf_dataset *dataset;
    assert_succeeds(datasets_open(&(column_case){source, dtype, width}, 1, NULL, &dataset));
    uint64_t fingerprint = dtf_dataset_column_fingerprint(dataset, 0);
    dtf_dataset_close(dataset);
    return fingerprint;
}

// Released checkpoints hold such values. If this fails, mend the code.
static void fingerprints_never_change(void **state) {
    (void)state;
    WRITE("t.csv", "p,q,r,s\n0.5,-2,7,300\n1.5,4,9,-1\n");
    column_case columns[] = {{"{'path': 't.csv', 'columns': ['p', 'q']}", DTF_FLOAT32, 2},
                             {"{'path': 't.csv', 'columns': 'r'}", DTF_FLOAT32, 0},
                             {"{'path': 't.csv', 'columns': 's'}", DTF_INT32, 0}};
    dtf_dataset *dataset;
    assert_succeeds(datasets_open(columns, 3, NULL, &dataset));
    assert_int_equal(dtf_dataset_column_fingerprint(dataset, 0), 0x5c235c4484a2534b);
    assert_int_equal(dtf_dataset_column_fingerprint(dataset, 1), 0xe1ff3fccd7c9374a);
    assert_int_equal(dtf_dataset_column_fingerprint(dataset, 2), 0x4c2b485e2a0dc34a);
    assert_int_equal(dtf_dataset_fingerprint(dataset), 0x6e728ada09eb5551);
    dtf_dataset_close(dataset);
}

static void a_fingerprint_follows_the_values_alone(void **state) {
    (void)state;
    enum { BLOCK = 16384, COUNT = 40000, FIRST_SHARD = 1001 };
    static float reals[COUNT];
    static int16_t shorts[COUNT];
    static uint8_t bytes[BLOCK];
    DTF_AUTO_FREE dtf_text table = {0};
    for (int i = 0; i < COUNT; i++) {
        reals[i] = shorts[i] = (int16_t)(i < BLOCK ? bytes[i] = (uint8_t)(i % 251) : i % 999);
        dtf_text_printf(&table, "%d\n", shorts[i]);
    }
    // As dtf-data(5) says.
    uint64_t expected = XXH3_64bits_withSeed(bytes, BLOCK, 0);
    expected = XXH3_64bits_withSeed(reals + BLOCK, sizeof *reals * BLOCK, expected);
    expected = XXH3_64bits_withSeed(reals + (size_t)2 * BLOCK, sizeof *reals * (COUNT - 2 * BLOCK), expected);
    expected = XXH3_64bits_withSeed((int64_t[]){COUNT, 1, 1}, 3 * sizeof(int64_t), expected);

    write_reals("reals.npy", reals, COUNT);
    datasets_write_npy("shorts.npy", "{'descr': '<i2', 'fortran_order': False, 'shape': (40000,)}", shorts,
                       sizeof shorts);
    scratch_gzip("shorts.npy");
    scratch_write("table.csv", table.chars, table.length);
    datasets_write_npy("part-0", "{'descr': '|u1', 'fortran_order': False, 'shape': (1001,)}", bytes, FIRST_SHARD);
    write_reals("part-1", reals + FIRST_SHARD, COUNT - FIRST_SHARD);
    static const char *const sources[] = {"'reals.npy'", "'shorts.npy'", "'table.csv'", "'part-*'"};
    uint64_t of_integers = fingerprint_of("'reals.npy'", DTF_INT64, 0);
    for (size_t i = 0; i < DTF_COUNT(sources); i++) {
        for (int cached = 0; cached < 2; cached++)
            assert_int_equal(fingerprint_of(sources[i], DTF_FLOAT32, 0), expected);
        assert_int_equal(fingerprint_of(sources[i], DTF_INT32, 0), of_integers);
    }

    for (int place = 0; place < COUNT; place += BLOCK) {
        float kept = reals[place];
        reals[place] = reals[place + 1], reals[place + 1] = kept;
        write_reals("reals.npy", reals, COUNT);
        assert_int_not_equal(fingerprint_of("'reals.npy'", DTF_FLOAT32, 0), expected);
        reals[place + 1] = reals[place], reals[place] = kept + 0.25F;
        write_reals("reals.npy", reals, COUNT);
        assert_int_not_equal(fingerprint_of("'reals.npy'", DTF_FLOAT32, 0), expected);
        reals[place] = kept;
    }
}

static uint64_t fingerprint_of_pair(const char *first, const char *its_file, const char *second, const char *file) {
    DTF_AUTO_FREE char *text =
        dtf_format("[{'placeholder': '%s', 'source': '%s', 'spec': {'dtype': 'float32', 'shape': []}},"
                   " {'placeholder': '%s', 'source': '%s', 'spec': {'dtype': 'float32', 'shape': []}}]",
                   first, its_file, second, file);
    dtf_dataset *dataset;
    assert_succeeds(open_json(text, &dataset));
    uint64_t fingerprint = dtf_dataset_fingerprint(dataset);
    dtf_dataset_close(dataset);
    return fingerprint;
}

static void placeholders_may_change_places_but_not_data(void **state) {
    (void)state;
    WRITE_REALS("u.npy", 1, 2);
    WRITE_REALS("i.npy", 3, 4);
    uint64_t usual = fingerprint_of_pair("u", "u.npy", "i", "i.npy");
    assert_int_equal(fingerprint_of_pair("i", "i.npy", "u", "u.npy"), usual);
    assert_int_not_equal(fingerprint_of_pair("u", "i.npy", "i", "u.npy"), usual);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(requests_are_read_strictly),
        SCRATCH_TEST(a_value_outside_its_bound_is_found),
        SCRATCH_TEST(bytes_that_no_example_has_do_not_count),
        SCRATCH_TEST(a_value_that_spoils_a_loss_is_explained),
        SCRATCH_TEST(fingerprints_never_change),
        SCRATCH_TEST(a_fingerprint_follows_the_values_alone),
        SCRATCH_TEST(placeholders_may_change_places_but_not_data),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
