// JPEG and PNG files in memory, decoded to grey or RGB bytes.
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

DTF_MUST_USE dtf_status dtf_image_read_header(const uint8_t *bytes, size_t length, dtf_image_header *header);

typedef struct {
    int left, top, width, height;
} dtf_pixel_box;

typedef struct {
    dtf_pixel_box box;  // the part that is needed, as stored
    int most_reduction; // the decoder may make one pixel of up to so many each way
    bool grey;
    int background; // the grey that shows through transparency; with DTF_NO_BACKGROUND, alpha is dropped
    bool verify;    // damage outside the box is an error too
} dtf_image_request;

// Pixel (x, y) stands for the stored ones from (x, y) * reduction on.
typedef struct {
    const uint8_t *first;
    size_t row_bytes;
    dtf_pixel_box box; // which of them are here
    int channels, reduction;
} dtf_pixels;

// Memory that serves one image after another. It starts zeroed, and DTF_AUTO_FREE works on one.
typedef struct {
    uint8_t *bytes;
    size_t capacity;
} dtf_image_buffer;

// The contents are lost if it grows.
DTF_MUST_USE dtf_status dtf_image_buffer_reserve(dtf_image_buffer *buffer, size_t bytes);

// The pixels lie in the buffer, and cover at least the box. A grey image has one channel whatever is asked.
DTF_MUST_USE dtf_status dtf_image_decode(const uint8_t *bytes, size_t length, const dtf_image_request *request,
                                         dtf_image_buffer *buffer, dtf_pixels *pixels);
