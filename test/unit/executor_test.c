// Executors joined by socket pairs, on partitions that are written out here.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <semaphore.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>

#include "base/clock.h"
#include "cpu/cpu.h"
#include "exec/executor.h"
#include "net/channel.h"
#include "ops/ops.h"

enum { PATIENCE = 30 };

typedef struct {
    dtf_loop *loop;
    dtf_pool *pool;
    dtf_outbox outbox;
    dtf_steps unfinished;
    dtf_container *container;
    dtf_executor *executor;
} task;

static void must(dtf_status status) {
    if (status)
        fail_msg("%s", status->message);
}

// JSON with ' for ".
static json_t *parse(const char *text) {
    DTF_AUTO_FREE char *copy = dtf_strdup(text);
    for (char *quote; (quote = strchr(copy, '\''));)
        *quote = '"';
    json_t *json = json_loads(copy, 0, NULL);
    assert_non_null(json);
    return json;
}

static dtf_container *find_container(void *context, const char *name) {
    (void)name;
    return context;
}

// Two kernels are replaced by ones that go on only when the test posts this.
static sem_t go_on;

static dtf_status wait_for_the_test(dtf_call *call) {
    (void)call;
    bool posted = sem_timedwait(&go_on, &(struct timespec){.tv_sec = time(NULL) + PATIENCE}) == 0;
    return posted ? DTF_OK : dtf_fail(DTF_FAILED, "the test did not get what it waits for");
}

// Fills a quarter of the output with its number.
static dtf_status make_a_quarter(dtf_call *call, int64_t *made) {
    DTF_TRY(wait_for_the_test(call));
    int64_t quarter = dtf_spec_bytes(&call->outputs[0].spec) / 4;
    memset((char *)call->outputs[0].data + *made, (int)(*made / quarter + 1), (size_t)quarter);
    *made += quarter;
    return DTF_OK;
}

static const dtf_kernel *find_kernel(const char *op) {
    static const dtf_kernel paced[] = {{"MatMul", .run_part = make_a_quarter}, {"Assign", .run = wait_for_the_test}};
    for (size_t i = 0; i < DTF_COUNT(paced); i++)
        if (strcmp(op, paced[i].op) == 0)
            return &paced[i];
    return dtf_cpu_backend.find_kernel(op);
}

static dtf_backend backend;

static dtf_node *node_at(const dtf_routine *routine, const json_t *id) {
    assert_in_range(json_integer_value(id), 0, routine->graph->nodes.count - 1);
    return routine->graph->nodes.items[json_integer_value(id)];
}

// Inputs are [id, port], and ids run through all lanes. A Recv has its spec beside its attributes.
static void add_node(dtf_partition *partition, int replica, const json_t *json) {
    enum { MOST_INPUTS = 2 };
    dtf_routine *routine = partition->routines.items;
    dtf_output inputs[MOST_INPUTS];
    dtf_node *after[MOST_INPUTS], *node;
    dtf_node_def def = {dtf_arena_strdup(&partition->arena, dtf_json_string_at(json, "name")),
                        dtf_op_find(dtf_json_string_at(json, "op")), json_object_get(json, "attrs"), .inputs = inputs,
                        .after = after};
    size_t i;
    json_t *each;
    json_array_foreach (json_object_get(json, "inputs"), i, each)
        inputs[def.input_count++] =
            (dtf_output){node_at(routine, json_array_get(each, 0)), (int)json_integer_value(json_array_get(each, 1))};
    json_array_foreach (json_object_get(json, "after"), i, each)
        after[def.after_count++] = node_at(routine, each);
    dtf_spec spec;
    dtf_edge_params edge;
    if (json_object_get(json, "spec")) {
        const void *params;
        must(dtf_spec_from_json(json_object_get(json, "spec"), &spec));
        must(dtf_graph_params(routine->graph, def.op, def.attrs, &params));
        edge = *(const dtf_edge_params *)params;
        edge.spec = &spec;
        def.params = &edge;
        def.attrs = NULL;
    }
    must(dtf_graph_add(routine->graph, &def, &node));
    DTF_PUSH(&routine->notes, (dtf_node_note){.site.device = (int)dtf_json_int_at(json, "device"),
                                              .replica = replica,
                                              .stored = (int)dtf_json_int_at(json, "stored"),
                                              .once = dtf_json_bool_at(json, "once")});
}

