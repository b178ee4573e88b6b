// Attaching to a run and cancelling it while its master restarts. A scripted cluster moves on by one moment with each
// request, so the restart and the adoption can be put between every two requests of the client's.
#include "support/net.h"

#include "client/client.h"
#include "protocol/description.h"
#include "protocol/requests.h"
#include "protocol/runs.h"

enum { LATEST_RESTART = 7, LONGEST_ORPHANHOOD = 4, LAST_STEP = 40, MOST_REQUESTS = 100 };

typedef enum { FIRST_MASTER, NO_MASTER, SECOND_MASTER, ERAS } era;

static const char id[] = "abc";
static dtf_credentials credentials = {.token = "secret"};

typedef struct {
    dtf_server *server;
    dtf_address_phrase address;
} host;

static host task, master;

typedef struct {
    int restart, adoption; // the first requests that see them
    bool finishes;         // by itself, under the second master
    int requests;
    bool told[ERAS][DTF_WISH_SUMMARIZE + 1];
    bool dropped_by_tasks;
} script;

static script now;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void unlock_at(pthread_mutex_t **held) {
    pthread_mutex_unlock(*held);
}

#define HOLD_SCRIPT DTF_CLEANUP(unlock_at) pthread_mutex_t *held = (pthread_mutex_lock(&lock), &lock)

static era next_moment(void) {
    int moment = now.requests++;
    return moment < now.restart ? FIRST_MASTER : moment < now.adoption ? NO_MASTER : SECOND_MASTER;
}

static dtf_status check_has_run(const host *asked, era when) {
    if (now.requests > MOST_REQUESTS)
        return dtf_fail(DTF_FAILED, "the client waits for an end that will not come");
    return asked == &master && when != NO_MASTER ? DTF_OK : dtf_fail(DTF_NOT_FOUND, "no such run");
}

static json_t *list_of(dtf_run_summary run, size_t count) {
    return dtf_run_list_write(&(dtf_run_list){.runs = {.items = &run, .count = count}});
}

static dtf_run_summary summary_in(era when) {
    return (dtf_run_summary){id, .state = when == NO_MASTER ? DTF_RUN_IS_ORPHANED : DTF_RUN_IS_RUNNING,
                             .detached = true};
}

static dtf_status list_own(void *asked, const dtf_request *request, json_t **reply) {
    (void)request;
    HOLD_SCRIPT;
    era when = next_moment();
    *reply = list_of(summary_in(when), asked == &master && when != NO_MASTER);
    return DTF_OK;
}

static dtf_status list_all(void *asked, const dtf_request *request, json_t **reply) {
    (void)asked, (void)request;
    HOLD_SCRIPT;
    dtf_run_summary run = summary_in(next_moment());
    run.master = master.address.chars;
    *reply = list_of(run, 1);
    return DTF_OK;
}

// A master ends a cancelled run in its answer to the next poll, so one that dies before then has lost the wish.
static dtf_status read_events(void *asked, const dtf_request *request, json_t **reply) {
    (void)request;
    HOLD_SCRIPT;
    era when = next_moment();
    DTF_TRY(check_has_run(asked, when));
    bool cancelled = now.told[when][DTF_WISH_CANCEL];
    json_auto_t *events = json_array();
    if (cancelled || (now.finishes && when == SECOND_MASTER && now.requests > now.adoption + 3))
        json_array_append_new(events, dtf_end_event_write(&(dtf_end_event){
                                          LAST_STEP, .outcome = cancelled ? DTF_RUN_IS_CANCELLED : DTF_RUN_IS_DONE}));
    *reply = dtf_event_page_write(
        &(dtf_event_page){events, (int64_t)json_array_size(events), when == FIRST_MASTER ? "first" : "second"});
    return DTF_OK;
}

static dtf_status take_signal(void *asked, const dtf_request *request, json_t **reply) {
    HOLD_SCRIPT;
    era when = next_moment();
    DTF_TRY(check_has_run(asked, when));
    DTF_AUTO_MESSAGE dtf_signal_request *wish = NULL;
    DTF_TRY(dtf_signal_request_read(request->body, &wish));
    now.told[when][wish->action] = true;
    dtf_run_summary run = summary_in(when);
    *reply = dtf_run_summary_write(&run);
    return DTF_OK;
}

static dtf_status show_placement(void *asked, const dtf_request *request, json_t **reply) {
    (void)request, (void)reply;
    HOLD_SCRIPT;
    return check_has_run(asked, next_moment());
}

static dtf_status recall_end(void *asked, const dtf_request *request, json_t **reply) {
    (void)asked, (void)request;
    HOLD_SCRIPT;
    next_moment();
    *reply = dtf_recall_reply_write(&(dtf_recall_reply){0});
    return DTF_OK;
}

