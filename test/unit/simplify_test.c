// What is left of a graph in the partition that a task runs.
#include <string.h>

#include "cpu/simd.h"
#include "support/programs.h"

#define GRAPH(nodes) \
    "{'fetch': ['out'], 'nodes': [{'name': 'v', 'op': 'Variable', 'shape': [4, 3]}," \
    "{'name': 'b', 'op': 'Variable', 'shape': [3]}," nodes "]}"

// The ops on the way from the variables to the result, in the order in which they run.
static void assert_runs(const char *text, const char *setting, int gpus, const char *expected) {
    COMPILATION c = {text, .workers = 1, .gpus = gpus, .request.action = DTF_ACTION_FETCH};
    programs_compile(&c, setting);
    DTF_CLEANUP(dtf_partition_free) dtf_partition partition = programs_partition(&c, 0);
    char *found = dtf_strdup("");
    DTF_EACH (node, &partition.routines.items[0].graph->nodes) {
        const char *op = (*node)->op->name;
        if (!strstr("Fused BiasAdd ReluGrad TanhGrad Exp Mul Neg Sum MaxPoolGrad PooledConv2DFilterGrad", op))
            continue;
        DTF_AUTO_FREE char *before = found;
        found = dtf_format("%s%s%s", before, *before ? " " : "", op);
    }
    assert_string_equal(found, expected);
    free(found);
}

static const char layer[] = GRAPH("{'name': 'sum', 'op': 'BiasAdd', 'inputs': ['v', 'b']},"
                                  "{'name': 'out', 'op': 'Relu', 'inputs': ['sum']}");

static void a_bias_and_its_activation_fuse(void **state) {
    (void)state;
    assert_runs(layer, "config.opt_level=1", 0, "Fused");
    assert_runs(layer, "config.opt_level=0", 0, "BiasAdd Relu");
}

static void gradients_fuse_too(void **state) {
    (void)state;
    static const char text[] =
        "{'fetch': ['v/grad'], 'train': {'loss': 'loss'}, 'nodes': [{'name': 'v', 'op': 'Variable', 'shape': [4]},"
        "{'name': 'a', 'op': 'Relu', 'inputs': ['v']}, {'name': 'b', 'op': 'Tanh', 'inputs': ['a']},"
        "{'name': 'loss', 'op': 'L2Loss', 'inputs': ['b']}]}";
    assert_runs(text, "config.opt_level=0", 0, "Relu Tanh Mul TanhGrad ReluGrad");
    assert_runs(text, "config.opt_level=1", 0, "Fused");
}

static void nothing_fuses_on_a_gpu(void **state) {
    (void)state;
    assert_runs(layer, "config.opt_level=1", 1, "BiasAdd Relu");
}

static void a_repeat_is_computed_once(void **state) {
    (void)state;
    static const char text[] = GRAPH("{'name': 'one', 'op': 'Sum', 'inputs': ['v'], 'axis': 0},"
                                     "{'name': 'two', 'op': 'Sum', 'inputs': ['v'], 'axis': 0},"
                                     "{'name': 'out', 'op': 'Mul', 'inputs': ['one', 'two']}");
    assert_runs(text, "config.opt_level=1", 0, "Sum Mul");
    assert_runs(text, "config.opt_level=0", 0, "Sum Sum Mul");
    assert_runs(text, "nodes.two.axis=null", 0, "Sum Sum Mul");
}

static void a_value_that_others_read_or_that_is_broadcast_stays(void **state) {
    (void)state;
    assert_runs(
        GRAPH("{'name': 'read', 'op': 'Tanh', 'inputs': ['v']}, {'name': 'all', 'op': 'Sum', 'inputs': ['read']},"
              "{'name': 'out', 'op': 'Mul', 'inputs': ['read', 'all']}"),
        "config.opt_level=1", 0, "Tanh Sum Mul");
    assert_runs(
        GRAPH("{'name': 'row', 'op': 'Exp', 'inputs': ['b']}, {'name': 'out', 'op': 'Mul', 'inputs': ['v', 'row']}"),
        "config.opt_level=1", 0, "Exp Mul");
}

static void a_read_stays_on_its_side_of_an_assignment(void **state) {
    (void)state;
    assert_runs(GRAPH("{'name': 'old', 'op': 'Neg', 'inputs': ['v']},"
                      "{'name': 'new', 'op': 'AssignAdd', 'inputs': ['v', 'v', '^old']},"
                      "{'name': 'out', 'op': 'Mul', 'inputs': ['old', 'new']}"),
                "config.opt_level=1", 0, "Neg Mul");
}

static void a_first_convolution_and_its_pool_fuse(void **state) {
    (void)state;
    static const char text[] = "{'fetch': ['w/grad'], 'train': {'loss': 'loss'}, 'nodes': ["
                               "{'name': 'x', 'op': 'Variable', 'shape': [2, 8, 8, 3]}, {'name': 'w', 'op': "
                               "'Variable', 'shape': [3, 3, 3, 8]},"
                               "{'name': 'conv', 'op': 'Conv2D', 'inputs': ['x', 'w']},"
                               "{'name': 'pool', 'op': 'MaxPool', 'inputs': ['conv'], 'ksize': 2},"
                               "{'name': 'loss', 'op': 'Sum', 'inputs': ['pool']}]}";
    static const char apart[] = "Conv2D MaxPool MaxPoolGrad Conv2DFilterGrad";
    if (dtf_simd == DTF_SIMD_BASELINE)
        skip();
    assert_runs(text, "config.opt_level=1", 0, "PooledConv2D PooledConv2DFilterGrad");
    assert_runs(text, "config.opt_level=0", 0, apart);
    assert_runs(text, "config.opt_level=1", 1, apart);
    assert_runs(text, "fetch=[\"w/grad\", \"conv\"]", 0, "Conv2D MaxPool PooledConv2DFilterGrad");
    assert_runs(text, "fetch=[\"w/grad\", \"x/grad\"]", 0, apart);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_bias_and_its_activation_fuse),
        cmocka_unit_test(gradients_fuse_too),
        cmocka_unit_test(nothing_fuses_on_a_gpu),
        cmocka_unit_test(a_repeat_is_computed_once),
        cmocka_unit_test(a_value_that_others_read_or_that_is_broadcast_stays),
        cmocka_unit_test(a_read_stays_on_its_side_of_an_assignment),
        cmocka_unit_test(a_first_convolution_and_its_pool_fuse),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
