// What ONNX files are made of, and how they reach the disk. test/slow/onnx_export.py checks what they compute.
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "export/onnx/file.h"
#include "export/onnx/translate.h"
#include "ops/ops.h"
#include "support/jobs.h"

// --- Reading a file back

static void free_file(Onnx__ModelProto **file) {
    onnx__model_proto__free_unpacked(*file, NULL);
}

static void free_job(dtf_job **job) {
    dtf_job_free(*job);
}

#define ONNX_FILE DTF_CLEANUP(free_file) Onnx__ModelProto
#define JOB DTF_CLEANUP(free_job) dtf_job
#define MODEL DTF_CLEANUP(dtf_export_model_free_at) dtf_export_model

static Onnx__ModelProto *unpack(const char *path) {
    DTF_AUTO_FREE dtf_text bytes = {0};
    assert_succeeds(dtf_read_file(path, INT32_MAX, &bytes));
    Onnx__ModelProto *file = onnx__model_proto__unpack(NULL, bytes.length, (const uint8_t *)bytes.chars);
    assert_non_null(file);
    return file;
}

static uint8_t byte_at(size_t place, int salt) {
    return (uint8_t)(place % 251 + (size_t)salt);
}

static size_t bytes_of(const dtf_export_model *model) {
    size_t bytes = 0;
    DTF_EACH (variable, &model->variables)
        bytes += (size_t)dtf_spec_bytes(variable->node->outputs);
    return bytes;
}

static dtf_export_file *filled(const char *path, const dtf_export_model *model, int64_t most, int salt, size_t piece) {
    size_t bytes = bytes_of(model);
    DTF_AUTO_FREE uint8_t *values = DTF_NEW_ARRAY(uint8_t, bytes + 1);
    for (size_t place = 0; place < bytes; place++)
        values[place] = byte_at(place, salt);
    dtf_export_file *file = NULL;
    assert_succeeds(dtf_export_file_create(path, model, most, &file));
    for (size_t place = 0; place < bytes; place += piece)
        assert_succeeds(dtf_export_file_append(file, values + place, DTF_MIN(piece, bytes - place)));
    return file;
}

static dtf_export_model *model_of(const dtf_job *job) {
    dtf_export_model *model = NULL;
    assert_succeeds(dtf_export_model_new(job, &model));
    return model;
}

static Onnx__ModelProto *exported(const char *graph) {
    JOB *job = jobs_parse(graph);
    MODEL *model = model_of(job);
    assert_succeeds(dtf_export_file_finish(filled("m.onnx", model, DTF_EXPORT_MOST_BYTES, 0, 4096)));
    return unpack("m.onnx");
}

static void add_ends(dtf_text *text, Onnx__ValueInfoProto *const *values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const Onnx__TensorShapeProto *shape = values[i]->type->tensor_type->shape;
        dtf_text_printf(text, "%s[", values[i]->name);
        for (size_t axis = 0; axis < shape->n_dim; axis++) {
            const Onnx__TensorShapeProto__Dimension *dim = shape->dim[axis];
            if (dim->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE)
                dtf_text_printf(text, "%s%d", axis ? "," : "", (int)dim->dim_value);
            else
                dtf_text_printf(text, "%s%s", axis ? "," : "", dim->value_case ? dim->dim_param : "?");
        }
        dtf_text_printf(text, "] ");
    }
}

// "INPUTS > OPS > OUTPUTS", without the constants. On the way it checks that each name is given once, before its use.
static char *outline(const Onnx__GraphProto *graph) {
    dtf_text text = {0};
    DTF_CLEANUP(dtf_map_free) dtf_map known = {0};
    for (size_t i = 0; i < graph->n_input + graph->n_initializer; i++) {
        char *name = i < graph->n_input ? graph->input[i]->name : graph->initializer[i - graph->n_input]->name;
        dtf_map_put(&known, name, name);
    }
    add_ends(&text, graph->input, graph->n_input);
    dtf_text_printf(&text, "> ");
    for (size_t at = 0; at < graph->n_node; at++) {
        const Onnx__NodeProto *node = graph->node[at];
        for (size_t i = 0; i < node->n_input; i++)
            assert_true(!*node->input[i] || dtf_map_get(&known, node->input[i]));
        for (size_t i = 0; i < node->n_output; i++) {
            assert_null(dtf_map_get(&known, node->output[i]));
            dtf_map_put(&known, node->output[i], node->output[i]);
        }
        if (strcmp(node->op_type, "Constant") != 0)
            dtf_text_printf(&text, "%s ", node->op_type);
    }
    for (size_t i = 0; i < graph->n_output; i++)
        assert_non_null(dtf_map_get(&known, graph->output[i]->name));
    dtf_text_printf(&text, "> ");
    add_ends(&text, graph->output, graph->n_output);
    text.chars[--text.length] = '\0';
    return text.chars;
}

