// Cases of the summaries that parts of a batch merge: moments, and ranked scores.
#include <math.h>
#include <string.h>

#include "ops/moments.h"
#include "ops/ranks.h"
#include "support/op_case.h"

static void moments(const op_reference_call *call) {
    const op_array *x = call->inputs;
    int64_t channels = call->outputs[0].spec.shape.dims[1];
    double *out = call->outputs[0].values;
    for (int64_t c = 0; c < channels; c++) {
        double count = 0, mean = 0, spread = 0;
        for (int64_t i = c; i < x->count; i += channels)
            count++;
        for (int64_t i = c; i < x->count; i += channels)
            mean += x->values[i] / count;
        for (int64_t i = c; i < x->count; i += channels)
            spread += (x->values[i] - mean) * (x->values[i] - mean);
        out[DTF_MOMENT_COUNT * channels + c] = count;
        out[DTF_MOMENT_MEAN * channels + c] = mean;
        out[DTF_MOMENT_SPREAD * channels + c] = spread;
    }
}

// By way of the plain sums and sums of squares.
static void merge_moments(const op_reference_call *call) {
    int64_t channels = call->outputs[0].spec.shape.dims[1];
    double *out = call->outputs[0].values;
    for (int64_t c = 0; c < channels; c++) {
        double count = 0, sum = 0, squares = 0;
        for (int i = 0; i < 2; i++) {
            const double *in = call->inputs[i].values + c;
            double n = in[DTF_MOMENT_COUNT * channels], mean = in[DTF_MOMENT_MEAN * channels];
            count += n;
            sum += n * mean;
            squares += in[DTF_MOMENT_SPREAD * channels] + n * mean * mean;
        }
        out[DTF_MOMENT_COUNT * channels + c] = count;
        out[DTF_MOMENT_MEAN * channels + c] = sum / count;
        out[DTF_MOMENT_SPREAD * channels + c] = squares - sum * sum / count;
    }
}

static double key_of(double score) {
    float size = fabsf((float)score);
    int32_t bits;
    memcpy(&bits, &size, sizeof bits);
    return score < 0 ? -bits : bits;
}

// Without compression: a row for the lowest score above the last row's, until there is none.
static void rank_scores(const op_reference_call *call) {
    const op_array *scores = &call->inputs[0], *labels = &call->inputs[1];
    int64_t rows = 0;
    double last = -INFINITY;
    for (int64_t done = 0; done < scores->count; rows++) {
        double *row = call->outputs[0].values + rows * DTF_RANK_COLUMNS, lowest = INFINITY;
        for (int64_t i = 0; i < scores->count; i++)
            lowest = key_of(scores->values[i]) > last ? fmin(lowest, key_of(scores->values[i])) : lowest;
        last = row[0] = lowest;
        for (int64_t i = 0; i < scores->count; i++)
            row[labels->values[i] == 0 ? 1 : 2] += key_of(scores->values[i]) == lowest;
        done += (int64_t)(row[1] + row[2]);
    }
    call->outputs[0].spec.shape.dims[0] = rows;
}

#define ROOMY "{'limit': 1000}"
#define NO_RANKS "int64 [?0, 3]"

