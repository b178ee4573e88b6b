#include "cuda/harness.h"

#include <math.h>
#include <string.h>
#include <time.h>

#include "cpu/cpu.h"
#include "support/op_array.h"
#include "support/op_eval.h"

enum { WAIT_SECONDS = 120, MOST_TENSORS = 12 };

int count_failure(dtf_status status) {
    int failures = status != DTF_OK;
    if (status)
        print_error("%s\n", status->message);
    dtf_status_free(status);
    return failures;
}

bool fails_with(dtf_status status, const char *const *parts) {
    while (status && *parts && strstr(status->message, *parts))
        parts++;
    if (*parts)
        print_error("expected `%s`, found `%s`\n", *parts, status ? status->message : "no error");
    dtf_status_free(status);
    return !*parts;
}

answer *answer_new(void) {
    answer *made = DTF_NEW(answer);
    sem_init(&made->given, 0, 0);
    return made;
}

void answer_now(void *context, dtf_status status) {
    answer *given = context;
    given->status = status;
    sem_post(&given->given);
}

dtf_status answer_wait(answer *awaited) {
    // After a timeout the device may yet write to it, so it is left allocated.
    if (sem_timedwait(&awaited->given, &(struct timespec){.tv_sec = time(NULL) + WAIT_SECONDS}))
        return dtf_fail_errno(DTF_FAILED, "the device did not answer");
    dtf_status status = awaited->status;
    sem_destroy(&awaited->given);
    free(awaited);
    return status;
}

dtf_status wait_for(const dtf_backend *backend, void *device) {
    answer *done = answer_new();
    backend->when_done(device, answer_now, done);
    return answer_wait(done);
}

#define INPUT(type, ...) \
    op_build_input(&b, "x", &(dtf_spec){type, .shape = {DTF_COUNT(((int[]){__VA_ARGS__})), {__VA_ARGS__}}})
#define NODE(op, attrs, ...) dtf_build(&b, op, op_parse_attrs(attrs), __VA_ARGS__)

dtf_graph *layers_graph(void) {
    dtf_builder b = {.graph = dtf_graph_new(dtf_op_find)};
    const char *same = "{'padding': 'SAME'}", *halving = "{'ksize': 2}", *training = "{'_training': true}";
    dtf_output x = INPUT(DTF_FLOAT32, 2, 4, 4, 3), filter = INPUT(DTF_FLOAT32, 2, 2, 3, 4),
               each = INPUT(DTF_FLOAT32, 4);
    dtf_output conv = NODE("Conv2D", same, x, filter);
    dtf_output normal = NODE("BatchNorm", training, conv, each, each, each, each);
    dtf_output dropped = NODE("Dropout", "{'rate': 0.5, '_training': true}", normal);
    dtf_output pooled = NODE("AvgPool", halving, dropped);
    NODE("MatMul", NULL, pooled, INPUT(DTF_FLOAT32, 4, 5));
    NODE("MatMul", "{'transpose_b': true}", pooled, pooled);
    dtf_output dy = NODE("AvgPoolGrad", halving, dropped, pooled);
    dy = NODE("BatchNormGrad", training, conv, each, dy, dtf_port(normal, 3), dtf_port(normal, 4));
    NODE("Conv2DInputGrad", same, x, filter, dy);
    NODE("Conv2DFilterGrad", same, x, filter, dy);
    assert_ok(b.status);
    return b.graph;
}

dtf_graph *lookup_graph(void) {
    dtf_builder b = {.graph = dtf_graph_new(dtf_op_find)};
    dtf_output table = INPUT(DTF_FLOAT32, 5, 3), ids = INPUT(DTF_INT64, 2);
    NODE("Neg", NULL, NODE("EmbeddingLookup", NULL, table, ids));
    assert_ok(b.status);
    return b.graph;
}

struct stepped_node {
    const dtf_kernel *kernel; // NULL for an input
    dtf_call call;
    dtf_tensor tensors[MOST_TENSORS];
    char *host[2];
    size_t bytes; // of output 0
    dtf_phrase label;
};

