// Rules and schedules, and that an update's bits do not depend on how it is cut. The op cases check its values.
#include "ops/optimizer.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include "cpu/cpu.h"
#include "cpu/simd.h"
#include "ops/random.h"
#include "support/op_array.h"
#include "support/op_eval.h"

#include <cmocka.h>

static json_t *parse(const char *keys, dtf_optimizer *out) {
    DTF_AUTO_FREE char *text =
        dtf_format("{%s%s}", keys, strstr(keys, "'learning_rate'") ? "" : ", 'learning_rate': 0.1");
    json_t *rule = op_parse_attrs(text);
    dtf_status status = dtf_optimizer_parse(rule, out);
    if (status)
        fail_msg("%s", status->message);
    return rule;
}

static void schedules_follow_their_formulas(void **state) {
    (void)state;
    static const int64_t updates_done[] = {0, 2, 3, 4, 12};
    static const struct {
        const char *rate;
        double expected[DTF_COUNT(updates_done)];
    } cases[] = {
        {"0.5", {0.5, 0.5, 0.5, 0.5, 0.5}},
        {"{'schedule': 'constant', 'initial': 8, 'warmup_steps': 4}", {2, 6, 8, 8, 8}},
        {"{'schedule': 'exponential', 'initial': 8, 'decay_rate': 0.0625, 'decay_steps': 4}", {8, 2, 1, 0.5, 0x1p-9}},
        {"{'schedule': 'exponential', 'initial': 8, 'decay_rate': 0.5, 'decay_steps': 4, 'staircase': true}",
         {8, 8, 8, 4, 1}},
        {"{'schedule': 'piecewise', 'boundaries': [2, 4], 'values': [3, 2, 1], 'warmup_steps': 2}", {1.5, 3, 2, 2, 1}},
        {"{'schedule': 'cosine', 'initial': 8, 'decay_steps': 6}", {8, 6, 4, 2, 0}},
        {"{'schedule': 'cosine', 'initial': 8, 'decay_steps': 6, 'alpha': 0.5}", {8, 7, 6, 5, 4}},
        {"{'schedule': 'linear', 'initial': 8, 'decay_steps': 4, 'end': 4}", {8, 6, 5, 4, 4}},
        // The run has 8 steps.
        {"{'schedule': 'linear', 'initial': 8}", {8, 6, 5, 4, 0}},
        {"{'schedule': 'linear', 'initial': 15, 'warmup_steps': 3}", {0, 10, 15, 12, 0}},
        {"{'schedule': 'linear', 'initial': 8, 'warmup_steps': 16}", {0, 1, 1.5, 2, 6}},
        {"{'schedule': 'exponential', 'initial': 8, 'decay_rate': 0.00390625}", {8, 2, 1, 0.5, 0x1p-9}},
    };
    for (size_t i = 0; i < DTF_COUNT(cases); i++) {
        DTF_AUTO_FREE char *keys = dtf_format("'type': 'sgd', 'learning_rate': %s", cases[i].rate);
        dtf_optimizer optimizer;
        json_t *rule = parse(keys, &optimizer);
        for (size_t k = 0; k < DTF_COUNT(updates_done); k++)
            assert_true(fabs(dtf_learning_rate(&optimizer, updates_done[k], 0, 8) - cases[i].expected[k]) < 1e-12);
        json_decref(rule);
    }
}

static void only_a_schedule_that_spans_the_run_begins_again_on_other_data(void **state) {
    (void)state;
    dtf_optimizer spanning, fixed;
    json_auto_t *first = parse("'type': 'sgd', 'learning_rate': {'schedule': 'cosine', 'initial': 8}", &spanning);
    json_auto_t *second =
        parse("'type': 'sgd', 'learning_rate': {'schedule': 'cosine', 'initial': 8, 'decay_steps': 18}", &fixed);
    assert_true(fabs(dtf_learning_rate(&spanning, 12, 10, 6) - 6) < 1e-12);
    assert_true(fabs(dtf_learning_rate(&fixed, 12, 10, 6) - 2) < 1e-12);
    assert_true(dtf_learning_rate(&spanning, 0, 0, 0) == 8);
}

static void a_schedule_goes_on_from_a_global_step_unless_it_spans_the_run(void **state) {
    (void)state;
    dtf_optimizer spanning, fixed, warming;
    json_auto_t *first = parse("'type': 'sgd', 'learning_rate': {'schedule': 'cosine', 'initial': 8}", &spanning);
    json_auto_t *second =
        parse("'type': 'sgd', 'learning_rate': {'schedule': 'cosine', 'initial': 8, 'decay_steps': 18}", &fixed);
    json_auto_t *third =
        parse("'type': 'sgd', 'learning_rate': {'schedule': 'constant', 'initial': 8, 'warmup_steps': 16}", &warming);
    dtf_head_start start = {.global_step = 10};
    assert_true(fabs(dtf_learning_rate_after(&start, &spanning, 2, 0, 6) - 6) < 1e-12);
    assert_true(fabs(dtf_learning_rate_after(&start, &fixed, 2, 0, 6) - 2) < 1e-12);
    assert_true(dtf_learning_rate_after(&start, &warming, 1, 0, 6) == 6);
    assert_true(dtf_learning_rate_after(&start, &warming, 5, 4, 6) == 1); // on other data it begins again
}

