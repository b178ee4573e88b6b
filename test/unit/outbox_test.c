// How long a task's reports gather before a poll takes them.
#include "exec/outbox.h"

#include <math.h>

#include "base/clock.h"
#include "support/jobs.h"

static void add_report(dtf_outbox *outbox) {
    const double numbers[DTF_REPORT_METRICS + 1] = {1};
    dtf_outbox_add_reports(outbox, numbers, DTF_COUNT(numbers));
}

static double wait_at_age(const dtf_outbox *outbox, double age) {
    double began = outbox->generation_began + age;
    return dtf_outbox_reports_due(outbox, began) - began;
}

static void reports_gather_for_longer_as_a_run_goes_on(void **state) {
    (void)state;
    dtf_outbox outbox;
    dtf_outbox_init(&outbox);
    assert_true(isinf(wait_at_age(&outbox, 1)));
    add_report(&outbox);
    assert_float_equal(wait_at_age(&outbox, 0), 0.02, 1e-6);
    assert_float_equal(wait_at_age(&outbox, 0.5), 0.05, 1e-6);
    assert_float_equal(wait_at_age(&outbox, 3600), 0.1, 1e-6);
    dtf_outbox_destroy(&outbox);
}

static void they_are_prompt_again_after_a_recovery(void **state) {
    (void)state;
    dtf_outbox outbox;
    dtf_outbox_init(&outbox);
    outbox.generation_began -= 3600;
    double began = dtf_now();
    dtf_outbox_clear(&outbox, 1);
    add_report(&outbox);
    double wait = dtf_outbox_reports_due(&outbox, began) - began;
    assert_float_equal(wait, 0.02, 1e-6);
    dtf_outbox_destroy(&outbox);
}

static void a_full_outbox_gathers_no_more(void **state) {
    (void)state;
    dtf_outbox outbox;
    dtf_outbox_init(&outbox);
    while (!outbox.full)
        add_report(&outbox);
    assert_float_equal(wait_at_age(&outbox, 3600), 0, 1e-6);
    dtf_outbox_destroy(&outbox);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reports_gather_for_longer_as_a_run_goes_on),
        cmocka_unit_test(they_are_prompt_again_after_a_recovery),
        cmocka_unit_test(a_full_outbox_gathers_no_more),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
