// Cases of convolution and pooling.
#include <math.h>
#include <string.h>

#include "ops/window.h"
#include "support/op_case.h"

// The image's cell under cell `k` of window `out`, or -1 in the padding.
static int64_t cell_under(const op_reference_call *call, int axis, int64_t size, int64_t out, int64_t k) {
    const dtf_window_params *params = call->params;
    int64_t length = call->inputs[0].spec.shape.dims[1 + axis], stride = params->strides.values[axis];
    int64_t overhang = (call->outputs[0].spec.shape.dims[1 + axis] - 1) * stride + size - length;
    int64_t cell = out * stride + k - (overhang > 0 ? overhang / 2 : 0);
    return cell >= 0 && cell < length ? cell : -1;
}

// The pixel under cell `k` of the window at `at`, or NULL.
static const double *pixel_under(const op_reference_call *call, const int64_t size[2], const int64_t *at, int64_t k) {
    const int64_t *x = call->inputs[0].spec.shape.dims;
    int64_t row = cell_under(call, 0, size[0], at[1], k / size[1]);
    int64_t column = cell_under(call, 1, size[1], at[2], k % size[1]);
    return row < 0 || column < 0 ? NULL : call->inputs[0].values + ((at[0] * x[1] + row) * x[2] + column) * x[3];
}

// It runs on one thread, and watching its many accesses would take minutes.
__attribute__((no_sanitize("thread"))) static void convolve(const op_reference_call *call) {
    const int64_t *filter = call->inputs[1].spec.shape.dims;
    op_array *y = call->outputs;
    for (int64_t i = 0, at[DTF_MAX_RANK]; i < y->count; i += filter[3]) {
        op_coordinates(&y->spec.shape, i, at);
        for (int64_t k = 0; k < filter[0] * filter[1]; k++) {
            const double *pixel = pixel_under(call, filter, at, k);
            for (int64_t in = 0; pixel && in < filter[2]; in++)
                for (int64_t out = 0; out < filter[3]; out++)
                    y->values[i + out] += pixel[in] * call->inputs[1].values[(k * filter[2] + in) * filter[3] + out];
        }
    }
}

static void pool(const op_reference_call *call) {
    const int64_t *size = ((const dtf_window_params *)call->params)->ksize.values;
    op_array *y = call->outputs;
    for (int64_t i = 0, at[DTF_MAX_RANK]; i < y->count; i++) {
        op_coordinates(&y->spec.shape, i, at);
        double sum = 0, cells = 0, most = -INFINITY;
        for (int64_t k = 0; k < size[0] * size[1]; k++) {
            const double *pixel = pixel_under(call, size, at, k);
            if (pixel) {
                sum += pixel[at[3]];
                cells++;
                most = fmax(most, pixel[at[3]]);
            }
        }
        y->values[i] = strcmp(call->op, "MaxPool") == 0 ? most : sum / cells;
    }
}

#define SAME "{'padding': 'SAME'}"
#define SAME_BY(strides) "{'padding': 'SAME', 'strides': " strides "}"

