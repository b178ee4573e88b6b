#include "protocol/events.h"

#include <math.h>
#include <string.h>

#include "base/json.h"

const char *const dtf_transfer_names[] = {"init", "feed", "export", "fetch", "predict", NULL};

// clang-format off
#define DTF_THIS dtf_started_task
DTF_DEFINE_MESSAGE({DTF_KEY(name)}, {DTF_KEY(address)}, {DTF_KEY(pid)});
#undef DTF_THIS

#define DTF_THIS dtf_start_event
DTF_DEFINE_EVENT("start",
    {DTF_KEY(run)}, {DTF_KEY(step)}, {DTF_KEY(master)}, {DTF_LIST(tasks, dtf_started_task)}, {DTF_KEY(mode)},
    {DTF_KEY(from), .choices = dtf_origin_names}, {DTF_OPTIONAL(checkpoint)}, {DTF_OPTIONAL(steps), .fallback = -1},
    {DTF_NESTED(_origin, dtf_origin)});
#undef DTF_THIS

#define DTF_THIS dtf_step_event
DTF_DEFINE_EVENT("step",
    {DTF_KEY(step)}, {DTF_MEASURE(loss)}, {DTF_KEY(metrics)}, {DTF_OPTIONAL(dropped), .fallback = -1},
    {DTF_NESTED(staleness, dtf_staleness), .optional = true},
    {DTF_KEY(learning_rate), .json_types = DTF_JSON(REAL) | DTF_JSON(STRING) | DTF_JSON(ARRAY)},
    {DTF_KEY(examples_per_second), .max = 0x1p63}, {DTF_MEASURE(steps_per_second)});
#undef DTF_THIS

#define DTF_THIS dtf_checkpoint_event
DTF_DEFINE_EVENT("checkpoint", {DTF_KEY(step)}, {DTF_KEY(path)});
#undef DTF_THIS

#define DTF_THIS dtf_recovered_event
DTF_DEFINE_EVENT("recovered", {DTF_KEY(step)}, {DTF_KEY(lost)});
#undef DTF_THIS

#define DTF_THIS dtf_eval_event
DTF_DEFINE_EVENT("eval", {DTF_KEY(step)}, {DTF_KEY(examples)}, {DTF_KEY(metrics)});
#undef DTF_THIS

#define DTF_THIS dtf_best_event
DTF_DEFINE_EVENT("best",
    {DTF_KEY(step)}, {DTF_KEY(metric)}, {DTF_KEY(stopped)}, {DTF_OPTIONAL(best_step), .fallback = -1},
    {DTF_MEASURE(value), .optional = true, .fallback = NAN}, {DTF_OPTIONAL(checkpoint)});
#undef DTF_THIS

#define DTF_THIS dtf_note_event
DTF_DEFINE_EVENT("_note", {DTF_KEY(message)});
#undef DTF_THIS

#define DTF_THIS dtf_progress_event
DTF_DEFINE_EVENT("_progress", {DTF_KEY(file)}, {DTF_KEY(done)}, {DTF_KEY(total)});
#undef DTF_THIS

#define DTF_THIS dtf_trace_event
DTF_DEFINE_EVENT("_trace", {DTF_KEY(piece)}, {DTF_KEY(first)}, {DTF_KEY(complete)});
#undef DTF_THIS

#define DTF_THIS dtf_graph_event
DTF_DEFINE_EVENT("_graph", {DTF_KEY(nodes), .json_types = DTF_JSON(ARRAY)});
#undef DTF_THIS

#define DTF_THIS dtf_histograms_event
DTF_DEFINE_EVENT("_histograms", {DTF_KEY(step)}, {DTF_KEY(variables)});
#undef DTF_THIS

#define DTF_THIS dtf_listed_piece
DTF_DEFINE_MESSAGE(
    {DTF_KEY(task)}, {DTF_KEY(address)}, {DTF_KEY(container)}, {DTF_KEY(key)}, {DTF_KEY(first_row)}, {DTF_KEY(rows)});
#undef DTF_THIS

#define DTF_THIS dtf_listed_tensor
DTF_DEFINE_MESSAGE(
    {DTF_KEY(name)}, {DTF_KEY(variable)}, {DTF_KEY(slot)}, {DTF_KEY(whole)}, {DTF_LIST(pieces, dtf_listed_piece)},
    {DTF_OPTIONAL(table)});
#undef DTF_THIS

#define DTF_THIS dtf_transfer_event
DTF_DEFINE_EVENT("_transfer",
    {DTF_KEY(request)}, {DTF_KEY(step)}, {DTF_KEY(purpose), .choices = dtf_transfer_names}, {DTF_KEY(parts)},
    {DTF_LIST(tensors, dtf_listed_tensor)}, {DTF_OPTIONAL(coding)}, DTF_HEAD_START_KEYS);
#undef DTF_THIS

#define DTF_THIS dtf_end_event
DTF_DEFINE_EVENT("_end", {DTF_KEY(step)}, {DTF_KEY(outcome), .choices = dtf_run_state_names}, {DTF_OPTIONAL(error)});
#undef DTF_THIS
// clang-format on

const dtf_message_type *const dtf_event_types[] = {&dtf_step_event_type,       &dtf_start_event_type,
                                                   &dtf_checkpoint_event_type, &dtf_recovered_event_type,
                                                   &dtf_eval_event_type,       &dtf_best_event_type,
                                                   &dtf_note_event_type,       &dtf_progress_event_type,
                                                   &dtf_trace_event_type,      &dtf_graph_event_type,
                                                   &dtf_histograms_event_type, &dtf_transfer_event_type,
                                                   &dtf_end_event_type,        NULL};

dtf_status dtf_event_read(json_t *json, const dtf_message_type **type, void **event) {
    const char *kind = dtf_json_string_at(json, "event");
    for (const dtf_message_type *const *each = dtf_event_types; *each; each++) {
        if (strcmp((*each)->event, kind) == 0) {
            *type = *each;
            return dtf_context(dtf_message_read(*each, json, event), "the event \"%s\"", kind);
        }
    }
    return dtf_invalid("unknown event \"%.80s\"", kind);
}
