// AUC for scores of any range, in bounded memory, from summaries that merge:
//
//     RankScores(scores, labels) -> summary
//     MergeRanks(a, b) -> summary
//     AreaUnderCurve(summary) -> float32 scalar
//
// A summary is int64 [rows, 3], a dtf_score_rank a row, with distinct keys in ascending order. It is exact while there
// are at most `limit` distinct scores. Beyond that it is compressed: each class's examples are cut into at most limit /
// 2 runs of one length, and move to their run's median. Examples of a score that is some run's median stay where they
// are, so those of a score as frequent as a run is long never move.
//
// So no score's rank in a class is off by more than half a run, which is at most 2 / limit of the class, and near
// 1 / limit of one that is much bigger than the limit. The AUC is off by at most the two classes' shares together,
// 4 / limit. Errors add up over the compressions that an example goes through, so merge in a tree and not in a chain.
#pragma once

#include <stdint.h>

// With this limit the error stays under 1e-4 for 13 compressions of each example at the very worst, and for about 26
// in big classes. Errors that do not all point one way are far smaller.
enum { DTF_LEAST_RANKS = 1 << 19 };

typedef struct {
    int64_t key;       // the bits of the score's magnitude, with its sign
    int64_t counts[2]; // negatives, positives
} dtf_score_rank;

enum { DTF_RANK_COLUMNS = sizeof(dtf_score_rank) / sizeof(int64_t) };

typedef struct {
    int64_t limit;
} dtf_ranks_params;
