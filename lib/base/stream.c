#include "base/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "base/file.h"
#include "base/memory.h"

enum { INPUT_BYTES = 1 << 16, LARGEST_READ = 1 << 30 };

struct dtf_stream {
    int fd;
    char *path;
    dtf_compression compression;
    gzFile gzip;   // which owns `fd`
    z_stream zlib; // gzread does not know that format
    unsigned char *zlib_input;
    bool zlib_ended;
    size_t head_length, head_taken;
    unsigned char head[DTF_STREAM_HEAD_BYTES];
};

static dtf_status read_plain(dtf_stream *stream, unsigned char *out, size_t length, size_t *got) {
    for (*got = 0; *got < length;) {
        ssize_t count = TEMP_FAILURE_RETRY(read(stream->fd, out + *got, length - *got));
        if (count < 0)
            return dtf_fail_errno(DTF_INVALID, "cannot read %s", stream->path);
        if (count == 0)
            break;
        *got += (size_t)count;
    }
    return DTF_OK;
}

static dtf_status inflation_error(const dtf_stream *stream, int code) {
    const char *kind = dtf_stream_compression(stream);
    if (code == Z_ERRNO)
        return dtf_fail_errno(DTF_INVALID, "cannot read %s", stream->path);
    return code == Z_BUF_ERROR ? dtf_invalid("%s is cut off: its %s data stops before its end", stream->path, kind)
                               : dtf_invalid("%s: damaged %s data (%s)", stream->path, kind, zError(code));
}

// gzread passes over whatever follows the last member, which ends with a length that cannot be more than was read.
static dtf_status check_gzip_end(const dtf_stream *stream) {
    struct stat info;
    uint32_t length = 0;
    if (fstat(stream->fd, &info) == 0 && pread(stream->fd, &length, sizeof length, info.st_size - 4) == 4 &&
        length > gztell(stream->gzip))
        return dtf_invalid("%s: damaged gzip data (other bytes follow its end)", stream->path);
    return DTF_OK;
}

static dtf_status read_gzip(dtf_stream *stream, unsigned char *out, size_t length, size_t *got) {
    int code;
    *got = gzfread(out, 1, length, stream->gzip);
    gzerror(stream->gzip, &code);
    if (code != Z_OK && (code != Z_BUF_ERROR || *got < length))
        return inflation_error(stream, code);
    return *got < length ? check_gzip_end(stream) : DTF_OK;
}

// Streams may lie end to end.
static dtf_status read_zlib(dtf_stream *stream, unsigned char *out, size_t length, size_t *got) {
    z_stream *zlib = &stream->zlib;
    for (*got = 0; *got < length; *got = (size_t)(zlib->next_out - out)) {
        size_t input = zlib->avail_in;
        if (input == 0)
            DTF_TRY(read_plain(stream, zlib->next_in = stream->zlib_input, INPUT_BYTES, &input));
        if (input == 0 && stream->zlib_ended)
            break;
        zlib->avail_in = (uInt)input;
        zlib->next_out = out + *got;
        zlib->avail_out = (uInt)DTF_MIN(length - *got, LARGEST_READ);
        int code = inflate(zlib, Z_NO_FLUSH);
        stream->zlib_ended = code == Z_STREAM_END;
        if (stream->zlib_ended ? inflateReset(zlib) != Z_OK : code != Z_OK)
            return inflation_error(stream, code);
    }
    return DTF_OK;
}

static dtf_status read_body(dtf_stream *stream, unsigned char *out, size_t length, size_t *got) {
    return (stream->gzip ? read_gzip : stream->zlib_input ? read_zlib : read_plain)(stream, out, length, got);
}

static dtf_status start(dtf_stream *stream, const dtf_compression *given) {
    stream->fd = open(stream->path, O_RDONLY | O_CLOEXEC);
    if (stream->fd < 0)
        return dtf_fail_errno(DTF_INVALID, "cannot open %s", stream->path);
    char magic[3];
    bool gzip = !given && pread(stream->fd, magic, 3, 0) == 3 && memcmp(magic, "\x1f\x8b\x08", 3) == 0;
    stream->compression = given ? *given : gzip ? DTF_GZIP : DTF_PLAIN;
    bool ready = true;
    if (stream->compression == DTF_GZIP) {
        stream->gzip = gzdopen(stream->fd, "r");
        ready = stream->gzip && gzbuffer(stream->gzip, INPUT_BYTES) == 0;
    } else if (stream->compression == DTF_ZLIB) {
        stream->zlib_input = DTF_NEW_ARRAY(unsigned char, INPUT_BYTES);
        ready = inflateInit(&stream->zlib) == Z_OK;
    }
    if (!ready)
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
    if (stream->gzip)
        gzclose(stream->gzip);
    else
        dtf_close_at(&stream->fd);
    inflateEnd(&stream->zlib);
    free(stream->zlib_input);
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
    return lseek(stream->fd, 0, SEEK_CUR);
}
