// Arithmetic on sizes that the data decides: what it simplifies, and that doing so changes no value.
#include "ops/size.h"

#include <math.h>

#include "ops/ops.h"
#include "support/scratch.h"

enum { NAME_COUNT = 3, TRIALS = 6 };

// x is a placeholder whose axes are the named sizes.
static dtf_builder builder, *const b = &builder;
static dtf_output x;
static const dtf_size *batch, *length, *width;

static int start(void **state) {
    (void)state;
    builder = (dtf_builder){.graph = dtf_graph_new(dtf_op_find)};
    b->graph->dim_names = (dtf_dim_names){NAME_COUNT, {NULL, "batch", "length", "width"}};
    x = dtf_build_from(b, "Placeholder", json_pack("{s:[iii], s:[iii]}", "shape", -1, -1, -1, "_names", 1, 2, 3), NULL,
                       0);
    batch = dtf_size_of(b, x, 0);
    length = dtf_size_of(b, x, 1);
    width = dtf_size_of(b, x, 2);
    return b->status != DTF_OK;
}

static int finish(void **state) {
    (void)state;
    dtf_graph_free(b->graph);
    return b->status != DTF_OK;
}

static const dtf_size *number(double value) {
    return dtf_size_number(b, value);
}

static const dtf_size *linear(const dtf_size *size, double factor, double offset) {
    return dtf_size_linear(b, size, factor, offset);
}

static dtf_spec spec_with(int64_t batch_size, int64_t length_size, int64_t width_size) {
    return (dtf_spec){.shape = {NAME_COUNT, {batch_size, length_size, width_size}}};
}

// The way that a size takes to a kernel.
static const dtf_size_expression *as_expression(const dtf_size *size) {
    DTF_AUTO_FREE dtf_outputs inputs = {0};
    json_auto_t *json = dtf_size_to_expression(b, size, &inputs, 0);
    assert_true(inputs.count == 0 || (inputs.count == 1 && dtf_outputs_are_equal(inputs.items[0], x)));
    const dtf_size_expression *expression;
    assert_succeeds(dtf_size_expression_parse(json, &b->graph->arena, &expression));
    return expression;
}

static double value_of(const dtf_size *size, dtf_spec spec) {
    return dtf_size_expression_value(as_expression(size), &(dtf_tensor){.spec = spec});
}

// --- Random sizes

// A size, and what plain arithmetic gives for it in each trial.
typedef struct {
    const dtf_size *size;
    double values[TRIALS];
} example;

typedef struct {
    uint64_t random;
    dtf_spec trials[TRIALS];
} generator;

enum { SUM, DIFFERENCE, PRODUCT, QUOTIENT, QUARTER, FLOOR, MIN, MAX, LESS, EQUAL, OPERATION_COUNT };

// clang-format off
static double plain(int operation, double left, double right) {
    switch (operation) {
    case SUM: return left + right;
    case DIFFERENCE: return left - right;
    case PRODUCT: return left * right;
    case QUOTIENT: return floor(left / right);
    case QUARTER: return left / 4;
    case FLOOR: return floor(left);
    case MIN: return left < right ? left : right;
    case MAX: return left < right ? right : left;
    case LESS: return left < right;
    default: return left == right;
    }
}

static const dtf_size *symbolic(int operation, const dtf_size *left, const dtf_size *right) {
    switch (operation) {
    case SUM: return dtf_size_sum(b, left, right);
    case DIFFERENCE: return dtf_size_difference(b, left, right);
    case PRODUCT: return dtf_size_product(b, left, right);
    case QUOTIENT: return dtf_size_quotient(b, left, right);
    case QUARTER: return dtf_size_ratio(b, left, number(4));
    case FLOOR: return dtf_size_floor(b, left);
    case MIN: return dtf_size_min(b, left, right);
    case MAX: return dtf_size_max(b, left, right);
    case LESS: return dtf_size_less(b, left, right);
    default: return dtf_size_equal(b, left, right);
    }
}
// clang-format on

