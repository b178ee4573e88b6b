#include "import/rewriter.h"

#include <math.h>

double dtf_number_in(dtf_rewriter *self, dtf_output value) {
    double number;
    return value.node && dtf_fixed_number(self->knowledge, value, &number) ? number : NAN;
}

bool dtf_is_filled_with(dtf_knowledge *knowledge, dtf_output value, double number) {
    while (dtf_is_made_by(value, "Broadcast") || dtf_is_made_by(value, "Reshape") || dtf_is_made_by(value, "Identity"))
        value = value.node->inputs[0];
    dtf_elements elements = value.node && dtf_is_fixed(knowledge, value) ? dtf_known(knowledge, value) : NULL;
    bool is = elements != NULL;
    for (int64_t i = 0; is && i < dtf_shape_count(&dtf_output_spec(value)->shape); i++)
        is = dtf_size_is(elements[i], number);
    return is;
}

dtf_output dtf_beside_number(dtf_rewriter *self, dtf_output value, const char *op, double *number) {
    for (int side = 0; dtf_is_made_by(value, op) && side < 2; side++) {
        *number = dtf_number_in(self, value.node->inputs[side]);
        if (!isnan(*number) && dtf_rank_of(value.node->inputs[!side]) == dtf_rank_of(value))
            return value.node->inputs[!side];
    }
    *number = NAN;
    return (dtf_output){0};
}

bool dtf_is_by_channel(dtf_output value, dtf_output x) {
    dtf_shape own = dtf_spec_of(value).shape, wide = dtf_spec_of(x).shape;
    bool is = own.rank >= 1 && own.rank <= wide.rank && own.dims[own.rank - 1] > 0 &&
              own.dims[own.rank - 1] == wide.dims[wide.rank - 1];
    for (int axis = 0; axis < own.rank - 1; axis++)
        is &= own.dims[axis] == 1;
    return is;
}

dtf_output dtf_as_vector(dtf_rewriter *self, dtf_output value) {
    dtf_sizes own = dtf_sizes_of(self->builder, value);
    dtf_sizes flat = {1, {dtf_sizes_span(self->builder, &own, 0, own.rank)}};
    return self->tidy(self, dtf_build_reshape(self->builder, value, &flat));
}
