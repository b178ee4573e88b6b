// Each cell of the result has a position in x, and is a weighted sum of the cells around it, its taps. Positions are
// computed by nodes, in float32 and by the steps that the frameworks take, so that ties fall as they do there.
#include "ops/resize.h"

#include <math.h>

#include "base/json.h"
#include "ops/arrange.h"
#include "ops/compose.h"
#include "ops/gather.h"
#include "ops/infer.h"

#define LARGEST_SCALE 16777216.0 // 2^24
#define TIE_SLACK 1e-6           // how far rounding may have moved a position from half way between cells
#define CUBIC_STEPS 1024         // from one cell to the next, in TensorFlow's table of weights

typedef struct {
    dtf_builder *b;
    const dtf_resize_options *options;
    int axis;
    double scale;
    const dtf_size *size, *length; // of the result, and of x
} resizing;

static bool is_as(const resizing *r, dtf_resize_arithmetic arithmetic) {
    return r->options->arithmetic == arithmetic;
}

static const dtf_size *at_least_one(dtf_builder *b, const dtf_size *size) {
    return dtf_size_max(b, size, dtf_size_number(b, 1));
}

// PyTorch's scale gives way to 1 where the size stays, except for cubic; and for nearest to 2 where it doubles.
static const dtf_size *scale_in_use(const resizing *r) {
    dtf_builder *b = r->b;
    const dtf_size *scale = dtf_size_number(b, r->scale);
    int most = !is_as(r, DTF_AS_PYTORCH) || r->options->method == DTF_RESIZE_CUBIC ? 0
               : r->options->method == DTF_RESIZE_LINEAR                           ? 1
                                                                                   : 2;
    for (int factor = 1; factor <= most; factor++) {
        const dtf_size *gives_way = dtf_size_equal(b, r->size, dtf_size_linear(b, r->length, factor, 0));
        scale = dtf_size_sum(b, scale, dtf_size_linear(b, gives_way, factor - r->scale, 0));
    }
    return scale;
}

// The frameworks round differently.
static dtf_output unscaled(const resizing *r, dtf_output cells) {
    dtf_builder *b = r->b;
    const dtf_size *to = r->scale > 0 ? scale_in_use(r) : at_least_one(b, r->size);
    const dtf_size *from = r->scale > 0 ? dtf_size_number(b, 1) : at_least_one(b, r->length);
    return !is_as(r, DTF_AS_ONNX_RUNTIME) ? dtf_build_by_size(b, "Mul", cells, dtf_size_ratio(b, from, to))
                                          : dtf_build_by_size(b, "Div", cells, dtf_size_ratio(b, to, from));
}

static dtf_output find_positions(const resizing *r) {
    dtf_builder *b = r->b;
    dtf_resize_coordinates coordinates = r->options->coordinates;
    dtf_output cells = dtf_build_cast(b, dtf_build_range(b, r->size), DTF_FLOAT32);
    if (coordinates == DTF_ASYMMETRIC)
        return unscaled(r, cells);
    const dtf_size *last = dtf_size_linear(b, r->size, 1, -1);
    if (coordinates == DTF_ALIGN_CORNERS && is_as(r, DTF_AS_TENSORFLOW))
        return dtf_build_by_size(b, "Mul", cells,
                                 dtf_size_ratio(b, dtf_size_linear(b, r->length, 1, -1), at_least_one(b, last)));
    if (coordinates == DTF_ALIGN_CORNERS)
        return dtf_build_by_size(b, "Div", dtf_build_by_size(b, "Mul", cells, dtf_size_linear(b, r->length, 1, -1)),
                                 at_least_one(b, last));
    if (coordinates == DTF_TF_HALF_PIXEL) { // it would shift even an axis whose given size turns out to be its own
        const dtf_size *stays = dtf_size_equal(b, r->size, r->length);
        return unscaled(r, dtf_build_by_size(b, "Add", cells, dtf_size_linear(b, stays, r->scale > 0 ? 0 : -0.5, 0.5)));
    }
    dtf_output centres = unscaled(r, dtf_build_by_number(b, "Add", cells, 0.5));
    if (coordinates == DTF_HALF_PIXEL_SYMMETRIC && r->scale > 0) {
        const dtf_size *uncovered = dtf_size_difference(b, r->length, dtf_size_linear(b, r->size, 1 / r->scale, 0));
        centres = dtf_build_by_size(b, "Add", centres, dtf_size_linear(b, uncovered, 0.5, 0));
    }
    dtf_output positions = dtf_build_by_number(b, "Sub", centres, 0.5);
    if (coordinates == DTF_PYTORCH_HALF_PIXEL)
        return dtf_build_by_size(b, "Mul", positions, dtf_size_min(b, last, dtf_size_number(b, 1)));
    return positions;
}