// clang-format off
const op_case op_conv_cases[] = {
    {"Conv2D", NULL, {"[?2, 5, 6, 3]", "[2, 3, 3, 4]"}, .reference = convolve},
    {"Conv2D", SAME, {"[?2, 5, 4, 7]", "[2, 4, 7, 5] -1 to 1"}, .reference = convolve},
    {"Conv2D", SAME, {"[?3, 9, 9, 1]", "[5, 5, 1, 32] -1 to 1"}, .reference = convolve},
    {"Conv2D", SAME, {"[?1, 2, 1, 6]", "[5, 5, 6, 3]"}, .reference = convolve},
    {"Conv2D", SAME_BY("[2, 3]"), {"[?2, 6, 7, 5]", "[3, 3, 5, 2]"}, .reference = convolve},
    {"Conv2D", SAME_BY("2"), {"[?2, 6, 5, 17]", "[1, 1, 17, 19]"}, .reference = convolve},
    {"Conv2D", "{'strides': [3, 2]}", {"[?2, 7, 7, 6]", "[2, 2, 6, 3]"}, .reference = convolve},
    {"Conv2D", NULL, {"[?2, 3, 3, 9]", "[1, 1, 9, 4]"}, .reference = convolve},
    {"Conv2D", SAME, {"[?7, 14, 14, 20] -1 to 1", "[3, 3, 20, 33] -0.2 to 0.2"}, .reference = convolve},
    {"Conv2D", SAME, {"[?0, 4, 4, 2]", "[3, 3, 2, 2]"}, .reference = convolve},
    {"Conv2D", NULL, {"[?2, 2, 2, 0]", "[1, 1, 0, 3]"}, .reference = convolve},
    {"Conv2D", NULL, {"[?2, 2, 2, 3]", "[1, 1, 3, 0]"}, .reference = convolve},
    {"Conv2D", SAME, {"[1, 1, 3, 1] = 1, 2, 3", "[1, 2, 1, 1] = 10, 1"}, .outputs = {"[1, 1, 3, 1] = 12, 23, 30"}},
    {"Conv2D", SAME_BY("[1, 2]"), {"[1, 2, 5, 1] = 1", "[1, 3, 1, 1] = 1"}, .outputs = {"[1, 2, 3, 1] = 2, 3, 2"}},
    {"Conv2D", "{'strides': 2}", {"[1, 3, 6, 1] = 1", "[3, 3, 1, 1] = 1"}, .outputs = {"[1, 1, 2, 1] = 9"}},
    {"Conv2D", NULL, {"[?2, 4, 4, 3]", "[3, 3, 1, 8]"}, .error = "a filter for the 3 channels of [?, 4, 4, 3]"},
    {"Conv2D", NULL, {"[2, 4, 4]", "[3, 3, 1, 8]"}, .error = "[batch, height, width, channels], found float32 [2, 4, 4]"},
    {"Conv2D", NULL, {"[2, 4, 2, 1]", "[3, 3, 1, 8]"}, .error = "images that hold the 3 by 3 window"},
    {"Conv2D", SAME, {"[2, 4, 2, 1]", "[0, 3, 1, 8]"}, .error = "expected a float32 filter"},
    {"Conv2D", "{'strides': [1, 2, 2, 1]}", {"[2, 4, 4, 1]", "[3, 3, 1, 8]"}, .error = "[height, width], found 4"},
    {0},
};

#define OVERLAPPING "{'ksize': [3, 2], 'strides': [2, 1], 'padding': 'SAME'}"
#define POOLING_CASES(op) \
    {op, "{'ksize': [2, 2]}", {"[?2, 5, 7, 3]"}, .reference = pool}, \
    {op, OVERLAPPING, {"[?2, 6, 5, 37]"}, .reference = pool}, \
    {op, "{'ksize': 1, 'strides': 3, 'padding': 'SAME'}", {"[?2, 6, 5, 2]"}, .reference = pool}, \
    {op, "{'ksize': [9, 9], 'padding': 'SAME'}", {"[?1, 4, 3, 16]"}, .reference = pool}, \
    {op, "{'ksize': 2}", {"[?21, 16, 16, 32]"}, .reference = pool}, \
    {op, "{'ksize': 2}", {"[?0, 4, 4, 3]"}, .reference = pool}, \
    {op, NULL, {"[1, 4, 4, 3]"}, .error = "\"ksize\" is missing"}, \
    {op, "{'ksize': 2}", {"int32 [1, 4, 4, 3]"}, .error = "expected float32 images"}

const op_case op_pooling_cases[] = {
    POOLING_CASES("MaxPool"),
    {"MaxPool", "{'ksize': 2}", {"[1, 2, 2, 1] = 0, 3, 3, 3"}, .outputs = {"[1, 1, 1, 1] = 3"},
     .gradients = {"[1, 2, 2, 1] = 0, 1, 0, 0"}},
    {"MaxPool", "{'ksize': 3, 'strides': 1, 'padding': 'SAME'}", {"[1, 1, 3, 1] = -inf"},
     .outputs = {"[1, 1, 3, 1] = -inf"}, .gradients = {"[1, 1, 3, 1] = 2, 1, 0"}},
    {"MaxPool", "{'ksize': 2}", {"[1, 2, 2, 1] = 0, nan, 3, 1"}, .outputs = {"[1, 1, 1, 1] = nan"}},
    POOLING_CASES("AvgPool"),
    {"AvgPool", "{'ksize': 2, 'padding': 'SAME'}", {"[1, 1, 3, 1] = 1, 2, 6"}, .outputs = {"[1, 1, 2, 1] = 1.5, 6"}},
    {0},
};
// clang-format on
