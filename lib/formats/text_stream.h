// Text in any encoding, as a stream in which ASCII stands for itself.
//
// UTF-16, UTF-32 and a named encoding come out as UTF-8. Other files come out as they are, since only their end can
// show whether they are UTF-8 or Windows-1252; dtf_to_utf8 settles that for each piece of text that is used.
#pragma once

#include <iconv.h>

#include "base/stream.h"
#include "base/text.h"

typedef struct dtf_text_stream dtf_text_stream;

// Borrows the stream. A NULL `encoding` is told from the first bytes.
DTF_MUST_USE dtf_status dtf_text_stream_open(dtf_stream *stream, const char *encoding, dtf_text_stream **out);
void dtf_text_stream_close(dtf_text_stream *text);

// Until `*ended`, it falls short of `length` by less than a character.
DTF_MUST_USE dtf_status dtf_text_stream_read(dtf_text_stream *text, char *out, size_t length, size_t *got, bool *ended);

const char *dtf_text_stream_encoding(const dtf_text_stream *text);

// What dtf_to_utf8 keeps between calls. Empty when zeroed, and for one thread at a time.
typedef struct {
    iconv_t from_windows_1252;
    dtf_text converted;
} dtf_utf8_maker;

// Leaves valid UTF-8 alone, and converts anything else from Windows-1252.
DTF_MUST_USE dtf_status dtf_to_utf8(dtf_utf8_maker *maker, dtf_text *text);
void dtf_utf8_maker_free(dtf_utf8_maker *maker);

// UTF-8 text in lower case, whatever the locale. Freed with free().
DTF_NEVER_NULL char *dtf_lower_case(const char *text);
