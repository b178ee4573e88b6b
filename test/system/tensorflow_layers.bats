#!/usr/bin/env bats
# What TensorFlow spells out becomes one op. The cases are those whose values tensorflow_ops_test checks.
# shellcheck disable=SC2154 # the helpers set variables

load helpers

# reads_as FAMILY CASE OPS: besides those that move no data.
reads_as() {
    jq -n --arg model "$top/test/fixtures/tensorflow/ops/$1.pb" --arg y "$2/y0" '{$model, fetch: [$y]}' >graph.json
    same "$2: $(dtf-inspect placement graph.json --json | jq -r '[.nodes[] | select(.kind == "user").op]
        - ["Identity", "Const", "Placeholder", "Reshape", "Broadcast"] | sort | join(" ")')" "$2: $3"
}

@test "a layer norm is one op, as either Keras or a script has it" {
    local name
    for name in keras2 keras2_small_epsilon keras3 by_hand; do
        reads_as norm "layer_norm_$name" LayerNorm
    done
}

@test "so is a batch norm whose statistics need no gradient" {
    reads_as norm given BatchNorm
    reads_as norm given_by_hand BatchNorm
    reads_as norm given_first 'BatchNorm Transpose'
}

@test "a convolution takes in its dilation, and the zeros around its input" {
    local name
    for name in atrous atrous_depthwise atrous_1d conv_padded conv_causal; do
        reads_as window "$name" Conv2D
    done
    reads_as window conv_padded_same 'Conv2D Pad'
    reads_as window transposed_open Conv2DTranspose
}

@test "a pool goes before a bias and a Relu" {
    reads_as window max_pool_of_relu 'BiasAdd MaxPool Relu'
    same "$(dtf-inspect placement graph.json --json | jq -r '[.nodes[].op | select(test("Pool|Bias|Relu"))] | join(" ")')" \
        'MaxPool BiasAdd Relu'
}
