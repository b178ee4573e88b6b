#include "data/request.h"
#include "support/programs.h"

#include <string.h>

#include "base/json.h"

enum { MODEL_BYTES = 4 * (784 * 300 + 300 + 300 * 10) };

static const char mlp[] =
    "{'nodes': ["
    " {'name': 'x', 'op': 'Placeholder', 'shape': [-1, 784]},"
    " {'name': 'y', 'op': 'Placeholder', 'shape': [-1], 'dtype': 'uint8'},"
    " {'name': 'labels', 'op': 'Cast', 'inputs': ['y'], 'dtype': 'int32'},"
    " {'name': 'w1', 'op': 'Variable', 'shape': [784, 300]},"
    " {'name': 'b1', 'op': 'Variable', 'shape': [300]},"
    " {'name': 'w2', 'op': 'Variable', 'shape': [300, 10]},"
    " {'name': 'product', 'op': 'MatMul', 'inputs': ['x', 'w1']},"
    " {'name': 'hidden', 'op': 'BiasAdd', 'inputs': ['product', 'b1']},"
    " {'name': 'kept', 'op': 'Dropout', 'inputs': ['hidden'], 'rate': 0.5},"
    " {'name': 'logits', 'op': 'MatMul', 'inputs': ['kept', 'w2']},"
    " {'name': 'errors', 'op': 'SparseSoftmaxCrossEntropy', 'inputs': ['logits', 'labels']},"
    " {'name': 'loss', 'op': 'Mean', 'inputs': ['errors']},"
    " {'name': 'idle', 'op': 'Neg', 'inputs': ['w2']}],"
    "'data': {'train': {'x': {'path': 'x.bin', 'window': 784}, 'y': 'y.npy'}, 'eval': {'x': 'ex.npy', 'y': 'ey.npy'}},"
    "'train': {'loss': 'loss', 'optimizer': {'type': 'adam', 'learning_rate': 0.1}, 'batch_size': 20, 'steps': 1},"
    "'eval': {'metrics': ['loss']}}";

static const char mixed[] =
    "{'nodes': ["
    " {'name': 'ids', 'op': 'Placeholder', 'shape': [-1], 'dtype': 'int64'},"
    " {'name': 'y', 'op': 'Placeholder', 'shape': [-1, 4]},"
    " {'name': 'table', 'op': 'Variable', 'shape': [1000000, 4], 'partitions': 3},"
    " {'name': 'alias', 'op': 'Identity', 'inputs': ['table']},"
    " {'name': 'rows', 'op': 'EmbeddingLookup', 'inputs': ['alias', 'ids']},"
    " {'name': 'again', 'op': 'EmbeddingLookup', 'inputs': ['table', 'ids']},"
    " {'name': 'both', 'op': 'Mul', 'inputs': ['rows', 'again']},"
    " {'name': 'scale', 'op': 'Variable', 'shape': [4], 'partitions': 2},"
    " {'name': 'mean', 'op': 'Variable', 'shape': [4]},"
    " {'name': 'variance', 'op': 'Variable', 'shape': [4], 'trainable': false},"
    " {'name': 'normal', 'op': 'BatchNorm', 'inputs': ['both', 'scale', 'scale', 'mean', 'variance']},"
    " {'name': 'count', 'op': 'Variable', 'shape': [], 'dtype': 'int32'},"
    " {'name': 'tick', 'op': 'AssignAdd', 'inputs': ['count', 1]},"
    " {'name': 'area', 'op': 'AUC', 'inputs': ['normal', 'y']},"
    " {'name': 'auc', 'op': 'Identity', 'inputs': ['area']},"
    " {'name': 'loss', 'op': 'Mean', 'inputs': ['normal', '^tick']}],"
    "'data': {'train': {'ids': 'ids.npy', 'y': 'y.npy'}, 'eval': {'ids': 'ids.npy', 'y': 'y.npy'}},"
    "'train': {'loss': 'loss', 'metrics': ['auc', 'count'], 'optimizer': {'type': 'adagrad', 'learning_rate': 0.1},"
    "          'batch_size': 23, 'steps': 1},"
    "'eval': {'metrics': ['loss', 'auc']}}";

