#include "ops/random.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "ops/compose.h"
#include "ops/composite.h"
#include "ops/cut.h"
#include "ops/infer.h"

uint64_t dtf_random_key(int64_t seed, const char *name) {
    return dtf_random_seeded(dtf_hash_bytes(name, strlen(name)), seed);
}

static dtf_status prepare_dropout(void *params, dtf_arena *arena) {
    (void)arena;
    const dtf_random_params *p = params;
    if (p->rate < 0 || (float)p->rate >= 1)
        return dtf_invalid("\"rate\": expected the share to drop, at least 0 and under 1, found %g", p->rate);
    return DTF_OK;
}

static dtf_status prepare_crop(void *params, dtf_arena *arena) {
    (void)arena;
    const dtf_random_params *p = params;
    if (p->size.count != 2)
        return dtf_invalid("\"size\": expected 2 integers, [height, width], found %d", p->size.count);
    return DTF_OK;
}

static dtf_status prepare_uniform(void *params, dtf_arena *arena) {
    (void)arena;
    ((dtf_random_params *)params)->_training = true;
    return DTF_OK;
}

static dtf_status infer_uniform(const dtf_inference *call) {
    call->outputs[0] = (dtf_spec){.dtype = DTF_FLOAT32, .shape = call->inputs[0].shape};
    return DTF_OK;
}

static dtf_status infer_flip(const dtf_inference *call) {
    call->outputs[0] = call->inputs[0];
    if (call->inputs[0].shape.rank != 4 || call->inputs[0].dtype == DTF_STRING)
        return dtf_infer_unexpected(call, 0, "images of shape [batch, height, width, channels]");
    return DTF_OK;
}

static dtf_status infer_crop(const dtf_inference *call) {
    const int64_t *size = ((const dtf_random_params *)call->params)->size.values;
    DTF_TRY(infer_flip(call));
    for (int axis = 1; axis <= 2; axis++) {
        int64_t *cells = &call->outputs[0].shape.dims[axis];
        if (*cells >= 0 && *cells < size[axis - 1])
            return dtf_infer_unexpected(call, 0, "images of at least %" PRId64 " by %" PRId64, size[0], size[1]);
        *cells = size[axis - 1];
    }
    return DTF_OK;
}

static dtf_status infer_crop_grad(const dtf_inference *call) {
    DTF_TRY(infer_crop(call));
    DTF_TRY(dtf_infer_spec(call, 1, DTF_FLOAT32, &call->outputs[0].shape));
    call->outputs[0] = call->inputs[0];
    return dtf_infer_dtypes(call, 0, 0, DTF_REALS);
}

// Dropping and flipping are their own transposes. The new node gets the same key, and so the same draws.
static void repeat_on_gradient(dtf_gradient *g) {
    g->dx[0] = dtf_build(g->builder, g->node->op->name, json_incref(g->node->attrs), g->dy[0]);
}

static void crop_gradient(dtf_gradient *g) {
    g->dx[0] = dtf_build(g->builder, "RandomCropGrad", json_incref(g->node->attrs), g->node->inputs[0], g->dy[0]);
}

// Box and Muller's method. 1 - u is never 0, so the radius is finite.
static void normal_of_uniform(dtf_composition *c) {
    dtf_output u = c->inputs[0];
    dtf_output logarithm = dtf_compose_unary(c, "Log1p", dtf_compose_unary(c, "Neg", u));
    dtf_output radius = dtf_compose_unary(c, "Sqrt", dtf_compose_with(c, "Mul", logarithm, -2));
    dtf_output angle = dtf_compose_with(c, "Mul", c->inputs[1], 2 * M_PI);
    c->result = dtf_compose_binary(c, "Mul", radius, dtf_compose_unary(c, "Cos", angle));
}

static void draw_normal(dtf_composition *c) {
    dtf_output u = dtf_compose_unary(c, "RandomUniform", c->inputs[0]);
    c->result = dtf_compose_binary(c, "NormalOfUniform", u, dtf_compose_unary(c, "RandomUniform", c->inputs[0]));
}

// Newton's method for the quantile. It comes from the side of 0, and is there within rounding after these steps.
static void truncated_normal_of_uniform(dtf_composition *c) {
    enum { STEPS = 5 };
    dtf_output wanted = dtf_compose_with(c, "Mul", dtf_compose_with(c, "Sub", c->inputs[0], 0.5), 2 * erf(M_SQRT2));
    dtf_output z = dtf_compose_with(c, "Div", wanted, M_2_SQRTPI);
    for (int step = 0; step < STEPS; step++) {
        dtf_output gap = dtf_compose_binary(c, "Sub", wanted, dtf_compose_unary(c, "Erf", z));
        gap = dtf_compose_binary(c, "Mul", gap, dtf_compose_unary(c, "Exp", dtf_compose_unary(c, "Square", z)));
        z = dtf_compose_binary(c, "Add", z, dtf_compose_with(c, "Div", gap, M_2_SQRTPI));
    }
    c->result = dtf_compose_with(c, "Maximum", dtf_compose_with(c, "Mul", z, M_SQRT2), -2);
}

