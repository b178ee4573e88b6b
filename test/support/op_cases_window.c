// Cases of convolution and pooling.
#include <math.h>
#include <string.h>

#include "ops/window.h"
#include "support/op_case.h"

// Windows lie over the images, and make the result. A transposed convolution has the two the other way round.
typedef struct {
    const dtf_window_params *params;
    op_array *images, *result;
    int64_t size[2];
} sliding;

static int64_t padding_before(const sliding *s, int axis) {
    const dtf_window_params *p = s->params;
    int64_t last_start = (s->result->spec.shape.dims[1 + axis] - 1) * p->strides.values[axis];
    int64_t last_cell = last_start + (s->size[axis] - 1) * p->dilations.values[axis] + p->output_padding.values[axis];
    int64_t overhang = last_cell + 1 - s->images->spec.shape.dims[1 + axis];
    if (p->padding == DTF_PADDING_VALID || overhang < 0)
        return p->before[axis];
    return (overhang + (p->padding == DTF_PADDING_SAME_LOWER)) / 2;
}

// The image's cell under cell `k` of the window at `at`, perhaps in the padding.
static int64_t cell_under(const sliding *s, int axis, const int64_t *at, int64_t k) {
    int64_t along = axis ? k % s->size[1] : k / s->size[1];
    return at[1 + axis] * s->params->strides.values[axis] + along * s->params->dilations.values[axis] -
           padding_before(s, axis);
}

// NULL in the padding.
static double *pixel_under(const sliding *s, const int64_t *at, int64_t k) {
    const int64_t *x = s->images->spec.shape.dims;
    int64_t row = cell_under(s, 0, at, k), column = cell_under(s, 1, at, k);
    if (row < 0 || row >= x[1] || column < 0 || column >= x[2])
        return NULL;
    return s->images->values + ((at[0] * x[1] + row) * x[2] + column) * x[3];
}

// It runs on one thread, and watching its many accesses would take minutes.
__attribute__((no_sanitize("thread"))) static void convolve(const op_reference_call *call) {
    const dtf_window_params *p = call->params;
    const int64_t *dims = call->inputs[1].spec.shape.dims;
    bool transposed = strcmp(call->op, "Conv2DTranspose") == 0, oihw = p->filter_layout == DTF_FILTER_OIHW;
    sliding s = {p,
                 transposed ? call->outputs : call->inputs,
                 transposed ? call->inputs : call->outputs,
                 {dims[oihw ? 2 : 0], dims[oihw ? 3 : 1]}};
    int64_t cells = s.size[0] * s.size[1], ins = dims[oihw ? 1 : 2], outs = dims[oihw ? 0 : 3];
    int64_t in_group = outs / p->groups, apart = oihw ? ins * cells : 1;
    for (int64_t i = 0, at[DTF_MAX_RANK]; i < s.result->count; i += outs) {
        op_coordinates(&s.result->spec.shape, i, at);
        double *y = s.result->values + i;
        for (int64_t k = 0; k < cells; k++) {
            double *pixel = pixel_under(&s, at, k);
            for (int64_t in = 0; pixel && in < ins * p->groups; in++) {
                const double *weights =
                    call->inputs[1].values + (oihw ? in % ins * cells + k : (k * ins + in % ins) * outs);
                int64_t first = in / ins * in_group;
                for (int64_t out = first; transposed && out < first + in_group; out++)
                    pixel[in] += y[out] * weights[out * apart];
                for (int64_t out = first; !transposed && out < first + in_group; out++)
                    y[out] += pixel[in] * weights[out * apart];
            }
        }
    }
}

static bool is_behind_padding(const sliding *s, int axis, const int64_t *at, int64_t k) {
    return s->params->padding == DTF_PADDING_VALID &&
           cell_under(s, axis, at, k) >= s->images->spec.shape.dims[1 + axis] + s->params->after[axis];
}

static void pool(const op_reference_call *call) {
    const dtf_window_params *p = call->params;
    sliding s = {p, call->inputs, call->outputs, {p->ksize.values[0], p->ksize.values[1]}};
    for (int64_t i = 0, at[DTF_MAX_RANK]; i < s.result->count; i++) {
        op_coordinates(&s.result->spec.shape, i, at);
        double sum = 0, cells = 0, most = -INFINITY;
        for (int64_t k = 0; k < s.size[0] * s.size[1]; k++) {
            const double *pixel = pixel_under(&s, at, k);
            cells +=
                pixel || (p->count_padding && !is_behind_padding(&s, 0, at, k) && !is_behind_padding(&s, 1, at, k));
            if (pixel) {
                sum += pixel[at[3]];
                most = fmax(most, pixel[at[3]]);
            }
        }
        s.result->values[i] = strcmp(call->op, "MaxPool") == 0 ? most : sum / cells;
    }
}

