// A run's events, as a folder for TensorBoard. Training goes in the folder itself and its evaluations in `eval`; a run
// that only evaluates may go on beside those, and has `evaluator`.
#pragma once

#include <jansson.h>

#include "base/status.h"

typedef struct dtf_board dtf_board;

// `action` is the run's: "train", "eval", or another, of which only the graph is kept. `late` says that some of the
// first events may be missed. Fails if the folder cannot be written.
DTF_MUST_USE dtf_status dtf_board_open(const char *folder, const char *action, bool late, dtf_board **board);

// Takes any event. After a failure it does nothing more.
DTF_MUST_USE dtf_status dtf_board_take(dtf_board *board, json_t *event);

// NULL is allowed.
void dtf_board_close(dtf_board *board);

// The event that brings a board the graph, from a placement document.
json_t *dtf_board_graph_event(const json_t *placement);
