#include <malloc.h>
#include <string.h>

#include "base/headroom.h"
#include "base/json.h"
#include "base/memory.h"
#include "support/scratch.h"

static dtf_status try_json(const char *text, size_t length, int64_t max_memory) {
    json_auto_t *value = NULL;
    return dtf_json_parse(text, length, max_memory, &value);
}

static size_t taken;

// With the size word that glibc puts before each block.
static void *counted_malloc(size_t bytes) {
    void *block = malloc(bytes);
    taken += malloc_usable_size(block) + sizeof(size_t);
    return block;
}

static void counted_free(void *block) {
    taken -= block ? malloc_usable_size(block) + sizeof(size_t) : 0;
    free(block);
}

static void the_budget_of_json_is_near_what_it_takes(void **state) {
    (void)state;
    static const char *const items[] = {
        "{}", "[]", "1", "-1.5e+3", "\"\"", "\"{[,:\\\"{[,:\"", "[[[1]]]", "{\"name\": \"n1\", \"inputs\": [\"a\", 2]}",
    };
    json_set_alloc_funcs(counted_malloc, counted_free);
    for (size_t i = 0; i < DTF_COUNT(items); i++) {
        DTF_AUTO_FREE dtf_text text = {0};
        for (int count = 0; count < 5000; count++)
            dtf_text_printf(&text, "%c%s", count ? ',' : '[', items[i]);
        dtf_text_printf(&text, "]");
        json_auto_t *value = NULL;
        assert_succeeds(dtf_json_parse(text.chars, text.length, DTF_JSON_MAX_MEMORY, &value));
        int64_t real = (int64_t)taken;
        assert_fails(try_json(text.chars, text.length, real - 1), DTF_INVALID, "over the limit");
        assert_succeeds(try_json(text.chars, text.length, 2 * real));
    }
    json_set_alloc_funcs(malloc, free);
}

static void json_is_read_within_its_length(void **state) {
    (void)state;
    static const char *const broken[] = {"\"\\", "\"abc", "[1,]", "-", "{\"a\": 1, \"a\": 2}"};
    for (size_t i = 0; i < DTF_COUNT(broken); i++) {
        size_t length = strlen(broken[i]);
        DTF_AUTO_FREE char *unended = memcpy(dtf_calloc(length, 1), broken[i], length);
        assert_fails(try_json(unended, length, 1000), DTF_INVALID, "line 1");
    }
    assert_succeeds(try_json("12,", 2, 1000));
}

static void what_the_process_lacks_is_refused(void **state) {
    (void)state;
    assert_succeeds(dtf_check_headroom(2 * DTF_TRIFLING_BYTES, "little"));
    assert_fails(dtf_check_headroom(1e30, "job %d", 7), DTF_INVALID, "job 7 would take", "over the limit of");
    dtf_growth growth = {0};
    double room = dtf_headroom();
    assert_succeeds(dtf_grow(&growth, room / 4, "it"));
    assert_fails(dtf_grow(&growth, 4 * room, "it"), DTF_INVALID, "it would take");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_budget_of_json_is_near_what_it_takes),
        cmocka_unit_test(json_is_read_within_its_length),
        cmocka_unit_test(what_the_process_lacks_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
