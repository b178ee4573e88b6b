#include "front/job.h"

#include "base/json.h"
#include "support/jobs.h"

static const char model[] = "{'nodes': ["
                            " {'name': 'loss', 'op': 'Mean', 'inputs': ['scaled']},"
                            " {'name': 'scaled', 'op': 'Mul', 'inputs': ['sum', 2]},"
                            " {'name': 'sum', 'op': 'BiasAdd', 'inputs': ['product', 'a.b/bias']},"
                            " {'name': 'product', 'op': 'MatMul', 'inputs': ['x', 'w']},"
                            " {'name': 'a.b/bias', 'op': 'Variable', 'shape': [2]},"
                            " {'name': 'w', 'op': 'Variable', 'shape': [3, 2]},"
                            " {'name': 'x', 'op': 'Placeholder', 'shape': [-1, 3]},"
                            " {'name': 'n', 'op': 'Placeholder', 'dtype': 'uint8', 'shape': []}],"
                            "'data': {'train': {'x': 'x.npy'}},"
                            "'train': {'loss': 'loss', 'optimizer': {'type': 'sgd', 'learning_rate': 1},"
                            " 'batch_size': 4, 'steps': 10}}";

#define ADD "nodes.8="

typedef struct {
    const char *settings[3];
    const char *message;
} refusal;

