#include "exec/batch.h"

#include "data/batch.h"

static const dtf_split_data *data_of(const dtf_plan_node *node) {
    return node->lane->plan->executor->setting.data[((const dtf_batch_params *)node->source->params)->split];
}

// An outline has an empty axis before the examples'.
static int example_axis(const dtf_batch_params *params) {
    return params->part == DTF_BATCH_OUTLINE;
}

static bool is_column(const dtf_split_data *data, int64_t column) {
    return data && column >= 0 && (size_t)column < data->columns.count;
}

// Lists on a named axis may be given any room.
static bool fits_column(const dtf_split_data *data, const dtf_batch_params *params) {
    const dtf_spec *planned = &params->spec.parsed;
    dtf_spec example = data->columns.items[params->column];
    int axis = dtf_dataset_list_axis(data->dataset, (int)params->column), first = example_axis(params) + 1;
    if (planned->shape.rank != first + example.shape.rank || (params->as_long_as && axis < 0))
        return false;
    for (int i = 0; i < example.shape.rank; i++)
        if (i != axis && example.shape.dims[i] != planned->shape.dims[first + i])
            return false;
    for (size_t i = 0; i < json_array_size(params->as_long_as); i++)
        if (!is_column(data, json_integer_value(json_array_get(params->as_long_as, i))))
            return false;
    if (params->part == DTF_BATCH_OUTLINE)
        return planned->shape.dims[0] == 0;
    return planned->dtype == (params->part == DTF_BATCH_MASK ? DTF_FLOAT32 : example.dtype);
}

dtf_status dtf_plan_batch(dtf_plan_node *node) {
    const dtf_batch_params *params = node->source->params;
    if (!is_column(data_of(node), params->column) || !fits_column(data_of(node), params))
        return dtf_invalid("no such column of the %s data is open", dtf_split_names[params->split]);
    if (dtf_slice_examples(&node->lane->plan->routine->slicing, 0, node->tower, node->towers).count >
        params->spec.parsed.shape.dims[example_axis(params)])
        return dtf_invalid("it has no room for a slice");
    node->seconds += (float)dtf_spec_bytes(&params->spec.parsed) * 1e-10f;
    node->on_loop = true;
    return DTF_OK;
}

static dtf_batch look_up(const dtf_plan_node *node, int64_t batch_position, dtf_span span) {
    const dtf_batch_params *params = node->source->params;
    dtf_known_examples *known = &node->lane->plan->known_examples;
    const dtf_dataset *dataset = data_of(node)->dataset;
    dtf_batch batch = {{params->shuffle, params->seed}, batch_position + span.first, .count = span.count};
    if (batch.first_position < known->first_position ||
        batch.first_position + batch.count > known->first_position + (int64_t)known->examples.count) {
        if (known->examples.capacity < (size_t)batch.count)
            known->examples.items =
                dtf_realloc(known->examples.items, known->examples.capacity = (size_t)batch.count, sizeof(int64_t));
        known->first_position = batch.first_position;
        known->examples.count = (size_t)batch.count;
        if (params->grouped)
            dtf_group_by_length(&known->window, dataset, batch.order, node->lane->plan->routine->slicing.examples,
                                batch_position, batch.first_position, batch.count, known->examples.items);
        else
            dtf_order_examples(batch.order, dtf_dataset_size(dataset), batch.first_position, batch.count,
                               known->examples.items);
    }
    batch.examples = batch.count ? known->examples.items + (batch.first_position - known->first_position) : NULL;
    return batch;
}

// Every slice looks at the whole batch, so all find the same length without a message.
static int64_t longest_list(const dtf_plan_node *node, int64_t batch_position) {
    const dtf_batch_params *params = node->source->params;
    dtf_known_examples *known = &node->lane->plan->known_examples;
    dtf_batch whole = look_up(node, batch_position, (dtf_span){0, node->lane->plan->routine->slicing.examples});
    while (known->longest.count < data_of(node)->columns.count)
        DTF_PUSH(&known->longest, (dtf_known_length){.batch_position = -1});
    int64_t longest = 1;
    for (size_t i = 0; i < json_array_size(params->as_long_as); i++) {
        int column = (int)json_integer_value(json_array_get(params->as_long_as, i));
        dtf_known_length *own = &known->longest.items[column];
        if (own->batch_position != batch_position)
            *own = (dtf_known_length){batch_position, dtf_batch_longest(data_of(node)->dataset, column, &whole)};
        longest = DTF_MAX(longest, own->length);
    }
    return longest;
}

typedef struct {
    const dtf_dataset *dataset;
    const dtf_batch_params *params;
    dtf_batch batch;
    const dtf_tensor *output;
} gathering;

static void gather_rows(void *context, int part, int64_t begin, int64_t end) {
    (void)part;
    const gathering *work = context;
    dtf_batch some = work->batch;
    some.first_position += begin;
    some.examples += begin;
    some.count = end - begin;
    void *out = (char *)work->output->data + begin * dtf_spec_row_bytes(&work->output->spec);
    if (work->params->part == DTF_BATCH_MASK)
        dtf_batch_mask(work->dataset, (int)work->params->column, &some, out);
    else
        dtf_batch_gather(work->dataset, (int)work->params->column, &some, out);
}

static dtf_status find_batch(const dtf_plan_node *node, int64_t step, int64_t *position) {
    const dtf_plan *plan = node->lane->plan;
    if (!dtf_checked_mul(step - 1, plan->routine->slicing.stride, position) || *position > INT64_MAX / 2)
        return dtf_fail(DTF_FAILED, "the step's number is too large for its batch size");
    if (plan->id == DTF_ACTION_TRAIN)
        *position = DTF_MAX(*position + plan->executor->setting.offsets->examples, 0);
    *position += node->replica ? node->replica->first_example : 0;
    return DTF_OK;
}

dtf_status dtf_gather_batch(dtf_plan_node *node, int64_t step, dtf_tensor *output) {
    enum { BYTES_A_THREAD = 256 << 10 };
    const dtf_batch_params *params = node->source->params;
    const dtf_dataset *dataset = data_of(node)->dataset;
    int64_t position;
    DTF_TRY(find_batch(node, step, &position));
    output->spec = params->spec.parsed;
    int64_t *rows = &output->spec.shape.dims[example_axis(params)];
    int64_t *length = rows + 1 + dtf_dataset_list_axis(dataset, (int)params->column);
    if (params->as_long_as) {
        int64_t longest = longest_list(node, position);
        *length = DTF_MIN(*length, longest);
    }
    if (params->part == DTF_BATCH_OUTLINE)
        return dtf_shelf_take(node->outputs[0].shelf, output);
    dtf_span examples = dtf_node_examples(node);
    if (params->clip)
        examples.count = DTF_MIN(examples.count, DTF_MAX(dtf_dataset_size(dataset) - position - examples.first, 0));
    *rows = examples.count;
    DTF_TRY(dtf_shelf_take(node->outputs[0].shelf, output));
    gathering work = {dataset, params, look_up(node, position, examples), output};
    work.batch.length = *length;
    if (*rows)
        dtf_parallel_for(node->call.team, *rows, BYTES_A_THREAD / (dtf_spec_row_bytes(&output->spec) + 1) + 1,
                         gather_rows, &work);
    return DTF_OK;
}

dtf_status dtf_act_batch(dtf_plan_node *node, bool *finished) {
    (void)finished;
    return dtf_gather_batch(node, node->lane->step, &node->call.outputs[0]);
}
