// The files that hold a TensorFlow graph. Large constants stay on the disk, and errors name the file.
#pragma once

#include "formats/tensorflow/types.h"

typedef enum { DTF_TF_META_GRAPH, DTF_TF_SAVED_MODEL, DTF_TF_FROZEN_GRAPH } dtf_tf_file_kind;

typedef struct {
    dtf_tf_file_kind kind;
    char *path;   // of the file that was read
    char *folder; // a SavedModel's; else NULL
    char *prefix; // where its checkpoint would be; NULL for a frozen graph
    int fd;

    ProtobufCMessage *message;
    const Tf__MetaGraph *meta; // NULL for a frozen graph; of a SavedModel, the one to serve
    const Tf__Graph *graph;
} dtf_tf_file;

// The path is any that dtf_tf_find_graph takes.
DTF_MUST_USE dtf_status dtf_tf_file_open(const char *path, dtf_tf_file **out);
void dtf_tf_file_close(dtf_tf_file *file); // NULL is allowed

// NULL if there is none.
const Tf__Collection *dtf_tf_collection(const dtf_tf_file *file, const char *key);
const Tf__Value *dtf_tf_find_attribute(const Tf__Node *node, const char *name);
