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
//
// A sum of squares and the scale may lie beyond a float32's range, so each is a dtf_wide, as float32 [2].
#pragma once

#include <float.h>
#include <math.h>

#include "base/formula.h"
#include "base/memory.h"
#include "ops/admission.h"
#include "ops/optimizer.h"

// value × 2^exponent. The exponent is whole, and is 0 wherever a normal float32 can hold the number.
typedef struct {
    float value, exponent;
} dtf_wide;

// For a number that is not negative.
DTF_FORMULA dtf_wide dtf_wide_of(double number) {
    int exponent = 0;
    if (number < FLT_MIN || (number > FLT_MAX && number <= DBL_MAX))
        number = frexp(number, &exponent);
    dtf_wide wide = {(float)number, (float)exponent};
    return wide;
}

DTF_FORMULA double dtf_wide_number(dtf_wide wide) {
    return ldexp((double)wide.value, (int)wide.exponent);
}

DTF_FORMULA dtf_wide dtf_clip_scale(double squares, double clip_norm) {
    double norm = sqrt(squares);
    return dtf_wide_of(norm <= clip_norm ? 1 : clip_norm / norm);
}

// What ApplyRows does to the rows that it has no gradient for.
typedef enum {
    DTF_OTHER_ROWS_STAY,
    DTF_OTHER_ROWS_COAST,  // Adam's moments move them, and nothing else does
    DTF_OTHER_ROWS_UPDATE, // as by a gradient of zeros
} dtf_other_rows;

typedef struct {
    json_t *optimizer;
    double ema_decay;        // below 0 without the input `ema`
    bool ema_warmup;         // the decay is less in the first steps
    bool scaled;             // whether there is the input `scale`
    bool prepared;           // l2 and clip_value are already in the gradient
    double clip_value;       // infinite for none
    double l2;               // an attribute of the Prepare ops; the Apply ops take it from the optimizer
    int64_t offset;          // the element of the variable at which a dense gradient starts
    bool every_row;          // ApplyRows updates the other rows too, though without l2
    dtf_admission admission; // for a Table

    dtf_optimizer rule;
    const int64_t *run_steps; // an executor points these two of its own copy at the run's; else they are NULL
    const dtf_head_start *head_start;
    dtf_other_rows other_rows;
    int slot_count;
    int ema_input, scale_input; // 0 for none
    int gradient_input;         // the first g, or the ids
} dtf_apply_params;

typedef struct {
    double clip_norm;
} dtf_clip_scale_params;

// --- For a Table's ops

extern const dtf_spec dtf_wide_spec;

// The `prepare` of the ops that have an optimizer.
DTF_MUST_USE dtf_status dtf_prepare_update(void *params, dtf_arena *arena);

// clang-format off
#define DTF_L2_FIELD {DTF_FIELD(dtf_apply_params, l2, REAL), .max = INFINITY}
#define DTF_CLIP_VALUE_FIELD {DTF_FIELD(dtf_apply_params, clip_value, REAL), .fallback = INFINITY, .max = INFINITY}
#define DTF_UPDATE_FIELDS \
    {DTF_FIELD(dtf_apply_params, optimizer, JSON), .required = true}, \
    {DTF_FIELD(dtf_apply_params, ema_decay, REAL), .fallback = -1, .max = 1}, \
    {DTF_FIELD(dtf_apply_params, ema_warmup, BOOL)}, \
    {DTF_FIELD(dtf_apply_params, scaled, BOOL)}, \
    {DTF_FIELD(dtf_apply_params, prepared, BOOL)}, \
    DTF_CLIP_VALUE_FIELD
// clang-format on
