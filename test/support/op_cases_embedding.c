// Cases of EmbeddingLookup and EmbeddingBag, and of the ops that shard them.
#include <math.h>

#include "support/op_case.h"

static void lookup(const op_reference_call *call) {
    const op_array *table = &call->inputs[0], *ids = &call->inputs[1];
    int64_t width = dtf_shape_span(&table->spec.shape, 1, table->spec.shape.rank);
    for (int64_t i = 0; i < call->outputs[0].count; i++)
        call->outputs[0].values[i] = table->values[(int64_t)ids->values[i / width] * width + i % width];
}

// `mask` and `weights` may be NULL. The divisor is the sum of the weights to `power`, or its root if that is 2; or
// none.
static void pool(const op_reference_call *call, const op_array *mask, const op_array *weights, int power) {
    const op_array *table = &call->inputs[0], *ids = &call->inputs[1];
    int64_t width = dtf_shape_span(&table->spec.shape, 1, table->spec.shape.rank);
    int64_t length = ids->spec.shape.dims[ids->spec.shape.rank - 1];
    for (int64_t at = 0; at < call->outputs[0].count; at++) {
        double sum = 0, total = 0;
        for (int64_t i = at / width * length; i < (at / width + 1) * length; i++) {
            if (mask && mask->values[i] == 0)
                continue;
            double weight = weights ? weights->values[i] : 1;
            sum += weight * table->values[(int64_t)ids->values[i] * width + at % width];
            total += pow(weight, power);
        }
        call->outputs[0].values[at] = !power ? sum : total == 0 ? 0 : sum / (power == 2 ? sqrt(total) : total);
    }
}

static void sum_rows(const op_reference_call *call) {
    pool(call, &call->inputs[2], &call->inputs[3], 0);
}

static void bag_sum(const op_reference_call *call) {
    pool(call, NULL, call->input_count > 2 ? &call->inputs[2] : NULL, 0);
}

static void bag_mean(const op_reference_call *call) {
    pool(call, NULL, call->input_count > 2 ? &call->inputs[2] : NULL, 1);
}

static void bag_sqrtn(const op_reference_call *call) {
    pool(call, NULL, call->input_count > 2 ? &call->inputs[2] : NULL, 2);
}

#define SUM "{'combiner': 'sum'}"
#define SQRTN "{'combiner': 'sqrtn'}"
#define BUT_THE_MASK .constant_inputs = 1 << 2

