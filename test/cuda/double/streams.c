// The runtime's streams, events, copies, launches and graphs.
#include <sched.h>

#include "cuda/double/double.h"
#include "cuda/launch.h"
#include "gpu/grid.h"

enum { MOST_STREAMS = 256 };

// A graph's node is also work.
typedef struct CUgraphNode_st {
    double_work_fn *run;
    struct CUgraphNode_st *next;
    cudaGraph_t graph;
    size_t place, size;
    _Alignas(16) char arguments[];
} work;

struct CUgraph_st {
    int device;
    DTF_VEC(work *) nodes;
};

struct CUgraphExec_st {
    struct CUgraph_st own;
    cudaGraph_t source;
};

// A slot's counts go on when it is reused, so that a point on a stream that is gone has been reached.
struct CUstream_st {
    work *first, *last;
    uint64_t issued, ended;
    cudaGraph_t capture;
    int device;
    bool used, ruined, asked;
};

typedef struct {
    cudaStream_t stream;
    uint64_t count;
} point;

struct CUevent_st {
    int device;
    point at;
    bool asked;
};

static struct CUstream_st streams[MOST_STREAMS];
static void *stream_tokens[MOST_STREAMS];
static _Thread_local cudaStream_t capturing;

int double_stream_device(cudaStream_t stream) {
    return stream && stream->used ? stream->device : -1;
}

bool double_is_capturing(cudaStream_t stream) {
    return stream->capture;
}

cudaError_t double_forbid_capture(void) {
    if (!capturing)
        return cudaSuccess;
    capturing->ruined = true;
    return cudaErrorStreamCaptureUnsupported;
}

static work *new_work(double_work_fn *run, const void *arguments, size_t size) {
    work *made = dtf_calloc(1, sizeof *made + size);
    made->run = run;
    made->size = size;
    memcpy(made->arguments, arguments, size);
    return made;
}

static void add_node(cudaGraph_t graph, work *node) {
    node->graph = graph;
    node->place = graph->nodes.count;
    DTF_PUSH(&graph->nodes, node);
}

cudaError_t double_enqueue(cudaStream_t stream, double_work_fn *run, const void *arguments, size_t size) {
    if (double_sticky_error)
        return double_sticky_error;
    if (double_stream_device(stream) != double_current_device)
        return cudaErrorInvalidResourceHandle;
    if (stream->capture && stream->ruined)
        return cudaErrorStreamCaptureInvalidated;
    work *made = new_work(run, arguments, size);
    if (stream->capture) {
        add_node(stream->capture, made);
        return cudaSuccess;
    }
    *(stream->first ? &stream->last->next : &stream->first) = made;
    stream->last = made;
    stream->issued++;
    return cudaSuccess;
}

// In a broken context work is dropped.
static bool reach(point goal) {
    cudaStream_t stream = goal.stream;
    if (!stream || stream->ended >= goal.count)
        return true;
    double_expose_memory(true);
    while (stream->ended < goal.count && !double_held) {
        work *next = stream->first;
        double_sticky_error = double_breaking ? cudaErrorIllegalAddress : double_sticky_error;
        if (!double_sticky_error && !next->run(next->arguments))
            break;
        stream->first = next->next;
        stream->ended++;
        free(next);
    }
    double_expose_memory(false);
    return stream->ended >= goal.count;
}

static cudaError_t finish(cudaStream_t stream) {
    for (point goal = {stream, stream->issued}; !reach(goal); double_lock()) {
        double_leave(NULL);
        sched_yield();
    }
    return double_sticky_error;
}

cudaError_t double_drain(int device) {
    for (cudaStream_t stream = streams; stream < streams + MOST_STREAMS; stream++)
        if (stream->used && stream->device == device)
            finish(stream);
    return double_sticky_error;
}

