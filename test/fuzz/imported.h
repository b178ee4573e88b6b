// A graph file with a model through the whole import. Whatever the importer lists, the job must accept.
#pragma once

#include <stdio.h>

#include "accepted.h"
#include "import/import.h"

static inline dtf_status fuzz_drop_block(void *context, int64_t offset, const void *bytes, size_t length) {
    (void)context;
    (void)bytes;
    return offset + (int64_t)length > 64 << 20 ? dtf_invalid("enough") : DTF_OK;
}

static inline void fuzz_import(json_t *document, const dtf_import_request *request) {
    DTF_CLEANUP(dtf_models_free) dtf_models models = {0};
    if (!accepted(dtf_import_models(document, request, &models)) || request->describes)
        return;
    json_object_del(document, "data"); // they only steer the import
    json_object_del(document, "train");
    dtf_job *job;
    dtf_status status = dtf_job_parse(document, &job);
    if (status) {
        (void)fprintf(stderr, "a job must accept what has been imported: %s\n", status->message);
        abort();
    }
    dtf_job_free(job);
    DTF_EACH (weight, &models.items->weights)
        if (weight->stream)
            accepted(weight->stream(weight->source, fuzz_drop_block, NULL));
}
