#!/usr/bin/env bats
# Whole models train and predict as in TensorFlow. TF_PYTHON is any Python that has tensorflow, keras and tf_keras.
# shellcheck disable=SC2154 # the helpers set variables

load helpers

# models NAME...: shows the figures even if the test passes.
models() {
    local python=${TF_PYTHON:-python3} status=0
    "$python" -c 'import importlib.util as u; assert u.find_spec("tf_keras")' 2>/dev/null ||
        skip "$python lacks tensorflow or tf_keras; set TF_PYTHON"
    "$python" -B "$top/test/slow/tensorflow_models.py" "$@" >figures.out || status=$?
    sed 's/^/# /' figures.out >&3
    return "$status"
}

@test "TensorFlow 1's batch normalization under a flag, and a frozen graph" {
    models tf1-{fused,spelt_out,frozen}
}

@test "Keras' layers for images, in inference and in training mode" {
    models keras{2,3}-{u_net,u_net-training,image_layers}
}

@test "Keras' layers for texts" {
    models keras{2,3}-{transformer,transformer_any_length,cnn_1d,sequence_layers,lstm}
}

@test "ResNet50" {
    models keras{2,3}-resnet50 keras2-resnet50-training
}

@test "MobileNetV2" {
    models keras{2,3}-mobilenet_v2 keras3-mobilenet_v2-training
}

@test "MobileNetV3 and EfficientNetB0" {
    models keras{2,3}-mobilenet_v3 keras3-efficientnet
}

@test "DenseNet121, Xception and ConvNeXt" {
    models keras2-densenet keras3-{xception,convnext}
}