typedef struct {
    dtf_pacing pacing;
    int64_t max_staleness;
} pace;

// Two tasks, of which the first leads. Each lane is a replica's.
static dtf_partition write_partition(int number, pace how, const char *lanes) {
    dtf_partition partition = {.self = number};
    DTF_PUSH(&partition.task_names, "first");
    DTF_PUSH(&partition.task_names, "second");
    DTF_PUSH(
        &partition.routines,
        (dtf_routine){
            DTF_ACTION_TRAIN, how.pacing, 0, how.max_staleness, "", {1, 1, 0, 1}, .graph = dtf_graph_new(dtf_op_find)});
    dtf_routine *routine = partition.routines.items;
    DTF_AUTO_FREE char *text = dtf_format("[%s]", lanes);
    json_auto_t *list = parse(text);
    size_t index, i;
    json_t *lane, *each;
    json_array_foreach (list, index, lane) {
        dtf_lane_share share = {.number = (int)dtf_json_int_at(lane, "lane")};
        json_array_foreach (json_object_get(lane, "followers"), i, each)
            DTF_PUSH(&share.followers, (int)json_integer_value(each));
        DTF_PUSH(&routine->lanes, share);
        DTF_PUSH(&routine->replicas, (dtf_replica){number, .lane = share.number, .slices = {0, 1}});
        json_array_foreach (json_object_get(lane, "nodes"), i, each)
            add_node(&partition, (int)index, each);
    }
    return partition;
}

// Each task stores "w", two zeros.
static dtf_status start_task(task *self, int number, pace how, const char *lanes) {
    static const dtf_offsets no_offsets;
    static const dtf_device cpu = {.backend = &backend};
    *self = (task){.pool = dtf_pool_new(2), .container = dtf_container_new("")};
    must(dtf_loop_new(&self->loop));
    dtf_outbox_init(&self->outbox);
    const dtf_spec two = {.shape = {1, {2}}};
    dtf_stored_tensor *w = NULL;
    must(dtf_container_add(self->container, &(dtf_stored){"w", "", "w", "w", "", .spec = two, .whole = two}, cpu, &w));
    memset(w->data, 0, 2 * sizeof(float));
    dtf_partition partition = write_partition(number, how, lanes);
    dtf_executor_setting setting = {.loop = self->loop,
                                    .team = {self->pool, 1},
                                    .concurrent_kernels = 1,
                                    .device_count = 1,
                                    .devices = &cpu,
                                    .outbox = &self->outbox,
                                    .unfinished = &self->unfinished,
                                    .offsets = &no_offsets,
                                    .stored = &w,
                                    .stored_count = 1,
                                    .find_container = find_container,
                                    .context = self->container};
    return dtf_executor_new(&partition, &setting, &self->executor);
}

static void end_task(task *self) {
    dtf_executor_free(self->executor);
    dtf_pool_free(self->pool);
    dtf_loop_free(self->loop);
    dtf_outbox_destroy(&self->outbox);
    dtf_container_free(self->container);
    free(self->unfinished.items);
}

// Gives the task one end of a stream, and returns the other.
static dtf_net_stream *plug(task *self, int peer) {
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    must(dtf_executor_attach(self->executor, peer, dtf_channel_new(ends[0], "a task")));
    return dtf_channel_new(ends[1], "a task");
}

static void run_until(task *leader, int64_t step) {
    must(dtf_executor_start(leader->executor,
                            &(dtf_start_request){.routine = DTF_ACTION_TRAIN, .until = step, .log_every = 1}));
}

