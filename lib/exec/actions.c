// The runtime ops that need no network: reading variables and data, copying, and checking.
#include "exec/plan.h"

#include <math.h>
#include <string.h>

#include "exec/gpu.h"

static dtf_status act_nothing(dtf_plan_node *node, bool *finished) {
    (void)node, (void)finished;
    return DTF_OK;
}

static dtf_status plan_read(dtf_plan_node *node) {
    const dtf_read_variable_params *params = node->source->params;
    const dtf_executor_setting *setting = &node->lane->plan->executor->setting;
    dtf_container *container = setting->find_container(setting->context, params->container ? params->container : "");
    node->stored = container ? dtf_container_find(container, params->key) : NULL;
    if (!node->stored || dtf_spec_bytes(&node->stored->declared.spec) != dtf_spec_bytes(&params->spec.parsed))
        return dtf_invalid("no such tensor is stored as \"%s\"", params->key);
    if (node->stored->device.gpu != node->device.gpu)
        return dtf_invalid("\"%s\" is stored on another device; see gpu_options.visible_device_list", params->key);
    return DTF_OK;
}

static dtf_status act_read(dtf_plan_node *node, bool *finished) {
    (void)finished;
    node->call.outputs[0] = (dtf_tensor){node->source->outputs[0], node->stored->data, NULL};
    return DTF_OK;
}

static dtf_status copy_tensor(dtf_plan_node *node, void *to, const dtf_tensor *from) {
    size_t bytes = to == from->data ? 0 : (size_t)dtf_spec_bytes(&from->spec);
    if (bytes && node->device.gpu)
        return dtf_gpu_copy_within(node, to, from->data, bytes);
    if (bytes)
        memcpy(to, from->data, bytes);
    return DTF_OK;
}

static dtf_status act_snapshot(dtf_plan_node *node, bool *finished) {
    (void)finished;
    DTF_TRY(dtf_node_shape_outputs(node));
    DTF_TRY(dtf_node_allocate(node));
    return copy_tensor(node, node->call.outputs[0].data, dtf_node_input(node, 0));
}

static dtf_status act_window(dtf_plan_node *node, bool *finished) {
    DTF_TRY(dtf_act_alias(node, finished));
    dtf_tensor *output = &node->call.outputs[0];
    output->data = (char *)output->data + ((const dtf_window_of_params *)node->source->params)->offset;
    return DTF_OK;
}

static dtf_status plan_assemble(dtf_plan_node *node) {
    node->assembly = DTF_ARENA_ARRAY(&node->lane->plan->executor->arena, dtf_assembly, 1);
    return DTF_OK;
}

static dtf_status act_assemble(dtf_plan_node *node, bool *finished) {
    (void)finished;
    dtf_tensor *output = &node->call.outputs[0];
    dtf_tensor *begun = &node->assembly->outputs[node->assembly->taken++ % DTF_MAILBOX_DEPTH];
    *output = *begun;
    *begun = (dtf_tensor){0};
    DTF_TRY(dtf_node_shape_outputs(node));
    if (!output->buffer)
        DTF_TRY(dtf_node_allocate(node));
    char *at = output->data;
    for (int i = 0; i < node->source->input_count; i++) {
        DTF_TRY(copy_tensor(node, at, dtf_node_input(node, i)));
        at += dtf_spec_bytes(&dtf_node_input(node, i)->spec);
    }
    return DTF_OK;
}

static dtf_status plan_batch(dtf_plan_node *node) {
    const dtf_batch_params *params = node->source->params;
    const dtf_split_data *data = node->lane->plan->executor->setting.data[params->split];
    if (!data || (size_t)params->column >= data->columns.count ||
        dtf_spec_bytes(&data->columns.items[params->column]) != dtf_spec_row_bytes(&params->spec.parsed))
        return dtf_invalid("no such column of the %s data is open", dtf_split_names[params->split]);
    node->seconds += (double)dtf_spec_bytes(&params->spec.parsed) * 1e-10;
    node->on_loop = true;
    return DTF_OK;
}

typedef struct {
    const dtf_dataset *dataset;
    const dtf_batch_params *params;
    int64_t position;
    char *rows;
} gathering;

static void gather_rows(void *context, int part, int64_t begin, int64_t end) {
    (void)part;
    const gathering *work = context;
    const dtf_batch_params *params = work->params;
    dtf_dataset_gather(work->dataset, (int)params->column, (dtf_order){params->shuffle, params->seed},
                       work->position + begin, end - begin,
                       work->rows + begin * dtf_spec_row_bytes(&params->spec.parsed));
}

