// The nodes that read a batch, and the sizes that its lists give to named axes.
#pragma once

#include "lower/emit.h"

// A placeholder, its mask or its outline.
bool dtf_reads_batch(const dtf_node *sliced);

// Those of the Batch node that stands for such a node, with room for so many examples.
json_t *dtf_batch_attrs(const dtf_emitter *emitter, const dtf_node *sliced, int64_t examples);

// Once the data is open: lists on axes of one name get the same room, which the longest of them needs.
void dtf_align_lists(dtf_program_split *split);

// As dtf_split_request has them. False if none varies, which it does only in training.
bool dtf_find_fixed_sizes(const dtf_emitter *emitter, int64_t sizes[DTF_MAX_DIM_NAMES + 1]);