// clang-format off
const op_case op_embedding_cases[] = {
    {"EmbeddingLookup", NULL, {"[5, 3]", "int64 [?9] 0 to 4"}, .reference = lookup},
    {"EmbeddingLookup", NULL, {"[5, 2, 19]", "int32 [?3, 2] 0 to 4"}, .reference = lookup},
    {"EmbeddingLookup", NULL, {"[256]", "uint8 [?40] 0 to 255"}, .reference = lookup},
    {"EmbeddingLookup", NULL, {"[5, 3]", "int64 [] = 4"}, .reference = lookup},
    {"EmbeddingLookup", NULL, {"[700, 16]", "int64 [?120, 26] 0 to 699"}, .reference = lookup},
    {"EmbeddingLookup", NULL, {"uint8 [5, 39] 0 to 255", "int64 [?9] 0 to 4"}, .reference = lookup},
    {"EmbeddingLookup", NULL, {"int64 [5, 3]", "int64 [?9] 0 to 4"}, .reference = lookup},
    {"EmbeddingLookup", NULL, {"[5, 3]", "int64 [?0, 2]"}, .reference = lookup},
    {"EmbeddingLookup", NULL, {"[5, 0]", "int64 [?2] = 1"}, .reference = lookup},
    {"EmbeddingLookup", NULL, {"[5, 3]", "int64 [2] = 1, 5"}, .error = "id 5 is out of range: the table has 5 rows"},
    {"EmbeddingLookup", NULL, {"[5, 3]", "int32 [2] = 1, -1"}, .error = "id -1 is out of range"},
    {"EmbeddingLookup", NULL, {"[5, 3]", "[2]"}, .error = "expected int32, int64 or uint8, found float32"},
    {"EmbeddingLookup", NULL, {"[]", "int64 [2]"}, .error = "a table with rows"},

    {"EmbeddingBag", NULL, {"[5, 3]", "int64 [?9, 4] 0 to 4"}, .reference = bag_mean},
    {"EmbeddingBag", SUM, {"[5, 2, 19]", "int32 [?3, 2, 3] 0 to 4"}, .reference = bag_sum},
    {"EmbeddingBag", SQRTN, {"[256]", "uint8 [?7, 5] 0 to 255"}, .reference = bag_sqrtn},
    {"EmbeddingBag", NULL, {"[5, 3]", "int64 [?9, 4] 0 to 4", "[?9, 4] 0.5 to 2"}, .reference = bag_mean},
    {"EmbeddingBag", SUM, {"[5, 35]", "int64 [?9, 4] 0 to 4", "[?9, 4]"}, .reference = bag_sum},
    {"EmbeddingBag", SQRTN, {"[5, 3]", "int64 [?9, 4] 0 to 4", "[?9, 4] 0.5 to 2"}, .reference = bag_sqrtn},
    {"EmbeddingBag", NULL, {"[2, 1] = 3, 5", "int64 [2, 2] = 0, 1", "[2, 2] = 1, -1, 0, 0"}, .outputs = {"[2, 1] = 0"},
     .gradients = {"[2, 1] = 0", NULL, "[2, 2] = 0"}},
    {"EmbeddingBag", NULL, {"[5, 3]", "int64 [?2, 0]"}, .reference = bag_mean},
    {"EmbeddingBag", NULL, {"[5, 3]", "int64 [?0, 2]"}, .reference = bag_mean},
    {"EmbeddingBag", NULL, {"[5, 3]", "int64 [1, 2] = 1, 5"}, .error = "id 5 is out of range: the table has 5 rows"},
    {"EmbeddingBag", NULL, {"[5, 3]", "int64 []"}, .error = "expected at least 1 dimension"},
    {"EmbeddingBag", NULL, {"[5, 3]", "int64 [2, 3]", "[2, 1]"}, .error = "expected float32 [2, 3], found float32 [2, 1]"},
    {"EmbeddingBag", NULL, {"int32 [5, 3]", "int64 [2, 3]"}, .error = "expected float32, found int32"},

    {"CheckBags", "{'spare_weights': true}", {"[?2, 2] = 1, 0, 0, 0", "[?2, 2] = 1"}, .outputs = {"[2, 2] = 1, 0, 0, 0"}},
    {"CheckBags", NULL, {"[2, 2] = 1, 0, 0, 0", "[2, 2] = 1, 0"}, .error = "has 0 ids and 1 weight;"},
    {"Mask", NULL, {"int64 [2, 2] = 0, 7"}, .outputs = {"[2, 2] = 1"}},

    {"SumRows", NULL, {"[5, 3]", "int64 [?3, 2] = 4, -1, 9, 9, 0, 4", "[?3, 2] = 1, 0, 0, 0, 1, 1", "[?3, 2]"},
     .reference = sum_rows, BUT_THE_MASK},
    {"SumRows", NULL, {"[70, 16]", "int64 [?400, 5] 0 to 69", "[?400, 5] = 1, 1, 0, 1", "[?400, 5]"}, .reference = sum_rows,
     BUT_THE_MASK},
    {"SumRows", NULL, {"[?1, 2]", "int32 [?1, 3] = 2, 0, -1", "[?1, 3] = 1, 1, 0", "[?1, 3] = 10, 1, inf",
                       "[?1, 2] = 1, 2", "[?0, 2]", "[?2, 2] = 3, 4, 5, 6"},
     .outputs = {"[1, 2] = 51, 62"}, .constant_inputs = ~0U},
    {"DotRows", NULL, {"[?1, 2]", "int32 [?1, 3] = 1, 0, -1", "[?1, 3] = 1, 1, 0", "[?1, 2] = 1, 10", "[?1, 2] = 1, 2",
                       "[?1, 2] = 3, 4"}, .outputs = {"[1, 3] = 43, 21, 0"}},
    {"SumRowsGrad", NULL, {"int64 [?1]", "int32 [?2, 2] = 2, 0, 2, -1", "[?2, 2] = 1, 1, 1, 0", "[?2, 2] = 1, 2, 3, 4",
                           "[?2, 2] = 1, 2, 10, 20", "int64 [?1]", "int64 [?0]", "int64 [?2]"},
     .outputs = {"[1, 2] = 2, 4", "[0, 2]", "[2, 2] = 0, 0, 31, 62"}},

    {"ShardKeys", "{'row_counts': [3, 2]}", {"int64 [?2, 3] = 4, 2, -9, 0, 4, 77", "[?2, 3] = 1, 1, 0"},
     .outputs = {"int32 [2, 3] = 2, 0, -1, 1, 2, -1", "int64 [2] = 2, 0", "int64 [1] = 1"}},
    {"ShardKeys", "{'key_parts': 1}", {"int64 [?4] = -1, 4e18, -1, 0"},
     .outputs = {"int32 [4] = 0, 1, 0, 2", "int64 [3] = -1, 4e18, 0"}},
    {"AddSightings", "{'share': 0.5}", {"int32 [?5] = 2, 0, -1, 2, 2", "[?1, 2] = 1, 2", "[?2, 2] = 3, 4, 5, 6"},
     .outputs = {"[1, 3] = 1, 2, 0.5", "[2, 3] = 3, 4, 0, 5, 6, 1.5"}},

    {"ShardIds", "{'row_counts': [3, 2, 2]}", {"int32 [?2, 3] = 6, 2, 6, 0, 5, 2"},
     .outputs = {"int32 [2, 3] = 2, 0, 2, 1, 3, 0", "int64 [2] = 2, 0", "int64 [0]", "int64 [2] = 1, 0"}},
    {"ShardIds", "{'row_counts': [4e12, 4e12]}", {"int64 [?2] = 7e12, 1"},
     .outputs = {"int32 [2] = 1, 0", "int64 [1] = 1", "int64 [1] = 3e12"}},
    {"ShardIds", "{'row_counts': [3]}", {"int64 [?0]"}, .outputs = {"int32 [0]", "int64 [0]"}},
    {"ShardIds", "{'row_counts': [3, 2]}", {"int64 [1] = 5"}, .error = "id 5 is out of range: the table has 5 rows"},
    {"ShardIds", "{'row_counts': []}", {"int64 [1] = 5"}, .error = "expected a list of sizes"},

    {"StitchRows", NULL, {"int32 [?3] = 2, 0, 1", "[?2, 2] = 1, 2, 3, 4", "[?0, 2]", "[?1, 2] = 5, 6"},
     .outputs = {"[3, 2] = 5, 6, 1, 2, 3, 4"}},
    {"StitchRows", NULL, {"int32 [?1] = 3", "[?2, 2]", "[?1, 2]"}, .error = "id 3 is out of range"},
    {"StitchRows", NULL, {"int32 [1] = 0", "[2, 2]", "[1, 3]"}, .error = "found float32 [1, 3] from \"x2\""},

    {"UnstitchRows", NULL, {"int32 [?3] = 2, 0, 2", "[?3, 2] = 1, 2, 3, 4, 5, 6", "int64 [?2]", "int64 [?0]", "int64 [?1]"},
     .outputs = {"[2, 2] = 3, 4, 0, 0", "[0, 2]", "[1, 2] = 6, 8"}},
    {"UnstitchRows", NULL, {"int32 [?3] = 0", "[?3] = 1e8, -1e8, 1", "int64 [?1]"}, .outputs = {"[1] = 1"}},
    {"UnstitchRows", NULL, {"int32 [1] = 2", "[1, 2]", "int64 [2]"}, .error = "id 2 is out of range"},

    {"MergeRows", "{'rows': 9}", {"int64 [?2] = 8, 1", "[?2, 2] = 1, 2, 3, 4", "int64 [?0]", "[?0, 2]",
                                  "int64 [?2] = 1, 0", "[?2, 2] = 10, 20, 30, 40"},
     .outputs = {"int64 [3] = 8, 1, 0", "[3, 2] = 1, 2, 13, 24, 30, 40"}},
    {"MergeRows", "{'rows': 1}", {"int64 [?1] = 0", "[?1] = 1e8", "int64 [?1] = 0", "[?1] = -1e8", "int64 [?1] = 0", "[?1] = 1"},
     .outputs = {"int64 [1] = 0", "[1] = 1"}},
    {"MergeRows", "{'rows': 9}", {"int64 [?5] = 4, 2, 4, 4, 2", "[?5] = 1e8, 3, -1e8, 1, 4"},
     .outputs = {"int64 [2] = 4, 2", "[2] = 1, 7"}},
    {"MergeRows", "{'rows': 9}", {"int64 [?0]", "[?0, 2]"}, .outputs = {"int64 [0]", "[0, 2]"}},
    {"MergeRows", "{'rows': 9}", {"int64 [?1] = 9", "[?1, 2]"}, .error = "id 9 is out of range"},
    {"MergeRows", "{'rows': 9}", {"int64 [?1] = 0", "[?2, 2]"}, .error = "expected float32 [1, 2], found float32 [2, 2]"},
    {0},
};
// clang-format on
