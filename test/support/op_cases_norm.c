// Cases of GroupNorm, RmsNorm, LocalResponseNorm and Conv1D.
#include <math.h>

#include "base/memory.h"
#include "support/op_reference.h"

static int64_t channels_of(const op_array *x) {
    return x->spec.shape.dims[x->spec.shape.rank - 1];
}

static void group_norm(const op_reference_call *call, int64_t groups, double epsilon) {
    const op_array *x = call->inputs;
    int64_t channels = channels_of(x), each = dtf_shape_span(&x->spec.shape, 1, x->spec.shape.rank);
    int64_t width = channels / groups, members = each / groups;
    for (int64_t i = 0; i < x->count; i++) {
        const double *first = x->values + i / each * each + i % channels / width * width;
        double mean = 0, variance = 0;
        for (int64_t j = 0; j < members; j++)
            mean += first[j / width * channels + j % width] / (double)members;
        for (int64_t j = 0; j < members; j++)
            variance += pow(first[j / width * channels + j % width] - mean, 2) / (double)members;
        double scale = call->inputs[1].values[i % channels], offset = call->inputs[2].values[i % channels];
        call->outputs[0].values[i] = (x->values[i] - mean) / sqrt(variance + epsilon) * scale + offset;
    }
}

// Of the channels from `first` to `last`, in the row of element i.
static double sum_of_squares(const op_array *x, int64_t i, int64_t first, int64_t last) {
    int64_t channels = channels_of(x);
    double sum = 0;
    for (int64_t channel = DTF_MAX(first, 0); channel <= DTF_MIN(last, channels - 1); channel++)
        sum += pow(x->values[i - i % channels + channel], 2);
    return sum;
}

static void rms_norm(const op_reference_call *call, double epsilon) {
    const op_array *x = call->inputs;
    for (int64_t i = 0, n = channels_of(x); i < x->count; i++)
        call->outputs[0].values[i] =
            x->values[i] / sqrt(sum_of_squares(x, i, 0, n) / (double)n + epsilon) * call->inputs[1].values[i % n];
}

static void response_norm(const op_reference_call *call, int before, int after, double alpha, double beta,
                          double bias) {
    const op_array *x = call->inputs;
    for (int64_t i = 0, n = channels_of(x); i < x->count; i++) {
        double sum = sum_of_squares(x, i, i % n - before, i % n + after);
        call->outputs[0].values[i] = x->values[i] / pow(bias + alpha * sum / (before + 1 + after), beta);
    }
}

static void convolve(const op_reference_call *call, int stride, int dilation, int before, bool width_first) {
    const op_array *x = &call->inputs[0], *filter = &call->inputs[1], *y = call->outputs;
    int64_t width = filter->spec.shape.dims[width_first ? 0 : 2], inputs = filter->spec.shape.dims[1];
    int64_t outputs = channels_of(y) / (channels_of(x) / inputs);
    for (int64_t i = 0; i < y->count; i++) {
        int64_t at[DTF_MAX_RANK];
        op_coordinates(&y->spec.shape, i, at);
        for (int64_t n = 0; n < width * inputs; n++) {
            int64_t tap = n / inputs, input = n % inputs, cell = at[1] * stride + tap * dilation - before;
            const int64_t weight[] = {width_first ? tap : at[2], input, width_first ? at[2] : tap};
            if (cell >= 0 && cell < x->spec.shape.dims[1])
                y->values[i] += *op_element(filter, 3, weight) *
                                *op_element(x, 3, (const int64_t[]){at[0], cell, at[2] / outputs * inputs + input});
        }
    }
}

OP_REFERENCE_WITH(one_group, group_norm, 1, 1e-5)
OP_REFERENCE_WITH(three_groups, group_norm, 3, 0.1)
OP_REFERENCE_WITH(rms_by_default, rms_norm, 1e-6)
OP_REFERENCE_WITH(rms_by_half, rms_norm, 0.5)
OP_REFERENCE_WITH(response_of_3, response_norm, 1, 1, 1e-4, 0.75, 1)
OP_REFERENCE_WITH(response_of_4, response_norm, 1, 2, 0.5, 0.6, 2)
OP_REFERENCE_WITH(plain_conv, convolve, 1, 1, 0, true)
OP_REFERENCE_WITH(centred_conv, convolve, 1, 1, 1, true)
OP_REFERENCE_WITH(sparse_conv, convolve, 2, 3, 4, false)