static int64_t slices_of(const compilation *self, int task) {
    int64_t count = 0;
    DTF_EACH (replica, &self->program->routines.items[0].replicas)
        count += replica->task == task ? replica->slices.count : 0;
    return count;
}

static void every_scheme_gives_a_sound_program(void **state) {
    (void)state;
    static const char *const schemes[][2] = {
        {"train.mode=sync"},
        {"train.mode=async"},
        {"train.mode=async", "train.max_staleness=1"},
        {"train.mode=allreduce"},
        {"train.replication=in_graph"},
        {"train.replicas=11"},
        {"train.replicas=11", "train.replication=in_graph"},
        {"train.replicas_to_aggregate=2"},
        {"config.container=shared"},
        {"nodes.loss.device=/job:worker/task:0"},
    };
    static const char *const extras[][2] = {
        {"config.opt_level=0", "train.clip_value=1"},
        {"train.clip_global_norm=1", "train.ema_decay=0.9"},
        {"train.wire=bfloat16", "train.ema_decay=0.9"},
    };
    static const int clusters[][4] = {{0, 1, 1, 0}, {0, 2, 2, 0}, {0, 3, 1, 2}, {1, 1, 1, 1}, {2, 3, 2, 0}};
    for (int graph = 0; graph < 2; graph++) {
        for (size_t cluster = 0; cluster < DTF_COUNT(clusters); cluster++) {
            const int *size = clusters[cluster];
            COMPILATION self = {graph ? mixed : mlp, size[0], size[1], size[2], .gpus = size[3]};
            for (size_t scheme = 0; scheme < DTF_COUNT(schemes); scheme++)
                for (size_t extra = 0; extra < DTF_COUNT(extras); extra++)
                    programs_compile(&self, extras[extra][0], extras[extra][1], schemes[scheme][0], schemes[scheme][1]);
        }
    }
}

static void a_parameter_goes_once_to_each_worker(void **state) {
    (void)state;
    COMPILATION self = {mlp, .ps = 1, .workers = 2, .cpus = 2};
    programs_compile(&self, "train.replicas=4");
    assert_int_equal(slices_of(&self, 1), 2);
    assert_int_equal(programs_count(&self, 1, "SparseSoftmaxCrossEntropy", "errors"), 2);
    assert_int_equal(programs_count(&self, 0, "Send", "w1"), 2);
    assert_int_equal(programs_figure(&self, 0, "bytes_per_step"), 2 * MODEL_BYTES);
    assert_int_equal(programs_figure(&self, 1, "bytes_per_step"), MODEL_BYTES + 4);
    assert_int_equal(programs_figure(&self, 0, "variable_bytes"), MODEL_BYTES);
    assert_int_equal(programs_figure(&self, 0, "slot_bytes"), 2 * MODEL_BYTES);
}

static void allreduce_sends_the_least_it_can(void **state) {
    (void)state;
    for (int workers = 2; workers <= 8; workers++) {
        COMPILATION self = {mlp, .workers = workers};
        for (int width = 4; width >= 2; width -= 2) {
            programs_compile(&self, width == 4 ? "train.wire=float32" : "train.wire=bfloat16");
            int64_t least = (int64_t)MODEL_BYTES / 4 * width * 2 * (workers - 1) / workers;
            for (int task = 0; task < workers; task++)
                assert_in_range(programs_figure(&self, task, "bytes_per_step"), least * 95 / 100, least * 105 / 100);
        }
    }
}

