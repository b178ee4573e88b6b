#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "data/files.h"
#include "data/walk.h"
#include "support/datasets.h"

static void touch(const char *path) {
    DTF_AUTO_FREE char *folder = dtf_strdup(path);
    *strrchr(folder, '/') = '\0';
    assert_succeeds(dtf_make_folders(folder));
    scratch_write_text(path, "1\n");
}

static dtf_status try_find(const char *path) {
    json_auto_t *json = datasets_json(path);
    DTF_CLEANUP(dtf_data_files_free) dtf_data_files files = {0};
    return dtf_data_files_find(json, NULL, &files);
}

// `expected` has a bar after each path's base.
static void assert_finds(const char *path, const char *expected) {
    json_auto_t *json = datasets_json(path);
    DTF_CLEANUP(dtf_data_files_free) dtf_data_files files = {0};
    assert_succeeds(dtf_data_files_find(json, NULL, &files));
    DTF_AUTO_FREE dtf_text found = {0};
    DTF_EACH (file, &files)
        dtf_text_printf(&found, "%s%.*s|%s", found.length ? " " : "", (int)file->base_length, file->path,
                        file->path + file->base_length);
    assert_string_equal(found.chars, expected);
    assert_succeeds(dtf_data_files_check_unchanged(&files));
}

static void a_folder_is_its_files_in_the_order_of_their_bytes(void **state) {
    (void)state;
    static const char *const paths[] = {"d/b/2", "d/b/10", "d/a[1]/*", "d/B", "d/b-c/x", "d/_day=1/p"};
    for (size_t i = 0; i < DTF_COUNT(paths); i++)
        touch(paths[i]);
    const char *all = "d/|B d/|_day=1/p d/|a[1]/* d/|b-c/x d/|b/10 d/|b/2";
    assert_finds("'d'", all);
    assert_finds("'d//'", all);
    assert_finds("['d/b', 'd/a[1]', 'd/B']", "d/b/|10 d/b/|2 d/a[1]/|* d/|B");
    assert_finds("'d/b*'", "d/|b/10 d/|b/2 d/|b-c/x");
    assert_finds("'d/?/1*'", "d/|b/10");
}

static void what_tools_leave_beside_data_is_passed_over(void **state) {
    (void)state;
    static const char *const paths[] = {"d/_SUCCESS",          "d/.part.crc",    "d/.git/x",       "d/__MACOSX/._a.jpg",
                                        "d/_temporary/0/part", "d/_DSC0001.JPG", "d/_other/a.png", "d/part"};
    for (size_t i = 0; i < DTF_COUNT(paths); i++)
        touch(paths[i]);
    assert_finds("'d'", "d/|_DSC0001.JPG d/|_other/a.png d/|part");
    assert_finds("'d/_temporary'", "d/_temporary/|0/part");
    assert_fails(try_find("'d/__MACOSX'"), DTF_INVALID, "found no files in d/__MACOSX");
    touch("d/_delta_log/0.json");
    assert_fails(try_find("'d'"), DTF_INVALID, "d is a Delta Lake table");
}

static void links_are_followed_but_not_in_circles(void **state) {
    (void)state;
    touch("pool/x");
    touch("d/a/y");
    assert_int_equal(symlink("../pool", "d/b") | symlink("../pool", "d/c") | symlink("../pool/x", "d/z"), 0);
    assert_finds("'d'", "d/|a/y d/|b/x d/|c/x d/|z");
    assert_int_equal(symlink("..", "d/a/up"), 0);
    assert_fails(try_find("'d'"), DTF_INVALID, "d/a/up is a link to a folder that it lies in");
    assert_int_equal(symlink("gone", "pool/broken"), 0);
    assert_fails(try_find("'pool'"), DTF_INVALID, "cannot open pool/broken");
}

static void depth_is_limited(void **state) {
    (void)state;
    DTF_AUTO_FREE dtf_text path = {0};
    for (int i = 0; i <= DTF_MAX_FOLDER_DEPTH; i++)
        dtf_text_printf(&path, "d/");
    dtf_text_printf(&path, "x");
    touch(path.chars);
    assert_fails(try_find("'d'"), DTF_INVALID, "32 folders deep");
    assert_succeeds(try_find("'d/d'"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_folder_is_its_files_in_the_order_of_their_bytes),
        SCRATCH_TEST(what_tools_leave_beside_data_is_passed_over),
        SCRATCH_TEST(links_are_followed_but_not_in_circles),
        SCRATCH_TEST(depth_is_limited),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
