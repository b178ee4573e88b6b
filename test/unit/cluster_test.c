#include "support/net.h"

#include "cluster/spec.h"
#include "cluster/topology.h"

#define CLUSTER(name) DTF_CLEANUP(dtf_cluster_free) dtf_cluster name = {0}

static void expect_cluster(const dtf_cluster *cluster, const char *expected) {
    json_auto_t *json = dtf_cluster_to_json(cluster);
    DTF_AUTO_FREE char *text = json_dumps(json, JSON_COMPACT);
    assert_string_equal(text, expected);
    CLUSTER(again);
    assert_succeeds(dtf_cluster_from_json(json, &again));
    assert_null(dtf_cluster_difference(cluster, "", &again, ""));
}

static void addresses(void **state) {
    (void)state;
    static const char *const good[][2] = {
        {"localhost:2222", "localhost:2222"},
        {"grpc://Node-1.Example:1", "node-1.example:1"},
        {"[::1]:65535", "[::1]:65535"},
        {"[FE80::1%ethA]:0", "[fe80::1%ethA]:0"},
    };
    static const char *const bad[][2] = {
        {"", "no port"},          {"host", "no port"},        {"[::1]", "no port"},       {":2222", "no host"},
        {"h:", "the port is"},    {"h:65536", "up to 65535"}, {"h:-1", "the port is"},    {"::1:2222", "brackets"},
        {"http://h:1", "scheme"}, {"[zz]:1", "IPv6"},         {"a@b:1", "a host's name"}, {"h:1/x", "the port is"},
    };
    dtf_address address;
    for (size_t i = 0; i < DTF_COUNT(good); i++) {
        assert_succeeds(dtf_address_parse(good[i][0], &address));
        assert_string_equal(dtf_address_text(&address).chars, good[i][1]);
    }
    for (size_t i = 0; i < DTF_COUNT(bad); i++)
        assert_fails(dtf_address_parse(bad[i][0], &address), DTF_INVALID, bad[i][1]);
}

static void every_form_gives_one_cluster(void **state) {
    (void)state;
    const char *expected = "{\"ps\":[\"a:1\"],\"worker\":[\"b:2\",\"[::1]:3\"]}";
    scratch_write_text("spec", "\xef\xbb\xbfps|a:1,\r\nworker|b:2;[::1]:3\r\n");
    const char *forms[] = {"ps|a:1,worker|b:2;[::1]:3", " worker | grpc://B:2 ; [::1]:3; , ps|a:1,", expected,
                           "{\"worker\": {\"1\": \"[::1]:3\", \"0\": \"b:2\"}, \"ps\": [\"a:1\"], \"idle\": []}",
                           "spec"};
    for (size_t i = 0; i < DTF_COUNT(forms); i++) {
        CLUSTER(cluster);
        assert_succeeds(dtf_cluster_load(forms[i], &cluster));
        expect_cluster(&cluster, expected);
    }
    CLUSTER(hosts);
    assert_succeeds(dtf_cluster_from_hosts("a:1", "b:2, [::1]:3", &hosts));
    expect_cluster(&hosts, expected);
    assert_string_equal(hosts.tasks.items[2].name, "/job:worker/task:1");
}

static void order_keeps_the_workers_job_and_sparse_indexes(void **state) {
    (void)state;
    CLUSTER(cluster);
    assert_succeeds(dtf_cluster_parse(
        "{\"z\": {\"7\": \"h:1\"}, \"m\": [\"h:2\"], \"ps\": [\"h:3\"], \"a\": [\"h:4\"]}", &cluster));
    expect_cluster(&cluster, "{\"ps\":[\"h:3\"],\"z\":{\"7\":\"h:1\"},\"a\":[\"h:4\"],\"m\":[\"h:2\"]}");
    assert_string_equal(dtf_cluster_worker_job(&cluster), "z");
    assert_succeeds(dtf_cluster_add(&cluster, "worker", 0, "h:5"));
    assert_string_equal(dtf_cluster_worker_job(&cluster), "worker");
    assert_string_equal(cluster.tasks.items[1].job, "worker");
}

static void bad_specs_say_why(void **state) {
    (void)state;
    static const char *const bad[][2] = {
        {"ps|a:1,worker|A:1", "/job:ps/task:0 and /job:worker/task:0 have the same address, a:1"},
        {"ps|a:1,ps|b:1", "given twice"},
        {"worker|a:1,b:1", "found \"b:1\" where a job"},
        {"worker|a:1;;b:1", "/job:worker/task:1"},
        {"1st|a:1", "not a job's name"},
        {"{}", "no tasks"},
        {"{\"ps\": \"a:1\"}", "expected a list"},
        {"{\"ps\": [1]}", "found 1"},
        {"{\"ps\": {\"x\": \"a:1\"}}", "a task's index"},
        {"{\"ps\": [", "line 1"},
        {"missing.json", "is not a file"},
    };
    for (size_t i = 0; i < DTF_COUNT(bad); i++) {
        dtf_cluster cluster;
        assert_fails(dtf_cluster_load(bad[i][0], &cluster), DTF_INVALID, bad[i][1]);
        assert_int_equal(cluster.tasks.count, 0);
    }
}

