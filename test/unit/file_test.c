#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/stream.h"
#include "support/scratch.h"

static void assert_holds(const char *path, const char *expected) {
    DTF_AUTO_FREE dtf_text text = {0};
    assert_succeeds(dtf_read_file(path, 100, &text));
    assert_string_equal(text.chars, expected);
}

static void writes_replace_whole_files(void **state) {
    (void)state;
    assert_succeeds(dtf_write_file("a", "old", 3));
    assert_int_equal(chmod("a", 0600), 0);
    assert_int_equal(symlink("a", "link"), 0);
    assert_succeeds(dtf_write_file("link", "newer", 5));
    assert_holds("a", "newer");
    struct stat info;
    assert_int_equal(stat("a", &info), 0);
    assert_int_equal(info.st_mode & 0777, 0600);

    scratch_limit_file_size(2);
    assert_fails(dtf_write_file("a", "too long", 8), DTF_FAILED, "cannot write a");
    scratch_limit_file_size(-1);
    assert_holds("a", "newer");
    assert_int_equal(scratch_count(".dtf-*"), 0);
    assert_fails(dtf_write_file("absent/a", "", 0), DTF_FAILED, "absent/a", "No such file");

    DTF_AUTO_FREE dtf_text text = {0};
    assert_fails(dtf_read_file("a", 4, &text), DTF_INVALID, "larger than the limit");
}

static void a_replaced_file_keeps_its_permissions_under_any_umask(void **state) {
    (void)state;
    mode_t usual = umask(077);
    scratch_write_text("a", "old");
    assert_int_equal(chmod("a", 0664), 0);
    assert_succeeds(dtf_write_file("a", "new", 3));
    umask(usual);
    struct stat info;
    assert_int_equal(stat("a", &info), 0);
    assert_int_equal(info.st_mode & 0777, 0664);
}

static void a_link_to_a_missing_file_is_followed(void **state) {
    (void)state;
    assert_succeeds(dtf_make_folders("folder"));
    assert_int_equal(symlink("../a", "folder/link"), 0);
    assert_succeeds(dtf_write_file("folder/link", "new", 3));
    assert_holds("a", "new");
    assert_fails(dtf_write_file("b/", "", 0), DTF_FAILED, "cannot write b/");
    assert_fails(dtf_write_file("absent/../a", "", 0), DTF_FAILED, "No such file");
    assert_holds("a", "new");
}

static void a_file_without_a_name_is_written_directly(void **state) {
    (void)state;
    DTF_CLEANUP(dtf_close_at) int fd = open("gone", O_RDWR | O_CREAT, 0600);
    assert_int_equal(unlink("gone"), 0);
    DTF_AUTO_FREE char *path = dtf_format("/proc/self/fd/%d", fd);
    assert_succeeds(dtf_write_file(path, "abc", 3));
    assert_holds(path, "abc");
}

// As on NFS, for this process from now on.
static bool forbid_nameless_files(void) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_openat, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, O_TMPFILE & ~O_DIRECTORY, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EOPNOTSUPP),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {DTF_COUNT(filter), filter};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

// A process that is stopped in the middle of the file, and finishes it if it is continued.
static pid_t start_writer(const char *path, bool nameless) {
    pid_t pid = fork();
    if (pid == 0) {
        dtf_new_file *output;
        _exit((!nameless && !forbid_nameless_files()) || dtf_new_file_open(path, &output) ||
              dtf_new_file_write(output, "whole", 5) || raise(SIGSTOP) || dtf_new_file_finish(output));
    }
    int ending;
    assert_int_equal(waitpid(pid, &ending, WUNTRACED), pid);
    assert_true(WIFSTOPPED(ending));
    return pid;
}

static int end_writer(pid_t pid, int signal) {
    int ending;
    kill(pid, signal);
    assert_int_equal(waitpid(pid, &ending, 0), pid);
    return ending;
}

static void a_killed_writer_leaves_nothing_where_files_can_be_nameless(void **state) {
    (void)state;
    DTF_CLEANUP(dtf_close_at) int trial = open(".", O_TMPFILE | O_WRONLY, 0600);
    if (trial < 0)
        skip();
    end_writer(start_writer("a", true), SIGKILL);
    assert_int_equal(scratch_count(".dtf-*") + scratch_count("*"), 0);
}

static void the_next_writer_clears_a_dead_ones_file_and_not_a_live_ones(void **state) {
    (void)state;
    pid_t dead = start_writer("dead", false), live = start_writer("live", false);
    end_writer(dead, SIGKILL);
    size_t before = scratch_count(".dtf-*");
    dtf_status status = dtf_write_file("next", "", 0);
    size_t after = scratch_count(".dtf-*");
    assert_int_equal(end_writer(live, SIGCONT), 0);
    assert_succeeds(status);
    assert_int_equal(before, 2);
    assert_int_equal(after, 1);
    assert_holds("live", "whole");
    assert_int_equal(scratch_count(".dtf-*"), 0);
}

