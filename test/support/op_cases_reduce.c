// Cases of the ops that sum over axes: reductions, softmax and matrix products.
#include <math.h>
#include <string.h>

#include "ops/matmul.h"
#include "ops/reduce.h"
#include "support/op_case.h"

static void reduce(const op_reference_call *call) {
    const dtf_reduce_params *params = call->params;
    const op_array *x = call->inputs;
    int rank = x->spec.shape.rank;
    op_array out = call->outputs[0];
    out.spec.shape = x->spec.shape;
    for (int i = 0; i < (params->axis.given ? params->axis.count : rank); i++)
        out.spec.shape.dims[params->axis.given ? (params->axis.values[i] + rank) % rank : i] = 1;
    bool maximum = strcmp(call->op, "Max") == 0;
    for (int64_t i = 0; maximum && i < out.count; i++)
        out.values[i] = -INFINITY;
    for (int64_t i = 0, at[DTF_MAX_RANK]; i < x->count; i++) {
        op_coordinates(&x->spec.shape, i, at);
        double *total = op_element(&out, rank, at);
        *total = maximum ? fmax(*total, x->values[i]) : *total + x->values[i];
    }
    for (int64_t i = 0; strcmp(call->op, "Mean") == 0 && i < out.count; i++) {
        double mean = out.values[i] / ((double)x->count / (double)out.count);
        out.values[i] = x->spec.dtype == DTF_FLOAT32 ? mean : trunc(mean);
    }
}

static void argmax(const op_reference_call *call) {
    const dtf_argmax_params *params = call->params;
    const dtf_shape *shape = &call->inputs[0].spec.shape;
    int axis = (int)(params->axis + shape->rank) % shape->rank;
    int64_t length = shape->dims[axis], inner = dtf_shape_span(shape, axis + 1, shape->rank);
    for (int64_t i = 0; i < call->outputs[0].count; i++) {
        const double *line = call->inputs[0].values + i / inner * length * inner + i % inner;
        int64_t best = 0;
        for (int64_t j = 1; j < length; j++)
            best = line[j * inner] > line[best * inner] ? j : best;
        call->outputs[0].values[i] = (double)best;
    }
}

static void l2_loss(const op_reference_call *call) {
    for (int64_t i = 0; i < call->inputs[0].count; i++)
        call->outputs[0].values[0] += call->inputs[0].values[i] * call->inputs[0].values[i] / 2;
}

static void over_classes(const op_reference_call *call) {
    const op_array *x = call->inputs;
    int64_t classes = x->spec.shape.dims[x->spec.shape.rank - 1];
    double *out = call->outputs[0].values;
    for (int64_t row = 0; row * classes < x->count; row++) {
        double sum = 0;
        for (int64_t i = row * classes; i < (row + 1) * classes; i++)
            sum += exp(x->values[i]);
        for (int64_t i = row * classes; i < (row + 1) * classes; i++) {
            double log_share = x->values[i] - log(sum);
            if (call->input_count == 1)
                out[i] = strcmp(call->op, "Softmax") == 0 ? exp(log_share) : log_share;
            else if (call->inputs[1].spec.dtype == DTF_FLOAT32)
                out[row] -= call->inputs[1].values[i] * log_share;
            else if (call->inputs[1].values[row] == (double)(i % classes))
                out[row] = -log_share;
        }
    }
}

static double matrix_element(const op_array *matrices, int rank, int64_t *at, int64_t row, int64_t column,
                             bool transposed) {
    at[rank - 2] = transposed ? column : row;
    at[rank - 1] = transposed ? row : column;
    return *op_element(matrices, rank, at);
}

static void matmul(const op_reference_call *call) {
    const dtf_matmul_params *params = call->params;
    const op_array *out = call->outputs;
    int rank = out->spec.shape.rank;
    int64_t depth = dtf_matrix_columns(&call->inputs[0].spec.shape, params->transpose_a);
    for (int64_t i = 0, at[DTF_MAX_RANK]; i < out->count; i++) {
        op_coordinates(&out->spec.shape, i, at);
        int64_t row = at[rank - 2], column = at[rank - 1];
        for (int64_t k = 0; k < depth; k++) {
            double a = matrix_element(&call->inputs[0], rank, at, row, k, params->transpose_a);
            out->values[i] += a * matrix_element(&call->inputs[1], rank, at, k, column, params->transpose_b);
        }
    }
}

