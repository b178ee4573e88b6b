#include "cuda/graphs.h"

#include <inttypes.h>
#include <string.h>

#include "cuda/launch.h"

enum { KEPT_LISTS = 64, FEWEST_COMMANDS = 2 };

typedef enum { UNUSED, SEEN, CAPTURED, REFUSED } list_state;

typedef struct {
    list_state state;
    uint64_t key, used_at;

    // Once captured: the commands as `executable` now has them, and the node of each kernel and copy.
    dtf_cuda_command *commands;
    char *bytes;
    size_t count;
    cudaGraphNode_t *nodes;
    cudaGraph_t graph;
    cudaGraphExec_t executable;
} known_list;

typedef struct dtf_cuda_graphs {
    known_list lists[KEPT_LISTS];
    uint64_t clock, memory_epoch;
    bool copies_are_fixed; // CUDA has refused one new addresses, so lists that differ in those get a graph each
    int64_t replays, replayed_commands, changed_commands, commands;
} dtf_cuda_graphs;

static bool is_set_to(const char *variable, const char *value) {
    const char *found = getenv(variable);
    return found && strcmp(found, value) == 0;
}

dtf_cuda_graphs *dtf_cuda_graphs_new(void) {
    return is_set_to("DTF_CUDA_GRAPHS", "0") || is_set_to("CUDA_LAUNCH_BLOCKING", "1") ? NULL
                                                                                       : DTF_NEW(dtf_cuda_graphs);
}

// Launches that are under way still finish.
static void reset(known_list *known, list_state state) {
    if (known->executable)
        DTF_CUDA_ANYWAY(cudaGraphExecDestroy(known->executable));
    if (known->graph)
        DTF_CUDA_ANYWAY(cudaGraphDestroy(known->graph));
    free(known->commands);
    free(known->bytes);
    free(known->nodes);
    *known = (known_list){state, known->key, .used_at = state == UNUSED ? 0 : known->used_at};
}

static void forget_all(dtf_cuda_graphs *graphs) {
    for (int i = 0; i < KEPT_LISTS; i++)
        if (graphs->lists[i].state != UNUSED)
            reset(&graphs->lists[i], UNUSED);
}

void dtf_cuda_graphs_free(dtf_cuda_device *device) {
    dtf_cuda_graphs *graphs = device->graphs;
    if (!graphs)
        return;
    dtf_cuda_note(device, "%" PRId64 " replays ran %" PRId64 " of %" PRId64 " commands, %" PRId64 " with new arguments",
                  graphs->replays, graphs->replayed_commands, graphs->commands, graphs->changed_commands);
    forget_all(graphs);
    free(graphs);
}

static const void *arguments_of(const dtf_cuda_list *list, size_t index) {
    return list->bytes + list->commands[index].offset;
}

// The end of a command's arguments, which a graph cannot change.
static size_t fixed_bytes(const dtf_cuda_graphs *graphs, const dtf_cuda_command *command) {
    if (command->kind == DTF_CUDA_COPY && !graphs->copies_are_fixed)
        return sizeof(dtf_cuda_copy) - offsetof(dtf_cuda_copy, bytes);
    return command->kind == DTF_CUDA_KERNEL ? 0 : command->size;
}

static const void *last_bytes(const dtf_cuda_list *list, size_t index, size_t count) {
    const dtf_cuda_command *command = &list->commands[index];
    return list->bytes + command->offset + command->size - count;
}

static uint64_t key_of(const dtf_cuda_graphs *graphs, const dtf_cuda_list *list) {
    uint64_t key = list->count;
    for (size_t i = 0; i < list->count; i++) {
        const dtf_cuda_command *command = &list->commands[i];
        size_t fixed = fixed_bytes(graphs, command);
        uint64_t part = dtf_hash_bytes(last_bytes(list, i, fixed), fixed);
        key = (key ^ (part + (uintptr_t)command->issue + (uint64_t)command->kernel)) * 0x9e3779b97f4a7c15U;
        key ^= key >> 32;
    }
    return key;
}