static void a_routine_does_not_grow_with_its_workers(void **state) {
    (void)state;
    static const char *const modes[] = {"train.mode=allreduce", "train.mode=sync", "train.mode=async"};
    for (int graph = 0; graph < 2; graph++) {
        for (size_t mode = 0; mode < DTF_COUNT(modes); mode++) {
            COMPILATION few = {graph ? mixed : mlp, .ps = mode > 0, .workers = 4};
            COMPILATION many = {few.text, .ps = few.ps, .workers = 400, .only_compiled = true};
            programs_compile(&few, modes[mode], "train.batch_size=4000");
            programs_compile(&many, modes[mode], "train.batch_size=4000");
            assert_int_equal(many.program->routines.count, 2);
            for (size_t i = 0; i < 2; i++) {
                assert_int_equal(many.program->routines.items[i].replicas.count, 400);
                assert_int_equal(many.program->routines.items[i].notes.count,
                                 few.program->routines.items[i].notes.count);
            }
        }
    }
}

static void only_the_rows_of_a_table_travel(void **state) {
    (void)state;
    static const char *const modes[] = {"train.mode=sync", "train.mode=async", "train.mode=allreduce"};
    COMPILATION self = {mixed, .ps = 2, .workers = 3};
    for (size_t mode = 0; mode < DTF_COUNT(modes); mode++) {
        programs_compile(&self, modes[mode], "train.metrics=null");
        assert_int_equal(programs_count(&self, ANY_TASK, "ShardIds", NULL), 3);
        for (int task = 0; task < 5; task++) {
            int64_t stored =
                programs_figure(&self, task, "variable_bytes") + programs_figure(&self, task, "slot_bytes");
            assert_in_range(programs_figure(&self, task, "bytes_per_step"), 0, 10000);
            assert_in_range(programs_figure(&self, task, "memory_bytes") - stored, 0, 1000000);
        }
    }
}

static void an_assignment_runs_once_a_step(void **state) {
    (void)state;
    COMPILATION self = {mixed, .ps = 1, .workers = 3};
    programs_compile(&self);
    assert_int_equal(programs_count(&self, ANY_TASK, "AssignAdd", NULL), 1);
    programs_compile(&self, "train.mode=allreduce");
    for (int task = 1; task <= 3; task++)
        assert_int_equal(programs_count(&self, task, "AssignAdd", NULL), 1);
    assert_false(self.program->tasks[0].takes_part);
}

static void async_gradients_travel_in_windows(void **state) {
    (void)state;
    COMPILATION self = {mlp, .ps = 1, .workers = 2};
    programs_compile(&self, "train.mode=async");
    assert_int_equal(self.own[0].lanes.count, 2);
    assert_int_equal(programs_count(&self, 0, "Apply", "w1"), 2 * 4);
    assert_int_equal(programs_figure(&self, 0, "bytes_per_step"), MODEL_BYTES);
    self.ps = 0;
    self.workers = 1;
    programs_compile(&self, "train.mode=async");
    assert_int_equal(self.program->routines.items[0].pacing, DTF_PACING_LOCKSTEP);
}

static void backup_workers_have_lanes(void **state) {
    (void)state;
    COMPILATION self = {mlp, .ps = 2, .workers = 4};
    programs_compile(&self, "train.replicas_to_aggregate=3");
    assert_int_equal(self.program->routines.items[0].pacing, DTF_PACING_QUORUM);
    assert_int_equal(self.own[0].lanes.count, 5);
    assert_int_equal(programs_count(&self, 0, "Admit", NULL), 4);
    self.ps = 0;
    programs_compile(&self, "train.replicas_to_aggregate=3");
    assert_int_equal(self.program->replicas, 3);
    assert_int_equal(self.program->warnings.count, 1);
}

static void lost_workers_leave_their_slices_to_others(void **state) {
    (void)state;
    bool absent[] = {true, false, false};
    COMPILATION self = {mlp, .workers = 3, .request = {.absent = absent, .replicas = 3}};
    programs_compile(&self);
    assert_false(self.program->tasks[0].takes_part);
    assert_int_equal(self.program->routines.items[0].leader, 1);
    assert_int_equal(slices_of(&self, 1), 2);
    assert_false(self.program->tasks[1].is_copy);
    assert_true(self.program->tasks[2].is_copy);
    assert_fails(programs_try(&self, "train.mode=async"), DTF_UNAVAILABLE, "/job:worker/task:0", "\"w1\"");
    absent[1] = absent[2] = true;
    assert_fails(programs_try(&self), DTF_UNAVAILABLE, "/job:worker/task:0");
}

