#include "support/net.h"

#include <float.h>
#include <math.h>

#include "board/histogram.h"

static void assert_same_bins(const dtf_histogram *found, const dtf_histogram *expected) {
    assert_true(found->count == expected->count && found->min == expected->min && found->max == expected->max);
    assert_int_equal(found->exponent, expected->exponent);
    assert_memory_equal(found->bins, expected->bins, sizeof found->bins);
}

static void parts_add_up_to_the_whole(void **state) {
    (void)state;
    static const float cases[][6] = {
        {0, 0, 0, 0, 0, 0},
        {1, 1, 1, 1, 1, 1 + FLT_EPSILON},
        {-FLT_MAX, -FLT_TRUE_MIN, 0, FLT_TRUE_MIN, 1, FLT_MAX},
        {NAN, INFINITY, -3, -2.5F, -1e-20F, 64},
        {1e-9F, 2e-9F, 3e-9F, 1000, 1001, -0.0F},
    };
    for (size_t i = 0; i < DTF_COUNT(cases); i++) {
        dtf_histogram whole = dtf_histogram_of(DTF_FLOAT32, cases[i], 6);
        for (int cut = 0; cut <= 6; cut++) {
            dtf_histogram sum = dtf_histogram_of(DTF_FLOAT32, cases[i], cut);
            dtf_histogram rest = dtf_histogram_of(DTF_FLOAT32, cases[i] + cut, 6 - cut);
            json_auto_t *sent = dtf_histogram_to_json(&rest);
            dtf_histogram received = dtf_histogram_from_json(sent);
            dtf_histogram_add(&sum, &received);
            assert_same_bins(&sum, &whole);
        }
    }
}

static void integers_fall_in_their_bins(void **state) {
    (void)state;
    dtf_histogram small = dtf_histogram_of(DTF_INT32, (int32_t[]){-1, 0, 1, 125}, 4);
    assert_int_equal(dtf_histogram_bin_count(&small), 64);
    assert_true(small.bins[0] == 1 && small.bins[1] == 2 && small.bins[63] == 1 && small.squares == 15627);
    assert_true(dtf_histogram_upper_edge(&small, 0) == 0 && dtf_histogram_upper_edge(&small, 63) == 126);
    dtf_histogram wide = dtf_histogram_of(DTF_INT64, (int64_t[]){INT64_MIN, INT64_MAX}, 2);
    assert_true(wide.bins[0] == 1 && wide.bins[dtf_histogram_bin_count(&wide) - 1] == 1);
}

static void what_is_no_histogram_reads_as_empty(void **state) {
    (void)state;
    static const char *const texts[] = {"{}", "[]", "{\"min\": 2, \"max\": 1, \"bins\": [1]}",
                                        "{\"min\": 0, \"max\": 1e300, \"bins\": [1]}",
                                        "{\"min\": 0, \"max\": 1, \"bins\": [1, 1]}"};
    for (size_t i = 0; i < DTF_COUNT(texts); i++) {
        json_auto_t *json = json_loads(texts[i], 0, NULL);
        assert_true(dtf_histogram_from_json(json).count == 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(parts_add_up_to_the_whole),
        cmocka_unit_test(integers_fall_in_their_bins),
        cmocka_unit_test(what_is_no_histogram_reads_as_empty),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