static dtf_output within_axis(const resizing *r, dtf_output indexes) {
    dtf_output low = dtf_build_by_size(r->b, "Minimum", indexes, dtf_size_linear(r->b, r->length, 1, -1));
    return dtf_build_by_number(r->b, "Maximum", low, 0);
}

// --- The nearest cell

// The number of times that each cell of x comes in a row, or 0 if the result is not that simple.
static double repeats(const resizing *r) {
    double factor = r->scale;
    if (dtf_size_is(r->length, 0) ||
        (factor == 0 && !dtf_size_is_number(dtf_size_ratio(r->b, r->size, r->length), &factor)))
        return 0;
    if (factor < 1 || factor > LARGEST_SCALE || factor != floor(factor))
        return 0;
    if (!is_as(r, DTF_AS_ONNX_RUNTIME) && (float)((float)factor * (float)(1 / factor)) != 1)
        return 0;
    dtf_resize_coordinates coordinates = r->options->coordinates;
    dtf_resize_rounding rounding = r->options->rounding;
    if (coordinates == DTF_ASYMMETRIC || coordinates == DTF_TF_HALF_PIXEL)
        return rounding == DTF_ROUND_DOWN ? factor : 0;
    bool to_nearest = rounding == DTF_ROUND_HALF_DOWN || rounding == DTF_ROUND_HALF_UP;
    return coordinates != DTF_ALIGN_CORNERS && to_nearest ? factor : 0;
}

static dtf_output rounded(const resizing *r, dtf_output positions) {
    dtf_builder *b = r->b;
    dtf_resize_rounding rounding = r->options->rounding;
    dtf_output below = dtf_build(b, "Floor", NULL, positions);
    if (rounding == DTF_ROUND_DOWN)
        return below;
    double most_left = rounding == DTF_ROUND_UP ? 0 : 0.5 + (rounding == DTF_ROUND_HALF_DOWN ? TIE_SLACK : -TIE_SLACK);
    if (rounding == DTF_ROUND_HALF_UP && is_as(r, DTF_AS_TENSORFLOW))
        most_left = nextafterf(0.5F, 0);
    dtf_output up = dtf_build_by_number(b, "Greater", dtf_build_binary(b, "Sub", positions, below), most_left);
    return dtf_build_binary(b, "Add", below, dtf_build_cast(b, up, DTF_FLOAT32));
}

static dtf_output nearest(const resizing *r, dtf_output x) {
    double factor = repeats(r);
    if (factor > 0)
        return dtf_build_repeat(r->b, x, r->axis, dtf_size_number(r->b, factor));
    dtf_output indexes = dtf_build_cast(r->b, rounded(r, find_positions(r)), DTF_INT64);
    return dtf_build_take(r->b, x, within_axis(r, indexes), r->axis);
}

// --- Interpolation

// Of degree 3, with the highest power first.
static dtf_output polynomial(dtf_builder *b, dtf_output x, const double coefficients[4]) {
    dtf_output sum = dtf_build_scalar(b, coefficients[0]);
    for (int i = 1; i < 4; i++)
        sum = dtf_build_by_number(b, "Add", dtf_build_binary(b, "Mul", sum, x), coefficients[i]);
    return sum;
}

// Keys's kernel, for distances of at most 2.
static dtf_output cubic_weights(dtf_builder *b, dtf_output distances, double a) {
    dtf_output near = polynomial(b, distances, (const double[]){a + 2, -(a + 3), 0, 1});
    dtf_output far = polynomial(b, distances, (const double[]){a, -5 * a, 8 * a, -4 * a});
    return dtf_build(b, "Select", NULL, dtf_build_by_number(b, "Greater", distances, 1), far, near);
}

static dtf_output only_inside(dtf_builder *b, dtf_output weights, dtf_output inside) {
    dtf_output kept = dtf_build(b, "Select", NULL, inside, weights, dtf_build_scalar(b, 0));
    return dtf_build_binary(b, "Div", kept,
                            dtf_build(b, "Sum", json_pack("{s:i, s:b}", "axis", 0, "keepdims", true), kept));
}

