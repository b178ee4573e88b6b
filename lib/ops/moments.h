// Statistics of each channel, the last axis, in a form that parts of a batch can merge:
//
//     Moments(x) -> float32 [3, channels]
//     MergeMoments(a, b) -> those of both parts together
#pragma once

// The rows: how many elements a channel has, their mean, and the sum of their squared deviations from it. Without
// elements all are 0.
enum { DTF_MOMENT_COUNT, DTF_MOMENT_MEAN, DTF_MOMENT_SPREAD, DTF_MOMENT_ROWS };
