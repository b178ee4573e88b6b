// Summaries of ranked scores, merged batch by batch, against the exact AUC.
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include "cpu/cpu.h"
#include "ops/ops.h"
#include "ops/random.h"
#include "ops/ranks.h"

#include <cmocka.h>

enum { RADIX = 4, MOST_LEVELS = 16 };

typedef enum { RARE_EVENTS, NEAR_1000, HEAVY_TIES, LOGITS, RISING, ONE_POSITIVE_SCORE, KINDS } score_kind;

typedef struct {
    int64_t count;
    float *scores;
    uint8_t *labels;
} examples;

static void free_examples(examples *set) {
    free(set->scores);
    free(set->labels);
}

static examples draw_examples(score_kind kind, int64_t count) {
    examples set = {count, DTF_NEW_ARRAY(float, count), DTF_NEW_ARRAY(uint8_t, count)};
    uint64_t key = dtf_random_step_key(kind, 1);
    for (int64_t i = 0; i < count; i++) {
        double u = dtf_random_unit(key, 3 * i), v = dtf_random_unit(key, 3 * i + 1), score = u, chance = u;
        if (kind == RARE_EVENTS) {
            score = 1e-4 * exp(-30 * u);
            chance = u < 0.1 ? 1e-2 : 1e-4;
        } else if (kind == NEAR_1000) {
            score = 1000 + 1e-3 * (2 * u - 1);
        } else if (kind == HEAVY_TIES) {
            score = v < 0.6 ? floor(4 * u) / 4 : u;
        } else if (kind == LOGITS) {
            score = v < 0.001 ? copysign(INFINITY, u - 0.5) : 20 * log(u / (1 - u));
        } else if (kind == RISING) {
            score = chance = (double)i / (double)count;
        }
        set.labels[i] = dtf_random_unit(key, 3 * i + 2) < chance;
        // Then the negatives' errors cannot cancel over the positives.
        set.scores[i] = kind == ONE_POSITIVE_SCORE && set.labels[i] ? 0.3F : (float)score;
    }
    return set;
}