static bool can_become(const dtf_cuda_graphs *graphs, const known_list *known, const dtf_cuda_list *list) {
    dtf_cuda_list held = {known->commands, known->count, known->bytes};
    for (size_t i = 0; held.count == list->count && i < list->count; i++) {
        const dtf_cuda_command *a = &held.commands[i], *b = &list->commands[i];
        size_t fixed = fixed_bytes(graphs, a);
        if (a->kind != b->kind || a->kernel != b->kernel || a->issue != b->issue || a->size != b->size ||
            memcmp(last_bytes(&held, i, fixed), last_bytes(list, i, fixed), fixed) != 0)
            return false;
    }
    return held.count == list->count;
}

// The entry with that key, or else the one that has rested longest, made unused.
static known_list *look_up(dtf_cuda_graphs *graphs, uint64_t key) {
    known_list *oldest = graphs->lists;
    for (known_list *known = graphs->lists; known < graphs->lists + KEPT_LISTS; known++) {
        if (known->state != UNUSED && known->key == key)
            return known;
        oldest = known->used_at < oldest->used_at ? known : oldest;
    }
    reset(oldest, UNUSED);
    oldest->key = key;
    return oldest;
}

static void keep_commands(known_list *known, const dtf_cuda_list *list) {
    const dtf_cuda_command *last = &list->commands[list->count - 1];
    size_t start = list->commands[0].offset, size = last->offset + last->size - start;
    known->count = list->count;
    known->bytes = memcpy(dtf_calloc(size, 1), list->bytes + start, size);
    known->nodes = DTF_NEW_ARRAY(cudaGraphNode_t, list->count);
    known->commands = DTF_NEW_ARRAY(dtf_cuda_command, list->count);
    for (size_t i = 0; i < list->count; i++) {
        known->commands[i] = list->commands[i];
        known->commands[i].offset -= start;
        known->commands[i].label = NULL;
    }
}

// On one stream, all that the next command would depend on is the node just captured.
static dtf_status newest_node(cudaStream_t stream, cudaGraphNode_t *node) {
    enum cudaStreamCaptureStatus capturing;
    const cudaGraphNode_t *nodes = NULL;
    size_t count = 0;
#if CUDART_VERSION >= 13000
    const cudaGraphEdgeData *edges;
    DTF_TRY(DTF_CUDA(cudaStreamGetCaptureInfo(stream, &capturing, NULL, NULL, &nodes, &edges, &count)));
#else
    DTF_TRY(DTF_CUDA(cudaStreamGetCaptureInfo(stream, &capturing, NULL, NULL, &nodes, &count)));
#endif
    if (capturing != cudaStreamCaptureStatusActive || count != 1)
        return dtf_fail(DTF_FAILED, "a command did not become one node");
    *node = nodes[0];
    return DTF_OK;
}

static dtf_status capture(dtf_cuda_device *device, known_list *known, const dtf_cuda_list *list) {
    cudaStream_t stream = device->streams[DTF_CUDA_COMPUTE];
    keep_commands(known, list);
    // In this mode other threads may go on allocating, and asking about events.
    DTF_TRY(DTF_CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal)));
    dtf_status status = DTF_OK;
    for (size_t i = 0; i < list->count && !status; i++) {
        status = dtf_cuda_issue(device, list, i);
        if (!status && list->commands[i].kind != DTF_CUDA_LIBRARY)
            status = newest_node(stream, &known->nodes[i]);
    }
    DTF_TRY(dtf_status_first(status, DTF_CUDA(cudaStreamEndCapture(stream, &known->graph))));
    DTF_TRY(DTF_CUDA(cudaGraphInstantiateWithFlags(&known->executable, known->graph, 0)));
    known->state = CAPTURED;
    dtf_cuda_note(device, "captured a graph of %zu commands", list->count);
    return DTF_OK;
}

