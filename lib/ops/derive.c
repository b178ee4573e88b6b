#include "ops/derive.h"

#include "ops/infer.h"

static bool depends_on_batch(const dtf_node *node, int input) {
    return dtf_shape_count(&dtf_input_spec(node, input)->shape) == DTF_UNKNOWN;
}

int dtf_derive_first_input(const dtf_node *node) {
    return !depends_on_batch(node, 0) && depends_on_batch(node, 1) ? 0 : 1;
}

// Two symbols that are not the same need not be equal: one may turn out to be 1.
static bool may_widen(dtf_output input, dtf_output other, int own_axes) {
    const dtf_shape *shape = &dtf_output_spec(input)->shape, *wide = &dtf_output_spec(other)->shape;
    if (input.node == other.node && input.port == other.port)
        return false;
    if (wide->rank > shape->rank)
        return true;
    for (int axis = 0; axis < shape->rank - own_axes; axis++) {
        int64_t own = shape->dims[axis], theirs = dtf_aligned_dim(wide, shape->rank, axis);
        if ((own == 1 || own < 0) && theirs != 1 && !(own == theirs && dtf_dim_is_exact(own)))
            return true;
    }
    return false;
}

dtf_output dtf_derive_unbroadcast(const dtf_gradient *gradient, int input, dtf_output full, int own_axes) {
    const dtf_node *node = gradient->node;
    for (int other = 0; other < node->input_count; other++)
        if (may_widen(node->inputs[input], node->inputs[other], own_axes))
            return dtf_build(gradient->builder, "SumLike", NULL, full, node->inputs[input]);
    return full;
}

void dtf_derive_pass_through(dtf_gradient *gradient) {
    for (int i = 0; i < gradient->node->input_count; i++)
        if (gradient->wanted[i])
            gradient->dx[i] = gradient->dy[0];
}

void dtf_derive_by(dtf_gradient *gradient, const char *op, dtf_output operand) {
    if (gradient->wanted[0])
        gradient->dx[0] =
            dtf_build(gradient->builder, op, json_incref(gradient->node->attrs), gradient->dy[0], operand);
}
