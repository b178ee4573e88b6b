#include "transform/gradients.h"

#include <string.h>

#include "cpu/cpu.h"
#include "support/jobs.h"
#include "support/op_array.h"
#include "support/op_eval.h"

// A graph differentiated by all its variables, which hold 1, 2, 3... in row-major order.
typedef struct {
    dtf_job *job;
    dtf_gradients gradients;
    size_t forward_count;
    op_values values;
} example;

static void release(example *self) {
    op_values_free(&self->values);
    dtf_gradients_free(&self->gradients);
    dtf_job_free(self->job);
}

#define EXAMPLE DTF_CLEANUP(release) example

static example differentiate(const char *nodes, dtf_gradient_form form) {
    DTF_AUTO_FREE char *text = dtf_format("{'nodes': [%s], 'train': {'loss': 'loss'}}", nodes);
    example self = {.job = jobs_parse(text)};
    dtf_job *job = self.job;
    self.forward_count = job->graph->nodes.count;
    assert_succeeds(dtf_differentiate(job->graph, job->train.loss.output, job->variables.items,
                                      (int)job->variables.count, form, &self.gradients));
    return self;
}

static example evaluate(const char *nodes, dtf_gradient_form form) {
    example self = differentiate(nodes, form);
    DTF_EACH (variable, &self.job->variables) {
        op_array array = op_array_new(&(*variable)->outputs[0]);
        for (int64_t i = 0; i < array.count; i++)
            array.values[i] = (double)i + 1;
        op_values_put(&self.values, (dtf_output){*variable, 0}, op_array_to_tensor(&array));
        free(array.values);
    }
    assert_succeeds(op_evaluate(self.job->graph, &(op_conditions){.backend = &dtf_cpu_backend}, &self.values));
    return self;
}

static void check_values(const example *self, dtf_output output, const float *expected, size_t bytes) {
    assert_non_null(output.node);
    const dtf_tensor *tensor = op_values_get(&self->values, output);
    assert_int_equal(dtf_spec_bytes(&tensor->spec), bytes);
    assert_memory_equal(tensor->data, expected, bytes);
}

#define assert_values(self, output, ...) \
    check_values(self, output, (const float[]){__VA_ARGS__}, sizeof((const float[]){__VA_ARGS__}))

static void sums_the_paths_through_every_output(void **state) {
    (void)state;
    EXAMPLE e = evaluate("{'name': 'w', 'op': 'Variable', 'shape': [3]},"
                         "{'name': 'square', 'op': 'Mul', 'inputs': ['w', 'w']},"
                         "{'name': 'parts', 'op': 'Split', 'inputs': ['square'], 'num': 3, 'axis': 0},"
                         "{'name': 'some', 'op': 'AddN', 'inputs': ['parts', 'parts:2', 'parts:2']},"
                         "{'name': 'all', 'op': 'Add', 'inputs': ['some', 'w']},"
                         "{'name': 'loss', 'op': 'Sum', 'inputs': ['all']}",
                         DTF_GRADIENTS_SPARSE_OR_DENSE);
    // The loss is 3 (w0² + 2 w2²) + w0 + w1 + w2.
    assert_values(&e, e.gradients.variables[0].dense, 7, 1, 37);
    assert_ptr_equal(e.gradients.seed->origin, jobs_node(e.job, "loss"));
    for (size_t id = e.forward_count; id < e.job->graph->nodes.count; id++) {
        const dtf_node *node = e.job->graph->nodes.items[id];
        assert_string_equal(node->name, node->origin->name);
        assert_ptr_equal(jobs_node(e.job, node->name), node->origin);
        assert_false(dtf_node_is(node->origin, "Variable"));
    }
}

static void builds_nothing_where_no_gradient_flows(void **state) {
    (void)state;
    EXAMPLE e = differentiate("{'name': 'stopped', 'op': 'Variable', 'shape': []},"
                              "{'name': 'rounded', 'op': 'Variable', 'shape': []},"
                              "{'name': 'count', 'op': 'Variable', 'shape': [], 'dtype': 'int32'},"
                              "{'name': 'unread', 'op': 'Variable', 'shape': []},"
                              "{'name': 'a', 'op': 'StopGradient', 'inputs': ['stopped']},"
                              "{'name': 'b', 'op': 'Cast', 'inputs': ['rounded'], 'dtype': 'int32'},"
                              "{'name': 'c', 'op': 'Add', 'inputs': ['b', 'count']},"
                              "{'name': 'd', 'op': 'Cast', 'inputs': ['c'], 'dtype': 'float32'},"
                              "{'name': 'loss', 'op': 'Mul', 'inputs': ['a', 'd', '^unread']},"
                              "{'name': 'later', 'op': 'Mul', 'inputs': ['loss', 'unread']}",
                              DTF_GRADIENTS_SPARSE_OR_DENSE);
    for (int i = 0; i < 4; i++)
        assert_true(!e.gradients.variables[i].dense.node && !e.gradients.variables[i].lookups.count);
    assert_int_equal(e.job->graph->nodes.count, e.forward_count + 1);
}

