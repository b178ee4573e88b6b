// Cases of the ops that work along one axis, and of Prod.
#include <math.h>
#include <string.h>

#include "ops/index.h"
#include "ops/reduce.h"
#include "support/op_case.h"

// The element of `x` that index number `i` names.
static double *indexed(const op_reference_call *call, const op_array *x, int64_t i) {
    int rank = x->spec.shape.rank, axis = (int)(((const dtf_along_params *)call->params)->axis + rank) % rank;
    int64_t at[DTF_MAX_RANK], length = x->spec.shape.dims[axis];
    op_coordinates(&call->inputs[1].spec.shape, i, at);
    at[axis] = ((int64_t)call->inputs[1].values[i] + length) % length;
    return op_element(x, rank, at);
}

static void take(const op_reference_call *call) {
    for (int64_t i = 0; i < call->outputs[0].count; i++)
        call->outputs[0].values[i] = *indexed(call, call->inputs, i);
}

static void scatter(const op_reference_call *call) {
    memcpy(call->outputs[0].values, call->inputs[0].values, (size_t)call->inputs[0].count * sizeof(double));
    for (int64_t i = 0; i < call->inputs[2].count; i++) {
        double *y = indexed(call, call->outputs, i), update = call->inputs[2].values[i];
        const double results[] = {update, *y + update, *y * update, fmax(*y, update), fmin(*y, update)};
        *y = results[((const dtf_along_params *)call->params)->reduction];
    }
}

static void cumsum(const op_reference_call *call) {
    const dtf_cumsum_params *params = call->params;
    const op_array *x = call->inputs;
    const dtf_shape *shape = &x->spec.shape;
    int axis = (int)(params->axis + shape->rank) % shape->rank;
    int64_t inner = dtf_shape_span(shape, axis + 1, shape->rank), back = params->reverse ? inner : -inner;
    double *y = call->outputs[0].values;
    for (int64_t turn = 0; turn < x->count; turn++) {
        int64_t i = params->reverse ? x->count - 1 - turn : turn;
        bool first = turn / inner % shape->dims[axis] == 0;
        y[i] = params->exclusive ? (first ? 0 : y[i + back] + x->values[i + back])
                                 : (first ? 0 : y[i + back]) + x->values[i];
    }
}

static void prod(const op_reference_call *call) {
    const op_array *x = call->inputs;
    op_array out = call->outputs[0];
    out.spec.shape = dtf_reduce_kept_shape(call->params, &x->spec.shape);
    for (int64_t i = 0; i < out.count; i++)
        out.values[i] = 1;
    for (int64_t i = 0, at[DTF_MAX_RANK]; i < x->count; i++) {
        op_coordinates(&x->spec.shape, i, at);
        *op_element(&out, x->spec.shape.rank, at) *= x->values[i];
    }
}

// An element's place is the number of those that beat it.
static void top_k(const op_reference_call *call) {
    const dtf_top_k_params *params = call->params;
    const op_array *x = call->inputs;
    int64_t length = x->spec.shape.dims[x->spec.shape.rank - 1];
    for (int64_t i = 0; i < x->count; i++) {
        int64_t row = i / length, place = 0;
        for (int64_t j = row * length; j < (row + 1) * length && place < params->k; j++)
            place += x->values[j] == x->values[i] ? j < i : (x->values[j] < x->values[i]) == params->smallest;
        if (place < params->k) {
            call->outputs[0].values[row * params->k + place] = x->values[i];
            call->outputs[1].values[row * params->k + place] = (double)(i % length);
        }
    }
}

// clang-format off
#define ALONG(axis, reduction) "{'axis': " #axis ", 'reduction': '" #reduction "'}"

#define SCATTERS(reduction) \
    {"ScatterAlong", ALONG(1, reduction), {"[?3, 4]", "int64 [?3, 6] -4 to 3", "[?3, 6]"}, .reference = scatter}, \
    {"ScatterAlong", ALONG(-2, reduction), {"[3, 4, 5]", "int32 [2, ?5, 3] -4 to 3", "[2, ?5, 3]"}, \
     .reference = scatter}, \
    {"ScatterAlong", ALONG(0, reduction), {"[900]", "int32 [?1100] -900 to 899", "[?1100]"}, .reference = scatter}, \
    {"ScatterAlong", ALONG(0, reduction), {"[4, 2]", "int64 [?0, 2]", "[?0, 2]"}, .reference = scatter}, \
    {"ScatterAlong", ALONG(0, reduction), {"int32 [4, 3] -9 to 9", "uint8 [?5, 3] 0 to 3", "int32 [?5, 3] -9 to 9"}, \
     .reference = scatter}, \
    {"ScatterAlong", ALONG(0, reduction), {"int64 [4] -9 to 9", "int64 [?5] 0 to 3", "int64 [?5] -9 to 9"}, \
     .reference = scatter}, \
    {"ScatterAlong", ALONG(0, reduction), {"uint8 [4] 0 to 3", "int64 [?4] 0 to 3", "uint8 [?4] 0 to 3"}, \
     .reference = scatter}

