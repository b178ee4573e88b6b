// How often a worker goes through its slices, and what it holds meanwhile.
#include "support/programs.h"

#define MODEL(nodes) \
    "{'nodes': [{'name': 'x', 'op': 'Placeholder', 'shape': [-1, 64]}," \
    "{'name': 'mask', 'op': 'Placeholder', 'shape': [-1, 64]}," \
    "{'name': 'w', 'op': 'Variable', 'shape': [64, 64]}," \
    "{'name': 'product', 'op': 'MatMul', 'inputs': ['x', 'w']}," \
    "{'name': 'hidden', 'op': 'Tanh', 'inputs': ['product']}," nodes "]," \
    "'data': {'train': {'x': 'x.npy', 'mask': 'mask.npy'}}," \
    "'train': {'loss': 'loss', 'optimizer': {'type': 'sgd', 'learning_rate': 1}, 'batch_size': 4096, 'steps': 1}}"

#define NORM(name, input) \
    "{'name': '" name "/scale', 'op': 'Variable', 'shape': [64]}," \
    "{'name': '" name "/offset', 'op': 'Variable', 'shape': [64]}," \
    "{'name': '" name "/mean', 'op': 'Variable', 'shape': [64], 'trainable': false}," \
    "{'name': '" name "/variance', 'op': 'Variable', 'shape': [64], 'trainable': false}," \
    "{'name': '" name "', 'op': 'BatchNorm', 'inputs': ['" input "', '" name "/scale', '" name "/offset', '" name \
    "/mean', '" name "/variance']},"

#define MEAN_OF(input) "{'name': 'loss', 'op': 'Mean', 'inputs': ['" input "']}"

static const char plain[] = MODEL(MEAN_OF("hidden"));
static const char normalized[] = MODEL(NORM("a", "hidden") MEAN_OF("a"));
static const char deep[] = MODEL(NORM("a", "hidden") NORM("b", "a") NORM("c", "b") MEAN_OF("c"));
static const char masked[] = MODEL("{'name': 'counted', 'op': 'Mul', 'inputs': ['hidden', 'mask']},"
                                   "{'name': 'total', 'op': 'Sum', 'inputs': ['counted']},"
                                   "{'name': 'count', 'op': 'Sum', 'inputs': ['mask']},"
                                   "{'name': 'loss', 'op': 'Div', 'inputs': ['total', 'count']}");

static void assert_passes(const compilation *self, int passes, bool keeps) {
    assert_int_equal(self->program->passes, passes);
    assert_int_equal(self->program->keeps_slices, keeps);
    assert_int_equal(programs_count(self, ANY_TASK, "Hold", NULL) > 0, keeps);
}

static void one_slice_a_worker_needs_no_loop(void **state) {
    (void)state;
    COMPILATION self = {masked, .workers = 4};
    programs_compile(&self);
    assert_passes(&self, 0, false);
    assert_int_equal(programs_count(&self, ANY_TASK, "Fold", NULL), 0);
}

static void a_plain_mean_takes_one_pass(void **state) {
    (void)state;
    COMPILATION self = {plain, .workers = 1};
    programs_compile(&self, "train.replicas=8");
    assert_passes(&self, 1, false);
}

static void a_masked_loss_takes_a_short_pass_and_a_full_one(void **state) {
    (void)state;
    for (int workers = 1; workers <= 3; workers++) {
        COMPILATION self = {masked, .workers = workers};
        programs_compile(&self, "train.replicas=8");
        assert_passes(&self, 2, false);
        assert_int_equal(programs_count(&self, 0, "Tanh", "hidden"), 1);
        DTF_EACH (node, &self.own[0].graph->nodes)
            if (dtf_node_is(*node, "MatMul"))
                assert_int_equal(self.own[0].notes.items[(*node)->id].site.loop, 2);
    }
}

static void more_slices_take_less_memory_and_no_more_nodes(void **state) {
    (void)state;
    COMPILATION few = {masked, .workers = 1};
    COMPILATION many = {masked, .workers = 1};
    programs_compile(&few, "train.replicas=2");
    programs_compile(&many, "train.replicas=16");
    assert_int_equal(many.own[0].notes.count, few.own[0].notes.count);
    assert_in_range(programs_figure(&many, 0, "memory_bytes"), 1, programs_figure(&few, 0, "memory_bytes") / 4);
}

// One for the statistics, one for the gradients of the channels, and one for the layers before it.
static void batch_statistics_take_three_passes(void **state) {
    (void)state;
    COMPILATION self = {normalized, .workers = 2};
    programs_compile(&self, "train.replicas=8");
    assert_int_equal(self.program->passes, 3);
    assert_int_equal(programs_count(&self, ANY_TASK, "Join", NULL), 0);
    programs_compile(&self, "train.replicas=8", "nodes.a.statistics=slice");
    assert_passes(&self, 1, false);
    programs_compile(&self, "train.replicas=8", "nodes.a.statistics=moving");
    assert_passes(&self, 1, false);
}

static void values_are_kept_where_computing_them_again_would_double_the_work(void **state) {
    (void)state;
    COMPILATION self = {deep, .workers = 1};
    programs_compile(&self, "train.replicas=8");
    assert_passes(&self, 7, true);
    assert_int_equal(programs_count(&self, 0, "Tanh", "hidden"), 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_slice_a_worker_needs_no_loop),
        cmocka_unit_test(a_plain_mean_takes_one_pass),
        cmocka_unit_test(a_masked_loss_takes_a_short_pass_and_a_full_one),
        cmocka_unit_test(more_slices_take_less_memory_and_no_more_nodes),
        cmocka_unit_test(batch_statistics_take_three_passes),
        cmocka_unit_test(values_are_kept_where_computing_them_again_would_double_the_work),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
