// Preloaded into every process of a run, this adds up allocations and HTTP requests in the file that DTF_TEST_COUNTS
// names. A thread that has spoken HTTP is the master's or serves it, and what it allocates is left out.
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

typedef struct {
    _Atomic uint64_t allocations, requests;
} counts;

static counts *shared;
static _Thread_local bool speaks_http __attribute__((tls_model("initial-exec")));

// glibc's own allocator, since dlsym allocates.
void *real_malloc(size_t bytes) __asm__("__libc_malloc");
void *real_calloc(size_t count, size_t bytes) __asm__("__libc_calloc");
void *real_realloc(void *block, size_t bytes) __asm__("__libc_realloc");
void *real_memalign(size_t alignment, size_t bytes) __asm__("__libc_memalign");

__attribute__((constructor)) static void open_counts(void) {
    const char *path = getenv("DTF_TEST_COUNTS");
    int fd = path ? open(path, O_RDWR | O_CREAT, 0600) : -1;
    if (fd < 0 || ftruncate(fd, sizeof *shared) != 0)
        abort();
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (shared == MAP_FAILED)
        abort();
    close(fd);
}

// A breakpoint here shows who allocates.
__attribute__((noinline)) static void count_allocation(void) {
    shared->allocations++;
}

static void *counted(void *block) {
    if (shared && !speaks_http)
        count_allocation();
    return block;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
void *malloc(size_t bytes) {
    return counted(real_malloc(bytes));
}

void *calloc(size_t count, size_t bytes) {
    return counted(real_calloc(count, bytes));
}

void *realloc(void *block, size_t bytes) {
    return counted(real_realloc(block, bytes));
}

void *memalign(size_t alignment, size_t bytes) {
    return counted(real_memalign(alignment, bytes));
}

void *aligned_alloc(size_t alignment, size_t bytes) {
    return memalign(alignment, bytes);
}

int posix_memalign(void **block, size_t alignment, size_t bytes) {
    *block = memalign(alignment, bytes);
    return *block ? 0 : ENOMEM;
}

void *mmap(void *address, size_t bytes, int protection, int flags, int fd, off_t offset) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return counted((void *)syscall(SYS_mmap, address, bytes, protection, flags, fd, offset));
}

// On the wire a request is encrypted, so it is counted where it begins.
int curl_multi_add_handle(void *set, void *request) {
    speaks_http = true;
    shared->requests++;
    int (*real)(void *, void *) = dlsym(RTLD_NEXT, __func__);
    return real(set, request);
}

int MHD_queue_response(void *connection, unsigned status, void *response) {
    speaks_http = true;
    int (*real)(void *, unsigned, void *) = dlsym(RTLD_NEXT, __func__);
    return real(connection, status, response);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
