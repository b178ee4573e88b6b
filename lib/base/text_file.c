#include "base/text_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"

// What Windows-1252 puts at 0x80 to 0x9f. Its other bytes are their own code points.
static const uint16_t windows_1252[32] = {
    0x20ac, 0x0081, 0x201a, 0x0192, 0x201e, 0x2026, 0x2020, 0x2021, 0x02c6, 0x2030, 0x0160,
    0x2039, 0x0152, 0x008d, 0x017d, 0x008f, 0x0090, 0x2018, 0x2019, 0x201c, 0x201d, 0x2022,
    0x2013, 0x2014, 0x02dc, 0x2122, 0x0161, 0x203a, 0x0153, 0x009d, 0x017e, 0x0178,
};

typedef struct {
    const uint8_t *at, *end;
} cursor;

// Each takes one character, and returns its code point or -1.
typedef int32_t (*decoder)(cursor *in);

static bool is_surrogate(int32_t code) {
    return code >= 0xd800 && code < 0xe000;
}

static int32_t decode_utf8(cursor *in) {
    static const int32_t smallest[] = {0, 0x80, 0x800, 0x10000};
    int32_t code = *in->at++;
    if (code < 0x80)
        return code;
    int more = code >= 0xf0 ? 3 : code >= 0xe0 ? 2 : 1;
    if (code < 0xc0 || code > 0xf4 || in->end - in->at < more)
        return -1;
    code &= 0x3f >> more;
    for (int i = 0; i < more; i++) {
        if ((*in->at & 0xc0) != 0x80)
            return -1;
        code = code << 6 | (*in->at++ & 0x3f);
    }
    return code < smallest[more] || code > 0x10ffff || is_surrogate(code) ? -1 : code;
}

static int32_t decode_windows_1252(cursor *in) {
    uint8_t byte = *in->at++;
    return byte >= 0x80 && byte < 0xa0 ? windows_1252[byte - 0x80] : byte;
}

static int32_t utf16_unit(cursor *in, int high_byte) {
    if (in->end - in->at < 2)
        return -1;
    int32_t unit = in->at[high_byte] << 8 | in->at[1 - high_byte];
    in->at += 2;
    return unit;
}

static int32_t decode_utf16(cursor *in, int high_byte) {
    int32_t first = utf16_unit(in, high_byte);
    if (!is_surrogate(first))
        return first;
    int32_t second = utf16_unit(in, high_byte);
    if (first >= 0xdc00 || second < 0xdc00 || second >= 0xe000)
        return -1;
    return 0x10000 + ((first - 0xd800) << 10) + (second - 0xdc00);
}

static int32_t decode_utf16_little(cursor *in) {
    return decode_utf16(in, 1);
}

static int32_t decode_utf16_big(cursor *in) {
    return decode_utf16(in, 0);
}

static bool skip_mark(cursor *in, const char *mark) {
    size_t length = strlen(mark);
    if ((size_t)(in->end - in->at) < length || memcmp(in->at, mark, length) != 0)
        return false;
    in->at += length;
    return true;
}

static decoder detect_encoding(cursor *in) {
    if (skip_mark(in, "\xef\xbb\xbf"))
        return decode_utf8;
    // Without a mark, UTF-16 shows by the zero byte of its first character.
    bool two = in->end - in->at >= 2;
    if (skip_mark(in, "\xff\xfe") || (two && in->at[0] && !in->at[1]))
        return decode_utf16_little;
    if (skip_mark(in, "\xfe\xff") || (two && !in->at[0] && in->at[1]))
        return decode_utf16_big;
    for (cursor trial = *in; trial.at < trial.end;)
        if (decode_utf8(&trial) < 0)
            return decode_windows_1252;
    return decode_utf8;
}

static char *encode_utf8(char *out, int32_t code) {
    static const uint8_t lead[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *out++ = (char)(lead[more] | code >> 6 * more);
    while (more-- > 0)
        *out++ = (char)(0x80 | (code >> 6 * more & 0x3f));
    return out;
}

// `out` has room for three bytes for each one of `in`, and one more.
static dtf_status convert(cursor in, char *out) {
    decoder decode = detect_encoding(&in);
    size_t line = 1;
    for (int32_t previous = 0; in.at < in.end;) {
        int32_t code = decode(&in);
        if (code <= 0)
            return dtf_invalid("line %zu: expected text, found %s", line, code ? "a broken character" : "a zero byte");
        if (code != '\n' || previous != '\r') {
            out = encode_utf8(out, code == '\r' ? '\n' : code);
            line += out[-1] == '\n';
        }
        previous = code;
    }
    *out = '\0';
    return DTF_OK;
}

static dtf_status read_all(int fd, size_t limit, dtf_text *bytes) {
    char block[16384];
    for (ssize_t got; (got = read(fd, block, sizeof block)) != 0;) {
        if (got < 0 && errno == EINTR)
            continue;
        if (got < 0)
            return dtf_fail_errno(DTF_INVALID, "cannot read it");
        if ((size_t)got > limit - bytes->length)
            return dtf_invalid("it is longer than the limit of %s", dtf_bytes_text((int64_t)limit).chars);
        dtf_text_append(bytes, block, (size_t)got);
    }
    return DTF_OK;
}

dtf_status dtf_read_text_file(const char *path, size_t limit, char **utf8) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return dtf_fail_errno(DTF_INVALID, "%s: cannot open it", path);
    DTF_AUTO_FREE dtf_text bytes = {0};
    dtf_status status = read_all(fd, limit, &bytes);
    close(fd);
    DTF_TRY_IN(status, "%s", path);

    const uint8_t *start = (const uint8_t *)dtf_text_get(&bytes);
    DTF_AUTO_FREE char *text = dtf_calloc(bytes.length + 1, 3);
    DTF_TRY_IN(convert((cursor){start, start + bytes.length}, text), "%s", path);
    *utf8 = dtf_strdup(text);
    return DTF_OK;
}
