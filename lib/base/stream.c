#include "base/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "base/file.h"
#include "base/memory.h"

enum { INPUT_BYTES = 1 << 16, LARGEST_READ = 1 << 30, GZIP_WINDOW_BITS = MAX_WBITS + 16 };

struct dtf_stream {
    int fd;
    char *path;
    dtf_compression compression;
    z_stream zip; // its next_in and avail_in describe `input` for a plain file too
    bool between_members;
    int64_t position;
    size_t head_length, head_taken;
    unsigned char head[DTF_STREAM_HEAD_BYTES];
    unsigned char input[INPUT_BYTES];
};

static dtf_status read_stored(dtf_stream *stream, unsigned char *out, size_t length, size_t *got) {
    for (*got = 0; *got < length;) {
        ssize_t count = TEMP_FAILURE_RETRY(read(stream->fd, out + *got, length - *got));
        if (count < 0)
            return dtf_fail_errno(DTF_INVALID, "cannot read %s", stream->path);
        if (count == 0)
            break;
        *got += (size_t)count;
        stream->position += count;
    }
    return DTF_OK;
}

static dtf_status refill(dtf_stream *stream) {
    size_t got;
    DTF_TRY(read_stored(stream, stream->input, INPUT_BYTES, &got));
    stream->zip.next_in = stream->input;
    stream->zip.avail_in = (uInt)got;
    return DTF_OK;
}

static dtf_status read_plain(dtf_stream *stream, unsigned char *out, size_t length, size_t *got) {
    size_t waiting = DTF_MIN(length, stream->zip.avail_in);
    memcpy(out, stream->zip.next_in, waiting);
    stream->zip.next_in += waiting;
    stream->zip.avail_in -= (uInt)waiting;
    DTF_TRY(read_stored(stream, out + waiting, length - waiting, got));
    *got += waiting;
    return DTF_OK;
}

// A file may be several compressed members end to end, and may be padded with zeros.
static dtf_status read_inflated(dtf_stream *stream, unsigned char *out, size_t length, size_t *got) {
    z_stream *zip = &stream->zip;
    for (*got = 0; *got < length;) {
        if (zip->avail_in == 0)
            DTF_TRY(refill(stream));
        if (stream->between_members && zip->avail_in == 0)
            break;
        if (stream->between_members && zip->next_in[0] == 0) {
            zip->next_in++, zip->avail_in--;
            continue;
        }
        zip->next_out = out + *got;
        zip->avail_out = (uInt)DTF_MIN(length - *got, LARGEST_READ);
        int result = inflate(zip, Z_NO_FLUSH);
        *got = (size_t)(zip->next_out - out);
        if (result == Z_BUF_ERROR)
            return dtf_invalid("%s is cut off: its %s data stops before its end", stream->path,
                               dtf_stream_compression(stream));
        if (result != Z_OK && result != Z_STREAM_END)
            return dtf_invalid("%s: damaged %s data (%s)", stream->path, dtf_stream_compression(stream),
                               zip->msg ? zip->msg : zError(result));
        stream->between_members = result == Z_STREAM_END;
        if (stream->between_members)
            inflateReset(zip);
    }
    return DTF_OK;
}

static dtf_status read_body(dtf_stream *stream, unsigned char *out, size_t length, size_t *got) {
    return (stream->compression == DTF_PLAIN ? read_plain : read_inflated)(stream, out, length, got);
}

static dtf_status start(dtf_stream *stream, const dtf_compression *given) {
    stream->fd = open(stream->path, O_RDONLY | O_CLOEXEC);
    if (stream->fd < 0)
        return dtf_fail_errno(DTF_INVALID, "cannot open %s", stream->path);
    DTF_TRY(refill(stream));
    bool gzip = stream->zip.avail_in >= 3 && memcmp(stream->input, "\x1f\x8b\x08", 3) == 0;
    stream->compression = given ? *given : gzip ? DTF_GZIP : DTF_PLAIN;
    if (stream->compression != DTF_PLAIN &&
        inflateInit2(&stream->zip, stream->compression == DTF_GZIP ? GZIP_WINDOW_BITS : MAX_WBITS) != Z_OK)
        return dtf_fail(DTF_FAILED, "no memory to inflate %s", stream->path);
    return read_body(stream, stream->head, sizeof stream->head, &stream->head_length);
}

static dtf_status open_stream(const char *path, const dtf_compression *given, dtf_stream **out) {
    dtf_stream *stream = DTF_NEW(dtf_stream);
    stream->path = dtf_strdup(path);
    dtf_status status = start(stream, given);
    if (status)
        dtf_stream_close(stream);
    else
        *out = stream;
    return status;
}

dtf_status dtf_stream_open(const char *path, dtf_stream **out) {
    return open_stream(path, NULL, out);
}

dtf_status dtf_stream_open_as(const char *path, dtf_compression compression, dtf_stream **out) {
    return open_stream(path, &compression, out);
}

void dtf_stream_close(dtf_stream *stream) {
    if (!stream)
        return;
    if (stream->compression != DTF_PLAIN)
        inflateEnd(&stream->zip);
    dtf_close_at(&stream->fd);
    free(stream->path);
    free(stream);
}

void dtf_stream_close_at(dtf_stream **stream) {
    dtf_stream_close(*stream);
}

dtf_status dtf_stream_read(dtf_stream *stream, void *out, size_t length, size_t *got) {
    *got = 0;
    if (length == 0)
        return DTF_OK;
    size_t from_head = DTF_MIN(length, stream->head_length - stream->head_taken);
    memcpy(out, stream->head + stream->head_taken, from_head);
    stream->head_taken += from_head;
    DTF_TRY(read_body(stream, (unsigned char *)out + from_head, length - from_head, got));
    *got += from_head;
    return DTF_OK;
}

const unsigned char *dtf_stream_head(const dtf_stream *stream, size_t *length) {
    *length = stream->head_length;
    return stream->head;
}

const char *dtf_stream_path(const dtf_stream *stream) {
    return stream->path;
}

const char *dtf_stream_compression(const dtf_stream *stream) {
    static const char *const names[] = {[DTF_PLAIN] = "none", [DTF_GZIP] = "gzip", [DTF_ZLIB] = "zlib"};
    return names[stream->compression];
}

int64_t dtf_stream_position(const dtf_stream *stream) {
    return stream->position - stream->zip.avail_in;
}
