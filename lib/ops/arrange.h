// Pads, repeats and masks a tensor of any dtype but string. Axes count from 0, and any size may be a symbol.
#pragma once

#include "ops/size.h"

// The last reflects the edge's own cell too.
typedef enum { DTF_PAD_CONSTANT, DTF_PAD_REFLECT, DTF_PAD_EDGE, DTF_PAD_WRAP, DTF_PAD_SYMMETRIC } dtf_pad_mode;

// One axis. A negative amount crops, and only what is left is reflected or wrapped, as often as it takes. `value` is a
// scalar for DTF_PAD_CONSTANT, or "none" for zeros.
dtf_output dtf_build_pad(dtf_builder *builder, dtf_output x, int axis, const dtf_size *before, const dtf_size *after,
                         dtf_pad_mode mode, dtf_output value);

// There is one multiple for each axis.
dtf_output dtf_build_tile(dtf_builder *builder, dtf_output x, const dtf_sizes *multiples);

// Each index along an axis, `count` times in a row.
dtf_output dtf_build_repeat(dtf_builder *builder, dtf_output x, int axis, const dtf_size *count);

// Zeroes what is above a diagonal of the last two axes, or with `upper` what is below. `diagonal` is an int64 scalar.
dtf_output dtf_build_triangle(dtf_builder *builder, dtf_output x, bool upper, dtf_output diagonal);
