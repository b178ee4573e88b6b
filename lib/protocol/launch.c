#include "protocol/launch.h"

// clang-format off
#define DTF_THIS dtf_rank_entry
DTF_DEFINE_MESSAGE({DTF_KEY(address)}, {DTF_KEY(cores)}, {DTF_KEY(gpus)});
#undef DTF_THIS

#define DTF_THIS dtf_rank_request
DTF_DEFINE_MESSAGE(
    {DTF_KEY(launch)}, {DTF_KEY(rank)}, {DTF_KEY(size)}, {DTF_KEY(ps)}, {DTF_NESTED(entry, dtf_rank_entry)},
    {DTF_KEY(wait), .max = DTF_MAX_SECONDS});
#undef DTF_THIS

#define DTF_THIS dtf_rank_list
DTF_DEFINE_MESSAGE({DTF_LIST(ranks, dtf_rank_entry)});
#undef DTF_THIS

#define DTF_THIS dtf_verdict_request
DTF_DEFINE_MESSAGE({DTF_KEY(name)});
#undef DTF_THIS

#define DTF_THIS dtf_chief_ending
DTF_DEFINE_MESSAGE({DTF_KEY(code), .max = UINT8_MAX}, {DTF_KEY(step), .min = -1}, {DTF_KEY(checkpoint)});
#undef DTF_THIS

#define DTF_THIS dtf_verdict_reply
DTF_DEFINE_MESSAGE({DTF_NESTED(ending, dtf_chief_ending), .optional = true});
#undef DTF_THIS
// clang-format on
