// Runs dtf's own GPU kernels on the host, over the grids that a GPU would get.
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include "cpu/cpu.h"
#include "cuda/launch.h"
#include "gpu/big_cases.h"
#include "gpu/host.h"
#include "ops/apply.h"
#include "ops/ops.h"
#include "support/op_case.h"

#include <cmocka.h>

// These have their kernels beside the calls of cuBLAS and cuDNN, and are tested with them.
static bool is_library_op(const char *op) {
    static const char *const prefixes[] = {"MatMul", "Conv2D", "MaxPool", "AvgPool", "BatchNorm", "LSTM", "GRU", "RNN"};
    for (size_t i = 0; i < DTF_COUNT(prefixes); i++)
        if (strncmp(op, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

// So are the composites that are made of them.
static bool needs_a_library(const char *op) {
    return is_library_op(op) || !strcmp(op, "Einsum") || !strcmp(op, "Conv1D") || !strcmp(op, "LocalResponseNorm");
}

static int count_failure(dtf_status status) {
    int failures = status != DTF_OK;
    if (status)
        print_error("%s\n", status->message);
    dtf_status_free(status);
    return failures;
}

static int reset_controls(void **state) {
    (void)state;
    host_gpu = (host_gpu_controls){0};
    return 0;
}

// A sanitizer makes the walk four times slower, and the big cases take it through every kernel.
static void skip_under_a_sanitizer(void) {
    if (getenv("DTF_SANITIZER"))
        skip();
}

static void every_op_of_the_cpu_has_a_kernel(void **state) {
    (void)state;
    int wrong = 0;
    const dtf_op *op;
    for (size_t i = 0; (op = dtf_op_at(i)); i++) {
        const dtf_kernel *kernel = dtf_gpu_find_own_kernel(op->name);
        bool wanted = dtf_cpu_backend.find_kernel(op->name) && !(op->flags & DTF_OP_HOST) && !is_library_op(op->name);
        if (wanted != (kernel != NULL))
            wrong += count_failure(dtf_invalid("%s has %s GPU kernel", op->name, kernel ? "a needless" : "no"));
        else if (kernel && (kernel->settle != NULL) != ((op->flags & DTF_OP_SHRINKS) != 0))
            wrong += count_failure(dtf_invalid("%s must settle just if it shrinks", op->name));
    }
    assert_int_equal(wrong, 0);
}

static void the_table_of_cases_passes(void **state) {
    (void)state;
    skip_under_a_sanitizer();
    int failures = 0, cases = 0;
    for (const op_case *const *table = op_case_tables; *table; table++) {
        for (const op_case *test = *table; test->op; test++) {
            if (needs_a_library(test->op) ||
                (dtf_cpu_backend.find_kernel(test->op) && !dtf_gpu_find_own_kernel(test->op)))
                continue;
            host_gpu.order = (gpu_order)(cases++ % (GPU_SHUFFLED + 1));
            failures += count_failure(op_case_check(&host_gpu_backend, test));
        }
    }
    print_message("%d cases\n", cases);
    assert_int_equal(failures, 0);
}

static void choose_order(int index) {
    host_gpu.order = (gpu_order)index;
    host_gpu.most_blocks = host_gpu.order == GPU_SHUFFLED ? 3 : 0;
}

static void big_cases_match_the_cpu_in_any_order(void **state) {
    (void)state;
    const op_conditions conditions[] = {
        [GPU_FORWARD] = {&host_gpu_backend, .step = OP_CASE_STEP},
        [GPU_BACKWARD] = {&host_gpu_backend, .placement = OP_OVER_FIRST_INPUT, .step = OP_CASE_STEP},
        [GPU_SHUFFLED] = {&host_gpu_backend, .placement = OP_OVER_LAST_INPUT, .misaligned = true, .step = OP_CASE_STEP},
    };
    int failures = 0;
    for (const big_case *test = big_cases; test->op; test++)
        failures += count_failure(big_case_check(test, conditions, DTF_COUNT(conditions), choose_order));
    assert_int_equal(failures, 0);
}

enum { MERGED_ROWS = 1500, MERGED_WIDTH = 3 };

static dtf_output give_rows(dtf_builder *builder, op_values *values, const op_array *whole, int64_t first,
                            int64_t end) {
    op_array part = {whole->spec, .values = whole->values + first * (whole->count / MERGED_ROWS)};
    part.spec.shape.dims[0] = end - first;
    part.count = dtf_shape_count(&part.spec.shape);
    dtf_output input = op_build_input(builder, "x", &part.spec);
    op_values_put(values, input, op_array_to_tensor(&part));
    return input;
}

static void check_groupings(const dtf_backend *backend, const op_array *ids, const op_array *rows) {
    static const int64_t lengths[] = {MERGED_ROWS, 1499, 700, 64, 7};
    dtf_builder builder = {.graph = dtf_graph_new(dtf_op_find)};
    DTF_CLEANUP(op_values_free) op_values values = {0};
    dtf_output merged[DTF_COUNT(lengths)], pairs[MERGED_ROWS];
    for (size_t i = 0; i < DTF_COUNT(lengths); i++) {
        int count = 0;
        for (int64_t first = 0; first < MERGED_ROWS; first += lengths[i]) {
            pairs[count++] = give_rows(&builder, &values, ids, first, DTF_MIN(first + lengths[i], MERGED_ROWS));
            pairs[count++] = give_rows(&builder, &values, rows, first, DTF_MIN(first + lengths[i], MERGED_ROWS));
        }
        merged[i] = dtf_build_from(&builder, "MergeRows", op_parse_attrs("{'rows': 1000}"), pairs, count);
    }
    assert_int_equal(count_failure(builder.status), 0);
    assert_int_equal(count_failure(op_evaluate(builder.graph, &(op_conditions){backend, .team.width = 1}, &values)), 0);
    for (size_t i = 1; i < DTF_COUNT(lengths); i++) {
        for (int port = 0; port < 2; port++) {
            const dtf_tensor *whole = op_values_get(&values, dtf_port(merged[0], port));
            const dtf_tensor *grouped = op_values_get(&values, dtf_port(merged[i], port));
            assert_true(dtf_shape_equal(&grouped->spec.shape, &whole->spec.shape));
            assert_memory_equal(grouped->data, whole->data, (size_t)dtf_spec_bytes(&whole->spec));
        }
    }
    dtf_graph_free(builder.graph);
}

// Few ids give runs that a GPU sums in pieces, and many give short ones.
static void merged_rows_do_not_depend_on_their_grouping(void **state) {
    (void)state;
    op_array ids = op_array_new(&(dtf_spec){DTF_INT64, .shape = {1, {MERGED_ROWS}}});
    op_array rows = op_array_new(&(dtf_spec){DTF_FLOAT32, .shape = {2, {MERGED_ROWS, MERGED_WIDTH}}});
    op_array_randomize(&rows, 1, -1e3, 1e3);
    for (int highest = 2; highest <= 200; highest *= 10) {
        op_array_randomize(&ids, 2, 0, highest);
        check_groupings(&dtf_cpu_backend, &ids, &rows);
        check_groupings(&host_gpu_backend, &ids, &rows);
    }
    free(ids.values);
    free(rows.values);
}

// One node, on tensors that start as zeros and that the test reads and writes in place.
enum { MOST_TENSORS = 8 };

typedef struct {
    dtf_graph *graph;
    const dtf_kernel *kernel;
    dtf_tensor tensors[MOST_TENSORS]; // the inputs, then the outputs
    dtf_call call;
} bench;

#define SPEC(type, ...) ((dtf_spec){type, .shape = {sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), {__VA_ARGS__}}})
#define OPEN_BENCH(b, op, attrs, ...) \
    open_bench(b, op, attrs, (dtf_spec[]){__VA_ARGS__}, DTF_COUNT(((dtf_spec[]){__VA_ARGS__})))

static void open_bench(bench *b, const char *op, const char *attrs, const dtf_spec *specs, int count) {
    *b = (bench){.graph = dtf_graph_new(dtf_op_find), .kernel = dtf_gpu_find_own_kernel(op)};
    dtf_builder builder = {.graph = b->graph};
    dtf_output inputs[MOST_TENSORS];
    for (int i = 0; i < count; i++)
        inputs[i] = op_build_input(&builder, "x", &specs[i]);
    const dtf_node *node = dtf_build_node(&builder, (dtf_node_def){.name = "y",
                                                                   .op = dtf_op_find(op),
                                                                   .attrs = op_parse_attrs(attrs),
                                                                   .inputs = inputs,
                                                                   .input_count = count});
    assert_int_equal(count_failure(builder.status), 0);
    b->call = (dtf_call){node->params, count, node->output_count, b->tensors, b->tensors + count, .step = 1};
    assert_null(host_gpu_backend.open(0, &b->call.device));
    for (int i = 0; i < count + node->output_count; i++) {
        dtf_tensor *tensor = &b->tensors[i];
        tensor->spec = i < count ? specs[i] : node->outputs[i - count];
        size_t bytes = (size_t)dtf_spec_bytes(&tensor->spec);
        assert_int_equal(count_failure(host_gpu_backend.alloc(b->call.device, bytes, &tensor->data)), 0);
        if (bytes && *(char *)tensor->data)
            memset(tensor->data, 0, bytes);
    }
}

static void close_bench(bench *b) {
    b->kernel->release(b->call.state);
    for (int i = 0; i < b->call.input_count + b->call.output_count; i++)
        host_gpu_backend.free(b->call.device, b->tensors[i].data, (size_t)dtf_spec_bytes(&b->tensors[i].spec));
    host_gpu_backend.close(b->call.device);
    dtf_graph_free(b->graph);
}

static void run_bench(bench *b) {
    assert_int_equal(count_failure(b->kernel->run(&b->call)), 0);
}

// The element `back` before a tensor's last.
#define LAST(type, tensor, back) ((type *)(tensor).data)[dtf_shape_count(&(tensor).spec.shape) - 1 - (back)]

// Only the ends of these tensors are computed, and only their pages exist.
static void indices_reach_beyond_32_bits(void **state) {
    (void)state;
    const int64_t rows = (INT64_C(1) << 26) + 1, width = 100;
    const dtf_spec reals = SPEC(DTF_FLOAT32, rows, width);
    bench b;
    dtf_tensor *t = b.tensors;
    host_gpu.only_last = 300;

    OPEN_BENCH(&b, "Add", NULL, reals, SPEC(DTF_FLOAT32, rows, 1));
    LAST(float, t[0], 1) = 2;
    LAST(float, t[1], 0) = 3;
    run_bench(&b);
    assert_true(LAST(float, t[2], 1) == 5 && LAST(float, t[2], width) == 0);
    close_bench(&b);

    OPEN_BENCH(&b, "Transpose", "{'perm': [1, 0]}", reals);
    LAST(float, t[0], 1) = 2;
    run_bench(&b);
    assert_true(LAST(float, t[1], rows) == 2);
    close_bench(&b);

    OPEN_BENCH(&b, "ArgMax", "{'axis': 0}", SPEC(DTF_UINT8, rows * width));
    LAST(uint8_t, t[0], 5) = 1;
    host_gpu.only_last = 1;
    run_bench(&b);
    assert_int_equal(LAST(int64_t, t[1], 0), rows * width - 6);
    close_bench(&b);

    OPEN_BENCH(&b, "Softmax", NULL, reals);
    LAST(float, t[0], 3) = 200;
    run_bench(&b);
    assert_true(LAST(float, t[1], 3) == 1);
    close_bench(&b);

    host_gpu.only_last = 0;
    OPEN_BENCH(&b, "EmbeddingLookup", NULL, reals, SPEC(DTF_INT32, 1));
    LAST(float, t[0], 0) = 7;
    LAST(int32_t, t[1], 0) = (int32_t)rows - 1;
    run_bench(&b);
    assert_true(LAST(float, t[2], 0) == 7);
    close_bench(&b);

    OPEN_BENCH(&b, "ApplyRows", "{'optimizer': {'type': 'sgd', 'learning_rate': 0.5}}", reals, SPEC(DTF_INT64, 1),
               SPEC(DTF_FLOAT32, 1, width));
    LAST(int64_t, t[1], 0) = rows - 1;
    LAST(float, t[2], 0) = 4;
    run_bench(&b);
    assert_true(LAST(float, t[0], 0) == -2);
    close_bench(&b);
}

static void keep_status(void *context, dtf_status status) {
    *(dtf_status *)context = status;
}

static void a_bad_id_leaves_the_variable_alone(void **state) {
    (void)state;
    const dtf_spec table = SPEC(DTF_FLOAT32, 3);
    bench b;
    OPEN_BENCH(&b, "ApplyRows", "{'optimizer': {'type': 'adam', 'learning_rate': 1}}", table, table, table,
               SPEC(DTF_INT64, 2), SPEC(DTF_FLOAT32, 2));
    float *variable = b.tensors[0].data, *mean = b.tensors[1].data, *gradient = b.tensors[4].data;
    mean[2] = gradient[0] = 1;
    LAST(int64_t, b.tensors[3], 0) = 3;
    run_bench(&b);
    dtf_status status;
    host_gpu_backend.when_done(b.call.device, keep_status, &status);
    assert_non_null(status);
    assert_string_equal(status->message, "id 3 is out of range: the table has 3 rows");
    assert_true(variable[0] == 0 && variable[2] == 0 && mean[0] == 0 && mean[2] == 1);
    dtf_status_free(status);
    close_bench(&b);
}

// A kernel that first plans two other steps, and fails if their launches differ without need.
static struct {
    const dtf_op *op;
    const dtf_kernel *kernel;
    dtf_kernel wrapper;
} watched;

static bool depends_on_the_step(const dtf_call *call) {
    if (strcmp(watched.op->name, "Apply") != 0 && strcmp(watched.op->name, "ApplyRows") != 0)
        return watched.op->flags & DTF_OP_RANDOM;
    const dtf_optimizer *rule = &((const dtf_apply_params *)call->params)->rule;
    return rule->type == DTF_ADAM || rule->schedule.schedule != DTF_CONSTANT_RATE;
}

static dtf_status run_watched(dtf_call *call) {
    uint64_t digests[2];
    int64_t step = call->step;
    for (int turn = 0; turn < 2; turn++) {
        host_gpu = (host_gpu_controls){.idle = true};
        call->step = depends_on_the_step(call) ? step : step + 1 + turn;
        DTF_TRY(watched.kernel->run(call));
        digests[turn] = host_gpu.digest;
    }
    host_gpu.idle = false;
    call->step = step;
    return digests[0] == digests[1] ? watched.kernel->run(call) : dtf_invalid("the launches changed");
}

static const dtf_kernel *find_watched(const char *op) {
    watched.op = dtf_op_find(op);
    watched.kernel = dtf_gpu_find_own_kernel(op);
    watched.wrapper = *watched.kernel;
    watched.wrapper.run = run_watched;
    return &watched.wrapper;
}

static void launches_change_only_with_a_rate_or_a_key(void **state) {
    (void)state;
    skip_under_a_sanitizer();
    dtf_backend backend = host_gpu_backend;
    backend.find_kernel = find_watched;
    int failures = 0;
    for (const big_case *test = big_cases; test->op; test++)
        failures += count_failure(big_case_check(test, &(op_conditions){&backend, .step = OP_CASE_STEP}, 1, NULL));
    assert_int_equal(failures, 0);
}

static void plain_fills_and_copies_need_no_alignment(void **state) {
    (void)state;
    bench b;
    OPEN_BENCH(&b, "Neg", NULL, SPEC(DTF_UINT8, 64));
    uint8_t *x = b.tensors[0].data, *y = b.tensors[1].data, expected[64];
    for (int offset = 0; offset <= 16; offset++) {
        for (int bytes = 0; bytes <= 32; bytes++) {
            memset(memset(expected, 0, sizeof expected) + offset, 0xa7, (size_t)bytes);
            assert_null(dtf_gpu_fill(&b.call, x, 0, sizeof expected));
            assert_null(dtf_gpu_fill(&b.call, x + offset, 0xa7, bytes));
            assert_memory_equal(x, expected, sizeof expected);
            memset(x, 0xa7, sizeof expected);
            assert_null(dtf_gpu_copy(&b.call, memset(y, 0, sizeof expected) + offset, x, bytes));
            assert_memory_equal(y, expected, sizeof expected);
        }
    }
    close_bench(&b);
}

static void the_host_refuses_its_own_addresses(void **state) {
    (void)state;
    bench b;
    OPEN_BENCH(&b, "Neg", NULL, SPEC(DTF_UINT8, 1));
    char on_the_host;
    dtf_status status = dtf_gpu_fill(&b.call, &on_the_host, 0, 1);
    assert_non_null(status);
    assert_non_null(strstr(status->message, "an address of the host's"));
    dtf_status_free(status);
    close_bench(&b);
}

int main(void) {
    dtf_cpu_prepare_environment();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_op_of_the_cpu_has_a_kernel),
        cmocka_unit_test_setup(the_table_of_cases_passes, reset_controls),
        cmocka_unit_test_setup(big_cases_match_the_cpu_in_any_order, reset_controls),
        cmocka_unit_test_setup(launches_change_only_with_a_rate_or_a_key, reset_controls),
        cmocka_unit_test_setup(merged_rows_do_not_depend_on_their_grouping, reset_controls),
        cmocka_unit_test_setup(indices_reach_beyond_32_bits, reset_controls),
        cmocka_unit_test_setup(a_bad_id_leaves_the_variable_alone, reset_controls),
        cmocka_unit_test_setup(plain_fills_and_copies_need_no_alignment, reset_controls),
        cmocka_unit_test_setup(the_host_refuses_its_own_addresses, reset_controls),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
