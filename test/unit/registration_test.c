// A registration's tables: what a task reads is what the master wrote, and what is malformed is refused.
#include "protocol/registration.h"

#include "base/json.h"
#include "protocol/ranges.h"
#include "support/programs.h"
#include "worker/partition.h"

static const char model[] =
    "{'nodes': ["
    " {'name': 'ids', 'op': 'Placeholder', 'shape': [-1], 'dtype': 'int64'},"
    " {'name': 'table', 'op': 'Variable', 'shape': [101, 4], 'partitions': 2, 'init': {'type': 'normal', 'stddev': 1}},"
    " {'name': 'bias', 'op': 'Variable', 'shape': []},"
    " {'name': 'rows', 'op': 'EmbeddingLookup', 'inputs': ['table', 'ids']},"
    " {'name': 'kept', 'op': 'Dropout', 'inputs': ['rows'], 'rate': 0.5},"
    " {'name': 'sum', 'op': 'Add', 'inputs': ['kept', 'bias']},"
    " {'name': 'loss', 'op': 'Variance', 'inputs': ['sum']}],"
    "'data': {'train': {'ids': 'ids.npy'}, 'eval': {'ids': 'ids.npy'}},"
    "'train': {'loss': 'loss', 'optimizer': {'type': 'adam', 'learning_rate': 0.1}, 'batch_size': 23, 'steps': 1},"
    "'eval': {'metrics': ['loss']}}";

// As it arrives: with nothing shared.
static json_t *through_text(json_t *sent) {
    DTF_AUTO_FREE char *text = json_dumps(sent, 0);
    json_decref(sent);
    return json_loads(text, 0, NULL);
}

static void assert_same_text(const char *a, const char *b) {
    assert_string_equal(a ? a : "(none)", b ? b : "(none)");
}

static void assert_same_spec(const dtf_spec *a, const dtf_spec *b) {
    assert_string_equal(dtf_spec_text(a).chars, dtf_spec_text(b).chars);
}

static void assert_same_node(const dtf_node *a, const dtf_node *b) {
    assert_ptr_equal(a->op, b->op);
    assert_same_text(a->name, b->name);
    assert_true(a->attrs == b->attrs || json_equal(a->attrs, b->attrs));
    assert_true(a->input_count == b->input_count && a->after_count == b->after_count);
    assert_int_equal(a->output_count, b->output_count);
    for (int i = 0; i < a->input_count; i++)
        assert_true(a->inputs[i].node->id == b->inputs[i].node->id && a->inputs[i].port == b->inputs[i].port);
    for (int i = 0; i < a->after_count; i++)
        assert_int_equal(a->after[i]->id, b->after[i]->id);
    for (int i = 0; i < a->output_count; i++)
        assert_same_spec(&a->outputs[i], &b->outputs[i]);
}

static void check_round_trip(const dtf_routine *sent, int task_count) {
    DTF_CLEANUP(dtf_arena_free) dtf_arena arena = {0};
    DTF_CLEANUP(dtf_routine_free) dtf_routine read = {0};
    json_t *json = through_text(dtf_routine_to_json(sent));
    assert_succeeds(dtf_routine_from_json(json, task_count, &arena, &read));
    json_decref(json);
    assert_true(read.action == sent->action && read.pacing == sent->pacing && read.leader == sent->leader);
    assert_int_equal(read.max_staleness, sent->max_staleness);
    assert_same_text(read.counter, sent->counter);
    assert_memory_equal(&read.slicing, &sent->slicing, sizeof read.slicing);
    assert_int_equal(read.replicas.count, sent->replicas.count);
    for (size_t i = 0; i < read.replicas.count; i++) {
        const dtf_replica *a = &read.replicas.items[i], *b = &sent->replicas.items[i];
        assert_true(a->task == b->task && a->role == b->role && a->lane == b->lane &&
                    a->first_example == b->first_example);
        assert_memory_equal(&a->slices, &b->slices, sizeof a->slices);
    }
    assert_int_equal(read.notes.count, sent->notes.count);
    for (size_t id = 0; id < read.notes.count; id++) {
        const dtf_node_note *a = &read.notes.items[id], *b = &sent->notes.items[id];
        assert_same_node(read.graph->nodes.items[id], sent->graph->nodes.items[id]);
        assert_memory_equal(&a->site, &b->site, sizeof a->site);
        assert_true(a->stored == b->stored && a->kind == b->kind && a->once == b->once);
        assert_same_text(a->what, b->what);
    }
}

