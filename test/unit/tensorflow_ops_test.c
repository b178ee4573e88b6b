// The cases of test/fixtures/tensorflow/ops, through the importer and the CPU's kernels. An argument chooses those
// whose FAMILY/CASE it matches, as a glob.
#include <fnmatch.h>
#include <glob.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/file.h"
#include "cpu/cpu.h"
#include "formats/tensorflow/constant.h"
#include "import/import.h"
#include "import/tensorflow/table.h"
#include "support/op_eval.h"
#include "support/scratch.h"
#include "transform/gradients.h"

#define FIXTURES "test/fixtures/tensorflow/"

enum { MOST_INPUTS = 16 };

static const char *chosen = "*";

typedef struct {
    const dtf_tf_file *file;
    const dtf_tf_body *graph;
    const char *name;
    dtf_models models;
    dtf_job *job;
    op_values values;
    dtf_arena arena;
} op_case;

static void free_case(op_case *self) {
    op_values_free(&self->values);
    dtf_job_free(self->job);
    dtf_models_free(&self->models);
    dtf_arena_free(&self->arena);
}

// "CASE/y0/value"
static const char *name_of(op_case *self, const char *stem, int number, const char *part) {
    return dtf_arena_format(&self->arena, "%s/%s%d%s", self->name, stem, number, part);
}

static const Tf__Tensor *find_constant(const op_case *self, const char *name) {
    const dtf_tf_vertex *vertex = dtf_tf_find_edge(self->graph, name).vertex;
    return vertex ? dtf_tf_find_attribute(vertex->proto, "value")->tensor : NULL;
}

// Its data is freed with free().
static dtf_tensor read_constant(const op_case *self, const char *name) {
    const Tf__Tensor *stored = find_constant(self, name);
    dtf_tensor tensor = {0};
    assert_succeeds(dtf_tf_spec(stored->dtype, stored->shape, &tensor.spec));
    tensor.data = dtf_calloc((size_t)dtf_spec_bytes(&tensor.spec) + 1, 1);
    assert_succeeds(dtf_tf_constant_stream(self->file, stored, dtf_copy_block, tensor.data));
    return tensor;
}

static bool is_close(float found, float expected) {
    return found == expected || (isnan(found) && isnan(expected)) ||
           (isfinite(expected) && fabsf(found - expected) <= 1e-4F * (0.2F + fabsf(expected)));
}

// A value that is "none" is all zeros.
static dtf_status compare(op_case *self, dtf_output value, const char *name) {
    dtf_tensor expected = read_constant(self, name);
    DTF_AUTO_FREE float *theirs = expected.data, *zeros = dtf_calloc((size_t)dtf_spec_bytes(&expected.spec) + 1, 1);
    const dtf_tensor *found =
        value.node ? op_values_get(&self->values, value) : &(dtf_tensor){expected.spec, .data = zeros};
    if (found->spec.dtype != expected.spec.dtype || !dtf_shape_equal(&found->spec.shape, &expected.spec.shape))
        return dtf_invalid("%s: expected %s, found %s", name, dtf_spec_text(&expected.spec).chars,
                           dtf_spec_text(&found->spec).chars);
    size_t bytes = (size_t)dtf_spec_bytes(&found->spec);
    if (found->spec.dtype != DTF_FLOAT32)
        return !bytes || memcmp(found->data, theirs, bytes) == 0 ? DTF_OK
                                                                 : dtf_invalid("%s: its elements differ", name);
    const float *own = found->data;
    for (int64_t i = 0; i < dtf_shape_count(&found->spec.shape); i++)
        if (!is_close(own[i], theirs[i]))
            return dtf_invalid("%s: element %" PRId64 " is %.9g, and should be %.9g", name, i, own[i], theirs[i]);
    return DTF_OK;
}

static dtf_status differentiate(op_case *self, int outputs, dtf_nodes *inputs, dtf_gradients *gradients) {
    static const dtf_op differentiable = {"Variable", .flags = DTF_OP_RUNTIME};
    DTF_EACH (input, inputs)
        (*input)->op = &differentiable;
    dtf_builder builder = {self->job->graph, .name = "loss"};
    dtf_output loss = dtf_build_scalar(&builder, 0), one = dtf_build_scalar(&builder, 1);
    for (int i = 0; i < outputs; i++) {
        dtf_output y = {dtf_graph_find(builder.graph, name_of(self, "y", i, "")), 0};
        if (dtf_output_spec(y)->dtype != DTF_FLOAT32)
            continue;
        dtf_output wave = dtf_build(&builder, "Sin", NULL, dtf_build(&builder, "Add", NULL, y, one));
        loss = dtf_build(&builder, "Add", NULL, loss, dtf_build(&builder, "Sum", NULL, wave));
    }
    DTF_TRY(builder.status);
    return dtf_differentiate(builder.graph, loss, inputs->items, (int)inputs->count, DTF_GRADIENTS_ALL_DENSE,
                             gradients);
}

