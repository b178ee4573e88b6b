#include "support/op_case.h"

#define SIX "[?2, 3] = 1, 2, 3, 4, 5, 6"

// clang-format off
const op_case op_sized_cases[] = {
    {"Broadcast", "{'shape': [2, 1, 2]}", {"[?2, 1] = 1, 2"}, .outputs = {"[2, 2, 2] = 1, 1, 2, 2"}, .gradients = {"[2, 1] = 4"}},
    {"Broadcast", "{'shape': [1, 1], '_sizes': [['size', 1, 0]]}", {"int64 [2] = 7, 8", "bool [?3]"},
     .outputs = {"int64 [3, 2] = 7, 8"}},
    {"Broadcast", "{'shape': [0, 1]}", {"bool [1, 2] = 1"}, .outputs = {"bool [0, 2]"}},
    {"Broadcast", "{'shape': [2]}", {"[3]"}, .error = "cannot broadcast [3] from \"x0\" with [2]"},
    {"Broadcast", "{'shape': [-1]}", {"[3]"}, .error = "1 keeps an axis as it is"},
    {"Broadcast", "{'shape': [1], '_sizes': [['size', 1, 1]]}", {"[1]", "[3]"}, .error = "axis 1 of input 1, which is not there"},
    {"Broadcast", "{'shape': [1], '_sizes': [['+', -5, ['size', 1, 0]]]}", {"[1]", "[?3]"}, .error = "comes to -2"},
    {"Broadcast", "{'shape': [1], '_sizes': [['%', 1, 2]]}", {"[1]"}, .error = "expected a size"},

    {"StridedSlice", "{'axis': 1, 'begin': 0, 'count': 2, 'step': 2}", {SIX}, .outputs = {"[2, 2] = 1, 3, 4, 6"},
     .gradients = {"[2, 3] = 1, 0, 1"}},
    {"StridedSlice", "{'axis': 1, 'begin': 2, 'count': 2, 'step': -1}", {SIX}, .outputs = {"[2, 2] = 3, 2, 6, 5"},
     .gradients = {"[2, 3] = 0, 1, 1"}},
    {"StridedSlice", "{'axis': 0, 'begin': ['+', ['size', 1, 0], -3], 'count': ['floor', ['/', ['size', 1, 0], 3]]}",
     {SIX, "bool [?4]"}, .outputs = {"[1, 3] = 4, 5, 6"}, .gradients = {"[2, 3] = 0, 0, 0, 1, 1, 1"}},
    {"StridedSlice", "{'axis': 0, 'begin': 9, 'count': 0}", {"int64 [2, 3]"}, .outputs = {"int64 [0, 3]"}},
    {"StridedSlice", "{'axis': 1, 'begin': 1, 'count': 2, 'step': 2}", {SIX}, .error = "indexes 1 to 3 pass the end of axis 1"},
    {"StridedSlice", "{'axis': 1, 'begin': 0, 'count': 2, 'step': -1}", {SIX}, .error = "indexes 0 to -1 pass the end"},
    {"StridedSliceGrad", "{'axis': 1, 'begin': 2, 'count': 2, 'step': -2}", {SIX, "[?2, 2] = 1, 2, 3, 4"},
     .outputs = {"[2, 3] = 2, 0, 1, 4, 0, 3"}},

    {"Size", "{'value': ['*', ['size', 0, 0], ['size', 0, 1]], 'dtype': 'int64'}", {"bool [?2, 3]"}, .outputs = {"int64 [] = 6"}},
    {"Size", "{'value': ['/', ['max', ['size', 0, 0], 1], 4]}", {"bool [?2, 3]"}, .outputs = {"[] = 0.5"}},
    {"Size", "{'value': ['/', 1, ['<', ['size', 0, 0], 1]], 'dtype': 'int64'}", {"bool [?2]"}, .error = "a size comes to inf"},
    {0},
};
// clang-format on
