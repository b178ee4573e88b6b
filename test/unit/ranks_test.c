// A rank is this same program, given the launcher, --ps and a time-out. It prints what it learnt.
#include "support/net.h"

#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <sys/wait.h>

#include "launch/host_list.h"
#include "launch/ranks.h"

// What a launcher is supposed to have given this rank.
static long given(const char *what, long fallback) {
    DTF_AUTO_FREE char *name = dtf_format("GIVEN_%s", what);
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : fallback;
}

static dtf_status join(dtf_launcher launcher, int ps, double timeout, dtf_text *report) {
    dtf_credentials credentials = {.token = getenv("DTF_TOKEN")};
    dtf_rank rank;
    dtf_cores cores = {(int)given("BOUND", 12), (uint64_t)given("CORES", 0), (int)given("QUOTA", INT_MAX)};
    dtf_rank_options options = {launcher, ps, &credentials, timeout, "meetings", cores, (uint64_t)given("GPUS", 0)};
    DTF_TRY(dtf_rank_join(&options, &rank));
    const dtf_cluster_task *task = dtf_cluster_find(&rank.cluster, rank.job, rank.index);
    if (task)
        assert_string_equal(address_of(rank.listen_fd).chars, task->address);
    else
        assert_true(rank.is_evaluator && rank.listen_fd == -1);
    json_auto_t *json = dtf_cluster_to_json(&rank.cluster);
    DTF_AUTO_FREE char *cluster = json_dumps(json, JSON_COMPACT);
    dtf_text_printf(report, "%s:%d%s has %d cores and share %d/%d %s\n", rank.job, rank.index,
                    rank.is_chief ? " chief" : "", rank.cores, rank.gpu_place, rank.gpu_sharers, cluster);
    dtf_close_at(&rank.listen_fd);
    dtf_cluster_free(&rank.cluster);
    return DTF_OK;
}

static int act_as_a_rank(char **argv) {
    DTF_AUTO_FREE dtf_text report = {0};
    dtf_status status = join(strcmp(argv[1], "mpi") == 0 ? DTF_LAUNCHER_MPI : DTF_LAUNCHER_SLURM,
                             (int)strtol(argv[2], NULL, 10), strtod(argv[3], NULL), &report);
    if (status)
        dtf_text_printf(&report, "%s: %s\n", dtf_code_name(status->code), status->message);
    dtf_status_free(status);
    return fputs(report.chars, stdout) < 0;
}

static char *self;

typedef struct {
    pid_t pid;
    int output;
} process;

// The pid is 0 if the program is not installed.
static process start(char *const *argv) {
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    process started = {.output = ends[0]};
    if (posix_spawnp(&started.pid, argv[0], &actions, NULL, argv, environ) != 0)
        started.pid = 0;
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    return started;
}

static char *finish(process started) {
    dtf_text output = read_to_end(started.output);
    int ending;
    assert_int_equal(waitpid(started.pid, &ending, 0), started.pid);
    assert_int_equal(ending, 0);
    return output.chars;
}

static void expect_output(process started, const char *words) {
    DTF_AUTO_FREE char *output = finish(started);
    if (!strstr(output, words))
        fail_msg("expected \"%s\", got %s", words, output);
}

// Four ranks on three hosts, all of them addresses of the loopback.
static process start_slurm_rank(const char *job, int rank, char *ps, char *timeout) {
    DTF_AUTO_FREE char *number = dtf_format("%d", rank);
    setenv("SLURM_JOB_ID", job, 1);
    setenv("SLURM_PROCID", number, 1);
    setenv("SLURM_STEP_NUM_TASKS", "4", 1);
    setenv("SLURM_STEP_NODELIST", "127.0.0.[1,3-4]", 1);
    setenv("SLURM_STEP_TASKS_PER_NODE", "2,1(x2)", 1);
    unsetenv("SLURM_NODEID");
    return start((char *[]){self, "slurm", ps, timeout, NULL});
}

static void two_slurm_jobs_share_hosts(void **state) {
    (void)state;
    static const char *const roles[] = {"worker:0 chief has 6 cores and share 0/2 ",
                                        "worker:1 has 6 cores and share 1/2 ", "worker:2 has 12 cores and share 0/1 ",
                                        "ps:0 has 12 cores and share 0/0 "};
    process ranks[2][4];
    for (int rank = 3; rank >= 0; rank--)
        for (int job = 0; job < 2; job++)
            ranks[job][rank] = start_slurm_rank(job ? "71" : "70", rank, "1", "30");
    for (int job = 0; job < 2; job++) {
        DTF_AUTO_FREE char *first = finish(ranks[job][0]);
        assert_ptr_equal(strstr(first, roles[0]), first);
        assert_non_null(strstr(first, "{\"ps\":[\"127.0.0.4:"));
        assert_non_null(strstr(first, "\",\"127.0.0.3:"));
        for (int rank = 1; rank < 4; rank++) {
            DTF_AUTO_FREE char *expected = dtf_format("%s%s", roles[rank], first + strlen(roles[0]));
            expect_output(ranks[job][rank], expected);
        }
    }
    assert_int_equal(scratch_count("meetings/*"), 0);
}

