// The master's decisions that are pure functions. Recovery's is checked against the invariants in its header, for every
// combination of reports from up to three tasks, and from four with less variety.
#include "support/net.h"

#include <math.h>

#include "master/recovery.h"
#include "master/retention.h"
#include "master/stalls.h"

enum { MOST_TASKS = 4 };

static bool trains(const dtf_situation *s) {
    return s->action == DTF_ACTION_TRAIN;
}

static bool has_variables(const dtf_situation *s) {
    bool any = false;
    for (int task = 0; task < s->task_count; task++)
        any |= s->tasks[task].stores;
    return any;
}

// Stated pair by pair, and so not as the code finds it.
static bool holds_one_model(const dtf_situation *s) {
    bool any_whole = false, all_whole = true, in_step = true;
    for (const dtf_task_report *a = s->tasks; a < s->tasks + s->task_count; a++) {
        any_whole |= a->holding == DTF_HOLDS_ALL;
        all_whole &= !a->stores || a->holding == DTF_HOLDS_ALL;
        for (const dtf_task_report *b = s->tasks; b < a; b++)
            in_step &= !a->stores || !b->stores || a->step == b->step;
    }
    if (s->spread == DTF_SPREAD_MIRRORED)
        return any_whole;
    if (trains(s) && s->spread == DTF_SPREAD_FREELY)
        return all_whole && s->tasks[s->leader].holding == DTF_HOLDS_ALL;
    return all_whole && has_variables(s) && (in_step || !trains(s));
}

static const char *judge_live(const dtf_situation *s, dtf_recovery_plan plan) {
    if (plan.witness < 0 || plan.witness >= s->task_count || s->tasks[plan.witness].holding != DTF_HOLDS_ALL)
        return "the witness holds no whole state";
    const dtf_task_report *witness = &s->tasks[plan.witness];
    if (s->spread != DTF_SPREAD_MIRRORED) {
        bool counts = trains(s) && s->spread == DTF_SPREAD_FREELY ? plan.witness == s->leader : witness->stores;
        return counts ? NULL : "the witness does not count the steps";
    }
    for (const dtf_task_report *other = s->tasks; other < s->tasks + s->task_count; other++) {
        bool whole = other->holding == DTF_HOLDS_ALL;
        int64_t lead = 10 * (other->generation - witness->generation) + other->step - witness->step;
        if (whole && lead > 0)
            return "3: a mirror is ahead of the witness";
        if (dtf_is_behind(other, witness) != (!whole || lead != 0))
            return "3: a mirror keeps other values than the witness's, or copies the same";
    }
    return NULL;
}

static bool reads_model(const dtf_situation *s) {
    return s->action == DTF_ACTION_FETCH ? s->has_folder : !trains(s);
}

static const char *judge_fill(const dtf_situation *s, dtf_recovery_plan plan) {
    bool needs_values = has_variables(s) && !(plan.joins_container && s->container == DTF_CONTAINER_ALL);
    bool pinned = s->started && !trains(s);
    if (plan.origin == DTF_FROM_CONTAINER || (plan.joins_container && s->container == DTF_CONTAINER_NONE))
        return "the origin does not exist";
    if (!has_variables(s))
        return NULL;
    if (s->changed && !(trains(s) && plan.origin == DTF_FROM_CHECKPOINT && !plan.joins_container))
        return "4: training is undone";
    if (pinned)
        return (needs_values ? plan.origin == s->origin && !plan.joins_container : s->origin == DTF_FROM_CONTAINER)
                   ? NULL
                   : "5: the origin changes";
    if (!s->changed && plan.joins_container != (s->container != DTF_CONTAINER_NONE))
        return "a container's variables are overwritten";
    dtf_origin_kind first = s->has_checkpoint ? DTF_FROM_CHECKPOINT
                            : s->has_init     ? DTF_FROM_INIT
                                              : DTF_FROM_INITIALIZERS;
    if (needs_values && plan.origin != first)
        return "the origin is not the first that exists";
    return needs_values && reads_model(s) && plan.origin == DTF_FROM_INITIALIZERS ? "6: it reads random values" : NULL;
}

static const char *judge(const dtf_situation *s, dtf_recovery_plan plan) {
    if ((plan.remedy == DTF_KEEP_LIVE) != holds_one_model(s))
        return plan.remedy == DTF_KEEP_LIVE ? "1: pieces of different models are kept" : "2: a live model is dropped";
    switch (plan.remedy) {
    case DTF_KEEP_LIVE:
        return judge_live(s, plan);
    case DTF_FILL:
        return judge_fill(s, plan);
    case DTF_END_UNTRAINED:
        return !reads_model(s) || s->has_checkpoint || s->has_init || s->started
                   ? "it ends though there are values to take"
                   : NULL;
    case DTF_END_AS_LOST:
        break;
    }
    if ((plan.culprit == DTF_NO_TASK) != (s->spread == DTF_SPREAD_MIRRORED) || plan.culprit >= s->task_count)
        return "the wrong task is blamed";
    bool hopeless =
        s->changed ? !trains(s) || !s->has_checkpoint : !trains(s) && s->started && s->origin == DTF_FROM_CONTAINER;
    return hopeless && has_variables(s) ? NULL : "it ends though it could go on";
}

