// A tensor's dtype and shape, as messages and manifests carry them.
#include "ir/tensor.h"

#include "support/jobs.h"

static dtf_status read_with(dtf_status (*read)(json_t *, dtf_spec *), const char *text) {
    json_auto_t *json = jobs_json(text);
    dtf_spec spec;
    DTF_TRY(read(json, &spec));
    json_auto_t *again = dtf_spec_to_json(&spec);
    assert_true(json_equal(again, json));
    return DTF_OK;
}

static void a_spec_is_read_as_it_was_written(void **state) {
    (void)state;
    assert_null(read_with(dtf_spec_from_json, "{'dtype': 'int64', 'shape': [2, 0, 3]}"));
    assert_null(read_with(dtf_spec_from_json, "{'dtype': 'string', 'shape': [], 'text_width': 9}"));
}

static void no_part_of_it_has_a_default(void **state) {
    (void)state;
    assert_fails(read_with(dtf_spec_from_json, "{'shape': [2]}"), DTF_INVALID, "dtype");
    assert_fails(read_with(dtf_spec_from_json, "{'dtype': 'float32'}"), DTF_INVALID, "shape");
}

static void only_a_partial_spec_leaves_sizes_open(void **state) {
    (void)state;
    static const char open[] = "{'dtype': 'float32', 'shape': [0, -1]}";
    assert_null(read_with(dtf_partial_spec_from_json, open));
    assert_fails(read_with(dtf_spec_from_json, open), DTF_INVALID, "expected every size", "[0, ?]");
    assert_fails(read_with(dtf_partial_spec_from_json, "{'dtype': 'float32', 'shape': [-2]}"), DTF_INVALID, "-2");
}

static void a_size_that_overflows_is_refused(void **state) {
    (void)state;
    assert_fails(read_with(dtf_spec_from_json, "{'dtype': 'uint8', 'shape': [4294967296, 4294967296, -1]}"),
                 DTF_INVALID, "too large");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_spec_is_read_as_it_was_written),
        cmocka_unit_test(no_part_of_it_has_a_default),
        cmocka_unit_test(only_a_partial_spec_leaves_sizes_open),
        cmocka_unit_test(a_size_that_overflows_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