// The answer to a first question is always no.
static cudaError_t query(point goal, bool *asked) {
    if (double_forbid_capture())
        return cudaErrorStreamCaptureUnsupported;
    bool reached = *asked && reach(goal);
    *asked = !reached;
    return double_sticky_error ? double_sticky_error : reached ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *pStream, unsigned int flags) {
    DOUBLE_ENTER_RUNTIME();
    int slot = 0;
    while (slot < MOST_STREAMS && streams[slot].used)
        slot++;
    if (slot == MOST_STREAMS || flags != cudaStreamNonBlocking)
        return cudaErrorInvalidValue;
    stream_tokens[slot] = double_new(1);
    streams[slot].used = true;
    streams[slot].device = double_current_device;
    *pStream = &streams[slot];
    return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    DOUBLE_ENTER_ANYWAY();
    cudaError_t error = finish(stream);
    stream->used = false;
    double_delete(stream_tokens[stream - streams]);
    return error;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    DOUBLE_ENTER(cudaErrorUnknown);
    if (double_stream_device(stream) < 0)
        return cudaErrorInvalidResourceHandle;
    return double_forbid_capture() || stream->capture ? cudaErrorStreamCaptureUnsupported : finish(stream);
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
    DOUBLE_ENTER_RUNTIME();
    return stream->capture ? cudaErrorStreamCaptureUnsupported : query((point){stream, stream->issued}, &stream->asked);
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned int flags) {
    DOUBLE_ENTER_RUNTIME();
    if (flags != cudaEventDisableTiming)
        return cudaErrorInvalidValue;
    *event = double_new(sizeof **event);
    (*event)->device = double_current_device;
    return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    DOUBLE_ENTER_ANYWAY();
    double_delete(event);
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    DOUBLE_ENTER_RUNTIME();
    if (!event || double_stream_device(stream) != event->device)
        return cudaErrorInvalidResourceHandle;
    if (stream->capture) // legal, but then the host cannot ask about the event
        return cudaErrorStreamCaptureUnsupported;
    event->at = (point){stream, stream->issued};
    event->asked = false;
    return cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
    DOUBLE_ENTER_RUNTIME();
    return query(event->at, &event->asked);
}

static bool run_wait(void *arguments) {
    return reach(*(point *)arguments);
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned int flags) {
    DOUBLE_ENTER_RUNTIME();
    if (flags || stream->capture)
        return cudaErrorInvalidValue;
    return double_enqueue(stream, run_wait, &event->at, sizeof event->at);
}

typedef struct {
    void *to;
    const void *from; // NULL to set bytes to `value`
    size_t bytes;
    int device, value;
    enum cudaMemcpyKind kind;
    uint64_t blocks[2]; // that the two ends were in when it was asked for; 0 for host memory that is not pinned
} copy;

static uint64_t block_of(const copy *c, bool source) {
    const void *address = source && c->from ? c->from : c->to;
    bool on_host = c->kind == (source ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToHost);
    return on_host ? double_pinned_block(address, c->bytes) : double_device_block(c->device, address, c->bytes);
}

static bool run_copy(void *arguments) {
    const copy *c = arguments;
    if (block_of(c, false) != c->blocks[0] || block_of(c, true) != c->blocks[1])
        double_sticky_error = cudaErrorIllegalAddress;
    else if (c->from)
        memcpy(c->to, c->from, c->bytes);
    else
        memset(c->to, c->value, c->bytes);
    return true;
}

static bool locate(copy *c, bool in_graph) {
    c->blocks[0] = block_of(c, false);
    c->blocks[1] = block_of(c, true);
    return c->bytes && (c->blocks[0] || (c->kind == cudaMemcpyDeviceToHost && !in_graph)) &&
           (c->blocks[1] || (c->kind == cudaMemcpyHostToDevice && !in_graph));
}

