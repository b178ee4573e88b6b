#include "checkpoint/checksum.h"

#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/file.h"

dtf_phrase dtf_checksum(const void *bytes, size_t length) {
    dtf_phrase hex;
    (void)snprintf(hex.chars, sizeof hex.chars, "%016" PRIx64, (uint64_t)XXH3_64bits(bytes, length));
    return hex;
}

// Opening first makes an NFS client ask for the size afresh.
dtf_status dtf_open_sized(const char *path, int64_t bytes, int *fd) {
    struct stat info;
    *fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (*fd < 0 || fstat(*fd, &info) != 0)
        return dtf_fail_errno(DTF_FAILED, "cannot open %s", path);
    if (info.st_size != bytes)
        return dtf_fail(DTF_FAILED, "%s is damaged: found %" PRId64 " bytes, expected %" PRId64, path,
                        (int64_t)info.st_size, bytes);
    return DTF_OK;
}

dtf_status dtf_read_checked(const char *path, int fd, int64_t offset, size_t length, const char *checksum, void *out) {
    dtf_status status = dtf_read_at(fd, path, offset, out, length);
    if (status) {
        status->code = DTF_FAILED;
        return status;
    }
    if (memcmp(dtf_checksum(out, length).chars, checksum, DTF_CHECKSUM_DIGITS) != 0)
        return dtf_fail(DTF_FAILED, "%s is damaged: bytes %" PRId64 " to %" PRId64 " do not match their checksum", path,
                        offset, offset + (int64_t)length - 1);
    return DTF_OK;
}

size_t dtf_first_not_finite(const float *values, size_t count) {
    enum { EXPONENT = 0x7f800000 };
    int found = 0;
    for (size_t i = 0; i < count; i++) {
        int32_t bits;
        memcpy(&bits, &values[i], sizeof bits);
        found |= (bits & EXPONENT) == EXPONENT;
    }
    size_t place = found ? 0 : count;
    while (place < count && isfinite(values[place]))
        place++;
    return place;
}