// Takes a digit off a number in mixed bases.
static int digit(int64_t *code, int base) {
    int value = (int)(*code % base);
    *code /= base;
    return value;
}

static void check_every_run(const dtf_task_report *tasks, int count, int64_t remedies[]) {
    for (int64_t number = 0;; number++) {
        int64_t code = number;
        dtf_situation s = {.tasks = tasks, .task_count = count};
        s.spread = (dtf_spread)digit(&code, 3);
        s.action = (dtf_action)digit(&code, DTF_ACTION_COUNT);
        s.container = (dtf_container_holding)digit(&code, 3);
        s.changed = digit(&code, 2);
        int folder = digit(&code, 3);
        s.has_folder = folder > 0;
        s.has_checkpoint = folder > 1;
        s.has_init = digit(&code, 2);
        int told = digit(&code, 5);
        s.started = told < 4;
        s.origin = (dtf_origin_kind)(told % 4);
        s.leader = (int)code;
        if (s.leader == count)
            return;
        if (s.leader && s.spread != DTF_SPREAD_FREELY)
            continue;
        dtf_recovery_plan plan = dtf_plan_recovery(&s);
        const char *fault = judge(&s, plan);
        if (fault)
            fail_msg("%d tasks, run %lld: %s", count, (long long)number, fault);
        remedies[plan.remedy]++;
    }
}

static void every_plan_keeps_the_invariants(void **state) {
    (void)state;
    int64_t remedies[DTF_END_UNTRAINED + 1] = {0};
    for (int count = 1; count <= MOST_TASKS; count++) {
        int generations = count < MOST_TASKS ? 2 : 1, holdings = count < MOST_TASKS ? 2 : 1;
        for (int64_t number = 0;; number++) {
            int64_t code = number;
            dtf_task_report tasks[MOST_TASKS];
            for (dtf_task_report *task = tasks; task < tasks + count; task++) {
                *task = (dtf_task_report){.stores = digit(&code, 2)};
                int64_t held = digit(&code, 1 + holdings * generations * 2);
                if (held-- == 0)
                    continue;
                task->holding = digit(&held, holdings) ? DTF_HOLDS_PART : DTF_HOLDS_ALL;
                task->generation = 1 + digit(&held, generations);
                task->step = held;
            }
            if (code)
                break;
            check_every_run(tasks, count, remedies);
        }
    }
    for (size_t remedy = 0; remedy < DTF_COUNT(remedies); remedy++)
        assert_true(remedies[remedy] > 1000);
}

static void a_link_has_stalled_only_while_both_ends_watched(void **state) {
    (void)state;
    dtf_link_sighting sender = {{.sent = 900, .received = 40, .seconds = 6}, .heard_at = 100};
    dtf_link_sighting receiver = {{.sent = 40, .received = 900, .seconds = 30}, .heard_at = 99};
    assert_true(dtf_link_stalled_seconds(&sender, &receiver) == 0); // idle
    receiver.link.received = 800;
    assert_true(dtf_link_stalled_seconds(&sender, &receiver) == 5);
    assert_true(dtf_link_stalled_seconds(&receiver, &sender) == 5);
    receiver.heard_at = 93; // its event loop has been busy since before the bytes left
    assert_true(dtf_link_stalled_seconds(&sender, &receiver) == 0);
}

static void saving_unasked_takes_at_most_a_fiftieth_of_the_time(void **state) {
    (void)state;
    assert_true(dtf_rolling_interval(60, 0) == 60 && dtf_rolling_interval(60, 1.2) == 60);
    assert_true(dtf_rolling_interval(60, 10) == 500);
}

static void the_best_checkpoint_is_judged_by_the_step_after_it_too(void **state) {
    (void)state;
    dtf_rated_checkpoint none = {-1, NAN}, resumed = dtf_better_checkpoint(none, (dtf_rated_checkpoint){100, NAN}, 0.5);
    assert_true(resumed.step == 100 && resumed.loss == 0.5);
    assert_int_equal(dtf_better_checkpoint(resumed, none, 0.1).step, 100);
    assert_int_equal(dtf_better_checkpoint(resumed, (dtf_rated_checkpoint){200, 0.4}, 0.6).step, 200);
    assert_int_equal(dtf_better_checkpoint(resumed, (dtf_rated_checkpoint){200, 0.4}, 1e6).step, 100);
    assert_int_equal(dtf_better_checkpoint(resumed, (dtf_rated_checkpoint){200, 0.6}, NAN).step, 100);
    assert_false(dtf_has_diverged(none, 1e9) || dtf_has_diverged(resumed, 4.9) || dtf_has_diverged(resumed, NAN));
    assert_true(dtf_has_diverged(resumed, 5.1) && dtf_has_diverged((dtf_rated_checkpoint){1, -2}, 17));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_plan_keeps_the_invariants),
        cmocka_unit_test(a_link_has_stalled_only_while_both_ends_watched),
        cmocka_unit_test(saving_unasked_takes_at_most_a_fiftieth_of_the_time),
        cmocka_unit_test(the_best_checkpoint_is_judged_by_the_step_after_it_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