#define CUMSUMS(how) \
    {"CumSum", "{'axis': 0" how "}", {"[?5, 19]"}, .reference = cumsum}, \
    {"CumSum", "{'axis': -1" how "}", {"[?3, 700]"}, .reference = cumsum}, \
    {"CumSum", "{'axis': 1" how "}", {"int32 [?2, 150, 3] -99 to 99"}, .reference = cumsum}

const op_case op_index_cases[] = {
    {"TakeAlong", "{'axis': 1}", {"[?3, 4]", "int64 [?3, 6] -4 to 3"}, .reference = take},
    {"TakeAlong", "{'axis': 0}", {"[4, 70]", "int32 [?2, 70] -4 to 3"}, .reference = take},
    {"TakeAlong", "{'axis': -3}", {"[3, 3, 4, 3, 5]", "int64 [?2, 2, 5, 3, 3] -4 to 3"}, .reference = take},
    {"TakeAlong", "{'axis': 1}", {"[?3, 4, 2, 3]", "int64 [?3, 2, 1, 2] -4 to 3"}, .reference = take},
    {"TakeAlong", "{'axis': 0}", {"[90, 20]", "int64 [?2100, 20] -90 to 89"}, .reference = take, .tolerance = 1e-4},
    {"TakeAlong", "{'axis': 1}", {"[?0, 4]", "int64 [?0, 2]"}, .reference = take},
    {"TakeAlong", "{'axis': 0}", {"int32 [5] -99 to 99", "uint8 [?9] 0 to 4"}, .reference = take},
    {"TakeAlong", "{'axis': 0}", {"int64 [5] -1e12 to 1e12", "int64 [?9] -5 to 4"}, .reference = take},
    {"TakeAlong", "{'axis': 0}", {"bool [5] = 1, 0, 0, 1, 0", "int64 [?9] -5 to 4"}, .reference = take},
    {"TakeAlong", "{'axis': 0}", {"[5]", "int64 [2] = 1, 5"}, .error = "index 5 is out of range: the axis has 5"},
    {"TakeAlong", "{'axis': 0}", {"[5]", "int32 [2] = -6, 1"}, .error = "index -6 is out of range"},
    {"TakeAlong", "{'axis': 0}", {"[0]", "int32 [1] = 0"}, .error = "index 0 is out of range: the axis has 0"},
    {"TakeAlong", "{'axis': 0}", {"[5]", "[2]"}, .error = "the indices: expected int32, int64 or uint8"},
    {"TakeAlong", "{'axis': 0}", {"[5, 2]", "int64 [2]"}, .error = "need as many axes as [5, 2]"},
    {"TakeAlong", "{'axis': 0}", {"[5, 2]", "int64 [2, 3]"}, .error = "on axis 1, the indices [2, 3]"},
    {"TakeAlong", "{'axis': 2}", {"[5, 2]", "int64 [2, 2]"}, .error = "there is no axis 2"},

    SCATTERS(none), SCATTERS(add), SCATTERS(mul), SCATTERS(max), SCATTERS(min),
    {"ScatterAlong", ALONG(1, add), {"[?40, 30, 70]", "int32 [?40, 9, 70] 0 to 29", "[?40, 9, 70]"}, .reference = scatter},
    {"ScatterAlong", "{'axis': 0}", {"bool [4] = 1, 0", "int64 [3] = 0, 3, 3", "bool [3] = 0, 0, 1"},
     .outputs = {"bool [4] = 0, 0, 1, 1"}},
    {"ScatterAlong", ALONG(0, add), {"[1] = 0", "int64 [3] = 0", "[3] = 1e8, -1e8, 1"}, .outputs = {"[1] = 1"}},
    {"ScatterAlong", ALONG(0, mul), {"[3] = 2, 3, 0", "int64 [6] = 0, 0, 1, 1, 1, 2", "[6] = 0, 5, 0, 0, 7, 4"},
     .reference = scatter},
    {"ScatterAlong", ALONG(0, max), {"[2] = 3, 1", "int64 [4] = 0, 1, 1, 1", "[4] = 3, 2, 2, 0"},
     .outputs = {"[2] = 3, 2"}, .gradients = {"[2] = 0.5, 0", NULL, "[4] = 0.5, 0.5, 0.5, 0"}},
    {"ScatterAlong", ALONG(0, max), {"[2] = nan, 1", "int64 [3] = 0, 1, 1", "[3] = 3, nan, 2"}, .outputs = {"[2] = nan"}},
    {"ScatterAlong", ALONG(0, min), {"[2] = nan, 1", "int64 [3] = 0, 1, 1", "[3] = 3, nan, 0"}, .outputs = {"[2] = nan"}},
    {"ScatterAlong", ALONG(0, none), {"[2] = nan, 1", "int64 [1] = 0", "[1] = 3"}, .outputs = {"[2] = 3, 1"}},
    {"ScatterAlong", "{'axis': 0}", {"[5]", "int64 [1] = 7", "[1]"}, .error = "index 7 is out of range"},
    {"ScatterAlong", "{'axis': 0}", {"[5]", "int64 [2000] = -6", "[2000]"}, .error = "index -6 is out of range"},
    {"ScatterAlong", "{'axis': 0}", {"[0]", "int64 [2000] = 0", "[2000]"}, .error = "index 0 is out of range"},
    {"ScatterAlong", "{'axis': 0}", {"[5]", "int64 [1] = 0", "[2]"}, .error = "the updates: expected float32 [1]"},
    {"ScatterAlong", ALONG(0, add), {"bool [5]", "int64 [1] = 0", "bool [1]"}, .error = "found bool"},

    CUMSUMS(""), CUMSUMS(", 'exclusive': true"), CUMSUMS(", 'reverse': true"),
    CUMSUMS(", 'exclusive': true, 'reverse': true"),
    {"CumSum", "{'axis': 1}", {"[?2, 130, 300]"}, .reference = cumsum},
    {"CumSum", "{'axis': 0}", {"[?0, 3]"}, .reference = cumsum},
    {"CumSum", "{'axis': 0}", {"int64 [?9] -1e12 to 1e12"}, .reference = cumsum},
    {"CumSum", "{'axis': 0}", {"uint8 [3] = 200"}, .outputs = {"uint8 [3] = 200, 144, 88"}},
    {"CumSum", "{'axis': 0}", {"[3] = 1e8, 1, -1e8"}, .outputs = {"[3] = 1e8, 1e8, 1"}},
    {"CumSum", "{'axis': 0, 'exclusive': true}", {"[3] = 1, inf, 2"}, .outputs = {"[3] = 0, 1, inf"}},
    {"CumSum", "{'axis': 0}", {"[]"}, .error = "there is no axis 0"},
    {"CumSum", "{'axis': 0}", {"bool [2]"}, .error = "found bool"},

    {"Prod", NULL, {"[?2, 3]"}, .reference = prod},
    {"Prod", NULL, {"[]"}, .reference = prod},
    {"Prod", "{'axis': -1, 'keepdims': true}", {"[?5, 37] 0.5 to 1.5"}, .reference = prod},
    {"Prod", "{'axis': [2, 0]}", {"[?3, 4, 2]"}, .reference = prod},
    {"Prod", "{'axis': 0}", {"[?300, 7] 0.95 to 1.05"}, .reference = prod},
    {"Prod", "{'axis': 1}", {"[?2, 9000] 0.99 to 1.01"}, .reference = prod, .tolerance = 1e-4},
    {"Prod", "{'axis': 1}", {"[?3, 3] = 2, 0, 3, 0, 5, 0, -1, 2, 4"}, .reference = prod},
    {"Prod", "{'axis': 0}", {"[?0, 3]"}, .reference = prod},
    {"Prod", "{'axis': 1}", {"int32 [?3, 5] -9 to 9"}, .reference = prod},
    {"Prod", "{'axis': 0}", {"int64 [?20, 3] = -3, 2, 1, 5"}, .reference = prod},
    {"Prod", NULL, {"uint8 [2] = 20"}, .outputs = {"uint8 [] = 144"}},
    {"Prod", "{'axis': [0, -2]}", {"[2, 2]"}, .error = "names axis 0 twice"},

    {"TopK", "{'k': 3}", {"[?4, 7]"}, .reference = top_k},
    {"TopK", "{'k': 13, 'smallest': true}", {"[?2, 2, 13]"}, .reference = top_k},
    {"TopK", "{'k': 1}", {"[?3, 1]"}, .reference = top_k},
    {"TopK", "{'k': 5}", {"[?60, 601]"}, .reference = top_k},
    {"TopK", "{'k': 0}", {"[?3, 4]"}, .reference = top_k},
    {"TopK", "{'k': 2}", {"[?0, 4]"}, .reference = top_k},
    {"TopK", "{'k': 20}", {"int32 [?3, 45] -3 to 3"}, .reference = top_k},
    {"TopK", "{'k': 6, 'smallest': true}", {"int64 [?3, 45] -3 to 3"}, .reference = top_k},
    {"TopK", "{'k': 4}", {"uint8 [45] 0 to 255"}, .reference = top_k},
    {"TopK", "{'k': 5}", {"[6] = -0, inf, 0, nan, -inf, -1"},
     .outputs = {"[5] = nan, inf, 0, 0, -1", "int64 [5] = 3, 1, 0, 2, 5"}},
    {"TopK", "{'k': 2, 'smallest': true}", {"[3] = nan, inf, 1"}, .outputs = {"[2] = 1, inf", "int64 [2] = 2, 1"}},
    {"TopK", "{'k': 5}", {"[2, 4]"}, .error = "\"k\" is 5, more than the last axis of [2, 4]"},
    {"TopK", "{'k': 1}", {"[]"}, .error = "expected at least 1 dimension"},
    {0},
};
// clang-format on