#define SAME "{'padding': 'SAME'}"
#define SAME_BY(strides) "{'padding': 'SAME', 'strides': " strides "}"
#define OIHW(attrs) "{'filter_layout': 'OIHW', " attrs "}"
#define ONE_AROUND "'paddings': [[1, 1], [1, 1]]"

// clang-format off
const op_case op_conv_cases[] = {
    {"Conv2D", NULL, {"[?2, 5, 6, 3]", "[2, 3, 3, 4]"}, .reference = convolve},
    {"Conv2D", SAME, {"[?2, 5, 4, 7]", "[2, 4, 7, 5] -1 to 1"}, .reference = convolve},
    {"Conv2D", SAME, {"[?3, 9, 9, 1]", "[5, 5, 1, 32] -1 to 1"}, .reference = convolve},
    {"Conv2D", SAME, {"[?1, 2, 1, 6]", "[5, 5, 6, 3]"}, .reference = convolve},
    {"Conv2D", SAME_BY("[2, 3]"), {"[?2, 6, 7, 5]", "[3, 3, 5, 2]"}, .reference = convolve},
    {"Conv2D", SAME_BY("2"), {"[?2, 6, 5, 17]", "[1, 1, 17, 19]"}, .reference = convolve},
    {"Conv2D", "{'strides': 2}", {"[?2, 34, 12, 3] -1 to 1", "[1, 1, 3, 8]"}, .reference = convolve},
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

    {"Conv2D", OIHW(ONE_AROUND), {"[?2, 5, 4, 18] -1 to 1", "[7, 18, 3, 2] -1 to 1"}, .reference = convolve},
    {"Conv2D", OIHW("'strides': 2, 'paddings': [[3, 2], [0, 1]]"), {"[?2, 8, 6, 3]", "[5, 3, 7, 3]"}, .reference = convolve},
    {"Conv2D", OIHW("'groups': 2"), {"[?2, 3, 3, 18]", "[10, 9, 1, 1]"}, .reference = convolve},
    {"Conv2D", OIHW("'padding': 'SAME'"), {"[?1, 2, 2, 40] -1 to 1", "[130, 40, 5, 5] -0.2 to 0.2"}, .reference = convolve},
    {"Conv2D", "{'dilations': [2, 3], 'padding': 'SAME'}", {"[?2, 6, 7, 6]", "[3, 2, 6, 5]"}, .reference = convolve},
    {"Conv2D", "{'dilations': 2, 'strides': [2, 3]}", {"[?2, 8, 9, 6]", "[2, 3, 6, 5]"}, .reference = convolve},
    {"Conv2D", "{'padding': 'SAME_LOWER', 'strides': [1, 2]}", {"[?2, 4, 6, 5]", "[2, 3, 5, 3]"}, .reference = convolve},
    {"Conv2D", "{'paddings': [[4, 0], [3, 5]]}", {"[?2, 2, 3, 6]", "[2, 3, 6, 3]"}, .reference = convolve},
    {"Conv2D", "{'paddings': [[1, 0], [0, 2]]}", {"[?2, 2, 3, 6]", "[1, 1, 6, 3]"}, .reference = convolve},
    {"Conv2D", "{'groups': 3, " ONE_AROUND "}", {"[?2, 4, 5, 24] -1 to 1", "[3, 3, 8, 21] -1 to 1"}, .reference = convolve},
    {"Conv2D", OIHW("'groups': 2, " ONE_AROUND), {"[?2, 4, 5, 14] -1 to 1", "[16, 7, 3, 3] -1 to 1"}, .reference = convolve},
    {"Conv2D", OIHW("'groups': 19, " ONE_AROUND), {"[?2, 5, 9, 19]", "[19, 1, 3, 3]"}, .reference = convolve},
    {"Conv2D", "{'groups': 5, " ONE_AROUND "}", {"[?2, 3, 4, 20]", "[3, 3, 4, 20]"}, .reference = convolve},
    {"Conv2D", "{'groups': 16, 'strides': 2, 'padding': 'SAME'}", {"[?2, 6, 17, 16]", "[5, 5, 1, 32]"}, .reference = convolve},
    {"Conv2D", OIHW("'groups': 7, 'strides': [3, 2], 'dilations': [2, 2], 'paddings': [[5, 1], [2, 30]]"),
     {"[?2, 6, 5, 21]", "[14, 3, 2, 11]"}, .reference = convolve},
    {"Conv2D", "{'groups': 2, 'dilations': [1, 5000], 'padding': 'SAME'}", {"[?1, 2, 3, 2]", "[1, 3, 1, 2]"}, .reference = convolve},
    {"Conv2D", "{" ONE_AROUND "}", {"[1, 0, 1, 1]", "[1, 3, 1, 1]"}, .outputs = {"[1, 2, 1, 1] = 0"}},
    {"Conv2D", "{'padding': 'SAME_LOWER'}", {"[1, 1, 3, 1] = 1, 2, 3", "[1, 2, 1, 1] = 10, 1"}, .outputs = {"[1, 1, 3, 1] = 1, 12, 23"}},
    {"Conv2D", "{'dilations': 2, 'paddings': [[0, 0], [3, 0]]}", {"[1, 1, 3, 1] = 1, 2, 3", "[1, 2, 1, 1] = 10, 1"},
     .outputs = {"[1, 1, 4, 1] = 0, 1, 2, 13"}},
    {"Conv2D", OIHW("'groups': 2"), {"[1, 1, 2, 2] = 1, 2, 3, 4", "[2, 1, 1, 2] = 10, 1, 1000, 100"}, .outputs = {"[1, 1, 1, 2] = 13, 2400"}},
    {"Conv2D", "{'groups': 2}", {"[2, 4, 4, 6]", "[3, 3, 6, 8]"}, .error = "a filter for one of 2 equal groups of the 6 channels"},
    {"Conv2D", "{'groups': 2}", {"[2, 4, 4, 6]", "[3, 3, 3, 7]"}, .error = "out channels make 2 equal groups"},
    {"Conv2D", "{'padding': 'SAME', " ONE_AROUND "}", {"[2, 4, 4, 1]", "[3, 3, 1, 8]"}, .error = "cannot be given with SAME"},
    {"Conv2D", "{'paddings': [[1, 1], [-1, 1]]}", {"[2, 4, 4, 1]", "[3, 3, 1, 8]"}, .error = "[[top, bottom], [left, right]]"},
    {"Conv2D", "{'dilations': 3, " ONE_AROUND "}", {"[2, 4, 4, 1]", "[3, 3, 1, 8]"}, .error = "hold the 7 by 7 window"},
    {"Conv2D", "{'dilations': 2000000000, 'padding': 'SAME'}", {"[2, 4, 4, 1]", "[3, 3, 1, 8]"}, .error = "reaches over at most"},

    {"Conv2DTranspose", NULL, {"[?2, 3, 4, 5]", "[2, 3, 6, 5]"}, .reference = convolve},
    {"Conv2DTranspose", OIHW("'strides': 2, 'output_padding': 1, " ONE_AROUND), {"[?2, 3, 4, 17] -1 to 1", "[17, 9, 3, 3] -1 to 1"},
     .reference = convolve},
    {"Conv2DTranspose", SAME_BY("[2, 3]"), {"[?2, 3, 2, 4]", "[3, 2, 3, 4]"}, .reference = convolve},
    {"Conv2DTranspose", "{'padding': 'SAME_LOWER', 'strides': 2}", {"[?2, 3, 2, 4]", "[3, 5, 3, 4]"}, .reference = convolve},
    {"Conv2DTranspose", "{'dilations': 3, 'output_padding': [2, 1]}", {"[?2, 3, 2, 4]", "[2, 2, 6, 4]"}, .reference = convolve},
    {"Conv2DTranspose", "{'output_padding': 1}", {"[?2, 3, 2, 4]", "[1, 1, 6, 4]"}, .reference = convolve},
    {"Conv2DTranspose", "{'strides': 2, 'paddings': [[4, 0], [1, 3]]}", {"[?2, 4, 4, 4]", "[2, 2, 6, 4]"}, .reference = convolve},
    {"Conv2DTranspose", OIHW("'groups': 6, 'strides': 2, " ONE_AROUND), {"[?2, 3, 8, 6]", "[6, 3, 4, 4]"}, .reference = convolve},
    {"Conv2DTranspose", "{'groups': 2, 'strides': 2}", {"[?2, 2, 3, 12]", "[2, 2, 7, 12]"}, .reference = convolve},
    {"Conv2DTranspose", SAME_BY("2"), {"[?0, 4, 4, 2]", "[3, 3, 2, 2]"}, .reference = convolve},
    {"Conv2DTranspose", "{'strides': [1, 2], 'output_padding': [0, 1], 'paddings': [[0, 0], [1, 0]]}",
     {"[1, 1, 2, 1] = 1, 10", "[1, 3, 1, 1] = 1, 2, 3"}, .outputs = {"[1, 1, 5, 1] = 2, 13, 20, 30, 0"}},
    {"Conv2DTranspose", SAME_BY("[1, 2]"), {"[1, 1, 2, 1] = 1, 10", "[1, 3, 1, 1] = 1, 2, 3"}, .outputs = {"[1, 1, 4, 1] = 1, 2, 13, 20"}},
    {"Conv2DTranspose", NULL, {"[?2, 4, 4, 3]", "[3, 3, 3, 8]"}, .error = "a filter for the 3 channels"},
    {"Conv2DTranspose", "{" ONE_AROUND "}", {"[2, 1, 4, 1]", "[2, 2, 1, 1]"}, .error = "leave a cell"},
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
    {op, "{'ksize': 3, 'strides': 2, " ONE_AROUND "}", {"[?2, 6, 7, 18]"}, .reference = pool}, \
    {op, "{'ksize': 3, 'strides': 2, 'paddings': [[2, 0], [1, 1]], 'ceil_mode': true}", {"[?2, 6, 6, 3]"}, .reference = pool}, \
    {op, "{'ksize': 2, 'strides': 1, 'padding': 'SAME_LOWER'}", {"[?2, 3, 4, 3]"}, .reference = pool}, \
    {op, "{'ksize': 3, 'ceil_mode': true}", {"[1, 2, 4, 1] = 1"}, .outputs = {"[1, 1, 2, 1] = 1"}}, \
    {op, "{'ksize': 2, 'ceil_mode': true, " ONE_AROUND "}", {"[1, 1, 3, 1] = 1"}, .outputs = {"[1, 1, 2, 1] = 1"}}, \
    {op, "{'ksize': [2, 1], " ONE_AROUND "}", {"[1, 4, 4, 3]"}, .error = "at most 0 on a side of the width"}, \
    {op, "{'ksize': 2, " ONE_AROUND "}", {"[1, 0, 4, 3]"}, .error = "images that have cells"}, \
    {op, NULL, {"[1, 4, 4, 3]"}, .error = "\"ksize\" is missing"}, \
    {op, "{'ksize': 2}", {"int32 [1, 4, 4, 3]"}, .error = "expected float32 images"}

const op_case op_pooling_cases[] = {
    POOLING_CASES("MaxPool"),
    {"MaxPool", "{'ksize': 2}", {"[1, 2, 2, 1] = 0, 3, 3, 3"}, .outputs = {"[1, 1, 1, 1] = 3"},
     .gradients = {"[1, 2, 2, 1] = 0, 1, 0, 0"}},
    {"MaxPool", "{'ksize': 3, 'strides': 1, 'padding': 'SAME'}", {"[1, 1, 3, 1] = -inf"},
     .outputs = {"[1, 1, 3, 1] = -inf"}, .gradients = {"[1, 1, 3, 1] = 2, 1, 0"}},
    {"MaxPool", "{'ksize': 2}", {"[1, 2, 2, 1] = 0, nan, 3, 1"}, .outputs = {"[1, 1, 1, 1] = nan"}},
    {"MaxPool", "{'ksize': [2, 3], 'strides': [1, 2], 'dilations': [3, 2], 'ceil_mode': true, " ONE_AROUND "}", {"[?2, 6, 8, 17]"},
     .reference = pool},
    {"MaxPool", "{'ksize': [1, 2], 'strides': 1, 'dilations': 2, 'paddings': [[0, 0], [2, 1]]}", {"[1, 1, 1, 1] = 5"},
     .outputs = {"[1, 1, 2, 1] = 5, -inf"}, .gradients = {"[1, 1, 1, 1] = 1"}},
    POOLING_CASES("AvgPool"),
    {"AvgPool", "{'ksize': 3, 'strides': 1, 'count_padding': true, " ONE_AROUND "}", {"[?2, 4, 5, 4]"}, .reference = pool},
    {"AvgPool", "{'ksize': [2, 3], 'count_padding': true, 'padding': 'SAME'}", {"[?2, 5, 4, 4]"}, .reference = pool},
    {"AvgPool", "{'ksize': [1, 3], 'strides': 2, 'count_padding': true, 'ceil_mode': true, 'paddings': [[0, 0], [1, 1]]}",
     {"[1, 1, 4, 1] = 6"}, .outputs = {"[1, 1, 3, 1] = 4, 6, 3"}},
    {"AvgPool", "{'ksize': 2, 'padding': 'SAME'}", {"[1, 1, 3, 1] = 1, 2, 6"}, .outputs = {"[1, 1, 2, 1] = 1.5, 6"}},
    {0},
};
// clang-format on
