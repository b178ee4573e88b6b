// Whether a job's models can be trained as they are given.
#pragma once

#include "import/models.h"

// Refuses to train while the loss has a gradient for a weight that may or may not be meant to be trained; and a frozen
// graph that leaves nothing to train.
DTF_MUST_USE dtf_status dtf_models_check_training(const dtf_models *models, const dtf_job *job);
