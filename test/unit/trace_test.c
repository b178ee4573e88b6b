// Clocks, blame and the verdict: on tapes made here, whose truth is known, and on profiles of real runs.
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/memory.h"
#include "trace/event.h"
#include "trace/trace.h"

enum { TASKS = 3, STEPS = 20, LANE = 1, KERNEL, BATCH, FIRST_EDGE };

static const char *const names[TASKS] = {"/job:ps/task:0", "/job:worker/task:0", "/job:worker/task:1"};

// A ps and two workers in lockstep. Times are in milliseconds, and arrays are by task.
typedef struct {
    double compute[TASKS], input, travel[TASKS], paused[TASKS];
    double starved;      // every frame, just after it has begun
    double clock[TASKS]; // how far each is ahead
    const char *identity;
} shape;

typedef struct {
    const shape *shape;
    dtf_text lines[TASKS];
} script;

static void note(script *self, int task, dtf_event event) {
    dtf_text_printf(&self->lines[task], "%d %d %d %d %d %.0f %.0f\n", (int)event.kind, event.subject, event.task,
                    (int)event.step, (int)event.bytes, (event.began + self->shape->clock[task]) * 1e6,
                    (event.ended - event.began) * 1e6);
}

static double work(script *self, int task, int subject, int step, double time, double length) {
    note(self, task, (dtf_event){DTF_EVENT_ACTION, subject, -1, step, 0, time, time + length});
    return time + length;
}

static double send(script *self, int from, int to, int step, double time) {
    int edge = FIRST_EDGE + (from ? 1 + from : to - 1);
    double starved = self->shape->starved, arrival = time + starved + self->shape->travel[from + to];
    double written = starved > 0 ? time + 0.1 + starved : time;
    note(self, from, (dtf_event){DTF_EVENT_SENT, edge, to, step, 1000000, time, written});
    if (starved > 0)
        note(self, from, (dtf_event){DTF_EVENT_STARVED, edge, -1, step, 0, written - starved, written});
    note(self, to, (dtf_event){DTF_EVENT_ARRIVAL, edge, from, step, 1000000, time + 0.01, arrival});
    return arrival;
}

static double play_step(script *self, int step, double began) {
    const shape *of = self->shape;
    double gathered = began;
    for (int task = 1; task < TASKS; task++) {
        double time = send(self, 0, task, step, began);
        note(self, task, (dtf_event){DTF_EVENT_PAUSE, 0, -1, 0, 0, time, time + of->paused[task]});
        time = work(self, task, BATCH, step, time + of->paused[task], of->input);
        time = work(self, task, KERNEL, step, time, of->compute[task]);
        gathered = fmax(gathered, send(self, task, 0, step, time));
    }
    double ended = work(self, 0, KERNEL, step, gathered, of->compute[0]);
    for (int task = 0; task < TASKS; task++)
        note(self, task, (dtf_event){DTF_EVENT_ITERATION, LANE, -1, step, 0, began, ended});
    return ended;
}

static json_t *piece_of(int task, const char *events) {
    json_t *subjects =
        json_pack("[{s:i, s:i, s:i, s:s, s:s}, {s:s, s:s}, {s:s, s:s}]", "lane", 0, "task", task, "nodes", 6, "routine",
                  "train", "pacing", "lockstep", "name", "product", "op", "MatMul", "name", "x", "op", "Batch");
    for (int edge = 0; edge < 4; edge++)
        json_array_append_new(subjects, json_pack("{s:s, s:s, s:i}", "name", "w", "op", "Recv", "edge", edge));
    return json_pack("{s:s, s:s, s:o, s:s, s:f}", "tape", names[task], "task", names[task], "subjects", subjects,
                     "events", events, "until", 1e9);
}