static void a_variable_may_be_the_loss(void **state) {
    (void)state;
    EXAMPLE e = evaluate("{'name': 'loss', 'op': 'Variable', 'shape': []}", DTF_GRADIENTS_SPARSE_OR_DENSE);
    assert_values(&e, e.gradients.variables[0].dense, 1);
}

// The table is [1, 2, 3], and the loss is 3 · 3 + 1 · 3 + the sum of "extra".
#define LOOKUPS(extra_op) \
    "{'name': 'table', 'op': 'Variable', 'shape': [3, 1]}," \
    "{'name': 'read', 'op': 'Identity', 'inputs': ['table']}," \
    "{'name': 'again', 'op': 'Identity', 'inputs': ['read']}," \
    "{'name': 'ids', 'op': 'Const', 'dtype': 'int32', 'value': [2, 0]}," \
    "{'name': 'last', 'op': 'Const', 'dtype': 'int32', 'value': [2, 2]}," \
    "{'name': 'first', 'op': 'EmbeddingLookup', 'inputs': ['table', 'ids']}," \
    "{'name': 'second', 'op': 'EmbeddingLookup', 'inputs': ['again', 'last']}," \
    "{'name': 'product', 'op': 'Mul', 'inputs': ['first', 'second']}," \
    "{'name': 'extra', 'op': '" extra_op "', 'inputs': ['read']}," \
    "{'name': 'both', 'op': 'Concat', 'inputs': ['product', 'extra'], 'axis': 0}," \
    "{'name': 'loss', 'op': 'Sum', 'inputs': ['both']}"

static void lookups_alone_give_a_sparse_gradient(void **state) {
    (void)state;
    EXAMPLE e = evaluate(LOOKUPS("StopGradient"), DTF_GRADIENTS_SPARSE_OR_DENSE);
    const dtf_variable_gradient *table = &e.gradients.variables[0];
    assert_null(table->dense.node);
    assert_int_equal(table->lookups.count, 2);
    assert_ptr_equal(table->lookups.items[0].lookup, jobs_node(e.job, "first"));
    assert_values(&e, table->lookups.items[0].gradient, 3, 3);
    assert_values(&e, table->lookups.items[1].gradient, 3, 1);
    DTF_EACH (node, &e.job->graph->nodes)
        assert_false(dtf_node_is(*node, "EmbeddingLookupGrad"));
    assert_ptr_equal(dtf_variable_behind(jobs_node(e.job, "second")->inputs[0]), jobs_node(e.job, "table"));
    assert_null(dtf_variable_behind((dtf_output){jobs_node(e.job, "extra"), 0}));
}

static void any_other_gradient_or_the_flag_makes_it_dense(void **state) {
    (void)state;
    EXAMPLE mixed = evaluate(LOOKUPS("Neg"), DTF_GRADIENTS_SPARSE_OR_DENSE);
    assert_values(&mixed, mixed.gradients.variables[0].dense, 2, -1, 6);
    assert_int_equal(mixed.gradients.variables[0].lookups.count, 0);
    EXAMPLE forced = evaluate(LOOKUPS("StopGradient"), DTF_GRADIENTS_ALL_DENSE);
    assert_values(&forced, forced.gradients.variables[0].dense, 3, 0, 7);
}

static void takes_a_long_chain_with_many_readers(void **state) {
    (void)state;
    enum { LENGTH = 100000 };
    DTF_AUTO_FREE dtf_text nodes = {0};
    dtf_text_printf(&nodes, "{'name': 'n0', 'op': 'Variable', 'shape': []}");
    for (int i = 1; i <= LENGTH; i++)
        dtf_text_printf(&nodes, ", {'name': 'n%d', 'op': 'Add', 'inputs': ['n%d', 'n0']}", i, i - 1);
    dtf_text_printf(&nodes, ", {'name': 'loss', 'op': 'Neg', 'inputs': ['n%d']}", LENGTH);
    EXAMPLE e = differentiate(nodes.chars, DTF_GRADIENTS_SPARSE_OR_DENSE);
    assert_int_equal(e.gradients.variables[0].dense.node->input_count, LENGTH + 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sums_the_paths_through_every_output),
        cmocka_unit_test(builds_nothing_where_no_gradient_flows),
        cmocka_unit_test(a_variable_may_be_the_loss),
        cmocka_unit_test(lookups_alone_give_a_sparse_gradient),
        cmocka_unit_test(any_other_gradient_or_the_flag_makes_it_dense),
        cmocka_unit_test(takes_a_long_chain_with_many_readers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
