#include "support/op_eval.h"

#include <string.h>

#include "cpu/cpu.h"
#include "device/wait.h"

typedef struct {
    dtf_dtype dtype;
    dtf_ints shape;
} input_params;

static dtf_status infer_input(const dtf_inference *call) {
    const input_params *params = call->params;
    call->outputs[0].dtype = params->dtype;
    return dtf_shape_from_ints(&params->shape, &call->outputs[0].shape);
}

dtf_output op_build_input(dtf_builder *builder, const char *name, const dtf_spec *spec) {
    static const dtf_field fields[] = {
        {DTF_FIELD(input_params, dtype, CHOICE), .choices = dtf_dtype_names},
        {DTF_FIELD(input_params, shape, INTS)},
        {0},
    };
    // By this name it can be differentiated for.
    static const dtf_op op = {"Variable", .flags = DTF_OP_RUNTIME, .fields = fields,
                              .params_size = sizeof(input_params), .infer = infer_input};
    return (dtf_output){
        dtf_build_node(builder, (dtf_node_def){.name = name, .op = &op, .attrs = dtf_spec_to_json(spec)}), 0};
}

void op_values_put(op_values *values, dtf_output output, dtf_tensor tensor) {
    DTF_PUSH(&values->results, (struct op_result){output, tensor});
}

static bool same_output(dtf_output a, dtf_output b) {
    return a.node == b.node && a.port == b.port;
}

const dtf_tensor *op_values_get(const op_values *values, dtf_output output) {
    DTF_EACH (result, &values->results)
        if (same_output(result->output, output))
            return &result->tensor;
    return NULL;
}

void op_values_free(op_values *values) {
    DTF_EACH (result, &values->results)
        free(result->tensor.data);
    free(values->results.items);
    *values = (op_values){0};
}

// One node's run. Each array lists the inputs and then the outputs.
typedef struct {
    const op_conditions *conditions;
    const dtf_node *node;
    dtf_call call;
    int count, overwritten;
    dtf_spec *specs;
    dtf_tensor *on_device;
    void **given; // inputs only, and not owned
    void **read_back;
    struct device_block {
        void *address;
        size_t bytes;
    } * blocks;
    dtf_arena arena;
} node_run;

static size_t bytes_of(const node_run *run, int slot) {
    return (size_t)dtf_spec_bytes(&run->specs[slot]);
}

static bool has_data(const node_run *run, int slot) {
    return slot >= run->node->input_count || !dtf_input_in_mask(run->node->op->shape_only, slot);
}

// An earlier slot whose memory this one shares, or -1.
static int shared_slot(const node_run *run, int slot) {
    const dtf_node *node = run->node;
    for (int i = 0; slot < node->input_count && i < slot; i++)
        if (has_data(run, i) && same_output(node->inputs[i], node->inputs[slot]))
            return i;
    return slot == node->input_count ? run->overwritten : -1;
}

static void choose_overwritten(node_run *run) {
    const dtf_node *node = run->node;
    run->overwritten = -1;
    for (int i = 0; run->conditions->placement != OP_APART && node->output_count && i < node->input_count; i++)
        if (dtf_input_in_mask(node->op->in_place, i) && bytes_of(run, i) == bytes_of(run, node->input_count) &&
            (run->overwritten < 0 || run->conditions->placement == OP_OVER_LAST_INPUT))
            run->overwritten = i;
}

static dtf_status allocate(node_run *run) {
    for (int slot = 0; slot < run->count; slot++) {
        int shared = shared_slot(run, slot);
        if (!has_data(run, slot))
            continue;
        run->read_back[slot] = dtf_arena_alloc(&run->arena, bytes_of(run, slot), 1);
        if (shared >= 0) {
            run->on_device[slot].data = run->on_device[shared].data;
            continue;
        }
        size_t offset = run->conditions->misaligned ? dtf_dtype_size(run->specs[slot].dtype) : 0;
        struct device_block *block = &run->blocks[slot];
        block->bytes = offset + bytes_of(run, slot);
        DTF_TRY(run->conditions->backend->alloc(run->call.device, block->bytes, &block->address));
        run->on_device[slot].data = (char *)block->address + offset;
    }
    return DTF_OK;
}

static dtf_status queue_kernel(node_run *run, const dtf_kernel *kernel) {
    const dtf_backend *backend = run->conditions->backend;
    for (int slot = 0; slot < run->count; slot++) {
        run->on_device[slot].spec = run->specs[slot];
        if (!run->blocks[slot].address)
            continue;
        // Outputs start as NaN, so that an element that is never written shows.
        const void *from =
            slot < run->node->input_count ? run->given[slot] : memset(run->read_back[slot], 0xff, bytes_of(run, slot));
        DTF_TRY(backend->copy_to_device(run->call.device, run->on_device[slot].data, from, bytes_of(run, slot)));
    }
    DTF_TRY(kernel->run(&run->call));
    for (int slot = 0; slot < run->count; slot++)
        if (has_data(run, slot))
            DTF_TRY(backend->copy_to_host(run->call.device, run->read_back[slot], run->on_device[slot].data,
                                          bytes_of(run, slot)));
    return DTF_OK;
}

static dtf_status check_inputs(const node_run *run) {
    const dtf_node *node = run->node;
    for (int i = 0; i < node->input_count; i++) {
        if (!has_data(run, i) ||
            (run->overwritten >= 0 && same_output(node->inputs[i], node->inputs[run->overwritten])))
            continue;
        if (node->op->flags & DTF_OP_MUTATES)
            memcpy(run->given[i], run->read_back[i], bytes_of(run, i));
        else if (memcmp(run->given[i], run->read_back[i], bytes_of(run, i)) != 0)
            return dtf_fail(DTF_FAILED, "the kernel changed input %d", i);
    }
    return DTF_OK;
}