static bool cut_images(const dtf_inference *call, dtf_cut *cut) {
    return cut->axis == 0 && dtf_cut_alike(call, cut, UINT32_MAX, 1);
}

// The executor adds where each slice starts.
static void locate_draws(dtf_splitting *s) {
    int axis = s->cut->axis;
    json_t *attrs = dtf_attrs_with(s->attrs, "_axis", json_integer(axis));
    json_object_set_new(attrs, "_total", json_integer(s->whole->inputs[0].shape.dims[axis] / s->cut->runs));
    json_object_set_new(attrs, "_runs", json_integer(s->cut->runs));
    if (s->runs_vary)
        json_object_set_new(attrs, "_runs_vary", json_true());
    s->outputs[0] = dtf_build_from(s->builder, s->op->name, attrs, s->inputs, s->whole->input_count);
}

// clang-format off
#define ATTR(member, kind) DTF_FIELD(dtf_random_params, member, kind)
#define HIDDEN_ATTRS \
    {ATTR(_training, BOOL)}, \
    {ATTR(_runs_vary, BOOL)}, \
    {ATTR(_key, INT)}, \
    {ATTR(_stream, INT)}, \
    {ATTR(_axis, INT), .max = DTF_MAX_RANK - 1}, \
    {ATTR(_first, INT), .max = DTF_MAX_TENSOR_BYTES}, \
    {ATTR(_runs, INT), .max = DTF_MAX_TENSOR_BYTES}, \
    {ATTR(_total, INT), .max = DTF_MAX_TENSOR_BYTES}
// clang-format on

static const dtf_field dropout_fields[] = {{ATTR(rate, REAL), .required = true}, HIDDEN_ATTRS, {0}};
static const dtf_field crop_fields[] = {
    {ATTR(size, INTS), .required = true, .min = 1, .max = INFINITY}, HIDDEN_ATTRS, {0}};
static const dtf_field hidden_fields[] = {HIDDEN_ATTRS, {0}};

enum { DRAWS = DTF_OP_RANDOM | DTF_OP_TRAINS | DTF_OP_STATEFUL };

#define ONE_INPUT \
    .min_inputs = 1, .max_inputs = 1, .flags = DRAWS, .split = locate_draws, .params_size = sizeof(dtf_random_params)

const dtf_op dtf_random_ops[] = {
    {
        .name = "Dropout",
        .inputs = "x",
        .summary = "in training, zeroes a random share of the elements and scales up the rest",
        ONE_INPUT,
        .fields = dropout_fields,
        .prepare = prepare_dropout,
        .infer = dtf_infer_same_reals,
        .gradient = repeat_on_gradient,
        .cut = dtf_cut_elementwise,
        .in_place = 1,
        .linear = 1,
    },
    {
        .name = "RandomCrop",
        .inputs = "images",
        .summary = "a random window of each image; outside training, its centre",
        ONE_INPUT,
        .fields = crop_fields,
        .prepare = prepare_crop,
        .infer = infer_crop,
        .gradient = crop_gradient,
        .cut = cut_images,
    },
    {
        .name = "RandomFlip",
        .inputs = "images",
        .summary = "in training, mirrors a random half of the images left to right",
        ONE_INPUT,
        .fields = hidden_fields,
        .infer = infer_flip,
        .gradient = repeat_on_gradient,
        .cut = cut_images,
    },
    {
        .name = "RandomUniform",
        .inputs = "like",
        .summary = "new draws in each step, from 0 to under 1",
        .min_inputs = 1,
        .max_inputs = 1,
        .flags = DTF_OP_RANDOM | DTF_OP_STATEFUL,
        .fields = hidden_fields,
        .params_size = sizeof(dtf_random_params),
        .prepare = prepare_uniform,
        .infer = infer_uniform,
        .cut = dtf_cut_elementwise,
        .split = locate_draws,
        .shape_only = 1,
    },
    {"RandomNormal", "like", "new draws in each step, from the standard normal distribution", 1, 1,
     .compose = draw_normal},
    {"NormalOfUniform", "u, v", "standard normal draws, of two uniform ones each", 2, 2, DTF_MODELS_ONLY,
     .compose = normal_of_uniform},
    {"TruncatedNormalOfUniform", "u", "standard normal draws between -2 and 2, of uniform ones", 1, 1, DTF_MODELS_ONLY,
     .compose = truncated_normal_of_uniform},
    {
        .name = "RandomCropGrad",
        .inputs = "images, dy",
        .summary = "each window put back in its place, among zeros",
        .min_inputs = 2,
        .max_inputs = 2,
        .flags = DRAWS | DTF_OP_INTERNAL,
        .fields = crop_fields,
        .params_size = sizeof(dtf_random_params),
        .prepare = prepare_crop,
        .infer = infer_crop_grad,
        .cut = cut_images,
        .split = locate_draws,
        .shape_only = 1,
    },
    {0},
};
