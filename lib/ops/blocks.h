// Moves the cells of images, in blocks, to the batch's axis or to the channels', which is the last. Any size may be a
// symbol.
#pragma once

#include "ops/size.h"

// TensorFlow's SpaceToBatchND, without its padding: axis 1 + i is cut into blocks of `block->values[i]` cells, and the
// cells at one place in their blocks make an example. The second undoes it.
dtf_output dtf_build_space_to_batch(dtf_builder *builder, dtf_output x, const dtf_ints *block);
dtf_output dtf_build_batch_to_space(dtf_builder *builder, dtf_output x, const dtf_ints *block);

// A window along one axis. With `same` it is padded with zeros, as SAME pads a convolution.
typedef struct {
    int64_t size, stride, dilation;
    bool same;
} dtf_patch_window;

// Each window's cells, one after the other, become the channels of one cell.
dtf_output dtf_build_patches(dtf_builder *builder, dtf_output x, int axis, dtf_patch_window patch);