// Polls until `key` comes, and returns its value. The reports on the way are added to `reports`, if given.
static json_t *await(task *self, const char *key, json_t *reports) {
    for (double deadline = dtf_now() + PATIENCE; dtf_now() < deadline;) {
        DTF_CLEANUP(dtf_mail_free) dtf_mail mail = dtf_outbox_poll(&self->outbox, dtf_now() + 0.1, true);
        json_auto_t *news = dtf_news_write(&mail.news);
        dtf_executor_tend(self->executor);
        json_array_extend(reports, json_object_get(news, "reports"));
        if (json_object_get(news, key))
            return json_incref(json_object_get(news, key));
    }
    fail_msg("no \"%s\" came", key);
    return NULL;
}

#define LOCKSTEP ((pace){DTF_PACING_LOCKSTEP, -1})
#define SEND_W \
    "{'name': 'w', 'op': 'ReadVariable', 'attrs': {'spec': {'dtype': 'float32', 'shape': [2]}}}," \
    "{'name': 'a', 'op': 'Window', 'inputs': [[0, 0]], 'attrs': {'spec': {'dtype': 'float32', 'shape': [1]}}}," \
    "{'name': 'b', 'op': 'Window', 'inputs': [[0, 0]], 'attrs': {'spec': {'dtype': 'float32', 'shape': [1]}, " \
    "'offset': 4}}," \
    "{'name': 'send_a', 'op': 'Send', 'inputs': [[1, 0]], 'attrs': {'edge': 0, 'task': 1}}," \
    "{'name': 'send_b', 'op': 'Send', 'inputs': [[2, 0]], 'attrs': {'edge': 1, 'task': 1}},"

// The leader sends w in two pieces, and adds to it what comes back: w + [1, 2].
static const char leader_lane[] =
    "{'lane': 0, 'followers': [1], 'nodes': [" SEND_W
    "{'name': 'g', 'op': 'Recv', 'attrs': {'edge': 2, 'task': 1, 'what': 'the increment'}, 'spec': {'dtype': "
    "'float32', 'shape': [2]}},"
    "{'name': 'sum', 'op': 'Sum', 'inputs': [[5, 0]]},"
    "{'name': 'report', 'op': 'Report', 'inputs': [[6, 0]], 'attrs': {'names': ['loss']}},"
    "{'name': 'add', 'op': 'ApplyIncrement', 'inputs': [[0, 0], [5, 0]], 'after': [7]},"
    "{'name': 'done', 'op': 'Advance', 'after': [8]}]}";

static const char follower_lane[] =
    "{'lane': 0, 'nodes': ["
    "{'name': 'a', 'op': 'Recv', 'attrs': {'edge': 0, 'task': 0}, 'spec': {'dtype': 'float32', 'shape': [1]}},"
    "{'name': 'b', 'op': 'Recv', 'attrs': {'edge': 1, 'task': 0}, 'spec': {'dtype': 'float32', 'shape': [1]}},"
    "{'name': 'w', 'op': 'Assemble', 'inputs': [[0, 0], [1, 0]], 'attrs': {'spec': {'dtype': 'float32', 'shape': "
    "[2]}}},"
    "{'name': 'c', 'op': 'Const', 'attrs': {'value': [1, 2]}, 'once': true},"
    "{'name': 'g', 'op': 'Add', 'inputs': [[3, 0], [2, 0]]},"
    "{'name': 'send', 'op': 'Send', 'inputs': [[4, 0]], 'attrs': {'edge': 2, 'task': 0}}]}";

static void steps_go_on_from_one_range_to_the_next(void **state) {
    (void)state;
    task leader, follower;
    must(start_task(&leader, 0, LOCKSTEP, leader_lane));
    must(start_task(&follower, 1, LOCKSTEP, follower_lane));
    must(dtf_executor_attach(follower.executor, 0, plug(&leader, 1)));
    json_auto_t *reports = json_array();
    for (int64_t until = 5; until <= 10; until += 5) {
        run_until(&leader, until);
        json_auto_t *done = await(&leader, "done", reports);
        assert_int_equal(dtf_json_int_at(done, "step"), until);
    }
    assert_int_equal(json_array_size(reports), 10);
    for (size_t i = 0; i < 10; i++) {
        assert_int_equal(dtf_json_int_at(json_array_get(reports, i), "step"), i + 1);
        assert_true(json_real_value(json_object_get(json_array_get(reports, i), "loss")) == 3 << i);
    }
    const float *w = dtf_container_find(leader.container, "w")->data;
    assert_true(w[0] == 1023 && w[1] == 2046);
    end_task(&leader);
    end_task(&follower);
}

