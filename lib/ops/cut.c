#include "ops/cut.h"

bool dtf_cut_broadcast(const dtf_inference *call, dtf_cut *cut, int own_axes) {
    const dtf_shape *given = &call->inputs[cut->input].shape, *out = &call->outputs[0].shape;
    int from_end = given->rank - cut->axis;
    int64_t size = given->dims[cut->axis];
    if (from_end <= own_axes || size != out->dims[out->rank - from_end])
        return false;
    for (int i = 0; i < call->input_count; i++) {
        const dtf_shape *shape = &call->inputs[i].shape;
        if (shape->rank >= from_end && shape->dims[shape->rank - from_end] == size)
            cut->inputs[i] = shape->rank - from_end;
    }
    cut->outputs[0] = out->rank - from_end;
    return true;
}

bool dtf_cut_elementwise(const dtf_inference *call, dtf_cut *cut) {
    return dtf_cut_broadcast(call, cut, 0);
}

bool dtf_cut_alike(const dtf_inference *call, dtf_cut *cut, uint32_t inputs, uint32_t outputs) {
    for (int i = 0; i < call->input_count; i++)
        if (dtf_input_in_mask(inputs, i))
            cut->inputs[i] = cut->axis;
    for (int i = 0; i < call->output_count; i++)
        if (dtf_input_in_mask(outputs, i))
            cut->outputs[i] = cut->axis;
    return dtf_input_in_mask(inputs, cut->input);
}

int dtf_cut_reshaped(const dtf_cut *cut, const dtf_shape *from, const dtf_shape *to, int64_t *runs) {
    int64_t all_runs = dtf_shape_span(from, 0, cut->axis) * cut->runs;
    for (int axis = to->rank; dtf_shape_count(to) > 0 && axis-- > 0;) {
        int64_t before = dtf_shape_span(to, 0, axis);
        if (all_runs % before == 0 && to->dims[axis] % (all_runs / before * cut->examples) == 0) {
            *runs = all_runs / before;
            return axis;
        }
    }
    return -1;
}
