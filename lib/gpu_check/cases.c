#include "gpu_check/cases.h"

#pragma GCC diagnostic ignored "-Wmissing-field-initializers" // a case ends with its last member that is not 0

// clang-format off
#define JSON(...) #__VA_ARGS__

#define REAL(...) {DTF_FLOAT32, -1, 1, false, {__VA_ARGS__}}
#define POSITIVE(...) {DTF_FLOAT32, 0.25, 1, false, {__VA_ARGS__}}
#define BELOW(dtype, limit, ...) {dtype, 0, (limit) - 1, false, {__VA_ARGS__}}

#define MASK(...) {DTF_FLOAT32, 0, 1, true, {__VA_ARGS__}}

#define X REAL(37, 21)
#define P POSITIVE(37, 21)
#define IMAGES REAL(3, 10, 10, 8)
#define SOME_ROWS {DTF_INT64, 0, 36, true, {19}}
#define WIDE_NUMBER(fraction) {DTF_FLOAT32, fraction, 0, true, {2}} // with an exponent of 0

// A variable and its slots come last.
#define UPDATE(keys, ...) \
    {"Apply", OPTIMIZER(keys), {__VA_ARGS__, X, WIDE_NUMBER(0.7), X}}, \
    {"ApplyRows", OPTIMIZER(keys), {__VA_ARGS__, X, WIDE_NUMBER(0.7), SOME_ROWS, REAL(19, 21)}}
#define OPTIMIZER(keys) \
    JSON({"ema_decay": 0.9, "scaled": true, "optimizer": {"learning_rate": 0.3, "l2": 0.2, "type":) keys JSON(}})