static void assert_outline(const char *graph, const char *expected) {
    ONNX_FILE *file = exported(graph);
    DTF_AUTO_FREE char *found = outline(file->graph);
    assert_string_equal(found, expected);
}

// --- The graph

static void every_primitive_has_a_translation(void **state) {
    (void)state;
    for (size_t i = 0; dtf_op_at(i); i++) {
        const dtf_op *op = dtf_op_at(i);
        bool can_be_in_a_job = !(op->flags & DTF_OP_INTERNAL) || op->flags & DTF_OP_FOR_MODELS;
        if (can_be_in_a_job && !op->compose && strcmp(op->name, "NoOp") != 0 && !dtf_export_rule_for(op->name))
            fail_msg("%s has no rule in lib/export/onnx", op->name);
    }
}

static void an_op_without_a_translation_is_refused_by_name(void **state) {
    (void)state;
    JOB *job = jobs_parse("{'nodes': [{'name': 'x', 'op': 'Placeholder', 'shape': [-1]},"
                          " {'name': 'y', 'op': 'Square', 'inputs': ['x']}]}");
    dtf_export_model *model = NULL;
    jobs_node(job, "y")->op = dtf_op_find("ToBfloat16");
    assert_fails(dtf_export_model_new(job, &model), DTF_INVALID, "node \"y\"", "no form for ToBfloat16");
}

#define IMAGES "{'name': 'x', 'op': 'Placeholder', 'shape': [-1, 8, 8, 3]},"
#define VECTOR(name) "{'name': '" name "', 'op': 'Variable', 'shape': [3]},"

static void a_convolutional_net_has_its_channels_first_throughout(void **state) {
    (void)state;
    assert_outline(
        "{'outputs': ['y'], 'nodes': [" IMAGES VECTOR("b") VECTOR("m") VECTOR(
            "v") " {'name': 'w', 'op': 'Variable', 'shape': [3, 3, 3, 3]},"
                 " {'name': 'c', 'op': 'Conv2D', 'inputs': ['x', 'w'], 'padding': 'SAME', 'filter_layout': 'OIHW'},"
                 " {'name': 'biased', 'op': 'BiasAdd', 'inputs': ['c', 'b']},"
                 " {'name': 'n', 'op': 'BatchNorm', 'inputs': ['biased', 'b', 'b', 'm', 'v']},"
                 " {'name': 'sum', 'op': 'Add', 'inputs': ['x', 'n']},"
                 " {'name': 'both', 'op': 'Concat', 'inputs': ['sum', 'n'], 'axis': 3},"
                 " {'name': 'p', 'op': 'MaxPool', 'inputs': ['both'], 'ksize': [2, 2]},"
                 " {'name': 'gate', 'op': 'Mean', 'inputs': ['p'], 'axis': [1, 2]},"
                 " {'name': 'wide', 'op': 'Reshape', 'inputs': ['gate'], 'shape': [-1, 1, 1, 6]},"
                 " {'name': 'gated', 'op': 'Mul', 'inputs': ['p', 'wide']},"
                 " {'name': 'y', 'op': 'Max', 'inputs': ['gated'], 'axis': [1, 2]}]}",
        "x[batch,8,8,3] > Transpose Conv BatchNormalization Add Concat MaxPool ReduceMean Unsqueeze Mul "
        "ReduceMax > y[batch,6]");
}

