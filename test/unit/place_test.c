#include "lower/place.h"

#include <string.h>

#include "lower/place_nodes.h"
#include "support/jobs.h"
#include "transform/gradients.h"

static const char mlp[] = "{'nodes': ["
                          " {'name': 'x', 'op': 'Placeholder', 'shape': [-1, 784]},"
                          " {'name': 'w1', 'op': 'Variable', 'shape': [784, 100]},"
                          " {'name': 'b1', 'op': 'Variable', 'shape': [100]},"
                          " {'name': 'product1', 'op': 'MatMul', 'inputs': ['x', 'w1']},"
                          " {'name': 'layer1', 'op': 'BiasAdd', 'inputs': ['product1', 'b1']},"
                          " {'name': 'w2', 'op': 'Variable', 'shape': [100, 10]},"
                          " {'name': 'b2', 'op': 'Variable', 'shape': [10]},"
                          " {'name': 'product2', 'op': 'MatMul', 'inputs': ['layer1', 'w2']},"
                          " {'name': 'layer2', 'op': 'BiasAdd', 'inputs': ['product2', 'b2']},"
                          " {'name': 'loss', 'op': 'Mean', 'inputs': ['layer2']},"
                          " {'name': 'set', 'op': 'Assign', 'inputs': ['b1', 'b1']},"
                          " {'name': 'idle', 'op': 'Neg', 'inputs': ['w2']}],"
                          "'train': {'loss': 'loss'}}";

// A job on a cluster. The run needs the loss, its gradients and "set", if there are such nodes.
typedef struct {
    int ps, workers, cpus, gpus;
    const char *worker_job, *text, *existing;
    bool fetching;

    dtf_job *job;
    dtf_topology topology;
    dtf_gradients gradients;
    dtf_placement placement;
    dtf_text described;
} setting;

static void release(setting *self) {
    dtf_placement_free(&self->placement);
    dtf_gradients_free(&self->gradients);
    dtf_topology_free(&self->topology);
    dtf_job_free(self->job);
    free(self->described.chars);
    self->job = NULL;
    self->described = (dtf_text){0};
}

#define SETTING DTF_CLEANUP(release) setting

static dtf_status place_with(setting *self, const char *const *overrides) {
    release(self);
    for (int i = 0; i < self->ps; i++)
        dtf_topology_add_task(&self->topology, "ps", i, NULL, 1, 0);
    for (int i = 0; i < self->workers; i++)
        dtf_topology_add_task(&self->topology, self->worker_job ? self->worker_job : "worker", i, NULL, self->cpus,
                              self->gpus);
    dtf_job *job = self->job = jobs_must_parse(self->text ? self->text : mlp, overrides);
    if (job->train.present)
        assert_succeeds(dtf_differentiate(job->graph, job->train.loss.output, job->variables.items,
                                          (int)job->variables.count, DTF_GRADIENTS_ALL_DENSE, &self->gradients));
    DTF_AUTO_FREE bool *needed = DTF_NEW_ARRAY(bool, job->graph->nodes.count);
    DTF_EACH (node, &job->graph->nodes)
        needed[(*node)->id] = strcmp((*node)->name, "idle") != 0;
    json_auto_t *existing = self->existing ? jobs_json(self->existing) : NULL;
    return dtf_place(job, &self->topology, &(dtf_place_request){needed, !self->fetching, existing}, &self->placement);
}

#define try_place(self, ...) place_with(self, (const char *[]){"version=1", ##__VA_ARGS__, NULL})
#define place(...) assert_succeeds(try_place(__VA_ARGS__))

// "ps1", "worker0", or with a device other than CPU:0, "worker0/GPU1".
static void describe(setting *self, int device) {
    const dtf_device_info *info = &self->topology.devices.items[device];
    const dtf_task_info *task = &self->topology.tasks.items[info->task];
    dtf_text_printf(&self->described, "%s%d", task->job, task->index);
    if (info->type != DTF_CPU || info->index)
        dtf_text_printf(&self->described, "/%s%d", dtf_device_type_names[info->type], info->index);
}

