#include "gpu_check/check.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "cpu/cpu.h"
#include "gpu_check/cases.h"
#include "gpu_check/trial.h"
#include "ir/builder.h"
#include "ops/ops.h"
#include "ops/random.h"

// CUDA's queue launches work plainly, then captures it as a graph, and then replays that.
enum { TURNS = 3 };

// Over 1 + the right value's size. Another order of summing stays far within it, and rounding to TF32 does not.
static const float tolerance = 2e-4f;

// Each node gets the CPU's values as its inputs, so that differences do not add up.
typedef struct {
    const dtf_backend *backend;
    void *device;
    const dtf_check_case *tried;
    dtf_builder builder;
    DTF_VEC(dtf_tensor *) values; // each node's outputs
    dtf_arena arena;
    bool wrong;
} checking;

// --- A case's graph

static void store(dtf_tensor *tensor, int64_t index, double value) {
    if (tensor->spec.dtype == DTF_FLOAT32)
        ((float *)tensor->data)[index] = (float)value;
    else if (tensor->spec.dtype == DTF_INT32)
        ((int32_t *)tensor->data)[index] = (int32_t)value;
    else if (tensor->spec.dtype == DTF_INT64)
        ((int64_t *)tensor->data)[index] = (int64_t)value;
    else
        ((uint8_t *)tensor->data)[index] = (uint8_t)value;
}

static void make_room_for_values(checking *self) {
    while (self->values.count < self->builder.graph->nodes.count)
        DTF_PUSH(&self->values, NULL);
}

static dtf_output add_input(checking *self, const dtf_spec *spec, const dtf_check_input *range) {
    dtf_output input = dtf_build_from(&self->builder, "Placeholder", dtf_spec_to_json(spec), NULL, 0);
    if (!input.node)
        return input;
    make_room_for_values(self);
    dtf_tensor *tensor = self->values.items[input.node->id] = DTF_ARENA_ARRAY(&self->arena, dtf_tensor, 1);
    *tensor = (dtf_tensor){*spec, .data = dtf_arena_alloc(&self->arena, (size_t)dtf_spec_bytes(spec), 1)};
    uint64_t key = dtf_random_key(input.node->id, self->tried->op);
    double span = range->high - range->low, integer_room = spec->dtype != DTF_FLOAT32;
    for (int64_t i = 0, count = dtf_shape_count(&spec->shape); i < count; i++)
        store(tensor, i,
              range->low + (range->ramp ? span * (double)i / (double)(count - 1)
                                        : (span + integer_room) * dtf_random_unit(key, i)));
    return input;
}

static void add_gradients(checking *self, dtf_node *node) {
    dtf_output *dy = DTF_ARENA_ARRAY(&self->arena, dtf_output, node->output_count);
    dtf_output *dx = DTF_ARENA_ARRAY(&self->arena, dtf_output, node->input_count);
    bool *wanted = DTF_ARENA_ARRAY(&self->arena, bool, node->input_count), any = false;
    for (int i = 0; i < node->input_count; i++)
        any |= wanted[i] = dtf_input_spec(node, i)->dtype == DTF_FLOAT32;
    if (!any || !node->op->gradient)
        return;
    for (int port = 0; port < node->output_count - node->op->hidden_outputs; port++)
        dy[port] = add_input(self, &node->outputs[port], &(dtf_check_input){.low = -1, .high = 1});
    node->op->gradient(&(dtf_gradient){&self->builder, node, dy, wanted, dx});
}

static dtf_status build_case(checking *self) {
    dtf_output *inputs = DTF_ARENA_ARRAY(&self->arena, dtf_output, DTF_CHECK_MOST_INPUTS + self->tried->repeats);
    int count = 0;
    for (; count < DTF_CHECK_MOST_INPUTS && self->tried->inputs[count].dims[0]; count++) {
        const dtf_check_input *input = &self->tried->inputs[count];
        dtf_spec spec = {.dtype = input->dtype};
        for (int *rank = &spec.shape.rank; *rank < DTF_CHECK_MOST_AXES && input->dims[*rank]; ++*rank)
            spec.shape.dims[*rank] = input->dims[*rank];
        inputs[count] = add_input(self, &spec, input);
    }
    for (int end = count + self->tried->repeats; count < end; count++)
        inputs[count] = inputs[count - 1];
    json_t *attrs = self->tried->attrs ? json_loads(self->tried->attrs, 0, NULL) : NULL;
    dtf_output result = dtf_build_from(&self->builder, self->tried->op, attrs, inputs, count);
    if (result.node)
        add_gradients(self, result.node);
    make_room_for_values(self);
    return self->builder.status;
}

