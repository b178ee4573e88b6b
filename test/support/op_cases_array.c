// Cases of the ops that make or move elements.
#include <string.h>

#include "ops/array.h"
#include "support/op_case.h"

static void same_elements(const op_reference_call *call) {
    memcpy(call->outputs[0].values, call->inputs[0].values, (size_t)call->inputs[0].count * sizeof(double));
}

static void transpose(const op_reference_call *call) {
    const dtf_ints *perm = &((const dtf_transpose_params *)call->params)->perm;
    const op_array *y = call->outputs;
    int rank = y->spec.shape.rank;
    for (int64_t i = 0, at[DTF_MAX_RANK], source[DTF_MAX_RANK]; i < y->count; i++) {
        op_coordinates(&y->spec.shape, i, at);
        for (int axis = 0; axis < rank; axis++)
            source[perm->given ? (perm->values[axis] + rank) % rank : rank - 1 - axis] = at[axis];
        y->values[i] = *op_element(call->inputs, rank, source);
    }
}

// Copies between `part` and the block of `whole` that starts at `corner`.
static void move(const op_array *part, const op_array *whole, const int64_t *corner, bool into_whole) {
    int rank = part->spec.shape.rank;
    for (int64_t i = 0, at[DTF_MAX_RANK]; i < part->count; i++) {
        op_coordinates(&part->spec.shape, i, at);
        for (int axis = 0; axis < rank; axis++)
            at[axis] += corner[axis];
        if (into_whole)
            *op_element(whole, rank, at) = part->values[i];
        else
            part->values[i] = *op_element(whole, rank, at);
    }
}

static void parts(const op_reference_call *call) {
    bool joining = strcmp(call->op, "Concat") == 0;
    const op_array *whole = joining ? call->outputs : call->inputs, *pieces = joining ? call->inputs : call->outputs;
    int64_t axis = (((const dtf_parts_params *)call->params)->axis + whole->spec.shape.rank) % whole->spec.shape.rank;
    int64_t corner[DTF_MAX_RANK] = {0};
    for (int i = 0; i < (joining ? call->input_count : call->output_count); i++) {
        move(&pieces[i], whole, corner, joining);
        corner[axis] += pieces[i].spec.shape.dims[axis];
    }
}

static void slice(const op_reference_call *call) {
    move(call->outputs, call->inputs, ((const dtf_slice_params *)call->params)->begin.values, false);
}

static void pad(const op_reference_call *call) {
    move(call->inputs, call->outputs, ((const dtf_pad_params *)call->params)->before, true);
}

static void one_hot(const op_reference_call *call) {
    int64_t depth = ((const dtf_one_hot_params *)call->params)->depth;
    for (int64_t i = 0; i < call->outputs[0].count; i++)
        call->outputs[0].values[i] = call->inputs[0].values[i / depth] == (double)(i % depth);
}