// The variables apart by spaces, and the parts of each joined by '+'.
static const char *homes(setting *self) {
    self->described.length = 0;
    for (int i = 0; i < self->placement.variable_count; i++) {
        for (int part = 0; part < self->placement.variables[i].part_count; part++) {
            dtf_text_printf(&self->described, "%s", part ? "+" : i ? " " : "");
            describe(self, self->placement.variables[i].parts[part].device);
        }
    }
    return self->described.chars;
}

// The node's device in each tower.
static const char *devices_of(setting *self, const dtf_node *node) {
    self->described.length = 0;
    for (int i = 0; i < self->placement.worker_count; i++) {
        for (int tower = 0; tower < self->placement.workers[i].device_count; tower++) {
            dtf_text_printf(&self->described, "%s", i || tower ? " " : "");
            describe(self,
                     dtf_placement_device(&self->placement, node, self->placement.workers[i].first_device + tower));
        }
    }
    return self->described.chars;
}

#define assert_runs_on(self, name, expected) \
    assert_string_equal(devices_of(self, jobs_node((self)->job, name)), expected)

static void strategies_deal_the_mlp(void **state) {
    (void)state;
    SETTING s = {.ps = 3, .workers = 2};
    place(&s, "config.ps_strategy=round_robin");
    assert_string_equal(homes(&s), "ps0 ps1 ps2 ps0");
    place(&s, "config.ps_strategy=greedy");
    assert_string_equal(homes(&s), "ps0 ps1 ps2 ps1");
    place(&s);
    assert_string_equal(homes(&s), "ps0 ps2 ps1 ps2");
    assert_int_equal(s.placement.mode, DTF_MODE_SYNC);
    assert_runs_on(&s, "product1", "worker0 worker1");
    assert_runs_on(&s, "set", "ps2 ps2");
    assert_null(dtf_placement_variable(&s.placement, jobs_node(s.job, "set")));
}

static char *variables_of_shapes(const char *const *shapes) {
    dtf_text text = {0};
    for (int i = 0; shapes[i]; i++)
        dtf_text_printf(&text, "%s{'name': 'v%d', 'op': 'Variable', 'shape': [%s]}", i ? ", " : "{'nodes': [", i,
                        shapes[i]);
    dtf_text_printf(&text, "]}");
    return text.chars;
}

#define VARIABLES(...) variables_of_shapes((const char *[]){__VA_ARGS__, NULL})

static void assert_balanced(const char *text) {
    SETTING s = {.ps = 4, .workers = 1, .text = text};
    place(&s);
    int64_t loads[4] = {0}, total = 0;
    for (int i = 0; i < s.placement.variable_count; i++) {
        const dtf_placed_variable *variable = &s.placement.variables[i];
        const dtf_spec *spec = &variable->node->outputs[0];
        for (int part = 0; part < variable->part_count; part++)
            loads[variable->parts[part].device] += variable->parts[part].rows * dtf_spec_row_bytes(spec);
        total += dtf_spec_bytes(spec);
    }
    assert_int_equal(loads[0] + loads[1] + loads[2] + loads[3], total);
    for (int task = 0; task < 4; task++)
        assert_true((double)loads[task] <= 1.2 * (double)total / 4);
}

static void auto_balances_a_cnn_and_a_wide_mlp(void **state) {
    (void)state;
    DTF_AUTO_FREE char *cnn =
        VARIABLES("5, 5, 1, 32", "32", "5, 5, 32, 64", "64", "3136, 1024", "1024", "1024, 10", "10");
    DTF_AUTO_FREE char *wide = VARIABLES("784, 2048", "2048", "2048, 2048", "2048", "2048, 10", "10");
    assert_balanced(cnn);
    assert_balanced(wide);
}

static void auto_splits_only_what_is_big(void **state) {
    (void)state;
    DTF_AUTO_FREE char *text = VARIABLES("250000", "249999");
    SETTING s = {.ps = 3, .workers = 1, .text = text};
    place(&s);
    assert_string_equal(homes(&s), "ps0+ps1+ps2 ps1");
    place(&s, "nodes.v1.shape=[3500000]"); // v0 is now exactly a fifth of a share
    assert_string_equal(homes(&s), "ps2 ps0+ps1+ps2");
    place(&s, "nodes.v0.shape=[2, 250000]");
    assert_string_equal(homes(&s), "ps0+ps1 ps2");
    place(&s, "nodes.v0.partitions=2");
    assert_string_equal(homes(&s), "ps1+ps2 ps0");
    place(&s, "nodes.v0.device=/job:ps");
    assert_string_equal(homes(&s), "ps0+ps1+ps2 ps1");
    place(&s, "nodes.v0.device=/task:0");
    assert_string_equal(homes(&s), "ps0 ps1");
    place(&s, "nodes.v1.colocate_with=v0");
    assert_string_equal(homes(&s), "ps0 ps0");
}