// Four ranks on one host, with just the variables that Open MPI 5 sets. Each digit tells a rank's set of cores or GPUs.
static void expect_shares(const char *cores, const char *gpus, const char *const expected[4]) {
    setenv("OMPI_COMM_WORLD_SIZE", "4", 1);
    setenv("OMPI_COMM_WORLD_LOCAL_SIZE", "4", 1);
    process ranks[4];
    for (int rank = 0; rank < 4; rank++) {
        setenv("OMPI_COMM_WORLD_RANK", (char[]){(char)('0' + rank), 0}, 1);
        setenv("GIVEN_CORES", (char[]){cores[rank], 0}, 1);
        setenv("GIVEN_GPUS", (char[]){gpus[rank], 0}, 1);
        ranks[rank] = start((char *[]){self, "mpi", "0", "30", NULL});
    }
    unsetenv("OMPI_COMM_WORLD_SIZE");
    unsetenv("GIVEN_CORES");
    unsetenv("GIVEN_GPUS");
    for (int rank = 0; rank < 4; rank++)
        expect_output(ranks[rank], expected[rank]);
}

static void only_ranks_that_were_given_the_same_cores_or_gpus_divide_them(void **state) {
    (void)state;
    expect_shares("0123", "0000",
                  (const char *[]){"12 cores and share 0/4", "12 cores and share 1/4", "12 cores and share 2/4",
                                   "12 cores and share 3/4"});
    expect_shares("0001", "0101",
                  (const char *[]){" 4 cores and share 0/2", " 4 cores and share 0/2", " 4 cores and share 1/2",
                                   "12 cores and share 1/2"});
    setenv("GIVEN_QUOTA", "20", 1);
    expect_shares("0123", "0123",
                  (const char *[]){"5 cores and share 0/1", "5 cores and share 0/1", "5 cores and share 0/1",
                                   "5 cores and share 0/1"});
    unsetenv("GIVEN_QUOTA");
}

static void missing_ranks_are_named(void **state) {
    (void)state;
    expect_output(start_slurm_rank("1", 0, "0", "0.05"), "unavailable: --cluster slurm: ranks 1-3 of 4 did not join");
    expect_output(start_slurm_rank("1", 2, "0", "0.05"), "unavailable: --cluster slurm: rank 0 was not found");
    expect_output(start_slurm_rank("1", 0, "4", "30"), "--ps 4 leaves no worker among 4 ranks");
}

static void a_wrong_token_is_kept_out_and_a_wrong_flag_stops_all(void **state) {
    (void)state;
    process first = start_slurm_rank("1", 0, "1", "30");
    setenv("DTF_TOKEN", "wrong", 1);
    process stranger = start_slurm_rank("1", 1, "1", "30");
    setenv("DTF_TOKEN", "secret", 1);
    expect_output(stranger, "refused the token");
    const char *difference = "rank 1 expects 4 ranks with --ps 2, but rank 0 expects 4 with --ps 1";
    expect_output(start_slurm_rank("1", 1, "2", "30"), difference);
    expect_output(first, difference);
}

static void ranks_meet_under_mpirun(void **state) {
    (void)state;
    setenv("OMPI_MCA_oob_tcp_if_include", "lo", 1);
    process launch =
        start((char *[]){"mpirun", "--oversubscribe", "--allow-run-as-root", "-n", "3", self, "mpi", "1", "30", NULL});
    if (launch.pid == 0)
        skip();
    DTF_AUTO_FREE char *output = finish(launch);
    const char *cluster = strchr(output, '{');
    assert_non_null(cluster);
    static const char *const roles[] = {"worker:0 chief has 4 cores and share 0/2",
                                        "worker:1 has 4 cores and share 1/2", "ps:0 has 4 cores and share 0/0"};
    for (size_t i = 0; i < DTF_COUNT(roles); i++) {
        DTF_AUTO_FREE char *line = dtf_format("%s %.*s", roles[i], (int)strcspn(cluster, "\n"), cluster);
        assert_non_null(strstr(output, line));
    }
    expect_output(start((char *[]){self, "mpi", "0", "30", NULL}), "OMPI_COMM_WORLD_SIZE is not set");
}

