#include "support/op_case.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "ops/ops.h"
#include "ops/random.h"
#include "support/op_eval.h"
#include "transform/gradients.h"

#define DEFAULT_TOLERANCE 1e-5
#define DIFFERENCE_STEP 1e-6

// A small input's gradient is checked at every element, and a big one's at a few.
enum { TEAM_WIDTH = 3, SMALL_CASE_ELEMENTS = 4000, SMALL_CASE_PROBES = 200, BIG_CASE_PROBES = 4 };

typedef struct {
    bool unknown_batch, threads, misaligned;
    op_placement placement;
} variant;

// Each pair has one team, so on a device that computes on the host it must give the same bits.
static const variant variants[][2] = {
    {{.placement = OP_APART}, {.unknown_batch = true, .misaligned = true, .placement = OP_OVER_FIRST_INPUT}},
    {{.threads = true, .placement = OP_OVER_LAST_INPUT}, {.unknown_batch = true, .threads = true, .misaligned = true}},
};

typedef struct {
    op_array items[OP_CASE_ARRAYS];
} arrays;

// What a run gives, or must give. An array without values is not compared.
typedef struct {
    arrays outputs, gradients, changed_inputs;
} outcome;

typedef struct {
    const op_case *test;
    const dtf_op *op;
    const dtf_backend *backend;
    dtf_pool *pool;
    int input_count, output_count, visible_outputs;
    dtf_spec symbolic[OP_CASE_ARRAYS];
    bool wanted[OP_CASE_ARRAYS];
    arrays inputs, dy;
    outcome expected;
    dtf_graph *graph; // with known shapes, for the reference
    const dtf_node *node;
    const void *params;
} case_run;

static void free_arrays(arrays *list) {
    for (int i = 0; i < OP_CASE_ARRAYS; i++)
        free(list->items[i].values);
}

static void free_outcome(outcome *result) {
    free_arrays(&result->outputs);
    free_arrays(&result->gradients);
    free_arrays(&result->changed_inputs);
}

static op_array copy_array(const op_array *array) {
    op_array copy = op_array_new(&array->spec);
    memcpy(copy.values, array->values, (size_t)array->count * sizeof(double));
    return copy;
}

static dtf_node *build_op(const case_run *run, dtf_builder *builder, bool unknown_batch, dtf_output *inputs) {
    static const char *const names[OP_CASE_ARRAYS] = {"x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7"};
    for (int i = 0; i < run->input_count; i++)
        inputs[i] = op_build_input(builder, names[i], unknown_batch ? &run->symbolic[i] : &run->inputs.items[i].spec);
    return dtf_build_node(builder, (dtf_node_def){.name = "y",
                                                  .op = run->op,
                                                  .attrs = op_parse_attrs(run->test->attrs),
                                                  .inputs = inputs,
                                                  .input_count = run->input_count});
}

static arrays call_reference(const case_run *run, arrays *inputs) {
    arrays outputs = {0};
    for (int i = 0; i < run->output_count; i++)
        outputs.items[i] = op_array_new(&run->node->outputs[i]);
    run->test->reference(&(op_reference_call){run->op->name, run->params, run->input_count, run->output_count,
                                              inputs->items, outputs.items});
    for (int i = 0; i < run->output_count; i++)
        outputs.items[i].count = dtf_shape_count(&outputs.items[i].spec.shape);
    return outputs;
}

static double finite_difference(case_run *run, double *element) {
    double middle = *element, change = 0;
    *element = middle + DIFFERENCE_STEP;
    DTF_CLEANUP(free_arrays) arrays above = call_reference(run, &run->inputs);
    *element = middle - DIFFERENCE_STEP;
    DTF_CLEANUP(free_arrays) arrays below = call_reference(run, &run->inputs);
    *element = middle;
    for (int port = 0; port < run->output_count; port++)
        for (int64_t i = 0; i < run->dy.items[port].count; i++)
            change += run->dy.items[port].values[i] * (above.items[port].values[i] - below.items[port].values[i]);
    return change / (2 * DIFFERENCE_STEP);
}