static const refusal refusals[] = {
    {{"version=2", "future=1"}, "reads version 1, found 2"},
    {{"node=[]"}, "unknown key \"node\"; did you mean \"nodes\"?"},
    {{"nodes=null"}, "\"nodes\" is missing"},
    {{"nodes=[]"}, "expected a list of 1 to 1000000 nodes"},
    {{ADD "3"}, "nodes[8]: expected an object, found 3"},
    {{ADD "{'nmae': 'a'}"}, "\"name\" is missing; is \"nmae\""},
    {{ADD "{'name': ''}"}, "expected a name that is not empty"},
    {{ADD "{'name': 'a:0'}"}, "found \"a:0\""},
    {{ADD "{'name': '^a'}"}, "found \"^a\""},
    {{ADD "{'name': 'a\\u001b'}"}, "control character"},
    {{ADD "{'name': 'w', 'op': 'NoOp'}"}, "duplicate name \"w\": nodes[5] and nodes[8]"},
    {{"nodes.product.op=Matmul"}, "node \"product\": unknown op \"Matmul\"; did you mean \"MatMul\"?"},
    {{"nodes.product.op=EmbeddingLookupGrad"}, "unknown op"},
    {{"nodes.product.input=[]"}, "node \"product\" (MatMul): unknown key \"input\"; did you mean \"inputs\"?"},
    {{"nodes.product.transpos_a=true"}, "did you mean \"transpose_a\"?"},
    {{ADD "{'name': 'd', 'op': 'Dropout', 'inputs': ['x'], 'rate': 0.5, '_training': true}"}, "unknown key \"_train"},
    {{"nodes.loss.inputs=sum"}, "\"inputs\": expected a list"},
    {{"nodes.loss.inputs.0=scaeld"}, "node \"loss\" (Mean): \"inputs\": there is no node \"scaeld\"; did you mean"},
    {{"nodes.loss.inputs.0=scaled/input_1"}, "there is no node \"scaled/input_1\""},
    {{"nodes.loss.inputs.0=sum:1"}, "has 1 output"},
    {{"nodes.loss.inputs.0=sum:99999999999999999999"}, "has 1 output"},
    {{"nodes.loss.inputs.0=sum:x"}, "expected \"name\", \"name:1\""},
    {{"nodes.loss.inputs.0=true"}, "or a number, found true"},
    {{"nodes.product.inputs.0=scaled"}, "\"scaled\" -> \"sum\" -> \"product\" -> \"scaled\""},
    {{"nodes.loss.inputs.1=^loss"}, "cycle, in which each node needs the next: \"loss\" -> \"loss\""},
    {{"nodes.w.shape=[4, 2]"}, "node \"product\" (MatMul)"},
    {{ADD "{'name': 'm', 'op': 'Add', 'inputs': ['n', 256]}"}, "node \"m\" (Add): uint8"},
    {{ADD "{'name': 'm', 'op': 'Add', 'inputs': [0.5, 'n']}"}, "cannot hold the number 0.5"},
    {{"nodes.w.device=/job:ps/tsak:0"}, "node \"w\" (Variable)"},
    {{"nodes.w.colocate_with=prodcut"}, "\"colocate_with\": there is no node \"prodcut\"; did you mean"},
    {{ADD "{'name': 'set', 'op': 'Assign', 'inputs': ['loss', 1]}"}, "a Variable there, found \"loss\" (Mean)"},
    {{ADD "{'name': 'set', 'op': 'AssignAdd', 'inputs': [1, 1]}"}, "a Variable there, found a number"},
    {{ADD "{'name': 'c', 'op': 'Const', 'value': [1, 1]}",
      "nodes.9={'name': 'bn', 'op': 'BatchNorm', 'inputs': ['sum', 'c', 'c', 'a.b/bias', 'c']}"},
     "changes input 4"},
    {{"data.test={}"}, "data: unknown key \"test\""},
    {{"data.eval.w=w.npy"}, "data.eval: expected the name of a Placeholder, found \"w\" (Variable)"},
    {{"data.train.n=n.npy"}, "starts with -1, for the batch, found []"},
    {{"data.train.x=3"}, "data.train: \"x\""},
    {{"train.loss=null"}, "train: \"loss\" is missing"},
    {{"train.loss=sum"}, "expected a numeric scalar, but \"sum\" is float32 [?, 2]"},
    {{"train.loss=n"}, "expected a float32 scalar"},
    {{ADD "{'name': 'all', 'op': 'NoOp'}", "train.metrics=['all']"}, "has no output"},
    {{"train.metrics=['loss', 'loss']"}, "listed twice"},
    {{"eval.metrics=['scaled/input_1']"}, "eval: \"metrics\": there is no node"},
    {{"eval.every=5"}, "no \"metrics\""},
    {{"train.optimizer.type=adma"}, "train: optimizer: "},
    {{"train.optimizer=[]"}, "found an empty list"},
    {{"train.mode=synch"}, "did you mean \"sync\"?"},
    {{"train.batch_size=0"}, "\"batch_size\""},
    {{"train.clip_value=0"}, "expected more than 0"},
    {{"train.steps=1e15", "train.batch_size=1e9"}, "more examples than can be counted"},
    {{"train={'loss': 'loss', 'steps': 1, 'epochs': 1}"}, "found both"},
    {{"train.epochs=1", "data=null"}, "\"epochs\" needs data.train"},
    {{"train.max_staleness=0"}, "is for mode async, but the mode is sync"},
    {{"train.replicas_to_aggregate=2", "train.mode=async"}, "is for mode sync"},
    {{"train.collective=mpi", "train.mode=async"}, "is for mode allreduce"},
    {{"train.replicas_to_aggregate=5"}, "at most \"batch_size\", which is 4, found 5"},
    {{"train.replicas_to_aggregate=3", "train.replicas=2"}, "at most \"replicas\""},
    {{"train.workers=[1, 0, 1]"}, "worker 1 is listed twice"},
    {{"train.workers=[-1]"}, "expected a task's index"},
    {{"train.workers=[]"}, "at least one worker"},
    {{"fetch=['los']"}, "fetch: there is no node \"los\"; did you mean \"loss\"?"},
    {{"fetch=['sum/grad']"}, "only a Variable's gradient"},
    {{"fetch=['w/grad']", "train=null"}, "without train.loss"},
    {{"config.device_count.TPU=1"}, "config: device_count: unknown key"},
    {{"config.gpu_options.visible_device_list=0,x"}, "\"visible_device_list\": expected"},
    {{"config.gpu_options.visible_device_list=1,1"}, "GPU 1 is listed twice"},
    {{"train.steps"}, "--set train.steps: expected KEY.PATH=VALUE"},
    {{"train..steps=1"}, "expected KEY.PATH=VALUE"},
    {{"train.steps.x=1"}, "\"steps\" is 10, which has no keys"},
    {{"nodes.prodcut.device=/cpu:0"}, "there is no node \"prodcut\"; did you mean \"product\"?"},
    {{"nodes.w.shape.3=1"}, "an index into a list of 2, found \"3\""},
    {{"description=\xff"}, "expected UTF-8"},
};