static void the_first_parts_are_longer(void **state) {
    (void)state;
    SETTING s = {.ps = 2, .workers = 1};
    place(&s, "nodes.w1.partitions=5", "config.ps_strategy=round_robin");
    assert_string_equal(homes(&s), "ps0+ps1+ps0+ps1+ps0 ps1 ps0 ps1");
    const dtf_variable_part *parts = dtf_placement_variable(&s.placement, jobs_node(s.job, "w1"))->parts;
    assert_string_equal(parts[4].name, "w1/part_4");
    assert_true(parts[3].first_row == 471 && parts[3].rows == 157 && parts[4].first_row == 628 && parts[4].rows == 156);
    assert_fails(try_place(&s, "nodes.11={'name': 'v', 'op': 'Variable', 'shape': [1e12], 'partitions': 1e12}"),
                 DTF_INVALID, "\"v\"", "limit");
}

static void settles_the_mode(void **state) {
    (void)state;
    static const char first[] = "worker0 worker0 worker0 worker0";
    static const struct {
        int ps;
        bool fetching;
        const char *overrides[3], *homes;
        dtf_mode mode;
    } cases[] = {
        {0, false, {"nodes.w1.partitions=3"}, first, DTF_MODE_ALLREDUCE},
        {1, false, {"train.mode=allreduce", "nodes.w1.device=/job:ps"}, first, DTF_MODE_ALLREDUCE},
        {0, false, {"nodes.w1.device=/job:ps/task:0", "config.allow_soft_placement=true"}, first, DTF_MODE_ALLREDUCE},
        {1, false, {"train.mode=async"}, "ps0 ps0 ps0 ps0", DTF_MODE_ASYNC},
        {0, false, {"train.mode=async", "train.workers=[1]"}, first, DTF_MODE_ASYNC},
        {0, false, {"nodes.b2.container=c"}, first, DTF_MODE_SYNC},
        {0, true, {"train.mode=async"}, first, DTF_MODE_SYNC},
        {1, true, {0}, "ps0 ps0 ps0 ps0", DTF_MODE_SYNC},
    };
    for (size_t i = 0; i < DTF_COUNT(cases); i++) {
        SETTING s = {.ps = cases[i].ps, .workers = 2, .fetching = cases[i].fetching};
        assert_succeeds(place_with(&s, cases[i].overrides));
        assert_string_equal(homes(&s), cases[i].homes);
        assert_int_equal(s.placement.mode, cases[i].mode);
        assert_int_equal(s.placement.variables[0].mirrored, cases[i].mode == DTF_MODE_ALLREDUCE);
        if (cases[i].mode == DTF_MODE_ALLREDUCE)
            assert_runs_on(&s, "w1", "worker0 worker1");
        assert_false(s.placement.as_written);
    }
}

static void a_graph_that_names_a_worker_runs_as_written(void **state) {
    (void)state;
    SETTING s = {.workers = 2};
    place(&s, "nodes.product2.device=/job:worker/task:1", "nodes.layer2.colocate_with=product2");
    assert_true(s.placement.as_written);
    assert_int_equal(s.placement.mode, DTF_MODE_SYNC);
    assert_string_equal(homes(&s), "worker0 worker0 worker1 worker1");
    assert_string_equal(devices_of(&s, s.gradients.variables[2].dense.node), "worker1 worker1");
    assert_non_null(strstr(dtf_placement_why(&s.placement, jobs_node(s.job, "w2")), "product2"));
    place(&s, "nodes.b2.device=/job:worker/task:1");
    assert_true(s.placement.as_written);
    assert_string_equal(homes(&s), "worker0 worker0 worker0 worker1");

    // Training looks only at what the loss needs, and another run at all that it needs.
    const char *aside = "nodes.11={'name': 'aside', 'op': 'Neg', 'inputs': ['loss'], 'device': '/task:1'}";
    place(&s, aside);
    assert_false(s.placement.as_written);
    s.fetching = true;
    place(&s, aside);
    assert_true(s.placement.as_written);
}