static dtf_status check_close(const case_run *run, double found, double expected, double slack) {
    const op_case *test = run->test;
    double tolerance = slack * (test->tolerance > 0 ? test->tolerance : DEFAULT_TOLERANCE);
    if (found == expected || (!test->reference && isnan(found) && isnan(expected)) ||
        (isfinite(expected) && fabs(found - expected) <= tolerance * (1 + fabs(expected))))
        return DTF_OK;
    return dtf_fail(DTF_FAILED, "expected %.9g, found %.9g", expected, found);
}

enum { EXACT = 0, VALUE_SLACK = 1, GRADIENT_SLACK = 10 };

static dtf_status compare(const case_run *run, const char *what, const arrays *found, const arrays *expected,
                          double slack) {
    for (int port = 0; port < OP_CASE_ARRAYS; port++) {
        const op_array *a = &found->items[port], *b = &expected->items[port];
        if (!b->values)
            continue;
        if (!a->values || a->spec.dtype != b->spec.dtype || !dtf_shape_equal(&a->spec.shape, &b->spec.shape))
            return dtf_fail(DTF_FAILED, "%s %d: expected %s, found %s", what, port, dtf_spec_text(&b->spec).chars,
                            a->values ? dtf_spec_text(&a->spec).chars : "none");
        for (int64_t i = 0; i < b->count; i++)
            DTF_TRY_IN(check_close(run, a->values[i], b->values[i], b->spec.dtype == DTF_FLOAT32 ? slack : EXACT),
                       "%s %d, element %" PRId64, what, port, i);
    }
    return DTF_OK;
}

static dtf_status compare_outcomes(const case_run *run, const outcome *found, const outcome *expected, double slack) {
    DTF_TRY(compare(run, "output", &found->outputs, &expected->outputs, slack));
    DTF_TRY(compare(run, "input", &found->changed_inputs, &expected->changed_inputs, slack));
    return compare(run, "the gradient of input", &found->gradients, &expected->gradients, slack * GRADIENT_SLACK);
}

// Gradients that pass become the expected ones, so that all other variants are held to every element.
static dtf_status probe_gradients(case_run *run, const arrays *gradients) {
    int64_t elements = 0;
    for (int i = 0; i < OP_CASE_ARRAYS; i++)
        elements += run->inputs.items[i].count + run->dy.items[i].count;
    for (int input = 0; input < run->input_count; input++) {
        op_array *x = &run->inputs.items[input];
        const op_array *dx = &gradients->items[input];
        if (!run->wanted[input] || run->expected.gradients.items[input].values)
            continue;
        if (!dtf_shape_equal(&dx->spec.shape, &x->spec.shape))
            return dtf_fail(DTF_FAILED, "the gradient of input %d is %s", input, dtf_spec_text(&dx->spec).chars);
        int64_t probes = DTF_MIN(x->count, elements < SMALL_CASE_ELEMENTS ? SMALL_CASE_PROBES : BIG_CASE_PROBES);
        for (int64_t probe = 0; probe < probes; probe++) {
            int64_t i = probes == x->count ? probe : probe == 0 ? x->count - 1 : dtf_random_below(1, probe, x->count);
            DTF_TRY_IN(check_close(run, dx->values[i], finite_difference(run, &x->values[i]), GRADIENT_SLACK),
                       "the gradient of input %d, element %" PRId64, input, i);
        }
        run->expected.gradients.items[input] = copy_array(dx);
    }
    return DTF_OK;
}

// A composite's gradient is that of the sum of y times dy, through its parts.
static void differentiate_parts(const case_run *run, dtf_builder *builder, dtf_output y, dtf_output dy,
                                const dtf_output *inputs, dtf_output *dx) {
    dtf_node *sources[OP_CASE_ARRAYS];
    for (int i = 0; i < run->input_count; i++)
        sources[i] = inputs[i].node;
    dtf_output total = dtf_build(builder, "Sum", NULL, dtf_build(builder, "Mul", NULL, y, dy));
    DTF_CLEANUP(dtf_gradients_free) dtf_gradients gradients = {0};
    if (!builder->status)
        builder->status =
            dtf_differentiate(builder->graph, total, sources, run->input_count, DTF_GRADIENTS_ALL_DENSE, &gradients);
    for (int i = 0; !builder->status && i < run->input_count; i++)
        dx[i] = gradients.variables[i].dense;
}