static cudaError_t enqueue_copy(copy c, cudaStream_t stream) {
    c.device = double_stream_device(stream);
    if (c.device < 0)
        return cudaErrorInvalidResourceHandle;
    return locate(&c, stream->capture) ? double_enqueue(stream, run_copy, &c, sizeof c) : cudaErrorInvalidValue;
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind, cudaStream_t stream) {
    DOUBLE_ENTER_RUNTIME();
    return src ? enqueue_copy((copy){dst, src, count, .kind = kind}, stream) : cudaErrorInvalidValue;
}

cudaError_t cudaMemsetAsync(void *devPtr, int value, size_t count, cudaStream_t stream) {
    DOUBLE_ENTER_RUNTIME();
    return enqueue_copy((copy){devPtr, NULL, count, .value = value, .kind = cudaMemcpyDeviceToDevice}, stream);
}

// In place of kernels.cu: a kernel's address is that of its name.
const void *dtf_gpu_kernel_address(int kernel) {
    return dtf_gpu_kernel_name(kernel);
}

typedef struct {
    int kernel, blocks;
    _Alignas(16) char parameter[DTF_GPU_MAX_ARGUMENT_BYTES];
} launch;

static bool run_launch(void *arguments) {
    const launch *l = arguments;
    gpu_grid_run(l->kernel, l->blocks, l->parameter, GPU_BACKWARD);
    return true;
}

static cudaError_t read_launch(const struct cudaKernelNodeParams *p, launch *l) {
    l->kernel = 0;
    while (l->kernel < dtf_gpu_kernel_count() && dtf_gpu_kernel_address(l->kernel) != p->func)
        l->kernel++;
    if (l->kernel == dtf_gpu_kernel_count() || !p->kernelParams || p->extra)
        return cudaErrorInvalidValue;
    if (p->gridDim.x < 1 || p->gridDim.x > INT32_MAX || p->gridDim.y != 1 || p->gridDim.z != 1 ||
        p->blockDim.x != DTF_GPU_THREADS || p->blockDim.y != 1 || p->blockDim.z != 1 || p->sharedMemBytes)
        return cudaErrorInvalidConfiguration;
    l->blocks = (int)p->gridDim.x;
    memcpy(l->parameter, p->kernelParams[0], gpu_grid_argument_size(l->kernel));
    return cudaSuccess;
}

cudaError_t cudaLaunchKernel(const void *func, dim3 gridDim, dim3 blockDim, void **args, size_t sharedMem,
                             cudaStream_t stream) {
    DOUBLE_ENTER_RUNTIME();
    launch l = {0};
    cudaError_t error = read_launch(
        &(struct cudaKernelNodeParams){(void *)func, gridDim, blockDim, (unsigned)sharedMem, args, NULL}, &l);
    if (error)
        return error;
    double_count(func);
    if (strcmp(func, "layer_norm_grad") == 0 && double_has_fault(double_current_device, "kernel"))
        return cudaSuccess;
    return double_enqueue(stream, run_launch, &l, sizeof l);
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode) {
    DOUBLE_ENTER_RUNTIME();
    // In the global mode, the calls of other threads would be errors too.
    if (double_stream_device(stream) < 0 || mode != cudaStreamCaptureModeThreadLocal)
        return cudaErrorInvalidValue;
    if (stream->capture || capturing)
        return cudaErrorIllegalState;
    capturing = stream;
    stream->ruined = false;
    stream->capture = double_new(sizeof *stream->capture);
    stream->capture->device = stream->device;
    return cudaSuccess;
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, enum cudaStreamCaptureStatus *captureStatus_out,
                                     unsigned long long *id_out, cudaGraph_t *graph_out,
                                     const cudaGraphNode_t **dependencies_out,
#if CUDART_VERSION >= 13000
                                     const cudaGraphEdgeData **edgeData_out,
#endif
                                     size_t *numDependencies_out) {
    DOUBLE_ENTER_RUNTIME();
    *captureStatus_out = !stream->capture ? cudaStreamCaptureStatusNone
                         : stream->ruined ? cudaStreamCaptureStatusInvalidated
                                          : cudaStreamCaptureStatusActive;
    if (*captureStatus_out != cudaStreamCaptureStatusActive)
        return cudaSuccess;
    if (id_out)
        *id_out = (uintptr_t)stream->capture;
    if (graph_out)
        *graph_out = stream->capture;
#if CUDART_VERSION >= 13000
    static const cudaGraphEdgeData plain_edge;
    if (edgeData_out)
        *edgeData_out = &plain_edge;
#endif
    size_t count = stream->capture->nodes.count;
    *numDependencies_out = count > 0;
    *dependencies_out = count ? &stream->capture->nodes.items[count - 1] : NULL;
    return cudaSuccess;
}

