// Whether the files of --output, --export and --trace can be written, and without harm.
#pragma once

#include "front/job.h"
#include "import/import.h"
#include "options.h"

// Refuses one that would replace a file that the run reads, a part of a checkpoint, or another of the three; and an
// export to ONNX that cannot be made. Of one that can, it tells what the user may not expect.
DTF_MUST_USE dtf_status check_outputs(const run_options *options, const dtf_job *job, const dtf_models *models,
                                      const char *data_dir);