static dtf_status cancel_on_tasks(void *asked, const dtf_request *request, json_t **reply) {
    (void)asked, (void)request;
    HOLD_SCRIPT;
    next_moment();
    now.dropped_by_tasks = true;
    *reply = dtf_found_reply_write(&(dtf_found_reply){true});
    return DTF_OK;
}

static const dtf_route routes[] = {
    {"GET", "/v1/runs", list_own, NULL},
    {"GET", "/v1/runs/abc/events", read_events, NULL},
    {"POST", "/v1/runs/abc/signal", take_signal, NULL},
    {"GET", "/v1/runs/abc/placement", show_placement, NULL},
    {"GET", "/v1/cluster/runs", list_all, NULL},
    {"GET", "/v1/cluster/runs/abc/end", recall_end, NULL},
    {"POST", "/v1/cluster/runs/abc/cancel", cancel_on_tasks, NULL},
    {0},
};

static void serve(host *self) {
    self->server = dtf_server_new(&credentials);
    dtf_server_add_routes(self->server, routes, self);
    self->address = serve_on_loopback(self->server);
}

static int set_up(void **state) {
    (void)state;
    serve(&task);
    serve(&master);
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    dtf_server_free(task.server);
    dtf_server_free(master.server);
    return 0;
}

static script exchange_script(script next) {
    HOLD_SCRIPT;
    script last = now;
    now = next;
    return last;
}

// `act` says whether the client got what it wanted, and `holds` whether the cluster did.
static void in_every_order(bool finishes, dtf_status (*act)(dtf_client *, bool *right), bool (*holds)(const script *)) {
    for (int through_task = 0; through_task < 2; through_task++) {
        const char *address = (through_task ? &task : &master)->address.chars;
        DTF_CLEANUP(dtf_client_free_at) dtf_client *client = dtf_client_new(address, &credentials, PATIENCE);
        for (int restart = 0; restart <= LATEST_RESTART; restart++) {
            for (int adoption = restart; adoption <= restart + LONGEST_ORPHANHOOD; adoption++) {
                exchange_script((script){restart, adoption, .finishes = finishes});
                bool right = false;
                dtf_status status = act(client, &right);
                script played = exchange_script((script){0});
                if (status || !right || (holds && !holds(&played)))
                    fail_msg("through the %s, restarted at request %d and adopted at %d: %s",
                             through_task ? "task" : "master", restart, adoption,
                             status ? status->message : "a wrong outcome");
            }
        }
    }
}

static dtf_status attach(dtf_client *client, bool *right) {
    dtf_run_result end;
    DTF_TRY(dtf_client_attach(client, id, &(dtf_run_observer){0}, &end));
    *right = end.outcome == DTF_RUN_DONE && end.step == LAST_STEP;
    return DTF_OK;
}

static void a_watcher_sees_the_end_whenever_the_master_restarts(void **state) {
    (void)state;
    in_every_order(true, attach, NULL);
}

static dtf_status note_summary(void *summarized, const json_t *summary, const json_t *placement) {
    (void)placement;
    *(bool *)summarized = strcmp(dtf_json_string_at(summary, "run"), id) == 0;
    return DTF_OK;
}

static dtf_status attach_for_histograms(dtf_client *client, bool *right) {
    dtf_run_result end;
    DTF_TRY(dtf_client_attach(client, id, &(dtf_run_observer){.on_summary = note_summary, .context = right}, &end));
    *right &= end.outcome == DTF_RUN_DONE;
    return DTF_OK;
}

static bool second_master_summarizes(const script *played) {
    return played->told[SECOND_MASTER][DTF_WISH_SUMMARIZE];
}

static void the_master_that_adopts_a_run_is_asked_for_histograms(void **state) {
    (void)state;
    in_every_order(true, attach_for_histograms, second_master_summarizes);
}

static dtf_status cancel(dtf_client *client, bool *right) {
    dtf_run_result end;
    DTF_TRY(dtf_client_cancel(client, id, &end));
    *right = end.outcome == DTF_RUN_CANCELLED;
    return DTF_OK;
}

static bool is_cancelled(const script *played) {
    era last = played->requests <= played->restart ? FIRST_MASTER : SECOND_MASTER;
    return played->dropped_by_tasks || played->told[last][DTF_WISH_CANCEL];
}

static void a_cancel_does_not_die_with_the_master_that_took_it(void **state) {
    (void)state;
    in_every_order(false, cancel, is_cancelled);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_watcher_sees_the_end_whenever_the_master_restarts),
        cmocka_unit_test(the_master_that_adopts_a_run_is_asked_for_histograms),
        cmocka_unit_test(a_cancel_does_not_die_with_the_master_that_took_it),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