// clang-format off
const op_case op_array_cases[] = {
    {"Const", "{'value': 2.5}", .outputs = {"[] = 2.5"}},
    {"Const", "{'value': [[1, 2, 3], [4, 5, 6]]}", .outputs = {"[2, 3] = 1, 2, 3, 4, 5, 6"}},
    {"Const", "{'value': [1, 2, 3, 4], 'shape': [2, 2], 'dtype': 'int32'}", .outputs = {"int32 [2, 2] = 1, 2, 3, 4"}},
    {"Const", "{'value': -7, 'shape': [3, 50001], 'dtype': 'int64'}", .outputs = {"int64 [3, 50001] = -7"}},
    {"Const", "{'value': 0.5, 'shape': [37]}", .outputs = {"[37] = 0.5"}},
    {"Const", "{'value': 255.0, 'shape': [3], 'dtype': 'uint8'}", .outputs = {"uint8 [3] = 255"}},
    {"Const", "{'value': [true, false, 1], 'dtype': 'bool'}", .outputs = {"bool [3] = 1, 0, 1"}},
    {"Const", "{'value': ['nan', 'inf', '-inf']}", .outputs = {"[3] = nan, inf, -inf"}},
    {"Const", "{'value': [[], []]}", .outputs = {"[2, 0]"}},
    {"Const", "{'value': 0.5, 'dtype': 'int64'}", .error = "\"value\": int64 cannot hold 0.5"},
    {"Const", "{'value': 256, 'dtype': 'uint8'}", .error = "uint8 cannot hold 256"},
    {"Const", "{'value': 2147483648, 'dtype': 'int32'}", .error = "int32 cannot hold 2147483648"},
    {"Const", "{'value': 2, 'dtype': 'bool'}", .error = "bool cannot hold 2"},
    {"Const", "{'value': 1e39}", .error = "float32 cannot hold 1e"},
    {"Const", "{'value': 'hello'}", .error = "float32 cannot hold \"hello\"; text needs \"dtype\": \"string\""},
    {"Const", "{'value': 1, 'dtype': 'string'}", .error = "string cannot hold 1"},
    {"Const", "{'value': [[1, 2], [3]]}", .error = "the lists are ragged: expected a list of 2, found a list of 1"},
    {"Const", "{'value': [1, [2]]}", .error = "the lists are ragged: expected one value, found a list of 1"},
    {"Const", "{'value': [[[[[[[[[1]]]]]]]]]}", .error = "lists nest at most 8 deep"},
    {"Const", "{'value': [1, 2, 3], 'shape': [2, 2]}", .error = "shape [2, 2] holds 4 values, but \"value\" has 3"},
    {"Const", "{'value': [1], 'shape': [1e12, 1e12]}", .error = "is too large"},
    {"Placeholder", "{'shape': [3, -1]}", .error = "only the first dimension, the batch, may be -1, found [3, ?]"},
    {"Placeholder", "{'dtype': 'string'}", .error = "strings cannot be fed"},

    {"Identity", NULL, {"[?5, 3]"}, .reference = same_elements},
    {"StopGradient", NULL, {"[?5, 3]"}, .reference = same_elements},
    {"FixedBatch", "{'size': 2}", {"[?5, 3]", "[2, 4]"}, .reference = same_elements},
    {"FixedBatch", "{'size': 2}", {"[]", "[3]"}, .error = "built for batches of exactly 2"},

    {"Reshape", "{'shape': [-1, 2, 3]}", {"[?5, 6]"}, .reference = same_elements},
    {"Reshape", "{'shape': [-1, 4]}", {"int64 [?2, 6] = 1, 2"}, .outputs = {"int64 [3, 4] = 1, 2"}},
    {"Reshape", "{'shape': [6, 5]}", {"[?5, 6]"}, .reference = same_elements},
    {"Reshape", "{'shape': -1}", {"[?5, ?6]"}, .reference = same_elements},
    {"Reshape", "{'shape': []}", {"[?1, 1]"}, .reference = same_elements},
    {"Reshape", "{'shape': [-1, 3]}", {"[?0, 6]"}, .reference = same_elements},
    {"Reshape", "{'shape': [0]}", {"[?4, 0]"}, .reference = same_elements},
    {"Reshape", "{'shape': [7]}", {"[?4, 6]"}, .error = "cannot reshape [?, 6] from \"x0\" to [7]"},
    {"Reshape", "{'shape': [-1, 5]}", {"[?4, 6]"}, .error = "cannot reshape [4, 6] from \"x0\" to ["},
    {"Reshape", "{'shape': [-1, -1]}", {"[4]"}, .error = "only one dimension may be -1, found 2"},
    {"Reshape", "{'shape': [-1, 0]}", {"[0]"}, .error = "-1 has no one value beside a dimension of 0"},

    {"Transpose", NULL, {"[?2, 3] = 1, 2, 3, 4, 5, 6"}, .outputs = {"[3, 2] = 1, 4, 2, 5, 3, 6"}},
    {"Transpose", NULL, {"[?3, 4, 5]"}, .reference = transpose},
    {"Transpose", NULL, {"[]"}, .reference = transpose},
    {"Transpose", NULL, {"[?0, 3]"}, .reference = transpose},
    {"Transpose", NULL, {"[?388, 421]"}, .reference = transpose},
    {"Transpose", "{'perm': [0, 2, 1, 3]}", {"[?2, 3, 4, 5]"}, .reference = transpose},
    {"Transpose", "{'perm': [0, -1, 1, 2]}", {"[?2, 4, 3, 8]"}, .reference = transpose},
    {"Transpose", "{'perm': [0, 1]}", {"[?2, 3]"}, .reference = transpose},
    {"Transpose", "{'perm': [3, 1, 4, 0, 2]}", {"int64 [?3, 1, 4, 35, 2] 0 to 999"}, .reference = transpose},
    {"Transpose", NULL, {"bool [?37, 41]"}, .reference = transpose},
    {"Transpose", "{'perm': [0, 0]}", {"[2, 3]"}, .error = "\"perm\" names axis 0 twice"},
    {"Transpose", "{'perm': [0]}", {"[?2, 3]"}, .error = "\"perm\" needs one entry for each axis of [?, 3]"},

    {"Concat", "{'axis': 1}", {"[?2, 1] = 1, 4", "[?2, 2] = 2, 3, 5, 6"}, .outputs = {"[2, 3] = 1, 2, 3, 4, 5, 6"}},
    {"Concat", "{'axis': -1}", {"[?5, 3]", "[?5, 0]", "[5, 1]", "[?5, 0]"}, .reference = parts},
    {"Concat", "{'axis': 0}", {"[?5, 3]", "[2, 3]", "[?0, 3]"}, .reference = parts},
    {"Concat", "{'axis': 1}", {"[?5, 2, 3]"}, .reference = parts},
    {"Concat", "{'axis': 1}", {"[?0, 2]", "[?0, 3]"}, .reference = parts},
    {"Concat", "{'axis': 1}", {"[?2001, 71]", "[?2001, 3]"}, .reference = parts},
    {"Concat", "{'axis': 1}", {"uint8 [?5, 2, 3]", "uint8 [?5, 1, 3]"}, .reference = parts},
    {"Concat", "{'axis': 0}", {"[?5, 3]", "[?5, 4]"},
     .error = "cannot join [?, 3] from \"x0\" and [?, 4] from \"x1\" along axis 0"},

    {"Split", "{'num': 2, 'axis': 1}", {"[?2, 2] = 1, 2, 3, 4"}, .outputs = {"[2, 1] = 1, 3", "[2, 1] = 2, 4"}},
    {"Split", "{'num': 3, 'axis': -1}", {"[?5, 6]"}, .reference = parts},
    {"Split", "{'num': 3, 'axis': 0}", {"[?6, 5]"}, .reference = parts, .unused_outputs = 5},
    {"Split", "{'num': 1, 'axis': 0}", {"[?6, 5]"}, .reference = parts},
    {"Split", "{'num': 2, 'axis': 1}", {"[?0, 4]"}, .reference = parts},
    {"Split", "{'num': 2, 'axis': 1}", {"[?3, 5]"}, .error = "cannot split axis 1 of [?, 5] from \"x0\" into 2 equal"},

    {"Slice", "{'begin': [1, 1], 'size': [-1, 1]}", {"[?3, 2] = 1, 2, 3, 4, 5, 6"}, .outputs = {"[2, 1] = 4, 6"}},
    {"Slice", "{'begin': [0, 1, 2], 'size': [-1, 2, -1]}", {"[?3, 4, 5]"}, .reference = slice},
    {"Slice", "{'begin': [1, 0], 'size': [2, -1]}", {"[?4, 5]"}, .reference = slice},
    {"Slice", "{'begin': [4, 5], 'size': [-1, 0]}", {"[?4, 5]"}, .reference = slice},
    {"Slice", "{'begin': [0, 1], 'size': [-1, 2]}", {"int64 [?0, 5]"}, .reference = slice},
    {"Slice", "{'begin': [0, 4], 'size': [-1, 2]}", {"[?4, 5]"},
     .error = "\"begin\" 4 and \"size\" 2 pass the end of axis 1 of [?, 5] from \"x0\""},
    {"Slice", "{'begin': [9223372036854775807], 'size': [9223372036854775807]}", {"[4]"}, .error = "pass the end"},

    {"Pad", "{'paddings': [[0, 1], [2, 0]]}", {"[?1, 1] = 5"}, .outputs = {"[2, 3] = 0, 0, 5, 0, 0, 0"}},
    {"Pad", "{'paddings': [[0, 0], [1, 2], [2, 1], [0, 0]]}", {"[?2, 3, 4, 3]"}, .reference = pad},
    {"Pad", "{'paddings': [[1, 1], [0, 3]]}", {"[?0, 2]"}, .reference = pad},
    {"Pad", "{'paddings': []}", {"[]"}, .reference = pad},
    {"Pad", "{'paddings': [[1, 1]]}", {"uint8 [?5]"}, .reference = pad},
    {"Pad", "{'paddings': [[1, -1]]}", {"[5]"}, .error = "axis 0 needs [before, after]"},
    {"Pad", "{'paddings': [[1, 1]]}", {"[5, 2]"}, .error = "\"paddings\" needs one entry for each axis of [5, 2]"},

    {"OneHot", "{'depth': 5}", {"int64 [?7, 3] -1 to 5"}, .reference = one_hot},
    {"OneHot", "{'depth': 3}", {"uint8 [] = 2"}, .outputs = {"[3] = 0, 0, 1"}},
    {"OneHot", "{'depth': 3}", {"int32 [?0]"}, .reference = one_hot},
    {"OneHot", "{'depth': 3}", {"[2]"}, .error = "expected int32, int64 or uint8, found float32 from \"x0\""},

    {"Range", "{'axis': 0}", {"[?4, 3]"}, .outputs = {"int64 [4] = 0, 1, 2, 3"}},
    {"Range", "{'axis': -1}", {"bool [?0, 3]"}, .outputs = {"int64 [3] = 0, 1, 2"}},
    {"Range", "{'axis': 1}", {"int32 [2, ?0]"}, .outputs = {"int64 [0]"}},
    {"Range", "{'axis': 0}", {"[]"}, .error = "there is no axis 0 in []"},
    {"Range", NULL, {"[2]"}, .error = "\"axis\""},
    {0},
};
// clang-format on