// Every piece is given twice, as after a change of master.
static json_t *profile_of(shape of) {
    script self = {.shape = &of};
    double time = 1;
    for (int step = 1; step <= STEPS; step++)
        time = play_step(&self, step, time);
    DTF_CLEANUP(dtf_trace_free_at) dtf_trace *trace = dtf_trace_new();
    for (int task = 0; task < TASKS; task++) {
        json_auto_t *piece = piece_of(task, self.lines[task].chars);
        json_object_set_new(piece, "clock", json_string(of.identity ? of.identity : ""));
        assert_null(dtf_trace_add(trace, piece));
        assert_null(dtf_trace_add(trace, piece));
        free(self.lines[task].chars);
    }
    return dtf_trace_profile(trace);
}

static double of_task(const json_t *profile, int task, const char *group, const char *key) {
    const json_t *object = json_array_get(json_object_get(profile, "tasks"), (size_t)task);
    const json_t *number = json_object_get(group ? json_object_get(object, group) : object, key);
    assert_true(json_is_number(number));
    return json_number_value(number);
}

static void expect_near(double found, double expected, double tolerance) {
    if (!(fabs(found - expected) <= tolerance))
        fail_msg("found %.9g, expected %.9g", found, expected);
}

static void expect_verdict(const json_t *profile, const char *cause, const char *task) {
    json_auto_t *verdict = dtf_profile_verdict(profile);
    if (strcmp(dtf_json_string_at(verdict, "cause"), cause) != 0 ||
        (*task && strcmp(dtf_json_string_at(verdict, "task"), task) != 0))
        fail_msg("%s: expected %s at \"%s\", and found that %s", dtf_json_string_at(profile, "scene"), cause, task,
                 dtf_json_string_at(verdict, "finding"));
}

static void a_step_is_shared_out_among_what_holds_it_up(void **state) {
    (void)state;
    json_auto_t *profile = profile_of((shape){.compute = {1, 2, 6}, .input = 1, .travel = {0, 1, 1}});
    expect_near(json_number_value(json_object_get(profile, "steps")), STEPS - 1, 1e-3);
    expect_near(json_number_value(json_object_get(profile, "seconds")), (STEPS - 1) * 10e-3, 1e-6);
    expect_near(of_task(profile, 1, "time", "compute"), 0.2, 0.01);
    expect_near(of_task(profile, 1, "time", "input"), 0.1, 0.01);
    expect_near(of_task(profile, 1, "time", "waiting"), 0.7, 0.01);
    expect_near(of_task(profile, 0, "blame", "compute"), 0.1, 0.01);
    // Its own six tenths, and the three for which the other worker waits for nothing else.
    expect_near(of_task(profile, 2, "blame", "compute"), (0.6 + 0.3) / 2, 0.01);
    expect_near(of_task(profile, 0, NULL, "bytes_sent_per_step"), 2e6, 1);
    expect_near(
        json_number_value(json_object_get(json_array_get(json_object_get(profile, "nodes"), 0), "seconds_per_step")),
        6e-3, 1e-6);
}

static void a_wait_for_the_maker_is_not_time_on_the_link(void **state) {
    (void)state;
    json_auto_t *profile = profile_of((shape){.travel = {0, 2, 2}, .starved = 30, .identity = "one host"});
    const json_t *links = json_object_get(profile, "links"), *link;
    size_t i;
    assert_int_equal(json_array_size(links), 4);
    json_array_foreach (links, i, link)
        expect_near(json_number_value(json_object_get(link, "seconds_per_step")), 2e-3, 1e-5);
}

