// ONNX's LSTM, GRU and RNN. Each direction is one node of dtf's, whose batch comes first.
#include <strings.h>

#include "import/onnx/node.h"

enum { X, W, R, BIAS, LENGTHS, FIRST_STATE, PEEPHOLES = 7, MOST_INPUTS = 7 };
enum { FORWARD, REVERSE, BOTH };

static bool is_named(const ProtobufCBinaryData *bytes, const char *name) {
    return bytes->len == strlen(name) && strncasecmp((const char *)bytes->data, name, bytes->len) == 0;
}

// Only a plain RNN has a choice of them.
static json_t *cell_attrs(dtf_onnx_node *node, int direction) {
    static const char *const usual[] = {"Sigmoid", "Tanh", "Tanh"};
    bool lstm = strcmp(node->op, "LSTM") == 0, gru = strcmp(node->op, "GRU") == 0;
    size_t count = lstm ? 3 : gru ? 2 : 1, first = (size_t)direction * count;
    const Onnx__AttributeProto *written = dtf_onnx_attribute(node, "activations");
    json_t *attrs = json_object();
    for (size_t i = 0; written && i < count && first + i < written->n_strings; i++) {
        if (count == 1 && is_named(&written->strings[first], "Relu"))
            json_object_set_new(attrs, "activation", json_string("relu"));
        else if (!is_named(&written->strings[first + i], usual[count == 1 ? 1 : i]))
            dtf_onnx_refuse(node, "other activations than the usual ones");
    }
    if (gru)
        json_object_set_new(attrs, "linear_before_reset", json_boolean(dtf_onnx_int(node, "linear_before_reset", 0)));
    return attrs;
}

static dtf_output of_direction(dtf_onnx_node *node, int input, int axis, int direction) {
    dtf_builder *b = node->builder;
    dtf_output one =
        dtf_build_slice(b, dtf_onnx_input(node, input), axis, dtf_size_number(b, direction), dtf_size_number(b, 1), 1);
    return dtf_build_squeeze(b, one, axis);
}

static dtf_output run_direction(dtf_onnx_node *node, dtf_output x, int direction, bool reverse, bool batch_first,
                                int states) {
    dtf_builder *b = node->builder;
    dtf_output inputs[MOST_INPUTS] = {x, of_direction(node, W, 0, direction), of_direction(node, R, 0, direction)};
    dtf_output zero = dtf_build_scalar(b, 0);
    dtf_sizes biases = {1, {dtf_size_linear(b, dtf_size_of(b, inputs[R], 0), 2, 0)}};
    dtf_sizes state = {2, {dtf_size_of(b, x, 0), dtf_size_of(b, inputs[R], 1)}};
    inputs[BIAS] = dtf_onnx_input(node, BIAS).node ? of_direction(node, BIAS, 0, direction)
                                                   : dtf_build_broadcast(b, zero, &biases);
    int count = BIAS + 1;
    for (int input = FIRST_STATE; input < FIRST_STATE + states; input++)
        inputs[count++] = dtf_onnx_input(node, input).node ? of_direction(node, input, batch_first, direction)
                                                           : dtf_build_broadcast(b, zero, &state);
    if (dtf_onnx_input(node, LENGTHS).node)
        inputs[count++] = dtf_onnx_input(node, LENGTHS);
    json_t *attrs = cell_attrs(node, direction);
    json_object_set_new(attrs, "reverse", json_boolean(reverse));
    return dtf_build_from(b, node->op, attrs, inputs, count);
}

static void recurrent(dtf_onnx_node *node) {
    static const char *const directions[] = {"forward", "reverse", "bidirectional", NULL};
    dtf_builder *b = node->builder;
    int way = dtf_onnx_choice(node, "direction", directions), count = way == BOTH ? 2 : 1;
    int states = strcmp(node->op, "LSTM") == 0 ? 2 : 1;
    bool batch_first = dtf_onnx_int(node, "layout", 0);
    (void)dtf_onnx_attribute(node, "hidden_size"); // R's own
    if (node->input_count > PEEPHOLES || dtf_onnx_int(node, "input_forget", 0))
        dtf_onnx_refuse(node, node->input_count > PEEPHOLES ? "peepholes" : "input_forget");
    if (dtf_onnx_rank(node, X) != 3)
        dtf_onnx_refuse(node, "an input of %d axes", dtf_onnx_rank(node, X));
    dtf_output x = dtf_build_move_axis(b, dtf_onnx_input(node, X), !batch_first, 0), layers[2];
    for (int direction = 0; direction < count; direction++)
        layers[direction] = run_direction(node, x, direction, direction || way == REVERSE, batch_first, states);
    for (int port = 0; port <= states; port++) {
        int axis = (port == 0) + batch_first;
        dtf_output parts[2];
        for (int direction = 0; direction < count; direction++) {
            dtf_output own = dtf_port(layers[direction], port);
            parts[direction] = dtf_build_unsqueeze(b, port ? own : dtf_build_move_axis(b, own, 0, !batch_first), axis);
        }
        dtf_onnx_give(node, port,
                      count == 1 ? parts[0]
                                 : dtf_build_from(b, "Concat", json_pack("{s:i}", "axis", axis), parts, count));
    }
}

const dtf_onnx_op dtf_onnx_recurrent_ops[] = {
    {"LSTM", recurrent, 3, .max_inputs = 8},
    {"GRU", recurrent, 3, .max_inputs = 6},
    {"RNN", recurrent, 3, .max_inputs = 6},
    {0},
};