static void transposes_around_a_window_cancel(void **state) {
    (void)state;
    assert_outline("{'nodes': [{'name': 'x', 'op': 'Placeholder', 'shape': [-1, 4, 'height', 6]},"
                   " {'name': 'last', 'op': 'Transpose', 'inputs': ['x'], 'perm': [0, 2, 3, 1]},"
                   " {'name': 'p', 'op': 'AvgPool', 'inputs': ['last'], 'ksize': [2, 2]},"
                   " {'name': 'y', 'op': 'Transpose', 'inputs': ['p'], 'perm': [0, 3, 1, 2]}]}",
                   "x[batch,4,height,6] > AveragePool > y[batch,4,?,3]");
}

static void a_product_that_is_also_read_without_its_bias_is_made_once(void **state) {
    (void)state;
    const char *nodes = "'nodes': [{'name': 'x', 'op': 'Placeholder', 'shape': [-1, 3]}," VECTOR(
        "b") " {'name': 'w', 'op': 'Variable', 'shape': [3, 3]},"
             " {'name': 'p', 'op': 'MatMul', 'inputs': ['x', 'w'], 'transpose_b': true},"
             " {'name': 'y', 'op': 'Add', 'inputs': ['p', 'b']}]}";
    DTF_AUTO_FREE char *one = dtf_format("{%s", nodes), *both = dtf_format("{'outputs': ['p', 'y'], %s", nodes);
    assert_outline(one, "x[batch,3] > Gemm > y[batch,3]");
    assert_outline(both, "x[batch,3] > Gemm Add > p[batch,3] y[batch,3]");
}

static void what_only_training_does_is_left_out(void **state) {
    (void)state;
    assert_outline("{'outputs': ['y'], 'nodes': [" IMAGES
                   " {'name': 'noise', 'op': 'Placeholder', 'shape': [-1, 6, 6, 3]},"
                   " {'name': 'crop', 'op': 'RandomCrop', 'inputs': ['x'], 'size': [6, 6]},"
                   " {'name': 'flip', 'op': 'RandomFlip', 'inputs': ['crop']},"
                   " {'name': 'drop', 'op': 'Dropout', 'inputs': ['flip'], 'rate': 0.5},"
                   " {'name': 'noisy', 'op': 'Add', 'inputs': ['drop', 'noise']},"
                   " {'name': 'training', 'op': 'Training'},"
                   " {'name': 'serving', 'op': 'Not', 'inputs': ['training']},"
                   " {'name': 'y', 'op': 'Select', 'inputs': ['serving', 'drop', 'noisy']}]}",
                   "x[batch,8,8,3] > Slice > y[batch,6,6,3]");
}

static void labels_are_no_input_for_their_size_alone(void **state) {
    (void)state;
    const char *nodes = "'nodes': [{'name': 'labels', 'op': 'Placeholder', 'shape': [-1, 'length']},"
                        " {'name': 'places', 'op': 'Range', 'inputs': ['labels'], 'axis': 1},"
                        " {'name': 'ids', 'op': 'Placeholder', 'dtype': 'int64', 'shape': [-1, 'length']},"
                        " {'name': 'y', 'op': 'Add', 'inputs': ['ids', 'places']}]}";
    DTF_AUTO_FREE char *sum = dtf_format("{%s", nodes), *alone = dtf_format("{'outputs': ['places'], %s", nodes);
    assert_outline(sum, "ids[batch,length] > Shape Squeeze Range Add > y[batch,length]");
    assert_outline(alone, "labels[batch,length] > Shape Squeeze Range > places[length]");
}

static void every_kind_of_output_keeps_its_name(void **state) {
    (void)state;
    assert_outline("{'outputs': ['x', 'w', 'same', 'halves:1', 'halves', 'halves:0'], 'nodes': ["
                   " {'name': 'x', 'op': 'Placeholder', 'shape': [-1, 4]}," VECTOR("w") VECTOR(
                       "halves/Split_0") " {'name': 'same', 'op': 'Identity', 'inputs': ['w']},"
                                         " {'name': 'halves', 'op': 'Split', 'inputs': ['x'], 'axis': 1, 'num': 2}]}",
                   "x[batch,4] > Split Identity Identity > x[batch,4] w[3] same[3] halves:1[batch,2] halves[batch,2] "
                   "halves:0[batch,2]");
}

