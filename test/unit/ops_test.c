// What the table of op cases cannot say: strings, shapes left unknown, and which nodes a gradient builds.
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include "cpu/cpu.h"
#include "ops/source.h"
#include "support/op_array.h"
#include "support/op_eval.h"

#include <cmocka.h>

static int new_builder(void **state) {
    dtf_builder *builder = *state = DTF_NEW(dtf_builder);
    builder->graph = dtf_graph_new(dtf_op_find);
    return 0;
}

static int free_builder(void **state) {
    dtf_builder *builder = *state;
    dtf_graph_free(builder->graph);
    dtf_status_free(builder->status);
    free(builder);
    return 0;
}

static dtf_output input(dtf_builder *builder, const char *text) {
    op_array array = {0};
    dtf_spec spec;
    assert_null(op_array_parse(text, 0, &array, &spec));
    free(array.values);
    return op_build_input(builder, "x", &spec);
}

static dtf_output source(dtf_builder *builder, const char *op, const char *attrs) {
    return dtf_build_from(builder, op, op_parse_attrs(attrs), NULL, 0);
}

static void assert_spec(dtf_output output, const char *expected) {
    assert_non_null(output.node);
    assert_string_equal(dtf_spec_text(dtf_output_spec(output)).chars, expected);
}

static void strings_are_padded_and_carried(void **state) {
    dtf_builder *builder = *state;
    dtf_output list = source(builder, "Const", "{'dtype': 'string', 'value': ['a', 'bcd', '']}");
    dtf_output filled = source(builder, "Const", "{'dtype': 'string', 'value': 'xyz', 'shape': [2]}");
    dtf_output carried = dtf_build(builder, "Identity", NULL, dtf_build(builder, "StopGradient", NULL, list));
    carried = dtf_build(builder, "Reshape", op_parse_attrs("{'shape': [-1, 1]}"), carried);
    assert_spec(carried, "string [3, 1]");
    DTF_CLEANUP(op_values_free) op_values values = {0};
    assert_null(op_evaluate(builder->graph, &(op_conditions){.backend = &dtf_cpu_backend}, &values));
    assert_int_equal(dtf_spec_bytes(dtf_output_spec(carried)), 9);
    assert_memory_equal(op_values_get(&values, carried)->data, "a\0\0bcd\0\0\0", 9);
    assert_memory_equal(op_values_get(&values, filled)->data, "xyzxyz", 6);

    assert_null(dtf_build(builder, "Equal", NULL, list, list).node);
    assert_non_null(strstr(builder->status->message, "found string from"));
}

static void a_filled_constant_stores_one_element(void **state) {
    dtf_output huge = source(*state, "Const", "{'value': 3, 'shape': [1e6, 1e6]}");
    assert_spec(huge, "float32 [1000000, 1000000]");
    const dtf_const_params *params = huge.node->params;
    assert_true(params->fills && *(const float *)params->data == 3);
}

static void a_placeholder_may_have_a_batch_or_be_a_scalar(void **state) {
    assert_spec(source(*state, "Placeholder", "{'dtype': 'int64', 'shape': [-1, 3]}"), "int64 [?, 3]");
    assert_spec(source(*state, "Placeholder", NULL), "float32 []");
}

static void none_as_an_input_is_an_error(void **state) {
    dtf_builder *builder = *state;
    assert_null(dtf_build(builder, "Add", NULL, source(builder, "Placeholder", NULL), (dtf_output){0}).node);
    assert_non_null(strstr(builder->status->message, "its input 1 is missing"));
}

static void inference_keeps_all_that_is_known(void **state) {
    static const struct {
        const char *op, *attrs, *inputs[2], *expected;
    } rows[] = {
        {"Add", NULL, {"[?1, 1]", "[3]"}, "float32 [?, 3]"},
        {"Less", NULL, {"[?1, 3]", "[5, 1]"}, "bool [5, 3]"},
        {"Mul", NULL, {"[1]", "[?1]"}, "float32 [?]"},
        {"AddN", NULL, {"[?1, 3]", "[5, ?1]"}, "float32 [5, 3]"},
        {"Concat", "{'axis': 0}", {"[?1, 3]", "[2, ?1]"}, "float32 [?, 3]"},
        {"Concat", "{'axis': 1}", {"[?1, 3]", "[2, 4]"}, "float32 [2, 7]"},
        {"Mean", "{'axis': 0}", {"[?1, 3]"}, "float32 [3]"},
        {"MatMul", "{'transpose_a': true}", {"[?1, 3]", "[?1, 4]"}, "float32 [3, 4]"},
        {"Reshape", "{'shape': [2, -1]}", {"[?1, 4]"}, "float32 [2, ?]"},
        {"Slice", "{'begin': [1, 1], 'size': [2, -1]}", {"[?1, 4]"}, "float32 [2, 3]"},
    };
    for (size_t i = 0; i < DTF_COUNT(rows); i++) {
        dtf_output inputs[2];
        int count = 0;
        for (; count < 2 && rows[i].inputs[count]; count++)
            inputs[count] = input(*state, rows[i].inputs[count]);
        assert_spec(dtf_build_from(*state, rows[i].op, op_parse_attrs(rows[i].attrs), inputs, count), rows[i].expected);
    }
}

