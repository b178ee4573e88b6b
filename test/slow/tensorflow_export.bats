#!/usr/bin/env bats
# TensorFlow takes back what --export writes. TF_PYTHON is any Python that has tensorflow, keras and tf_keras.
# shellcheck disable=SC2154 # the helpers set variables

load helpers

with_tensorflow() {
    local python=${TF_PYTHON:-python3}
    "$python" -c 'import importlib.util as u; assert u.find_spec("tf_keras")' 2>/dev/null ||
        skip "$python lacks tensorflow or tf_keras; set TF_PYTHON"
    TF_CPP_MIN_LOG_LEVEL=2 "$python" "$top/test/slow/tensorflow_export.py" dtf-run "$@"
}

@test "a script's Saver restores the checkpoint, with the values that TensorFlow's own steps give" {
    with_tensorflow saver saver_without_checkpoint own_graph
}

@test "tf.train.Checkpoint consumes the checkpoint, with each Keras' Adam" {
    with_tensorflow training_checkpoint
}

@test "the SavedModels of Keras 3, Keras 2 and tf.Module predict as dtf does" {
    with_tensorflow keras3 keras2 module
}
