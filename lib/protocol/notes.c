#include "protocol/notes.h"

// clang-format off
#define DTF_THIS dtf_origin
DTF_DEFINE_MESSAGE(
    {DTF_KEY(from), .choices = dtf_origin_names}, {DTF_OPTIONAL(checkpoint)}, {DTF_OPTIONAL(checksum)},
    {DTF_KEY(step)});
#undef DTF_THIS

#define DTF_THIS dtf_offsets
DTF_DEFINE_MESSAGE(
    {DTF_KEY(steps)}, {DTF_KEY(examples), .min = -DTF_MAX_COUNT}, {DTF_KEY(run_steps)}, DTF_HEAD_START_KEYS);
#undef DTF_THIS

#define DTF_THIS dtf_notes
DTF_DEFINE_MESSAGE(
    {DTF_KEY(generation)}, {DTF_KEY(replicas)}, {DTF_NESTED(origin, dtf_origin)}, {DTF_NESTED(offsets, dtf_offsets)},
    {DTF_KEY(tasks)}, {DTF_KEY(holders)}, {DTF_KEY(in_step)}, {DTF_OPTIONAL(best)});
#undef DTF_THIS
// clang-format on
