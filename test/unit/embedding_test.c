// A table in parts gives the same rows and the same gradient as the whole of it, to the bit.
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include "cpu/cpu.h"
#include "support/op_array.h"
#include "support/op_eval.h"

#include <cmocka.h>

enum { ROWS = 5003, WIDTH = 5, BATCH = 700, FEATURES = 6, MOST_PARTS = 300 };

typedef struct {
    dtf_builder builder;
    op_values values;
} harness;

static dtf_output give(harness *h, dtf_spec spec, const void *data) {
    size_t bytes = (size_t)dtf_spec_bytes(&spec);
    dtf_output input = op_build_input(&h->builder, "x", &spec);
    op_values_put(&h->values, input, (dtf_tensor){spec, .data = memcpy(dtf_calloc(bytes, 1), data, bytes)});
    return input;
}

// The graph does not know its first dimension.
static dtf_output give_random(harness *h, dtf_spec spec, double high) {
    op_array array = op_array_new(&spec);
    op_array_randomize(&array, h->values.results.count, 0, high);
    spec.shape.dims[0] = DTF_UNKNOWN;
    dtf_output input = op_build_input(&h->builder, "x", &spec);
    op_values_put(&h->values, input, op_array_to_tensor(&array));
    free(array.values);
    return input;
}

static void check_parts(int parts, dtf_team team) {
    harness h = {.builder.graph = dtf_graph_new(dtf_op_find)};
    dtf_builder *b = &h.builder;
    dtf_output table = give_random(&h, (dtf_spec){.shape = {2, {ROWS, WIDTH}}}, 1);
    dtf_output ids = give_random(&h, (dtf_spec){DTF_INT64, .shape = {2, {BATCH, FEATURES}}}, ROWS - 1);
    dtf_output dy = give_random(&h, (dtf_spec){.shape = {3, {BATCH, FEATURES, WIDTH}}}, 1);
    dtf_output plain = dtf_build(b, "EmbeddingLookup", NULL, table, ids);
    dtf_output dense = dtf_build(b, "EmbeddingLookupGrad", NULL, table, ids, dy);

    int64_t starts[MOST_PARTS + 1] = {0};
    json_t *row_counts = json_array();
    for (int part = 0; part < parts; part++) {
        starts[part + 1] = starts[part] + ROWS / parts + (part < ROWS % parts);
        json_array_append_new(row_counts, json_integer(starts[part + 1] - starts[part]));
    }
    dtf_output positions = dtf_build(b, "ShardIds", json_pack("{s:o}", "row_counts", row_counts), ids);
    dtf_output to_stitch[1 + MOST_PARTS] = {positions}, to_unstitch[2 + MOST_PARTS] = {positions, dy},
                             merged[MOST_PARTS];
    for (int part = 0; part < parts; part++) {
        const float *rows = (const float *)op_values_get(&h.values, table)->data + starts[part] * WIDTH;
        dtf_output piece = give(&h, (dtf_spec){.shape = {2, {starts[part + 1] - starts[part], WIDTH}}}, rows);
        to_unstitch[2 + part] = dtf_port(positions, 1 + part);
        to_stitch[1 + part] = dtf_build(b, "EmbeddingLookup", NULL, piece, to_unstitch[2 + part]);
    }
    dtf_output stitched = dtf_build_from(b, "StitchRows", NULL, to_stitch, 1 + parts);
    dtf_output sparse = dtf_build_from(b, "UnstitchRows", NULL, to_unstitch, 2 + parts);
    // Two replicas with one batch double the gradient.
    for (int part = 0; part < parts; part++) {
        dtf_output own_ids = to_unstitch[2 + part], rows = dtf_port(sparse, part);
        json_t *attrs = json_pack("{s:I}", "rows", (json_int_t)(starts[part + 1] - starts[part]));
        merged[part] = dtf_build(b, "MergeRows", attrs, own_ids, rows, own_ids, rows);
    }
    dtf_status status =
        b->status ? b->status : op_evaluate(b->graph, &(op_conditions){&dtf_cpu_backend, .team = team}, &h.values);
    if (status)
        fail_msg("%s", status->message);

    assert_memory_equal(op_values_get(&h.values, stitched)->data, op_values_get(&h.values, plain)->data,
                        sizeof(float[BATCH][FEATURES][WIDTH]));
    DTF_AUTO_FREE float *gathered = DTF_NEW_ARRAY(float, ROWS *WIDTH);
    for (int part = 0; part < parts; part++) {
        const dtf_tensor *own_ids = op_values_get(&h.values, merged[part]);
        const float *rows = op_values_get(&h.values, dtf_port(merged[part], 1))->data;
        for (int64_t i = 0; i < own_ids->spec.shape.dims[0] * WIDTH; i++)
            gathered[(starts[part] + ((const int64_t *)own_ids->data)[i / WIDTH]) * WIDTH + i % WIDTH] = rows[i] / 2;
    }
    assert_memory_equal(gathered, op_values_get(&h.values, dense)->data, sizeof(float[ROWS][WIDTH]));
    op_values_free(&h.values);
    dtf_graph_free(b->graph);
}

static void parts_change_no_result(void **state) {
    (void)state;
    static const int parts[] = {1, 2, 7, MOST_PARTS};
    dtf_pool *pool = dtf_pool_new(3);
    for (size_t i = 0; i < DTF_COUNT(parts); i++)
        check_parts(parts[i], (dtf_team){pool, 3});
    dtf_pool_free(pool);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(parts_change_no_result)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
