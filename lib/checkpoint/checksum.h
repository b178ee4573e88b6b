// What guards a checkpoint's bytes.
#pragma once

#include "base/text.h"

// Checksums cover blocks of at most this size, and no callback is given more at once.
enum { DTF_CHECKPOINT_BLOCK_BYTES = 1 << 20, DTF_CHECKSUM_DIGITS = 16 };

// XXH3's 64 bits, in hex.
dtf_phrase dtf_checksum(const void *bytes, size_t length);

// These two report damage as DTF_FAILED, and name the file. The caller closes `*fd` if it is not negative.
DTF_MUST_USE dtf_status dtf_open_sized(const char *path, int64_t bytes, int *fd);
DTF_MUST_USE dtf_status dtf_read_checked(const char *path, int fd, int64_t offset, size_t length, const char *checksum,
                                         void *out);

// The place of the first that is NaN or infinite, or `count`.
size_t dtf_first_not_finite(const float *values, size_t count);
