// What formats/image.h is made of. Internal to this module.
#pragma once

#include "formats/image.h"

DTF_MUST_USE dtf_status dtf_jpeg_read_header(const uint8_t *bytes, size_t length, dtf_image_header *header);
DTF_MUST_USE dtf_status dtf_png_read_header(const uint8_t *bytes, size_t length, dtf_image_header *header);

DTF_MUST_USE dtf_status dtf_jpeg_decode(const uint8_t *bytes, size_t length, const dtf_image_request *request,
                                        dtf_image_buffer *buffer, dtf_pixels *pixels);
DTF_MUST_USE dtf_status dtf_png_decode(const uint8_t *bytes, size_t length, const dtf_image_request *request,
                                       dtf_image_buffer *buffer, dtf_pixels *pixels);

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