static void a_nodes_device_wins_field_by_field(void **state) {
    (void)state;
    SETTING s = {.ps = 2, .workers = 2, .gpus = 2};
    place(&s, "nodes.x.device=/cpu:0", "nodes.product1.device=/job:worker/device:GPU", "nodes.layer1.device=/gpu:1",
          "nodes.product2.device=/job:ps", "nodes.layer2.colocate_with=b2", "nodes.b2.device=/job:ps/task:1");
    assert_false(s.placement.as_written);
    assert_runs_on(&s, "loss", "worker0/GPU0 worker0/GPU1 worker1/GPU0 worker1/GPU1");
    assert_runs_on(&s, "x", "worker0 worker0 worker1 worker1");
    assert_runs_on(&s, "product1", "worker0/GPU0 worker0/GPU1 worker1/GPU0 worker1/GPU1");
    assert_runs_on(&s, "layer1", "worker0/GPU1 worker0/GPU1 worker1/GPU1 worker1/GPU1");
    assert_runs_on(&s, "product2", "ps0 ps0 ps0 ps0");
    assert_runs_on(&s, "layer2", "ps1 ps1 ps1 ps1");
}

static void uses_the_chosen_workers_of_any_job(void **state) {
    (void)state;
    SETTING s = {.workers = 3, .cpus = 2, .worker_job = "local"};
    place(&s, "train.workers=[2, 1]");
    assert_runs_on(&s, "loss", "local1 local1/CPU1 local2 local2/CPU1");
    assert_runs_on(&s, "set", "local1 local1 local2 local2");
    assert_fails(try_place(&s, "train.workers=[0, 3]"), DTF_INVALID, "no /job:local/task:3", "has 3 workers");
    s.ps = 1;
    s.workers = 0;
    assert_fails(try_place(&s), DTF_INVALID, "no worker");
}

static void constraints_spread_through_a_group(void **state) {
    (void)state;
    SETTING s = {.ps = 3, .workers = 1};
    place(&s, "nodes.w1.colocate_with=b1", "nodes.set.device=/job:ps/task:2");
    assert_string_equal(homes(&s), "ps2 ps2 ps0 ps1");
    place(&s, "nodes.loss.colocate_with=idle", "nodes.idle.device=/job:ps/task:1");
    assert_runs_on(&s, "loss", "ps1");
    assert_string_equal(devices_of(&s, s.gradients.seed), "ps1");
    place(&s, "nodes.idle.colocate_with=w1", "nodes.idle.device=/job:nowhere");
    assert_string_equal(homes(&s), "ps0 ps2 ps1 ps2");
}

