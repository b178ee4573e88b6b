#!/usr/bin/env bats
# Recurrent models of Keras 2, Keras 3 and TensorFlow 1 train in dtf as they do in TensorFlow.
# TF_PYTHON needs tensorflow, keras and tf_keras, and MODELS_PYTHON onnxruntime and safetensors.
# shellcheck disable=SC2154 # the helpers set variables

load helpers

# agree GLOB...
agree() {
    [[ ${TF_PYTHON:-} && ${MODELS_PYTHON:-} ]] || skip "TF_PYTHON and MODELS_PYTHON are not both set"
    "$TF_PYTHON" -B "$top/test/slow/tensorflow_recurrent.py" models "$@"
    "$MODELS_PYTHON" -B "$top/test/slow/tensorflow_recurrent_check.py" models/*
}

@test "Keras 2's recurrent layers" {
    agree 'keras2-*'
}

@test "Keras 3's recurrent layers" {
    agree 'keras3-*'
}

@test "scripts' loops and cells, with either kind of control flow" {
    agree 'v[12]-*'
}