static dtf_status read_tf_config(const char *task_json, dtf_device_name *task) {
    CLUSTER(cluster);
    DTF_AUTO_FREE char *text = dtf_format("{\"cluster\": {\"worker\": [\"a:1\", \"b:1\"]}, \"task\": %s}", task_json);
    return dtf_cluster_from_tf_config(text, &cluster, task);
}

static void tf_config_names_the_task(void **state) {
    (void)state;
    dtf_device_name task;
    assert_succeeds(read_tf_config("{\"type\": \"worker\", \"index\": \"1\"}", &task));
    assert_string_equal(dtf_device_name_text(&task).chars, "/job:worker/task:1");
    assert_succeeds(read_tf_config("{\"type\": \"evaluator\", \"index\": 0}", &task));
    assert_succeeds(read_tf_config("{}", &task));
    assert_false(task.has_task);
    assert_fails(read_tf_config("{\"type\": \"worker\", \"index\": 2}", &task), DTF_INVALID,
                 "TF_CONFIG: the cluster spec has no /job:worker/task:2; it has worker (2 tasks, 0 to 1)");
    assert_fails(read_tf_config("{\"type\": \"worker\", \"index\": -1}", &task), DTF_INVALID, "task.index");
}

static void differences_are_shown(void **state) {
    (void)state;
    CLUSTER(a);
    CLUSTER(b);
    assert_succeeds(dtf_cluster_parse("ps|a:1,worker|b:1", &a));
    assert_succeeds(dtf_cluster_parse("ps|a:2,worker|b:1;c:1", &b));
    DTF_AUTO_FREE char *text = dtf_cluster_difference(&a, "here", &b, "there");
    assert_string_equal(text,
                        "/job:ps/task:0 is a:1 here but a:2 there; /job:worker/task:1 is absent here but c:1 there");
}

static dtf_device_name device(const char *text) {
    dtf_device_name name;
    assert_succeeds(dtf_device_name_parse(text, &name));
    return name;
}

static void device_names(void **state) {
    (void)state;
    static const char *const good[][2] = {
        {"", ""},
        {"/gpu:1", "/device:GPU:1"},
        {"/task:2/job:ps/cpu:0", "/job:ps/task:2/device:CPU:0"},
        {"/job:worker/replica:0/task:*/device:GPU:*", "/job:worker/replica:0/device:GPU"},
    };
    static const char *const bad[][2] = {
        {"/jbo:ps", "did you mean \"job\""},
        {"/task:x", "expected a number"},
        {"/device:TPU:0", "CPU or GPU"},
        {"/task:0/task:1", "twice"},
        {"ps", "no value"},
        {"/task:99999999999", "a number"},
    };
    dtf_device_name name;
    for (size_t i = 0; i < DTF_COUNT(good); i++) {
        name = device(good[i][0]);
        assert_string_equal(dtf_device_name_text(&name).chars, good[i][1]);
    }
    for (size_t i = 0; i < DTF_COUNT(bad); i++)
        assert_fails(dtf_device_name_parse(bad[i][0], &name), DTF_INVALID, bad[i][1]);

    dtf_device_name own = device("/job:ps/gpu:1"), fallback = dtf_device_name_full("worker", 3, DTF_CPU, 0);
    name = dtf_device_name_merge(&own, &fallback);
    assert_string_equal(dtf_device_name_text(&name).chars, "/job:ps/replica:0/task:3/device:GPU:1");
    assert_true(dtf_device_name_matches(&own, &name));
    assert_false(dtf_device_name_matches(&own, &fallback));
}

static void topology_lists_devices(void **state) {
    (void)state;
    DTF_CLEANUP(dtf_topology_free) dtf_topology topology = {0};
    dtf_topology_add_task(&topology, "ps", 0, NULL, 0, 0);
    assert_null(dtf_topology_worker_job(&topology));
    int task = dtf_topology_add_task(&topology, "local", 4, "h:1", 2, 1);
    assert_string_equal(dtf_topology_worker_job(&topology), "local");
    assert_int_equal(topology.tasks.items[task].first_device, 1);
    assert_int_equal(topology.tasks.items[task].device_count, 3);
    assert_string_equal(topology.devices.items[3].name, "/job:local/replica:0/task:4/device:GPU:0");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(addresses),
        SCRATCH_TEST(every_form_gives_one_cluster),
        cmocka_unit_test(order_keeps_the_workers_job_and_sparse_indexes),
        cmocka_unit_test(bad_specs_say_why),
        cmocka_unit_test(tf_config_names_the_task),
        cmocka_unit_test(differences_are_shown),
        cmocka_unit_test(device_names),
        cmocka_unit_test(topology_lists_devices),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
