// The ops that turn gradients into new variables. All tensors are float32, but for int64 ids.
//
//     Apply(variable, slots..., [ema], [scale], g...)
//     ApplyRows(variable, slots..., [ema], [scale], ids, rows)
//     ApplyIncrement(variable, d...)
//     PrepareGradient(variable, g...) -> g, sum of squares
//     PrepareRows(variable, ids, rows) -> rows, sum of squares
//     ClipScale(sums of squares...) -> scale
//
// The gradient is the sum of the g in order, plus l2 × variable, clipped by value, times the scale.
#pragma once

#include "ops/optimizer.h"

typedef struct {
    json_t *optimizer;
    double ema_decay;  // below 0 without the input `ema`
    bool scaled;       // whether there is the input `scale`
    bool prepared;     // l2 and clip_value are already in the gradient
    double clip_value; // infinite for none
    double l2;         // an attribute of the Prepare ops; the Apply ops take it from the optimizer
    int64_t offset;    // the element of the variable at which a dense gradient starts

    dtf_optimizer rule;
    int slot_count;
    int ema_input, scale_input; // 0 for none
    int gradient_input;         // the first g, or the ids
} dtf_apply_params;

typedef struct {
    double clip_norm;
} dtf_clip_scale_params;
