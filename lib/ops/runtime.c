#include "ops/runtime.h"

#include <string.h>

#include "ops/infer.h"

const char *const dtf_split_names[] = {"train", "eval", NULL};
const char *const dtf_batch_part_names[] = {"values", "mask", "outline", NULL};

#define RUNTIME (DTF_OP_INTERNAL | DTF_OP_RUNTIME)
#define PARAMS(type, table) .params_size = sizeof(type), .fields = (table)

static const dtf_field spec_fields[] = {{DTF_SPEC_FIELD, .required = true}, {0}};

static const dtf_field read_fields[] = {
    {DTF_SPEC_FIELD, .required = true},
    {DTF_FIELD(dtf_read_variable_params, count, INT), .fallback = 1, .min = 1, .max = 16},
    {DTF_FIELD(dtf_read_variable_params, shared, BOOL)},
    {0},
};

static const dtf_field window_fields[] = {
    {DTF_SPEC_FIELD, .required = true},
    {DTF_FIELD(dtf_window_of_params, offset, INT), .max = DTF_MAX_TENSOR_BYTES},
    {0},
};

static const dtf_field batch_fields[] = {
    {DTF_SPEC_FIELD, .required = true},
    {DTF_FIELD(dtf_batch_params, split, CHOICE), .choices = dtf_split_names},
    {DTF_FIELD(dtf_batch_params, column, INT), .max = INT32_MAX},
    {DTF_FIELD(dtf_batch_params, seed, INT)},
    {DTF_FIELD(dtf_batch_params, shuffle, BOOL)},
    {DTF_FIELD(dtf_batch_params, clip, BOOL)},
    {DTF_FIELD(dtf_batch_params, part, CHOICE), .choices = dtf_batch_part_names},
    {DTF_FIELD(dtf_batch_params, grouped, BOOL)},
    {DTF_FIELD(dtf_batch_params, as_long_as, JSON)},
    {0},
};

static const dtf_field edge_fields[] = {
    {DTF_FIELD(dtf_edge_params, edge, INT), .required = true, .max = DTF_MAX_EDGES},
    {DTF_FIELD(dtf_edge_params, task, INT), .max = INT32_MAX},
    {DTF_FIELD(dtf_edge_params, what, STRING)},
    {0},
};

static const dtf_field offered_fields[] = {
    {DTF_SPEC_FIELD, .required = true},
    {DTF_FIELD(dtf_offered_params, edge, INT), .required = true, .max = DTF_MAX_EDGES},
    {0},
};

static const dtf_field report_fields[] = {{DTF_FIELD(dtf_report_params, names, JSON), .required = true}, {0}};

static const dtf_field keep_fields[] = {{DTF_FIELD(dtf_keep_params, append, BOOL)}, {0}};

static const dtf_field admit_fields[] = {
    {DTF_FIELD(dtf_admit_params, quorum, INT), .required = true, .min = 1, .max = INT32_MAX},
    {0},
};

static const dtf_field mpi_sum_fields[] = {{DTF_FIELD(dtf_mpi_sum_params, ranks, JSON), .required = true}, {0}};

static const dtf_field nccl_fields[] = {
    {DTF_FIELD(dtf_nccl_params, device, INT), .required = true, .max = INT32_MAX},
    {DTF_FIELD(dtf_nccl_params, rank, INT), .max = INT32_MAX},
    {DTF_FIELD(dtf_nccl_params, ranks, INT), .max = INT32_MAX},
    {0},
};

static dtf_status read_ranks(void *params, dtf_arena *arena) {
    dtf_mpi_sum_params *sum = params;
    sum->rank_list = DTF_ARENA_ARRAY(arena, int, json_array_size(sum->ranks));
    for (size_t i = 0; i < json_array_size(sum->ranks); i++)
        sum->rank_list[i] = (int)json_integer_value(json_array_get(sum->ranks, i));
    return json_array_size(sum->ranks) ? DTF_OK : dtf_invalid("expected a list of ranks");
}

dtf_status dtf_prepare_spec(void *params, dtf_arena *arena) {
    (void)arena;
    dtf_spec_attr *spec = params;
    return spec->json ? dtf_spec_from_json(spec->json, &spec->parsed) : DTF_OK;
}

bool dtf_op_is_view(const dtf_op *op) {
    return op->flags & DTF_OP_ALIAS || strcmp(op->name, "Window") == 0 || strcmp(op->name, "Part") == 0 ||
           strcmp(op->name, "Unpack") == 0;
}

static dtf_status infer_from_spec(const dtf_inference *call) {
    for (int i = 0; i < call->output_count; i++)
        call->outputs[i] = ((const dtf_spec_attr *)call->params)->parsed;
    return DTF_OK;
}

static int count_read(const void *params, int input_count) {
    (void)input_count;
    return (int)((const dtf_read_variable_params *)params)->count;
}

static int count_received(const void *params, int input_count) {
    (void)input_count;
    return ((const dtf_edge_params *)params)->spec != NULL;
}