static example random_leaf(generator *self) {
    int axis = (int)scratch_random(&self->random, NAME_COUNT + 2);
    double fixed = (double)scratch_random(&self->random, 10) - 3;
    example leaf = {.size = axis < NAME_COUNT ? dtf_size_of(b, x, axis) : number(fixed)};
    for (int i = 0; i < TRIALS; i++)
        leaf.values[i] = axis < NAME_COUNT ? (double)self->trials[i].shape.dims[axis] : fixed;
    return leaf;
}

// Small multiples of 1/64 keep all the arithmetic exact, in whatever order it is done.
static bool is_exact(double value) {
    return fabs(value) <= 1e4 && value * 64 == floor(value * 64);
}

// Operands are drawn from earlier results, so that like terms meet and cancel.
static void a_simplified_size_has_the_value_of_the_plain_arithmetic(void **state) {
    (void)state;
    enum { ROUNDS = 5000, LEAVES = 4, POOL = 14 };
    generator self = {.random = 1};
    int folded = 0;
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < TRIALS; i++) {
            self.trials[i] = spec_with(1, 1, 1);
            for (int axis = 0; axis < NAME_COUNT; axis++)
                self.trials[i].shape.dims[axis] += (int64_t)scratch_random(&self.random, 1 + (uint64_t)i * 4);
        }
        example pool[POOL];
        for (int count = 0; count < LEAVES; count++)
            pool[count] = random_leaf(&self);
        for (uint64_t count = LEAVES; count < POOL;) {
            const example *left = &pool[scratch_random(&self.random, count)],
                          *right = &pool[scratch_random(&self.random, count)];
            int operation = (int)scratch_random(&self.random, OPERATION_COUNT);
            example *made = &pool[count];
            bool exact = true;
            for (int i = 0; i < TRIALS; i++) {
                made->values[i] = plain(operation, left->values[i], right->values[i]);
                exact &= is_exact(made->values[i]);
            }
            if (!exact)
                continue;
            made->size = symbolic(operation, left->size, right->size);
            const dtf_size_expression *expression = as_expression(made->size);
            const dtf_size_expression *again = as_expression(dtf_size_from_expression(b, expression, &x));
            for (int i = 0; i < TRIALS; i++) {
                dtf_tensor input = {.spec = self.trials[i]};
                double found = dtf_size_expression_value(expression, &input);
                if (found != made->values[i] || dtf_size_expression_value(again, &input) != found ||
                    dtf_size_expression_estimate(expression, &input.spec).number != found)
                    fail_msg("round %d: operation %d on %g and %g gives %g", round, operation, left->values[i],
                             right->values[i], found);
            }
            double fixed;
            folded += dtf_size_is_number(made->size, &fixed) && !dtf_size_is_number(left->size, &fixed);
            count++;
        }
    }
    assert_true(folded > ROUNDS / 2);
}

// --- Identities

#define assert_number(size, expected) assert_true(dtf_size_is(size, expected))
#define assert_match(left, right) assert_true(dtf_sizes_match(left, right))

static void assert_open(const dtf_size *size) {
    assert_false(dtf_size_is_number(size, &(double){0}));
}

static void common_factors_cancel(void **state) {
    (void)state;
    const dtf_size *tokens = dtf_size_product(b, batch, length), *shorter = linear(length, 1, -1);
    assert_number(dtf_size_ratio(b, linear(tokens, 64, 0), linear(dtf_size_product(b, length, batch), 16, 0)), 4);
    assert_match(dtf_size_quotient(b, tokens, batch), length);
    assert_match(dtf_size_quotient(b, dtf_size_product(b, batch, shorter), shorter), batch);
    assert_number(dtf_size_difference(b, length, shorter), 1);
    assert_match(dtf_size_product(b, shorter, linear(length, 1, 1)),
                 linear(dtf_size_product(b, length, length), 1, -1));
    assert_false(dtf_sizes_match(length, width));
}

