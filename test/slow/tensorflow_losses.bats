#!/usr/bin/env bats
# TF_PYTHON is any Python that has tensorflow, keras and tf_keras.
# shellcheck disable=SC2154 # the helpers set variables

load helpers

@test "the losses of tf.losses, tf.nn and both Keras train as in TensorFlow, alone and on a cluster" {
    python=${TF_PYTHON:-python3}
    "$python" -c 'import importlib.util as u; assert u.find_spec("tf_keras")' 2>/dev/null ||
        skip "$python lacks tensorflow or tf_keras; set TF_PYTHON"
    TF_CPP_MIN_LOG_LEVEL=2 "$python" "$top/test/slow/tensorflow_losses.py" dtf-run .
}