static void an_update_waits_until_a_big_tensor_has_left(void **state) {
    (void)state;
    task leader;
    must(start_task(&leader, 0, LOCKSTEP,
                    "{'lane': 0, 'nodes': ["
                    "{'name': 'big', 'op': 'Const', 'attrs': {'value': 1, 'shape': [2000000]}},"
                    "{'name': 'send', 'op': 'Send', 'inputs': [[0, 0]], 'attrs': {'edge': 0, 'task': 1}},"
                    "{'name': 'w', 'op': 'ReadVariable', 'attrs': {'spec': {'dtype': 'float32', 'shape': [2]}}},"
                    "{'name': 'c', 'op': 'Const', 'attrs': {'value': [1, 2]}},"
                    "{'name': 'add', 'op': 'ApplyIncrement', 'inputs': [[2, 0], [3, 0]], 'after': [0]},"
                    "{'name': 'done', 'op': 'Advance', 'after': [4]}]}"));
    dtf_net_stream *stream = plug(&leader, 1);
    run_until(&leader, 1);
    dtf_frame frame;
    must(dtf_net_stream_receive_header(stream, &frame, dtf_now() + PATIENCE));
    assert_int_equal(leader.container->step, 0);
    DTF_AUTO_FREE char *payload = DTF_NEW_ARRAY(char, frame.bytes);
    must(dtf_net_stream_receive_payload(stream, payload, frame.bytes, dtf_now() + PATIENCE));
    json_auto_t *done = await(&leader, "done", NULL);
    assert_int_equal(dtf_json_int_at(done, "step"), 1);
    const float *w = dtf_container_find(leader.container, "w")->data;
    assert_true(w[0] == 1 && w[1] == 2);
    dtf_net_stream_close(stream);
    end_task(&leader);
}

static void a_small_tensor_leaves_before_a_long_update(void **state) {
    (void)state;
    task leader;
    must(start_task(&leader, 0, LOCKSTEP,
                    "{'lane': 0, 'nodes': ["
                    "{'name': 'big', 'op': 'Const', 'attrs': {'value': 1, 'shape': [6000000]}},"
                    "{'name': 'c', 'op': 'Const', 'attrs': {'value': 1}, 'after': [0]},"
                    "{'name': 'send', 'op': 'Send', 'inputs': [[1, 0]], 'attrs': {'edge': 0, 'task': 1}},"
                    "{'name': 'update', 'op': 'Assign', 'inputs': [[0, 0], [0, 0]], 'after': [1]},"
                    "{'name': 'done', 'op': 'Advance', 'after': [3]}]}"));
    dtf_net_stream *stream = plug(&leader, 1);
    run_until(&leader, 1);
    must(dtf_net_stream_receive_header(stream, &(dtf_frame){0}, dtf_now() + PATIENCE));
    sem_post(&go_on);
    json_auto_t *done = await(&leader, "done", NULL);
    assert_int_equal(dtf_json_int_at(done, "step"), 1);
    dtf_net_stream_close(stream);
    end_task(&leader);
}

static void receive_filled(dtf_net_stream *stream, size_t bytes, char with) {
    DTF_AUTO_FREE char *got = DTF_NEW_ARRAY(char, bytes);
    must(dtf_net_stream_receive_payload(stream, got, bytes, dtf_now() + PATIENCE));
    assert_int_equal(got[0], with);
    assert_memory_equal(got, got + 1, bytes - 1);
}