static int compare_floats(const void *a, const void *b) {
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

static double exact_auc(const examples *set) {
    DTF_AUTO_FREE float *negatives = DTF_NEW_ARRAY(float, set->count);
    int64_t count = 0, first_positive = set->count, below = 0, up_to = 0, doubled_pairs = 0;
    for (int64_t i = 0; i < set->count; i++)
        negatives[set->labels[i] ? --first_positive : count++] = set->scores[i];
    float *positives = negatives + count;
    qsort(negatives, (size_t)count, sizeof(float), compare_floats);
    qsort(positives, (size_t)(set->count - count), sizeof(float), compare_floats);
    for (int64_t i = 0; i < set->count - count; i++) {
        while (below < count && negatives[below] < positives[i])
            below++;
        while (up_to < count && negatives[up_to] <= positives[i])
            up_to++;
        doubled_pairs += below + up_to;
    }
    return (double)doubled_pairs / 2 / (double)count / (double)(set->count - count);
}

// The output has just the room that inference asks for, and a row beyond it that must stay as it is.
static dtf_tensor run(const char *op, int64_t limit, const dtf_tensor *inputs, int input_count) {
    static const char untouched[sizeof(dtf_score_rank)] = "no kernel writes here";
    dtf_ranks_params params = {limit};
    dtf_spec specs[] = {inputs[0].spec, inputs[input_count - 1].spec};
    dtf_tensor out = {0};
    assert_null(dtf_op_find(op)->infer(&(dtf_inference){&params, input_count, specs, NULL, 1, &out.spec, NULL}));
    size_t bytes = (size_t)dtf_spec_bytes(&out.spec);
    out.data = dtf_calloc(bytes + sizeof untouched, 1);
    memcpy((char *)out.data + bytes, untouched, sizeof untouched);
    dtf_call call = {&params, input_count, 1, inputs, &out, .step = 1};
    assert_null(dtf_cpu_backend.find_kernel(op)->run(&call));
    free(call.state);
    assert_true((size_t)dtf_spec_bytes(&out.spec) <= bytes);
    assert_memory_equal((char *)out.data + bytes, untouched, sizeof untouched);
    return out;
}

// Takes over both. The first may have no data, and then stands for nothing.
static dtf_tensor merge(int64_t limit, dtf_tensor a, dtf_tensor b) {
    if (!a.data)
        return b;
    dtf_tensor both = run("MergeRanks", limit, (dtf_tensor[]){a, b}, 2);
    free(a.data);
    free(b.data);
    return both;
}

// Each level merges RADIX summaries of the one below, from left to right.
static dtf_tensor summarize(const examples *set, int64_t batch, int64_t limit) {
    dtf_tensor levels[MOST_LEVELS] = {0}, whole = {0};
    for (int64_t first = 0, batches = 1; first < set->count; first += batch, batches++) {
        dtf_shape shape = {1, {DTF_MIN(batch, set->count - first)}};
        dtf_tensor inputs[] = {{{DTF_FLOAT32, .shape = shape}, .data = set->scores + first},
                               {{DTF_BOOL, .shape = shape}, .data = set->labels + first}};
        levels[0] = merge(limit, levels[0], run("RankScores", limit, inputs, 2));
        for (int64_t level = 0, n = batches; n % RADIX == 0; level++, n /= RADIX) {
            levels[level + 1] = merge(limit, levels[level + 1], levels[level]);
            levels[level].data = NULL;
        }
    }
    for (int level = MOST_LEVELS - 1; level >= 0; level--)
        if (levels[level].data)
            whole = merge(limit, whole, levels[level]);
    return whole;
}

// Also checks that the summary is in order and has lost no example.
static double summarized_auc(const examples *set, int64_t batch, int64_t limit) {
    dtf_tensor summary = summarize(set, batch, limit);
    const dtf_score_rank *rows = summary.data;
    int64_t missing[2] = {0};
    for (int64_t i = 0; i < set->count; i++)
        missing[set->labels[i]]++;
    for (int64_t i = 0; i < summary.spec.shape.dims[0]; i++) {
        assert_true(i == 0 || rows[i - 1].key < rows[i].key);
        assert_true(rows[i].counts[0] >= 0 && rows[i].counts[1] >= 0 && rows[i].counts[0] + rows[i].counts[1] > 0);
        missing[0] -= rows[i].counts[0];
        missing[1] -= rows[i].counts[1];
    }
    assert_true(missing[0] == 0 && missing[1] == 0);
    DTF_AUTO_FREE float *area = run("AreaUnderCurve", 0, &summary, 1).data;
    free(summary.data);
    return *area;
}

static void check_error(score_kind kind, double found, double exact, double most) {
    const double rounding = 6e-8;
    if (!(fabs(found - exact) <= most + rounding))
        fail_msg("scores of kind %d: expected %.9f within %g, found %.9f", kind, exact, most, found);
}

static void millions_of_scores_are_within_the_promise(void **state) {
    (void)state;
    for (score_kind kind = 0; kind <= LOGITS; kind++) {
        DTF_CLEANUP(free_examples) examples set = draw_examples(kind, getenv("DTF_SANITIZER") ? 300000 : 2500000);
        double exact = exact_auc(&set);
        // Few floats lie so near 1000, so nothing is lost.
        check_error(kind, summarized_auc(&set, 4000, DTF_LEAST_RANKS), exact, kind == NEAR_1000 ? 0 : 1e-4);
    }
}

// The limit is 512 times lower than the real one, so this stands for 100 million examples.
static void many_compressions_are_within_the_promise_in_proportion(void **state) {
    (void)state;
    enum { LIMIT = 1024 };
    for (score_kind kind = 0; kind < KINDS; kind++) {
        DTF_CLEANUP(free_examples) examples set = draw_examples(kind, 200000);
        check_error(kind, summarized_auc(&set, 100, LIMIT), exact_auc(&set), 1e-4 * DTF_LEAST_RANKS / LIMIT / 10);
    }
}

static void one_compression_is_within_its_bound(void **state) {
    (void)state;
    for (score_kind kind = NEAR_1000; kind < KINDS; kind++) {
        DTF_CLEANUP(free_examples) examples set = draw_examples(kind, 600);
        double exact = exact_auc(&set);
        for (int64_t limit = 1; limit <= set.count; limit++) {
            double most = limit == set.count ? 0 : 4.0 / (double)limit;
            check_error(kind, summarized_auc(&set, set.count, limit), exact, most);
        }
        for (int64_t limit = 1; limit < 8; limit++)
            check_error(kind, summarized_auc(&set, 5, limit), exact, 1);
    }
}

static void any_negative_size_is_unknown(void **state) {
    (void)state;
    static const struct {
        const char *op;
        dtf_spec inputs[2];
        int64_t rows;
    } cases[] = {
        {"RankScores", {{.shape = {2, {-7, 2}}}, {.shape = {1, {6}}}}, DTF_UNKNOWN},
        {"RankScores", {{.shape = {2, {3, 2}}}, {.shape = {1, {-7}}}}, 6},
        {"RankScores", {{.shape = {1, {99}}}, {.shape = {1, {99}}}}, 10},
        {"MergeRanks", {{DTF_INT64, .shape = {2, {9, 3}}}, {DTF_INT64, .shape = {2, {-7, 3}}}}, DTF_UNKNOWN},
        {"MergeRanks", {{DTF_INT64, .shape = {2, {4, 3}}}, {DTF_INT64, .shape = {2, {5, 3}}}}, 9},
        {"MergeRanks", {{DTF_INT64, .shape = {2, {9, 3}}}, {DTF_INT64, .shape = {2, {5, 3}}}}, 10},
    };
    for (size_t i = 0; i < DTF_COUNT(cases); i++) {
        dtf_spec out = {0};
        dtf_inference call = {&(dtf_ranks_params){10}, 2, cases[i].inputs, NULL, 1, &out, NULL};
        assert_null(dtf_op_find(cases[i].op)->infer(&call));
        assert_int_equal(out.shape.dims[0], cases[i].rows);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(millions_of_scores_are_within_the_promise),
        cmocka_unit_test(many_compressions_are_within_the_promise_in_proportion),
        cmocka_unit_test(one_compression_is_within_its_bound),
        cmocka_unit_test(any_negative_size_is_unknown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
