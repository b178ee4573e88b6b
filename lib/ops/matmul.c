#include "ops/matmul.h"

#include "ops/cut.h"
#include "ops/derive.h"
#include "ops/infer.h"

static dtf_status cannot_multiply(const dtf_inference *call, const char *reason) {
    const dtf_matmul_params *params = call->params;
    return dtf_invalid("cannot multiply %s%s by %s%s%s", params->transpose_a ? "the transpose of " : "",
                       dtf_infer_input_text(call, 0).chars, params->transpose_b ? "the transpose of " : "",
                       dtf_infer_input_text(call, 1).chars, reason);
}

static dtf_status infer_matmul(const dtf_inference *call) {
    const dtf_matmul_params *params = call->params;
    const dtf_shape *a = &call->inputs[0].shape, *b = &call->inputs[1].shape;
    DTF_TRY(dtf_infer_dtypes(call, 0, 1, DTF_NUMBERS));
    if (a->rank < 2 || b->rank < 2)
        return cannot_multiply(call, ": each needs at least 2 dimensions");
    int64_t a_depth = dtf_matrix_columns(a, params->transpose_a), b_depth = dtf_matrix_rows(b, params->transpose_b);
    if (a_depth != b_depth && a_depth >= 0 && b_depth >= 0)
        return cannot_multiply(call, "");
    dtf_shape shape = *a, b_batch = *b;
    shape.rank -= 2;
    b_batch.rank -= 2;
    if (!dtf_shape_broadcast(&shape, &b_batch))
        return cannot_multiply(call, ": their batch axes do not broadcast");
    shape.dims[shape.rank++] = dtf_matrix_rows(a, params->transpose_a);
    shape.dims[shape.rank++] = dtf_matrix_columns(b, params->transpose_b);
    call->outputs[0] = (dtf_spec){.dtype = call->inputs[0].dtype, .shape = shape};
    return DTF_OK;
}

static double matmul_flops(const dtf_inference *call) {
    const dtf_matmul_params *params = call->params;
    int64_t depth = dtf_matrix_columns(&call->inputs[0].shape, params->transpose_a);
    return 2 * dtf_shape_work(&call->outputs[0].shape) * (double)DTF_MAX(depth, 1);
}

static dtf_output multiply(dtf_builder *builder, dtf_output a, bool transpose_a, dtf_output b, bool transpose_b) {
    return dtf_build(builder, "MatMul", json_pack("{s:b, s:b}", "transpose_a", transpose_a, "transpose_b", transpose_b),
                     a, b);
}

static dtf_output as_rows(dtf_builder *builder, dtf_output x, int64_t columns) {
    return dtf_build(builder, "Reshape", json_pack("{s:[i, I]}", "shape", -1, (json_int_t)columns), x);
}

static dtf_output gradient_of_a(const dtf_gradient *gradient) {
    const dtf_matmul_params *params = gradient->node->params;
    dtf_output b = gradient->node->inputs[1], dy = gradient->dy[0];
    dtf_output full = params->transpose_a ? multiply(gradient->builder, b, params->transpose_b, dy, true)
                                          : multiply(gradient->builder, dy, false, b, !params->transpose_b);
    return dtf_derive_unbroadcast(gradient, 0, full, 2);
}

static dtf_output gradient_of_b(const dtf_gradient *gradient) {
    const dtf_matmul_params *params = gradient->node->params;
    dtf_output a = gradient->node->inputs[0], dy = gradient->dy[0];
    const dtf_shape *b = &dtf_input_spec(gradient->node, 1)->shape;

    // One matrix applied to a whole batch: a single product over all rows also sums over the batch.
    bool flatten = dtf_output_spec(a)->shape.rank > 2 && b->rank == 2 && !params->transpose_a && dtf_shape_count(b) > 0;
    if (flatten) {
        a = as_rows(gradient->builder, a, dtf_matrix_rows(b, params->transpose_b));
        dy = as_rows(gradient->builder, dy, dtf_matrix_columns(b, params->transpose_b));
    }
    dtf_output full = params->transpose_b ? multiply(gradient->builder, dy, true, a, params->transpose_a)
                                          : multiply(gradient->builder, a, !params->transpose_a, dy, false);
    return flatten ? full : dtf_derive_unbroadcast(gradient, 1, full, 2);
}

static void derive_matmul(dtf_gradient *gradient) {
    int first = dtf_derive_first_input(gradient->node);
    for (int turn = 0; turn < 2; turn++) {
        int input = first ^ turn;
        if (gradient->wanted[input])
            gradient->dx[input] = input == 0 ? gradient_of_a(gradient) : gradient_of_b(gradient);
    }
}

static int depth_axis(const dtf_inference *call, int input) {
    const dtf_matmul_params *params = call->params;
    return call->inputs[input].shape.rank - (input == 0 ? 1 + params->transpose_a : 2 - params->transpose_b);
}

static bool cut_matmul(const dtf_inference *call, dtf_cut *cut) {
    if (cut->axis < call->inputs[cut->input].shape.rank - 2)
        return dtf_cut_broadcast(call, cut, 2);
    cut->inputs[cut->input] = cut->axis;
    if (cut->axis == depth_axis(call, cut->input))
        cut->inputs[!cut->input] = depth_axis(call, !cut->input);
    else
        cut->outputs[0] = call->outputs[0].shape.rank - 2 + cut->input;
    return true;
}

static const dtf_field fields[] = {
    {DTF_FIELD(dtf_matmul_params, transpose_a, BOOL)},
    {DTF_FIELD(dtf_matmul_params, transpose_b, BOOL)},
    {0},
};

const dtf_op dtf_matmul_ops[] = {
    {"MatMul", "a, b", "the matrix product; axes before the last two are a batch, and broadcast", 2, 2,
     .fields = fields, .params_size = sizeof(dtf_matmul_params), .infer = infer_matmul, .gradient = derive_matmul,
     .flops = matmul_flops, .cut = cut_matmul, .linear = 3},
    {0},
};
