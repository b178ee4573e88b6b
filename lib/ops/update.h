// The optimizers' arithmetic for one element, shared by all devices. Compile its users without fused multiply-adds:
// an element's result must not depend on whether it fell in a vector loop's body or in its tail.
#pragma once

#include <math.h>

#include "base/formula.h"
#include "ops/apply.h"

// What happens to a gradient before the optimizer sees it.
typedef struct {
    float l2, clip_value, scale;
} dtf_gradient_rule;

// One update's constants. They have no padding, since a GPU's queue compares them as bytes.
typedef struct {
    dtf_optimizer_type type;
    int use_nesterov, centered;
    float rate;        // for Adam, with the correction of its bias
    float decay_share; // of the variable, that weight decay removes
    float momentum, epsilon;
    float mean_share, square_share, ema_share; // of the distance that each running average moves
    float power, l1, l2;                       // FTRL's
} dtf_update;

static inline dtf_gradient_rule dtf_gradient_rule_of(const dtf_apply_params *params, float scale) {
    dtf_gradient_rule rule = {params->prepared ? 0 : (float)params->l2,
                              params->prepared ? INFINITY : (float)params->clip_value, scale};
    return rule;
}

// `step` counts from 1.
static inline dtf_update dtf_update_at(const dtf_apply_params *params, int64_t step, int64_t earlier_steps) {
    const dtf_optimizer *rule = &params->rule;
    dtf_head_start head_start = {0, 0};
    if (params->head_start)
        head_start = *params->head_start;
    double rate =
        dtf_learning_rate_after(&head_start, rule, step - 1, earlier_steps, params->run_steps ? *params->run_steps : 0);
    double count = (double)(head_start.adam_count + step);
    dtf_optimizer_type type = rule->type == DTF_ADAMW ? DTF_ADAM : rule->type;
    bool adam = type == DTF_ADAM;
    bool corrects = rule->type == DTF_ADAM || rule->bias_correction;
    double root_bias = corrects ? sqrt(1 - pow(rule->beta2, count)) : 1;
    double correction = corrects ? root_bias / (1 - pow(rule->beta1, count)) : 1;
    double done = (double)(head_start.global_step + step);
    double ema_decay = params->ema_warmup ? fmin(params->ema_decay, (1 + done) / (10 + done)) : params->ema_decay;
    dtf_update update = {
        // FTRL divides by the rate, which a schedule may bring to 0. Then nothing should move.
        .type = type == DTF_FTRL && (float)rate == 0 ? DTF_SGD : type,
        .use_nesterov = rule->use_nesterov,
        .centered = rule->centered,
        .rate = (float)(rate * correction),
        .decay_share = (float)(rate * rule->weight_decay),
        .momentum = (float)rule->momentum,
        // AdamW adds it to the corrected root, and is otherwise Adam.
        .epsilon = (float)(rule->type == DTF_ADAMW ? rule->epsilon * root_bias : rule->epsilon),
        .mean_share = (float)(1 - (adam ? rule->beta1 : rule->decay)),
        .square_share = (float)(1 - (adam ? rule->beta2 : rule->decay)),
        .ema_share = (float)(1 - ema_decay),
        .power = (float)-rule->learning_rate_power,
        .l1 = (float)rule->l1_regularization_strength,
        .l2 = (float)rule->l2_regularization_strength,
    };
    return update;
}

// NaN stays NaN.
DTF_FORMULA float dtf_clip(float g, float limit) {
    g = g > limit ? limit : g;
    return g < -limit ? -limit : g;
}

DTF_FORMULA float dtf_move_toward(float average, float value, float share) {
    return average + share * (value - average);
}

// Each of these updates the slots and returns the variable's new value.

DTF_FORMULA float dtf_decay_weight(const dtf_update *u, float w) {
    return w - u->decay_share * w;
}

DTF_FORMULA float dtf_sgd(const dtf_update *u, float w, float g) {
    return w - u->rate * g;
}

DTF_FORMULA float dtf_momentum(const dtf_update *u, float w, float g, float *a) {
    *a = u->momentum * *a + g;
    return w - u->rate * *a;
}

DTF_FORMULA float dtf_nesterov(const dtf_update *u, float w, float g, float *a) {
    *a = u->momentum * *a + g;
    return w - u->rate * (g + u->momentum * *a);
}

DTF_FORMULA float dtf_adagrad(const dtf_update *u, float w, float g, float *a) {
    *a += g * g;
    return w - u->rate * g / sqrtf(*a);
}

// `mean` is 0 unless the rule is centered.
DTF_FORMULA float dtf_rmsprop(const dtf_update *u, float w, float g, float *square, float *a, float mean) {
    *square = dtf_move_toward(*square, g * g, u->square_share);
    // Under a steady gradient, rounding can take this below 0.
    float variance = *square - mean * mean;
    *a = u->momentum * *a + u->rate * g / sqrtf((variance < 0 ? 0 : variance) + u->epsilon);
    return w - *a;
}

DTF_FORMULA float dtf_centered_rmsprop(const dtf_update *u, float w, float g, float *square, float *a, float *mean) {
    *mean = dtf_move_toward(*mean, g, u->mean_share);
    return dtf_rmsprop(u, w, g, square, a, *mean);
}

DTF_FORMULA float dtf_adam(const dtf_update *u, float w, float g, float *m, float *v) {
    *m = dtf_move_toward(*m, g, u->mean_share);
    *v = dtf_move_toward(*v, g * g, u->square_share);
    return w - u->rate * *m / (sqrtf(*v) + u->epsilon);
}

// `by_root` says that the power is 1/2.
DTF_FORMULA float dtf_ftrl(const dtf_update *u, float w, float g, float *n, float *z, bool by_root) {
    float before = by_root ? sqrtf(*n) : powf(*n, u->power);
    *n += g * g;
    float after = by_root ? sqrtf(*n) : powf(*n, u->power);
    *z += g - (after - before) / u->rate * w;
    float moved = (copysignf(u->l1, *z) - *z) / (after / u->rate + 2 * u->l2);
    return fabsf(*z) <= u->l1 ? 0 : moved;
}