static dtf_status change_node(const known_list *known, size_t index) {
    const dtf_cuda_command *command = &known->commands[index];
    void *arguments = known->bytes + command->offset;
    if (command->kind == DTF_CUDA_COPY) {
        const dtf_cuda_copy *copy = arguments;
        return DTF_CUDA(cudaGraphExecMemcpyNodeSetParams1D(known->executable, known->nodes[index], copy->to, copy->from,
                                                           copy->bytes, (enum cudaMemcpyKind)copy->kind));
    }
    struct cudaKernelNodeParams launch = {
        .func = (void *)dtf_gpu_kernel_address(command->kernel),
        .gridDim = {(unsigned)command->blocks, 1, 1},
        .blockDim = {DTF_GPU_THREADS, 1, 1},
        .kernelParams = &arguments,
    };
    return DTF_CUDA(cudaGraphExecKernelNodeSetParams(known->executable, known->nodes[index], &launch));
}

// Launches that are under way keep the arguments that they had.
static dtf_status bring_up_to_date(dtf_cuda_graphs *graphs, known_list *known, const dtf_cuda_list *list) {
    for (size_t i = 0; i < list->count; i++) {
        dtf_cuda_command *held = &known->commands[i];
        if (held->blocks == list->commands[i].blocks &&
            memcmp(known->bytes + held->offset, arguments_of(list, i), held->size) == 0)
            continue;
        held->blocks = list->commands[i].blocks;
        memcpy(known->bytes + held->offset, arguments_of(list, i), held->size);
        dtf_status status = change_node(known, i);
        graphs->copies_are_fixed |= status && held->kind == DTF_CUDA_COPY;
        DTF_TRY(dtf_cuda_blame(status, list->commands[i].label));
        graphs->changed_commands++;
    }
    return DTF_OK;
}

static known_list *ready_graph(dtf_cuda_device *device, const dtf_cuda_list *list) {
    dtf_cuda_graphs *graphs = device->graphs;
    // A graph's copies are tied to the blocks that they were captured with, even if a new block gets the same address.
    uint64_t epoch = dtf_cuda_memory_epoch();
    if (graphs->memory_epoch != epoch)
        forget_all(graphs);
    graphs->memory_epoch = epoch;

    known_list *known = look_up(graphs, key_of(graphs, list));
    known->used_at = ++graphs->clock;
    dtf_status status = DTF_OK;
    if (known->state == SEEN)
        status = capture(device, known, list);
    else if (known->state == CAPTURED && can_become(graphs, known, list))
        status = bring_up_to_date(graphs, known, list);
    else if (known->state != REFUSED)
        reset(known, SEEN);
    if (status) {
        dtf_cuda_note(device, "no graph for %zu commands: %s", list->count, status->message);
        dtf_status_free(status);
        reset(known, REFUSED);
    }
    return known->state == CAPTURED ? known : NULL;
}

bool dtf_cuda_replay(dtf_cuda_device *device, const dtf_cuda_list *list, dtf_status *status) {
    dtf_cuda_graphs *graphs = device->graphs;
    if (!graphs)
        return false;
    graphs->commands += (int64_t)list->count;
    known_list *known = list->count >= FEWEST_COMMANDS ? ready_graph(device, list) : NULL;
    if (!known)
        return false;
    graphs->replays++;
    graphs->replayed_commands += (int64_t)list->count;
    // Some of it may have run, so a launch that fails is not tried again plainly.
    *status = DTF_CUDA(cudaGraphLaunch(known->executable, device->streams[DTF_CUDA_COMPUTE]));
    for (size_t i = 0; *status && i < list->count; i++) {
        if (list->commands[i].label) {
            *status = dtf_context(*status, "the work from %s on", list->commands[i].label);
            break;
        }
    }
    return true;
}
