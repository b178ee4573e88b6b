// Convolutions by oneDNN 2 or 3. Images stay NHWC; the filter is reordered to or from the layout that the kernel wants.
#include <pthread.h>

#include "base/memory.h"
#include "cpu/conv/conv.h"
#include "cpu/conv/onednn.h"

#if DTF_HAS_ONEDNN_HEADERS

#include <string.h>

// clang-format off
#if DNNL_VERSION_MAJOR == 2
#define VERSIONED_FUNCTIONS(F) \
    F(memory_desc_init_by_tag) F(primitive_desc_create) F(dilated_convolution_forward_desc_init) \
    F(dilated_convolution_backward_data_desc_init) F(dilated_convolution_backward_weights_desc_init)
#else
#define VERSIONED_FUNCTIONS(F) \
    F(memory_desc_create_with_tag) F(memory_desc_destroy) F(convolution_forward_primitive_desc_create) \
    F(convolution_backward_data_primitive_desc_create) F(convolution_backward_weights_primitive_desc_create)
#endif

#define FUNCTIONS(F) \
    VERSIONED_FUNCTIONS(F) F(engine_create) F(stream_create) F(stream_wait) F(stream_destroy) \
    F(primitive_attr_create) F(primitive_attr_set_scratchpad_mode) F(primitive_desc_query) F(primitive_desc_query_md) \
    F(primitive_desc_destroy) F(reorder_primitive_desc_create) F(primitive_create) F(primitive_execute) \
    F(primitive_destroy) F(memory_create) F(memory_set_data_handle) F(memory_destroy)
// clang-format on

#define DECLARE(name) __typeof__(dnnl_##name) *(name);
#define LOOK_UP(name) found = found && (dnnl.name = dtf_onednn_symbol("dnnl_" #name));

static struct {
    FUNCTIONS(DECLARE)
    dnnl_engine_t engine;
    dnnl_primitive_attr_t own_scratchpad; // without it, a primitive must run on the thread that made it
    bool usable;
} dnnl;

static void load(void) {
    bool found = dtf_onednn_version() == DNNL_VERSION_MAJOR;
    FUNCTIONS(LOOK_UP)
    dnnl.usable = found && !dnnl.engine_create(&dnnl.engine, dnnl_cpu, 0) &&
                  !dnnl.primitive_attr_create(&dnnl.own_scratchpad) &&
                  !dnnl.primitive_attr_set_scratchpad_mode(dnnl.own_scratchpad, dnnl_scratchpad_mode_user);
}

// What the convolution reads and writes, then the caller's filter.
enum { X, Y, PACKED_FILTER, FILTER, TENSORS };

// Whatever the layout, oneDNN lists dimensions as NCHW and OIHW; with groups, as GOIHW.
typedef struct {
    int rank;
    dnnl_dims_t dims;
    dnnl_format_tag_t layout;
} tensor_shape;

static tensor_shape shape_of(const dtf_window *w, int tensor) {
    if (tensor == X)
        return (tensor_shape){4, {w->batch, w->in_channels, w->in[0], w->in[1]}, dnnl_nhwc};
    if (tensor == Y)
        return (tensor_shape){4, {w->batch, w->out_channels, w->out[0], w->out[1]}, dnnl_nhwc};
    int64_t ins = w->in_channels / w->groups, outs = w->out_channels / w->groups;
    bool oihw = w->filter_layout == DTF_FILTER_OIHW;
    tensor_shape plain = {4, {outs, ins, w->size[0], w->size[1]}, oihw ? dnnl_oihw : dnnl_hwio};
    tensor_shape grouped = {5, {w->groups, outs, ins, w->size[0], w->size[1]}, oihw ? dnnl_goihw : dnnl_hwigo};
    tensor_shape filter = w->groups == 1 ? plain : grouped;
    if (tensor == PACKED_FILTER)
        filter.layout = dnnl_format_tag_any;
    return filter;
}

// `gaps` are the dilations less 1.
typedef struct {
    dnnl_dims_t strides, gaps, before, after;
} sliding;

