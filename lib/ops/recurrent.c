#include "ops/recurrent.h"

#include "ir/builder.h"
#include "ops/cut.h"
#include "ops/infer.h"

enum { X = DTF_RECURRENT_X, W, R, BIAS, H0 };
enum { GATES, PREVIOUS, MEMORY }; // among the hidden outputs
enum { MOST_OUTPUTS = 6, GRAD_R = 0, GRAD_DY };

// --- Shapes

static int count_outputs(const void *untyped, int input_count) {
    (void)input_count;
    const dtf_recurrent_params *params = untyped;
    return 1 + params->state_count + (params->layer == DTF_RNN ? 2 : 3);
}

static bool has_two_sides(const dtf_recurrent_params *params) {
    return params->linear_before_reset; // which only a GRU has
}

static int count_grad_outputs(const void *params, int input_count) {
    (void)input_count;
    return 1 + ((const dtf_recurrent_params *)params)->state_count + has_two_sides(params);
}

// `sequences` starts with the batch and the length.
static dtf_spec output_spec(const dtf_recurrent_params *params, const dtf_shape *sequences, int64_t hidden, int port) {
    int64_t batch = sequences->dims[0], length = sequences->dims[1];
    if (port > 0 && port <= params->state_count)
        return (dtf_spec){DTF_FLOAT32, .shape = {2, {batch, hidden}}};
    int64_t width = port == 1 + params->state_count + GATES ? params->gate_count * hidden : hidden;
    return (dtf_spec){DTF_FLOAT32, .shape = {3, {batch, length, width}}};
}

static dtf_status check_sequences(const dtf_inference *call, int input) {
    if (call->inputs[input].dtype == DTF_FLOAT32 && call->inputs[input].shape.rank == 3)
        return DTF_OK;
    return dtf_infer_unexpected(call, input, "float32 [batch, length, features]");
}

static dtf_status find_hidden(const dtf_inference *call, int input, int64_t *hidden) {
    const dtf_spec *r = &call->inputs[input];
    int gates = ((const dtf_recurrent_params *)call->params)->gate_count;
    *hidden = r->shape.rank == 2 ? r->shape.dims[1] : 0;
    if (r->dtype == DTF_FLOAT32 && *hidden > 0 && r->shape.dims[0] == gates * *hidden)
        return DTF_OK;
    return dtf_infer_unexpected(call, input, "r as float32 [%d * hidden, hidden], with a fixed hidden of 1 or more",
                                gates);
}

static dtf_status check_lengths(const dtf_inference *call, int input, int64_t batch) {
    if (input == call->input_count)
        return DTF_OK;
    if (input < call->input_count - 1)
        return dtf_invalid("the lengths must be the last input");
    DTF_TRY_IN(dtf_infer_dtypes(call, input, input, DTF_INTEGERS), "the lengths");
    DTF_TRY_IN(dtf_infer_spec(call, input, call->inputs[input].dtype, &(dtf_shape){1, {batch}}), "the lengths");
    return DTF_OK;
}

static dtf_status infer_layer(const dtf_inference *call) {
    const dtf_recurrent_params *params = call->params;
    dtf_shape x = call->inputs[X].shape;
    int64_t hidden = 0;
    DTF_TRY(check_sequences(call, X));
    DTF_TRY(find_hidden(call, R, &hidden));
    int64_t width = params->gate_count * hidden;
    DTF_TRY_IN(dtf_infer_spec(call, W, DTF_FLOAT32, &(dtf_shape){2, {width, x.dims[2]}}), "w");
    DTF_TRY_IN(dtf_infer_spec(call, BIAS, DTF_FLOAT32, &(dtf_shape){1, {2 * width}}), "the bias");
    int input = H0;
    for (; input < DTF_MIN(call->input_count, H0 + params->state_count) && !dtf_is_lengths(&call->inputs[input]);
         input++)
        DTF_TRY_IN(dtf_infer_spec(call, input, DTF_FLOAT32, &(dtf_shape){2, {x.dims[0], hidden}}), "%s",
                   input == H0 ? "h0" : "c0");
    DTF_TRY(check_lengths(call, input, x.dims[0]));
    for (int port = 0; port < call->output_count; port++)
        call->outputs[port] = output_spec(params, &x, hidden, port);
    return DTF_OK;
}

