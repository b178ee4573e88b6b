// Cases of Resize. The reference weighs every cell of the image, over both axes at once.
#include <math.h>

#include "base/memory.h"
#include "support/op_reference.h"

typedef enum { NEAREST, LINEAR, CUBIC } method;

static double kernel(method kind, double d) {
    if (kind == LINEAR)
        return fmax(1 - d, 0);
    return d <= 1 ? 1.25 * d * d * d - 2.25 * d * d + 1 : d < 2 ? -0.75 * (d - 1) * (d - 2) * (d - 2) : 0;
}

// What a cell of x gives to one of the result. Cells beyond an end are copies of the last. `scale` may be 0.
static double share(method kind, bool corners, double scale, int64_t in, int64_t out, int64_t from, int64_t to) {
    double step = scale > 0 ? 1 / scale : (double)in / (double)out, sum = 0;
    if (kind == NEAREST)
        return from == (int64_t)((double)to * step + 1e-9);
    double position = corners ? (double)(to * (in - 1)) / (double)DTF_MAX(out - 1, 1) : ((double)to + 0.5) * step - 0.5;
    for (int64_t cell = -2; cell < in + 2; cell++)
        sum += DTF_MIN(DTF_MAX(cell, 0), in - 1) == from ? kernel(kind, fabs(position - (double)cell)) : 0;
    return sum;
}

static void resize(const op_reference_call *call, method kind, bool corners, double scale) {
    const op_array *x = call->inputs, *y = call->outputs;
    const int64_t *in = x->spec.shape.dims, *out = y->spec.shape.dims;
    for (int64_t i = 0; i < y->count; i++) {
        int64_t to[DTF_MAX_RANK];
        op_coordinates(&y->spec.shape, i, to);
        for (int64_t row = 0; row < in[1]; row++) {
            double of_row = share(kind, corners, scale, in[1], out[1], row, to[1]);
            for (int64_t column = 0; of_row != 0 && column < in[2]; column++)
                y->values[i] += of_row * share(kind, corners, scale, in[2], out[2], column, to[2]) *
                                *op_element(x, 4, (const int64_t[]){to[0], row, column, to[3]});
        }
    }
}

OP_REFERENCE_WITH(nearest, resize, NEAREST, false, 0)
OP_REFERENCE_WITH(nearest_by_1_5, resize, NEAREST, false, 1.5)
OP_REFERENCE_WITH(linear, resize, LINEAR, false, 0)
OP_REFERENCE_WITH(linear_by_0_7, resize, LINEAR, false, 0.7)
OP_REFERENCE_WITH(linear_corners, resize, LINEAR, true, 0)
OP_REFERENCE_WITH(cubic, resize, CUBIC, false, 0)
OP_REFERENCE_WITH(cubic_corners, resize, CUBIC, true, 0)

// clang-format off
const op_case op_resize_cases[] = {
    {"Resize", "{'scale': [1, 2]}", {"[?1, 2, 2, 1] = 1, 2, 3, inf"},
     .outputs = {"[1, 2, 4, 1] = 1, 1, 2, 2, 3, 3, inf, inf"}, .gradients = {"[1, 2, 2, 1] = 2"}},
    {"Resize", "{'scale': [2, 3]}", {"[?2, ?3, ?2, 2]"}, .reference = nearest},
    {"Resize", "{'size': [6, 4]}", {"[?2, ?3, ?2, 2]"}, .reference = nearest},
    {"Resize", "{'size': [2, 7]}", {"uint8 [?2, ?5, 3, 2] 0 to 255"}, .reference = nearest},
    {"Resize", "{'scale': 1.5}", {"[?2, ?3, 5, 1]"}, .reference = nearest_by_1_5},
    {"Resize", "{'scale': 1.5}", {"[?1, 1, 3, 1] = 1, 2, 3"}, .outputs = {"[1, 1, 4, 1] = 1, 1, 2, 3"}},
    {"Resize", "{'scale': [1, 2.1]}", {"[?1, 1, ?2, 1] = 1, 2"}, .outputs = {"[1, 1, 4, 1] = 1, 1, 2, 2"}},
    {"Resize", "{'scale': 1.2, 'method': 'linear'}", {"[?1, 2, ?2, 1] = 1, 2, 3, 4"}, .outputs = {"[1, 2, 2, 1] = 1, 2, 3, 4"}},
    {"Resize", "{'scale': [1, 2], 'method': 'linear'}", {"[?1, 1, 2, 1] = 0, 4"}, .outputs = {"[1, 1, 4, 1] = 0, 1, 3, 4"}},
    {"Resize", "{'size': [5, 3], 'method': 'linear'}", {"[?2, ?3, ?4, 2]"}, .reference = linear},
    {"Resize", "{'size': 1, 'method': 'linear'}", {"[?2, 1, ?4, 2]"}, .reference = linear},
    {"Resize", "{'size': 3, 'method': 'linear'}", {"[?0, 1, 4, 2]"}, .reference = linear},
    {"Resize", "{'scale': 0.7, 'method': 'linear'}", {"[?2, ?5, 6, 1]"}, .reference = linear_by_0_7},
    {"Resize", "{'size': [5, 1], 'method': 'linear', 'align_corners': true}", {"[?2, ?3, 4, 2]"},
     .reference = linear_corners},
    {"Resize", "{'size': [5, 3], 'method': 'cubic'}", {"[?1, ?3, 5, 2]"}, .reference = cubic},
    {"Resize", "{'scale': 1.5, 'method': 'cubic', 'align_corners': true}", {"[?1, 3, ?4, 1]"},
     .reference = cubic_corners},

    {"Resize", NULL, {"[1, 2, 2, 1]"}, .error = "expected one of \"size\" and \"scale\", found neither"},
    {"Resize", "{'size': 2, 'scale': 2}", {"[1, 2, 2, 1]"}, .error = "found both"},
    {"Resize", "{'size': [2, 2, 2]}", {"[1, 2, 2, 1]"}, .error = "\"size\": expected 2 integers"},
    {"Resize", "{'scale': [2, 0]}", {"[1, 2, 2, 1]"}, .error = "\"scale\": expected a number from 2^-24 to 2^24"},
    {"Resize", "{'scale': 0.4}", {"[1, 2, 2, 1]"}, .error = "images of which the scale 0.4 leaves a cell"},
    {"Resize", "{'size': 2, 'align_corners': true}", {"[1, 2, 2, 1]"}, .error = "needs the \"method\" linear or cubic"},
    {"Resize", "{'size': 2, 'method': 'linear'}", {"uint8 [1, 2, 2, 1]"}, .error = "expected float32, found uint8"},
    {"Resize", "{'size': 2}", {"[1, 2, 2]"}, .error = "images of shape [batch, height, width, channels]"},
    {0},
};
// clang-format on