static void what_cannot_be_met_fails_unless_placement_is_soft(void **state) {
    (void)state;
    static const struct {
        const char *first, *second, *third, *message, *loss_runs_on;
    } cases[] = {
        {"nodes.loss.device=/gpu:0", NULL, NULL,
         "node \"loss\" (Mean) asks for device \"/gpu:0\", but /job:worker/task:0 has no such device; the devices are "
         "/job:ps/replica:0/task:0/device:CPU:0, /job:worker/replica:0/task:0/device:CPU:0 and "
         "/job:worker/replica:0/task:1/device:CPU:0",
         "worker0 worker1"},
        {"nodes.loss.device=/job:worker/task:2", NULL, NULL, "has no /job:worker/task:2", "worker0 worker1"},
        {"nodes.loss.device=/job:other/task:0", NULL, NULL, "has no other task", "worker0 worker1"},
        {"nodes.loss.device=/job:ps/replica:1", NULL, NULL, "replica 0", "ps0 ps0"},
        {"nodes.loss.device=/job:ps/gpu:0", NULL, NULL, "/job:ps/task:0 has no such device", "ps0 ps0"},
        {"nodes.w1.device=/gpu:0", NULL, NULL, "node \"w1\" (Variable)", "worker0 worker1"},
        {"nodes.w1.device=/job:ps/task:0", "train.mode=allreduce", NULL, "allreduce keeps a copy", "worker0 worker1"},
        {"nodes.loss.device=/job:worker", "nodes.loss.colocate_with=w1", "nodes.w1.device=/job:ps",
         "node \"loss\" (Mean) asks for device \"/job:worker\" and node \"w1\" (Variable) for \"/job:ps\"", "ps0 ps0"},
        {"nodes.set.device=/job:worker", "nodes.b1.device=/job:ps", NULL, "an assignment runs", "worker0 worker1"},
    };
    SETTING s = {.ps = 1, .workers = 2};
    for (size_t i = 0; i < DTF_COUNT(cases); i++) {
        assert_fails(try_place(&s, cases[i].first, cases[i].second, cases[i].third), DTF_INVALID, cases[i].message,
                     "allow_soft_placement");
        place(&s, "config.allow_soft_placement=true", cases[i].first, cases[i].second, cases[i].third);
        assert_runs_on(&s, "loss", cases[i].loss_runs_on);
    }
    place(&s, "nodes.idle.device=/job:other/gpu:3");
    assert_fails(try_place(&s, "train.collective=mpi"), DTF_INVALID, "has ps tasks");
    s.ps = 0;
    assert_fails(try_place(&s, "nodes.w1.device=/job:ps"), DTF_INVALID, "the cluster has no ps task");
}

#define ON_PS(task) "'device': '/job:ps/replica:0/task:" #task "/device:CPU:0'"

static void variables_in_a_container_stay_where_they_are(void **state) {
    (void)state;
    SETTING s = {.ps = 3, .workers = 1};
    s.existing =
        "{'c': {'w1': [{'first_row': 0, 'rows': 4, " ON_PS(2) "}, {'first_row': 4, 'rows': 780, " ON_PS(0) "}]}}";
    place(&s, "config.container=c", "nodes.b2.colocate_with=w1");
    assert_string_equal(homes(&s), "ps2+ps0 ps2 ps1 ps2");
    assert_int_equal(s.placement.variables[0].parts[1].rows, 780);
    place(&s, "config.container=other");
    assert_string_equal(homes(&s), "ps0 ps2 ps1 ps2");
    s.existing = "{'c': {'b1': [{'first_row': 0, 'rows': 99, " ON_PS(0) "}]}}";
    assert_fails(try_place(&s, "config.container=c"), DTF_INVALID, "\"b1\" in container \"c\"", "99 rows", "[100]");
    s.existing = "{'c': {'b1': [{'first_row': 0, 'rows': 100, " ON_PS(7) "}]}}";
    assert_fails(try_place(&s, "config.container=c"), DTF_INVALID, "task:7");
}

static void places_a_long_chain_of_colocations(void **state) {
    (void)state;
    DTF_AUTO_FREE dtf_text text = {0};
    dtf_text_printf(&text, "{'nodes': [{'name': 'v50000', 'op': 'Variable', 'shape': [], 'device': '/task:1'}");
    for (int i = 0; i < 50000; i++)
        dtf_text_printf(&text, ", {'name': 'v%d', 'op': 'Variable', 'shape': [], 'colocate_with': 'v%d'}", i, i + 1);
    dtf_text_printf(&text, "]}");
    SETTING s = {.ps = 2, .workers = 1, .text = text.chars};
    place(&s);
    assert_null(strstr(homes(&s), "ps0"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(strategies_deal_the_mlp),
        cmocka_unit_test(auto_balances_a_cnn_and_a_wide_mlp),
        cmocka_unit_test(auto_splits_only_what_is_big),
        cmocka_unit_test(the_first_parts_are_longer),
        cmocka_unit_test(settles_the_mode),
        cmocka_unit_test(a_graph_that_names_a_worker_runs_as_written),
        cmocka_unit_test(a_nodes_device_wins_field_by_field),
        cmocka_unit_test(uses_the_chosen_workers_of_any_job),
        cmocka_unit_test(constraints_spread_through_a_group),
        cmocka_unit_test(what_cannot_be_met_fails_unless_placement_is_soft),
        cmocka_unit_test(variables_in_a_container_stay_where_they_are),
        cmocka_unit_test(places_a_long_chain_of_colocations),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
