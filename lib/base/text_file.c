#include "base/text_file.h"

#include <inttypes.h>

#include "base/memory.h"
#include "base/text.h"
#include "base/text_stream.h"

static void end_lines_with_newlines(dtf_text *text) {
    char *out = text->chars;
    for (const char *in = text->chars; *in; in++)
        if (*in != '\r' || in[1] != '\n')
            *out++ = *in == '\r' ? '\n' : *in;
    *out = '\0';
}

dtf_status dtf_read_text_file(const char *path, size_t limit, char **utf8) {
    DTF_CLEANUP(dtf_stream_close_at) dtf_stream *bytes = NULL;
    DTF_TRY(dtf_stream_open_as(path, DTF_PLAIN, &bytes));
    DTF_CLEANUP(dtf_text_stream_close_at) dtf_text_stream *stream = NULL;
    DTF_TRY(dtf_text_stream_open(bytes, NULL, &stream));
    DTF_AUTO_FREE dtf_text text = {0};
    for (bool ended = false; !ended;) {
        char block[16384];
        size_t got;
        DTF_TRY(dtf_text_stream_read(stream, block, sizeof block, &got, &ended));
        if (got > limit - text.length)
            return dtf_invalid("%s: it is longer than the limit of %s", path, dtf_bytes_text((int64_t)limit).chars);
        dtf_text_append(&text, block, got);
        if (dtf_text_stream_fault(stream))
            return dtf_invalid("%s: line %" PRId64 ": %s; save the file as UTF-8", path,
                               1 + dtf_count_line_ends(text.chars, text.length), dtf_text_stream_fault(stream));
    }
    end_lines_with_newlines(&text);
    *utf8 = dtf_strdup(text.chars);
    return DTF_OK;
}