static void a_rounded_quotient_is_not_multiplied_out(void **state) {
    (void)state;
    const dtf_size *even = linear(dtf_size_quotient(b, length, number(2)), 2, 0);
    assert_false(dtf_sizes_match(even, length));
    assert_true(value_of(even, spec_with(1, 7, 1)) == 6);
    assert_match(linear(dtf_size_ratio(b, length, number(2)), 2, 0), length);
    // 49 times the double nearest to 1/49 is below 1.
    assert_true(value_of(dtf_size_quotient(b, length, number(49)), spec_with(1, 49, 1)) == 1);
    assert_number(dtf_size_quotient(b, number(-7), number(2)), -4);
}

static void comparisons_take_a_named_size_to_be_at_least_1(void **state) {
    (void)state;
    assert_number(dtf_size_less(b, number(0), length), 1);
    assert_number(dtf_size_less(b, length, number(1)), 0);
    assert_number(dtf_size_equal(b, length, number(-1)), 0);
    assert_number(dtf_size_equal(b, length, length), 1);
    assert_open(dtf_size_less(b, number(1), length));
    assert_open(dtf_size_equal(b, length, number(1)));
    assert_open(dtf_size_equal(b, length, width));
    assert_match(dtf_size_max(b, length, number(1)), length);
    assert_match(dtf_size_min(b, length, number(0x1p63)), length);
    const dtf_size *clipped = dtf_size_min(b, length, number(16));
    assert_open(clipped);
    assert_match(dtf_size_min(b, number(16), length), clipped);
    assert_match(dtf_size_min(b, clipped, length), clipped);
}

static void numbers_are_exact_and_round_as_float32_when_asked(void **state) {
    (void)state;
    assert_number(linear(number(0x1p53 - 2), 1, 1), 0x1p53 - 1);
    assert_true(value_of(linear(length, 1, 0x1p53 - 4), spec_with(1, 3, 1)) == 0x1p53 - 1);
    assert_number(dtf_size_float32(b, number(0.1)), (double)0.1F);
    const dtf_size *scaled = linear(length, (double)0.7F, 0);
    assert_true(value_of(dtf_size_floor(b, scaled), spec_with(1, 10, 1)) == 6);
    assert_true(value_of(dtf_size_floor(b, dtf_size_float32(b, scaled)), spec_with(1, 10, 1)) == 7);
}

static void a_tensor_has_the_sizes_of_the_placeholder_that_it_comes_from(void **state) {
    (void)state;
    dtf_output turned = dtf_build_move_axis(b, dtf_build(b, "Tanh", NULL, x), 1, 2), scalar = dtf_build_scalar(b, 1);
    dtf_sizes sizes = dtf_sizes_of(b, turned);
    assert_int_equal(sizes.rank, 3);
    assert_match(sizes.of[1], width);
    assert_true(value_of(dtf_sizes_span(b, &sizes, 0, 2), spec_with(2, 3, 5)) == 10);
    assert_number(dtf_sizes_span(b, &sizes, 1, 1), 1);
    assert_number(dtf_size_of(b, x, 3), 1);
    assert_number(dtf_size_of(b, (dtf_output){0}, 0), 1);
    assert_match(dtf_size_of_name(b, turned.node, 2), length);
    assert_null(dtf_size_of_name(b, scalar.node, 2));
}

static void a_node_that_would_change_nothing_is_not_made(void **state) {
    (void)state;
    dtf_sizes own = dtf_sizes_of(b, x), narrower = {2, {number(1), width}};
    const dtf_output results[] = {
        dtf_build_reshape(b, x, &own),
        dtf_build_broadcast(b, x, &narrower),
        dtf_build_slice(b, x, 1, number(0), length, 1),
        dtf_build_cast(b, x, DTF_FLOAT32),
        dtf_build_transpose(b, x, (const int[]){0, 1, 2}),
        dtf_build_move_axis(b, x, 1, 1),
    };
    for (size_t i = 0; i < DTF_COUNT(results); i++)
        assert_true(dtf_outputs_are_equal(results[i], x));
    assert_int_equal(b->graph->nodes.count, 1);

    dtf_sizes flat = {2, {dtf_sizes_span(b, &own, 0, 2), width}};
    assert_match(dtf_size_of(b, dtf_build_reshape(b, x, &flat), 0), flat.of[0]);
}

// --- Expressions