static dtf_status run_kernel(node_run *run) {
    const dtf_backend *backend = run->conditions->backend;
    const dtf_kernel *kernel = backend->find_kernel(run->node->op->name);
    if (!kernel)
        return dtf_fail(DTF_NOT_FOUND, "there is no %s kernel", backend->type);
    choose_overwritten(run);
    dtf_status status = allocate(run);
    for (int turn = 0; turn < 2 && !status; turn++) {
        status = queue_kernel(run, kernel);
        status = dtf_status_first(status, dtf_wait_for_device(run->conditions->backend, run->call.device));
        if (!status && kernel->settle)
            kernel->settle(&run->call);
    }
    if (run->call.state)
        (kernel->release ? kernel->release : free)(run->call.state);
    for (int slot = 0; slot < run->count; slot++)
        if (run->blocks[slot].address)
            backend->free(run->call.device, run->blocks[slot].address, run->blocks[slot].bytes);
    return status ? status : check_inputs(run);
}

// Shapes are inferred again from the inputs' real ones, and must agree with what the graph promised.
static dtf_status infer_real_shapes(node_run *run, const op_values *values) {
    const dtf_node *node = run->node;
    for (int i = 0; i < node->input_count; i++) {
        const dtf_tensor *input = op_values_get(values, node->inputs[i]);
        if (!input)
            return dtf_fail(DTF_FAILED, "\"%s\" has no value", dtf_node_label(node->inputs[i].node));
        run->specs[i] = input->spec;
        run->given[i] = input->data;
    }
    DTF_CLEANUP(dtf_inference_free) dtf_inference symbolic = dtf_node_inference(node);
    dtf_spec *outputs = run->specs + node->input_count;
    DTF_TRY(node->op->infer(&(dtf_inference){node->params, node->input_count, run->specs, symbolic.input_names,
                                             node->output_count, outputs, NULL}));
    for (int i = 0; i < node->output_count; i++)
        if (outputs[i].dtype != node->outputs[i].dtype || dtf_shape_count(&outputs[i].shape) < 0 ||
            (!(node->op->flags & DTF_OP_SHRINKS) && !dtf_shape_compatible(&outputs[i].shape, &node->outputs[i].shape)))
            return dtf_fail(DTF_FAILED, "output %d was to be %s, but is %s", i, dtf_spec_text(&node->outputs[i]).chars,
                            dtf_spec_text(&outputs[i]).chars);
    return DTF_OK;
}

static dtf_status evaluate_node(node_run *run, void *device, op_values *values) {
    dtf_node *node = (dtf_node *)run->node;
    run->count = node->input_count + node->output_count;
    run->specs = DTF_ARENA_ARRAY(&run->arena, dtf_spec, run->count);
    run->on_device = DTF_ARENA_ARRAY(&run->arena, dtf_tensor, run->count);
    run->given = DTF_ARENA_ARRAY(&run->arena, void *, run->count);
    run->read_back = DTF_ARENA_ARRAY(&run->arena, void *, run->count);
    run->blocks = DTF_ARENA_ARRAY(&run->arena, struct device_block, run->count);
    run->call = (dtf_call){
        .params = node->params,
        .input_count = node->input_count,
        .output_count = node->output_count,
        .inputs = run->on_device,
        .outputs = run->on_device + node->input_count,
        .step = run->conditions->step,
        .team = run->conditions->team,
        .device = device,
    };
    DTF_TRY(infer_real_shapes(run, values));
    if (node->op->flags & DTF_OP_ALIAS) {
        if (bytes_of(run, 0) != bytes_of(run, node->input_count))
            return dtf_fail(DTF_FAILED, "an alias must keep its input's size");
        run->call.outputs[0].spec = run->specs[node->input_count];
        run->read_back[node->input_count] = run->given[0];
    } else {
        DTF_TRY(run_kernel(run));
    }
    for (int port = 0; port < node->output_count; port++) {
        dtf_tensor output = {.spec = run->call.outputs[port].spec};
        size_t bytes = (size_t)dtf_spec_bytes(&output.spec);
        output.data = memcpy(dtf_calloc(bytes, 1), run->read_back[node->input_count + port], bytes);
        op_values_put(values, (dtf_output){node, port}, output);
    }
    return DTF_OK;
}

dtf_status op_evaluate(const dtf_graph *graph, const op_conditions *conditions, op_values *values) {
    void *device = NULL;
    DTF_TRY(conditions->backend->open(0, &device));
    op_conditions on_host = *conditions;
    on_host.backend = &dtf_cpu_backend;
    dtf_status status = DTF_OK;
    for (size_t id = 0; id < graph->nodes.count && !status; id++) {
        dtf_node *node = graph->nodes.items[id];
        if (node->op->flags & DTF_OP_RUNTIME || op_values_get(values, (dtf_output){node, 0}))
            continue;
        bool moves = node->op->flags & DTF_OP_HOST && conditions->backend != &dtf_cpu_backend;
        node_run run = {.conditions = moves ? &on_host : conditions, .node = node};
        status = dtf_context(evaluate_node(&run, moves ? NULL : device, values), "node \"%s\" (%s)",
                             dtf_node_label(node), node->op->name);
        dtf_arena_free(&run.arena);
    }
    conditions->backend->close(device);
    return status;
}
