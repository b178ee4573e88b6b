#include "base/text_file.h"

#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"
#include "support/scratch.h"

static dtf_status read_bytes(const char *bytes, size_t length, char **text) {
    scratch_write("text", bytes, length);
    return dtf_read_text_file("text", 100, text);
}

#define READ(literal, text) read_bytes(literal, sizeof(literal) - 1, text)
#define assert_decodes(literal, expected) \
    do { \
        DTF_AUTO_FREE char *text = NULL; \
        assert_succeeds(READ(literal, &text)); \
        assert_string_equal(text, expected); \
    } while (0)

static void reads_every_encoding(void **state) {
    (void)state;
    assert_decodes("", "");
    assert_decodes("aé€😀", "aé€😀");
    assert_decodes("\xef\xbb\xbfé", "é");
    assert_decodes("\xff\xfe\xe9\0\xac\x20\x3d\xd8\x00\xde", "é€😀");
    assert_decodes("\xfe\xff\0\xe9\x20\xac\xd8\x3d\xde\x00", "é€😀");
    assert_decodes("\xff\xfe\0\0\xe9\0\0\0", "é");
}

static void ends_lines_with_a_newline_alone(void **state) {
    (void)state;
    assert_decodes("a\r\nb\rc\n\r\n", "a\nb\nc\n\n");
    assert_decodes("\xff\xfe\r\0\n\0", "\n");
}

static void refuses_what_is_not_text(void **state) {
    (void)state;
    char *text;
    assert_fails(READ("ab\r\nc\0d", &text), DTF_INVALID, "text: line 2", "zero byte");
    assert_fails(READ("{\0}\0", &text), DTF_INVALID, "zero byte", "UTF-8");
    assert_fails(READ("a\rb\ncaf\xe9 noir", &text), DTF_INVALID, "text: line 3", "0xe9", "save the file as UTF-8");
    assert_fails(READ("\xc0\xaf", &text), DTF_INVALID, "0xc0"); // an overlong '/'
    assert_fails(READ("\xf4\x98\x9f\x80", &text), DTF_INVALID, "0xf4");
    assert_fails(READ("\xef\xbb\xbf\xe9", &text), DTF_INVALID, "no whole character of UTF-8");
    assert_fails(READ("\xff\xfe\x3d\xd8", &text), DTF_INVALID, "no whole character of UTF-16LE");
    assert_fails(READ("\xff\xfe-", &text), DTF_INVALID, "no whole character");
    assert_fails(dtf_read_text_file("absent", 100, &text), DTF_INVALID, "absent", "No such file");
    assert_fails(dtf_read_text_file(".", 100, &text), DTF_INVALID, "Is a directory");
}

static void keeps_to_the_limit(void **state) {
    (void)state;
    DTF_AUTO_FREE char *text = NULL;
    scratch_write_text("text", "12345");
    assert_fails(dtf_read_text_file("text", 4, &text), DTF_INVALID, "limit");
    assert_succeeds(dtf_read_text_file("text", 5, &text));
}

static void reads_a_pipe(void **state) {
    (void)state;
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(write(ends[1], "piped", 5), 5);
    close(ends[1]);
    DTF_AUTO_FREE char *path = dtf_format("/dev/fd/%d", ends[0]);
    DTF_AUTO_FREE char *text = NULL;
    assert_succeeds(dtf_read_text_file(path, 100, &text));
    close(ends[0]);
    assert_string_equal(text, "piped");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(reads_every_encoding),     SCRATCH_TEST(ends_lines_with_a_newline_alone),
        SCRATCH_TEST(refuses_what_is_not_text), SCRATCH_TEST(keeps_to_the_limit),
        cmocka_unit_test(reads_a_pipe),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
