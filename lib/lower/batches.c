#include "lower/batches.h"

bool dtf_reads_batch(const dtf_node *sliced) {
    return dtf_node_is(sliced, "Placeholder") || dtf_node_is(sliced, "ListMask") || dtf_node_is(sliced, "BatchOutline");
}

// The symbol for an axis of an example.
static int64_t dim_of(const dtf_program_column *column, int axis) {
    const dtf_shape *declared = &column->placeholder->outputs[0].shape;
    return declared->dims[declared->rank - column->shape.rank + axis];
}

// That of the axis that its lists fill; or 0.
static int64_t list_dim(const dtf_program_column *column) {
    for (int axis = 0; column->shortest_list && axis < column->shape.rank; axis++)
        if (dim_of(column, axis) < 0)
            return dim_of(column, axis);
    return 0;
}

void dtf_align_lists(dtf_program_split *split) {
    for (int name = DTF_BATCH_NAME + 1; name <= DTF_MAX_DIM_NAMES; name++) {
        int64_t dim = dtf_dim_named(name), size = 0;
        DTF_EACH (column, &split->columns)
            for (int axis = 0; axis < column->shape.rank; axis++)
                size = dim_of(column, axis) == dim ? DTF_MAX(size, column->shape.dims[axis]) : size;
        DTF_EACH (column, &split->columns)
            for (int axis = 0; column->shortest_list && axis < column->shape.rank; axis++)
                column->shape.dims[axis] = dim_of(column, axis) == dim ? size : column->shape.dims[axis];
    }
}

// The size that the named axes have in every batch; or 0, if there are none or a batch may need less.
static int64_t fixed_size(const dtf_program_split *split, int64_t dim) {
    DTF_EACH (column, &split->columns)
        for (int axis = 0; axis < column->shape.rank; axis++)
            if (dim_of(column, axis) == dim &&
                (!column->shortest_list || column->shortest_list == column->shape.dims[axis]))
                return column->shape.dims[axis];
    return 0;
}

static bool varies(const dtf_emitter *emitter, const dtf_program_column *column) {
    return emitter->routine->action == DTF_ACTION_TRAIN && list_dim(column) &&
           !fixed_size(&emitter->program->splits[emitter->split], list_dim(column));
}

bool dtf_find_fixed_sizes(const dtf_emitter *emitter, int64_t sizes[DTF_MAX_DIM_NAMES + 1]) {
    const dtf_program_split *split = &emitter->program->splits[emitter->split];
    for (int name = DTF_BATCH_NAME + 1; name <= DTF_MAX_DIM_NAMES; name++)
        sizes[name] = fixed_size(split, dtf_dim_named(name));
    DTF_EACH (column, &split->columns)
        if (varies(emitter, column))
            return true;
    return false;
}

static json_t *columns_as_long_as(const dtf_program_split *split, const dtf_program_column *own) {
    json_t *columns = json_array();
    DTF_EACH (column, &split->columns)
        if (list_dim(column) == list_dim(own))
            json_array_append_new(columns, json_integer(column - split->columns.items));
    return columns;
}

static bool has_lists(const dtf_program_split *split) {
    DTF_EACH (column, &split->columns)
        if (column->shortest_list)
            return true;
    return false;
}

json_t *dtf_batch_attrs(const dtf_emitter *emitter, const dtf_node *sliced, int64_t examples) {
    const dtf_job_train *train = &emitter->program->job->train;
    const dtf_program_split *split = &emitter->program->splits[emitter->split];
    bool trains = emitter->routine->action == DTF_ACTION_TRAIN;
    dtf_batch_part part = dtf_node_is(sliced, "ListMask")      ? DTF_BATCH_MASK
                          : dtf_node_is(sliced, "Placeholder") ? DTF_BATCH_VALUES
                                                               : DTF_BATCH_OUTLINE;
    const dtf_node *placeholder = (part == DTF_BATCH_MASK ? sliced->inputs[0].node : sliced)->origin;
    const dtf_program_column *column = split->columns.items;
    while (column->placeholder != placeholder)
        column++;
    dtf_spec spec = sliced->outputs[0];
    if (part != DTF_BATCH_OUTLINE && placeholder->outputs[0].shape.dims[0] == dtf_dim_named(DTF_BATCH_NAME))
        spec.shape.dims[0] = examples;
    return json_pack("{s:s, s:i, s:s, s:o, s:b, s:I, s:b, s:b, s:o*}", "split", dtf_split_names[emitter->split],
                     "column", (int)(column - split->columns.items), "part", dtf_batch_part_names[part], "spec",
                     dtf_spec_to_json(&spec), "shuffle", trains && train->shuffle, "seed", (json_int_t)train->seed,
                     "clip", emitter->routine->action == DTF_ACTION_PREDICT, "grouped",
                     trains && train->group_by_length && has_lists(split), "as_long_as",
                     varies(emitter, column) ? columns_as_long_as(split, column) : NULL);
}
