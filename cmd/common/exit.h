// How a program reports an error, and the code that it exits with.
#pragma once

#include "base/status.h"

enum { DTF_EXIT_FAILED = 1, DTF_EXIT_INVALID = 2, DTF_EXIT_SIGNAL = 128, DTF_EXIT_UNAVAILABLE = 200 };

// Prints "PROGRAM: message" on standard error, made printable.
DTF_PRINTF(2) void dtf_complain(const char *program, const char *format, ...);

// 0 for DTF_OK. A cancelled run is a failed one: the caller knows if a signal was the cause.
int dtf_exit_code(dtf_status status);

// For `return dtf_finish(program, status)` in main: prints an error, frees it, and gives the exit code.
int dtf_finish(const char *program, dtf_status status);
