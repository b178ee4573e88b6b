// Which tasks a run uses, and waiting for them.
#include "master/driver.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"

enum { NAMES_SHOWN = 8 };

static const double FIRST_NOTE_SECONDS = 2, NOTE_INTERVAL = 30;

// What a worker that the run can do without is given to answer. A later answer costs only a new attempt.
static const double BRIEF_SECONDS = 0.05;

static bool is_ps(const dtf_member *member) {
    return strcmp(member->job, "ps") == 0;
}

static bool is_listed_worker(const dtf_job *job, const dtf_member *member) {
    DTF_EACH (index, &job->train.workers)
        if (*index == member->index)
            return dtf_member_is_worker(member);
    return dtf_member_is_worker(member) && job->train.workers.count == 0;
}

// Other tasks are wanted once the program turns out to have nodes on them.
static void choose_members(dtf_driver *driver) {
    dtf_crew *crew = &driver->crew;
    dtf_crew_add_joined(crew);
    bool has_ps = crew->members.count && is_ps(&crew->members.items[0]);
    bool uses_ps = driver->has_containers || (driver->job->variables.count &&
                                              !(driver->training && driver->job->train.mode == DTF_MODE_ALLREDUCE));
    DTF_EACH (member, &crew->members) {
        bool may_hold_variables =
            is_ps(member) ? uses_ps : driver->has_containers && !has_ps && member->kind != DTF_MEMBER_JOINED_WORKER;
        if (is_listed_worker(driver->job, member) || (may_hold_variables && !driver->program))
            dtf_crew_want(member);
    }
}

static bool holds_only_copy(const dtf_driver *driver, const dtf_member *member) {
    return driver->notes && dtf_texts_have(&driver->notes->holders, member->name);
}

static bool is_required(const dtf_driver *driver, const dtf_member *member) {
    if (!dtf_member_is_worker(member) || holds_only_copy(driver, member))
        return true;
    if (driver->has_containers && member == driver->crew.members.items)
        return true; // it keeps the claims
    return member->kind == DTF_MEMBER_WORKER && !member->info && !driver->submission->resume;
}

static bool is_awaited(const dtf_driver *driver, const dtf_member *member) {
    return dtf_member_is_absent(member) && is_required(driver, member);
}

// --- Checking who answers

static dtf_status check_answer(const dtf_crew *crew, const dtf_member *member) {
    const char *name = member->answer->name;
    if (strcmp(name, member->name) != 0)
        return dtf_invalid("the cluster spec has %s at %s, but the task there is %s", member->name, member->address,
                           name);
    int64_t pid = member->answer->pid;
    if (strcmp(member->address, crew->roster->address) == 0 && pid != getpid())
        return dtf_invalid("two processes claim to be %s: pid %" PRId64 " answers at %s, and this master is pid %d",
                           name, pid, member->address, (int)getpid());
    return member->kind == DTF_MEMBER_JOINED_WORKER
               ? DTF_OK
               : dtf_roster_check_spec(crew->roster, name, member->answer->cluster);
}

// A stranger at a lost task's address is turned away, but is no reason to end the run.
static bool has_fit_answer(dtf_driver *driver) {
    dtf_crew *crew = &driver->crew;
    bool any = false;
    DTF_EACH (member, &crew->members) {
        dtf_status status = member->answer ? check_answer(crew, member) : DTF_OK;
        any = any || (member->answer && !status);
        if (!status)
            continue;
        if (!dtf_driver_has_started(driver) && member->kind != DTF_MEMBER_JOINED_WORKER)
            crew->failure = dtf_status_first(crew->failure, dtf_status_copy(status));
        else if (!member->missing || strcmp(member->missing->message, status->message) != 0)
            dtf_run_note(driver->run, "not taking %s: %s", member->name, status->message);
        dtf_crew_turn_away(member, status);
    }
    return any;
}