static void defaults_and_slots_are_the_frameworks(void **state) {
    (void)state;
    dtf_optimizer o;
    dtf_slot slots[DTF_MAX_SLOTS];
    json_decref(parse("'type': 'adam'", &o));
    assert_true(o.beta1 == 0.9 && o.beta2 == 0.999 && o.epsilon == 1e-8 && !o.lazy && o.l2 == 0 && o.weight_decay == 0);
    assert_true(dtf_optimizer_slots(&o, slots) == 2 && slots[0].initial == 0 && slots[1].initial == 0);
    json_decref(parse("'type': 'adamw'", &o));
    assert_true(o.beta1 == 0.9 && o.beta2 == 0.999 && o.epsilon == 1e-8 && o.l2 == 0 && o.weight_decay == 0.01);
    assert_true(dtf_optimizer_slots(&o, slots) == 2 && slots[0].initial == 0 && slots[1].initial == 0);
    json_decref(parse("'type': 'rmsprop'", &o));
    assert_true(o.decay == 0.9 && o.momentum == 0 && o.epsilon == 1e-10 && !o.centered);
    assert_true(dtf_optimizer_slots(&o, slots) == 2 && slots[0].initial == 1 && slots[1].initial == 0);
    json_decref(parse("'type': 'ftrl'", &o));
    assert_true(o.learning_rate_power == -0.5);
    assert_true(dtf_optimizer_slots(&o, slots) == 2 && slots[0].initial == 0.1 && slots[1].initial == 0);
    json_decref(parse("'type': 'adagrad'", &o));
    assert_true(dtf_optimizer_slots(&o, slots) == 1 && slots[0].initial == 0.1);
}

static void globs_choose_variables(void **state) {
    (void)state;
    dtf_optimizer all, one, list;
    json_t *rules[] = {parse("'type': 'sgd'", &all), parse("'type': 'sgd', 'variables': 'deep*'", &one),
                       parse("'type': 'sgd', 'variables': ['b?', 'w[12]']", &list)};
    assert_true(dtf_optimizer_matches(&all, "w") && dtf_optimizer_matches(&one, "deep/1/w"));
    assert_true(dtf_optimizer_matches(&list, "b1") && dtf_optimizer_matches(&list, "w2"));
    assert_false(dtf_optimizer_matches(&one, "wide/deep") || dtf_optimizer_matches(&list, "w3"));
    for (size_t i = 0; i < DTF_COUNT(rules); i++)
        json_decref(rules[i]);
}

#define SGD_AT(rate) "{'type': 'sgd', 'learning_rate': " rate "}"
#define PIECES(boundaries, values) \
    SGD_AT("{'schedule': 'piecewise', 'boundaries': " boundaries ", 'values': " values "}")

static void bad_rules_are_refused(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"[]", "expected an object"},
        {"{'learning_rate': 1}", "\"type\" is missing"},
        {"{'type': 'adm', 'learning_rate': 1}", "did you mean \"adam\""},
        {"{'type': 'sgd'}", "\"learning_rate\" is missing"},
        {"{'type': 'sgd', 'learning_rate': 1, 'beta1': 0.9}", "unknown key \"beta1\""},
        {"{'type': 'sgd', 'learning_rate': 1, 'variables': [1]}", "expected a glob"},
        {"{'type': 'momentum', 'learning_rate': 1}", "\"momentum\" is missing"},
        {"{'type': 'adam', 'learning_rate': 1, 'beta2': 1}", "\"beta2\": expected less than 1"},
        {"{'type': 'adagrad', 'learning_rate': 1, 'initial_accumulator_value': 0}", "expected more than 0"},
        {"{'type': 'ftrl', 'learning_rate': 1, 'learning_rate_power': 0.5}", "found 0.5"},
        {SGD_AT("-1"), "expected a number of 0 or more"},
        {SGD_AT("{'initial': 1}"), "\"schedule\" is missing"},
        {SGD_AT("{'schedule': 'cosine', 'initial': 1, 'decay_steps': 0}"), "expected 1 or more"},
        {PIECES("[5]", "[1]"), "one more than \"boundaries\""},
        {PIECES("[5, 5]", "[3, 2, 1]"), "expected rising steps"},
        {PIECES("[5]", "[1, 'a']"), "expected rates of 0 or more"},
    };
    for (size_t i = 0; i < DTF_COUNT(cases); i++) {
        json_auto_t *rule = op_parse_attrs(cases[i][0]);
        dtf_status status = dtf_optimizer_parse(rule, &(dtf_optimizer){0});
        if (!status || !strstr(status->message, cases[i][1]))
            fail_msg("expected `%s`, found `%s`", cases[i][1], status ? status->message : "no error");
        dtf_status_free(status);
    }
}

