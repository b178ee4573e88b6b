// Reads the files of a graph file's "model", on the client.
//
// What the run needs of them is added to the document as plain nodes, under "_imported", so the master and the tasks
// know no model format. Their weights stay in the files until the client sends them.
#pragma once

#include "import/models.h"

typedef struct {
    const char *folder;       // that paths are relative to
    const char *const *names; // of further values that the run needs, as the command line gives them
    size_t name_count;
    bool exports;      // it writes an ONNX file, so it needs the models' own outputs unless the document lists others
    bool describes;    // it needs all their outputs, and gaps are no error: the document then stays as it is
    size_t feed_count; // the last so many of `names` are given their values
} dtf_import_request;

// Does nothing for a document without a model. `models` starts zeroed, and must be freed even after a failure; it
// borrows from the document.
DTF_MUST_USE dtf_status dtf_import_models(json_t *document, const dtf_import_request *request, dtf_models *models);
