// Cases of the functions, activations and logic that models bring. cpu_functions_test has their accuracy.
#include "support/op_elementwise.h"

// clang-format off
ELEMENTWISE(error_function, erf(x))
ELEMENTWISE(sine, sin(x))
ELEMENTWISE(cosine, cos(x))
ELEMENTWISE(tangent, tan(x))
ELEMENTWISE(arc_sine, asin(x))
ELEMENTWISE(arc_cosine, acos(x))
ELEMENTWISE(arc_tangent, atan(x))
ELEMENTWISE(hyperbolic_sine, sinh(x))
ELEMENTWISE(hyperbolic_cosine, cosh(x))
ELEMENTWISE(inverse_hyperbolic_sine, asinh(x))
ELEMENTWISE(inverse_hyperbolic_cosine, acosh(x))
ELEMENTWISE(inverse_hyperbolic_tangent, atanh(x))
ELEMENTWISE(log_of_one_more, log(1 + x))
ELEMENTWISE(exp_less_one, exp(x) - 1)
ELEMENTWISE(reciprocal, 1 / x)
ELEMENTWISE(rounded_down, floor(x))
ELEMENTWISE(rounded_up, ceil(x))
ELEMENTWISE(rounded, rint(x))
ELEMENTWISE(sign, (x > 0) - (x < 0))

ELEMENTWISE(tanh_gelu, x * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2)
ELEMENTWISE(elu, x > 0 ? x : exp(x) - 1)
ELEMENTWISE(selu, 1.05070102 * (x > 0 ? x : 1.67326319 * (exp(x) - 1)))
ELEMENTWISE(celu_by_3, fmax(0, x) + fmin(0, 3 * (exp(x / 3) - 1)))
ELEMENTWISE(hard_sigmoid, fmax(0, fmin(1, 0.2 * x + 0.5)))
ELEMENTWISE(hard_swish, x * fmax(0, fmin(1, x / 6 + 0.5)))
ELEMENTWISE(mish, x * tanh(log1p(exp(x))))
ELEMENTWISE(softsign, x / (1 + fabs(x)))
ELEMENTWISE(parametric_relu, x > 0 ? x : x * y)
ELEMENTWISE(clip, fmin(fmax(x, y), z))

ELEMENTWISE(both, x != 0 && y != 0)
ELEMENTWISE(either, x != 0 || y != 0)
ELEMENTWISE(differ, x != y)
ELEMENTWISE(at_least, x >= y)
ELEMENTWISE(at_most, x <= y)
ELEMENTWISE(quotient_toward_zero, y == 0 ? 0 : trunc(x / y))
ELEMENTWISE(quotient_down, y == 0 ? 0 : floor(x / y))
ELEMENTWISE(truncated_remainder, y == 0 ? x : fmod(x, y))
ELEMENTWISE(floored_remainder, y == 0 ? x : x - y * floor(x / y))

#define COMPOSITE(op, attrs, function, x) {op, attrs, {"[?3, 19]" x}, .reference = (function)}

