// The random ops draw evenly, and draw the same for an example whichever slice it is in.
#include "ops/random.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>

#include "cpu/cpu.h"
#include "support/op_array.h"
#include "support/op_eval.h"

#include <cmocka.h>

enum { BATCH = 4000, SIDE = 3, PIXELS = SIDE * SIDE };

typedef struct {
    const char *op, *attrs, *name;
    int64_t seed, step;
} drawing;

// Examples [first, first + count) of a batch in which each image holds 1 to 9.
static op_array draw(drawing how, int64_t first, int64_t count) {
    op_array images = op_array_new(&(dtf_spec){.shape = {4, {count, SIDE, SIDE, 1}}});
    for (int64_t i = 0; i < images.count; i++)
        images.values[i] = (double)(i % PIXELS + 1);
    json_t *attrs = json_object();
    if (!dtf_op_find(how.op)->compose)
        json_object_update_new(attrs, json_pack("{s:b, s:I, s:I, s:I}", "_training", true, "_key",
                                                (json_int_t)dtf_random_key(how.seed, how.name), "_first",
                                                (json_int_t)first, "_total", (json_int_t)(count == BATCH ? 0 : BATCH)));
    json_object_update_new(attrs, op_parse_attrs(how.attrs));
    dtf_builder builder = {.graph = dtf_graph_new(dtf_op_find)};
    dtf_output x = op_build_input(&builder, "x", &images.spec), y = dtf_build(&builder, how.op, attrs, x);
    assert_null(builder.status);
    op_values values = {0};
    op_values_put(&values, x, op_array_to_tensor(&images));
    assert_null(op_evaluate(builder.graph, &(op_conditions){&dtf_cpu_backend, .step = how.step}, &values));
    op_array result = op_array_from_tensor(op_values_get(&values, y));
    op_values_free(&values);
    dtf_graph_free(builder.graph);
    free(images.values);
    return result;
}

static const drawing dropout = {"Dropout", "{'rate': 0.25}", "a", 0, 1};
static const drawing crop = {"RandomCrop", "{'size': [1, 1]}", "a", 0, 1};
static const drawing flip = {"RandomFlip", "{}", "a", 0, 1};
static const drawing uniform = {"RandomUniform", "{}", "a", 0, 1};
static const drawing normal = {"RandomNormal", "{}", "a", 0, 1};

static void slices_agree_with_the_whole_batch(void **state) {
    (void)state;
    const drawing all[] = {dropout, crop, flip, uniform};
    for (size_t i = 0; i < DTF_COUNT(all); i++) {
        op_array whole = draw(all[i], 0, BATCH);
        for (int64_t first = 0, length = 1; first < BATCH; first += length, length *= 3) {
            op_array slice = draw(all[i], first, DTF_MIN(length, BATCH - first));
            assert_memory_equal(slice.values, whole.values + whole.count / BATCH * first,
                                (size_t)slice.count * sizeof(double));
            free(slice.values);
        }
        free(whole.values);
    }
}

// To four standard deviations.
static void assert_chance(int64_t hits, int64_t tries, double chance) {
    assert_true(fabs((double)hits - (double)tries * chance) < 4 * sqrt((double)tries * chance * (1 - chance)));
}

static int64_t occurrences(const op_array *array, int64_t stride, double value) {
    int64_t hits = 0;
    for (int64_t i = 0; i < array->count; i += stride)
        hits += array->values[i] == value;
    return hits;
}

static void draws_are_even(void **state) {
    (void)state;
    op_array thinned = draw(dropout, 0, BATCH), cropped = draw(crop, 0, BATCH), flipped = draw(flip, 0, BATCH);
    assert_chance(occurrences(&thinned, 1, 0), thinned.count, 0.25);
    for (int pixel = 1; pixel <= PIXELS; pixel++)
        assert_chance(occurrences(&cropped, 1, pixel), BATCH, 1. / PIXELS);
    assert_chance(occurrences(&flipped, PIXELS, SIDE), BATCH, 0.5);
    free(thinned.values);
    free(cropped.values);
    free(flipped.values);
}

static int64_t count_below(const op_array *array, double limit) {
    int64_t hits = 0;
    for (int64_t i = 0; i < array->count; i++)
        hits += array->values[i] < limit;
    return hits;
}

static void numbers_follow_their_distributions(void **state) {
    (void)state;
    op_array even = draw(uniform, 0, BATCH), bell = draw(normal, 0, BATCH);
    assert_int_equal(count_below(&even, 0), 0);
    assert_int_equal(count_below(&even, 1), even.count);
    for (int tenths = 1; tenths < 10; tenths++)
        assert_chance(count_below(&even, tenths / 10.), even.count, tenths / 10.);
    for (int halves = -6; halves <= 6; halves++)
        assert_chance(count_below(&bell, halves / 2.), bell.count, erfc(-halves / 2. / M_SQRT2) / 2);
    free(even.values);
    free(bell.values);
}

static void steps_seeds_and_nodes_are_independent(void **state) {
    (void)state;
    drawing others[] = {dropout, dropout, dropout};
    others[0].step++;
    others[1].seed++;
    others[2].name = "b";
    op_array base = draw(dropout, 0, BATCH);
    for (size_t i = 0; i < DTF_COUNT(others); i++) {
        op_array other = draw(others[i], 0, BATCH);
        // A stream that was merely shifted by one would show at a lag.
        for (int lag = -1; lag <= 1; lag++) {
            int64_t both_dropped = 0;
            for (int64_t at = 1; at + 1 < base.count; at++)
                both_dropped += base.values[at] == 0 && other.values[at + lag] == 0;
            assert_chance(both_dropped, base.count - 2, 0.25 * 0.25);
        }
        free(other.values);
    }
    free(base.values);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(slices_agree_with_the_whole_batch),
        cmocka_unit_test(draws_are_even),
        cmocka_unit_test(numbers_follow_their_distributions),
        cmocka_unit_test(steps_seeds_and_nodes_are_independent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
