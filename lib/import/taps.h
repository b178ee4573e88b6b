// Samples images at places that the data decides. Each cell of the result is a weighted sum of the cells around its
// place, its taps. The gradient reaches the places through the weights.
#pragma once

#include "ops/size.h"

// Along one axis of the images. One outside them has no weight.
typedef struct {
    int count;
    dtf_output indexes[2], weights[2];
} dtf_taps;

// The nearest places from 0 to `size` - 1.
dtf_output dtf_build_within(dtf_builder *builder, dtf_output places, const dtf_size *size);

// Places are in cells, as float32 [batch, rows, columns, 1]. Those for a single tap are whole numbers.
dtf_taps dtf_single_taps(dtf_builder *builder, dtf_output places, const dtf_size *size);
dtf_taps dtf_linear_taps(dtf_builder *builder, dtf_output places, const dtf_size *size);

// The images and the result have their channels last.
dtf_output dtf_build_sampled(dtf_builder *builder, dtf_output images, const dtf_taps *rows, const dtf_taps *columns);
