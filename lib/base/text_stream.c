#include "base/text_stream.h"

#include <errno.h>
#include <iconv.h>
#include <string.h>
#include <utf8proc.h>

#include "base/memory.h"
#include "base/text.h"

enum { RAW_BYTES = 1 << 16 };

struct dtf_text_stream {
    dtf_stream *stream;
    char *encoding, *fault;
    iconv_t converter;
    bool is_utf8, raw_ended;
    bool may_be_utf8; // though it is said not to be
    char *waiting;    // in `raw`: read, and not yet converted
    size_t waiting_bytes;
    char raw[RAW_BYTES];
};

dtf_status dtf_text_stream_open(dtf_stream *stream, const char *encoding, dtf_text_stream **out) {
    static const struct {
        const char *bytes, *encoding;
        size_t length;
    } marks[] = {{"\xef\xbb\xbf", "UTF-8", 3},
                 {"\xff\xfe\0\0", "UTF-32LE", 4},
                 {"\0\0\xfe\xff", "UTF-32BE", 4},
                 {"\xff\xfe", "UTF-16LE", 2},
                 {"\xfe\xff", "UTF-16BE", 2}};
    size_t length, marked = 0;
    const unsigned char *head = dtf_stream_head(stream, &length);
    encoding = encoding ? encoding : "UTF-8";
    for (size_t i = 0; !marked && i < DTF_COUNT(marks); i++)
        if (length >= marks[i].length && memcmp(head, marks[i].bytes, marks[i].length) == 0)
            encoding = marks[i].encoding, marked = marks[i].length;
    char mark[4];
    DTF_TRY(dtf_stream_read(stream, mark, marked, &length));
    iconv_t converter = iconv_open("UTF-8", encoding);
    if (converter == (iconv_t)-1)
        return dtf_invalid("%s: unknown encoding \"%s\"; iconv -l lists them", dtf_stream_path(stream), encoding);
    dtf_text_stream *text = *out = DTF_NEW(dtf_text_stream);
    text->stream = stream;
    text->encoding = dtf_strdup(encoding);
    text->is_utf8 = strcasestr(encoding, "UTF-8") || strcasestr(encoding, "UTF8");
    text->may_be_utf8 = !text->is_utf8 && !marked;
    text->converter = converter;
    text->waiting = text->raw;
    return DTF_OK;
}

void dtf_text_stream_close(dtf_text_stream *text) {
    if (!text)
        return;
    iconv_close(text->converter);
    free(text->encoding);
    free(text->fault);
    free(text);
}

void dtf_text_stream_close_at(dtf_text_stream **text) {
    dtf_text_stream_close(*text);
}

static dtf_status read_raw(dtf_text_stream *text, char *out, size_t length, size_t *got) {
    DTF_TRY(dtf_stream_read(text->stream, out, length, got));
    text->raw_ended = *got < length;
    return DTF_OK;
}

// In blocks of a fixed size, which the compiler vectorizes.
static bool is_ascii(const char *bytes, size_t length) {
    enum { BLOCK = 256 };
    unsigned char bits = 0;
    for (; length >= BLOCK; bytes += BLOCK, length -= BLOCK)
        for (int i = 0; i < BLOCK; i++)
            bits |= (unsigned char)(bytes[i] | (bytes[i] - 1));
    for (size_t i = 0; i < length; i++)
        bits |= (unsigned char)(bytes[i] | (bytes[i] - 1));
    return bits < 0x80;
}

// ASCII is its own UTF-8, and iconv would take longer over it than all the rest of decoding a table.
static dtf_status pass_ascii(dtf_text_stream *text, char **out, size_t *room) {
    while (text->is_utf8 && !text->waiting_bytes && !text->raw_ended && *room) {
        size_t got;
        DTF_TRY(read_raw(text, *out, DTF_MIN(*room, RAW_BYTES), &got));
        if (is_ascii(*out, got))
            *out += got, *room -= got;
        else
            text->waiting = memcpy(text->raw, *out, text->waiting_bytes = got);
    }
    return DTF_OK;
}

// A zero, or a code point beyond Unicode's last, which iconv lets through.
static bool is_no_text(const unsigned char *utf8) {
    return utf8[0] == 0 || utf8[0] > 0xf4 || (utf8[0] == 0xf4 && utf8[1] >= 0x90);
}

// Returns iconv's errno, or 0.
static int convert(dtf_text_stream *text, char **out, size_t *room) {
    char *at = *out;
    int error = iconv(text->converter, &text->waiting, &text->waiting_bytes, out, room) == (size_t)-1 ? errno : 0;
    while (at < *out && !is_no_text((const unsigned char *)at))
        at++;
    if (at < *out && *at == 0)
        text->fault = dtf_strdup("found a zero byte, which text has only in UTF-16 or UTF-32");
    else if (at < *out || error == EILSEQ || (error == EINVAL && text->raw_ended))
        text->fault = dtf_format("found the byte 0x%02x, which starts no whole character of %s",
                                 (unsigned char)(at < *out ? *at : *text->waiting), text->encoding);
    *out = at;
    return error;
}

// An 8-bit encoding takes any bytes, so iconv would not fail. The first block that is not ASCII tells.
static dtf_status refuse_utf8(dtf_text_stream *text) {
    const utf8proc_uint8_t *at = (const utf8proc_uint8_t *)text->waiting, *end = at + text->waiting_bytes;
    bool found = false;
    for (utf8proc_ssize_t length; text->may_be_utf8 && at < end; at += length) {
        length = *at >= 0x80 ? utf8proc_iterate(at, end - at, &(utf8proc_int32_t){0}) : 1;
        if (length < 0 && end - at < 4 && !text->raw_ended)
            break; // the block may end inside a character
        text->may_be_utf8 = length > 0 && *at;
        found |= length > 1;
        length = DTF_MAX(length, 1);
    }
    if (!found || !text->may_be_utf8)
        return DTF_OK;
    return dtf_invalid("%s: the text is UTF-8, but \"encoding\" is \"%s\"; leave that option out, or if other files "
                       "need it, start this one with a byte-order mark",
                       dtf_stream_path(text->stream), text->encoding);
}

dtf_status dtf_text_stream_read(dtf_text_stream *text, char *out, size_t length, size_t *got, bool *ended) {
    char *at = out;
    for (size_t room = length, more; !text->fault;) {
        DTF_TRY(pass_ascii(text, &at, &room));
        if (convert(text, &at, &room) == E2BIG || text->fault || text->raw_ended || room == 0)
            break;
        if (text->is_utf8 && !text->waiting_bytes)
            continue;
        text->waiting = memmove(text->raw, text->waiting, text->waiting_bytes);
        DTF_TRY(read_raw(text, text->raw + text->waiting_bytes, RAW_BYTES - text->waiting_bytes, &more));
        text->waiting_bytes += more;
        DTF_TRY(refuse_utf8(text));
    }
    *got = (size_t)(at - out);
    *ended = text->raw_ended && !text->waiting_bytes;
    return DTF_OK;
}

const char *dtf_text_stream_fault(const dtf_text_stream *text) {
    return text->fault;
}

const char *dtf_text_stream_encoding(const dtf_text_stream *text) {
    return text->encoding;
}

int64_t dtf_count_line_ends(const char *text, size_t length) {
    int64_t count = 0;
    for (size_t i = 0; i < length; i++)
        count += text[i] == '\r' || (text[i] == '\n' && (i == 0 || text[i - 1] != '\r'));
    return count;
}