static void refuses_wrong_files(void **state) {
    (void)state;
    for (size_t i = 0; i < DTF_COUNT(refusals); i++) {
        dtf_job *job;
        assert_fails(jobs_try(model, refusals[i].settings, &job), DTF_INVALID, refusals[i].message);
    }
}

static void leaves_what_only_training_needs_for_later(void **state) {
    (void)state;
    static const refusal lacking[] = {
        {{"train={'mode': 'async', 'seed': 3, 'workers': [0]}"}, "\"loss\" is missing"},
        {{"train.optimizer=null"}, "\"optimizer\" is missing"},
        {{"train.steps=null"}, "found neither"},
        {{"train.batch_size=null"}, "\"batch_size\" is missing"},
        {{"train.metrics=n"}, "the placeholder \"n\" is needed, but data.train has no source"},
        {{"eval.metrics=['loss']"}, "the placeholder \"x\" is needed, but data.eval has no source"},
    };
    for (size_t i = 0; i < DTF_COUNT(lacking); i++) {
        dtf_job *job = jobs_must_parse(model, lacking[i].settings);
        assert_fails(dtf_job_check_training(job), DTF_INVALID, lacking[i].message);
        dtf_job_free(job);
    }
    dtf_job *job = jobs_parse(model);
    assert_succeeds(dtf_job_check_training(job));
    dtf_job_free(job);
}

static void orders_nodes_and_keeps_the_files_order_of_variables(void **state) {
    (void)state;
    dtf_job *job = jobs_parse(model, ADD "{'name': 'last', 'op': 'NoOp', 'inputs': ['^n', '^loss']}");
    DTF_AUTO_FREE dtf_text order = {0};
    DTF_EACH (node, &job->graph->nodes)
        dtf_text_printf(&order, "%s ", (*node)->name);
    assert_string_equal(order.chars, "x w product a.b/bias sum scaled scaled loss n last ");
    assert_string_equal(job->variables.items[0]->name, "a.b/bias");
    assert_string_equal(job->variables.items[1]->name, "w");
    assert_int_equal(jobs_node(job, "last")->after_count, 2);
    dtf_job_free(job);
}

static void gives_numbers_a_dtype_and_a_free_name(void **state) {
    (void)state;
    dtf_job *job = jobs_parse(model, ADD "{'name': 'scaled/input_1', 'op': 'Less', 'inputs': [3, 'n']}",
                              "nodes.9={'name': 'mixed', 'op': 'Select', 'inputs': ['scaled/input_1', 0, 'n']}",
                              "nodes.10={'name': 'plain', 'op': 'Select', 'inputs': ['scaled/input_1', 0, 1]}");
    const dtf_node *scaled = jobs_node(job, "scaled");
    assert_ptr_equal(scaled->inputs[1].node->origin, scaled);
    assert_true(dtf_node_is(jobs_node(job, "scaled/input_1"), "Less"));
    assert_int_equal(dtf_input_spec(jobs_node(job, "mixed"), 1)->dtype, DTF_UINT8);
    assert_int_equal(jobs_node(job, "plain")->outputs[0].dtype, DTF_FLOAT32);
    dtf_job_free(job);
}

static void has_defaults(void **state) {
    (void)state;
    dtf_job *job = jobs_parse(model, "train=null");
    assert_false(job->train.present || job->eval.present || job->train.mode_given || job->train.has_ema);
    assert_true(job->train.shuffle);
    assert_int_equal(job->train.steps, DTF_NOT_GIVEN);
    assert_int_equal(job->train.max_staleness, DTF_NOT_GIVEN);
    assert_int_equal(job->config.ps_strategy, DTF_STRATEGY_AUTO);
    assert_int_equal(job->config.opt_level, 1);
    assert_int_equal(job->config.cpu_count, 1);
    assert_int_equal(job->config.gpu_count, DTF_NOT_GIVEN);
    assert_null(dtf_job_container_of(job, jobs_node(job, "w")));
    dtf_job_free(job);
}