static void an_assignment_counts_only_where_its_result_is_read(void **state) {
    (void)state;
    const char *nodes = "'nodes': [{'name': 'x', 'op': 'Placeholder', 'shape': [3]}," VECTOR("w")
        VECTOR("other") " {'name': 'bump', 'op': 'AssignAdd', 'inputs': ['w', 'x']},"
                        " {'name': 'after', 'op': 'Neg', 'inputs': ['w', '^bump']},"
                        " {'name': 'apart', 'op': 'Neg', 'inputs': ['other', '^bump']}]}";
    DTF_AUTO_FREE char *after = dtf_format("{'outputs': ['after'], %s", nodes);
    DTF_AUTO_FREE char *apart = dtf_format("{'outputs': ['apart'], %s", nodes);
    assert_outline(after, "x[3] > Add Neg > after[3]");
    assert_outline(apart, "> Neg > apart[3]");
    JOB *job = jobs_parse(after);
    MODEL *model = model_of(job);
    assert_int_equal(model->remarks.count, 1);
    assert_non_null(strstr(model->remarks.items[0], "\"bump\""));
    assert_false(model->variables.items[0].averaged);
    assert_true(model->variables.items[1].averaged);
}

static void assert_chosen(const char *more_nodes, const char *sections, const char *expected) {
    DTF_AUTO_FREE char *graph =
        dtf_format("{'nodes': [{'name': 'x', 'op': 'Placeholder', 'shape': [-1, 3]},"
                   " {'name': 'target', 'op': 'Placeholder', 'shape': [-1, 3]},"
                   " {'name': 'class', 'op': 'Placeholder', 'dtype': 'int64', 'shape': [-1]}," VECTOR(
                       "w") " {'name': 'guess', 'op': 'Mul', 'inputs': ['x', 'w']}, %s,"
                            " {'name': 'loss', 'op': 'Mean', 'inputs': ['terms']}]%s}",
                   more_nodes, sections);
    JOB *job = jobs_parse(graph);
    MODEL *model = model_of(job);
    assert_int_equal(model->remarks.count, 1);
    if (!strstr(model->remarks.items[0], expected))
        fail_msg("no %s in: %s", expected, model->remarks.items[0]);
}

static void the_default_outputs_need_no_labels(void **state) {
    (void)state;
    static const char *const losses[] = {
        "{'name': 'terms', 'op': 'SparseSoftmaxCrossEntropy', 'inputs': ['guess', 'class']}",
        "{'name': 'terms', 'op': 'CrossEntropy', 'inputs': ['guess', 'class'], 'ignore': -100}",
        "{'name': 'terms', 'op': 'SquaredDifference', 'inputs': ['target', 'guess']}",
        "{'name': 'miss', 'op': 'Sub', 'inputs': ['guess', 'target']},"
        "{'name': 'terms', 'op': 'Softplus', 'inputs': ['miss']}",
        "{'name': 'log', 'op': 'LogSoftmax', 'inputs': ['guess']},"
        "{'name': 'terms', 'op': 'Mul', 'inputs': ['target', 'log']}",
    };
    const char *train = ", 'train': {'loss': 'loss'}",
               *square = "{'name': 'terms', 'op': 'Square', 'inputs': ['guess']}";
    for (size_t i = 0; i < DTF_COUNT(losses); i++)
        assert_chosen(losses[i], train, "the output is \"guess\" (what the loss judges)");
    assert_chosen(square, train, "the output is \"loss\" (the loss)");
    assert_chosen(square, ", 'fetch': ['w', 'terms']", "the outputs are \"w\", \"terms\" (from");
    assert_chosen(square, "", "the outputs are \"target\", \"class\", \"loss\" (which no");
}

// --- The file

#define VARIABLES \
    "{'outputs': ['n'], 'nodes': [{'name': 'x', 'op': 'Placeholder', 'shape': [-1, 3]}," VECTOR("s") \
        VECTOR("m") " {'name': 'none', 'op': 'Variable', 'shape': [0, 2]}," \
                    " {'name': 'flags', 'op': 'Variable', 'shape': [5], 'dtype': 'bool'}," \
                    " {'name': 'fixed', 'op': 'Variable', 'shape': [50, 40], 'trainable': false}," \
                    " {'name': 'count', 'op': 'Variable', 'shape': [], 'dtype': 'int64'}," \
                    " {'name': 'n', 'op': 'BatchNorm', 'inputs': ['x', 's', 's', 'm', 'm']}]}"

