// Which folders hold a process's limits. test/system/machine.bats reads limits from them.
#include "support/scratch.h"

#include "base/cgroup.h"
#include "base/text.h"

static void assert_folders(const char *groups, const char *mounts, const char *expected) {
    DTF_CLEANUP(dtf_cgroups_free) dtf_cgroups found = dtf_cgroups_parse("cpu", groups, mounts);
    DTF_AUTO_FREE dtf_text text = {0};
    DTF_EACH (folder, &found.folders)
        dtf_text_printf(&text, "%s%s", text.length ? "|" : "", *folder);
    assert_string_equal(dtf_text_get(&text), expected);
}

static void every_group_along_the_path_counts(void **state) {
    (void)state;
    assert_folders("0::/a/b:c\n", "29 23 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n",
                   "/sys/fs/cgroup/cpu|/sys/fs/cgroup|/sys/fs/cgroup/a|/sys/fs/cgroup/a/b:c");
    assert_folders("5:cpuset:/x\n4:cpuacct,cpu:/a\n3:cpuacct:/y\n",
                   "33 32 0:30 / /cg/set rw - cgroup cgroup rw,cpuset\n"
                   "34 32 0:31 / /cg/my\\040cpu rw - cgroup cgroup rw,cpuacct,cpu\n",
                   "/sys/fs/cgroup/cpu|/sys/fs/cgroup/cpu/a|/cg/my cpu|/cg/my cpu/a|/sys/fs/cgroup");
}

static void a_container_sees_its_own_group_at_the_top(void **state) {
    (void)state;
    assert_folders("1:cpu:/box/job\n",
                   "33 32 0:30 /box /cg rw - cgroup cgroup rw,cpu\n34 32 0:30 /bo /other rw - cgroup cgroup rw,cpu\n",
                   "/sys/fs/cgroup/cpu|/sys/fs/cgroup/cpu/box|/sys/fs/cgroup/cpu/box/job|/cg|/cg/job|/sys/fs/cgroup");
    assert_folders("1:cpu:/../elsewhere\n0::/../elsewhere\n", "", "");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_group_along_the_path_counts),
        cmocka_unit_test(a_container_sees_its_own_group_at_the_top),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
