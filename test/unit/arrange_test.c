// What importers build without an op: padding and ONNX's ways to resize. Each runs on numbers and on symbols.
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include "cpu/cpu.h"
#include "ops/arrange.h"
#include "ops/resize.h"
#include "support/op_array.h"
#include "support/op_eval.h"

#include <cmocka.h>

typedef struct {
    dtf_builder builder;
    op_values values;
    bool symbolic;
} bench;

static bench bench_new(bool symbolic) {
    return (bench){.builder.graph = dtf_graph_new(dtf_op_find), .symbolic = symbolic};
}

static void bench_free(bench *self) {
    dtf_status_free(self->builder.status);
    op_values_free(&self->values);
    dtf_graph_free(self->builder.graph);
}

static op_array parse(const char *text, dtf_spec *symbolic) {
    op_array array;
    assert_null(op_array_parse(text, 0, &array, symbolic));
    return array;
}

static dtf_output input(bench *self, const char *text) {
    dtf_spec symbolic;
    op_array array = parse(text, &symbolic);
    dtf_output x = op_build_input(&self->builder, "x", self->symbolic ? &symbolic : &array.spec);
    op_values_put(&self->values, x, op_array_to_tensor(&array));
    free(array.values);
    return x;
}

// From -9 to 9.
static const dtf_size *amount(bench *self, int number) {
    DTF_AUTO_FREE char *text = dtf_format("[?%d]", 10 + number);
    return dtf_size_linear(&self->builder, dtf_size_of(&self->builder, input(self, text), 0), 1, -10);
}

// `expected` is an array, or else part of an error's message.
static void check(bench *self, dtf_output y, const char *expected, size_t row) {
    dtf_builder *b = &self->builder;
    if (!b->status)
        b->status = op_evaluate(b->graph, &(op_conditions){&dtf_cpu_backend, .team.width = 1}, &self->values);
    if (b->status ? !strstr(b->status->message, expected) : *expected != '[')
        fail_msg("row %zu: expected `%s`, found `%s`", row, expected, b->status ? b->status->message : "no error");
    if (b->status)
        return;
    op_array found = op_array_from_tensor(op_values_get(&self->values, y)), right = parse(expected, &(dtf_spec){0});
    assert_string_equal(dtf_spec_text(&found.spec).chars, dtf_spec_text(&right.spec).chars);
    for (int64_t i = 0; i < right.count; i++)
        if (!(fabs(found.values[i] - right.values[i]) < 1e-4))
            fail_msg("row %zu, element %d: expected %g, found %g", row, (int)i, right.values[i], found.values[i]);
    free(found.values);
    free(right.values);
}

static int count_nodes(const bench *self, const char *op) {
    int count = 0;
    DTF_EACH (node, &self->builder.graph->nodes)
        count += dtf_node_is(*node, op);
    return count;
}

static void pads_and_crops(void **state) {
    (void)state;
    static const struct {
        dtf_pad_mode mode;
        int before, after;
        const char *value, *expected;
    } rows[] = {
        {DTF_PAD_CONSTANT, 1, 2, NULL, "[1, 7] = 0, 1, 2, 3, 4, 0, 0"},
        {DTF_PAD_CONSTANT, 2, -1, "[] = 9", "[1, 5] = 9, 9, 1, 2, 3"},
        {DTF_PAD_CONSTANT, -5, 3, "[] = 9", "[1, 2] = 9, 9"},
        {DTF_PAD_CONSTANT, -1, -3, NULL, "[1, 0]"},
        {DTF_PAD_CONSTANT, 1, 1, "int32 [] = 9", "expected to pad with a scalar of float32"},
        {DTF_PAD_EDGE, 2, 1, NULL, "[1, 7] = 1, 1, 1, 2, 3, 4, 4"},
        {DTF_PAD_EDGE, 1, -2, NULL, "[1, 3] = 1, 1, 2"},
        {DTF_PAD_REFLECT, 3, 1, NULL, "[1, 8] = 4, 3, 2, 1, 2, 3, 4, 3"},
        {DTF_PAD_REFLECT, -1, 5, NULL, "[1, 8] = 2, 3, 4, 3, 2, 3, 4, 3"},
        {DTF_PAD_REFLECT, 2, -3, NULL, "[1, 3] = 1, 1, 1"},
        {DTF_PAD_WRAP, 1, 2, NULL, "[1, 7] = 4, 1, 2, 3, 4, 1, 2"},
        {DTF_PAD_WRAP, 4, -1, NULL, "[1, 7] = 3, 1, 2, 3, 1, 2, 3"},
    };
    enum { NUMBERS, SYMBOLIC_AXIS, SYMBOLIC_AMOUNTS };
    for (size_t i = 0; i < DTF_COUNT(rows); i++) {
        for (int how = NUMBERS; how <= SYMBOLIC_AMOUNTS; how++) {
            DTF_CLEANUP(bench_free) bench self = bench_new(how != NUMBERS);
            dtf_output x = input(&self, "[?1, ?4] = 1, 2, 3, 4");
            dtf_output value = rows[i].value ? input(&self, rows[i].value) : (dtf_output){0};
            self.symbolic = how == SYMBOLIC_AMOUNTS;
            const dtf_size *before = amount(&self, rows[i].before), *after = amount(&self, rows[i].after);
            check(&self, dtf_build_pad(&self.builder, x, 1, before, after, rows[i].mode, value), rows[i].expected, i);
        }
    }
}

