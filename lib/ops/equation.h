// Einsum's equation: its text, what it means for some shapes, and the order in which to join the operands.
//
// Each axis has a label, a number that also stands for its bit in a set: first the axes that "..." can stand for, lined
// up at their ends, then the letters in ASCII's order. An implicit result has its labels in that order too.
#pragma once

#include "ir/op.h"

enum { DTF_MOST_OPERANDS = 32, DTF_LABEL_COUNT = DTF_MAX_RANK + 2 * 26 };

typedef uint64_t dtf_label_set;

typedef struct {
    int rank;
    int of[DTF_MAX_RANK];
} dtf_labels;

// As it is written.
typedef struct {
    dtf_labels letters;
    bool has_ellipsis;
    int ellipsis_at; // the number of letters before it
} dtf_subscripts;

typedef struct {
    int operand_count;
    dtf_subscripts operands[DTF_MOST_OPERANDS], result;
} dtf_equation;

DTF_MUST_USE dtf_status dtf_equation_parse(const char *text, dtf_equation *equation);

// The product of two operands takes the place of the first, and has only the labels that are kept.
typedef struct {
    int first, second;
    dtf_label_set kept;
} dtf_contraction;

// An axis of size 1 broadcasts, so its label does not count as one that its operand has.
typedef struct {
    dtf_labels operands[DTF_MOST_OPERANDS], result;
    dtf_label_set kept[DTF_MOST_OPERANDS];        // of an operand's labels, those that the result or another one has
    dtf_contraction steps[DTF_MOST_OPERANDS - 1]; // they leave the product of all in the place of operand 0
} dtf_equation_plan;

// For the call's inputs, of which only the shapes count.
DTF_MUST_USE dtf_status dtf_equation_plan_for(const dtf_equation *equation, const dtf_inference *call,
                                              dtf_equation_plan *plan);

static inline bool dtf_has_label(dtf_label_set set, int label) {
    return set >> label & 1;
}

dtf_label_set dtf_label_set_of(const dtf_labels *labels);
