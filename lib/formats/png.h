// PNG by libspng. Gamma and colour profiles are not applied, as in the frameworks.
#pragma once

#include "formats/pixels.h"

// As in formats/image.h.
DTF_MUST_USE dtf_status dtf_png_read_header(const uint8_t *bytes, size_t length, dtf_image_header *header);
DTF_MUST_USE dtf_status dtf_png_decode(const uint8_t *bytes, size_t length, const dtf_image_request *request,
                                       dtf_image_buffer *buffer, dtf_pixels *pixels);
