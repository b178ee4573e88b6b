#include "ops/random.h"

#include <string.h>

#include "base/memory.h"
#include "cpu/copy.h"
#include "cpu/simd.h"

// What a draw costs, in cheap elements.
enum { DRAW_COST = 4 };

typedef struct {
    const dtf_call *call;
    const dtf_random_params *params;
    uint64_t key;
    dtf_random_layout layout;
} draws;

// An item is an index into input 0's first `axes` dimensions.
static dtf_status for_items(const dtf_call *call, int axes, dtf_range_fn *body) {
    const dtf_random_params *params = call->params;
    const dtf_shape *shape = &call->inputs[0].spec.shape;
    draws work = {call, params, dtf_random_step_key((uint64_t)params->_key, call->step),
                  dtf_random_layout_of(params, shape, axes)};
    if (dtf_shape_count(shape))
        dtf_parallel_for(call->team, dtf_shape_span(shape, 0, axes),
                         dtf_cpu_grain(DRAW_COST + dtf_shape_span(shape, axes, shape->rank)), body, &work);
    return DTF_OK;
}

DTF_VECTORIZED(void, drop, (const float *x, float *y, int64_t n, uint64_t key, int64_t first, float rate),
               (x, y, n, key, first, rate)) {
    float scale = 1 / (1 - rate);
    DTF_SIMD_LOOP
    for (int64_t i = 0; i < n; i++) {
        float kept = x[i] * scale;
        y[i] = dtf_dropout_keeps(key, first + i, rate) ? kept : 0;
    }
}

static void drop_elements(void *context, int part, int64_t begin, int64_t end) {
    (void)part;
    const draws *work = context;
    const float *x = work->call->inputs[0].data;
    float *y = work->call->outputs[0].data;
    for (int64_t n; begin < end; begin += n) {
        n = DTF_MIN(end - begin, work->layout.run - begin % work->layout.run);
        drop(x + begin, y + begin, n, work->key, dtf_random_index(work->layout, begin), (float)work->params->rate);
    }
}

DTF_VECTORIZED(void, draw_units, (float *y, int64_t n, uint64_t key, int64_t first), (y, n, key, first)) {
    for (int64_t i = 0; i < n; i++)
        y[i] = dtf_random_unit(key, first + i);
}

static void draw_elements(void *context, int part, int64_t begin, int64_t end) {
    (void)part;
    const draws *work = context;
    float *y = work->call->outputs[0].data;
    for (int64_t n; begin < end; begin += n) {
        n = DTF_MIN(end - begin, work->layout.run - begin % work->layout.run);
        draw_units(y + begin, n, work->key, dtf_random_index(work->layout, begin));
    }
}

// Copies each example's window out of its image, or for the gradient back into it.
static void move_windows(void *context, int part, int64_t begin, int64_t end) {
    (void)part;
    const draws *work = context;
    const dtf_call *call = work->call;
    const int64_t *dims = call->inputs[0].spec.shape.dims, *size = work->params->size.values;
    int64_t pixel = dims[3] * (int64_t)dtf_dtype_size(call->inputs[0].spec.dtype), image = dims[1] * dims[2] * pixel;
    bool backward = call->input_count == 2;
    const char *from = call->inputs[backward].data;
    char *to = call->outputs[0].data;
    for (int64_t example = begin; example < end; example++) {
        int64_t index = dtf_random_index(work->layout, example), start[2];
        for (int axis = 0; axis < 2; axis++)
            start[axis] = dtf_crop_start(work->params->_training, work->key, index, axis, dims[1 + axis] - size[axis]);
        if (backward)
            memset(to + example * image, 0, (size_t)image);
        for (int64_t row = 0; row < size[0]; row++) {
            int64_t in_image = example * image + ((start[0] + row) * dims[2] + start[1]) * pixel;
            int64_t in_window = (example * size[0] + row) * size[1] * pixel;
            memcpy(to + (backward ? in_image : in_window), from + (backward ? in_window : in_image),
                   (size_t)(size[1] * pixel));
        }
    }
}

DTF_INLINE void mirror_rows(char *to, const char *from, int64_t height, int64_t width, int64_t pixel) {
    for (int64_t row = 0; row < height * width; row += width)
        for (int64_t x = 0; x < width; x++)
            memcpy(to + (row + x) * pixel, from + (row + width - 1 - x) * pixel, (size_t)pixel);
}

static void flip_images(void *context, int part, int64_t begin, int64_t end) {
    (void)part;
    const draws *work = context;
    const dtf_tensor *images = work->call->inputs;
    int64_t height = images->spec.shape.dims[1], width = images->spec.shape.dims[2];
    int64_t image = dtf_spec_row_bytes(&images->spec), pixel = image / (height * width);
    for (int64_t example = begin; example < end; example++) {
        const char *from = (const char *)images->data + example * image;
        char *to = (char *)work->call->outputs[0].data + example * image;
        if (!work->params->_training || !dtf_random_flips(work->key, dtf_random_index(work->layout, example)))
            memcpy(to, from, (size_t)image);
        else if (pixel == sizeof(float)) // with a constant size, grey and colour pixels are copied without a call
            mirror_rows(to, from, height, width, sizeof(float));
        else if (pixel == 3 * sizeof(float))
            mirror_rows(to, from, height, width, 3 * sizeof(float));
        else
            mirror_rows(to, from, height, width, pixel);
    }
}

static dtf_status dropout(dtf_call *call) {
    const dtf_tensor *x = call->inputs;
    if (((const dtf_random_params *)call->params)->_training)
        return for_items(call, x->spec.shape.rank, drop_elements);
    dtf_cpu_copy(call->team, call->outputs[0].data, x->data, dtf_spec_bytes(&x->spec));
    return DTF_OK;
}

static dtf_status uniform(dtf_call *call) {
    return for_items(call, call->inputs[0].spec.shape.rank, draw_elements);
}

static dtf_status crop(dtf_call *call) {
    return for_items(call, 1, move_windows);
}

static dtf_status flip(dtf_call *call) {
    return for_items(call, 1, flip_images);
}

const dtf_kernel dtf_cpu_random_kernels[] = {
    {.op = "Dropout", .run = dropout}, {.op = "RandomCrop", .run = crop},       {.op = "RandomCropGrad", .run = crop},
    {.op = "RandomFlip", .run = flip}, {.op = "RandomUniform", .run = uniform}, {0},
};
