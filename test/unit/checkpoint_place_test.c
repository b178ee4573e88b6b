#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "checkpoint/place.h"
#include "support/scratch.h"

static void make(const char *folder, const char *name, const char *text) {
    DTF_AUTO_FREE char *path = dtf_path_join(folder, name);
    assert_succeeds(dtf_make_folders(folder));
    scratch_write_text(path, text);
}

static void make_checkpoint(const char *folder) {
    make(folder, "manifest.json", "{\"checksum\":\"0123456789abcdef\",\n\"version\":1}");
}

static void a_checkpoint_is_no_folder_of_checkpoints(void **state) {
    (void)state;
    make_checkpoint("run/ckpt-5");
    make("run", ".lock", "");
    make_checkpoint("best");
    make("ckpt-7", "shard-0.safetensors", ""); // it has lost its manifest
    make("broken", "manifest.json", "");
    make("broken", "shard-3.safetensors", "");
    assert_int_equal(symlink("run/ckpt-5", "link"), 0);
    static const char *const paths[] = {"run/ckpt-5", "run/ckpt-5/",        "run/ckpt-5/.", "best",       "link",
                                        "ckpt-7",     "best/manifest.json", "best/a/b",     "run/ckpt-6", "broken"};
    for (size_t i = 0; i < DTF_COUNT(paths); i++)
        assert_fails(dtf_checkpoint_check_folder(paths[i], "LABEL"), DTF_INVALID, "LABEL", "--init");
}

static void a_name_alone_makes_no_checkpoint(void **state) {
    (void)state;
    make_checkpoint("ckpt-1/ckpt-5");
    make("ckpt-1", ".lock", "");
    make("project", "manifest.json", "{\"name\": \"mine\"}");
    make("weights", "shard-0.safetensors", "");
    static const char *const paths[] = {"ckpt-1",  "ckpt-2", "ckpt-1/ckpt-5/..", "ckpt-1/more", "project",
                                        "weights", "."};
    for (size_t i = 0; i < DTF_COUNT(paths); i++)
        assert_succeeds(dtf_checkpoint_check_folder(paths[i], paths[i]));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_checkpoint_is_no_folder_of_checkpoints),
        SCRATCH_TEST(a_name_alone_makes_no_checkpoint),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