// The task's own job gets a free port; no other address is ever used.
static void expect_tf_config_role(const char *job, const char *role, const char *workers_before_own) {
    int fd;
    assert_succeeds(dtf_listen("127.0.0.1:0", &fd));
    dtf_address_phrase own = address_of(fd);
    close(fd);
    json_auto_t *config = json_pack("{s:{s:[s], s:[s], s:[s], s:[s]}, s:{s:s, s:i}}", "cluster", "worker", "w:1", "ps",
                                    "p:1", "evaluator", "e:1", "chief", "c:1", "task", "type", job, "index", 0);
    json_object_set_new(json_object_get(config, "cluster"), job, json_pack("[s]", own.chars));
    DTF_AUTO_FREE char *text = json_dumps(config, 0);
    setenv("TF_CONFIG", text, 1);
    DTF_AUTO_FREE dtf_text report = {0};
    assert_succeeds(join(DTF_LAUNCHER_TF_CONFIG, 0, 0, &report));
    assert_ptr_equal(strstr(dtf_text_get(&report), role), report.chars);
    assert_non_null(strstr(dtf_text_get(&report), workers_before_own));
    assert_null(strstr(dtf_text_get(&report), "\"evaluator\""));
}

static void a_chief_becomes_worker_0(void **state) {
    (void)state;
    expect_tf_config_role("chief", "worker:0 chief", "\"worker\":[\"127.0.0.1:");
    expect_tf_config_role("worker", "worker:1 has", "\"worker\":[\"c:1\",\"127.0.0.1:");
    expect_tf_config_role("ps", "ps:0 has", "\"worker\":[\"c:1\",\"w:1\"]");
    expect_tf_config_role("evaluator", "evaluator:0 has", "\"worker\":[\"c:1\",\"w:1\"]");
    unsetenv("TF_CONFIG");
    DTF_AUTO_FREE dtf_text report = {0};
    assert_succeeds(join(DTF_LAUNCHER_TF_CONFIG, 0, 0, &report));
    assert_non_null(
        strstr(dtf_text_get(&report), "worker:0 chief has 12 cores and share 0/0 {\"worker\":[\"127.0.0.1:"));
}

static dtf_status expand(const char *text, dtf_text *names) {
    DTF_CLEANUP(dtf_arena_free) dtf_arena arena = {0};
    DTF_AUTO_FREE dtf_host_list hosts = {0};
    DTF_TRY(dtf_host_list_expand(text, &arena, &hosts));
    DTF_EACH (host, &hosts)
        dtf_text_printf(names, "%s ", *host);
    return DTF_OK;
}

static void slurm_lists_expand(void **state) {
    (void)state;
    DTF_AUTO_FREE dtf_text names = {0};
    assert_succeeds(expand("n[009-011],b04-[1,3-4],login,r[9-10]c[01-02]-ib", &names));
    assert_string_equal(names.chars, "n009 n010 n011 b04-1 b04-3 b04-4 login r9c01-ib r9c02-ib r10c01-ib r10c02-ib ");
    static const char *const bad[] = {"", "a,,b", "n[1", "n1]", "n[]", "n[3-1]", "n[a]", "n[0-999999999]", "n[[1]]"};
    for (size_t i = 0; i < DTF_COUNT(bad); i++)
        assert_fails(expand(bad[i], &names), DTF_INVALID, "host list");
    static const char *const bad_counts[] = {"", "2(x", "2(x3", "(x3)", "2,x"};
    for (size_t i = 0; i < DTF_COUNT(bad_counts); i++) {
        DTF_AUTO_FREE dtf_count_list counts = {0};
        assert_fails(dtf_count_list_expand(bad_counts[i], &counts), DTF_INVALID, "expected counts");
    }
}

int main(int argc, char **argv) {
    if (argc == 4)
        return act_as_a_rank(argv);
    self = realpath("/proc/self/exe", NULL);
    setenv("DTF_TOKEN", "secret", 1);
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(ranks_meet_under_mpirun),
        SCRATCH_TEST(two_slurm_jobs_share_hosts),
        SCRATCH_TEST(missing_ranks_are_named),
        SCRATCH_TEST(a_wrong_token_is_kept_out_and_a_wrong_flag_stops_all),
        SCRATCH_TEST(only_ranks_that_were_given_the_same_cores_or_gpus_divide_them),
        cmocka_unit_test(a_chief_becomes_worker_0),
        cmocka_unit_test(slurm_lists_expand),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