static void free_nodes(cudaGraph_t graph) {
    DTF_EACH (node, &graph->nodes)
        free(*node);
    free(graph->nodes.items);
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
    DOUBLE_ENTER_ANYWAY();
    free_nodes(graph);
    double_delete(graph);
    return cudaSuccess;
}

// The capture ends even if this fails.
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *pGraph) {
    DTF_CLEANUP(double_leave) bool failing = double_enter(__func__);
    if (!stream || capturing != stream)
        return cudaErrorIllegalState;
    *pGraph = stream->capture;
    stream->capture = NULL;
    capturing = NULL;
    if (!failing && !stream->ruined)
        return cudaSuccess;
    cudaGraphDestroy(*pGraph);
    *pGraph = NULL;
    return cudaErrorStreamCaptureInvalidated;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *pGraphExec, cudaGraph_t graph, unsigned long long flags) {
    DOUBLE_ENTER_RUNTIME();
    if (!graph || flags)
        return cudaErrorInvalidValue;
    cudaGraphExec_t made = *pGraphExec = double_new(sizeof *made);
    made->source = graph;
    made->own.device = graph->device;
    DTF_EACH (node, &graph->nodes)
        add_node(&made->own, new_work((*node)->run, (*node)->arguments, (*node)->size));
    return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec) {
    DOUBLE_ENTER_ANYWAY();
    free_nodes(&graphExec->own);
    double_delete(graphExec);
    return cudaSuccess;
}

// The arguments that the executable has for a node of its source, or NULL if the node is not of that kind.
static void *arguments_for(cudaGraphExec_t executable, cudaGraphNode_t node, double_work_fn *kind) {
    if (!node || node->graph != executable->source || node->run != kind)
        return NULL;
    return executable->own.nodes.items[node->place]->arguments;
}

cudaError_t cudaGraphExecKernelNodeSetParams(cudaGraphExec_t hGraphExec, cudaGraphNode_t node,
                                             const struct cudaKernelNodeParams *pNodeParams) {
    DOUBLE_ENTER_RUNTIME();
    launch *held = arguments_for(hGraphExec, node, run_launch);
    return held && hGraphExec->own.device == double_current_device ? read_launch(pNodeParams, held)
                                                                   : cudaErrorInvalidValue;
}

cudaError_t cudaGraphExecMemcpyNodeSetParams1D(cudaGraphExec_t hGraphExec, cudaGraphNode_t node, void *dst,
                                               const void *src, size_t count, enum cudaMemcpyKind kind) {
    DOUBLE_ENTER_RUNTIME();
    copy *held = arguments_for(hGraphExec, node, run_copy);
    copy changed = {dst, src, count, hGraphExec->own.device, .kind = kind};
    if (!held || !held->from || held->kind != kind || !locate(&changed, true) || double_settings.fixed_copies)
        return cudaErrorInvalidValue;
    *held = changed;
    return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream) {
    DOUBLE_ENTER_RUNTIME();
    cudaError_t error = double_stream_device(stream) == graphExec->own.device ? cudaSuccess : cudaErrorInvalidValue;
    DTF_EACH (node, &graphExec->own.nodes)
        error = error ? error : double_enqueue(stream, (*node)->run, (*node)->arguments, (*node)->size);
    return error;
}
