// The split rules that several op families share (dtf_op.cut).
#pragma once

#include "ir/op.h"

// For inputs that broadcast. The last `own_axes` axes take no part in that, and are not cut.
bool dtf_cut_broadcast(const dtf_inference *call, dtf_cut *cut, int own_axes);

// A hook for the same, without such axes.
bool dtf_cut_elementwise(const dtf_inference *call, dtf_cut *cut);

// The inputs and outputs in the masks are cut along the axis of the same number, if the input in question is among
// them.
bool dtf_cut_alike(const dtf_inference *call, dtf_cut *cut, uint32_t inputs, uint32_t outputs);

// The axis of `to` that holds the examples when `from` is reshaped to it, and in how many runs; or -1 if they come to
// be mixed.
int dtf_cut_reshaped(const dtf_cut *cut, const dtf_shape *from, const dtf_shape *to, int64_t *runs);