static void nothing_is_copied_from_what_was_cropped(void **state) {
    (void)state;
    for (dtf_pad_mode mode = DTF_PAD_REFLECT; mode <= DTF_PAD_WRAP; mode++) {
        for (int symbolic = 0; symbolic < 2; symbolic++) {
            DTF_CLEANUP(bench_free) bench self = bench_new(symbolic);
            dtf_output x = input(&self, "[?4]");
            dtf_output y =
                dtf_build_pad(&self.builder, x, 0, amount(&self, 2), amount(&self, -4), mode, (dtf_output){0});
            check(&self, y, symbolic ? "out of range" : "too few cells to pad by 2 and -4", mode);
        }
    }
}

// On a ramp, a linear result is the position itself.
static void resizes_by_each_rule(void **state) {
    (void)state;
    static const struct {
        dtf_resize_options options;
        int size;
        double scale;
        const char *expected;
    } rows[] = {
        {{DTF_RESIZE_LINEAR, .coordinates = DTF_HALF_PIXEL}, 2, 0, "[1, 2] = 0.5, 2.5"},
        {{DTF_RESIZE_LINEAR, .coordinates = DTF_HALF_PIXEL}, 2, 0.625, "[1, 2] = 0.3, 1.9"},
        {{DTF_RESIZE_LINEAR, .coordinates = DTF_HALF_PIXEL}, 1, 0, "[1, 1] = 1.5"},
        {{DTF_RESIZE_LINEAR, .coordinates = DTF_PYTORCH_HALF_PIXEL}, 1, 0, "[1, 1] = 0"},
        {{DTF_RESIZE_LINEAR, .coordinates = DTF_PYTORCH_HALF_PIXEL}, 2, 0, "[1, 2] = 0.5, 2.5"},
        {{DTF_RESIZE_LINEAR, .coordinates = DTF_HALF_PIXEL_SYMMETRIC}, 2, 0.625, "[1, 2] = 0.7, 2.3"},
        {{DTF_RESIZE_LINEAR, .coordinates = DTF_ALIGN_CORNERS}, 2, 0.625, "[1, 2] = 0, 3"},
        {{DTF_RESIZE_LINEAR, .coordinates = DTF_ASYMMETRIC}, 5, 0, "[1, 5] = 0, 0.8, 1.6, 2.4, 3"},
        {{DTF_RESIZE_LINEAR, .coordinates = DTF_TF_HALF_PIXEL}, 2, 0, "[1, 2] = 1, 3"},
        {{DTF_RESIZE_LINEAR, .coordinates = DTF_TF_HALF_PIXEL}, 4, 0, "[1, 4] = 0, 1, 2, 3"},
        {{DTF_RESIZE_NEAREST, DTF_HALF_PIXEL, .rounding = DTF_ROUND_HALF_DOWN}, 2, 0, "[1, 2] = 0, 2"},
        {{DTF_RESIZE_NEAREST, DTF_HALF_PIXEL, .rounding = DTF_ROUND_HALF_UP}, 2, 0, "[1, 2] = 1, 3"},
        {{DTF_RESIZE_NEAREST, DTF_HALF_PIXEL, .rounding = DTF_ROUND_HALF_UP}, 8, 0, "[1, 8] = 0, 0, 1, 1, 2, 2, 3, 3"},
        {{DTF_RESIZE_NEAREST, DTF_HALF_PIXEL, .rounding = DTF_ROUND_DOWN}, 8, 2, "[1, 8] = 0, 0, 0, 1, 1, 2, 2, 3"},
        {{DTF_RESIZE_NEAREST, DTF_ASYMMETRIC, .rounding = DTF_ROUND_UP}, 8, 2, "[1, 8] = 0, 1, 1, 2, 2, 3, 3, 3"},
        // Half way between cells, the taps weigh -1/16, 9/16, 9/16 and -1/16.
        {{DTF_RESIZE_CUBIC, .cubic_coefficient = -0.5}, 2, 0, "[1, 2] = 0.4375, 2.5625"},
        {{DTF_RESIZE_CUBIC, .cubic_coefficient = -0.5, .exclude_outside = true}, 2, 0, "[1, 2] = 0.41176, 2.58824"},
        {{.method = DTF_RESIZE_LINEAR}, 2, -1, "expected a scale from 2^-24 to 2^24, found -1"},
    };
    for (size_t i = 0; i < DTF_COUNT(rows); i++) {
        for (int symbolic = 0; symbolic < 2; symbolic++) {
            DTF_CLEANUP(bench_free) bench self = bench_new(symbolic);
            dtf_output x = input(&self, "[?1, ?4] = 0, 1, 2, 3");
            const dtf_size *size = amount(&self, rows[i].size);
            check(&self, dtf_build_resize(&self.builder, x, 1, size, rows[i].scale, &rows[i].options), rows[i].expected,
                  i);
        }
    }
}

static void a_whole_factor_is_one_broadcast(void **state) {
    (void)state;
    DTF_CLEANUP(bench_free) bench self = bench_new(true);
    dtf_builder *b = &self.builder;
    dtf_output x = input(&self, "[?1, ?2] = 5, 6");
    const dtf_size *size = dtf_size_linear(b, dtf_size_of(b, x, 1), 3, 0);
    check(&self, dtf_build_resize(b, x, 1, size, 0, &(dtf_resize_options){0}), "[1, 6] = 5, 5, 5, 6, 6, 6", 0);
    assert_int_equal(count_nodes(&self, "Broadcast"), 1);
    assert_int_equal(b->graph->nodes.count, 2 + count_nodes(&self, "Reshape"));
}

int main(void) {
    dtf_cpu_prepare_environment();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pads_and_crops),
        cmocka_unit_test(nothing_is_copied_from_what_was_cropped),
        cmocka_unit_test(resizes_by_each_rule),
        cmocka_unit_test(a_whole_factor_is_one_broadcast),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