// As the split does for a training step.
static void start_training(dtf_graph *graph, dtf_node *node) {
    json_auto_t *attrs = dtf_attrs_with(node->attrs, "_training", json_true());
    dtf_node_def def = {node->name, node->op, attrs, node->input_count, .inputs = node->inputs};
    dtf_node changed;
    assert_succeeds(dtf_graph_check(graph, &def, &changed));
    node->attrs = changed.attrs;
    node->params = changed.params;
}

static void give_sources(op_case *self) {
    bool training = find_constant(self, dtf_arena_format(&self->arena, "%s/training", self->name));
    DTF_EACH (node, &self->job->graph->nodes) {
        dtf_tensor tensor = {(*node)->output_count ? *(*node)->outputs : (dtf_spec){0}, .data = NULL};
        if (dtf_node_is(*node, "Placeholder"))
            tensor = read_constant(self, dtf_arena_format(&self->arena, "%s/value", (*node)->name));
        else if (dtf_node_is(*node, "Training"))
            tensor.data = memset(dtf_calloc(1, 1), training, 1);
        else if (training && dtf_node_is(*node, "BatchNorm"))
            start_training(self->job->graph, *node);
        if (tensor.data)
            op_values_put(&self->values, (dtf_output){*node, 0}, tensor);
    }
    DTF_EACH (weight, &self->models.items[0].weights) {
        dtf_tensor tensor = {weight->spec, .data = dtf_calloc((size_t)dtf_spec_bytes(&weight->spec) + 1, 1)};
        assert_succeeds(weight->stream(weight->source, dtf_copy_block, tensor.data));
        op_values_put(&self->values, (dtf_output){dtf_graph_find(self->job->graph, weight->name), 0}, tensor);
    }
}

static dtf_status run(op_case *self, int outputs) {
    DTF_AUTO_FREE dtf_nodes inputs = {0};
    DTF_CLEANUP(dtf_gradients_free) dtf_gradients gradients = {0};
    for (int i = 0; i < MOST_INPUTS; i++)
        if (find_constant(self, name_of(self, "x", i, "/gradient")))
            DTF_PUSH(&inputs, dtf_graph_find(self->job->graph, name_of(self, "x", i, "")));
    give_sources(self);
    if (inputs.count)
        DTF_TRY(differentiate(self, outputs, &inputs, &gradients));
    DTF_TRY(op_evaluate(self->job->graph, &(op_conditions){.backend = &dtf_cpu_backend}, &self->values));
    for (int i = 0; i < outputs; i++)
        DTF_TRY(compare(self, (dtf_output){dtf_graph_find(self->job->graph, name_of(self, "y", i, "")), 0},
                        name_of(self, "y", i, "/value")));
    for (size_t i = 0; i < inputs.count; i++)
        DTF_TRY(compare(self, gradients.variables[i].dense,
                        dtf_arena_format(&self->arena, "%s/gradient", inputs.items[i]->name)));
    return DTF_OK;
}

static dtf_status check_refusal(op_case *self, const Tf__Tensor *wanted, dtf_status refusal) {
    char *text = dtf_arena_format(&self->arena, "%.*s", (int)wanted->strings[0].len, wanted->strings[0].data);
    if (!refusal)
        return dtf_invalid("it should be refused with: %s", text);
    if (refusal->code != DTF_INVALID || !strstr(refusal->message, text))
        return dtf_context(refusal, "it should be refused with \"%s\", and not", text);
    dtf_status_free(refusal);
    return DTF_OK;
}

static dtf_status try_case(op_case *self) {
    json_t *fetch = json_array();
    json_auto_t *document = json_pack("{s:s, s:o}", "model", self->file->path, "fetch", fetch);
    int outputs = 0;
    for (; dtf_tf_find_edge(self->graph, name_of(self, "y", outputs, "")).vertex; outputs++)
        json_array_append_new(fetch, json_string(name_of(self, "y", outputs, "")));
    for (int i = 0; i < MOST_INPUTS; i++)
        if (find_constant(self, name_of(self, "x", i, "/gradient")))
            json_array_append_new(fetch, json_string(name_of(self, "x", i, "")));
    dtf_status status = dtf_import_models(document, &(dtf_import_request){0}, &self->models);
    const Tf__Tensor *refusal = find_constant(self, dtf_arena_format(&self->arena, "%s/refusal", self->name));
    if (refusal)
        return check_refusal(self, refusal, status);
    DTF_TRY(status);
    DTF_TRY(dtf_job_parse(document, &self->job));
    return run(self, outputs);
}