const dtf_check_case dtf_check_cases[] = {
    {"Const", JSON({"value": 1.5, "shape": [37, 21]})}, {"ZerosLike", NULL, {X}},
    {"Add", NULL, {X, REAL(21)}}, {"Sub", NULL, {X, REAL(37, 1)}}, {"Mul", NULL, {REAL(40, 64), REAL(40, 64)}},
    {"Div", NULL, {X, P}}, {"Pow", NULL, {P, X}}, {"Maximum", NULL, {X, X}}, {"Minimum", NULL, {X, X}},
    {"SquaredDifference", NULL, {X, X}}, {"Greater", NULL, {X, X}}, {"Less", NULL, {X, X}},
    {"Equal", NULL, {BELOW(DTF_INT32, 3, 700), BELOW(DTF_INT32, 3, 700)}},
    {"Pow", NULL, {BELOW(DTF_INT64, 9, 700), BELOW(DTF_INT64, 9, 700)}},
    {"Select", NULL, {BELOW(DTF_BOOL, 2, 37, 21), X, X}}, {"AddN", NULL, {X, X}, .repeats = 16},
    {"BiasAdd", NULL, {X, REAL(21)}},
    {"Neg", NULL, {X}}, {"Abs", NULL, {X}}, {"Square", NULL, {X}}, {"Sqrt", NULL, {P}}, {"Rsqrt", NULL, {P}},
    {"Exp", NULL, {X}}, {"Log", NULL, {P}}, {"Tanh", NULL, {X}}, {"Sigmoid", NULL, {X}}, {"Relu", NULL, {X}},
    {"Gelu", NULL, {X}}, {"Cast", JSON({"dtype": "float32"}), {BELOW(DTF_UINT8, 256, 700)}},
    {"Gelu", JSON({"approximate": true}), {X}}, {"Erf", NULL, {X}}, {"Sin", NULL, {X}}, {"Cos", NULL, {X}},
    {"Atan", NULL, {X}}, {"Asin", NULL, {{DTF_FLOAT32, -0.9, 0.9, false, {700}}}}, {"Log1p", NULL, {P}},
    {"Expm1", NULL, {X}}, {"Floor", NULL, {X}}, {"Round", NULL, {X}}, {"Remainder", NULL, {X, P}},
    {"TruncateDiv", NULL, {BELOW(DTF_INT64, 99, 700), BELOW(DTF_INT64, 9, 700)}},
    {"ToBfloat16", NULL, {X}}, {"FromBfloat16", NULL, {{DTF_UINT8, 62, 66, false, {700, 2}}}},

    {"MatMul", NULL, {REAL(64, 200), REAL(200, 48)}},
    {"MatMul", JSON({"transpose_b": true}), {REAL(3, 17, 33), REAL(3, 21, 33)}},
    {"MatMul", NULL, {BELOW(DTF_INT32, 99, 37, 9), BELOW(DTF_INT32, 99, 9, 21)}},

    {"Sum", NULL, {POSITIVE(20000)}}, {"Mean", JSON({"axis": 0}), {X}}, {"Max", JSON({"axis": 1}), {X}},
    {"ArgMax", JSON({"axis": 1}), {X}}, {"L2Loss", NULL, {X}}, {"Moments", NULL, {IMAGES}},
    {"Softmax", NULL, {X}}, {"LogSoftmax", NULL, {REAL(3, 700)}},
    {"SparseSoftmaxCrossEntropy", NULL, {X, BELOW(DTF_INT64, 21, 37)}}, {"SoftmaxCrossEntropy", NULL, {X, P}},
    {"SoftmaxCrossEntropy", JSON({"_normalized": true}), {X, P}},
    {"SigmoidCrossEntropy", NULL, {X, P}}, {"LayerNorm", NULL, {X, REAL(21), REAL(21)}},

    {"Transpose", JSON({"perm": [1, 0]}), {REAL(70, 45)}}, {"Concat", JSON({"axis": 1}), {X, REAL(37, 4)}},
    {"Split", JSON({"num": 3, "axis": 1}), {X}}, {"Slice", JSON({"begin": [1, 2], "size": [30, 15]}), {X}},
    {"Broadcast", JSON({"shape": [3, 1, 21]}), {REAL(37, 1)}},
    {"StridedSlice", JSON({"axis": 0, "begin": 35, "count": 12, "step": -3}), {X}},
    {"Pad", JSON({"paddings": [[1, 0], [2, 3]]}), {X}}, {"OneHot", JSON({"depth": 21}), {BELOW(DTF_INT64, 21, 37)}},

    {"Dropout", JSON({"rate": 0.3, "_training": true, "_key": 5}), {X}},
    {"RandomCrop", JSON({"size": [5, 7], "_training": true, "_key": 5}), {IMAGES}},
    {"RandomUniform", JSON({"_key": 5}), {X}},
    {"RandomFlip", JSON({"_training": true, "_key": 5}), {IMAGES}},

    {"Conv2D", JSON({"padding": "SAME"}), {IMAGES, REAL(3, 3, 8, 16)}},
    {"Conv2D", JSON({"padding": "SAME", "strides": 2}), {IMAGES, REAL(3, 3, 8, 5)}},
    {"Conv2D", JSON({"padding": "SAME", "strides": 2}), {IMAGES, REAL(3, 3, 8, 5)}, .own_convolutions = true},
    {"Conv2D", JSON({"groups": 8, "filter_layout": "OIHW", "paddings": [[1, 1], [2, 0]]}), {IMAGES, REAL(8, 1, 3, 3)}},
    {"Conv2DTranspose", JSON({"groups": 2, "strides": 2, "dilations": [1, 2]}), {IMAGES, REAL(3, 2, 4, 8)}},
    {"AvgPool", JSON({"ksize": 3, "paddings": [[1, 1], [1, 1]], "count_padding": true}), {IMAGES}},
    {"MaxPool", JSON({"ksize": 2}), {IMAGES}}, {"AvgPool", JSON({"ksize": 2}), {IMAGES}},
    {"AvgPool", JSON({"ksize": 3, "strides": 2, "padding": "SAME"}), {IMAGES}},
    {"BatchNorm", JSON({"_training": true}), {IMAGES, REAL(8), REAL(8), REAL(8), POSITIVE(8)}},
    {"BatchNorm", JSON({"_training": true}), {X, REAL(21), REAL(21), REAL(21), POSITIVE(21)}},
    {"BatchNorm", NULL, {IMAGES, REAL(8), REAL(8), REAL(8), POSITIVE(8)}},

    {"EmbeddingLookup", NULL, {REAL(300, 4), BELOW(DTF_INT64, 300, 100, 26)}},
    {"EmbeddingLookupGrad", NULL, {REAL(300, 4), BELOW(DTF_INT32, 3, 2600), REAL(2600, 4)}},
    {"ShardIds", JSON({"row_counts": [300, 200]}), {BELOW(DTF_INT64, 500, 1500)}},
    {"StitchRows", NULL, {BELOW(DTF_INT32, 74, 700), X, X}},
    {"UnstitchRows", NULL, {BELOW(DTF_INT32, 38, 700), REAL(700, 3), SOME_ROWS, SOME_ROWS}},
    {"MergeRows", JSON({"rows": 300}), {BELOW(DTF_INT64, 300, 700), REAL(700, 3), SOME_ROWS, REAL(19, 3)}},
    {"SumRows", NULL, {REAL(300, 4), BELOW(DTF_INT64, 300, 100, 7), MASK(100, 7), REAL(100, 7)}},

    {"TakeAlong", JSON({"axis": 1}), {X, BELOW(DTF_INT64, 21, 37, 9)}},
    {"ScatterAlong", JSON({"axis": 0, "reduction": "max"}), {REAL(700), BELOW(DTF_INT32, 700, 1100), REAL(1100)}},
    {"CumSum", JSON({"axis": 1}), {REAL(37, 150)}}, {"Prod", JSON({"axis": 1}), {P}}, {"TopK", JSON({"k": 5}), {X}},
    {"LSTM", NULL, {REAL(37, 3, 5), REAL(32, 5), REAL(32, 8), REAL(64), BELOW(DTF_INT32, 4, 37)}},
    {"GRU", NULL, {REAL(37, 3, 5), REAL(24, 5), REAL(24, 8), REAL(48)}},
    {"GRU", JSON({"linear_before_reset": false}), {REAL(37, 3, 5), REAL(24, 5), REAL(24, 8), REAL(48)}},
    {"RNN", NULL, {REAL(37, 3, 5), REAL(8, 5), REAL(8, 8), REAL(16)}},

    {"Assign", NULL, {X, X}}, {"AssignAdd", NULL, {X, X}}, {"ApplyIncrement", NULL, {REAL(700), REAL(700)}},
    {"PrepareGradient", JSON({"l2": 0.2, "clip_value": 0.5}), {X, X}},
    {"PrepareRows", JSON({"l2": 0.2}), {X, SOME_ROWS, REAL(19, 21)}},
    {"ClipScale", JSON({"clip_norm": 2}), {WIDE_NUMBER(7), WIDE_NUMBER(3)}},
    UPDATE(JSON("sgd"), X), UPDATE(JSON("momentum", "momentum": 0.9), X, X), UPDATE(JSON("adagrad"), X, P),
    UPDATE(JSON("rmsprop"), X, P, X), UPDATE(JSON("adam"), X, X, P), UPDATE(JSON("ftrl"), X, P, X),
    {"ApplyRows", JSON({"every_row": true, "optimizer": {"type": "adamw", "learning_rate": 0.3}}),
     {X, X, P, SOME_ROWS, REAL(19, 21)}},
    {0},
};
// clang-format on
