// The stand-in for a GPU: it passes the op cases, and is as strict as the system tests rely on.
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "cluster/gpu_share.h"
#include "cpu/cpu.h"
#include "device/gpus.h"
#include "device/installed.h"
#include "support/op_case.h"

#include <cmocka.h>

static const dtf_backend *backend;

static int load(void **state) {
    (void)state;
    DTF_AUTO_FREE char *path = NULL;
    assert_null(dtf_installed_path("device.so", &path));
    setenv("DTF_GPU_PLUGIN", path, 1);
    unsetenv("CUDA_VISIBLE_DEVICES");
    int count;
    dtf_status status = dtf_load_unchecked_gpus(&dtf_cpu_backend, &backend, &count);
    if (status)
        print_error("%s\n", status->message);
    dtf_status_free(status);
    return backend ? 0 : -1;
}

// Each op's first case and those that must fail, or with DTF_ALL_CASES set, all of them.
static void op_cases_pass(void **state) {
    (void)state;
    int failures = 0;
    for (const op_case *const *table = op_case_tables; *table; table++) {
        for (const op_case *test = *table; test->op; test++) {
            if (test > *table && strcmp(test[-1].op, test->op) == 0 && !test->error && !getenv("DTF_ALL_CASES"))
                continue;
            dtf_status status = op_case_check(backend, test);
            if (status)
                print_error("%s\n", status->message);
            failures += status != DTF_OK;
            dtf_status_free(status);
        }
    }
    assert_int_equal(failures, 0);
}

// The kernel refuses to read what the process may not, without a signal.
static void the_host_cannot_read_its_memory(void **state) {
    (void)state;
    void *device = NULL, *address = NULL;
    int ends[2];
    assert_null(backend->open(0, &device));
    assert_null(backend->alloc(device, 4, &address));
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(write(ends[1], address, 4), -1);
    assert_int_equal(errno, EFAULT);
    close(ends[0]);
    close(ends[1]);
    backend->free(device, address, 4);
    backend->close(device);
}

static void assert_share(dtf_gpu_sharing sharing, dtf_ints listed, const char *expected) {
    DTF_AUTO_FREE dtf_text found = {0};
    for (int i = 0; i < dtf_gpu_share_count(sharing, &listed); i++)
        dtf_text_printf(&found, "%d", dtf_gpu_share_at(sharing, &listed, i));
    assert_string_equal(dtf_text_get(&found), expected);
}

static void tasks_share_out_gpus(void **state) {
    (void)state;
    dtf_ints all = {0}, some = {.count = 3, .values = {5, 2, 7}};
    assert_share((dtf_gpu_sharing){4, 0, 1, 0}, all, "0123");
    assert_share((dtf_gpu_sharing){8, 2, 3, 0}, all, "45");
    assert_share((dtf_gpu_sharing){2, 3, 5, 0}, all, "1");
    assert_share((dtf_gpu_sharing){8, 0, 1, 0}, some, "527");
    assert_share((dtf_gpu_sharing){8, 1, 2, 0}, some, "2");
    assert_share((dtf_gpu_sharing){0, 0, 1, 0}, some, "");
    json_auto_t *nonsense = json_pack("{s:i, s:i, s:i}", "visible", 2, "place", -4, "sharers", 0);
    assert_share(dtf_gpu_sharing_from_json(nonsense), all, "01");
}

int main(void) {
    dtf_cpu_prepare_environment();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(op_cases_pass),
        cmocka_unit_test(the_host_cannot_read_its_memory),
        cmocka_unit_test(tasks_share_out_gpus),
    };
    return cmocka_run_group_tests(tests, load, NULL);
}
