// Cases of CrossEntropy and NegativeLogLikelihood. Those that ignore a label ignore -1.
#include <math.h>
#include <string.h>

#include "support/op_reference.h"

typedef enum { MEAN, SUM, EACH } reduction;

static void class_loss(const op_reference_call *call, reduction kind) {
    const op_array *scores = &call->inputs[0], *labels = &call->inputs[1];
    int64_t classes = scores->spec.shape.dims[scores->spec.shape.rank - 1];
    double *y = call->outputs[0].values, all_weights = 0;
    for (int64_t row = 0; row < labels->count; row++) {
        int64_t label = (int64_t)labels->values[row];
        if (label == -1)
            continue;
        const double *own = scores->values + row * classes;
        double weight = call->input_count > 2 ? call->inputs[2].values[label] : 1, sum = 0;
        for (int64_t i = 0; i < classes; i++)
            sum += exp(own[i]);
        y[kind == EACH ? row : 0] += weight * ((strcmp(call->op, "CrossEntropy") == 0 ? log(sum) : 0) - own[label]);
        all_weights += weight;
    }
    if (kind == MEAN)
        *y /= all_weights;
}

OP_REFERENCE_WITH(mean, class_loss, MEAN)
OP_REFERENCE_WITH(sum, class_loss, SUM)
OP_REFERENCE_WITH(each, class_loss, EACH)

// clang-format off
#define WEIGHTED(...) {__VA_ARGS__, "[4] 0.5 to 2"}, .constant_inputs = 1 << 2
#define OVER_CLASSES(op) \
    {op, NULL, {"[?9, 4]", "uint8 [?9] 0 to 3"}, .reference = mean}, \
    {op, NULL, {"[4]", "int64 [] = 2"}, .reference = mean}, \
    {op, NULL, WEIGHTED("[?9, 4]", "int32 [?9] 0 to 3"), .reference = mean}, \
    {op, "{'ignore': -1}", {"[?3, ?5, 4]", "int64 [?3, ?5] -1 to 3"}, .reference = mean}, \
    {op, "{'ignore': -1}", WEIGHTED("[?3, 5, 4]", "int32 [?3, 5] -1 to 3"), .reference = mean}, \
    {op, "{'ignore': -1, 'reduction': 'sum'}", {"[?9, 4]", "int32 [?9] -1 to 3"}, .reference = sum}, \
    {op, "{'reduction': 'sum'}", {"[?0, 4]", "int32 [?0]"}, .reference = sum}, \
    {op, "{'ignore': -1, 'reduction': 'none'}", WEIGHTED("[?9, 4]", "int32 [?9] -1 to 3"), .reference = each}, \
    {op, "{'ignore': 0}", {"[?2, 2]", "uint8 [?2] = 0"}, .outputs = {"[] = nan"}, .gradients = {"[2, 2] = 0"}}, \
    {op, "{'ignore': -1}", {"[2, 4]", "int32 [2] = -1, -2"}, .error = "-2 is out of range"}, \
    {op, "{'ignore': -1}", {"[2, 4]", "int32 [2] = -1, 4"}, .error = "4 is out of range"}, \
    {op, NULL, {"[2, 4]", "int32 [2] = 0, -1"}, .error = "-1 is out of range"}, \
    {op, NULL, {"[?2, 4]", "int32 [?2, 1]"}, .error = "[?, 4] from \"x0\" needs labels of shape [?], found [?, 1]"}, \
    {op, NULL, {"[2, 4]", "int32 [2]", "[2]"}, .error = "the weights of the classes: expected float32 [4]"}, \
    {op, "{'ignore': 0.5}", {"[2, 4]", "int32 [2]"}, .error = "\"ignore\": expected an integer, found 0.5"}

const op_case op_loss_cases[] = {
    OVER_CLASSES("CrossEntropy"),
    {"CrossEntropy", "{'ignore': -1}", {"[?2, 2] = 3, 3, -inf, 0", "int32 [?2] = 1, -1", "[2] = 5, 2"},
     .outputs = {"[] = 0.693147"}, .gradients = {"[2, 2] = 0.5, -0.5, 0, 0", NULL, "[2] = 0"}},
    {"CrossEntropy", "{'ignore': -1}", {"[?3, 2] = 3, 3, -inf, -inf, inf, 0", "int32 [?3] = 1, -1, -1"},
     .outputs = {"[] = 0.693147"}, .gradients = {"[3, 2] = 0.5, -0.5, 0, 0, 0, 0"}},

    OVER_CLASSES("NegativeLogLikelihood"),
    {"NegativeLogLikelihood", "{'ignore': 7}", {"[?2, 2] = -1, -2, -inf, nan", "int32 [?2] = 1, 7"},
     .outputs = {"[] = 2"}, .gradients = {"[2, 2] = 0, -1, 0, 0"}},
    {0},
};
// clang-format on
