// Resamples a tensor along an axis. The names of the options are ONNX's.
#pragma once

#include "ops/size.h"

typedef enum { DTF_RESIZE_NEAREST, DTF_RESIZE_LINEAR, DTF_RESIZE_CUBIC } dtf_resize_method;

typedef enum {
    DTF_HALF_PIXEL,
    DTF_PYTORCH_HALF_PIXEL,
    DTF_ALIGN_CORNERS, // by the result's whole size, even where the scale would give a fraction
    DTF_ASYMMETRIC,
    DTF_TF_HALF_PIXEL,
    DTF_HALF_PIXEL_SYMMETRIC,
} dtf_resize_coordinates;

typedef enum { DTF_ROUND_HALF_DOWN, DTF_ROUND_HALF_UP, DTF_ROUND_DOWN, DTF_ROUND_UP } dtf_resize_rounding;

// Whose steps find the positions.
typedef enum { DTF_AS_ONNX_RUNTIME, DTF_AS_PYTORCH, DTF_AS_TENSORFLOW } dtf_resize_arithmetic;

typedef struct {
    dtf_resize_method method;
    dtf_resize_coordinates coordinates;
    dtf_resize_rounding rounding;
    double cubic_coefficient;
    bool exclude_outside;
    dtf_resize_arithmetic arithmetic;
} dtf_resize_options;

// One axis, from 0, as ONNX's Resize. `scale` is the file's own, of which `size` is the result, or 0 if it gave `size`.
// The nearest cell may be of any dtype but string, and the other methods take float32.
dtf_output dtf_build_resize(dtf_builder *builder, dtf_output x, int axis, const dtf_size *size, double scale,
                            const dtf_resize_options *options);