enum { ROWS = 4001, WIDTH = 37, COUNT = ROWS * WIDTH, MOST_TENSORS = DTF_MAX_SLOTS + 2 };

// The variable, its slots and its average.
typedef struct {
    float tensors[MOST_TENSORS][COUNT];
} variable_state;

static float gradient[COUNT];
static int64_t all_ids[ROWS];

// With ids if `count` is 0, else for that many elements from `offset`.
static void apply(const char *keys, variable_state *state, dtf_team team, int64_t offset, int64_t count) {
    dtf_optimizer optimizer;
    json_t *attrs = json_pack("{s:o, s:f}", "optimizer", parse(keys, &optimizer), "ema_decay", 0.9);
    dtf_tensor inputs[MOST_TENSORS + 2];
    int n = 0;
    for (; n < 2 + dtf_optimizer_slots(&optimizer, (dtf_slot[DTF_MAX_SLOTS]){0}); n++)
        inputs[n] = (dtf_tensor){{.shape = {2, {ROWS, WIDTH}}}, .data = state->tensors[n]};
    if (count) {
        json_object_set_new(attrs, "offset", json_integer(offset));
        inputs[n++] = (dtf_tensor){{.shape = {1, {count}}}, .data = gradient + offset};
    } else {
        inputs[n++] = (dtf_tensor){{DTF_INT64, .shape = {1, {ROWS}}}, .data = all_ids};
        inputs[n++] = (dtf_tensor){{.shape = {2, {ROWS, WIDTH}}}, .data = gradient};
    }
    dtf_builder builder = {.graph = dtf_graph_new(dtf_op_find)};
    dtf_output sources[DTF_COUNT(inputs)];
    for (int i = 0; i < n; i++)
        sources[i] = op_build_input(&builder, "x", &inputs[i].spec);
    const dtf_node *node = dtf_build_from(&builder, count ? "Apply" : "ApplyRows", attrs, sources, n).node;
    assert_null(builder.status);
    dtf_call call = {node->params, n, 0, inputs, .step = 3, .team = team};
    assert_null(dtf_cpu_backend.find_kernel(node->op->name)->run(&call));
    free(call.state);
    dtf_graph_free(builder.graph);
}

static void updates_have_the_same_bits_however_they_are_cut(void **unused) {
    (void)unused;
    static const char *const rules[] = {
        "'type': 'sgd', 'l2': 0.3, 'weight_decay': 0.1",
        "'type': 'momentum', 'momentum': 0.9, 'use_nesterov': true",
        "'type': 'adagrad'",
        "'type': 'rmsprop', 'momentum': 0.3, 'centered': true",
        "'type': 'adam', 'l2': 0.3",
        "'type': 'adamw'",
        "'type': 'ftrl', 'l1_regularization_strength': 0.1",
    };
    static variable_state start, whole, other;
    for (int i = 0; i < COUNT; i++) {
        all_ids[i / WIDTH] = i / WIDTH;
        gradient[i] = dtf_random_unit(1, i) - 0.5f;
        for (int tensor = 0; tensor < MOST_TENSORS; tensor++)
            start.tensors[tensor][i] = dtf_random_unit(2, i * MOST_TENSORS + tensor);
    }
    dtf_team alone = {0}, team = {dtf_pool_new(3), 3};
    dtf_simd_level widest = dtf_simd;
    for (size_t i = 0; i < DTF_COUNT(rules); i++) {
        whole = other = start;
        apply(rules[i], &whole, alone, 0, COUNT);
        assert_true(whole.tensors[0][COUNT - 1] != start.tensors[0][COUNT - 1]);
        for (int64_t at = 0, length = 1; at < COUNT; at += length, length = 2 * length + 1)
            apply(rules[i], &other, alone, at, DTF_MIN(length, COUNT - at));
        assert_memory_equal(&whole, &other, sizeof whole);
        other = start;
        apply(rules[i], &other, team, 0, 0);
        assert_memory_equal(&whole, &other, sizeof whole);
        other = start;
        dtf_simd = DTF_SIMD_BASELINE;
        apply(rules[i], &other, team, 0, COUNT);
        dtf_simd = widest;
        assert_memory_equal(&whole, &other, sizeof whole);
    }
    dtf_pool_free(team.pool);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(schedules_follow_their_formulas),
        cmocka_unit_test(only_a_schedule_that_spans_the_run_begins_again_on_other_data),
        cmocka_unit_test(a_schedule_goes_on_from_a_global_step_unless_it_spans_the_run),
        cmocka_unit_test(defaults_and_slots_are_the_frameworks),
        cmocka_unit_test(globs_choose_variables),
        cmocka_unit_test(bad_rules_are_refused),
        cmocka_unit_test(updates_have_the_same_bits_however_they_are_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