static void reads_the_keys(void **state) {
    (void)state;
    dtf_job *job = jobs_parse(model, "train.mode=async", "train.max_staleness=0", "train.workers=[2, 0]",
                              "train.wire=bfloat16", "train.ema_decay=0", "eval={'metrics': ['loss'], 'every': 7}",
                              "config.ps_strategy=greedy", "config.device_count.CPU=2", "config.container=shared",
                              "nodes.w.container=own", "config.gpu_options.visible_device_list=2, 0");
    assert_true(job->train.mode == DTF_MODE_ASYNC && job->train.mode_given && job->train.has_ema);
    assert_int_equal(job->train.max_staleness, 0);
    assert_int_equal(job->train.wire, DTF_WIRE_BFLOAT16);
    assert_memory_equal(job->train.workers.items, ((int[]){0, 2}), 2 * sizeof(int));
    assert_true(job->eval.present && job->eval.every == 7 && job->eval.batch_size == 4);
    assert_ptr_equal(job->eval.metrics.items[0].output.node, job->train.loss.output.node);
    assert_ptr_equal(job->data.train.items[0].placeholder, jobs_node(job, "x"));
    assert_true(job->config.ps_strategy == DTF_STRATEGY_GREEDY && job->config.cpu_count == 2);
    assert_int_equal(job->config.gpu_options.visible_device_list.count, 2);
    assert_int_equal(job->config.gpu_options.visible_device_list.values[0], 2);
    assert_string_equal(dtf_job_container_of(job, jobs_node(job, "w")), "own");
    assert_string_equal(dtf_job_container_of(job, jobs_node(job, "a.b/bias")), "shared");
    dtf_job_free(job);
}

static void takes_the_first_optimizer_that_matches(void **state) {
    (void)state;
    dtf_job *job = jobs_parse(model, "train.optimizer=[{'variables': ['*/bias'], 'type': 'adam', 'learning_rate': 1},"
                                     "{'variables': ['*'], 'type': 'sgd', 'learning_rate': 1}]");
    assert_string_equal(dtf_json_string_at(dtf_job_optimizer_for(job, jobs_node(job, "a.b/bias")), "type"), "adam");
    assert_string_equal(dtf_json_string_at(dtf_job_optimizer_for(job, jobs_node(job, "w")), "type"), "sgd");
    dtf_job_free(job);
    job = jobs_parse(model, "train.optimizer.variables=a*");
    assert_null(dtf_job_optimizer_for(job, jobs_node(job, "w")));
    dtf_job_free(job);
}

static void a_node_named_like_a_gradient_is_fetched_as_itself(void **state) {
    (void)state;
    dtf_job *job = jobs_parse(model, ADD "{'name': 'w/grad', 'op': 'Const', 'value': 1}");
    dtf_output output;
    bool gradient;
    assert_succeeds(dtf_job_resolve_fetch(job, "w/grad", &output, &gradient));
    assert_true(!gradient && output.node == jobs_node(job, "w/grad"));
    assert_succeeds(dtf_job_resolve_fetch(job, "a.b/bias/grad", &output, &gradient));
    assert_true(gradient && output.node == jobs_node(job, "a.b/bias"));
    dtf_job_free(job);
}