static void no_slice_is_empty(void **state) {
    (void)state;
    COMPILATION self = {mlp, .ps = 1, .workers = 4, .cpus = 3};
    programs_compile(&self, "train.batch_size=3");
    assert_int_equal(self.program->replicas, 3);
    assert_int_equal(programs_count(&self, ANY_TASK, "SparseSoftmaxCrossEntropy", "errors"), 3);
    assert_false(self.program->tasks[4].takes_part);
}

static void columns_have_readers_and_limits(void **state) {
    (void)state;
    COMPILATION self = {mlp, .ps = 1, .workers = 3};
    programs_compile(&self);
    const dtf_program_split *split = &self.program->splits[DTF_TRAIN_SPLIT];
    assert_int_equal(split->readers.count, 3);
    dtf_column_request images, labels;
    assert_null(dtf_column_request_from_json(json_array_get(split->requests, 0), &images));
    assert_null(dtf_column_request_from_json(json_array_get(split->requests, 1), &labels));
    assert_null(images.bound.node);
    assert_int_equal(labels.bound.most, 9);
    assert_string_equal(labels.bound.node, "errors");
    programs_compile(&self, "train.replication=in_graph");
    assert_int_equal(self.program->splits[DTF_TRAIN_SPLIT].readers.count, 1);
}

static void prediction_reads_only_what_it_needs(void **state) {
    (void)state;
    json_auto_t *nodes = jobs_json("['hidden']");
    COMPILATION self = {mlp, .ps = 1, .workers = 2, .request = {DTF_ACTION_PREDICT, .predict = nodes, .input = "in"}};
    programs_compile(&self, "data.eval=null");
    const json_t *columns = self.program->splits[DTF_EVAL_SPLIT].requests;
    const json_t *source = json_object_get(json_array_get(columns, 0), "source");
    assert_int_equal(json_array_size(columns), 1);
    assert_string_equal(dtf_json_string_at(source, "path"), "in");
    assert_int_equal(dtf_json_int_at(source, "window"), 784);
    assert_int_equal(self.program->predict.rows_per_example, 1);
    assert_int_equal(programs_figure(&self, 0, "variable_bytes"), 4 * (784 * 300 + 300));
    assert_int_equal(programs_figure(&self, 0, "bytes_per_step"), 0);
    json_array_append_new(nodes, json_string("loss"));
    assert_fails(programs_try(&self), DTF_INVALID, "\"loss\"", "batch");
}

static void a_fetch_stops_at_feeds(void **state) {
    (void)state;
    json_auto_t *fetch = jobs_json("['logits']");
    json_auto_t *feeds = jobs_json("{'hidden': {'dtype': 'float32', 'shape': [7, 300]}}");
    COMPILATION self = {mlp, .ps = 1, .workers = 2, .request = {DTF_ACTION_FETCH, fetch, .feeds = feeds}};
    programs_compile(&self);
    assert_int_equal(programs_count(&self, ANY_TASK, "MatMul", NULL), 1);
    assert_int_equal(programs_count(&self, ANY_TASK, "Neg", NULL), 0);
    assert_int_equal(self.program->tasks[0].stored.count, 1);
    assert_null(self.program->splits[DTF_TRAIN_SPLIT].requests);
    assert_string_equal(dtf_spec_text(&dtf_program_stored(self.program, self.program->results.items[0])->spec).chars,
                        "float32 [7, 10]");
    assert_fails(
        programs_try(&self, "nodes.hidden.inputs=[\"x\", \"x\"]", "nodes.hidden.op=Add", "nodes.w2.shape=[784, 10]"),
        DTF_INVALID, "--feed \"hidden\"", "float32 [?, 784]", "float32 [7, 300]");
    self.request.feeds = NULL;
    assert_fails(programs_try(&self, "data=null"), DTF_INVALID, "placeholder \"x\"", "--feed");
}

