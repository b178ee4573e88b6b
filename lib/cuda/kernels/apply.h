// Optimizer updates, with the formulas of ops/update.h. One launch sums, clips, updates and averages.
#pragma once

#include "cuda/kernels/body.h"
#include "ops/update.h"

typedef struct {
    float *variable, *slots[DTF_MAX_SLOTS], *ema; // NULL where there is none
    int64_t rows, width;                          // for a sparse gradient

    // For a sparse gradient. Its ids are checked first, and if one is bad nothing changes.
    dtf_gpu_fault_sink faults;
} dtf_gpu_state;

typedef struct {
    dtf_gpu_parts terms;
    const int64_t *ids; // NULL if it is dense
    int64_t offset;
    const dtf_wide *scale; // NULL for 1
    float l2, clip_value;
} dtf_gpu_gradient;

// The variable's element that an element of the gradient belongs to, or -1 for an id out of range.
DTF_GPU_INLINE int64_t dtf_gpu_element_of(const dtf_gpu_state *state, const dtf_gpu_gradient *gradient, int64_t item) {
    if (!gradient->ids)
        return gradient->offset + item;
    const int64_t id = gradient->ids[item / state->width];
    return id >= 0 && id < state->rows ? id * state->width + item % state->width : -1;
}

DTF_GPU_INLINE float dtf_gpu_gradient_at(const dtf_gpu_gradient *gradient, int64_t item, float w) {
    float g = dtf_gpu_sum_parts(&gradient->terms, item);
    if (gradient->l2 != 0)
        g += gradient->l2 * w;
    g = dtf_clip(g, gradient->clip_value);
    if (!gradient->scale)
        return g;
    const dtf_wide scale = *gradient->scale;
    return scale.exponent == 0 ? g * scale.value : ldexpf(g * scale.value, (int)scale.exponent);
}

DTF_GPU_INLINE bool dtf_gpu_has_failed(const dtf_gpu_state *state) {
    const dtf_gpu_fault *fault = state->faults.record;
    return fault && fault->kind != DTF_GPU_NO_FAULT && fault->node == state->faults.node;
}

// These loops have a fixed length, so that the slots stay in registers.
DTF_GPU_INLINE void dtf_gpu_load_slots(const dtf_gpu_state *state, int count, int64_t at, float *slots) {
    for (int slot = 0; slot < DTF_MAX_SLOTS; slot++)
        slots[slot] = slot < count ? state->slots[slot][at] : 0;
}

DTF_GPU_INLINE void dtf_gpu_store_slots(const dtf_gpu_state *state, int count, int64_t at, const float *slots) {
    for (int slot = 0; slot < DTF_MAX_SLOTS; slot++)
        if (slot < count)
            state->slots[slot][at] = slots[slot];
}

DTF_GPU_INLINE float dtf_gpu_optimize(const dtf_update *u, float w, float g, float *slots) {
    switch (u->type) {
    case DTF_MOMENTUM:
        return u->use_nesterov ? dtf_nesterov(u, w, g, slots) : dtf_momentum(u, w, g, slots);
    case DTF_ADAGRAD:
        return dtf_adagrad(u, w, g, slots);
    case DTF_RMSPROP:
        return u->centered ? dtf_centered_rmsprop(u, w, g, slots, slots + 1, slots + 2)
                           : dtf_rmsprop(u, w, g, slots, slots + 1, 0);
    case DTF_ADAM:
        return dtf_adam(u, w, g, slots, slots + 1);
    case DTF_FTRL:
        return dtf_ftrl(u, w, g, slots, slots + 1, u->power == 0.5f);
    default:
        return dtf_sgd(u, w, g);
    }
}

typedef struct {
    int64_t count;
    dtf_gpu_state state;
    dtf_gpu_gradient gradient;
    dtf_update update;
    int32_t slot_count;
} dtf_gpu_update_variable_args;

// All is read before anything is written, so that the reads overlap.
DTF_GPU_INLINE void dtf_gpu_update_variable(const dtf_gpu_update_variable_args *a, int64_t item) {
    const dtf_gpu_state *state = &a->state;
    const int64_t at = dtf_gpu_element_of(state, &a->gradient, item);
    if (at < 0 || dtf_gpu_has_failed(state))
        return;
    float slots[DTF_MAX_SLOTS];
    dtf_gpu_load_slots(state, a->slot_count, at, slots);
    const float old = state->variable[at], average = state->ema ? state->ema[at] : 0;
    const float g = dtf_gpu_gradient_at(&a->gradient, item, old);
    const float w = dtf_gpu_optimize(&a->update, dtf_decay_weight(&a->update, old), g, slots);
    state->variable[at] = w;
    dtf_gpu_store_slots(state, a->slot_count, at, slots);
    if (state->ema)
        state->ema[at] = dtf_move_toward(average, w, a->update.ema_share);
}

typedef struct {
    int64_t count;
    dtf_gpu_state state;
    const uint8_t *touched; // a byte a row
    dtf_update update;
    int16_t other_rows, slot_count;
} dtf_gpu_coast_args;

// For elements without a gradient. Their averages follow them in any case.
DTF_GPU_INLINE void dtf_gpu_coast(const dtf_gpu_coast_args *a, int64_t item) {
    const dtf_gpu_state *state = &a->state;
    if (a->touched[item / state->width] || dtf_gpu_has_failed(state))
        return;
    float w = state->variable[item];
    if (a->other_rows != DTF_OTHER_ROWS_STAY) {
        float slots[DTF_MAX_SLOTS];
        dtf_gpu_load_slots(state, a->slot_count, item, slots);
        if (a->other_rows == DTF_OTHER_ROWS_UPDATE)
            w = dtf_decay_weight(&a->update, w);
        state->variable[item] = w = dtf_gpu_optimize(&a->update, w, 0, slots);
        dtf_gpu_store_slots(state, a->slot_count, item, slots);
    }
    if (state->ema)
        state->ema[item] = dtf_move_toward(state->ema[item], w, a->update.ema_share);
}

typedef struct {
    int64_t count;
    dtf_gpu_state state;
    dtf_gpu_gradient gradient;
    float *out;
} dtf_gpu_prepare_args;

DTF_GPU_INLINE void dtf_gpu_prepare(const dtf_gpu_prepare_args *a, int64_t item) {
    const int64_t at = a->gradient.l2 != 0 ? dtf_gpu_element_of(&a->state, &a->gradient, item) : -1;
    a->out[item] = dtf_gpu_gradient_at(&a->gradient, item, at < 0 ? 0 : a->state.variable[at]);
}

// One item, since there is one term for each variable.
typedef struct {
    int64_t count;
    dtf_gpu_parts squares;
    double clip_norm;
    dtf_wide *out;
} dtf_gpu_clip_scale_args;

DTF_GPU_INLINE void dtf_gpu_clip_scale(const dtf_gpu_clip_scale_args *a, int64_t item) {
    double squares = 0;
    for (int64_t i = 0; i < a->squares.count; i++)
        squares += dtf_wide_number(*(const dtf_wide *)dtf_gpu_part_at(&a->squares, i).data);
    a->out[item] = dtf_clip_scale(squares, a->clip_norm);
}
