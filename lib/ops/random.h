// Counter-based random numbers, and the ops that draw them: Dropout, RandomCrop, RandomFlip and RandomUniform.
//
// A draw is a pure function of a key and an index, so any device can compute any part of a tensor, in any order.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/formula.h"
#include "ir/tensor.h"

// The key of one node's or variable's draws.
uint64_t dtf_random_key(int64_t seed, const char *name);

// SplitMix64's increment and finalizer.
#define DTF_RANDOM_STRIDE UINT64_C(0x9e3779b97f4a7c15)

DTF_FORMULA uint64_t dtf_random_mix(uint64_t bits) {
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

DTF_FORMULA uint64_t dtf_random_bits(uint64_t key, int64_t index) {
    return dtf_random_mix(key + (uint64_t)index * DTF_RANDOM_STRIDE);
}

// A key whose draws are unrelated to those of any other step.
DTF_FORMULA uint64_t dtf_random_step_key(uint64_t key, int64_t step) {
    return dtf_random_mix(dtf_random_bits(key, step));
}

static inline uint64_t dtf_random_seeded(uint64_t name_hash, int64_t seed) {
    return dtf_random_step_key(dtf_random_mix(name_hash), seed);
}

// One of the 2^24 evenly spaced values in [0, 1).
DTF_FORMULA float dtf_random_unit(uint64_t key, int64_t index) {
    return (float)(int32_t)(dtf_random_bits(key, index) >> 40) * 0x1p-24f;
}

// From 0 to limit - 1.
DTF_FORMULA int64_t dtf_random_below(uint64_t key, int64_t index, int64_t limit) {
    return (int64_t)(dtf_random_bits(key, index) % (uint64_t)limit);
}

// The attributes of those ops and of their gradients. dtf sets those that start with '_'. In the logical graph
// the key is a hash of the node's name, which dtf_random_seeded then joins with the seed.
typedef struct {
    bool _training; // whether it draws, which RandomUniform always does
    int64_t _key;
    int64_t _stream; // if an importer gives it, it takes that hash's place, so that nodes can share their draws
    // The tensor is the slice from `_first` on `_axis` of one with `_total` entries there. It is whole if that is 0.
    // With several `_runs`, the axis is so many such slices, end to end.
    int64_t _axis, _first, _total, _runs;
    bool _runs_vary; // if the axis is shorter than planned, it has fewer runs, and not shorter ones

    double rate;   // Dropout
    dtf_ints size; // RandomCrop
} dtf_random_params;

// Where the items of a slice lie in the whole batch: they form runs of `run` items, `stride` apart, from `first`.
typedef struct {
    int64_t first, run, stride;
} dtf_random_layout;

// An item is one index into the first `axes` dimensions: an element if that is the rank, an example if it is 1.
static inline dtf_random_layout dtf_random_layout_of(const dtf_random_params *params, const dtf_shape *shape,
                                                     int axes) {
    bool sliced = params->_total > 0 && params->_axis < axes;
    int axis = sliced ? (int)params->_axis : 0;
    int64_t run = dtf_shape_span(shape, axis, axes), inner = dtf_shape_span(shape, axis + 1, axes);
    run /= sliced && params->_runs > 1 ? params->_runs : 1;
    dtf_random_layout layout = {sliced ? params->_first * inner : 0, run, sliced ? params->_total * inner : run};
    return layout;
}

DTF_FORMULA int64_t dtf_random_index(dtf_random_layout layout, int64_t item) {
    return layout.first + item / layout.run * layout.stride + item % layout.run;
}

// Each of these takes a step's key, and an index in the whole batch.

DTF_FORMULA bool dtf_dropout_keeps(uint64_t key, int64_t element, float rate) {
    return dtf_random_unit(key, element) >= rate;
}

DTF_FORMULA bool dtf_random_flips(uint64_t key, int64_t example) {
    return dtf_random_bits(key, example) >> 63;
}

// Where a crop starts on axis 0 (height) or 1 (width), which has `spare` cells too many.
DTF_FORMULA int64_t dtf_crop_start(bool training, uint64_t key, int64_t example, int axis, int64_t spare) {
    return training ? dtf_random_below(key, 2 * example + axis, spare + 1) : spare / 2;
}
