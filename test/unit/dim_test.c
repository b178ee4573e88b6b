// Arithmetic on dimensions that the data decides.
#include "ir/dim.h"

#include "support/scratch.h"

enum { LENGTH_NAME = 2, WIDTH_NAME = 3 };

#define BATCH dtf_dim_named(DTF_BATCH_NAME)
#define LENGTH dtf_dim_named(LENGTH_NAME)
#define WIDTH dtf_dim_named(WIDTH_NAME)

static const dtf_dim_names names = {3, {NULL, "batch", "length", "width"}};

#define assert_text(dim, expected) assert_string_equal(dtf_dim_text(dim, &names).chars, expected)

static void numbers_stay_numbers(void **state) {
    (void)state;
    assert_int_equal(dtf_dim_product(6, 7), 42);
    assert_int_equal(dtf_dim_quotient(42, 7), 6);
    assert_int_equal(dtf_dim_sum(6, 7), 13);
    assert_int_equal(dtf_dim_product(LENGTH, 0), 0);
    assert_int_equal(dtf_dim_degree(42, DTF_BATCH_NAME), 0);
    assert_true(dtf_dim_is_exact(0));
}

static void every_name_is_a_symbol_of_its_own(void **state) {
    (void)state;
    for (int name = 1; name <= DTF_MAX_DIM_NAMES; name++) {
        int64_t dim = dtf_dim_named(name);
        assert_true(dim < 0 && dtf_dim_is_exact(dim));
        assert_int_equal(dtf_dim_product(dim, 1), dim);
        for (int other = 1; other <= DTF_MAX_DIM_NAMES; other++)
            assert_int_equal(dtf_dim_degree(dim, other), other == name);
    }
}

static void a_product_is_the_same_in_any_order(void **state) {
    (void)state;
    int64_t product = dtf_dim_product(dtf_dim_product(4, BATCH), dtf_dim_product(LENGTH, 3));
    assert_int_equal(product, dtf_dim_product(LENGTH, dtf_dim_product(BATCH, 12)));
    assert_int_not_equal(product, dtf_dim_product(WIDTH, dtf_dim_product(BATCH, 12)));
    assert_int_equal(dtf_dim_degree(dtf_dim_product(product, BATCH), DTF_BATCH_NAME), 2);
    assert_int_equal(dtf_dim_quotient(product, dtf_dim_product(LENGTH, 12)), BATCH);
    assert_int_equal(dtf_dim_quotient(product, dtf_dim_product(LENGTH, BATCH)), 12);
}

static void a_quotient_that_is_not_whole_is_a_function(void **state) {
    (void)state;
    int64_t half = dtf_dim_quotient(dtf_dim_product(3, BATCH), 2);
    assert_false(dtf_dim_is_exact(half));
    assert_int_equal(dtf_dim_degree(half, DTF_BATCH_NAME), 1);
    assert_false(dtf_dim_is_exact(dtf_dim_product(half, 2)));
    assert_false(dtf_dim_is_exact(dtf_dim_quotient(BATCH, LENGTH)));
    assert_false(dtf_dim_is_exact(dtf_dim_quotient(12, LENGTH)));
    assert_false(dtf_dim_is_exact(dtf_dim_quotient(BATCH, 0)));
    assert_int_equal(dtf_dim_quotient(DTF_UNKNOWN, DTF_UNKNOWN), DTF_UNKNOWN);
}

static void only_like_terms_add_up_exactly(void **state) {
    (void)state;
    assert_int_equal(dtf_dim_sum(LENGTH, dtf_dim_product(2, LENGTH)), dtf_dim_product(3, LENGTH));
    assert_int_equal(dtf_dim_sum(0, LENGTH), LENGTH);
    assert_false(dtf_dim_is_exact(dtf_dim_sum(LENGTH, 1)));
    int64_t mixed = dtf_dim_sum(dtf_dim_product(BATCH, BATCH), dtf_dim_product(BATCH, LENGTH));
    assert_false(dtf_dim_is_exact(mixed));
    assert_int_equal(dtf_dim_degree(mixed, DTF_BATCH_NAME), 2);
    assert_int_equal(dtf_dim_degree(mixed, LENGTH_NAME), 1);
    assert_int_equal(dtf_dim_function_of(3, 4), DTF_UNKNOWN);
}

// The split pass must still see the batch in it.
static void what_does_not_fit_becomes_a_function_of_the_batch(void **state) {
    (void)state;
    int64_t area = dtf_dim_product(LENGTH, WIDTH), four = dtf_dim_product(area, area);
    assert_true(dtf_dim_is_exact(four));
    int64_t big = dtf_dim_product(BATCH, (int64_t)1 << 42);
    assert_true(dtf_dim_is_exact(big));
    const int64_t beyond[] = {dtf_dim_product(four, BATCH), dtf_dim_product(big, 2), dtf_dim_sum(big, big),
                              dtf_dim_product(big, INT64_MAX)};
    for (size_t i = 0; i < sizeof beyond / sizeof *beyond; i++) {
        assert_true(beyond[i] < 0 && !dtf_dim_is_exact(beyond[i]));
        assert_int_equal(dtf_dim_degree(beyond[i], DTF_BATCH_NAME), 1);
    }
}

static void text_shows_the_names(void **state) {
    (void)state;
    assert_text(0, "0");
    assert_text(12, "12");
    assert_text(LENGTH, "length");
    assert_text(dtf_dim_product(LENGTH, 4), "4*length");
    assert_text(dtf_dim_product(WIDTH, dtf_dim_product(BATCH, WIDTH)), "batch*width*width");
    assert_text(BATCH, "?");
    assert_text(DTF_UNKNOWN, "?");
    assert_text(dtf_dim_sum(LENGTH, 1), "?");
    assert_string_equal(dtf_dim_text(LENGTH, NULL).chars, "?");
}

static void the_longest_text_fits(void **state) {
    (void)state;
    const dtf_dim_names wordy = {2, {NULL, "batch", "a_name_that_is_cut_after_this_32_and_goes_on"}};
    int64_t square = dtf_dim_product(LENGTH, LENGTH);
    int64_t longest = dtf_dim_product(dtf_dim_product(square, square), 8000000000000);
    assert_string_equal(dtf_dim_text(longest, &wordy).chars,
                        "8000000000000*a_name_that_is_cut_after_this_32*a_name_that_is_cut_after_this_32"
                        "*a_name_that_is_cut_after_this_32*a_name_that_is_cut_after_this_32");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_stay_numbers),
        cmocka_unit_test(every_name_is_a_symbol_of_its_own),
        cmocka_unit_test(a_product_is_the_same_in_any_order),
        cmocka_unit_test(a_quotient_that_is_not_whole_is_a_function),
        cmocka_unit_test(only_like_terms_add_up_exactly),
        cmocka_unit_test(what_does_not_fit_becomes_a_function_of_the_batch),
        cmocka_unit_test(text_shows_the_names),
        cmocka_unit_test(the_longest_text_fits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