static void build_gradients(const case_run *run, dtf_builder *builder, dtf_node *node, const dtf_output *inputs,
                            op_values *values, dtf_output *dx) {
    dtf_output dy[OP_CASE_ARRAYS] = {0};
    bool arrives = false;
    for (int port = 0; port < run->output_count; port++) {
        if (!run->dy.items[port].values)
            continue;
        dy[port] = op_build_input(builder, "dy", &node->outputs[port]);
        op_values_put(values, dy[port], op_array_to_tensor(&run->dy.items[port]));
        arrives = true;
    }
    if (arrives && run->op->compose)
        differentiate_parts(run, builder, (dtf_output){node, 0}, dy[0], inputs, dx);
    else if (arrives)
        run->op->gradient(&(dtf_gradient){builder, node, dy, run->wanted, dx});
}

static dtf_status run_variant(const case_run *run, const variant *how, dtf_graph *graph, outcome *found) {
    dtf_builder builder = {.graph = graph};
    dtf_output inputs[OP_CASE_ARRAYS];
    dtf_node *node = build_op(run, &builder, how->unknown_batch, inputs);
    if (!node)
        return builder.status;
    DTF_CLEANUP(op_values_free) op_values values = {0};
    dtf_output dx[OP_CASE_ARRAYS] = {0};
    for (int i = 0; i < run->input_count; i++)
        op_values_put(&values, inputs[i], op_array_to_tensor(&run->inputs.items[i]));
    build_gradients(run, &builder, node, inputs, &values, dx);
    DTF_TRY(builder.status);
    op_conditions conditions = {
        run->backend, {run->pool, how->threads ? TEAM_WIDTH : 1}, how->placement, how->misaligned, OP_CASE_STEP};
    DTF_TRY(op_evaluate(graph, &conditions, &values));

    for (int port = 0; port < (run->test->check_hidden ? run->output_count : run->visible_outputs); port++)
        found->outputs.items[port] = op_array_from_tensor(op_values_get(&values, (dtf_output){node, port}));
    for (int i = 0; i < run->input_count; i++) {
        if (run->op->flags & DTF_OP_MUTATES)
            found->changed_inputs.items[i] = op_array_from_tensor(op_values_get(&values, inputs[i]));
        if (run->wanted[i])
            found->gradients.items[i] = dx[i].node ? op_array_from_tensor(op_values_get(&values, dx[i]))
                                                   : op_array_new(&run->inputs.items[i].spec);
    }
    return DTF_OK;
}

static dtf_status expect_error(const op_case *test, dtf_status status) {
    if (!status)
        return dtf_fail(DTF_FAILED, "expected the error `%s`", test->error);
    if (!strstr(status->message, test->error))
        return dtf_context(status, "expected the error `%s`, found", test->error);
    dtf_status_free(status);
    return DTF_OK;
}

static dtf_status check_variant(case_run *run, const variant *how, outcome *found) {
    dtf_graph *graph = dtf_graph_new(dtf_op_find);
    dtf_status status = run_variant(run, how, graph, found);
    dtf_graph_free(graph);
    if (run->test->error)
        return expect_error(run->test, status);
    DTF_TRY(status);
    DTF_TRY(compare(run, "output", &found->outputs, &run->expected.outputs, VALUE_SLACK));
    DTF_TRY(probe_gradients(run, &found->gradients));
    return compare_outcomes(run, found, &run->expected, VALUE_SLACK);
}

static dtf_status check_pair(case_run *run, const variant pair[2]) {
    DTF_CLEANUP(free_outcome) outcome first = {0};
    DTF_CLEANUP(free_outcome) outcome second = {0};
    int threads = pair->threads ? TEAM_WIDTH : 1;
    // A message that shows a shape is written for the unknown batch.
    if (!run->test->error || !strchr(run->test->error, '?'))
        DTF_TRY_IN(check_variant(run, &pair[0], &first), "known batch, %d threads", threads);
    DTF_TRY_IN(check_variant(run, &pair[1], &second), "unknown batch, misaligned, %d threads", threads);
    if (run->backend->host_memory)
        DTF_TRY_IN(compare_outcomes(run, &second, &first, EXACT), "two runs on %d threads differ", threads);
    return DTF_OK;
}

static dtf_status parse_arrays(const char *const *texts, arrays *list, dtf_spec *symbolic) {
    for (int i = 0; i < OP_CASE_ARRAYS; i++)
        if (texts[i])
            DTF_TRY(op_array_parse(texts[i], (uint64_t)i, &list->items[i], &symbolic[i]));
    return DTF_OK;
}