static void paths_are_compared_by_identity(void **state) {
    (void)state;
    assert_succeeds(dtf_make_folders("d/e"));
    scratch_write_text("d/a", "a");
    scratch_write_text("a", "a");
    assert_int_equal(link("d/a", "hard") + symlink("d/e", "deep") + symlink("d/new", "ahead") + symlink("loop", "loop"),
                     0);
    assert_true(dtf_same_file("hard", "deep/../a"));
    assert_false(dtf_same_file("a", "deep/../a"));
    assert_true(dtf_same_file("ahead", "./deep/..//new"));
    assert_true(dtf_same_file("d/absent/../new/", "d/new"));
    assert_false(dtf_same_file("new", "d/new"));
    assert_false(dtf_same_file("loop", "a"));
    assert_true(dtf_path_is_within("deep/x/y", "d"));
    assert_false(dtf_path_is_within("d", "d"));
}

static void a_pipe_is_written_directly(void **state) {
    (void)state;
    assert_int_equal(mkfifo("pipe", 0600), 0);
    DTF_CLEANUP(dtf_close_at) int reader = open("pipe", O_RDONLY | O_NONBLOCK);
    assert_succeeds(dtf_write_file("pipe", "abc", 3));
    char got[8] = "";
    assert_int_equal(read(reader, got, sizeof got), 3);
    assert_string_equal(got, "abc");
}

static void folders_come_and_go(void **state) {
    (void)state;
    assert_succeeds(dtf_make_folders("a/b//c/"));
    assert_succeeds(dtf_make_folders("a/b"));
    assert_succeeds(dtf_make_folders("kept"));
    scratch_write_text("kept/file", "x");
    assert_fails(dtf_make_folders("kept/file"), DTF_FAILED, "Not a directory");
    assert_int_equal(symlink("../../kept", "a/b/link"), 0);
    assert_succeeds(dtf_remove_tree("a"));
    assert_succeeds(dtf_remove_tree("a"));
    assert_int_equal(scratch_size("a"), -1);
    assert_holds("kept/file", "x");
}

static dtf_status read_stream(const char *path, dtf_text *out) {
    DTF_CLEANUP(dtf_stream_close_at) dtf_stream *stream = NULL;
    DTF_TRY(dtf_stream_open(path, &stream));
    char block[1001];
    out->length = 0;
    for (size_t got = sizeof block; got == sizeof block; dtf_text_append(out, block, got))
        DTF_TRY(dtf_stream_read(stream, block, sizeof block, &got));
    return DTF_OK;
}

static void streams_inflate(void **state) {
    (void)state;
    DTF_AUTO_FREE dtf_text plain = {0};
    DTF_AUTO_FREE dtf_text packed = {0};
    DTF_AUTO_FREE dtf_text got = {0};
    for (uint64_t seed = 1; plain.length < 300000;)
        dtf_text_printf(&plain, "%d ", (int)scratch_random(&seed, 100000));
    scratch_write_text("f", plain.chars);
    assert_succeeds(read_stream("f", &got));
    assert_string_equal(got.chars, plain.chars);

    scratch_gzip("f");
    assert_succeeds(dtf_read_file("f", INT32_MAX, &packed));
    assert_succeeds(dtf_read_file("f", INT32_MAX, &packed));
    dtf_text_append(&packed, "\0\0\0", 3);
    scratch_write("twice", packed.chars, packed.length);
    assert_succeeds(read_stream("twice", &got));
    assert_int_equal(got.length, 2 * plain.length);
    assert_string_equal(got.chars + plain.length, plain.chars);

    scratch_flip_bit("twice", 8 * (scratch_size("f") - 6));
    assert_fails(read_stream("twice", &got), DTF_INVALID, "twice", "damaged gzip");
    dtf_text_printf(&packed, "1,2\n");
    scratch_write("more", packed.chars, packed.length);
    assert_fails(read_stream("more", &got), DTF_INVALID, "more", "other bytes follow");
    assert_int_equal(truncate("f", scratch_size("f") - 1), 0);
    assert_fails(read_stream("f", &got), DTF_INVALID, "f is cut off");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(writes_replace_whole_files),
        SCRATCH_TEST(a_pipe_is_written_directly),
        SCRATCH_TEST(folders_come_and_go),
        SCRATCH_TEST(a_replaced_file_keeps_its_permissions_under_any_umask),
        SCRATCH_TEST(a_link_to_a_missing_file_is_followed),
        SCRATCH_TEST(a_killed_writer_leaves_nothing_where_files_can_be_nameless),
        SCRATCH_TEST(the_next_writer_clears_a_dead_ones_file_and_not_a_live_ones),
        SCRATCH_TEST(a_file_without_a_name_is_written_directly),
        SCRATCH_TEST(paths_are_compared_by_identity),
        SCRATCH_TEST(streams_inflate),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
