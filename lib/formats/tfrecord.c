#include "formats/tfrecord.h"

#include <string.h>

#include "formats/crc32c.h"

uint32_t dtf_tfrecord_checksum(const void *bytes, size_t length) {
    return dtf_crc32c_masked(dtf_crc32c(0, bytes, length));
}

bool dtf_tfrecord_matches(const unsigned char *head, size_t length) {
    if (length < DTF_TFRECORD_HEADER_BYTES)
        return false;
    uint32_t checksum = dtf_tfrecord_checksum(head, sizeof(uint64_t));
    return memcmp(head + sizeof(uint64_t), &checksum, sizeof checksum) == 0;
}

// Leaves `*out` alone unless the file, read this way, starts with a record or is empty.
static void try_compression(const char *path, dtf_compression compression, dtf_stream **out) {
    dtf_stream *stream = NULL;
    dtf_status_free(dtf_stream_open_as(path, compression, &stream));
    size_t length = 0;
    const unsigned char *head = stream ? dtf_stream_head(stream, &length) : NULL;
    if (stream && (length == 0 || dtf_tfrecord_matches(head, length)))
        *out = stream;
    else
        dtf_stream_close(stream);
}

dtf_status dtf_tfrecord_open_stream(const char *path, dtf_stream **out) {
    *out = NULL;
    try_compression(path, DTF_PLAIN, out);
    if (!*out)
        try_compression(path, DTF_ZLIB, out);
    return *out ? DTF_OK : dtf_stream_open(path, out);
}
