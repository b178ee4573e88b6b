// Shorthand for composites that work element by element.
//
// The gradient of Select gives zeros to the side that was not chosen, and an infinite slope there would turn them into
// NaN. So a side that can overflow or leave its domain gets a harmless input where it is not chosen.
#pragma once

#include "ir/builder.h"

static inline dtf_output dtf_compose_unary(const dtf_composition *c, const char *op, dtf_output x) {
    return dtf_build(c->builder, op, NULL, x);
}

static inline dtf_output dtf_compose_binary(const dtf_composition *c, const char *op, dtf_output x, dtf_output y) {
    return dtf_build(c->builder, op, NULL, x, y);
}

static inline dtf_output dtf_compose_select(const dtf_composition *c, dtf_output condition, dtf_output yes,
                                            dtf_output no) {
    return dtf_build(c->builder, "Select", NULL, condition, yes, no);
}

// A float32 scalar.
static inline dtf_output dtf_compose_real(const dtf_composition *c, double value) {
    return dtf_build_scalar(c->builder, value);
}

// op(x, y), for a float32 x.
static inline dtf_output dtf_compose_with(const dtf_composition *c, const char *op, dtf_output x, double y) {
    return dtf_compose_binary(c, op, x, dtf_compose_real(c, y));
}

// A scalar with the dtype of `like`.
static inline dtf_output dtf_compose_whole(const dtf_composition *c, int value, dtf_output like) {
    json_t *attrs = json_pack("{s:i, s:s}", "value", value, "dtype", dtf_dtype_names[dtf_spec_of(like).dtype]);
    return dtf_build_from(c->builder, "Const", attrs, NULL, 0);
}
