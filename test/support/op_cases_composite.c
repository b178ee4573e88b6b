// Cases of the ops that are made of others. Their references do not use those parts.
#include <math.h>
#include <string.h>

#include "ops/reduce.h"
#include "support/op_case.h"

static void softplus(const op_reference_call *call) {
    for (int64_t i = 0; i < call->inputs[0].count; i++)
        call->outputs[0].values[i] = log1p(exp(call->inputs[0].values[i]));
}

static void silu(const op_reference_call *call) {
    for (int64_t i = 0; i < call->inputs[0].count; i++)
        call->outputs[0].values[i] = call->inputs[0].values[i] / (1 + exp(-call->inputs[0].values[i]));
}

static void leaky_by_default(const op_reference_call *call) {
    for (int64_t i = 0; i < call->inputs[0].count; i++)
        call->outputs[0].values[i] = fmax(call->inputs[0].values[i], 0.2 * call->inputs[0].values[i]);
}

// Zeros, with a length of 1 on each axis that is reduced.
static op_array reduced_zeros(const op_reference_call *call) {
    const dtf_ints *axes = &((const dtf_reduce_params *)call->params)->axis;
    dtf_spec spec = call->inputs[0].spec;
    for (int i = 0; i < (axes->given ? axes->count : spec.shape.rank); i++)
        spec.shape.dims[axes->given ? (axes->values[i] + spec.shape.rank) % spec.shape.rank : i] = 1;
    return op_array_new(&spec);
}

// The element of `reduced` that element `index` of x goes into.
static double *target_of(const op_array *x, int64_t index, const op_array *reduced) {
    int64_t at[DTF_MAX_RANK];
    op_coordinates(&x->spec.shape, index, at);
    return op_element(reduced, x->spec.shape.rank, at);
}

static void give(const op_reference_call *call, op_array result) {
    memcpy(call->outputs[0].values, result.values, (size_t)result.count * sizeof(double));
    free(result.values);
}

static void minimum(const op_reference_call *call) {
    const op_array *x = call->inputs;
    op_array least = reduced_zeros(call);
    for (int64_t i = 0; i < least.count; i++)
        least.values[i] = INFINITY;
    for (int64_t i = 0; i < x->count; i++)
        *target_of(x, i, &least) = fmin(*target_of(x, i, &least), x->values[i]);
    give(call, least);
}

static void variance(const op_reference_call *call) {
    const op_array *x = call->inputs;
    op_array mean = reduced_zeros(call), spread = reduced_zeros(call);
    double share = (double)mean.count / (double)x->count;
    for (int64_t i = 0; i < x->count; i++)
        *target_of(x, i, &mean) += share * x->values[i];
    for (int64_t i = 0; i < x->count; i++)
        *target_of(x, i, &spread) += share * pow(x->values[i] - *target_of(x, i, &mean), 2);
    free(mean.values);
    give(call, spread);
}

static void log_sum_exp(const op_reference_call *call) {
    const op_array *x = call->inputs;
    op_array sums = reduced_zeros(call);
    for (int64_t i = 0; i < x->count; i++)
        *target_of(x, i, &sums) += exp(x->values[i]);
    for (int64_t i = 0; i < sums.count; i++)
        sums.values[i] = log(sums.values[i]);
    give(call, sums);
}

// The share of pairs of a positive and a negative in which the positive scores higher. A tie counts half.
static void area_under_curve(const op_reference_call *call) {
    const double *scores = call->inputs[0].values, *labels = call->inputs[1].values;
    double pairs = 0, won = 0;
    for (int64_t i = 0; i < call->inputs[0].count; i++) {
        for (int64_t j = 0; labels[i] != 0 && j < call->inputs[0].count; j++) {
            pairs += labels[j] == 0;
            won += labels[j] == 0 ? ((scores[i] > scores[j]) + (scores[i] >= scores[j])) / 2.0 : 0;
        }
    }
    call->outputs[0].values[0] = won / pairs;
}

// clang-format off
#define OVER_AXES(op, function) \
    {op, NULL, {"[?5, 7]"}, .reference = (function)}, \
    {op, "{'axis': 0}", {"[?5, 7]"}, .reference = (function)}, \
    {op, "{'axis': -1, 'keepdims': true}", {"[?5, 7]"}, .reference = (function)}, \
    {op, "{'axis': [0, 2]}", {"[?4, 3, 5]"}, .reference = (function)}