// clang-format off
const op_case op_norm_cases[] = {
    {"GroupNorm", "{'groups': 1}", {"[?3, 6]", "[6]", "[6]"}, .reference = one_group},
    {"GroupNorm", "{'groups': 3, 'epsilon': 0.1}", {"[?2, ?3, ?2, 6]", "[6]", "[6]"}, .reference = three_groups},
    {"GroupNorm", "{'groups': 3, 'epsilon': 0.1}", {"[?2, ?5, 3]", "[3]", "[3]"}, .reference = three_groups},
    {"GroupNorm", "{'groups': 3, 'epsilon': 0.1}", {"[?0, 5, 6]", "[6]", "[6]"}, .reference = three_groups},
    {"GroupNorm", "{'groups': 1, 'epsilon': 0}", {"[?1, 2, 2] = 99999, 100001, 100001, 99999", "[2] = 1, 3", "[2] = 0"},
     .outputs = {"[1, 2, 2] = -1, 3, 1, -3"}},
    {"GroupNorm", "{'groups': 4}", {"[2, 6]", "[6]", "[6]"}, .error = "channels that make 4 equal groups"},
    {"GroupNorm", "{'groups': 3}", {"[2, 6]", "[3]", "[6]"}, .error = "expected float32 [6], found float32 [3]"},
    {"GroupNorm", "{'groups': 3}", {"[6]", "[6]", "[6]"}, .error = "expected at least 2 dimensions"},

    {"RmsNorm", NULL, {"[?3, ?2, 7]", "[7]"}, .reference = rms_by_default},
    {"RmsNorm", "{'epsilon': 0.5}", {"[7]", "[7]"}, .reference = rms_by_half},
    {"RmsNorm", NULL, {"[?1, 2] = 0", "[2] = 1"}, .outputs = {"[1, 2] = 0"}, .gradients = {"[1, 2] = 1000", "[2] = 0"}},
    {"RmsNorm", NULL, {"[3, 7]", "[1]"}, .error = "(RmsNorm): expected float32 [7], found float32 [1]"},

    {"LocalResponseNorm", "{'size': 3}", {"[?2, 5] -90 to 90"}, .reference = response_of_3},
    {"LocalResponseNorm", "{'size': 4, 'alpha': 0.5, 'beta': 0.6, 'bias': 2}", {"[?2, ?3, 2, 6]"},
     .reference = response_of_4},
    {"LocalResponseNorm", "{'size': 4, 'alpha': 0.5, 'beta': 0.6, 'bias': 2}", {"[?2, 3, 2]"},
     .reference = response_of_4},

    {"Conv1D", NULL, {"[?2, ?6, 3]", "[3, 3, 4]"}, .reference = plain_conv},
    {"Conv1D", "{'padding': 'SAME', 'groups': 3}", {"[?2, ?6, 3]", "[3, 1, 6]"}, .reference = centred_conv},
    {"Conv1D", "{'stride': 2, 'dilation': 3, 'paddings': [4, 1], 'groups': 2, 'filter_layout': 'OIW'}",
     {"[?2, ?7, 4]", "[6, 2, 3]"}, .reference = sparse_conv},
    {"Conv1D", "{'stride': 2, 'paddings': [1, 2]}", {"[?1, 3, 1] = 1, 2, 3", "[2, 1, 1] = 10, 1"},
     .outputs = {"[1, 3, 1] = 1, 23, 0"}},
    {"Conv1D", NULL, {"[2, 2, 3]", "[3, 3, 4]"}, .error = "a length that holds the window of 3"},
    {"Conv1D", NULL, {"[2, 6, 3]", "[3, 2, 4]"}, .error = "a filter for the channels of [2, 6, 3]"},
    {"Conv1D", NULL, {"[2, 6, 3]", "[3, 3]"}, .error = "a float32 filter of shape [width, in channels, out channels]"},
    {"Conv1D", "{'paddings': 1}", {"[2, 6, 3]", "[3, 3, 4]"}, .error = "\"paddings\": expected 2 integers"},
    {0},
};
// clang-format on
