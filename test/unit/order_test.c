#include <math.h>

#include "base/memory.h"
#include "base/text.h"
#include "data/order.h"
#include "support/scratch.h"

enum { BIG = (1 << 20) + 300001, WINDOW = 1 << 18 };

static int64_t *epoch_of(int64_t seed, int64_t size, int64_t epoch) {
    int64_t *examples = DTF_NEW_ARRAY(int64_t, size);
    dtf_order_examples((dtf_order){true, seed}, size, epoch * size, size, examples);
    return examples;
}

static void each_epoch_has_each_example_once(void **state) {
    (void)state;
    static const int64_t sizes[] = {1, 2, 3, 63, 64, 65, 1000, 60000, (1 << 20) + 1, BIG};
    for (size_t i = 0; i < DTF_COUNT(sizes); i++) {
        DTF_AUTO_FREE int64_t *examples = epoch_of(-5, sizes[i], 3);
        DTF_AUTO_FREE bool *seen = DTF_NEW_ARRAY(bool, sizes[i]);
        int64_t distinct = 0;
        for (int64_t at = 0; at < sizes[i]; at++)
            if (examples[at] >= 0 && examples[at] < sizes[i] && !seen[examples[at]])
                distinct += seen[examples[at]] = true;
        assert_int_equal(distinct, sizes[i]);
    }
}

static void cuts_do_not_matter(void **state) {
    (void)state;
    static const int64_t cases[][2] = {{7, 0}, {BIG, WINDOW - 20}, {BIG, BIG - 20}};
    for (size_t c = 0; c < 2 * DTF_COUNT(cases); c++) {
        dtf_order order = {.shuffle = c % 2, .seed = 9};
        int64_t size = cases[c / 2][0], first = cases[c / 2][1], together[40], alone;
        dtf_order_examples(order, size, first, 40, together);
        for (int64_t i = 0; i < 40; i++) {
            dtf_order_examples(order, size, first + i, 1, &alone);
            assert_int_equal(together[i], order.shuffle ? alone : (first + i) % size);
        }
    }
}

static void all_orders_of_four_are_equally_likely(void **state) {
    (void)state;
    enum { EACH = 1000 };
    int counts[256] = {0}, orders = 0;
    for (int64_t trial = 0; trial < 24 * EACH; trial++) {
        DTF_AUTO_FREE int64_t *e = epoch_of(trial % 100, 4, trial / 100);
        counts[e[0] * 64 + e[1] * 16 + e[2] * 4 + e[3]]++;
    }
    double chi_square = 0;
    for (size_t i = 0; i < DTF_COUNT(counts); i++) {
        orders += counts[i] > 0;
        chi_square += counts[i] ? pow(counts[i] - EACH, 2) / EACH : 0;
    }
    assert_int_equal(orders, 24);
    assert_true(chi_square < 49.7); // 23 degrees of freedom, p = 0.001
}

// Data sorted by class must come out with neighbours of independent classes.
static void sorted_classes_are_mixed(void **state) {
    (void)state;
    enum { SIZE = 60000 };
    DTF_AUTO_FREE int64_t *examples = epoch_of(0, SIZE, 0);
    int pairs[100] = {0};
    for (int at = 0; at < SIZE; at += 2)
        pairs[examples[at] * 10 / SIZE * 10 + examples[at + 1] * 10 / SIZE]++;
    double chi_square = 0;
    for (int i = 0; i < 100; i++)
        chi_square += pow(pairs[i] - 300, 2) / 300;
    assert_true(chi_square < 148.2); // 99 degrees of freedom, p = 0.001
}

static void a_window_of_a_big_set_needs_just_the_announced_blocks(void **state) {
    (void)state;
    DTF_AUTO_FREE int64_t *examples = epoch_of(1, BIG, 0);
    DTF_AUTO_FREE bool *announced = DTF_NEW_ARRAY(bool, BIG);
    for (int64_t position = 0; position < WINDOW; position += DTF_ORDER_BLOCK) {
        int64_t first = dtf_order_coming_block((dtf_order){true, 1}, BIG, position);
        for (int i = 0; i < DTF_ORDER_BLOCK; i++)
            announced[(first + i) % BIG] = true;
    }
    int64_t hits = 0, neighbours = 0, low = 0;
    for (int64_t at = WINDOW; at < 2 * WINDOW; at++) {
        hits += announced[examples[at]];
        neighbours += llabs(examples[at] - examples[at - 1]) < DTF_ORDER_BLOCK;
        low += examples[at] < BIG / 2;
    }
    assert_int_equal(hits, WINDOW);
    assert_in_range(neighbours, 0, WINDOW / 200);
    assert_in_range(low, WINDOW * 45 / 100, WINDOW * 55 / 100);
}

// A run that resumes an old checkpoint depends on these very orders.
static void the_order_is_frozen(void **state) {
    (void)state;
    DTF_AUTO_FREE dtf_text hashes = {0};
    static const int64_t sizes[] = {10, 60000, 1 << 20, BIG};
    for (size_t i = 0; i < DTF_COUNT(sizes); i++) {
        DTF_AUTO_FREE int64_t *examples = epoch_of(42, sizes[i], 1);
        dtf_text_printf(&hashes, "%08x ", (unsigned)dtf_hash_bytes(examples, (size_t)sizes[i] * sizeof *examples));
    }
    assert_string_equal(hashes.chars, "302c76c4 0ff0c62d 2cf4b861 ad331a40 ");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_epoch_has_each_example_once),
        cmocka_unit_test(cuts_do_not_matter),
        cmocka_unit_test(all_orders_of_four_are_equally_likely),
        cmocka_unit_test(sorted_classes_are_mixed),
        cmocka_unit_test(a_window_of_a_big_set_needs_just_the_announced_blocks),
        cmocka_unit_test(the_order_is_frozen),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