dtf_status dtf_gather_batch(dtf_plan_node *node, int64_t step, dtf_tensor *output) {
    enum { BYTES_A_THREAD = 256 << 10 };
    const dtf_batch_params *params = node->source->params;
    gathering work = {node->lane->plan->executor->setting.data[params->split]->dataset, params, 0, NULL};
    if (!dtf_checked_mul(step - 1, params->stride, &work.position) || work.position > INT64_MAX / 2)
        return dtf_fail(DTF_FAILED, "the step's number is too large for its batch size");
    work.position += params->first;
    output->spec = params->spec.parsed;
    int64_t *rows = &output->spec.shape.dims[0];
    if (params->clip)
        *rows = DTF_MIN(*rows, DTF_MAX(dtf_dataset_size(work.dataset) - work.position, 0));
    DTF_TRY(dtf_shelf_take(node->outputs[0].shelf, output));
    work.rows = output->data;
    dtf_parallel_for(node->call.team, *rows, BYTES_A_THREAD / (dtf_spec_row_bytes(&output->spec) + 1) + 1, gather_rows,
                     &work);
    return DTF_OK;
}

static dtf_status act_batch(dtf_plan_node *node, bool *finished) {
    (void)finished;
    return dtf_gather_batch(node, node->lane->step, &node->call.outputs[0]);
}

static dtf_status act_check_loss(dtf_plan_node *node, bool *finished) {
    (void)finished;
    float loss = *(const float *)dtf_node_input(node, 0)->data;
    if (isfinite(loss))
        return DTF_OK;
    return dtf_fail(DTF_FAILED, "the loss is %s, which is not finite; a lower learning rate may help",
                    isnan(loss) ? "nan"
                    : loss > 0  ? "inf"
                                : "-inf");
}

static dtf_status act_keep(dtf_plan_node *node, bool *finished) {
    (void)finished;
    const dtf_tensor *stored = dtf_node_input(node, 0), *result = dtf_node_input(node, 1);
    bool append = ((const dtf_keep_params *)node->source->params)->append;
    int64_t place = append ? node->lane->step - node->lane->plan->range.from - 1 : 0, offset = 0;
    if (place < 0 || !dtf_checked_mul(place, dtf_spec_bytes(dtf_input_spec(node->source, 1)), &offset) ||
        offset > dtf_spec_bytes(&stored->spec) - dtf_spec_bytes(&result->spec))
        return dtf_fail(DTF_FAILED, "the result does not fit in %s", dtf_spec_text(&stored->spec).chars);
    return copy_tensor(node, (char *)stored->data + offset, result);
}

static dtf_status plan_advance(dtf_plan_node *node) {
    node->lane->plan->executor->records_steps = true;
    return DTF_OK;
}

static dtf_status act_advance(dtf_plan_node *node, bool *finished) {
    (void)finished;
    if (node->lane->plan->container)
        atomic_store_explicit(&node->lane->plan->container->step, node->lane->step, memory_order_release);
    return DTF_OK;
}

static const struct {
    const char *op;
    dtf_action *act;
    dtf_status (*plan)(dtf_plan_node *node);
} actions[] = {
    {"NoOp", act_nothing, NULL},
    {"ReadVariable", act_read, plan_read},
    {"Snapshot", act_snapshot, NULL},
    {"Window", act_window, NULL},
    {"Assemble", act_assemble, plan_assemble},
    {"Batch", act_batch, plan_batch},
    {"Send", dtf_act_send, dtf_plan_send},
    {"Recv", dtf_act_recv, dtf_plan_recv},
    {"CheckLoss", act_check_loss, NULL},
    {"Report", dtf_act_report, dtf_plan_report},
    {"Keep", act_keep, NULL},
    {"Advance", act_advance, plan_advance},
    {"Admit", dtf_act_admit, NULL},
    {"Offer", dtf_act_offer, NULL},
    {"MpiSum", dtf_act_kernel, dtf_plan_mpi_sum},
    {"NcclId", dtf_act_kernel, dtf_plan_nccl},
    {"NcclJoin", dtf_act_kernel, dtf_plan_nccl},
    {"NcclSum", dtf_act_kernel, dtf_plan_nccl},
};

dtf_status dtf_plan_runtime_node(dtf_plan_node *node) {
    for (size_t i = 0; i < DTF_COUNT(actions); i++) {
        if (dtf_node_is(node->source, actions[i].op)) {
            node->act = actions[i].act;
            return actions[i].plan ? actions[i].plan(node) : DTF_OK;
        }
    }
    return dtf_invalid("a task cannot run it");
}
