// Cases of normalization and the random ops.
#include <math.h>
#include <string.h>

#include "base/map.h"
#include "ops/norm.h"
#include "ops/random.h"
#include "support/op_case.h"

// Of `n` values, `stride` apart.
static void moments(const double *x, int64_t n, int64_t stride, double *mean, double *variance) {
    *mean = *variance = 0;
    for (int64_t i = 0; i < n; i++)
        *mean += x[i * stride] / (double)n;
    for (int64_t i = 0; i < n; i++)
        *variance += (x[i * stride] - *mean) * (x[i * stride] - *mean) / (double)n;
}

static void normalize(const op_reference_call *call, int64_t i, double mean, double variance) {
    const op_array *in = call->inputs;
    double normal = (in[0].values[i] - mean) / sqrt(variance + ((const dtf_norm_params *)call->params)->epsilon);
    call->outputs[0].values[i] = normal * in[1].values[i % in[1].count] + in[2].values[i % in[1].count];
}

static void layer_norm(const op_reference_call *call) {
    double mean = 0, variance = 0;
    for (int64_t i = 0, width = call->inputs[1].count; i < call->inputs[0].count; i++) {
        if (i % width == 0)
            moments(call->inputs[0].values + i, width, 1, &mean, &variance);
        normalize(call, i, mean, variance);
    }
}

static void batch_norm(const op_reference_call *call) {
    const dtf_norm_params *params = call->params;
    const op_array *in = call->inputs, *out = call->outputs;
    for (int64_t c = 0, channels = in[1].count; c < channels; c++) {
        int64_t n = in[0].count / channels;
        double mean = in[3].values[c], variance = in[4].values[c];
        if (params->_training && n > 0) {
            moments(in[0].values + c, n, channels, &mean, &variance);
            double unbiased = n > 1 ? variance * (double)n / (double)(n - 1) : 0;
            out[DTF_BATCH_NORM_MEAN_INCREMENT].values[c] = (1 - params->momentum) * (mean - in[3].values[c]);
            out[DTF_BATCH_NORM_VARIANCE_INCREMENT].values[c] = (1 - params->momentum) * (unbiased - in[4].values[c]);
        }
        out[DTF_BATCH_NORM_MEAN].values[c] = mean;
        out[DTF_BATCH_NORM_INVERSE_STDDEV].values[c] = 1 / sqrt(variance + params->epsilon);
        for (int64_t i = c; i < in[0].count; i += channels)
            normalize(call, i, mean, variance);
    }
}

// The place in the whole batch of a slice's element.
static int64_t element_in_batch(const dtf_random_params *params, const dtf_shape *shape, const int64_t *at) {
    int64_t element = 0;
    for (int axis = 0; axis < shape->rank; axis++)
        element = params->_total && axis == params->_axis ? element * params->_total + params->_first + at[axis]
                                                          : element * shape->dims[axis] + at[axis];
    return element;
}

// Every back end must draw the same numbers, so these use the real generator.
static void draw(const op_reference_call *call) {
    const dtf_random_params *params = call->params;
    uint64_t key = dtf_random_step_key((uint64_t)params->_key, OP_CASE_STEP);
    const dtf_shape *shape = &call->inputs[0].spec.shape;
    for (int64_t i = 0, at[DTF_MAX_RANK] = {0}; i < call->outputs[0].count; i++) {
        op_coordinates(&call->outputs[0].spec.shape, i, at);
        int64_t example = params->_first + at[0];
        double factor = 1;
        if (strcmp(call->op, "RandomCrop") == 0) {
            for (int axis = 0; axis < 2; axis++)
                at[1 + axis] += dtf_crop_start(params->_training, key, example, axis,
                                               shape->dims[1 + axis] - params->size.values[axis]);
        } else if (strcmp(call->op, "RandomFlip") == 0) {
            at[2] = params->_training && dtf_random_flips(key, example) ? shape->dims[2] - 1 - at[2] : at[2];
        } else if (params->_training) {
            int64_t element = element_in_batch(params, shape, at);
            factor = dtf_dropout_keeps(key, element, (float)params->rate) / (1 - params->rate);
        }
        call->outputs[0].values[i] = factor * *op_element(&call->inputs[0], shape->rank, at);
    }
}

static void uniform(const op_reference_call *call) {
    const dtf_random_params *params = call->params;
    uint64_t key = dtf_random_step_key((uint64_t)params->_key, OP_CASE_STEP);
    const op_array *out = call->outputs;
    for (int64_t i = 0, at[DTF_MAX_RANK] = {0}; i < out->count; i++) {
        op_coordinates(&out->spec.shape, i, at);
        out->values[i] = dtf_random_unit(key, element_in_batch(params, &out->spec.shape, at));
    }
}

// A composite's random parts take the keys that follow the hash of its name.
static void normal_draws(const op_reference_call *call) {
    uint64_t name = dtf_hash_bytes("y", 1);
    for (int64_t i = 0; i < call->outputs[0].count; i++) {
        double u = dtf_random_unit(dtf_random_step_key(name + 1, OP_CASE_STEP), i);
        double v = dtf_random_unit(dtf_random_step_key(name + 2, OP_CASE_STEP), i);
        call->outputs[0].values[i] = sqrt(-2 * log(1 - u)) * cos(2 * M_PI * v);
    }
}

#define TRAINING "'_training': true, '_key': -12345"
#define SLICE TRAINING ", '_first': 3, '_total': 20"

#define BATCH_NORM(attrs, x, channels, ...) \
    { \
        "BatchNorm", attrs, {x, channels, channels, channels, (channels " 0.5 to 2")}, \
            .reference = batch_norm, .constant_inputs = 3 << 3, .check_hidden = true, __VA_ARGS__ \
    }

