// JPEG by libjpeg-turbo, which would fill in what is damaged with a warning. Here that is an error.
#pragma once

#include "formats/pixels.h"

// As in formats/image.h.
DTF_MUST_USE dtf_status dtf_jpeg_read_header(const uint8_t *bytes, size_t length, dtf_image_header *header);
DTF_MUST_USE dtf_status dtf_jpeg_decode(const uint8_t *bytes, size_t length, const dtf_image_request *request,
                                        dtf_image_buffer *buffer, dtf_pixels *pixels);