static void errors_name_their_cause(void **state) {
    (void)state;
    COMPILATION self = {mlp, .workers = 3};
    assert_fails(programs_try(&self, "train.collective=nccl"), DTF_INVALID, "nccl needs a GPU on every worker");
    assert_fails(programs_try(&self, "train.optimizer.variables=w*"), DTF_INVALID, "\"b1\"", "no optimizer");
    assert_fails(programs_try(&self, "nodes.labels={\"name\": \"labels\", \"op\": \"Const\", \"value\": 0,"
                                     "\"dtype\": \"int32\", \"shape\": [7]}"),
                 DTF_INVALID, "with 20 examples", "node \"errors\"");
    self.request.offline = true;
    programs_compile(&self, "data=null", "train.steps=null", "train.batch_size=null");
}

static void the_document_names_each_node_and_part(void **state) {
    (void)state;
    COMPILATION self = {mixed, .ps = 2, .workers = 2};
    programs_compile(&self, "config.ps_strategy=round_robin");
    json_auto_t *devices = json_object();
    json_t *node;
    size_t index;
    json_array_foreach (json_object_get(self.described, "nodes"), index, node) {
        assert_null(json_object_get(devices, dtf_json_string_at(node, "name")));
        json_object_set(devices, dtf_json_string_at(node, "name"), json_object_get(node, "device"));
    }
    assert_string_equal(dtf_json_string_at(devices, "table/part_1"), "/job:ps/replica:0/task:1/device:CPU:0");
    assert_string_equal(dtf_json_string_at(devices, "rows"), "/job:worker/replica:0/task:0/device:CPU:0");
    assert_string_equal(dtf_json_string_at(devices, "replica_1/rows"), "/job:worker/replica:0/task:1/device:CPU:0");
}

static void a_long_chain_compiles(void **state) {
    (void)state;
    enum { LENGTH = 100000 };
    DTF_AUTO_FREE dtf_text text = {0};
    dtf_text_printf(&text, "{'nodes': [{'name': 'n0', 'op': 'Variable', 'shape': []}");
    for (int i = 1; i <= LENGTH; i++)
        dtf_text_printf(&text, ", {'name': 'n%d', 'op': 'Identity', 'inputs': ['n%d']}", i, i - 1);
    dtf_text_printf(&text, "], 'train': {'loss': 'n%d', 'optimizer': {'type': 'sgd', 'learning_rate': 1}, 'steps': 1}}",
                    LENGTH);
    COMPILATION self = {text.chars, .ps = 1, .workers = 1};
    programs_compile(&self);
    assert_int_equal(programs_count(&self, 1, "Identity", NULL), LENGTH);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_scheme_gives_a_sound_program),
        cmocka_unit_test(a_parameter_goes_once_to_each_worker),
        cmocka_unit_test(allreduce_sends_the_least_it_can),
        cmocka_unit_test(a_routine_does_not_grow_with_its_workers),
        cmocka_unit_test(only_the_rows_of_a_table_travel),
        cmocka_unit_test(an_assignment_runs_once_a_step),
        cmocka_unit_test(async_gradients_travel_in_windows),
        cmocka_unit_test(backup_workers_have_lanes),
        cmocka_unit_test(lost_workers_leave_their_slices_to_others),
        cmocka_unit_test(no_slice_is_empty),
        cmocka_unit_test(columns_have_readers_and_limits),
        cmocka_unit_test(prediction_reads_only_what_it_needs),
        cmocka_unit_test(a_fetch_stops_at_feeds),
        cmocka_unit_test(errors_name_their_cause),
        cmocka_unit_test(the_document_names_each_node_and_part),
        cmocka_unit_test(a_long_chain_compiles),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
