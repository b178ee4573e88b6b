// A file's bytes in order, inflated on the way if the file is GZIP or ZLIB. Errors are DTF_INVALID and name the file.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/status.h"

typedef struct dtf_stream dtf_stream;

typedef enum { DTF_PLAIN, DTF_GZIP, DTF_ZLIB } dtf_compression;

// GZIP is told by the first bytes, never by the name. ZLIB's two are too common in plain files to go by.
DTF_MUST_USE dtf_status dtf_stream_open(const char *path, dtf_stream **out);
DTF_MUST_USE dtf_status dtf_stream_open_as(const char *path, dtf_compression compression, dtf_stream **out);
void dtf_stream_close(dtf_stream *stream);

// For DTF_CLEANUP.
void dtf_stream_close_at(dtf_stream **stream);

// `*got` is less than `length` only at the end.
DTF_MUST_USE dtf_status dtf_stream_read(dtf_stream *stream, void *out, size_t length, size_t *got);

enum { DTF_STREAM_HEAD_BYTES = 4096 };

// The first bytes, however many have been read since. Fewer than DTF_STREAM_HEAD_BYTES are the whole file.
const unsigned char *dtf_stream_head(const dtf_stream *stream, size_t *length);

const char *dtf_stream_path(const dtf_stream *stream);

// "gzip", "zlib" or "none".
const char *dtf_stream_compression(const dtf_stream *stream);

// How much of the file as stored has been taken, for a progress bar.
int64_t dtf_stream_position(const dtf_stream *stream);
