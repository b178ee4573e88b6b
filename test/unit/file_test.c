#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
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
    assert_int_equal(truncate("f", scratch_size("f") - 1), 0);
    assert_fails(read_stream("f", &got), DTF_INVALID, "f is cut off");
}

int main(void) {
    const struct CMUnitTest tests[] = {SCRATCH_TEST(writes_replace_whole_files),
                                       SCRATCH_TEST(a_pipe_is_written_directly), SCRATCH_TEST(folders_come_and_go),
                                       SCRATCH_TEST(streams_inflate)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
