// Dimensions that the data decides. A dimension of 0 or more is that number. A negative one is a symbol: a number times
// some named sizes, such as 4 × batch × length; or an unknown function of some, such as a convolution's output length.
// Binding a graph to its data replaces them all by numbers, which in a task's plan are upper bounds.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/text.h"

enum {
    DTF_UNKNOWN = -1, // nothing is known of it
    DTF_BATCH_NAME = 1,
    DTF_MAX_DIM_NAMES = 31,
};

// A graph's names, by their number from 1.
typedef struct {
    int count;
    const char *names[DTF_MAX_DIM_NAMES + 1];
} dtf_dim_names;

int64_t dtf_dim_named(int name);

// A number, or a symbol that is no unknown function. Two such are the same size if they are equal.
bool dtf_dim_is_exact(int64_t dim);

// How many times the name is a factor of it; for an unknown function, of the largest thing that it is a function of.
int dtf_dim_degree(int64_t dim, int name);

// The caller sees to it that two numbers do not overflow. A quotient that would not be whole is an unknown function.
int64_t dtf_dim_product(int64_t a, int64_t b);
int64_t dtf_dim_quotient(int64_t a, int64_t b);
int64_t dtf_dim_sum(int64_t a, int64_t b);

// An unknown function of the two.
int64_t dtf_dim_function_of(int64_t a, int64_t b);

// "12", "4*length"; and "?" for the batch alone, for an unknown function, and for any symbol if `names` is NULL.
dtf_phrase dtf_dim_text(int64_t dim, const dtf_dim_names *names);