// clang-format off
#define REDUCTIONS(op) \
    {op, NULL, {"[?5, 37]"}, .reference = reduce}, \
    {op, NULL, {"[]"}, .reference = reduce}, \
    {op, "{'axis': []}", {"[?5, 3]"}, .reference = reduce}, \
    {op, "{'axis': 0}", {"[?5, 37]"}, .reference = reduce}, \
    {op, "{'axis': -1, 'keepdims': true}", {"[?5, 37]"}, .reference = reduce}, \
    {op, "{'axis': [2, 0]}", {"[?3, 4, 5]"}, .reference = reduce}, \
    {op, "{'axis': [0, 2, 4], 'keepdims': true}", {"[?2, 3, 4, 2, 3]"}, .reference = reduce}, \
    {op, "{'axis': 1}", {"[?3, 1, 5]"}, .reference = reduce}, \
    {op, "{'axis': 1}", {"[?0, 5]"}, .reference = reduce}, \
    {op, "{'axis': 1}", {"[?2, 67001] 0 to 1"}, .reference = reduce}, \
    {op, "{'axis': 0}", {"[?261, 1031] 0 to 1"}, .reference = reduce}, \
    {op, "{'axis': [0, 2]}", {"int32 [?300, 3, 37] -999 to 999"}, .reference = reduce}, \
    {op, "{'axis': 1}", {"int64 [?3, 37] -999 to 999"}, .reference = reduce}, \
    {op, "{'axis': 0}", {"uint8 [?3, 37] 0 to 80"}, .reference = reduce}, \
    {op, "{'axis': 1}", {"[2, 20] = 1, nan, 2, 3, 4"}, .outputs = {"[2] = nan"}}, \
    {op, "{'axis': 0}", {"[3, 2] = 1, nan, nan, 3, 4, 5"}, .outputs = {"[2] = nan"}}

#define SOFTMAXES(op) \
    {op, NULL, {"[?3, 2, 7] -5 to 5"}, .reference = over_classes}, \
    {op, NULL, {"[37]"}, .reference = over_classes}, \
    {op, NULL, {"[?5, 1]"}, .reference = over_classes}, \
    {op, NULL, {"[?0, 7]"}, .reference = over_classes}, \
    {op, NULL, {"[?3, 0]"}, .reference = over_classes}, \
    {op, NULL, {"[?3001, 10]"}, .reference = over_classes}, \
    {op, NULL, {"[?5, 5003]"}, .reference = over_classes}, \
    {op, NULL, {"[3] = 1, nan, 2"}, .outputs = {"[3] = nan"}}

#define A_T "{'transpose_a': true}"
#define B_T "{'transpose_b': true}"
#define BOTH_T "{'transpose_a': true, 'transpose_b': true}"

