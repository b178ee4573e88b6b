// What is known of a TensorFlow model once its file is open.
#pragma once

#include "import/model.h"
#include "import/tensorflow/body.h"

typedef struct dtf_tf_model {
    dtf_tf_file *file;
    dtf_tf_bodies bodies;
    const Tf__Signature *signature;     // that the run uses; or NULL
    struct dtf_tf_variables *variables; // import/tensorflow/weights.h
} dtf_tf_model;
