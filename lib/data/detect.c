#include "data/detect.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "data/image_files.h"
#include "formats/idx.h"
#include "formats/npy.h"
#include "formats/tfrecord.h"

static bool has_extension(const char *path, const char *extension) {
    size_t length = strlen(path), wanted = strlen(extension);
    if (length > 3 && strcasecmp(path + length - 3, ".gz") == 0)
        length -= 3;
    return length >= wanted && strncasecmp(path + length - wanted, extension, wanted) == 0;
}

static bool starts_with(const unsigned char *head, size_t length, const char *magic) {
    return length >= strlen(magic) && memcmp(head, magic, strlen(magic)) == 0;
}

dtf_status dtf_refuse_foreign_format(const char *path, const unsigned char *head, size_t length) {
    static const struct {
        const char *magic, *extension, *advice;
    } known[] = {
        {"PK\3\4", ".npz", "a NumPy archive; save each array with numpy.save"},
        {"PK\3\4", ".zip", "a zip archive; unpack it"},
        {"PK\3\4", "", "a spreadsheet's own format, or a zip archive; save it as CSV"},
        {"\xd0\xcf\x11\xe0", "", "an Excel workbook; save it as CSV"},
        {"PARE", ".parquet", "encrypted Parquet; save it without encryption"},
        {"ARROW1", "", "Arrow or Feather; save it as Parquet"},
        {"\x89HDF", "", "HDF5; save it as .npy"},
        {"\x28\xb5\x2f\xfd", "", "compressed with zstd; unpack it, or use gzip"},
        {"\xfd\x37zXZ", "", "compressed with xz; unpack it, or use gzip"},
        {"BZh", ".bz2", "compressed with bzip2; unpack it, or use gzip"},
        {"version https://git-lfs", "", "a Git LFS pointer; fetch the file with git lfs pull"},
    };
    for (size_t i = 0; i < DTF_COUNT(known); i++)
        if (starts_with(head, length, known[i].magic) && has_extension(path, known[i].extension))
            return dtf_invalid("%s is %s", path, known[i].advice);
    return DTF_OK;
}

static bool by_name(const char *path, dtf_data_format *format) {
    static const struct {
        const char *extension;
        dtf_data_format format;
    } known[] = {{".csv", DTF_DATA_CSV},           {".tsv", DTF_DATA_CSV},
                 {".tab", DTF_DATA_CSV},           {".psv", DTF_DATA_CSV},
                 {".npy", DTF_DATA_NPY},           {".idx", DTF_DATA_IDX},
                 {"-ubyte", DTF_DATA_IDX},         {".bin", DTF_DATA_BYTES},
                 {".tfrecord", DTF_DATA_TFRECORD}, {".tfrecords", DTF_DATA_TFRECORD},
                 {".parquet", DTF_DATA_PARQUET},   {".pq", DTF_DATA_PARQUET},
                 {".jsonl", DTF_DATA_JSONL},       {".ndjson", DTF_DATA_JSONL},
                 {".json", DTF_DATA_JSONL},        {".jpg", DTF_DATA_IMAGES},
                 {".jpeg", DTF_DATA_IMAGES},       {".png", DTF_DATA_IMAGES}};
    for (size_t i = 0; i < DTF_COUNT(known); i++) {
        *format = known[i].format;
        if (has_extension(path, known[i].extension))
            return true;
    }
    return false;
}

static bool is_text(const unsigned char *head, size_t length) {
    for (size_t i = 0; i < length; i++)
        if (head[i] < ' ' && (head[i] < '\t' || head[i] > '\r'))
            return false;
    return true;
}

// True if all below the first line is numbers and separators.
static bool is_numeric_table(const unsigned char *head, size_t length) {
    size_t at = 0;
    while (at < length && head[at] != '\n' && head[at] != '\r')
        at++;
    bool digits = false;
    for (; at < length; at++) {
        if (!strchr("0123456789+-.eE,;|\" \t\r\n", head[at]))
            return false;
        digits |= head[at] >= '0' && head[at] <= '9';
    }
    return digits;
}

