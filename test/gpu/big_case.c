#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "cpu/cpu.h"
#include "gpu/big_cases.h"
#include "ops/ops.h"
#include "support/op_array.h"

typedef struct {
    const big_case *test;
    dtf_graph *graph;
    dtf_node *node;
    op_values inputs;
} case_run;

static void make_distinct(op_array *ids, int64_t rows) {
    const int64_t prime = 1000003;
    for (int64_t i = 0; i < ids->count; i++)
        ids->values[i] = (double)(i * prime % rows);
}

static dtf_status build(case_run *run) {
    const big_case *test = run->test;
    int written = 0;
    while (written < BIG_CASE_ARRAYS && test->inputs[written])
        written++;
    int count = written + test->repeated * test->copies;
    DTF_AUTO_FREE dtf_output *inputs = DTF_NEW_ARRAY(dtf_output, count);
    dtf_builder builder = {.graph = run->graph};
    for (int i = 0; i < count; i++) {
        op_array array;
        dtf_spec unused;
        int text = i < written ? i : written - test->repeated + (i - written) % test->repeated;
        DTF_TRY(op_array_parse(test->inputs[text], (uint64_t)i, &array, &unused));
        if (test->distinct_ids && array.spec.dtype == DTF_INT64)
            make_distinct(&array, run->inputs.results.items[0].tensor.spec.shape.dims[0]);
        inputs[i] = op_build_input(&builder, "x", &array.spec);
        op_values_put(&run->inputs, inputs[i], op_array_to_tensor(&array));
        free(array.values);
    }
    run->node = dtf_build_node(&builder, (dtf_node_def){.name = "y",
                                                        .op = dtf_op_find(test->op),
                                                        .attrs = op_parse_attrs(test->attrs),
                                                        .inputs = inputs,
                                                        .input_count = count});
    return builder.status;
}

// The values are the inputs, as the op leaves them, and then the outputs.
static dtf_status evaluate(const case_run *run, const op_conditions *conditions, op_values *values) {
    DTF_EACH (input, &run->inputs.results) {
        dtf_tensor copy = input->tensor;
        size_t bytes = (size_t)dtf_spec_bytes(&copy.spec);
        copy.data = memcpy(dtf_calloc(bytes, 1), copy.data, bytes);
        op_values_put(values, input->output, copy);
    }
    return op_evaluate(run->graph, conditions, values);
}

static bool is_close(float found, float expected, double tolerance) {
    return (isnan(found) && isnan(expected)) || memcmp(&found, &expected, sizeof found) == 0 ||
           (tolerance > 0 && isfinite(expected) && fabsf(found - expected) <= tolerance * (1 + fabsf(expected)));
}

static dtf_status compare_tensors(const dtf_tensor *found, const dtf_tensor *expected, double tolerance) {
    if (!dtf_shape_equal(&found->spec.shape, &expected->spec.shape))
        return dtf_fail(DTF_FAILED, "expected %s, found %s", dtf_spec_text(&expected->spec).chars,
                        dtf_spec_text(&found->spec).chars);
    if (memcmp(found->data, expected->data, (size_t)dtf_spec_bytes(&found->spec)) == 0)
        return DTF_OK;
    if (found->spec.dtype != DTF_FLOAT32)
        return dtf_fail(DTF_FAILED, "the integers differ");
    const float *a = found->data, *b = expected->data;
    for (int64_t i = 0, count = dtf_shape_count(&found->spec.shape); i < count; i++)
        if (!is_close(a[i], b[i], tolerance))
            return dtf_fail(DTF_FAILED, "element %" PRId64 ": expected %.9g, found %.9g", i, b[i], a[i]);
    return DTF_OK;
}

static dtf_status compare(const op_values *found, const op_values *expected, double tolerance) {
    for (size_t i = 0; i < expected->results.count; i++)
        DTF_TRY_IN(compare_tensors(&found->results.items[i].tensor, &expected->results.items[i].tensor, tolerance),
                   "tensor %zu", i);
    return DTF_OK;
}

static dtf_status check_failure(const case_run *run, const op_conditions *cpu, const op_conditions *conditions) {
    DTF_CLEANUP(op_values_free) op_values values = {0}, cpu_values = {0};
    dtf_status expected = evaluate(run, cpu, &cpu_values), found = evaluate(run, conditions, &values), status = DTF_OK;
    if (!expected || !found || strcmp(expected->message, found->message) != 0)
        status = dtf_fail(DTF_FAILED, "expected the CPU's error `%s`, found `%s`", expected ? expected->message : "",
                          found ? found->message : "");
    dtf_status_free(expected);
    dtf_status_free(found);
    return status;
}

static dtf_status check(case_run *run, const op_conditions *conditions, int count, void (*prepare)(int index)) {
    DTF_TRY(build(run));
    const op_conditions cpu = {&dtf_cpu_backend, .team.width = 1, .step = conditions->step};
    DTF_CLEANUP(op_values_free) op_values expected = {0}, first = {0};
    if (!run->test->fails)
        DTF_TRY_IN(evaluate(run, &cpu, &expected), "on the CPU");
    for (int i = 0; i < count; i++) {
        DTF_CLEANUP(op_values_free) op_values later = {0};
        if (prepare)
            prepare(i);
        if (run->test->fails) {
            DTF_TRY(check_failure(run, &cpu, &conditions[i]));
            continue;
        }
        DTF_TRY_IN(evaluate(run, &conditions[i], i ? &later : &first), "run %d", i);
        DTF_TRY_IN(i ? compare(&later, &first, 0) : compare(&first, &expected, run->test->tolerance),
                   "run %d, against %s", i, i ? "run 0" : "the CPU");
    }
    return DTF_OK;
}

dtf_status big_case_check(const big_case *test, const op_conditions *conditions, int count,
                          void (*prepare)(int index)) {
    case_run run = {.test = test, .graph = dtf_graph_new(dtf_op_find)};
    dtf_status status = check(&run, conditions, count, prepare);
    op_values_free(&run.inputs);
    dtf_graph_free(run.graph);
    return dtf_context(status, "%s%s(%s...)", test->op, test->attrs ? test->attrs : "",
                       test->inputs[0] ? test->inputs[0] : "");
}