static void a_product_leaves_while_it_is_being_made(void **state) {
    (void)state;
    enum { QUARTER = 512 * 512 };
    task leader;
    must(start_task(&leader, 0, LOCKSTEP,
                    "{'lane': 0, 'nodes': ["
                    "{'name': 'x', 'op': 'Const', 'attrs': {'value': 1, 'shape': [512, 512]}},"
                    "{'name': 'y', 'op': 'MatMul', 'inputs': [[0, 0], [0, 0]]},"
                    "{'name': 'rest', 'op': 'Window', 'inputs': [[1, 0]], 'attrs': {'spec': {'dtype': 'float32', "
                    "'shape': [384, 512]}, "
                    "'offset': 262144}},"
                    "{'name': 'send', 'op': 'Send', 'inputs': [[2, 0]], 'attrs': {'edge': 0, 'task': 1}},"
                    "{'name': 'done', 'op': 'Advance', 'after': [3]}]}"));
    dtf_net_stream *stream = plug(&leader, 1);
    run_until(&leader, 2);
    for (int step = 1; step <= 2; step++) {
        dtf_frame frame;
        sem_post(&go_on);
        for (char quarter = 2; quarter <= 4; quarter++) {
            sem_post(&go_on);
            if (quarter == 2)
                must(dtf_net_stream_receive_header(stream, &frame, dtf_now() + PATIENCE));
            receive_filled(stream, QUARTER, quarter);
        }
        assert_int_equal(frame.step, step);
        assert_int_equal(frame.bytes, 3 * QUARTER);
    }
    json_auto_t *done = await(&leader, "done", NULL);
    assert_int_equal(dtf_json_int_at(done, "step"), 2);
    dtf_net_stream_close(stream);
    end_task(&leader);
}

static void frames_outside_the_plan_are_refused(void **state) {
    (void)state;
    static const struct {
        dtf_frame frame;
        const char *message;
    } cases[] = {
        {{.edge = 2, .step = 1, .bytes = 12, .shape = {1, {3}}}, "does not fit the plan"},
        {{.edge = 2, .step = 1, .bytes = 12, .shape = {1, {2}}}, "does not fit the plan"},
        {{.edge = 2, .step = 1, .bytes = 8, .shape = {2, {2, 1}}}, "does not fit the plan"},
        {{.edge = 2, .step = 7, .bytes = 8, .shape = {1, {2}}}, "came for step 7 during step 1"},
        {{.edge = 99, .step = 1}, "the plan does not have"},
        {{.type = 0x70, .edge = 2, .step = 1}, "the plan does not have"},
        {{.type = 1, .step = 1}, "the plan does not have"}, // a ticket, from a task that does not lead
    };
    for (size_t i = 0; i < DTF_COUNT(cases); i++) {
        task leader;
        must(start_task(&leader, 0, LOCKSTEP, leader_lane));
        dtf_net_stream *stream = plug(&leader, 1);
        run_until(&leader, 1);
        must(dtf_net_stream_send_frame(stream, &cases[i].frame, (float[3]){0}, dtf_now() + PATIENCE));
        json_auto_t *failed = await(&leader, "failed", NULL);
        const json_t *error = json_object_get(failed, "error");
        assert_non_null(strstr(dtf_json_string_at(error, "message"), cases[i].message));
        assert_int_equal(leader.container->step, 0);
        dtf_net_stream_close(stream);
        end_task(&leader);
    }
}

static void a_stall_and_a_closed_link_are_told(void **state) {
    (void)state;
    task leader;
    must(start_task(&leader, 0, LOCKSTEP, leader_lane));
    dtf_net_stream *stream = plug(&leader, 1);
    run_until(&leader, 1);
    json_auto_t *waiting = await(&leader, "waiting", NULL);
    assert_string_equal(dtf_json_string_at(waiting, "what"), "the increment");
    assert_int_equal(dtf_json_int_at(waiting, "task"), 1);
    dtf_net_stream_close(stream);
    json_auto_t *broken = await(&leader, "broken", NULL);
    assert_string_equal(dtf_json_string_at(json_object_get(broken, "error"), "code"), "unavailable");
    end_task(&leader);
}