// --- Comparing

static dtf_status compare(const dtf_tensor *found, const dtf_tensor *expected) {
    if (!dtf_shape_equal(&found->spec.shape, &expected->spec.shape))
        return dtf_fail(DTF_FAILED, "it gives the shape %s, and the CPU %s", dtf_shape_text(&found->spec.shape).chars,
                        dtf_shape_text(&expected->spec.shape).chars);
    if (!expected->data || memcmp(found->data, expected->data, (size_t)dtf_spec_bytes(&expected->spec)) == 0)
        return DTF_OK;
    if (expected->spec.dtype != DTF_FLOAT32)
        return dtf_fail(DTF_FAILED, "it gives other integers than the CPU");
    const float *a = found->data, *b = expected->data;
    for (int64_t i = 0, count = dtf_shape_count(&expected->spec.shape); i < count; i++)
        if (a[i] != b[i] && !(fabsf(a[i] - b[i]) <= tolerance * (1 + fabsf(b[i]))))
            return dtf_fail(DTF_FAILED, "it gives %g at element %" PRId64 ", and the CPU %g", a[i], i, b[i]);
    return DTF_OK;
}

static dtf_status check_kernel(checking *self, const dtf_node *node, const dtf_tensor *inputs) {
    DTF_CLEANUP(dtf_trial_close) dtf_trial cpu = {&dtf_cpu_backend, .node = node};
    DTF_TRY_IN(dtf_trial_open(&cpu, &self->arena), "on the CPU");
    DTF_TRY_IN(dtf_trial_run(&cpu, inputs), "on the CPU");
    self->values.items[node->id] = cpu.results + node->input_count;
    if (node->op->flags & DTF_OP_HOST)
        return DTF_OK;
    DTF_CLEANUP(dtf_trial_close)
    dtf_trial gpu = {self->backend, self->device, node, .own_convolutions = self->tried->own_convolutions};
    DTF_TRY(dtf_trial_open(&gpu, &self->arena));
    for (int turn = 0; turn < TURNS; turn++) {
        DTF_TRY(dtf_trial_run(&gpu, inputs));
        for (int slot = 0; slot < node->input_count + node->output_count; slot++) {
            dtf_status difference = compare(&gpu.results[slot], &cpu.results[slot]);
            self->wrong = difference != DTF_OK;
            DTF_TRY(difference);
        }
    }
    return DTF_OK;
}

static dtf_status check_node(checking *self, const dtf_node *node) {
    dtf_tensor *inputs = DTF_ARENA_ARRAY(&self->arena, dtf_tensor, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = self->values.items[node->inputs[i].node->id][node->inputs[i].port];
    if (!(node->op->flags & DTF_OP_ALIAS))
        return check_kernel(self, node, inputs);
    self->values.items[node->id] = inputs;
    return DTF_OK;
}

static dtf_status check_case(checking *self) {
    DTF_TRY(build_case(self));
    DTF_EACH (node, &self->builder.graph->nodes)
        if (!self->values.items[(*node)->id])
            DTF_TRY_IN(check_node(self, *node), "%s", (*node)->op->name);
    return DTF_OK;
}

dtf_status dtf_check_gpu(const dtf_backend *backend, int index, bool *wrong) {
    *wrong = false;
    void *device = NULL;
    DTF_TRY(backend->open(index, &device));
    dtf_status status = DTF_OK;
    for (const dtf_check_case *tried = dtf_check_cases; tried->op && !status; tried++) {
        checking self = {backend, device, tried, .builder.graph = dtf_graph_new(dtf_op_find)};
        status = check_case(&self);
        *wrong = self.wrong;
        free(self.values.items);
        dtf_arena_free(&self.arena);
        dtf_graph_free(self.builder.graph);
    }
    backend->close(device);
    return status;
}