const op_case op_reduce_cases[] = {
    REDUCTIONS("Sum"),
    REDUCTIONS("Mean"),
    REDUCTIONS("Max"),
    {"Sum", "{'axis': 0}", {"[?0, 3]"}, .reference = reduce},
    {"Max", "{'axis': 0}", {"[?0, 3]"}, .outputs = {"[3] = -inf"}},
    {"Max", NULL, {"int32 [?0, 3]"}, .outputs = {"int32 [] = -2147483648"}},
    {"Mean", NULL, {"[?0]"}, .outputs = {"[] = nan"}, .gradients = {"[0]"}},
    {"Mean", NULL, {"int64 [?0]"}, .outputs = {"int64 [] = 0"}},
    {"Mean", NULL, {"uint8 [300] = 250, 253"}, .outputs = {"uint8 [] = 251"}},
    {"Sum", NULL, {"int32 [2] = 2147483647, 1"}, .outputs = {"int32 [] = -2147483648"}},
    {"Sum", NULL, {"[2000000] = 0.1"}, .outputs = {"[] = 200000"}},
    {"Sum", "{'axis': 0}", {"[1000000, 2] = 0.1"}, .outputs = {"[2] = 100000"}},
    {"Max", "{'axis': 1}", {"[?2, 4] = 1, 5, 5, 2, 3, 3, 3, 3"}, .outputs = {"[2] = 5, 3"},
     .gradients = {"[2, 4] = 0, 0.5, 0.5, 0, 0.25, 0.25, 0.25, 0.25"}},
    {"Sum", "{'axis': 2}", {"[?4, 3]"}, .error = "there is no axis 2 in [?, 3] from \"x0\""},
    {"Sum", "{'axis': [1, -1]}", {"[4, 3]"}, .error = "\"axis\" names axis 1 twice"},
    {"Mean", NULL, {"bool [4]"}, .error = "found bool from \"x0\""},

    {"ArgMax", NULL, {"[?5, 37]"}, .reference = argmax},
    {"ArgMax", NULL, {"[?14001, 10]"}, .reference = argmax},
    {"ArgMax", NULL, {"[?0, 10]"}, .reference = argmax},
    {"ArgMax", NULL, {"[?3, 10, 0]"}, .error = "is empty, so it has no maximum"},
    {"ArgMax", "{'axis': 1}", {"[?3, 10, 0]"}, .reference = argmax},
    {"ArgMax", "{'axis': 1}", {"[?3, 71, 1031]"}, .reference = argmax},
    {"ArgMax", NULL, {"int32 [?5, 37]"}, .reference = argmax},
    {"ArgMax", "{'axis': 0}", {"int64 [?5, 37]"}, .reference = argmax},
    {"ArgMax", NULL, {"uint8 [?5, 37]"}, .reference = argmax},
    {"ArgMax", NULL, {"[3, 3] = 1, 2, 2, 3, nan, nan, -inf, -inf, -inf"}, .outputs = {"int64 [3] = 1, 1, 0"}},
    {"ArgMax", "{'axis': 0}", {"[3, 2] = 1, 3, 2, nan, 2, 4"}, .outputs = {"int64 [2] = 1, 1"}},

    {"L2Loss", NULL, {"[?5, 7]"}, .reference = l2_loss},
    {"L2Loss", NULL, {"[]"}, .reference = l2_loss},
    {"L2Loss", NULL, {"[?0]"}, .reference = l2_loss},
    {"L2Loss", NULL, {"[?141001]"}, .reference = l2_loss},

    SOFTMAXES("Softmax"),
    SOFTMAXES("LogSoftmax"),
    {"Softmax", NULL, {"[4] = 1000, 1000, -1000, -inf"}, .outputs = {"[4] = 0.5, 0.5, 0, 0"}},
    {"LogSoftmax", NULL, {"[3] = 1000, -1000, -inf"}, .outputs = {"[3] = 0, -2000, -inf"}},
    {"Softmax", NULL, {"[37] = -inf"}, .outputs = {"[37] = nan"}},
    {"Softmax", "{'masked': true}", {"[?5, 37] -9 to 9"}, .reference = over_classes},
    {"Softmax", "{'masked': true}", {"[?3, 37] = -inf"}, .outputs = {"[3, 37] = 0"}, .gradients = {"[3, 37] = 0"}},
    {"Softmax", "{'masked': true}", {"[?4, 2] = -inf, -inf, 7, -inf, -inf, nan, -0x1.fffffep127, -0x1.fffffep127"},
     .outputs = {"[4, 2] = 0, 0, 1, 0, nan, nan, 0.5, 0.5"}},
    {"Softmax", NULL, {"[]"}, .error = "expected at least 1 dimension, found [] from \"x0\""},

    {"SparseSoftmaxCrossEntropy", NULL, {"[?5, 7] -5 to 5", "int64 [?5] 0 to 6"}, .reference = over_classes},
    {"SparseSoftmaxCrossEntropy", NULL, {"[?2, 3, 37]", "int32 [?2, 3] 0 to 36"}, .reference = over_classes},
    {"SparseSoftmaxCrossEntropy", NULL, {"[?3001, 10]", "uint8 [?3001] 0 to 9"}, .reference = over_classes},
    {"SparseSoftmaxCrossEntropy", NULL, {"[?0, 10]", "int64 [?0]"}, .reference = over_classes},
    {"SparseSoftmaxCrossEntropy", NULL, {"[2] = 1000, -1000", "int64 [] = 1"}, .outputs = {"[] = 2000"},
     .gradients = {"[2] = 1, -1"}},
    {"SparseSoftmaxCrossEntropy", NULL, {"[2] = nan, 1", "int64 [] = 1"}, .outputs = {"[] = nan"}},
    {"SparseSoftmaxCrossEntropy", NULL, {"[2, 10]", "int64 [2] = 3, 10"}, .error = "class 10 is out of range"},
    {"SparseSoftmaxCrossEntropy", NULL, {"[2, 10]", "int32 [2] = -1, 3"}, .error = "class -1 is out of range"},
    {"SparseSoftmaxCrossEntropy", NULL, {"[2, 10]", "[2]"}, .error = "the labels: expected int32, int64 or uint8"},
    {"SparseSoftmaxCrossEntropy", NULL, {"[?2, 10]", "int64 [?2, 1]"},
     .error = "the logits [?, 10] from \"x0\" need labels of shape [?], found [?, 1] from \"x1\""},

    {"SoftmaxCrossEntropy", NULL, {"[?5, 3] -5 to 5", "[?5, 3] = 0.25, 0, 0.75"}, .reference = over_classes,
     .constant_inputs = 2},
    {"SoftmaxCrossEntropy", NULL, {"[?1001, 32]", "[?1001, 32] = 0.0625, 0"}, .reference = over_classes,
     .constant_inputs = 2},
    {"SoftmaxCrossEntropy", NULL, {"[?0, 3]", "[?0, 3]"}, .reference = over_classes, .constant_inputs = 2},
    {"SoftmaxCrossEntropy", NULL, {"[2] = 0", "[2] = 2, 1"}, .outputs = {"[] = 2.0794415"},
     .gradients = {"[2] = -0.5, 0.5", "[2] = 0"}},
    {"SoftmaxCrossEntropy", "{'_normalized': true}", {"[2] = 0", "[2] = 2, 1"}, .outputs = {"[] = 2.0794415"},
     .gradients = {"[2] = -1.5, -0.5", "[2] = 0.69314718"}},
    {"SoftmaxCrossEntropy", NULL, {"[?50, 37]", "[?50, 37] 0 to 0.1"}, .reference = over_classes, .constant_inputs = 2},
    {"SoftmaxCrossEntropy", NULL, {"[?2, 3]", "[?2, 3] = 0"}, .outputs = {"[2] = 0"}, .gradients = {"[2, 3] = 0"}},
    {"SoftmaxCrossEntropy", NULL, {"[3, 3] = 0, -inf, 0, -inf, -inf, -inf, 3e38, -3e38, 0", "[3, 3] = 1, 0, 0, 0, 0, 0, 1, 0, 0"},
     .outputs = {"[3] = 0.69314718, 0, 0"}, .gradients = {"[3, 3] = -0.5, 0, 0.5, 0, 0, 0, 0, 0, 0"}},
    {"SoftmaxCrossEntropy", NULL, {"[2, 40] = 0, -inf", "[2, 40] = 0.1, 0, 0, 0"}, .outputs = {"[2] = 2.9957323"},
     .gradients = {"[2, 40] = -0.05, 0, 0.05, 0"}},
    {"SoftmaxCrossEntropy", NULL, {"[3, 2] = 0, -inf, 0, nan, -inf, -inf", "[3, 2] = 0, 1, 0, 0, 1, 0"},
     .outputs = {"[3] = inf, nan, nan"}},

    {"MatMul", NULL, {"[?5, 7]", "[7, 3]"}, .reference = matmul},
    {"MatMul", A_T, {"[?7, 5]", "[?7, 3]"}, .reference = matmul},
    {"MatMul", B_T, {"[?5, 7]", "[?3, 7]"}, .reference = matmul},
    {"MatMul", BOTH_T, {"[7, 5]", "[?3, 7]"}, .reference = matmul},
    {"MatMul", NULL, {"[?1, 37]", "[37, 1]"}, .reference = matmul},
    {"MatMul", NULL, {"[?70, 137]", "[137, 1]"}, .reference = matmul},
    {"MatMul", NULL, {"[?1, 137]", "[137, 70]"}, .reference = matmul},
    {"MatMul", NULL, {"[?0, 7]", "[7, 3]"}, .reference = matmul},
    {"MatMul", NULL, {"[?2, 0]", "[0, 3]"}, .reference = matmul},
    {"MatMul", NULL, {"[?2, 3, 4]", "[4, 5]"}, .reference = matmul},
    {"MatMul", B_T, {"[?2, 3, 4]", "[5, 4]"}, .reference = matmul},
    {"MatMul", A_T, {"[?2, 4, 3]", "[4, 5]"}, .reference = matmul},
    {"MatMul", NULL, {"[?0, 3, 4]", "[4, 5]"}, .reference = matmul},
    {"MatMul", NULL, {"[3, 4]", "[?2, 4, 5]"}, .reference = matmul},
    {"MatMul", B_T, {"[?2, 1, 3, 4]", "[3, 2, 4]"}, .reference = matmul},
    {"MatMul", NULL, {"[?1, 3, 4]", "[?3, 4, 2]"}, .reference = matmul},
    {"MatMul", B_T, {"[?11, 4, 40, 33]", "[?11, 4, 40, 33]"}, .reference = matmul, .constant_inputs = 3},
    {"MatMul", NULL, {"int32 [?2, 5, 7]", "int32 [7, 37]"}, .reference = matmul},
    {"MatMul", BOTH_T, {"int64 [?2, 7, 5]", "int64 [?2, 3, 7]"}, .reference = matmul},
    {"MatMul", NULL, {"uint8 [?5, 7]", "uint8 [7, 3]"}, .reference = matmul},
    {"MatMul", NULL, {"[?4, 100]", "[128, 10]"},
     .error = "node \"y\" (MatMul): cannot multiply [?, 100] from \"x0\" by [128, 10] from \"x1\""},
    {"MatMul", B_T, {"[2, 3]", "[3, 2]"}, .error = "by the transpose of [3, 2] from \"x1\""},
    {"MatMul", NULL, {"[3]", "[3, 2]"}, .error = "each needs at least 2 dimensions"},
    {"MatMul", NULL, {"[2, 1, 1]", "[3, 1, 1]"}, .error = "their batch axes do not broadcast"},
    {0},
};
// clang-format on
