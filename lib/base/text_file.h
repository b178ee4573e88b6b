// Reads text as editors save it.
#pragma once

#include <stddef.h>

#include "base/status.h"

// Takes UTF-8, or what a byte-order mark names, and gives UTF-8 whose lines end in '\n' alone.
// The file may be a pipe. One of more than `limit` bytes, or that is not text, is DTF_INVALID. Errors name the path.
// The caller frees `*utf8`.
DTF_MUST_USE dtf_status dtf_read_text_file(const char *path, size_t limit, char **utf8);
