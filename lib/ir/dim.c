// A symbol is the complement of its factor, followed by its names in descending order. A factor of 0 means a function.
#include "ir/dim.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/memory.h"

enum { NAME_BITS = 5, MOST_NAMES = 4, FACTOR_SHIFT = NAME_BITS * MOST_NAMES };

#define LARGEST_FACTOR (INT64_MAX >> FACTOR_SHIFT)

typedef struct {
    int64_t factor;
    int degrees[DTF_MAX_DIM_NAMES + 1];
} monomial;

static monomial unpack(int64_t dim) {
    monomial term = {.factor = dim >= 0 ? dim : ~dim >> FACTOR_SHIFT};
    for (int i = 0; dim < 0 && i < MOST_NAMES; i++)
        term.degrees[~dim >> i * NAME_BITS & DTF_MAX_DIM_NAMES]++;
    return term;
}

static int64_t pack(const monomial *term) {
    int64_t names = 0;
    int count = 0;
    for (int name = 1; name <= DTF_MAX_DIM_NAMES; name++)
        for (int i = 0; i < term->degrees[name]; i++, count++)
            names |= count < MOST_NAMES ? (int64_t)name << count * NAME_BITS : 0;
    if (!count)
        return term->factor ? term->factor : DTF_UNKNOWN;
    bool fits = count <= MOST_NAMES && term->factor <= LARGEST_FACTOR;
    return ~((fits ? term->factor << FACTOR_SHIFT : 0) | names);
}

int64_t dtf_dim_named(int name) {
    return ~((int64_t)1 << FACTOR_SHIFT | name);
}

bool dtf_dim_is_exact(int64_t dim) {
    return dim >= 0 || ~dim >> FACTOR_SHIFT;
}

int dtf_dim_degree(int64_t dim, int name) {
    return dim >= 0 ? 0 : unpack(dim).degrees[name];
}

int64_t dtf_dim_product(int64_t a, int64_t b) {
    if ((a >= 0 && b >= 0) || a == 0 || b == 0)
        return a * b;
    monomial term = unpack(a), other = unpack(b);
    if (!dtf_checked_mul(term.factor, other.factor, &term.factor))
        term.factor = 0;
    for (int name = 1; name <= DTF_MAX_DIM_NAMES; name++)
        term.degrees[name] += other.degrees[name];
    return pack(&term);
}

int64_t dtf_dim_quotient(int64_t a, int64_t b) {
    if (a >= 0 && b > 0)
        return a / b;
    monomial term = unpack(a), other = unpack(b);
    bool whole = other.factor && term.factor % other.factor == 0;
    for (int name = 1; name <= DTF_MAX_DIM_NAMES; name++) {
        whole &= term.degrees[name] >= other.degrees[name];
        term.degrees[name] = DTF_MAX(term.degrees[name] - other.degrees[name], 0);
    }
    term.factor = whole ? term.factor / other.factor : 0;
    return pack(&term);
}

int64_t dtf_dim_sum(int64_t a, int64_t b) {
    if ((a >= 0 && b >= 0) || a == 0 || b == 0)
        return a + b;
    const int64_t names = ((int64_t)1 << FACTOR_SHIFT) - 1;
    if (a >= 0 || b >= 0 || !dtf_dim_is_exact(a) || !dtf_dim_is_exact(b) || (a & names) != (b & names))
        return dtf_dim_function_of(a, b);
    monomial term = unpack(a);
    term.factor += unpack(b).factor;
    return pack(&term);
}

int64_t dtf_dim_function_of(int64_t a, int64_t b) {
    monomial term = unpack(a), other = unpack(b);
    term.factor = 0;
    for (int name = 1; name <= DTF_MAX_DIM_NAMES; name++)
        term.degrees[name] = DTF_MAX(term.degrees[name], other.degrees[name]);
    return pack(&term);
}

dtf_phrase dtf_dim_text(int64_t dim, const dtf_dim_names *names) {
    dtf_phrase phrase = {"?"};
    if (dim < 0 && (!names || !dtf_dim_is_exact(dim) || dim == dtf_dim_named(DTF_BATCH_NAME)))
        return phrase;
    monomial term = unpack(dim);
    int at = dim < 0 && term.factor == 1 ? 0 : snprintf(phrase.chars, sizeof phrase.chars, "%" PRId64, term.factor);
    for (int name = 1; dim < 0 && name <= names->count; name++)
        for (int i = 0; i < term.degrees[name]; i++)
            at += snprintf(phrase.chars + at, sizeof phrase.chars - (size_t)at, "%s%.32s", at ? "*" : "",
                           names->names[name]);
    return phrase;
}