// Lane 0 waits for a peer that never answers, while lane 1 needs nobody.
static void a_stuck_lane_holds_the_others_at_max_staleness(void **state) {
    (void)state;
    task leader;
    must(start_task(&leader, 0, (pace){DTF_PACING_FREE, 3},
                    "{'lane': 0, 'nodes': [{'name': 'never', 'op': 'Recv', 'attrs': {'edge': 0, 'task': 1}}]},"
                    "{'lane': 1, 'nodes': [{'name': 'quick', 'op': 'NoOp'}]}"));
    run_until(&leader, 1000);
    json_decref(await(&leader, "waiting", NULL));
    dtf_executor_halt(leader.executor);
    assert_int_equal(leader.container->step, 4);
    assert_int_equal(leader.unfinished.count, 1);
    assert_int_equal(leader.unfinished.items[0], 1);
    end_task(&leader);
}

// The stuck lane has step 1, and nothing to report of it.
static void a_stuck_lane_holds_back_no_later_report(void **state) {
    (void)state;
    task leader;
    must(start_task(&leader, 0, (pace){DTF_PACING_FREE, -1},
                    "{'lane': 0, 'nodes': [{'name': 'never', 'op': 'Recv', 'attrs': {'edge': 0, 'task': 1}}]},"
                    "{'lane': 1, 'nodes': [{'name': 'c', 'op': 'Const', 'attrs': {'value': 1}},"
                    "{'name': 'report', 'op': 'Report', 'inputs': [[1, 0]],"
                    " 'attrs': {'names': ['loss']}}]}"));
    must(dtf_executor_start(leader.executor,
                            &(dtf_start_request){.routine = DTF_ACTION_TRAIN, .until = 15, .log_every = 10}));
    json_auto_t *reports = json_array();
    for (double deadline = dtf_now() + PATIENCE; !json_array_size(reports) && dtf_now() < deadline;)
        json_decref(await(&leader, "reports", reports));
    assert_int_equal(json_integer_value(json_object_get(json_array_get(reports, 0), "step")), 10);
    end_task(&leader);
}

static void a_bad_partition_is_refused(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"{'name': 'x', 'op': 'NoOp'}]}, {'lane': 1, 'nodes': [{'name': 'y', 'op': 'NoOp', 'after': [0]}",
         "no earlier node of its lane"},
        {"{'name': 'x', 'op': 'NoOp'}, {'name': 'y', 'op': 'NoOp', 'after': [0], 'once': true}", "it runs once"},
        {"{'name': 'x', 'op': 'NoOp', 'device': 1}", "no such device"},
        {"{'name': 'x', 'op': 'Recv', 'attrs': {'edge': 0, 'task': 2}}", "no task number 2"},
        {"{'name': 'x', 'op': 'ReadVariable', 'attrs': {'spec': {'dtype': 'float32', 'shape': [3]}}}",
         "not stored as float32 [3]"},
        {"{'name': 'x', 'op': 'ReadVariable', 'attrs': {'spec': {'dtype': 'float32', 'shape': [2]}}, 'stored': 1}",
         "no such tensor"},
        {"{'name': 'x', 'op': 'Batch', 'attrs': {'spec': {'dtype': 'float32', 'shape': [3]}}}", "no such column"},
    };
    for (size_t i = 0; i < DTF_COUNT(cases); i++) {
        task leader;
        DTF_AUTO_FREE char *lane = dtf_format("{'lane': 0, 'nodes': [%s]}", cases[i][0]);
        dtf_status status = start_task(&leader, 0, LOCKSTEP, lane);
        assert_non_null(strstr(status ? status->message : "", cases[i][1]));
        dtf_status_free(status);
        end_task(&leader);
    }
}

int main(void) {
    backend = dtf_cpu_backend;
    backend.find_kernel = find_kernel;
    sem_init(&go_on, 0, 0);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(steps_go_on_from_one_range_to_the_next),
        cmocka_unit_test(an_update_waits_until_a_big_tensor_has_left),
        cmocka_unit_test(a_small_tensor_leaves_before_a_long_update),
        cmocka_unit_test(a_product_leaves_while_it_is_being_made),
        cmocka_unit_test(frames_outside_the_plan_are_refused),
        cmocka_unit_test(a_stall_and_a_closed_link_are_told),
        cmocka_unit_test(a_stuck_lane_holds_the_others_at_max_staleness),
        cmocka_unit_test(a_stuck_lane_holds_back_no_later_report),
        cmocka_unit_test(a_bad_partition_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