static void routines_arrive_as_they_were_written(void **state) {
    (void)state;
    static const char *const schemes[][2] = {{"train.replicas=7"},
                                             {"train.mode=allreduce"},
                                             {"train.mode=async", "train.max_staleness=2"},
                                             {"train.replicas_to_aggregate=2"},
                                             {"config.container=shared"}};
    COMPILATION self = {model, .ps = 2, .workers = 3, .gpus = 2};
    for (size_t i = 0; i < DTF_COUNT(schemes); i++) {
        programs_compile(&self, schemes[i][0], schemes[i][1]);
        DTF_EACH (routine, &self.program->routines)
            check_round_trip(routine, self.program->task_count);
    }
}

static void stored_tensors_arrive_as_they_were_written(void **state) {
    (void)state;
    COMPILATION self = {model, .ps = 1, .workers = 1};
    programs_compile(&self, "nodes.bias.container=shared", "train.ema_decay=0.9");
    const dtf_stored_list *sent = &self.program->tasks[0].stored;
    json_auto_t *json = through_text(dtf_stored_to_json(sent));
    DTF_CLEANUP(dtf_arena_free) dtf_arena arena = {0};
    DTF_AUTO_FREE dtf_stored_list read = {0};
    assert_succeeds(dtf_stored_from_json(json, 1, &arena, &read));
    assert_int_equal(read.count, 3 * 4);
    for (size_t i = 0; i < read.count; i++) {
        const dtf_stored *a = &read.items[i], *b = &sent->items[i];
        assert_string_equal(a->key, b->key);
        assert_string_equal(a->container, b->container);
        assert_string_equal(a->name, b->name);
        assert_string_equal(a->variable, b->variable);
        assert_string_equal(a->slot, b->slot);
        assert_true(a->role == b->role && a->device == b->device && a->first_row == b->first_row);
        assert_same_spec(&a->spec, &b->spec);
        assert_same_spec(&a->whole, &b->whole);
        assert_true(a->init == b->init || json_equal(a->init, b->init));
        assert_int_equal(a->init_key, b->init_key);
    }
}

// A row is: role, device, name, slot, container, init, its key; dtype, text width, rank, dimensions; first row, rows;
// and 0, or a table's dim, ttl, part, parts and slots.
static dtf_status read_stored(const char *rows) {
    json_auto_t *json = json_pack("{s:s, s:[s, i]}", "rows", rows, "values", "w", 5);
    DTF_CLEANUP(dtf_arena_free) dtf_arena arena = {0};
    DTF_AUTO_FREE dtf_stored_list list = {0};
    return dtf_stored_from_json(json, 2, &arena, &list);
}

