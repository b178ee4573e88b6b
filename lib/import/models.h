// The entries of a graph file's "model", each opened in its format.
#pragma once

#include "front/job.h"
#include "import/model.h"

enum { DTF_MOST_MODELS = 64 };

typedef DTF_VEC(dtf_model) dtf_models;

// Whether it is of a kind that "model" takes.
bool dtf_is_model_path(const char *path);

// As dtf_job_read_file, and says so if the path is a model's.
DTF_MUST_USE dtf_status dtf_read_graph_file(const char *path, json_t **document);

// `models` starts zeroed, and must be freed even after a failure; it borrows from the entries.
DTF_MUST_USE dtf_status dtf_models_open(json_t *entries, const char *folder, dtf_models *models);
void dtf_models_free(dtf_models *models);
