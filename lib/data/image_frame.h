// Which part of an image goes where in an example, and drawing it there. Internal to this module.
#pragma once

#include "data/image_options.h"
#include "formats/image.h"
#include "formats/resample.h"
#include "ir/tensor.h"

// What is wanted of each image.
typedef struct {
    int height, width, channels;
    bool channels_first;
    int background;
    dtf_image_framing framing;
    bool is_mask; // its numbers are classes
} dtf_image_target;

// `spec` is an example's.
DTF_MUST_USE dtf_status dtf_image_target_init(const dtf_spec *spec, const dtf_image_framing *framing, int background,
                                              dtf_image_target *target);

typedef struct {
    dtf_resampled_axis x, y; // of the image as it is stored
    int left, top;           // in the example
    int orientation;
} dtf_image_frame;

// By the target's rule.
dtf_image_frame dtf_fixed_frame(const dtf_image_target *target, const dtf_image_header *header);

// The crop for a position in the stream of examples. Checkpoints resume by it, so its results must never change.
dtf_image_frame dtf_random_frame(const dtf_image_target *target, const dtf_image_header *header, int64_t seed,
                                 int64_t position);

// One thread's memory. It starts zeroed.
typedef struct {
    dtf_image_buffer decoded, filters, example;
} dtf_image_scratch;

void dtf_image_scratch_free(dtf_image_scratch *scratch);

// Decodes what the frame needs.
DTF_MUST_USE dtf_status dtf_decode_frame(const dtf_image_target *target, const dtf_image_frame *frame,
                                         const uint8_t *file, size_t length, bool verify, dtf_image_scratch *scratch,
                                         dtf_pixels *pixels);

DTF_MUST_USE dtf_status dtf_draw_frame(const dtf_image_target *target, const dtf_image_frame *frame,
                                       const dtf_pixels *pixels, dtf_image_scratch *scratch, uint8_t *example);
