#include "gpu/big_cases.h"

#pragma GCC diagnostic ignored "-Wmissing-field-initializers" // a case ends with its last member that is not 0

// For functions of one element, which differ between math libraries; for short sums; and for long ones.
#define NEAR .tolerance = 2e-6
#define SUMMED .tolerance = 2e-5
#define LONG_SUMMED .tolerance = 2e-4

#define EDGES "[3, 16] = 0, -0, 1, -1, 0.5, -2.5, 3, 1e-40, 100, -100, 3e38, -3e38, inf, -inf, nan, 300"
#define EDGES_DOWN "[16, 1, 1] = 0, -0, 1, -1, 0.5, -2.5, 3, 1e-40, 100, -100, 3e38, -3e38, inf, -inf, nan, 300"
#define DRAWS "'_training': true, '_key': 12345"
#define SLICED DRAWS ", '_first': 5, '_total': 900"

#define W "[600, 13]"
#define POSITIVE "[600, 13] 5 to 9"
#define UPDATE(keys) \
    "{'ema_decay': 0.9, 'scaled': true, 'clip_value': 1.5, " \
    "'optimizer': {'l2': 0.2, 'weight_decay': 0.1, 'learning_rate': 0.3, 'type': " keys "}}"
#define TENS "3, 0, 5, 1, 9, 2, 2, 7, 0, 4"
#define HUNDREDS TENS ", " TENS ", " TENS ", " TENS ", " TENS ", " TENS ", " TENS ", " TENS ", " TENS ", " TENS

// clang-format off
// The variable and its slots come last.
#define OPTIMIZER(keys, most_error, ...) \
    {"Apply", UPDATE(keys), {__VA_ARGS__, W, "[2] = 0.7, 0", W, W}, .tolerance = (most_error)}, \
    {"ApplyRows", UPDATE(keys), {__VA_ARGS__, W, "[2] = 0.7, 0", "int64 [300]", "[300, 13]"}, .distinct_ids = true, \
     .tolerance = (most_error)}

#define CASTS(from) \
    {"Cast", "{'dtype': 'float32'}", {from}}, {"Cast", "{'dtype': 'int32'}", {from}}, \
    {"Cast", "{'dtype': 'int64'}", {from}}, {"Cast", "{'dtype': 'uint8'}", {from}}, {"Cast", "{'dtype': 'bool'}", {from}}

#define WHOLE_FUNCTIONS(x, exponent) \
    {"Neg", NULL, {x}}, {"Abs", NULL, {x}}, {"Square", NULL, {x}}, {"Relu", NULL, {x}}, {"Add", NULL, {x, x}}, \
    {"Sub", NULL, {x, x}}, {"Mul", NULL, {x, x}}, {"Maximum", NULL, {x, x}}, {"Minimum", NULL, {x, x}}, \
    {"SquaredDifference", NULL, {x, x}}, {"Greater", NULL, {x, x}}, {"Less", NULL, {x, x}}, {"Pow", NULL, {x, exponent}}, \
    {"TruncateDiv", NULL, {x, exponent}}, \
    {"Select", NULL, {"bool [700]", x, x}}, {"AddN", NULL, {x}, 1, 19}, {"AssignAdd", NULL, {x, x}}, CASTS(x)

#define FOLDS(axis, x) \
    {"Sum", "{'axis': " axis "}", {x}}, {"Mean", "{'axis': " axis "}", {x}}, {"Max", "{'axis': " axis "}", {x}}, \
    {"ArgMax", "{'axis': " axis "}", {x}}

#define REAL_FOLDS(axis, shape) \
    {"Sum", "{'axis': " axis "}", {shape " 0 to 1"}, SUMMED}, {"Max", "{'axis': " axis "}", {shape}}, \
    {"ArgMax", "{'axis': " axis "}", {shape}}

#define ROW_OPS(rows, length) \
    {"Softmax", NULL, {"[" rows ", " length "] -9 to 9"}, NEAR}, \
    {"LogSoftmax", NULL, {"[" rows ", " length "] -9 to 9"}, NEAR}, \
    {"SparseSoftmaxCrossEntropy", NULL, {"[" rows ", " length "]", "int32 [" rows "] 0 to 6"}, NEAR}, \
    {"SoftmaxCrossEntropy", NULL, {"[" rows ", " length "]", "[" rows ", " length "] 0 to 1"}, SUMMED}, \
    {"SoftmaxGrad", NULL, {"[" rows ", " length "]", "[" rows ", " length "] 0 to 0.1"}, SUMMED}, \
    {"LogSoftmaxGrad", NULL, {"[" rows ", " length "]", "[" rows ", " length "] -9 to -2"}, SUMMED}, \
    {"LayerNorm", NULL, {"[" rows ", " length "]", "[" length "]", "[" length "]"}, SUMMED}, \
    {"LayerNormGrad", NULL, {"[" rows ", " length "]", "[" length "]", "[" rows ", " length "]"}, LONG_SUMMED}

