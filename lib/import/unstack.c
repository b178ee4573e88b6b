#include "import/unstack.h"

#include "ops/array.h"

// A Split has an output for each row, so it takes this many reads, and one for each so many rows.
enum { FEWEST_READS = 8, MOST_ROWS_A_READ = 16 };

typedef struct {
    int64_t reads;
    dtf_output split;
} rows;

// The axis of which a Slice takes one index, if it takes all of the others; else -1.
static int row_axis(const dtf_node *node) {
    if (!dtf_node_is(node, "Slice"))
        return -1;
    const dtf_shape *whole = &dtf_input_spec(node, 0)->shape, *own = &node->outputs[0].shape;
    const dtf_slice_params *params = node->params;
    int found = -1;
    for (int axis = 0; axis < whole->rank; axis++) {
        if (!params->begin.values[axis] && (params->size.values[axis] < 0 || own->dims[axis] == whole->dims[axis]))
            continue;
        if (found >= 0 || own->dims[axis] != 1 || whole->dims[axis] < 0)
            return -1;
        found = axis;
    }
    return found;
}

static rows *rows_of(dtf_unstacker *self, const dtf_node *node, int axis) {
    uint64_t key = (uint64_t)node->inputs[0].node->id << 32 | (uint64_t)(node->inputs[0].port * DTF_MAX_RANK + axis);
    rows *found = dtf_int_map_get(&self->tensors, key);
    if (!found)
        dtf_int_map_put(&self->tensors, key, found = DTF_ARENA_ARRAY(self->arena, rows, 1));
    return found;
}

void dtf_count_row(dtf_unstacker *self, const dtf_node *node) {
    int axis = row_axis(node);
    if (axis >= 0)
        rows_of(self, node, axis)->reads++;
}

dtf_output dtf_unstacked_row(dtf_unstacker *self, dtf_builder *builder, const dtf_node *node,
                             const dtf_output *inputs) {
    int axis = row_axis(node);
    rows *own = axis >= 0 ? rows_of(self, node, axis) : NULL;
    int64_t count = own ? dtf_input_spec(node, 0)->shape.dims[axis] : 0;
    if (!own || own->reads < FEWEST_READS || count > own->reads * MOST_ROWS_A_READ)
        return (dtf_output){0};
    if (!own->split.node)
        own->split =
            dtf_build(builder, "Split", json_pack("{s:I, s:i}", "num", (json_int_t)count, "axis", axis), *inputs);
    return dtf_port(own->split, (int)((const dtf_slice_params *)node->params)->begin.values[axis]);
}
