// How the model formats reshape, slice, split and pad. Axes count from 0, and any size may be a symbol.
#pragma once

#include "import/operands.h"
#include "ops/arrange.h"

// A bit for each. Refuses one that is named twice.
unsigned dtf_axis_set(dtf_builder *builder, const dtf_ints *axes, int rank);

// One size may be -1, and takes what is left of so many elements, or of those of x.
void dtf_fill_open_size(dtf_builder *builder, dtf_sizes *shape, const dtf_size *count);
dtf_output dtf_import_reshape(dtf_builder *builder, dtf_output x, dtf_sizes shape);

// Without axes it drops all of size 1, but keeps those that the data decides, even if they come to 1.
dtf_output dtf_import_squeeze(dtf_builder *builder, dtf_output x, const dtf_ints *axes);

// How many steps of `delta` start within `span`. It is never negative.
const dtf_size *dtf_count_steps(dtf_builder *builder, const dtf_size *span, const dtf_size *delta, bool are_integers);

// The vector start, start + delta ..., from two scalars.
dtf_output dtf_import_range(dtf_builder *builder, dtf_output start, dtf_output delta, const dtf_size *count);

// A negative index counts from the end.
const dtf_size *dtf_index_from_start(dtf_builder *builder, const dtf_size *index, const dtf_size *size);

// Python's x[start:end:step]. An end that is left out is NULL.
dtf_output dtf_import_slice(dtf_builder *builder, dtf_output x, int axis, const dtf_size *start, const dtf_size *end,
                            int64_t step);

// Into `count` parts of those sizes.
void dtf_import_split(dtf_builder *builder, dtf_output x, int axis, dtf_elements sizes, int count, dtf_output *parts);

// `value` has one element, or is "none" for zeros.
dtf_output dtf_import_pad(dtf_knowledge *knowledge, dtf_output x, const dtf_sizes *before, const dtf_sizes *after,
                          dtf_pad_mode mode, dtf_output value);

// Reverses the start of each sequence, as far as its length.
dtf_output dtf_import_reverse_sequence(dtf_builder *builder, dtf_output x, dtf_output lengths, int batch_axis,
                                       int time_axis);
