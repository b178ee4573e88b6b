// A fresh working folder for each test, files in it, and checks of statuses.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/status.h"

// The test runs inside an empty folder, which is removed afterwards.
#define SCRATCH_TEST(test) cmocka_unit_test_setup_teardown(test, scratch_enter, scratch_leave)

int scratch_enter(void **state);
int scratch_leave(void **state);

// The absolute path of test/fixtures/NAME, for a test started at the top of the tree. Freed with free().
char *scratch_fixture(const char *name);

void scratch_write(const char *path, const void *bytes, size_t length);
void scratch_write_text(const char *path, const char *text);

// Replaces the file by its GZIP or ZLIB form.
void scratch_gzip(const char *path);
void scratch_zlib(const char *path);

void scratch_flip_bit(const char *path, int64_t bit);
int64_t scratch_size(const char *path);
size_t scratch_count(const char *pattern);

// Writes that would make a file longer fail, as on a full disk. A negative size lifts the limit.
void scratch_limit_file_size(int64_t bytes);

// A seeded number below `bound`.
uint64_t scratch_random(uint64_t *state, uint64_t bound);

#define assert_succeeds(call) scratch_check_status(call, 0, (const char *[]){NULL}, __FILE__, __LINE__)

// The call fails with the code, and its message has each of the texts.
#define assert_fails(call, code, ...) \
    scratch_check_status(call, code, (const char *[]){__VA_ARGS__, NULL}, __FILE__, __LINE__)

void scratch_check_status(dtf_status status, int code, const char *const *texts, const char *file, int line);
