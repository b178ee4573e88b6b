// The children are this same program, linked under the names of the real ones.
#include "support/net.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "launch/local.h"
#include "net/http_client.h"

enum { DISMISSED = 10, ORPHANED = 11 };

static dtf_status describe_self(void *argv, const dtf_request *request, json_t **reply) {
    (void)request;
    *reply = json_pack("{s:i, s:i, s:[]}", "pid", getpid(), "group", getpgrp(), "argv");
    for (char **word = argv; *word; word++)
        json_array_append_new(json_object_get(*reply, "argv"), json_string(*word));
    return DTF_OK;
}

static int act_as_a_task(int argc, char **argv) {
    static const dtf_route routes[] = {{"GET", "/self", describe_self, NULL}, {0}};
    int listen_fd = -1, parent_fd = -1;
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--crash") == 0)
            return 3;
        if (strcmp(argv[i], "--listen-fd") == 0)
            listen_fd = (int)strtol(argv[i + 1], NULL, 10);
        if (strcmp(argv[i], "--parent-fd") == 0)
            parent_fd = (int)strtol(argv[i + 1], NULL, 10);
    }
    dtf_credentials credentials = {.token = getenv("DTF_TOKEN")};
    dtf_server *server = dtf_server_new(&credentials);
    dtf_server_add_routes(server, routes, argv);
    assert_succeeds(dtf_server_start(server, listen_fd));
    poll(&(struct pollfd){.fd = parent_fd}, 1, -1);
    _exit(dtf_local_is_dismissed(parent_fd) ? DISMISSED : ORPHANED);
}

static dtf_credentials credentials = {.token = "secret"};
static dtf_http_client *client;

typedef struct {
    dtf_phrase text;
    bool restarted, gave_up;
} death_record;

static death_record deaths[8];
static int death_count;
static sem_t died;

static void record_death(void *context, const dtf_local_death *death) {
    (void)context;
    death_record *record = &deaths[death_count++];
    *record = (death_record){.restarted = death->restarted, .gave_up = death->gave_up};
    (void)snprintf(record->text.chars, sizeof record->text.chars, "%s %s", death->name, death->how);
    sem_post(&died);
}

static dtf_local *start(dtf_local_options options) {
    options.credentials = &credentials;
    options.program_dir = ".";
    options.on_death = record_death;
    death_count = 0;
    dtf_local *local;
    assert_succeeds(dtf_local_start(&options, &local));
    return local;
}

static dtf_status ask(const char *address, json_t **reply) {
    return dtf_http_call(client, &(dtf_http_request){address, "GET", "/self", NULL, 4 * PATIENCE}, reply, NULL);
}

static pid_t pid_at(const char *address) {
    json_auto_t *reply = NULL;
    assert_succeeds(ask(address, &reply));
    assert_int_equal(dtf_json_int_at(reply, "group"), getpgrp());
    pid_t pid = (pid_t)dtf_json_int_at(reply, "pid");
    assert_true(pid > 1);
    return pid;
}

static const char *task_address(const dtf_local *local, size_t task) {
    return dtf_local_cluster(local)->tasks.items[task].address;
}

static void expect_no_children(void) {
    assert_int_equal(waitpid(-1, NULL, WNOHANG), -1);
    assert_int_equal(errno, ECHILD);
}

static void a_big_cluster_starts_and_ends(void **state) {
    (void)state;
    dtf_local *local =
        start((dtf_local_options){.ps = 8, .workers = 64, .worker_arguments = (const char *[]){"--x", NULL}});
    for (size_t task = 0; task < 72; task++)
        pid_at(task_address(local, task));
    pid_at(dtf_local_master_address(local));

    json_auto_t *reply = NULL, *spec = dtf_cluster_to_json(dtf_local_cluster(local));
    assert_succeeds(ask(task_address(local, 71), &reply));
    DTF_AUTO_FREE char *spec_text = json_dumps(spec, JSON_COMPACT);
    json_auto_t *expected = json_pack("[ssssssssss]", "./dtf-worker", "--cluster_spec", spec_text, "--task_index", "63",
                                      "--listen-fd", "3", "--parent-fd", "4", "--x");
    assert_true(json_equal(json_object_get(reply, "argv"), expected));
    dtf_local_stop(local);
    assert_int_equal(death_count, 0);
    expect_no_children();
}