// Here the versions differ: a description of memory is a struct in 2 and a handle in 3, and 3 has no op descriptors.
#if DNNL_VERSION_MAJOR == 2

typedef const dnnl_memory_desc_t *layout_ref;
#define LAYOUT(descriptions, tensor) (&(descriptions)[tensor])

static bool describe_tensor(dnnl_memory_desc_t *out, tensor_shape shape) {
    return !dnnl.memory_desc_init_by_tag(out, shape.rank, shape.dims, dnnl_f32, shape.layout);
}

static void forget_tensor(dnnl_memory_desc_t *description) {
    (void)description;
}

// NULL on failure.
static dnnl_primitive_desc_t describe_conv(dtf_conv_kind kind, layout_ref x, layout_ref filter, layout_ref y,
                                           const sliding *s, const_dnnl_primitive_desc_t forward) {
    const dnnl_alg_kind_t direct = dnnl_convolution_direct;
    dnnl_convolution_desc_t op;
    dnnl_primitive_desc_t made = NULL;
    dnnl_status_t failed =
        kind == DTF_CONV_FORWARD
            ? dnnl.dilated_convolution_forward_desc_init(&op, dnnl_forward_training, direct, x, filter, NULL, y,
                                                         s->strides, s->gaps, s->before, s->after)
        : kind == DTF_CONV_INPUT_GRAD
            ? dnnl.dilated_convolution_backward_data_desc_init(&op, direct, x, filter, y, s->strides, s->gaps,
                                                               s->before, s->after)
            : dnnl.dilated_convolution_backward_weights_desc_init(&op, direct, x, filter, NULL, y, s->strides, s->gaps,
                                                                  s->before, s->after);
    return failed || dnnl.primitive_desc_create(&made, &op, dnnl.own_scratchpad, dnnl.engine, forward) ? NULL : made;
}

#else

typedef const_dnnl_memory_desc_t layout_ref;
#define LAYOUT(descriptions, tensor) ((descriptions)[tensor])

static bool describe_tensor(dnnl_memory_desc_t *out, tensor_shape shape) {
    return !dnnl.memory_desc_create_with_tag(out, shape.rank, shape.dims, dnnl_f32, shape.layout);
}

static void forget_tensor(dnnl_memory_desc_t *description) {
    dnnl.memory_desc_destroy(*description);
}

static dnnl_primitive_desc_t describe_conv(dtf_conv_kind kind, layout_ref x, layout_ref filter, layout_ref y,
                                           const sliding *s, const_dnnl_primitive_desc_t forward) {
    const dnnl_alg_kind_t direct = dnnl_convolution_direct;
    dnnl_primitive_desc_t made = NULL;
    dnnl_status_t failed =
        kind == DTF_CONV_FORWARD
            ? dnnl.convolution_forward_primitive_desc_create(&made, dnnl.engine, dnnl_forward_training, direct, x,
                                                             filter, NULL, y, s->strides, s->gaps, s->before, s->after,
                                                             dnnl.own_scratchpad)
        : kind == DTF_CONV_INPUT_GRAD
            ? dnnl.convolution_backward_data_primitive_desc_create(&made, dnnl.engine, direct, x, filter, y, s->strides,
                                                                   s->gaps, s->before, s->after, forward,
                                                                   dnnl.own_scratchpad)
            : dnnl.convolution_backward_weights_primitive_desc_create(&made, dnnl.engine, direct, x, filter, NULL, y,
                                                                      s->strides, s->gaps, s->before, s->after, forward,
                                                                      dnnl.own_scratchpad);
    return failed ? NULL : made;
}

#endif

typedef struct {
    dnnl_primitive_t primitive;
    dnnl_memory_t scratchpad;
} stage;

struct dtf_onednn_conv {
    dnnl_stream_t stream;
    dnnl_memory_t tensors[TENSORS];
    stage conv, reorder;
};

static bool build_stage(stage *s, const_dnnl_primitive_desc_t description) {
    layout_ref scratchpad = dnnl.primitive_desc_query_md(description, dnnl_query_scratchpad_md, 0);
    return !dnnl.primitive_create(&s->primitive, description) &&
           !dnnl.memory_create(&s->scratchpad, scratchpad, dnnl.engine, DNNL_MEMORY_ALLOCATE);
}