static dtf_status admit_answered(dtf_driver *driver) {
    while (has_fit_answer(driver)) {
        DTF_EACH (member, &driver->crew.members)
            if (member->answer && dtf_member_is_worker(member) && dtf_driver_has_started(driver))
                dtf_run_note(driver->run, "%s %s", member->name, member->info ? "is back" : "has joined");
        DTF_TRY(dtf_crew_admit_answered(&driver->crew));
        if (dtf_run_signals(driver->run) & DTF_SIGNAL_CANCEL)
            return dtf_crew_check(&driver->crew);
    }
    return dtf_status_copy(driver->crew.failure);
}

// --- Tasks that leave

static bool is_leaving(const dtf_member *member, const void *context) {
    (void)context;
    return member->state == DTF_MEMBER_LEAVING;
}

bool dtf_survey_has_leaving(const dtf_driver *driver) {
    DTF_EACH (member, &driver->crew.members)
        if (is_leaving(member, NULL))
            return true;
    return false;
}

dtf_status dtf_survey_drop_leaving(dtf_driver *driver) {
    dtf_crew *crew = &driver->crew;
    DTF_AUTO_FREE DTF_VEC(int) leaving = {0};
    for (int i = 0; i < (int)crew->members.count; i++)
        if (is_leaving(dtf_crew_member(crew, i), NULL))
            DTF_PUSH(&leaving, i);
    if (leaving.count == 0)
        return DTF_OK;
    dtf_crew_dismiss(crew, (dtf_drop_request){.reason = DTF_DROP_UNUSED}, is_leaving, NULL);
    DTF_EACH (member, &leaving)
        dtf_crew_lose(crew, *member, dtf_fail(DTF_UNAVAILABLE, "it is shutting down"), DTF_LOST_FOR_SURE);
    return dtf_status_copy(crew->trouble);
}

// --- Waiting

typedef bool member_test(const dtf_driver *driver, const dtf_member *member);

static bool is_any_missing(const dtf_driver *driver, const dtf_member *member) {
    (void)driver;
    return dtf_member_is_absent(member);
}

static int count_members(const dtf_driver *driver, member_test *test) {
    int count = 0;
    DTF_EACH (member, &driver->crew.members)
        count += test(driver, member);
    return count;
}

static char *list_members(const dtf_driver *driver, member_test *test) {
    dtf_text text = {0};
    int count = 0;
    DTF_EACH (member, &driver->crew.members) {
        if (!test(driver, member) || count++ >= NAMES_SHOWN)
            continue;
        const char *why = member->missing ? member->missing->message : "no answer yet";
        dtf_text_printf(&text, "%s%s", count > 1 ? ", " : "", member->name);
        if (!strstr(why, member->address))
            dtf_text_printf(&text, " at %s", member->address);
        dtf_text_printf(&text, " (%s)", why);
    }
    if (count > NAMES_SHOWN)
        dtf_text_printf(&text, " and %d more", count - NAMES_SHOWN);
    return text.chars ? text.chars : dtf_strdup("a task");
}

// There is no point in waiting for a task that has surely lost variables which no checkpoint holds.
static dtf_status check_hope(dtf_driver *driver) {
    DTF_EACH (member, &driver->crew.members)
        if (driver->stepped && member->state == DTF_MEMBER_MISSING && member->last_loss != DTF_LOST_TO_SILENCE &&
            holds_only_copy(driver, member) && !(driver->training && dtf_checkpoints_exist(driver)))
            return dtf_state_lost(driver, member->name);
    return DTF_OK;
}

typedef struct {
    double began, next_note;
} vigil;

static vigil begin_vigil(void) {
    return (vigil){.began = dtf_now(), .next_note = dtf_now() + FIRST_NOTE_SECONDS};
}

