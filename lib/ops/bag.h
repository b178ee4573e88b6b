// EmbeddingBag is made of Mask, some arithmetic on the weights, and these. A bag is the last axis of `ids`. `mask` and
// `weights` have the shape of `ids`, and an id whose mask is 0 is never looked at.
//
//     SumRows(table, ids, mask, weights)          each bag's rows times their weights, added in order
//     DotRows(table, ids, mask, dy)               its gradient for the weights
//     SumRowsGrad(table, ids, mask, weights, dy)  its gradient for the table, with repeats added in order
//     CheckBags(mask, weights_mask)               `mask`, unless some bag's ids and weights differ in number
//
// The first three may have further inputs: lists that, end to end, take the place of `table`. That is how they read the
// rows that the parts of a table have sent, with positions for ids (ops/embedding.h). SumRowsGrad then has an output
// for each list, of which it needs only the length.
#pragma once

#include <stdbool.h>

enum { DTF_BAG_TABLE, DTF_BAG_IDS, DTF_BAG_MASK, DTF_BAG_WEIGHTS, DTF_BAG_INPUTS };
enum { DTF_BAG_GRAD_DY = DTF_BAG_INPUTS, DTF_BAG_GRAD_INPUTS };

typedef struct {
    bool spare_weights; // are no fault
} dtf_check_bags_params;

// The inputs that hold the rows, for an op with `fixed` inputs before any lists.
typedef struct {
    int first, count;
} dtf_bag_lists;

static inline dtf_bag_lists dtf_bag_lists_of(int input_count, int fixed) {
    dtf_bag_lists table = {DTF_BAG_TABLE, 1}, lists = {fixed, input_count - fixed};
    return lists.count ? lists : table;
}