// True if the text starts as an object does: a brace, a quoted key and a colon.
static bool is_json_object(const unsigned char *head, size_t length) {
    char text[256] = "";
    size_t mark = starts_with(head, length, "\xef\xbb\xbf") ? 3 : 0;
    memcpy(text, head + mark, DTF_MIN(length - mark, sizeof text - 1));
    char colon[2];
    return sscanf(text, " { \"%*[^\"]\" %1[:]", colon) == 1;
}

static dtf_status by_head(const dtf_source *source, const dtf_stream *stream, dtf_dtype dtype,
                          dtf_data_format *format) {
    const char *path = dtf_stream_path(stream);
    size_t length;
    const unsigned char *head = dtf_stream_head(stream, &length);
    DTF_TRY(dtf_refuse_foreign_format(path, head, length));
    bool named = by_name(path, format), raw_bytes = named && *format == DTF_DATA_BYTES;
    if (dtf_npy_matches(head, length))
        *format = DTF_DATA_NPY;
    else if (dtf_tfrecord_matches(head, length))
        *format = DTF_DATA_TFRECORD;
    else if (dtf_idx_matches(head, length) && !raw_bytes)
        *format = DTF_DATA_IDX;
    else if (starts_with(head, length, "PAR1") && !is_text(head, length) && !raw_bytes)
        *format = DTF_DATA_PARQUET;
    else if ((starts_with(head, length, "\xff\xd8\xff") || starts_with(head, length, "\x89PNG\r\n")) && !raw_bytes)
        *format = DTF_DATA_IMAGES;
    else if (is_json_object(head, length) && !raw_bytes)
        *format = DTF_DATA_JSONL;
    else if (source->formats == 1U << DTF_DATA_TFRECORD)
        *format = DTF_DATA_TFRECORD;
    else if (named && (source->formats & 1U << *format))
        return DTF_OK;
    else if (!(source->formats & 1U << DTF_DATA_BYTES) || (length >= 2 && head[0] + head[1] == 0xfe + 0xff))
        *format = DTF_DATA_CSV;
    else if (is_text(head, length))
        *format = dtype == DTF_FLOAT32 || is_numeric_table(head, length) ? DTF_DATA_CSV : DTF_DATA_BYTES;
    else
        return dtf_invalid(
            "cannot tell the format of %s; set \"format\" to idx, npy, csv, parquet, jsonl, tfrecord, images or bytes",
            path);
    return DTF_OK;
}

dtf_status dtf_detect_format(const dtf_source *source, const dtf_data_files *files, dtf_dtype dtype,
                             dtf_data_format *format) {
    // Any content may be meant as bytes, so options of that format settle it, as those of images do.
    if (source->format != DTF_NO_OPTION || source->formats == 1U << DTF_DATA_BYTES ||
        source->formats == 1U << DTF_DATA_IMAGES) {
        *format = (dtf_data_format)__builtin_ctz(source->formats);
        return DTF_OK;
    }
    if (source->formats & 1U << DTF_DATA_IMAGES && dtf_files_look_like_images(files)) {
        *format = DTF_DATA_IMAGES; // though the first may be a README
        return DTF_OK;
    }
    DTF_EACH (file, files) {
        DTF_CLEANUP(dtf_stream_close_at) dtf_stream *stream = NULL;
        DTF_TRY(dtf_tfrecord_open_stream(file->path, &stream));
        size_t length;
        dtf_stream_head(stream, &length);
        if (length > 0)
            return by_head(source, stream, dtype, format);
    }
    DTF_AUTO_FREE char *names = dtf_data_files_text(files);
    return dtf_invalid("%s %s empty; expected at least one example", names, files->count > 1 ? "are" : "is");
}