static void a_dead_child_returns_at_its_address_until_told_not_to(void **state) {
    (void)state;
    dtf_local *local = start((dtf_local_options){.ps = 1, .workers = 1, .restart = true});
    pid_t first = pid_at(task_address(local, 0));
    kill(first, SIGKILL);
    await_signal(&died);
    assert_string_equal(deaths[0].text.chars, "/job:ps/task:0 was killed by signal 9 (Killed)");
    assert_true(deaths[0].restarted);
    pid_t second = pid_at(task_address(local, 0));
    assert_int_not_equal(second, first);

    dtf_local_stop_restarting(local);
    kill(second, SIGTERM); // which the supervisor's own mask would block
    await_signal(&died);
    assert_false(deaths[1].restarted || deaths[1].gave_up);
    assert_fails(ask(task_address(local, 0), NULL), DTF_UNAVAILABLE, "refused");
    kill(pid_at(task_address(local, 1)), SIGSTOP);
    dtf_local_stop(local);
    expect_no_children();
}

static void one_that_keeps_dying_is_given_up(void **state) {
    (void)state;
    dtf_local *local = start((dtf_local_options){
        .workers = 1, .restart = true, .max_early_deaths = 3, .master_arguments = (const char *[]){"--crash", NULL}});
    for (int i = 0; i < 3; i++) {
        await_signal(&died);
        assert_string_equal(deaths[i].text.chars, "master exited with code 3");
        assert_int_equal(deaths[i].gave_up, i == 2);
    }
    assert_fails(ask(dtf_local_master_address(local), NULL), DTF_UNAVAILABLE, "refused");
    dtf_local_stop(local);
}

// Of a caller that is killed, with its children stopped. -1 stands for a death by a signal.
static void expect_both_children_to_exit_with(int code, bool outlive_caller, bool dismiss) {
    assert_int_equal(prctl(PR_SET_CHILD_SUBREAPER, 1), 0); // the orphans become this process's, to wait for
    pid_t parent = fork();
    if (parent == 0) {
        dtf_local *local = start((dtf_local_options){.workers = 1, .outlive_caller = outlive_caller});
        kill(pid_at(dtf_local_master_address(local)), SIGSTOP);
        kill(pid_at(task_address(local, 0)), SIGSTOP);
        if (dismiss)
            dtf_local_dismiss(local);
        (void)raise(SIGKILL);
    }
    alarm(4 * PATIENCE);
    int ended = 0, ending;
    for (pid_t pid; (pid = wait(&ending)) > 0;)
        ended += pid != parent && (WIFEXITED(ending) ? WEXITSTATUS(ending) : -1) == code;
    alarm(0);
    assert_int_equal(ended, 2);
}

static void even_a_stopped_child_dies_with_its_parent(void **state) {
    (void)state;
    expect_both_children_to_exit_with(-1, false, false);
}

static void one_that_outlives_its_parent_is_woken_and_knows_why(void **state) {
    (void)state;
    expect_both_children_to_exit_with(ORPHANED, true, false);
    expect_both_children_to_exit_with(DISMISSED, true, true);
}

static void a_missing_program_is_named(void **state) {
    (void)state;
    dtf_local *local;
    assert_fails(dtf_local_start(
                     &(dtf_local_options){.workers = 1, .credentials = &credentials, .program_dir = "missing"}, &local),
                 DTF_FAILED, "dtf-worker");
}

int main(int argc, char **argv) {
    if (argc > 1)
        return act_as_a_task(argc, argv);
    void *scratch = NULL;
    scratch_enter(&scratch);
    DTF_AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
    static const char *const names[] = {"dtf-ps", "dtf-worker", "dtf-master"};
    for (size_t i = 0; i < DTF_COUNT(names); i++)
        assert_int_equal(symlink(self, names[i]), 0);
    sem_init(&died, 0, 0);
    client = dtf_http_client_new(&credentials);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(even_a_stopped_child_dies_with_its_parent),
        cmocka_unit_test(one_that_outlives_its_parent_is_woken_and_knows_why),
        cmocka_unit_test(a_big_cluster_starts_and_ends),
        cmocka_unit_test(a_dead_child_returns_at_its_address_until_told_not_to),
        cmocka_unit_test(one_that_keeps_dying_is_given_up),
        cmocka_unit_test(a_missing_program_is_named),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    dtf_http_client_free(client);
    scratch_leave(&scratch);
    return failures;
}