static void malformed_stored_tensors_are_refused(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"5 1 1 0 0 0 0 0 0 1 9 2 7", "from 0 to 4"},
        {"0 2 1 0 0 0 0 0 0 1 9 2 7", "from 0 to 1"},
        {"0 1 3 0 0 0 0 0 0 1 9 2 7", "from 0 to 2"},
        {"0 1 2 0 0 0 0 0 0 1 9 2 7", "expected a text as value 2"},
        {"0 1 1 0 0 0 0 0 0 1 9 2 8", "from 0 to 7"},
        {"0 1 1 0 0 0 0 0 0 1 -9 0 0", "expected a number"},
        {"0 1 1 0 0 0 0 0 0 99 9 2 7", "expected a number"},
        {"0 1 1 0 0 0 99999999999999999999 0 0 1 9 2 7", "expected a number"},
        {"0 1 1 0 0 0 0 0 0 1 9 2\n7", "expected a number"},
        {"0 1 1 0 0 0 0 0 0 1 9 2", "expected a number"},
        {"0 1 1 0 0 0 0 0 0 3 1000000000 1000000000 1000000000 0 1 0", "stored tensor 1"},
        {"0 1 1 0 0 0 0 0 0 2 0 4 0 0 4 9 3 3 0", "has no part 3"},
        {"0 1 1 0 0 0 0 0 0 2 0 4 0 0 5 9 2 3 0", "float32 [0, dim]"},
        {"0 1 1 0 0 0 0 0 0 2 0 4 0 0 4 9 2 3 2 1 0 0 1 0 0", "a name of its own"},
    };
    assert_succeeds(read_stored("0 1 1 0 0 0 0 0 0 1 9 2 7 0\n"));
    assert_succeeds(read_stored("0 1 1 0 0 0 0 0 0 2 0 4 0 0 4 9 2 3 1 1 0 0\n"));
    for (size_t i = 0; i < DTF_COUNT(cases); i++)
        assert_fails(read_stored(cases[i][0]), DTF_INVALID, cases[i][1]);
}

// A node's row is: op, attributes, name, what; role, task, device, loop, towers, tower; stored, kind, once; how many
// inputs and control inputs; how far back each input is, and its port; and how far back each control input is.
#define ONE "1 2 0 0 0 -1 0 0 0 0 0 0 0 0 0\n"
#define NODES(rows) \
    "{'nodes': {'rows': '" rows "', 'values': ['Const', {'value': 1}, 'Neg', 'Teleport', 'Silu', 'Placeholder', " \
    "{'shape': [-1]}, 'CombineSlices', {'by': 'Send'}]}}"
#define REPLICAS(rows) "{'replicas': {'rows': '" rows "', 'values': []}}"

// The tasks are "a" and "b".
static dtf_status read_as(const char *task, json_t *routines) {
    dtf_task_address tasks[] = {{.name = "a"}, {.name = "b"}};
    dtf_task_device cpu = {.type = DTF_CPU};
    dtf_register_request request = {.tasks = {tasks, 2}, .devices = {&cpu, 1}, .routines = routines};
    DTF_CLEANUP(dtf_partition_free) dtf_partition partition = {0};
    return dtf_partition_read(&request, task, &partition);
}

// The first of two tasks reads a sound routine of two slices, with some members replaced.
static dtf_status read_changed(const char *members) {
    DTF_AUTO_FREE dtf_text escaped = {0};
    for (const char *c = members; *c; c++)
        dtf_text_append(&escaped, *c == '\n' ? "\\n" : c, *c == '\n' ? 2 : 1);
    json_auto_t *routines = jobs_json(
        "[{'name': 'train', 'pacing': 'lockstep', 'leader': 0, 'max_staleness': -1, 'examples': 8, 'slices': 2,"
        " 'size': 0, 'stride': 8, 'replicas': {'rows': '0 0 0 0 1 0\\n1 0 0 1 1 0', 'values': []},"
        " 'nodes': {'rows': '', 'values': []}}]");
    json_object_update_new(json_array_get(routines, 0), jobs_json(escaped.chars));
    return read_as("a", routines);
}

