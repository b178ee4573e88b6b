// Whether the files of --output, --export and --trace can be written, and without harm.
#pragma once

#include "plan.h"

// Refuses one that would replace a file that the run reads, a part of a checkpoint, or another of the three; and an
// export to ONNX that cannot be made. Of an export that can, it tells what the user may not expect.
DTF_MUST_USE dtf_status check_outputs(const run_options *options, const run_plan *plan, const char *data_dir);
