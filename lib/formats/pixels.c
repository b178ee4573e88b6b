#include "formats/pixels.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/headroom.h"
#include "base/text.h"

dtf_status dtf_image_buffer_reserve(dtf_image_buffer *buffer, size_t bytes) {
    if (buffer->bytes && bytes <= buffer->capacity)
        return DTF_OK;
    free(buffer->bytes);
    *buffer = (dtf_image_buffer){0};
    DTF_TRY(dtf_check_headroom((double)bytes, "the image"));
    buffer->bytes = malloc(bytes + 1);
    if (!buffer->bytes)
        return dtf_fail(DTF_FAILED, "no memory for an image of %s", dtf_bytes_text((int64_t)bytes).chars);
    buffer->capacity = bytes;
    return DTF_OK;
}

dtf_status dtf_image_check_size(int64_t width, int64_t height) {
    if (width <= DTF_MAX_IMAGE_SIDE && height <= DTF_MAX_IMAGE_SIDE && width * height <= DTF_MAX_IMAGE_PIXELS)
        return DTF_OK;
    return dtf_invalid("found an image of %" PRId64 " x %" PRId64 " pixels, expected at most %d, and %d on a side",
                       width, height, DTF_MAX_IMAGE_PIXELS, DTF_MAX_IMAGE_SIDE);
}

static size_t tiff_number(const uint8_t *tiff, size_t at, int bytes) {
    size_t number = 0;
    for (int i = 0; i < bytes; i++)
        number = number << 8 | tiff[at + (size_t)(tiff[0] == 'M' ? i : bytes - 1 - i)];
    return number;
}

int dtf_exif_orientation(const uint8_t *tiff, size_t length) {
    enum { HEADER_BYTES = 8, ENTRY_BYTES = 12, ORIENTATION_TAG = 0x112, LONG_TYPE = 4 };
    if (length < HEADER_BYTES || (memcmp(tiff, "II*\0", 4) != 0 && memcmp(tiff, "MM\0*", 4) != 0))
        return 1;
    size_t at = tiff_number(tiff, 4, 4);
    size_t entries = at <= length - 2 ? tiff_number(tiff, at, 2) : 0;
    for (at += 2; entries && ENTRY_BYTES <= length - at; entries--, at += ENTRY_BYTES) {
        if (tiff_number(tiff, at, 2) != ORIENTATION_TAG)
            continue;
        size_t value = tiff_number(tiff, at + 8, tiff_number(tiff, at + 2, 2) == LONG_TYPE ? 4 : 2);
        return value >= 1 && value <= 8 ? (int)value : 1;
    }
    return 1;
}
