#include "import/tensorflow/gradient.h"

#include <math.h>
#include <string.h>

#include "base/json.h"
#include "import/tensorflow/translate.h"

// --- Gradients that are the true ones

// Nowhere unless the place is an output of that op.
static dtf_tf_place operand_of(dtf_tf_place place, const char *op, int input) {
    return place.vertex && dtf_tf_is(place.vertex, op) ? dtf_tf_source(place, input) : (dtf_tf_place){0};
}

static bool is_same(dtf_tf_place a, dtf_tf_place b) {
    return a.vertex && a.vertex == b.vertex && a.port == b.port;
}

// tf.nn.silu has a gradient of its own only to save memory. Its inputs are the result, x, and later also beta.
static bool is_silu(dtf_tf_place node) {
    dtf_tf_place result = operand_of(node, "IdentityN", 0), x = dtf_tf_source(node, 1), beta = dtf_tf_source(node, 2);
    dtf_tf_place gate = operand_of(operand_of(result, "Mul", 1), "Sigmoid", 0);
    bool scales = is_same(operand_of(gate, "Mul", 1), x) && (!beta.vertex || is_same(operand_of(gate, "Mul", 0), beta));
    return node.vertex->input_count <= 3 && is_same(operand_of(result, "Mul", 0), x) && (scales || is_same(gate, x));
}

// tf.recompute_grad makes its second forward pass wait for a cast of the maximum of the gradient's first element.
static bool has_recomputation(dtf_tf_reader *reader, const dtf_tf_body *body, const char *scope) {
    bool found = false;
    if (!dtf_tf_may_visit(reader, body->count / 100))
        return false;
    for (const dtf_tf_vertex *vertex = body->vertices; !found && vertex < body->vertices + body->count; vertex++) {
        dtf_tf_place first = operand_of(operand_of((dtf_tf_place){.vertex = vertex}, "Cast", 0), "Max", 0);
        found = operand_of(operand_of(first, "StridedSlice", 0), "Reshape", 0).vertex && strstr(vertex->name, scope);
    }
    return found;
}

// A SavedModel has the gradient as a function, and a MetaGraph among the script's gradients.
static bool is_recomputed(dtf_tf_node *node, const dtf_tf_body *function) {
    dtf_tf_scope *scope = node->place.scope;
    DTF_AUTO_FREE char *within = dtf_format("/%s_grad/", node->place.vertex->name);
    return has_recomputation(scope->reader, function ? function : scope->body, function ? "" : within);
}

// --- Gradients that are a multiple of the one that arrives

static const dtf_tf_body *registered_function(const dtf_tf_model *model, const char *type) {
    const Tf__Library *library = model->file->graph->library;
    for (size_t i = 0; library && i < library->n_gradients; i++)
        if (strcmp(library->gradients[i]->op_type, type) == 0)
            return dtf_map_get(&model->bodies.functions, library->gradients[i]->function);
    return NULL;
}

static double apply_to_number(dtf_tf_node *node, const dtf_tf_body *function, double number) {
    dtf_tf_scope *scope = dtf_tf_scope_new(node->place.scope->reader, function, node->place, 0);
    for (int i = 0; i < function->argument_count; i++)
        dtf_tf_bind((dtf_tf_place){scope, &function->vertices[i], 0},
                    (dtf_tf_value){.tensor = dtf_build_scalar(node->builder, i ? 0 : number)});
    dtf_output result =
        dtf_tf_tensor_at(node, (dtf_tf_place){scope, function->results[0].vertex, function->results[0].port});
    return result.node && dtf_fixed_number(node->knowledge, result, &number) ? number : NAN;
}

// NaN unless it is one. A function of products and quotients alone is linear if doubling its argument doubles it. It
// has an argument for each of the node's inputs, and then those for what it has captured, which the file does not name.
static double factor_of(dtf_tf_node *node, const dtf_tf_body *function) {
    if (!function || function->argument_count != node->input_count || function->result_count != 1 ||
        function->count > 100)
        return NAN;
    for (int i = 0; i < function->count; i++)
        if (!dtf_tf_is_among(function->vertices[i].op, "_Arg Const Identity Neg Mul RealDiv"))
            return NAN;
    double factor = apply_to_number(node, function, 1);
    return isfinite(factor) && apply_to_number(node, function, 2) == 2 * factor ? factor : NAN;
}

static bool is_real(dtf_output x) {
    return x.node && dtf_spec_of(x).dtype == DTF_FLOAT32;
}

static bool have_one_shape(dtf_output x, dtf_output y) {
    return dtf_shape_equal(&dtf_output_spec(x)->shape, &dtf_output_spec(y)->shape);
}

// --- Overriding

static void prevent_gradient(dtf_tf_node *node, const char *type) {
    DTF_AUTO_FREE char *message = dtf_format(
        "%s gives \"%.200s\" the gradient \"%.100s\", which dtf cannot read; write it with tf.stop_gradient, "
        "or freeze the variables before it",
        node->model->path, node->place.vertex->name, type);
    DTF_AUTO_FREE dtf_outputs inputs = {0};
    DTF_PUSH(&inputs, (dtf_output){0});
    for (int i = 0; i < node->input_count; i++) {
        dtf_tf_place source = dtf_tf_source(node->place, i);
        if (dtf_tf_is_evaluated(source) && is_real(dtf_tf_evaluate(source).tensor))
            DTF_PUSH(&inputs, dtf_tf_evaluate(source).tensor);
    }
    DTF_EACH (output, &node->outputs) {
        if (!is_real(inputs.items[0] = output->tensor) ||
            !dtf_tf_may_visit(node->place.scope->reader, (int64_t)inputs.count))
            continue;
        json_t *attrs = json_pack("{s:o}", "message", dtf_json_text(message));
        *output = (dtf_tf_value){
            .tensor = dtf_build_from(node->builder, "PreventGradient", attrs, inputs.items, (int)inputs.count)};
    }
}

static void translate_and_override(dtf_tf_node *node) {
    node->row = node->place.scope->reader->find_op(node->place.vertex->op);
    node->row->translate(node);
    const char *type = dtf_tf_string(node, "_gradient_op_type", node->place.vertex->op);
    if (dtf_tf_is_refused(node) || !node->outputs.count || dtf_tf_is(node->place.vertex, type) || is_silu(node->place))
        return;
    const dtf_tf_body *function = registered_function(node->model->tensorflow, type);
    bool is_custom = dtf_tf_is(node->place.vertex, "IdentityN");
    if (is_custom && is_recomputed(node, function))
        return;
    // tf.custom_gradient's node has the result as an input, before the arguments.
    bool is_unary = node->input_count == 1 + is_custom;
    double factor = !is_unary ? NAN : strcmp(type, "Identity") == 0 ? 1 : factor_of(node, function);
    dtf_output x = isnan(factor) ? (dtf_output){0} : dtf_tf_input(node, is_custom);
    dtf_output y = node->outputs.items[0].tensor;
    if (is_real(x) && is_real(y) && have_one_shape(x, y))
        dtf_tf_give(node, 0, dtf_build(node->builder, "PassGradient", json_pack("{s:f}", "factor", factor), y, x));
    else
        prevent_gradient(node, type);
}

bool dtf_tf_translate_with_gradient(dtf_tf_place place, const dtf_tf_op *op) {
    dtf_tf_op row = *op;
    row.translate = translate_and_override;
    return dtf_tf_translate_node(place, dtf_tf_find_attribute(place.vertex->proto, "_gradient_op_type") ? &row : op);
}
