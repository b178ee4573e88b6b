#include "formats/text_stream.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <locale.h>
#include <pthread.h>
#include <string.h>
#include <wctype.h>

#include "base/memory.h"

enum { RAW_BYTES = 1 << 16 };

struct dtf_text_stream {
    dtf_stream *stream;
    char *encoding; // NULL when the bytes pass through
    iconv_t converter;
    bool raw_ended;
    int64_t taken;
    size_t raw_start, raw_end;
    char raw[RAW_BYTES];
};

static const char *wide_encoding(const unsigned char *head, size_t length) {
    if (length >= 4 && memcmp(head, "\xff\xfe\0\0", 4) == 0)
        return "UTF-32LE";
    if (length >= 4 && memcmp(head, "\0\0\xfe\xff", 4) == 0)
        return "UTF-32BE";
    // Without a mark, UTF-16 shows by the zero halves of its digits and separators.
    size_t zeros[2] = {0};
    for (size_t i = 0; i < length; i++)
        zeros[i % 2] += head[i] == 0;
    if (length >= 2 && (memcmp(head, "\xff\xfe", 2) == 0 || (zeros[1] > length / 8 && zeros[0] <= zeros[1] / 8)))
        return "UTF-16LE";
    if (length >= 2 && (memcmp(head, "\xfe\xff", 2) == 0 || (zeros[0] > length / 8 && zeros[1] <= zeros[0] / 8)))
        return "UTF-16BE";
    return NULL;
}

dtf_status dtf_text_stream_open(dtf_stream *stream, const char *encoding, dtf_text_stream **out) {
    size_t length;
    const unsigned char *head = dtf_stream_head(stream, &length);
    if (!encoding)
        encoding = wide_encoding(head, length);
    iconv_t converter = encoding ? iconv_open("UTF-8", encoding) : NULL;
    if (converter == (iconv_t)-1)
        return dtf_invalid("%s: unknown encoding \"%s\"; iconv -l lists them", dtf_stream_path(stream), encoding);
    dtf_text_stream *text = *out = DTF_NEW(dtf_text_stream);
    text->stream = stream;
    text->encoding = encoding ? dtf_strdup(encoding) : NULL;
    text->converter = converter;
    return DTF_OK;
}

void dtf_text_stream_close(dtf_text_stream *text) {
    if (!text)
        return;
    if (text->encoding)
        iconv_close(text->converter);
    free(text->encoding);
    free(text);
}

static dtf_status refill(dtf_text_stream *text) {
    size_t left = text->raw_end - text->raw_start, got;
    memmove(text->raw, text->raw + text->raw_start, left);
    DTF_TRY(dtf_stream_read(text->stream, text->raw + left, RAW_BYTES - left, &got));
    text->raw_ended = got < RAW_BYTES - left;
    text->raw_start = 0;
    text->raw_end = left + got;
    return DTF_OK;
}

dtf_status dtf_text_stream_read(dtf_text_stream *text, char *out, size_t length, size_t *got, bool *ended) {
    if (!text->encoding) {
        DTF_TRY(dtf_stream_read(text->stream, out, length, got));
        *ended = *got < length;
        return DTF_OK;
    }
    for (size_t room = length;;) {
        char *in = text->raw + text->raw_start;
        size_t before = text->raw_end - text->raw_start, left = before;
        int error = iconv(text->converter, &in, &left, &out, &room) == (size_t)-1 ? errno : 0;
        text->raw_start += before - left;
        text->taken += (int64_t)(before - left);
        *got = length - room;
        *ended = text->raw_ended && left == 0;
        if (*ended || error == E2BIG)
            return DTF_OK;
        if (error == EILSEQ || text->raw_ended)
            return dtf_invalid("%s: byte %" PRId64 ": found %s character, expected %s", dtf_stream_path(text->stream),
                               text->taken, error == EILSEQ ? "a broken" : "a cut-off", text->encoding);
        DTF_TRY(refill(text));
    }
}

const char *dtf_text_stream_encoding(const dtf_text_stream *text) {
    return text->encoding ? text->encoding : "UTF-8 or Windows-1252";
}

static bool is_utf8(const dtf_text *text) {
    unsigned char bits = 0;
    for (size_t i = 0; i < text->length; i++)
        bits |= (unsigned char)text->chars[i];
    if (bits < 0x80)
        return true;
    json_auto_t *checked = json_stringn(text->chars, text->length);
    return checked != NULL;
}

dtf_status dtf_to_utf8(dtf_utf8_maker *maker, dtf_text *text) {
    if (is_utf8(text))
        return DTF_OK;
    if (!maker->from_windows_1252)
        maker->from_windows_1252 = iconv_open("UTF-8", "WINDOWS-1252");
    dtf_text *converted = &maker->converted;
    if (converted->capacity <= 3 * text->length)
        converted->chars = dtf_realloc(converted->chars, converted->capacity = 3 * text->length + 1, 1);
    char *in = text->chars, *out = converted->chars;
    size_t left = text->length, room = converted->capacity;
    if (maker->from_windows_1252 == (iconv_t)-1 ||
        iconv(maker->from_windows_1252, &in, &left, &out, &room) == (size_t)-1)
        return dtf_invalid("the text is neither UTF-8 nor Windows-1252; set \"encoding\"");
    text->length = 0;
    dtf_text_append(text, converted->chars, (size_t)(out - converted->chars));
    return DTF_OK;
}

void dtf_utf8_maker_free(dtf_utf8_maker *maker) {
    if (maker->from_windows_1252 && maker->from_windows_1252 != (iconv_t)-1)
        iconv_close(maker->from_windows_1252);
    free(maker->converted.chars);
}

static locale_t utf8_locale;

static void load_utf8_locale(void) {
    utf8_locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
}

char *dtf_lower_case(const char *text) {
    char *lower = dtf_strdup(text);
    bool ascii = true;
    for (char *c = lower; *c; c++) {
        ascii = ascii && (unsigned char)*c < 0x80;
        if (*c >= 'A' && *c <= 'Z')
            *c += 'a' - 'A';
    }
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (ascii || pthread_once(&once, load_utf8_locale) != 0 || !utf8_locale)
        return lower;
    locale_t previous = uselocale(utf8_locale);
    size_t room = strlen(text) + 1;
    DTF_AUTO_FREE wchar_t *wide = DTF_NEW_ARRAY(wchar_t, room);
    if (mbstowcs(wide, text, room) != (size_t)-1) {
        for (wchar_t *c = wide; *c; c++)
            *c = (wchar_t)towlower(towupper((wint_t)*c));
        free(lower);
        lower = dtf_format("%ls", wide);
    }
    uselocale(previous);
    return lower;
}