static dtf_status infer_recv(const dtf_inference *call) {
    if (call->output_count)
        call->outputs[0] = *((const dtf_edge_params *)call->params)->spec;
    return DTF_OK;
}

static int count_terms(const void *params, int input_count) {
    (void)input_count;
    return ((const dtf_fold_params *)params)->term_count;
}

static dtf_status infer_fold(const dtf_inference *call) {
    for (int i = 0; i < call->output_count; i++)
        call->outputs[i] = ((const dtf_fold_params *)call->params)->spec;
    return call->output_count ? DTF_OK : dtf_invalid("only a task makes one");
}

static int count_unpacked(const void *params, int input_count) {
    (void)params;
    return input_count - 1;
}

static dtf_status infer_unpack(const dtf_inference *call) {
    int64_t left = dtf_spec_bytes(call->inputs);
    for (int i = 0; i < call->output_count && left >= 0; i++) {
        call->outputs[i] = call->inputs[1 + i];
        left -= dtf_spec_bytes(&call->outputs[i]);
    }
    return left ? dtf_invalid("the pieces do not make up %s", dtf_spec_text(call->inputs).chars) : DTF_OK;
}

static dtf_status infer_report(const dtf_inference *call) {
    const json_t *names = ((const dtf_report_params *)call->params)->names;
    bool sound = json_array_size(names) == (size_t)call->input_count;
    for (int i = 0; sound && i < call->input_count; i++)
        sound = json_is_string(json_array_get(names, (size_t)i)) && dtf_shape_count(&call->inputs[i].shape) == 1 &&
                call->inputs[i].dtype != DTF_STRING;
    return sound ? DTF_OK : dtf_invalid("expected a number for each name");
}

static dtf_status infer_batch(const dtf_inference *call) {
    DTF_TRY(infer_from_spec(call));
    return call->outputs[0].shape.rank ? DTF_OK : dtf_invalid("a batch needs an axis for its examples");
}

static dtf_status infer_snapshot(const dtf_inference *call) {
    call->outputs[0] = call->inputs[0];
    return DTF_OK;
}

static dtf_status infer_sum(const dtf_inference *call) {
    if (call->inputs[0].dtype != DTF_FLOAT32)
        return dtf_invalid("expected float32, found %s", dtf_spec_text(&call->inputs[0]).chars);
    return infer_snapshot(call);
}

static dtf_status infer_nccl_id(const dtf_inference *call) {
    call->outputs[0] = (dtf_spec){.dtype = DTF_UINT8, .shape = {1, {DTF_NCCL_ID_BYTES}}};
    return DTF_OK;
}

static dtf_status infer_nccl_join(const dtf_inference *call) {
    const dtf_nccl_params *params = call->params;
    if (dtf_spec_bytes(&call->inputs[0]) != DTF_NCCL_ID_BYTES || params->rank >= params->ranks)
        return dtf_invalid("expected a group's id, and a rank in it");
    return DTF_OK;
}

static dtf_status infer_window(const dtf_inference *call) {
    const dtf_window_of_params *params = call->params;
    if (params->offset + dtf_spec_bytes(&params->spec.parsed) > dtf_spec_bytes(&call->inputs[0]))
        return dtf_invalid("the window reaches past the end of %s", dtf_spec_text(&call->inputs[0]).chars);
    return infer_from_spec(call);
}

static dtf_status infer_assemble(const dtf_inference *call) {
    DTF_TRY(infer_from_spec(call));
    int64_t left = dtf_spec_bytes(&call->outputs[0]);
    for (int i = 0; i < call->input_count && left >= 0; i++)
        left -= dtf_spec_bytes(&call->inputs[i]);
    return left ? dtf_invalid("the pieces do not make up %s", dtf_spec_text(&call->outputs[0]).chars) : DTF_OK;
}

static dtf_status infer_check_loss(const dtf_inference *call) {
    const dtf_spec *loss = &call->inputs[0];
    if (loss->dtype != DTF_FLOAT32 || dtf_shape_count(&loss->shape) != 1)
        return dtf_invalid("expected a float32 scalar, found %s", dtf_spec_text(loss).chars);
    return DTF_OK;
}

static dtf_status infer_admit(const dtf_inference *call) {
    call->outputs[0].dtype = DTF_INT32;
    return DTF_OK;
}

static dtf_status infer_offer(const dtf_inference *call) {
    const dtf_spec *place = &call->inputs[0];
    if (place->dtype != DTF_INT32 || place->shape.rank)
        return dtf_invalid("expected an int32 scalar, found %s", dtf_spec_text(place).chars);
    return DTF_OK;
}