static void overrides_change_the_document(void **state) {
    (void)state;
    static const char *const cases[][3] = {
        {"{}", "a.b=1e2", "{'a': {'b': 100.0}}"},
        {"{}", "a=x=y.z", "{'a': 'x=y.z'}"},
        {"{}", "a=", "{'a': ''}"},
        {"{}", "a.b=null", "{}"},
        {"{'a': [1, 2, 3]}", "a.1=null", "{'a': [1, 3]}"},
        {"{'a': [{}]}", "a.0.b=[true]", "{'a': [{'b': [true]}]}"},
        {"{'a': {'x.y': 1}}", "a.x.y=2", "{'a': {'x.y': 2}}"},
        {"{'n': [{'name': 'a'}, {'name': 'a.b=c'}]}", "n.a.b=c.d=1",
         "{'n': [{'name': 'a'}, {'name': 'a.b=c', 'd': 1}]}"},
        {"{'n': [{'name': '1'}, {'name': '0'}]}", "n.0=null", "{'n': [{'name': '1'}]}"},
        {"{'train': {'epochs': 1}}", "train.steps=2", "{'train': {'steps': 2}}"},
        {"{'train': {'steps': 1}}", "train.epochs=2", "{'train': {'epochs': 2}}"},
        {"{'train': {'epochs': 1}}", "train.steps=null", "{'train': {'epochs': 1}}"},
    };
    for (size_t i = 0; i < DTF_COUNT(cases); i++) {
        json_auto_t *document = jobs_json(cases[i][0]), *expected = jobs_json(cases[i][2]);
        assert_succeeds(dtf_job_override(document, cases[i][1]));
        if (!json_equal(document, expected))
            fail_msg("%s gives %s", cases[i][1], json_dumps(document, 0));
    }
}

static dtf_status read_text(const char *text) {
    scratch_write_text("graph.json", text);
    json_auto_t *document = NULL;
    return dtf_job_read_file("graph.json", &document);
}

static void reads_files(void **state) {
    (void)state;
    assert_succeeds(read_text("\xef\xbb\xbf{\r\n\"nodes\": []\r\n}"));
    assert_fails(read_text("{\r\n  \"a\": 1,\r\n}"), DTF_INVALID, "line 3, column 1");
    assert_fails(read_text("{\"a\": 1,\n\"a\": 2}"), DTF_INVALID, "line 2", "duplicate");
    assert_fails(read_text("\n"), DTF_INVALID, "empty file");
    json_t *document;
    dtf_status status = dtf_job_read_file("absent.json", &document);
    assert_string_equal(status->message, "cannot open it: No such file or directory");
    dtf_status_free(status);
    assert_fails(dtf_job_read_file(".", &document), DTF_INVALID, "cannot read it: Is a directory");
}

static void limits_nesting(void **state) {
    (void)state;
    json_t *deep = json_array();
    for (int i = 0; i < DTF_JOB_MAX_NESTING; i++)
        deep = json_pack("[o]", deep);
    json_auto_t *document = json_pack("{s:o}", "nodes", deep);
    dtf_job *job;
    assert_fails(dtf_job_parse(document, &job), DTF_INVALID, "limit of 64");
}

static void takes_a_long_chain_written_backwards(void **state) {
    (void)state;
    enum { LENGTH = 100000 };
    json_t *nodes = json_array();
    json_auto_t *document = json_pack("{s:o}", "nodes", nodes);
    for (int i = LENGTH; i > 0; i--)
        json_array_append_new(nodes, json_pack("{s:o, s:s, s:[o]}", "name", json_sprintf("n%d", i), "op", "Neg",
                                               "inputs", json_sprintf("n%d", i == 1 ? LENGTH : i - 1)));
    dtf_job *job;
    assert_fails(dtf_job_parse(document, &job), DTF_INVALID, "\"n99989\" -> 99988 more -> \"n100000\"");
    assert_succeeds(dtf_job_override(document, "nodes.n1.inputs=[1]"));
    assert_succeeds(dtf_job_parse(document, &job));
    assert_int_equal(jobs_node(job, "n100000")->id, LENGTH);
    dtf_job_free(job);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(refuses_wrong_files),
        cmocka_unit_test(leaves_what_only_training_needs_for_later),
        cmocka_unit_test(orders_nodes_and_keeps_the_files_order_of_variables),
        cmocka_unit_test(gives_numbers_a_dtype_and_a_free_name),
        cmocka_unit_test(has_defaults),
        cmocka_unit_test(reads_the_keys),
        cmocka_unit_test(takes_the_first_optimizer_that_matches),
        cmocka_unit_test(a_node_named_like_a_gradient_is_fetched_as_itself),
        cmocka_unit_test(overrides_change_the_document),
        SCRATCH_TEST(reads_files),
        cmocka_unit_test(limits_nesting),
        cmocka_unit_test(takes_a_long_chain_written_backwards),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