static void each_trouble_is_named(void **state) {
    (void)state;
    static const struct {
        shape shape;
        const char *cause, *task;
    } cases[] = {
        {{.compute = {1, 8, 9}, .input = 1, .travel = {0, 1, 1}}, "compute", ""},
        {{.compute = {1, 2, 2}, .input = 8, .travel = {0, 1, 1}}, "input", ""},
        {{.compute = {9, 2, 2}, .input = 1, .travel = {0, 1, 1}}, "ps", "/job:ps/task:0"},
        {{.compute = {1, 9, 3}, .input = 1, .travel = {0, 1, 1}}, "straggler", "/job:worker/task:0"},
        {{.compute = {1, 3, 3}, .travel = {0, 1, 1}, .paused = {0, 0, 6}}, "straggler", "/job:worker/task:1"},
        {{.compute = {1, 3, 3}, .input = 1, .travel = {0, 1, 9}}, "network", "/job:worker/task:1"},
        {{.compute = {1, 0.1, 0.3}, .travel = {0, 9, 9}}, "network", ""}, // one is slower, but that is not the trouble
    };
    for (size_t i = 0; i < DTF_COUNT(cases); i++) {
        json_auto_t *profile = profile_of(cases[i].shape);
        expect_verdict(profile, cases[i].cause, cases[i].task);
    }
}

static void clocks_are_aligned_by_the_quickest_frames(void **state) {
    (void)state;
    static const char *const identities[] = {NULL, "claimed by all three"};
    for (size_t i = 0; i < DTF_COUNT(identities); i++) {
        json_auto_t *profile = profile_of(
            (shape){.compute = {1, 3, 3}, .travel = {0, 1, 9}, .clock = {5e6, 9e6, 3}, .identity = identities[i]});
        expect_near(of_task(profile, 1, NULL, "clock_offset"), -4000, 1e-7);
        expect_near(of_task(profile, 2, NULL, "clock_offset"), 4999.997, 1e-7);
        expect_near(of_task(profile, 2, NULL, "clock_error"), 1e-5, 1e-7);
        expect_verdict(profile, "network", names[2]);
    }
    json_auto_t *one_host = profile_of((shape){.compute = {1, 3, 3}, .travel = {0, 1, 9}, .identity = "one"});
    expect_near(of_task(one_host, 2, NULL, "clock_error"), 0, 0);
}

static void bad_pieces_are_refused(void **state) {
    (void)state;
    static const char *const lines[] = {"0 1 -1 1 0 5\n",   "0 1 -1 1 0 5 1",   "99 1 -1 1 0 5 1\n", "3 8 -1 1 0 5 1\n",
                                        "3 0 -1 1 0 5 1\n", "5 4 -2 1 0 5 1\n", "0 1 -1 1 0 5 -1\n", "words\n"};
    for (size_t i = 0; i <= DTF_COUNT(lines); i++) {
        DTF_CLEANUP(dtf_trace_free_at) dtf_trace *trace = dtf_trace_new();
        json_auto_t *piece = piece_of(0, i < DTF_COUNT(lines) ? lines[i] : "");
        json_object_set_new(piece, "events_before", json_integer(i == DTF_COUNT(lines)));
        dtf_status status = dtf_trace_add(trace, piece);
        assert_non_null(status);
        assert_non_null(strstr(status->message, names[0]));
        dtf_status_free(status);
        json_auto_t *profile = dtf_trace_profile(trace);
        assert_null(dtf_profile_verdict(profile));
    }
}

// test/slow/profile.bats makes these, with a known trouble each. Most were taken on a crowded host.
static void profiles_of_real_runs_get_their_verdicts(void **state) {
    (void)state;
    json_auto_t *profiles = json_load_file("test/unit/profiles.json", 0, NULL);
    assert_true(json_array_size(profiles) >= 20);
    size_t i;
    const json_t *profile;
    json_array_foreach (profiles, i, profile)
        expect_verdict(profile, dtf_json_string_at(profile, "cause"), dtf_json_string_at(profile, "culprit"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_step_is_shared_out_among_what_holds_it_up),
        cmocka_unit_test(each_trouble_is_named),
        cmocka_unit_test(a_wait_for_the_maker_is_not_time_on_the_link),
        cmocka_unit_test(clocks_are_aligned_by_the_quickest_frames),
        cmocka_unit_test(bad_pieces_are_refused),
        cmocka_unit_test(profiles_of_real_runs_get_their_verdicts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
