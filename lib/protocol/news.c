#include "protocol/news.h"

#include <math.h>

// clang-format off
#define DTF_THIS dtf_tape_cursor
DTF_DEFINE_MESSAGE({DTF_KEY(name)}, {DTF_OPTIONAL(tape)}, {DTF_KEY(events)}, {DTF_KEY(subjects)});
#undef DTF_THIS

#define DTF_THIS dtf_tape_reply
DTF_DEFINE_MESSAGE(
    {DTF_KEY(piece)}, {DTF_NESTED(next, dtf_tape_cursor)}, {DTF_KEY(events)}, {DTF_KEY(more)}, {DTF_KEY(done)});
#undef DTF_THIS

#define DTF_THIS dtf_poll_request
DTF_DEFINE_MESSAGE({DTF_KEY(wait), .max = 30}, {DTF_KEY(take)}, {DTF_NESTED(trace, dtf_tape_cursor), .optional = true});
#undef DTF_THIS

#define DTF_THIS dtf_staleness
DTF_DEFINE_MESSAGE({DTF_KEY(mean)}, {DTF_KEY(max)});
#undef DTF_THIS

#define DTF_THIS dtf_step_report
DTF_DEFINE_MESSAGE(
    {DTF_KEY(step)}, {DTF_KEY(time)}, {DTF_MEASURE(loss)}, {DTF_KEY(metrics)}, {DTF_OPTIONAL(dropped), .fallback = -1},
    {DTF_NESTED(staleness, dtf_staleness), .optional = true});
#undef DTF_THIS

#define DTF_THIS dtf_range_end
DTF_DEFINE_MESSAGE(
    {DTF_KEY(sequence)}, {DTF_KEY(step)}, {DTF_OPTIONAL(metrics)},
    {DTF_MEASURE(first_loss), .optional = true, .fallback = NAN},
    {DTF_MEASURE(recent_loss), .optional = true, .fallback = NAN});
#undef DTF_THIS

#define DTF_THIS dtf_step_failure
DTF_DEFINE_MESSAGE({DTF_KEY(error)}, {DTF_KEY(step)});
#undef DTF_THIS

#define DTF_THIS dtf_step_wait
DTF_DEFINE_MESSAGE({DTF_KEY(step), .min = -1}, {DTF_KEY(task)}, {DTF_KEY(seconds)}, {DTF_KEY(what)});
#undef DTF_THIS

#define DTF_THIS dtf_quiet_link
DTF_DEFINE_MESSAGE({DTF_KEY(task)}, {DTF_KEY(sent)}, {DTF_KEY(received)}, {DTF_KEY(seconds)});
#undef DTF_THIS

#define DTF_THIS dtf_quiet_links
DTF_DEFINE_MESSAGE({DTF_LIST(links, dtf_quiet_link)});
#undef DTF_THIS

#define DTF_THIS dtf_decoding_progress
DTF_DEFINE_MESSAGE({DTF_KEY(file)}, {DTF_KEY(done)}, {DTF_KEY(total)});
#undef DTF_THIS

#define DTF_THIS dtf_shard_result
DTF_DEFINE_MESSAGE({DTF_KEY(staging)}, {DTF_OPTIONAL(summary)}, {DTF_OPTIONAL(error)});
#undef DTF_THIS

#define DTF_THIS dtf_news
DTF_DEFINE_MESSAGE(
    {DTF_KEY(leaving)}, {DTF_LIST(reports, dtf_step_report)}, {DTF_NESTED(decoding, dtf_decoding_progress), .optional = true},
    {DTF_NESTED(saved, dtf_shard_result), .optional = true}, {DTF_NESTED(trace, dtf_tape_reply), .optional = true},
    {DTF_KEY(generation)}, {DTF_NESTED(done, dtf_range_end), .optional = true},
    {DTF_NESTED(failed, dtf_step_failure), .optional = true}, {DTF_NESTED(broken, dtf_step_failure), .optional = true},
    {DTF_NESTED(full, dtf_step_failure), .optional = true},
    {DTF_NESTED(waiting, dtf_step_wait), .optional = true}, {DTF_NESTED(quiet, dtf_quiet_links), .optional = true});
#undef DTF_THIS
// clang-format on