const op_case op_composite_cases[] = {
    {"Softplus", NULL, {"[?5, 37] -9 to 9"}, .reference = softplus},
    {"Softplus", NULL, {"[3] = -1000, 0, 1000"}, .outputs = {"[3] = 0, 0.693147, 1000"}, .gradients = {"[3] = 0, 0.5, 1"}},
    {"Softplus", NULL, {"int32 [2]"}, .error = "(Softplus): expected float32, found int32 from \"x0\""},

    {"Silu", NULL, {"[?5, 37] -9 to 9"}, .reference = silu},
    {"Silu", NULL, {"[3] = -1000, 0, 1000"}, .outputs = {"[3] = 0, 0, 1000"}, .gradients = {"[3] = 0, 0.5, 1"}},

    {"LeakyRelu", NULL, {"[?5, 37]"}, .reference = leaky_by_default},
    {"LeakyRelu", "{'alpha': 3}", {"[?3] = -2, 0, 2"}, .outputs = {"[3] = -6, 0, 2"}, .gradients = {"[3] = 3, 3, 1"}},
    {"LeakyRelu", "{'alfa': 3}", {"[3]"}, .error = "\"alfa\""},

    OVER_AXES("Min", minimum),
    {"Min", "{'axis': 1}", {"[?2, 3] = 4, 1, 1, 0, 2, 3"}, .outputs = {"[2] = 1, 0"},
     .gradients = {"[2, 3] = 0, 0.5, 0.5, 1, 0, 0"}},
    {"Min", "{'axis': 0}", {"[?0, 3]"}, .outputs = {"[3] = inf"}},
    {"Min", NULL, {"int32 [3] = 5, -2147483648, 2147483647"}, .outputs = {"int32 [] = -2147483648"}},
    {"Min", "{'axis': 1}", {"uint8 [?2, 2] = 0, 255, 254, 255"}, .outputs = {"uint8 [2] = 0, 254"}},
    {"Min", "{'axis': 0}", {"int64 [?9, 4] -99 to 99"}, .reference = minimum},
    {"Min", "{'axis': 2}", {"[?4, 3]"}, .error = "(Min): there is no axis 2 in [?, 3]"},

    {"ArgMin", NULL, {"[?3, 3] = 2, 1, 1, 3, nan, 0, inf, inf, inf"}, .outputs = {"int64 [3] = 1, 1, 0"}},
    {"ArgMin", "{'axis': 0}", {"int32 [?2, 2] = 5, -2147483648, -7, 0"}, .outputs = {"int64 [2] = 1, 0"}},
    {"ArgMin", NULL, {"uint8 [3] = 255, 1, 0"}, .outputs = {"int64 [] = 2"}},
    {"ArgMin", NULL, {"[2, 0]"}, .error = "is empty, so it has no minimum"},

    OVER_AXES("LogSumExp", log_sum_exp),
    {"LogSumExp", "{'axis': 1}", {"[?2, 3] = 1000, 1000, -inf, -1000, -2000, -inf"}, .outputs = {"[2] = 1000.693147, -1000"},
     .gradients = {"[2, 3] = 0.5, 0.5, 0, 1, 0, 0"}},
    {"LogSumExp", "{'axis': 1}", {"[?3, 2] = -inf, -inf, inf, 1, nan, 1"}, .outputs = {"[3] = -inf, inf, nan"}},
    {"LogSumExp", "{'axis': 0}", {"[?0, 3]"}, .outputs = {"[3] = -inf"}},

    OVER_AXES("Variance", variance),
    {"Variance", NULL, {"[4] = 10000, 10001, 10002, 10003"}, .outputs = {"[] = 1.25"},
     .gradients = {"[4] = -0.75, -0.25, 0.25, 0.75"}},

    {"AUC", NULL, {"[?300] -5 to 5", "int32 [?300] 0 to 1"}, .reference = area_under_curve, .constant_inputs = 1},
    {"AUC", NULL, {"[?300] 0 to 1e-20", "bool [?300]"}, .reference = area_under_curve, .constant_inputs = 1},
    {"AUC", NULL, {"[?4] = 1, 2, 2, 3", "int32 [?4] = 0, 0, 1, 1"}, .outputs = {"[] = 0.875"}, .gradients = {"[4] = 0"}},
    {0},
};
// clang-format on
