// JPEG and PNG files in memory, decoded to grey or RGB bytes.
#pragma once

#include "formats/pixels.h"

DTF_MUST_USE dtf_status dtf_image_read_header(const uint8_t *bytes, size_t length, dtf_image_header *header);

// The pixels lie in the buffer, and cover at least the box. A grey image has one channel whatever is asked.
DTF_MUST_USE dtf_status dtf_image_decode(const uint8_t *bytes, size_t length, const dtf_image_request *request,
                                         dtf_image_buffer *buffer, dtf_pixels *pixels);