const dtf_op dtf_runtime_ops[] = {
    {"ReadVariable", "", "A stored tensor, without a copy", 0, 0, RUNTIME | DTF_OP_STATEFUL,
     PARAMS(dtf_read_variable_params, read_fields), .prepare = dtf_prepare_spec, .count_outputs = count_read,
     .infer = infer_from_spec},
    {"Snapshot", "x", "A copy that later updates leave alone", 1, 1, RUNTIME, .infer = infer_snapshot},
    {"Window", "x", "Part of a tensor, without a copy", 1, 1, RUNTIME, PARAMS(dtf_window_of_params, window_fields),
     .prepare = dtf_prepare_spec, .infer = infer_window},
    {"Assemble", "piece...", "The pieces' bytes, end to end", 1, DTF_ANY_COUNT, RUNTIME,
     PARAMS(dtf_spec_attr, spec_fields), .prepare = dtf_prepare_spec, .infer = infer_assemble},
    {"Batch", "", "The step's examples from one column of the data", 0, 0, RUNTIME | DTF_OP_STATEFUL,
     PARAMS(dtf_batch_params, batch_fields), .prepare = dtf_prepare_spec, .infer = infer_batch},
    {"Send", "x", "Sends a tensor, or a signal, along an edge", 0, 1, RUNTIME, PARAMS(dtf_edge_params, edge_fields),
     .count_outputs = dtf_no_outputs},
    {"Recv", "", "The other end of a Send", 0, 0, RUNTIME, PARAMS(dtf_edge_params, edge_fields),
     .count_outputs = count_received, .infer = infer_recv},
    {"Unpack", "flat, like...", "Pieces of a tensor, in the shapes of others, without a copy", 2, DTF_ANY_COUNT,
     RUNTIME, .count_outputs = count_unpacked, .infer = infer_unpack, .shape_only = ~1U},
    {"Join", "piece...", "As Assemble, of pieces that may be shorter than planned", 1, DTF_ANY_COUNT, RUNTIME,
     PARAMS(dtf_spec_attr, spec_fields), .prepare = dtf_prepare_spec, .infer = infer_from_spec},
    {"Fold", "x", "The values of a loop's slices, joined", 1, 1, RUNTIME, .params_size = sizeof(dtf_fold_params),
     .count_outputs = count_terms, .infer = infer_fold},
    {"Hold", "x", "Keeps each slice's value for a later loop", 1, 1, RUNTIME, .infer = infer_snapshot},
    {"Recall", "held", "What a Hold has kept for this slice", 1, 1, RUNTIME, .infer = infer_snapshot, .shape_only = 1},
    {"Barrier", "", "Waits for those of its control inputs that are on its own task", 0, 0, RUNTIME,
     .count_outputs = dtf_no_outputs},
    {"CheckLoss", "loss", "Ends the run if the loss is not finite", 1, 1, RUNTIME | DTF_OP_STATEFUL,
     .count_outputs = dtf_no_outputs, .infer = infer_check_loss},
    {"Report", "value...", "Logs a step's metrics, or ends an evaluation with its own", 1, DTF_ANY_COUNT,
     RUNTIME | DTF_OP_STATEFUL, PARAMS(dtf_report_params, report_fields), .count_outputs = dtf_no_outputs,
     .infer = infer_report},
    {"Keep", "stored, x", "Stores a result for the client", 2, 2, RUNTIME | DTF_OP_STATEFUL,
     PARAMS(dtf_keep_params, keep_fields), .count_outputs = dtf_no_outputs},
    {"Advance", "", "Records that the step has been applied", 0, 0, RUNTIME | DTF_OP_STATEFUL,
     .count_outputs = dtf_no_outputs},
    {"Admit", "", "A gradient's place among the first of its step, or -1", 0, 0, RUNTIME | DTF_OP_STATEFUL,
     PARAMS(dtf_admit_params, admit_fields), .infer = infer_admit},
    {"Offer", "place, x", "Hands an admitted gradient to the update", 2, 2, RUNTIME | DTF_OP_STATEFUL,
     PARAMS(dtf_edge_params, edge_fields), .count_outputs = dtf_no_outputs, .infer = infer_offer},
    {"Offered", "", "What was offered for one place in the update", 0, 0, RUNTIME | DTF_OP_STATEFUL,
     PARAMS(dtf_offered_params, offered_fields), .prepare = dtf_prepare_spec, .infer = infer_from_spec},
    {"MpiSum", "x", "The sum of x over some ranks of an MPI job", 1, 1, RUNTIME | DTF_OP_STATEFUL,
     PARAMS(dtf_mpi_sum_params, mpi_sum_fields), .prepare = read_ranks, .infer = infer_sum, .in_place = 1},
    {"NcclId", "", "What the GPUs of a new group find each other by", 0, 0, RUNTIME | DTF_OP_STATEFUL,
     PARAMS(dtf_nccl_params, nccl_fields), .infer = infer_nccl_id},
    {"NcclJoin", "id", "Makes one of the task's GPUs a member of the group", 1, 1, RUNTIME | DTF_OP_STATEFUL,
     PARAMS(dtf_nccl_params, nccl_fields), .count_outputs = dtf_no_outputs, .infer = infer_nccl_join},
    {"NcclSum", "x", "The sum of x over the group's GPUs", 1, 1, RUNTIME | DTF_OP_STATEFUL,
     PARAMS(dtf_nccl_params, nccl_fields), .infer = infer_sum, .in_place = 1},
    {0},
};
