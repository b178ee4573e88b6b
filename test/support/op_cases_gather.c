// Cases of Gather, GatherND and ScatterND.
#include <string.h>

#include "support/op_reference.h"

static int64_t from_start(double index, int64_t length) {
    return (int64_t)index + (index < 0 ? length : 0);
}

static void gather(const op_reference_call *call, int axis) {
    const op_array *x = &call->inputs[0], *indices = &call->inputs[1];
    int64_t length = x->spec.shape.dims[axis], inner = dtf_shape_span(&x->spec.shape, axis + 1, x->spec.shape.rank);
    for (int64_t i = 0; i < call->outputs[0].count; i++) {
        int64_t index = from_start(indices->values[i / inner % indices->count], length);
        call->outputs[0].values[i] = x->values[(i / inner / indices->count * length + index) * inner + i % inner];
    }
}

// The element of x that element `picked` of GatherND's result is.
static int64_t source_of(const op_reference_call *call, int shared, int64_t picked) {
    const dtf_shape *x = &call->inputs[0].spec.shape, *indices = &call->inputs[1].spec.shape;
    int depth = (int)indices->dims[indices->rank - 1];
    int64_t inner = dtf_shape_span(x, shared + depth, x->rank), point = picked / inner;
    int64_t place = point / dtf_shape_span(indices, shared, indices->rank - 1);
    for (int i = 0; i < depth; i++)
        place =
            place * x->dims[shared + i] + from_start(call->inputs[1].values[point * depth + i], x->dims[shared + i]);
    return place * inner + picked % inner;
}

static void gather_points(const op_reference_call *call, int shared) {
    for (int64_t i = 0; i < call->outputs[0].count; i++)
        call->outputs[0].values[i] = call->inputs[0].values[source_of(call, shared, i)];
}

static void scatter_points(const op_reference_call *call, bool adds) {
    double *y = call->outputs[0].values;
    memcpy(y, call->inputs[0].values, (size_t)call->inputs[0].count * sizeof *y);
    for (int64_t i = 0; i < call->inputs[2].count; i++)
        y[source_of(call, 0, i)] = call->inputs[2].values[i] + (adds ? y[source_of(call, 0, i)] : 0);
}

OP_REFERENCE_WITH(gather_0, gather, 0)
OP_REFERENCE_WITH(gather_1, gather, 1)
OP_REFERENCE_WITH(gather_2, gather, 2)
OP_REFERENCE_WITH(points_0, gather_points, 0)
OP_REFERENCE_WITH(points_1, gather_points, 1)
OP_REFERENCE_WITH(points_2, gather_points, 2)
OP_REFERENCE_WITH(replace_points, scatter_points, false)
OP_REFERENCE_WITH(add_points, scatter_points, true)

// clang-format off
const op_case op_gather_cases[] = {
    {"Gather", NULL, {"[5, 3]", "int32 [?4, 2] 0 to 4"}, .reference = gather_0},
    {"Gather", NULL, {"[5, 3]", "int64 [1] = -1"}, .error = "-1"}, // a case's inputs are variables
    {"Gather", "{'axis': 1}", {"[?4, 5, 3]", "int64 [2, 3] -5 to 4"}, .reference = gather_1},
    {"Gather", "{'axis': 1}", {"[?4, ?5, 3]", "int32 [] = -2"}, .reference = gather_1},
    {"Gather", "{'axis': -1}", {"[2, 3, 6]", "uint8 [?7] 0 to 5"}, .reference = gather_2},
    {"Gather", "{'axis': -1}", {"bool [?2, 3, 6]", "int32 [4] -6 to 5"}, .reference = gather_2},
    {"Gather", "{'axis': 1}", {"[?0, 5]", "int32 [2] = 1, 4"}, .reference = gather_1},
    {"Gather", "{'axis': 1}", {"[?2, 5]", "int32 [0]"}, .reference = gather_1},
    {"Gather", "{'axis': 1}", {"[?2, 5]", "int32 [1] = 5"}, .error = "out of range"},
    {"Gather", "{'axis': 1}", {"[?2, 5]", "int32 [1] = -6"}, .error = "out of range"},
    {"Gather", "{'axis': 1}", {"[?2, 5]", "int64 [1] = 4294967296"}, .error = "out of range"},
    {"Gather", "{'axis': 2}", {"[?2, 5]", "int32 [1]"}, .error = "(Gather): there is no axis 2 in [?, 5]"},
    {"Gather", NULL, {"[2, 5]", "[1]"}, .error = "the indices: expected int32, int64 or uint8, found float32"},
    {"Gather", NULL, {"[2, 1, 1, 1, 1, 1, 1, 1]", "int32 [1, 1]"}, .error = "would have over 8 dimensions"},

    {"GatherND", NULL, {"[4, 3]", "int64 [?5, 1] -4 to 3"}, .reference = points_0},
    {"GatherND", NULL, {"[?4, ?3, 2]", "int64 [?5, 2, 2] -3 to 2"}, .reference = points_0},
    {"GatherND", NULL, {"int32 [?4, 3, 5] -99 to 99", "int32 [3] = 3, -1, 2"}, .reference = points_0},
    {"GatherND", "{'batch_dims': 1}", {"[?4, 3, 2]", "int64 [?4, 1] -3 to 2"}, .reference = points_1},
    {"GatherND", "{'batch_dims': 1}", {"[?4, 3, ?5, 2]", "int64 [?4, 3, 2] -3 to 2"}, .reference = points_1},
    {"GatherND", "{'batch_dims': 2}", {"[?2, 3, 4]", "int64 [?2, 3, 5, 1] -4 to 3"}, .reference = points_2},
    // Each would be another element, if only its place in the whole were checked.
    {"GatherND", NULL, {"[4, 3]", "int64 [1, 2] = 0, 3"}, .error = "3 is out of range"},
    {"GatherND", NULL, {"[4, 3]", "int64 [1, 2] = 2, -4"}, .error = "-4 is out of range"},
    {"GatherND", NULL, {"[4, 4]", "int64 [1, 2] = 4611686018427387904, 1"}, .error = "out of range"},
    {"GatherND", "{'batch_dims': 1}", {"[2, 3]", "int64 [2, 1] = 3, 0"}, .error = "out of range"},
    {"GatherND", NULL, {"[4, 3]", "int64 [1, 3]"}, .error = "whose last axis has from 1 to 2 coordinates"},
    {"GatherND", "{'batch_dims': 1}", {"[4, 3]", "int64 [5, 1]"}, .error = "indices that start with the axes [4]"},

    {"ScatterND", NULL, {"[?4, 3]", "int64 [2, 1] = 2, -1", "[2, 3]"}, .reference = replace_points},
    {"ScatterND", NULL, {"[?4, 3, 2]", "int32 [3, 2] = 0, 1, -1, 2, 2, -3", "[3, 2]"}, .reference = replace_points},
    {"ScatterND", "{'reduction': 'add'}", {"[3, ?2]", "int64 [?4, 3, 2] -2 to 1", "[?4, 3]"}, .reference = add_points},
    {"ScatterND", "{'reduction': 'max'}", {"int32 [3] = 1, 5, 9", "int64 [3, 1] = 0, 0, 2", "int32 [3] = 4, 2, 7"},
     .outputs = {"int32 [3] = 4, 5, 9"}},
    {"ScatterND", NULL, {"[4, 3]", "int64 [1, 2] = 0, 3", "[1]"}, .error = "3 is out of range"},
    {"ScatterND", NULL, {"[4, 3]", "int64 [2, 1]", "[2]"}, .error = "the updates: expected float32 [2, 3]"},
    {0},
};
// clang-format on