static int count_faults(const dtf_tf_file *file, const dtf_tf_body *graph, int *cases) {
    int faults = 0;
    const char *family = strrchr(file->path, '/') + 1;
    for (const dtf_tf_vertex *vertex = graph->vertices; vertex < graph->vertices + graph->count; vertex++) {
        const char *slash = strchr(vertex->name, '/');
        if (!slash || strcmp(slash, "/y0") != 0)
            continue;
        DTF_AUTO_FREE char *title =
            dtf_format("%.*s/%.*s", (int)strcspn(family, "."), family, (int)(slash - vertex->name), vertex->name);
        if (fnmatch(chosen, title, 0) != 0)
            continue;
        DTF_CLEANUP(free_case) op_case self = {file, graph, .name = strchr(title, '/') + 1};
        dtf_status status = try_case(&self);
        if (status)
            print_error("%s: %s\n", title, status->message);
        faults += status != DTF_OK;
        ++*cases;
        dtf_status_free(status);
    }
    return faults;
}

static void cases_give_tensorflows_values_and_gradients(void **state) {
    (void)state;
    DTF_CLEANUP(globfree) glob_t paths = {0};
    assert_int_equal(glob(FIXTURES "ops/*.pb", 0, NULL, &paths), 0);
    int faults = 0, cases = 0;
    for (size_t i = 0; i < paths.gl_pathc; i++) {
        dtf_tf_file *file;
        DTF_CLEANUP(dtf_tf_bodies_free) dtf_tf_bodies bodies = {0};
        assert_succeeds(dtf_tf_file_open(paths.gl_pathv[i], &file));
        assert_succeeds(dtf_tf_bodies_index(file, dtf_tf_port_of, &bodies));
        faults += count_faults(file, &bodies.main, &cases);
        dtf_tf_file_close(file);
    }
    print_message("# %d cases\n", cases);
    assert_int_equal(faults, 0);
    assert_int_not_equal(cases, 0);
}

static void mark_ops(const char *path, dtf_map *seen) {
    dtf_tf_file *file;
    DTF_CLEANUP(dtf_tf_bodies_free) dtf_tf_bodies bodies = {0};
    assert_succeeds(dtf_tf_file_open(path, &file));
    assert_succeeds(dtf_tf_bodies_index(file, dtf_tf_port_of, &bodies));
    DTF_EACH (body, &bodies.all) {
        for (int i = 0; i < (*body)->count; i++) {
            const dtf_tf_op *op = dtf_tf_op_find((*body)->vertices[i].op);
            if (op)
                dtf_map_put(seen, op->name, (void *)op);
        }
    }
    dtf_tf_file_close(file);
}

// Those that need variables are in the whole models.
static void every_op_is_in_a_fixture_and_once_in_the_table(void **state) {
    (void)state;
    DTF_CLEANUP(globfree) glob_t paths = {0};
    DTF_CLEANUP(dtf_map_free) dtf_map seen = {0};
    assert_int_equal(glob(FIXTURES "{ops/*.pb,{*,*/*}/{*.meta,saved_model.pb}}", GLOB_BRACE, NULL, &paths), 0);
    for (size_t i = 0; i < paths.gl_pathc; i++)
        mark_ops(paths.gl_pathv[i], &seen);
    DTF_AUTO_FREE dtf_text unseen = {0};
    const dtf_tf_op *op;
    for (size_t i = 0; (op = dtf_tf_op_at(i)); i++)
        if (dtf_map_get(&seen, op->name) != op)
            dtf_text_printf(&unseen, " %s", op->name);
    assert_string_equal(dtf_text_get(&unseen), "");
}

static void the_manual_lists_exactly_the_ops(void **state) {
    (void)state;
    DTF_AUTO_FREE dtf_text page = {0};
    assert_succeeds(dtf_read_file("man/dtf-tensorflow.5", 1 << 20, &page));
    char *list = strstr(page.chars, ".Bd -unfilled");
    assert_non_null(list);
    list = strchr(list, '\n');
    *strstr(list, "\n.Ed") = '\0';
    size_t count = 1; // a function's argument is no op of a file
    for (char *rest, *name = strtok_r(list, " \n", &rest); name; name = strtok_r(NULL, " \n", &rest), count++)
        if (!dtf_tf_op_find(name))
            fail_msg("dtf-tensorflow(5) lists %s, which is no op", name);
    assert_non_null(dtf_tf_op_at(count - 1));
    assert_null(dtf_tf_op_at(count));
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cases_give_tensorflows_values_and_gradients),
        cmocka_unit_test(every_op_is_in_a_fixture_and_once_in_the_table),
        cmocka_unit_test(the_manual_lists_exactly_the_ops),
    };
    chosen = argc > 1 ? argv[1] : chosen;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