static dtf_status open_node(stepper *s, size_t id) {
    const dtf_node *node = s->graph->nodes.items[id];
    struct stepped_node *n = &s->nodes[id];
    n->kernel = node->input_count ? s->backend->find_kernel(node->op->name) : NULL;
    n->bytes = (size_t)dtf_spec_bytes(node->outputs);
    snprintf(n->label.chars, sizeof n->label.chars, "node (%s)", node->op->name);
    n->call = (dtf_call){
        node->params,        node->input_count,       node->output_count, n->tensors, n->tensors + node->input_count,
        .device = s->device, .label = n->label.chars, .tf32 = s->tf32};
    for (int i = 0; i < node->input_count; i++)
        n->tensors[i] = s->nodes[node->inputs[i].node->id].call.outputs[node->inputs[i].port];
    for (int i = 0; i < node->output_count; i++) {
        n->call.outputs[i].spec = node->outputs[i];
        DTF_TRY(s->backend->alloc(s->device, (size_t)dtf_spec_bytes(&node->outputs[i]), &n->call.outputs[i].data));
    }
    for (int i = 0; i < 2; i++)
        DTF_TRY((s->backend->host_memory ? s->backend->alloc : s->backend->alloc_pinned)(s->device, n->bytes,
                                                                                         (void **)&n->host[i]));
    return DTF_OK;
}

dtf_status stepper_open(stepper *s, dtf_graph *graph) {
    s->graph = graph;
    s->nodes = DTF_NEW_ARRAY(struct stepped_node, graph->nodes.count);
    DTF_TRY(s->backend->open(s->index, &s->device));
    for (size_t id = 0; id < graph->nodes.count; id++)
        DTF_TRY(open_node(s, id));
    return DTF_OK;
}

static dtf_status queue_node(stepper *s, size_t id) {
    struct stepped_node *n = &s->nodes[id];
    const dtf_tensor *out = n->call.outputs;
    if (n->kernel) {
        n->call.step = s->step;
        DTF_TRY_IN(n->kernel->run(&n->call), "%s", n->call.label);
        return s->backend->copy_to_host(s->device, n->host[0], out->data, n->bytes);
    }
    op_array values = op_array_new(&out->spec);
    bool real = out->spec.dtype == DTF_FLOAT32;
    op_array_randomize(&values, (uint64_t)s->step * 100 + id, real ? -1 : (double)s->id, real ? 1 : (double)s->id);
    DTF_AUTO_FREE void *bytes = op_array_to_tensor(&values).data;
    free(values.values);
    return s->backend->copy_to_device(s->device, out->data, memcpy(n->host[s->step % 2], bytes, n->bytes), n->bytes);
}

dtf_status stepper_queue(stepper *s) {
    s->step++;
    for (size_t id = 0; id < s->graph->nodes.count; id++)
        DTF_TRY(queue_node(s, id));
    return DTF_OK;
}

dtf_status stepper_run(stepper *s, int steps) {
    for (int step = 0; step < steps; step++) {
        dtf_status status = stepper_queue(s);
        DTF_TRY(dtf_status_first(status, wait_for(s->backend, s->device)));
        for (const struct stepped_node *n = s->nodes; n < s->nodes + s->graph->nodes.count; n++)
            for (size_t i = 0; n->kernel && i < n->bytes / sizeof(float); i++)
                DTF_PUSH(&s->results, ((const float *)n->host[0])[i]);
    }
    return DTF_OK;
}

void stepper_close(stepper *s) {
    const dtf_backend *backend = s->backend;
    for (struct stepped_node *n = s->nodes; n < s->nodes + s->graph->nodes.count; n++) {
        if (n->call.state)
            (n->kernel->release ? n->kernel->release : free)(n->call.state);
        for (int i = 0; i < n->call.output_count && n->call.outputs[i].data; i++)
            backend->free(s->device, n->call.outputs[i].data, (size_t)dtf_spec_bytes(&n->call.outputs[i].spec));
        for (int i = 0; i < 2 && n->host[i]; i++)
            (backend->host_memory ? backend->free : backend->free_pinned)(s->device, n->host[i], n->bytes);
    }
    if (s->device)
        backend->close(s->device);
    dtf_graph_free(s->graph);
    free(s->nodes);
    free(s->results.items);
}

double distance_from_cpu(const stepper *s) {
    stepper cpu = {.backend = &dtf_cpu_backend};
    assert_ok(stepper_open(&cpu, layers_graph()));
    assert_ok(stepper_run(&cpu, (int)s->step));
    assert_int_equal(s->results.count, cpu.results.count);
    double most = 0;
    for (size_t i = 0; i < cpu.results.count; i++) {
        double distance = fabs((double)s->results.items[i] - cpu.results.items[i]) / (1 + fabsf(cpu.results.items[i]));
        most = isnan(distance) ? INFINITY : fmax(most, distance);
    }
    stepper_close(&cpu);
    return most;
}
