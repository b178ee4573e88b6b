// What is asked of an image decoder, what it gives, and what the decoders share.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/status.h"

enum {
    DTF_MAX_IMAGE_SIDE = 65500,
    DTF_MAX_IMAGE_PIXELS = 1 << 27,
    DTF_MAX_IMAGE_FILE_BYTES = 1 << 28,
    DTF_MAX_JPEG_SCANS = 100, // each is a pass over the whole image, however few its bytes
    DTF_NO_BACKGROUND = -1,
};

typedef struct {
    int width, height; // as stored
    int channels;      // 1 or 3
    int orientation;   // EXIF's, from 1 to 8
} dtf_image_header;

typedef struct {
    int left, top, width, height;
} dtf_pixel_box;

typedef struct {
    dtf_pixel_box box;  // the part that is needed, as stored
    int most_reduction; // the decoder may make one pixel of up to so many each way
    bool grey;
    int background; // the grey that shows through transparency; with DTF_NO_BACKGROUND, alpha is dropped
    bool verify;    // damage outside the box is an error too
    bool indexes;   // an image with a palette gives the places in it, and not their colours
} dtf_image_request;

// Pixel (x, y) stands for the stored ones from (x, y) * reduction on.
typedef struct {
    const uint8_t *first;
    size_t row_bytes;
    dtf_pixel_box box; // which of them are here
    int channels, reduction;
    bool are_indexes; // which must not be blended
} dtf_pixels;

// Memory that serves one image after another. It starts zeroed, and DTF_AUTO_FREE works on one.
typedef struct {
    uint8_t *bytes;
    size_t capacity;
} dtf_image_buffer;

// The contents are lost if it grows.
DTF_MUST_USE dtf_status dtf_image_buffer_reserve(dtf_image_buffer *buffer, size_t bytes);

DTF_MUST_USE dtf_status dtf_image_check_size(int64_t width, int64_t height);

// From EXIF's TIFF structure. Viewers show an image as stored if that is damaged, so it is then 1.
int dtf_exif_orientation(const uint8_t *tiff, size_t length);

// Writes one pixel, of 1 or 3 channels, and gives the place of the next. Grey has the weights of ITU-R 601.
static inline uint8_t *dtf_put_pixel(uint8_t *out, int channels, unsigned red, unsigned green, unsigned blue) {
    if (channels == 1) {
        out[0] = (uint8_t)((19595 * red + 38470 * green + 7471 * blue + 32768) >> 16);
    } else {
        out[0] = (uint8_t)red;
        out[1] = (uint8_t)green;
        out[2] = (uint8_t)blue;
    }
    return out + channels;
}
