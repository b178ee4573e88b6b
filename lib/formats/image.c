#include "formats/image.h"

#include <string.h>

#include "formats/image_kind.h"
#include "formats/jpeg.h"
#include "formats/png.h"

static bool starts_with(const uint8_t *bytes, size_t length, const char *text) {
    return length >= strlen(text) && memcmp(bytes, text, strlen(text)) == 0;
}

// What a file that is named as an image often turns out to be.
static const char *describe_other(const uint8_t *bytes, size_t length) {
    if (length == 0)
        return "an empty file";
    if (starts_with(bytes, length, "version https://git-lfs"))
        return "a Git LFS pointer, which git lfs pull replaces";
    if (starts_with(bytes, length, "\x1f\x8b"))
        return "a gzipped file";
    return bytes[0] == '<' ? "HTML or XML" : "another format";
}

static dtf_status tell_codec(const uint8_t *bytes, size_t length, bool *is_jpeg) {
    const char *kind = dtf_image_kind(bytes, length);
    if (!kind)
        return dtf_invalid("expected JPEG or PNG, found %s", describe_other(bytes, length));
    *is_jpeg = strcmp(kind, "JPEG") == 0;
    if (!*is_jpeg && strcmp(kind, "PNG") != 0)
        return dtf_invalid("expected JPEG or PNG, found %s; convert it", kind);
    return DTF_OK;
}

dtf_status dtf_image_read_header(const uint8_t *bytes, size_t length, dtf_image_header *header) {
    bool is_jpeg;
    DTF_TRY(tell_codec(bytes, length, &is_jpeg));
    return (is_jpeg ? dtf_jpeg_read_header : dtf_png_read_header)(bytes, length, header);
}

dtf_status dtf_image_decode(const uint8_t *bytes, size_t length, const dtf_image_request *request,
                            dtf_image_buffer *buffer, dtf_pixels *pixels) {
    bool is_jpeg;
    DTF_TRY(tell_codec(bytes, length, &is_jpeg));
    return (is_jpeg ? dtf_jpeg_decode : dtf_png_decode)(bytes, length, request, buffer, pixels);
}
