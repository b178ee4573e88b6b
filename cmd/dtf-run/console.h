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

// Whether it is time to draw again, which it is at most ten times a second.
bool console_is_due(void);

// `stream` must be a terminal. Unless it is NULL, `drawn` takes the place of the redrawn line, cut to the window.
// Unless it is NULL, `result` is what will stay of that line. Both are one printable line, and may have styles.
void console_status(FILE *stream, const char *drawn, const char *result);

// Wipes the redrawn line if that needs no wait, for a program that is about to exit at once.
void console_abandon(void);

// Ends the redrawn line, and leaves its result.
void console_settle(void);

// The errno of the first write to stdout that failed, or 0.
int console_error(void);
