// Cases of the unary and binary ops.
#include "support/op_elementwise.h"

// clang-format off
ELEMENTWISE(add, x + y + z)
ELEMENTWISE(subtract, x - y)
ELEMENTWISE(multiply, x * y)
ELEMENTWISE(divide, x / y)
ELEMENTWISE(power, pow(x, y))
ELEMENTWISE(maximum, fmax(x, y))
ELEMENTWISE(minimum, fmin(x, y))
ELEMENTWISE(squared_difference, (x - y) * (x - y))
ELEMENTWISE(equal, x == y)
ELEMENTWISE(greater, x > y)
ELEMENTWISE(less, x < y)
ELEMENTWISE(choose, x != 0 ? y : z)
ELEMENTWISE(negate, -x)
ELEMENTWISE(absolute, fabs(x))
ELEMENTWISE(square, x * x)
ELEMENTWISE(root, sqrt(x))
ELEMENTWISE(inverse_root, 1 / sqrt(x))
ELEMENTWISE(exponential, exp(x))
ELEMENTWISE(logarithm, log(x))
ELEMENTWISE(tangent, tanh(x))
ELEMENTWISE(sigmoid, 1 / (1 + exp(-x)))
ELEMENTWISE(relu, fmax(x, 0))
ELEMENTWISE(gelu, x * (1 + erf(x / sqrt(2))) / 2)
ELEMENTWISE(cast, out->spec.dtype == DTF_FLOAT32 ? x : out->spec.dtype == DTF_BOOL ? x != 0 : trunc(x))
ELEMENTWISE(sigmoid_entropy, y * log1p(exp(-x)) + (1 - y) * log1p(exp(x)))

#define CASTS_OF(x) \
    {"Cast", "{'dtype': 'float32'}", {x}, .reference = cast}, \
    {"Cast", "{'dtype': 'int32'}", {x}, .reference = cast, .constant_inputs = 1}, \
    {"Cast", "{'dtype': 'int64'}", {x}, .reference = cast, .constant_inputs = 1}, \
    {"Cast", "{'dtype': 'uint8'}", {x}, .reference = cast, .constant_inputs = 1}, \
    {"Cast", "{'dtype': 'bool'}", {x}, .reference = cast, .constant_inputs = 1}

