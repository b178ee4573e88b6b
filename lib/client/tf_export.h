// --export for TensorFlow: the checkpoint that the run started from, or its SavedModel, with the new values.
#pragma once

#include "client/init.h"

typedef struct dtf_tf_export dtf_tf_export;
typedef DTF_VEC(const char *) dtf_tf_export_texts;

// Whether it ends in ".ckpt" or ".ckpt-100", for a checkpoint; or in "/", for a SavedModel.
bool dtf_is_tf_export_path(const char *path);

// Refuses what could not be written, and writes nothing. All are borrowed, and `init` may be NULL.
DTF_MUST_USE dtf_status dtf_tf_export_plan(const char *path, const dtf_job *job, const dtf_models *models,
                                           const dtf_init *init, dtf_tf_export **export);
void dtf_tf_export_free(dtf_tf_export *self); // NULL is allowed

// The files that it may replace; and sentences on what the user may not expect.
const dtf_tf_export_texts *dtf_tf_export_files(const dtf_tf_export *self);
const dtf_tf_export_texts *dtf_tf_export_remarks(const dtf_tf_export *self);

// It fails as dtf_export does, leaving the older export, and may then be tried again.
DTF_MUST_USE dtf_status dtf_tf_export_write(dtf_tf_export *self, dtf_transfer *transfer);