enum { SMALL_LIMIT = 4000 };

static void assert_holds_values(const char *path, const dtf_export_model *model, int salt) {
    ONNX_FILE *file = unpack(path);
    assert_int_equal(file->graph->n_initializer, model->variables.count);
    for (size_t i = 0, place = 0; i < model->variables.count; i++) {
        const Onnx__TensorProto *tensor = file->graph->initializer[i];
        const dtf_node *variable = model->variables.items[i].node;
        assert_string_equal(tensor->name, variable->name);
        assert_int_equal(tensor->n_dims, variable->outputs->shape.rank);
        for (size_t axis = 0; axis < tensor->n_dims; axis++)
            assert_int_equal(tensor->dims[axis], variable->outputs->shape.dims[axis]);
        ProtobufCBinaryData values = tensor->raw_data;
        DTF_AUTO_FREE dtf_text outside = {0};
        if (tensor->n_external_data) {
            size_t offset = strtoul(tensor->external_data[1]->value, NULL, 10);
            assert_succeeds(dtf_read_file(tensor->external_data[0]->value, INT32_MAX, &outside));
            values = (ProtobufCBinaryData){strtoul(tensor->external_data[2]->value, NULL, 10),
                                           (uint8_t *)outside.chars + offset};
            assert_true(offset + values.len <= outside.length);
            assert_int_equal(offset % (values.len < 4096 ? 64 : 4096), 0);
        }
        assert_int_equal(values.len, dtf_spec_bytes(variable->outputs));
        for (size_t at = 0; at < values.len; at++)
            assert_int_equal(values.data[at], byte_at(place++, salt));
    }
}

static void variables_are_initializers_however_their_bytes_are_cut(void **state) {
    (void)state;
    JOB *job = jobs_parse(VARIABLES);
    MODEL *model = model_of(job);
    for (size_t piece = 1; piece < 100000; piece *= 7) {
        for (int outside = 0; outside < 2; outside++) {
            int64_t most = outside ? SMALL_LIMIT : DTF_EXPORT_MOST_BYTES;
            assert_succeeds(dtf_export_file_finish(filled("m.onnx", model, most, (int)piece, piece)));
            assert_holds_values("m.onnx", model, (int)piece);
            assert_int_equal(scratch_count("*"), 1 + outside);
        }
    }
    ONNX_FILE *file = unpack("m.onnx");
    assert_int_equal(file->opset_import[0]->version, 18);
    assert_string_equal(file->metadata_props[0]->key, "dtf.untrained");
    assert_string_equal(file->metadata_props[0]->value, "[\"m\",\"fixed\"]");
}

static void it_is_one_file_up_to_the_limit(void **state) {
    (void)state;
    JOB *job = jobs_parse(VARIABLES);
    MODEL *model = model_of(job);
    assert_succeeds(dtf_export_file_finish(filled("m.onnx", model, DTF_EXPORT_MOST_BYTES, 0, 999)));
    int64_t size = scratch_size("m.onnx");
    for (int over = 0; over < 2; over++) {
        assert_succeeds(dtf_export_file_finish(filled("m.onnx", model, size - over, 0, 999)));
        assert_int_equal(scratch_count("m.onnx.????????????????.data"), over);
    }
    assert_fails(dtf_export_file_check("m.onnx", model, 100), DTF_INVALID, "constants alone");
    assert_int_equal(mkfifo("pipe.onnx", 0600), 0);
    assert_fails(dtf_export_file_check("pipe.onnx", model, SMALL_LIMIT), DTF_INVALID, "no regular file");
}

