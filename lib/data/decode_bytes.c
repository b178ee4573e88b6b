// Windows of bytes. A source's files count as one, end to end.
#include <inttypes.h>
#include <string.h>

#include "data/decode.h"

enum { BLOCK_BYTES = 1 << 20 };

typedef struct {
    int64_t offset, window, stride;
} windows;

static windows windows_of(const dtf_column *column) {
    const dtf_source *source = &column->source;
    return (windows){DTF_MAX(source->offset, 0), column->width,
                     source->stride == DTF_NO_OPTION ? column->width : source->stride};
}

// Copies out the bytes of a block, which starts at `position`, that lie in some window.
static int64_t keep_windows(windows cut, const char *block, int64_t position, int64_t length, char *kept) {
    int64_t count = 0;
    for (int64_t at = DTF_MAX(cut.offset - position, 0); at < length;) {
        int64_t phase = (position + at - cut.offset) % cut.stride;
        int64_t run = DTF_MIN(cut.window >= cut.stride ? length : cut.window - phase, length - at);
        if (run > 0) {
            memcpy(kept + count, block + at, (size_t)run);
            count += run;
        }
        at += run > 0 ? run : cut.stride - phase;
    }
    return count;
}

// A record that is cut off in one file would shift every record of the next.
static dtf_status check_whole_records(const dtf_column *column, const char *path, int64_t length) {
    windows cut = windows_of(column);
    bool records = cut.window < cut.stride && cut.offset + cut.window <= cut.stride;
    if (!records || length % cut.stride == 0)
        return DTF_OK;
    return dtf_invalid("%s is cut off: found %" PRId64 " bytes, expected whole records of %" PRId64 " (the \"stride\")",
                       path, length, cut.stride);
}

static dtf_status decode_file(dtf_decoding *decoding, const char *path, bool last, char *block, int64_t *position) {
    DTF_CLEANUP(dtf_stream_close_at) dtf_stream *stream = NULL;
    DTF_TRY(dtf_stream_open(path, &stream));
    int64_t start = *position;
    char *kept = block + BLOCK_BYTES;
    for (size_t got = BLOCK_BYTES; got == BLOCK_BYTES; *position += (int64_t)got) {
        DTF_TRY(dtf_stream_read(stream, block, BLOCK_BYTES, &got));
        for (size_t i = 0; i < decoding->count; i++) {
            dtf_column *column = decoding->columns[i];
            int64_t count = keep_windows(windows_of(column), block, *position, (int64_t)got, kept), bad;
            DTF_TRY_IN(dtf_column_append(column, DTF_NUMBER_U8, kept, count, &bad), "%s, for placeholder \"%s\"", path,
                       column->placeholder);
        }
        DTF_TRY(dtf_decoding_advance(decoding, stream));
    }
    for (size_t i = 0; !last && i < decoding->count; i++)
        DTF_TRY(check_whole_records(decoding->columns[i], path, *position - start));
    dtf_decoding_end_file(decoding, stream, NULL);
    return DTF_OK;
}

dtf_status dtf_measure_bytes(dtf_decoding *decoding, const char *path) {
    for (size_t i = 0; i < decoding->count; i++) {
        dtf_column *column = decoding->columns[i];
        if (column->width != DTF_UNKNOWN)
            continue;
        if (column->source.window == DTF_NO_OPTION)
            return dtf_invalid("%s: for placeholder \"%s\": bytes do not tell the size of an example of shape %s; set "
                               "\"window\" to its number of bytes",
                               path, column->placeholder, dtf_shape_text(&column->asked).chars);
        DTF_TRY(dtf_column_settle(column, path, &(dtf_shape){1, {column->source.window}}, false));
    }
    return DTF_OK;
}

dtf_status dtf_decode_bytes(dtf_decoding *decoding) {
    for (size_t i = 0; i < decoding->count; i++)
        decoding->columns[i]->stored = DTF_NUMBER_U8;
    DTF_AUTO_FREE char *block = dtf_realloc(NULL, 2, BLOCK_BYTES);
    int64_t position = 0;
    for (size_t i = 0; i < decoding->files->count; i++)
        DTF_TRY(
            decode_file(decoding, decoding->files->items[i].path, i + 1 == decoding->files->count, block, &position));
    return DTF_OK;
}