static dtf_status wait_a_while(dtf_driver *driver, vigil *wait, member_test *awaited) {
    dtf_crew *crew = &driver->crew;
    double timeout = driver->submission->timeout, now = dtf_now();
    bool all_probed = true;
    DTF_EACH (member, &crew->members)
        all_probed = all_probed && (!awaited(driver, member) || member->state != DTF_MEMBER_SOUGHT);
    if (dtf_run_signals(driver->run) & (DTF_SIGNAL_STOP | DTF_SIGNAL_LEAVE))
        return dtf_fail(DTF_CANCELLED, "the run was told to end");
    DTF_TRY(check_hope(driver));
    if (now >= wait->began + timeout && (all_probed || now >= wait->began + dtf_crew_patience(crew))) {
        DTF_AUTO_FREE char *names = list_members(driver, awaited);
        return dtf_driver_give_up(
            driver, dtf_fail(DTF_UNAVAILABLE, "waited %s for %s", dtf_duration_text(timeout).chars, names));
    }
    if (now >= wait->next_note) {
        DTF_AUTO_FREE char *names = list_members(driver, awaited);
        dtf_run_note(driver->run, "waiting up to %s for %s", dtf_duration_text(timeout).chars, names);
        wait->next_note = now + NOTE_INTERVAL;
    }
    dtf_status_free(dtf_survey_drop_leaving(driver));
    dtf_crew_pump(crew, fmin(now + BRIEF_SECONDS, wait->next_note));
    dtf_crew_begin_attempt(crew); // nothing has been built on the tasks yet, so a loss undoes nothing
    DTF_TRY(dtf_crew_check(crew));
    choose_members(driver);
    return DTF_OK;
}

// A worker that has never been asked, or may have only stumbled.
static bool is_unasked(const dtf_driver *driver, const dtf_member *member) {
    double allowed = member->info ? BRIEF_SECONDS : fmin(dtf_crew_patience(&driver->crew), 1);
    return member->state == DTF_MEMBER_SOUGHT && dtf_now() < member->missing_since + allowed;
}

dtf_status dtf_survey(dtf_driver *driver) {
    choose_members(driver);
    vigil wait = begin_vigil();
    for (;;) {
        DTF_TRY(admit_answered(driver));
        if (count_members(driver, is_awaited)) {
            DTF_TRY(wait_a_while(driver, &wait, is_awaited));
        } else if (count_members(driver, is_unasked)) {
            dtf_crew_pump(&driver->crew, dtf_now() + BRIEF_SECONDS / 5);
        } else {
            dtf_crew_begin_attempt(&driver->crew);
            return dtf_crew_check(&driver->crew);
        }
    }
}

dtf_status dtf_survey_await_any(dtf_driver *driver, dtf_status reason) {
    vigil wait = begin_vigil();
    dtf_status status = DTF_OK;
    while (!status && !has_fit_answer(driver))
        status = wait_a_while(driver, &wait, is_any_missing);
    if (!status) {
        driver->sequel = DTF_SEQUEL_REGROUP;
        return reason;
    }
    if (status->code == DTF_UNAVAILABLE)
        status = dtf_context(status, "%s", reason->message);
    dtf_status_free(reason);
    return status;
}

static bool may_be_alive(const dtf_driver *driver, const dtf_member *member) {
    (void)driver;
    return dtf_member_is_worker(member) &&
           (member->state == DTF_MEMBER_SOUGHT ||
            (member->state == DTF_MEMBER_MISSING && member->last_loss == DTF_LOST_TO_SILENCE));
}

dtf_status dtf_survey_await_silent(dtf_driver *driver) {
    vigil wait = begin_vigil();
    while (!has_fit_answer(driver)) {
        if (!count_members(driver, may_be_alive))
            return DTF_OK;
        DTF_TRY(wait_a_while(driver, &wait, may_be_alive));
    }
    driver->sequel = DTF_SEQUEL_REGROUP;
    return dtf_fail(DTF_UNAVAILABLE, "a worker that may hold the variables has answered");
}

bool dtf_survey_has_newcomer(dtf_driver *driver) {
    choose_members(driver);
    return has_fit_answer(driver);
}
