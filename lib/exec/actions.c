// The runtime ops that need no network: reading variables and data, copying, and checking.
#include "exec/plan.h"

#include <math.h>
#include <string.h>

#include "exec/batch.h"
#include "exec/copy.h"
#include "exec/outline.h"
#include "exec/slices.h"

static dtf_status act_nothing(dtf_plan_node *node, bool *finished) {
    (void)node, (void)finished;
    return DTF_OK;
}

static dtf_status plan_read(dtf_plan_node *node, size_t first) {
    dtf_executor *executor = node->lane->plan->executor;
    const dtf_node *source = node->source;
    if (first + (size_t)source->output_count > executor->setting.stored_count)
        return dtf_invalid("no such tensor is stored");
    node->stored = DTF_ARENA_ARRAY(&executor->arena, dtf_stored_tensor *, source->output_count);
    for (int i = 0; i < source->output_count; i++) {
        const dtf_stored_tensor *tensor = node->stored[i] = executor->setting.stored[first + (size_t)i];
        if (dtf_spec_bytes(&tensor->declared.spec) != dtf_spec_bytes(&source->outputs[i]))
            return dtf_invalid("\"%s\" is not stored as %s", tensor->declared.key,
                               dtf_spec_text(&source->outputs[i]).chars);
        if (tensor->device.gpu != node->device.gpu)
            return dtf_invalid("\"%s\" is stored on another device; see gpu_options.visible_device_list",
                               tensor->declared.key);
    }
    return DTF_OK;
}

static dtf_status act_read(dtf_plan_node *node, bool *finished) {
    (void)finished;
    for (int i = 0; i < node->source->output_count; i++)
        node->call.outputs[i] = (dtf_tensor){node->source->outputs[i], node->stored[i]->data, NULL};
    return DTF_OK;
}

static dtf_status act_snapshot(dtf_plan_node *node, bool *finished) {
    (void)finished;
    DTF_TRY(dtf_node_shape_outputs(node));
    DTF_TRY(dtf_node_allocate(node));
    return dtf_copy_tensor(node, node->call.outputs[0].data, dtf_node_input(node, 0));
}

static dtf_status act_window(dtf_plan_node *node, bool *finished) {
    DTF_TRY(dtf_act_alias(node, finished));
    dtf_tensor *output = &node->call.outputs[0];
    output->data = (char *)output->data + ((const dtf_window_of_params *)node->source->params)->offset;
    return DTF_OK;
}

static dtf_status act_unpack(dtf_plan_node *node, bool *finished) {
    (void)finished;
    if (node->inputs[0].value->shrunk)
        return dtf_fail(DTF_FAILED, "some of its pieces are missing");
    char *at = dtf_node_input(node, 0)->data;
    for (int i = 0; i < node->source->output_count; i++) {
        node->call.outputs[i] =
            (dtf_tensor){node->source->outputs[i], at, dtf_tensor_share(dtf_node_input(node, 0)).buffer};
        at += dtf_spec_bytes(&node->source->outputs[i]);
    }
    return DTF_OK;
}

static dtf_status copy_pieces(const dtf_plan_node *node) {
    char *at = node->call.outputs[0].data;
    for (int i = 0; i < node->source->input_count; i++) {
        DTF_TRY(dtf_copy_tensor(node, at, dtf_node_input(node, i)));
        at += dtf_spec_bytes(&dtf_node_input(node, i)->spec);
    }
    return DTF_OK;
}

static dtf_status act_join(dtf_plan_node *node, bool *finished) {
    (void)finished;
    dtf_spec joined = dtf_node_input(node, 0)->spec;
    bool fits = joined.shape.rank > 0;
    for (int i = 1; i < node->source->input_count; i++) {
        fits &= dtf_spec_row_bytes(&dtf_node_input(node, i)->spec) == dtf_spec_row_bytes(&joined);
        joined.shape.dims[0] += dtf_spec_rows(&dtf_node_input(node, i)->spec);
    }
    if (!fits || dtf_spec_bytes(&joined) > dtf_spec_bytes(node->source->outputs))
        return dtf_fail(DTF_FAILED, "the slices do not make up %s", dtf_spec_text(node->source->outputs).chars);
    node->call.outputs[0].spec = joined;
    DTF_TRY(dtf_node_allocate(node));
    return copy_pieces(node);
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
    return copy_pieces(node);
}

static dtf_status act_check_loss(dtf_plan_node *node, bool *finished) {
    (void)finished;
    float loss = *(const float *)dtf_node_input(node, 0)->data;
    if (isfinite(loss))
        return DTF_OK;
    return dtf_fail(DTF_NOT_FINITE, "the loss is %s, which is not finite",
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
    return dtf_copy_tensor(node, (char *)stored->data + offset, result);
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
    dtf_node_action *act;
    dtf_status (*plan)(dtf_plan_node *node);
} actions[] = {
    {"NoOp", act_nothing, NULL},
    {"Barrier", act_nothing, NULL},
    {"ReadVariable", act_read, NULL},
    {"Snapshot", act_snapshot, NULL},
    {"Window", act_window, NULL},
    {"Assemble", act_assemble, plan_assemble},
    {"Unpack", act_unpack, NULL},
    {"Join", act_join, NULL},
    {"Part", dtf_act_part, dtf_plan_part},
    {"Blank", dtf_act_blank, dtf_plan_part},
    {"Outline", dtf_act_outline, dtf_plan_outline},
    {"SliceWeight", dtf_act_slice_weight, NULL},
    {"Hold", dtf_act_hold, dtf_plan_hold},
    {"Recall", dtf_act_recall, dtf_plan_recall},
    {"Fold", dtf_act_fold, dtf_plan_fold},
    {"Batch", dtf_act_batch, dtf_plan_batch},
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

dtf_status dtf_plan_runtime_node(dtf_plan_node *node, const dtf_node_note *note) {
    for (size_t i = 0; i < DTF_COUNT(actions); i++) {
        if (dtf_node_is(node->source, actions[i].op)) {
            node->act = actions[i].act;
            if (node->act == act_read)
                return plan_read(node, (size_t)note->stored);
            return actions[i].plan ? actions[i].plan(node) : DTF_OK;
        }
    }
    return dtf_invalid("a task cannot run it");
}
