// Text as valid UTF-8, without a byte-order mark or a zero byte.
#pragma once

#include "base/stream.h"

typedef struct dtf_text_stream dtf_text_stream;

// Borrows the stream. Its bytes are in the encoding that their byte-order mark names, or else in `encoding`, or if that
// is NULL in UTF-8.
DTF_MUST_USE dtf_status dtf_text_stream_open(dtf_stream *stream, const char *encoding, dtf_text_stream **out);
void dtf_text_stream_close(dtf_text_stream *text);

// For DTF_CLEANUP.
void dtf_text_stream_close_at(dtf_text_stream **text);

// Until `*ended`, it falls short of `length` by less than a character. It stops before bytes that are not text, and
// dtf_text_stream_fault then says what they are.
DTF_MUST_USE dtf_status dtf_text_stream_read(dtf_text_stream *text, char *out, size_t length, size_t *got, bool *ended);

// For a message, or NULL. It is the caller who knows the line.
const char *dtf_text_stream_fault(const dtf_text_stream *text);

const char *dtf_text_stream_encoding(const dtf_text_stream *text);

// LF, CRLF and CR each count once.
int64_t dtf_count_line_ends(const char *text, size_t length);
