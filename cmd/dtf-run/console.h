// Standard output and standard error, with one line on a terminal that is redrawn in place. Thread-safe.
#pragma once

#include <stdio.h>

#include "base/status.h"

// Between these two, results are written to stdout. Ending flushes them.
void console_begin(void);
void console_end(void);

// One result, made printable.
void console_line(const char *text);

// "dtf-run: ..." on standard error.
DTF_PRINTF(1) void console_note(const char *format, ...);

// `stream` must be a terminal. Redraws come at most ten times a second; the newest text is never lost.
void console_status(FILE *stream, const char *text);

// Ends the redrawn line: one on stdout stays as a result, and one on stderr is wiped.
void console_settle(void);

// The errno of the first write to stdout that failed, or 0.
int console_error(void);
