// How a batch is cut into slices, and the tree over which their values are joined.
#include "protocol/slices.h"

#include "base/text.h"
#include "support/scratch.h"

static void check_cover(const dtf_slicing *slicing, int towers) {
    int64_t next = 0;
    for (int64_t slice = 0; slice < slicing->slices; slice++) {
        for (int tower = 0; tower < towers; tower++) {
            dtf_span examples = dtf_slice_examples(slicing, slice, tower, towers);
            assert_int_equal(examples.first, next);
            assert_in_range(examples.count, 0, dtf_slice_examples(slicing, 0, tower, towers).count);
            next += examples.count;
        }
    }
    assert_int_equal(next, slicing->examples);
}

static void slices_and_towers_cover_the_batch_in_order(void **state) {
    (void)state;
    for (int64_t examples = 1; examples <= 40; examples++) {
        for (int64_t n = 1; n <= 45; n++) {
            for (int towers = 1; towers <= 4; towers++) {
                check_cover(&(dtf_slicing){examples, .slices = n}, towers);
                check_cover(&(dtf_slicing){examples, (examples + n - 1) / n, .size = n}, towers);
            }
        }
    }
}

static const char *lengths(dtf_slicing slicing, dtf_text *text) {
    text->length = 0;
    for (int64_t slice = 0; slice < slicing.slices; slice++)
        dtf_text_printf(text, "%s%d", slice ? " " : "", (int)dtf_slice_examples(&slicing, slice, 0, 1).count);
    return text->chars;
}

static void the_longer_slices_come_first_and_the_last_may_be_empty(void **state) {
    (void)state;
    DTF_AUTO_FREE dtf_text text = {0};
    assert_string_equal(lengths((dtf_slicing){10, .slices = 4}, &text), "3 3 2 2");
    assert_string_equal(lengths((dtf_slicing){10, 4, .size = 3}, &text), "3 3 3 1");
    assert_string_equal(lengths((dtf_slicing){2, .slices = 4}, &text), "1 1 0 0");
}

// A joined value, as the expression that makes it.
typedef struct {
    dtf_span slices;
    char *formula;
} term;

typedef DTF_VEC(term) term_list;

static void add_term(term_list *open, term last, int64_t slices) {
    while (open->count && dtf_terms_join(open->items[open->count - 1].slices, last.slices, slices)) {
        term earlier = open->items[--open->count];
        char *both = dtf_format("(%s+%s)", earlier.formula, last.formula);
        free(earlier.formula);
        free(last.formula);
        last = (term){{earlier.slices.first, earlier.slices.count + last.slices.count}, both};
    }
    DTF_PUSH(open, last);
}

// The tree as the header describes it, from the root down.
static char *subtree(int64_t first, int64_t width, int64_t slices) {
    if (width == 1)
        return dtf_format("%d", (int)first);
    char *formula = subtree(first, width / 4, slices);
    for (int64_t next = first + width / 4; next < DTF_MIN(first + width, slices); next += width / 4) {
        DTF_AUTO_FREE char *before = formula;
        DTF_AUTO_FREE char *sibling = subtree(next, width / 4, slices);
        formula = dtf_format("(%s+%s)", before, sibling);
    }
    return formula;
}

// A worker joins what it can of its own slices, and hands on the terms.
static void send_terms(dtf_span own, int64_t slices, term_list *received) {
    DTF_AUTO_FREE term_list open = {0};
    DTF_AUTO_FREE dtf_spans listed = {0};
    for (int64_t slice = own.first; slice < own.first + own.count; slice++)
        add_term(&open, (term){{slice, 1}, dtf_format("%d", (int)slice)}, slices);
    dtf_list_terms(own, slices, &listed);
    assert_int_equal(listed.count, open.count);
    for (size_t i = 0; i < open.count; i++) {
        assert_memory_equal(&listed.items[i], &open.items[i].slices, sizeof(dtf_span));
        add_term(received, open.items[i], slices);
    }
}

static void assert_one_tree(term_list *received, int64_t slices) {
    DTF_AUTO_FREE char *expected = subtree(0, 256, slices);
    assert_int_equal(received->count, 1);
    assert_string_equal(received->items[0].formula, expected);
    free(received->items[--received->count].formula);
}

static void the_tree_is_the_same_for_any_share_of_the_slices(void **state) {
    (void)state;
    uint64_t seed = 1;
    DTF_AUTO_FREE term_list received = {0};
    for (int64_t slices = 1; slices <= 70; slices++) {
        for (int64_t workers = 1; workers <= slices + 1; workers++) {
            for (int64_t worker = 0; worker < workers; worker++)
                send_terms(dtf_span_part((dtf_span){0, slices}, worker, workers), slices, &received);
            assert_one_tree(&received, slices);
            for (dtf_span own = {0}; own.first < slices; own.first += own.count) {
                own.count = 1 + (int64_t)scratch_random(&seed, (uint64_t)DTF_MIN(workers, slices - own.first));
                send_terms(own, slices, &received);
            }
            assert_one_tree(&received, slices);
        }
    }
}

static void a_worker_is_left_with_a_few_terms_a_level(void **state) {
    (void)state;
    enum { LEVELS = 5, SLICES = 1 << 2 * LEVELS };
    DTF_AUTO_FREE dtf_spans terms = {0};
    for (int64_t cut = 1; cut < SLICES; cut++) {
        dtf_list_terms((dtf_span){0, cut}, SLICES, &terms);
        assert_in_range(terms.count, 1, LEVELS);
        dtf_list_terms((dtf_span){cut, SLICES - cut}, SLICES, &terms);
        assert_in_range(terms.count, 1, 3 * LEVELS);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(slices_and_towers_cover_the_batch_in_order),
        cmocka_unit_test(the_longer_slices_come_first_and_the_last_may_be_empty),
        cmocka_unit_test(the_tree_is_the_same_for_any_share_of_the_slices),
        cmocka_unit_test(a_worker_is_left_with_a_few_terms_a_level),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