// The ops of the nodes that the gradient of `y` adds, in order.
static void assert_gradient(dtf_builder *builder, dtf_output y, const char *expected, dtf_output dx[2]) {
    dtf_output dy = op_build_input(builder, "dy", dtf_output_spec(y));
    y.node->op->gradient(&(dtf_gradient){builder, y.node, &dy, (bool[]){true, true}, dx});
    assert_null(builder->status);
    DTF_AUTO_FREE dtf_text ops = {0};
    for (size_t id = (size_t)dy.node->id + 1; id < builder->graph->nodes.count; id++)
        dtf_text_printf(&ops, "%s%s", ops.length ? " " : "", builder->graph->nodes.items[id]->op->name);
    assert_string_equal(dtf_text_get(&ops), expected);
}

static dtf_output binary(dtf_builder *builder, const char *op, const char *x, const char *y) {
    return dtf_build(builder, op, NULL, input(builder, x), input(builder, y));
}

static void gradients_build_only_what_shapes_need(void **state) {
    dtf_builder *builder = *state;
    dtf_output dx[2];
    assert_gradient(builder, binary(builder, "Add", "[2, 3]", "[2, 3]"), "", dx);
    assert_gradient(builder, binary(builder, "Add", "[?2, 3]", "[3]"), "SumLike", dx);
    assert_gradient(builder, binary(builder, "BiasAdd", "[?2, 3]", "[3]"), "Sum", dx);
    assert_gradient(builder, binary(builder, "MatMul", "[?2, 5, 3]", "[3, 4]"), "Reshape Reshape MatMul MatMul", dx);
}

static void a_weights_gradient_comes_first(void **state) {
    dtf_builder *builder = *state;
    dtf_output dx[2];
    assert_gradient(builder, binary(builder, "MatMul", "[?2, 3]", "[3, 4]"), "MatMul MatMul", dx);
    assert_true(dx[1].node->id < dx[0].node->id);
    assert_gradient(builder, binary(builder, "MatMul", "[4, 3]", "[3, ?2]"), "MatMul MatMul", dx);
    assert_true(dx[0].node->id < dx[1].node->id);
}

static void relus_gradient_frees_its_input(void **state) {
    dtf_output dx[2], y = dtf_build(*state, "Relu", NULL, input(*state, "[?2]"));
    assert_gradient(*state, y, "ReluGrad", dx);
    assert_ptr_equal(dx[0].node->inputs[1].node, y.node);
}

static void sparse_labels_are_limited_by_the_classes(void **state) {
    const dtf_node *node = binary(*state, "SparseSoftmaxCrossEntropy", "[?2, 10]", "int64 [?2]").node;
    DTF_CLEANUP(dtf_inference_free) dtf_inference inference = dtf_node_inference(node);
    int64_t most;
    assert_false(node->op->bound(&inference, 0, &most));
    assert_true(node->op->bound(&inference, 1, &most));
    assert_int_equal(most, 9);
}

#define WITH_BUILDER(test) cmocka_unit_test_setup_teardown(test, new_builder, free_builder)

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_BUILDER(strings_are_padded_and_carried),
        WITH_BUILDER(a_filled_constant_stores_one_element),
        WITH_BUILDER(a_placeholder_may_have_a_batch_or_be_a_scalar),
        WITH_BUILDER(none_as_an_input_is_an_error),
        WITH_BUILDER(inference_keeps_all_that_is_known),
        WITH_BUILDER(gradients_build_only_what_shapes_need),
        WITH_BUILDER(a_weights_gradient_comes_first),
        WITH_BUILDER(relus_gradient_frees_its_input),
        WITH_BUILDER(sparse_labels_are_limited_by_the_classes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
