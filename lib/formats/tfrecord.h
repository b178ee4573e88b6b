// TFRecord's framing: a length, its checksum, a payload, and its checksum.
#pragma once

#include "base/stream.h"

enum { DTF_TFRECORD_HEADER_BYTES = 12, DTF_TFRECORD_FOOTER_BYTES = 4 };

// CRC32C, rotated and offset as the format asks, of under 2 GB.
uint32_t dtf_tfrecord_checksum(const void *bytes, size_t length);

// True if the bytes start with a length and its checksum.
bool dtf_tfrecord_matches(const unsigned char *head, size_t length);

// As dtf_stream_open, but it also knows records in ZLIB, and plain ones whose first length looks like GZIP's mark.
DTF_MUST_USE dtf_status dtf_tfrecord_open_stream(const char *path, dtf_stream **out);