// clang-format off
const op_case op_summary_cases[] = {
    {"Moments", NULL, {"[?6, 5]"}, .reference = moments},
    {"Moments", NULL, {"[7]"}, .reference = moments},
    {"Moments", NULL, {"[?9, 130]"}, .reference = moments},
    {"Moments", NULL, {"[?33, 19, 19, 17]"}, .reference = moments},
    {"Moments", NULL, {"[?5000, 2] 999 to 1001"}, .reference = moments},
    {"Moments", NULL, {"[?0, 5]"}, .outputs = {"[3, 5] = 0"}},
    {"Moments", NULL, {"[?2, 0]"}, .outputs = {"[3, 0]"}},
    {"Moments", NULL, {"[2, 2] = 1, nan, 5, 0"}, .outputs = {"[3, 2] = 2, 2, 3, nan, 8, nan"}},
    {"Moments", NULL, {"[]"}, .error = "expected at least 1 dimension"},
    {"Moments", NULL, {"int32 [2]"}, .error = "expected float32, found int32"},

    {"MergeMoments", NULL, {"[3, 37] 1 to 9", "[3, 37] 1 to 900"}, .reference = merge_moments},
    // The moments of 1, 5 and of 9.
    {"MergeMoments", NULL, {"[3, 1] = 2, 3, 8", "[3, 1] = 1, 9, 0"}, .outputs = {"[3, 1] = 3, 5, 32"}},
    {"MergeMoments", NULL, {"[3, 3] = 0, 2, 0, 0, 3e38, 0, 0, 8, 0", "[3, 3] = 4, 0, 0, -3e38, 0, 0, 5, 0, 0"},
     .outputs = {"[3, 3] = 4, 2, 0, -3e38, 3e38, 0, 5, 8, 0"}},
    {"MergeMoments", NULL, {"[3, 1] = 2, inf, nan", "[3, 1] = 0"}, .outputs = {"[3, 1] = 2, inf, nan"}},
    {"MergeMoments", NULL, {"[3, 0]", "[3, 0]"}, .outputs = {"[3, 0]"}},
    {"MergeMoments", NULL, {"[2, 4]", "[2, 4]"}, .error = "expected float32 [3, channels], found float32 [2, 4]"},
    {"MergeMoments", NULL, {"[3, 4]", "[3, 5]"}, .error = "expected one shape"},

    {"RankScores", ROOMY, {"[?1000] -1e30 to 1e30", "int64 [?1000] 0 to 1"}, .reference = rank_scores},
    {"RankScores", ROOMY, {"[?2000, 1] 999.999 to 1000.001", "bool [?2000]"}, .reference = rank_scores},
    {"RankScores", ROOMY, {"[?30] = 7", "uint8 [?30] 0 to 1"}, .reference = rank_scores},
    {"RankScores", "{'limit': 5}", {"[7] = inf, -0, 1e-45, -inf, 0, -1, inf", "[7] = 0.5, 0, 1, 0, 1, 0, 0"},
     .outputs = {"int64 [5, 3] = -0x7f800000, 1, 0, -0x3f800000, 1, 0, 0, 1, 1, 1, 0, 1, 0x7f800000, 1, 1"}},
    {"RankScores", "{'limit': 4}", {"[6] = 6e-45, 0, 3e-45, 7e-45, 4e-45, 1e-45", "int32 [6] = 0"},
     .outputs = {"int64 [2, 3] = 1, 3, 0, 4, 3, 0"}},
    {"RankScores", "{'limit': 1}", {"[2] = 0, 1", "int32 [2] = 0, 1"}, .outputs = {"int64 [1, 3] = 0, 1, 1"}},
    {"RankScores", ROOMY, {"[?0]", "int32 [?0]"}, .outputs = {"int64 [0, 3]"}},
    {"RankScores", ROOMY, {"[2] = 0.5, nan", "[2] = 0, 1"}, .error = "a score is not a number"},
    {"RankScores", ROOMY, {"[2] = 0, 1", "int32 [2] = 1, -1"}, .error = "label -1 is out of range"},
    {"RankScores", ROOMY, {"[2] = 0, 1", "[2] = 1, 2"}, .error = "label 2 is out of range"},
    {"RankScores", ROOMY, {"[?4, 2]", "[?4] = 1"}, .error = "a number or bool for each of the scores"},
    {"RankScores", "{'limit': 0}", {"[4]", "[4]"}, .error = "\"limit\""},

    {"MergeRanks", "{'limit': 4}", {"int64 [?3, 3] = -5, 1, 0, 2, 3, 4, 9, 0, 1", "int64 [?2, 3] = 2, 10, 20, 3, 1, 1"},
     .outputs = {"int64 [4, 3] = -5, 1, 0, 2, 13, 24, 3, 1, 1, 9, 0, 1"}},
    {"MergeRanks", ROOMY, {NO_RANKS, "int64 [?1, 3] = 2, 3, 4"}, .outputs = {"int64 [1, 3] = 2, 3, 4"}},
    {"MergeRanks", ROOMY, {"int64 [?1, 3] = 2, 3, 4", NO_RANKS}, .outputs = {"int64 [1, 3] = 2, 3, 4"}},
    {"MergeRanks", ROOMY, {NO_RANKS, NO_RANKS}, .outputs = {"int64 [0, 3]"}},
    // Runs of ten negatives. The frequent score stays, and so does the rare class.
    {"MergeRanks", "{'limit': 6}", {"int64 [?4, 3] = 1, 2, 0, 3, 4, 0, 5, 15, 0, 7, 2, 1",
                                    "int64 [?4, 3] = 2, 2, 1, 4, 3, 0, 6, 1, 0, 8, 1, 0"},
     .outputs = {"int64 [4, 3] = 2, 0, 1, 3, 10, 0, 5, 20, 0, 7, 0, 1"}},
    {"MergeRanks", ROOMY, {"int64 [2, 3]", "int64 [2, 2]"}, .error = "expected int64 [rows, 3], found int64 [2, 2]"},

    {"AreaUnderCurve", NULL, {"int64 [?4, 3] = 1, 1, 0, 2, 0, 1, 3, 1, 0, 4, 0, 1"}, .outputs = {"[] = 0.75"}},
    {"AreaUnderCurve", NULL, {"int64 [?2, 3] = 1, 4e15, 1e15, 2, 0, 3e15"}, .outputs = {"[] = 0.875"}},
    {"AreaUnderCurve", NULL, {"int64 [?1, 3] = 1, 0, 5"}, .outputs = {"[] = nan"}},
    {"AreaUnderCurve", NULL, {NO_RANKS}, .outputs = {"[] = nan"}},
    {"AreaUnderCurve", NULL, {"[2, 3]"}, .error = "expected int64 [rows, 3], found float32 [2, 3]"},
    {0},
};
// clang-format on
