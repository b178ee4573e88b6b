// A run's event log, and the checks on a submission.
#include "support/net.h"

#include "base/json.h"
#include "master/run.h"

enum { MANY = 30000 };

static dtf_status parse(const char *text, dtf_submission **submission) {
    json_auto_t *body = json_loads(text, 0, NULL);
    return dtf_submission_parse(body, submission);
}

static dtf_run *run_with_many_steps(const char *text) {
    dtf_submission *submission = NULL;
    assert_succeeds(parse(text, &submission));
    dtf_run *run = dtf_run_new(submission);
    dtf_run_emit(run, json_pack("{s:s}", "event", "start"));
    for (int step = 1; step <= MANY; step++)
        dtf_run_emit(run, json_pack("{s:s, s:i}", "event", "step", "step", step));
    return run;
}

static json_t *read_all(dtf_run *run) {
    json_t *all = json_array();
    for (int64_t after = 0;;) {
        json_auto_t *reply = dtf_run_read_events(run, after, 0);
        if (dtf_json_int_at(reply, "next") == after)
            return all;
        json_array_extend(all, json_object_get(reply, "events"));
        after = dtf_json_int_at(reply, "next");
    }
}

static void an_attached_client_loses_no_event(void **state) {
    (void)state;
    dtf_run *run = run_with_many_steps("{\"run\": \"a\", \"graph\": {}}");
    assert_true(dtf_run_client_lags(run));
    json_auto_t *events = read_all(run);
    assert_int_equal(json_array_size(events), MANY + 1);
    for (size_t step = 1; step <= MANY; step++)
        assert_int_equal(dtf_json_int_at(json_array_get(events, step), "step"), step);
    assert_false(dtf_run_client_lags(run));
    dtf_run_release(run);
}

static void a_detached_run_keeps_its_start_and_the_newest(void **state) {
    (void)state;
    dtf_run *run = run_with_many_steps("{\"run\": \"a\", \"graph\": {}, \"detach\": true}");
    assert_false(dtf_run_client_lags(run));
    json_auto_t *events = read_all(run);
    assert_in_range(json_array_size(events), 1000, MANY / 2);
    assert_string_equal(dtf_json_string_at(json_array_get(events, 0), "event"), "start");
    assert_int_equal(dtf_json_int_at(json_array_get(events, json_array_size(events) - 1), "step"), MANY);
    dtf_run_release(run);
}

static void only_the_pending_transfer_is_shown_and_answered(void **state) {
    (void)state;
    dtf_submission *submission = NULL;
    assert_succeeds(parse("{\"run\": \"a\", \"graph\": {}}", &submission));
    dtf_run *run = dtf_run_new(submission);
    dtf_run_request(run, &(dtf_transfer_event){0});
    dtf_run_request(run, &(dtf_transfer_event){0});
    json_auto_t *pending = read_all(run);
    assert_int_equal(json_array_size(pending), 1);
    assert_int_equal(dtf_json_int_at(json_array_get(pending, 0), "request"), 2);

    dtf_status reply;
    dtf_run_send_reply(run, 1, dtf_invalid("late"));
    assert_false(dtf_run_take_reply(run, &reply));
    dtf_run_send_reply(run, 2, DTF_OK);
    assert_true(dtf_run_take_reply(run, &reply));
    assert_succeeds(reply);
    json_auto_t *answered = read_all(run);
    assert_int_equal(json_array_size(answered), 0);
    dtf_run_release(run);
}

static void bad_submissions_are_refused(void **state) {
    (void)state;
    static const char *const bad[] = {
        "{\"run\": \"../a\", \"graph\": {}}",
        "{\"run\": \"\", \"graph\": {}}",
        "{\"run\": \"a\"}",
        "{\"run\": \"a\", \"graph\": {}, \"fetch\": [1]}",
        "{\"run\": \"a\", \"graph\": {}, \"feeds\": []}",
        "{\"run\": \"a\", \"graph\": {}, \"action\": \"predict\"}",
        "{\"run\": \"a\", \"graph\": {}, \"timeout\": -1}",
    };
    for (size_t i = 0; i < DTF_COUNT(bad); i++) {
        dtf_submission *submission = NULL;
        dtf_status status = parse(bad[i], &submission);
        assert_int_equal(status ? status->code : 0, DTF_INVALID);
        dtf_status_free(status);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_attached_client_loses_no_event),
        cmocka_unit_test(a_detached_run_keeps_its_start_and_the_newest),
        cmocka_unit_test(only_the_pending_transfer_is_shown_and_answered),
        cmocka_unit_test(bad_submissions_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
