#include "exec/batch.h"

#include <string.h>

#include "data/batch.h"
#include "data/crops.h"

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

typedef struct {
    const dtf_dataset *dataset;
    const dtf_batch_params *params;
    dtf_batch batch;
    const dtf_tensor *output;
    bool training;
} gathering;

static bool is_cropped(const dtf_dataset *dataset, const dtf_batch_params *params) {
    return params->part == DTF_BATCH_VALUES && dtf_dataset_is_cropped(dataset, (int)params->column);
}

static dtf_status crop_rows(const gathering *work, dtf_team team) {
    return dtf_batch_crop(work->dataset, (int)work->params->column, &work->batch, work->training, team,
                          work->output->data);
}

// A node's state, with a copy of the examples that it has looked up.
typedef struct {
    gathering work;
    int64_t examples[];
} crop_errand;

static dtf_status run_crop_errand(dtf_call *call) {
    return crop_rows(&((const crop_errand *)call->state)->work, call->team);
}

// Decoding a batch of images would hold the loop for too long.
static void plan_crops(dtf_plan_node *node, int64_t rows) {
    static const dtf_kernel kernel = {.run = run_crop_errand};
    node->kernel = &kernel;
    node->call.state = dtf_calloc(1, sizeof(crop_errand) + (size_t)rows * sizeof(int64_t));
    node->seconds += (float)rows * 1e-3f;
    node->on_loop = false;
    dtf_give_errand(node);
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
    if (is_cropped(data_of(node)->dataset, params))
        plan_crops(node, params->spec.parsed.shape.dims[0]);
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

// Sizes and allocates the output. `work` is left alone if there are no values to gather.
static dtf_status prepare(dtf_plan_node *node, int64_t step, dtf_tensor *output, gathering *work) {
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
    DTF_TRY(dtf_shelf_take_fitting(node->outputs[0].shelf, output));
    *work = (gathering){dataset, params, look_up(node, position, examples), output,
                        node->lane->plan->id == DTF_ACTION_TRAIN};
    work->batch.length = *length;
    return DTF_OK;
}

dtf_status dtf_gather_batch(dtf_plan_node *node, int64_t step, dtf_tensor *output) {
    enum { BYTES_A_THREAD = 256 << 10 };
    gathering work = {0};
    DTF_TRY(prepare(node, step, output, &work));
    if (!work.batch.count)
        return DTF_OK;
    if (is_cropped(work.dataset, work.params))
        return crop_rows(&work, node->call.team);
    dtf_parallel_for(node->call.team, work.batch.count, BYTES_A_THREAD / (dtf_spec_row_bytes(&output->spec) + 1) + 1,
                     gather_rows, &work);
    return DTF_OK;
}

dtf_status dtf_act_batch(dtf_plan_node *node, bool *finished) {
    crop_errand *errand = node->call.state;
    if (!errand)
        return dtf_gather_batch(node, node->lane->step, &node->call.outputs[0]);
    dtf_batch *batch = &errand->work.batch;
    DTF_TRY(prepare(node, node->lane->step, &node->call.outputs[0], &errand->work));
    if (!batch->count)
        return DTF_OK;
    batch->examples = memcpy(errand->examples, batch->examples, (size_t)batch->count * sizeof(int64_t));
    dtf_node_run_on_pool(node);
    *finished = false;
    return DTF_OK;
}