const op_case op_elementwise_cases[] = {
    BINARY("Add", add),
    BINARY("Sub", subtract),
    BINARY("Mul", multiply),
    BINARY("Maximum", maximum),
    BINARY("Minimum", minimum),
    BINARY("SquaredDifference", squared_difference),
    BINARY("Equal", equal),
    BINARY("Greater", greater),
    BINARY("Less", less),
    BROADCASTS("Div", divide, "", "0.5 to 2"),
    BROADCASTS("Pow", power, "0.5 to 2", ""),
    INTEGERS("Pow", power, "-4 to 4", "0 to 9"),

    // Many blocks and several threads, with each way of spreading an input.
    {"Mul", NULL, {"[?141000]", "[?141000]"}, .reference = multiply},
    {"Mul", NULL, {"[?141000]", "[]"}, .reference = multiply, .constant_inputs = 2},
    {"Add", NULL, {"[?20011, 7]", "[7]"}, .reference = add},
    {"Sub", NULL, {"[?20011, 7]", "[?20011, 1]"}, .reference = subtract},
    {"Mul", NULL, {"[?61, 1]", "[2311]"}, .reference = multiply},
    {"Mul", NULL, {"[?7, 1, 211, 1]", "[9, 1, 11]"}, .reference = multiply},
    {"Add", NULL, {"[?5, 300, 7]", "[?5, 1, 7]"}, .reference = add},
    {"Add", NULL, {"[2, 1, 2, 1, 2, 1, 2, 1]", "[1, 2, 1, 2, 1, 2, 1, 2]"}, .reference = add},

    {"Add", NULL, {"int32 [1] = 2147483647", "int32 [] = 1"}, .outputs = {"int32 [1] = -2147483648"}},
    {"Sub", NULL, {"uint8 [1] = 1", "uint8 [] = 2"}, .outputs = {"uint8 [1] = 255"}},
    {"Mul", NULL, {"int64 [1] = 0x1p62", "int64 [] = 2"}, .outputs = {"int64 [1] = -0x1p63"}},
    {"Neg", NULL, {"int32 [1] = -2147483648"}, .outputs = {"int32 [1] = -2147483648"}},
    {"Abs", NULL, {"int64 [1] = -0x1p63"}, .outputs = {"int64 [1] = -0x1p63"}},
    {"Square", NULL, {"uint8 [2] = 3, 17"}, .outputs = {"uint8 [2] = 9, 33"}},
    {"Equal", NULL, {"bool [?37]", "bool [?37]"}, .reference = equal},
    {"Equal", NULL, {"[3] = 1, nan, 0", "[3] = 1, nan, -0"}, .outputs = {"bool [3] = 1, 0, 1"}},
    {"Maximum", NULL, {"[36] = nan, 1", "[36] = 1, nan"}, .outputs = {"[36] = nan"}},
    {"Minimum", NULL, {"[36] = nan, 1", "[36] = 1, nan"}, .outputs = {"[36] = nan"}},
    {"Maximum", NULL, {"[3] = 1, 2, 3", "[] = 2"}, .outputs = {"[3] = 2, 2, 3"}, .gradients = {"[3] = 0, 1, 1", "[] = 1"}},
    {"Minimum", NULL, {"[3] = 1, 2, 3", "[] = 2"}, .outputs = {"[3] = 1, 2, 2"}, .gradients = {"[3] = 1, 1, 0", "[] = 1"}},
    {"Pow", NULL, {"[2] = -3, 0", "[] = 2"}, .outputs = {"[2] = 9, 0"}, .gradients = {"[2] = -6, 0", "[] = 0"}},
    {"Pow", NULL, {"[3] = -3, 0, 1e-40", "[] = 0"}, .outputs = {"[3] = 1"}, .gradients = {"[3] = 0"}},
    {"Pow", NULL, {"[2] = -2, 0", "[3, 1] = 1, 3, 0"}, .outputs = {"[3, 2] = -2, 0, -8, 0, 1, 1"}, .gradients = {"[2] = 13, 1"}},
    {"Pow", NULL, {"[?37] -2 to -0.5", "[] = -3"}, .reference = power, .constant_inputs = 2},
    {"Pow", NULL, {"int32 [] = 2", "int32 [2] = 1, -3"}, .error = "cannot be raised to the power -3"},
    {"Add", NULL, {"[?4, 3]", "[2]"}, .error = "(Add): cannot broadcast [?, 3] from \"x0\" with [2] from \"x1\""},
    {"Add", NULL, {"[?4]", "[?3]"}, .error = "cannot broadcast [4] from \"x0\" with [3] from \"x1\""},
    {"Mul", NULL, {"[2]", "int64 [2]"}, .error = "cannot mix float32 from \"x0\" with int64 from \"x1\""},
    {"Div", NULL, {"int32 [2]", "int32 [2]"}, .error = "expected float32, found int32 from \"x0\""},
    {"Add", NULL, {"bool [2]", "bool [2]"}, .error = "expected float32, int32, int64 or uint8, found bool from \"x0\""},

    {"Select", NULL, {"bool [?5, 37]", "[?5, 37]", "[?5, 37]"}, .reference = choose},
    {"Select", NULL, {"bool [?5, 1]", "[7]", "[]"}, .reference = choose},
    {"Select", NULL, {"bool [?0]", "[?0]", "[1]"}, .reference = choose},
    {"Select", NULL, {"bool [?37]", "int32 [?37]", "int32 []"}, .reference = choose},
    {"Select", NULL, {"bool [?37]", "int64 [?37]", "int64 []"}, .reference = choose},
    {"Select", NULL, {"bool [?37]", "bool [?37]", "bool [?37]"}, .reference = choose},
    {"Select", NULL, {"bool [2] = 1, 0", "[2] = 1, nan", "[2] = nan, 2"}, .outputs = {"[2] = 1, 2"}},
    {"Select", NULL, {"[2]", "[2]", "[2]"}, .error = "the condition: expected bool, found float32 from \"x0\""},
    {"Select", NULL, {"bool [1]", "[2]", "[3]"}, .error = "cannot broadcast [2] from \"x1\" with [3] from \"x2\""},

    {"AddN", NULL, {"[?5, 7]"}, .reference = add},
    {"AddN", NULL, {"[?5, 7]", "[5, 7]"}, .reference = add},
    {"AddN", NULL, {"[?70001]", "[?70001]", "[?70001]"}, .reference = add},
    {"AddN", NULL, {"[?0]", "[?0]"}, .reference = add},
    {"AddN", NULL, {"int64 [1500]", "int64 [1500]", "int64 [1500]"}, .reference = add},
    {"AddN", NULL, {"[] = 1", "[] = 1e9", "[] = -1e9", "[] = 2"}, .outputs = {"[] = 2"}},
    {"AddN", NULL, {"[2]", "[2]", "[1]"}, .error = "expected one shape, found [2] from \"x0\" and [1] from \"x2\""},

    {"BiasAdd", NULL, {"[?5, 3, 7]", "[7]"}, .reference = add},
    {"BiasAdd", NULL, {"[7]", "[7]"}, .reference = add},
    {"BiasAdd", NULL, {"[?0, 7]", "[7]"}, .reference = add},
    {"BiasAdd", NULL, {"int32 [?2, 7]", "int32 [7]"}, .reference = add},
    {"BiasAdd", NULL, {"[?2, 7]", "[1]"}, .error = "cannot add the bias [1] from \"x1\" to the last axis of [?, 7]"},
    {"BiasAdd", NULL, {"[]", "[1]"}, .error = "expected at least 1 dimension, found [] from \"x0\""},

    UNARY("Neg", negate),
    UNARY("Abs", absolute),
    UNARY("Square", square),
    UNARY("Relu", relu),
    REAL_UNARY("Sqrt", root, "0.1 to 9"),
    REAL_UNARY("Rsqrt", inverse_root, "0.1 to 9"),
    REAL_UNARY("Exp", exponential, "-9 to 9"),
    REAL_UNARY("Log", logarithm, "0.1 to 9"),
    REAL_UNARY("Tanh", tangent, "-9 to 9"),
    REAL_UNARY("Sigmoid", sigmoid, "-9 to 9"),
    REAL_UNARY("Gelu", gelu, "-6 to 6"),
    {"Relu", NULL, {"[3] = -1, 0, 1"}, .outputs = {"[3] = 0, 0, 1"}, .gradients = {"[3] = 0, 0, 1"}},
    {"Abs", NULL, {"[3] = -1, 0, 1"}, .outputs = {"[3] = 1, 0, 1"}, .gradients = {"[3] = -1, 0, 1"}},
    {"Gelu", NULL, {"[2] = -1e30, 1e30"}, .outputs = {"[2] = 0, 1e30"}, .gradients = {"[2] = 0, 1"}},
    {"Exp", NULL, {"int32 [2]"}, .error = "expected float32, found int32 from \"x0\""},

    CASTS_OF("[?37] 0 to 9"),
    CASTS_OF("int32 [?37] 0 to 9"),
    CASTS_OF("int64 [?37] 0 to 9"),
    CASTS_OF("uint8 [?37] 0 to 255"),
    CASTS_OF("bool [?37]"),
    {"Cast", "{'dtype': 'int32'}", {"[35] = -1.9, 1.9, nan, 3e9, -inf"}, .outputs = {"int32 [35] = -1, 1, 0, 2147483647, -2147483648"}},
    {"Cast", "{'dtype': 'int64'}", {"[3] = nan, 1e30, -1e30"}, .outputs = {"int64 [3] = 0, 0x1p63, -0x1p63"}},
    {"Cast", "{'dtype': 'uint8'}", {"[3] = nan, 300, -4"}, .outputs = {"uint8 [3] = 0, 255, 0"}},
    {"Cast", "{'dtype': 'uint8'}", {"int64 [2] = 257, -1"}, .outputs = {"uint8 [2] = 1, 255"}},
    {"Cast", "{'dtype': 'bool'}", {"int64 [2] = 0x1p32, 0"}, .outputs = {"bool [2] = 1, 0"}},
    {"Cast", "{'dtype': 'string'}", {"[2]"}, .error = "cannot convert to string"},

    {"SigmoidCrossEntropy", NULL, {"[?5, 7] -9 to 9", "[?5, 7] 0 to 1"}, .reference = sigmoid_entropy, .constant_inputs = 2},
    {"SigmoidCrossEntropy", NULL, {"[?0]", "[?0]"}, .reference = sigmoid_entropy, .constant_inputs = 2},
    {"SigmoidCrossEntropy", NULL, {"[3] = -1000, 1000, 0", "[3] = 1"}, .outputs = {"[3] = 1000, 0, 0.69314718"},
     .gradients = {"[3] = -1, 0, -0.5", "[3] = 0"}},
    {"SigmoidCrossEntropy", NULL, {"[35] = -inf, inf, -inf, inf, nan", "[35] = 0, 1, 1, 0, 1"},
     .outputs = {"[35] = 0, 0, inf, inf, nan"}, .gradients = {"[35] = 0, 0, -1, 1, nan"}},
    {"SigmoidCrossEntropy", NULL, {"[3]", "[3] = 0, -1, 1"}, .error = "label -1 is out of range"},
    {"SigmoidCrossEntropy", NULL, {"[3]", "[3] = 0, 1, nan"}, .error = "nan is out of range"},
    {"SigmoidCrossEntropyGrad", NULL, {"[3]", "[3]", "[3] = 1.001, 0, 1"}, .error = "label 1.001 is out of range"},
    {"SigmoidCrossEntropy", NULL, {"[?4, 1]", "[?4]"}, .error = "need labels of shape [?, 1], found [?] from \"x1\""},
    {0},
};
// clang-format on
