// What TensorFlow's ops on images share. dtf has channels last, so an op that has them first stands between two
// Transposes, most of which cancel later (import/layouts.h).
#pragma once

#include "import/tensorflow/node.h"

static inline bool dtf_tf_has_channels_first(dtf_tf_node *node) {
    static const char *const formats[] = {"NHWC", "NCHW", "NDHWC", "NCDHW", "CHANNELS_LAST", "CHANNELS_FIRST", NULL};
    return dtf_tf_choice(node, "data_format", formats) % 2;
}

static inline dtf_output dtf_tf_to_channels_last(dtf_tf_node *node, dtf_output x) {
    int last = dtf_spec_of(x).shape.rank - 1;
    if (last < 2)
        dtf_tf_refuse(node, "an input of rank %d", last + 1);
    return dtf_tf_has_channels_first(node) ? dtf_build_move_axis(node->builder, x, 1, last) : x;
}

static inline dtf_output dtf_tf_from_channels_last(dtf_tf_node *node, dtf_output y) {
    return dtf_tf_has_channels_first(node) ? dtf_build_move_axis(node->builder, y, dtf_spec_of(y).shape.rank - 1, 1)
                                           : y;
}