// Taps, and their weights, are [taps, size].
static dtf_output weighted_sum(const resizing *r, dtf_output x, dtf_output taps, dtf_output weights, int count) {
    dtf_builder *b = r->b;
    int rank = dtf_spec_of(x).shape.rank;
    json_auto_t *rows = json_pack("{s:i, s:i}", "num", count, "axis", 0);
    taps = dtf_build(b, "Split", json_incref(rows), taps);
    weights = dtf_build(b, "Split", json_incref(rows), weights);
    dtf_output sum = {0};
    for (int i = 0; i < count; i++) {
        dtf_output cells = dtf_build_take(b, x, dtf_build_squeeze(b, dtf_port(taps, i), 0), r->axis);
        dtf_output term = dtf_build_binary(b, "Mul", cells, dtf_build_along(b, dtf_port(weights, i), rank, r->axis));
        sum = i ? dtf_build_binary(b, "Add", sum, term) : term;
    }
    return sum;
}

static dtf_output interpolated(const resizing *r, dtf_output x) {
    dtf_builder *b = r->b;
    bool cubic = r->options->method == DTF_RESIZE_CUBIC;
    dtf_output positions = cubic ? find_positions(r) : within_axis(r, find_positions(r));
    if (cubic && is_as(r, DTF_AS_TENSORFLOW)) {
        positions = dtf_build(b, "Round", NULL, dtf_build_by_number(b, "Mul", positions, CUBIC_STEPS));
        positions = dtf_build_by_number(b, "Div", positions, CUBIC_STEPS);
    }
    json_t *steps = cubic ? json_pack("[[i], [i], [i], [i]]", -1, 0, 1, 2) : json_pack("[[i], [i]]", 0, 1);
    dtf_output offsets = dtf_build_from(b, "Const", json_pack("{s:o}", "value", steps), NULL, 0);
    dtf_output around = dtf_build_binary(b, "Add", dtf_build(b, "Floor", NULL, positions), offsets);
    dtf_output distances = dtf_build(b, "Abs", NULL, dtf_build_binary(b, "Sub", positions, around));
    dtf_output weights = cubic ? cubic_weights(b, distances, r->options->cubic_coefficient)
                               : dtf_build_binary(b, "Sub", dtf_build_scalar(b, 1), distances);
    dtf_output wanted = dtf_build_cast(b, around, DTF_INT64), taps = within_axis(r, wanted);
    if (cubic && r->options->exclude_outside)
        weights = only_inside(b, weights, dtf_build_binary(b, "Equal", wanted, taps));
    return weighted_sum(r, x, taps, weights, cubic ? 4 : 2);
}

static dtf_output resized(resizing r, dtf_output x) {
    r.length = dtf_size_of(r.b, x, r.axis);
    if (r.b->status || r.scale == 1 || (r.scale == 0 && dtf_sizes_match(r.size, r.length)))
        return x;
    return r.options->method == DTF_RESIZE_NEAREST ? nearest(&r, x) : interpolated(&r, x);
}

static dtf_status check_resizing(const resizing *r, const dtf_spec *x) {
    if (r->axis < 0 || r->axis >= x->shape.rank)
        return dtf_invalid("there is no axis %d to resize in %s", r->axis, dtf_shape_text(&x->shape).chars);
    if (r->options->method != DTF_RESIZE_NEAREST && x->dtype != DTF_FLOAT32)
        return dtf_invalid("expected float32 to interpolate, found %s", dtf_dtype_names[x->dtype]);
    if (r->scale != 0 && !(r->scale >= 1 / LARGEST_SCALE && r->scale <= LARGEST_SCALE))
        return dtf_invalid("expected a scale from 2^-24 to 2^24, found %g", r->scale);
    if (!(fabs(r->options->cubic_coefficient) <= LARGEST_SCALE))
        return dtf_invalid("expected a cubic coefficient from -2^24 to 2^24, found %g", r->options->cubic_coefficient);
    if (x->shape.dims[r->axis] == 0 && !dtf_size_is(r->size, 0))
        return dtf_invalid("axis %d of %s has no cells to resize", r->axis, dtf_shape_text(&x->shape).chars);
    return DTF_OK;
}

