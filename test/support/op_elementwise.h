// What the cases of elementwise ops share.
#pragma once

#include <math.h>

#include "support/op_case.h"

// Defines a reference from an expression of the broadcast inputs' elements x, y and z.
#define ELEMENTWISE(name, expression) \
    static void name(const op_reference_call *call) { \
        const op_array *out = call->outputs; \
        for (int64_t i = 0, at[DTF_MAX_RANK]; i < out->count; i++) { \
            double in[3] = {0}; \
            op_coordinates(&out->spec.shape, i, at); \
            for (int input = 0; input < call->input_count; input++) \
                in[input] = *op_element(&call->inputs[input], out->spec.shape.rank, at); \
            __attribute__((unused)) double x = in[0], y = in[1], z = in[2]; \
            out->values[i] = (expression); \
        } \
    }

// clang-format off
// `x` and `y` are the ranges of the two inputs' values.
#define BROADCASTS(op, function, x, y) \
    {op, NULL, {"[?5, 7]" x, "[?5, 7]" y}, .reference = (function)}, \
    {op, NULL, {"[?3, 1, 5]" x, "[4, 1]" y}, .reference = (function)}, \
    {op, NULL, {"[?1, 3]" x, "[?4, 3]" y}, .reference = (function)}, \
    {op, NULL, {"[]" x, "[?37]" y}, .reference = (function)}, \
    {op, NULL, {"[?0, 3]" x, "[3]" y}, .reference = (function)}

#define INTEGERS(op, function, x, y) \
    {op, NULL, {"int32 [?3, 35]" x, "int32 [35]" y}, .reference = (function)}, \
    {op, NULL, {"int64 [?3, 1]" x, "int64 [35]" y}, .reference = (function)}, \
    {op, NULL, {"uint8 [?3, 35] 3 to 6", "uint8 [?3, 1] 0 to 3"}, .reference = (function)}

#define BINARY(op, function) BROADCASTS(op, function, "", ""), INTEGERS(op, function, "-9 to 9", "-9 to 9")

#define REAL_UNARY(op, function, x) \
    {op, NULL, {"[?5, 37]" x}, .reference = (function)}, \
    {op, NULL, {"[]" x}, .reference = (function)}, \
    {op, NULL, {"[?0, 3]" x}, .reference = (function)}, \
    {op, NULL, {"[37] = nan"}, .outputs = {"[37] = nan"}}

#define UNARY(op, function) \
    REAL_UNARY(op, function, ""), \
    {op, NULL, {"int32 [?37] -9 to 9"}, .reference = (function)}, \
    {op, NULL, {"int64 [?37] -9 to 9"}, .reference = (function)}
// clang-format on