static dtf_status infer_grad(const dtf_inference *call) {
    const dtf_recurrent_params *params = call->params;
    const dtf_shape *dy = &call->inputs[GRAD_DY].shape;
    int ports = count_outputs(params, 0);
    int64_t hidden = 0;
    DTF_TRY(check_sequences(call, GRAD_DY));
    DTF_TRY(find_hidden(call, GRAD_R, &hidden));
    for (int port = 0; port < ports; port++) {
        dtf_spec expected = output_spec(params, dy, hidden, port);
        DTF_TRY(dtf_infer_spec(call, GRAD_DY + port, DTF_FLOAT32, &expected.shape));
    }
    DTF_TRY(check_lengths(call, GRAD_DY + ports, dy->dims[0]));
    for (int port = 0; port < call->output_count; port++)
        call->outputs[port] = output_spec(params, dy, hidden, port ? port : 1 + params->state_count + GATES);
    return DTF_OK;
}

static double product_flops(const dtf_inference *call, int sequences, int weights) {
    dtf_shape steps = call->inputs[sequences].shape;
    steps.rank = 2;
    return 2 * dtf_shape_work(&steps) * dtf_shape_work(&call->inputs[weights].shape);
}

static double layer_flops(const dtf_inference *call) {
    return product_flops(call, X, W) + product_flops(call, X, R);
}

static double grad_flops(const dtf_inference *call) {
    return product_flops(call, GRAD_DY, GRAD_R);
}

// --- Gradients

static dtf_output run_backward(const dtf_gradient *g) {
    static const char *const names[] = {[DTF_LSTM] = "LSTMGrad", [DTF_GRU] = "GRUGrad", [DTF_RNN] = "RNNGrad"};
    dtf_node *node = g->node;
    const dtf_recurrent_params *params = node->params;
    dtf_output inputs[MOST_OUTPUTS + 2] = {node->inputs[R]}, last = node->inputs[node->input_count - 1];
    int count = GRAD_DY;
    for (int port = 0; port < node->output_count; port++) {
        dtf_output output = {node, port};
        inputs[count++] = port > params->state_count ? output
                          : g->dy[port].node         ? g->dy[port]
                                                     : dtf_build(g->builder, "ZerosLike", NULL, output);
    }
    if (dtf_is_lengths(dtf_output_spec(last)))
        inputs[count++] = last;
    return dtf_build_from(g->builder, names[params->layer], json_incref(node->attrs), inputs, count);
}

static dtf_output as_rows(dtf_builder *b, dtf_output x, int64_t columns) {
    return dtf_build(b, "Reshape", json_pack("{s:[i, I]}", "shape", -1, (json_int_t)columns), x);
}

// The gradient of the weights between `inputs`, with so many features, and the gates.
static dtf_output gradient_of_weights(dtf_builder *b, dtf_output d_gates, dtf_output inputs, int64_t features) {
    json_t *transposed = json_pack("{s:b}", "transpose_a", true);
    if (features <= 0) // no Reshape can name that size
        return dtf_build(b, "Sum", json_pack("{s:i}", "axis", 0), dtf_build(b, "MatMul", transposed, d_gates, inputs));
    d_gates = as_rows(b, d_gates, dtf_spec_of(d_gates).shape.dims[2]);
    return dtf_build(b, "MatMul", transposed, d_gates, as_rows(b, inputs, features));
}

static dtf_output columns_of(dtf_builder *b, dtf_output gates, json_int_t first, json_int_t count) {
    return dtf_build(b, "Slice", json_pack("{s:[i, i, I], s:[i, i, I]}", "begin", 0, 0, first, "size", -1, -1, count),
                     gates);
}

static dtf_output joined(dtf_builder *b, dtf_output first, dtf_output second) {
    return dtf_build(b, "Concat", json_pack("{s:i}", "axis", 0), first, second);
}

static dtf_output gradient_of_r(const dtf_gradient *g, dtf_output d_gates) {
    const dtf_recurrent_params *params = g->node->params;
    dtf_builder *b = g->builder;
    int64_t hidden = dtf_input_spec(g->node, R)->shape.dims[1];
    dtf_output previous = {g->node, 1 + params->state_count + PREVIOUS};
    if (params->layer != DTF_GRU || params->linear_before_reset)
        return gradient_of_weights(b, d_gates, previous, hidden);
    dtf_output reset = {g->node, 1 + params->state_count + MEMORY};
    dtf_output of_gates = gradient_of_weights(b, columns_of(b, d_gates, 0, 2 * hidden), previous, hidden);
    return joined(b, of_gates, gradient_of_weights(b, columns_of(b, d_gates, 2 * hidden, hidden), reset, hidden));
}

static dtf_output sum_of_steps(dtf_builder *b, dtf_output d_gates) {
    return dtf_build(b, "Sum", json_pack("{s:[i, i]}", "axis", 0, 1), d_gates);
}

