// For references that cannot read an op's attributes, whose struct is its family's own.
#pragma once

#include "support/op_case.h"

// Defines a reference that calls `function` with further arguments.
#define OP_REFERENCE_WITH(name, function, ...) \
    static void name(const op_reference_call *call) { \
        function(call, __VA_ARGS__); \
    }
