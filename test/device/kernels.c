// The CPU's kernels, run later on the test device's queue.
#include "device/test_device.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>

typedef struct {
    const dtf_kernel *kernel;
    void *state;
    atomic_int queued;
    dtf_spec *specs; // of the outputs, as the last call left them
} node_state;

typedef struct {
    test_work work;
    node_state *node;
    dtf_call call;
    dtf_tensor tensors[]; // the inputs, then the outputs
} launch;

static bool is_an_input(const dtf_call *call, const dtf_tensor *output) {
    for (int i = 0; i < call->input_count; i++)
        if (call->inputs[i].data == output->data)
            return true;
    return false;
}

static dtf_status run_launch(test_device *device, test_work *work) {
    launch *self = (launch *)work;
    dtf_call *call = &self->call;
    for (int i = 0; i < call->input_count + call->output_count; i++) {
        dtf_tensor *tensor = &self->tensors[i];
        size_t bytes = (size_t)dtf_spec_bytes(&tensor->spec);
        if (!tensor->data)
            continue;
        tensor->data = test_translate(device, tensor->data, bytes);
        if (i >= call->input_count && !is_an_input(call, tensor))
            memset(tensor->data, 0xff, bytes);
    }
    call->state = self->node->state;
    dtf_status status = self->node->kernel->run(call);
    if (strcmp(self->node->kernel->op, "Tanh") == 0 && test_has_fault(device->number, "wrong"))
        ((float *)call->outputs[0].data)[dtf_shape_count(&call->outputs[0].spec.shape) - 1] += 0.001f;
    if (test_has_fault(device->number, "crashing") && fputs("the test device crashes\n", stderr) != EOF)
        (void)raise(SIGKILL);
    self->node->state = call->state;
    for (int i = 0; i < call->output_count; i++)
        self->node->specs[i] = call->outputs[i].spec;
    status = call->label ? dtf_context(status, "%s", call->label) : status;
    self->node->queued--;
    return status;
}

static dtf_status queue_launch(const dtf_kernel *kernel, dtf_call *call) {
    test_device *device = call->device;
    test_enter(device);
    if (!call->state) {
        node_state *node = call->state = DTF_NEW(node_state);
        node->kernel = kernel;
        node->specs = DTF_NEW_ARRAY(dtf_spec, call->output_count);
    }
    int count = call->input_count + call->output_count;
    launch *self = dtf_calloc(1, sizeof(launch) + (size_t)count * sizeof(dtf_tensor));
    self->work.run = run_launch;
    self->node = call->state;
    self->node->queued++;
    self->call = *call;
    self->call.device = NULL;
    self->call.inputs = self->tensors;
    self->call.outputs = self->tensors + call->input_count;
    for (int i = 0; i < count; i++) {
        self->tensors[i] = i < call->input_count ? call->inputs[i] : call->outputs[i - call->input_count];
        test_note_address(device, self->tensors[i].data);
    }
    device->counts.kernels++;
    device->counts.tf32_kernels += call->tf32;
    test_queue(device, &self->work);
    test_leave(device);
    return DTF_OK;
}

static void settle(dtf_call *call) {
    const node_state *node = call->state;
    if (node->queued)
        test_misuse("a call is settled before it has ended");
    for (int i = 0; i < call->output_count; i++)
        call->outputs[i].spec = node->specs[i];
}

static void release(void *state) {
    node_state *node = state;
    if (node->queued)
        test_misuse("a node is released before its work has ended");
    if (node->state)
        (node->kernel->release ? node->kernel->release : free)(node->state);
    free(node->specs);
    free(node);
}

// A call does not say which op it is for, so each op needs an entry point of its own. They are numbered in octal.
// clang-format off
#define EIGHT(each, n) each(n##0) each(n##1) each(n##2) each(n##3) each(n##4) each(n##5) each(n##6) each(n##7)
#define SIXTY_FOUR(each, n) EIGHT(each, n##0) EIGHT(each, n##1) EIGHT(each, n##2) EIGHT(each, n##3) \
                            EIGHT(each, n##4) EIGHT(each, n##5) EIGHT(each, n##6) EIGHT(each, n##7)
// clang-format on
#define ALL(each) SIXTY_FOUR(each, 00) SIXTY_FOUR(each, 01) SIXTY_FOUR(each, 02) SIXTY_FOUR(each, 03)
#define DEFINE_ENTRY(number) \
    static dtf_status entry_##number(dtf_call *call) { \
        return queue_launch(wrapped[number], call); \
    }
#define LIST_ENTRY(number) {.run = entry_##number, .release = release, .settle = settle},

enum { MOST_OPS = 256 };
static const dtf_backend *host;
static const dtf_kernel *wrapped[MOST_OPS];
ALL(DEFINE_ENTRY)
static dtf_kernel entries[MOST_OPS] = {ALL(LIST_ENTRY)};

void test_meet_host(const dtf_backend *cpu) {
    host = cpu;
}

const dtf_kernel *test_find_kernel(const char *op) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    const dtf_kernel *kernel = host->find_kernel(op);
    if (!kernel)
        return NULL;
    pthread_mutex_lock(&lock);
    int at = 0;
    while (at < MOST_OPS && wrapped[at] && wrapped[at] != kernel)
        at++;
    if (at == MOST_OPS)
        test_misuse("there are more than %d ops", MOST_OPS);
    if (!wrapped[at]) {
        wrapped[at] = kernel;
        entries[at].op = kernel->op;
    }
    pthread_mutex_unlock(&lock);
    return &entries[at];
}