// clang-format off
const op_case op_layer_cases[] = {
    {"LayerNorm", NULL, {"[?3, 5]", "[5]", "[5]"}, .reference = layer_norm},
    {"LayerNorm", "{'epsilon': 0.1}", {"[?2, 3, 37]", "[37]", "[37]"}, .reference = layer_norm},
    {"LayerNorm", NULL, {"[1]", "[1]", "[1]"}, .reference = layer_norm},
    {"LayerNorm", NULL, {"[?1001, 64]", "[64]", "[64]"}, .reference = layer_norm},
    {"LayerNorm", NULL, {"[?2, 64] 999 to 1001", "[64]", "[64]"}, .reference = layer_norm, .tolerance = 1e-3},
    {"LayerNorm", NULL, {"[?0, 5]", "[5]", "[5]"}, .reference = layer_norm},
    {"LayerNorm", NULL, {"[?3, 0]", "[0]", "[0]"}, .reference = layer_norm},
    {"LayerNorm", NULL, {"[2] = 0, 0.2", "[2] = 1", "[2] = 0"}, .outputs = {"[2] = -0.9534626, 0.9534626"}},
    {"LayerNorm", NULL, {"[3, 5]", "[3]", "[5]"}, .error = "expected float32 [5], found float32 [3] from \"x1\""},

    BATCH_NORM("{'_training': true}", "[?6, 5]", "[5]"),
    BATCH_NORM("{'_training': true, 'momentum': 0.5, 'epsilon': 0.1}", "[?3, 4, 5, 3]", "[3]"),
    BATCH_NORM("{'_training': true}", "[?9, 130]", "[130]"),
    BATCH_NORM("{'_training': true}", "[?33, 19, 19, 17]", "[17]"),
    BATCH_NORM("{'_training': true}", "[?500, 2] 999 to 1001", "[2]", .tolerance = 1e-3),
    BATCH_NORM("{'_training': true}", "[?1, 5]", "[5]"),
    BATCH_NORM("{'_training': true}", "[?0, 5]", "[5]"),
    BATCH_NORM("{'_training': true}", "[?2, 0]", "[0]"),
    BATCH_NORM(NULL, "[?3, 4, 5, 3]", "[3]"),
    {"BatchNorm", "{'_training': true}", {"[2, 1] = 0, 4", "[1] = 1", "[1] = 0", "[1] = 1", "[1] = 3"},
     .outputs = {"[2, 1] = -0.999875, 0.999875", "[1] = 0.01", "[1] = 0.05"}, .check_hidden = true},
    {"BatchNorm", NULL, {"[3, 5]", "[5]", "[5]", "[5]", "[]"}, .error = "found float32 [] from \"x4\""},

    {"Dropout", "{'rate': 0.4}", {"[?3, 7]"}, .reference = draw},
    {"Dropout", "{'rate': 0.4, " TRAINING "}", {"[?3, 37]"}, .reference = draw},
    {"Dropout", "{'rate': 0.1, " SLICE ", '_axis': 1}", {"[3, ?5, 7]"}, .reference = draw},
    {"Dropout", "{'rate': 0.5, " SLICE "}", {"[?11, 5003]"}, .reference = draw},
    {"Dropout", "{'rate': 0.5, " TRAINING "}", {"[]"}, .reference = draw},
    {"Dropout", "{'rate': 0.5, " SLICE "}", {"[?0, 3]"}, .reference = draw},
    {"Dropout", "{'rate': 0, " TRAINING "}", {"[999] = 3"}, .outputs = {"[999] = 3"}},
    {"Dropout", "{'rate': 1}", {"[3]"}, .error = "at least 0 and under 1, found 1"},

    {"RandomUniform", "{'_key': 5}", {"[?3, 37]"}, .reference = uniform},
    {"RandomUniform", "{" SLICE ", '_axis': 1}", {"int64 [3, ?5, 7]"}, .reference = uniform},
    {"RandomUniform", "{" SLICE "}", {"bool [?11, 5003]"}, .reference = uniform},
    {"RandomUniform", "{'_key': 5}", {"[]"}, .reference = uniform},
    {"RandomUniform", "{" SLICE "}", {"[?0, 3]"}, .reference = uniform},
    {"RandomNormal", NULL, {"bool [?3, 37]"}, .reference = normal_draws},

    {"RandomCrop", "{'size': [2, 3], " SLICE "}", {"[?5, 4, 6, 3]"}, .reference = draw},
    {"RandomCrop", "{'size': [28, 28], " TRAINING "}", {"uint8 [?50, 32, 32, 3] 0 to 255"}, .reference = draw},
    {"RandomCrop", "{'size': [1, 2]}", {"[?2, 4, 5, 1]"}, .reference = draw},
    {"RandomCrop", "{'size': [1, 2]}", {"[?0, 4, 5, 1]"}, .reference = draw},
    {"RandomCrop", "{'size': [1, 2]}", {"[1, 1, 5, 1] = 0, 1, 2, 3, 4"}, .outputs = {"[1, 1, 2, 1] = 1, 2"}},
    {"RandomCrop", "{'size': [5, 2]}", {"[1, 4, 5, 1]"}, .error = "images of at least 5 by 2"},
    {"RandomFlip", "{" SLICE "}", {"[?8, 2, 5, 3]"}, .reference = draw},
    {"RandomFlip", "{" TRAINING "}", {"[?8, 3, 4, 1]"}, .reference = draw},
    {"RandomFlip", "{" TRAINING "}", {"uint8 [?8, 3, 4, 2] 0 to 255"}, .reference = draw},
    {"RandomFlip", NULL, {"[?8, 2, 5, 3]"}, .reference = draw},
    {"RandomFlip", NULL, {"[8, 25]"}, .error = "images of shape [batch, height, width, channels]"},
    {0},
};
// clang-format on
