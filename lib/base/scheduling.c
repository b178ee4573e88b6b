#include "base/scheduling.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"

int dtf_core_wait_open(void) {
    return open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC);
}

int64_t dtf_core_wait(int fd) {
    char text[96] = "";
    const char *second = fd >= 0 && pread(fd, text, sizeof text - 1, 0) > 0 ? strchr(text, ' ') : NULL;
    return second ? strtoll(second, NULL, 10) : 0;
}

int64_t dtf_thread_time(void) {
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (int64_t)used.tv_sec * 1000000000 + used.tv_nsec;
}

dtf_phrase dtf_clock_identity(void) {
    dtf_phrase identity = {""};
    DTF_AUTO_FREE dtf_text boot = {0};
    dtf_status_free(dtf_read_file("/proc/sys/kernel/random/boot_id", 64, &boot));
    struct stat space;
    if (stat("/proc/self/ns/time", &space) != 0)
        space.st_ino = 0;
    if (boot.length)
        (void)snprintf(identity.chars, sizeof identity.chars, "%.36s/%ju", boot.chars, (uintmax_t)space.st_ino);
    return identity;
}