static dtf_status parse(const char *text, const dtf_size_expression **expression) {
    json_auto_t *json = json_loads(text, JSON_DECODE_ANY, NULL);
    assert_non_null(json);
    return dtf_size_expression_parse(json, &b->graph->arena, expression);
}

static dtf_status infer(const char *text, dtf_spec input, int64_t *dim) {
    const dtf_size_expression *expression;
    assert_succeeds(parse(text, &expression));
    return dtf_size_expression_infer(expression, &input, 1, dim);
}

static void what_is_no_expression_is_refused(void **state) {
    (void)state;
    static const char *const wrong[] = {
        "\"batch\"",        "[]",
        "[\"\", 1, 2]",     "[\"-\", 1, 2]",
        "[\"+\", 1]",       "[\"floor\", 1, 2]",
        "[\"+\", 1, []]",   "[\"size\", -1, 0]",
        "[\"size\", 0, 8]", "[\"size\", 0.5, 0]",
    };
    const dtf_size_expression *expression;
    for (size_t i = 0; i < DTF_COUNT(wrong); i++)
        assert_fails(parse(wrong[i], &expression), DTF_INVALID, "expected a size");

    json_auto_t *nested = json_integer(1);
    for (int depth = 0; depth < DTF_DEEPEST_SIZE; depth++)
        nested = json_pack("[s, o]", "floor", nested);
    assert_succeeds(dtf_size_expression_parse(nested, &b->graph->arena, &expression));
    nested = json_pack("[s, o]", "floor", nested);
    assert_fails(dtf_size_expression_parse(nested, &b->graph->arena, &expression), DTF_INVALID, "expected a size");
}

static void an_expression_infers_a_number_or_a_symbol(void **state) {
    (void)state;
    const char *doubled = "[\"*\", 2, [\"size\", 0, 1]]", *halved = "[\"/\", [\"size\", 0, 1], 2]";
    int64_t dim;
    assert_succeeds(infer(doubled, spec_with(2, 3, 5), &dim));
    assert_int_equal(dim, 6);
    assert_succeeds(infer(doubled, dtf_spec_of(x), &dim));
    assert_int_equal(dim, dtf_dim_product(2, dtf_dim_named(2)));
    assert_succeeds(infer(halved, dtf_spec_of(x), &dim));
    assert_false(dtf_dim_is_exact(dim));

    assert_fails(infer(halved, spec_with(2, 3, 5), &dim), DTF_INVALID, "1.5");
    assert_fails(infer("-1", spec_with(2, 3, 5), &dim), DTF_INVALID, "-1");
    assert_fails(infer("[\"/\", 1, 0]", spec_with(2, 3, 5), &dim), DTF_INVALID, "inf");
    assert_fails(infer("[\"size\", 0, 3]", spec_with(2, 3, 5), &dim), DTF_INVALID, "axis 3 of input 0");
    assert_fails(infer("[\"+\", 1, [\"size\", 1, 0]]", spec_with(2, 3, 5), &dim), DTF_INVALID, "axis 0 of input 1");

    const dtf_size_expression *expression = as_expression(dtf_size_min(b, batch, width));
    for (int axis = 0; axis < NAME_COUNT; axis++)
        assert_int_equal(dtf_size_expression_reads(expression, 0, axis), axis != 1);
}

#define SIZE_TEST(test) cmocka_unit_test_setup_teardown(test, start, finish)

int main(void) {
    const struct CMUnitTest tests[] = {
        SIZE_TEST(a_simplified_size_has_the_value_of_the_plain_arithmetic),
        SIZE_TEST(common_factors_cancel),
        SIZE_TEST(a_rounded_quotient_is_not_multiplied_out),
        SIZE_TEST(comparisons_take_a_named_size_to_be_at_least_1),
        SIZE_TEST(numbers_are_exact_and_round_as_float32_when_asked),
        SIZE_TEST(a_tensor_has_the_sizes_of_the_placeholder_that_it_comes_from),
        SIZE_TEST(a_node_that_would_change_nothing_is_not_made),
        SIZE_TEST(what_is_no_expression_is_refused),
        SIZE_TEST(an_expression_infers_a_number_or_a_symbol),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
