#include "support/scratch.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "base/file.h"
#include "base/memory.h"

static char top[PATH_MAX], *folder;

int scratch_enter(void **state) {
    (void)state;
    const char *temporary = getenv("TMPDIR");
    folder = dtf_path_join(temporary && temporary[0] == '/' ? temporary : "/tmp", "dtf-test-XXXXXX");
    return getcwd(top, sizeof top) && mkdtemp(folder) && chdir(folder) == 0 ? 0 : -1;
}

int scratch_leave(void **state) {
    (void)state;
    scratch_limit_file_size(-1);
    assert_succeeds(dtf_remove_tree(folder));
    free(folder);
    return chdir(top);
}

char *scratch_fixture(const char *name) {
    return dtf_format("%s/test/fixtures/%s", top, name);
}

void scratch_write(const char *path, const void *bytes, size_t length) {
    DTF_CLEANUP(dtf_close_at) int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    assert_succeeds(dtf_write_all(fd, path, bytes, length));
    assert_int_equal(ftruncate(fd, (off_t)length), 0);
}

void scratch_write_text(const char *path, const char *text) {
    scratch_write(path, text, strlen(text));
}

static void deflate_file(const char *path, int window_bits) {
    DTF_AUTO_FREE dtf_text plain = {0};
    assert_succeeds(dtf_read_file(path, INT32_MAX, &plain));
    z_stream zip = {.next_in = (Bytef *)plain.chars, .avail_in = (uInt)plain.length};
    assert_int_equal(deflateInit2(&zip, Z_BEST_SPEED, Z_DEFLATED, window_bits, 8, Z_DEFAULT_STRATEGY), Z_OK);
    zip.avail_out = (uInt)deflateBound(&zip, plain.length);
    DTF_AUTO_FREE Bytef *packed = zip.next_out = dtf_calloc(zip.avail_out, 1);
    assert_int_equal(deflate(&zip, Z_FINISH), Z_STREAM_END);
    scratch_write(path, packed, zip.total_out);
    deflateEnd(&zip);
}

void scratch_gzip(const char *path) {
    deflate_file(path, MAX_WBITS + 16);
}

void scratch_zlib(const char *path) {
    deflate_file(path, MAX_WBITS);
}

void scratch_flip_bit(const char *path, int64_t bit) {
    DTF_CLEANUP(dtf_close_at) int fd = open(path, O_RDWR | O_CLOEXEC);
    unsigned char byte = 0;
    assert_int_equal(pread(fd, &byte, 1, bit / 8), 1);
    byte ^= 1U << bit % 8;
    assert_int_equal(pwrite(fd, &byte, 1, bit / 8), 1);
}

int64_t scratch_size(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 ? info.st_size : -1;
}

size_t scratch_count(const char *pattern) {
    DTF_CLEANUP(globfree) glob_t matches = {0};
    return glob(pattern, 0, NULL, &matches) == 0 ? matches.gl_pathc : 0;
}

void scratch_limit_file_size(int64_t bytes) {
    struct rlimit limit;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &limit), 0);
    limit.rlim_cur = bytes < 0 ? limit.rlim_max : (rlim_t)bytes;
    (void)signal(SIGXFSZ, SIG_IGN);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &limit), 0);
}

uint64_t scratch_random(uint64_t *state, uint64_t bound) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (*state >> 24) % bound;
}

void scratch_check_status(dtf_status status, int code, const char *const *texts, const char *file, int line) {
    bool right = (status ? (int)status->code : 0) == code;
    for (; right && status && *texts; texts += right)
        right = strstr(status->message, *texts) != NULL;
    if (!right) {
        scratch_limit_file_size(-1);
        print_error("expected %s %s, found %s: %s\n", code ? dtf_code_name((dtf_code)code) : "success",
                    *texts ? *texts : "", status ? dtf_code_name(status->code) : "success",
                    status ? status->message : "");
    }
    dtf_status_free(status);
    if (!right)
        _fail(file, line);
}