static void forget_primitive(dnnl_primitive_desc_t *description) {
    dnnl.primitive_desc_destroy(*description);
}

#define AUTO_FORGET DTF_CLEANUP(forget_primitive)

static bool has_name(const char *name, const char *prefix) {
    return strncmp(name, prefix, strlen(prefix)) == 0;
}

static bool is_usable(const_dnnl_primitive_desc_t description, dtf_conv_kind kind, const dtf_window *w) {
    const char *name = NULL;
    if (!description || dnnl.primitive_desc_query(description, dnnl_query_impl_info_str, 0, (void *)&name))
        return false;
    // In 2.6, this kernel writes past its scratchpad when it gathers strided pixels that do not fill a vector of 8.
    bool overruns = has_name(name, "jit_1x1:avx") && !has_name(name, "jit_1x1:avx512") &&
                    kind == DTF_CONV_FILTER_GRAD && w->stride[0] * w->stride[1] > 1 && w->in_channels / w->groups < 8;
    // Its matrix products are no faster than dtf's, and may read past dy. Its reference kernels are plain loops.
    return !overruns && !strstr(name, "gemm:") && !has_name(name, "ref");
}

static bool build(dtf_onednn_conv *plan, dtf_conv_kind kind, const dtf_window *w, layout_ref tensors[TENSORS]) {
    const sliding steps = {{w->stride[0], w->stride[1]},
                           {w->dilation[0] - 1, w->dilation[1] - 1},
                           {w->before[0], w->before[1]},
                           {w->after[0], w->after[1]}};
    layout_ref x = tensors[X], any = tensors[PACKED_FILTER], y = tensors[Y];
    AUTO_FORGET dnnl_primitive_desc_t forward =
        kind == DTF_CONV_FORWARD ? NULL : describe_conv(DTF_CONV_FORWARD, x, any, y, &steps, NULL);
    AUTO_FORGET dnnl_primitive_desc_t conv = describe_conv(kind, x, any, y, &steps, forward);
    if (!is_usable(conv, kind, w))
        return false;
    bool unpacks = kind == DTF_CONV_FILTER_GRAD;
    tensors[PACKED_FILTER] =
        dnnl.primitive_desc_query_md(conv, unpacks ? dnnl_query_diff_weights_md : dnnl_query_weights_md, 0);
    for (int i = 0; i < TENSORS; i++)
        if (dnnl.memory_create(&plan->tensors[i], tensors[i], dnnl.engine,
                               i == PACKED_FILTER ? DNNL_MEMORY_ALLOCATE : DNNL_MEMORY_NONE))
            return false;
    AUTO_FORGET dnnl_primitive_desc_t reorder = NULL;
    return !dnnl.reorder_primitive_desc_create(&reorder, tensors[unpacks ? PACKED_FILTER : FILTER], dnnl.engine,
                                               tensors[unpacks ? FILTER : PACKED_FILTER], dnnl.engine,
                                               dnnl.own_scratchpad) &&
           build_stage(&plan->conv, conv) && build_stage(&plan->reorder, reorder) &&
           !dnnl.stream_create(&plan->stream, dnnl.engine, dnnl_stream_default_flags);
}

// oneDNN is not trusted with windows that lie wholly in the padding, or with images that go on beyond the padded ones.
static bool is_ordinary(const dtf_window *w) {
    for (int axis = 0; axis < 2; axis++)
        if (DTF_MIN(w->before[axis], w->after[axis]) < 0 || w->dilation[axis] > w->in[axis] ||
            DTF_MAX(w->before[axis], w->after[axis]) >= dtf_window_reach(w, axis))
            return false;
    return true;
}