const big_case big_cases[] = {
    {"Exp", NULL, {EDGES}, NEAR}, {"Log", NULL, {EDGES}, NEAR}, {"Tanh", NULL, {EDGES}, NEAR},
    {"Sigmoid", NULL, {EDGES}, NEAR}, {"Gelu", NULL, {EDGES}, NEAR}, {"GeluGrad", NULL, {"[3, 16]", EDGES}, NEAR},
    {"Gelu", "{'approximate': true}", {EDGES}, NEAR}, {"GeluGrad", "{'approximate': true}", {"[3, 16]", EDGES}, NEAR},
    {"Erf", NULL, {EDGES}, NEAR}, {"ErfGrad", NULL, {"[3, 16]", EDGES}, NEAR}, {"Sin", NULL, {EDGES}, NEAR},
    {"Cos", NULL, {EDGES}, NEAR}, {"Sin", NULL, {"[5000] -1e5 to 1e5"}, NEAR}, {"Atan", NULL, {EDGES}, NEAR},
    {"Asin", NULL, {EDGES}, NEAR}, {"Log1p", NULL, {EDGES}, NEAR}, {"Expm1", NULL, {EDGES}, NEAR},
    {"Floor", NULL, {EDGES}}, {"Round", NULL, {EDGES}}, {"Remainder", NULL, {EDGES, EDGES_DOWN}},
    {"Sqrt", NULL, {EDGES}}, {"Rsqrt", NULL, {EDGES}}, {"Relu", NULL, {EDGES}}, {"Abs", NULL, {EDGES}},
    {"AbsGrad", NULL, {"[3, 16]", EDGES}}, {"ReluGrad", NULL, {"[3, 16]", EDGES}},
    {"SigmoidCrossEntropy", NULL, {EDGES, "[3, 16] 0 to 1"}, NEAR},
    {"SigmoidCrossEntropy", NULL, {EDGES, "[3, 16] = 0, 1, 0.5"}, NEAR},
    {"Pow", NULL, {EDGES, EDGES_DOWN}, NEAR}, {"Div", NULL, {EDGES, EDGES_DOWN}},
    {"Maximum", NULL, {EDGES, EDGES_DOWN}}, {"Minimum", NULL, {EDGES, EDGES_DOWN}},
    {"Equal", NULL, {EDGES, EDGES_DOWN}}, {"Greater", NULL, {EDGES, EDGES_DOWN}}, {"Less", NULL, {EDGES, EDGES_DOWN}},
    {"Select", NULL, {"bool [16, 3, 1]", EDGES, EDGES_DOWN}},
    {"Gelu", NULL, {"[5000] -12 to 12"}, NEAR},
    {"Sub", NULL, {"[3, 1, 5, 1, 2, 1, 7, 1]", "[4, 1, 3, 1, 2, 1, 9]"}},
    {"BiasAdd", NULL, {"[300, 12]", "[12]"}}, {"ScaleRows", NULL, {"[300]", "[300, 4]"}},
    {"Sub", NULL, {"[5, 1, 8]", "[70, 1]"}}, {"TanhGrad", NULL, {"[3, 700]", "[3, 700]"}, NEAR},
    {"AddN", NULL, {"[700]"}, 1, 149},
    {"ToBfloat16", NULL, {"[3001] -1e9 to 1e9"}}, {"FromBfloat16", NULL, {"uint8 [3001, 2] 0 to 255"}},
    CASTS(EDGES), CASTS("[6] = 2147483520, 2147483648, -2147483904, 9.2233715e18, 9.2233721e18, 254.9"),
    CASTS("bool [700]"),
    WHOLE_FUNCTIONS("int32 [700] -2147483648 to 2147483647", "int32 [700] 0 to 40"),
    WHOLE_FUNCTIONS("int64 [700] -9e18 to 9e18", "int64 [700] 0 to 1e18"),
    WHOLE_FUNCTIONS("uint8 [700] 0 to 255", "uint8 [700] 0 to 255"),
    {"Pow", NULL, {"int64 [0, 1]", "int64 [2] = 1, -3"}, .fails = true},

    {"Const", "{'value': 1.5, 'shape': [300, 7]}"},
    {"Const", "{'value': -3, 'dtype': 'int64', 'shape': [300, 7]}"},
    {"Const", "{'value': 'seven b', 'dtype': 'string', 'shape': [90, 3]}"},
    {"Const", "{'value': ['a', 'bcd'], 'dtype': 'string'}"},
    {"Transpose", "{'perm': [1, 0]}", {"[131, 97]"}},
    {"Transpose", "{'perm': [3, 2, 0, 1]}", {"int64 [3, 33, 2, 40] -1e15 to 1e15"}},
    {"Transpose", "{'perm': [0, 3, 1, 2]}", {"uint8 [5, 9, 7, 35] 0 to 255"}},
    {"Transpose", "{'perm': [1, 0, 2]}", {"[40, 33, 2]"}},
    {"Transpose", "{'perm': [1, 0, 2]}", {"[40, 33, 4]"}},
    {"Transpose", "{'perm': [7, 6, 5, 4, 3, 2, 1, 0]}", {"[2, 3, 2, 3, 2, 3, 2, 3]"}},
    {"Concat", "{'axis': 1}", {"[300, 4]", "[300, 1]", "[300, 0]", "[300, 7]"}},
    {"Split", "{'num': 3, 'axis': 1}", {"uint8 [70, 6, 8] 0 to 255"}},
    {"Slice", "{'begin': [1, 2, 3], 'size': [20, 30, 1]}", {"[25, 40, 9]"}},
    {"Pad", "{'paddings': [[1, 0], [2, 3], [0, 0]]}", {"[20, 30, 4]"}},
    {"OneHot", "{'depth': 37}", {"int64 [300] -3 to 40"}},

    REAL_FOLDS("0", "[300000]"), REAL_FOLDS("1", "[3, 9001]"), REAL_FOLDS("1", "[700, 10]"),
    REAL_FOLDS("0", "[700, 70]"), REAL_FOLDS("0", "[70000, 3]"), REAL_FOLDS("1", "[5, 3, 700]"),
    {"Mean", "{'axis': [0, 2, 4]}", {"[7, 3, 300, 2, 5]"}, NEAR},
    FOLDS("0", "int32 [9000, 2] -2e9 to 2e9"), FOLDS("1", "int64 [2, 9000] -9e18 to 9e18"),
    FOLDS("0", "uint8 [600, 33] 0 to 255"),
    {"Max", "{'axis': 1}", {"[2, 10000] = 1, 2, 3, nan, 5"}}, {"ArgMax", "{'axis': 1}", {"[2, 10000] = 1, inf, 3, nan, 5"}},
    {"ArgMax", "{'axis': 0}", {"[10000] = -1, -0, 0, -inf"}},
    {"Max", "{'axis': 0}", {"int32 [0, 300]"}}, {"Max", "{'axis': 0}", {"int64 [0, 3]"}}, {"Mean", "{'axis': 0}", {"[0, 300]"}},
    {"L2Loss", NULL, {"[100, 1001]"}, SUMMED},
    {"SumLike", NULL, {"[300, 5, 40] 0 to 1", "[5, 1]"}, SUMMED},
    {"MeanGrad", "{'axis': 1}", {"[30, 7]", "[30, 11, 7]"}},
    {"MaxGrad", "{'axis': 0}", {"[2]", "[9000, 2] = 1, 2, 0, 2, 1, 1", "[2] = 1, 2"}},

    ROW_OPS("700", "7"), ROW_OPS("45", "100"), ROW_OPS("5", "3001"),
    {"Softmax", NULL, {"[3, 3] = 1, -inf, 2, 1, nan, 2, 1e30, -1e30, 0"}, NEAR},
    {"SoftmaxCrossEntropy", NULL, {"[30, 700] = 1, -inf, 2, 0, -inf", "[30, 700] = 0.01, 0, 0, 0.002, 0"}, SUMMED},
    {"Softmax", "{'masked': true}", {"[30, 700] = -inf"}},
    {"Softmax", "{'masked': true}", {"[300, 2] = 1, -inf, -inf, -inf, -inf, nan"}, NEAR},
    {"SoftmaxCrossEntropy", NULL, {"[30, 700] = -inf", "[30, 700] = 0"}},
    {"SoftmaxCrossEntropy", NULL, {"[300, 0]", "[300, 0]"}},
    {"SparseSoftmaxCrossEntropy", NULL, {"[600, 9]", "uint8 [600] = 1, 2, 200"}, .fails = true},
    {"SparseSoftmaxCrossEntropy", NULL, {"[2, 0]", "int64 [2] = 0"}, .fails = true},

    {"Moments", NULL, {"[90, 100, 3] 999 to 1001"}, NEAR}, {"Moments", NULL, {"[37, 700]"}, NEAR},
    {"Moments", NULL, {"[0, 300]"}}, {"Moments", NULL, {EDGES}, NEAR},

    {"Dropout", "{'rate': 0.3, " DRAWS "}", {"[300, 70]"}},
    {"Dropout", "{'rate': 0.3, " SLICED ", '_axis': 1}", {"[3, 300, 7]"}},
    {"RandomCrop", "{'size': [5, 7], " SLICED "}", {"[70, 9, 8, 3]"}},
    {"RandomCrop", "{'size': [5, 7], " DRAWS "}", {"uint8 [70, 9, 12, 3] 0 to 255"}},
    {"RandomCrop", "{'size': [4, 7]}", {"int64 [7, 9, 12, 2] 0 to 1e12"}},
    {"RandomCropGrad", "{'size': [5, 7], " SLICED "}", {"[70, 9, 11, 4]", "[70, 5, 7, 4]"}},
    {"RandomUniform", "{" SLICED "}", {"int32 [70, 33]"}},
    {"RandomFlip", "{" SLICED "}", {"[70, 5, 7, 4]"}},
    {"RandomFlip", "{" DRAWS "}", {"uint8 [70, 5, 6, 3] 0 to 255"}},

    OPTIMIZER("'sgd'", 0, W),
    OPTIMIZER("'momentum', 'momentum': 0.8", 0, W, W),
    OPTIMIZER("'momentum', 'momentum': 0.8, 'use_nesterov': true", 0, W, W),
    OPTIMIZER("'adagrad'", 0, W, POSITIVE),
    OPTIMIZER("'rmsprop', 'momentum': 0.5", 0, W, POSITIVE, W),
    OPTIMIZER("'rmsprop', 'centered': true, 'momentum': 0.3", 0, W, POSITIVE, W, W),
    OPTIMIZER("'adam'", 0, W, W, POSITIVE),
    OPTIMIZER("'adam', 'lazy': true", 0, W, W, POSITIVE),
    OPTIMIZER("'ftrl', 'l1_regularization_strength': 1", 0, W, POSITIVE, W),
    OPTIMIZER("'ftrl', 'learning_rate_power': -0.3", 2e-5, W, POSITIVE, W),
    {"Apply", UPDATE("'sgd'"), {"[700]", "[700]", "[2] = 0.7, 0", "[700]"}, 1, 39},
    {"ApplyIncrement", "{'offset': 3}", {"[800]", "[700]"}, 1, 20},
    {"ApplyRows", UPDATE("'sgd'"), {"[5, 0]", "[5, 0]", "[2] = 1, 0", "int64 [2] = 1, 7", "[2, 0]"}, .fails = true},
    {"PrepareGradient", "{'l2': 0.2, 'clip_value': 1.5}", {"[20000]", "[20000]"}, 1, 17, NEAR},
    {"PrepareRows", "{'l2': 0.2, 'clip_value': 1.5}", {"[2000, 13]", "int64 [900]", "[900, 13]"}, .distinct_ids = true, NEAR},
    {"ClipScale", "{'clip_norm': 2}", {"[2] = 7, 0", "[2] = 0.6, -130", "[2] = 3, 0"}, 3, 33},
    {"ClipScale", "{'clip_norm': 2}", {"[2] = 7, 0", "[2] = 0.6, 270"}, 2, 49},
    {"PrepareGradient", NULL, {"[70000]", "[70000] -3e38 to 3e38"}, NEAR},
    {"PrepareGradient", NULL, {"[70000]", "[70000] -4e18 to 4e18"}, NEAR},
    {"PrepareGradient", NULL, {"[70000]", "[70000] -1e-22 to 1e-22"}, NEAR},
    {"Apply", "{'scaled': true, 'optimizer': {'type': 'sgd', 'learning_rate': 1}}",
     {"[700] = 0", "[2] = 0.7, -140", "[700] -3e38 to 3e38"}},

    {"TakeAlong", "{'axis': 1}", {"[9, 40, 7]", "int64 [8, 50, 5] -40 to 39"}},
    {"TakeAlong", "{'axis': 0}", {"[5]", "int64 [2] = 1, -6"}, .fails = true},
    {"ScatterAlong", "{'axis': 1}", {"[300, 9, 3]", "int32 [300, 12, 2] -9 to 8", "[300, 12, 2]"}},
    {"ScatterAlong", "{'axis': 0, 'reduction': 'add'}", {"[200, 3]", "int64 [1100, 2] -200 to 199", "[1100, 2]"}},
    {"CumSum", "{'axis': 1, 'reverse': true}", {"[3, 5000, 2]"}, NEAR},
    {"CumSum", "{'axis': 0, 'exclusive': true}", {"int64 [70, 300] -1e12 to 1e12"}},
    {"Prod", "{'axis': 0}", {"[9000, 3] 0.99 to 1.01"}, LONG_SUMMED}, {"Prod", NULL, {"int64 [21000] = 3, -5, 7"}},
    {"TopK", "{'k': 37}", {"[5, 1030]"}}, {"TopK", "{'k': 300, 'smallest': true}", {"int32 [3, 300] -9 to 9"}},
    {"TopK", "{'k': 16}", {"[16] = 0, -0, 1, -1, 0.5, -2.5, 3, nan, 100, -100, 3e38, -3e38, inf, -inf, nan, 300"}},

    {"EmbeddingLookup", NULL, {"[5000, 8]", "int32 [100, 26] 0 to 4999"}},
    {"EmbeddingLookup", NULL, {"[5, 0]", "int32 [3] = 1, 9, 2"}, .fails = true},
    {"EmbeddingLookup", NULL, {"[0, 3]", "int32 [1] = 0"}, .fails = true},
    {"EmbeddingLookupGrad", NULL, {"[70000, 2]", "int64 [140000] 0 to 69999", "[140000, 2]"}},
    {"EmbeddingLookupGrad", NULL, {"[256, 5]", "uint8 [100, 26] 0 to 255", "[100, 26, 5]"}},
    {"EmbeddingLookupGrad", NULL, {"[4, 3]", "int64 [256] = 0, 1, 2, 3", "[256, 3]"}},
    {"EmbeddingLookupGrad", NULL, {"[40, 3]", "int64 [5000] 0 to 39", "[5000, 3] 0 to 1"}, SUMMED},
    {"EmbeddingLookupGrad", NULL, {"[4, 3]", "int64 [1024] = 2", "[1024, 3] 0 to 1"}, SUMMED},
    {"EmbeddingLookupGrad", NULL, {"[4, 3]", "int64 [1024] = 2, 4", "[1024, 3]"}, .fails = true},
    {"SumRows", NULL, {"[5000, 8]", "int32 [300, 26] 0 to 4999", "[300, 26] = 1, 1, 0", "[300, 26]"}, SUMMED},
    {"SumRows", NULL, {"[7, 4]", "int32 [90, 9] 0 to 279", "[90, 9] = 1, 0", "[90, 9]", "[7, 4]"}, 1, 39, SUMMED},
    {"SumRows", NULL, {"[4, 3]", "int64 [300, 2] = 1, 4", "[300, 2] = 1", "[300, 2]"}, .fails = true},
    {"DotRows", NULL, {"[5000, 8]", "int32 [300, 26] 0 to 4999", "[300, 26] = 1, 1, 0", "[300, 8]"}, SUMMED},
    {"SumRowsGrad", NULL, {"[40, 3]", "int64 [900, 6] 0 to 39", "[900, 6] = 0, 1, 1, 0, 1", "[900, 6] 0 to 1", "[900, 3] 0 to 1"},
     SUMMED},
    {"SumRowsGrad", NULL, {"int64 [7]", "int32 [90, 9] 0 to 279", "[90, 9] = 1, 0", "[90, 9]", "[90, 3]", "int64 [7]"}, 1, 39,
     SUMMED},
    {"ShardIds", "{'row_counts': [30000, 0, 20000, 9]}", {"int32 [4000, 26] 0 to 50008"}},
    {"ShardIds", "{'row_counts': [4e18, 5e18]}", {"int64 [1500] 0 to 8e18"}},
    {"ShardIds", "{'row_counts': [" HUNDREDS ", " HUNDREDS ", " HUNDREDS "]}", {"int64 [1500] 0 to 989"}},
    {"ShardIds", "{'row_counts': [1, 1]}", {"int64 [1500] = 0, 1, -7"}, .fails = true},
    {"StitchRows", NULL, {"int32 [900] 0 to 279", "[7, 4]"}, 1, 39},
    {"UnstitchRows", NULL, {"int32 [900] 0 to 279", "[900, 3]", "int64 [7]"}, 1, 39},
    {"MergeRows", "{'rows': 90000}", {"int64 [20000] 0 to 89999", "[20000, 2]"}, 2, 2},
    {"MergeRows", "{'rows': 300}", {"int64 [70] 0 to 299", "[70, 5]"}, 2, 29},
    {"MergeRows", "{'rows': 3}", {"int64 [700] 0 to 2", "[700, 5] 0 to 1"}, 2, 1, SUMMED},
    {"MergeRows", "{'rows': 3}", {"int64 [700] = 0, 3", "[700, 5]"}, .fails = true},
    {0},
};
// clang-format on