static void choose_gradients(case_run *run) {
    const op_case *test = run->test;
    bool spelled = false, any_wanted = false;
    for (int i = 0; i < run->input_count; i++)
        spelled |= test->gradients[i] != NULL;
    for (int i = 0; (run->op->gradient || run->op->compose) && i < run->input_count; i++) {
        bool varies = run->inputs.items[i].spec.dtype == DTF_FLOAT32 && !(test->constant_inputs >> i & 1);
        run->wanted[i] = spelled ? test->gradients[i] != NULL : varies && test->reference;
        any_wanted |= run->wanted[i];
    }
    for (int port = 0; any_wanted && port < run->visible_outputs; port++) {
        if (run->node->outputs[port].dtype != DTF_FLOAT32 || test->unused_outputs >> port & 1)
            continue;
        run->dy.items[port] = op_array_new(&run->node->outputs[port]);
        op_array_randomize(&run->dy.items[port], OP_CASE_ARRAYS + (uint64_t)port, spelled ? 1 : -1, 1);
    }
}

static dtf_status work_out_expected(case_run *run) {
    const op_case *test = run->test;
    dtf_builder builder = {.graph = run->graph};
    run->node = build_op(run, &builder, false, (dtf_output[OP_CASE_ARRAYS]){0});
    if (!run->node)
        return builder.status;
    json_auto_t *attrs = op_parse_attrs(test->attrs);
    DTF_TRY(dtf_graph_params(run->graph, run->op, attrs, &run->params));
    run->output_count = run->node->output_count;
    run->visible_outputs = run->output_count - run->op->hidden_outputs;
    if (run->output_count > OP_CASE_ARRAYS || !(test->reference || test->outputs[0]))
        return dtf_fail(DTF_FAILED, "a case has at most %d outputs, and says what they are", OP_CASE_ARRAYS);
    choose_gradients(run);
    dtf_spec unused[OP_CASE_ARRAYS];
    DTF_TRY(parse_arrays(test->gradients, &run->expected.gradients, unused));
    if (!test->reference)
        return parse_arrays(test->outputs, &run->expected.outputs, unused);

    arrays *inputs = &run->inputs;
    if (run->op->flags & DTF_OP_MUTATES) {
        inputs = &run->expected.changed_inputs;
        for (int i = 0; i < run->input_count; i++)
            inputs->items[i] = copy_array(&run->inputs.items[i]);
    }
    run->expected.outputs = call_reference(run, inputs);
    for (int port = run->visible_outputs; !test->check_hidden && port < run->output_count; port++) {
        free(run->expected.outputs.items[port].values);
        run->expected.outputs.items[port].values = NULL;
    }
    return DTF_OK;
}

static dtf_status check_case(case_run *run) {
    if (!run->op)
        return dtf_fail(DTF_FAILED, "there is no such op");
    while (run->input_count < OP_CASE_ARRAYS && run->test->inputs[run->input_count])
        run->input_count++;
    DTF_TRY(parse_arrays(run->test->inputs, &run->inputs, run->symbolic));
    if (!run->test->error)
        DTF_TRY(work_out_expected(run));
    for (size_t i = 0; i < DTF_COUNT(variants); i++)
        DTF_TRY(check_pair(run, variants[i]));
    return DTF_OK;
}

dtf_status op_case_check(const dtf_backend *backend, const op_case *test) {
    case_run run = {test, dtf_op_find(test->op), backend, dtf_pool_new(TEAM_WIDTH),
                    .graph = dtf_graph_new(dtf_op_find)};
    dtf_status status = check_case(&run);
    dtf_pool_free(run.pool);
    dtf_graph_free(run.graph);
    free_arrays(&run.inputs);
    free_arrays(&run.dy);
    free_outcome(&run.expected);
    DTF_AUTO_FREE dtf_text inputs = {0};
    for (int i = 0; i < run.input_count; i++)
        dtf_text_printf(&inputs, "%s%s", i ? "; " : "", test->inputs[i]);
    return dtf_context(status, "%s%s(%s)", test->op, test->attrs ? test->attrs : "", dtf_text_get(&inputs));
}