static void malformed_routines_are_refused(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"{'name': 'dance'}", "\"name\""},
        {"{'leader': 2}", "its leader is no task"},
        {"{'size': 3}", "do not make up its batch"},
        {"{'slices': 0}", "\"slices\""},
        {"{'nodes': []}", "expected a table"},
        {"{'replicas': {'rows': 7, 'values': []}}", "expected a table"},
        {REPLICAS(""), "replicas"},
        {REPLICAS("2 0 0 0 2 0"), "from 0 to 1"},
        {REPLICAS("0 1 0 0 2 0"), "from 0 to 0"},
        {REPLICAS("0 0 0 1 2 0"), "from 1 to 1"},
        {NODES("4 0 0 0 0 -1 0 0 0 0 0 0 0 0 0"), "no op \"Teleport\""},
        {NODES(ONE "5 0 0 0 0 -1 0 0 0 0 0 0 0 1 0 1 0"), "no op \"Silu\""},
        {NODES(ONE "3 0 0 0 0 -1 0 0 0 0 0 0 0 1 0 0 0"), "node 1: expected a number from 1 to 1"},
        {NODES(ONE "3 0 0 0 0 -1 0 0 0 0 0 0 0 1 0 2 0"), "node 1: expected a number from 1 to 1"},
        {NODES(ONE "3 0 0 0 0 -1 0 0 0 0 0 0 0 1 0 1 1"), "has no output 1"},
        {NODES(ONE "3 0 0 0 0 -1 0 0 0 0 0 0 0 0 0"), "expected 1 input"},
        {NODES(ONE "3 0 0 0 0 -1 0 0 0 0 0 0 0 1 0 1"), "node 1: expected a number"},
        {NODES("1 2 0 0 1 -1 0 0 0 0 0 0 0 0 0"), "from -1 to 0"},
        {NODES("1 2 0 0 0 2 0 0 0 0 0 0 0 0 0"), "from -1 to 1"},
        {NODES("1 2 0 0 -1 -1 0 0 0 0 0 0 0 0 0"), "from 0 to 1"},
        {NODES("1 2 0 0 0 -1 0 1 0 0 0 0 1 0 0"), "from 0 to 0"},
        {NODES("1 1 0 0 0 -1 0 0 0 0 0 0 0 0 0"), "object"},
        {NODES("6 7 0 0 0 -1 0 0 0 0 0 0 0 0 0"), "is not known"},
        {NODES(ONE "8 9 0 0 -1 0 0 0 0 0 0 0 0 1 0 1 0"), "cannot be joined by that op"},
    };
    assert_succeeds(read_changed(NODES(ONE "3 0 0 0 0 -1 0 0 0 0 0 0 0 1 0 1 0")));
    for (size_t i = 0; i < DTF_COUNT(cases); i++)
        assert_fails(read_changed(cases[i][0]), DTF_INVALID, "routine 0", cases[i][1]);
}

static void a_task_must_be_among_the_tasks(void **state) {
    (void)state;
    json_auto_t *routines = json_array();
    assert_fails(read_as("c", routines), DTF_INVALID, "expected c among");
}

static void indexes_travel_as_ranges(void **state) {
    (void)state;
    static const size_t sent[] = {0, 1, 2, 5, 7, 8};
    json_auto_t *ranges = json_array(), *expected = jobs_json("[0, 3, 5, 1, 7, 2]");
    for (size_t i = 0; i < DTF_COUNT(sent); i++)
        dtf_ranges_add(ranges, sent[i]);
    assert_true(json_equal(ranges, expected));
    DTF_AUTO_FREE dtf_indexes read = {0};
    assert_succeeds(dtf_ranges_read(ranges, 9, &read));
    assert_int_equal(read.count, DTF_COUNT(sent));
    assert_memory_equal(read.items, sent, sizeof sent);
    static const char *const wrong[] = {"[8, 2]", "[-1, 2]", "[1, -1]", "[1, 0]", "[1]", "['1', 1]", "[0, 3, 2, 1]"};
    for (size_t i = 0; i < DTF_COUNT(wrong); i++) {
        json_auto_t *json = jobs_json(wrong[i]);
        assert_fails(dtf_ranges_read(json, 9, &read), DTF_INVALID, "rising ranges");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(routines_arrive_as_they_were_written),
        cmocka_unit_test(stored_tensors_arrive_as_they_were_written),
        cmocka_unit_test(malformed_stored_tensors_are_refused),
        cmocka_unit_test(malformed_routines_are_refused),
        cmocka_unit_test(a_task_must_be_among_the_tasks),
        cmocka_unit_test(indexes_travel_as_ranges),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