static void derive_layer(dtf_gradient *g) {
    const dtf_recurrent_params *params = g->node->params;
    const dtf_output *in = g->node->inputs;
    dtf_builder *b = g->builder;
    dtf_output from_x = run_backward(g), from_h = dtf_port(from_x, has_two_sides(params) ? 2 : 0);
    if (g->wanted[R])
        g->dx[R] = gradient_of_r(g, from_h);
    if (g->wanted[W])
        g->dx[W] = gradient_of_weights(b, from_x, in[X], dtf_output_spec(in[W])->shape.dims[1]);
    if (g->wanted[BIAS]) {
        dtf_output half = sum_of_steps(b, from_x);
        g->dx[BIAS] = joined(b, half, has_two_sides(params) ? sum_of_steps(b, from_h) : half);
    }
    if (g->wanted[X])
        g->dx[X] = dtf_build(b, "MatMul", NULL, from_x, in[W]);
    for (int input = H0; input < g->node->input_count; input++)
        if (g->wanted[input])
            g->dx[input] = dtf_port(from_x, 1 + input - H0);
}

// --- Splitting. All but the weights start with the batch.

static bool cut_layer(const dtf_inference *call, dtf_cut *cut) {
    return cut->axis == 0 && dtf_cut_alike(call, cut, ~(1U << W | 1U << R | 1U << BIAS), UINT32_MAX);
}

static bool cut_grad(const dtf_inference *call, dtf_cut *cut) {
    return cut->axis == 0 && dtf_cut_alike(call, cut, ~(1U << GRAD_R), UINT32_MAX);
}

static dtf_status describe(dtf_recurrent_params *params, dtf_recurrent_layer layer, int gate_count, int state_count) {
    params->layer = layer;
    params->gate_count = gate_count;
    params->state_count = state_count;
    return DTF_OK;
}

static dtf_status prepare_lstm(void *params, dtf_arena *arena) {
    (void)arena;
    return describe(params, DTF_LSTM, 4, 2);
}

static dtf_status prepare_gru(void *params, dtf_arena *arena) {
    (void)arena;
    return describe(params, DTF_GRU, 3, 1);
}

static dtf_status prepare_rnn(void *params, dtf_arena *arena) {
    (void)arena;
    return describe(params, DTF_RNN, 1, 1);
}

static const dtf_field lstm_fields[] = {
    {DTF_FIELD(dtf_recurrent_params, reverse, BOOL)},
    {0},
};

static const dtf_field gru_fields[] = {
    {DTF_FIELD(dtf_recurrent_params, reverse, BOOL)},
    {DTF_FIELD(dtf_recurrent_params, linear_before_reset, BOOL), .fallback = true},
    {0},
};

static const char *const activation_names[] = {"tanh", "relu", NULL};

static const dtf_field rnn_fields[] = {
    {DTF_FIELD(dtf_recurrent_params, reverse, BOOL)},
    {DTF_FIELD(dtf_recurrent_params, activation, CHOICE), .choices = activation_names},
    {0},
};

#define ATTRIBUTES(name) .fields = name##_fields, .params_size = sizeof(dtf_recurrent_params), .prepare = prepare_##name
#define LAYER(name) \
    ATTRIBUTES(name), .count_outputs = count_outputs, .infer = infer_layer, .gradient = derive_layer, \
                      .flops = layer_flops, .cut = cut_layer
#define GRAD(name) \
    DTF_OP_INTERNAL, ATTRIBUTES(name), .count_outputs = count_grad_outputs, .infer = infer_grad, .flops = grad_flops, \
                                       .cut = cut_grad

const dtf_op dtf_recurrent_ops[] = {
    {"LSTM", "x, w, r, bias, [h0, c0, lengths]", "a long short-term memory's states, its last h and its last c", 4, 7,
     .hidden_outputs = 3, LAYER(lstm)},
    {"GRU", "x, w, r, bias, [h0, lengths]", "a gated recurrent unit's states, and its last one", 4, 6,
     .hidden_outputs = 3, LAYER(gru)},
    {"RNN", "x, w, r, bias, [h0, lengths]", "a plain recurrent layer's states, and its last one", 4, 6,
     .hidden_outputs = 2, LAYER(rnn)},
    {"LSTMGrad", "r, dy, dh, dc, gates, previous, memory, [lengths]", "the gradients of LSTM's gates, h0 and c0", 7, 8,
     GRAD(lstm)},
    {"GRUGrad", "r, dy, dh, gates, previous, memory, [lengths]", "the gradients of GRU's gates and h0", 6, 7,
     GRAD(gru)},
    {"RNNGrad", "r, dy, dh, gates, previous, [lengths]", "the gradients of RNN's gate and h0", 5, 6, GRAD(rnn)},
    {0},
};
