// An image as the cache keeps it for random crops, which are cut anew in each epoch. Internal to this module.
//
// It is the file itself, since photographs take five to ten times the room once decoded. Where pixels take at most
// twice the file's room they are kept instead, shrunk as far as leaves the smallest crop the placeholder's size. A PNG
// is slow to decode, and may grow fourfold.
#pragma once

#include "data/image_frame.h"

// Checks the whole file, so that no damage is found during training.
DTF_MUST_USE dtf_status dtf_keep_image(const dtf_image_target *target, const uint8_t *file, size_t length,
                                       dtf_image_scratch *scratch, dtf_image_buffer *kept, size_t *kept_length);

typedef struct {
    dtf_image_header header;
    int reduction; // of its pixels; 0 if `bytes` are the file
    const uint8_t *bytes;
    size_t length;
} dtf_kept_image;

// The image borrows the bytes, which need not be trusted.
DTF_MUST_USE dtf_status dtf_kept_image_read(const dtf_image_target *target, const uint8_t *bytes, size_t length,
                                            dtf_kept_image *image);

DTF_MUST_USE dtf_status dtf_kept_image_draw(const dtf_image_target *target, const dtf_kept_image *image,
                                            const dtf_image_frame *frame, dtf_image_scratch *scratch, uint8_t *example);
