#include "protocol/runs.h"

static const char *const wish_names[] = {"save", "stop", "cancel", "summarize", NULL};

// clang-format off
#define DTF_THIS dtf_run_id
DTF_DEFINE_MESSAGE({DTF_KEY(run)});
#undef DTF_THIS

#define DTF_THIS dtf_run_summary
DTF_DEFINE_MESSAGE(
    {DTF_KEY(run)}, {DTF_OPTIONAL(graph_name)}, {DTF_OPTIONAL(action)},
    {DTF_KEY(state), .choices = dtf_run_state_names}, {DTF_OPTIONAL(mode)}, {DTF_OPTIONAL(step), .fallback = -1},
    {DTF_OPTIONAL(steps), .fallback = -1}, {DTF_KEY(detached)}, {DTF_OPTIONAL(checkpoint_dir)}, {DTF_OPTIONAL(master)});
#undef DTF_THIS

#define DTF_THIS dtf_run_list
DTF_DEFINE_MESSAGE({DTF_LIST(runs, dtf_run_summary)});
#undef DTF_THIS

#define DTF_THIS dtf_event_page
DTF_DEFINE_MESSAGE({DTF_KEY(events), .json_types = DTF_JSON(ARRAY)}, {DTF_KEY(next)}, {DTF_KEY(incarnation)});
#undef DTF_THIS

#define DTF_THIS dtf_signal_request
DTF_DEFINE_MESSAGE({DTF_KEY(action), .choices = wish_names});
#undef DTF_THIS

#define DTF_THIS dtf_transfer_reply
DTF_DEFINE_MESSAGE({DTF_KEY(request)}, {DTF_OPTIONAL(error)});
#undef DTF_THIS

#define DTF_THIS dtf_sample_reply
DTF_DEFINE_MESSAGE({DTF_KEY(run)}, {DTF_KEY(pieces), .json_types = DTF_JSON(ARRAY)}, {DTF_KEY(silent)});
#undef DTF_THIS

#define DTF_THIS dtf_join_request
DTF_DEFINE_MESSAGE({DTF_KEY(address)}, {DTF_OPTIONAL(index), .fallback = -1, .max = INT32_MAX - 1});
#undef DTF_THIS

#define DTF_THIS dtf_join_reply
DTF_DEFINE_MESSAGE({DTF_KEY(job)}, {DTF_KEY(index), .max = INT32_MAX}, {DTF_KEY(cluster)});
#undef DTF_THIS
// clang-format on
