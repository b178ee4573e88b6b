// What the rules of import/tidy.h share. A rule looks at one new value, whose inputs are tidy, and gives a better one
// of the same shape, or "none".
#pragma once

#include "import/known.h"

typedef struct dtf_rewriter {
    dtf_builder *builder;
    dtf_knowledge *knowledge;

    // What a rule builds goes through this, which applies the rules to it in turn, and merges it with its like.
    dtf_output (*tidy)(struct dtf_rewriter *rewriter, dtf_output value);
} dtf_rewriter;

// dtf_rewrite(rewriter, "Mul", NULL, x, y)
#define dtf_rewrite(rewriter, ...) (rewriter)->tidy(rewriter, dtf_build((rewriter)->builder, __VA_ARGS__))

static inline bool dtf_is_made_by(dtf_output value, const char *op) {
    return value.node && dtf_node_is(value.node, op);
}