dtf_output dtf_build_resize(dtf_builder *builder, dtf_output x, int axis, const dtf_size *size, double scale,
                            const dtf_resize_options *options) {
    resizing r = {builder, options, .axis = axis, .scale = scale, .size = size};
    dtf_spec spec = dtf_spec_of(x);
    dtf_status wrong = check_resizing(&r, &spec);
    return wrong ? dtf_build_failure(builder, wrong) : resized(r, x);
}

// --- The op

typedef struct {
    dtf_ints size;
    json_t *scale;
    dtf_resize_method method;
    bool align_corners;

    double scales[2]; // 0 with `size`
} resize_params;

static dtf_status read_scales(resize_params *p) {
    bool pair = json_array_size(p->scale) == 2;
    for (size_t i = 0; i < 2; i++) {
        const json_t *scale = pair ? json_array_get(p->scale, i) : p->scale;
        p->scales[i] = json_number_value(scale);
        if (p->scales[i] < 1 / LARGEST_SCALE || p->scales[i] > LARGEST_SCALE)
            return dtf_invalid("\"scale\": expected a number from 2^-24 to 2^24, or two for [height, width], found %s",
                               dtf_json_describe(scale).chars);
    }
    return DTF_OK;
}

static dtf_status prepare_resize(void *untyped, dtf_arena *arena) {
    (void)arena;
    resize_params *p = untyped;
    if (p->size.given == (p->scale != NULL))
        return dtf_invalid("expected one of \"size\" and \"scale\", found %s", p->scale ? "both" : "neither");
    if (p->align_corners && p->method == DTF_RESIZE_NEAREST)
        return dtf_invalid("\"align_corners\" needs the \"method\" linear or cubic");
    if (p->scale)
        return read_scales(p);
    if (p->size.count == 1)
        p->size.values[p->size.count++] = p->size.values[0];
    if (p->size.count != 2)
        return dtf_invalid("\"size\": expected 2 integers, [height, width], found %d", p->size.count);
    return DTF_OK;
}

static dtf_status infer_resize(const dtf_inference *call) {
    const resize_params *p = call->params;
    const dtf_shape *x = &call->inputs[0].shape;
    if (x->rank != 4 || x->dims[1] == 0 || x->dims[2] == 0)
        return dtf_infer_unexpected(call, 0, "images of shape [batch, height, width, channels], with cells");
    for (int i = 0; p->scale && i < 2; i++)
        if (x->dims[1 + i] > 0 && (double)x->dims[1 + i] * p->scales[i] < 1)
            return dtf_infer_unexpected(call, 0, "images of which the scale %g leaves a cell", p->scales[i]);
    return dtf_infer_dtypes(call, 0, 0, p->method == DTF_RESIZE_NEAREST ? DTF_NOT_STRINGS : DTF_REALS);
}

static void resize(dtf_composition *c) {
    dtf_builder *b = c->builder;
    const resize_params *p = c->params;
    dtf_resize_options options = {p->method, p->align_corners ? DTF_ALIGN_CORNERS : DTF_HALF_PIXEL, DTF_ROUND_DOWN,
                                  .cubic_coefficient = -0.75, .arithmetic = DTF_AS_PYTORCH};
    if (p->method == DTF_RESIZE_NEAREST)
        options.coordinates = DTF_ASYMMETRIC;
    c->result = c->inputs[0];
    for (int axis = 2; axis >= 1; axis--) {
        double scale = p->scales[axis - 1];
        const dtf_size *size = p->scale
                                   ? dtf_size_floor(b, dtf_size_linear(b, dtf_size_of(b, c->inputs[0], axis), scale, 0))
                                   : dtf_size_number(b, (double)p->size.values[axis - 1]);
        c->result = resized((resizing){b, &options, axis, scale, .size = size}, c->result);
    }
}

static const char *const method_names[] = {"nearest", "linear", "cubic", NULL};

static const dtf_field fields[] = {
    {DTF_FIELD(resize_params, size, INTS), .min = 1, .max = LARGEST_SCALE},
    {DTF_FIELD(resize_params, scale, JSON)},
    {DTF_FIELD(resize_params, method, CHOICE), .choices = method_names},
    {DTF_FIELD(resize_params, align_corners, BOOL)},
    {0},
};

const dtf_op dtf_resize_ops[] = {
    {"Resize", "images", "the images at another height and width", 1, 1, .fields = fields,
     .params_size = sizeof(resize_params), .prepare = prepare_resize, .infer = infer_resize, .compose = resize},
    {0},
};