static void an_older_export_is_whole_until_it_is_replaced(void **state) {
    (void)state;
    JOB *job = jobs_parse(VARIABLES);
    MODEL *model = model_of(job);
    assert_succeeds(dtf_export_file_finish(filled("m.onnx", model, SMALL_LIMIT, 1, 999)));
    dtf_export_file *file = filled("m.onnx", model, SMALL_LIMIT, 2, 999);
    assert_holds_values("m.onnx", model, 1);
    dtf_export_file_abandon(file);

    assert_succeeds(dtf_export_file_create("m.onnx", model, SMALL_LIMIT, &file));
    assert_fails(dtf_export_file_finish(file), DTF_FAILED, "was given 0 bytes");

    // The data is written, and then the model is not; also where the older model has the same data.
    for (int salt = 1; salt <= 2; salt++) {
        file = filled("m.onnx", model, SMALL_LIMIT, salt, 999);
        model->message.doc_string = memset(dtf_arena_alloc(&model->arena, 30001, 1), 'x', 30000);
        scratch_limit_file_size(20000);
        dtf_status status = dtf_export_file_finish(file);
        scratch_limit_file_size(-1);
        model->message.doc_string = NULL;
        assert_fails(status, DTF_FAILED, "cannot write m.onnx");
        assert_holds_values("m.onnx", model, 1);
        assert_int_equal(scratch_count("*"), 2);
    }
}

static void only_its_own_stale_data_is_removed(void **state) {
    (void)state;
    JOB *job = jobs_parse(VARIABLES);
    MODEL *model = model_of(job);
    static const char *const others[] = {"m.onnx.data", "m.onnx.0123456789abcdef.data.old",
                                         "mm.onnx.0123456789abcdef.data"};
    for (size_t i = 0; i < DTF_COUNT(others); i++)
        scratch_write_text(others[i], "kept");
    scratch_write_text("m.onnx.0123456789abcdef.data", "of an export that was killed");
    scratch_write_text("m.onnx", "private");
    assert_int_equal(chmod("m.onnx", 0600), 0);
    assert_succeeds(dtf_export_file_finish(filled("m.onnx", model, SMALL_LIMIT, 0, 999)));
    for (size_t i = 0; i < DTF_COUNT(others); i++)
        assert_int_equal(scratch_size(others[i]), 4);
    assert_int_equal(scratch_count("*"), DTF_COUNT(others) + 2);
    ONNX_FILE *file = unpack("m.onnx");
    struct stat facts;
    assert_int_equal(stat(file->graph->initializer[0]->external_data[0]->value, &facts), 0);
    assert_int_equal(facts.st_mode & 0777, 0600);
}

static void an_export_that_was_renamed_keeps_its_data(void **state) {
    (void)state;
    JOB *job = jobs_parse(VARIABLES);
    MODEL *model = model_of(job);
    assert_succeeds(dtf_export_file_finish(filled("m.onnx", model, SMALL_LIMIT, 0, 999)));
    assert_int_equal(rename("m.onnx", "m.onnx.bak"), 0);
    assert_succeeds(dtf_export_file_finish(filled("m.onnx", model, SMALL_LIMIT, 1, 999)));
    assert_int_equal(scratch_count("*.data"), 2);
    assert_int_equal(remove("m.onnx.bak"), 0);
    assert_succeeds(dtf_export_file_finish(filled("m.onnx", model, SMALL_LIMIT, 2, 999)));
    assert_int_equal(scratch_count("*.data"), 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_primitive_has_a_translation),
        cmocka_unit_test(an_op_without_a_translation_is_refused_by_name),
        SCRATCH_TEST(a_convolutional_net_has_its_channels_first_throughout),
        SCRATCH_TEST(transposes_around_a_window_cancel),
        SCRATCH_TEST(a_product_that_is_also_read_without_its_bias_is_made_once),
        SCRATCH_TEST(what_only_training_does_is_left_out),
        SCRATCH_TEST(labels_are_no_input_for_their_size_alone),
        SCRATCH_TEST(every_kind_of_output_keeps_its_name),
        SCRATCH_TEST(an_assignment_counts_only_where_its_result_is_read),
        cmocka_unit_test(the_default_outputs_need_no_labels),
        SCRATCH_TEST(variables_are_initializers_however_their_bytes_are_cut),
        SCRATCH_TEST(it_is_one_file_up_to_the_limit),
        SCRATCH_TEST(an_older_export_is_whole_until_it_is_replaced),
        SCRATCH_TEST(only_its_own_stale_data_is_removed),
        SCRATCH_TEST(an_export_that_was_renamed_keeps_its_data),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
