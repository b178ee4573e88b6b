// What a training step costs when some variables never change.
#include "support/programs.h"

enum { PS = 0, WORKER = 1, BATCH = 6, WIDTH = 50, TABLE_BYTES = 4 * 1000 * WIDTH, HEAD_BYTES = 4 * WIDTH * 3 };

static const char model[] =
    "{'nodes': ["
    " {'name': 'ids', 'op': 'Placeholder', 'shape': [-1], 'dtype': 'int64'},"
    " {'name': 'words', 'op': 'Variable', 'shape': [1000, 50], 'trainable': false},"
    " {'name': 'body', 'op': 'Variable', 'shape': [50, 50], 'trainable': false},"
    " {'name': 'head', 'op': 'Variable', 'shape': [50, 3]},"
    " {'name': 'rows', 'op': 'EmbeddingLookup', 'inputs': ['words', 'ids']},"
    " {'name': 'product', 'op': 'MatMul', 'inputs': ['rows', 'body']},"
    " {'name': 'hidden', 'op': 'Relu', 'inputs': ['product']},"
    " {'name': 'logits', 'op': 'MatMul', 'inputs': ['hidden', 'head']},"
    " {'name': 'loss', 'op': 'Mean', 'inputs': ['logits']},"
    " {'name': 'written', 'op': 'Assign', 'inputs': ['body', 1]},"
    " {'name': 'writing', 'op': 'Mean', 'inputs': ['written']}],"
    "'data': {'train': {'ids': 'ids.npy'}},"
    "'train': {'loss': 'loss', 'optimizer': {'type': 'adamw', 'learning_rate': 0.1}, 'batch_size': 6, 'steps': 1}}";

static int64_t bytes_to_worker(const compilation *self) {
    return programs_figure(self, WORKER, "bytes_received_per_step");
}

static void there_is_no_backward_pass_below_the_lowest_trained_variable(void **state) {
    (void)state;
    COMPILATION self = {model, .ps = 1, .workers = 1};
    programs_compile(&self);
    assert_int_equal(programs_count(&self, WORKER, "MatMul", NULL), 3);
    assert_int_equal(programs_count(&self, WORKER, "ReluGrad", NULL), 0);
    assert_int_equal(programs_count(&self, WORKER, "UnstitchRows", NULL), 0);
    assert_int_equal(programs_figure(&self, PS, "slot_bytes"), 2 * HEAD_BYTES);

    // The gradient passes through a frozen layer, and leaves out that layer's own.
    programs_compile(&self, "nodes.words.trainable=true");
    assert_int_equal(programs_count(&self, WORKER, "MatMul", NULL), 5);
    assert_int_equal(programs_count(&self, WORKER, "ReluGrad", NULL), 1);
    assert_int_equal(programs_count(&self, WORKER, "UnstitchRows", NULL), 1);
}

static void only_trained_variables_travel_in_a_step(void **state) {
    (void)state;
    static const char *const schemes[] = {"train.mode=sync", "train.mode=async", "train.replicas=6",
                                          "train.replicas_to_aggregate=1", "config.opt_level=0"};
    for (int gpus = 0; gpus < 2; gpus++) {
        for (size_t i = 0; i < DTF_COUNT(schemes); i++) {
            COMPILATION self = {model, .ps = 1, .workers = 2, .gpus = gpus};
            programs_compile(&self, schemes[i]);
            assert_int_equal(bytes_to_worker(&self), HEAD_BYTES);
            assert_int_equal(programs_count(&self, PS, "EmbeddingLookup", NULL), 0);
        }
    }
}

static void a_table_that_is_too_big_for_a_worker_sends_rows(void **state) {
    (void)state;
    COMPILATION self = {model, .ps = 1, .workers = 1};
    programs_compile(&self, "nodes.words.shape=[20000000, 50]");
    assert_int_equal(bytes_to_worker(&self), HEAD_BYTES + 4 * BATCH * WIDTH);
    programs_compile(&self, "nodes.words.partitions=2");
    assert_int_equal(programs_count(&self, PS, "EmbeddingLookup", NULL), 2);
    self.request.worker_memory = (int64_t)3 * TABLE_BYTES;
    programs_compile(&self);
    assert_int_equal(bytes_to_worker(&self), HEAD_BYTES + 4 * BATCH * WIDTH);
    self.request.worker_memory = (int64_t)4 * TABLE_BYTES;
    programs_compile(&self);
    assert_int_equal(bytes_to_worker(&self), HEAD_BYTES);
}

static void a_variable_that_something_may_write_travels_in_each_step(void **state) {
    (void)state;
    static const char *const writers[] = {"nodes.body.container=shared", "eval.metrics=writing"};
    COMPILATION self = {model, .ps = 1, .workers = 1};
    for (size_t i = 0; i < DTF_COUNT(writers); i++) {
        programs_compile(&self, writers[i]);
        assert_int_equal(bytes_to_worker(&self), HEAD_BYTES + 4 * WIDTH * WIDTH);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(there_is_no_backward_pass_below_the_lowest_trained_variable),
        cmocka_unit_test(only_trained_variables_travel_in_a_step),
        cmocka_unit_test(a_table_that_is_too_big_for_a_worker_sends_rows),
        cmocka_unit_test(a_variable_that_something_may_write_travels_in_each_step),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