// Values, and their slopes.
#define AT(op, attrs, count, x, y, slopes) \
    {op, attrs, {"[?" #count "] = " x}, .outputs = {"[" #count "] = " y}, .gradients = {"[" #count "] = " slopes}}

#define TANH_FORM "{'approximate': true}"
#define TRUNCATED "{'truncated': true}"
#define ODD_VALUES "[?5] = -inf, 0x1.fffffep127, 0, nan, inf"

const op_case op_function_cases[] = {
    REAL_UNARY("Erf", error_function, "-5 to 5"),
    REAL_UNARY("Sin", sine, "-9 to 9"),
    REAL_UNARY("Cos", cosine, "-9 to 9"),
    REAL_UNARY("Asin", arc_sine, "-0.99 to 0.99"),
    REAL_UNARY("Atan", arc_tangent, "-9 to 9"),
    REAL_UNARY("Log1p", log_of_one_more, "-0.9 to 9"),
    REAL_UNARY("Expm1", exp_less_one, "-9 to 9"),
    REAL_UNARY("Floor", rounded_down, "-9 to 9"),
    REAL_UNARY("Round", rounded, "-9 to 9"),
    {"Sin", NULL, {"[?37] -1e5 to 1e5"}, .reference = sine},
    {"Sin", NULL, {"[?5003] -4e7 to 4e7"}, .reference = sine, .constant_inputs = 1},
    {"Cos", NULL, {"[?37] -3e38 to 3e38"}, .reference = cosine, .constant_inputs = 1},
    {"Round", NULL, {"[5] = -2.5, -1.5, 0.5, 1.5, 8388609"}, .outputs = {"[5] = -2, -2, 0, 2, 8388609"}},
    AT("Erf", NULL, 3, "-inf, 0, 1e30", "-1, 0, 1", "0, 1.1283792, 0"),
    AT("Atan", NULL, 2, "-inf, 1e30", "-1.5707963, 1.5707963", "0"),
    AT("Expm1", NULL, 2, "-inf, 0", "-1, 0", "0, 1"),

    COMPOSITE("Tan", NULL, tangent, "-1.5 to 1.5"),
    COMPOSITE("Acos", NULL, arc_cosine, "-0.99 to 0.99"),
    COMPOSITE("Sinh", NULL, hyperbolic_sine, "-5 to 5"),
    COMPOSITE("Cosh", NULL, hyperbolic_cosine, "-5 to 5"),
    COMPOSITE("Asinh", NULL, inverse_hyperbolic_sine, "-5 to 5"),
    COMPOSITE("Acosh", NULL, inverse_hyperbolic_cosine, "1.1 to 9"),
    COMPOSITE("Atanh", NULL, inverse_hyperbolic_tangent, "-0.99 to 0.99"),
    COMPOSITE("Reciprocal", NULL, reciprocal, "0.1 to 9"),
    AT("Sinh", NULL, 3, "-89, 0, 89", "-2.2448064e38, 0, 2.2448064e38", "2.2448064e38, 1, 2.2448064e38"),
    AT("Cosh", NULL, 3, "-89, 0, 89", "2.2448064e38, 1, 2.2448064e38", "-2.2448064e38, 0, 2.2448064e38"),
    AT("Asinh", NULL, 3, "-1e30, 0, inf", "-69.7707, 0, inf", "0, 1, 0"),
    AT("Acosh", NULL, 2, "1e30, inf", "69.7707, inf", "0"),

    COMPOSITE("Ceil", NULL, rounded_up, "-9 to 9"),
    {"Ceil", NULL, {"int64 [?9] -9 to 9"}, .reference = rounded_up},
    UNARY("Sign", sign),
    {"Sign", NULL, {"uint8 [3] = 0, 1, 255"}, .outputs = {"uint8 [3] = 0, 1, 1"}},
    AT("Sign", NULL, 3, "-1e-40, 0, inf", "-1, 0, 1", "0"),

    {"Gelu", TANH_FORM, {"[?5, 37] -6 to 6"}, .reference = tanh_gelu},
    AT("Gelu", TANH_FORM, 6, "-inf, -1e30, 0, 1e30, inf, nan", "0, 0, 0, 1e30, inf, nan", "0, 0, 0.5, 1, 1, nan"),
    COMPOSITE("Elu", NULL, elu, "-5 to 5"),
    COMPOSITE("Selu", NULL, selu, "-5 to 5"),
    COMPOSITE("Celu", "{'alpha': 3}", celu_by_3, "-5 to 5"),
    COMPOSITE("HardSigmoid", NULL, hard_sigmoid, "-5 to 5"),
    COMPOSITE("HardSwish", NULL, hard_swish, "-5 to 5"),
    COMPOSITE("Mish", NULL, mish, "-9 to 9"),
    COMPOSITE("Softsign", NULL, softsign, "-9 to 9"),
    AT("Elu", "{'alpha': 2}", 4, "-inf, 0, 1000, inf", "-2, 0, 1000, inf", "0, 2, 1, 1"),
    AT("Selu", "{'alpha': 2, 'gamma': 3}", 2, "-1000, 1000", "-6, 3000", "0, 3"),
    AT("HardSigmoid", "{'alpha': 0.5, 'beta': 0.25}", 5, "-inf, -0.5, 0, 1.5, inf", "0, 0, 0.25, 1, 1", "0, 0, 0.5, 0, 0"),
    AT("HardSwish", NULL, 5, "-1e30, -3, 0, 3, inf", "0, 0, 0, 3, inf", "0, 0, 0.5, 1, 1"),
    AT("Mish", NULL, 2, "-1e30, 1e30", "0, 1e30", "0, 1"),
    AT("ThresholdedRelu", NULL, 3, "-2, 1, 1.5", "0, 0, 1.5", "0, 0, 1"),
    AT("Shrink", NULL, 4, "-2, -0.5, 0.5, 2", "-2, 0, 0, 2", "1, 0, 0, 1"),
    AT("Shrink", "{'lambd': 1.5, 'bias': 0.5}", 3, "-2, 1, 2", "-1.5, 0, 1.5", "1, 0, 1"),
    {"HardSigmoid", NULL, {"[1] = nan"}, .outputs = {"[1] = nan"}},
    {"Celu", "{'alpha': 0}", {"[2]"}, .error = "expected a number other than 0"},
    {"Elu", NULL, {"int32 [2]"}, .error = "(Elu): expected float32, found int32 from \"x0\""},

    BINARY("PRelu", parametric_relu),
    {"PRelu", NULL, {"[3] = -2, 0, inf", "[] = 3"}, .outputs = {"[3] = -6, 0, inf"}, .gradients = {"[3] = 3, 3, 1", "[] = -2"}},

    {"Clip", NULL, {"[?5, 7]", "[7]", "[?5, 1]"}, .reference = clip},
    {"Clip", NULL, {"int64 [?37] -9 to 9", "int64 [] = -3", "int64 [] = 4"}, .reference = clip},
    {"Clip", NULL, {"[5] = -inf, 0, 3, 6, 7", "[] = 0", "[] = 6"}, .outputs = {"[5] = 0, 0, 3, 6, 6"},
     .gradients = {"[5] = 0, 1, 1, 1, 0", "[] = 1", "[] = 1"}},
    {"Clip", NULL, {"[4] = nan, 1, 1, 1", "[4] = 0, nan, 0, 5", "[4] = 2, 2, nan, 3"}, .outputs = {"[4] = nan, nan, nan, 3"}},
    {"Clip", NULL, {"[2]", "[]", "int32 []"}, .error = "cannot mix float32 from \"x0\" with int32 from \"x2\""},

    {"Not", NULL, {"bool [?2] = 0, 1"}, .outputs = {"bool [2] = 1, 0"}},
    {"And", NULL, {"bool [?9, 1]", "bool [7]"}, .reference = both},
    {"Or", NULL, {"bool [?9, 1]", "bool [7]"}, .reference = either},
    {"Xor", NULL, {"bool [?9, 1]", "bool [7]"}, .reference = differ},
    {"Not", NULL, {"int32 [2]"}, .error = "(Not): expected bool, found int32 from \"x0\""},
    BINARY("NotEqual", differ),
    BINARY("GreaterEqual", at_least),
    BINARY("LessEqual", at_most),
    {"NotEqual", NULL, {ODD_VALUES, ODD_VALUES}, .outputs = {"bool [5] = 0, 0, 0, 1, 0"}},
    {"GreaterEqual", NULL, {ODD_VALUES, "[] = 0"}, .outputs = {"bool [5] = 0, 1, 1, 0, 1"}},
    {"LessEqual", NULL, {ODD_VALUES, "[] = 0"}, .outputs = {"bool [5] = 1, 0, 1, 0, 0"}},
    {"IsNaN", NULL, {ODD_VALUES}, .outputs = {"bool [5] = 0, 0, 0, 1, 0"}},
    {"IsInf", NULL, {ODD_VALUES}, .outputs = {"bool [5] = 1, 0, 0, 0, 1"}},
    {"IsInf", "{'detect_negative': false}", {ODD_VALUES}, .outputs = {"bool [5] = 0, 0, 0, 0, 1"}},
    {"IsInf", "{'detect_positive': false}", {ODD_VALUES}, .outputs = {"bool [5] = 1, 0, 0, 0, 0"}},
    {"IsInf", "{'detect_negative': false, 'detect_positive': false}", {ODD_VALUES}, .outputs = {"bool [5] = 0"}},

    INTEGERS("TruncateDiv", quotient_toward_zero, "-20 to 20", "-4 to 4"),
    INTEGERS("FloorDiv", quotient_down, "-20 to 20", "-4 to 4"),
    INTEGERS("Mod", floored_remainder, "-20 to 20", "-4 to 4"),
    {"Mod", TRUNCATED, {"int32 [?99] -20 to 20", "int32 [?99] -4 to 4"}, .reference = truncated_remainder},
    {"FloorDiv", NULL, {"[?5, 7] -9 to 9", "[7]"}, .reference = quotient_down},
    {"Mod", NULL, {"[?5, 7] -9 to 9", "[7]"}, .reference = floored_remainder},
    {"Mod", TRUNCATED, {"[?5, 7] -9 to 9", "[7]"}, .reference = truncated_remainder},
    BROADCASTS("Remainder", truncated_remainder, "-9 to 9", "0.5 to 2"),
    {"TruncateDiv", NULL, {"int32 [1] = -2147483648", "int32 [] = -1"}, .outputs = {"int32 [1] = -2147483648"}},
    {"TruncateDiv", NULL, {"int64 [1] = -0x1p63", "int64 [2] = -1, 0"}, .outputs = {"int64 [2] = -0x1p63, 0"}},
    {"TruncateDiv", NULL, {"[2]", "[2]"}, .error = "expected int32, int64 or uint8, found float32"},
    {"Mod", NULL, {"[5] = 0x1p100, 1, -1, 1, inf", "[5] = 3, inf, inf, 0, 1"}, .outputs = {"[5] = 1, 1, inf, nan, nan"}},
    {"Mod", NULL, {"[] = 1", "[] = 0.1"}, .outputs = {"[] = 0.09999999"}, .gradients = {"[] = 1", "[] = -9"}},
    {0},
};
// clang-format on