dtf_onednn_conv *dtf_onednn_conv_new(dtf_conv_kind kind, const dtf_window *w) {
    static pthread_once_t loaded = PTHREAD_ONCE_INIT;
    dtf_onednn_enter();
    pthread_once(&loaded, load);
    if (!dnnl.usable || !is_ordinary(w))
        return NULL;
    dnnl_memory_desc_t descriptions[TENSORS] = {0};
    layout_ref tensors[TENSORS];
    bool built = true;
    for (int i = 0; i < TENSORS; i++) {
        built = built && describe_tensor(&descriptions[i], shape_of(w, i));
        tensors[i] = LAYOUT(descriptions, i);
    }
    dtf_onednn_conv *plan = DTF_NEW(dtf_onednn_conv);
    // Threads that ask for one primitive at once would share it while it is being made, in ways that TSan cannot
    // follow.
    static pthread_mutex_t building = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&building);
    built = built && build(plan, kind, w, tensors);
    pthread_mutex_unlock(&building);
    for (int i = 0; i < TENSORS; i++)
        forget_tensor(&descriptions[i]);
    if (built)
        return plan;
    dtf_onednn_conv_free(plan);
    return NULL;
}

void dtf_onednn_conv_free(dtf_onednn_conv *plan) {
    if (!plan)
        return;
    dnnl.primitive_destroy(plan->conv.primitive);
    dnnl.primitive_destroy(plan->reorder.primitive);
    dnnl.memory_destroy(plan->conv.scratchpad);
    dnnl.memory_destroy(plan->reorder.scratchpad);
    for (int i = 0; i < TENSORS; i++)
        dnnl.memory_destroy(plan->tensors[i]);
    dnnl.stream_destroy(plan->stream);
    free(plan);
}

static dnnl_status_t reorder_filter(const dtf_onednn_conv *plan, int from, int to) {
    const dnnl_exec_arg_t args[] = {
        {DNNL_ARG_FROM, plan->tensors[from]},
        {DNNL_ARG_TO, plan->tensors[to]},
        {DNNL_ARG_SCRATCHPAD, plan->reorder.scratchpad},
    };
    return dnnl.primitive_execute(plan->reorder.primitive, plan->stream, DTF_COUNT(args), args);
}

dtf_status dtf_onednn_conv_run(dtf_onednn_conv *plan, const dtf_conv *conv) {
    bool unpacks = conv->kind == DTF_CONV_FILTER_GRAD;
    const dnnl_exec_arg_t args[] = {
        {conv->kind == DTF_CONV_INPUT_GRAD ? DNNL_ARG_DIFF_SRC : DNNL_ARG_SRC, plan->tensors[X]},
        {unpacks ? DNNL_ARG_DIFF_WEIGHTS : DNNL_ARG_WEIGHTS, plan->tensors[PACKED_FILTER]},
        {conv->kind == DTF_CONV_FORWARD ? DNNL_ARG_DST : DNNL_ARG_DIFF_DST, plan->tensors[Y]},
        {DNNL_ARG_SCRATCHPAD, plan->conv.scratchpad},
    };
    dtf_onednn_enter();
    dnnl_status_t code;
    if ((code = dnnl.memory_set_data_handle(plan->tensors[X], conv->x)) ||
        (code = dnnl.memory_set_data_handle(plan->tensors[Y], conv->y)) ||
        (code = dnnl.memory_set_data_handle(plan->tensors[FILTER], conv->filter)) ||
        (!unpacks && (code = reorder_filter(plan, FILTER, PACKED_FILTER))) ||
        (code = dnnl.primitive_execute(plan->conv.primitive, plan->stream, DTF_COUNT(args), args)) ||
        (unpacks && (code = reorder_filter(plan, PACKED_FILTER, FILTER))) || (code = dnnl.stream_wait(plan->stream)))
        return dtf_fail(DTF_FAILED, "oneDNN's convolution failed with status %d; DTF_ONEDNN=0 does without it", code);
    return DTF_OK;
}

#else

dtf_onednn_conv *dtf_onednn_conv_new(dtf_conv_kind kind, const dtf_window *window) {
    (void)kind, (void)window;
    return NULL;
}

void dtf_onednn_conv_free(dtf_onednn_conv *plan) {
    (void)plan;
}

dtf_status dtf_onednn_conv_run(dtf_onednn_conv *plan, const dtf_conv *conv) {
    (void)plan, (void)conv;
    return dtf_fail(DTF_FAILED, "this build has no oneDNN");
}

#endif
